"""Detects data drift and sensor faults, by comparing a column's new readings with its profile."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sensoradd._checks.codes import NEAR
from sensoradd._checks.idle import RunCounter, run_limit
from sensoradd._checks.profile import Profile
from sensoradd._data import Categories, Readings
from sensoradd._utils import Bools, Floats, Ints, listing, nearest

WINDOW = 20
"""Rows that come in smaller batches are checked this many at a time. No shorter run is a fault."""

LARGE_BATCH = 100
"""More rows than this show a column's usual spread, where fewer may all share one state."""

_UNSEEN = -1.0
"""The code that marks a category which training never had."""

_SHIFTED_SHARE, _LEAST_READINGS = 0.25, 10
"""A column has shifted if this share of its readings, and this many, are not ordinary. About 3%
of new readings leave the range of 60 training rows."""

_FAR, _FAR_SHARE = 2.0, 0.1
"""A reading is far out at this many tail lengths beyond the range. Real sensors give such spikes
now and then, so it takes more than this share of them to make a fault."""

_WILD = 15.0
"""One reading is a fault by itself at this many times the distance that counts as far out."""

_HEAVIEST = 5.0
"""A heavy tail lengthens these distances by this factor at most, so that other units show."""

_FEW_READINGS = 20
"""A range is uncertain if few readings differ from the mode. With this many, distances double."""

_TINY_SHARE, _OF_SMALL, _OF_LARGEST = 0.8, 1 / 3, 1 / 60
"""Readings have shrunk if this share of them are under these fractions of `Profile.small` and of
the largest training reading. A change of units by a factor of 100 does that."""

_NEGLIGIBLE = 1 / 400
"""A slow signal may rest near 0 for a while, so shrunken readings must outlast a large batch,
unless they are all under this fraction of the largest training reading."""


class Fault(NamedTuple):
    """A fault's warning code, its kind within that code, what was found, and what to do."""

    code: str
    kind: str
    finding: str
    advice: str


class Batch(NamedTuple):
    """One sensor's new readings, with what was lost in converting them.

    Attributes
    ----------
    readings
        What the model is given. An unseen category is missing, and so is a code for a gap.
    marked
        Their values, but with a mark for such a category, and with the codes.
    unseen
        A few of those categories, by column.
    absent, keys
        The columns that were not passed at all, and the keys passed that no kept sensor reads.
    """

    readings: Readings
    marked: Floats
    unseen: dict[str, Any]
    absent: Sequence[str]
    keys: Sequence[str] = ()

    @classmethod
    def of(
        cls, readings: Readings, found: Mapping[str, Any], profiles: Sequence[Profile]
    ) -> "Batch":
        """Blank the codes in `readings`, which were converted from the cells `found` by column."""
        schema, values = readings.schema, readings.values
        marked, unseen = values.copy(), {}
        for i, column in enumerate(schema.columns):
            if profiles and schema.categories[i] is None:
                values[i, profiles[i].are_codes(values[i])] = np.nan
            if schema.categories[i] and column in found and (gaps := np.isnan(values[i])).any():
                cells = np.asarray(found[column], dtype=object)
                if (lost := gaps & ~pd.isna(cells)).any():
                    marked[i, lost], unseen[column] = _UNSEEN, pd.unique(cells[lost])[:WINDOW]
        return cls(readings, marked, unseen, [name for name in schema.columns if name not in found])

    def align(self, places: Ints | None) -> "Batch":
        """Reorder the rows by `places`, where -1 stands for a row without readings."""
        marked = replace(self.readings, values=self.marked).align(places).values
        return self._replace(readings=self.readings.align(places), marked=marked)


