"""The selections that keep the sensors in the order in which they came."""

from dataclasses import dataclass

from sensoradd._utils import check_number
from sensoradd.protocols import Pool
from sensoradd.selection._base import TOLERANCE, Subset, resolve


@dataclass(frozen=True)
class KeepAll:
    """Keep every acquired sensor: the baseline for what selecting costs."""

    def select(self, pool: Pool) -> Subset:
        """Return the positions of the sensors to keep."""
        return tuple(range(len(pool.trace)))


@dataclass(frozen=True)
class Prefix:
    """Keep the shortest run of first sensors that scores within `tolerance` of the best.

    Required sensors are kept as well, wherever they came. The default tolerance is 0.5% of the
    measure's range, or near the ceiling a fifth of the room left, down to a standard error.
    """

    tolerance: float = TOLERANCE

    def __post_init__(self) -> None:
        check_number("Prefix: tolerance", self.tolerance, 0)

    def select(self, pool: Pool) -> Subset:
        """Return the positions of the sensors to keep."""
        sizes = range(0 if pool.required else 1, len(pool.trace) + 1)
        sets = [tuple(sorted({*range(size), *pool.required})) for size in sizes]
        scores = [pool.score(sensors) for sensors in sets]
        bar = max(scores) - resolve(self.tolerance, max(scores), pool.trace)
        return next(sensors for sensors, score in zip(sets, scores, strict=True) if score >= bar)
