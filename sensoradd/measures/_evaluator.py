"""Each task's evaluator: a measure on a fixed set of rows, with its standard errors."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from inspect import isfunction, signature
from typing import Any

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
from sensoradd._utils import Floats, Ints, check_choice, check_part, kish, rarer_count
from sensoradd.measures._functions import average_hit_rate, average_qrecall, pem
from sensoradd.measures._ranking import (
    Ranking,
    dense_ranks,
    mean_pem,
    midranks,
    somers_d,
    sorted_pem,
)
from sensoradd.protocols import Measure

RESAMPLES = 100
"""The number of bootstrap samples, which is enough to know a standard error to about 7%."""

RESAMPLE_ROWS = 20_000
"""With more rows, each bootstrap sample has only so many, and the standard error is rescaled."""

_FEWEST_RESAMPLED = 500
"""A smaller sample keeps so many groups and rows of the rarer class, so that rescaling holds."""

_FLOORS = {"pem": -1.0, "accuracy": 0.0}
"""The least that each measure can be. Skill has no floor."""


def _skill(target: Response, p: Floats, baseline: Floats | None = None) -> tuple[float, Floats]:
    """Return the share of the squared error that is saved, and each row's influence on it.

    It is saved against the `baseline`, by default the mean of these rows. This is R², or the skill
    score of Brier (1950), "Verification of forecasts expressed in terms of probability".
    """
    truth, guesses = _perfect(target), (p, target.baseline if baseline is None else baseline)
    loss, null_loss = (target.row_weights * _squared_gaps(target.task, truth, g) for g in guesses)
    ratio = loss.sum() / null_loss.sum()
    return float(1 - ratio), (ratio * null_loss - loss) / null_loss.sum()


def _accuracy(target: Response, p: Floats) -> tuple[float, Floats]:
    """Return the share of rows whose likeliest class is their own, and each row's influence."""
    right, weights = target.task.decide(p) == target.y, target.row_weights
    value = float(np.average(right, weights=weights))
    return value, weights * (right - value) / weights.sum()


MEASURES: dict[str, Measure] = {f.__name__: f for f in (pem, average_qrecall, average_hit_rate)}
"""The built-in measures of binary labels."""

_BUILT_IN: dict[type, dict[str, Any]] = {
    Binary: MEASURES,
    Multiclass: {"pem": mean_pem, "brier_skill": _skill, "accuracy": _accuracy},
    Regression: {"pem": somers_d, "r2": _skill},
}
MEASURE_NAMES = tuple({name: None for names in _BUILT_IN.values() for name in names})


