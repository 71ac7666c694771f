"""What must hold of any table, tried on seeded random ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from river import linear_model
from sklearn.tree import ExtraTreeClassifier

from sensoradd import Controller, fusion, models, split_sensors
from sensoradd.validation import Prequential
from tests.planted import codes, messy, run_all

each_fusion = pytest.mark.parametrize("part", [fusion.Mean(), fusion.Stack(), None], ids=str)


def table(seed, rows=240):
    """Four sensors, with gaps, categories, counts and a useless one."""
    frame, y = messy(rows, seed)
    rng = np.random.default_rng([seed, 2])
    frame.columns = ["a.level", "a.drift", "b.colour"]
    frame["b.count"] = rng.poisson(1 + y)
    frame["c.spread"] = rng.normal(size=rows) * (1 + y)
    frame["d.noise"] = rng.lognormal(size=rows)
    return frame, y


def assert_same_decision(first, second):
    assert (first.sensors, first.acquired) == (second.sensors, second.acquired)
    assert first.reason == second.reason
    assert_allclose(first.history["score"], second.history["score"], atol=1e-3)
    assert_allclose(first.ranking.sort_index(), second.ranking.sort_index(), atol=1e-4)


@each_fusion
@pytest.mark.parametrize("seed", range(3))
def test_units_offsets_and_column_order_do_not_change_the_decision(part, seed):
    (frame, y), rng = table(seed), np.random.default_rng(seed)
    moved = frame[["a.drift", "a.level", "b.count", "b.colour", "c.spread", "d.noise"]].copy()
    for name in moved.select_dtypes("number"):
        moved[name] = (moved[name] + rng.uniform(-1e6, 1e6)) * 10 ** rng.uniform(-12, 12)
    moved["b.colour"] = moved["b.colour"].map({"red": "z", "green": "y", "blue": "x"})
    plain, other = (Controller(y, fusion=part).run(split_sensors(t)) for t in (frame, moved))
    assert_same_decision(plain, other)
    assert_allclose(plain.model.predict_proba(frame), other.model.predict_proba(moved), atol=1e-4)


@each_fusion
def test_which_class_is_called_positive_does_not_change_pem(part):
    frame, y = table(0)
    first, second = (run_all(frame, y, pos_label=label, fusion=part) for label in (True, False))
    assert_allclose(first.history["pem"], second.history["pem"], atol=0.01)


@each_fusion
def test_shuffled_labels_give_no_signal(part):
    frame, y = table(0, rows=400)
    steps = []
    for seed in range(10):
        controller = Controller(np.random.default_rng(seed).permutation(y), fusion=part)
        steps.append([controller.step(sensor) for sensor in split_sensors(frame)][-1].pem)
    # One run's error is 0.06, and a fusion that learns flatters its own score by about 0.05.
    assert abs(np.mean(steps)) < 0.1
    result = controller.result()
    assert "no_signal" in codes(result)
    assert result.estimate.low < 0 < result.estimate.high


def stream_scores(frame, y, **options):
    controller = Controller(y, validation=Prequential(30, delay=5), **options)
    for sensor in split_sensors(frame):
        controller.step(sensor)
    return controller.ranking.sort_index()


@pytest.mark.parametrize(
    "options",
    [
        {"fusion": fusion.Mean()},
        {"fusion": fusion.Stack()},
        {},
        {"model": models.GaussianNB()},
        {"model": linear_model.LogisticRegression()},
        {"model": ExtraTreeClassifier(max_depth=3)},
    ],
    ids=["Mean", "Stack", "default", "GaussianNB", "river", "scikit-learn"],
)
def test_on_a_stream_no_later_row_changes_an_earlier_score(options):
    cut, (frame, y), (other, other_y) = 55, table(0, rows=80), table(1, rows=80)
    other["a.level"] = 1000 * other["a.level"]
    other["b.colour"] = other["b.colour"].replace("red", "mauve")
    other[:cut] = frame[:cut]
    other_y[: cut - 6] = y[: cut - 6]  # Labels that are still on their way may differ too.
    first, second, short = (
        stream_scores(*data, **options).loc[: cut - 1]
        for data in ((frame, y), (other, other_y), (frame[:cut], y[:cut]))
    )
    assert_allclose(second, first, atol=1e-9)
    assert_allclose(short, first, atol=1e-9)
