"""A summary of one column's training readings, stored with the model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sensoradd._checks.codes import codes_beyond
from sensoradd._checks.idle import runs
from sensoradd._data import Readings
from sensoradd._utils import Bools, Floats, Ints

_SAMPLE_ROWS = 4_000
"""Quantiles and counts come from this many rows at most, which places a decile within 1%."""

_SMALL_ONE_IN = 20
"""A reading is small if only one in this many is nearer to 0, so a few strays do not set it."""


@dataclass(frozen=True)
class Profile:
    """A summary of one column's training readings. Categories count as their codes.

    Attributes
    ----------
    rows, gaps
        The number of rows sampled, and of missing cells among them.
    longest_gap, longest_run
        The most missing cells in a row, and the most equal readings in a row.
    quantiles
        The minimum, first decile, median, last decile and maximum. The extremes are exact.
    small
        The fifth percentile of the absolute readings, zeros aside.
    mode, mode_count, next_count
        The commonest reading in the sample, its count, and the count of the next commonest.
    partial
        Whether it describes only the latest training rows.
    """

    rows: int
    gaps: int
    longest_gap: int
    longest_run: int = 0
    quantiles: tuple[float, ...] = (0.0,) * 5
    small: float = 0.0
    mode: float = 0.0
    mode_count: int = 0
    next_count: int = 0
    partial: bool = False

    @classmethod
    def of(cls, cells: Floats, sampled: Ints | slice, partial: bool) -> "Profile":
        """Summarise a column, of which the rows `sampled` give the quantiles and counts."""
        missing, sample = np.isnan(cells), np.sort(cells[sampled])
        rows, sample = len(sample), sample[~np.isnan(sample)]
        readings, longest_gap = cells, 0
        if missing.any():
            is_gap, lengths = runs(missing)
            readings, longest_gap = cells[~missing], int(lengths[is_gap].max())
        if not len(sample):
            return cls(rows, rows, longest_gap, partial=partial)
        values, counts = runs(sample)
        sizes = np.sort(np.abs(sample[sample != 0]))
        deciles = sample[np.array([1, 5, 9]) * len(sample) // 10].tolist()
        return cls(
            rows,
            gaps=rows - len(sample),
            longest_gap=longest_gap,
            longest_run=int(runs(readings)[1].max()),
            quantiles=(float(readings.min()), *deciles, float(readings.max())),
            small=float(sizes[len(sizes) // _SMALL_ONE_IN]) if len(sizes) else 0.0,
            mode=float(values[counts.argmax()]),
            mode_count=int(counts.max()),
            next_count=int(np.sort(counts)[-2]) if len(counts) > 1 else 0,
            partial=partial,
        )

    @property
    def low(self) -> float:
        return self.quantiles[0]

    @property
    def high(self) -> float:
        return self.quantiles[-1]

    @property
    def varies(self) -> bool:
        """Whether the column had two different readings."""
        return self.low < self.high

    def are_codes(self, cells: Floats) -> Bools:
        """Mark the new cells of a numeric column that hold a code for a gap."""
        return np.asarray((cells == self._codes[:, None]).any(axis=0))

    @cached_property
    def _codes(self) -> Floats:
        return codes_beyond(self.low, self.high)


def profiles_of(readings: Readings, partial: bool = False) -> tuple[Profile, ...]:
    """Summarise each column of a sensor's training readings."""
    sampled: Ints | slice = slice(None)
    if len(readings) > _SAMPLE_ROWS:
        sampled = np.random.default_rng(0).choice(len(readings), _SAMPLE_ROWS, replace=False)
    return tuple(Profile.of(cells, sampled, partial) for cells in readings.values)
