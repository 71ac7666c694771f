"""A blend of the sensors' own scores and of members that read all their columns together."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sensoradd._data import Calibration, LeastSquares, Readings, Response
from sensoradd._utils import Floats, check_count, check_part, fill, rarer_count
from sensoradd.fusion._blend import BlendTally
from sensoradd.fusion._joint.cross_fit import FULL_COVERAGE, CrossFitted, JointModel
from sensoradd.fusion._joint.discriminants import SplitDiscriminants
from sensoradd.fusion._joint.regressors import SplitRegressors
from sensoradd.fusion._joint.user_model import SplitOutside
from sensoradd.fusion._nonnegative import weighted_sum
from sensoradd.fusion._stack import LogOddsFuser, StackTally
from sensoradd.measures._ranking import Ranking
from sensoradd.models._outside import as_learner
from sensoradd.protocols import Evidence, Folds, Fuser, Panel, Tally

_TREES = 2
"""The position of the trees among the members for binary labels."""

_EFFORT_IF_UNSTEADY = 3
"""A step that cannot use the last step's trees grows so many times the usual number."""


@dataclass(frozen=True)
class Joint:
    """Stacking with models of all the sensors' columns together: the default fusion.

    `Stack` sees only each sensor's own score. It cannot tell that two probes disagree, and it needs
    many rows to fit a curve for each weak sensor. `Joint` adds three members that read every
    column: a linear discriminant, a quadratic one, and extremely randomised trees. Each is
    cross-validated and weighed like a sensor. Ready-made probabilities are weighed too, but the
    members do not read them.

    For several classes or a quantity, the members are an additive ridge regression, extremely
    randomised trees, and more trees on the ridge's residuals.

    Parameters
    ----------
    estimator
        A scikit-learn or river model to use instead of the members. It reads every
        column, and is fitted afresh in every fold of every step.
    max_columns
        The most columns that the members read. Five categories count as one column. If there are
        more, the members keep the most useful, and the rest still count through their sensors'
        own scores.

    References
    ----------
    Friedman (1989). Regularized discriminant analysis. Journal of the American Statistical
    Association 84, 165-175.

    Geurts, Ernst and Wehenkel (2006). Extremely randomized trees. Machine Learning 63, 3-42.

    Examples
    --------
    >>> from sensoradd import Controller, Sensor
    >>> rng = np.random.default_rng(0)
    >>> y, hum = rng.random(1000) < 0.3, rng.normal(size=1000)
    >>> controller = Controller(y, fusion=Joint())
    >>> controller.step(Sensor("probe", 0.5 * y + hum)).pem < 0.4
    True
    >>> controller.step(Sensor("reference", hum)).pem > 0.9  # Useless alone; it cancels the hum.
    True
    """

    estimator: Any = None
    _: KW_ONLY
    max_columns: int = 128

    def __post_init__(self) -> None:
        check_count("Joint: max_columns", self.max_columns, 1, 500)
        if self.estimator is not None:
            check_part("Joint: estimator", self.estimator, ["fit", "learn_one"], "a classifier")

    def start(self, folds: Folds) -> Tally:
        """Return the state before any sensor."""
        task, weights = folds.task, _blend_weights(folds)
        if self.estimator is not None:
            learner = as_learner(self.estimator, task, weighted=folds.weights is not None)
            members = SplitOutside.start(folds, learner)
        else:
            kind = SplitRegressors if isinstance(task, LeastSquares) else SplitDiscriminants
            members = kind.start(folds, self.max_columns)
        if isinstance(task, LeastSquares):
            return BlendTally.start(folds, task, weights, members)
        return JointTally(StackTally.start(folds, weights), members)


def refined(tally: Tally) -> Tally:
    """Return the tally with its slow members, such as trees, fitted too, if it has any."""
    return tally.refine() if hasattr(tally, "refine") else tally


def _blend_weights(folds: Folds) -> Floats | None:
    """Return row weights by which a group counts in the blend as the square root of its rows.

    The errors of a group's rows are correlated. At full weight, one large group would give all the
    weight to whichever sensor happens to suit it.
    """
    own = folds.target.effective
    if folds.groups is None or folds.delay is not None:
        return own
    weights = np.bincount(folds.groups)[folds.groups] ** -0.5
    return np.asarray(weights / np.average(weights, weights=own) * (1 if own is None else own))


