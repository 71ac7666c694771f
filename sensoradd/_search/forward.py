"""Forward selection by score tests: an order of sensors that allows for what they share.

A logistic or least-squares model is fitted on the sensors chosen so far. Each other sensor's
linear spline basis is tested as an addition to it, which takes no refit. The next sensor is the one
with the largest Bayes factor, plus a bonus for being good alone and unlike those chosen. The bonus
matters on a small table, which the model soon fits without error.

References
----------
Rao (1948). Large sample tests of statistical hypotheses concerning several parameters with
applications to problems of estimation. Mathematical Proceedings of the Cambridge Philosophical
Society 44, 50-57.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from sensoradd._data import LeastSquares, Readings, Response, ridge_logistic
from sensoradd._utils import Bools, Floats, expit, fill, logit
from sensoradd.models._basis import Basis

_MOST_STEPS = 30
"""With more sensors than this the model overfits, so the rest keep the order they came in."""

_RIDGE = 2.0
"""The ridge of each coefficient, in rows."""

_PRIOR_PRECISION, _NOVELTY_WEIGHT = 5.0, 2.0
"""The precision of a new coefficient's normal prior, and the weight of the bonus."""

_LOGIT_SPREAD = 0.4
"""About the standard deviation of a binary label. At this scale the same prior suits a
least-squares fit."""


def forward_order(
    sensors: Sequence[Readings],
    target: Response,
    required: int,
    validated: Sequence[Floats],
    discounted: Bools,
) -> list[int]:
    """Return the positions of all `sensors`. The first `required` stay first.

    A score test can find an effect that does not generalise, such as one that only identifies a
    group. So the statistics of the `discounted` sensors are scaled down to what their out-of-fold
    scores, `validated`, support.
    """
    if not sensors:
        return []
    splines, lines = zip(*map(_features, sensors), strict=True)
    model = (_Ridge if isinstance(target.task, LeastSquares) else _Logistic)(target)
    tests, fit, chosen = _ScoreTests(splines), model.fit([]), list(range(required))
    alone = tests(fit, [])[0]
    supported = [_score_statistic(model.outputs(scores), fit) for scores in validated]
    supported = supported / np.maximum(alone, 1e-12)
    trust = np.where(discounted, np.minimum(supported, 1), 1.0)
    left = np.array([i >= required and len(own) > 0 for i, own in enumerate(splines)])
    while left.any() and len(chosen) < _MOST_STEPS:
        fit = model.fit([splines[i] for i in chosen])
        statistic, penalty, novelty = tests(fit, [lines[i] for i in chosen])
        merit = trust * statistic - penalty + _NOVELTY_WEIGHT * novelty * np.sqrt(trust * alone)
        chosen.append(int(np.where(left, merit.round(6), -np.inf).argmax()))
        left[chosen[-1]] = False
    return list(dict.fromkeys([*chosen, *range(len(sensors))]))


class _Fit(NamedTuple):
    """A fit as weighted least squares. `fitted` and `residuals` have shape (outputs, rows).

    Each row of features, times its `root`, has unit noise, and so do the residuals.
    """

    fitted: Floats
    root: Floats
    residuals: Floats


class _Logistic:
    """Ridge logistic regression on ever more features. Each fit starts from the last."""

    def __init__(self, target: Response) -> None:
        self._y, self._weights, self._last = target.y, _weights(target), np.zeros(0)
        self._prior = logit(np.average(target.y, weights=self._weights))

    def outputs(self, scores: Floats) -> Floats:
        return scores[None]

    def fit(self, features: Sequence[Floats]) -> _Fit:
        design, ridge = _design(features, len(self._y))
        y, counts, start = self._y, self._weights, np.zeros(len(design))
        start[: len(self._last)] = self._last
        self._last = ridge_logistic(design, y, ridge, self._prior, counts, start)
        p = expit(odds := self._prior + self._last @ design)
        spread = np.sqrt(np.maximum(p * (1 - p), 1e-9))
        return _Fit(odds[None], spread * counts**0.5, ((y - p) / spread * counts**0.5)[None])


