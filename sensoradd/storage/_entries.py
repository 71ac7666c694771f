"""What a journal's entries hold, and the stock of readings that they add up to for each sensor."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._archive import Format, Part
from sensoradd._data import Cells, LabelledRows, Labels, Readings, Schema, Timing, identical, join
from sensoradd._utils import Bools, Ints, listing, plain
from sensoradd.sensor import Sensor

_TERMS = "cost", "keep_cost", "shared", "required", "_ready_made", "_row_cost"
"""The fields of a sensor that a journal stores."""


@dataclass(frozen=True, eq=False)
class Lot:
    """Readings that passed the checks, and the `ids` by which they are matched to labels.

    Rows that were matched by position keep any ids of their `own`, which may tell their times. A
    `whole` lot replaces the sensor's earlier ones, and any other adds to them.
    """

    readings: Readings
    ids: pd.Index
    own: pd.Index | None = None
    whole: bool = False

    def at(self, places: Ints | None) -> "Lot":
        """Return the lot in which each id has the row at its place. One whose place is -1 goes."""
        if places is None or np.array_equal(places, np.arange(len(self.readings))):
            return self
        rows = places[places >= 0]
        own = None if self.own is None else self.own[rows]
        return Lot(self.readings.take(rows), self.ids[places >= 0], own)

    def to_frame(self) -> pd.DataFrame:
        """Return a table that reads as the same readings."""
        frame = self.readings.to_frame()
        for name in compress(self.readings.schema.columns, self.readings.schema.categories):
            frame[name] = frame[name].astype("category")
        return frame.set_axis(self.ids if self.own is None else self.own)


@dataclass(frozen=True, eq=False)
class Accepted:
    """A whole lot in versions 1 and 2. Unless it has `places`, it was matched by position."""

    readings: Readings
    ids: pd.Index | None
    places: Ints | None


@dataclass(frozen=True, eq=False)
class Rejected:
    """What a sensor's function returned for the labels' `ids`, if it failed the checks.

    It is not `exact` if some of it is missing, or could be stored only by a stand-in.
    """

    data: Any
    exact: bool
    ids: pd.Index | None = None

    @classmethod
    def of(cls, data: Any, whole: bool, ids: pd.Index) -> "Rejected":
        """Copy `data` as a journal would give it back. The function may refill its own object."""
        with suppress(Exception):
            return cls(ENTRY.loads(ENTRY.dumps(data), "The copy"), whole, ids)
        with suppress(Exception):  # A stand-in runs the object's own code.
            return cls(as_stored(data), False, ids)
        return cls(None, False, ids)


@dataclass(frozen=True, eq=False)
class Call:
    """A call of a sensor's function that is about to be made, with the `ids` that it asks for."""

    cost: float
    row_cost: float = 0.0
    ids: pd.Index | None = None


@dataclass(frozen=True, eq=False)
class Extension:
    """More labelled rows, which follow the first `start`, and the readings that came with them."""

    start: int
    rows: LabelledRows
    lots: dict[str, Lot]


@dataclass(frozen=True, eq=False)
class Tasting:
    """A call of `suggest`: the further rows that it `opened` to tastes or `spared`, or its outcome.

    `findings` are by sensor, and `suggested` is the one that the tastes chose, if any.
    """

    opened: pd.Index
    spared: pd.Index
    findings: dict[str, tuple[Any, ...]]
    suggested: str | None = None


KINDS = {
    LabelledRows: "labels",
    Extension: "rows",
    Call: "called",
    type(None): "returned",
    Lot: "accepted",
    Rejected: "rejected",
    Tasting: "tasting",
    dict: "note",
}
ENTRY = Format(
    "journal-entry",
    3,
    {
        "accepted": Part(Accepted, "readings ids places"),
        "call": Part(Call, "cost row_cost ids"),
        "extension": Part(Extension, "start rows lots"),
        "labels": Part(LabelledRows, "y index groups weights timing task classes pos_label"),
        "lot": Part(Lot, "readings ids own whole"),
        "rejected": Part(Rejected, "data exact ids"),
        "readings": Part(Readings, "schema values texts"),
        "schema": Part(Schema, "columns categories dtypes window"),
        "tasting": Part(Tasting, "opened spared findings suggested"),
        "timing": Part(Timing, " ".join(Timing._fields)),
    },
)


