"""`Ramp` for classes and numbers: ridge regression of the task's outputs on the same features."""

from dataclasses import dataclass

import numpy as np

from sensoradd._data import LeastSquares, Moments, Readings
from sensoradd._utils import Floats, Ints, chunks, fill
from sensoradd.models._basis import Basis
from sensoradd.models._learner import FittedModel
from sensoradd.models._ramp import RampLearner, unrotated

_PENALTY, _PENALTY_PER_FEATURE = 2.0, 0.2
"""The ridge grows with the features, since together they can explain no more than one could."""


@dataclass(frozen=True, eq=False)
class FittedRidge:
    """A linear model on ramp features. `weights` has shape (features, outputs)."""

    task: LeastSquares
    basis: Basis
    weights: Floats
    centre: Floats
    means: Floats

    def log_ratios(self, readings: Readings) -> Floats:
        scores = np.empty((len(readings), *self.task.shape))
        for rows in chunks(len(readings), self.basis.width):
            features = self.basis.expand(readings.values[:, rows]).T
            scores[rows] = _predict(self.task, features, self.weights, self.centre, self.means)
        return scores


@dataclass(frozen=True)
class RidgeLearner(RampLearner):
    """Solves the same moments as `RampLearner` does, by least squares."""

    task: LeastSquares

    def _basis(self, readings: Readings) -> Basis:
        """A quantity may follow a reading up and up, whereas a class's probability levels off."""
        return Basis.fit(readings, run_on=not self.task.classes)

    def _fitted(self, basis: Basis, moments: Moments, axes: Floats | None) -> list[FittedModel]:
        weights, centre, means = _solve(moments, basis.width)
        fits = zip(unrotated(weights, axes), unrotated(centre, axes), means, strict=True)
        return [FittedRidge(self.task, basis, *fit) for fit in fits]

    def _score_each(self, features: Floats, moments: Moments, models: Ints) -> Floats:
        fits = _solve(moments, len(features))
        return _predict(self.task, features.T, *(part[models] for part in fits))


def _solve(moments: Moments, features: int) -> tuple[Floats, Floats, Floats]:
    """Return each model's weights, centre and means. One that has no rows abstains."""
    penalty = _PENALTY + _PENALTY_PER_FEATURE * features
    gram, cross, centre, means = moments.normal_equations(penalty)
    means[moments.counts[:, 0] == 0] = np.nan
    return np.asarray(np.linalg.solve(gram, cross)), centre, means


def _predict(
    task: LeastSquares, features: Floats, weights: Floats, centre: Floats, means: Floats
) -> Floats:
    """Predict with one model, or with one for each row. A row with no feature gives NaN."""
    outputs = means + np.einsum("...f,...fo->...o", fill(features - centre), weights)
    outputs[np.isnan(features).all(axis=1)] = np.nan
    return task.from_outputs(outputs)
