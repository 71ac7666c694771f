"""scikit-learn classifiers as per-sensor models."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._arrays import Bools, Floats, expit, fill
from sensoradd._cells import as_number
from sensoradd._checks import listing
from sensoradd._readings import Readings
from sensoradd.models._learner import OutsideLearner, Pretrained, Scorer, without_prior


@dataclass(frozen=True, eq=False)
class Coding:
    """One way to write readings as a table, learned from training rows.

    Attributes
    ----------
    codes
        For each column, the categories met in training, or None for numbers. Others are missing.
    fillers
        For each column, what stands for a missing cell. NaN leaves the gap.
    one_hot
        Whether a category becomes indicators, or stays a label.
    """

    codes: tuple[Floats | None, ...]
    fillers: Floats
    one_hot: bool

    @classmethod
    def options(cls, readings: Readings) -> Iterator["Coding"]:
        """Yield the ways to write these readings, those that change least first."""
        gaps, typical = np.isnan(readings.values), np.zeros(len(readings.values))
        codes: list[Floats | None] = []
        for i, categories in enumerate(readings.schema.categories):
            observed = readings.values[i, ~gaps[i]]
            codes.append(None if categories is None else np.unique(observed))
            if categories is not None:
                typical[i] = np.bincount(observed.astype(np.intp), minlength=1).argmax()
            elif len(observed):
                typical[i] = np.median(observed)
        kinds = [categories for categories in readings.schema.categories if categories]
        layouts = [False, True] if kinds else [False]
        if any(all(as_number(label) is not None for label in labels) for labels in kinds):
            layouts.reverse()  # A classifier would take such labels for amounts, and not object.
        for one_hot in layouts:
            if gaps.any():
                yield cls(tuple(codes), np.where(gaps.any(axis=1), np.nan, typical), one_hot)
            yield cls(tuple(codes), typical, one_hot)

    def table(self, readings: Readings) -> pd.DataFrame:
        """Write `readings` in this way."""
        values = readings.values.copy()
        for column, codes, filler in zip(values, self.codes, self.fillers, strict=True):
            if codes is not None:
                column[~np.isin(column, codes)] = np.nan
            if codes is None or not self.one_hot:
                column[:] = fill(column, filler)
        if not self.one_hot:
            return Readings(readings.schema, values).to_frame()
        columns = {}
        for name, column, codes in zip(readings.schema.columns, values, self.codes, strict=True):
            if codes is None:
                columns[name] = column
            else:
                columns |= {f"{name}={code:.0f}": (column == code) * 1.0 for code in codes}
        return pd.DataFrame(columns)


@dataclass(frozen=True, eq=False)
class SklearnScorer:
    """A classifier that was fitted here."""

    estimator: Any
    share: float
    coding: Coding

    def log_ratios(self, readings: Readings) -> Floats:
        p, rows = np.full(len(readings), np.nan), readings.present
        if rows.any():
            table = _input(self.estimator, self.coding.table(readings.take(rows)))
            p[rows] = _predict(self.estimator, table, positive=1)
        return without_prior(p, self.share)


@dataclass(frozen=True, eq=False)
class SklearnLearner(OutsideLearner):
    """Offers a classifier the table as it is, and plainer ones if it refuses gaps or labels."""

    template: Any

    def fit(self, readings: Readings, y: Bools) -> Scorer:
        from sklearn.base import clone

        errors: dict[str, Exception] = {}
        for coding in Coding.options(readings):
            estimator = clone(self.template, safe=False)
            try:
                estimator.fit(_input(estimator, coding.table(readings)), y.astype(int))
            except (TypeError, ValueError, KeyError) as error:
                errors[str(error).partition("\n")[0]] = error
            else:
                return SklearnScorer(estimator, float(y.mean()), coding)
        first, *others = errors.values()
        if not others:
            raise first
        raise ValueError(" Then, given a plainer table: ".join(errors)) from first


@dataclass(frozen=True, eq=False)
class FrozenScorer:
    """A classifier that was fitted elsewhere. If it refuses gaps, rows with any abstain."""

    estimator: Any
    share: float
    positive: int

    def log_ratios(self, readings: Readings) -> Floats:
        return without_prior(self.probabilities(readings), self.share)

    def probabilities(self, readings: Readings) -> Floats:
        """Return each row's probability; NaN to abstain."""
        complete = np.asarray(~np.isnan(readings.values).any(axis=0))
        try:
            return self._on(readings, readings.present)
        except (TypeError, ValueError):
            if not (readings.present & ~complete).any():
                raise
        return self._on(readings, complete)

    def _on(self, readings: Readings, rows: Bools) -> Floats:
        p = np.full(len(readings), np.nan)
        if rows.any():
            table = readings.take(rows).to_frame()
            names = list(getattr(self.estimator, "feature_names_in_", []))
            if not names:
                table = table.to_numpy()
            elif set(names) <= set(table):
                table = table[names]
            p[rows] = _predict(self.estimator, table, self.positive)
        return p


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

    def scorer(self, share: float) -> FrozenScorer:
        return FrozenScorer(self.estimator, share, self.positive)

    def probabilities(self, readings: Readings) -> Floats:
        return self.scorer(0.5).probabilities(readings)


def _input(estimator: Any, table: pd.DataFrame) -> Any:
    """A scikit-learn estimator gets named columns; any other object, an array."""
    return table if hasattr(estimator, "get_params") else table.to_numpy()


def _predict(estimator: Any, table: Any, positive: int) -> Floats:
    """Return the probability of the class at position `positive`, or the nearest thing to one."""
    if hasattr(estimator, "predict_proba"):
        p = np.asarray(estimator.predict_proba(table), dtype=float)
        if p.shape != (len(table), 2):
            raise ValueError(f"predict_proba must give shape ({len(table)}, 2), got {p.shape}.")
        return np.clip(p[:, positive], 0, 1)
    if hasattr(estimator, "decision_function"):
        margin = estimator.decision_function(table)
    else:
        last = getattr(estimator, "classes_", [0, 1])[1]
        margin = np.where(estimator.predict(table) == last, 1.0, -1.0)
    return np.asarray(expit(margin if positive else -margin))
