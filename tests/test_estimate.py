import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.model_selection import (
    KFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    PredefinedSplit,
    TimeSeriesSplit,
)

from sensoradd import Controller, Sensor, SensorWarning, measures, selection
from sensoradd.fusion import Joint, Mean, Stack
from sensoradd.rules import Never
from sensoradd.validation import CrossFit, Holdout, Prequential
from tests.planted import planted, run_all


def table(rows, strengths, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(rows) < 0.3 * rows
    X = rng.normal(size=(rows, len(strengths))) + np.outer(y, strengths)
    return pd.DataFrame(X).add_prefix("s"), y


def run(frame, y, fusion=None, **options):
    controller = Controller(y, fusion=fusion or Stack(), rule=Never(), **options)
    return controller.run(Sensor(name, frame[name]) for name in frame)


def codes(result):
    return {warning.code for warning in result.warnings}


def machines(count, seed=0):
    """Twenty near-identical rows of each machine."""
    frame, y = table(count, [1.0, 0.5], seed)
    groups = np.arange(count).repeat(20)
    jitter = np.random.default_rng(seed).normal(scale=0.1, size=(len(groups), 2))
    return frame.iloc[groups].reset_index(drop=True) + jitter, y[groups], groups


@pytest.mark.parametrize("validation", [None, Prequential(), Holdout(0.3)], ids=repr)
@pytest.mark.parametrize("measure", ["pem", "average_hit_rate"])
def test_the_interval_holds_the_score_on_fresh_rows(validation, measure):
    strengths = [1.0, 0.7, 0, 0]
    result = run(*table(600, strengths), validation=validation, measure=measure)
    truth = result.evaluate(*table(20_000, strengths, seed=1))[measure]
    assert result.estimate.low < truth < result.estimate.high
    assert result.estimate.high - result.estimate.low < (0.5 if validation else 0.3)  # Fewer rows.


def test_choosing_among_noise_flatters_the_score_but_not_the_estimate():
    results = []
    for seed in range(8):
        frame, y = table(500, [0] * 12, seed)
        sensors = (Sensor.from_probabilities(name, expit(frame[name])) for name in frame)
        results.append(Controller(y, fusion=Mean(), rule=Never()).run(sensors))
    assert np.mean([result.score for result in results]) > 0.08
    assert abs(np.mean([result.estimate.value for result in results])) < 0.06
    assert sum(result.estimate.low < 0 < result.estimate.high for result in results) >= 7
    assert sum("no_signal" in codes(result) for result in results) >= 7


def nests(caplog, result):
    """Tell whether the estimate, and the verdict with it, takes the nested folds."""
    with caplog.at_level("INFO", "sensoradd.estimate"):
        assert result.verdict == "keep"
    return bool(caplog.records)


@pytest.mark.parametrize(
    ("options", "nested"),
    [
        ({}, False),
        ({"groups": np.arange(400) // 4}, True),
        ({"validation": Holdout(0.5)}, True),
        ({"validation": CrossFit(2)}, True),
        ({"selection": selection.Prune(max_sensors=1)}, True),
    ],
    ids=["plain", "groups", "holdout", "two folds", "limited"],
)
def test_only_a_plain_run_with_clear_signal_is_spared_the_nested_folds(caplog, options, nested):
    result = run(*table(400, [1.5, 1.0]), Joint(), **options)
    assert nests(caplog, result) == nested
    truth = result.evaluate(*table(5000, [1.5, 1.0], seed=1))["pem"]
    assert result.estimate.low < truth < result.estimate.high


def test_the_bootstrap_takes_off_the_luck_of_choosing_among_equals():
    frame, y = table(600, [1.2] * 6)

    class Best(selection.Prune):
        def select(self, pool):
            return max(([i] for i in range(6)), key=pool.score)

    chosen = run(frame, y, Joint(), selection=Best())
    alone = run(frame[list(chosen.sensors)], y, Joint())
    # The best of six equals leads by 1.27 standard errors, which are about 0.04 here.
    assert 0.02 < alone.estimate.value - chosen.estimate.value < 0.06


def test_the_bootstrap_keeps_its_interval_within_the_range_of_the_measure(caplog):
    result = run(*table(200, [0.7] * 5), Joint(), measure=measures.specificity_at(0.99))
    with caplog.at_level("INFO", "sensoradd.estimate"):
        assert 0 <= result.estimate.low <= result.estimate.value <= result.estimate.high <= 1
    assert not caplog.records


def test_the_estimate_and_the_frontier_do_not_depend_on_what_was_asked_before():
    first, second = (run(*table(400, [1.5, 0.3, 1.0, 0]), Joint()) for _ in range(2))
    estimate, frontier = first.estimate, first.frontier
    second.cascade()
    second.choose(["s2"])
    pd.testing.assert_frame_equal(second.frontier, frontier)
    assert second.estimate == estimate


def test_it_is_computed_once_and_only_on_use():
    selections = []

    class Counted(selection.KeepAll):
        def select(self, pool):
            selections.append(1)
            return super().select(pool)

    result = run(*table(400, [1.5, 1.0]), selection=Counted())
    assert "not computed yet" in repr(result)
    assert "not computed yet" in result._repr_html_()
    assert len(selections) == 1
    assert "95% interval" in str(result)
    in_folds = len(selections)
    assert result.estimate is result.estimate
    assert result.stability.to_dict() == {"s0": 1.0, "s1": 1.0}
    assert repr(result) == str(result)
    assert len(selections) == in_folds > 1


def test_the_nested_folds_keep_late_sensors_that_only_trees_can_use():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(rng.random((900, 5)), columns=["hint", "a", "b", "across", "down"])
    y = np.floor(3 * frame[["across", "down"]] + 0.5).sum(axis=1) % 2 == 1
    frame["hint"] = rng.normal(0.8 * y)
    result = Controller(y).run([Sensor(c, frame[c]) for c in frame])
    assert result.stability[["across", "down"]].min() >= 0.5


def test_stability_tells_planted_sensors_from_noise():
    stability = run(*table(1000, [1.0, 0, 1.0, 0])).stability
    assert stability[["s0", "s2"]].min() == 1
    assert stability[["s1", "s3"]].max() <= 0.4


def test_the_interval_counts_machines_not_rows_whether_or_not_they_are_declared():
    frame, y, groups = machines(60)
    once = run(frame[::20], y[::20]).estimate
    for result in (run(frame, y), run(frame, y, groups=groups)):
        width = result.estimate.high - result.estimate.low
        assert width == pytest.approx(once.high - once.low, rel=0.25)


def test_a_few_rows_ranked_perfectly_leave_room_for_doubt():
    result = run(*table(40, [20.0]))
    assert result.estimate.high == 1
    assert result.estimate.low < 0.9


def test_too_few_rows_or_groups_give_no_estimate():
    assert run(*table(30, [2.0])).estimate is None  # Nine positives.
    assert run(*table(34, [2.0])).estimate is not None
    frame, y = table(200, [2.0])
    assert run(frame, y, groups=np.arange(200) % 2).estimate is None
    assert run(frame, y, groups=np.where(y, 9, np.arange(200) % 5)).estimate is None
    assert run(frame, y, groups=np.arange(200) % 3).estimate is not None


def test_a_long_stream_is_estimated_from_a_sample():
    result = run(*table(120_000, [1.0]))
    truth = 0.5205  # 2 Phi(1 / sqrt(2)) - 1, for classes one deviation apart.
    assert truth - 0.03 < result.estimate.low < truth < result.estimate.high < truth + 0.03


def test_the_frontier_rises_with_cost_and_marks_the_choice():
    frame, y = table(1500, [1.0, 0.8, 0.6, 0])
    sensors = (Sensor(name, frame[name], keep_cost=i + 1) for i, name in enumerate(frame))
    result = Controller(y, fusion=Stack()).run(sensors)
    frontier = result.frontier
    assert frontier["cost"].is_monotonic_increasing
    assert frontier["score"].is_monotonic_increasing
    assert frontier.loc[frontier["chosen"], ["sensors", "cost"]].to_numpy().tolist() == [
        [("s0", "s1", "s2"), 6.0]
    ]
    assert frontier["score"].iloc[0] == pytest.approx(measures.pem(y, frame["s0"]), abs=0.03)


def test_clean_data_raises_no_warning():
    frame, y = table(500, [1.0, 0.5])
    frame["s1"] = frame["s1"].mask(np.random.default_rng(1).random(500) < 0.3)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert run(frame, y).warnings == ()


@pytest.mark.parametrize(
    ("code", "rows", "change", "groups"),
    [
        ("few_positives", 100, lambda frame, y: frame, None),
        ("few_groups", 400, lambda frame, y: frame, np.arange(400) % 4),
        ("stuck_sensor", 400, lambda frame, y: frame.assign(s1=7.0), None),
        ("telling_gaps", 400, lambda frame, y: frame.assign(s1=frame["s1"].mask(y)), None),
        ("no_signal", 400, lambda frame, y: frame[["s1"]], None),
    ],
)
def test_each_doubt_is_listed_and_is_a_python_warning_at_the_callers_line(
    code, rows, change, groups
):
    frame, y = table(rows, [1.5, 0])
    with pytest.warns(SensorWarning, match=code) as caught:
        result = run(change(frame, y), y, groups=groups)
    assert codes(result) == {code}
    assert {warning.filename for warning in caught} == {__file__}


def test_rows_that_the_validation_never_scores_are_not_tested():
    frame, y = table(400, [0])
    memorised = np.where(np.arange(400) < 250, 0.1 + 0.8 * y, expit(frame["s0"]))
    for order, held in [(slice(None), slice(250, None)), (slice(None, None, -1), slice(150))]:
        controller = Controller(y[order], validation=Holdout(held))
        result = controller.run([Sensor.from_probabilities("vendor", memorised[order])])
        assert result.estimate.low < 0 < result.estimate.high


@pytest.mark.parametrize("validation", [Prequential(280), Holdout(120)], ids=repr)
def test_on_a_stream_no_later_row_teaches_the_estimate(validation):
    frame, y = table(400, [2.0])
    frame.loc[280:, "s0"] -= 4 * y[280:]  # The sensor turns round.
    assert run(frame, y, validation=validation).estimate.value < 0.2


def test_a_validation_that_divides_groups_is_flagged_and_not_believed():
    frame, y, groups = machines(30)
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(30, 6))[groups]).add_prefix("s")
    folds = CrossFit(KFold(5, shuffle=True, random_state=0))
    result = run(frame, y, groups=groups, validation=folds)
    assert result.score > 0.8
    assert {"divided_groups", "no_signal"} <= codes(result)
    assert "divided_groups" not in codes(run(frame, y, groups=groups))


def test_an_index_that_matches_only_in_part_is_flagged():
    frame, y = table(300, [1.5])
    y = pd.Series(y)
    assert "unmatched_rows" in codes(run(frame.set_axis(frame.index + 1), y))
    assert (codes(run(frame[20:], y)), codes(run(frame, y[20:]))) == ({"partly_measured"}, set())
    with pytest.raises(ValueError, match="lack 200 of the labelled rows"):
        run(frame, y).evaluate(frame[:100], y)


def test_with_plain_labels_a_sensor_follows_an_earlier_one_with_the_same_ids():
    first, second = (
        pd.Series(p, list("abcd")) for p in ([0.1, 0.6, 0.5, 0.9], [0.6, 0.1, 0.9, 0.5])
    )
    controller = Controller([0, 0, 1, 1], fusion=Mean())
    controller.step(Sensor.from_probabilities("A", first))
    assert controller.step(Sensor.from_probabilities("B", second[::-1])).pem == 1


@pytest.mark.parametrize("machines", [5, 25])
def test_the_estimate_follows_the_callers_splitter(machines):
    """Each machine has a code and a label of its own, and only the splitter knows the machines."""
    machine = np.arange(600) % (2 * machines)
    labels = np.random.default_rng(0).permutation(2 * machines) < machines
    y, sensors = labels[machine], [Sensor("code", [f"m{i}" for i in machine])]
    by_machine = CrossFit(PredefinedSplit(machine // 2))
    assert Controller(y).run(sensors).estimate.value > 0.9
    assert Controller(y, validation=by_machine).run(sensors).estimate.value < 0.2


def test_a_splitter_that_divides_groups_does_not_flatter_the_estimate():
    machine = np.arange(600) // 20
    y, sensors = machine % 2 == 0, [Sensor("code", [f"m{i}" for i in machine])]
    shuffled = CrossFit(KFold(5, shuffle=True, random_state=0))
    result = Controller(y, groups=machine, validation=shuffled).run(sensors)
    assert result.score > 0.9
    assert result.estimate.value < 0.2


def test_many_forward_splits_are_tested_to_the_end_of_the_stream():
    frame, y = table(600, [0])
    frame.loc[:299, "s0"] += 2.5 * y[:300]  # The sensor dies halfway.
    result = run(frame, y, validation=CrossFit(TimeSeriesSplit(25)))
    assert result.estimate.low < result.score < 0.6


def test_leave_one_out_estimates_separable_classes_as_perfect():
    assert run(*table(36, [10]), validation=CrossFit(LeaveOneOut())).estimate.value == 1


def test_a_splitter_gets_no_estimate_from_two_groups():
    splitter, groups = CrossFit(LeaveOneGroupOut()), np.arange(200) % 2
    assert run(*table(200, [1]), groups=groups, validation=splitter).estimate is None


def test_five_groups_that_agree_leave_room_for_a_sixth_that_does_not():
    frame, y = planted(1000, a=3.0)
    estimate = run_all(frame, y, groups=np.arange(1000) % 5).estimate
    assert 0 < estimate.low < estimate.value * 5 / 6
