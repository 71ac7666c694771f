"""The adaptive controller's model: a blend of experts that are refitted on a sliding window."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from operator import mul
from typing import Literal

import numpy as np

from sensoradd._data import is_serial, ridge_logistic
from sensoradd._utils import Bools, Floats, Ints, expit, logit
from sensoradd.fusion._nonnegative import solve_nonnegative
from sensoradd.fusion._window import LINEAR_SHARE, Standardiser, WindowFuser, expand, with_evidence
from sensoradd.live._adaptive.installed import ReadPlan, Window
from sensoradd.live._adaptive.stepwise import Design
from sensoradd.live._buffer import StreamRow
from sensoradd.models._trees import extra_trees

KEPT_ROWS = 3_000
"""The labelled rows that are kept. Older ones would weigh under an eighth."""

SENSOR_EXPERTS, EXPERTS = 3, 5
"""The number of experts that use only the sensors, and the number of all experts.

The first three are a slow logistic regression, a fast one, and a forest. The fourth uses only the
last label, and the fifth uses both the last label and the sensors.
"""

_SLOW, _FAST = 1_000.0, 50.0
"""The linear models' half-lives, in labelled rows: for a steady stream, and for a drifting."""

_BLEND_HALF_LIFE = 150.0
"""The blend follows the experts' errors with this half-life, in labelled rows."""

_HALF_LIVES = 5
"""A fit ignores rows older than so many half-lives, which together would weigh 3%."""

_BEFORE_DRIFT = 0.2
"""Rows from before a drift keep this weight, in case the alert was false."""

_LOG_ODDS_VARIANCE = 10.0
"""The prior variance of a linear model's log-odds. Its features share it, which sets the ridge."""

_TREES, _TREE_ROWS, _LEAF_ROWS = 10, 1_500, 3
"""The forest's size, the latest rows on which it is grown, and the fewest rows in a leaf."""

_SAMPLE_ROWS, _FEWEST_OF_A_CLASS = 1_000, 2.0
"""Selection uses at most so many of the latest rows, and needs this weight in each class."""

_ENOUGH_EVIDENCE = 15.0
"""A model is always refitted while the rarer class weighs as much as so many new rows."""

_SCALING_ROWS = 300
"""Means and spreads are taken from this many rows, spread over the window."""

_PRIOR_ERRORS = 4.0
"""The blend charges each expert so many wrong rows, which spreads the weight among near equals."""

_LEAST_SHARE = 1e-3
"""No class is taken to be rarer than this, which is three rows of the window."""


@dataclass(eq=False, slots=True)
class BlendedRow(StreamRow):
    """A row, with the last label that was known then (-1 for none) and the learner's forecasts.

    Its `serials` are the sensors' positions, and its `score` is NaN if they had no model.
    """

    last: Literal[-1, 0, 1]
    forecasts: tuple[float, ...]


