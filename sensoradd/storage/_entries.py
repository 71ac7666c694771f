"""What a journal's entries hold, and how their rows are matched to labels that came later."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from sensoradd._archive import Format, Part
from sensoradd._data import Readings, Schema, join
from sensoradd._utils import Encoded, Ints, SensorWarning


@dataclass(frozen=True, eq=False)
class Accepted:
    """Readings that passed the checks, on all the rows that came.

    `ids` are those rows' ids, unless they are the labels' own. `places` is where each labelled row
    is among them, as `Readings.align` takes it. `warnings`, which are not stored, say what stored
    readings lack for today's labels.
    """

    readings: Readings
    ids: pd.Index | None
    places: Ints | None
    warnings: tuple[SensorWarning, ...] = ()

    def to_frame(self, ids: pd.Index | None) -> pd.DataFrame:
        """Return a table that reads as the same readings. `ids` are the labels'."""
        frame = self.readings.to_frame()
        for name in compress(self.readings.schema.columns, self.readings.schema.categories):
            frame[name] = frame[name].astype("category")
        ids = ids if self.ids is None else self.ids
        return frame if ids is None else frame.set_axis(ids)

    def rejoin(self, old: pd.Index, new: pd.Index) -> "Accepted":
        """Match readings that were stored under the labels' `old` ids to their `new` ones.

        Rows that have lost their label are left out.
        """
        moved, (ids, before) = find_rows(old, new), self.ids_and_places(old)
        places = np.where(moved < 0, -1, before[moved])
        if self.places is not None:  # Matched by id, so a row may have waited for its label.
            places = np.where(moved < 0, find_rows(ids, new), places)
        kept = np.setdiff1d(np.arange(len(ids)), np.setdiff1d(before, places))
        places = np.where(places < 0, -1, np.searchsorted(kept, places))
        return Accepted(self.readings.take(kept), ids[kept], places)

    def repeats(self, stored: "Accepted", ids: pd.Index) -> bool:
        """Tell whether this adds nothing to `stored`. Both are matched to the labels' `ids`."""
        readings = self.readings
        if not stored.readings.schema.dtypes:  # Version 1 kept neither types nor text.
            readings = Readings(replace(readings.schema, dtypes=()), readings.values)
        my_ids, my_places = self.ids_and_places(ids)
        stored_ids, stored_places = stored.ids_and_places(ids)
        same_rows = my_ids.equals(stored_ids) and np.array_equal(my_places, stored_places)
        return same_rows and ENTRY.dumps(readings) == ENTRY.dumps(stored.readings)

    def ids_and_places(self, ids: pd.Index) -> tuple[pd.Index, Ints]:
        """Return `ids` and `places` in full, given the labels' ids."""
        places = np.arange(len(ids)) if self.places is None else self.places
        return ids if self.ids is None else self.ids, places


@dataclass(frozen=True, eq=False)
class Rejected:
    """What a sensor's function returned, if it failed the checks.

    It is not `exact` if some of it is missing, or could be stored only by a stand-in.
    """

    data: Any
    exact: bool

    @classmethod
    def of(cls, data: Any, whole: bool) -> "Rejected":
        """Copy `data` as a journal would give it back. The function may refill its own object."""
        with suppress(Exception):
            return cls(ENTRY.loads(ENTRY.dumps(data), "The copy"), whole)
        with suppress(Exception):  # A stand-in runs the object's own code.
            return cls(ENTRY.loads(ENTRY.dumps(data, _stand_in), "The copy"), exact=False)
        return cls(None, exact=False)


Entry: TypeAlias = Accepted | Rejected

ENTRY = Format(
    "journal-entry",
    3,
    {
        "accepted": Part(Accepted, "readings ids places"),
        "rejected": Part(Rejected, "data exact"),
        "readings": Part(Readings, "schema values texts"),
        "schema": Part(Schema, "columns categories dtypes window"),
    },
)


def pack(name: str | None, value: Any, labels_key: str | None) -> bytes:
    """Return an entry's bytes, in which a value of unlisted type gets a stand-in."""
    return ENTRY.dumps({"sensor": name, "value": value, "labels": labels_key}, _stand_in)


def _stand_in(value: Any) -> Any:
    """Return the nearest plain data to a value of unlisted type."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence):
        return list(value)
    listed = hasattr(value, "__array__") and np.ndim(value) > 0
    return np.asanyarray(value).tolist() if listed else str(value)


def starts_with(ids: pd.Index, start: pd.Index) -> bool:
    """Tell whether the first of `ids` are those of `start`, in order."""
    return bool(ids[: len(start)].equals(start))


def find_rows(ids: pd.Index, wanted: pd.Index) -> Ints:
    """Return where each `wanted` id is in `ids`, or -1. Repeated ids match only in order."""
    if starts_with(ids, wanted) or starts_with(wanted, ids):
        rows = np.arange(len(wanted))
        return np.where(rows < len(ids), rows, -1)
    with suppress(ValueError):
        return np.asarray(join("", ids, wanted))
    return np.full(len(wanted), -1)


def find_conflict(
    history: Collection[tuple[Encoded, pd.Index]], y: Encoded, ids: pd.Index, indexed: bool
) -> str | None:
    """Say why new labels cannot follow the earlier ones. Unless `indexed`, ids are positions."""
    overlaps = not history
    for old_y, old_ids in history:
        if not indexed and len(y) < len(old_y):
            return f"it has {len(old_y):,} rows, and y has {len(y):,} and no index to say which"
        in_order = starts_with(ids, old_ids) or starts_with(old_ids, ids)
        if not in_order and not (indexed and old_ids.is_unique and ids.is_unique):
            return "its rows have other ids, or another order, and y needs unique ids to match them"
        rows = find_rows(old_ids, ids)
        if changed := np.count_nonzero((old_y[rows] != y)[rows >= 0]):
            return f"{changed:,} of its {len(old_y):,} labels differ"
        overlaps = overlaps or bool((rows >= 0).any())
    return None if overlaps else "its rows have other ids, none of which is in y"
