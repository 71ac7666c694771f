"""AdaptiveController on simulated fleets whose truth is known."""

import json
import pickle
from collections import deque
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from river import checks, evaluate, preprocessing
from sklearn.metrics import roc_auc_score

from sensoradd import AdaptiveController, SensorWarning, load_model, measures, report

PHISHING = {"form": ["empty_server_form_handler", "popup_window"], "site": "https"}
"""Sensors among the columns of the data set that river's checks use."""


def fleet(rows, shifts, sensors=8, seed=0, y=None):
    """Return normal sensors `s0`, `s1`..., the first of which move by `shifts` on positives."""
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.3 if y is None else y
    X = rng.normal(size=(rows, sensors))
    X[:, : len(shifts)] += y[:, None] * shifts
    return pd.DataFrame(X).add_prefix("s"), y


def play(X, y, delay=0, controller=None, first=0, **settings):
    """Show the controller only what it wants. Return it, its probabilities and what it wanted."""
    controller = controller or AdaptiveController({name: name for name in X}, **settings)
    p, wanted, waiting = [], [], deque()
    for id, (row, label) in enumerate(zip(X.to_dict("records"), y.tolist(), strict=True), first):
        wanted.append(controller.wanted)
        p.append(controller.predict_proba_one({name: row[name] for name in wanted[-1]}, id)[True])
        waiting.append((id, label))
        if len(waiting) > delay:
            id, label = waiting.popleft()
            controller.learn_one({}, label, id)
    return controller, np.array(p), wanted


def codes(controller):
    return {warning.code for warning in controller.result().warnings}


def pem(y, scores):
    return 2 * roc_auc_score(y, scores) - 1


def check_with_river(model):
    """Run each of river's checks once. It would repeat them all with numpy's booleans."""
    for check in {c.__name__: c for c in reversed([*checks.yield_checks(model)])}.values():
        check(model.clone())


@pytest.fixture(scope="module")
def takeover():
    """At row 2,000 the signal moves from the first two of 12 sensors to the last two."""
    X, y = fleet(4_000, [1.3, 1.3], sensors=12)
    X.loc[2_000:] = X.loc[2_000:].to_numpy()[:, ::-1]
    return X, y, *play(X, y)


@pytest.mark.parametrize("seed", range(8))
def test_the_budget_caps_the_spending_at_every_row(seed):
    rng = np.random.default_rng(seed)
    X, y = fleet(400, [1, 1, 1, 1, 1], sensors=5, seed=seed)
    costs = dict(zip(X, rng.choice([0, 0.1, 0.7, 1, 3], 5).tolist(), strict=True))
    budget = [0.25, 0.3, 1 / 3, 0.5, 0.5, 0.77, 0.9, 1][seed]
    controller, _, wanted = play(X, y, delay=7 * (seed % 2), budget=budget, costs=costs)
    share = Fraction(1, 3) if seed == 2 else Fraction(str(budget))
    exact = {name: Fraction(str(cost)) for name, cost in costs.items()}
    spent = np.cumsum([sum(exact[name] for name in names) for names in wanted])
    assert (spent <= np.arange(1, 401) * share * sum(exact.values())).all()
    result = controller.result()
    assert result.spent == pytest.approx(float(spent[-1]))
    assert result.usage.readings.to_dict() == {n: sum(n in own for own in wanted) for n in X}
    assert result.sensors
    assert result.usage.share <= budget


def test_the_cap_holds_while_no_label_comes():
    X, y = fleet(300, [])
    wanted = play(X, y, delay=1_000, budget=0.25)[2]
    assert (np.cumsum([*map(len, wanted)]) <= 2 * np.arange(1, 301)).all()


@pytest.mark.parametrize("readings", ["distinct", "few", "alike"])
def test_a_row_without_an_id_is_charged_once_when_it_is_predicted(readings):
    """The labels pause, most of the rows that wait expire, and then labels come again."""
    X, y = fleet(700, [2], sensors=10)
    X = {"distinct": X, "few": X > 1, "alike": X * 0}[readings]
    controller, paid = AdaptiveController({n: n for n in X}, budget=0.3, max_pending=50), 0
    for row, (truth, label) in enumerate(zip(X.to_dict("records"), y, strict=True), 1):
        x = {name: truth[name] for name in controller.wanted}
        paid += len(x)
        assert paid <= 3 * row
        assert controller.predict_proba_one(x) == controller.predict_proba_one(dict(x))
        if not 200 < row < 500:
            controller.learn_one(x, label)
    assert (controller.result().usage.rows, controller.result().spent) == (700, paid)


