"""What the selections share: the tolerance, and what sets of sensors cost."""

import math
from functools import cache
from typing import TypeAlias

import numpy as np

from sensoradd._utils import EPSILON, Floats
from sensoradd.protocols import Pool
from sensoradd.trace import Trace

Subset: TypeAlias = tuple[int, ...]
"""The positions of some sensors, in increasing order."""

TOLERANCE = 0.005
"""The share of the measure's range that is given up for a cheaper set. It is far less than the
standard error of any estimate."""

_SHARE_OF_HEADROOM = 0.2
"""Near a perfect score, `TOLERANCE` could double the model's errors. There the tolerance is this
share of the headroom instead, but at least one standard error."""

_SHARE_OF_LEAD = 0.05
"""Near chance, `TOLERANCE` could be all that a real sensor adds, such as the only one that tells a
rare class. The tolerance is at most this share of the lead over chance."""

_TOLERANCE_IF_LEARNED = 0.007
"""Sensors that were ordered by the rows that score them gain partly by luck, so more may go."""


def after_learning(trace: Trace) -> float:
    """Return the default tolerance of a run whose order was learned from its own rows."""
    lead = max(trace.scores, default=trace.chance) - trace.chance
    return min(_TOLERANCE_IF_LEARNED * trace.span, _SHARE_OF_LEAD * max(lead, 0))


def resolve(tolerance: float | None, score: float, trace: Trace) -> float:
    """Return how far a set may fall short of `score`, with slack for rounding."""
    if tolerance is not None:
        return tolerance + EPSILON
    most = min(TOLERANCE * trace.span, _SHARE_OF_LEAD * max(score - trace.chance, 0))
    near_ceiling = max(_SHARE_OF_HEADROOM * (trace.ceiling - score), trace.stderr(trace.best()))
    return min(most, near_ceiling) + EPSILON


class Costs:
    """What a pool's sensors cost to keep: each one `alone`, and the cost `of` a set."""

    def __init__(self, pool: Pool) -> None:
        self.alone = np.array(pool.keep_costs, dtype=float)
        self.of = cache(pool.cost)
        everything = tuple(range(len(self.alone)))
        self.any_shared = self.of(everything) < self._sum(everything) - EPSILON

    def prices(self, sensors: Subset) -> Floats:
        """Return the mean of each sensor's marginal cost within a set and its cost alone.

        The marginal cost would not do by itself. A shared cost is saved only when the last sensor
        that lists it is dropped, so none of those sensors would seem worth dropping.
        """
        alone = self.alone[list(sensors)]
        if not self.any_shared:
            return alone
        added = [self.of(sensors) - self.of(without(sensors, sensor)) for sensor in sensors]
        return np.asarray((alone + added) / 2)

    def sharing_with(self, sensor: int) -> set[int]:
        """Return a sensor, and those that share a cost with it."""
        others = range(len(self.alone)) if self.any_shared else ()
        pairs = {other: (min(sensor, other), max(sensor, other)) for other in others}
        return {sensor} | {
            o for o, pair in pairs.items() if self.of(pair) < self._sum(pair) - EPSILON
        }

    def _sum(self, sensors: Subset) -> float:
        return math.fsum(self.alone[list(sensors)])


def without(sensors: Subset, *dropped: int) -> Subset:
    """Return a set less some of its sensors."""
    return tuple(sensor for sensor in sensors if sensor not in dropped)
