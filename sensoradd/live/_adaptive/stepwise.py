"""Forward selection within a budget, on the audits: the rows where every sensor was read."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from sensoradd._utils import EPSILON, Bools, Floats, Ints, kish, rarer_count
from sensoradd.fusion._window import distances
from sensoradd.live._adaptive.budget import ReadingBudget

_RIDGE = 5.0
"""The ridge, in rows. It keeps a feature that is nearly collinear from showing a large gain."""

_THRESHOLD_SLOPE = 1.5
"""On noise a gain is chi-squared. The threshold for one is 1 + this times log(4 * z-scores)."""

_STAYING_SHARE = 0.6
"""A sensor in use need pass only this share of the threshold: it was not picked from many."""

_HYSTERESIS = 1.5
"""A sensor in use is favoured by so many standard errors, or luck would swap near equals."""

_REDUNDANT = 0.25
"""A sensor is redundant if the chosen ones leave it under this share of its own gain."""

_FEWEST_TO_RETEST = 20
"""A retest needs this many rows of each class before it may reject a sensor."""

_LEAST_RETURN = 0.03
"""The share of the labels' variance that must be explained for the cost of reading everything."""

_KIND_WEIGHTS = np.array([1, 1, 0.2, 0.5, 0.5])[:, None]
"""How much the gain of each kind of feature counts. A z-score and its absolute value count in full.
A step function of it finds a rule of any shape, but each level is fitted, which inflates its gain.
Its products with the first two sensors' picks find interactions, but they are many."""

_BANDS, _BAND_WIDTH = 8, 0.5
"""The levels of a step function, and the width of each in z-scores. The outer two have no end."""

_MOST_PICKS = 100
"""The most features in a selection, and the most columns in a model. It bounds their time."""


class Design(NamedTuple):
    """Labelled rows with weights. `z` is (rows, z-scores), each of a `column` of a `sensor`."""

    z: Floats
    y: Bools
    weights: Floats
    column: Ints
    sensor: Ints


class Choice(NamedTuple):
    """The sensors in order of choice, the columns to model, and why each other sensor is left out.

    `full` is whether the selection ended because the budget ran out.
    """

    sensors: list[int]
    columns: Ints
    reasons: list[str]
    full: bool


class Constraints(NamedTuple):
    """The budget, masks of the sensors in use and of the dead ones, and whether to be `strict`.

    A strict selection raises each threshold to allow for autocorrelation.
    """

    budget: ReadingBudget
    kept: Bools
    dead: Bools
    strict: bool


def choose(
    audits: Design,
    constraints: Constraints,
    rows_of: Callable[[set[int]], Design | None],
    review: bool,
) -> Choice:
    """Choose the set on the audits, and retest any sensor that would leave or join.

    Audits are few and reach far back. `rows_of` gives the rows on which a whole set was read, which
    are more numerous and more recent. A retest on those rows may keep a sensor that would leave, or
    reject one that would join. At a `review`, it may also reject one that would stay.
    """

    def retest(sensors: set[int], constraints: Constraints) -> dict[int, str]:
        """Return the sensors that a selection on the set's own rows rejects, with the reasons."""
        rows = rows_of(sensors)
        if rows is None or rarer_count(rows.y) < _FEWEST_TO_RETEST:
            return {}
        second = _forward(rows, constraints)
        return {i: second.reasons[i] for i in sensors.difference(second.sensors)}

    choice, kept = _forward(audits, constraints), set(np.flatnonzero(constraints.kept).tolist())
    leaving = {i for i in kept.difference(choice.sensors) if not constraints.dead[i]}
    as_newcomers = constraints._replace(kept=np.zeros_like(constraints.kept))
    rejected = retest(kept, as_newcomers) if leaving else {}
    displaced = {i for i in leaving if choice.full and choice.reasons[i] == "too_dear"}
    if confirmed := leaving.difference(rejected, displaced):
        choice = _forward(audits, constraints, confirmed)
    chosen = set(choice.sensors)
    if (chosen if review else chosen - kept) and (refuted := retest(chosen, constraints)):
        barred = constraints.dead | np.isin(np.arange(len(constraints.dead)), list(refuted))
        choice = _forward(audits, constraints._replace(dead=barred), confirmed)
        rejected |= refuted
    return choice._replace(reasons=[rejected.get(i, own) for i, own in enumerate(choice.reasons)])


