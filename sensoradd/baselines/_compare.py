"""The published methods and the controller, on the same split and the same per-sensor models."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._data import plan_folds
from sensoradd._search import Config, SensorTable, check_names
from sensoradd._utils import Bools, Ints
from sensoradd.baselines._methods import Block, FittedSource, PreparedSplit, choose
from sensoradd.baselines._train_test import as_frame, read_like, read_table
from sensoradd.measures._ranking import Ranking
from sensoradd.measures._tasks import all_measures

MAX_MERGED_COLUMNS = 1_000
"""The most columns for the method 'merged', whose time grows with the cube of their number."""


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
    options = {"groups": groups, "pos_label": pos_label}
    benchmark = Benchmark(read_table("X", X, y, sensors, **options), order, methods, model, seed)
    X_test = as_frame("X_test", X_test, X.columns)
    test = read_table("X_test", X_test, y_test, sensors, pos_label=pos_label)
    rows = np.arange(len(benchmark.labels.y))
    return benchmark.run(rows, read_like(test, benchmark.sources), test.labels.y)


class Benchmark:
    """The checked arguments of a comparison, ready to run on any split of its table."""

    def __init__(
        self, table: SensorTable, order: Any, methods: Any, model: Any, seed: int | None
    ) -> None:
        self.labels, names = table.labels, [sensor.name for sensor in table.sensors]
        self._config = Config.of(self.labels.task, model=model, candidates=len(names), seed=seed)
        self.methods = choose(methods, self._config.seed)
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

    def run(self, rows: Ints, test: Block, y_test: Bools) -> pd.DataFrame:
        """Train every method on the table's `rows`, and measure it on `test`."""
        folds = plan_folds(self._config.validation, self.labels.target.take(rows))
        sources = [FittedSource.fit(source.take(rows), folds) for source in self.sources]
        split, records = PreparedSplit(folds, sources, test, self._config), {}
        _ = split.panel  # All methods share it, so it is computed before any is timed.
        for label, method in self.methods.items():
            start = time.process_time()
            scores, acquired, kept = method(split)
            effort = {"acquired": acquired, "kept": kept, "seconds": time.process_time() - start}
            records[label] = all_measures(Ranking(y_test, scores)) | effort
        return pd.DataFrame.from_dict(records, orient="index").rename_axis("method")
