import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from sensoradd import worlds
from tests.test_published_compare import drifting

SIMULATED = [name for name in worlds.__all__ if name.islower() and name != "from_table"]


def marks(draw):
    return np.array([2 * roc_auc_score(draw.y_test, p) - 1 for _, p in draw.X_test.items()])


@pytest.mark.parametrize("name", SIMULATED)
@pytest.mark.parametrize("sensors", [1, 7])
def test_every_world_takes_the_settings(name, sensors):
    world = getattr(worlds, name)(50, sensors=sensors, share=0.4, costs=3, test_rows=20)
    draw = world.draw(1)
    assert (draw.X.shape, draw.X_test.shape) == ((50, sensors), (20, sensors))
    assert (draw.y.sum(), draw.y_test.sum()) == (20, 8)
    assert [sensor.cost for sensor in draw.sensors] == [3] * sensors
    assert draw.X.equals(world.draw(1).X)
    assert not draw.X.equals(world.draw(1, replicate=1).X)


@pytest.mark.parametrize(
    ("name", "shifts"),
    [
        ("screening", {0: 0.63, 10: 0.495, 16: 0.225, 34: 0, 51: -0.225}),
        ("copies", {0: 1.196, 39: 1.196}),
        ("slow_gain", {0: 0.25, 39: 0.25}),
        ("dominant", {0: 2, 1: 0.24, 39: 0}),
        ("duplicates_first", {5: 0.882, 6: 0.65, 11: 0.65, 12: 0}),
        ("late_gem", {0: 0.7, 8: 0.3, 25: 1.5, 39: 0}),
        ("noise", {0: 0, 39: 0}),
    ],
)
def test_marks_are_those_of_shifted_normals(name, shifts):
    found = marks(getattr(worlds, name)(test_rows=12_000, share=0.5).draw())
    expected = 2 * norm.cdf(np.array(list(shifts.values())) / np.sqrt(2)) - 1
    np.testing.assert_allclose(found[list(shifts)], expected, atol=0.035)


def test_screening_peaks_near_a_dozen_and_falls_to_between_half_and_two_thirds():
    draw = worlds.screening(test_rows=30_000).draw()
    curve = np.array(
        [2 * roc_auc_score(draw.y_test, p) - 1 for p in draw.X_test.cumsum(axis=1).T.values]
    )
    assert 11 <= curve.argmax() + 1 <= 14
    assert 1 / 2 < curve[-1] / curve.max() < 2 / 3


def test_correlation_is_shared_noise():
    draw = worlds.noise(4000, sensors=2, correlation=0.5, test_rows=10).draw()
    assert logit(draw.X).corr().iloc[0, 1] == pytest.approx(0.09 + 0.5 * 0.91, abs=0.04)


def test_order_noise_moves_sensors_with_their_costs_and_strengths():
    draw = worlds.noisy_order(costs=range(52)).draw()
    places = [int(name[1:]) for name in draw.columns]
    assert places == draw.costs != sorted(places)
    assert 0.3 < np.corrcoef(places, range(52))[0, 1] < 0.9
    assert np.corrcoef(places, marks(draw))[0, 1] < -0.9


def test_raw_sensors_have_numeric_and_binary_columns():
    draw = worlds.dominant(sensors=2, raw=True, test_rows=10).draw()
    data = draw.sensors[0].data
    assert [dtype.kind for dtype in data.dtypes] == ["f", "f", "b"]
    assert roc_auc_score(draw.y, data["s0.score"]) > 0.85


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rows": 5}, "under 2 rows"),
        ({"rows": 10.5}, "whole number"),
        ({"rows": 10**9}, "the limit"),
        ({"share": 0}, "under 2 rows"),
        ({"sensors": 0}, "sensors"),
        ({"sensor": 3}, "Did you mean 'sensors'"),
        ({"correlation": 2}, "correlation"),
        ({"order_noise": -1}, "order_noise"),
        ({"costs": [1, 2]}, "2 values for 40"),
        ({"costs": -1}, "costs"),
        ({"raw": "yes"}, "raw"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        worlds.slow_gain(**settings)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    y = pd.Series(rng.random(240) < 0.3, [f"row{i}" for i in range(240)])
    return pd.DataFrame({"noise": rng.random(240), "good.x": y + 0.5 * rng.random(240)}), y


def test_a_table_is_split_afresh_and_its_order_learned_on_other_rows(table):
    frame, y = table
    world = worlds.from_table(frame[::-1], y.map({True: "hit", False: "miss"}), pos_label="hit")
    draw = world.draw()
    assert list(draw.columns) == ["good", "noise"]
    assert (len(draw.y_test), len(draw.y)) == (72, 168 - 42)
    assert draw.y.index.intersection(draw.y_test.index).empty
    assert draw.y.equals(draw.X["good.x"] >= 1)
    assert not draw.y_test.index.equals(world.draw(0, 1).y_test.index)


def test_a_table_is_split_by_whole_groups(table):
    groups = pd.Series(np.arange(240) // 24, table[1].index)
    world = worlds.from_table(*table, groups=groups, order=["noise"], rows=50, costs={"noise": 4})
    for replicate in range(5):
        draw = world.draw(0, replicate)
        assert len(draw.y_test) == 72
        assert set(draw.groups).isdisjoint(groups[draw.y_test.index])
        assert (len(draw.y), draw.costs) == (50, [4])


def test_a_table_in_order_of_time_is_tested_on_one_period_with_a_gap():
    world = worlds.from_table(*drifting(0))
    draws = [world.draw(0, replicate) for replicate in range(3)]
    assert len({draw.y_test.index[0] for draw in draws}) == 3
    for draw in draws:
        test, stream = draw.y_test.index.to_numpy(), draw.y.index.to_numpy()
        assert len(test) == np.ptp(test) + 1 == 180
        assert np.abs(stream[:, None] - test).min() > 10


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"order": ["god"]}, "Did you mean 'good'"),
        ({"order": ["good", "good"]}, "repeats"),
        ({"order": "good"}, "list"),
        ({"order": []}, "no sensors"),
        ({"costs": {"god": 1}}, "Did you mean 'good'"),
        ({"costs": -1}, "cost"),
        ({"rows": 200}, "leave 126"),
        ({"rows": 200, "groups": np.arange(240) // 24}, "leave 126"),
        ({"test_share": 1}, "test_share"),
        ({"groups": np.arange(240) // 120}, "cannot be split"),
    ],
)
def test_bad_table_settings_are_refused(table, settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        worlds.from_table(*table, **settings)
