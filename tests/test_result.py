import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from sensoradd import Controller, Sensor, fusion, rules, split_sensors
from sensoradd.selection import KeepAll
from tests.planted import messy, planted, run_all

SHIFTS = {"pump.mean": 1, "pump.peak": 1, "noise": 0, "flow": 1.2}
NEW, TRUTH = planted(2000, seed=1, **SHIFTS)


@pytest.fixture(scope="module", params=[fusion.Mean(), fusion.Stack(), None], ids=str)
def result(request):
    return run_all(*planted(700, **SHIFTS), fusion=request.param)


def test_the_model_ranks_new_rows_from_the_kept_columns_alone(result):
    p = result.model.predict_proba(NEW.drop(columns="noise"))
    assert result.sensors == ("pump", "flow")
    assert p.shape == (2000, 2)
    assert_allclose(p.sum(axis=1), 1)
    assert p[:, 1].mean() == pytest.approx(0.4, abs=0.04)
    ideal = roc_auc_score(TRUTH, NEW @ pd.Series(SHIFTS))
    assert roc_auc_score(TRUTH, p[:, 1]) == pytest.approx(ideal, abs=0.02)


def test_every_form_of_readings_gives_the_same_probabilities(result):
    new, model = NEW[:5], result.model
    pump, expected = new[["pump.mean", "pump.peak"]], model.predict_proba(new)
    for readings in (
        new.iloc[:, ::-1].assign(note="ignored", noise=np.inf),
        {"pump": pump, "flow": new["flow"][::-1]},
        {"pump": pump.to_numpy(), "flow": list(new["flow"]), "other": None},
        new.to_dict("records"),
    ):
        assert_allclose(model.predict_proba(readings), expected)
    one = model.predict_proba_one(new.iloc[3].to_dict())
    assert [one[False], one[True]] == pytest.approx(expected[3])
    assert model.predict_proba(new[:0]).shape == (0, 2)


def test_a_row_without_readings_gets_the_share_of_positives(result):
    share = planted(700)[1].mean()
    assert result.model.predict_proba(NEW[:1] * np.nan)[0, 1] == pytest.approx(share)
    assert result.model.predict_proba_one({"flow": -2})[True] < share
    assert result.model.predict_proba_one({"flow": 3})[True] > share


def test_top_gives_the_best_rows_by_id(result):
    new = NEW[:50].set_axis([f"part {i}" for i in range(50)])
    p = pd.Series(result.model.predict_proba(new)[:, 1], new.index)
    assert result.model.top(new, 5).to_dict() == p.nlargest(5).to_dict()
    assert result.model.top(new, 99).is_monotonic_decreasing
    with pytest.raises(ValueError, match="quota"):
        result.model.top(new, 0)


