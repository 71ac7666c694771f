"""A cascade reads a sensor only while it could matter."""

import copy
import itertools
import pickle
import runpy
import warnings
from pathlib import Path

import numpy as np
import pytest

from sensoradd import (
    Cascade,
    Controller,
    Sensor,
    SensorWarning,
    fusion,
    load_model,
    measures,
    rules,
    selection,
)
from tests.planted import planted

SHIFTS, COSTS = {"lab": 1.8, "scan": 1.5, "strip": 1.7}, {"lab": 10, "scan": 30, "strip": 1}
FRAME, Y = planted(1200, **SHIFTS)
NEW, NEW_Y = planted(10_000, seed=1, **SHIFTS)


def run(how=None, **options):
    sensors = [Sensor(n, FRAME[n], **{"keep_cost": COSTS[n]} | options.get(n, {})) for n in SHIFTS]
    parts = {
        "fusion": how or fusion.Stack(),
        "rule": rules.Never(),
        "selection": selection.KeepAll(),
    }
    return Controller(Y, **parts).run(sensors)


@pytest.fixture(scope="module")
def result():
    return run()


@pytest.fixture(scope="module")
def cascade(result):
    return result.cascade()


def pem_of(model):
    return measures.pem(NEW_Y, model.predict_proba(NEW)[:, 1])


@pytest.mark.parametrize(
    ("how", "saving"), [(fusion.Joint(), 0.4), (fusion.Stack(), 0.4), (fusion.Mean(), 0.1)]
)
def test_it_saves_and_loses_what_it_says_and_beats_any_fixed_set_of_its_cost(how, saving):
    result = run(how)
    cascade = result.cascade(0.01)
    replay = cascade.replay(NEW)
    assert cascade.stages["sensors"].tolist()[2:] == [("scan",)]  # Either other may be first.
    assert cascade.saving == pytest.approx(1 - cascade.cost / 41)
    assert cascade.saving > saving
    assert replay["cost"].mean() == pytest.approx(cascade.cost, rel=0.15)
    assert replay["reads"].mean() == pytest.approx(cascade.reads, rel=0.1)
    assert cascade.loss <= 0.01
    assert pem_of(result.model) - pem_of(cascade) < 0.016
    assert pem_of(cascade) > pem_of(result.choose(["strip", "lab"]).model) + 0.02
    everything = replay["reads"] == 3
    whole = result.model.predict_proba(NEW[everything])[:, 1]
    assert replay.loc[everything, "probability"].tolist() == pytest.approx(whole)


def test_a_wider_tolerance_reads_less_and_none_changes_no_order(result):
    costs = [result.cascade(tolerance).cost for tolerance in (0, 0.003, 0.03, 1)]
    assert costs == sorted(costs, reverse=True)
    assert costs[-1] == 1
    assert pem_of(result.cascade(0)) == pytest.approx(pem_of(result.model), abs=0.001)


def test_asking_row_by_row_gives_the_replay(cascade):
    rows = NEW[:40].mask(np.random.default_rng(0).random((40, 3)) < 0.15)
    for (_, row), replayed in zip(rows.iterrows(), cascade.replay(rows).itertuples(), strict=True):
        x = {}
        while name := cascade.next_sensor(x):
            x[name] = row[name]
        assert sum(COSTS[name] for name in x) == replayed.cost
        assert cascade.predict_proba_one(x)[True] == pytest.approx(replayed.probability)


def test_a_failed_reading_leads_on_and_a_row_without_any_gets_the_prevalence(cascade):
    assert cascade.next_sensor({"scan": 9.0}) == "strip"
    assert cascade.next_sensor({"strip": None}) == "lab"
    assert cascade.next_sensor(dict.fromkeys(SHIFTS)) is None
    assert cascade.predict_proba_one(dict.fromkeys(SHIFTS))[True] == pytest.approx(Y.mean())


def test_a_probability_before_the_last_needed_reading_comes_with_a_warning(cascade):
    with pytest.warns(SensorWarning, match="still needs sensor 'strip'"):
        cascade.predict_proba_one({"lab": 5.0, "scan": 5.0})


def test_the_cost_follows_the_prevalence_of_service():
    result = run()
    usual, rare = (
        result.operating_point(specificity=0.995, prevalence=share, cascade=0.01).model
        for share in (None, 0.02)
    )
    costs = rare.replay(FRAME)["cost"].groupby(Y).mean()
    assert rare.cost == pytest.approx(0.02 * costs[True] + 0.98 * costs[False], rel=0.2)
    assert rare.cost < 0.6 * usual.cost


