"""Row ids, and the matching of one table's rows to another's."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._utils import Bools, Ints, listing

_NO_IDS = "(position)"
"""The name of an index that only counts rows, because their table came without ids."""


def index_of(data: Any) -> pd.Index | None:
    """Return the row ids of a pandas object, or None if the rows are matched by position."""
    indexed = isinstance(data, pd.Series | pd.DataFrame) and data.index.name != _NO_IDS
    return data.index if indexed else None


def without_ids(data: Any) -> Any:
    """Return a pandas object whose rows are to be matched by position."""
    return data.set_axis(pd.RangeIndex(len(data), name=_NO_IDS))


def join(owner: str, index: pd.Index, wanted: pd.Index) -> Ints | None:
    """Find each `wanted` id in `index`: -1 if absent; None if the two are the same.

    As in pandas' `align`, levels are paired by name, so one row may serve many wanted ids.
    """
    if identical(index, wanted):
        return None
    ours, theirs = _encode(index, wanted)
    for ids, compared in ((index, ours), (wanted, wanted)):
        if not compared.is_unique:
            raise ValueError(
                f"{owner} cannot be matched by index: the ids "
                f"{listing(ids[compared.duplicated()].unique())} repeat in the levels that are "
                "compared. Make the ids unique, or pass an array to match by position."
            )
    places = ours.get_indexer(theirs)
    if (places < 0).all():
        raise ValueError(
            f"{owner} shares no row ids with the other rows: it has {_describe(index)} against "
            f"{_describe(wanted)}. Use the same index, with the same types, time zones and level "
            "names, or pass an array to match by position."
        )
    return np.asarray(places, dtype=np.intp)


def union(indexes: Sequence[pd.Index]) -> pd.Index:
    """Return the ids of all `indexes`, in order of appearance. Those of fewer levels add none."""
    ids = max(indexes, key=lambda index: index.nlevels)
    for index in indexes:
        if index.nlevels == ids.nlevels and not identical(index, ids):
            extra = _reorder_levels(index, ids)[~_are_among(index, ids)]
            ids = ids.append(extra) if len(extra) else ids
    return ids


def follow(owner: str, index: pd.Index, earlier: Iterable[pd.Index]) -> pd.Index:
    """Return the order that `owner`'s rows take when the labels have no ids.

    It is that of the first `earlier` index with the same ids, or else their own.
    """
    for other in earlier:
        if identical(index, other):
            return other
        if _are_among(index, other).all() and _are_among(other, index).all():
            return other
        refuse_overlap(owner, index, "an earlier sensor", other)
    return index


def refuse_overlap(owner: str, index: pd.Index, rival: str, other: pd.Index) -> None:
    """Raise if two indexes that are to be matched by position differ, yet share some ids."""
    if not identical(index, other) and _are_among(index, other).any():
        raise ValueError(
            f"{owner} has the row ids {listing(index, 3)} and {rival} has {listing(other, 3)}. "
            "They overlap but differ, and y has no index, so rows could match either way. Pass y "
            "as a Series to match by index, or pass arrays to match by position."
        )


def identical(index: pd.Index, other: pd.Index) -> bool:
    """Tell whether two indexes have the same ids in the same order. Levels are paired by name."""
    if index is other or (len(index), index.nlevels) != (len(other), other.nlevels):
        return index is other
    index = _reorder_levels(index, other)
    return all(_level(index, i).equals(_level(other, i)) for i in range(index.nlevels))


def _are_among(index: pd.Index, other: pd.Index) -> Bools:
    ours, theirs = _encode(index, other)
    return np.asarray(ours.isin(theirs))


def _shared_names(index: pd.Index, other: pd.Index) -> list[Hashable]:
    ours, theirs = list(index.names), list(other.names)
    return [n for n in theirs if n is not None and ours.count(n) == theirs.count(n) == 1]


def _reorder_levels(index: pd.Index, like: pd.Index) -> pd.Index:
    names = _shared_names(index, like)
    return index.reorder_levels(names) if 1 < len(names) == index.nlevels == like.nlevels else index


def _encode(index: pd.Index, other: pd.Index) -> tuple[pd.Index, pd.Index]:
    """Recode the ids of two indexes, so that those that match are equal."""
    dtype = index.dtype
    if dtype == other.dtype and (dtype.kind in "iuMm" or isinstance(dtype, pd.StringDtype)):
        return index, other  # One type of number, time or text compares as it is.
    pairs = [(index.names.index(n), other.names.index(n)) for n in _shared_names(index, other)]
    if index.nlevels == other.nlevels and all(ours == theirs for ours, theirs in pairs):
        pairs = [(level, level) for level in range(index.nlevels)]
    codes = np.full(len(index) + len(other), 0) if pairs else np.arange(len(index) + len(other))
    for ours, theirs in pairs:
        level = _factorize(_level(index, ours), _level(other, theirs))
        codes = pd.factorize(codes * (len(codes) + 1) + level + 1)[0]
    return pd.Index(codes[: len(index)]), pd.Index(codes[len(index) :])


def _level(index: pd.Index, position: int) -> pd.Index:
    """Return one level's ids, with dates as timestamps and time zones as UTC."""
    level = index.set_names([None] * index.nlevels).get_level_values(position)
    if isinstance(level, pd.CategoricalIndex):
        level = pd.Index(np.asarray(level), tupleize_cols=False)
    if level.dtype == object and level.inferred_type == "date":
        level = pd.DatetimeIndex(level)
    return level.tz_convert("UTC") if getattr(level, "tz", None) else level


def _factorize(first: pd.Index, second: pd.Index) -> Ints:
    """Number equal values alike. `get_indexer` would also parse text, and search intervals."""
    if first.dtype.kind == second.dtype.kind != "O":
        return np.asarray(pd.factorize(first.append(second))[0])
    cells = np.concatenate([first.to_numpy(dtype=object), second.to_numpy(dtype=object)])
    return np.asarray(pd.factorize(cells)[0])


def _describe(index: pd.Index) -> str:
    if index.nlevels > 1:
        return f"{listing(index, 3)} (levels {listing(index.names)})"
    return f"{listing(index, 3)} ({index.dtype})"
