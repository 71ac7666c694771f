"""scikit-learn estimators as per-sensor models."""

import copy
import re
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._data import Readings, Target, typed_frame
from sensoradd._utils import Floats, expit, listing
from sensoradd.models import _routing
from sensoradd.models._coding import Coding
from sensoradd.models._learner import FittedModel, OutsideLearner, refuse_weights, without_prior

_ZERO_ONE = (0, 1)


class SklearnModel(ABC):
    """An estimator that was fitted here, on a table written by its `coding`."""

    estimator: Any
    coding: Coding

    @abstractmethod
    def _predict(self, table: pd.DataFrame) -> Floats:
        """Return its predictions for a table."""

    def _where_present(self, readings: Readings, shape: tuple[int, ...] = ()) -> Floats:
        """Return a prediction of this `shape` for each row that has a reading, and else NaN."""
        p, rows = np.full((len(readings), *shape), np.nan), readings.present
        if rows.any():
            readings, coding = readings.take(rows), self.coding
            gaps = np.isnan(readings.values).any(axis=1)
            if (gaps & ~np.isnan(coding.fillers)).any() and self._takes_gaps(readings):
                coding = self._unfilled
            p[rows] = self._predict(coding.table(readings))
        return p

    @property
    def _unfilled(self) -> Coding:
        return replace(self.coding, fillers=np.full(len(self.coding.fillers), np.nan))

    def _takes_gaps(self, readings: Readings) -> bool:
        """Tell whether a library's model takes gaps in any column, though training had none."""
        if not _is_from_library(self.estimator):
            return False
        empty = Readings(readings.schema, np.full((len(readings.values), 1), np.nan))
        with suppress(Exception):
            return bool(np.isfinite(self._predict(self._unfilled.table(empty))).all())
        return False


@dataclass(frozen=True, eq=False)
class FittedSklearn(SklearnModel):
    """A binary classifier. `positive` is the column of the positive class."""

    estimator: Any
    share: float
    coding: Coding
    positive: int = 1

    def log_ratios(self, readings: Readings) -> Floats:
        return without_prior(self._where_present(readings), self.share)

    def _predict(self, table: pd.DataFrame) -> Floats:
        return _predict(self.estimator, as_input(self.estimator, table), self.positive)


@dataclass(frozen=True, eq=False)
class SklearnLearner(OutsideLearner):
    """Trains a classifier on the caller's table and labels, or plainer ones if it refuses.

    `routed` is whether the `template` gets weights by scikit-learn's metadata routing.
    """

    template: Any
    routed: bool = False

    @classmethod
    def of(cls, model: Any, seed: int, weighted: bool = False) -> "SklearnLearner":
        """Wrap a seeded copy of `model`, which must take weights if the rows are `weighted`."""
        from sklearn.base import clone

        template = clone(model, safe=False)
        for key, value in _settings(template).items():
            if key.endswith("random_state") and value is None:
                template.set_params(**{key: seed})
            elif hasattr(value, "get_n_splits") and getattr(value, "random_state", 0) is None:
                value.random_state = seed  # A splitter has no `set_params`.
        if weighted and (requesting := _routing.requesting_weights(template)) is not None:
            return cls(requesting, routed=True)
        if weighted and not _routing.weight_key(template):
            refuse_weights(model)
        return cls(template)

    def fit(self, readings: Readings, target: Target) -> FittedModel:
        if target.task.classes == _ZERO_ONE or not hasattr(self.template, "get_params"):
            return self._fit(readings, target, [_ZERO_ONE])
        if _is_from_library(self.template):
            return self._fit(readings, target, [target.task.classes, _ZERO_ONE])
        # Only a fit shows whether the caller's own estimator sets `classes_`, or counts on 0 and 1.
        try:
            plain = self._fit(readings, target, [_ZERO_ONE])
        except (TypeError, ValueError, KeyError) as error:
            with suppress(Exception):
                return self._fit(readings, target, [target.task.classes])
            raise error
        if hasattr(plain.estimator, "classes_"):
            with suppress(Exception):
                own = self._fit(readings, target, [target.task.classes])
                # One that sets `classes_` but still looks for 1 would learn nothing, or backwards.
                if np.cov(own.log_ratios(readings), plain.log_ratios(readings))[0, 1] > 0:
                    return own
        return plain

    def _fit(self, readings: Readings, target: Target, encodings: list[tuple[Any, ...]]) -> Any:
        """Return the first fit that succeeds, of each encoding of the labels on each table."""
        from sklearn.base import clone

        errors: dict[str, Exception] = {}
        typed = hasattr(self.template, "get_params")
        for labels in encodings:
            y = replace(target.task, classes=labels).decode(target.y)
            codings = list(Coding.options(readings, typed, self._categorical))
            if self._is_bare_lightgbm:  # It would print each refusal of a name.
                codings.sort(key=lambda coding: not coding.renamed)
            tried: list[pd.DataFrame] = []
            for coding in codings:
                table = coding.table(readings)
                if any(map(table.equals, tried)):
                    continue
                tried.append(table.copy())  # The estimator may write into its input.
                estimator = clone(self.template, safe=False)
                try:
                    _routing.fit(estimator, as_input(estimator, table), y, target, self.routed)
                    return self._fitted(estimator, coding, labels, target)
                except MemoryError:
                    raise
                except Exception as error:  # Some libraries refuse with a class of their own.
                    errors.setdefault(str(error).partition("\n")[0], error)
        first, *others = errors.values()
        if not others or isinstance(first, Warning):
            raise first
        raise ValueError(" Then, given plainer input: ".join(errors)) from first

    def _fitted(self, estimator: Any, coding: Coding, labels: Any, target: Target) -> FittedModel:
        return FittedSklearn(
            estimator, target.baseline, coding, _positive_column(estimator, labels)
        )

    @cached_property
    def _categorical(self) -> bool:
        """Whether some part of the model is known to tell categories from amounts."""
        settings = ("categories", "categorical_features", "enable_categorical")
        return any(
            _is_lightgbm(part) or any(hasattr(part, name) for name in settings)
            for part in _estimators(self.template)
        )

    @cached_property
    def _is_bare_lightgbm(self) -> bool:
        """Whether the table goes to LightGBM with no transformer on the way."""
        parts = _estimators(self.template)
        return any(map(_is_lightgbm, parts)) and not any(hasattr(p, "transform") for p in parts)


