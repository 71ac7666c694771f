"""scikit-learn's and river's models for classes and numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from sensoradd._data import Folds, LeastSquares, Readings, Target
from sensoradd._utils import MAX_MAGNITUDE, Floats, listing
from sensoradd.models._coding import Coding
from sensoradd.models._learner import FittedModel, Learner, OutsideLearner
from sensoradd.models._river import RiverLearner, Row, RowFormat, abstain_while_stuck, fresh
from sensoradd.models._routing import parts
from sensoradd.models._sklearn import SklearnLearner, SklearnModel, as_fitted, as_input, is_frozen


@dataclass(frozen=True, eq=False)
class SklearnPredictor(SklearnModel):
    """A fitted estimator. A classifier was trained on `labels`, which stand for the classes."""

    estimator: Any
    coding: Coding
    task: LeastSquares
    labels: tuple[Any, ...]

    def log_ratios(self, readings: Readings) -> Floats:
        return self._where_present(readings, self.task.shape)

    def _predict(self, table: pd.DataFrame) -> Floats:
        estimator = self.estimator
        X = (as_fitted if is_frozen(estimator) else as_input)(estimator, table)
        if not self.labels:
            return _finite(np.reshape(estimator.predict(X), len(table)))
        known = list(getattr(estimator, "classes_", self.labels))
        if hasattr(estimator, "predict_proba"):
            own = estimator.predict_proba(X)
        elif hasattr(estimator, "decision_function") and len(known) > 2:
            own = scipy.special.softmax(estimator.decision_function(X), axis=1)
        else:
            own = np.reshape(estimator.predict(X), (-1, 1)) == np.array(known)
        if np.shape(own) != (len(table), len(known)) or not set(known) <= set(self.labels):
            raise ValueError(
                f"It must give a probability for each of the classes {listing(self.labels)}, but "
                f"gave shape {np.shape(own)} for the classes {listing(known)}."
            )
        p = np.zeros((len(table), len(self.labels)))
        p[:, [self.labels.index(label) for label in known]] = own
        return _finite(p)


class _PredictorLearner(OutsideLearner):
    """Trains a model whose predictions serve as its scores, unchanged."""

    def score_splits(self, readings: Readings, folds: Folds) -> Floats:
        """Train afresh for each split. No prior is taken out, so there is no bias to correct."""
        return Learner.score_splits(self, readings, folds)


class SklearnPredictorLearner(_PredictorLearner, SklearnLearner):
    """Trains on the caller's own labels or, if the estimator refuses those, on their numbers."""

    @classmethod
    def of(cls, model: Any, seed: int, weighted: bool = False) -> SklearnLearner:
        learner = super().of(model, seed, weighted)
        # Scores of three pairs would pass for those of three classes. The fit is the same.
        for part in filter(_scores_pairs, parts(learner.template)):
            part.decision_function_shape = "ovr"
        last = getattr(learner.template, "steps", [(None, learner.template)])[-1][1]
        if _scores_pairs(last) and not hasattr(last, "predict_proba"):
            raise ValueError(
                "The frozen model scores pairs of classes, and a score for each class is needed. "
                "Set its decision_function_shape to 'ovr' before you freeze it."
            )
        return learner

    def fit(self, readings: Readings, target: Target) -> FittedModel:
        classes = target.task.classes
        # XGBoost takes only numbers with none left out, so absent classes get the last ones.
        absent = ~np.isin(np.arange(len(classes)), target.y)
        numbers = tuple(np.argsort(np.argsort(absent, kind="stable")).tolist())
        return self._fit(readings, target, list(dict.fromkeys([classes, numbers])))

    def _fitted(self, estimator: Any, coding: Coding, labels: Any, target: Target) -> FittedModel:
        assert isinstance(target.task, LeastSquares)
        return SklearnPredictor(estimator, coding, target.task, labels)


@dataclass(frozen=True, eq=False)
class RiverPredictor:
    """A trained river classifier or regressor."""

    model: Any
    form: RowFormat
    task: LeastSquares

    def log_ratios(self, readings: Readings) -> Floats:
        p = np.empty((len(readings), *self.task.shape))
        for position, row in enumerate(self.form.rows(readings)):
            p[position] = _predict_one(self.model, row, self.form.labels)
        return p


class RiverPredictorLearner(_PredictorLearner, RiverLearner):
    """Trains row by row, on the caller's own labels or numbers."""

    def fit(self, readings: Readings, target: Target) -> FittedModel:
        assert isinstance(target.task, LeastSquares)
        return RiverPredictor(*self._trained(readings, target), target.task)

    def score_stream(self, readings: Readings, folds: Folds) -> Floats:
        model, form = fresh(self.template), self.row_format(readings, folds.task.classes)
        examples, learned = self._examples(form, readings, folds.target), 0
        p = np.full((len(readings), *folds.task.shape), np.nan)
        for position, row in enumerate(form.rows(readings)):
            if learned:
                p[position] = _predict_one(model, row, form.labels)
            if position >= (folds.delay or 0):
                due, label, weight = next(examples)
                learned += due.learn(model, label, **weight)
        return abstain_while_stuck(p, readings)

    def _encodings(self, classes: tuple[Any, ...]) -> list[tuple[Any, ...]]:
        return [classes]

    def _probe(self, model: Any, row: Row, labels: tuple[Any, ...], turn: int) -> None:
        row.learn(model, labels[turn % 2] if labels else float(turn))
        _predict_one(model, row, labels)


def _scores_pairs(model: Any) -> bool:
    return getattr(model, "decision_function_shape", None) == "ovo"


def _predict_one(model: Any, row: Row, labels: tuple[Any, ...]) -> Any:
    """Return a row's number, or its probability for each of `labels`; NaN for no prediction."""

    def probabilities() -> Any:
        try:
            answer = model.predict_proba_one(row.x)
        except NotImplementedError:  # river's sign for a classifier that gives labels only.
            answer = {model.predict_one(row.x): 1.0}
        p = np.array([answer.get(label, 0.0) for label in labels], dtype=float)
        return p / p.sum() if p.sum() > 0 else None

    answer = row.call(probabilities if labels else lambda: model.predict_one(row.x), None)
    return np.nan if answer is None else _finite(answer)


def _finite(predictions: Any) -> Floats:
    """Replace the predictions of a model that has diverged with NaN, so that it abstains."""
    p = np.asarray(predictions, dtype=float)
    return np.where(np.abs(p) <= 2 * MAX_MAGNITUDE, p, np.nan)
