"""Parts written from the protocols alone, with no base class."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import LeaveOneOut

from sensoradd import Controller, Sensor, fusion, measures, rules, split_sensors
from sensoradd.protocols import Folds
from sensoradd.validation import CrossFit
from tests.planted import own_scores, planted, run_all

FRAME, Y = planted(200, a=1.5, noise=0, b=1.5)


class Centres:
    fits = 0

    def fit(self, X, y):
        Centres.fits += 1
        self.low, self.high = X[y == 0].mean(axis=0), X[y == 1].mean(axis=0)

    def predict_proba(self, X):
        p = 1 / (1 + np.exp(-(X - (self.low + self.high) / 2) @ (self.high - self.low)))
        return np.column_stack([1 - p, p])


def test_a_model_is_copied_and_earlier_sensors_are_not_trained_again():
    template, start = Centres(), Centres.fits
    controller = Controller(Y, model=template)
    for count, sensor in enumerate(split_sensors(FRAME), 1):
        step = controller.step(sensor)
        assert Centres.fits - start == 5 * count
    assert step.pem > 0.75
    assert vars(template) == {}


def test_a_model_that_returns_one_column_is_told_the_shape():
    class Flat(Centres):
        def predict_proba(self, X):
            return super().predict_proba(X)[:, 1]

    with pytest.raises(ValueError, match=r"Sensor 'sensor'.*shape \(40, 2\)"):
        own_scores(FRAME, Y, model=Flat())


class Average:
    def fit(self, panel, y):
        return self

    def predict(self, panel):
        return np.ma.masked_invalid(panel.probabilities).mean(axis=1).filled(np.nan)


def test_a_fusion_can_reproduce_mean():
    own, built_in = (run_all(FRAME, Y, fusion=part) for part in (Average(), fusion.Mean()))
    assert own.sensors == built_in.sensors
    assert_allclose(own.history["pem"], built_in.history["pem"], atol=0.005)
    assert_allclose(own.model.predict_proba(FRAME), built_in.model.predict_proba(FRAME))


def test_a_fusion_that_learns_from_raw_columns_is_cross_fitted():
    class Lookup:
        def fit(self, panel, y):
            self.labels = dict(zip(panel.members[0].readings.values[0], y, strict=True))
            return self

        def predict(self, panel):
            return np.array(
                [self.labels.get(x, np.nan) for x in panel.members[0].readings.values[0]]
            )

    assert abs(Controller(Y, fusion=Lookup()).step(Sensor("a", FRAME["a"])).pem) < 0.05


def test_leaving_one_out_does_not_show_a_fusion_the_label_through_the_prevalence():
    class Prevalence:
        def fit(self, panel, y):
            self.share = y.mean()
            return self

        def predict(self, panel):
            return np.full(len(panel), 1 - self.share)

    controller = Controller(Y[:30], fusion=Prevalence(), validation=CrossFit(LeaveOneOut()))
    assert controller.step(Sensor("noise", FRAME["noise"][:30])).pem == 0


def test_a_rule_gives_its_own_reason_and_combines_with_others():
    def flat(trace):
        return "flat" if len(trace) > 1 and trace.scores[-1] < trace.scores[-2] + 0.05 else None

    for rule in (flat, flat | rules.Never(), rules.Never() | flat):
        result = Controller(Y, rule=rule).run(split_sensors(FRAME))
        assert (result.reason, result.acquired) == ("flat", ("a", "noise"))


def test_a_measure_decides_while_pem_is_still_reported():
    measure = partial(measures.hit_rate, quota=60)
    controller = Controller(Y, measure=measure)
    step = controller.step(Sensor("a", FRAME["a"]))
    assert step.score == pytest.approx(measure(Y, controller.ranking))
    assert step.gain == pytest.approx(step.score - Y.mean())
    assert step.pem == pytest.approx(measures.pem(Y, controller.ranking))
    assert 0 < step.stderr < 0.1


class Fixed:
    def __init__(self, *positions):
        self.positions = positions

    def select(self, pool):
        return self.positions


def test_a_selection_is_obeyed_but_cannot_drop_a_required_sensor():
    sensors = [Sensor(name, FRAME[name], required=name == "a") for name in FRAME]
    result = Controller(Y, selection=Fixed(2)).run(sensors)
    assert result.sensors == result.model.sensors == ("a", "b")


@pytest.mark.parametrize("position", [3, -1, "a"])
def test_a_selection_must_return_positions(position):
    with pytest.raises((TypeError, ValueError), match="selection's sensor position"):
        run_all(FRAME, Y, selection=Fixed(position))


class OddRows:
    def __init__(self, train=slice(0, None, 2)):
        self.train = train

    def plan(self, y, groups):
        rows = np.arange(len(y))
        return Folds(y, groups, [(rows[self.train], rows % 2 == 1)])


def test_a_validation_chooses_the_scored_rows():
    result = run_all(FRAME, Y, validation=OddRows())
    assert sorted(result.ranking.index) == list(range(1, 200, 2))
    assert result.score > 0.7


def test_a_validation_that_leaks_is_refused():
    with pytest.raises(ValueError, match="tests rows that it trains on"):
        Controller(Y, validation=OddRows(train=slice(None)))
