"""Ways to choose the minimal set among the acquired sensors."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np

from sensoradd._utils import EPSILON, Floats, check_number
from sensoradd.protocols import Pool
from sensoradd.trace import Relative, Trace

__all__ = ["KeepAll", "Prefix", "Prune"]

_Set: TypeAlias = tuple[int, ...]

# These amounts are shares of the measure's range, from chance to the ceiling.

_TOLERANCE, _SHARE_OF_ROOM, _LEAST_TOLERANCE = Relative(0.005), 0.2, 0.0005
"""The score given up for a cheaper set: far less than the error of any estimate. Near the ceiling
that could double the errors, so there it is a share of the room left, down to a floor or to the
score's standard error."""

_PRECISE = 0.01
"""With a standard error under this, luck can do little harm, and scores are taken as they are."""

_SOFT_MARGIN = 0.015
"""A set's soft loss may exceed the tolerance by this: two noisy fits never agree exactly."""

_TREE_NOISE = 1 / 3
"""Two sets' trees differ by chance, by about this share of a score's standard error."""

_MOST_SHORTFALL = 0.02
"""However noisy they are, rough scores that miss this much are no guide."""

_HOPELESS = 0.05
"""A path of slow fits is given up once it has fallen this far under the bar."""

_FEWEST_TO_PRUNE = 40
"""With fewer rows of the rarer class, the prior order is a better guide than the data."""

_DROP_ONE_IN = 8
"""A large set loses one in so many of its sensors at a time, to save refits."""


@dataclass(frozen=True)
class KeepAll:
    """Keep every acquired sensor: the baseline for what selecting costs."""

    def select(self, pool: Pool) -> _Set:
        """Return the positions of the sensors to keep."""
        return tuple(range(len(pool.trace)))


@dataclass(frozen=True)
class Prefix:
    """Keep the shortest run of first sensors that scores within `tolerance` of the best.

    Required sensors are kept as well, wherever they came. The default tolerance is 0.5% of the
    measure's range, or near the ceiling a fifth of the room left, down to a standard error.
    """

    tolerance: float = _TOLERANCE

    def __post_init__(self) -> None:
        check_number("Prefix: tolerance", self.tolerance, 0)

    def select(self, pool: Pool) -> _Set:
        """Return the positions of the sensors to keep."""
        sizes = range(0 if pool.required else 1, len(pool.trace) + 1)
        sets = [tuple(sorted({*range(size), *pool.required})) for size in sizes]
        scores = [pool.score(sensors) for sensors in sets]
        bar = max(scores) - _resolve(self.tolerance, max(scores), pool.trace)
        return next(sensors for sensors, score in zip(sets, scores, strict=True) if score >= bar)


@dataclass(frozen=True)
class Prune:
    """Backward elimination: drop the least useful sensor, refit and repeat.

    It keeps the cheapest set by `keep_cost` within `tolerance` of a reference, the longest prefix
    within a standard error of the best. It looks among the prefixes and on the pruning path, not
    among all subsets. Where costs differ, paths that avoid the dear sensors are tried too.

    Of many noisy scores, some are lucky. So a set must also rank the rows nearly as well by the
    reference's own probabilities, taken as soft labels, on which none can win by luck. With under
    40 rows of the rarer class it acts as `Prefix`, whose default tolerance it shares.

    References
    ----------
    Guyon, Weston, Barnhill and Vapnik (2002). Gene selection for cancer classification using
    support vector machines. Machine Learning 46, 389-422.
    Piironen, Paasiniemi and Vehtari (2020). Projective inference in high-dimensional problems:
    prediction and feature selection. Electronic Journal of Statistics 14, 2155-2197.
    """

    tolerance: float = _TOLERANCE

    def __post_init__(self) -> None:
        check_number("Prune: tolerance", self.tolerance, 0)

    def select(self, pool: Pool) -> _Set:
        """Return the positions of the sensors to keep."""
        if pool.trace.rarer is not None and pool.trace.rarer < _FEWEST_TO_PRUNE:
            return Prefix(self.tolerance).select(pool)
        return _Search(pool, self.tolerance).run()


