"""The controller as scikit-learn estimators and selectors, and the measures as scorers."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.metrics import make_scorer
from sklearn.utils import Tags, assert_all_finite, check_consistent_length, column_or_1d
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from sensoradd._data import (
    BOOLEAN,
    FEWEST_OF_A_CLASS,
    Response,
    Timeline,
    Timing,
    as_pandas,
    as_vector,
    index_of,
    is_frame,
)
from sensoradd._search import SensorTable
from sensoradd._utils import Bools, Floats, SensorWarning, brief, emit, listing, plain, rarer_count
from sensoradd.measures._evaluator import MEASURES, check_measure, evaluator_of
from sensoradd.protocols import Measure
from sensoradd.result import result_of

__all__ = ["SensorRegressor", "SensorSelector", "scorer"]

_PARTS = ("model", "validation", "fusion", "measure", "rule", "selection", "seed", "n_jobs")


class _SensorSearch(SelectorMixin, BaseEstimator):
    """What the classifier and the regressor share: the search, and the selection of columns."""

    # Like a group splitter, it requests groups by default: ignoring them would inflate the score.
    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        sensors: Mapping[str, Any] | None = None,
        order: Collection[str | int] | None = None,
        *,
        cost: float | Mapping[str, float] = 1,
        keep_cost: float | Mapping[str, float] = 1,
        shared: Mapping[str, Mapping[str, float]] | None = None,
        required: Collection[str | int] = (),
        model: Any = None,
        validation: Any = None,
        fusion: Any = None,
        measure: str | Measure | None = None,
        rule: Any = None,
        selection: Any = None,
        seed: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.sensors = sensors
        self.order = order
        self.cost = cost
        self.keep_cost = keep_cost
        self.shared = shared
        self.required = required
        self.model = model
        self.validation = validation
        self.fusion = fusion
        self.measure = measure
        self.rule = rule
        self.selection = selection
        self.seed = seed
        self.n_jobs = n_jobs

    def transform(self, X: Any) -> Any:
        """Return the kept sensors' columns."""
        if not is_frame(X):
            return super().transform(X)
        given, X = X, as_pandas(X)
        # The mixin converts every column before it selects, and fails on some mixes of types. So
        # it gets a row of zeros, which is enough to learn what `set_output` asked for.
        kept = self._table(X, reset=False).iloc[:, self._support]
        wanted = super().transform(pd.DataFrame(0.0, [0], X.columns))
        if not isinstance(wanted, np.ndarray):
            both_polars = type(given) is type(wanted) and not isinstance(given, pd.DataFrame)
            return given[:, self._support] if both_polars else kept  # Then no dtype need change.
        values = kept.to_numpy()
        if values.dtype != object:
            return values
        numeric = all(dtype.kind in "biuf" for dtype in kept.dtypes)
        return np.where(kept.isna(), np.nan, values).astype(float if numeric else object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self, "_model")
        return self._support.copy()

    def _search(
        self, table: pd.DataFrame, y: Any, groups: Any, weights: Any, **target: Any
    ) -> None:
        """Run the search. Here a column, or a sensor of one column, may go by position."""
        columns, table = self.sensors, table if index_of(y) is None else table.set_axis(y.index)
        if isinstance(columns, Mapping):
            columns = {name: _by_label(table, wanted) for name, wanted in columns.items()}
        if isinstance(weights, Real):  # As in scikit-learn, one number stands for all.
            weights = np.full(len(table), weights)
        options = ("order", "required", "cost", "keep_cost")
        offer = SensorTable.of(
            table,
            y,
            columns,
            groups=None if groups is None else as_vector("groups", groups),
            weights=None if weights is None else as_vector("sample_weight", weights),
            shared=self.shared,
            **target,
            **{what: _by_name(what, getattr(self, what), table) for what in options},
        )
        result = result_of(offer.search(**{part: getattr(self, part) for part in _PARTS}))
        kept = {c for s in offer.sensors if s.name in result.sensors for c in s.data}
        self._columns, self._support = table.columns, np.array([c in kept for c in table])
        self._model, self.result_ = result.model, result

    def _table(self, X: Any, reset: bool) -> pd.DataFrame:
        """Check `X`, and name its columns as in `fit`. A DataFrame's cells stay as they are."""
        if not reset:
            check_is_fitted(self, "_model")
        X = as_pandas(X)
        framed = isinstance(X, pd.DataFrame) and not X.empty
        X = validate_data(
            self, X, reset=reset, skip_check_array=framed, ensure_all_finite="allow-nan"
        )
        if not reset:
            return (X if framed else pd.DataFrame(X)).set_axis(self._columns, axis="columns")
        unnamed = [f"x{i}" for i in range(self.n_features_in_)]
        return X if framed else pd.DataFrame(X, columns=getattr(self, "feature_names_in_", unnamed))


