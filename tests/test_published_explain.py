import numpy as np
import pandas as pd
import pytest

from sensoradd import Controller, Sensor, fusion
from sensoradd.baselines import explain
from sensoradd.selection import KeepAll
from sensoradd.validation import CrossFit, Holdout, Prequential

A, B, C = [0.1, 0.6, 0.5, 0.9], [0.6, 0.1, 0.9, 0.5], [1.0, 1.0, 0.0, 0.0]


def averaged(y, *columns, **options):
    sensors = [Sensor.from_probabilities("ABC"[i], p) for i, p in enumerate(columns)]
    return Controller(y, fusion=fusion.Mean(), **options).run(sensors)


def planted(rows=600):
    """Two sensors with news, a dear twin of the first, and noise."""
    rng = np.random.default_rng(0)
    y = rng.random(rows) < 0.4
    first, second = 1.5 * y + rng.normal(size=(2, rows))
    return y, [
        Sensor("first", first),
        Sensor("noise", rng.normal(size=rows), keep_cost=5),
        Sensor("second", second),
        Sensor("twin", first + rng.normal(0, 0.2, rows), keep_cost=5),
    ]


def test_four_rows_by_hand():
    why = explain(averaged([0, 0, 1, 1], A, B, C))
    assert why.sensors["adds"].to_dict() == {"A": 0.5, "B": 0.5}
    assert why.sensors["stand_in"].tolist() == [None, None]
    assert why.ambiguity == pytest.approx(np.var([A, B, C], axis=0).mean())
    assert why.yules_q.loc["A", "B"] == -1  # Each is right just where the other is wrong.
    assert np.isnan(why.yules_q.loc["A", "C"])  # C is never right.


def test_yules_q_counts_rows_where_both_have_a_reading():
    y = np.arange(12) % 2
    right = np.array([[1, 1]] * 4 + [[0, 0]] * 3 + [[1, 0]] * 2 + [[0, 1]] + [[1, 1]] * 2).T
    p = np.where(right == y, 0.8, 0.2)
    p[0, -2:] = np.nan
    assert explain(averaged(y, *p)).yules_q.loc["A", "B"] == pytest.approx((12 - 2) / (12 + 2))


@pytest.mark.parametrize("kind", [fusion.Joint(), fusion.Stack(), fusion.Weighted()], ids=repr)
def test_the_twin_stands_in_and_adds_is_the_loss_of_a_run_without(kind):
    y, sensors = planted()
    controller = Controller(y, fusion=kind)
    result = controller.run(sensors)
    why = explain(result)
    assert why.sensors["stand_in"].to_dict() == {"first": "twin", "second": None}
    assert abs(why.sensors.loc["first", "swap_loss"]) < 0.02
    alone = Controller(y, fusion=kind).step(sensors[0]).score
    assert why.sensors.loc["second", "adds"] == pytest.approx(result.score - alone, abs=1e-3)
    assert why.yules_q.loc["first", "twin"] > 0.95 > 0.3 > why.yules_q.loc["first", "second"]
    assert why.fidelity > 0.7
    assert "twin" in repr(why)
    pd.testing.assert_frame_equal(controller.result().frontier, result.frontier)


@pytest.mark.parametrize("validation", [CrossFit(), Prequential(), Holdout(300)], ids=repr)
def test_a_long_stream_is_explained_on_a_sample(validation):
    y, sensors = planted(12_000)
    result = Controller(y, validation=validation, fusion=fusion.Stack()).run(sensors)
    why = explain(result).sensors
    assert why["adds"].tolist() == pytest.approx([0.155] * 2, abs=0.06)  # From 0.711 to 0.866.
    assert why.loc["first", "stand_in"] == "twin"


def rules_for(y, readings, depth=1):
    return explain(Controller(y).run([Sensor("tank", readings)]), depth=depth)


def test_rules_recover_a_threshold_at_a_large_offset():
    level = 1e9 + np.tile([1.0, 3.0], 100)
    why = rules_for(level > 1e9 + 2, pd.Series(level, name="level"))
    assert why.rules["rule"].tolist() == ["tank.level > 1000000002", "tank.level <= 1000000002"]
    assert why.rules["share"].tolist() == [0.5, 0.5]
    assert why.fidelity == pytest.approx(1)


def test_rules_name_categories_and_missing_cells():
    kinds = np.tile(["hot", "cold", "mild", "mild"], 50)
    assert rules_for(kinds == "hot", kinds).rules["rule"][0] == "tank is 'hot'"
    level = np.tile([1, 1, 1, 9, np.nan], 40)
    assert rules_for(level == 9, level).rules["rule"][1] == "(tank <= 5 or missing)"


def test_fidelity_is_low_when_one_rule_cannot_imitate_the_model():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 8))
    assert rules_for(X.sum(axis=1) > 0, X).fidelity < 0.2


def test_a_stuck_sensor_has_one_rule():
    result = Controller([0, 1] * 20, selection=KeepAll()).run([Sensor("stuck", [1.0] * 40)])
    assert explain(result).rules["rule"].tolist() == ["always"]


def test_bad_input():
    with pytest.raises(TypeError, match=r"controller\.result\(\)"):
        explain(Controller([0, 1] * 5))
    with pytest.raises(ValueError, match="keeps no sensor"):
        explain(Controller([0, 1] * 5).result())
    with pytest.raises(ValueError, match="depth must be at least 1"):
        explain(averaged([0, 0, 1, 1], A), depth=0)