@dataclass
class Stock:
    """One sensor's deliveries. Of two readings of a row, the later counts.

    Attributes
    ----------
    lots
        The readings that passed the checks. Each lot has the categories of those before it.
    rejected
        The latest delivery that failed them.
    versions
        All that it ever delivered, oldest first: lists of lots, and rejected deliveries.
    calls, waiting
        The calls of its function that have delivered something, and the one that has yet to.
    blank
        The columns that have had no reading, and so may yet prove to hold categories.
    """

    lots: list[Lot] = field(default_factory=list)
    rejected: Rejected | None = None
    versions: list[list[Lot] | Rejected] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    waiting: Call | None = None
    blank: set[str] = field(default_factory=set)
    _lacking: tuple[pd.Index, tuple[int, int], Bools] | None = None

    @property
    def schema(self) -> Schema:
        """Its columns, with every category so far."""
        return self.lots[-1].readings.schema

    @property
    def is_on_demand(self) -> bool:
        """Whether it was first paid for some rows, and not for all at once."""
        return bool(self.calls) and self.calls[0].ids is not None

    @property
    def paid_by_row(self) -> float:
        """What the rows that it was asked for have cost, however many calls that took."""
        rows = Counter[float]()
        for call in self.calls:
            rows[call.row_cost] += 0 if call.ids is None else len(call.ids)
        return math.fsum(price * number for price, number in rows.items())

    @property
    def paid(self) -> float:
        """All that it has cost."""
        return self.calls[0].cost + self.paid_by_row if self.calls else 0.0

    def add(self, lot: Lot) -> None:
        """Take in readings. A whole lot replaces all earlier ones."""
        if lot.whole or not self.lots:
            self.lots, self.blank, self._lacking = [], set(lot.readings.schema.columns), None
            self.versions.append(self.lots)
        self.lots.append(lot)
        if self.blank:
            read = np.flatnonzero(~np.isnan(lot.readings.values).all(axis=1))
            self.blank -= {self.schema.columns[i] for i in read}

    def delivered(self) -> None:
        """Note that the latest call has returned, so that it is never made again."""
        if self.waiting is not None:
            self.calls, self.waiting = [*self.calls, self.waiting], None

    def began_with(self, lot: Lot) -> bool:
        """Tell whether a whole lot only repeats its own, as when a script is run again."""
        if not self.lots or not identical(self.lots[0].ids, lot.ids):
            return False
        first, readings = self.lots[0].readings, lot.readings
        if not first.schema.dtypes:  # Version 1 kept neither types nor text.
            readings = Readings(replace(readings.schema, dtypes=()), readings.values)
        return ENTRY.dumps(readings) == ENTRY.dumps(first)

    def read(self, cells: Cells) -> Readings:
        """Convert more rows of its columns, as if they had come with the earlier ones."""
        schema = self.schema
        if self.blank or any(schema.categories):
            kinds = zip(schema.columns, schema.categories, strict=True)
            known = {name: kind for name, kind in kinds if name not in self.blank}
            found = cells.read(Schema(tuple(known), tuple(known.values()))).schema
            new = dict(zip(found.columns, found.categories, strict=True))
            schema = replace(schema, categories=tuple(map(new.get, schema.columns)))
        return cells.conform(schema)

    def find(self, ids: pd.Index) -> tuple[Readings, pd.Index | None, Ints | None]:
        """Return its readings, their own ids if any, and where each of `ids` is among them.

        The places are as `Readings.align` takes them.
        """
        ids, (first, *later) = storable(ids), self.lots
        if later and first.ids.nlevels < ids.nlevels:  # Each of its rows may serve many.
            first = Lot(first.readings, ids).at(find_rows(first.ids, ids))
        lot = stacked([first, *later])
        if (places := find_rows(lot.ids, ids)).min() < 0:
            return lot.readings, None, places
        lot = replace(lot, ids=ids).at(places)
        return lot.readings, lot.own, None

    def lacks(self, labels: Labels, rows: Bools | None = None) -> Bools:
        """Mark those of the `rows` that it has neither delivered, nor been asked for and paid.

        By default they are all the labelled rows that have any weight.
        """
        ids, key = labels.ids, (len(self.lots), len(self.calls))
        if not ids.is_unique:
            raise ValueError(
                "An on-demand sensor is read by row id, but y repeats the id "
                f"{listing(ids[ids.duplicated()].unique())}. Make the ids unique."
            )
        if self._lacking is None or self._lacking[0] is not ids or self._lacking[1] != key:
            later = [lot.ids for lot in self.lots[1:]]  # The first lot's ids may lack a level.
            later += [call.ids for call in self.calls if call.ids is not None]
            lacking = np.ones(len(ids), dtype=bool)
            for first, *rest in filter(None, ([lot.ids for lot in self.lots[:1]], later)):
                lacking &= find_rows(first.append(rest).unique(), storable(ids)) < 0
            self._lacking = ids, key, lacking
        return self._lacking[2] & (labels.target.row_weights > 0 if rows is None else rows)


