"""Stacking for classes and numbers: non-negative least squares on validated predictions.

References
----------
Breiman (1996). Stacked regressions. Machine Learning 24, 49-64.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sensoradd._data import Folds, LeastSquares, Softmax
from sensoradd._utils import Floats, Ints, fill, subsample
from sensoradd.fusion._joint.cross_fit import JointModel
from sensoradd.fusion._joint.least_squares import CrossFittedRegressors
from sensoradd.fusion._joint.user_model import CrossFittedOutside
from sensoradd.fusion._nonnegative import solve_nonnegative, standardising_scales, usefulness
from sensoradd.protocols import Evidence, Panel

_MOST_CELLS, _FEWEST_ROWS = 50_000, 2_000
"""The weights are learned from a sample of rows that holds about so many outputs in all, but has at
least so many rows."""

_RIDGE_ROWS, _MIN_RIDGE = 10.0, 1e-6
"""The ridge is this over the effective sample size, times the share of the variance that the best
prediction leaves. The floor lets copies of a sensor share one weight."""

_SENSOR_MARGIN = 1.0
"""When there are joint members, a sensor's own prediction gets weight only if it helps by this many
standard errors."""


@dataclass(frozen=True, eq=False)
class BlendFuser:
    """`Stack` or `Joint` for classes and numbers, ready to predict.

    `weights` are the sensors', then those of the joint `members`, if any. Classes have a `softmax`.
    """

    task: LeastSquares
    weights: Floats
    members: JointModel | None
    softmax: Softmax | None

    def predict(self, panel: Panel) -> Floats:
        predictions = [member.probabilities for member in panel.members]
        if self.members is not None:
            joint = self.members.predict([member.readings for member in panel.members])
            predictions += map(self.task.predictions, joint)
        blend = _blended(self.weights, predictions, panel.share, slice(None))
        return blend if self.softmax is None else self.softmax.apply(blend, panel.share)


@dataclass(frozen=True, eq=False)
class BlendTally:
    """Cross-validation state: the sensors' predictions, and the joint members if there are any.

    The rows count by `row_weights` in the blend.
    """

    folds: Folds
    task: LeastSquares
    row_weights: Floats | None
    joint: CrossFittedRegressors | CrossFittedOutside | None = None
    members: tuple[Evidence, ...] = ()

    def add(self, evidence: Evidence) -> "BlendTally":
        joint = self.joint and self.joint.add(evidence)
        return replace(self, joint=joint, members=(*self.members, evidence))

    def keep(self, sensors: Sequence[int]) -> "BlendTally":
        joint = self.joint and self.joint.keep(sensors)
        return replace(self, joint=joint, members=tuple(self.members[i] for i in sensors))

    def refine(self) -> "BlendTally":
        """Return the state with the joint members that are too slow to fit for every set."""
        return self if self._joint is None else replace(self, joint=self._joint.refine())

    def scores(self) -> Floats:
        blend, softmax = self._validated, self._softmax
        return blend if softmax is None else softmax.apply(blend, self.folds.share)

    def usefulness(self) -> Floats:
        """Return the squared error that losing each sensor would add, joint members included."""
        (matrix, target, _), sensors = self._problems[-1], len(self.members)
        own = usefulness(matrix, target)[:sensors]
        joint = 0 if self._joint is None else self._joint.losses(self._weights[-1][sensors:])
        return np.round(own + joint, 9)

    def fit(self) -> BlendFuser:
        weights = self._weights[-1]
        members = None if self._joint is None else self._joint.fit(weights[len(self.members) :])
        return BlendFuser(self.task, weights, members, self._softmax)

    @property
    def _joint(self) -> CrossFittedRegressors | CrossFittedOutside | None:
        return None if self.joint is None or self.joint.empty else self.joint

    @cached_property
    def _predictions(self) -> list[Floats]:
        joint = [] if self._joint is None else self._joint.scores()
        return [*(member.probabilities for member in self.members), *joint]

    @cached_property
    def _problems(self) -> list[tuple[Floats, Floats, Floats]]:
        """The quadratic programme of each training set, and last that of all rows."""
        folds, task = self.folds, self.task
        outputs = int(np.prod(task.shape))
        sample = subsample(folds.y, max(_MOST_CELLS // outputs, _FEWEST_ROWS))
        weights = np.ones(len(sample)) if self.row_weights is None else self.row_weights[sample]
        columns = [fill(p[sample], folds.share) for p in self._predictions]
        gaps = task.to_outputs(np.array([*columns, task.perfect(folds.y[sample])]))
        gaps = (gaps - task.to_outputs(folds.share)) * np.sqrt(weights)[:, None]
        margins = np.zeros(len(columns))
        margins[: len(self.members)] = _SENSOR_MARGIN * (self._joint is not None)
        trains = [np.isin(sample, train, kind="table") for train, _ in folds.splits]
        problems = []
        for rows in (*trains, np.ones(len(sample), dtype=bool)):
            flat, size = gaps[:, rows].reshape(len(gaps), -1), max(weights[rows].sum(), 1.0)
            problems.append(_problem(flat @ flat.T / size, size, margins))
        return problems

    @cached_property
    def _weights(self) -> list[Floats]:
        """Each split's weights, then those of all rows. With no rows, they are equal."""
        return [
            scale * solve_nonnegative(matrix, target)
            if scale.any()
            else np.full(len(scale), 1 / len(scale))
            for matrix, target, scale in self._problems
        ]

    @cached_property
    def _validated(self) -> Floats:
        folds = self.folds
        blends = (
            _blended(weights, self._predictions, folds.share, test)
            for weights, (_, test) in zip(self._weights, folds.splits, strict=False)
        )
        return folds.gather(blends)[folds.scored]

    @cached_property
    def _softmax(self) -> Softmax | None:
        if not self.task.classes:
            return None
        folds = self.folds
        return Softmax.fit(self._validated, folds.share, folds.target.take(folds.scored))


def _problem(products: Floats, size: float, margins: Floats) -> tuple[Floats, Floats, Floats]:
    """Return M and t for `solve_nonnegative`, and the scales that standardise the predictions.

    `products` are the mean products of the predictions' gaps from the baseline, and last the
    target's. M is their correlation plus the ridge. t is each one's covariance with the target,
    less its margin, which is given in standard errors.
    """
    variances, total = np.diag(products)[:-1], max(products[-1, -1], 1e-300)
    varies = variances > 1e-13 * total
    scale = standardising_scales(variances, varies)
    target = products[-1, :-1] * scale
    unexplained = max(total - max(target.max(), 0) ** 2, 0)
    matrix = products[:-1, :-1] * scale[:, None] * scale
    np.fill_diagonal(matrix, 1 + _RIDGE_ROWS / size * unexplained / total + _MIN_RIDGE)
    return matrix, target - margins * np.sqrt(unexplained / size), scale


def _blended(
    weights: Floats, predictions: Sequence[Floats], baseline: Any, rows: Ints | slice
) -> Floats:
    """Add the weighted gaps from the baseline to it, term by term so that equal rows stay equal."""
    blend = np.full(predictions[0][rows].shape, baseline)
    for member in np.flatnonzero(weights).tolist():
        blend += weights[member] * fill(predictions[member][rows] - baseline)
    return blend
