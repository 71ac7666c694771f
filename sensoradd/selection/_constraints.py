"""Limits on the kept set, and a best-first search for the best set within them.

References
----------
Kohavi and John (1997). Wrappers for feature subset selection. Artificial Intelligence 97, 273-324.
"""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple, TypeAlias

from sensoradd._utils import EPSILON, count
from sensoradd.protocols import Pool
from sensoradd.selection._costs import Costs, Subset, resolve, without

_PATIENCE = 5
"""The search ends after expanding so many sets in a row without finding a better one."""

_MOST_SCORED, _MOST_SCORED_IN_FULL = 400, 40
"""One search gives a rough score to at most so many new sets, and a full score to so many."""

_FINALISTS = 5
"""So many of the best sets by their rough scores are scored in full."""

_MISLEADING = 0.02
"""Rough scores cannot guide the search if they fall short of the full ones by more than this share
of the measure's range."""

Fits: TypeAlias = Callable[[Subset], bool]
"""A test of whether a set is within the limits."""


class Limits(NamedTuple):
    """The limits on the kept set. None means that there is no such limit."""

    max_sensors: int | None = None
    max_cost: float | None = None
    min_score: float | None = None

    @property
    def are_set(self) -> bool:
        """Whether there is any limit."""
        return any(limit is not None for limit in self)

    def allow(self, size: float, cost: float) -> bool:
        """Tell whether a set of this size and cost is within the limits."""
        small = self.max_sensors is None or size <= self.max_sensors
        return small and (self.max_cost is None or cost <= self.max_cost + EPSILON)

    def shortfall(self, pool: Pool, kept: Subset) -> str | None:
        """Return a warning's text if the set that was `kept` does not meet the limits."""
        if not kept and self.max_cost is not None:
            return (
                f"No sensor tried can be kept for {self.max_cost:g}: the cheapest costs "
                f"{min(pool.keep_costs):g}. Raise the limit, or try cheaper sensors."
            )
        size, cost, score = count(len(kept), "sensor"), pool.cost(kept), pool.score(kept)
        if not self.allow(len(kept), cost):
            return (
                f"What is required already passes the limit: {size} at a cost of {cost:g}. Raise "
                "the limit, or require fewer."
            )
        if self.min_score is not None and score < self.min_score - EPSILON:
            within = "" if self.allow(math.inf, math.inf) else " within the limits"
            return (
                f"No set{within} was found to reach a score of {self.min_score:g}. The best, "
                f"{size} at a cost of {cost:g}, scores {math.floor(1000 * score) / 1000:.3f}. Ask "
                "for less, or try more sensors."
            )
        return None


class BestFirst:
    """One best-first search under limits. Rough scores guide it, and full scores decide.

    It begins with `starts`, the sets that backward elimination has met. `screened` holds the rough
    score of each set seen so far, and `scored` holds the full scores.
    """

    def __init__(
        self, pool: Pool, limits: Limits, tolerance: float | None, starts: Iterable[Subset]
    ) -> None:
        self.pool, self.rough, self.costs = pool, pool.rough, Costs(pool)
        self.limits, self.tolerance, self.required = limits, tolerance, tuple(sorted(pool.required))
        self.screened = {sensors: self.rough.score(sensors) for sensors in starts}
        self.scored: dict[Subset, float] = {}

    def run(self, usual: Subset) -> Subset:
        """Return the set to keep. `usual` is the set that would be kept without any limits."""
        least = self.limits.min_score
        if self._fits(usual):
            self.scored[usual] = self.pool.score(usual)
            if least is None:
                return usual
        if least is None or max(self.scored.values(), default=-math.inf) < least:
            self._search(self._fits)
        if not self.scored:
            return self.required
        best = max(self.scored, key=self.scored.__getitem__)
        if least is None:
            score = self.scored[best]
            return self._cheapest(score - resolve(self.tolerance, score, self.pool.trace))
        if self.scored[best] >= least - EPSILON:
            return self._search_cheaper(least - EPSILON)
        # All the sensors have the last step's score if they are kept, and that may be higher.
        trace, everything = self.pool.trace, tuple(range(len(self.pool.trace)))
        return everything if trace.scores[-1] >= least and self._fits(everything) else best

    def _search_cheaper(self, threshold: float) -> Subset:
        """Search for ever cheaper sets that reach `threshold`, and return the last one found."""
        while True:
            leader = self._cheapest(threshold)
            self._search(partial(self._fits, under=self.costs.of(leader)))
            if self._cheapest(threshold) == leader:
                return leader

    def _cheapest(self, threshold: float) -> Subset:
        """Score the likeliest sets in full, and return the cheapest that reaches `threshold`."""

        def rank(sensors: Subset) -> tuple[float, int, float]:
            return self.costs.of(sensors), len(sensors), -self.scored.get(sensors, 0.0)

        leader = min((s for s, score in self.scored.items() if score >= threshold), key=rank)
        lift = max(self.scored[leader] - self.rough.score(leader), 0)
        likely = (
            s for s, score in self.screened.items() if score + lift >= threshold and self._fits(s)
        )
        for sensors in heapq.nsmallest(_FINALISTS, likely, key=rank):
            self.scored[sensors] = self.pool.score(sensors)
        return min((s for s, score in self.scored.items() if score >= threshold), key=rank)

    def _search(self, fits: Fits) -> None:
        """Find the best sets that fit, and score them in full."""
        self._expand(self.screened, self.rough.score, fits, _MOST_SCORED)
        finalists = heapq.nlargest(
            _FINALISTS, filter(fits, self.screened), key=self.screened.__getitem__
        )
        self.scored |= {sensors: self.pool.score(sensors) for sensors in finalists}
        lifts = (score - self.rough.score(sensors) for sensors, score in self.scored.items())
        if max(lifts, default=0) > _MISLEADING * self.pool.trace.span:
            self._expand(self.scored, self.pool.score, fits, _MOST_SCORED_IN_FULL)

    def _expand(
        self, scores: dict[Subset, float], score: Callable[[Subset], float], fits: Fits, most: int
    ) -> None:
        """Add to `scores` the neighbours of the best set that has not been expanded, and repeat."""
        expanded: set[Subset] = set()
        stale, most = 0, len(scores) + most
        while stale < _PATIENCE and len(scores) < most:
            found = {sensors: value for sensors, value in scores.items() if fits(sensors)}
            waiting = (sensors for sensors in found if sensors not in expanded)
            current = max(waiting, key=found.__getitem__, default=self.required)
            if current in expanded:
                return
            expanded.add(current)
            best, stale = max(found.values(), default=-math.inf), stale + 1
            for sensors in filter(fits, self._neighbours(current)):
                if sensors and sensors not in scores and len(scores) < most:
                    scores[sensors] = score(sensors)
                    stale = 0 if scores[sensors] > best else stale

    def _neighbours(self, sensors: Subset) -> Iterator[Subset]:
        """Yield the sets one step away: by adding a sensor, by dropping one, and by a swap.

        The sensors that would be missed least are swapped first, in case the search ends early.
        """
        spare = [other for other in range(len(self.costs.alone)) if other not in sensors]
        smaller = [without(sensors, sensor) for sensor in sensors if sensor not in self.required]
        for rest in [sensors, *sorted(smaller, key=self.rough.score, reverse=True)]:
            yield rest
            yield from (tuple(sorted([*rest, other])) for other in spare)

    def _fits(self, sensors: Subset, under: float = math.inf) -> bool:
        cost = self.costs.of(sensors)
        return self.limits.allow(len(sensors), cost) and cost < under - EPSILON
