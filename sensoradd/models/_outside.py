"""river and scikit-learn classifiers as per-sensor models."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._arrays import Bools, Floats, chunks, expit, fill
from sensoradd._checks import check_part, listing
from sensoradd._folds import Folds
from sensoradd._readings import Readings
from sensoradd.models._gaussian import GaussianLearner
from sensoradd.models._incremental import GaussianNB, Ramp
from sensoradd.models._learner import Learner, Pretrained, Scorer, without_prior
from sensoradd.models._ramp import RampLearner


def as_learner(model: Any, seed: int = 0, pos_label: Any = None) -> Learner:
    """Wrap a private copy of `model`. A model that has no seed of its own gets `seed`."""
    check_part("model", model, ["learn_one", "fit"], "models.Ramp() or a classifier")
    if type(model) is Ramp:
        return RampLearner()
    if type(model) is GaussianNB:
        return GaussianLearner()
    if hasattr(model, "learn_one"):
        check_part("model", model, ["predict_proba_one"], "a river classifier")
        unseeded = hasattr(model, "clone") and getattr(model, "seed", 0) is None
        return RiverLearner(model.clone({"seed": seed}) if unseeded else _fresh(model))
    check_part("model", model, ["predict_proba", "decision_function"], "a classifier")
    from sklearn.base import clone
    from sklearn.frozen import FrozenEstimator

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
        p = [_predict_one(self.model, row) for row in _records(readings, self.one_hot)]
        return without_prior(np.array(p, dtype=float), self.share)


@dataclass(frozen=True, eq=False)
class RiverLearner(Learner):
    """Teaches row by row, with boolean labels: `learn_many` can give another model."""

    template: Any

    def fit(self, readings: Readings, y: Bools) -> Scorer:
        model, one_hot = _fresh(self.template), self._needs_numbers(readings)
        for row, label in zip(_records(readings, one_hot), y.tolist(), strict=True):
            model.learn_one(row, label)
        return RiverScorer(model, one_hot, float(y.mean()))

    def score_stream(self, readings: Readings, folds: Folds) -> Floats:
        model, one_hot = _fresh(self.template), self._needs_numbers(readings)
        lessons = zip(_records(readings, one_hot), folds.y.tolist(), strict=True)
        counts = [0, 0]
        p, share = np.full((2, len(readings)), np.nan)
        for position, row in enumerate(_records(readings, one_hot)):
            if all(counts):
                p[position], share[position] = _predict_one(model, row), counts[1] / sum(counts)
            if position >= (folds.delay or 0):
                lesson, label = next(lessons)
                if lesson:
                    model.learn_one(lesson, label)
                    counts[label] += 1
        return without_prior(p, share)

    def _needs_numbers(self, readings: Readings) -> bool:
        """Try the model on a few rows of categories. river has no flag for whether it takes any."""
        coded = [categories is not None for categories in readings.schema.categories]
        if not any(coded):
            return False
        firsts = np.isnan(readings.values[coded]).argmin(axis=1)
        probe = _fresh(self.template)
        try:
            for i, row in enumerate(_records(readings.take(np.repeat(firsts, 4)), False)):
                probe.learn_one(row, bool(i % 2))
                probe.predict_proba_one(row)
        except (TypeError, ValueError):
            return True
        return False


@dataclass(frozen=True, eq=False)
class SklearnScorer:
    """A fitted scikit-learn classifier.

    With `medians` it is given plain numbers: those for missing cells, and one-hot categories.
    """

    estimator: Any
    share: float
    medians: Floats | None = None
    positive: int = 1

    def log_ratios(self, readings: Readings) -> Floats:
        return without_prior(self.probabilities(readings), self.share)

    def probabilities(self, readings: Readings) -> Floats:
        """Return each row's probability; NaN where there is no reading."""
        p = np.full(len(readings), np.nan)
        if readings.present.any():
            table = _table(readings.take(readings.present), self.medians)
            if not hasattr(self.estimator, "feature_names_in_"):
                table = table.to_numpy()
            if hasattr(self.estimator, "predict_proba"):
                p[readings.present] = np.asarray(self.estimator.predict_proba(table))[
                    :, self.positive
                ]
            else:
                margin = self.estimator.decision_function(table)
                p[readings.present] = expit(margin if self.positive else -margin)
        return p


