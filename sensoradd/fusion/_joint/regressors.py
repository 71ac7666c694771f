"""Joint's members for classes and numbers: a ridge and extra trees, and their features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import scipy

from sensoradd._data import LeastSquares, Moments, Readings
from sensoradd._utils import Floats, Ints, chunks, fill
from sensoradd.fusion._joint.cross_fit import INDICATOR_SCALE, Sample, SharedFeatures, owners
from sensoradd.models._basis import Basis
from sensoradd.models._trees import Trees, extra_trees

_QUANTILES = (0.005, 0.15, 0.38, 0.62, 0.85, 0.995)
"""The knots of a column's ramps. For classes, readings beyond the outer two are clipped."""

_LINE_PENALTY, _RAMP_PENALTY = 0.1, 3.0
"""A straight line is nearly free, so that one column can cancel another's noise. Bends are not."""

_TREES, _SHARED_TREES = (40, 20), (25, 10)
"""The trees of each kind in a fitted model, and those that the splits share. With fewer, noise
makes pruning drop sensors that count only together with others."""

_LEAST_SPLIT, _LEAST_SPLIT_IF_FEW = 0.0025, 0.0075
"""A quantity's trees cut no node with less than this share of the rows. Finer cuts take time and
fit mostly noise, which a split's few trees cannot average out. Coarser cuts miss a sensor that
counts only as a switch for another."""


@dataclass(frozen=True, eq=False)
class Spline:
    """One column's features: its winsorised z-score and its ramps, or its categories' indicators.

    `line` adds the ramps up to that z-score, and is empty for categories. `complete` is whether
    the column was hardly ever missing in training.
    """

    column: int
    basis: Basis
    line: Floats
    complete: bool

    @cached_property
    def width(self) -> int:
        """The number of features."""
        return self.basis.width + (len(self.line) > 0)

    @property
    def tree_width(self) -> int:
        """The number of features that the trees read."""
        return 1 if len(self.line) else self.width

    def expand(self, values: Floats) -> Floats:
        """Return the column's features, shape (features, rows), with NaN for gaps."""
        ramps = self.basis.expand(values[None])
        if not len(self.line):
            return INDICATOR_SCALE * ramps
        return np.concatenate([np.einsum("f,fr->r", self.line, ramps)[None], ramps])

    def for_trees(self, features: Floats) -> Floats:
        """Return what the trees read of the features.

        A z-score plus the ramps is part value and part rank, so that cuts drawn at random fall
        both in a long tail and where the rows are dense.
        """
        return features.sum(axis=0, keepdims=True) if len(self.line) else features


@dataclass(frozen=True, eq=False)
class Regressors:
    """An additive ridge model and two sets of random trees.

    The ridge adds up smooth effects. The `trees` see thresholds that hold only together, and the
    `corrections` learn what the ridge has left.

    Attributes
    ----------
    splines
        For each fused sensor, its columns that are read.
    weights, intercept
        The ridge model, of shapes (features, outputs) and (outputs,).
    """

    task: LeastSquares
    splines: tuple[tuple[Spline, ...], ...]
    weights: Floats
    intercept: Floats
    trees: Trees | None = None
    corrections: Trees | None = None

    def predict(self, sensors: Sequence[Readings]) -> Floats:
        """Return the predictions of the ridge, of the trees, and of the ridge with its corrections.

        A missing cell counts as its column's mean. But a tree stops at a column that was complete
        in training and has dropped out.
        """
        columns = [(s, r) for own, r in zip(self.splines, sensors, strict=True) for s in own]
        complete = [s.complete for s, _ in columns for _ in range(s.tree_width)]
        outputs = np.full((3, len(sensors[0]), len(self.intercept)), self.intercept)
        for rows in chunks(len(sensors[0]), len(self.weights)) if columns else ():
            blocks = {s: s.expand(readings.values[s.column, rows]) for s, readings in columns}
            outputs[:, rows] = _linear(
                fill(np.concatenate([*blocks.values()])), self.weights, self.intercept
            )
            table = np.concatenate([s.for_trees(own) for s, own in blocks.items()]).T
            lost = np.isnan(table) & complete
            question = fill(table), lost if lost.any() else None
            if self.trees is not None:
                outputs[1, rows] = self.trees.predict(*question)
            if self.corrections is not None:
                outputs[2, rows] += self.corrections.predict(*question)
        return self.task.from_outputs(outputs)


class _SplitFit(NamedTuple):
    """One split's members, with the Cholesky `factor` of its ridge and its features' `centre`."""

    factor: Floats
    centre: Floats
    weights: Floats
    intercept: Floats
    trees: Trees | None
    corrections: Trees | None


