"""Several classes and quantities, from the labels to the saved model, on planted truth."""

import json
import pickle
from decimal import Decimal
from enum import Enum

import numpy as np
import pandas as pd
import pytest
from river import linear_model, naive_bayes, preprocessing, tree
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold
from sklearn.svm import LinearSVC

from sensoradd import (
    Controller,
    LiveController,
    Sensor,
    SensorRegressor,
    SensorSelector,
    baselines,
    fusion,
    load_model,
    models,
    prior_order,
    report,
    rules,
    selection,
    simulate,
    split_sensors,
    worlds,
)
from sensoradd.validation import CrossFit, Holdout, Prequential
from tests.planted import codes, own_scores, planted_target, run_all

TASKS = ["multiclass", "regression"]
WORDS = ["a", "b", "c"] * 10
NUMBERS = np.arange(30) / 7
each_task = pytest.mark.parametrize("task", TASKS)


def on_new_rows(result, task):
    frame, y = planted_target(task, 2000, seed=1)
    score = metrics.r2_score if task == "regression" else metrics.accuracy_score
    return score(y, result.model.predict(frame))


@pytest.fixture(scope="module", params=TASKS)
def finished(request):
    frame, y = planted_target(request.param, 400)
    return request.param, frame, y, run_all(frame, y)


def test_one_set_serves_the_whole_target_and_the_estimate_holds(finished):
    task, _, _, result = finished
    assert (result.sensors, result.warnings) == (("a", "b"), ())
    assert result.measure == {"multiclass": "brier_skill", "regression": "r2"}[task]
    assert on_new_rows(result, task) > 0.85
    fresh = result.evaluate(*planted_target(task, 5000, seed=1))
    assert result.estimate.low < fresh["value"] == fresh[result.measure] < result.estimate.high
    assert result.history["pem"].iloc[-1] > result.history["pem"].iloc[0] > 0.3
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["sensors"] == ["a", "b"]


def test_a_model_is_the_same_saved_or_pickled_and_abstains_to_the_baseline(finished, tmp_path):
    task, frame, y, result = finished
    result.model.save(tmp_path / "model")
    rows = frame.head(50).mask(np.random.default_rng(0).random((50, 3)) < 0.3)
    for twin in load_model(tmp_path / "model"), pickle.loads(pickle.dumps(result)).model:
        assert twin.classes == result.model.classes
        np.testing.assert_array_equal(twin.predict(rows), result.model.predict(rows))
    if task == "regression":
        assert result.model.predict(rows * np.nan)[0] == pytest.approx(y.mean())
    else:
        shares = y.value_counts(normalize=True).to_dict()
        assert result.model.predict_proba_one({}) == pytest.approx(shares)