class Evaluator:
    """Measures the predictions of one set of rows, whose labels must vary.

    The *deviation* of some scores is a vector whose length is the standard error of their measure;
    the distance between two deviations is the paired error of the difference. Where the influence
    of each row is known it holds those, summed by group if there are groups. Otherwise it holds the
    measures of bootstrap samples, the same ones for all scores.

    Attributes
    ----------
    measure
        A built-in measure's name, or the caller's function.
    name
        The measure's name in results and messages.
    rarer
        The number of rows in the rarer class.
    units
        The number of independent units. These are the groups if there are any, or else the rows.
    """

    def __init__(self, measure: Measure | str, target: Response, seed: int = 0) -> None:
        self.target, self.seed = target, seed
        self.y, groups, self.task, self.weights = target
        self.built_in = _BUILT_IN[type(self.task)]
        self.measure = check_measure(measure, self.task, self.weights is not None)
        self.name = measure if isinstance(measure, str) else getattr(measure, "__name__", "score")
        self.rarer = rarer_count(self.y)
        # One group says nothing of the spread between groups, so rows must serve.
        self.groups = dense_ranks(groups) if groups is not None and np.ptp(groups) > 0 else None
        self.units = len(self.y) if self.groups is None else int(self.groups.max()) + 1
        self.neutral = np.full((len(self.y), *self.task.shape), self.task.neutral(target.baseline))
        if callable(self.measure) and self.ceiling < self.chance:
            raise ValueError(
                f"The measure {self.name!r} gives a perfect ranking {self.ceiling:.3g} and a "
                f"random one {self.chance:.3g}, but higher must be better. Negate it."
            )

    @cached_property
    def chance(self) -> float:
        """The measure of the `neutral` scores, which say nothing."""
        return self.score(self.neutral)

    @cached_property
    def ceiling(self) -> float:
        """The measure of perfect scores."""
        return self.score(_perfect(self.target))

    @cached_property
    def effective_units(self) -> list[float]:
        """Kish's number of units in each half of the labels: a few may be large, or heavy."""
        units = np.arange(len(self.y)) if self.groups is None else self.groups
        halves, weights = self.task.halves(self.y), self.target.row_weights
        return [kish(np.bincount(units, rows * weights)) for rows in (halves, ~halves)]

    @property
    def floor(self) -> float | None:
        """The least that the measure can be, or None if it has no limit, as a skill has none."""
        return _FLOORS.get(self.name)

    def score(self, scores: Floats) -> float:
        """Return the deciding measure."""
        return self._measured(self.target, scores)

    def deviation(self, scores: Floats) -> Floats:
        """Return the vector whose length is the standard error of `score`."""
        if not self._formula:
            return self._bootstrap(scores)
        return self._by_unit(self._each([self._formula], self.target, scores)[self._formula][1])

    def stderr(self, scores: Floats) -> float:
        """Return the standard error of `score`."""
        return float(np.linalg.norm(self.deviation(scores)))

    def assess(self, scores: Floats) -> tuple[dict[str, float], float, Floats]:
        """Return the built-in measures by name, and the score and deviation of the deciding one."""
        each = self._each(self.built_in, self.target, scores)
        return (
            {name: value for name, (value, _) in each.items()},
            each[self.measure][0] if isinstance(self.measure, str) else self.score(scores),
            self._by_unit(each[self._formula][1]) if self._formula else self._bootstrap(scores),
        )

    def against(self, scores: Floats, baselines: Floats) -> tuple[float, float]:
        """Return `score` and `stderr`. A skill is measured against each row's own baseline."""
        if self.built_in.get(self._formula) is not _skill:
            return self.score(scores), self.stderr(scores)
        value, influence = _skill(self.target, scores, baselines)
        return value, float(np.linalg.norm(self._by_unit(influence)))

    def soft_loss(self, reference: Floats, rows: Ints) -> Callable[[Floats], float]:
        """Return a function that gives the soft loss of any scores of `rows`.

        That is the PEM, or the skill, that they would lose if the calibrated predictions of
        `reference` were the true labels.
        """
        target = self.target.take(rows)
        return partial(_squared_loss, target, reference, -target.separation(self.neutral[rows]))

    @cached_property
    def _formula(self) -> str:
        """The built-in measure whose influences give the errors; empty for the bootstrap."""
        return self.measure if isinstance(self.measure, str) else ""

    def _each(self, names: Iterable[str], target: Response, scores: Floats) -> dict[str, Any]:
        """Return some built-in measures of any rows, each with the rows' influences if known."""
        return {name: self.built_in[name](target, scores) for name in names}

    def _measured(self, target: Response, scores: Floats) -> float:
        """Return the deciding measure of any rows. The caller's function gets copies."""
        if isinstance(self.measure, str):
            return float(self._each([self.measure], target, scores)[self.measure][0])
        weights = {} if target.weights is None else {"sample_weight": target.weights.copy()}
        value = float(self.measure(target.y.copy(), scores.copy(), **weights))
        if not math.isfinite(value):
            raise ValueError(
                f"The measure {self.name!r} returned {value}. It must be finite whenever both "
                "classes are present, also for tied scores."
            )
        return value

    def _by_unit(self, influence: Floats) -> Floats:
        """Turn the rows' influences into a deviation."""
        if self.groups is None:
            return influence
        bessel = math.sqrt(self.units / (self.units - 1))
        return np.asarray(bessel * np.bincount(self.groups, influence), dtype=float)

    def _bootstrap(self, scores: Floats) -> Floats:
        fewest = self.rarer if self.groups is None else min(self.rarer, self.units)
        fraction = min(1.0, max(RESAMPLE_ROWS / len(self.y), _FEWEST_RESAMPLED / fewest))
        samples = (rows for rows in self._resamples(fraction) if rarer_count(self.y[rows]))
        values = [self._measured(self.target.take(rows), scores[rows]) for rows in samples]
        return (np.array(values) - np.mean(values)) * math.sqrt(fraction / (len(values) - 1))

    def _resamples(self, fraction: float) -> Iterator[Ints]:
        """Draw whole groups, or else rows within each class."""
        rng = np.random.default_rng(self.seed)
        if self.groups is None:
            strata = self.y if self.task.classes else np.zeros(len(self.y))
            classes = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)[::-1]]
            for _ in range(RESAMPLES):
                yield np.concatenate([rng.choice(c, math.ceil(fraction * len(c))) for c in classes])
            return
        sizes, order = np.bincount(self.groups), np.argsort(self.groups, kind="stable")
        for _ in range(RESAMPLES):
            drawn = rng.integers(len(sizes), size=math.ceil(fraction * len(sizes)))
            shift = np.repeat(sizes.cumsum()[drawn] - sizes[drawn].cumsum(), sizes[drawn])
            yield order[np.arange(len(shift)) + shift]


