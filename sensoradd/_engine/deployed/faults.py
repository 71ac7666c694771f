"""Detects data drift and sensor faults, by comparing a column's new readings with its profile."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sensoradd._engine.deployed.members import UNSEEN, Block, Member
from sensoradd._engine.deployed.profile import NEAR, Profile, runs
from sensoradd._utils import Floats, listing, nearest

WINDOW = 20
"""Rows that come in smaller batches are checked this many at a time. No shorter run is a fault."""

LARGE_BATCH = 100
"""More rows than this show a column's usual spread, where fewer may all share one state."""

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

_CHANCE, _RUN_FACTOR = 1e-9, 3
"""A run is too long if independent rows would give it with less than this probability, and it
is this many times as long as any in training."""


class Fault(NamedTuple):
    """A fault's warning code, its kind within that code, what was found, and what to do."""

    code: str
    kind: str
    finding: str
    advice: str


class ColumnCheck:
    """Compares one column's new readings with its profile, within a batch and along a stream."""

    def __init__(self, member: Member, position: int) -> None:
        self.sensor, self.column = member.name, member.schema.columns[position]
        self._categories = member.schema.categories[position]
        self._profile = profile = member.profiles[position] if member.profiles else None
        self._title = f"Sensor {self.sensor!r}, column {self.column!r}"
        self._training = "the latest training rows" if profile and profile.partial else "training"
        self._low, self._high = -math.inf, math.inf
        if self._categories:
            self._low = 0
        elif self._categories is None and profile and profile.low < profile.high:
            self._low, self._high = profile.low, profile.high  # Models ignore a constant column.
        self._previous: list[float] = []
        self._pending: list[float] = []
        self._unseen: Sequence[Any] = ()
        self._last, self._run, self._gap = math.nan, 0, 0
        self._tiny = 0

    def update(self, cells: Floats, block: Block) -> Fault | None:
        """Take the column's next cells, which belong to `block`, and return any fault."""
        self._unseen = block.unseen.get(self.column, self._unseen)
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
        faults = (
            self._unfamiliar(readings),
            self._stuck(readings),
            self._shrunk(readings),
            self._missing(missing, block),
        )
        return next(filter(None, faults), None)

    def _unfamiliar(self, readings: Floats) -> Fault | None:
        """Look for numbers outside the training range, or categories that training never had."""
        if not len(readings) or self._low == -math.inf:
            return None
        if self._profile and self._categories is None:
            profile, coded = self._profile, self._profile.are_codes(readings)
            fault = self._out_of_range(readings[~coded], profile)
            return fault or self._coded(readings[coded], readings, profile)
        unseen = int(np.count_nonzero(readings == UNSEEN))
        if 2 * unseen <= len(readings):
            return None
        return Fault(
            "unseen_categories",
            "unseen",
            f"{self._title}: the model knows {listing(self._categories or ())}; it takes "
            f"{listing(self._unseen)} as gaps, in {_how_many(unseen, readings)}.",
            "Check the spelling and the type of the categories, or train on rows that have them.",
        )

    def _out_of_range(self, readings: Floats, profile: Profile) -> Fault | None:
        outside = readings[(readings < profile.low) | (readings > profile.high)]
        if not len(outside):
            return None
        below = outside < profile.low
        beyond = np.where(below, profile.low - outside, outside - profile.high)
        distance = beyond / np.where(below, *_far_distances(profile))
        shifted = outside[beyond > NEAR * (profile.high - profile.low)]
        if len(shifted) >= max(_LEAST_READINGS, _SHIFTED_SHARE * len(readings)):
            culprits = outside
        elif np.count_nonzero(distance > 1) > _FAR_SHARE * len(readings):
            culprits = outside[distance > 1]
        else:
            culprits = outside[distance > _WILD]
        if not len(culprits):
            return None
        low, high = culprits.min(), culprits.max()
        advice = "Check the units and the calibration, or train on rows like these."
        if low == high and (len(culprits) > 1 or low == 0):
            advice = "Check whether the sensor is stuck. If the value means a gap, pass NaN."
        kind = "above" if 2 * np.count_nonzero(culprits > profile.high) > len(culprits) else "below"
        return Fault("out_of_range", kind, self._describe(culprits, readings, profile), advice)

    def _coded(self, codes: Floats, readings: Floats, profile: Profile) -> Fault | None:
        if not len(codes):
            return None
        finding = self._describe(codes, readings, profile)
        advice = "That is a code for a gap, so the model took it as missing. Check the sensor."
        return Fault("out_of_range", "code", finding, advice)

    def _shrunk(self, readings: Floats) -> Fault | None:
        profile = self._profile
        if profile is None or self._categories is not None or profile.low == profile.high:
            return None
        largest = max(-profile.low, profile.high)
        limit = min(_OF_SMALL * profile.small, _OF_LARGEST * largest)
        tiny = readings[(readings < limit) & (readings > -limit)]
        tiny = tiny[tiny != 0]
        nonzero = np.count_nonzero(readings != 0)
        self._tiny = self._tiny + len(tiny) if len(tiny) >= _TINY_SHARE * nonzero else 0
        if self._tiny < _LEAST_READINGS or not len(tiny):
            return None
        if self._tiny < LARGE_BATCH and np.abs(tiny).max() > _NEGLIGIBLE * largest:
            return None
        finding = (
            f"{self._describe(tiny, readings, profile)} It was seldom nearer to 0 than "
            f"{profile.small:.3g}."
        )
        return Fault("out_of_range", "shrunk", finding, "Check the units and the gain.")

    def _stuck(self, readings: Floats) -> Fault | None:
        profile = self._profile
        if not len(readings) or profile is None or profile.low == profile.high:
            return None
        same = readings[1:] == readings[:-1]
        if readings[0] != self._last and np.count_nonzero(same) < WINDOW - 1:  # The usual case.
            self._last, self._run = readings[-1], int(runs(readings[-WINDOW:])[1][-1])
            return None
        values, lengths = runs(readings)
        lengths[0] += self._run * (values[0] == self._last)
        self._last, self._run = values[-1], int(lengths[-1])
        filled = len(readings) if len(values) == 1 and len(readings) >= LARGE_BATCH else 0
        limits = [
            _run_limit(count, profile.rows - profile.gaps, profile.longest_run, filled)
            for count in (profile.mode_count, profile.next_count)
        ]
        excess = lengths - np.where(values == profile.mode, *limits)
        worst = excess.argmax()
        if excess[worst] < 0 or (self._categories is not None and values[worst] == UNSEEN):
            return None
        value = f"{values[worst]:.6g}"
        if self._categories:
            value = listing([self._categories[int(values[worst])]])
        return Fault(
            "stuck_sensor",
            "stuck",
            f"{self._title} reads {value} in {lengths[worst]:,} rows running. Its longest run of "
            f"one value in {self._training} was {profile.longest_run:,}.",
            "Check the sensor, and pass NaN while it is out of order.",
        )

    def _missing(self, missing: np.ndarray, block: Block) -> Fault | None:
        if not missing.any():
            self._gap = 0
            return None
        is_gap, lengths = runs(missing)
        lengths = lengths * is_gap
        lengths[0] += self._gap * is_gap[0]
        self._gap, longest, profile = int(lengths[-1]), int(lengths.max()), self._profile
        limit = WINDOW
        if profile:
            filled = len(missing) if missing.all() else 0
            limit = _run_limit(profile.gaps, profile.rows, profile.longest_gap, filled)
        if longest < limit:
            return None
        finding = f"{self._title} has no readings in {longest:,} rows running."
        if profile:
            coverage = 1 - profile.gaps / max(profile.rows, 1)
            finding += f" In {self._training}, {coverage:.0%} of rows had one."
        hint = ""
        if self.column in block.absent:
            hint = nearest(self.column, block.keys)
            finding += f" The latest row lacks that key.{hint}"
        advice = "Check the sensor and the column's name: the model is ranking without it."
        return Fault("low_coverage", "silent", finding, advice) if profile or hint else None

    def _describe(self, culprits: Floats, readings: Floats, profile: Profile) -> str:
        low, high = culprits.min(), culprits.max()
        found = f"{low:.6g}" if low == high else f"from {low:.6g} to {high:.6g}"
        return (
            f"{self._title} reads {found} in {_how_many(len(culprits), readings)}, but from "
            f"{profile.low:.6g} to {profile.high:.6g} in {self._training}."
        )


