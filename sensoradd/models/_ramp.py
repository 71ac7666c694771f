"""`Ramp`: a discriminant or a ridge regression on ramps, vectorised over folds and streams."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from sensoradd._data import Folds, LeastSquares, Moments, Readings, Response, Task
from sensoradd._utils import Floats, chunks, clip_log_ratios, fill
from sensoradd.models._basis import Basis
from sensoradd.models._learner import Learner, learned_before, trainable

KNOT_ROWS = tuple(2**power for power in range(11))
"""On a stream, the knots are placed anew after this many rows, and then stay."""

_WIDE = 200
"""With fewer features than this, moments are too small to be worth projecting."""

_PENALTY, _PENALTY_PER_FEATURE = 2.0, 0.2
"""The ridge grows with the features, since together they can explain no more than one could."""


class _Linear:
    """A linear model on ramp features. On a stream, its arrays have a first axis of test rows."""

    basis: Basis

    def log_ratios(self, readings: Readings) -> Floats:
        parts = list(chunks(len(readings), self.basis.width)) or [slice(0)]
        return np.concatenate([self.scores(readings.values[:, rows]) for rows in parts])

    def scores(self, values: Floats) -> Floats:
        """Score cells of shape (columns, rows). A row with no feature gives NaN."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class FittedRidge(_Linear):
    """A ridge regression. `weights` has shape (features, outputs)."""

    task: LeastSquares
    basis: Basis
    weights: Floats
    centre: Floats
    means: Floats

    def scores(self, values: Floats) -> Floats:
        features = self.basis.expand(values).T - self.centre
        outputs = self.means + np.einsum("...f,...fo->...o", fill(features), self.weights)
        outputs[np.isnan(features).all(axis=1)] = np.nan
        return self.task.from_outputs(outputs)


@dataclass(frozen=True, eq=False)
class FittedRamp(_Linear):
    """A linear discriminant."""

    basis: Basis
    weights: Floats
    midpoint: Floats

    def scores(self, values: Floats) -> Floats:
        return add_terms(((self.basis.expand(values).T - self.midpoint) * self.weights).T)

    def term_table(self) -> Floats:
        """Return, for each ramp, the column that it reads and the parameters of `ramp_term`."""
        knots = self.basis.knots
        low = np.concatenate([own[:-1] for own in knots])
        high = np.concatenate([own[1:] for own in knots])
        columns = np.repeat(np.arange(len(knots)), [len(own[1:]) for own in knots])
        offset = (self.basis.centre + self.midpoint) * self.weights
        return np.array([columns, low, high, self.weights / (high - low), offset])


def ramp_term(x: Floats, low: Floats, high: Floats, slope: Floats, offset: Floats) -> Floats:
    """Return what each ramp adds to the log-likelihood ratio of one row."""
    return np.asarray((np.minimum(np.maximum(x, low), high) - low) * slope - offset)


def add_terms(terms: Floats) -> Floats:
    """Add up log-likelihood ratios, shape (terms, rows). A row with only gaps abstains."""
    gaps = np.isnan(terms)
    if not gaps.any() and len(terms):
        return clip_log_ratios(terms.sum(axis=0))
    terms[gaps] = 0
    return np.where(gaps.all(axis=0), np.nan, clip_log_ratios(terms.sum(axis=0)))


