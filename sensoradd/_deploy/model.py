"""The model that a run emits, as its users see it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from sensoradd._archive import PathLike
from sensoradd._data import any_present
from sensoradd._deploy.evaluation import evaluate
from sensoradd._deploy.from_logs import windows_of
from sensoradd._deploy.inputs import NewRows, read_row
from sensoradd._deploy.predictor import Predictor
from sensoradd._utils import Floats, check_count, check_share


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
    Its own `windows` makes the right ones.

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

    def windows(self, readings: Any) -> pd.DataFrame:
        """Make the model's rows from raw logs, as `logs.windows` made those of its training.

        `readings` are logs in any layout that `logs.windows` takes, with the times and units under
        the names that they had in training. Only the kept sensors' logs are needed. Columns that
        did not come from logs are left for you to add, with `assign`.
        """
        return windows_of(self._predictor.members, readings)

    def predict(self, readings: Any) -> Any:
        """Return the label, or the quantity, of each row of `readings`.

        The label is decided by `threshold` if there is one. Otherwise it is the likeliest.

        An alarm that was set with `persist` needs each row's time, and any unit, as `windows` gives
        them. It remembers nothing between calls, so pass each unit's latest `persist` rows or more.
        Rows too few for it to sound on any raise ValueError.
        """
        predictor = self._predictor
        p = predictor.predict_monitored(new := predictor.read(readings))
        return predictor.decide(predictor.levels(p, new, readings))

    def predict_interval(self, readings: Any, coverage: float = 0.9) -> pd.DataFrame:
        """Return the bounds `low` and `high` of a quantity, for each row of `readings`.

        The quantity lies between them in about a share `coverage` of new rows like those of
        training. They come from the validated errors of rows that had a similar prediction.
        """
        check_share("coverage", coverage)
        predictor = self._predictor
        if self.classes:
            raise TypeError("Only a quantity has an interval. For classes, call predict_proba.")
        if predictor.residuals is None:
            raise ValueError("This model was saved without its errors. Train it again.")
        p = predictor.predict_monitored(new := predictor.read(readings))
        bounds = predictor.residuals.bounds(p, any_present(new.readings), coverage)
        low, high = map(predictor.decide, bounds)
        return pd.DataFrame({"low": low, "high": high}, new.ids)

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
        ranking = pd.Series(
            task.ranked_by(self._predictor.predict_monitored(new)), new.ids, name=name
        )
        return ranking.sort_values(ascending=False, kind="stable").head(quota)

    def evaluate(
        self,
        readings: Any,
        y: Any,
        groups: Any = None,
        *,
        weights: Any = None,
        old_hit_rate: float | None = None,
    ) -> pd.Series:
        """Measure the model on new labelled rows.

        Parameters
        ----------
        readings
            The new rows.
        y, groups, weights
            Their labels, groups and weights, as for `Controller`.
        old_hit_rate
            For binary labels, the share of positives among the rows that you take today. By default
            it is that of taking rows at random, which is the share of positives in `y`.

        Returns
        -------
        pandas.Series
            The task's built-in measures, such as `pem`, `average_qrecall` and `average_hit_rate`.
            Then come the deciding measure's `value`, and the bounds `low` and `high` of its 95%
            interval. If the run had a measure of your own, the task's default stands in for it.

            Binary labels also get `intake_saving`, which is 1 - `old_hit_rate` /
            `average_hit_rate`. It is the share of the rows taken that can be spared while finding
            as many positives.

            An alarm also gets `sensitivity`, `specificity` and `precision`. If `y` is from
            `logs.label`, it gets the figures of `OperatingPoint.by_event` too.
            Bounds are called `sensitivity_low`, `sensitivity_high` and so on. On rows without a
            positive, it gets only `specificity` and the figures by event.
        """
        return evaluate(self._predictor, readings, y, groups, weights, old_hit_rate).to_series()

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
