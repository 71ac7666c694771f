"""The built-in models as river classifiers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from river import base

from sensoradd._data import Cells, Folds, Readings, Response, Schema, as_binary, as_vector, join
from sensoradd._utils import Floats, check_number, expit, fill, logit, rarer_count
from sensoradd.models._learner import FittedModel, Learner, learned_before
from sensoradd.models._streams import GaussianStream, RampStream, Stream, fading

_LEAST_HALF_LIFE = 10
"""The shortest half-life, in rows. A model with less memory would hardly see both classes."""


class _Incremental(base.MiniBatchClassifier):
    """river's interface around a model of readings. A row without readings is skipped."""

    _new_stream: Callable[[float | None], Stream]
    _classes: tuple[Any, Any] = (False, True)

    def __init__(self, half_life: float | None = None) -> None:
        if half_life is not None:
            check_number(f"{type(self).__name__}: half_life", half_life, _LEAST_HALF_LIFE)
        self.half_life = half_life
        self._stream = self._new_stream(half_life)
        self._schema = Schema()
        self._counts = np.zeros(2)

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        """Learn one row. The label is a boolean, 0/1 or -1/1."""
        self.learn_many([x], [y])

    def learn_many(self, X: Any, y: Any) -> None:
        """Learn a table. However rows are cut into batches, the model is the same."""
        cells, labels = self._cells(X), as_binary(y)
        readings = cells.read(self._schema)
        if cells.index is not None and isinstance(y, pd.Series):
            readings = readings.align(join(cells.owner, cells.index, y.index))
        if len(readings) != len(labels):
            raise ValueError(f"{cells.owner} got {len(readings)} rows but {len(labels)} labels.")
        if not labels.all() and as_vector("y", y)[labels.argmin()] == -1:
            self._classes = (-1, 1)
        labels = labels[readings.present]
        if len(labels):
            self._stream = self._stream.updated(readings.take(readings.present), labels)
            self._schema = readings.schema
            left, weights = fading(len(labels), self.half_life)
            self._counts = left * self._counts + np.bincount(labels, weights, minlength=2)

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """Map False and True, or -1 and 1 if it learned those, to their probabilities.

        Without readings, these are the prior.
        """
        p = float(self._probabilities(self._cells([x]))[0])
        return {self._classes[0]: 1 - p, self._classes[1]: p}

    def predict_proba_many(self, X: Any) -> Any:
        """Return a table with a column for each of the two labels."""
        cells = self._cells(X)
        p = self._probabilities(cells)
        return pd.DataFrame({self._classes[0]: 1 - p, self._classes[1]: p}, index=cells.index)

    def _cells(self, X: Any) -> Cells:
        return Cells.of("x", X, type(self).__name__)

    def _probabilities(self, cells: Cells) -> Floats:
        readings = cells.conform(self._schema)
        if not self._counts.all():
            return np.full(len(readings), (self._counts[1] + 0.5) / (self._counts.sum() + 1))
        prior = logit(self._counts[1] / self._counts.sum())
        return np.asarray(expit(fill(self._stream.fitted().log_ratios(readings)) + prior))


class Ramp(_Incremental):
    """Linear discriminant analysis on a linear spline basis: the default per-sensor model.

    Each numeric column becomes up to five ramps between its quantiles, and each category an
    indicator, so the model follows thresholds and bumps, and is robust to outliers and units.

    On a stream it holds its first 1,024 rows, and places its knots anew whenever their number
    doubles. After that it holds only sums, and ignores columns and categories that it has not met.

    Parameters
    ----------
    half_life
        How many later rows halve a row's weight. The knots then follow the readings too: they are
        reviewed every 1,024 rows. By default nothing is forgotten.

    References
    ----------
    Hastie, Tibshirani and Buja (1994), "Flexible discriminant analysis by optimal scoring".

    Examples
    --------
    >>> model = Ramp()
    >>> for level in [1, 5, 9, 2, 6, 8, 1, 4] * 4:
    ...     model.learn_one({"level": level}, 4 <= level <= 6)
    >>> [model.predict_one({"level": level}) for level in (1, 5, 9)]
    [False, True, False]
    """

    _new_stream = RampStream


class GaussianNB(_Incremental):
    """Naive Bayes: a normal density for each numeric column and class, and counts for categories.

    Parameters
    ----------
    half_life
        How many later rows halve a row's weight. By default nothing is forgotten.

    Examples
    --------
    >>> model = GaussianNB()
    >>> model.learn_many(pd.DataFrame({"level": [1, 3, 5, 7]}), [0, 0, 1, 1])
    >>> model.predict_proba_one({"level": 4})  # Halfway between two like classes.
    {False: 0.5, True: 0.5}
    """

    _new_stream = GaussianStream


STREAMS = {kind: kind._new_stream for kind in (Ramp, GaussianNB)}  # noqa: SLF001
"""The stream form of each built-in model. A subclass may learn otherwise, and so has none."""


def untrained_like(model: Ramp | GaussianNB) -> Ramp | GaussianNB:
    """Return an untrained copy of a model that still knows which columns are categorical."""
    untrained = type(model)(model.half_life)
    untrained._schema = model._schema  # noqa: SLF001
    return untrained


@dataclass(frozen=True, eq=False)
class ForgettingLearner(Learner):
    """Trains a built-in model that has a half-life: rows count by their place in the stream."""

    untrained: Stream

    def fit(self, readings: Readings, target: Response) -> FittedModel:
        return self.untrained.updated(readings, target.y).fitted()

    def validate(self, readings: Readings, folds: Folds) -> Floats:
        if folds.delay is None:
            return super().validate(readings, folds)
        train, y = readings.take(readings.present), folds.y[readings.present]
        learned = learned_before(readings.present, folds.delay)
        first_of_each = max(y.argmax(), y.argmin()) if rarer_count(y) else len(y)
        stream, done, scores = self.untrained, 0, np.full(len(readings), np.nan)
        for row in np.flatnonzero(readings.present & (learned > first_of_each)):
            batch, done = slice(done, learned[row]), learned[row]
            stream = stream.updated(train.take(batch), y[batch])
            scores[row] = stream.fitted().log_ratios(readings.take(slice(row, row + 1)))[0]
        return scores
