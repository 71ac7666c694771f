"""Limits on the kept set, shared costs, and the set that the caller chooses."""

import itertools

import numpy as np
import pytest

from sensoradd import (
    Controller,
    Sensor,
    SensorSelector,
    fusion,
    rules,
    simulate,
    split_sensors,
    worlds,
)
from sensoradd.baselines import explain
from sensoradd.selection import Prune
from tests.planted import codes, planted, planted_target, run_all
from tests.test_joint import Spy

STACK = {"fusion": fusion.Stack(), "rule": rules.Never()}


def priced(seed, count=8):
    """Return labels, and sensors with noise in common, random prices and two shared costs."""
    rng = np.random.default_rng(seed)
    y = rng.random(400) < 0.4
    hum = rng.normal(size=(400, 2)) @ rng.normal(0, 0.6, (2, count))
    X = rng.random(count) * y[:, None] + hum + rng.normal(size=(400, count))
    shared = itertools.cycle([{"draw": 6}, {"scan": 10}, None])
    prices = rng.integers(1, 10, count).tolist()
    return y, [
        Sensor(f"s{i}", X[:, i], keep_cost=prices[i], shared=next(shared)) for i in range(count)
    ]


def bill(sensors):
    shared = {name: cost for sensor in sensors for name, cost in (sensor.shared or {}).items()}
    return sum(sensor.keep_cost for sensor in sensors) + sum(shared.values())


@pytest.mark.parametrize(("seed", "count"), [(0, 6), (1, 8), (2, 8), (3, 9), (4, 10)])
def test_the_choice_is_as_good_as_trying_every_subset(seed, count):
    (y, sensors), spy = priced(seed, count), Spy()
    Controller(y, selection=spy, **STACK).run(sensors)
    sets = [s for k in range(count) for s in itertools.combinations(range(count), k + 1)]
    score, cost = spy.pool.score, {s: bill([sensors[i] for i in s]) for s in sets}
    budget, bar = bill(sensors) / 3, 0.9 * max(map(score, sets))

    few = Prune(0, max_sensors=2).select(spy.pool)
    assert score(few) == max(score(s) for s in sets if len(s) <= 2)
    cheap = Prune(max_cost=budget).select(spy.pool)
    assert cost[cheap] <= budget
    assert score(cheap) >= max(score(s) for s in sets if cost[s] <= budget) - 0.005
    enough = Prune(min_score=bar).select(spy.pool)
    assert score(enough) >= bar
    assert cost[enough] == min(cost[s] for s in sets if score(s) >= bar)


def test_a_pair_that_is_useless_apart_is_found_under_a_limit():
    frame, y = planted(600, a=0.9, b=0.8, probe=0, hum=0)
    frame["probe"] = frame["hum"] + 0.3 * y + 0.1 * frame["probe"]
    assert run_all(frame, y, selection=Prune(max_sensors=2)).sensors == ("probe", "hum")


@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_limits_serve_every_task_and_the_estimate_redoes_them(task):
    frame, y = planted_target(task)
    free, limited = (
        run_all(frame, y, fusion=fusion.Stack(), selection=Prune(max_sensors=n)) for n in (3, 1)
    )
    assert (free.sensors, len(limited.sensors)) == (("a", "b"), 1)
    assert limited.stability.sum() == pytest.approx(1)
    assert limited.estimate.high < free.estimate.low


@pytest.mark.parametrize(
    ("limits", "required", "kept", "message"),
    [
        ({"min_score": 0.99}, False, ("a", "b"), "No set was found to reach a score of 0.99"),
        ({"min_score": 0.75, "max_cost": 2}, False, ("a",), "No set within the limits"),
        ({"max_cost": 1}, False, (), "can be kept for 1: the cheapest costs 2"),
        ({"max_sensors": 1}, True, ("a", "b"), "required already passes the limit: 2 sensors"),
    ],
)
def test_limits_that_no_set_meets_say_what_can_be_had(limits, required, kept, message):
    frame, y = planted(a=1.5, b=1.2)
    sensors = [Sensor(name, frame[name], keep_cost=2, required=required) for name in frame]
    result = Controller(y, selection=Prune(**limits), **STACK).run(sensors)
    assert (result.sensors, result.verdict, codes(result)) == (
        kept,
        "do_not_buy",
        {"unmet_constraint"},
    )
    assert message in str(result)
    assert result.choose(["a", "b"]).verdict == "keep"