def _far_distances(profile: Profile) -> tuple[float, float]:
    """Return how far below the training range, and how far above, a reading is far out."""
    low, first, median, last, high = profile.quantiles
    varied = max(profile.rows - profile.gaps - profile.mode_count, 1)

    def distance(tail: float, body: float) -> float:
        heaviness = min(max(tail / body - 1, 1), _HEAVIEST) if body else 1
        length = max(tail * heaviness, (high - low) / 2)
        return _FAR * length * (1 + _FEW_READINGS / varied)

    return distance(median - low, median - first), distance(high - median, last - median)


def _run_limit(count: int, rows: int, longest: int, filled: int) -> int:
    """Return the shortest suspect run of a value that filled `count` of the training `rows`.

    The training rows may have been shuffled, so that all `count` were once a single run. A quarter
    of that is enough if the run fills a whole batch, whose size is then `filled`.
    """
    # The value's share is itself estimated. Averaged over its beta posterior, a run of r rows has
    # a probability near (middle / (middle + r)) ** others.
    others, middle = rows - count + 1, (rows + count) / 2 + 1
    by_chance = middle * (_CHANCE ** (-1 / others) - 1)
    unshuffled = count // 4 if 4 * filled >= count else count
    return max(WINDOW, math.ceil(by_chance), _RUN_FACTOR * longest, unshuffled)


def _how_many(count: int, readings: Floats) -> str:
    return "a new row" if len(readings) == 1 else f"{count:,} of {len(readings):,} new readings"