def test_a_sensor_of_several_columns_is_read_by_its_name_or_its_columns():
    sensors = [Sensor("pair", FRAME[["lab", "scan"]], keep_cost=9), Sensor("strip", FRAME["strip"])]
    cascade = Controller(Y, fusion=fusion.Stack()).run(sensors).cascade()
    assert cascade.next_sensor({"strip": 1}) == "pair"
    for more in ({"pair": None}, {"pair": [1, 2]}, {"lab": 1, "scan": 2}):
        assert cascade.next_sensor({"strip": 1} | more) is None


def test_required_sensors_come_first_and_free_ones_come_along():
    cascade = run(scan={"required": True}).cascade()
    assert cascade.stages["sensors"].iloc[0][0] == "scan"
    on_one_draw = {"keep_cost": 0, "shared": {"draw": 20}}
    stages = run(lab=on_one_draw, scan=on_one_draw).cascade().stages
    assert (stages["sensors"].map(len).tolist(), stages["cost"].tolist()) == ([1, 2], [1, 21])


def test_one_sensor_and_many_make_cascades_too(result):
    one = result.choose(["lab"]).cascade()
    assert (one.saving, one.next_sensor({}), one.next_sensor({"lab": 1})) == (0, "lab", None)
    frame, y = planted(500, **{f"s{i}": 0.5 for i in range(30)})
    parts = {"fusion": fusion.Stack(), "rule": rules.Never(), "selection": selection.KeepAll()}
    many = Controller(y, **parts).run(Sensor(n, frame[n]) for n in frame).cascade()
    assert len(many.stages) <= 12
    assert sorted(itertools.chain(*many.stages["sensors"])) == sorted(frame)
    assert many.reads < 25


def test_for_a_quota_it_finds_the_same_top_for_less(result, cascade):
    for_quota = result.cascade(quota=0.1)
    found = [
        NEW_Y[model.top(NEW, 1000).index].sum() / NEW_Y.sum() for model in (result.model, for_quota)
    ]
    assert found[1] > found[0] - 0.012
    assert for_quota.cost < cascade.cost / 2
    assert for_quota.predict(NEW).mean() == pytest.approx(0.1, abs=0.02)


def test_at_an_operating_point_the_cascade_itself_meets_the_aim(result):
    whole, point = (
        result.operating_point(sensitivity=0.95, confidence=0.9, cascade=c) for c in (None, 0.01)
    )
    assert point.model.saving > 0.4
    assert point.model.predict(NEW)[NEW_Y].mean() >= 0.95
    assert point.specificity.value >= whole.specificity.value - 0.01


def test_it_is_saved_copied_and_pickled_whole(result, tmp_path):
    cascade = result.cascade(quota=0.2)
    cascade.save(tmp_path / "m")
    for other in (
        load_model(tmp_path / "m"),
        copy.copy(cascade),
        pickle.loads(pickle.dumps(cascade)),
    ):
        assert type(other) is Cascade
        assert (other.threshold, other.to_dict()) == (cascade.threshold, cascade.to_dict())
        assert other.replay(NEW[:500]).equals(cascade.replay(NEW[:500]))


def test_only_readings_that_it_uses_are_checked(cascade):
    cascade = copy.copy(cascade)
    unread = NEW.mask(cascade.replay(NEW)["reads"].to_numpy()[:, None] <= [1, 2, 0])
    with warnings.catch_warnings(action="error"):
        assert cascade.replay(unread).equals(cascade.replay(NEW))
    with pytest.warns(SensorWarning, match="out_of_range.*'lab'"):
        cascade.replay(NEW.assign(lab=NEW["lab"] + 1000))


@pytest.mark.parametrize("arguments", [{"tolerance": -1}, {"tolerance": "1%"}, {"quota": 0}])
def test_bad_settings_are_named(result, arguments):
    with pytest.raises((TypeError, ValueError), match=next(iter(arguments))):
        result.cascade(**arguments)


def test_the_example_goes_from_prices_to_a_saved_alarm(tmp_path, monkeypatch):
    example = Path(__file__).parents[1] / "examples" / "blood_panel.py"
    monkeypatch.chdir(tmp_path)
    result = runpy.run_path(str(example))["result"]
    assert (result.sensors, result.keep_cost) == (("crp", "ferritin"), 12.1)
    assert load_model("panel.model").next_sensor({}) == "crp"
