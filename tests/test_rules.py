import math
import pickle
from itertools import islice

import numpy as np
import pytest

from sensoradd import Controller, Sensor, Trace, rules, simulate, stopping_step, worlds
from sensoradd.rules import Budget, Cusum, Decline, LeastMark, Never, Plateau, Target
from sensoradd.selection import KeepAll

NAN = math.nan
FLAT = [0.5] * 30


@pytest.mark.parametrize(
    ("rule", "curve", "step"),
    [
        (Plateau(1, 0.02), [0.40, 0.60, 0.605, 0.9], 3),
        (Plateau(1, 0.02), [0.40, 0.42, 0.44], None),
        (Plateau(3, 0.03), [0.1 + 0.011 * i for i in range(30)], None),
        (Plateau(3, 0.03), [0.1 + 0.009 * i for i in range(30)], 4),
        (Plateau(3, 0), [0.5, 0.4, 0.4, 0.501, 0.4, 0.5, 0.4, 0.9], 7),
        (Plateau(2, 0.01), [0.5, NAN, NAN, 0.5, NAN, 0.5], 6),
        (Plateau(5, 0.03), [0.5, 0.98], 2),
        (Plateau(), FLAT, 7),
        (Plateau(), [0.5, 0.975, 0.985], 3),
        (Plateau(), [0.5 + 0.004 * i for i in range(12)], 7),
        (Plateau(), [0.9 + 0.004 * i for i in range(12)], None),
        (Plateau(2, value=100), [0.1, 0.2, 0.21, 0.22, 0.225], 5),
        (Decline(), [0.5, 0.7, 0.6, 0.6, 0.7, 0.6, 0.6, 0.6], 8),
        (Decline(), FLAT, None),
        (Cusum(0.02, 0.03), [0.1, 0.1, 0.5, 0.5, 0.5], 5),
        (Cusum(), [0.1, NAN] * 3, None),
        (Budget(cost=2.5), FLAT, 2),
        (Budget(cost=0.5), FLAT, 0),
        (Budget(sensors=4), FLAT, 4),
        (Target(0.6), [0.5, NAN, 0.6], 3),
        (Target(0.9) | Budget(sensors=2), FLAT, 2),
        (Never(), FLAT, None),
        (rules.thorough(), FLAT, 21),
        (rules.thorough(), [0.9, 0.99, 0.999, 1], 4),
        (Plateau(), [], None),
    ],
)
def test_stopping_steps_on_curves_worked_by_hand(rule, curve, step):
    assert stopping_step(rule, curve) == step
    assert stopping_step(pickle.loads(pickle.dumps(rule)), np.array(curve)) == step


def replay(rule, scores=FLAT, mark=None, stderr=0.0, **fields):
    """Return the stopping step, given one mark for all and one error between any two steps."""
    marks = () if mark is None else [mark] * len(scores)
    trace = Trace(scores, (), marks, np.eye(len(scores)) * stderr / 2**0.5, **fields)
    return next((n for n in range(1, len(scores) + 1) if rule(trace.head(n))), None)


@pytest.mark.parametrize(("stderr", "step"), [(0, 7), (0.009, 9), (0.045, 17), (0.5, 25)])
def test_noise_lengthens_the_default_window_up_to_four_times(stderr, step):
    assert replay(Plateau(), stderr=stderr) == step
    assert replay(Plateau(), [50] * 30, stderr=100 * stderr, ceiling=100) == step


def test_sensors_that_all_score_alike_lengthen_no_window():
    assert replay(Plateau(), stderr=0.045, mark=0.3) == 7


@pytest.mark.parametrize("jitter", [0, 0.1])
def test_copies_of_a_weak_sensor_raise_no_hope(jitter):
    rng = np.random.default_rng(0)
    y = np.arange(400) % 4 == 0
    weak = 0.6 * y + rng.standard_normal(400)
    copies = (Sensor(str(i), weak + jitter * rng.standard_normal(400)) for i in range(40))
    controller = Controller(y)
    assert any(controller.step(copy).stop for copy in islice(copies, 12))


def test_the_default_window_grows_with_the_offer():
    assert replay(Plateau(), candidates=400) == 17


