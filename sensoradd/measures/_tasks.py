"""Each task's evaluator: its built-in measures, and their errors."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from sensoradd._data import (
    Binary,
    Calibration,
    LeastSquares,
    Multiclass,
    Regression,
    Response,
    Task,
)
from sensoradd._utils import Floats, Ints
from sensoradd.measures._evaluator import Evaluator
from sensoradd.measures._functions import average_hit_rate, average_qrecall, pem
from sensoradd.measures._influence import accuracy, mean_pem, skill, somers_d
from sensoradd.measures._ranking import Ranking, sorted_pem
from sensoradd.protocols import Measure

MEASURES: dict[str, Measure] = {
    "pem": pem,
    "average_qrecall": average_qrecall,
    "average_hit_rate": average_hit_rate,
}
"""The built-in measures of binary labels."""

_FLOORS = {"pem": -1.0, "accuracy": 0.0}
"""The least that each measure can be. Skill has no floor."""


def evaluator_of(measure: Measure | str, target: Response, seed: int = 0) -> Evaluator:
    """Return the evaluator that suits a target."""
    return _EVALUATORS[type(target.task)](measure, target, seed)


def check_measure(measure: Any, task: Task, weighted: bool = False) -> Measure | str:
    """Return a measure that serves the task, by default the task's own."""
    measure = task.default_measure if measure is None else measure
    return _EVALUATORS[type(task)].checked(measure, weighted)


def per_class(target: Response, p: Floats) -> pd.DataFrame:
    """Return each class's rows, PEM and recall, given the probabilities of all classes."""
    y, weights, rows = target.y.astype(int), target.weights, []
    for k in range(p.shape[1]):
        own = y == k
        if not own.any():
            rows.append((0, math.nan, math.nan))
            continue
        recall = np.average(p[own].argmax(axis=1) == k, weights=target.take(own).weights)
        rows.append((int(own.sum()), Ranking(own, p[:, k], weights).pem(), float(recall)))
    classes = pd.Index(target.task.classes, name="class", tupleize_cols=False)
    return pd.DataFrame(rows, classes, ["rows", "pem", "recall"])


def all_measures(ranking: Ranking) -> dict[str, float]:
    """Return the three built-in measures of binary labels by name."""
    return {name: getattr(ranking, name)() for name in MEASURES}


class RankingEvaluator(Evaluator):
    """The evaluator for binary labels, where only the order of the scores counts.

    References
    ----------
    DeLong, DeLong and Clarke-Pearson (1988), "Comparing the areas under two or more correlated
    receiver operating characteristic curves".
    """

    built_in = MEASURES

    def score(self, scores: Floats) -> float:
        if self.measure == "pem" and self.weights is None:
            return sorted_pem(self.y, scores)
        return super().score(scores)

    def soft_loss(self, reference: Floats, rows: Ints) -> Callable[[Floats], float]:
        target = self.target.take(rows)
        p = Calibration.fit(reference, target).probabilities(reference)
        w = target.row_weights
        shares = 2 * w * p / ((w @ p) * (w @ (1 - p)))
        return partial(_rank_loss, _midranks(reference, w), shares, w)

    @property
    def floor(self) -> float:
        return self.score(-self._perfect)

    @property
    def _perfect(self) -> Floats:
        return self.y.astype(float)

    def _built_in(self, name: str, target: Response, scores: Floats) -> float:
        return float(getattr(Ranking(target.y, scores, target.weights), name)())

    def _all(self, scores: Floats) -> tuple[dict[str, float], Floats | None]:
        ranking = Ranking(self.y, scores, self.weights)
        return all_measures(ranking), self._influence(scores, ranking)

    def _influence(self, scores: Floats, ranking: Ranking | None = None) -> Floats | None:
        """Return DeLong's placements, centred and weighted."""
        if not self._is_pem_rescaled:
            return None
        placements = (ranking or Ranking(self.y, scores, self.weights)).placements()
        centred = placements - np.average(placements, weights=self.weights)
        return np.asarray(centred * self._shares * (self.ceiling - self.chance))

    @cached_property
    def _is_pem_rescaled(self) -> bool:
        """Whether the measure is PEM on some scale, as AUC is, so that DeLong's errors serve it."""
        if isinstance(self.measure, str):
            return self.measure == "pem"
        noise, span = np.random.default_rng(0).random(len(self.y)), self.ceiling - self.chance
        return all(
            abs(self.score(s) - self.chance - span * self._built_in("pem", self.target, s))
            < 1e-9 * span
            for s in (noise, (noise + self.y / 3).round(1), noise - self.y / 2)
        )

    @cached_property
    def _shares(self) -> Floats:
        """Each row's weight in PEM; by row, it includes Bessel's correction within its class."""
        y = self.y.astype(int)
        sizes = np.bincount(y)[y].astype(float)
        relative = 1.0
        if self.weights is not None:
            relative = self.weights * sizes / np.bincount(y, self.weights)[y]
        if self.groups is not None:
            return 2 * relative / sizes
        return np.asarray(2 * relative / np.sqrt(sizes * np.maximum(sizes - 1, 1)))


