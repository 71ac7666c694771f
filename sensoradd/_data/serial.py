"""Recognises rows in order of time, and gives their folds a gap and their errors blocks.

Where labels and readings both change slowly, a model can tell a row's label from when it was taken,
so any drifting sensor validates well. The *memory* of a series is the number of rows after which it
has all but forgotten its past.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy

from sensoradd._data.folds import Folds, Split
from sensoradd._data.task import Response
from sensoradd._utils import Bools, Encoded, Floats, Ints, rarer_count

_FORGOTTEN, _SERIAL_Z = 0.1, 4
"""An autocorrelation counts if it is over the first, and this many standard errors above 0."""

_BORDER_Z = 3
"""Labels carry on from group to group if they agree across the borders by so many errors."""

_GAPS_IN_A_RECORD = 20
"""A gap is at most one part in so many of the rows, since each fold loses several gaps."""

_FEWEST_BLOCKS, _MOST_BLOCKS, _MEMORIES_IN_A_BLOCK = 8, 30, 2
"""Standard errors count blocks, so there should be many. But each must outlast the memory."""

_RANGES, _LEAST_RESIDUAL = 10, 0.005
"""A column is fitted by a line in each of so many ranges of a quantity. If less than this share of
its variance is left over, that is only the error of those lines."""


@dataclass(frozen=True)
class Memory:
    """The memory, in rows, of the labels and of the slowest column. It is 0 for one not serial.

    Labels that are `sorted` say nothing of time, since a table is often merely sorted by them.
    But a sorted `quantity` may be a clock, such as the life that is left. It explains most of any
    drift, and so hides the readings' true memory.
    """

    labels: int = 0
    sorted: bool = False
    quantity: bool = False
    readings: int = 0

    @classmethod
    def of(cls, target: Response) -> "Memory":
        """Return the memory of the labels alone. Rows in groups have none: the groups count."""
        if target.groups is not None:
            return cls()
        y, _, task, _ = target.take(target.counted)
        steps = np.diff(y.astype(float))
        if task.classes:
            series = np.array([y == label for label in np.unique(y)], dtype=float)
            is_sorted = np.count_nonzero(steps) < len(series)
        else:
            series, is_sorted = _ranks(y)[None], (steps >= 0).all() or (steps <= 0).all()
        series = series - series.mean(axis=1, keepdims=True)
        serial = _lag_one(series) > max(_FORGOTTEN, _SERIAL_Z / np.sqrt(len(y)))
        return cls(_lags_to_forget(series) if serial else 0, bool(is_sorted), not task.classes)

    def with_readings(self, tables: Iterable[Floats], target: Response) -> "Memory":
        """Return the memory with more tables of columns, less what the label explains of each."""
        if target.groups is not None:
            return self
        rows = target.counted
        y, _, task, _ = target.take(rows)
        levels = y if task.classes else _ranks(y)
        ranges = (levels if task.classes else levels * _RANGES).astype(np.intp)
        columns = (column for table in tables for column in table)
        slowest = (_column_memory(column[rows], ranges, levels) for column in columns)
        return replace(self, readings=max([self.readings, *slowest]))

    @property
    def span(self) -> int:
        """How far apart two rows must be to count as unrelated."""
        by_labels = not self.sorted or (self.quantity and self.readings)
        return self.labels if self.labels and by_labels else self.readings

    @property
    def leaks(self) -> bool:
        """Whether readings can give a label away by telling the time."""
        return bool(self.labels and self.readings)

    def outlasts_blocks(self, target: Response) -> bool:
        """Tell whether some reading drifts for longer than even the longest blocks."""
        return self.leaks and self.readings * _FEWEST_BLOCKS > len(target.counted)

    def plan(self, target: Response) -> tuple[int, int]:
        """Return the gap between training and test, and the number of blocks. Either may be 0."""
        rows = len(target.counted)
        gap = min(self.span, rows // _GAPS_IN_A_RECORD) if self.labels else 0
        if not self.readings:  # Given their labels, the rows are independent.
            return gap, 0
        fitting = rows // (_MEMORIES_IN_A_BLOCK * self.span)
        return gap, min(max(fitting, _FEWEST_BLOCKS), _MOST_BLOCKS)


def is_serial(y: Bools) -> bool:
    """Tell whether binary labels come in runs."""
    return Memory.of(Response(y)).labels > 0


def is_one_record(groups: Ints, labels: Encoded) -> bool:
    """Tell whether groups are only stretches of one record, such as days.

    Each then lies in one piece, and begins with the label with which the last one ended.
    """
    y = _ranks(labels) > 0.5
    ends = np.flatnonzero(np.diff(groups))
    last, first = y[ends], y[ends + 1]
    in_pieces, is_sorted = len(ends) >= len(np.unique(groups)), np.count_nonzero(np.diff(y)) < 2
    if in_pieces or is_sorted or not (rarer_count(last) and rarer_count(first)):
        return False
    return bool(np.corrcoef(last, first)[0, 1] * np.sqrt(len(ends)) > _BORDER_Z)


def in_blocks(target: Response, scores: Floats) -> Response:
    """Return the target with blocks of time as its groups, if its rows' `scores` are serial."""
    _, count = Memory.of(target).with_readings([np.atleast_2d(scores.T)], target).plan(target)
    return target._replace(groups=blocks_of(target, count)) if count else target


