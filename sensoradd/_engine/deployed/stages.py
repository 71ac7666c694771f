"""What a cascade stores: its stages, and the band of doubt in which a row goes on to the next."""

from dataclasses import dataclass

import numpy as np

from sensoradd._data import BOOLEAN, Calibration
from sensoradd._utils import Bools, Floats, check_number
from sensoradd.protocols import Fuser


@dataclass(frozen=True)
class Band:
    """The log-odds between which another reading could still matter."""

    low: float
    high: float

    def settles(self, p: Floats, informed: Bools) -> Bools:
        """Mark the rows that may stop. Only those `informed` by at least one reading may."""
        odds = BOOLEAN.link(p)
        return np.asarray(informed & ((odds < self.low) | (odds > self.high)))


@dataclass(frozen=True, eq=False)
class Stage:
    """The first `size` sensors in a cascade's order.

    Attributes
    ----------
    fuser, calibration
        Their fusion, and what puts its log-odds on the scale of the whole set's. The last stage is
        the whole set, and has neither.
    cost, share
        What reading them all costs, and the share of the validated rows that stopped here.
    """

    size: int
    fuser: Fuser | None
    calibration: Calibration | None
    cost: float
    share: float = 0.0

    def rescaled(self, p: Floats) -> Floats:
        """Put its fuser's probabilities on the scale of the whole set's."""
        return p if self.calibration is None else self.calibration.probabilities(BOOLEAN.link(p))


@dataclass(frozen=True, eq=False)
class Plan:
    """A cascade: the members' places in `order` of reading, its stages, and its validated `loss`."""

    order: tuple[int, ...]
    stages: tuple[Stage, ...]
    band: Band
    loss: float

    def places(self, stage: Stage) -> list[int]:
        """Return the places of the members that a stage fuses, in the order that they came."""
        return sorted(self.order[: stage.size])

    def check(self, members: int) -> None:
        """Raise unless this is a plan for so many members."""
        sizes = [stage.size for stage in self.stages]
        if sorted(self.order) != list(range(members)) or sizes != sorted({*sizes, members} - {0}):
            raise ValueError("The stages must read each sensor once.")
        for number in self.loss, *(n for stage in self.stages for n in (stage.cost, stage.share)):
            check_number("A cascade's figure", number)
        self.band.settles(np.zeros(1), np.ones(1, dtype=bool))