class _Ridge:
    """Ridge regression of all the task's outputs, with one variance for their errors."""

    def __init__(self, target: Response) -> None:
        assert isinstance(target.task, LeastSquares)
        self._task, self._weights = target.task, _weights(target)
        self._wanted = target.task.outputs(target.y).T

    def outputs(self, scores: Floats) -> Floats:
        return self._task.to_outputs(scores).T

    def fit(self, features: Sequence[Floats]) -> _Fit:
        design, ridge = _design(features, len(self._weights))
        weighted, root = design * self._weights, self._weights**0.5
        gram = weighted @ design.T + np.diag(ridge)
        fitted = np.linalg.solve(gram, weighted @ self._wanted.T).T @ design
        residuals = (self._wanted - fitted) * root
        noise = np.sqrt(np.square(residuals).sum() / (len(fitted) * self._weights.sum())) + 1e-9
        return _Fit(fitted, _LOGIT_SPREAD * root, residuals / noise)


class _ScoreTests:
    """Tests every sensor's features at once, in a batch for each number of features."""

    def __init__(self, splines: Sequence[Floats]) -> None:
        widths = np.array([len(own) for own in splines])
        batches = [np.flatnonzero(widths == width) for width in np.unique(widths[widths > 0])]
        self._batches = [
            (batch, np.array([splines[i] for i in batch.tolist()])) for batch in batches
        ]
        self._count = len(splines)

    def __call__(self, fit: _Fit, nuisance: Sequence[Floats]) -> Floats:
        """Return each sensor's statistic, its Occam penalty and its novelty; shape (3, sensors).

        Novelty is the share of its variance that the `fit` and the `nuisance` leave over.
        """
        fitted, root, residuals = fit
        known = np.vstack([np.ones(len(root)), fitted, *nuisance])
        known = scipy.linalg.orth((known * root).T, 1e-8)
        residuals = residuals.T - known @ (residuals @ known).T
        results = np.zeros((3, self._count))
        for batch, features in self._batches:
            weighted = features * root
            shared = (weighted.reshape(-1, len(root)) @ known).reshape(*features.shape[:2], -1)
            total = weighted @ weighted.swapaxes(1, 2)
            information = total - shared @ shared.swapaxes(1, 2)
            score = weighted @ residuals
            posterior = np.eye(features.shape[1]) + information / _PRIOR_PRECISION
            results[:, batch] = (
                (score * np.linalg.solve(posterior, score)).sum(axis=(1, 2)) / _PRIOR_PRECISION,
                np.linalg.slogdet(posterior)[1] * len(fitted),
                np.einsum("sii->s", information) / np.einsum("sii->s", total),
            )
        return results


def _features(readings: Readings) -> tuple[Floats, Floats]:
    """Return a sensor's basis functions that vary, and each column's sum, which is near a rank."""
    basis = Basis.fit(readings)
    splines = fill(basis.expand(readings.values))
    kinds = zip(basis.knots, basis.categorical, strict=True)
    ends = np.cumsum([len(knots) if flag else len(knots[1:]) for knots, flag in kinds])
    columns = zip(np.split(splines, ends[:-1]), basis.categorical, strict=True)
    lines = np.vstack([own if flag else own.sum(axis=0) for own, flag in columns])
    return splines[splines.std(axis=1) > 1e-6], lines


def _weights(target: Response) -> Floats:
    return np.ones(len(target.y)) if target.effective is None else target.effective


def _design(features: Sequence[Floats], rows: int) -> tuple[Floats, Floats]:
    """Return the features under a row of ones, and a ridge that spares that row."""
    design = np.vstack([np.ones(rows), *features])
    return design, np.where(np.arange(len(design)), _RIDGE, 0.0)


def _score_statistic(scores: Floats, null: _Fit) -> float:
    """Return the score statistic of a multiple of `scores`, or 0 if they point the wrong way."""
    weighted = (scores - np.average(scores, 1, null.root**2)[:, None]) * null.root
    return float(max(np.sum(weighted * null.residuals), 0) ** 2 / max(np.sum(weighted**2), 1e-12))
