"""What the page tells whoever signs: the saving, the errors, and how sure the choice is."""

import re

import numpy as np
import pytest

from sensoradd import Controller, Sensor, SensorSelector, report, rules
from sensoradd.fusion import Mean, Stack
from sensoradd.selection import Prune
from tests.planted import planted, planted_target, run_all
from tests.test_report import saved

FRAME, Y = planted(600, a=2, b=1.5, c=0, d=0)


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    """These tests read only the words, and drawing would take most of their time."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *args, **options: None)


@pytest.fixture(scope="module")
def result():
    return run_all(FRAME, Y, fusion=Stack())


@pytest.mark.parametrize(
    ("prices", "saving"),
    [
        ([1, 1, 1, 1], "50% against keeping all 4 sensors tried: 2 fewer to run, counting every"),
        ([1, 1, 0, 0], "None: the 2 sensors left out would cost nothing"),
        ([0.5, 0.5, 1e4, 0], "Over 99% against"),
    ],
)
def test_the_saving_says_what_it_counts(prices, saving, tmp_path):
    sensors = [Sensor(n, FRAME[n], keep_cost=price) for n, price in zip(FRAME, prices, strict=True)]
    controller = Controller(Y, fusion=Stack(), rule=rules.Never(), selection=Prune(max_sensors=2))
    assert f"Saving {saving}" in saved(controller.run(sensors), tmp_path)


def test_the_saving_counts_sensors_that_were_never_tried(tmp_path):
    frame, y = planted(first=3.6, **{f"s{i}": 0 for i in range(20)})
    selector = SensorSelector(order=list(frame), fusion=Stack(), keep_cost={"s19": 80}).fit(
        frame, y
    )
    assert selector.result_.acquired == ("first",)
    text = saved(selector.result_, tmp_path)
    assert text.startswith("Keep 1 of the 21 sensors on offer")
    assert "Saving 99% against keeping all 21 sensors on offer: a cost of 1 in place of 100" in text


def test_the_errors_in_a_thousand_are_those_of_new_rows(result, tmp_path):
    new, y = planted(20_000, seed=1, a=2, b=1.5, c=0, d=0)
    point = result.operating_point(sensitivity=0.95, prevalence=0.1)
    alarms, text = point.model.predict(new), saved(result, tmp_path, point)
    ranges = r"\(([\d.]+) to ([\d.]+)\)"
    found = re.search(rf"about 100 are positive.*? {ranges} of them .*? {ranges} false", text)
    bounds = [float(bound) for bound in found.groups()]
    assert bounds[0] < 100 * np.mean(~alarms[y]) < bounds[1]
    assert bounds[2] < 900 * np.mean(alarms[~y]) < bounds[3]
    assert "No threshold has been chosen" not in text
    assert "No threshold has been chosen" in saved(result, tmp_path)


def test_a_cascade_shows_what_it_saves_and_loses(result, tmp_path):
    cascade = result.cascade()
    assert f"saves a further {cascade.saving:.0%}, and loses" in saved(result, tmp_path, cascade)


def test_a_choice_among_equals_is_never_called_steady(result, tmp_path):
    assert "How sure is the choice? Steady." in saved(result, tmp_path)
    equals = planted(400, **{f"s{i}": 0.9 for i in range(12)})
    lucky = run_all(*equals, fusion=Mean(), selection=Prune(max_sensors=3))
    assert lucky.stability[list(lucky.sensors)].min() >= 0.9
    assert "How sure is the choice? Another set may do as well." in saved(lucky, tmp_path)


def test_a_sensor_that_is_seldom_chosen_again_is_in_doubt(tmp_path):
    frame, y = planted(200, seed=2, **{f"s{i}": 0.9 for i in range(12)})
    lucky = run_all(frame, y, fusion=Mean(), selection=Prune(max_sensors=4))
    name = lucky.stability[list(lucky.sensors)].idxmin()
    text = saved(lucky, tmp_path)
    assert "How sure is the choice? Not sure." in text
    assert f"{name} ({lucky.stability[name]:.0%})" in text
    assert f"{name} (in doubt)" in text


def test_a_sensor_alone_scores_as_the_set_of_only_that_sensor(tmp_path):
    frame, _ = planted(400, a=0, b=0)
    ripple = run_all(frame, (np.sin(3 * frame["a"]) + 0.3 * frame["b"] > 0))
    alone = ripple.choose(["a"]).score
    assert alone > ripple.history["mark"].iloc[0] + 0.1
    assert f" {alone:.3f} {ripple.rows:,} 100% " in saved(ripple, tmp_path).partition("2 b")[0]


def test_unmet_limits_are_the_decision(tmp_path):
    text = saved(run_all(FRAME, Y, fusion=Stack(), selection=Prune(min_score=0.99)), tmp_path)
    assert text.startswith("No set meets the limits")
    assert "Saving" not in text


def test_only_binary_labels_have_errors_in_a_thousand(tmp_path):
    assert "1,000" not in saved(run_all(*planted_target("regression"), fusion=Stack()), tmp_path)


def test_an_alarm_must_be_the_results_own(result, tmp_path):
    with pytest.raises(TypeError, match="operating_point or cascade"):
        report.save(result, tmp_path / "page.html", alarm=0.5)
    with pytest.raises(ValueError, match="other sensors"):
        report.save(result, tmp_path / "page.html", alarm=result.choose(["a"]).cascade())


def test_a_cascade_that_loses_nothing_shows_no_minus_sign(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.random(400) < 0.3
    shifts = {"a": 1.5, "b": 1.0, "noise": 0.0}
    result = Controller(y).run([Sensor(name, rng.normal(d * y)) for name, d in shifts.items()])
    point = result.operating_point(sensitivity=0.9, cascade=0.02)
    assert "loses 0.000 of" in saved(result, tmp_path, point)