def blocks_of(target: Response, count: int) -> Ints:
    """Number the rows by so many equal stretches of time."""
    times = _times(target)
    return np.asarray(times * count // (times[-1] + 1))


def with_gap(folds: Folds, gap: int, times: Ints | None = None) -> Folds:
    """Drop the training rows that are within `gap` of a test row, by position or by `times`.

    The gap is halved until every split keeps half of each class's training rows.
    """
    times = _times(folds.target) if times is None else times
    classes = (folds.y if folds.task.classes else folds.task.halves(folds.y)).astype(np.intp)

    def counts(splits: Sequence[Split]) -> Ints:
        return np.array([np.bincount(classes[a], minlength=classes.max() + 1) for a, _ in splits])

    while gap:
        splits = [Split(a[_apart(times[a], times[b], gap)], b) for a, b in folds.splits]
        if (2 * counts(splits) >= counts(folds.splits)).all():
            return replace(folds, splits=splits, gap=gap)
        gap //= 2
    return folds


def _times(target: Response) -> Ints:
    """Number the rows from 0. One of weight 0 is as good as absent, and so takes no time."""
    return np.maximum(np.cumsum(target.row_weights > 0) - 1, 0)


def _apart(times: Ints, others: Ints, gap: int) -> Ints:
    """Return the positions of the `times` that are over `gap` from all the increasing `others`."""
    near = others.searchsorted(times + gap, "right") - others.searchsorted(times - gap)
    return np.flatnonzero(near == 0)


def _column_memory(column: Floats, ranges: Ints, levels: Floats) -> int:
    """Return the memory of a column's ranks, less a line on `levels` in each of the `ranges`.

    Gaps are skipped, since a slow logger may never have readings on two neighbouring rows.
    """
    read = ~np.isnan(column)
    ranks, ranges = _ranks(column[read]), ranges[read]

    def mean(values: Floats) -> Floats:
        return np.asarray(np.bincount(ranges, values) / np.maximum(np.bincount(ranges), 1))[ranges]

    x, u = ranks - mean(ranks), levels[read] - mean(levels[read])
    residuals = x - u * mean(x * u) / (mean(u * u) + 1e-12)
    if residuals @ residuals <= _LEAST_RESIDUAL * np.square(ranks - 0.5).sum():
        return 0
    # The error comes from the products themselves, or two neighbouring spikes would be enough.
    products = residuals[1:] * residuals[:-1]
    real = products.sum() > _SERIAL_Z * np.linalg.norm(products)
    if not (real and _lag_one(residuals[None]) > _FORGOTTEN):
        return 0
    return _lags_to_forget(residuals[None]) * int(np.median(np.diff(np.flatnonzero(read))))


def _ranks(values: Encoded) -> Floats:
    """Return mid-ranks between 0 and 1."""
    return np.asarray((pd.Series(values).rank().to_numpy() - 0.5) / max(len(values), 1))


def _lag_one(series: Floats) -> float:
    """Return the pooled autocorrelation at lag 1 of centred series, of shape (series, rows)."""
    return float(np.sum(series[:, 1:] * series[:, :-1]) / (np.sum(series**2) + 1e-300))


def _lags_to_forget(series: Floats) -> int:
    """Return the first lag at which their pooled autocorrelation no longer counts."""
    size = scipy.fft.next_fast_len(2 * series.shape[1], real=True)
    covariances = scipy.fft.irfft(sum(abs(scipy.fft.rfft(own, size)) ** 2 for own in series), size)
    return int(np.argmax(covariances < _FORGOTTEN * covariances[0]))