class RankingEvaluator(Evaluator):
    """The evaluator for binary labels, where only the order of the scores counts."""

    @property
    def floor(self) -> float:
        return self.score(-_perfect(self.target))

    def score(self, scores: Floats) -> float:
        if self.measure == "pem" and self.weights is None:
            return sorted_pem(self.y, scores)
        return super().score(scores)

    def soft_loss(self, reference: Floats, rows: Ints) -> Callable[[Floats], float]:
        target = self.target.take(rows)
        p, w = Calibration.fit(reference, target).probabilities(reference), target.row_weights
        shares = 2 * w * p / ((w @ p) * (w @ (1 - p)))
        return partial(_rank_loss, midranks(dense_ranks(reference), w), shares, w)

    @cached_property
    def _formula(self) -> str:
        """DeLong's errors serve PEM, and any measure that is PEM on some scale, as AUC is."""
        if isinstance(self.measure, str):
            return "pem" if self.measure == "pem" else ""
        noise, span = np.random.default_rng(0).random(len(self.y)), self.ceiling - self.chance
        for scores in noise, (noise + self.y / 3).round(1), noise - self.y / 2:
            rescaled = self.chance + span * Ranking(self.y, scores, self.weights).pem()
            if abs(self.score(scores) - rescaled) >= 1e-9 * span:
                return ""
        return "pem"

    def _each(self, names: Iterable[str], target: Response, scores: Floats) -> dict[str, Any]:
        ranking = Ranking(target.y, scores, target.weights)  # One sort serves them all.
        influences = {"pem": ranking.influence()} if "pem" in names else {}
        return {name: (getattr(ranking, name)(), influences.get(name)) for name in names}

    def _by_unit(self, influence: Floats) -> Floats:
        return super()._by_unit(influence * self._scale)

    @cached_property
    def _scale(self) -> Any:
        """The measure's range. By row, it includes Bessel's correction within the row's class."""
        span, sizes = self.ceiling - self.chance, np.bincount(self.y)
        by_class = span * np.sqrt(sizes / np.maximum(sizes - 1, 1))
        return by_class.take(self.y) if self.groups is None else span


def evaluator_of(measure: Measure | str, target: Response, seed: int = 0) -> Evaluator:
    """Return the evaluator that suits a target."""
    kind = RankingEvaluator if isinstance(target.task, Binary) else Evaluator
    return kind(measure, target, seed)


def check_measure(measure: Any, task: Task, weighted: bool = False) -> Measure | str:
    """Return a built-in measure's name, by default the task's own, or a function that can serve."""
    measure = task.default_measure if measure is None else measure
    if isfunction(measure) and measure.__module__ == pem.__module__:
        measure = measure.__name__
    if isinstance(measure, str):
        check_choice("measure", measure, _BUILT_IN[type(task)])
        return measure
    check_part("measure", measure, ["__call__"], "measures.pem")
    if weighted:
        try:
            signature(measure).bind_partial(sample_weight=None)
        except (TypeError, ValueError):
            raise TypeError(
                f"The measure {getattr(measure, '__name__', measure)!r} would ignore the weights. "
                "Give it a sample_weight argument, or leave the weights out."
            ) from None
    return measure


def per_class(target: Response, p: Floats) -> pd.DataFrame:
    """Return each class's rows, PEM and recall, given the probabilities of all classes."""
    rows = [(0, math.nan, math.nan)] * p.shape[1]
    for k in np.unique(target.y).astype(int):
        own = target.y == k
        recall = np.average(p[own].argmax(axis=1) == k, weights=target.take(own).weights)
        rows[k] = int(own.sum()), Ranking(own, p[:, k], target.weights).pem(), float(recall)
    classes = pd.Index(target.task.classes, name="class", tupleize_cols=False)
    return pd.DataFrame(rows, classes, ["rows", "pem", "recall"])


def all_measures(ranking: Ranking) -> dict[str, float]:
    """Return the three built-in measures of binary labels by name."""
    return {name: getattr(ranking, name)() for name in MEASURES}


def _perfect(target: Response) -> Floats:
    """Return the scores that make no error."""
    y, _, task, _ = target
    return task.perfect(y) if isinstance(task, LeastSquares) else y.astype(float)


def _rank_loss(best: Floats, shares: Floats, weights: Floats, scores: Floats) -> float:
    return float(shares @ (best - midranks(dense_ranks(scores), weights)))


def _squared_loss(target: Response, best: Floats, variance: float, scores: Floats) -> float:
    gaps = _squared_gaps(target.task, scores, best)
    return float(np.average(gaps, weights=target.weights) / variance)


def _squared_gaps(task: Any, p: Floats, other: Floats) -> Floats:
    """Return each row's squared distance between two predictions of a least-squares task."""
    return np.asarray(np.square(task.to_outputs(p) - task.to_outputs(other)).sum(axis=1))
