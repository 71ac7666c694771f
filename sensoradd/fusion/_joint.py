"""A blend of the sensors' own scores and of members that read all their columns together."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sensoradd._arrays import Floats, fill, rarer_count
from sensoradd._checks import check_count, check_part
from sensoradd._moments import separation
from sensoradd.fusion._calibration import Calibration
from sensoradd.fusion._joint_members import Members
from sensoradd.fusion._joint_moments import Discriminants
from sensoradd.fusion._joint_outside import Outside, OutsideMember
from sensoradd.fusion._stack import Stack, StackTally, weighted_sum
from sensoradd.models._outside import as_learner
from sensoradd.protocols import Evidence, Folds, Fuser, Panel


@dataclass(frozen=True)
class Joint:
    """`Stack`, joined by models that see the sensors' columns together: the default fusion.

    Per-sensor scores cannot see that two probes disagree; linear and quadratic discriminants
    over all the columns can. They are validated like any sensor, so where rows are too few for
    them they get little weight. Their moments grow by one border for each new sensor.
    Ready-made probabilities take part in the blend only.

    Parameters
    ----------
    estimator
        A scikit-learn or river classifier to use instead of the discriminants. It reads every
        column, and is fitted afresh in every fold of every step.
    max_columns
        The most columns that the discriminants read; five categories count as one. Past that
        they keep the most useful, and the rest still count through their sensors' own scores.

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
    max_columns: int = 64

    def __post_init__(self) -> None:
        check_count("Joint: max_columns", self.max_columns, 1, 500)
        if self.estimator is not None:
            check_part("Joint: estimator", self.estimator, ["fit", "learn_one"], "a classifier")

    def start(self, folds: Folds) -> "JointTally":
        """Return the state before any sensor."""
        if self.estimator is None:
            return JointTally(Stack().start(folds), Discriminants.start(folds, self.max_columns))
        return JointTally(Stack().start(folds), Outside(folds, as_learner(self.estimator)))


@dataclass(frozen=True, eq=False)
class JointFuser:
    """`Joint`, ready to predict. The weights are the sensors', then the members'."""

    members: Members | OutsideMember
    weights: Floats
    calibration: Calibration

    def predict(self, panel: Panel) -> Floats:
        joint = self.members.predict([member.readings for member in panel.members])
        return self.calibration(weighted_sum(self.weights, [*fill(panel.log_ratios.T), *joint]))


@dataclass(frozen=True, eq=False)
class JointTally:
    """The sensors' own scores, and the joint members."""

    own: StackTally
    joint: Discriminants | Outside

    def add(self, evidence: Evidence) -> "JointTally":
        readings = None if evidence.ready_made else evidence.readings
        return JointTally(self.own.add(evidence), self.joint.add(readings))

    def keep(self, sensors: Sequence[int]) -> "JointTally":
        return JointTally(self.own.keep(sensors), self.joint.keep(sensors))

    def scores(self) -> Floats:
        return self._blend.scores()

    def usefulness(self) -> Floats:
        """Return how far the classes' separation falls without each sensor, at fixed weights."""
        folds, sample = self.own.folds, self.joint.sample
        judged = np.isin(sample, folds.scored)
        y = folds.y[sample[judged]]
        if self.joint.idle or not rarer_count(y):
            return self.own.usefulness()
        scores = self._blend.features[:, np.argsort(folds.layout.order)[sample[judged]]]
        weights, sensors = self._blend.weights[-1], len(self.own.in_use)
        own = weights[:sensors, None] * scores[:sensors]
        without = own.sum(axis=0) - own + self.joint.without_each(weights[sensors:])[:, judged]
        return np.round(separation(y, weights @ scores) - separation(y, without), 8)

    def fit(self) -> Fuser:
        blend = self._blend.fit()
        if self.joint.idle:
            return blend
        return JointFuser(self.joint.fit(), blend.weights, blend.calibration)

    @cached_property
    def _blend(self) -> StackTally:
        if self.joint.idle:
            return self.own
        return self.own.add_scores(fill(self.joint.scores())[:, self.own.folds.layout.order])