@dataclass(frozen=True, eq=False)
class JointFuser(LogOddsFuser):
    """`Joint`, ready to predict.

    Attributes
    ----------
    weights
        The weights of the sensors, and then of the members.
    calibration, dropouts
        The calibration of a complete row, and that of a row without each sensor. If a row lacks
        several sensors, the flattest of their curves applies.
    """

    members: JointModel
    weights: Floats
    calibration: Calibration
    dropouts: tuple[Calibration, ...]

    def raw_scores(self, panel: Panel) -> Floats:
        sensors = [member.readings for member in panel.members]
        scores = weighted_sum(self.weights, [*panel.log_ratios.T, *self.members.predict(sensors)])
        return self.log_odds(scores, sensors)

    def log_odds(self, scores: Floats, sensors: Sequence[Readings]) -> Floats:
        """Calibrate the blend's scores of rows with these readings."""
        odds = self.calibration.log_odds(scores)
        pairs = zip(self.dropouts, sensors, strict=True)
        for calibration, readings in sorted(pairs, key=lambda pair: -pair[0].slope):
            if calibration != self.calibration and not readings.present.all():
                odds = np.where(readings.present, odds, calibration.log_odds(scores))
        return odds


@dataclass(frozen=True, eq=False)
class JointTally:
    """Cross-validation state for binary labels: the stack of the sensors, and the joint members.

    `earlier` holds the trees' scores before the latest sensor, if the state was `refined` then.
    """

    own: StackTally
    joint: CrossFitted
    earlier: Sequence[Floats] = ()
    refined: bool = False

    def add(self, evidence: Evidence) -> "JointTally":
        # The labels of a holdout, or of a stream's later rows, must have no say in any score.
        carried = self.refined and np.isin(self.own.folds.scored, self.own.folds.reference).all()
        earlier = self._blend.extras[_TREES:] if carried else ()
        return JointTally(self.own.add(evidence), self.joint.add(evidence), earlier)

    def keep(self, sensors: Sequence[int]) -> "JointTally":
        return JointTally(self.own.keep(sensors), self.joint.keep(sensors))

    def refine(self, effort: int = 1) -> "JointTally":
        return JointTally(self.own, self.joint.refine(effort), self.earlier, refined=True)

    def scores(self) -> Floats:
        return self._blend.scores()

    def usefulness(self) -> Floats:
        """Return how far the classes' separation falls without each sensor, at fixed weights."""
        if self.joint.empty or self._ablation is None:
            return self.own.usefulness()
        target, whole, without = self._ablation
        return np.round(target.separation(whole) - target.separation(without), 6)

    def fit(self) -> Fuser:
        blend, sensors = self._blend.fit(), self.own.members
        if self.joint.empty:
            return blend
        dropouts = [blend.calibration] * len(sensors)
        if self._ablation is not None:
            target, _, without = self._ablation
            for i, sensor in enumerate(sensors):
                if sensor.readings.present.mean() >= FULL_COVERAGE:
                    dropouts[i] = Calibration.fit(without[i], target)
        members = self.joint.fit(blend.weights[len(sensors) :])
        return JointFuser(members, blend.weights, blend.calibration, tuple(dropouts))

    @cached_property
    def _ablation(self) -> tuple[Response, Floats, Floats] | None:
        """The target, validated scores, and the scores without each sensor, on some of the rows."""
        weights, sensors = self._blend.weights[-1], len(self.own.members)
        rows, changes = self.joint.without_each(weights[sensors:])
        target = self.own.folds.target.take(rows)
        if not rarer_count(target.y):
            return None
        terms = weights[:, None] * fill(np.array([score[rows] for score in self._fresh.columns]))
        return target, terms.sum(axis=0), terms.sum(axis=0) - terms[:sensors] + changes

    @cached_property
    def _fresh(self) -> StackTally:
        """The blend with the members as they stand, which are those that `_ablation` varies."""
        if self.joint.empty:
            return self.own
        scores = self.joint.scores()
        return self.own.with_extras(scores, self.joint.credits[: len(scores)])

    @cached_property
    def _blend(self) -> StackTally:
        """The blend with the trees' scores steadied, since even a useless sensor changes the trees.

        They are averaged with the last step's, unless that moves PEM by over a standard error. Such
        a move may come from what only the earlier trees know, which no model of these sensors
        would have. Then more new trees are grown instead. The error counts rows, since that of a
        few groups would excuse any move.
        """
        fresh, folds = self._fresh, self.own.folds
        if not (self.refined and self.earlier):
            return fresh
        average = (fresh.extras[_TREES] + self.earlier[0]) / 2
        averaged = self.own.with_extras([*fresh.extras[:_TREES], average], fresh.credits)
        y, _, _, weights = folds.target.take(folds.scored)
        pem = Ranking(y, averaged.scores(), weights).pem()
        ranking = Ranking(y, fresh.scores(), weights)
        if abs(pem - ranking.pem()) <= np.linalg.norm(ranking.influence()):
            return averaged
        return self.own.with_extras(self.joint.refine(_EFFORT_IF_UNSTEADY).scores(), fresh.credits)