class SensorSelector(ClassifierMixin, _SensorSearch):
    """Runs a `Controller` over a table, then classifies from the kept sensors or selects them.

    It is a scikit-learn classifier and a feature selector in one. `X` is a dataframe of any
    library, which may hold categories, or an array of numbers, whose columns are called `x0`, `x1`
    and so on. Either may have missing values. Rows are matched to `y` by position.

    Parameters
    ----------
    sensors
        Maps sensor names to their columns, by name or position. See `split_sensors`.
    order
        The names of the sensors to try, in order. By default `fit` learns an order, as
        `prior_order` does, and the estimate allows for that. The default rule is then
        `rules.thorough`.
    cost, keep_cost
        As for `Sensor`. Give one number for all sensors, or a mapping from names to numbers. A
        sensor that the mapping leaves out costs 1.
    shared
        Maps sensor names to the costs that they share, such as `{"crp": {"blood draw": 2.10}}`.
    required
        The names of sensors that must be kept. They are tried first.
    pos_label
        Of two classes, the one to rank first; `classes_[1]` by default.
    model, validation, fusion, measure, rule, selection, seed, n_jobs
        As for `Controller`.

    Attributes
    ----------
    result_
        The run's `Result`. Its `model` needs the kept columns only. It holds every training
        row and label, and so does a pickle of the selector. After `del selector.result_` the
        selector predicts and transforms as before, and pickles without them.
    classes_, n_features_in_, feature_names_in_
        As throughout scikit-learn.

    Examples
    --------
    >>> X = pd.DataFrame({"noise": [1, 2, 2, 1] * 25, "level": [1, 9, 2, 8] * 25})
    >>> selector = SensorSelector().fit(X, ["fine", "worn"] * 50)
    >>> selector.get_feature_names_out().tolist(), selector.predict(X[:2]).tolist()
    (['level'], ['fine', 'worn'])
    """

    def __init__(
        self,
        sensors: Mapping[str, Any] | None = None,
        order: Collection[str | int] | None = None,
        *,
        cost: float | Mapping[str, float] = 1,
        keep_cost: float | Mapping[str, float] = 1,
        shared: Mapping[str, Mapping[str, float]] | None = None,
        required: Collection[str | int] = (),
        pos_label: Any = None,
        model: Any = None,
        validation: Any = None,
        fusion: Any = None,
        measure: str | Measure | None = None,
        rule: Any = None,
        selection: Any = None,
        seed: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            sensors,
            order,
            cost=cost,
            keep_cost=keep_cost,
            shared=shared,
            required=required,
            model=model,
            validation=validation,
            fusion=fusion,
            measure=measure,
            rule=rule,
            selection=selection,
            seed=seed,
            n_jobs=n_jobs,
        )
        self.pos_label = pos_label

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Add sensors of `X` until the rule says stop, and train on those that are kept.

        `y`, `groups` and `sample_weight` are the labels, groups and weights of a `Controller`.
        """
        table = self._table(X, reset=True)
        y = _labels(table, y)
        check_classification_targets(y)
        classes = np.unique(y)
        if len(classes) < 2:
            raise ValueError(f"y has one class only, {listing(classes)}. It needs two or more.")
        if len(classes) == 2:
            self._search(table, y, groups, sample_weight, pos_label=self._positive(classes))
        else:
            # Only words can be mistyped, and scikit-learn's tools make small classes of numbers.
            fewest = 1 if isinstance(plain(classes[0]), Real) else FEWEST_OF_A_CLASS
            target = {"task": "multiclass", "pos_label": self.pos_label, "fewest": fewest}
            self._search(table, y, groups, sample_weight, **target)
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's probabilities, in the order of `classes_`."""
        table = self._table(X, reset=False)
        columns = [self._model.classes.index(plain(label)) for label in self.classes_]
        return self._model.predict_proba(table)[:, columns]

    def predict(self, X: Any) -> Any:
        """Return each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _positive(self, classes: Any) -> Any:
        """Return the positive label. `cross_val_predict` recodes y as 0 and 1, and so hides it."""
        if self.pos_label is None:
            return plain(classes[1])
        recoded = classes.dtype.kind == "i" and classes.tolist() == [0, 1]
        if not recoded or np.ndim(self.pos_label) or self.pos_label in (0, 1):
            return plain(self.pos_label)
        problem = (
            f"pos_label={self.pos_label!r} is not among the labels 0, 1, as happens when "
            "cross_val_predict recodes y."
        )
        advice = f"Pass y == {self.pos_label!r} as the labels, and leave pos_label out."
        if check_measure(self.measure, BOOLEAN) != "pem":
            raise ValueError(f"{problem} The measure depends on which is positive. {advice}")
        taken = "1 is taken as positive, since PEM is the same for either class."
        emit([SensorWarning("unknown_pos_label", f"{problem} {taken} {advice}")])
        return 1


class SensorRegressor(RegressorMixin, _SensorSearch):
    """Runs a `Controller` over a table, then predicts a quantity from the kept sensors.

    It is a scikit-learn regressor and a feature selector in one. It has the attributes of
    `SensorSelector`, except `classes_`.

    Parameters
    ----------
    sensors, order, cost, keep_cost, shared, required
        As for `SensorSelector`.
    model, validation, fusion, measure, rule, selection, seed, n_jobs
        As for `Controller`.

    Examples
    --------
    >>> X = pd.DataFrame(np.random.default_rng(0).random((100, 2)), columns=["noise", "level"])
    >>> regressor = SensorRegressor().fit(X, 3 * X["level"])
    >>> regressor.get_feature_names_out().tolist(), regressor.score(X, 3 * X["level"]) > 0.99
    (['level'], True)
    """

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Add sensors of `X` until the rule says stop, and train on those that are kept.

        `y`, `groups` and `sample_weight` are the labels, groups and weights of a `Controller`.
        """
        table = self._table(X, reset=True)
        self._search(table, _labels(table, y), groups, sample_weight, task="regression")
        return self

    def predict(self, X: Any) -> Any:
        """Return each row's predicted quantity."""
        table = self._table(X, reset=False)
        return self._model.predict(table)