@pytest.mark.parametrize("way", ["behind a scaler", "with an id at first", "with a look between"])
def test_a_row_is_charged_once_and_learned_however_it_is_asked_about(way, recwarn):
    X, y = fleet(400, [0, 0, 2], sensors=6)
    controller, paid = AdaptiveController({n: n for n in X}, budget=0.3), 0
    model = preprocessing.StandardScaler() | controller if "scaler" in way else controller
    for row, (truth, label) in enumerate(zip(X.to_dict("records"), y, strict=True)):
        x = {name: truth[name] for name in controller.wanted}
        paid += len(x)
        model.predict_proba_one(x, **({"id": row} if "an id" in way else {}))
        if "look" in way:
            assert set(controller.wanted) <= set(X)
            model.predict_one(x)
        model.learn_one(x, label)
    result = controller.result()
    assert (result.usage.rows, result.spent) == (400, paid)
    assert paid <= 0.3 * X.size
    assert "s2" in result.sensors
    assert not any("unknown_id" in str(warning.message) for warning in recwarn)


def test_behind_a_scaler_a_late_label_is_learned_with_its_own_readings():
    X, y = fleet(800, [2], sensors=2)
    model = preprocessing.StandardScaler() | AdaptiveController({n: n for n in X}, budget=1)
    rows = zip(X.to_dict("records"), y.tolist(), strict=True)
    with pytest.warns(SensorWarning, match="unknown_id.*scaler"):
        assert evaluate.progressive_val_score(rows, model, measures.PEM(), delay=20).get() > 0.6


def behind_a_scaler(X, y, delay):
    """Play without ids. Return the controller and its probabilities."""
    controller, p = AdaptiveController({name: name for name in X}), []
    model, rows = preprocessing.StandardScaler() | controller, X.to_dict("records")
    for row, x in enumerate(rows):
        p.append(model.predict_proba_one(x)[True])
        if row >= delay:
            model.learn_one(rows[row - delay], y[row - delay])
    return controller, p


@pytest.mark.parametrize("alpha", [1, 0.02], ids=["independent", "slow"])
def test_behind_a_scaler_late_labels_without_ids_claim_no_score(alpha, tmp_path):
    y = np.cumsum(np.random.default_rng(0).random(900) < 0.05) % 2 == 1
    X = fleet(900, [], sensors=3)[0].ewm(alpha=alpha).mean()
    X["s0"] += y * 2 * X["s0"].std()
    controller, p = behind_a_scaler(X, y, delay=50)
    assert pem(y[400:], p[400:]) > pem(y[400:], X["s0"][400:]) - 0.15
    controller.save(tmp_path / "run")
    controller = AdaptiveController.load(tmp_path / "run")
    assert "unknown_id" in codes(controller)
    result = controller.result()
    assert np.isnan([result.usage.pem, result.usage.last_label_pem]).all()
    assert f"PEM {result.score:.3f} on the latest rows\n" in str(result)


def test_behind_a_scaler_prompt_labels_keep_their_score_whatever_the_readings():
    y = np.cumsum(np.random.default_rng(0).random(600) < 0.05) % 2 == 1
    X = fleet(600, [1], sensors=2, y=y)[0]
    X["flag"], X["count"], X["spiky"] = 1.0 * (X.index % 100 == 99), X.index, X["s1"] ** -3
    controller, p = behind_a_scaler(X, y, delay=0)
    assert "unknown_id" not in codes(controller)
    assert controller.result().usage.pem == pytest.approx(pem(y, p), abs=0.02)


def test_behind_a_scaler_ids_keep_the_score_of_late_labels_true():
    y = np.cumsum(np.random.default_rng(0).random(600) < 0.05) % 2 == 1
    X, p = fleet(600, [1.2], sensors=2, y=y)[0], []
    controller, rows = AdaptiveController({n: n for n in X}, budget=1), X.to_dict("records")
    model = preprocessing.StandardScaler() | controller
    for id, x in enumerate(rows):
        p.append(model.predict_proba_one(x, id=id)[True])
        if id >= 50:
            model.learn_one(rows[id - 50], y[id - 50], id=id - 50)
    assert controller.result().usage.pem == pytest.approx(pem(y[:550], p[:550]))


