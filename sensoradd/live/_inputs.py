"""Checks on what a caller hands to a live controller."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import pandas as pd

from sensoradd._data import Moments
from sensoradd._utils import brief, check_choice, listing, plain
from sensoradd.fusion import Mean, Stack
from sensoradd.fusion._mean import OnlineMean
from sensoradd.fusion._online import OnlineFusion
from sensoradd.fusion._stack import OnlineStack
from sensoradd.live._search import Offer, Search

_FUSION_HALF_LIFE = 2_000.0
"""In rows. The fusion always forgets, because its scores improve as the models learn."""


def read_offers(sensors: Any, costs: Any) -> dict[str, Offer]:
    """Return the sensors on offer, by name. One that `costs` leaves out costs 1."""
    if not isinstance(sensors, Mapping):
        raise TypeError(
            f'sensors must map names to columns, as in {{"pump": ["flow", "heat"]}}; got '
            f"{brief(sensors)}."
        )
    costs = {} if costs is None else costs
    if not isinstance(costs, Mapping):
        raise TypeError(f"costs must map sensor names to numbers, got {brief(costs)}.")
    offers = {name: Offer.of(name, keys, costs.get(name, 1)) for name, keys in sensors.items()}
    _check_names("A name in costs", costs, offers)
    return offers


def read_search(offers: dict[str, Offer], required: list[str]) -> Search:
    """Return the search before any sensor is switched on."""
    _check_names("A required sensor", required, offers)
    in_use = tuple(name for name in offers if name in required)
    return Search(offers, in_use, [name for name in offers if name not in required])


def read_fusion(fusion: Any, half_life: float | None) -> OnlineFusion:
    """Return the untrained online fusion of no sensors, for models of this `half_life`."""
    if fusion is not None and type(fusion) not in (Stack, Mean):
        raise TypeError(
            f"On a live stream, fusion must be fusion.Stack() or fusion.Mean(); got "
            f"{brief(fusion)}. The others need all rows at hand: use them with Controller."
        )
    kind = OnlineMean if type(fusion) is Mean else OnlineStack
    return kind(min(half_life or _FUSION_HALF_LIFE, _FUSION_HALF_LIFE), Moments.empty(0))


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


def _check_names(what: str, names: Iterable[Any], offers: dict[str, Offer]) -> None:
    for name in names:
        if not isinstance(name, str) or name not in offers:
            check_choice(what, name, offers)