def test_the_report_shows_how_the_set_errs(finished, tmp_path):
    task, *_, result = finished
    report.save(result, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert ("Taken for <bdi>leaky" in page) == (task == "multiclass")
    assert ("Predicted against true" in page) == (task == "regression")
    assert "Why this set?" in page
    assert "positive" not in page


def test_classes_come_back_as_they_went_in_with_a_row_each():
    frame, y = planted_target("multiclass")
    y = y.astype(pd.CategoricalDtype(["worn", "leaky", "fine", "unused"], ordered=True))
    result = run_all(frame, y, fusion=fusion.Mean(), selection=selection.KeepAll())
    p = result.model.predict_proba(frame)
    assert result.model.classes == ("worn", "leaky", "fine") == tuple(result.per_class.index)
    np.testing.assert_allclose(p.sum(axis=1), 1)
    assert result.model.predict(frame).tolist() == [
        result.model.classes[k] for k in p.argmax(axis=1)
    ]
    assert result.per_class["rows"].to_dict() == y.astype(str).value_counts().to_dict()
    assert result.per_class["pem"].mean() == pytest.approx(result.history["pem"].iloc[-1])
    recall = np.average(result.per_class["recall"], weights=result.per_class["rows"])
    assert recall == pytest.approx(result.history["accuracy"].iloc[-1])


@pytest.mark.parametrize(
    "labels",
    [
        (False, True),
        (0, 1),
        (1, 0),
        (0.0, 1.0),
        (-1, 1),
        ("ok", "worn"),
        (pd.Timestamp("2025-03-01"), pd.Timestamp("2025-04-01")),
    ],
    ids=str,
)
def test_binary_labels_come_back_too_also_from_a_file(labels, tmp_path):
    frame, y = planted_target("binary")
    own = y.map(dict(zip((False, True), labels, strict=True)))
    result = run_all(frame, own, pos_label=labels[1], fusion=fusion.Stack())
    assert result.per_class["rows"].tolist() == [(~y).sum(), y.sum()]
    result.model.save(tmp_path / "model")
    rows = {"a": [-3, 3], "b": [-3, 3], "noise": [0, 0]}
    for model in (result.model, load_model(tmp_path / "model")):
        assert repr(pd.Series(model.predict(rows)).tolist()) == repr(list(labels))


def test_a_databases_decimals_are_numbers(tmp_path):
    frame, y = planted_target("regression")
    halves, weights = (2 * y).round() / 2, 1.0 + y.index % 3
    plain = Controller(halves, weights=weights).step(Sensor("a", frame["a"]))
    options = {"weights": weights.map(Decimal), "journal": tmp_path / "journal"}
    with Controller(halves.map(Decimal), **options) as controller:
        assert controller.step(Sensor("a", frame["a"])) == plain
    with Controller.resume(tmp_path / "journal") as controller:
        assert controller.result().score == plain.score


def test_classes_that_are_dates_can_be_continued():
    days = np.array(["2025-03-01", "2025-03-02", "2025-03-03"] * 10, "datetime64[ns]")
    controller = Controller(days)
    controller.extend(days[:6])
    assert controller.step(Sensor("a", np.arange(36) % 3)).rows == 36


def test_labels_that_a_file_cannot_hold_are_refused_and_not_changed(tmp_path):
    frame, y = planted_target("binary")
    state = Enum("State", "fine worn")
    own = y.map({False: state.fine, True: state.worn})
    model = run_all(frame, own, pos_label=state.worn, fusion=fusion.Stack()).model
    assert model.predict({"a": [3], "b": [3], "noise": [0]})[0] is state.worn
    with pytest.raises(TypeError, match=r"labels .*State\.worn.*pickle"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("y", "task", "measure"),
    [
        ([0, 1] * 15, None, "pem"),
        (WORDS, None, "brier_skill"),
        (pd.Categorical([1, 2, 3] * 10), None, "brier_skill"),
        (NUMBERS, None, "r2"),
        ([1, 2, 3] * 10, "multiclass", "brier_skill"),
        ([1, 2, 3] * 10, "regression", "r2"),
        ([0, 1] * 15, "regression", "r2"),
    ],
)
def test_the_task_follows_from_the_labels_unless_named(y, task, measure):
    assert Controller(y, task=task).result().measure == measure


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1.0, 2.0, 3.0] * 10, {}, "task='multiclass' or task='regression'"),
        (WORDS, {"task": "classes"}, "task must be"),
        ([*WORDS, "C"], {}, "class 'C' has under 5 rows"),
        ([*WORDS, None], {}, "missing at position 30"),
        ([*NUMBERS, np.nan], {}, "missing at position 30"),
        ([*NUMBERS, np.inf], {}, "infinite.* position 30"),
        ([1, 2, np.inf] * 10, {"task": "multiclass"}, "infinite"),
        ([2.5] * 30, {"task": "regression"}, "constant"),
        (["a"] * 30, {"task": "multiclass"}, "y is constant"),
        (WORDS, {"task": "regression"}, "must hold numbers, but has 'a'"),
        (list(map(str, range(101))) * 5, {}, "101 classes.*limit is 100"),
        (WORDS, {"groups": [0, 1, 2, 0, 2, 1] * 5}, "One group holds all the rows of class 'a'"),
        (WORDS, {"task": "multiclass", "pos_label": "a"}, "pos_label is for binary"),
        (WORDS, {"measure": "r2"}, "brier_skill"),
        (NUMBERS, {"measure": "average_qrecall"}, "r2"),
        (NUMBERS, {"measure": metrics.mean_absolute_error}, "Negate it"),
        (WORDS, {"fusion": fusion.Bayes()}, "Bayes fuses binary labels only"),
        (WORDS, {"model": LinearRegression()}, "cannot serve task='multiclass'"),
        (WORDS, {"model": linear_model.LogisticRegression()}, "cannot serve"),
        (NUMBERS, {"model": models.GaussianNB()}, "cannot serve task='regression'"),
        (NUMBERS, {"fusion": fusion.Joint(LogisticRegression())}, "cannot serve"),
    ],
)
def test_what_cannot_work_is_refused_before_any_sensor(y, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Controller(y, **options)


def test_a_sensor_that_cannot_serve_is_not_bought():
    for sensor in (
        Sensor.from_probabilities("a", pytest.fail),
        Sensor("a", pytest.fail, model=LinearSVC()),
    ):
        with pytest.raises((TypeError, ValueError), match=r"Sensor 'a'.*task='regression'"):
            Controller(NUMBERS).step(sensor)


def test_the_binary_tools_say_that_they_are(finished):
    _, frame, y, result = finished
    for call in (
        lambda: baselines.compare(frame, y, frame, y),
        lambda: baselines.explain(result),
        lambda: report.plot_qrecall(result),
        lambda: LiveController({"a": ["a"]}).learn_one({"a": 1}, y[0]),
    ):
        with pytest.raises(ValueError, match="binary"):
            call()


@each_task
@pytest.mark.parametrize(
    "options",
    [
        {"validation": Prequential()},
        {"validation": Prequential(warmup=0, delay=5), "fusion": fusion.Stack()},
        {"validation": Holdout(0.4)},
        {"validation": CrossFit(KFold(3)), "selection": selection.Prefix()},
        {"groups": np.arange(300) // 10, "measure": "pem"},
        {"fusion": fusion.Joint(max_columns=2)},
    ],
    ids=str,
)
def test_every_validation_and_selection_finds_both_sensors(task, options):
    result = run_all(*planted_target(task), **options)
    assert {"a", "b"} <= set(result.sensors)
    assert on_new_rows(result, task) > 0.8


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("multiclass", {"model": LogisticRegression()}),
        ("multiclass", {"model": LinearSVC()}),
        ("multiclass", {"model": naive_bayes.GaussianNB(), "validation": Prequential()}),
        ("multiclass", {"model": tree.HoeffdingTreeClassifier()}),
        ("multiclass", {"fusion": fusion.Joint(HistGradientBoostingClassifier(max_iter=3))}),
        ("regression", {"model": LinearRegression()}),
        ("regression", {"fusion": fusion.Joint(LinearRegression())}),
        (
            "regression",
            {
                "model": preprocessing.StandardScaler()
                | linear_model.LinearRegression(intercept_lr=0.1)
            },
        ),
    ],
    ids=lambda value: str(value)[:50],
)
def test_outside_models_serve(task, options):
    frame, y = planted_target(task)
    result = run_all(frame.mask(np.random.default_rng(0).random(frame.shape) < 0.02), y, **options)
    assert on_new_rows(result, task) > 0.75