@dataclass(frozen=True, eq=False)
class SklearnLearner(Learner):
    """Offers a classifier the table as it is, and plain numbers if it refuses gaps or labels."""

    template: Any

    def fit(self, readings: Readings, y: Bools) -> Scorer:
        medians = fill(readings.to_frame().select_dtypes("number").median().to_numpy())
        if any(readings.schema.categories) or np.isnan(readings.values).any():
            try:
                return SklearnScorer(self._fitted(_table(readings, None), y), float(y.mean()))
            except (TypeError, ValueError):
                pass
        return SklearnScorer(self._fitted(_table(readings, medians), y), float(y.mean()), medians)

    def _fitted(self, table: pd.DataFrame, y: Bools) -> Any:
        from sklearn.base import clone

        estimator = clone(self.template, safe=False)
        estimator.fit(table if hasattr(estimator, "get_params") else table.to_numpy(), y * 1)
        return estimator


class FrozenLearner(Pretrained):
    """A scikit-learn classifier that was fitted on other rows, and is used as it is."""

    def __init__(self, estimator: Any, pos_label: Any) -> None:
        self.estimator = estimator
        classes = list(getattr(estimator, "classes_", [0, 1]))
        wanted = [label for label in (pos_label, 1) if label in classes]
        if len(classes) != 2 or not wanted:
            raise ValueError(
                f"The frozen model knows the classes {listing(classes)}. It needs two, with the "
                "positive one spelled as in y, or as 1."
            )
        self.positive = classes.index(wanted[0])

    def scorer(self, share: float) -> SklearnScorer:
        return SklearnScorer(self.estimator, share, None, self.positive)

    def probabilities(self, readings: Readings) -> Floats:
        return self.scorer(0.5).probabilities(readings)


def _fresh(model: Any) -> Any:
    return model.clone() if hasattr(model, "clone") else copy.deepcopy(model)


def _predict_one(model: Any, row: dict[str, Any]) -> float:
    """Return the positive class's probability, or NaN for no reading or no prediction."""
    answer = model.predict_proba_one(row) if row else {}
    if not answer:
        return math.nan
    p = answer[True] if True in answer else 1 - answer.get(False, 1.0)
    return min(max(float(p), 0.0), 1.0) if p == p else math.nan


def _records(readings: Readings, one_hot: bool) -> Iterator[dict[str, Any]]:
    """Yield each row as a dict without its missing cells."""
    columns = list(zip(readings.schema.columns, readings.schema.categories, strict=True))
    for rows in chunks(len(readings), 10 * len(columns)):
        for values in readings.values[:, rows].T.tolist():
            row: dict[str, Any] = {}
            for (name, categories), value in zip(columns, values, strict=True):
                if value != value:
                    continue
                if categories is None:
                    row[name] = value
                elif one_hot:
                    row |= {f"{name}={c}": float(i == value) for i, c in enumerate(categories)}
                else:
                    row[name] = str(categories[int(value)])
            yield row


def _table(readings: Readings, medians: Floats | None) -> pd.DataFrame:
    if medians is None:
        return readings.to_frame()
    columns, fillers = {}, iter(medians)
    for name, categories, values in zip(
        readings.schema.columns, readings.schema.categories, readings.values, strict=True
    ):
        if categories is None:
            columns[name] = fill(values, next(fillers))
        else:
            columns |= {f"{name}={i}": (values == i) * 1.0 for i in range(len(categories))}
    return pd.DataFrame(columns)