class _Search:
    """One search of `Prune`. Rough scores guide it, unless the slow members clearly add to them."""

    def __init__(self, pool: Pool, tolerance: float) -> None:
        trace, self.costs = pool.trace, np.array(pool.keep_costs, dtype=float)
        self.pool, self.tolerance, self.span = pool, tolerance, trace.ceiling - trace.chance
        steps = range(max(pool.required, default=0), len(trace))
        best = trace.best(steps)
        last = max(
            i for i in steps if trace.scores[best] - trace.scores[i] <= trace.stderr(i, best)
        )
        self.sets = [tuple(range(step + 1)) for step in steps]
        # A replay's trace is rough, and may have missed what only the slow members see.
        if pool.score(self.sets[-1]) > max(trace.scores[best], pool.score(range(last + 1))):
            last = steps[-1]
        self.reference = tuple(range(last + 1))
        stderr = trace.stderr(last)
        self.noisy = stderr > _PRECISE * self.span and hasattr(pool, "soft_loss")

        # A pool of the caller's own may forward to a controller's, yet score in its own way.
        rough: Pool = getattr(pool, "rough", pool) if hasattr(type(pool), "rough") else pool
        score, noise = pool.score(self.reference), _TREE_NOISE * stderr
        allowed = _resolve(tolerance, score, trace) + min(2 * noise, _MOST_SHORTFALL * self.span)
        self.in_full = score - rough.score(self.reference) > allowed
        self.guide, self.slack = (pool, noise) if self.in_full else (rough, 0.0)
        # A few trees disagree with a few others by chance, so the soft labels leave them out.
        self.soft_loss = cache(rough.soft_loss) if self.noisy else lambda *_: 0.0

    def run(self) -> _Set:
        """Follow the paths, and return the cheapest good set on them."""
        everything = self.sets[-1]
        pruned = self._follow(everything, np.ones(len(self.costs)))
        if np.ptp(self.costs) > 0:
            pruned += self._follow(everything, self.costs)
            self._try_substitutes()
        if (leader := self._cheapest()) not in pruned:  # A prefix may hold spare sensors.
            self._follow(leader, self.costs)
        return self._cheapest()

    def _follow(self, sensors: _Set, costs: Floats) -> list[_Set]:
        """Add a pruning path to the sets. One that is clearly best becomes the reference."""
        guide, path = self.guide, []
        for smaller in self._eliminate(sensors, costs):
            path.append(smaller)
            if self.in_full and guide.score(smaller) < self._bar() - _HOPELESS * self.span:
                break
        self.sets += path
        best = max(path, key=guide.score)
        gain = guide.score(best) - guide.score(self.reference)
        luck = 2 + math.sqrt(len({*best} ^ {*self.reference}))  # In standard errors.
        if gain > 0 and (not self.noisy or gain > luck * guide.stderr(best, self.reference)):
            self.reference = best
        return path

    def _eliminate(self, sensors: _Set, costs: Floats) -> Iterator[_Set]:
        """Yield ever smaller sets, dropping what gives least for its cost; of equals, the later."""
        while True:
            self.guide.score(sensors)  # Now, while the fit behind it also serves `usefulness`.
            yield sensors
            optional = [i for i, sensor in enumerate(sensors) if sensor not in self.pool.required]
            if not optional or len(sensors) == 1:
                return
            use = self.guide.usefulness(sensors)
            price = np.maximum(costs[list(sensors)], EPSILON)
            worth = np.where(use > 0, use / price, use)
            optional.sort(key=lambda i: (worth[i], -price[i], -i))
            dropped = optional[: max(1, len(sensors) // _DROP_ONE_IN)]
            sensors = tuple(sensor for i, sensor in enumerate(sensors) if i not in dropped)

    def _try_substitutes(self) -> None:
        """Add paths without each dear sensor in turn: it may be hiding a cheap near twin."""
        allowed, costs = set(range(len(self.costs))), self.costs
        for dear in sorted(self._cheapest(), key=lambda sensor: -costs[sensor]):
            spare = allowed.difference(self._cheapest())
            if dear in self.pool.required or all(costs[s] >= costs[dear] for s in spare):
                continue
            self._follow(tuple(sorted(allowed - {dear})), costs)
            if dear not in self._cheapest():
                allowed.remove(dear)

    def _cheapest(self) -> _Set:
        """Return the cheapest set that is good enough by the labels and by the soft labels."""
        score, bar = self.guide.score, self._bar()
        limit = _SOFT_MARGIN + Relative.resolve(self.tolerance, self.pool.trace) / (self.span or 1)
        good = [sensors for sensors in self.sets if score(sensors) >= bar]
        good.sort(key=lambda s: (math.fsum(self.costs[list(s)]), len(s), -score(s)))
        return next(s for s in good if self.soft_loss(s, self.reference) <= limit)

    def _bar(self) -> float:
        score = self.guide.score(self.reference)
        return score - _resolve(self.tolerance, score, self.pool.trace) - self.slack


def _resolve(tolerance: float, score: float, trace: Trace) -> float:
    """Return how far a set may fall short of `score`, with slack for rounding."""
    if type(tolerance) is not Relative:
        return tolerance + EPSILON
    span, room = trace.ceiling - trace.chance, trace.ceiling - score
    least = max(_LEAST_TOLERANCE * span, trace.stderr(trace.best()))
    return min(tolerance * span, max(_SHARE_OF_ROOM * room, least)) + EPSILON