def test_the_default_model_learns_by_row_what_it_would_by_batch():
    frame, y = planted_target("regression", 130)
    by_row = own_scores(frame, y, validation=Prequential(warmup=64))
    by_batch = own_scores(frame[:70], y[:70], validation=Holdout(6))
    assert by_row[64] == pytest.approx(by_batch[64])
    assert by_row[65] != pytest.approx(by_batch[65])  # It has learned row 64 by then.
    changed = own_scores(frame, y.mask(y.index >= 100, 50.5), validation=Prequential(warmup=64))
    np.testing.assert_allclose(changed.loc[:100], by_row.loc[:100])


@each_task
@pytest.mark.parametrize("seed", range(3))
def test_noise_is_no_signal(task, seed):
    _, y = planted_target(task, 200, seed)
    frame = pd.DataFrame(np.random.default_rng([1, seed]).normal(size=(200, 5))).add_prefix("s")
    assert run_all(frame, y).verdict == "do_not_buy"


def test_slow_noise_beside_a_slow_target_is_no_signal():
    walks = np.random.default_rng(0).normal(size=(600, 4)).cumsum(axis=0)
    result = run_all(pd.DataFrame(walks[:, 1:]).add_prefix("s"), walks[:, 0])
    assert {"no_signal", "short_record"} <= codes(result)


def test_a_table_sorted_by_its_quantity_is_still_learned():
    frame, y = planted_target("regression")
    assert run_all(frame.loc[y.sort_values().index], y.sort_values()).score > 0.85


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (-1e6, 1e12)])
def test_the_targets_units_change_no_decision(scale, offset):
    frame, y = planted_target("regression")
    plain, other = (Controller(own).run(split_sensors(frame)) for own in (y, scale * y + offset))
    assert (other.sensors, other.reason) == (plain.sensors, plain.reason)
    assert other.score == pytest.approx(plain.score, abs=0.005)


def test_a_few_gross_errors_are_named_and_wreck_nothing():
    frame, y = planted_target("regression", 400)
    result = run_all(frame, y.mask(y.index.isin([5, 150, 300]), -99999))
    assert (result.sensors, codes(result)) == (("a", "b"), {"gross_errors"})
    assert on_new_rows(result, "regression") > 0.9
    assert result.verdict == "check"


