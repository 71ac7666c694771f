"""The published methods and the controller, on the same split and the same per-sensor models."""

import time
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import scipy
from sklearn.model_selection import GroupShuffleSplit, StratifiedShuffleSplit

from sensoradd._data import Cells, Labels, Readings, Split, plan_folds
from sensoradd._data.time_order import TimeOrder
from sensoradd._search import Config, SensorTable, Source, check_names
from sensoradd._utils import MAX_SPLITS, Bools, Ints, check_choice, check_count, rarer_count
from sensoradd.baselines._methods import PreparedSplit, choose
from sensoradd.baselines._wide_table import as_frame, read_table
from sensoradd.measures._evaluator import MEASURES, all_measures
from sensoradd.measures._ranking import Ranking
from sensoradd.validation import CrossFit

MAX_MERGED_COLUMNS = 1_000
"""The most columns for the method 'merged', whose time grows with the cube of their number."""

_REPEATS, _TEST_SHARE = 30, 0.3
"""By default, so many random splits each set this share of the rows aside. The corrected standard
error falls little with more splits, because they overlap."""

_FOR_PERIODS = (
    "The rows are in order of time, so a split tests one period. Pass a longer record, fewer "
    "folds, or a splitter of your own."
)


def compare(
    X: Any,
    y: Any,
    X_test: Any,
    y_test: Any,
    *,
    sensors: Mapping[str, Any] | None = None,
    order: Sequence[str] | None = None,
    methods: Sequence[str] | Mapping[str, Any] | None = None,
    model: Any = None,
    groups: Any = None,
    pos_label: Any = None,
    seed: int | None = 0,
) -> pd.DataFrame:
    """Train the published methods and the controller on one table, and measure them on another.

    All learn from the same five folds of `X` and the same per-sensor models. The published
    methods acquire every sensor; the controller takes them in `order`, until it stops.

    Parameters
    ----------
    X, y, X_test, y_test
        Wide tables of training and test rows, and their labels.
    sensors
        As for `split_sensors`.
    order
        The prior order, for example from `prior_order` on a pilot. By default, the table's own.
    methods
        By default all of: best_single, majority, mean, weighted, bayes, combiner, merged,
        selective, gasen, gasen_b, gasen_pem, greedy, arbiter, ds, dv, dvs, cvm, mmm, mmc, lvfd,
        local, combiner_before, combiner_after, controller. Or a list of these, or a mapping from
        labels to these or to fusions, such as `Selective(size=12)`.
    model, groups, pos_label
        As for `Controller`. `groups` are those of the training rows.
    seed
        Seeds the random searches, and a model that has no seed of its own.

    Returns
    -------
    pandas.DataFrame
        A row for each method: the test rows' `pem`, `average_qrecall` and `average_hit_rate`, the
        sensors `acquired` and `kept`, and the CPU `seconds` taken beyond the shared models.

    Examples
    --------
    >>> X = pd.DataFrame({"level": [1, 9, 2, 8] * 10, "noise": [1, 2, 2, 1] * 10})
    >>> y = [0, 1] * 20
    >>> table = compare(X[:28], y[:28], X[28:], y[28:], methods=["mean", "controller"])
    >>> table[["pem", "acquired", "kept"]].to_dict("index")["controller"]
    {'pem': 1.0, 'acquired': 1, 'kept': 1}
    """
    X = as_frame("X", X)
    table = read_table("X", X, y, sensors, groups=groups, pos_label=pos_label)
    comparison = _MethodRunner(table, order, methods, model, seed)
    X_test = as_frame("X_test", X_test, X.columns)
    test, new = read_table("X_test", X_test, y_test, sensors, pos_label=pos_label), {}
    schemas = {source.name: source.readings.schema for source in comparison.sources}
    for sensor in test.sensors:
        cells = Cells.of(sensor.name, sensor.data, f"X_test, sensor {sensor.name!r}")
        places = test.labels.match(cells.owner, cells.rows, cells.index)
        new[sensor.name] = cells.conform(schemas[sensor.name]).align(places)
    return comparison.run(np.arange(len(table.labels.y)), new, test.labels.y)


