"""The built-in models as river classifiers."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd
from river import base

from sensoradd._arrays import Bools, Floats, expit, fill, logit
from sensoradd._labels import as_binary, join
from sensoradd._moments import Moments
from sensoradd._readings import Cells, Readings, Schema
from sensoradd.models._basis import Basis
from sensoradd.models._gaussian import GaussianScorer
from sensoradd.models._learner import Scorer
from sensoradd.models._ramp import KNOT_ROWS, RampScorer, ramp_moments


class _Incremental(base.MiniBatchClassifier):
    """river's interface around a model of readings. A row without readings teaches nothing."""

    def __init__(self) -> None:
        self._schema = Schema()
        self._counts = np.zeros(2)

    @abstractmethod
    def _learn(self, readings: Readings, y: Bools) -> None: ...

    @abstractmethod
    def _scorer(self) -> Scorer: ...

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
        labels = labels[readings.present]
        if len(labels):
            self._learn(readings.take(readings.present), labels)
            self._schema = readings.schema
            self._counts = self._counts + np.bincount(labels, minlength=2)

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """Map False and True to their probabilities. Without readings, these are the prior."""
        p = float(self._probabilities(self._cells([x]))[0])
        return {False: 1 - p, True: p}

    def predict_proba_many(self, X: Any) -> Any:
        """Return a table with the columns False and True."""
        cells = self._cells(X)
        p = self._probabilities(cells)
        return pd.DataFrame({False: 1 - p, True: p}, index=cells.index)

    def _cells(self, X: Any) -> Cells:
        return Cells.of("x", X, type(self).__name__)

    def _probabilities(self, cells: Cells) -> Floats:
        readings = cells.conform(self._schema)
        if not self._counts.all():
            return np.full(len(readings), (self._counts[1] + 0.5) / (self._counts.sum() + 1))
        prior = logit(self._counts[1] / self._counts.sum())
        return np.asarray(expit(fill(self._scorer().log_ratios(readings)) + prior))


class Ramp(_Incremental):
    """A linear discriminant on piecewise-linear features: the default per-sensor model.

    Each numeric column becomes up to five ramps between its quantiles, and each category an
    indicator, so the model follows thresholds and bumps, and shrugs off outliers and units.

    On a stream it holds its first 1,024 rows, and places its knots anew whenever their number
    doubles. After that it holds only sums, and ignores columns and categories that it has not met.

    Examples
    --------
    >>> model = Ramp()
    >>> for level in [1, 5, 9, 2, 6, 8, 1, 4] * 4:
    ...     model.learn_one({"level": level}, 4 <= level <= 6)
    >>> [model.predict_one({"level": level}) for level in (1, 5, 9)]
    [False, True, False]
    """

    def __init__(self) -> None:
        super().__init__()
        self._held: tuple[Floats, Bools] | None = (np.empty((0, 0)), np.empty(0, dtype=bool))
        self._basis = Basis((), (), np.empty(0))
        self._moments = Moments.of(np.empty((0, 0)), np.empty(0, dtype=bool))

    def _learn(self, readings: Readings, y: Bools) -> None:
        if self._held is not None:
            values, labels = self._held
            new_columns = np.full((len(readings.values) - len(values), len(labels)), np.nan)
            seen = np.hstack([np.vstack([values, new_columns]), readings.values])
            stage = max(rows for rows in KNOT_ROWS if rows <= len(labels) + len(y))
            self._held = None if stage == KNOT_ROWS[-1] else (seen, np.concatenate([labels, y]))
            if stage > len(labels):
                readings, y = Readings(readings.schema, seen), np.concatenate([labels, y])
                self._basis = Basis.fit(readings.take(slice(stage)))
                self._moments = ramp_moments(self._basis, readings, y)
                return
        self._moments += ramp_moments(self._basis, readings, y)

    def _scorer(self) -> Scorer:
        return RampScorer(self._basis, *self._moments.discriminant())


class GaussianNB(_Incremental):
    """Naive Bayes: a normal density for each numeric column and class, and counts for categories.

    Examples
    --------
    >>> model = GaussianNB()
    >>> model.learn_many(pd.DataFrame({"level": [1, 3, 5, 7]}), [0, 0, 1, 1])
    >>> model.predict_proba_one({"level": 4})  # Halfway between two like classes.
    {False: 0.5, True: 0.5}
    """

    def __init__(self) -> None:
        super().__init__()
        self._statistics = GaussianScorer()

    def _learn(self, readings: Readings, y: Bools) -> None:
        self._statistics = self._statistics.updated(readings, y)

    def _scorer(self) -> Scorer:
        return self._statistics
