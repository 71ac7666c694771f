"""The selections that keep the sensors in the order in which they came."""

from dataclasses import dataclass

from sensoradd._utils import check_number
from sensoradd.protocols import Pool
from sensoradd.selection._costs import Subset, resolve


@dataclass(frozen=True)
class KeepAll:
    """Keep every acquired sensor. Use it as a baseline, to see what a selection gives up."""

    def select(self, pool: Pool) -> Subset:
        """Return the positions of the sensors to keep."""
        return tuple(range(len(pool.trace)))


@dataclass(frozen=True)
class Prefix:
    """Keep the shortest prefix of the acquired sensors that scores nearly as well as the best.

    A prefix is the first so many sensors, in the order in which they were bought. Required sensors
    are kept as well, wherever they came.

    Parameters
    ----------
    tolerance
        How much of the score may be given up for a shorter prefix. The default is 0.005 of the
        range from chance to a perfect score. Near a perfect score it shrinks to a fifth of the
        distance that is left, though not below the score's standard error.
    """

    tolerance: float | None = None

    def __post_init__(self) -> None:
        if self.tolerance is not None:
            check_number("Prefix: tolerance", self.tolerance, 0)

    def select(self, pool: Pool) -> Subset:
        """Return the positions of the sensors to keep."""
        sizes = range(0 if pool.required else 1, len(pool.trace) + 1)
        sets = [tuple(sorted({*range(size), *pool.required})) for size in sizes]
        scores = [pool.score(sensors) for sensors in sets]
        threshold = max(scores) - resolve(self.tolerance, max(scores), pool.trace)
        return next(
            sensors for sensors, score in zip(sets, scores, strict=True) if score >= threshold
        )