def test_real_peaks_keep_their_sensor_on_the_scale_that_the_warning_advises():
    frame, _ = planted_target("regression", 400)
    y = np.where(frame["a"] > 1.8, 100, 0) + frame["b"]
    assert "np.arcsinh(y)" in str(run_all(frame, y, fusion=fusion.Stack()).warnings)
    result = run_all(frame, np.arcsinh(y))
    assert ("a" in result.sensors, result.verdict) == (True, "keep")


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1.5] * 9, {}, "y is constant"),
        (pd.to_timedelta(range(9), "h"), {"task": "regression"}, "has times or durations"),
        (np.arange(9) / 2, {"weights": np.arange(9) == 3}, "all have the same y"),
    ],
)
def test_a_target_that_cannot_serve_is_called_what_it_is(y, options, message):
    with pytest.raises(ValueError, match=message):
        Controller(y, **options)


def test_a_target_of_mostly_zeros_has_no_gross_errors():
    frame, y = planted_target("regression", 400)
    assert "gross_errors" not in codes(
        run_all(frame, (y - y.quantile(0.94)).clip(0), fusion=fusion.Stack())
    )


@each_task
def test_faulty_tables_are_warned_of(task):
    frame, y = planted_target(task)
    rank = y.rank(method="dense")
    options = {"fusion": fusion.Stack()}
    assert "label_leak" in codes(run_all(frame.assign(leak=rank), y, **options))
    assert "telling_gaps" in codes(run_all(frame.mask(rank > rank.median()), y, **options))
    twice = (pd.concat([part, part], ignore_index=True) for part in (frame, y))
    assert "repeated_rows" in codes(run_all(*twice, **options))


@each_task
def test_an_order_is_learned_that_puts_a_copy_late(task):
    frame, y = planted_target(task)
    frame = frame.assign(twin=frame["a"] + 0.01 * frame["noise"])
    assert {name.replace("twin", "a") for name in prior_order(frame, y)[:2]} == {"a", "b"}
    for options in {}, {"fusion": fusion.Stack()}:
        estimator = (SensorRegressor if task == "regression" else SensorSelector)(**options).fit(
            frame, y
        )
        assert estimator.transform(frame).shape == (300, 2)
        assert estimator.score(frame, y) > 0.85


def test_a_pilot_may_hold_a_small_class_if_the_task_is_named():
    frame, y = planted_target("multiclass", 100)
    y[0] = "rare"
    assert set(prior_order(frame, y, task="multiclass")[:2]) == {"a", "b"}
    with pytest.raises(ValueError, match="'rare' has under 5 rows"):
        SensorSelector().fit(frame, y)


@each_task
def test_a_journal_resumes_when_more_labels_come_and_refuses_others(task, tmp_path):
    frame, y = planted_target(task, 100)
    first = y[y != "fine"] if task == "multiclass" else y[:60]  # The classes' codes then move.
    options = {"task": task, "fusion": fusion.Stack(), "journal": tmp_path / "journal"}
    with Controller(first, **options) as controller:
        controller.step(Sensor("a", lambda: frame["a"]))
    with Controller(y, **options) as controller:
        assert controller.step(Sensor("a", pytest.fail)).coverage == 1
    with pytest.raises(ValueError, match="labels differ"):
        Controller(y[::-1].set_axis(y.index), **options)


@each_task
def test_rules_are_simulated_on_ones_own_table(task):
    world = worlds.from_table(*planted_target(task, 400))
    rivals = {"one": rules.Budget(sensors=1), "two": rules.Budget(sensors=2)}
    runs = (
        simulate({"own": world}, rivals, replicates=2, fusion=fusion.Stack()).summary().loc["own"]
    )
    assert runs.loc["two", "pem"] > max(runs.loc["one", "pem"] + 0.1, 0.8)


def stacked_r2(X, y, rows, sensors):
    """Return `Stack`'s R² on the later rows, with every sensor, having learned the first."""
    parts = {"fusion": fusion.Stack(), "rule": rules.Never(), "selection": selection.KeepAll()}
    controller = Controller(y[:rows], **parts)
    model = controller.run(Sensor(name, X[:rows, own]) for name, own in sensors.items()).model
    predicted = model.predict({name: X[rows:, own] for name, own in sensors.items()})
    return metrics.r2_score(y[rows:], predicted)


def test_a_wide_sensor_does_not_overfit_a_quantity():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1300, 100))
    y = X.sum(axis=1) / 10 + 0.7 * rng.normal(size=1300)
    assert stacked_r2(X, y, 300, {"wide": slice(None)}) > 0.42  # The truth itself gives 0.67.


def test_few_rows_do_not_overfit_the_weights_of_many_weak_sensors():
    scores = []
    for rng in map(np.random.default_rng, range(3)):
        y = rng.normal(size=1030)
        X = rng.normal(0.4 * y[:, None], size=(1030, 25))
        scores.append(stacked_r2(X, y, 30, {f"s{i}": i for i in range(25)}))
    assert np.mean(scores) > 0.33