class _SkillEvaluator(Evaluator):
    """An evaluator of predictions that are judged by their values, not only by their order."""

    built_in: ClassVar[dict[str, Callable[..., tuple[float, Floats]]]]
    task: LeastSquares

    def soft_loss(self, reference: Floats, rows: Ints) -> Callable[[Floats], float]:
        target = self.target.take(rows)
        variance = -target.separation(self.neutral[rows])
        return partial(_squared_loss, self.task, reference, target.weights, variance)

    def against(self, scores: Floats, baselines: Floats) -> tuple[float, float]:
        if self.measure != self.task.default_measure:
            return super().against(scores, baselines)
        value, influence = skill(self.task, self.y, scores, self.target.row_weights, baselines)
        return value, float(np.linalg.norm(self._deviation(scores, influence)))

    @property
    def floor(self) -> float | None:
        return _FLOORS.get(self.name)

    @property
    def _perfect(self) -> Floats:
        return self.task.perfect(self.y)

    def _built_in(self, name: str, target: Response, scores: Floats) -> float:
        return self._with_influence(name, target, scores)[0]

    def _all(self, scores: Floats) -> tuple[dict[str, float], Floats | None]:
        both = {name: self._with_influence(name, self.target, scores) for name in self.built_in}
        influence = both[self.measure][1] if isinstance(self.measure, str) else None
        return {name: value for name, (value, _) in both.items()}, influence

    def _influence(self, scores: Floats) -> Floats | None:
        if not isinstance(self.measure, str):
            return None
        return self._with_influence(self.measure, self.target, scores)[1]

    def _with_influence(self, name: str, target: Response, scores: Floats) -> tuple[float, Floats]:
        return self.built_in[name](self.task, target.y, scores, target.row_weights)


class ClassEvaluator(_SkillEvaluator):
    """The evaluator for several classes."""

    built_in: ClassVar = {"pem": mean_pem, "brier_skill": skill, "accuracy": accuracy}


class QuantityEvaluator(_SkillEvaluator):
    """The evaluator for a quantity."""

    built_in: ClassVar = {"pem": somers_d, "r2": skill}


_EVALUATORS: dict[type, type[Evaluator]] = {
    Binary: RankingEvaluator,
    Multiclass: ClassEvaluator,
    Regression: QuantityEvaluator,
}
MEASURE_NAMES = tuple({name: None for kind in _EVALUATORS.values() for name in kind.built_in})


def _rank_loss(best: Floats, shares: Floats, weights: Floats, scores: Floats) -> float:
    return float(shares @ (best - _midranks(scores, weights)))


def _squared_loss(
    task: LeastSquares, best: Floats, weights: Floats | None, variance: float, scores: Floats
) -> float:
    gaps = np.square(task.to_outputs(scores) - task.to_outputs(best)).sum(axis=1)
    return float(np.average(gaps, weights=weights) / variance)


def _midranks(scores: Floats, weights: Floats) -> Floats:
    """Return the weight of the rows that score lower than each, and half that of those that tie."""
    levels = np.unique(scores, return_inverse=True)[1]
    mass = np.bincount(levels, weights)
    return np.asarray((mass.cumsum() - mass / 2)[levels])