class ColumnCheck:
    """Compares one column's new readings with its profile, within a batch and along a stream."""

    def __init__(
        self, sensor: str, column: str, categories: Categories, profile: Profile | None
    ) -> None:
        self.column, self._categories, self._profile = column, categories, profile
        self._title = f"Sensor {sensor!r}, column {column!r}"
        self._training = "the latest training rows" if profile and profile.partial else "training"
        self._low, self._high = (0 if categories else -math.inf), math.inf
        if categories is None and profile and profile.varies:  # Models ignore a constant column.
            self._low, self._high = profile.low, profile.high
        self._previous: list[float] = []
        self._pending: list[float] = []
        self._unseen: Sequence[Any] = ()
        self._repeats, self._gaps, self._tiny = RunCounter(), RunCounter(), 0

    def update(self, cells: Floats, batch: Batch) -> Fault | None:
        """Take the column's next cells, which belong to `batch`, and return any fault."""
        self._unseen = batch.unseen.get(self.column, self._unseen)
        if len(cells) >= WINDOW:
            self._previous, self._pending = [], []
        else:
            latest = cells.tolist()
            self._pending += latest
            if len(self._pending) < WINDOW:
                if any(cell < self._low or cell > self._high for cell in latest):
                    window = np.array((self._previous + self._pending)[-WINDOW:])
                    return self._unfamiliar(window[~np.isnan(window)])
                return None
            cells, self._previous, self._pending = np.array(self._pending), self._pending, []
        missing = np.isnan(cells)
        readings = cells[~missing] if missing.any() else cells
        faults = [self._unfamiliar(readings)]
        if len(readings) and (profile := self._profile) and profile.varies:
            faults += self._stuck(readings, profile), self._shrunk(readings, profile)
        return next(filter(None, [*faults, self._silent(missing, batch)]), None)

    def _unfamiliar(self, readings: Floats) -> Fault | None:
        """Look for numbers outside the training range, or categories that training never had."""
        outside = readings[(readings < self._low) | (readings > self._high)]
        if len(outside) and self._profile and self._categories is None:
            return self._out_of_range(outside, readings, self._profile)
        if 2 * len(outside) <= len(readings):
            return None
        return Fault(
            "unseen_categories",
            "unseen",
            f"{self._title}: the model knows {listing(self._categories or ())}; it takes "
            f"{listing(self._unseen)} as gaps, in {_how_many(outside, readings)}.",
            "Check the spelling and the type of the categories, or train on rows that have them.",
        )

    def _out_of_range(self, outside: Floats, readings: Floats, profile: Profile) -> Fault | None:
        coded = profile.are_codes(outside)
        culprits = _outliers(outside[~coded], len(readings) - coded.sum(), profile)
        if len(culprits):
            kind = "above" if np.mean(culprits > profile.high) > 0.5 else "below"
            advice = "Check the units and the calibration, or train on rows like these."
        elif coded.any():
            culprits, kind = outside[coded], "code"
            advice = "That is a code for a gap, so the model took it as missing. Check the sensor."
        else:
            return None
        return Fault("out_of_range", kind, self._describe(culprits, readings), advice)

    def _shrunk(self, readings: Floats, profile: Profile) -> Fault | None:
        if self._categories is not None:
            return None
        largest = max(-profile.low, profile.high)
        limit = min(_OF_SMALL * profile.small, _OF_LARGEST * largest)
        nonzero = readings != 0
        tiny = readings[nonzero & (readings < limit) & (readings > -limit)]
        shrunk = len(tiny) >= _TINY_SHARE * np.count_nonzero(nonzero)
        self._tiny = self._tiny + len(tiny) if shrunk else 0
        if self._tiny < _LEAST_READINGS or not len(tiny):
            return None
        if self._tiny < LARGE_BATCH and np.abs(tiny).max() > _NEGLIGIBLE * largest:
            return None
        finding = self._describe(tiny, readings)
        finding += f" It was seldom nearer to 0 than {profile.small:.3g}."
        return Fault("out_of_range", "shrunk", finding, "Check the units and the gain.")

    def _stuck(self, readings: Floats, profile: Profile) -> Fault | None:
        values, lengths = self._repeats.update(readings)
        if lengths.max() < WINDOW:
            return None
        filled = len(readings) if len(values) == 1 and len(readings) >= LARGE_BATCH else 0
        limits = [
            max(WINDOW, run_limit(count, profile.rows - profile.gaps, profile.longest_run, filled))
            for count in (profile.mode_count, profile.next_count)
        ]
        excess = lengths - np.where(values == profile.mode, *limits)
        value, length = values[excess.argmax()], lengths[excess.argmax()]
        if excess.max() < 0 or (self._categories is not None and value == _UNSEEN):
            return None
        shown = listing([self._categories[int(value)]]) if self._categories else f"{value:.6g}"
        return Fault(
            "stuck_sensor",
            "stuck",
            f"{self._title} reads {shown} in {length:,} rows running. Its longest run of one value "
            f"in {self._training} was {profile.longest_run:,}.",
            "Check the sensor, and pass NaN while it is out of order.",
        )

    def _silent(self, missing: Bools, batch: Batch) -> Fault | None:
        if not missing.any():
            self._gaps = RunCounter()
            return None
        is_gap, lengths = self._gaps.update(missing)
        if (longest := lengths[is_gap].max()) < WINDOW:
            return None
        finding, hint = f"{self._title} has no readings in {longest:,} rows running.", ""
        if profile := self._profile:
            filled = len(missing) if missing.all() else 0
            if longest < run_limit(profile.gaps, profile.rows, profile.longest_gap, filled):
                return None
            coverage = 1 - profile.gaps / max(profile.rows, 1)
            finding += f" In {self._training}, {coverage:.0%} of rows had one."
        if self.column in batch.absent:
            hint = nearest(self.column, batch.keys)
            finding += f" The latest row lacks that key.{hint}"
        advice = "Check the sensor and the column's name: the model is ranking without it."
        return Fault("low_coverage", "silent", finding, advice) if profile or hint else None

    def _describe(self, culprits: Floats, readings: Floats) -> str:
        low, high = culprits.min(), culprits.max()
        found = f"{low:.6g}" if low == high else f"from {low:.6g} to {high:.6g}"
        return (
            f"{self._title} reads {found} in {_how_many(culprits, readings)}, but from "
            f"{self._low:.6g} to {self._high:.6g} in {self._training}."
        )


def _outliers(outside: Floats, readings: int, profile: Profile) -> Floats:
    """Return those readings `outside` the training range that are a fault, among so many."""
    low, first, median, last, high = profile.quantiles
    below = outside < low
    beyond = np.where(below, low - outside, outside - high)
    if np.sum(beyond > NEAR * (high - low)) >= max(_LEAST_READINGS, _SHIFTED_SHARE * readings):
        return outside
    varied = max(profile.rows - profile.gaps - profile.mode_count, 1)

    def far(tail: float, body: float) -> float:
        heaviness = min(max(tail / body - 1, 1), _HEAVIEST) if body else 1
        return _FAR * max(tail * heaviness, (high - low) / 2) * (1 + _FEW_READINGS / varied)

    ends = far(median - low, median - first), far(high - median, last - median)
    distance = beyond / np.where(below, *ends)
    return outside[distance > (1 if np.sum(distance > 1) > _FAR_SHARE * readings else _WILD)]


def _how_many(some: Floats, readings: Floats) -> str:
    return "a new row" if len(readings) == 1 else f"{len(some):,} of {len(readings):,} new readings"
