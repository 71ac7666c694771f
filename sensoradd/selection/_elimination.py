"""Backward elimination, which keeps the cheapest good set that it meets.

A *path* is the sequence of ever smaller sets that one elimination meets. A set is good if its score
reaches the *threshold*, which is the reference set's score less the tolerance. Rough scores leave
out the fusion's slow members, and full scores include them.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from sensoradd._utils import EPSILON, Floats
from sensoradd.protocols import Pool
from sensoradd.selection._costs import TOLERANCE, Costs, Subset, resolve, without
from sensoradd.trace import Trace

# Amounts of score are shares of the measure's range, from chance to a perfect score.

_PRECISE = 0.01
"""With a standard error under this, luck can do little harm, and scores are taken as they are."""

_SOFT_MARGIN = 0.015
"""A set's soft loss may exceed the tolerance by this: two noisy fits never agree exactly."""

_TREE_NOISE = 1 / 3
"""Two sets' trees differ by chance, by about this share of a score's standard error."""

_MOST_SHORTFALL = 0.02
"""Rough scores cannot guide the search if they fall short of the full ones by the tolerance plus
this much. Without the cap, the large standard error of a few groups would excuse any shortfall."""

_DROP_ONE_IN, _DROP_ONE_IN_IF_SLOW = 8, 3
"""To save refits, a large set loses one in so many of its sensors at a time. Full scores are slow,
so they take the longer strides."""

_CLEAR_FALL, _CLEAR_GAIN = 3, 2
"""The paired standard errors of a fall that starts a forward search, and of a gain in it."""

_LEAST_FALL = 0.03
"""A smaller fall hides too little to be worth that search's time, however many rows confirm it."""


def before_a_fall(trace: Trace) -> int | None:
    """Return the best step before the first that scored clearly under it, if any did."""
    for step in range(1, len(trace)):
        best = trace.best(range(step))
        least = max(_CLEAR_FALL * trace.stderr(best, step), _LEAST_FALL * trace.span)
        if trace.scores[best] - trace.scores[step] > least:
            return best
    return None


