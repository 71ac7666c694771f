"""A cascade's stored stages, each with the band of probabilities in which a row goes on."""

import math
from dataclasses import dataclass

import numpy as np

from sensoradd._data import BOOLEAN, Calibration
from sensoradd._utils import Bools, Floats
from sensoradd.protocols import Fuser


@dataclass(frozen=True, eq=False)
class Stage:
    """The first `size` sensors in a cascade's order.

    Attributes
    ----------
    fuser, calibration
        Their fusion, and the calibration that puts its log-odds on the scale of the whole set's.
        The last stage is the whole set, and has neither.
    cost
        What reading them all costs.
    band, share
        The probabilities between which a row goes on, and the share of rows that stopped here.
    """

    size: int
    fuser: Fuser | None
    calibration: Calibration | None
    cost: float
    band: tuple[float, float] = (-math.inf, math.inf)
    share: float = 0.0

    def settles(self, p: Floats, informed: Bools) -> Bools:
        """Mark the rows that may stop. Only those `informed` by at least one reading may."""
        low, high = self.band
        return np.asarray(informed & ((p < low) | (p > high)))

    def rescaled(self, p: Floats) -> Floats:
        """Put its fuser's probabilities on the scale of the whole set's."""
        return p if self.calibration is None else self.calibration.probabilities(BOOLEAN.link(p))


@dataclass(frozen=True, eq=False)
class CascadePlan:
    """A cascade: its members' places in `order` of reading, its stages and its validated loss."""

    order: tuple[int, ...]
    stages: tuple[Stage, ...]
    loss: float

    def places(self, stage: Stage) -> list[int]:
        """Return the places of the members that a stage fuses, in the order that they came."""
        return sorted(self.order[: stage.size])
