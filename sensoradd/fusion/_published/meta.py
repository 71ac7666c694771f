"""Fusions by second-level models: the combiner and the arbiter tree of Chan and Stolfo."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sensoradd._data import Readings, Response, Schema, side_by_side
from sensoradd._utils import Bools, Floats, expit, fill, logit
from sensoradd.fusion._mean import vote
from sensoradd.fusion._published.tree import TreeLearner
from sensoradd.models._learner import FittedModel, Learner
from sensoradd.models._outside import as_learner, check_model
from sensoradd.protocols import Panel


@dataclass(frozen=True)
class _SecondLevel:
    """A fusion that trains a classifier: the caller's `estimator`, or else a decision tree."""

    estimator: Any = None

    def __post_init__(self) -> None:
        try:
            if self.estimator is not None:
                check_model(self.estimator)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{type(self).__name__}: {error}") from error

    def _learner(self, target: Response) -> Learner:
        if self.estimator is None:
            return TreeLearner()
        return as_learner(self.estimator, target.task)


@dataclass(frozen=True)
class Combiner(_SecondLevel):
    """Stacking: a second-level model learns from the sensors' out-of-fold probabilities.

    Where a sensor abstains, the prevalence takes the place of its probability.

    Parameters
    ----------
    estimator
        Any scikit-learn or river classifier; an entropy tree by default.

    References
    ----------
    Chan and Stolfo (1993), "Meta-learning for multistrategy and parallel learning".
    """

    def fit(self, panel: Panel, y: Bools) -> "CombinerFuser":
        """Train the second-level model."""
        target = Response(y, panel.groups, panel.task)
        return CombinerFuser(self._learner(target).train(_meta_features(panel), target))


@dataclass(frozen=True)
class Arbiter(_SecondLevel):
    """An arbiter tree: sensors are paired in order, then the pairs are paired, and so on.

    If the two probabilities of a pair are on the same side of 0.5, the pair gives their mean.
    Otherwise an arbiter decides. It is a classifier that was trained on the rows on which the pair
    disagrees, with the readings of all the sensors beneath it in the tree.

    Parameters
    ----------
    estimator
        The arbiter: any scikit-learn or river classifier; an entropy tree by default.

    References
    ----------
    Chan and Stolfo (1993), "Meta-learning for multistrategy and parallel learning".
    """

    def fit(self, panel: Panel, y: Bools) -> "ArbiterFuser":
        """Train the arbiters, from the bottom up."""
        target = Response(y, panel.groups, panel.task)
        learner, p, share = self._learner(target), panel.probabilities.copy(), y.mean()
        arbiters: list[FittedArbiter | None] = []
        for pair, rows, readings in _disputes(panel, p):
            arbiter = None
            if rows.any():
                odds = logit((y[rows].sum() + share) / (rows.sum() + 1)) - logit(share)
                arbiter = FittedArbiter(learner.train(readings, target.take(rows)), float(odds))
            _arbitrate(pair, rows, readings, arbiter, panel.share)
            arbiters.append(arbiter)
        return ArbiterFuser(tuple(arbiters))


@dataclass(frozen=True, eq=False)
class CombinerFuser:
    """`Combiner`, ready to predict."""

    model: FittedModel

    def predict(self, panel: Panel) -> Floats:
        return np.asarray(expit(self.model.log_ratios(_meta_features(panel)) + logit(panel.share)))


@dataclass(frozen=True, eq=False)
class FittedArbiter:
    """A trained arbiter. `log_ratio` is the evidence in the mere fact of a dispute."""

    model: FittedModel
    log_ratio: float


@dataclass(frozen=True, eq=False)
class ArbiterFuser:
    """`Arbiter`, ready to predict. A pair that never disagreed has None for its arbiter."""

    arbiters: tuple[FittedArbiter | None, ...]

    def predict(self, panel: Panel) -> Floats:
        p = panel.probabilities.copy()
        for dispute, arbiter in zip(_disputes(panel, p), self.arbiters, strict=True):
            _arbitrate(*dispute, arbiter, panel.share)
        return p[:, 0]


def _meta_features(panel: Panel) -> Readings:
    p = panel.probabilities.T
    values = np.where(np.isnan(p).all(axis=0), np.nan, fill(p, panel.share))
    return Readings(Schema(tuple(map(str, range(len(p)))), (None,) * len(p)), values)


def _disputes(panel: Panel, p: Floats) -> Iterator[tuple[Floats, Bools, Readings]]:
    """Yield each pair as a view of `p`, from the bottom up, with its disputed rows and readings."""
    for step in (2**level for level in range(len(panel.members).bit_length())):
        for first in range(0, len(panel.members) - step, 2 * step):
            beneath = slice(first, first + 2 * step)
            pair = p[:, beneath][:, ::step]
            rows = (pair.min(axis=1) <= 0.5) & (pair.max(axis=1) > 0.5)
            yield pair, rows, side_by_side([m.readings for m in panel.members[beneath]]).take(rows)


def _arbitrate(
    pair: Floats, rows: Bools, readings: Readings, arbiter: FittedArbiter | None, share: float
) -> None:
    """Write a pair's verdict in the place of its first member."""
    pair[:, 0] = vote(pair, 1.0, np.nan)
    if arbiter is not None and rows.any():
        evidence = fill(arbiter.model.log_ratios(readings)) + arbiter.log_ratio
        pair[rows, 0] = expit(evidence + logit(share))
