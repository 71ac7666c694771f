import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import load_wine
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, RandomForestClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import ShuffleSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from sensoradd import (
    Controller,
    Sensor,
    SensorWarning,
    fusion,
    logs,
    measures,
    rules,
    selection,
    split_sensors,
    worlds,
)
from sensoradd.baselines import Selective, compare, compare_repeated
from tests.planted import planted_logs
from tests.test_published_fusions import panel

MEASURES = ["pem", "average_qrecall", "average_hit_rate"]


def planted(rows=300, seed=0):
    """Sensors a and b have news, and c and d are noise. There are gaps and categories."""
    rng = np.random.default_rng(seed)
    y = pd.Series(rng.random(rows) < 0.4)
    X = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["a.level", "b", "c", "d"])
    X[["a.level", "b"]] += 1.5 * y.to_numpy()[:, None]
    X["a.kind"] = np.where(rng.random(rows) < 0.3 + 0.4 * y, "hot", "cold")
    return X.mask(rng.random(X.shape) < 0.05), y


X, Y = planted()
SPLIT = X, Y, *planted(seed=1)


@pytest.fixture(scope="module")
def table():
    return compare(*SPLIT)


def test_every_method_finds_the_planted_signal(table):
    assert " ".join(table.index) == (
        "best_single majority mean weighted bayes combiner merged selective gasen gasen_b "
        "gasen_pem greedy arbiter ds dv dvs cvm mmm mmc lvfd local combiner_before "
        "combiner_after controller"
    )
    assert list(table) == [*MEASURES, "acquired", "kept", "seconds"]
    assert (table["pem"] > 0.55).all()
    assert (table["acquired"] == 4).all()
    assert table["kept"][["best_single", "merged", "mean"]].tolist() == [1, 4, 4]


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("controller", {}),
        ("dvs", {"fusion": fusion.Dynamic(), "selection": selection.KeepAll()}),
        ("mean", {"fusion": fusion.Mean(), "selection": selection.KeepAll()}),
    ],
)
def test_a_row_is_what_a_controller_gives(table, method, options):
    rule = None if method == "controller" else rules.Never()
    result = Controller(Y, candidates=4, rule=rule, **options).run(split_sensors(X))
    expected = result.evaluate(*SPLIT[2:])[MEASURES].tolist()
    assert table.loc[method, [*MEASURES, "kept"]].tolist() == pytest.approx(
        [*expected, len(result.sensors)]
    )


def test_merged_is_one_model_of_every_column_once():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = X @ [1, -1, 1] + rng.normal(size=200) > 0
    split, model = (X[:100], y[:100], X[100:], y[100:]), RidgeClassifier(alpha=100)
    table = compare(*split, sensors={"a": [0, 1], "b": [1, 2]}, methods=["merged"], model=model)
    scores = model.fit(*split[:2]).decision_function(X[100:])
    assert table.loc["merged", "pem"] == pytest.approx(measures.pem(y[100:], scores))


def test_the_seed_fixes_the_answer_and_rows_match_by_index(table):
    methods = ["gasen", "gasen_b", "gasen_pem"]
    X_test, y_test = SPLIT[2].iloc[::-1, ::-1].assign(extra=0), SPLIT[3].map(str)
    again = compare(X[::-1], Y.map(str), X_test, y_test, methods=methods, pos_label="True")
    pd.testing.assert_frame_equal(again[MEASURES], table.loc[methods, MEASURES])