def _forward(sample: Design, constraints: Constraints, confirmed: Iterable[int] = ()) -> Choice:
    """Add features in order of gain per cost, while the gain is significant and the budget lasts.

    A sensor is paid for once, so its other features are then free. A `confirmed` sensor needs no
    significant gain, but better sensors may still use up the budget before its turn.
    """
    budget, fit, owner = constraints.budget, _Stepwise(sample), sample.sensor
    sensors: list[int] = []
    picks: list[int] = []
    costs = np.divide(budget.costs, math.fsum(budget.costs) or 1)
    alone, threshold = fit.gains().max(axis=0), 1 + _THRESHOLD_SLOPE * math.log(4 * len(owner))
    thresholds = threshold * np.where(constraints.kept, _STAYING_SHARE, 1)
    favour = _HYSTERESIS * constraints.kept
    thresholds[list(confirmed)] = 0

    def by_sensor(gains: Floats) -> Floats:
        """Return the gain of each sensor's best z-score."""
        best = np.zeros(len(costs))
        np.maximum.at(best, owner, gains)
        return best

    def clear_gains() -> tuple[Floats, Floats]:
        """Return the gains, with 0 for any under its threshold, and each sensor's best gain."""
        gains, inflation = fit.gains(), fit.inflation() if constraints.strict else 1
        gains *= gains > thresholds[owner] * inflation
        return gains, by_sensor(gains.max(axis=0))

    gains, best = clear_gains()
    had_signal, own_gain = best > 0, by_sensor(alone)
    while len(picks) < _MOST_PICKS:
        eligible = (best > _LEAST_RETURN * costs * fit.total * (thresholds > 0)) & ~constraints.dead
        eligible &= budget.fits(sensors) | (costs == 0)
        if not eligible.any():
            break
        gain_per_cost = np.square(np.sqrt(best) + favour) / (costs + np.finfo(float).eps)
        sensor = int(np.argmax(eligible * gain_per_cost))
        kind, pick = divmod(int(np.argmax(gains * (owner == sensor))), len(owner))
        fit.add(kind, pick)
        picks.append(pick)
        if sensor not in sensors:
            sensors.append(sensor)
            costs[sensor], thresholds[sensor], favour[sensor] = 0, threshold, 0
            fit.cross(pick)
        gains, best = clear_gains()

    redundant = had_signal & (by_sensor(fit.gains().max(axis=0)) < _REDUNDANT * own_gain)
    full = not budget.fits(sensors)
    causes = [constraints.dead, redundant, (best > 0) | (had_signal & full)]
    reasons = np.select(causes, ["dead", "redundant", "too_dear"], "no_signal")
    ranked = np.array([*picks, *np.argsort(-alone, kind="stable")])
    own = sample.column[ranked[np.isin(owner[ranked], sensors)]]
    columns = sorted(list(dict.fromkeys(own.tolist()))[:_MOST_PICKS])
    return Choice(sensors, np.array(columns, dtype=np.intp), reasons.tolist(), full)


