"""What one column of a log says in each row's window, by pandas' rolling windows.

A running sum that drops each reading as it leaves keeps that reading's rounding error, and one over
clock times cannot resolve a slope. So time is cut into panes as long as the window. Each window is
then the end of one pane and the start of the next, whose sums only ever grow.

References
----------
Chan, Golub and LeVeque (1983). Algorithms for computing the sample variance: analysis and
recommendations. The American Statistician 37, 242-247.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.indexers import BaseIndexer

from sensoradd._utils import Floats, Ints
from sensoradd.logs._clock import Ticks
from sensoradd.logs._stamps import Stamps

OF_NUMBERS = ("mean", "std", "min", "max", "last", "slope")
OF_STATES = ("count", "last", "since")
OF_TIMES = ("count", "since")


class Summary:
    """The statistics of a signal's readings at some rows. Both must be in order, without gaps.

    `window` is in ticks, of which `scale` make the unit of `slope` and `since`.
    """

    def __init__(self, stamps: Stamps, values: Any, rows: Stamps, window: int, scale: int) -> None:
        self._stamps, self._values, self._rows = stamps, values, rows
        self._window, self._scale = window, scale
        self._start, self._end = (stamps.until(rows.units, rows.ticks - n) for n in (window, 0))

    def count(self) -> Ints:
        """Return the number of readings."""
        return self._end - self._start

    def since(self) -> Floats:
        """Return the time since the latest reading, however long ago."""
        return self._stamps.lag(self._end - 1, self._rows) / self._scale

    def last(self) -> Any:
        """Return the latest reading. A state lasts until the next, and a number for one window."""
        known = (
            ~np.isnan(self.since()) if isinstance(self._values, pd.Categorical) else self.count()
        )
        return pd.api.extensions.take(
            self._values, np.where(known, self._end - 1, -1), allow_fill=True
        )

    def min(self) -> Floats:
        """Return the least reading."""
        return _roll(self._values, self._start, self._end, lambda windows: windows.min())

    def max(self) -> Floats:
        """Return the greatest reading."""
        return _roll(self._values, self._start, self._end, lambda windows: windows.max())

    def mean(self) -> Floats:
        """Return the mean."""
        return np.where(self.count(), self._moments.value, np.nan)

    def std(self) -> Floats:
        """Return the sample standard deviation, which needs two readings."""
        return np.sqrt(_ratio(np.maximum(self._moments.vv, 0), self.count() - 1))

    def slope(self) -> Floats:
        """Return the least-squares slope, which needs readings at two times."""
        return _ratio(self._moments.tv, self._moments.tt) * self._scale

    @cached_property
    def _moments(self) -> "_Moments":
        ticks, values, rows, size = self._stamps.ticks, self._values, self._rows, len(self._values)
        if not size:
            return _Moments(*np.zeros((6, len(rows.ticks))))
        cut = self._stamps.until(rows.units, rows.ticks // self._window * self._window)
        later = _from_cuts(ticks, values, cut, self._end, rows.ticks)
        mirrored = (size - cut[::-1], size - self._start[::-1], rows.ticks[::-1])
        earlier = _from_cuts(ticks[::-1], values[::-1], *mirrored)
        return later.joined(_Moments(*(part[::-1] for part in earlier)))


class _Moments(NamedTuple):
    """Each row's count, its mean time and value, and their sums of squares and products."""

    size: Any
    time: Floats
    value: Floats
    tt: Floats
    tv: Floats
    vv: Floats

    def joined(self, other: "_Moments") -> "_Moments":
        """Pool two parts, by Chan's formulas. An empty part must be all zeros."""
        size = self.size + other.size
        share = other.size / np.maximum(size, 1)
        dt, dv, weight = other.time - self.time, other.value - self.value, self.size * share
        return _Moments(
            size,
            self.time + share * dt,
            self.value + share * dv,
            self.tt + other.tt + weight * dt * dt,
            self.tv + other.tv + weight * dt * dv,
            self.vv + other.vv + weight * dv * dv,
        )


def _from_cuts(ticks: Ticks, values: Floats, cut: Ints, end: Ints, origin: Ticks) -> _Moments:
    """Return the moments of the readings from each `cut` to its `end`, with times from `origin`."""
    size, first = end - cut, np.minimum(cut, len(values) - 1)
    anchors = np.union1d(0, first)
    lengths = np.diff(anchors, append=len(values))
    t, v = ((x - np.repeat(x[anchors], lengths)).astype(float) for x in (ticks, values))

    def total(terms: Floats) -> Floats:
        return np.where(size, _roll(terms, cut, end, lambda windows: windows.sum()), 0)

    mean_t, mean_v = total(t) / np.maximum(size, 1), total(v) / np.maximum(size, 1)
    return _Moments(
        size,
        np.where(size, ticks[first] - origin + mean_t, 0),
        np.where(size, values[first] + mean_v, 0),
        total(t * t) - size * mean_t * mean_t,
        total(t * v) - size * mean_t * mean_v,
        total(v * v) - size * mean_v * mean_v,
    )


class _Bounds(BaseIndexer):
    """Windows whose `start` and `end` are known."""

    def get_window_bounds(
        self,
        num_values: int = 0,
        min_periods: Any = None,
        center: Any = None,
        closed: Any = None,
        step: Any = None,
    ) -> tuple[Any, Any]:
        spare = len(range(0, num_values, step)) - len(self.start)
        start, end = (
            np.pad(b, (0, spare), constant_values=num_values) for b in (self.start, self.end)
        )
        return start.astype(np.int64), end.astype(np.int64)


def _roll(values: Floats, start: Ints, end: Ints, statistic: Callable[[Any], Any]) -> Floats:
    """Apply a rolling statistic. pandas wants a window every `step` values, so both are padded."""
    if not len(start):
        return np.zeros(0)
    if len(values) < len(start):
        values = np.pad(values, (0, len(start) - len(values)), constant_values=np.nan)
    bounds, step = _Bounds(start=start, end=end), len(values) // len(start)
    windows = pd.Series(values, copy=False).rolling(bounds, min_periods=1, step=step)
    return np.asarray(statistic(windows))[: len(start)]


def _ratio(above: Floats, below: Any) -> Floats:
    return np.asarray(np.divide(above, below, out=np.full(len(above), np.nan), where=below > 0))
