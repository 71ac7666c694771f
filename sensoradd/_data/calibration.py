"""Logistic regression, and the calibrations that turn validated scores into probabilities."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from sensoradd._data.task import Response
from sensoradd._utils import Bools, Floats, expit, logit, subsample

LINEAR_LOG_ODDS = 12.0
"""Past this, log-odds grow slowly, or distinct scores would round to a probability of 1."""

MIN_SLOPE = 1e-3
"""The least slope of a calibration: a positive one never changes a ranking."""

_MOST_ROWS = 100_000
"""Two parameters need no more rows than this, nor more cells if there are several classes."""

_SMOOTHING = 0.02
"""The share of the prior that is added to each class before the logarithm: none is impossible."""

_PRIOR_ROWS = 1.0
"""Pulls a softmax towards the identity, so that it stays finite if the classes separate."""

_NEWTON_STEPS, _SMALL_STEP = 12, 0.2
"""So many steps reach any log-odds that matter. Newton's method stops sooner after a small one,
since the next would be about a tenth as large."""


def ridge_logistic(
    design: Floats, y: Bools, ridge: Floats, offset: Any, weights: Any = 1.0, start: Any = 0.0
) -> Floats:
    """Return the coefficients of the features in `design`, of shape (features, rows).

    Each has its own `ridge`, and the log-odds have a fixed `offset`. No step moves a coefficient by
    more than 1, so that rows which separate cannot throw the fit off.
    """
    fit = np.zeros(len(design)) + start
    for _ in range(_NEWTON_STEPS):
        p = expit(fit @ design + offset)
        rooted = design * np.sqrt(weights * p * (1 - p))  # Times itself, it takes half the time.
        gradient = design @ (weights * (y - p)) - ridge * fit
        step = np.linalg.solve(rooted @ rooted.T + np.diag(ridge), gradient)
        fit += step.clip(-1, 1)
        if np.abs(step).max() < _SMALL_STEP:
            break
    return fit


@dataclass(frozen=True)
class Calibration:
    """Platt scaling: a logistic regression of the label on the score.

    References
    ----------
    Platt (1999), "Probabilistic outputs for support vector machines".
    """

    slope: float
    intercept: float

    @classmethod
    def fit(cls, scores: Floats, target: Response) -> "Calibration":
        """Fit on validated scores, with Platt's smoothed labels in case they separate."""
        rows = subsample(target.y, _MOST_ROWS)
        scores, target = scores[rows], target.take(rows)
        y, weights = target.y, target.row_weights / target.row_weights.mean()
        centre, spread = scores.mean(), scores.std() or 1.0
        negatives, positives = target.task.target_matrix(y, target.weights).sum(axis=1)
        # A class is smoothed by its own count, but less if that would swamp a light other class.
        tilt = 1.0
        if target.weights is not None:
            tilt = math.exp(logit(target.baseline)) * max(negatives, 1) / max(positives, 1)
        smoothing = min(1 / tilt, 1) / (positives + 2), min(tilt, 1) / (negatives + 2)
        targets = np.where(y, 1 - smoothing[0], smoothing[1])
        design = np.array([(scores - centre) / spread, np.ones(len(y))])

        def loss(parameters: Floats) -> tuple[float, Floats]:
            odds = parameters @ design
            errors = np.logaddexp(0, odds) - targets * odds
            gradient = design @ (weights * (expit(odds) - targets)) / len(y)
            return float((weights * errors).mean()), gradient

        start, bounds = [1.0, logit(target.baseline)], [(MIN_SLOPE, None), (None, None)]
        slope, intercept = scipy.optimize.minimize(loss, start, jac=True, bounds=bounds).x
        return cls(float(slope / spread), float(intercept - slope * centre / spread))

    def log_odds(self, scores: Floats) -> Floats:
        odds = self.slope * scores + self.intercept
        excess = np.maximum(np.abs(odds) - LINEAR_LOG_ODDS, 0)
        return np.asarray(odds - np.sign(odds) * (excess - np.log1p(excess)))

    def probabilities(self, scores: Floats) -> Floats:
        return np.asarray(expit(self.log_odds(scores)))


@dataclass(frozen=True)
class Softmax:
    """Temperature scaling of rough probabilities q: a softmax of `power` log q + `slope` q.

    A least-squares fit is underconfident in the likeliest class, which the second term corrects.

    References
    ----------
    Guo, Pleiss, Sun and Weinberger (2017), "On calibration of modern neural networks".
    """

    power: float
    slope: float

    @classmethod
    def fit(cls, rough: Floats, prior: Any, target: Response) -> "Softmax":
        """Fit on validated predictions, by the likelihood."""
        rows = subsample(target.y, _MOST_ROWS // len(prior))
        terms, target = _terms(rough[rows], prior), target.take(rows)
        weights = np.ones(len(rows)) if target.effective is None else target.effective
        own, start = terms[:, np.arange(len(rows)), target.y] @ weights, np.array([1.0, 0.0])

        def loss(parameters: Floats) -> tuple[float, Floats]:
            logits, shift = np.tensordot(parameters, terms, 1), parameters - start
            peaks = logits.max(axis=1)
            odds = np.exp(logits - peaks[:, None])
            totals = odds.sum(axis=1)
            value = weights @ (np.log(totals) + peaks) - parameters @ own
            slopes = np.tensordot(terms, odds * (weights / totals)[:, None], 2) - own
            value, slopes = value + _PRIOR_ROWS * shift @ shift / 2, slopes + _PRIOR_ROWS * shift
            return float(value / len(rows)), slopes / len(rows)

        bounds = [(MIN_SLOPE, None), (0, None)]
        return cls(*scipy.optimize.minimize(loss, start, jac=True, bounds=bounds).x.tolist())

    def apply(self, rough: Floats, prior: Any) -> Floats:
        """Return the calibrated probabilities."""
        logs, plain = _terms(rough, prior)
        return np.asarray(scipy.special.softmax(self.power * logs + self.slope * plain, axis=1))


def _terms(rough: Floats, prior: Any) -> Floats:
    return np.array([np.log(np.maximum(rough, 0) + _SMOOTHING * prior + 1e-9), rough])