def test_a_frozen_reading_without_labels_is_not_taken_for_one_row_for_ever():
    controller = AdaptiveController({"a": "a"}, budget=1)
    for _ in range(100):
        controller.predict_proba_one(dict.fromkeys(controller.wanted, 21.5))
    assert controller.result().usage.rows >= 97


def test_late_labels_teach_the_same_without_ids_across_a_restart(tmp_path):
    X, y = fleet(400, [2, 1], sensors=4)
    X["s1"] = np.where(X["s1"] > 0.5, "high", "low")
    named, expected, _ = play(X, y, delay=7)
    controller, read, found = AdaptiveController({name: name for name in X}), [], []
    for row, truth in enumerate(X.to_dict("records")):
        if row == 250:
            controller.save(tmp_path / "run")
            controller = AdaptiveController.load(tmp_path / "run")
        read.append({name: truth[name] for name in controller.wanted})
        found.append(controller.predict_proba_one(read[-1])[True])
        if row >= 7:
            controller.learn_one(dict(read[row - 7]), y[row - 7])
    assert found == expected.tolist()
    pd.testing.assert_series_equal(controller.result().ranking, named.result().ranking)


def test_it_spends_less_when_more_buys_nothing(takeover):
    wanted = takeover[-1]
    assert np.mean([*map(len, wanted[1_500:2_000])]) / 12 < 0.35  # The two useful ones cost 0.17.


def test_two_unused_sensors_take_over(takeover):
    X, y, controller, p, _ = takeover
    assert pem(y[3_500:], p[3_500:]) > pem(y[3_500:], (X["s10"] + X["s11"])[3_500:]) - 0.03
    assert {"s10", "s11"} <= set(controller.result().sensors)
    left = controller.history.query("sensor in ['s0', 's1']")
    assert set(left["reason"]) <= {"no_signal", "redundant"}
    assert left["end"].between(2_000, 4_000).all()


def test_the_result_measures_the_predictions_that_were_given(takeover, tmp_path):
    X, y, controller, p, _ = takeover
    result = controller.result()
    rows = np.arange(result.ranking.index.min(), 4_000)
    assert 1_800 < rows[0] < 2_500
    assert result.usage.pem == pytest.approx(pem(y[rows], p[rows]))
    assert result.usage.last_label_pem == pytest.approx(pem(y[rows], y[rows - 1]))
    assert result.score == pytest.approx(pem(y[result.ranking.index], result.ranking))
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["usage"]["rows"] == 4_000
    assert "by the last label alone" in str(result)
    result.model.save(tmp_path / "model")
    new, labels = fleet(1_000, [1.3, 1.3], sensors=12, seed=1)
    new = new.set_axis(X.columns[::-1], axis="columns")[list(result.sensors)]
    found = load_model(tmp_path / "model").predict_proba(new)[:, 1]
    assert pem(labels, found) > pem(labels, new["s10"] + new["s11"]) - 0.03