class SplitRegressors(SharedFeatures):
    """The `Regressors` of some splits."""

    most_rows = 25_000

    def fit(self, weights: Floats) -> Regressors:
        last = len(self.used) - 1
        counts = [trees * bool(weight) for trees, weight in zip(_TREES, weights[1:], strict=False)]
        fit = self._fit(last, counts, _LEAST_SPLIT)
        used = set(self._columns_of(last))
        splines = tuple(tuple(s for s in own if s in used) for own in self.columns)
        return Regressors(self._task, splines, *fit[2:])

    @property
    def _task(self) -> LeastSquares:
        assert isinstance(self.sample.target.task, LeastSquares)
        return self.sample.target.task

    @classmethod
    def _no_moments(cls, sample: Sample) -> tuple[Moments, ...]:
        totals = sample.layout.sums(sample.target.task.target_matrix(sample.target.y)).sum(axis=1)
        return tuple(map(Moments.of_no_features, totals))

    def _transformer(
        self, column: int, observed: Floats, categorical: bool, complete: bool
    ) -> Spline:
        basis = Basis.of_column(observed, categorical, _QUANTILES, run_on=not self._task.classes)
        if categorical:
            return Spline(column, basis, np.empty(0), complete)
        (knots,), span = basis.knots, np.ptp(basis.knots[0])
        line = np.diff(knots) / span / np.clip((observed - knots[0]) / span, 0, 1).std()
        return Spline(column, basis, line, complete)

    def _importance(self, split: int) -> Floats:
        """Return the variance that each column's best feature explains alone."""
        gram, cross, *_ = self.moments[split].normal_equations(1e-9)
        merits = np.zeros(self.used[split].sum())
        explained = np.square(cross).sum(axis=1) / np.diag(gram)
        np.maximum.at(merits, owners(self._columns_of(split)), explained)
        return merits

    def _fit_split(self, split: int) -> _SplitFit:
        return self._fit(split, [*map(self._share_of, _SHARED_TREES)], _LEAST_SPLIT_IF_FEW)

    def _fit(self, split: int, counts: list[int], least_split: float) -> _SplitFit:
        """Fit the ridge model, and so many trees of each kind on a sample of its rows."""
        lines = [i < len(s.line[:1]) for s in self._columns_of(split) for i in range(s.width)]
        penalties = np.where(lines, _LINE_PENALTY, _RAMP_PENALTY)
        gram, cross, centre, means = self.moments[split].normal_equations(penalties)
        factor = scipy.linalg.cholesky(gram.T, overwrite_a=True, check_finite=False)
        weights = scipy.linalg.cho_solve((factor, False), cross, check_finite=False)
        intercept, rows = means - centre @ weights, self.sample.for_trees[split]
        if not len(weights) or not self.effort:
            return _SplitFit(factor, centre, weights, intercept, None, None)

        spread = np.zeros((self.store.size, len(means)))  # That spares a copy of the features.
        spread[self.in_use[split]] = weights
        target, table = self.sample.target.take(rows), self._table(split, rows).T
        outputs = self._task.outputs(target.y)
        residuals = outputs - _linear(self.store.features, spread, intercept)[rows]
        # Classes often turn on sharp thresholds. A quantity is smoother, and noisier in each row.
        sharp = bool(self._task.classes)
        least = 2 if sharp else int(least_split * len(rows))
        grow = partial(
            extra_trees, table, seed=self._seed(split), weights=target.weights, least_split=least
        )
        trees = grow(outputs, counts[0], least_leaf=1 if sharp else 2) if counts[0] else None
        corrections = grow(residuals, counts[1], greedy=sharp) if counts[1] else None
        return _SplitFit(factor, centre, weights, intercept, trees, corrections)

    def _scores(self, split: int, features: Floats, table: Floats) -> Floats:
        fit = self._models[split]
        ridge = _linear(features, fit.weights, fit.intercept)[None]
        return self._predictions(fit, ridge, table)[:, 0]

    def _changes(self, split: int, features: Floats, table: Floats, weights: Floats) -> Floats:
        """The ridge is refitted without each sensor, by the formula for a block of its inverse."""
        fit, columns = self._models[split], self._columns_of(split)
        sensors = self._sensors_of(split)
        inverse = scipy.linalg.cho_solve((fit.factor, False), np.eye(len(features)))
        refits, owner = np.array([fit.weights] * (len(self.sensors) + 1)), sensors[owners(columns)]
        for sensor in np.unique(owner):
            own = slice(*np.searchsorted(owner, [sensor, sensor + 1]))
            refits[sensor] -= inverse[:, own] @ np.linalg.solve(inverse[own, own], fit.weights[own])
        ridge = (features.T - fit.centre) @ refits + (fit.intercept + fit.centre @ fit.weights)
        owner = np.repeat(sensors, [s.tree_width for s in columns] or 0)
        scores = np.tensordot(weights, self._predictions(fit, ridge, table, owner), 1)
        return np.asarray(scores[:-1] - scores[-1])

    def _predictions(
        self, fit: _SplitFit, ridge: Floats, table: Floats, owner: Ints | None = None
    ) -> Floats:
        """Return the members' predictions, for each of the `ridge`'s sets of outputs."""
        outputs = np.array([ridge] * (3 if self.effort else 1))
        if fit.trees is not None and fit.corrections is not None:
            outputs[1] = fit.trees.validate(table.T, owner, len(ridge) - 1)
            outputs[2] += fit.corrections.validate(table.T, owner, len(ridge) - 1)
        return self._task.from_outputs(outputs)


def _linear(features: Floats, weights: Floats, intercept: Floats) -> Floats:
    """Return the ridge's outputs, rounded so that equal rows tie however BLAS rounds them."""
    return np.round(intercept + features.T @ weights, 9)
