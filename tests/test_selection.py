from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from sensoradd import Controller, Trace, fusion, rules, split_sensors
from sensoradd.selection import KeepAll, Prefix, Prune
from tests.planted import planted, run_all


class Pool:
    """Sensors whose worths add up, except that twins, which share a letter, count once."""

    def __init__(self, worths, costs=None, required=(), letters=None, rarer=100):
        self.worths, self.letters = worths, letters or range(len(worths))
        self.keep_costs, self.required = costs or [1] * len(worths), required
        scores = [self.score(range(size + 1)) for size in range(len(worths))]
        self.trace = Trace(scores, rarer=rarer)

    def score(self, sensors):
        ranked = sorted(sensors, key=self.worths.__getitem__)
        return sum({self.letters[i]: self.worths[i] for i in ranked}.values())

    def usefulness(self, sensors):
        return np.array([self.score(sensors) - self.score({*sensors} - {i}) for i in sensors])


@pytest.mark.parametrize("kind", [Prefix, Prune])
def test_a_gain_of_exactly_the_tolerance_is_not_worth_a_sensor(kind):
    assert kind().select(Pool([0.4, 0.2, 0.005])) == (0, 1)
    assert kind().select(Pool([0.4, 0.2, 0.006])) == (0, 1, 2)
    assert kind(0.3).select(Pool([0.4, 0.2, 0.006])) == (0,)


def test_only_prune_drops_a_sensor_from_the_middle():
    pool = Pool([0.4, 0, 0.2, -0.1])
    assert [kind().select(pool) for kind in (Prune, Prefix, KeepAll)] == [
        (0, 2),
        (0, 1, 2),
        (0, 1, 2, 3),
    ]


def test_with_few_rows_prune_trusts_the_order():
    assert Prune().select(Pool([0.4, 0, 0.2], rarer=39)) == (0, 1, 2)
    assert Prune().select(Pool([0.4, 0, 0.2], rarer=40)) == (0, 2)


@pytest.mark.parametrize("kind", [Prefix, Prune])
def test_a_required_sensor_stays_and_may_make_the_others_needless(kind):
    assert kind().select(Pool([0.4, 0, -0.1], required=[2])) == (0, 2)
    assert kind().select(Pool([0.4, 0, 0.4], required=[2], letters="aba")) == (2,)


def test_prune_takes_the_cheaper_of_near_twins():
    assert Prune().select(Pool([0.5, 0.2, 0.497], [9, 1, 2], letters="aba")) == (1, 2)
    assert Prune().select(Pool([0.5, 0.2, 0.45], [9, 1, 2], letters="aba")) == (0, 1)


def test_a_free_sensor_is_kept_only_if_it_helps():
    assert Prune().select(Pool([0.5, 0, 0.1], [1, 0, 0])) == (0, 2)


def test_prune_finds_the_few_among_many():
    worths = [0.1 if i % 30 == 29 else 0 for i in range(90)]
    assert Prune().select(Pool(worths)) == (29, 59, 89)


@pytest.mark.parametrize("seed", range(10))
def test_prune_matches_brute_force_on_twins_with_any_costs(seed):
    rng = np.random.default_rng(seed)
    letters = rng.integers(4, size=7).tolist()
    pool = Pool([0.1 * k for k in letters], rng.integers(1, 20, 7).tolist(), letters=letters)
    sets = [s for size in range(1, 8) for s in combinations(range(7), size)]
    good = [s for s in sets if pool.score(s) > pool.score(range(7)) - 0.005]
    kept = Prune().select(pool)
    assert kept in good
    assert np.take(pool.keep_costs, kept).sum() == min(
        np.take(pool.keep_costs, s).sum() for s in good
    )


@pytest.mark.parametrize("kind", [Prefix, Prune])
def test_a_tolerance_cannot_be_negative(kind):
    with pytest.raises(ValueError, match="tolerance"):
        kind(-0.1)


@pytest.mark.parametrize("part", [fusion.Mean(), fusion.Stack(), None], ids=str)
def test_costs_and_requirements_reach_the_selection(part):
    frame, y = planted(600, noise=0, dear=1.2, idle=0, other=1.2)
    frame["cheap"] = frame["dear"]
    options = {"noise": {"required": True}, "dear": {"keep_cost": 10}}
    sensors = [replace(s, **options.get(s.name, {})) for s in split_sensors(frame)]
    result = Controller(y, fusion=part, rule=rules.Never(), selection=Prune(0.01)).run(sensors)
    assert (result.sensors, result.keep_cost) == (("noise", "other", "cheap"), 3)


@pytest.mark.parametrize("part", [fusion.Mean(), fusion.Stack(), None], ids=str)
def test_the_kept_sensors_score_as_they_would_alone(part):
    frame, y = planted(600, noise=0, a=1.2, idle=0, b=1.2)
    result = run_all(frame, y, fusion=part)
    assert result.sensors == ("a", "b")
    assert result.score == pytest.approx(
        run_all(frame[["a", "b"]], y, fusion=part).score, abs=0.005
    )
