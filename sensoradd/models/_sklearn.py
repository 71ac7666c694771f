"""scikit-learn's classifiers and regressors as per-sensor models. Import it late."""

import copy
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import wraps
from inspect import signature
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import scipy
from sklearn import base, calibration, compose, config_context, feature_selection, model_selection
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object, process_routing

from sensoradd._data import Binary, Readings, Response, Task, typed_frame
from sensoradd._utils import Floats, expit, listing
from sensoradd.models._coding import Coding, estimators
from sensoradd.models._learner import Learner, OutsideLearner, Pretrained, as_scores, refuse_weights

_ZERO_ONE = (0, 1)

_WEIGHT = "sample_weight"

_NOT_ROUTED = NotImplementedError, TypeError, ValueError
"""What scikit-learn raises if a part has no routing, no part asks, or a part has not answered."""


def sklearn_serves(model: Any, task: Task) -> bool:
    """Tell whether a model predicts what a task needs, by its tags or else by its methods."""
    tagged = isinstance(model, base.BaseEstimator)
    if tagged and (base.is_classifier(model) or base.is_regressor(model)):
        return bool(base.is_classifier(model)) == bool(task.classes)
    methods = ["predict_proba", "decision_function"] if task.classes else ["predict"]
    return any(hasattr(model, method) for method in methods)


def sklearn_learner(model: Any, task: Task, seed: int, weighted: bool) -> Learner:
    """Wrap a seeded copy of `model`, which must take weights if the rows are `weighted`."""
    settings = (own for part in estimators(model) for own in _parts(part) if isinstance(own, str))
    if task.shape and not hasattr(model, "predict_proba") and "ovo" in settings:
        raise ValueError(
            "The model scores pairs of classes, not classes. Set decision_function_shape='ovr'."
        )
    if _is_frozen(model):
        classes = _numbered(model, task, frozen=True)
        return Pretrained(FittedFrozen(copy.deepcopy(model), task, classes))
    template = _prepared(model, seed)
    if weighted and (routed := _routing_weights(template)) is not None:
        return SklearnLearner(routed, routed=True)
    if weighted and not _weight_key(template):
        refuse_weights(model)
    return SklearnLearner(template)


@dataclass(frozen=True, eq=False)
class _Fitted:
    """A fitted estimator. `classes` gives the task's number for each class that it knows."""

    estimator: Any
    task: Task
    classes: list[int]
    share: Any = 0.5

    def _predict(self, X: Any) -> Floats:
        """Return the quantity, or the positive class's probability, or that of every class."""
        estimator, binary = self.estimator, isinstance(self.task, Binary)
        if not self.classes:
            return np.reshape(estimator.predict(X), len(X))
        if hasattr(estimator, "predict_proba"):
            own = estimator.predict_proba(X)
        elif hasattr(estimator, "decision_function"):
            own = np.reshape(estimator.decision_function(X), (len(X), -1))
            single = own.shape[1] == 1  # Two classes have one margin, which is the second's.
            own = expit(np.hstack([-own, own])) if single else scipy.special.softmax(own, axis=1)
        else:
            known = np.asarray(getattr(estimator, "classes_", self.classes))
            own = np.reshape(estimator.predict(X), (-1, 1)) == known
            own = expit(2.0 * own - 1) if binary else own
        if np.shape(own) != (shape := (len(X), len(self.classes))):
            raise ValueError(f"predict_proba must give shape {shape}, got {np.shape(own)}.")
        p = np.zeros((len(X), len(self.task.classes)))
        p[:, self.classes] = own
        return p[:, 1] if binary else p


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedSklearn(_Fitted):
    """An estimator that was fitted here, on a table written by its `coding`."""

    coding: Coding

    def log_ratios(self, readings: Readings) -> Floats:
        p, rows = np.full((len(readings), *self.task.shape), np.nan), readings.present
        if rows.any():
            table = self._coding(present := readings.take(rows)).table(present)
            p[rows] = self._predict(as_input(self.estimator, table))
        return as_scores(self.task, p, self.share)

    def _coding(self, readings: Readings) -> Coding:
        """Leave gaps unfilled for a library's model that takes them, though training had none."""
        filled = np.isnan(readings.values).any(axis=1) & ~np.isnan(self.coding.fillers)
        if filled.any() and _is_from_library(self.estimator):
            unfilled = replace(self.coding, fillers=np.full(len(filled), np.nan))
            empty = Readings(readings.schema, unfilled.fillers[:, None])
            with suppress(Exception):
                trial = self._predict(as_input(self.estimator, unfilled.table(empty)))
                if np.isfinite(trial).all():
                    return unfilled
        return self.coding


