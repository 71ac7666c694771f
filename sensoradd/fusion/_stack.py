"""Stacking by a non-negative ridge discriminant on the sensors' scores, in batch and online.

A score's *class gap* is its mean among the positives less its mean among the negatives. A *credit*
is an amount that is added to a class gap, as a prior belief that the score is useful.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sensoradd._data import (
    LINEAR_LOG_ODDS,
    MIN_SIZE,
    MIN_SLOPE,
    Calibration,
    LeastSquares,
    Moments,
    Store,
)
from sensoradd._utils import Floats, Ints, expit, fill
from sensoradd.fusion._blend import BlendTally
from sensoradd.fusion._joint.cross_fit import Sample, every_row
from sensoradd.fusion._nonnegative import (
    solve_nonnegative,
    standardising_scales,
    usefulness,
    weighted_sum,
)
from sensoradd.fusion._online import OnlineFusion
from sensoradd.protocols import Evidence, Folds, Panel

_MOST_ROWS = 50_000
"""On a longer stream the weights are learned from a sample of this size."""

_RIDGE_ROWS, _MIN_RIDGE = 30.0, 1e-3
"""The ridge is 30 / m + 0.001 at effective sample size m.

Under some 30 rows of the rarer class, learned weights are mostly noise and equal ones do better.
The floor lets copies of a sensor share one weight.
"""

_RIDGE_PER_PRIOR_GAP = 10.0
"""A sensor's credit is the ridge divided by this. With few rows the ridge is large, so every sensor
is presumed to be useful."""

_RIDGE_WITH_EXTRAS = 0.3
"""The ridge is multiplied by this when `Joint` adds its members. Its linear discriminant already
averages the weak sensors, so the weights need less shrinking."""

_MIN_VARIANCE = 1e-4
"""A score's variance is at least this share of its squared class gap. Otherwise a score that
separates the classes fully could have no variance."""

_WEAK, _LEAST_SHARE = 0.1, 0.01
"""A score is weak if its squared class gap is under the first share of its variance. That variance
then counts as at least the second share of the largest. A rare flag's score is nearly constant, and
standardising it would let its few rows leap through the ranking."""

_TRIAL_STEP = 0.7
"""How far a live trial moves from the weights without the candidate to those with it. The gain is
flat near the best weights, but its noise grows all the way. Stopping short gives up about a tenth
of the gain, and proves the rest in far fewer rows."""

_SLOPE_PRIOR, _MAX_SLOPE = 10.0, 20.0
"""The online slope starts at 1, with the weight of 10 rows, and is capped for separable classes."""


@dataclass(frozen=True)
class Stack:
    """Linear stacking: weigh the sensors' log-likelihood ratios by what each adds to the others.

    Weights are never negative, so a harmful sensor is ignored and copies share one weight.
    With few rows they shrink towards equality. Each fold is scored with the other folds' weights.
    For classes and numbers it weighs the sensors' predictions, by least squares.

    References
    ----------
    Wolpert (1992), "Stacked generalization".

    Breiman (1996), "Stacked regressions".
    """

    def start(self, folds: Folds) -> "StackTally | BlendTally":
        """Return the state before any sensor."""
        if isinstance(folds.task, LeastSquares):
            return BlendTally.start(folds, folds.task, folds.target.effective)
        return StackTally.start(folds, folds.target.effective)


class LogOddsFuser(ABC):
    """A fitted fusion that works in log-odds, and predicts their sigmoid."""

    @abstractmethod
    def raw_scores(self, panel: Panel) -> Floats:
        """Return each row's log-odds."""

    def predict(self, panel: Panel) -> Floats:
        return np.asarray(expit(self.raw_scores(panel)))


@dataclass(frozen=True, eq=False)
class StackFuser(LogOddsFuser):
    """`Stack`, ready to predict."""

    weights: Floats
    calibration: Calibration

    def raw_scores(self, panel: Panel) -> Floats:
        return self.calibration.log_odds(weighted_sum(self.weights, panel.log_ratios.T))