def test_a_limit_that_leaves_only_noise_gives_no_signal():
    frame, y = planted(a=3, noise=0)
    sensors = [Sensor("a", frame["a"], keep_cost=9), Sensor("noise", frame["noise"])]
    assert codes(Controller(y, selection=Prune(max_cost=5), **STACK).run(sensors)) == {"no_signal"}


@pytest.mark.parametrize(
    "limit", [{"max_sensors": 0}, {"max_sensors": 1.5}, {"max_cost": -1}, {"min_score": "high"}]
)
def test_bad_limits_are_named(limit):
    with pytest.raises((TypeError, ValueError), match=next(iter(limit))):
        Prune(**limit)


def test_a_shared_cost_is_paid_once_and_avoided_if_it_can_be():
    frame, y = planted(600, a=1.2, b=1.2)

    def run(draw):
        blood = [Sensor(n, frame[n], shared={"draw": draw}) for n in "ab"]
        saliva = [Sensor(f"{n} in saliva", frame[n], keep_cost=4) for n in "ab"]
        return Controller(y, **STACK).run(blood + saliva)

    assert (run(5).sensors, run(5).keep_cost) == (("a", "b"), 7)
    assert (run(9).sensors, run(9).keep_cost) == (("a in saliva", "b in saliva"), 8)
    frontier = run(5).frontier
    assert frontier.loc[frontier["chosen"], "cost"].item() == 7


def test_a_derived_test_pays_for_its_inputs_unless_they_are_kept():
    frame, y = planted(a=1.5, b=1.2)
    inputs = {"a": 4, "b": 3}
    sensors = [Sensor(name, frame[name], keep_cost=cost) for name, cost in inputs.items()]
    sensors.append(Sensor("sum", frame.sum(axis=1), keep_cost=0.5, shared=inputs))
    result = Controller(y, **STACK).run(sensors)
    costs = [result.choose(names).keep_cost for names in (["sum"], ["a", "sum"], ["a"])]
    assert costs == [7.5, 7.5, 4]


def test_two_prices_for_one_cost_are_refused_before_anything_is_bought():
    frame, y = planted()
    first, second = (
        Sensor(n, pytest.fail, shared={"draw": cost}) for n, cost in (("a", 2), ("b", 3))
    )
    with pytest.raises(ValueError, match="'b' prices 'draw' at 3, but 'a' at 2"):
        Controller(y).run([first, second])
    controller = Controller(y, **STACK)
    controller.step(Sensor("a", frame["a"], shared={"draw": 2}))
    with pytest.raises(ValueError, match="give it one price"):
        controller.step(second)


@pytest.mark.parametrize("shared", [2.1, ["draw"], {1: 2}, {"draw": -1}, {"draw": "2"}])
def test_bad_shared_costs_are_named(shared):
    with pytest.raises((TypeError, ValueError), match=r"Sensor 'a':.* shared"):
        Sensor("a", [1], shared=shared)


def test_the_selector_takes_shared_costs():
    frame, y = planted()
    selector = SensorSelector(shared={name: {"draw": 5} for name in "ab"}, fusion=fusion.Stack())
    assert selector.fit(frame, y).result_.keep_cost == 7