def test_the_timeline_and_the_page_show_each_spell(takeover, tmp_path):
    result = takeover[2].result()
    ax, history = report.plot_timeline(result, Figure().subplots()), result.history
    assert [bar.get_x() for bar in ax.patches] == history["start"].tolist()
    ends = [bar.get_x() + bar.get_width() for bar in ax.patches]
    assert ends == history["end"].fillna(4_000).tolist()
    report.save(result, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.count("Still in use") == len(result.sensors)
    assert f"{result.usage.last_label_pem:z.3f}" in page


@pytest.mark.parametrize(("reading", "delay"), [(np.nan, 0), (1.0, 0), (None, 300)])
def test_a_dead_sensor_is_replaced_within_200_rows(reading, delay):
    X, y = fleet(900, [2.5])
    X["s1"], X["s2"] = X["s0"] + X["s1"], X["s0"] + 0.3 * X["s2"]
    X.loc[700:, "s0"] = X.loc[600:, "s2"] = reading  # The best spare has died too.
    with pytest.warns(SensorWarning, match="dead_sensor.*'s0'"):
        controller = play(X, y, delay)[0]
    assert controller.history.query("sensor == 's0'")["reason"].iloc[-1] == "dead"
    assert {"s0", "s1", "s2"} & set(controller.result().sensors) == {"s1"}


def test_a_dead_sensor_that_comes_back_is_used_again():
    X, y = fleet(1_200, [2.5])
    X.loc[400:700, "s0"] = np.nan
    controller = play(X, y)[0]
    assert controller.history.query("sensor == 's0'")["reason"].tolist() == ["dead", None]
    assert "dead_sensor" not in codes(controller)


def test_a_frozen_sensor_of_few_levels_is_dead_too():
    X, y = fleet(800, [2.5, 1.5])
    X["s0"] = X["s0"].round().where(X.index < 600, 0)
    assert play(X, y)[0].history.query("sensor == 's0'")["reason"].tolist() == ["dead"]


def test_the_set_outlasts_a_quiet_stretch_with_an_outage():
    y = np.random.default_rng(51).random(5_000) < 0.3
    y[1_000:4_900] = False
    X, _ = fleet(5_000, [2, 1.2], seed=1, y=y)
    X.loc[4_200:4_300] = np.nan
    p = play(X, y, last_label=False)[1]
    assert pem(y[4_900:], p[4_900:]) > pem(y[4_900:], (2 * X["s0"] + 1.2 * X["s1"])[4_900:]) - 0.05


def test_a_far_better_sensor_takes_the_only_place():
    X, y = fleet(3_000, [2, 1.2])
    X.loc[:600, "s0"] = np.nan
    wanted = play(X, y, budget=0.17)[2]
    assert all("s1" in names for names in wanted[900:1_000])
    assert all("s0" in names for names in wanted[2_500:])


def test_rows_from_before_any_model_do_not_count_against_the_sensors():
    X, y = fleet(1_400, [2])
    controller = play(X[:1_000], y[:1_000], delay=1_000)[0]
    for id in range(1_000):
        controller.learn_one({}, y[id], id)
    play(X[1_000:1_050], y[1_000:1_050], controller=controller, first=1_000)
    assert controller.result().verdict == "undecided"
    play(X[1_050:], y[1_050:], controller=controller, first=1_050)
    assert controller.result().score == pytest.approx(pem(y, X["s0"]), abs=0.08)


def test_a_late_label_without_an_id_meets_its_own_prediction():
    y = np.cumsum(np.random.default_rng(0).random(2_000) < 0.03) % 2 == 1
    X, _ = fleet(2_000, [1.2], y=y)
    controller = AdaptiveController({name: name for name in X})
    rows = zip(X.to_dict("records"), y.tolist(), strict=True)
    metric = evaluate.progressive_val_score(rows, controller, measures.PEM(), delay=150)
    usage = controller.result().usage
    assert metric.get() > 0.4
    assert usage.pem == pytest.approx(metric.get(), abs=0.1)
    assert abs(usage.last_label_pem) < 0.3


def test_a_column_of_ids_does_not_stop_the_run():
    X, y = fleet(400, [2], sensors=2)
    controller = play(X.assign(s1=[f"lot {i}" for i in range(400)]), y, budget=1)[0]
    assert controller.result().sensors == ("s0",)
    assert "unseen_categories" in codes(controller)


def test_a_cheap_twin_displaces_a_sensor_that_costs_ten_times_as_much():
    X, y = fleet(3_300, [1.5], sensors=14)
    X["s1"] = (X["s0"] + 0.1 * X["s1"]).where(X.index >= 400)
    history = play(X, y, costs={"s0": 10})[0].history.set_index("sensor")
    assert history.loc[["s0"], "reason"].iloc[-1] in ("redundant", "too_dear")
    assert history.loc[["s1"], "kept"].iloc[-1]


def test_a_sensor_that_does_not_fit_whole_is_read_part_time():
    controller, _, wanted = play(*fleet(1_500, [1.5, 1.5], sensors=3))
    result = controller.result()
    assert result.sensors == ("s0", "s1")
    assert 0.2 < np.mean([result.usage.part_time in names for names in wanted[500:]]) < 0.6


def test_a_part_time_sensor_that_cancels_anothers_noise_is_put_to_use(tmp_path):
    X, y = fleet(2_000, [], sensors=3)
    X["s0"] = y + X["s1"] + 0.3 * X["s0"]
    controller, p, wanted = play(X, y)
    result, both = controller.result(), np.array(["s1" in names for names in wanted])
    assert result.usage.part_time == "s1"
    best = np.where(both, (X["s0"] - X["s1"] - 0.5) / 0.09, (X["s0"] - 0.5) / 1.09)
    assert pem(y[1_000:], p[1_000:]) > pem(y[1_000:], best[1_000:]) - 0.045
    result.model.save(tmp_path / "model")
    gappy = X[:20].assign(s1=np.nan)
    found = load_model(tmp_path / "model").predict_proba(gappy)
    np.testing.assert_array_equal(found, result.model.predict_proba(gappy))


def test_an_interaction_is_found():
    X, _ = fleet(1_500, [])
    y = (X["s0"] + 3 * X["s0"] * X["s5"] > 0).to_numpy()
    controller, p, _ = play(X, y)
    assert {"s0", "s5"} <= set(controller.result().sensors)
    assert pem(y[1_000:], p[1_000:]) > 0.8


def test_a_rule_that_is_far_from_linear_is_learned_and_saved(tmp_path):
    X, _ = fleet(1_500, [], sensors=2)
    y = (np.sin(3 * X.sum(axis=1)) + X.sum(axis=1) / 3 > 0).to_numpy()
    controller = play(X[:1_000], y[:1_000], budget=1)[0]
    controller.result().model.save(tmp_path / "model")
    found = load_model(tmp_path / "model").predict_proba(X[1_000:])[:, 1]
    assert pem(y[1_000:], found) > 0.8


@pytest.mark.parametrize(("seed", "sensors", "budget"), [(3, 2, 1), (5, 2, 1), (1, 8, 0.5)])
def test_a_sensor_that_tells_the_label_only_by_bands_is_kept(seed, sensors, budget):
    X, _ = fleet(1_500, [], sensors, seed)
    y = (((X["s0"] + 0.5 * (X["s1"] > 0)) % 2 < 1) & (X["s1"] > -1)).to_numpy()
    result = play(X[:1_000], y[:1_000], budget=budget)[0].result()
    assert {"s0", "s1"} <= set(result.sensors)
    assert pem(y[1_000:], result.model.predict_proba(X[1_000:])[:, 1]) > 0.95


@pytest.mark.parametrize("slow", [False, True])
def test_the_last_label_earns_no_credit_for_noise(slow):
    y = np.cumsum(np.random.default_rng(0).random(3_000) < 0.02) % 2 == 1
    X = fleet(3_000, [])[0]
    controller, p, _ = play(X.ewm(alpha=0.02).mean() if slow else X, y)
    result = controller.result()
    assert pem(y, p) > 0.9
    assert result.usage.last_label_pem > 0.9
    assert not abs(result.score) > 0.25  # It is NaN if no sensor was ever used.
    assert result.verdict == "do_not_buy"
    assert "serial_labels" in codes(controller)


def test_the_last_label_can_be_switched_off():
    y = np.cumsum(np.random.default_rng(0).random(1_200) < 0.1) % 2 == 1
    X = fleet(1_200, [1], sensors=4, y=y)[0]
    with_it, without = (play(X, y, last_label=flag)[1][500:] for flag in (True, False))
    assert pem(y[500:], with_it) > 0.85
    assert pem(y[500:], without) == pytest.approx(pem(y[500:], X["s0"][500:]), abs=0.06)


def test_categories_gaps_and_any_units_are_read():
    X, y = fleet(1_200, [0, 1.5, 1.5], sensors=10)
    rng = np.random.default_rng(0)
    X["s0"] = np.where(y & (rng.random(1_200) < 0.6), "worn", rng.choice([*"abc"], 1_200))
    X["s1"], X["s2"] = X["s1"] * 1e-30, X["s2"] + 1e9
    X.loc[700, "s2"] = 1e90
    controller, p, _ = play(X.mask(rng.random(X.shape) < 0.2), y)
    assert {"s0", "s1", "s2"} <= set(controller.result().sensors)
    assert pem(y[600:], p[600:]) > 0.8


def test_labels_in_any_order_teach_as_they_do_in_order():
    X, y = fleet(320, [1.5])

    def run(arrange):
        controller, rows = AdaptiveController({name: name for name in X}), X.to_dict("records")
        for block in np.arange(320).reshape(-1, 16).tolist():
            for id in block:
                controller.predict_proba_one(rows[id], id)
            for id in arrange(block):
                controller.learn_one({}, y[id], id)
        return controller.predict_proba_one(rows[0])

    assert run(reversed) == run(iter)


def test_lost_and_stray_labels_are_told_of_and_memory_is_bounded():
    X, y = fleet(300, [2], sensors=2)
    rows = list(zip(X.to_dict("records"), y.tolist(), strict=True))
    controller, sizes = AdaptiveController({"s0": "s0", "s1": "s1"}, max_pending=50), []
    for first in range(0, 8_400, 300):
        for id, (x, label) in enumerate(rows, first):
            controller.predict_proba_one(x, id)
            if id % 10:
                controller.learn_one({}, label, id)
        if first >= 6_000:
            sizes.append(len(pickle.dumps(controller)))
    assert max(sizes[4:]) < 1.03 * max(sizes[:4])
    with pytest.warns(SensorWarning, match="unknown_id"):
        controller.learn_one({}, True, "never predicted")
    assert {"unlabelled_rows", "unknown_id"} <= codes(controller)


def test_only_a_new_id_is_paid_for_and_unwanted_cells_are_not_read():
    X, y = fleet(250, [1.5])
    _, expected, _ = play(X, y)
    controller, found = AdaptiveController({name: name for name in X}), []
    for id, (x, label) in enumerate(zip(X.to_dict("records"), y, strict=True)):
        x |= dict.fromkeys(set(X) - set(controller.wanted), np.inf)
        peek = controller.predict_proba_one(x)
        assert peek == controller.predict_proba_one(x, id)
        controller.learn_one({}, label, id)
        found.append(peek[True])
    assert found == expected.tolist()
    controller.predict_proba_one({}, "retried")
    before = controller.wanted, controller.result().spent
    controller.predict_proba_one({}, "retried")
    assert (controller.wanted, controller.result().spent) == before


def test_a_refused_row_changes_nothing():
    controller = AdaptiveController({"a": "a"}, budget=1)
    controller.learn_one({"a": 1.0}, True)
    with pytest.raises(ValueError, match=r"Sensor 'a'.*'oops'"):
        controller.predict_proba_one({"a": "oops"}, id=1)
    assert controller.result().usage.rows == 1


@pytest.mark.parametrize("readings", [[np.nan], [1.0, np.nan, np.nan]], ids=["none", "one"])
def test_a_sensor_that_never_varies_is_named(readings):
    X, y = fleet(520, [2], sensors=4)
    with pytest.warns(SensorWarning, match="stuck_sensor.*'s3'"):
        play(X.assign(s3=np.resize(readings, 520)), y)


def test_a_sensor_dearer_than_the_budget_is_named_and_never_read():
    with pytest.warns(SensorWarning, match=r"unaffordable.*'s0'.*0\.77"):
        controller, _, wanted = play(*fleet(100, [2], sensors=4), costs={"s0": 10})
    assert not any("s0" in names for names in wanted)
    assert controller.result().acquired == ("s1", "s2", "s3")


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"budget": 0.3}, ValueError, r"pays for no sensor.*'a'.*at least 0\.334"),
        ({"budget": 0}, ValueError, "pays for no sensor"),
        ({"budget": 50}, ValueError, "a share of the cost.*at most 1"),
        ({"budget": "half"}, TypeError, "budget"),
        ({"costs": {"A": 2}}, ValueError, "Did you mean 'a'"),
        ({"costs": {"a": -1}}, ValueError, "'a'.*cost"),
        ({"last_label": "no"}, TypeError, "last_label"),
        ({"sensors": {}}, ValueError, "columns in all sensors"),
        ({"sensors": {str(i): range(500) for i in range(11)}}, ValueError, "at most 5,000"),
    ],
)
def test_bad_settings_are_refused(settings, error, message):
    with pytest.raises(error, match=message):
        AdaptiveController(**{"sensors": {name: name for name in "abc"}} | settings)


def test_a_result_is_valid_before_any_row(tmp_path):
    result = AdaptiveController({"a": "a", "b": "b"}).result()
    assert (result.verdict, result.sensors, result.spent) == ("undecided", (), 0)
    report.save(result, tmp_path / "page.html")
    assert "nan" not in str(result)
    assert not report.plot_timeline(result, Figure().subplots()).patches
    assert "No decision" in (tmp_path / "page.html").read_text()


def test_river_accepts_it():
    check_with_river(AdaptiveController(PHISHING, budget=0.8))
    X, y = fleet(600, [2])
    labels = np.where(y, "worn", "fine").tolist()
    controller = AdaptiveController({name: name for name in X}, pos_label="worn").clone()
    rows = zip(X.to_dict("records"), labels, strict=True)
    metric = evaluate.progressive_val_score(rows, controller, measures.PEM("worn"), delay=20)
    assert metric.get() > 0.65
    assert controller.result().usage.share <= 0.5