@dataclass(frozen=True, eq=False)
class StackTally:
    """Cross-validation state of `Stack`: the sensors' scores, and each training set's moments.

    `store` holds the scores of the `sample`, from which the weights are learned, and `in_use` lists
    those that are fused. `extras` are further meta-features, which belong to no sensor and come
    last in `moments`. Their `credits` are in standard errors.
    """

    folds: Folds
    sample: Sample
    store: Store
    in_use: Ints
    moments: Moments
    members: tuple[Evidence, ...] = ()
    extras: Sequence[Floats] = ()
    credits: tuple[float, ...] = ()

    @classmethod
    def start(cls, folds: Folds, weights: Floats | None) -> "StackTally":
        """Return the state before any sensor. The rows count by `weights` in the blend."""
        sample = Sample(folds, [*folds.splits, every_row(folds)], _MOST_ROWS, weights)
        store = Store.of(np.empty((0, len(sample.rows))))
        return cls(folds, sample, store, np.arange(0), Moments.of_no_features(sample.layout.counts))

    @property
    def columns(self) -> list[Floats]:
        """The scores of the sensors and then the extras, on all rows."""
        return [*(member.log_ratios for member in self.members), *self.extras]

    def add(self, evidence: Evidence) -> "StackTally":
        layout, store = self.sample.layout, self.store
        new = fill(evidence.log_ratios[None, self.sample.rows])
        if not np.array_equal(self.in_use, np.arange(store.size)):
            store = Store.of(store.features[self.in_use])
        store = store.append(new)
        moments = self.moments.extend(layout.sums(new), layout.products(store.features, new))
        members = (*self.members, evidence)
        return StackTally(self.folds, self.sample, store, np.arange(store.size), moments, members)

    def with_extras(self, scores: Sequence[Floats], credits: tuple[float, ...]) -> "StackTally":
        """Return the state with further out-of-fold `scores`.

        It can be scored and fitted, but sensors cannot be added to it or dropped from it.
        """
        layout, new = self.sample.layout, fill(np.array([own[self.sample.rows] for own in scores]))
        with_sensors = layout.products(self.store.features, new)[:, :, self.in_use]
        edge = np.concatenate([with_sensors, layout.products(new, new)], axis=2)
        moments = self.moments.extend(layout.sums(new), edge)
        return replace(self, moments=moments, extras=scores, credits=credits)

    def keep(self, sensors: Sequence[int]) -> "StackTally":
        kept, members = np.array(sensors, dtype=np.intp), tuple(self.members[i] for i in sensors)
        moments = self.moments.select(kept)
        return replace(self, in_use=self.in_use[kept], moments=moments, members=members)

    @cached_property
    def weights(self) -> Floats:
        """Each split's weights, shape (splits + 1, features). The last are those of all rows."""
        weights = blend_weights(self.moments, self.credits)
        # On a stream, a score must not depend on the splits that come later.
        return _on_one_scale(weights, self.moments) if self.folds.delay is None else weights

    def scores(self) -> Floats:
        columns, splits = self.columns, self.folds.splits
        scores = (
            weighted_sum(weights, columns, test)
            for weights, (_, test) in zip(self.weights, splits, strict=False)
        )
        return self.folds.gather(scores)[self.folds.scored]

    def usefulness(self) -> Floats:
        """Return how far the blend's objective would rise if each weight were set to zero."""
        matrix, target, _ = _problem(self.moments[-1])
        return usefulness(matrix, target)

    def fit(self) -> StackFuser:
        calibration = Calibration.fit(self.scores(), self.folds.target.take(self.folds.scored))
        return StackFuser(self.weights[-1], calibration)


