"""Stacking for classes and numbers: non-negative least squares on validated predictions.

References
----------
Breiman (1996). Stacked regressions. Machine Learning 24, 49-64.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sensoradd._data import Folds, LeastSquares, Softmax
from sensoradd._utils import Floats, fill
from sensoradd.fusion._joint.cross_fit import CrossFitted, JointModel, Sample, every_row
from sensoradd.fusion._nonnegative import (
    solve_nonnegative,
    standardising_scales,
    usefulness,
    weighted_sum,
)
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
        blend = weighted_sum(self.weights, predictions, baseline=panel.share)
        return blend if self.softmax is None else self.softmax.apply(blend, panel.share)


@dataclass(frozen=True, eq=False)
class BlendTally:
    """Cross-validation state: the sensors' predictions, and the joint members if there are any.

    The weights are learned from the rows of `sample`.
    """

    folds: Folds
    task: LeastSquares
    sample: Sample
    joint: CrossFitted | None = None
    members: tuple[Evidence, ...] = ()

    @classmethod
    def start(
        cls,
        folds: Folds,
        task: LeastSquares,
        weights: Floats | None,
        joint: CrossFitted | None = None,
    ) -> "BlendTally":
        """Return the state before any sensor. The rows count by `weights` in the blend."""
        most = max(_MOST_CELLS // math.prod(task.shape), _FEWEST_ROWS)
        sample = Sample(folds, [*folds.splits, every_row(folds)], most, weights)
        return cls(folds, task, sample, joint)

    def add(self, evidence: Evidence) -> "BlendTally":
        joint = self.joint and self.joint.add(evidence)
        return replace(self, joint=joint, members=(*self.members, evidence))

    def keep(self, sensors: Sequence[int]) -> "BlendTally":
        joint = self.joint and self.joint.keep(sensors)
        return replace(self, joint=joint, members=tuple(self.members[i] for i in sensors))

    def refine(self, effort: int = 1) -> "BlendTally":
        """Return the state with the joint members that are too slow to fit for every set."""
        return self if self._joint is None else replace(self, joint=self._joint.refine(effort))

    def scores(self) -> Floats:
        blend, softmax = self._validated, self._softmax
        return blend if softmax is None else softmax.apply(blend, self.folds.share)

    def usefulness(self) -> Floats:
        """Return the squared error that losing each sensor would add, joint members included."""
        (matrix, target, _), sensors = self._problems[-1], len(self.members)
        losses, weights = usefulness(matrix, target)[:sensors], self._weights[-1]
        if self._joint is not None:
            rows, changes = self._joint.without_each(weights[sensors:])
            whole = weighted_sum(weights, self._predictions, rows, self.folds.share)
            separation = self.folds.target.take(rows).separation
            losses += separation(whole) - separation(whole + changes)
        return np.round(losses, 9)

    def fit(self) -> BlendFuser:
        weights = self._weights[-1]
        members = None if self._joint is None else self._joint.fit(weights[len(self.members) :])
        return BlendFuser(self.task, weights, members, self._softmax)

    @property
    def _joint(self) -> CrossFitted | None:
        return None if self.joint is None or self.joint.empty else self.joint

    @cached_property
    def _predictions(self) -> list[Floats]:
        joint = [] if self._joint is None else self._joint.scores()
        return [*(member.probabilities for member in self.members), *joint]

    @cached_property
    def _problems(self) -> list[tuple[Floats, Floats, Floats]]:
        """The quadratic programme of each training set, and last that of all rows."""
        task, share, sample, layout = self.task, self.folds.share, self.sample, self.sample.layout
        columns = [fill(p.take(sample.rows, axis=0), share) for p in self._predictions]
        gaps = task.to_outputs(np.array([*columns, task.perfect(sample.target.y)]))
        gaps -= task.to_outputs(share)
        if layout.weights is not None:
            gaps *= np.sqrt(layout.weights)[:, None]
        parts = (gaps[:, part].reshape(len(gaps), -1) for part in layout.parts)
        products = layout.total([part @ part.T for part in parts]).sum(axis=1)
        margins = np.zeros(len(columns))
        margins[: len(self.members)] = _SENSOR_MARGIN * (self._joint is not None)
        sizes = np.maximum(layout.counts.sum(axis=1), 1)
        return [
            _problem(own / size, size, margins) for own, size in zip(products, sizes, strict=True)
        ]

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
            weighted_sum(weights, self._predictions, test, folds.share)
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