@dataclass(frozen=True, eq=False)
class FittedFrozen:
    """A classifier that was fitted elsewhere. If it refuses gaps, rows with any abstain."""

    estimator: Any
    share: float
    positive: int

    @classmethod
    def of(cls, estimator: Any, pos_label: Any) -> "FittedFrozen":
        """Wrap a copy of `estimator`, whose `share` is not known yet."""
        classes = list(getattr(estimator, "classes_", [0, 1]))
        wanted = [label for label in (pos_label, 1) if label in classes]
        if len(classes) != 2 or not wanted:
            raise ValueError(
                f"The frozen model knows the classes {listing(classes)}. It needs two, with the "
                "positive one spelled as in y, or as 1."
            )
        return cls(copy.deepcopy(estimator), 0.5, classes.index(wanted[0]))

    def log_ratios(self, readings: Readings) -> Floats:
        return without_prior(self.probabilities(readings), self.share)

    def probabilities(self, readings: Readings) -> Floats:
        """Return each row's probability, from the first kind of table that it takes."""
        p, errors = np.full(len(readings), np.nan), []
        complete = np.asarray(~np.isnan(readings.values).any(axis=0))
        for rows, write in product([readings.present, complete], [typed_frame, Readings.to_frame]):
            try:
                if rows.any():
                    p[rows] = self._predict(write(readings.take(rows)))
                return p
            except (TypeError, ValueError) as error:
                errors.append(error)
        raise errors[-2]  # Its complaint about complete rows in the caller's own dtypes.

    def _predict(self, table: pd.DataFrame) -> Floats:
        return _predict(self.estimator, as_fitted(self.estimator, table), self.positive)


def as_fitted(frozen: Any, table: pd.DataFrame) -> Any:
    """Return the columns that a frozen model was fitted on, in its order.

    LightGBM and CatBoost do not check the order themselves. A model that knows none of the table's
    names, as after a fit on an array, gets the columns as they are.
    """
    names = _fitted_names(frozen)
    # LightGBM stores a name with underscores for its spaces.
    columns = {re.sub(r"\s", "_", name): name for name in table} | {name: name for name in table}
    absent = [name for name in names if name not in columns]
    if len(absent) == len(names):
        return table if hasattr(frozen, "feature_names_in_") else table.to_numpy()
    if absent:
        raise ValueError(
            f"The frozen model needs the column {listing(absent)}, but the readings have "
            f"{listing(table)}. Name the columns as they were when it was fitted."
        )
    return table[[columns[name] for name in names]]


def _fitted_names(model: Any) -> list[str]:
    """Return the names of the columns that a model was fitted on, if it has kept them."""
    for attribute in ("feature_names_in_", "feature_names_"):
        if (names := getattr(model, attribute, None)) is not None:
            return list(names)
    steps = getattr(model, "steps", None)
    inner = steps[0][1] if steps else getattr(model, "best_estimator_", None)
    return [] if inner is None else _fitted_names(inner)


def is_frozen(model: Any) -> bool:
    """Tell whether a model is a `FrozenEstimator`, or a pipeline of nothing else."""
    from sklearn.frozen import FrozenEstimator
    from sklearn.pipeline import Pipeline

    if isinstance(model, Pipeline):
        return all(step in (None, "passthrough") or is_frozen(step) for _, step in model.steps)
    return isinstance(model, FrozenEstimator)


def _settings(model: Any) -> dict[str, Any]:
    return model.get_params() if hasattr(model, "get_params") else {}


def _estimators(model: Any) -> list[Any]:
    """Return a model and the estimators within it."""
    return [part for part in (model, *_settings(model).values()) if hasattr(part, "fit")]


def _is_lightgbm(model: Any) -> bool:
    return type(model).__module__.startswith("lightgbm.")


def _is_from_library(model: Any) -> bool:
    """Tell, without a fit, whether each predictor in a model keeps scikit-learn's conventions."""
    return all(
        hasattr(type(part), "classes_")
        or any(c.__module__.startswith("sklearn.") and "fit" in vars(c) for c in type(part).__mro__)
        for part in _estimators(model)
        if part is model or not hasattr(part, "transform")
    )


def _positive_column(estimator: Any, labels: tuple[Any, Any]) -> int:
    """Find the last of `labels` among a fitted estimator's classes, or raise if the fit failed."""
    classes = list(getattr(estimator, "classes_", _ZERO_ONE))
    if labels == _ZERO_ONE and not _is_from_library(estimator):
        return 1
    if labels == _ZERO_ONE and 1 in classes:  # A frozen last step may know -1 and 1.
        return classes.index(1)
    if set(classes) != set(labels):
        raise ValueError(f"It knows the classes {listing(classes)}, not {listing(labels)}.")
    if pd.isna(getattr(estimator, "best_score_", 0)):
        raise ValueError(f"Its search could not score the labels {listing(labels)}.")
    return classes.index(labels[1])


def as_input(estimator: Any, table: pd.DataFrame) -> Any:
    """Return the table for a scikit-learn estimator, and an array for any other object."""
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