class OnlineStack(OnlineFusion):
    """`Stack`, one row at a time, calibrated as for two normal classes of equal variance."""

    def score(self, log_ratios: Floats, share: float) -> float:
        own = log_ratios[: self.size]
        score = float(self._weights.dot(own))
        return score if score == score else float(self._weights.dot(fill(own)))

    def trial_score(self, log_ratios: Floats, share: float, without: float) -> float:
        step = _TRIAL_STEP if self.size > 1 else 1.0
        return without + step * (self.score(log_ratios, share) - without)

    def probability(self, score: float, share: float) -> float:
        odds = self._slope * (score - self._middle) + math.log(share / (1 - share))
        if abs(odds) > LINEAR_LOG_ODDS:  # Elsewhere it changes nothing, and numpy is slow.
            odds = float(self._calibration(share).log_odds(np.asarray(score)))
        return 1 / (1 + math.exp(-odds))

    def fuser(self, share: float) -> StackFuser:
        return StackFuser(self._weights, self._calibration(share))

    def _calibration(self, share: float) -> Calibration:
        return Calibration(self._slope, math.log(share / (1 - share)) - self._slope * self._middle)

    def _refresh(self) -> None:
        super()._refresh()
        moments = self.moments
        self._weights = weights = blend_weights(moments[None])[0] if self.size else np.empty(0)
        gap, variance = weights @ moments.gap, weights @ moments.covariance() @ weights
        trust = float(moments.size / (moments.size + _SLOPE_PRIOR))
        slope = min(gap / max(variance, 1e-12), _MAX_SLOPE)
        self._slope = float(max(trust * slope + 1 - trust, MIN_SLOPE))
        self._middle = trust * float(weights @ moments.means.mean(axis=0))


def blend_weights(moments: Moments, credits: tuple[float, ...] = ()) -> Floats:
    """Return each split's weights, which sum to 1."""
    matrices, targets, scales = _problem(moments, credits)
    weights = scales * [
        solve_nonnegative(*problem) for problem in zip(matrices, targets, strict=True)
    ]
    sensors = np.arange(weights.shape[-1])[::-1] >= len(credits)
    weights[moments.size == 0] = sensors  # Nothing to learn from yet.
    return np.asarray(weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-300))


def _on_one_scale(weights: Floats, moments: Moments) -> Floats:
    """Scale each split's weights, to spread its training rows as the splits' mean weights do.

    The folds' scores are pooled. A useless score that hardly varies can take most of one fold's
    weight, and would otherwise shrink that fold's scores against the others'.
    """
    total = moments.covariance() + moments.gap[:, :, None] * moments.gap[:, None] / 4
    own, usual = (
        np.einsum("si,sij,sj->s", each, total, each)
        for each in np.broadcast_arrays(weights, weights[:-1].mean(axis=0))
    )
    ratios = np.divide(usual, own, out=np.ones(len(own)), where=(own > 0) & (usual > 0))
    return np.asarray(weights * np.sqrt(ratios)[:, None])


def _problem(moments: Moments, credits: tuple[float, ...] = ()) -> tuple[Floats, Floats, Floats]:
    """Return M and t for `solve_nonnegative`, and the scales that standardise the scores.

    M is the scores' correlation plus the ridge. t is their class gap plus a credit.
    """
    covariance, gap = moments.covariance(), moments.gap
    variance = np.maximum(np.einsum("...ii->...i", covariance), _MIN_VARIANCE * gap**2)
    varies = variance > 1e-13 * np.abs(moments.means).max(axis=-2) ** 2 + 1e-18
    least = _LEAST_SHARE * variance.max(axis=-1, keepdims=True) * (gap**2 < _WEAK * variance)
    scale = standardising_scales(np.maximum(variance, least), varies)
    size = np.maximum(moments.size, MIN_SIZE)[..., None]
    ridge = _RIDGE_ROWS / size + _MIN_RIDGE
    credit = ridge / _RIDGE_PER_PRIOR_GAP
    if credits:
        ridge = ridge * _RIDGE_WITH_EXTRAS
        credit = np.pad(credits, (gap.shape[-1] - len(credits), 0)) / np.sqrt(size)
    matrix = covariance * scale[..., :, None] * scale[..., None, :]
    np.einsum("...ii->...i", matrix)[...] = 1 + ridge
    return matrix, np.where(varies, gap * scale + credit, 0.0), scale
