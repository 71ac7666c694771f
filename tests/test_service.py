"""A model in service refuses other windows than its own, and follows a trend past its range."""

import numpy as np
import pandas as pd
import pytest

from sensoradd import (
    Controller,
    Sensor,
    SensorSelector,
    fusion,
    load_model,
    logs,
    selection,
    split_sensors,
)
from tests.fixtures.formats.make import HERE

RNG = np.random.default_rng(0)
TIMES = pd.date_range("2025-03-01", periods=300, freq="h")
Y = RNG.random(300) < 0.4
LOG = pd.DataFrame({"time": TIMES, "heat": RNG.normal(2 * Y), "hum": RNG.normal(Y)})
REFUSAL = "'heat' has a window of 3600, but the model learned from one of 10800"
PARTS = {"fusion": fusion.Stack(), "selection": selection.KeepAll()}


def windows(window):
    return logs.windows(LOG, every="1h", window=window, stats=["mean", "last"])


OWN, OTHER = windows("3h"), windows("1h")


@pytest.fixture(scope="module")
def result():
    return Controller(Y, **PARTS).run(split_sensors(OWN))


@pytest.mark.parametrize(
    "form",
    [
        lambda X: X,
        lambda X: X.tail(1),
        lambda X: X.reset_index(),
        lambda X: {sensor.name: sensor.data for sensor in split_sensors(X)},
        lambda X: {name: dict(X.filter(like=name).items()) for name in ("heat", "hum")},
    ],
)
def test_every_model_refuses_another_window(result, form, tmp_path):
    cascade = result.cascade()
    cascade.save(tmp_path / "model")
    for model in (result.model, cascade, load_model(tmp_path / "model")):
        assert len(model.predict(form(windows("180min")))) in (1, 300)
        with pytest.raises(ValueError, match=REFUSAL):
            model.predict(form(OTHER))


def test_evaluate_refuses_another_window(result):
    with pytest.raises(ValueError, match=REFUSAL):
        result.evaluate(OTHER, Y)


def test_a_single_row_of_another_window_is_refused(result):
    for method in (result.model.predict_proba_one, result.cascade().next_sensor):
        with pytest.raises(ValueError, match=REFUSAL):
            method(OTHER.iloc[-1])


def test_a_selector_refuses_another_window():
    selector = SensorSelector(order=["heat"], **PARTS).fit(OWN, Y)
    assert selector.score(OWN, Y) > 0.75
    with pytest.raises(ValueError, match=REFUSAL):
        selector.predict(OTHER)


def test_a_resumed_run_knows_the_window_of_what_it_bought(tmp_path):
    for read in (lambda: OWN["heat.last"], pytest.fail):
        with Controller(Y, journal=tmp_path / "journal", **PARTS) as controller:
            model = controller.run([Sensor("heat", read)]).model
        with pytest.raises(ValueError, match=REFUSAL):
            model.predict(OTHER)


def test_a_joined_table_takes_its_window_from_the_labels():
    y = logs.label(OWN, pd.DataFrame({"time": TIMES[10::20]}), horizon="4h")
    joined = OWN.join(pd.Series(np.arange(300.0), OWN.index, name="age"))
    model = Controller(y, **PARTS).run(split_sensors(joined)).model
    assert len(model.predict(OWN.assign(age=1.0))) == 300
    with pytest.raises(ValueError, match=REFUSAL):
        model.predict(OTHER.assign(age=1.0))


def test_rows_of_an_unknown_window_are_taken(result):
    rows = OWN.to_dict("records")
    np.testing.assert_array_equal(result.model.predict(rows), result.model.predict(OWN))


def test_each_sensor_keeps_its_own_window():
    readings = {"heat": OWN["heat.last"], "hum": OTHER["hum.last"]}
    model = Controller(Y, **PARTS).run(Sensor(*item) for item in readings.items()).model
    assert (model.predict(readings) == Y).mean() > 0.8
    with pytest.raises(ValueError, match="'hum' has a window of 10800"):
        model.predict(OWN)


@pytest.mark.parametrize(("name", "window"), [("model-2/coded", 3600), ("model-3/whole", 3)])
def test_a_stored_model_keeps_its_window(name, window):
    rows = windows("2h").assign(**{"pump.heat": 1.0, "pump.mode": "fast"})
    with pytest.raises(ValueError, match=f"learned from one of {window} "):
        load_model(HERE / f"{name}.model").predict(rows)


def predictor(x, y, fuser):
    model = Controller(y, fusion=fuser).run([Sensor("x", x)]).model
    return lambda *readings: model.predict({"x": list(readings)})


@pytest.mark.parametrize("fuser", [fusion.Joint(), fusion.Stack()])
class TestALinearQuantity:
    def test_is_followed_past_both_ends_but_not_to_a_wild_reading(self, fuser):
        x = np.random.default_rng(0).uniform(0, 10, 500)
        predict = predictor(x, 3 * x, fuser)
        assert predict(-2, 10, 12) == pytest.approx([-6, 30, 36], abs=1)
        assert predict(-1e9, 1e9) == pytest.approx([-7.5, 37.5], abs=1)

    def test_is_followed_up_a_long_tail(self, fuser):
        x = np.random.default_rng(0).lognormal(0, 1, 500)
        assert predictor(x, 3 * x, fuser)(x.max()) == pytest.approx(3 * x.max(), rel=0.03)

    def test_is_not_stretched_by_a_wild_reading_in_training(self, fuser):
        x = np.random.default_rng(0).uniform(0, 10, 500)
        predict = predictor(np.append(x, 1e9), np.append(3 * x, 15), fuser)
        assert predict(1, 5, 9) == pytest.approx([3, 15, 27], abs=1)
        assert predict(1e9) < 40

    def test_does_not_run_on_from_a_narrow_cluster(self, fuser):
        rng = np.random.default_rng(0)
        x = np.minimum(rng.uniform(0, 14, 500), 10) + rng.normal(0, 1e-4, 500)
        assert 20 < predictor(x, rng.normal(3 * x), fuser)(12) < 40
