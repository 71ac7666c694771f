"""Tracks the best set within a selection's limits, so that a rule can judge what may be kept.

Otherwise one good sensor that is too costly to keep would end the search.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from sensoradd._search.source import Source
from sensoradd.fusion._joint.fusion import refined
from sensoradd.measures._evaluator import Evaluator
from sensoradd.protocols import Selection, Tally
from sensoradd.selection._costs import Subset, without
from sensoradd.selection._prune import limits_of
from sensoradd.sensor import Prices
from sensoradd.trace import Trace


def fits(selection: Selection, sources: Sequence[Source], sensors: Sequence[int]) -> bool:
    """Tell whether the sources at these positions are within a selection's count and cost."""
    limits = limits_of(selection)
    cost = 0 if limits.max_cost is None else Prices(sources[i] for i in sensors).total()
    return limits.allow(len(sensors), cost)


@dataclass(frozen=True)
class Affordable:
    """The best set found within the limits, and by how much each step's best score was above it."""

    score: float
    sensors: Subset = ()
    shortfalls: tuple[float, ...] = ()

    @classmethod
    def start(cls, selection: Selection, chance: float) -> "Affordable | None":
        """Return the state before any sensor, or None if every set may be kept."""
        return None if limits_of(selection).allow(math.inf, math.inf) else cls(chance)

    def after(
        self,
        selection: Selection,
        sources: Sequence[Source],
        trace: Trace,
        tally: Tally,
        evaluator: Evaluator,
    ) -> "Affordable":
        """Return the best set after trying the latest source alone, added, and in each swap."""
        new, allowed = len(sources) - 1, partial(fits, selection, sources)
        if allowed(everything := tuple(range(len(sources)))):
            return Affordable(max(self.score, trace.scores[-1]), everything, (0.0,) * len(sources))
        rests = {(), self.sensors, *(without(self.sensors, sensor) for sensor in self.sensors)}
        required = [i for i, source in enumerate(sources) if source.required]
        sets = sorted(filter(allowed, {tuple(sorted({*rest, *required, new})) for rest in rests}))
        best = self
        if sets:
            sensors = max(sets, key=lambda each: evaluator.score(tally.keep(each).scores()))
            score = evaluator.score(refined(tally.keep(sensors)).scores())
            best = Affordable(score, sensors) if score > self.score else self
        shortfall = max(0.0, *(score - best.score for score in trace.scores))
        return replace(best, shortfalls=(*self.shortfalls, shortfall))

    def traces(self, trace: Trace) -> list[Trace]:
        """Return a run's trace and, if the limits lower any score, the trace of the lower ones."""
        if not any(self.shortfalls):
            return [trace]
        scores = [score - gap for score, gap in zip(trace.scores, self.shortfalls, strict=True)]
        return [trace, replace(trace, scores=scores)]