def compare_repeated(
    X: Any,
    y: Any,
    *,
    repeats: int | None = None,
    cv: Any = None,
    against: str = "controller",
    measure: str = "pem",
    sensors: Mapping[str, Any] | None = None,
    order: Sequence[str] | None = None,
    methods: Sequence[str] | Mapping[str, Any] | None = None,
    model: Any = None,
    groups: Any = None,
    pos_label: Any = None,
    seed: int | None = 0,
) -> pd.DataFrame:
    """Run `compare` on many splits of one table, and test each method against one of them.

    The splits share rows, so a plain paired t-test would find differences that are not there. This
    uses Nadeau and Bengio's corrected resampled t-test, and Holm's correction for the number of
    methods. If the rows are in order of time and the readings drift, each split tests one period,
    with a gap before and after it. Exact copies of rows are left out, and near copies stay on one
    side. A splitter of your own overrides all that.

    Parameters
    ----------
    repeats
        How many random 70/30 splits, stratified or of whole groups; 30 by default. Labels from
        `logs.label` bring their own groups.
    cv
        Instead, a number of folds or a splitter, as for `validation.CrossFit`. A split with only
        one class on either side is left out.
    against, measure
        The method that the others are tested against, and the measure tested.
    X, y, sensors, order, methods, model, groups, pos_label, seed
        As for `compare`.

    Returns
    -------
    pandas.DataFrame
        A row for each method, with the means of the columns of `compare`. `difference` is the
        method's measure less that of `against`, `stderr` is its standard error, and `p_value` is
        two-sided. Quote `p_holm`, which is the p-value after Holm's correction.

    References
    ----------
    Nadeau and Bengio (2003). Inference for the generalization error. Machine Learning 52.

    Holm (1979). A simple sequentially rejective multiple test procedure. Scand. J. Statistics 6.
    """
    table = read_table("X", X, y, sensors, groups=groups, pos_label=pos_label)
    comparison = _MethodRunner(table, order, methods, model, seed)
    check_choice("against", against, comparison.methods)
    check_choice("measure", measure, MEASURES)
    if cv is None or isinstance(cv, Integral):
        distinct, comparison.labels = table.distinct_rows(comparison.sources)
        comparison.sources = [source.take(distinct) for source in comparison.sources]
    labels, sources = comparison.labels, comparison.sources
    splits = _splits(labels, sources, repeats, cv, seed or 0)
    runs = [
        comparison.run(train, {s.name: s.readings.take(test) for s in sources}, labels.y[test])
        for train, test in splits
    ]
    scores = pd.DataFrame([run[measure] for run in runs])
    differences = scores.drop(columns=against).sub(scores[against], axis=0)
    overlap = np.mean([len(test) / len(train) for train, test in splits])
    mean, stderr = differences.mean(), np.sqrt((1 / len(runs) + overlap) * differences.var())
    p = (2 * scipy.special.stdtr(len(runs) - 1, -mean.abs() / stderr.clip(1e-12))).sort_values()
    holm = (p * np.arange(len(p), 0, -1)).cummax().clip(upper=1)
    means = pd.concat(runs).groupby("method", sort=False).mean()
    tests = means.assign(difference=mean, stderr=stderr, p_value=p, p_holm=holm)
    return tests.fillna({"difference": 0.0, "stderr": 0.0})


def _splits(
    labels: Labels, sources: list[Source], repeats: int | None, cv: Any, seed: int
) -> list[Split]:
    """Return the splits of `compare_repeated` that have both classes on each side."""
    if repeats is not None and cv is not None:
        raise ValueError("repeats and cv both set the splits. Pass only one of them.")
    repeats = _REPEATS if repeats is None else repeats
    check_count("repeats", repeats, 2, MAX_SPLITS)
    in_time = TimeOrder.of(labels, (source.readings for source in sources))
    if in_time and cv is None:
        cv = [in_time.split(_TEST_SHARE, place) for place in np.linspace(0, 1, repeats)]
    elif in_time and isinstance(cv, Integral):
        check_count("cv", cv, 2, MAX_SPLITS)
        cv = [in_time.split(1 / int(cv), place) for place in np.linspace(0, 1, int(cv))]
    elif cv is None:
        splitter = StratifiedShuffleSplit if labels.groups is None else GroupShuffleSplit
        cv = splitter(repeats, test_size=_TEST_SHARE, random_state=seed)
    validation = Config.on(labels, validation=CrossFit(cv)).validation
    splits = validation.plan(labels.y, labels.groups).splits
    splits = [split for split in splits if all(rarer_count(labels.y[rows]) for rows in split)]
    if len(splits) < 2:
        raise ValueError(
            f"A test needs two splits with both classes on each side; there are {len(splits)}. "
            + (_FOR_PERIODS if in_time else "Pass more rows, more groups or more splits.")
        )
    return splits


class _MethodRunner:
    """The checked arguments of a comparison, ready to run on any split of its table."""

    def __init__(
        self, table: SensorTable, order: Any, methods: Any, model: Any, seed: int | None
    ) -> None:
        self.labels, names = table.labels, [sensor.name for sensor in table.sensors]
        self._config = Config.of(self.labels.task, model=model, candidates=len(names), seed=seed)
        self.methods = choose(methods)
        columns = len({column for sensor in table.sensors for column in sensor.data})
        if PreparedSplit.merged in self.methods.values() and columns > MAX_MERGED_COLUMNS:
            raise ValueError(
                f"X has {columns:,} columns; the limit for the method 'merged' is "
                f"{MAX_MERGED_COLUMNS:,}. Pass methods without it."
            )
        if order is not None:  # Those that it names come first, and the others follow.
            order = dict.fromkeys([*order, *names]) if pd.api.types.is_list_like(order) else order
            names = check_names("order", order, set(names))
        sources = {source.name: source for source in table.sources(self._config)}
        self.sources = [sources[name] for name in names]

    def run(self, rows: Ints, new: Mapping[str, Readings], y_test: Bools) -> pd.DataFrame:
        """Train every method on the table's `rows`, and measure it on the `new` readings."""
        folds = plan_folds(self._config.validation, self.labels.target.take(rows))
        split = PreparedSplit(self._config, folds, (s.take(rows) for s in self.sources), new)
        records = {}
        for label, method in self.methods.items():
            start = time.process_time()
            scores, acquired, kept = method(split)
            effort = {"acquired": acquired, "kept": kept, "seconds": time.process_time() - start}
            records[label] = all_measures(Ranking(y_test, scores)) | effort
        return pd.DataFrame.from_dict(records, orient="index").rename_axis("method")
