"""Joint's members as version 1 of the model format holds them. They only predict."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sensoradd._data import Readings
from sensoradd._utils import Floats
from sensoradd.fusion._joint.discriminants import (
    Gaussians,
    LinearDiscriminant,
    Members,
    QuadraticDiscriminant,
    Scaler,
)
from sensoradd.models._basis import Basis

_RIDGE_ROWS, _QUADRATIC_RAMPS, _RAMP_VARIANCE = 2.0, 120, 0.16
"""The settings under which those models were validated. They must not change."""


@dataclass(frozen=True, eq=False)
class RampColumn:
    """A `Scaler` with a second basis, of ramps. A category has no z-score."""

    sensor: int
    column: int
    ramps: Basis
    zscore: Basis
    scale: float
    complete: bool


@dataclass(frozen=True, eq=False)
class RampMembers:
    """LDA on the columns' ramps, QDA on their z-scores, and QDA on the first ramps."""

    columns: tuple[RampColumn, ...]
    models: tuple[Gaussians, ...]

    def predict(self, sensors: Sequence[Readings]) -> Floats:
        """Score readings; shape (3, rows)."""
        ramps, zscores = (members.predict(sensors) for members in self._members)
        return np.array([ramps[0], zscores[1], ramps[1]])

    @cached_property
    def _members(self) -> tuple[Members, Members]:
        ramps = [Scaler(c.sensor, c.column, c.ramps, 1.0, c.complete) for c in self.columns]
        zscores = [Scaler(c.sensor, c.column, c.zscore, c.scale, c.complete) for c in self.columns]
        numeric = tuple(scaler for scaler in zscores if scaler.basis.width)
        return _OnRamps(tuple(ramps), self.models[0]), Members(numeric, self.models[1])


class _OnRamps(Members):
    @cached_property
    def discriminants(self) -> Sequence[LinearDiscriminant | QuadraticDiscriminant]:
        if self.model.unfittable:
            return ()
        first = self.model.select(np.arange(min(self.model.means.shape[1], _QUADRATIC_RAMPS)))
        linear = LinearDiscriminant(self.model, _RIDGE_ROWS)
        return linear, QuadraticDiscriminant(first, _RAMP_VARIANCE)