class Elimination:
    """One search of `Prune`.

    It compares sets by their rough scores, unless the slow members clearly add to the reference's
    score. Then it works `in_full`, and allows some `slack` for the trees' randomness. `guide` is
    the pool that gives the scores in either case.
    """

    def __init__(self, pool: Pool, tolerance: float | None) -> None:
        trace, self.costs = pool.trace, Costs(pool)
        self.pool, self.tolerance, self.span = pool, tolerance, trace.span
        steps = range(max(pool.required, default=0), len(trace))
        best = trace.best(steps)
        last = max(
            i for i in steps if trace.scores[best] - trace.scores[i] <= trace.stderr(i, best)
        )
        self.prefixes = [tuple(range(step + 1)) for step in steps]
        self.paths: list[Subset] = []
        # In the estimate's folds the trace is rough, and misses what only the slow members see.
        if pool.score(self.prefixes[-1]) > max(trace.scores[best], pool.score(range(last + 1))):
            last = steps[-1]
        self.reference = tuple(range(last + 1))
        if pool.rough is not pool and (peak := before_a_fall(trace)) is not None:
            self.reference = max(self.reference, self._forward_from(peak), key=pool.score)
        stderr = trace.stderr(last)
        self.noisy = stderr > _PRECISE * self.span

        score, noise = pool.score(self.reference), _TREE_NOISE * stderr
        allowed = resolve(tolerance, score, trace) + min(2 * noise, _MOST_SHORTFALL * self.span)
        self.in_full = score - pool.rough.score(self.reference) > allowed
        self.guide, self.slack = (pool, noise) if self.in_full else (pool.rough, 0.0)
        # A few trees disagree with a few others by chance, so the soft labels leave them out.
        self.soft_loss = cache(pool.rough.soft_loss) if self.noisy else lambda *_: 0.0

    def run(self) -> Subset:
        """Follow the paths, and return the cheapest good set on them."""
        everything = self.prefixes[-1]
        pruned = self._follow(everything, lambda sensors: np.ones(len(sensors)))
        if np.ptp(self.costs.alone) > 0 or self.costs.any_shared:
            pruned += self._follow(everything, self.costs.prices)
            self._try_substitutes()
        if (leader := self._cheapest()) not in pruned:  # A prefix may hold spare sensors.
            self._follow(leader, self.costs.prices)
        return self._cheapest()

    def _forward_from(self, step: int) -> Subset:
        """Return the sensors up to `step`, with each later one that clearly adds to those so far.

        Useless columns can hide a signal that only trees see. Among them its sensors look useless
        too, and elimination may drop those first.
        """
        pool = self.pool
        kept = tuple(sorted({*range(step + 1), *pool.required}))
        for sensor in range(step + 1, len(pool.trace)):
            more = tuple(sorted({*kept, sensor}))
            if pool.score(more) - pool.score(kept) > _CLEAR_GAIN * pool.stderr(more, kept):
                kept = more
        return kept

    def _follow(self, sensors: Subset, prices: Callable[[Subset], Floats]) -> list[Subset]:
        """Follow and return one path. A set on it that is clearly best becomes the reference.

        Full scores are slow, so their path ends once it is clearly under both the threshold and
        its own first score.
        """
        guide, path = self.guide, []
        floor = min(self._threshold(), guide.score(sensors)) - 2 * self.slack
        for smaller in self._eliminate(sensors, prices):
            path.append(smaller)
            if self.in_full and guide.score(smaller) < floor:
                break
        self.paths += path
        best = max(path, key=guide.score)
        gain = guide.score(best) - guide.score(self.reference)
        margin = 2 + math.sqrt(len({*best} ^ {*self.reference}))  # In standard errors.
        if gain > 0 and (not self.noisy or gain > margin * guide.stderr(best, self.reference)):
            self.reference = best
        return path

    def _eliminate(self, sensors: Subset, prices: Callable[[Subset], Floats]) -> Iterator[Subset]:
        """Yield ever smaller sets, by dropping the sensors that add least for their cost.

        A stride that loses too much is tried again with half as many sensors.
        """
        score, most = self.guide.score, len(sensors)
        one_in = _DROP_ONE_IN_IF_SLOW if self.in_full else _DROP_ONE_IN
        while True:
            floor = min(self._threshold(), score(sensors) - self.slack)
            yield sensors
            if not (worst := self._worst_first(sensors, prices)):
                return
            count = max(1, min(len(sensors) // one_in, most))
            smaller = without(sensors, *worst[:count])
            while count > 1 and score(smaller) < floor:
                most = count = count // 2
                smaller = without(sensors, *worst[:count])
            sensors = smaller

    def _worst_first(self, sensors: Subset, prices: Callable[[Subset], Floats]) -> list[int]:
        """Return the sensors that may be dropped, with the least useful for its cost first."""
        optional = [i for i, sensor in enumerate(sensors) if sensor not in self.pool.required]
        if not optional or len(sensors) == 1:
            return []
        use = self.guide.usefulness(sensors)
        price = np.maximum(prices(sensors), EPSILON)
        worth = np.where(use > 0, use / price, use)
        # Of two that are worth the same, the costlier goes first, and then the later.
        return [sensors[i] for i in sorted(optional, key=lambda i: (worth[i], -price[i], -i))]

    def _try_substitutes(self) -> None:
        """Follow a path without each costly sensor in turn, since a cheap one may replace it.

        A shared cost is saved only without all the sensors that list it, so that is tried too.
        """
        costs, required = self.costs.alone, set(self.pool.required)
        allowed = set(range(len(costs)))
        for costly in sorted(self._cheapest(), key=lambda sensor: -costs[sensor]):
            spare = allowed.difference(self._cheapest())
            sharing = self.costs.sharing_with(costly) - required
            if len(sharing) > 1 and allowed - sharing:
                self._follow(tuple(sorted(allowed - sharing)), self.costs.prices)
            cheaper = any(
                costs[s] < costs[costly] or len(self.costs.sharing_with(s)) > 1 for s in spare
            )
            if costly in required or not cheaper:
                continue
            self._follow(tuple(sorted(allowed - {costly})), self.costs.prices)
            if costly not in self._cheapest():
                allowed.remove(costly)

    def _cheapest(self) -> Subset:
        """Return the cheapest set that is good enough by the labels and by the soft labels."""
        score, threshold = self.guide.score, self._threshold()
        share = TOLERANCE if self.tolerance is None else self.tolerance / (self.span or 1)
        limit = _SOFT_MARGIN + share

        def rank(sensors: Subset) -> tuple[float, int, float]:
            return self.costs.of(sensors), len(sensors), -score(sensors)

        def good(sensors: Subset) -> bool:
            return score(sensors) >= threshold and self.soft_loss(sensors, self.reference) <= limit

        leader = next(filter(good, sorted([*self.paths, self.reference], key=rank)))
        prefix = next(filter(good, self._promising_prefixes(leader)), leader)
        return min(prefix, leader, key=rank)

    def _promising_prefixes(self, leader: Subset) -> Iterator[Subset]:
        """Yield the prefixes that could replace `leader`, shortest first.

        They cost no more than it does, and may reach the threshold. In the estimate's folds the
        trace is rough, and each full score takes a slow fit. So a prefix is skipped if it would
        fall short even with all that the slow members add to the leader.
        """
        scores, least = self.pool.trace.scores, -math.inf
        if self.in_full:
            lift = self.pool.score(leader) - self.pool.rough.score(leader)
            least = self._threshold() - max(lift, 0) - self.slack
        for prefix in self.prefixes:
            if self.costs.of(prefix) <= self.costs.of(leader) and scores[len(prefix) - 1] >= least:
                yield prefix

    def _threshold(self) -> float:
        """Return the least score of a good set."""
        score = self.guide.score(self.reference)
        return score - resolve(self.tolerance, score, self.pool.trace) - self.slack