def test_a_chosen_set_is_what_a_run_on_that_set_gives_and_costs_no_reading():
    frame, y = planted()
    calls = []
    lazy = [Sensor(n, lambda n=n: calls.append(n) or frame[n]) for n in frame]
    result = Controller(y, rule=rules.Never()).run(lazy)
    chosen, alone = result.choose(["b"]), Controller(y).run(split_sensors(frame[["b"]]))
    assert calls == list(frame)
    assert (chosen.sensors, chosen.acquired, result.sensors) == (
        ("b",),
        result.acquired,
        ("a", "b"),
    )
    assert chosen.score == pytest.approx(alone.score)
    assert chosen.model.predict_proba(frame) == pytest.approx(alone.model.predict_proba(frame))
    assert chosen.estimate.value == pytest.approx(alone.estimate.value, abs=0.02)
    assert chosen.history["kept"].tolist() == [False, True, False]
    assert result.choose(["noise"]).verdict == "do_not_buy"
    for row in result.frontier.itertuples():
        assert result.choose(row.sensors).score == row.score


def test_every_row_of_a_limited_frontier_can_be_chosen():
    y, sensors = priced(0, 4)
    result = Controller(y, selection=Prune(max_sensors=1), **STACK).run(sensors)
    for row in result.frontier.itertuples():
        assert result.choose(row.sensors).keep_cost == row.cost


def test_picking_the_luckiest_of_many_by_hand_does_not_flatter_the_estimate():
    frame, y = planted(120, **{f"s{i}": 0 for i in range(20)})
    result = run_all(frame, y, fusion=fusion.Mean())
    luckiest = result.choose([result.acquired[result.history["mark"].argmax()]])
    assert luckiest.estimate.value < luckiest.score - 0.1


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "sensors is empty"),
        (["a", "nose"], "'nose', which was not acquired. Did you mean 'noise'"),
        (["b"], "must hold the required 'a'"),
        ("a", "must be a list"),
    ],
)
def test_a_set_that_cannot_be_chosen_is_refused(names, message):
    frame, y = planted()
    result = Controller(y, **STACK).run(Sensor(n, frame[n], required=n == "a") for n in frame)
    with pytest.raises((TypeError, ValueError), match=message):
        result.choose(names)


def with_a_dear_sensor():
    frame, y = planted(600, weak=0.5, dear=5, first=2, second=2)
    return y, [Sensor(n, frame[n], keep_cost=500 if n == "dear" else 5) for n in frame]


@pytest.mark.parametrize("rule", [None, rules.Target(0.88)])
def test_a_sensor_that_is_too_dear_to_keep_does_not_end_the_search(rule):
    y, sensors = with_a_dear_sensor()
    assert Controller(y, rule=rule).run(sensors).acquired == ("weak", "dear")
    result = Controller(y, rule=rule, selection=Prune(max_cost=10)).run(sensors)
    assert result.sensors == ("first", "second")
    assert "dear" not in set(explain(result).sensors["stand_in"])


def test_a_limit_that_costs_nothing_leaves_the_stop_where_it_was():
    y, sensors = with_a_dear_sensor()
    assert Controller(y, selection=Prune(max_sensors=1)).run(sensors).acquired == ("weak", "dear")


def test_a_simulation_stops_under_a_limit_where_a_controller_does():
    world, parts = worlds.dominant(300, sensors=14), {"selection": Prune(max_sensors=1)}
    draw, rule = world.draw(0, 0), rules.Plateau(window=2, min_gain=0.01)
    result = Controller(draw.y, rule=rule, candidates=14, **parts).run(draw.sensors)
    runs = simulate({"world": world}, {"rule": rule}, replicates=1, **parts).runs
    assert runs["acquired"].tolist() == [len(result.acquired)]


def test_a_least_score_that_the_last_step_reached_is_met():
    rng = np.random.default_rng(0)
    a, b, c, d = (X := rng.normal(size=(300, 4))).T
    y = a + 1.5 * b * c + 0.4 * d + 0.5 * rng.normal(size=300) > 0
    sensors = [Sensor(name, column) for name, column in zip("abcd", X.T, strict=True)]
    reached = Controller(y).run(sensors).history["score"].iloc[-1]
    result = Controller(y, selection=Prune(min_score=reached)).run(sensors)
    assert result.score >= reached
    assert result.verdict == "keep"
