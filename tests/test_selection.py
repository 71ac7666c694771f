from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from sensoradd import Controller, Sensor, Trace, fusion, rules, simulate, split_sensors, worlds
from sensoradd.selection import KeepAll, Prefix, Prune
from tests.planted import planted, run_all


class Pool:
    """Sensors whose worths add up, except that twins, which share a letter, count once."""

    def __init__(self, worths, costs=None, required=(), letters=None, rarer=100):
        self.worths, self.letters = worths, letters or range(len(worths))
        self.keep_costs, self.required = costs or [1] * len(worths), required
        scores = [self.score(range(size + 1)) for size in range(len(worths))]
        self.trace = Trace(scores, rarer=rarer)

    @property
    def rough(self):
        return self

    def cost(self, sensors):
        return sum(self.keep_costs[i] for i in sensors)

    def soft_loss(self, sensors, reference):
        return 0.0

    def score(self, sensors):
        ranked = sorted(sensors, key=self.worths.__getitem__)
        return sum({self.letters[i]: self.worths[i] for i in ranked}.values())

    def usefulness(self, sensors):
        return np.array([self.score(sensors) - self.score({*sensors} - {i}) for i in sensors])


class SlowPool(Pool):
    """Only its slow fits, which it counts, see anything. Its trace is rough, as a replay's is."""

    def __init__(self, worths, **options):
        self.fitted = set()
        super().__init__(worths, **options)
        self.fitted.clear()
        self.trace = self.rough.trace

    @property
    def rough(self):
        return Pool([worth / 2 for worth in self.worths], letters=self.letters)

    def score(self, sensors):
        self.fitted.add(tuple(sensors))
        return super().score(sensors)

    def usefulness(self, sensors):
        return Pool(self.worths, letters=self.letters).usefulness(sensors)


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


@pytest.mark.parametrize("kind", [Pool, SlowPool])
@pytest.mark.parametrize("useless", [1, 2, 5])
def test_a_stride_does_not_pass_over_the_smallest_good_set(kind, useless):
    assert Prune().select(kind([0] * useless + [0.02] * 40)) == tuple(range(useless, useless + 40))


def test_slow_fits_are_few_beside_the_sensors():
    pool = SlowPool([0.1 if i % 10 == 9 else 0 for i in range(30)])
    assert Prune().select(pool) == (9, 19, 29)
    assert len(pool.fitted) <= 12


@pytest.mark.parametrize("seed", range(20))
def test_long_strides_of_slow_fits_never_lose_both_of_two_twins(seed):
    letters = np.random.default_rng(seed).integers(6, size=14).tolist()
    kept = Prune().select(SlowPool([0.05 * k for k in letters], letters=letters))
    assert sorted(letters[i] for i in kept) == sorted({*letters} - {0})


def test_a_sensor_that_counts_only_as_a_switch_for_another_is_kept():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(1500, 6))
    y = X[:, 0] * X[:, 1] + X[:, 2] * (X[:, 4] > 0) + 0.3 * X[:, 3]
    result = Controller(y, rule=rules.Never()).run(Sensor(f"s{i}", x) for i, x in enumerate(X.T))
    assert {"s0", "s1", "s2", "s3", "s4"} <= set(result.sensors)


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


@pytest.mark.parametrize("kind", [Prefix, Prune])
def test_near_the_ceiling_the_default_tolerance_follows_the_room_left(kind):
    assert kind().select(Pool([0.5, 0.003])) == (0,)
    assert kind().select(Pool([0.99, 0.003])) == (0, 1)
    assert kind().select(Pool([0.99, 0.001])) == (0,)
    assert kind(0.005).select(Pool([0.99, 0.003])) == (0,)
    assert kind() != kind(0.005)
    assert repr(kind()) != repr(kind(0.005))


def test_pruning_scores_all_the_sensors_as_it_would_any_other_set():
    frame, y = planted(400, a=1, b=0.7, c=0.5, idle=0)
    scores = []

    class Spy:
        def select(self, pool):
            scores.append(pool.score([0, 1, 2]))
            return [0]

    run_all(frame[["a", "b", "c"]], y, selection=Spy())
    run_all(frame, y, selection=Spy())
    assert scores[0] == pytest.approx(scores[1])


class PlainPrune:
    """Prunes through a pool whose soft labels never object."""

    def select(self, pool):
        names = "trace", "score", "stderr", "usefulness", "required", "keep_costs", "cost"
        plain = SimpleNamespace(**{name: getattr(pool, name) for name in names})
        plain.rough, plain.soft_loss = plain, lambda sensors, reference: 0.0
        return Prune().select(plain)


def test_soft_labels_cut_what_pruning_loses_among_weak_sensors_on_few_rows():
    world = {"slow": worlds.slow_gain(sensors=20, test_rows=2000)}
    whole, soft, plain = (
        simulate(world, {"all": rules.Never()}, replicates=8, selection=kind()).runs["pem"].mean()
        for kind in (KeepAll, Prune, PlainPrune)
    )
    assert whole - soft < 0.75 * (whole - plain)


def test_a_harmful_sensor_is_dropped_though_that_changes_the_ranking():
    rng = np.random.default_rng(0)
    y = rng.random(400) < 0.4
    shifts = {"first": 1, "harmful": -1, "second": 1}
    odds = {name: shift * y + rng.normal(size=400) for name, shift in shifts.items()}
    sensors = [Sensor.from_probabilities(name, 1 / (1 + np.exp(-x))) for name, x in odds.items()]
    result = Controller(y, fusion=fusion.Mean(), rule=rules.Never()).run(sensors)
    assert result.sensors == ("first", "second")


def test_the_soft_loss_is_the_fall_in_weighted_pem():
    frame, y = planted(300, a=1, b=0.7, idle=0)
    losses = []

    def ranking(kept):
        def select(pool):
            losses.append(pool.soft_loss(kept, [0, 1]))
            return kept

        result = run_all(frame, y, selection=SimpleNamespace(select=select))
        return result.ranking.sort_index().to_numpy()

    small, large = ranking([0]), ranking([0, 1])
    stretched = 1000 * large[:, None]  # On this scale the regression's penalty has no effect.
    p = LogisticRegression().fit(stretched, y).predict_proba(stretched)
    labels, weights = np.tile([0, 1], len(p)), p.ravel()
    areas = [roc_auc_score(labels, s.repeat(2), sample_weight=weights) for s in (large, small)]
    assert losses == pytest.approx([2 * (areas[0] - areas[1]), 0], abs=0.003)