@dataclass(eq=False)
class WindowLearner:
    """What has been learned from the latest labelled rows.

    Attributes
    ----------
    window, y
        The rows, and at the same places their labels.
    last, forecasts, scored
        What was known when each row was predicted. These are the last label (-1 for none), each
        expert's probability followed by that of their blend, and whether the sensors had a model.
    fuser
        The model of the kept sensors, if there are any.
    share, after
        The share of positives in all rows, and the shares after a negative and a positive label.
    blend
        The weight of each expert in a prediction.
    drift_at
        The count of labelled rows at which the latest drift is taken to have begun.
    evidence, most_evidence
        The weight of the rarer class in the window: now, and at its highest.
    """

    window: Window
    y: Bools = field(default_factory=lambda: np.zeros(KEPT_ROWS, dtype=bool))
    last: Ints = field(default_factory=lambda: np.zeros(KEPT_ROWS, dtype=np.intp))
    forecasts: Floats = field(default_factory=lambda: np.zeros((KEPT_ROWS, EXPERTS + 1)))
    scored: Bools = field(default_factory=lambda: np.zeros(KEPT_ROWS, dtype=bool))
    fuser: WindowFuser | None = None
    share: float = 0.5
    after: tuple[float, ...] = (0.5, 0.5)
    blend: tuple[float, ...] = (1 / EXPERTS,) * EXPERTS
    drift_at: int = 0
    evidence: float = 0.0
    most_evidence: float = 0.0

    @property
    def labels(self) -> Bools:
        """The labels in the window, oldest first."""
        return self.y[self.window.latest()]

    @property
    def lacks_a_class(self) -> bool:
        """Whether one class has faded from the window, so that a refit would lose what is known."""
        return self.evidence < min(_ENOUGH_EVIDENCE, self.most_evidence / 2)

    @property
    def needs_trees(self) -> bool:
        """Whether the forest has more than an equal share of the sensors' blend."""
        return self.fuser is not None and self.fuser.blend[-1] > 1 / SENSOR_EXPERTS

    def forecast(self, cells: Floats, last: int) -> tuple[float, tuple[float, ...]]:
        """Return the log-likelihood ratio of the kept sensors' cells, if any, and the forecasts."""
        share, score = self.share, 0.0
        sensors: tuple[float, ...] = (share,) * SENSOR_EXPERTS
        if self.fuser and np.count_nonzero(cells == cells):
            sensors = self.fuser.experts(cells)
            score = self.fuser.log_ratio(sensors)
        prior = share if last < 0 else self.after[last]
        experts = (*sensors, prior, with_evidence(prior, score))
        blended = min(sum(map(mul, experts, self.blend)), 1.0)
        return score if self.fuser else math.nan, (*experts, blended)

    def add(self, row: BlendedRow) -> None:
        place = self.window.add(row)
        self.y[place], self.last[place], self.forecasts[place] = row.y, row.last, row.forecasts
        self.scored[place] = not math.isnan(row.score)

    def weights(self, half_life: float = _SLOW) -> tuple[Ints, Floats]:
        """Return the places of the latest rows, oldest first, and their weights by age."""
        places = self.window.latest(_HALF_LIVES * half_life)
        weights = np.exp2(np.arange(1 - len(places), 1) / half_life)
        weights[: max(len(places) - self.window.rows + self.drift_at, 0)] *= _BEFORE_DRIFT
        return places, weights

    def sample(self, sensors: Iterable[int]) -> Design | None:
        """Return the latest rows that read all of these sensors; None if a class is too rare."""
        plan = self.window.layout.plan(tuple(sorted(sensors)))
        places, weights = self._rows(plan, len(plan.names))
        places, weights = places[-_SAMPLE_ROWS:], weights[-_SAMPLE_ROWS:]
        if _rarer_weight(y := self.y[places], weights) < _FEWEST_OF_A_CLASS:
            return None
        scaler = self._standardiser(places, plan, plan.columns)
        z, column = scaler(self.window.cells(places, plan.columns)), plan.columns[scaler.column]
        return Design(z, y, weights, column, self.window.layout.owner[column])

    def remodel(self, kept: ReadPlan, columns: Ints, part_time: int | None) -> None:
        """Build a new model on these `columns` of the `kept` sensors.

        Where the `part_time` sensor is not read, the others stand in for it. Its mean would hide
        whatever it tells by contrast with them.
        """
        if not len(columns):
            self.fuser = None
            return
        places = self._rows(kept, len(kept.names))[0]
        standardiser = self._standardiser(places, kept, columns)
        if part_time is not None:
            unread = self.window.layout.owner[kept.columns] == part_time
            standardiser = standardiser.imputing(self.window.cells(places, kept.columns), unread)
        weights = np.zeros((2, 2 * len(standardiser.column)))
        blend = self.fuser.blend if self.fuser else (1 / SENSOR_EXPERTS,) * SENSOR_EXPERTS
        self.fuser = WindowFuser(standardiser, weights, np.zeros(2), (), self.share, blend)
        self.refit(kept, slow_too=True)

    def refit(self, kept: ReadPlan, slow_too: bool) -> None:
        """Refit the fast linear model, and if `slow_too` the slow one and the forest."""
        if (fuser := self.fuser) is None:
            return
        weights, intercepts = fuser.weights.copy(), fuser.intercepts.copy()
        if slow_too and (rows := self._training_rows(fuser, kept, _SLOW)):
            weights[0], intercepts[0] = _logistic(*rows)
            latest = slice(-_TREE_ROWS, None)
            features, y, row_weights = rows[0][latest], rows[1][latest], rows[2][latest]
            slow = expit(features @ weights[0] + intercepts[0] + logit(self.share))
            # A cut in time sets an old concept aside. Where labels come in runs it would echo them.
            time = np.linspace(0 if is_serial(y) else -1, 0, len(y))
            table: Floats = np.column_stack([features[:, : len(fuser.standardiser.column)], time])
            target, seed = y - LINEAR_SHARE * slow, self.window.rows
            forest = extra_trees(table, target, _TREES, seed, row_weights, least_leaf=_LEAF_ROWS)
            fuser = replace(fuser, trees=(), forest=forest)
        if rows := self._training_rows(fuser, kept, _FAST):
            weights[1], intercepts[1] = _logistic(*rows)
        self.fuser = replace(fuser, weights=weights, intercepts=intercepts)

    def reblend(self, last_label: bool) -> None:
        """Update the share of positives, overall and after each label, and the experts' weights."""
        places, weights = self.weights()
        y, bounds = self.y[places], (_LEAST_SHARE, 1 - _LEAST_SHARE)
        self.share = float(np.clip(weights @ y / weights.sum(), *bounds))
        self.evidence = _rarer_weight(y, weights)
        self.most_evidence = max(self.most_evidence, self.evidence)
        sides = weights * (self.last[places] == [[0], [1]])
        prior = (self.share + np.arange(2)) / 2  # A prior worth one row, which favours a repeat.
        self.after = tuple(np.clip((sides @ y + prior) / (sides.sum(axis=1) + 1), *bounds).tolist())

        places, weights = self.weights(_BLEND_HALF_LIFE)
        errors = self.forecasts[places, :EXPERTS] - self.y[places, None]
        products = errors.T * weights @ errors
        sensors = _convex_weights(products[:SENSOR_EXPERTS, :SENSOR_EXPERTS])
        alone = np.append(sensors, np.zeros(EXPERTS - SENSOR_EXPERTS))
        self.blend = tuple((_convex_weights(products) if last_label else alone).tolist())
        if self.fuser and not self.lacks_a_class:
            self.fuser = replace(self.fuser, share=self.share, blend=tuple(sensors.tolist()))

    def _rows(self, plan: ReadPlan, least: int, half_life: float = _SLOW) -> tuple[Ints, Floats]:
        """Return the `weights` of the rows that read at `least` so many of a plan's sensors."""
        places, weights = self.weights(half_life)
        read = self.window.read.take(places, axis=0)
        enough = np.einsum("ij,j->i", read, plan.mask, dtype=np.intp) >= least
        return places[enough], weights[enough]

    def _standardiser(self, places: Ints, plan: ReadPlan, columns: Ints) -> Standardiser:
        """Return a standardiser of some of the plan's columns, fitted to these rows."""
        table = self.window.cells(places[:: -math.ceil(len(places) / _SCALING_ROWS)], plan.columns)
        return Standardiser.of(table, np.searchsorted(plan.columns, columns), plan.categories)

    def _training_rows(
        self, fuser: WindowFuser, kept: ReadPlan, half_life: float
    ) -> tuple[Floats, Bools, Floats] | None:
        """Return the features, labels and weights of the rows that read any kept sensor.

        It is None if one class weighs less than a row.
        """
        places, weights = self._rows(kept, 1, half_life)
        if _rarer_weight(y := self.y[places], weights) < 1:
            return None
        return expand(fuser.standardiser(self.window.cells(places, kept.columns))), y, weights


def _rarer_weight(y: Bools, weights: Floats) -> float:
    return float(min(weights @ y, weights @ ~y))


def _logistic(features: Floats, y: Bools, weights: Floats) -> tuple[Floats, float]:
    """Return the slopes and intercept of the log-likelihood ratio, by ridge logistic regression."""
    design, prior = np.vstack([features.T, np.ones(len(y))]), logit(weights @ y / weights.sum())
    ridge = np.full(len(design), len(design) / _LOG_ODDS_VARIANCE)
    fit = ridge_logistic(design, y, ridge, prior, weights)
    return fit[:-1], float(fit[-1])


def _convex_weights(products: Floats) -> Floats:
    """Return the weights, summing to 1, of least squared error, given the errors' products."""
    ones = np.ones(len(products))
    weights = solve_nonnegative(products + np.diag(_PRIOR_ERRORS * ones), ones)
    return np.asarray(weights / weights.sum())