@dataclass(frozen=True, eq=False)
class SklearnLearner(OutsideLearner):
    """Trains on the caller's table and labels, or on plainer ones if the estimator refuses.

    `routed` is whether the `template` gets weights by scikit-learn's metadata routing.
    """

    template: Any
    routed: bool = False

    def fit(self, readings: Readings, target: Response) -> FittedSklearn:
        classes, binary = target.task.classes, isinstance(target.task, Binary)
        if binary and (classes == _ZERO_ONE or not hasattr(self.template, "get_params")):
            return self._first_fit(readings, target, _ZERO_ONE)
        if not binary or _is_from_library(self.template):
            # XGBoost takes only numbers with none left out, so absent classes get the last ones.
            absent = ~np.isin(np.arange(len(classes)), target.y)
            numbers = tuple(np.argsort(np.argsort(absent, kind="stable")).tolist())
            return self._first_fit(readings, target, classes, numbers)
        # Only a fit shows whether the caller's own estimator sets `classes_`, or counts on 0 and 1.
        plain = self._first_fit(readings, target, _ZERO_ONE, classes)
        if plain.task.classes == _ZERO_ONE and hasattr(plain.estimator, "classes_"):
            with suppress(Exception):
                own = self._first_fit(readings, target, classes)
                # One that sets `classes_` but still looks for 1 would learn nothing, or backwards.
                if np.cov(own.log_ratios(readings), plain.log_ratios(readings))[0, 1] > 0:
                    return own
        return plain

    def _first_fit(self, readings: Readings, target: Response, *spellings: Any) -> FittedSklearn:
        """Return the first fit that succeeds, of each spelling of the labels on each table."""
        errors: dict[str, Exception] = {}
        for labels in dict.fromkeys(spellings):
            task = replace(target.task, classes=labels)
            for coding, table in Coding.options(readings, self.template):
                try:
                    estimator = self._fit_copy(table, task.decode(target.y), target)
                    classes = _numbered(estimator, task)
                    return FittedSklearn(estimator, task, classes, target.baseline, coding=coding)
                except MemoryError:
                    raise
                except Exception as error:  # Some libraries refuse with a class of their own.
                    errors.setdefault(str(error).partition("\n")[0], error)
        first, *others = errors.values()
        if not others or isinstance(first, Warning):
            raise first
        raise ValueError(" Then, given plainer input: ".join(errors)) from first

    def _fit_copy(self, table: pd.DataFrame, y: Any, target: Response) -> Any:
        """Fit a copy of the template with any weights, and any groups that it asks for."""
        estimator, X = base.clone(self.template, safe=False), as_input(self.template, table)
        groups, weights, routed, options = target.groups, target.weights, self.routed, {}
        if weights is not None:
            options[_WEIGHT if routed else _weight_key(estimator)] = weights / weights.mean()
        last = estimator.steps[-1][1] if isinstance(estimator, Pipeline) else estimator
        if groups is not None and _asks_for("groups", getattr(last, "cv", None), "split"):
            last.cv = list(last.cv.split(X, y, groups))  # Not every wrapper would hand them on.
        if groups is not None and _asks_for("groups", estimator, "fit"):
            options["groups"], routed = groups, routed or weights is None
        with config_context(enable_metadata_routing=routed if options else None):
            estimator.fit(X, y, **options)
        return estimator


def as_input(estimator: Any, table: pd.DataFrame) -> Any:
    """Return the table for a scikit-learn estimator, and an array for any other object."""
    return table if hasattr(estimator, "get_params") else table.to_numpy()


def _parts(value: Any) -> Iterator[Any]:
    """Yield a model and every setting within it, a search's candidates too, at any depth.

    A frozen model learns nothing and is shared with the caller, so it is left out.
    """
    if isinstance(value, FrozenEstimator | type):
        return
    yield value
    if hasattr(value, "get_params"):
        value = value.get_params(deep=False)
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _parts(item)


def _prepared(model: Any, seed: int) -> Any:
    """Return an unfitted copy in which each part has a seed, and frozen ones find their columns."""
    model = base.clone(model, safe=False)
    for part in _parts(model):
        settings = part.get_params(deep=False) if hasattr(part, "get_params") else {}
        if settings.get("random_state", 0) is None:
            part.set_params(random_state=seed)
        elif hasattr(part, "get_n_splits") and getattr(part, "random_state", 0) is None:
            part.random_state = seed
    for key, part in model.get_params().items() if hasattr(model, "set_params") else ():
        if isinstance(part, FrozenEstimator):
            model.set_params(**{key: _ByName(part.estimator)})
    return model


