import numpy as np
import pandas as pd
import pytest

from sensoradd import SensorSelector, prior_order, rules
from sensoradd.fusion import Stack
from sensoradd.selection import Prune


def twins(rows=600, copies=8, seed=0):
    """Near copies of one good sensor, a weaker one that is independent of them, and noise."""
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.4
    good = 1.5 * y + rng.normal(size=rows)
    columns = {f"copy{i}": good + 0.02 * rng.normal(size=rows) for i in range(copies)}
    columns |= {"noise": rng.normal(size=rows), "other": 1.1 * y + rng.normal(size=rows)}
    return pd.DataFrame(columns), y


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("grouped", [False, True])
def test_a_weaker_sensor_with_news_comes_before_a_strong_copy(seed, grouped):
    frame, y = twins(200, seed=seed)
    order = prior_order(frame, y, groups=np.arange(200) // 10 if grouped else None)
    assert sorted(order) == sorted(frame)
    assert {order[0][:4], order[1][:4]} == {"copy", "othe"}


def test_a_reference_that_is_useless_alone_follows_its_probe():
    rng = np.random.default_rng(0)
    y, hum = rng.random(400) < 0.5, rng.normal(size=400)
    frame = pd.DataFrame(rng.normal(size=(400, 10))).add_prefix("noise")
    frame = frame.assign(reference=hum, probe=y + hum + 0.3 * rng.normal(size=400))
    assert prior_order(frame, y)[:2] == ["probe", "reference"]


def test_a_sensor_that_only_tells_the_groups_apart_does_not_come_first():
    rng = np.random.default_rng(0)
    groups = np.arange(400) // 40
    y = groups % 2 == 0
    frame = pd.DataFrame({"site": groups.astype(str), "level": y + rng.normal(size=400)})
    frame["site"] = "site " + frame["site"]
    assert prior_order(frame, y, groups=groups)[0] == "level"


def test_a_score_that_points_the_wrong_way_comes_last():
    frame, y = twins(300, copies=1)
    readings = pd.DataFrame({"harmful": -frame["copy0"], "useful": frame["other"]})

    class Rising:
        """Takes a higher reading for a likelier positive, whatever it is taught."""

        def learn_one(self, x, y):
            pass

        def predict_proba_one(self, x):
            p = 1 / (1 + np.exp(-sum(x.values())))
            return {False: 1 - p, True: p}

    assert SensorSelector(model=Rising()).fit(readings, y).result_.acquired == ("useful", "harmful")


def test_stuck_dead_wide_and_text_sensors_all_get_a_place():
    frame, y = twins(120, copies=1)
    wide = pd.DataFrame(np.random.default_rng(1).normal(size=(120, 12))).add_prefix("wide.")
    frame = frame.assign(stuck=1.0, dead=np.nan, site=["north", "south", None] * 40).join(wide)
    order = prior_order(frame, y)
    assert set(order[:2]) == {"copy0", "other"}
    assert set(order[-2:]) == {"stuck", "dead"}
    assert len(set(order)) == 7


def test_by_default_a_learned_order_reads_on_but_a_given_rule_is_honoured():
    frame, y = twins()
    default, given = (
        SensorSelector(rule=rule, fusion=Stack()).fit(frame, y).result_
        for rule in (None, rules.default())
    )
    assert (len(default.acquired), default.reason) == (10, "exhausted")
    assert given.reason == "plateau"
    assert len(default.sensors) == 2


def test_the_twin_of_a_sensor_that_the_budget_refuses_is_bought():
    rng = np.random.default_rng(0)
    y = rng.random(300) < 0.4
    frame = pd.DataFrame(rng.normal(size=(300, 6)) + 0.35 * y[:, None]).add_prefix("weak")
    frame["lab"] = 2 * y + rng.normal(size=300)
    frame["twin"] = frame["lab"] + 0.4 * rng.normal(size=300)
    result = SensorSelector(cost={"lab": 100}, rule=rules.Budget(3)).fit(frame, y).result_
    assert (result.acquired[0], len(result.acquired), result.reason) == ("twin", 3, "budget")


def test_a_learned_order_gives_up_a_small_gain_unless_a_tolerance_is_named():
    rng = np.random.default_rng(0)
    y = rng.random(3000) < 0.5
    frame = pd.DataFrame(rng.normal(np.outer(y, [3, 0.8])), columns=["main", "slight"])
    # With both sensors the best PEM is 0.972, and with the first alone it is 0.966.
    assert SensorSelector().fit(frame, y).result_.sensors == ("main",)
    assert len(SensorSelector(selection=Prune(0.002)).fit(frame, y).result_.sensors) == 2