def test_the_controller_follows_the_order_and_stops():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 3)), columns=list("abc"))
    y = np.arange(120) % 2
    X["c"] += 20 * y
    split = X[:80], y[:80], X[80:], y[80:]
    runs = [compare(*split, methods=["controller"], order=order) for order in (None, ["c"])]
    assert [run.loc["controller", "acquired"] for run in runs] == [3, 1]


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(criterion="entropy", min_samples_leaf=10),
        BaggingClassifier(n_estimators=2),
        AdaBoostClassifier(n_estimators=2),
        RandomForestClassifier(2, min_samples_leaf=10),
        KNeighborsClassifier(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_scikit_learns_models_serve_as_sensor_models(model):
    sensors = {"a": ["a.level", "a.kind"], "rest": ["b", "c", "d"]}
    table = compare(*SPLIT, sensors=sensors, model=model, methods=["mean", "merged", "controller"])
    assert (table["pem"] > 0.5).all()


@pytest.mark.parametrize(
    ("chooser", "expected"),
    [
        (Selective(), [0, 1, 1]),
        (Selective(size=1), [0, 1, 0]),
        (Selective(size=9), [1, 1, 1]),
        (Selective(least_mark=0.18), [0, 1, 1]),
        (Selective(least_mark=0.9), [0, 1, 0]),
        (Selective(weighted=True), [0, 0.5, 0.5]),
    ],
    ids=repr,
)
def test_selective_voting_on_four_rows(chooser, expected):
    # Alone they score -1, 0.5 and 0.5; the mean of the last two scores 1.
    votes = panel([0.9, 0.9, 0.1, 0.1], [0.1, 0.6, 0.5, 0.9], [0.6, 0.1, 0.9, 0.5])
    p = chooser.fit(votes, np.array([0, 0, 1, 1], dtype=bool)).predict(votes)
    assert p == pytest.approx(np.average(votes.probabilities, axis=1, weights=expected))


class Repeats:
    """A sensor's model that takes the reading for the probability."""

    def fit(self, X, y):
        pass

    def predict_proba(self, X):
        return np.column_stack([1 - X[:, 0], X[:, 0]])


def chosen(methods, y, *probabilities):
    """Compare methods on sensors that say `probabilities`, and test them on the same rows."""
    X = np.column_stack(probabilities)
    return compare(X, y, X, y, methods=methods, model=Repeats())


def test_the_searches_drop_harmful_sensors():
    rng = np.random.default_rng(0)
    y, signs = rng.random(400) < 0.5, np.array([1, -1] * 6)
    p = 1 / (1 + np.exp(rng.normal(size=(12, 400)) - np.outer(signs, y - 0.5)))
    table = chosen(["greedy", "gasen", "gasen_b", "gasen_pem"], y, *p)
    assert table["kept"].between(4, 6).all()
    assert (table["pem"] > measures.pem(y, p[signs > 0].mean(axis=0)) - 0.07).all()


def test_cvm_goes_by_accuracy_and_not_by_ranking():
    ranks_well, accurate = [0.1, 0.2, 0.3, 0.4], [0.1, 0.45, 0.4, 0.9]  # Right on 2 rows, and on 3.
    table = chosen(["cvm", "best_single"], [0, 0, 1, 1] * 5, ranks_well * 5, accurate * 5)
    assert table["pem"].tolist() == [0.5, 1]


def test_lvfd_finds_the_smallest_set_that_is_as_accurate_and_as_diverse():
    # Each of three sensors errs on a row of its own, more surely than another is right. So it takes
    # all three to get every row right, and their copies add nothing.
    y = np.array([1, 1, 1, 0, 0, 0], dtype=bool)
    votes = np.tile(np.where(y, 0.8, 0.2) - 0.7 * np.eye(3, 6), 5)
    table = chosen(["lvfd"], np.tile(y, 5), *votes, *votes)
    assert table.loc["lvfd", ["kept", "pem"]].tolist() == [3, 1]


def test_selective_voting_also_runs_in_a_controller():
    controller = Controller(Y, fusion=Selective(size=1))
    controller.step(Sensor("noise", X["c"]))
    assert controller.step(Sensor("signal", X["b"])).pem > 0.6


def test_repeats_tell_a_real_difference_from_none():
    methods = {"one": "best_single", "two": Selective(size=2), "product": "bayes"}
    table = compare_repeated(X, Y, repeats=10, methods=methods, against="two")
    assert table.loc["one", "difference"] == pytest.approx(table.pem["one"] - table.pem["two"])
    assert table.loc["one", "p_holm"] < 0.05 < table.loc["product", "p_holm"]
    assert np.isnan(table.loc["two", "p_holm"])


def test_folds_give_the_means_of_compare_and_corrected_paired_tests():
    splits = [(np.delete(np.arange(300), test), test) for test in np.split(np.arange(300), 3)]
    options = {"methods": ["mean", "best_single", "bayes"]}
    runs = [compare(X.iloc[a], Y[a], X.iloc[b], Y[b], **options)["pem"] for a, b in splits]
    table, scores = compare_repeated(X, Y, cv=splits, against="mean", **options), np.array(runs)
    assert table["pem"].tolist() == pytest.approx(scores.mean(axis=0))
    # Nadeau and Bengio multiply the variance by 1/3 + 100/200, where the plain test has 1/3.
    t = stats.ttest_rel(scores[:, 1:], scores[:, [0, 0]]).statistic / np.sqrt(2.5)
    p = 2 * stats.t.sf(np.abs(t), 2)
    assert table["p_value"][1:].tolist() == pytest.approx(p)
    assert sorted(table["p_holm"][1:]) == pytest.approx([2 * min(p), max(2 * min(p), max(p))])


def test_the_manual_maps_every_method(table):
    page = (Path(__file__).parents[1] / "docs" / "methods.md").read_text()
    listed = page[page.index("## Every method") : page.index("## Selective voting")]
    assert set(table.index) <= set(re.findall(r'"(\w+)"', listed))


def test_repeats_hold_out_whole_groups():
    groups = np.arange(400) // 5
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(80, 1))[groups], (rng.random(80) < 0.5)[groups]
    options = {"methods": ["mean"], "against": "mean", "model": KNeighborsClassifier(1)}
    assert compare_repeated(X, y, cv=ShuffleSplit(2, random_state=0), **options).pem["mean"] > 0.9
    assert compare_repeated(X, y, repeats=2, groups=groups, **options).loc["mean", "pem"] < 0.3