def stacked(lots: Sequence[Lot]) -> Lot:
    """Return one lot with the rows of all, and of those that repeat only the latest."""
    if len(lots) == 1:
        return lots[0]
    blocks, own = [lot.readings for lot in lots], [lot.own for lot in lots if lot.own is not None]
    schema, values = blocks[-1].schema, np.concatenate([b.values for b in blocks], axis=1)
    texts = {
        name: np.concatenate([(b.texts or {}).get(name, np.full(len(b), None)) for b in blocks])
        for name, kind in zip(schema.columns, schema.categories, strict=True)
        if kind is None and name in (blocks[0].texts or ())
    }
    ids = lots[0].ids.append([lot.ids for lot in lots[1:]])
    ids_of_own = own[0].append(own[1:]) if len(own) == len(lots) else None
    every = Lot(Readings(schema, values, texts or None), ids, ids_of_own)
    return every.at(np.where(ids.duplicated(keep="last"), -1, np.arange(len(ids))))


def terms_of(sensor: Sensor) -> dict[str, Any]:
    """Return what a note of an offer says of a sensor."""
    return {term: plain(getattr(sensor, term)) for term in _TERMS}


def pack(name: str | None, value: Any) -> bytes:
    """Return an entry's bytes, in which a value of unlisted type gets a stand-in."""
    return ENTRY.dumps({"sensor": name, "value": value}, _stand_in)


def as_stored(value: Any) -> Any:
    """Return a value as a journal would give it back."""
    return ENTRY.loads(pack(None, value), "The copy")["value"]


def _stand_in(value: Any) -> Any:
    """Return the nearest plain data to a value of unlisted type."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence):
        return list(value)
    listed = hasattr(value, "__array__") and np.ndim(value) > 0
    return np.asanyarray(value).tolist() if listed else str(value)


def storable(ids: pd.Index) -> pd.Index:
    """Return row ids that stay the same in a journal: objects of your own become their text."""
    levels = ids.levels if isinstance(ids, pd.MultiIndex) else [ids]
    odd = any(level.dtype == object and level.inferred_type != "string" for level in levels)
    return as_stored(ids) if odd else ids


def starts_with(ids: pd.Index, start: pd.Index) -> bool:
    """Tell whether the first of `ids` are those of `start`, in order."""
    return ids is start or identical(ids[: len(start)], start)


def find_rows(ids: pd.Index, wanted: pd.Index) -> Ints:
    """Return where each `wanted` id is in `ids`, or -1. Repeated ids match only in order."""
    rows = np.arange(len(wanted))
    if starts_with(ids, wanted) or starts_with(wanted, ids):
        return np.where(rows < len(ids), rows, -1)
    with suppress(ValueError):
        return rows if (places := join("", ids, wanted)) is None else places
    return np.full(len(wanted), -1)
