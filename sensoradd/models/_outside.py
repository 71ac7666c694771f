"""Any classifier as a per-sensor model, and the way in which river's are taught."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sensoradd._arrays import Bools, Floats, chunks, expit
from sensoradd._checks import check_part
from sensoradd._folds import Folds
from sensoradd._readings import Readings
from sensoradd.models._gaussian import GaussianLearner
from sensoradd.models._incremental import ForgettingLearner, GaussianNB, Ramp
from sensoradd.models._learner import Learner, OutsideLearner, Scorer, without_prior
from sensoradd.models._ramp import RampLearner
from sensoradd.models._sklearn import FrozenLearner, SklearnLearner

_SAT_OUT = object()


def as_learner(model: Any, seed: int = 0, pos_label: Any = None) -> Learner:
    """Wrap a private copy of `model`. A model that has no seed of its own gets `seed`."""
    check_part("model", model, ["learn_one", "fit"], "models.Ramp() or a classifier")
    if type(model) in (Ramp, GaussianNB) and model.half_life is not None:
        return ForgettingLearner(model._untrained())
    if type(model) is Ramp:
        return RampLearner()
    if type(model) is GaussianNB:
        return GaussianLearner()
    if hasattr(model, "learn_one"):
        check_part("model", model, ["predict_proba_one"], "a river classifier")
        seeds = _river_seeds(model, seed)
        return RiverLearner(model.clone(seeds) if seeds else _fresh(model))
    from sklearn.base import BaseEstimator, clone, is_classifier
    from sklearn.frozen import FrozenEstimator

    if not (isinstance(model, BaseEstimator) and is_classifier(model)):
        check_part("model", model, ["predict_proba", "decision_function"], "a classifier")
    if isinstance(model, FrozenEstimator):
        return FrozenLearner(copy.deepcopy(model.estimator), pos_label)
    template = clone(model, safe=False)
    settings = template.get_params() if hasattr(template, "get_params") else {}
    for key, value in settings.items():
        if key.endswith("random_state") and value is None:
            template.set_params(**{key: seed})
    return SklearnLearner(template)


@dataclass(frozen=True, eq=False)
class RiverScorer:
    """A trained river classifier."""

    model: Any
    one_hot: bool
    share: float

    def log_ratios(self, readings: Readings) -> Floats:
        p = [row.ask(self.model) for row in rows_of(readings, self.one_hot)]
        return without_prior(np.array(p, dtype=float), self.share)


@dataclass(frozen=True, eq=False)
class RiverLearner(OutsideLearner):
    """Teaches row by row, with boolean labels: `learn_many` can give another model."""

    template: Any

    def fit(self, readings: Readings, y: Bools) -> Scorer:
        model, one_hot = _fresh(self.template), self._needs_numbers(readings)
        for row, label in zip(rows_of(readings, one_hot), y.tolist(), strict=True):
            row.teach(model, label)
        return RiverScorer(model, one_hot, float(y.mean()))

    def score_stream(self, readings: Readings, folds: Folds) -> Floats:
        model, one_hot = _fresh(self.template), self._needs_numbers(readings)
        lessons = zip(rows_of(readings, one_hot), folds.y.tolist(), strict=True)
        counts = [0, 0]
        p, share = np.full((2, len(readings)), np.nan)
        for position, row in enumerate(rows_of(readings, one_hot)):
            if all(counts):
                p[position], share[position] = row.ask(model), counts[1] / sum(counts)
            if position >= (folds.delay or 0):
                lesson, label = next(lessons)
                counts[label] += lesson.teach(model, label)
        # While a sensor is stuck, its model's drift towards the prior is all there is to see.
        low, high = (end.accumulate(readings.values, axis=1) for end in (np.fmin, np.fmax))
        p[~(low < high).any(axis=0)] = np.nan
        return without_prior(p, share)

    def _needs_numbers(self, readings: Readings) -> bool:
        """Try the model on a few rows of categories. river has no flag for whether it takes any."""
        coded = [categories is not None for categories in readings.schema.categories]
        if not any(coded):
            return False
        firsts = np.isnan(readings.values[coded]).argmin(axis=1)
        probe = _fresh(self.template)
        try:
            for i, row in enumerate(rows_of(readings.take(np.repeat(firsts, 4)), False)):
                row.teach(probe, bool(i % 2))
                row.ask(probe)
        except (TypeError, ValueError):
            return True
        return False


class Row(NamedTuple):
    """A row for a river model, and the names of its missing cells.

    A model that insists on one of those, as `compose.Select` does, sits the row out.
    """

    x: dict[str, Any]
    gaps: list[str]

    def teach(self, model: Any, label: bool) -> bool:
        """Have the model learn the row, and tell whether it did."""
        return self._call(lambda: model.learn_one(self.x, label)) is not _SAT_OUT

    def ask(self, model: Any) -> float:
        """Return the positive class's probability, or NaN for no prediction."""
        p = self._call(lambda: _predict_one(model, self.x))
        return math.nan if p is _SAT_OUT else float(p)

    def _call(self, action: Callable[[], Any]) -> Any:
        try:
            return action() if self.x else _SAT_OUT
        except KeyError as error:
            if not any(key in self.gaps for key in error.args):
                raise
            return _SAT_OUT


def rows_of(readings: Readings, one_hot: bool) -> Iterator[Row]:
    """Yield each row, with its categories as text or else as indicators."""
    columns = list(zip(readings.schema.columns, readings.schema.categories, strict=True))
    for rows in chunks(len(readings), 10 * len(columns)):
        for values in readings.values[:, rows].T.tolist():
            x, gaps = row = Row({}, [])
            for (name, categories), value in zip(columns, values, strict=True):
                if value != value:
                    gaps.append(name)
                elif categories is None:
                    x[name] = value
                elif one_hot:
                    x |= {f"{name}={c}": float(i == value) for i, c in enumerate(categories)}
                else:
                    x[name] = str(categories[int(value)])
            yield row


def _river_seeds(model: Any, seed: int) -> dict[str, Any]:
    """Return the settings that seed a river model, or a pipeline's steps, where there is none."""
    if not hasattr(model, "clone"):
        return {}
    if isinstance(steps := getattr(model, "steps", None), dict):
        return {name: _river_seeds(step, seed) for name, step in steps.items()}
    return {"seed": seed} if getattr(model, "seed", 0) is None else {}


def _fresh(model: Any) -> Any:
    return model.clone() if hasattr(model, "clone") else copy.deepcopy(model)


def _predict_one(model: Any, row: dict[str, Any]) -> float:
    try:
        answer = model.predict_proba_one(row)
    except NotImplementedError:  # river's sign for a classifier that gives labels only.
        label = model.predict_one(row)
        return math.nan if label is None else float(expit(1 if label else -1))
    if not answer:
        return math.nan
    p = answer[True] if True in answer else 1 - answer.get(False, 1.0)
    return min(max(float(p), 0.0), 1.0) if p == p else math.nan