def drifting(seed, signal=0):
    """Labels that come in runs, and three sensors that wander."""
    rng = np.random.default_rng(seed)
    y = pd.Series(np.repeat(rng.random(30) < 0.5, 20))
    return pd.DataFrame(rng.normal(size=(600, 3)).cumsum(axis=0)).add(signal * y, axis=0), y


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_no_test_row_has_a_copy_among_the_training_rows(jitter):
    rng = np.random.default_rng(0)
    origin = rng.permutation(np.repeat(np.arange(100), 5))
    X = pd.DataFrame(rng.normal(size=(100, 8))[origin] + jitter * rng.normal(size=(500, 8)))
    y = (rng.random(100) < 0.5)[origin]
    with pytest.warns(SensorWarning, match="repeated_rows"):
        draw = worlds.from_table(X, y).draw()
    assert not set(origin[draw.X.index]) & set(origin[draw.X_test.index])
    options = {"methods": ["mean"], "against": "mean", "model": KNeighborsClassifier(1)}
    with pytest.warns(SensorWarning, match="repeated_rows"):
        assert compare_repeated(X, y, repeats=3, **options).pem["mean"] < 0.3


def test_one_dated_failure_cannot_be_told_from_drift():
    X = drifting(0)[0].set_axis(pd.date_range("2025-03-01", periods=600, freq="h"))
    with pytest.raises(ValueError, match=r"order of time.*longer record"):
        compare_repeated(X, pd.Series(np.arange(600) >= 420, X.index), repeats=3)


def test_a_table_that_is_sorted_by_class_is_split_at_random():
    X, y = load_wine(return_X_y=True, as_frame=True)
    assert compare_repeated(X, y == 1, repeats=3, methods=["mean"], against="mean").pem.min() > 0.95


@pytest.mark.parametrize("splits", [{"repeats": 3}, {"cv": 3}])
@pytest.mark.parametrize("shuffled", [False, True])
def test_repeats_tell_signal_from_drift_in_rows_in_order_of_time(shuffled, splits):
    def score(X, y):
        if shuffled:  # Only the index then tells the time.
            times = pd.date_range("2025-03-01", periods=len(y), freq="h")
            X, y = (each.set_axis(times).sample(frac=1, random_state=0) for each in (X, y))
        return compare_repeated(X, y, methods=["dv"], against="dv", **splits).pem["dv"]

    assert np.mean([score(*drifting(seed)) for seed in range(5)]) < 0.2
    assert score(*drifting(0, signal=100)) > 0.9


@pytest.mark.parametrize("splits", [{"repeats": 3}, {"cv": 3}])
@pytest.mark.parametrize("units", [1, 8])
def test_repeats_find_no_signal_in_overlapping_windows_of_noise(units, splits):
    log, events = planted_logs(units, shift=0)
    X = logs.windows(log, every=5, window=60, by="unit")
    options = {"methods": ["mean"], "against": "mean", "model": KNeighborsClassifier(1)}
    table = compare_repeated(X, logs.label(X, events, horizon=60), **splits, **options)
    assert table.loc["mean", "pem"] < 0.25


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: compare(*SPLIT, methods=["gassen"]), ValueError, "Did you mean 'gasen'"),
        (lambda: compare(*SPLIT, methods="mean"), TypeError, "must be a list"),
        (lambda: compare(*SPLIT, methods=[]), ValueError, "is empty"),
        (lambda: compare(*SPLIT, methods=[3]), TypeError, "Method '3'"),
        (lambda: compare(*SPLIT, order=["z"]), ValueError, "order names 'z'"),
        (lambda: compare(X, Y, X.drop(columns="b"), Y), ValueError, "X_test lacks the column 'b'"),
        (lambda: compare(X, Y, X.assign(b=np.inf), Y), ValueError, "X_test, sensor 'b'"),
        (lambda: compare(X, Y, X, Y & False), ValueError, "labels of X_test"),
        (lambda: compare(X, [0, 1], X, Y), ValueError, "X has 300 rows, but there are 2"),
        (lambda: compare(None, Y, X, Y), TypeError, "X must be a DataFrame"),
        (lambda: compare(*[np.eye(2, 1001), [0, 1]] * 2), ValueError, "limit for the method"),
        (lambda: compare_repeated(X, Y, methods=["mean"]), ValueError, "against must be"),
        (lambda: compare_repeated(X, Y, measure="auc"), ValueError, "measure must be"),
        (lambda: compare_repeated(X, Y, repeats=1), ValueError, "at least 2"),
        (lambda: compare_repeated(X, Y, repeats=5, cv=5), ValueError, "only one of them"),
        (lambda: compare_repeated(X, Y, groups=Y), ValueError, "needs two splits"),
        (lambda: Selective(size=3, least_mark=0.2), ValueError, "only one of them"),
        (lambda: Selective(size=0), ValueError, "at least 1"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