def _is_from_library(model: Any) -> bool:
    """Tell, without a fit, whether each predictor in a model keeps scikit-learn's conventions."""
    return all(
        hasattr(type(part), "classes_")
        or any(c.__module__.startswith("sklearn.") and "fit" in vars(c) for c in type(part).__mro__)
        for part in estimators(model)
        if part is model or not hasattr(part, "transform")
    )


def _numbered(estimator: Any, task: Task, frozen: bool = False) -> list[int]:
    """Number a fitted estimator's classes as the task does, or raise if they are not the task's."""
    labels, binary = task.classes, isinstance(task, Binary)
    zero_one = binary and labels == _ZERO_ONE
    if not labels or (zero_one and not frozen and not _is_from_library(estimator)):
        return list(labels)
    known = list(getattr(estimator, "classes_", _ZERO_ONE if binary else labels))
    if binary and (frozen or zero_one) and len(known) == 2:  # A frozen part may know -1 and 1.
        for positive in labels[1], 1:
            if positive in known:
                return [int(label == positive) for label in known]
    if not set(known) <= set(labels) or (binary and len(known) != 2):
        raise ValueError(
            f"The model knows the classes {listing(known)}, not {listing(labels)}. "
            "A frozen model must have been fitted on labels that are spelled as in y."
        )
    if binary and pd.isna(getattr(estimator, "best_score_", 0)):
        raise ValueError(f"Its search could not score the labels {listing(labels)}.")
    return [labels.index(label) for label in known]


# Models that were fitted elsewhere


@dataclass(frozen=True, eq=False)
class FittedFrozen(_Fitted):
    """An estimator that was fitted elsewhere. If it refuses gaps, rows with any abstain."""

    def log_ratios(self, readings: Readings) -> Floats:
        return as_scores(self.task, self.predictions(readings), self.share)

    def predictions(self, readings: Readings) -> Floats:
        """Return each row's prediction, from the first kind of table that it takes."""
        p, errors = np.full((len(readings), *self.task.shape), np.nan), []
        complete = np.asarray(~np.isnan(readings.values).any(axis=0))
        for rows, write in product([readings.present, complete], [typed_frame, Readings.to_frame]):
            try:
                if rows.any():
                    p[rows] = self._predict(_as_fitted(self.estimator, write(readings.take(rows))))
                return p
            except (TypeError, ValueError) as error:
                errors.append(error)
        raise errors[-2]  # Its complaint about complete rows in the caller's own dtypes.


class _ByName(FrozenEstimator):  # type: ignore[misc]
    """A frozen model that picks its own columns from the table that a wrapper hands it."""

    def __getattr__(self, name: str) -> Any:
        found = super().__getattr__(name)
        if name not in ("predict", "predict_proba", "decision_function"):
            return found

        @wraps(found)
        def method(X: Any, **options: Any) -> Any:
            named = isinstance(X, pd.DataFrame) and X.columns.inferred_type == "string"
            return found(_as_fitted(self.estimator, X) if named else X, **options)

        return method


def _is_frozen(model: Any) -> bool:
    """Tell whether a model is a `FrozenEstimator`, or a pipeline of nothing else."""
    if isinstance(model, Pipeline):
        return all(step in (None, "passthrough") or _is_frozen(step) for _, step in model.steps)
    return isinstance(model, FrozenEstimator)


def _as_fitted(frozen: Any, table: pd.DataFrame) -> Any:
    """Return the columns that a frozen model was fitted on, in its order and under its names.

    LightGBM and CatBoost do not check the order themselves. A model that knows none of the table's
    names, as after a fit on an array, gets the columns as they are.
    """
    names, columns = _fitted_names(frozen), dict[str, str]()
    for spelling in _unprefixed(list(table)), list(table):
        # LightGBM stores a name with underscores for its spaces.
        columns |= dict(zip([re.sub(r"\s", "_", name) for name in spelling], table, strict=True))
        columns |= dict(zip(spelling, table, strict=True))
    wanted = names if columns.keys() & names else _unprefixed(names)
    absent = [name for name in wanted if name not in columns]
    if len(absent) == len(names):
        return table if hasattr(frozen, "feature_names_in_") else table.to_numpy()
    if absent:
        raise ValueError(
            f"The frozen model needs the column {listing(absent)}, but the readings have "
            f"{listing(table)}. Name the columns as they were when it was fitted."
        )
    return table[[columns[name] for name in wanted]].set_axis(names, axis=1)


def _unprefixed(names: list[str]) -> list[str]:
    """Return the names without the sensor's, if all of them have the form `<sensor>.<feature>`."""
    parts = [name.partition(".") for name in names]
    return [rest or name for name, _, rest in parts] if len({p[0] for p in parts}) == 1 else names