def test_bad_new_readings_are_refused_by_name(result):
    for readings, message in [
        (NEW.drop(columns="pump.peak"), "'pump' needs the column 'pump.peak'"),
        (NEW.assign(flow=np.inf), "Sensor 'flow', column 'flow', row 0"),
        ({"flow": [1]}, "lack the kept sensor 'pump'"),
        ({"flow": [1], "pump": [1]}, "'pump' needs 2 columns"),
        ({"flow": [1, 2], "pump": [[1, 2]]}, "'flow' has 2 rows"),
        (NEW.to_numpy(), "must be a DataFrame"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            result.model.predict_proba(readings)


def test_evaluate_measures_the_model_on_new_rows(result):
    found = result.evaluate(NEW, TRUTH[::-1])
    auc = roc_auc_score(TRUTH, result.model.predict_proba(NEW)[:, 1])
    assert found["low"] < found["pem"] == pytest.approx(2 * auc - 1)
    assert found["value"] == found["pem"] < found["high"]


def test_the_history_and_frontier_agree_with_the_choice(result):
    history, frontier = result.history, result.frontier
    assert tuple(history["sensor"]) == result.acquired
    assert tuple(history["sensor"][history["kept"]]) == result.sensors
    assert_allclose(history["gain"].cumsum(), history["score"])
    chosen = frontier[frontier["chosen"]]
    assert (chosen["sensors"].item(), chosen["score"].item()) == (result.sensors, result.score)
    assert frontier["cost"].is_monotonic_increasing
    assert frontier["score"].is_monotonic_increasing
    auc = roc_auc_score(planted(700)[1], result.ranking.sort_index())
    assert result.score == pytest.approx(2 * auc - 1)


def test_to_dict_is_strict_json_under_the_same_names(result):
    data = result.to_dict()
    assert json.loads(json.dumps(data, allow_nan=False)) == data
    assert (data["sensors"], data["acquired"]) == (["pump", "flow"], ["pump", "noise", "flow"])
    assert (data["reason"], data["score"], data["warnings"]) == ("exhausted", result.score, [])
    assert data["estimate"]["low"] == result.estimate.low
    assert [row["pem"] for row in data["history"]] == list(result.history["pem"])
    assert [row["row"] for row in data["ranking"]] == list(result.ranking.index)
    assert len(data["frontier"]) == len(result.frontier)


def test_a_result_prints_short_and_pickles(result):
    text, twin = str(result), pickle.loads(pickle.dumps(result))
    assert len(text.splitlines()) < 10
    for part in ("pump, flow", "exhausted", f"{result.score:.3f}", f"{result.estimate.low:.3f}"):
        assert part in text
    assert repr(twin) == text
    assert_allclose(twin.model.predict_proba(NEW), result.model.predict_proba(NEW))


def tiny(name="s", ids=None, **options):
    sensor = Sensor.from_probabilities(name, [0.1, 0.6, 0.5, 0.9], **options)
    return Controller(pd.Series([0, 0, 1, 1], ids), fusion=fusion.Mean()).run([sensor])


@pytest.mark.parametrize(
    "ids",
    [
        pd.date_range("2024", periods=4, tz="UTC"),
        pd.period_range("2024", periods=4, freq="M"),
        pd.MultiIndex.from_product([["a", "b"], [1, 2]]),
        [0.5, np.nan, np.inf, 2],
        [2**70, 1, 2, 3],
    ],
)
def test_any_ids_and_numpy_settings_reach_json(ids):
    result = tiny(ids=ids, cost=np.int64(2), keep_cost=np.float32(1), required=np.True_)
    data = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert len({str(row["row"]) for row in data["ranking"]}) >= 3
    assert data["estimate"] is None
    assert {"code", "message"} == set(data["warnings"][0])


@pytest.mark.parametrize("ids", [np.arange(4) * 1e-12, pd.date_range("2024", periods=4, freq="us")])
def test_close_ids_stay_apart_in_json(ids):
    assert len({row["row"] for row in tiny(ids=ids).to_dict()["ranking"]}) == 4


def test_html_keeps_names_as_text():
    html = tiny("<script>")._repr_html_()
    assert "<table" in html
    assert "&lt;script&gt;" in html
    assert "<script>" not in html


def test_a_result_is_valid_before_any_step():
    frame, y = planted()
    result = Controller(y).result()
    assert (result.sensors, result.score, result.reason) == ((), 0, None)
    assert result.to_dict()["history"] == []
    assert_allclose(result.model.predict_proba(frame)[:, 1], y.mean())


@pytest.mark.parametrize("part", [fusion.Stack(), None], ids=str)
def test_later_steps_do_not_change_a_result_even_in_its_lazy_parts(part):
    frame, y = planted(200)
    a, b, noise = split_sensors(frame)
    going, halted = (Controller(y, fusion=part) for _ in range(2))
    for controller in (going, halted):
        controller.step(a)
    early = going.result()
    going.run([b, noise])
    assert early.to_dict() == halted.result().to_dict()
    assert_allclose(early.model.predict_proba(frame), halted.result().model.predict_proba(frame))


def test_editing_a_results_tables_does_not_reach_the_controller():
    frame, y = planted()
    controller = Controller(y)
    result = controller.run(split_sensors(frame))
    before = result.ranking.copy(), result.history.copy()
    result.ranking[:] = result.history["score"] = 0.0
    again = controller.result()
    assert again.ranking.equals(before[0])
    assert again.history.equals(before[1])


def keep_all(y, *sensors):
    return Controller(y, rule=rules.Never(), selection=KeepAll()).run(sensors).model


def test_unnamed_readings_are_called_after_their_sensor():
    frame, y = planted()
    values = frame.to_numpy()
    model = keep_all(y, Sensor("one", values[:, 0]), Sensor("two", values[:, 1:]))
    wide = frame.set_axis(["one", "two.0", "two.1"], axis=1)
    by_sensor = {"one": values[:, 0], "two": values[:, 1:]}
    assert_allclose(model.predict_proba(wide), model.predict_proba(by_sensor))


def test_sensors_that_share_a_column_name_are_not_mixed_up():
    frame, y = planted()
    parts = {name: pd.DataFrame({"level": frame[name]}) for name in "ab"}
    model = keep_all(y, *(Sensor(name, part) for name, part in parts.items()))
    assert_allclose(model.predict_proba(pd.concat(parts, axis=1)), model.predict_proba(parts))
    with pytest.raises(ValueError, match=r"needs the column 'a\.level'"):
        model.predict_proba(parts["a"])


def test_a_new_category_counts_as_missing():
    frame, y = messy()
    model = keep_all(y, *split_sensors(frame))
    new, missing, red = (
        model.predict_proba_one({"level": 1, "colour": colour})[True]
        for colour in ("mauve", None, "red")
    )
    assert new == pytest.approx(missing)
    assert red > missing


def test_ready_made_probabilities_pass_through_mean_and_are_checked():
    model = tiny().model
    assert_allclose(model.predict_proba({"s": [0, 0.3, 1]})[:, 1], [0, 0.3, 1])
    with pytest.raises(ValueError, match="not a probability"):
        model.predict_proba({"s": [3]})


def test_a_name_cannot_steer_the_terminal():
    y = np.arange(100) % 2
    result = Controller(y).run(
        [Sensor("heat\x1b[2J\nKeep", np.random.default_rng(0).normal(2 * y))]
    )
    for text in (str(result), repr(result)):
        assert r"heat\x1b[2J\nKeep" in text
