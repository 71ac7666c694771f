"""The model that a run emits, as its users see it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from sensoradd._archive import PathLike
from sensoradd._deploy.inputs import NewRows, read_row
from sensoradd._deploy.predictor import Predictor
from sensoradd._utils import Floats, check_count


@dataclass(frozen=True, eq=False, repr=False)
class FusedModel:
    """Predicts new rows from the kept sensors alone. Get one from `Result.model` or `load_model`.

    The methods take `readings` in either of two forms:

    - A wide dataframe of any library. It must have all of `columns`, and its other columns are
      ignored. If a sensor has dropped out, fill its columns with NaN.
    - A mapping from sensor name to data. pandas objects are joined by index, and the rows come out
      in the order of the first such sensor in `sensors`.

    Readings that had no column names in training are called `<name>` or `<name>.<i>`, after their
    sensor. Any column may also be spelled `<name>.<column>`. A missing cell gives no evidence. A
    row without any reading gets the share of each class, or the mean of a quantity.

    A model that learned from `logs.windows` raises ValueError for rows made with another window.

    Readings unlike those of training issue a `SensorWarning` that names the column. Its code is
    `out_of_range`, `unseen_categories`, `stuck_sensor` or `low_coverage`. On a stream, a fault is
    reported when it begins, not on every row. A code for a gap, such as -999, counts as missing.
    Other numbers are believed, in spite of the warning.
    """

    _predictor: Predictor

    @property
    def sensors(self) -> tuple[str, ...]:
        """The names of the sensors that it reads."""
        return self._predictor.sensors

    @property
    def columns(self) -> dict[str, tuple[str, ...]]:
        """The columns that it reads, by sensor."""
        return {member.name: member.schema.columns for member in self._predictor.members}

    @property
    def classes(self) -> tuple[Any, ...]:
        """Your own labels, in the order of the columns of `predict_proba`. A quantity has none."""
        return self._predictor.task.classes

    @property
    def threshold(self) -> float | None:
        """The least probability that `predict` calls positive; None without an operating point."""
        return self._predictor.threshold

    def predict(self, readings: Any) -> Any:
        """Return the label, or the quantity, of each row of `readings`.

        The label is decided by `threshold` if there is one. Otherwise it is the likeliest.
        """
        predictor = self._predictor
        return predictor.decide(predictor.predict_monitored(predictor.read(readings)))

    def predict_proba(self, readings: Any) -> Floats:
        """Return the probabilities for each row of `readings`, with a column for each of `classes`.

        Of two classes, the positive is last.
        """
        return self._probabilities(self._predictor.read(readings))

    def predict_proba_one(self, x: Mapping[Any, Any]) -> dict[Any, float]:
        """Map each class to its probability for one row `x`, given as a dict of columns.

        An absent column counts as missing. For binary labels the keys are False and True, as in
        river.
        """
        p = self._probabilities(read_row(self._predictor.members, x))[0]
        keys = self.classes if self._predictor.task.shape else (False, True)
        return dict(zip(keys, p.tolist(), strict=True))

    def top(self, readings: Any, quota: int) -> pd.Series:
        """Return the predictions of the `quota` best rows of `readings`, best first, by row id.

        The best rows are those likeliest to be positive, or those with the highest quantity.
        """
        check_count("quota", quota)
        task = self._predictor.task
        if task.shape:
            raise TypeError("Several classes have no best rows. Sort a column of predict_proba.")
        new, name = self._predictor.read(readings), "probability" if task.classes else "prediction"
        ranking = pd.Series(self._predictor.predict_monitored(new), new.ids, name=name)
        return ranking.sort_values(ascending=False, kind="stable").head(quota)

    def save(self, path: PathLike) -> None:
        """Write the model to `path` atomically, for `load_model` to read.

        The file holds data only. So a model raises TypeError if it contains a river or scikit-learn
        estimator, a fusion of your own, or labels that are objects of a class of your own.
        """
        self._predictor.save(path)

    def __copy__(self) -> Self:
        return type(self)(replace(self._predictor))  # The copy has its own drift monitor.

    def __repr__(self) -> str:
        threshold = "" if self.threshold is None else f", threshold={self.threshold:.3g}"
        return f"{type(self).__name__}(sensors={self.sensors}{threshold})"

    def _probabilities(self, new: NewRows) -> Floats:
        if not self.classes:
            raise TypeError("This model predicts a quantity, which has no classes. Call predict.")
        p = self._predictor.predict_monitored(new)
        return p if p.ndim > 1 else np.column_stack([1 - p, p])


def predictor_of(model: FusedModel) -> Predictor:
    """Return the predictor that a model wraps."""
    return model._predictor  # noqa: SLF001