@dataclass(frozen=True, eq=False)
class RampLearner(Learner):
    """Trains `Ramp` from moments, which add up over folds and over time."""

    task: Task

    def fit(self, readings: Readings, target: Response) -> _Linear:
        basis = self._basis(readings)
        axes = _row_space(basis, readings)
        return self._solve(basis, ramp_moments(basis, readings, target, axes)[None], [0], axes)[0]

    def validate(self, readings: Readings, folds: Folds) -> Floats:
        if folds.delay is not None:
            return self._score_stream(readings, folds.target, folds.delay)
        everything = len(folds.reference) == len(readings)
        basis = self._basis(readings if everything else readings.take(folds.reference))
        layout, splits, axes = folds.sensor_layout, folds.sensor_splits, _row_space(basis, readings)
        parts = [
            ramp_moments(basis, readings.take(rows), folds.target.take(rows), axes)
            for rows in (layout.order[part] for part in layout.parts)
        ]
        terms = zip(*((part.counts, part.sums, part.products) for part in parts), strict=True)
        moments = Moments(*(layout.total(own).sum(axis=1) for own in terms))[: len(splits)]
        models = self._solve(basis, moments, range(len(splits)), axes)
        scores = (models[i].log_ratios(readings.take(test)) for i, (_, test) in enumerate(splits))
        return folds.gather(scores, splits)

    def _score_stream(self, readings: Readings, target: Response, delay: int) -> Floats:
        """Score each row with a model of the rows learned by then, from prefix sums.

        The sums start afresh in each stage, which lasts while the knots stay.
        """
        trains, tests = trainable(readings, target), np.flatnonzero(readings.present)
        train, target = readings.take(trains), target.take(trains)
        learned = learned_before(trains, delay)[tests]
        last = int(learned.max(initial=0))
        scores = np.full((len(readings), *self.task.shape), np.nan)
        for start, end in pairwise([*(rows for rows in KNOT_ROWS if rows <= last), last + 1]):
            basis, earlier = self._basis(train.take(slice(start))), slice(start - 1)
            total = ramp_moments(basis, train.take(earlier), target.take(earlier))
            for chunk in chunks(end - start, basis.width * max(basis.width, len(total.counts))):
                rows = slice(earlier.stop + chunk.start, earlier.stop + chunk.stop)
                running = total + _prefix_moments(basis, train.take(rows), target.take(rows))
                total = running[-1]
                due = slice(*np.searchsorted(learned, [rows.start + 1, rows.stop + 1]))
                [models] = self._solve(basis, running, [learned[due] - rows.start - 1])
                scores[tests[due]] = models.scores(readings.take(tests[due]).values)
        return scores

    def _basis(self, readings: Readings) -> Basis:
        """A quantity may follow a reading up and up, whereas a class's probability levels off."""
        return Basis.fit(readings, run_on=not self.task.classes)

    def _solve(
        self, basis: Basis, moments: Moments, picks: Iterable[Any], axes: Floats | None = None
    ) -> list[_Linear]:
        """Return a model for each of `picks`: a position in `moments`, or one for each test row.

        The moments may have been taken along `axes`. A discriminant that lacks a class abstains, as
        does a regression that has no rows.
        """
        if not isinstance(self.task, LeastSquares):
            weights, centre = (_unrotated(part, axes) for part in moments.discriminant())
            weights[moments.size == 0] = np.nan
            return [FittedRamp(basis, weights[i], centre[i]) for i in picks]
        penalty = _PENALTY + _PENALTY_PER_FEATURE * basis.width
        gram, cross, centre, means = moments.normal_equations(penalty)
        weights, centre = _unrotated(np.linalg.solve(gram, cross), axes), _unrotated(centre, axes)
        means[moments.counts[:, 0] == 0] = np.nan
        return [FittedRidge(self.task, basis, weights[i], centre[i], means[i]) for i in picks]


def ramp_moments(
    basis: Basis, readings: Readings, target: Response, axes: Floats | None = None
) -> Moments:
    """Sum up the features of the rows that have a reading, or their coordinates along `axes`."""
    if not readings.present.all():
        readings, target = readings.take(readings.present), target.take(readings.present)
    width = basis.width if axes is None else len(axes)
    total = Moments.of(np.empty((width, 0)), target.take(slice(0)))
    for rows in chunks(len(readings), basis.width):
        features = fill(basis.expand(readings.values[:, rows]))
        total += Moments.of(features if axes is None else axes @ features, target.take(rows))
    return total


def _prefix_moments(basis: Basis, readings: Readings, target: Response) -> Moments:
    """Return the moments of the first row, of the first two, and so on."""
    features = fill(basis.expand(readings.values)).T
    matrix = target.task.target_matrix(target.y, target.weights).T
    weighted = features if target.effective is None else features * target.effective[:, None]
    products = (left[:, :, None] * features[:, None, :] for left in (matrix, weighted))
    return Moments(matrix.cumsum(axis=0), *(each.cumsum(axis=0) for each in products))


def _unrotated(coordinates: Any, axes: Floats | None) -> Floats:
    """Map coordinates along `axes` back to features. The shape is (models, axes, ...)."""
    return coordinates if axes is None else np.einsum("ma...,af->mf...", coordinates, axes)


def _row_space(basis: Basis, readings: Readings) -> Floats | None:
    """Return an orthonormal basis of the row space, if there are far more features than rows.

    A ridge solution lies in the row space, so it can be found there from much smaller moments.
    """
    if basis.width < max(2 * len(readings), _WIDE):
        return None
    return np.linalg.qr(fill(basis.expand(readings.values)))[0].T