def _fitted_names(model: Any) -> list[str]:
    """Return the names of the columns that a model was fitted on, if it has kept them."""
    for attribute in ("feature_names_in_", "feature_names_"):
        if (names := getattr(model, attribute, None)) is not None:
            return list(names)
    steps = getattr(model, "steps", None)
    inner = steps[0][1] if steps else getattr(model, "best_estimator_", None)
    return [] if inner is None else _fitted_names(inner)


# How weights and groups reach a model's parts


def _routing_weights(model: Any) -> Any:
    """Return a copy of a wrapper, in which each predictor and scorer asks for the weights.

    Return None if metadata routing cannot take them to every predictor and scorer.
    """
    with config_context(enable_metadata_routing=True), suppress(*_NOT_ROUTED):
        if not _is_router(model := base.clone(model, safe=False)):
            return None
        parts = [part for part in _parts(model) if hasattr(part, "fit")]
        for part in parts:
            predicts = hasattr(part, "predict")
            # A transformer gets them only if the caller said so.
            asked = _request(part, "fit", predicts or _asks_for(_WEIGHT, part, "fit"))
            if predicts and not (asked or _is_router(part)):
                return None
            _request(part, "score", True)
            if getattr(part, "scoring", None):
                part.scoring = _weighted(part.scoring)
        # These raise as a fit would, for instance at a part that a wrapper makes for itself.
        process_routing(model, "fit", sample_weight=np.ones(1))
        for router in filter(_is_router, parts):
            router.get_metadata_routing().route_params(caller="fit", params={_WEIGHT: np.ones(1)})
        return model
    return None


def _weight_key(model: Any) -> str:
    """Return the name under which weights reach a model without routing; empty if they cannot.

    This serves a single estimator, and a wrapper around one that routing does not support, such as
    AdaBoost or CatBoost. No signature tells which of scikit-learn's wrappers pass weights on.
    """
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return (key := _weight_key(last)) and f"{name}__{key}"
    inner = getattr(model, "estimator", getattr(model, "regressor", None))
    key = _weight_key(inner) if hasattr(inner, "fit") else ""
    if isinstance(model, calibration.CalibratedClassifierCV) and key != _WEIGHT:
        return ""  # It would weigh the calibration alone.
    parameters = signature(model.fit).parameters
    if _WEIGHT in parameters:
        return _WEIGHT
    if type(model) in (model_selection.GridSearchCV, model_selection.RandomizedSearchCV):
        scorers = (own or model.estimator.score for own in _scorers(model.scoring).values())
        return key if key == _WEIGHT and all(map(_accepts_weights, scorers)) else ""
    if type(model).__module__.startswith("sklearn."):
        others = compose.TransformedTargetRegressor, feature_selection.RFE
        return key if type(model) in others else ""
    return key if any(p.kind is p.VAR_KEYWORD for p in parameters.values()) else ""


def _is_router(part: Any) -> bool:
    return isinstance(get_routing_for_object(part), MetadataRouter)


def _request(part: Any, method: str, wanted: bool) -> bool:
    """Set whether a part's `method` wants the weights, and tell whether it can take any."""
    with suppress(AttributeError, TypeError):
        getattr(part, f"set_{method}_request")(sample_weight=wanted)
        return True
    return False


def _asks_for(name: str, part: Any, method: str) -> bool:
    with config_context(enable_metadata_routing=True), suppress(NotImplementedError):
        return bool(get_routing_for_object(part).consumes(method, [name]))
    return False


def _scorers(scoring: Any) -> dict[Any, Any]:
    """Return the scorers of a `scoring` argument by name. A lone one has the name None."""
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    named = scoring if isinstance(scoring, Mapping) else {None: scoring}
    return {name: get_scorer(own) for name, own in named.items()}


def _weighted(scoring: Any) -> Any:
    """Return a `scoring` argument whose scorers ask for the weights. Raise if one cannot."""
    scorers = _scorers(scoring)
    for scorer in scorers.values():
        requests = get_routing_for_object(scorer).score.requests
        if hasattr(scorer, "set_score_request") and _accepts_weights(scorer):
            asked = {name: alias for name, alias in requests.items() if alias is not None}
            scorer.set_score_request(**asked | {_WEIGHT: True})
        elif _WEIGHT not in requests:
            raise TypeError("Routing cannot take weights to this scorer.")
    return scorers.get(None, scorers)


def _accepts_weights(scorer: Any) -> bool:
    """Ask as scikit-learn's searches do. Its own scorers' signatures say nothing of the metric."""
    accepts = getattr(scorer, "_accept_sample_weight", None)
    return bool(accepts() if accepts else _WEIGHT in signature(scorer).parameters)