class _Stepwise:
    """Forward stepwise least squares, by Gram-Schmidt: a step is one pass over the features.

    The features have the shape (kinds, z-scores, rows). Single precision halves a pass's time.
    """

    def __init__(self, sample: Design) -> None:
        self._rows, shape = kish(sample.weights), (len(_KIND_WEIGHTS), *sample.z.T.shape)
        self._roots = np.sqrt(sample.weights * self._rows / sample.weights.sum())
        self._basis = (self._roots / np.linalg.norm(self._roots))[None]
        self._residual = self._unexplained(sample.y * self._roots)
        self._total = float(self._residual @ self._residual)
        self._features, self._kinds = np.zeros(shape, np.float32), 0
        self._squares, self._products = np.zeros((2, *shape[:2]))
        self._z = np.ascontiguousarray(sample.z.T, np.float32)
        self._offer(self._z)
        self._offer(distances(self._z))
        self._offer(_step_functions(self._z, sample.y, sample.weights))

    @property
    def total(self) -> float:
        """The labels' sum of squares, in units of the noise."""
        left = self._residual @ self._residual + self._total / self._rows  # No fit is perfect.
        return float(self._total / left * max(self._rows - len(self._basis), 1))

    def cross(self, pick: int) -> None:
        """Offer the products with one z-score, unless there is no more room for products."""
        if self._kinds < len(_KIND_WEIGHTS):
            self._offer(self._z * self._z[pick])

    def gains(self) -> Floats:
        """Return the squared error that each candidate would save, in units of the noise."""
        saved = np.square(self._products) / (self._squares + _RIDGE)
        return np.asarray(saved * _KIND_WEIGHTS * (self.total / self._total))

    def inflation(self) -> Floats:
        """Return the factor by which autocorrelation inflates each candidate's gain on noise.

        This is Bartlett's formula for two first-order autoregressions.
        """
        both = _autocorrelation(self._features) * _autocorrelation(self._residual)
        both = np.clip(both, 0, 1 - 1 / self._rows)
        return np.asarray((1 + both) / (1 - both))

    def add(self, kind: int, pick: int) -> None:
        """Take a candidate into the fit."""
        direction = self._unexplained(self._features[kind, pick])
        direction /= np.linalg.norm(direction)
        self._basis = np.vstack([self._basis, direction])
        step, shared = direction @ self._residual, self._features @ direction.astype(np.float32)
        self._residual = self._residual - step * direction
        self._squares -= np.square(shared)
        self._products -= step * shared

    def _offer(self, features: np.ndarray) -> None:
        """Add the next kind of candidates."""
        kind, self._kinds = self._kinds, self._kinds + 1
        new = np.multiply(features, self._roots.astype(np.float32), out=self._features[kind])
        shared = new @ np.vstack([self._residual, self._basis]).astype(np.float32).T
        self._products[kind] = shared[:, 0]
        self._squares[kind] = np.vecdot(new, new) - np.square(shared[:, 1:]).sum(axis=1)

    def _unexplained(self, vector: np.ndarray) -> Floats:
        return np.asarray(vector - self._basis @ vector @ self._basis)


def _step_functions(z: np.ndarray, y: Bools, weights: Floats) -> np.ndarray:
    """Return, in place of each z-score, the standardised share of positives in its band."""
    band = np.clip(z / _BAND_WIDTH + _BANDS / 2, 0, _BANDS - 1).astype(np.intp)
    band += _BANDS * np.arange(len(z))[:, None]
    excess, sizes = (
        np.bincount(band.ravel(), np.tile(term, len(z)), _BANDS * len(z)).reshape(-1, _BANDS)
        for term in (weights * (y - np.average(y, weights=weights)), weights)
    )
    levels = excess / (sizes + _RIDGE)
    spreads = np.sqrt(np.vecdot(levels**2, sizes) / weights.sum())
    return np.asarray(levels / (spreads[:, None] + EPSILON), z.dtype).take(band)


def _autocorrelation(series: np.ndarray) -> Floats:
    """Return the correlation of neighbouring entries along the last axis, about a mean of 0."""
    products = np.vecdot(series[..., 1:], series[..., :-1])
    return np.asarray(products / np.maximum(np.vecdot(series, series), np.finfo(series.dtype).tiny))
