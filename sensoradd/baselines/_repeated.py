"""The comparison over many splits of one table, with tests that allow for their overlap."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy

from sensoradd._utils import MAX_SPLITS, Floats, check_choice, check_count, rarer_count
from sensoradd.baselines._compare import Benchmark
from sensoradd.baselines._train_test import as_frame, read_table
from sensoradd.measures._tasks import MEASURES
from sensoradd.validation import CrossFit

_REPEATS, _TEST_SHARE = 30, 0.3
"""By default, so many random splits each set this share of the rows aside. The corrected standard
error falls little with more splits, because they overlap."""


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
    methods.

    Parameters
    ----------
    repeats
        How many random 70/30 splits, stratified or of whole groups; 30 by default.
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
    table = read_table("X", as_frame("X", X), y, sensors, groups=groups, pos_label=pos_label)
    benchmark, labels = Benchmark(table, order, methods, model, seed), table.labels
    check_choice("against", against, benchmark.methods)
    check_choice("measure", measure, MEASURES)
    if cv is None:
        from sklearn.model_selection import GroupShuffleSplit, StratifiedShuffleSplit

        repeats = _REPEATS if repeats is None else repeats
        check_count("repeats", repeats, 2, MAX_SPLITS)
        splitter = StratifiedShuffleSplit if groups is None else GroupShuffleSplit
        cv = splitter(repeats, test_size=_TEST_SHARE, random_state=seed or 0)
    elif repeats is not None:
        raise ValueError("repeats and cv both set the splits. Pass only one of them.")
    splits = CrossFit(cv).plan(labels.y, labels.groups).splits
    splits = [split for split in splits if all(rarer_count(labels.y[rows]) for rows in split)]
    if len(splits) < 2:
        raise ValueError(
            f"A test needs two splits with both classes on each side; there are {len(splits)}. "
            "Pass more rows, more groups or more splits."
        )
    sources = benchmark.sources
    runs = [
        benchmark.run(train, {s.name: s.readings.take(test) for s in sources}, labels.y[test])
        for train, test in splits
    ]
    scores = pd.DataFrame([run[measure] for run in runs])
    overlap = float(np.mean([len(test) / len(train) for train, test in splits]))
    tests = paired_tests(scores.drop(columns=against).sub(scores[against], axis=0), overlap)
    means = pd.concat(runs).groupby("method", sort=False).mean()
    return means.join(tests).fillna({"difference": 0.0, "stderr": 0.0})


def paired_tests(differences: pd.DataFrame, overlap: float) -> pd.DataFrame:
    """Run the corrected resampled t-test on each column of `differences`.

    It has a row for each split. `overlap` is the ratio of test rows to training rows.
    """
    splits, mean = len(differences), differences.mean()
    stderr = np.sqrt((1 / splits + overlap) * differences.var())
    p = 2 * scipy.special.stdtr(splits - 1, -mean.abs().to_numpy() / np.maximum(stderr, 1e-12))
    columns = {"difference": mean, "stderr": stderr, "p_value": p, "p_holm": _holm(np.asarray(p))}
    return pd.DataFrame(columns, dtype=float)


def _holm(p: Floats) -> Floats:
    order = np.argsort(p)
    adjusted = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)]
