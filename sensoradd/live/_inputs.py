"""Checks on what a caller hands to a live controller."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import pandas as pd

from sensoradd._utils import brief, listing, plain


def read_row(x: Any) -> Mapping[Any, Any]:
    """Return a row as a mapping from column to cell."""
    if isinstance(x, Mapping):
        return x
    if isinstance(x, pd.Series):
        return dict(x)
    raise TypeError(f"x must be a dict from column to reading, got {brief(x)}.")


def check_id(id: Any) -> None:
    """Raise unless `id` can be looked up again."""
    if not pd.api.types.is_hashable(id) or id != id:
        raise TypeError(f"id must be a number, text, time or tuple of those; got {brief(id)}.")


def check_pos_label(pos_label: Any) -> None:
    """Raise unless `pos_label` is None, or a label that a row could have."""
    if pos_label is not None and (not pd.api.types.is_hashable(pos_label) or pd.isna(pos_label)):
        raise TypeError(f"pos_label must be one label, got {brief(pos_label)}.")


def read_label(y: Any, pos_label: Any, negative: Any) -> bool:
    """Tell whether a label is positive. `negative` is the other label, if one has come."""
    if not pd.api.types.is_hashable(y) or pd.isna(y):
        raise ValueError(f"y must be one label, got {brief(y)}. Skip a row that has none.")
    if pos_label is None and y not in (1, 0, -1):
        raise ValueError(
            f"y is {brief(plain(y))}, and a live run takes binary labels only. Say which label is "
            "positive with pos_label."
        )
    positive = 1 if pos_label is None else pos_label
    if y != positive and negative is not None and y != negative:
        raise ValueError(
            f"The labels {listing([negative, y])} both differ from the positive one, {positive!r}, "
            "but y must be binary. Check pos_label, or pass a comparison such as y == value."
        )
    return bool(y == positive)


def both_labels(pos_label: Any, negative: Any) -> tuple[Any, Any]:
    """Return the caller's negative and positive label. `negative` is None until one has come."""
    positive = True if pos_label is None else plain(pos_label)
    if negative is None:
        negative = 1 - positive if type(positive) is int and positive in (0, 1) else not positive
    if isinstance(negative, Real) and positive in (0, 1):  # True and 1 are one label.
        positive = type(negative)(positive)  # type: ignore[call-arg]
    return negative, positive