def scorer(measure: str | Measure = "pem", *, pos_label: Any = None) -> Callable[..., float]:
    """Return a measure as scikit-learn's `scoring` argument, for any binary classifier.

    It counts rows by their `sample_weight`, if it is given any.

    Parameters
    ----------
    measure
        "pem", "average_qrecall", "average_hit_rate", or a function of labels and scores.
    pos_label
        The positive class. By default it is that of a `SensorSelector` within the estimator, or
        else `classes_[1]`.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = [[1], [3], [2], [4]], [0, 0, 1, 1]
    >>> scorer("pem")(LogisticRegression().fit(X, y), X, y)
    0.5
    """
    return _Scorer(check_measure(measure, BOOLEAN), pos_label)


@dataclass(frozen=True)
class _Scorer:
    """Unlike what `make_scorer` gives, it finds the positive class in each estimator."""

    measure: Measure | str
    pos_label: Any

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        if len(classes := estimator.classes_) > 2:
            raise ValueError(
                f"scorer serves binary labels only, but there are {len(classes)} classes. Use one "
                "of scikit-learn's, such as scoring='roc_auc_ovr'."
            )
        parts = [self, estimator, *estimator.get_params().values()]
        labels = (part.pos_label for part in parts if isinstance(part, _Scorer | SensorSelector))
        score = make_scorer(
            partial(self._measured, sample_weight),
            response_method=("decision_function", "predict_proba"),
            pos_label=next((label for label in labels if label is not None), classes[1]),
        )
        return float(score(estimator, X, y))

    def get_metadata_routing(self) -> MetadataRequest:
        """Ask for the weights, where scikit-learn routes them."""
        request = MetadataRequest(owner="scorer")
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def _measured(self, weights: Any, y: Any, scores: Floats, pos_label: Any) -> float:
        positive, measure = as_vector("y", y) == pos_label, self.measure
        if weights is None or not rarer_count(positive):
            return (MEASURES[measure] if isinstance(measure, str) else measure)(positive, scores)
        rows = Response(positive, weights=np.asarray(weights, dtype=float))
        return evaluator_of(measure, rows.take(rows.counted)).score(scores[rows.counted])


def _labels(table: pd.DataFrame, given: Any) -> Any:
    """Return the labels as an array, or with their index if that may tell the time."""
    y = column_or_1d(given, warn=True)
    check_consistent_length(table, y)
    if pd.isna(y).any():
        raise ValueError("y contains NaN or None. Leave out the rows that have no label.")
    assert_all_finite(y, input_name="y")
    if timing := Timing.of(given):
        return timing.attached(pd.Series(y, given.index))
    return pd.Series(y, given.index) if Timeline.of(index_of(given)) else y


def _by_label(table: pd.DataFrame, columns: Any) -> Any:
    """Replace positions by the labels of their columns, unless the labels are numbers too."""
    if isinstance(columns, Integral) and table.columns.dtype.kind not in "iu":
        return table.columns[columns] if 0 <= int(columns) < table.shape[1] else columns
    if not pd.api.types.is_list_like(columns) or (isinstance(columns, tuple) and columns in table):
        return columns
    return [_by_label(table, column) for column in columns]


def _by_name(what: str, given: Any, table: pd.DataFrame) -> Any:
    """Replace positions by names, in a list of sensors or in the keys of a mapping."""
    if isinstance(given, Iterator):  # It would be empty at the next fit.
        raise TypeError(f"{what} must be a list of sensor names, got {brief(given)}.")
    if what.endswith("cost") and hasattr(given, "items"):
        return {str(_by_label(table, name)): price for name, price in given.items()}
    listed = not what.endswith("cost") and pd.api.types.is_list_like(given)
    return [str(_by_label(table, name)) for name in given] if listed else given