def test_explicit_settings_add_nothing_unless_told_to():
    noisy = {"scores": [0.3] * 30, "stderr": 0.1}
    for plain in (Plateau(6, 0.03), Plateau(window=6), Plateau(min_gain=0.03), Plateau(value=50)):
        assert replay(plain, **noisy) == 7
    assert replay(Plateau(6, 0.03, caution=1), **noisy) is None
    assert replay(Plateau(6, 0.03, hope=1), **noisy) == 25


def test_value_weighs_the_gain_against_the_costs_in_the_window():
    rule = Plateau(window=1, value=1000)
    assert rule(Trace([0.5, 0.6], costs=[500, 99])) is None
    assert rule(Trace([0.5, 0.6], costs=[1, 101])) == "plateau"


def test_a_perfect_score_on_few_rows_stops_nothing():
    assert replay(rules.default(), [0.5, 1, -1], rarer=2) is None
    assert replay(rules.default(), [0.5, 1, -1], rarer=10) == 2


def test_a_decline_must_stand_clear_of_the_noise():
    curve = [0.7, 0.6, 0.6, 0.6]
    assert (replay(Decline(), curve, stderr=0.03), replay(Decline(), curve, stderr=0.04)) == (
        4,
        None,
    )


def test_least_mark_counts_weak_sensors_in_a_row_from_chance():
    trace = Trace([0.5] * 5, marks=[0.6, 0.3, 0.38, 0.3, 0.3], chance=0.2)
    assert [n for n in range(6) if LeastMark(0.18)(trace.head(n))] == [2, 4, 5]
    assert [n for n in range(6) if LeastMark(0.18, patience=2)(trace.head(n))] == [5]
    with pytest.raises(ValueError, match="own score"):
        stopping_step(LeastMark(), FLAT)


def test_presets_are_ordered_and_the_default_tells_slow_gain_from_copies():
    presets = {make.__name__: make() for make in (rules.eager, rules.default, rules.cautious)}
    stage = {
        name: getattr(worlds, name)(sensors=24, test_rows=20) for name in ("slow_gain", "copies")
    }
    runs = simulate(stage, presets, replicates=3, selection=KeepAll()).runs
    bought = runs.pivot(index=["world", "replicate"], columns="rule", values="acquired")
    assert (np.diff(bought[list(presets)]) >= 0).all()
    assert bought["default"]["copies"].max() <= 12 < bought["default"]["slow_gain"].min()


@pytest.mark.parametrize(
    "make",
    [
        lambda: Plateau(window=0),
        lambda: Plateau(min_gain=-1),
        lambda: Plateau(caution=NAN),
        lambda: Plateau(hope="yes"),
        lambda: Plateau(value=0),
        lambda: Decline(patience=1.5),
        lambda: Cusum(threshold=-1),
        lambda: LeastMark(mark=2),
        lambda: Budget(),
        lambda: Target(80),
        lambda: stopping_step(Plateau, FLAT),
        lambda: stopping_step(Plateau(), 0.5),
        lambda: stopping_step(Plateau(), [0.5, "high"]),
        lambda: stopping_step(Plateau(), [0.5, math.inf]),
        lambda: stopping_step(lambda trace: True, FLAT),
    ],
)
def test_bad_settings_are_refused(make):
    with pytest.raises((TypeError, ValueError), match=r"must|needs|Pass|Return"):
        make()


@pytest.mark.parametrize(
    ("default", "numbers", "scores"),
    [
        (Cusum(), Cusum(0.005, 0.04), [0.05 + 0.0005 * step for step in range(12)]),
        (LeastMark(), LeastMark(0.18), [0.05]),
        (rules.thorough(), Plateau(window=20, min_gain=0.0005), [0.0999]),
    ],
    ids=str,
)
def test_a_default_that_follows_the_range_is_not_taken_for_its_number(default, numbers, scores):
    """On a range of 0.1, a default asks for a tenth of what the same number does."""
    whole, narrow = (Trace(scores, marks=scores, ceiling=ceiling) for ceiling in (1, 0.1))
    assert default(whole) == numbers(whole)
    assert default != numbers
    assert repr(default) != repr(numbers)
    assert (default(narrow), numbers(narrow)) == (None, "plateau")
