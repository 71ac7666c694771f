"""Rolling statistics of one column of a log.

pandas' `rolling` subtracts each reading from a running sum as it leaves the window. A gross reading
then spoils later windows, and sums of clock times are too imprecise for a slope. So time is cut
into panes as long as the window. Each window is then the end of one pane and the start of the next.
These two halves are summed outwards from the cut between them, so nothing is ever subtracted.

References
----------
Chan, Golub and LeVeque (1983). Algorithms for computing the sample variance: analysis and
recommendations. The American Statistician 37, 242-247.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.extensions import take

from sensoradd._utils import Floats, Ints, fill
from sensoradd.logs._stamps import Stamps

OF_NUMBERS = ("mean", "std", "min", "max", "last", "slope")
OF_STATES = ("count", "last", "since")
OF_TIMES = ("count", "since")
_EXTREMES = {"min": np.fmin, "max": np.fmax}


class Rolling(NamedTuple):
    """The windows that end at some `rows`. A reading may stand until the next, for at most `hold`.

    `window` and `hold` are in ticks, of which `scale` make the unit of `slope` and `since`.
    """

    rows: Stamps
    window: int
    hold: int
    scale: int

    def statistics(self, stats: Collection[str], stamps: Stamps, x: Any) -> dict[str, Any]:
        """Return at least these statistics of the readings `x`, which must be in order."""
        if not self.hold and set(stats).isdisjoint(OF_STATES):
            return self._of_numbers(stats, stamps, x)
        start, end = (stamps.count_until(*self.rows.shift(back)) for back in (-self.window, 0))
        since = stamps.lag(end - 1, self.rows)
        endless = isinstance(x, pd.Categorical) and not self.hold  # A state lasts until the next.
        stands = since < (np.inf if endless else self.window + self.hold)
        last = take(x, np.where(stands, end - 1, -1), allow_fill=True)
        found = {"count": end - start, "last": last, "since": since / self.scale}
        if set(stats) <= set(found):
            return found
        if not self.hold:
            return found | self._of_numbers(stats, stamps, x)
        ends, standing, lengths = self._pieces(stamps)
        found |= self._of_numbers(stats, ends, x[standing], lengths)
        # A reading at the row's own time is in no piece yet, but it is known.
        logged = self._of_numbers(extremes := _EXTREMES.keys() & stats, stamps, x)
        found |= {name: _EXTREMES[name](found[name], logged[name]) for name in extremes}
        return found | {"mean": fill(found["mean"], last)}

    def _pieces(self, stamps: Stamps) -> tuple[Stamps, Ints, Ints]:
        """Cut time at each reading, expiry and edge of a window, so that windows hold whole pieces.

        Return the end, the reading and the length of each piece in which a reading stands.
        """
        edges = [stamps, stamps.shift(self.hold), self.rows, self.rows.shift(-self.window)]
        cuts = Stamps(*map(np.concatenate, zip(*edges, strict=True)))
        cuts = cuts.take(cuts.order())
        starts, ends = cuts.take(slice(-1)), cuts.take(slice(1, None))
        standing, lengths = stamps.count_until(*starts) - 1, np.diff(cuts.ticks)
        held = (stamps.lag(standing, starts) < self.hold) & (lengths > 0)
        return ends.take(held), standing[held], lengths[held]

    def _of_numbers(
        self, stats: Collection[str], stamps: Stamps, x: Floats, lengths: Any = 1
    ) -> dict[str, Floats]:
        """With `lengths`, each number stands for so many ticks up to its time, and is weighted."""
        halves, held = _Halves(stamps, self.rows, self.window, lengths), np.ndim(lengths) > 0
        readings = halves.sums(x)
        earlier, later = readings.means
        found = {"mean": earlier + halves.later_share * (later - earlier)}
        for name in _EXTREMES.keys() & stats:
            found[name] = _EXTREMES[name](*halves.running(f"cum{name}", (x, x)))
        if "std" in stats:  # It is over time, or else that of a sample of two or more.
            squares = np.maximum(halves.scatter(readings, readings), 0)
            found["std"] = np.sqrt(_ratio(squares, halves.weights.sum(axis=0) - (not held)))
        if "slope" in stats:
            times = halves.sums((stamps.ticks - 1) % self.window - lengths / 2)
            times.means[1] += self.window  # Each was counted from the start of its own pane.
            spread = halves.scatter(times, times)
            if held:  # Time also varies while one reading stands.
                spread += halves.totals(np.tile(lengths**2.0 / 12, (2, 1))).sum(axis=0)
            found["slope"] = _ratio(halves.scatter(times, readings), spread) * self.scale
        return found


class _Sums(NamedTuple):
    """The values' `gaps` to the anchors, and each half's `totals` of those and `means` of these."""

    gaps: Floats
    totals: Floats
    means: Floats


class _Halves:
    """The parts of each window before and after its cut. The first axis of arrays runs over them.

    A half's anchor is the reading next to the cut. Subtracting it keeps the sums small.
    """

    def __init__(self, stamps: Stamps, rows: Stamps, window: int, lengths: Any) -> None:
        units, ticks = stamps
        changes = np.diff((ticks - 1) // window, prepend=0) | np.diff(units, prepend=-1)
        firsts = np.flatnonzero(changes)
        self._sizes, self._lengths = np.diff(firsts, append=len(ticks)), lengths
        self._panes = pd.Categorical(range(len(firsts))).repeat(self._sizes)
        self._anchors = np.array([firsts + self._sizes - 1, firsts])
        edges = rows.ticks - window, rows.ticks // window * window, rows.ticks
        start, cut, end = (stamps.count_until(rows.units, edge) for edge in edges)
        counts = np.array([cut - start, end - cut])
        self._nearest = np.where(counts, [cut - 1, cut], -1)
        self._farthest = np.where(counts, [start, end - 1], -1)
        self.weights = self.totals(np.ones((2, 1))) if np.ndim(lengths) else counts
        self.later_share = _ratio(self.weights[1], self.weights.sum(axis=0))

    def running(self, how: str, x: Any) -> Floats:
        """Return a cumulative statistic from the cut outwards, or NaN for an empty half."""
        found = np.empty(self._farthest.shape)
        for half, way in enumerate([slice(None, None, -1), slice(None)]):
            panes = pd.Series(x[half][way], copy=False).groupby(self._panes[way], observed=False)
            running = getattr(panes, how)().to_numpy()[way]
            found[half] = take(running, self._farthest[half], allow_fill=True)
        return found

    def totals(self, x: Any) -> Floats:
        return fill(self.running("cumsum", x * self._lengths if np.ndim(self._lengths) else x))

    def sums(self, x: Floats) -> _Sums:
        gaps = x - x[self._anchors].repeat(self._sizes, axis=1)
        totals, anchors = self.totals(gaps), np.append(x, np.nan)[self._nearest]
        return _Sums(gaps, totals, fill(anchors + _ratio(totals, self.weights)))

    def scatter(self, x: _Sums, y: _Sums) -> Floats:
        """Return each window's sum of products about the means, by Chan's formula."""
        within = fill(self.totals(x.gaps * y.gaps) - _ratio(x.totals * y.totals, self.weights))
        between = (x.means[1] - x.means[0]) * (y.means[1] - y.means[0])
        return np.asarray(self.weights[0] * self.later_share * between + within.sum(axis=0))


def _ratio(above: Any, below: Any) -> Floats:
    return np.asarray(np.divide(above, below, out=np.full(above.shape, np.nan), where=below > 0))
