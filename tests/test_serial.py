"""Rows in order of time, and rows in groups that nobody declared. All are simulated."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold

from sensoradd import Controller, Sensor, SensorSelector, fusion, logs, split_sensors
from sensoradd.validation import CrossFit
from tests.planted import codes, planted, planted_logs, planted_target, run_all

STACK, TASKS = fusion.Stack(), ["binary", "multiclass", "regression"]


def record(seed, labels, readings, shift=0.0, task="binary", rows=1000):
    """Return three sensors and labels with these autocorrelations. The label shifts the first."""
    rng = np.random.default_rng(seed)

    def series(memory, *shape):
        shocks = rng.normal(size=(rows + 300, *shape))
        return lfilter([np.sqrt(1 - memory**2) or 1], [1, -memory], shocks, axis=0)[300:]

    hidden, X = series(labels), series(readings, 3)
    cuts = np.quantile(hidden, [0.7] if task == "binary" else [0.3, 0.6])
    y = hidden if task == "regression" else np.digitize(hidden, cuts)
    X[:, 0] += shift * y / y.std()
    return pd.DataFrame(X).add_prefix("s"), pd.Series(y)


@pytest.mark.parametrize("task", TASKS)
def test_random_walks_are_never_kept(task):
    for seed in range(4):
        parts = {"fusion": STACK} if seed or task != "binary" else {}
        assert run_all(*record(seed, 0.98, 1, task=task), task=task, **parts).verdict != "keep"


@pytest.mark.parametrize("task", TASKS)
def test_signal_in_a_long_record_is_kept_and_its_interval_holds(task):
    result = run_all(*record(0, 0.8, 0.8, 1, task), task=task, fusion=STACK)
    fresh = result.evaluate(*record(1, 0.8, 0.8, 1, task, rows=20_000))["value"]
    assert (result.verdict, result.sensors[0], result.warnings) == ("keep", "s0", ())
    assert result.estimate.low < fresh < result.estimate.high
    assert "in order of time, with a gap" in result.validation
    assert result.validation in str(result)
    assert result.to_dict()["validation"].endswith("30 blocks of time")


def test_signal_in_a_short_record_is_at_best_checked():
    result = run_all(*record(3, 0.995, 0.95, 1.5), fusion=STACK)
    assert (result.verdict, codes(result)) == ("check", {"short_record"})


def test_a_quantity_that_rests_on_a_drifting_sensor_is_checked():
    frame, y = record(0, 0.7, 0.7, 1, "regression")
    season = np.linspace(-2, 2, 1000)
    beside = run_all(frame.assign(season=season), y, fusion=STACK)
    within = run_all(frame.assign(s0=frame["s0"] + season), y, fusion=STACK)
    assert (beside.verdict, within.verdict, codes(within)) == ("keep", "check", {"short_record"})


def test_no_model_trains_within_the_gap_of_a_row_that_it_scores():
    distances = []

    class Spy:
        def fit(self, panel, y):
            self.times = panel.members[0].readings.values[0]
            return self

        def predict(self, panel):
            distances.append(
                np.abs(panel.members[0].readings.values[0][:, None] - self.times).min()
            )
            return panel.probabilities[:, 0]

    y = np.arange(1000) // 20 % 2  # Its autocorrelation falls by a tenth a row.
    result = Controller(y, fusion=Spy()).run([Sensor("clock", np.arange(1000.0))])
    assert result.estimate is not None
    assert "a gap of 10 rows" in result.validation
    assert min(distances) == 11


def test_errors_count_blocks_when_the_readings_are_serial():
    def step(seed):
        frame, y = record(seed, 0.9, 0.9, 0.4)
        return Controller(y, fusion=STACK).step(Sensor("s0", frame["s0"]))

    steps = pd.DataFrame(map(vars, map(step, range(40))))
    assert steps["stderr"].mean() == pytest.approx(steps["pem"].std(), rel=0.3)


def test_an_alarm_and_a_test_count_blocks_too():
    frame, y = record(0, 0.9, 0.9, 0.7)
    mixed = np.random.default_rng(0).permutation(len(y))
    widths = []
    for rows in (slice(None), mixed):
        result = run_all(frame.iloc[rows], y.iloc[rows], fusion=STACK)
        rate = result.operating_point(sensitivity=0.8).sensitivity
        test = result.evaluate(frame.iloc[rows], y.iloc[rows])
        widths.append([rate.high - rate.low, test["high"] - test["low"]])
    assert min(np.divide(*widths)) > 1.5


@pytest.mark.parametrize(("seed", "task"), list(enumerate(TASKS)))
def test_a_table_that_is_only_sorted_or_shuffled_counts_rows(task, seed):
    frame, y = planted_target(task, 600, seed)
    frame["exact"] = frame["a"] + frame["b"]
    frame["flag"] = np.isin(np.arange(600), [7, 8, 300]).astype(float)
    for rows in (y.sort_values(kind="stable").index, y.sample(frac=1, random_state=seed).index):
        result = run_all(frame.loc[rows], y[rows], fusion=STACK)
        assert result.validation == "5 folds; errors count 600 independent rows"


def test_a_serial_table_that_was_shuffled_keeps_the_plain_folds():
    frame, y = (part.sample(frac=1, random_state=0) for part in record(0, 0.9, 0.9, 1))
    plain = run_all(frame, y, fusion=STACK, validation=CrossFit(StratifiedKFold(5)))
    assert run_all(frame, y, fusion=STACK).ranking.equals(plain.ranking)


def test_sorted_labels_beside_drifting_readings_are_not_believed():
    frame, _ = record(0, 0, 1)
    result = run_all(frame, np.arange(1000) >= 500)
    assert "short_record" in codes(result)


def test_rows_of_no_weight_take_no_time():
    frame, y = record(0, 0.8, 0.8, 1, rows=600)
    kept = np.random.default_rng(0).random(600) < 0.7
    weighted = run_all(frame, y, weights=1.0 * kept, fusion=STACK)
    dropped = run_all(frame[kept], y[kept], fusion=STACK)
    assert weighted.validation == dropped.validation
    assert weighted.score == pytest.approx(dropped.score, abs=0.01)


def test_the_callers_groups_or_splits_win():
    frame, y = record(0, 0.98, 1)
    grouped = run_all(frame, y, fusion=STACK, groups=np.arange(1000) // 50)
    assert grouped.validation == "5 folds of whole groups; errors count 20 groups"
    own = run_all(frame, y, validation=CrossFit(KFold(4, shuffle=True, random_state=0)))
    assert own.validation.startswith("4 splits of your own validation")
    assert own.score > 0.5  # The noise tells which row is whose neighbour.
    assert "serial_labels" in codes(own)


def test_a_late_serial_sensor_gives_the_steps_that_an_early_one_would():
    frame, y = record(0, 0.9, 0.9, 0.5)
    white = Sensor("white", np.random.default_rng(1).normal(y))
    controller = Controller(y, fusion=fusion.Mean())
    first = controller.step(white)
    controller.step(Sensor("slow", frame["s0"]))
    replayed = controller.result().history.iloc[0]
    assert replayed["pem"] == first.pem
    assert replayed["stderr"] != first.stderr


def through_a_file(X, y, path):
    X.join(y, how="inner").to_csv(path)
    table = pd.read_csv(path, index_col=list(range(X.index.nlevels)))
    return table.drop(columns="label"), table["label"]


JOURNEYS = {
    "join": lambda X, y, _: (X, X.join(y, how="inner")["label"]),
    "array": lambda X, y, _: (X.loc[y.index], y.to_numpy()),
    "file": through_a_file,
    "shuffle": lambda X, y, _: (X, X.join(y, how="inner").sample(frac=1, random_state=0)["label"]),
    "shuffled array": lambda X, y, _: (
        X.loc[y.sample(frac=1, random_state=0).index],
        y.sample(frac=1, random_state=0).to_numpy(),
    ),
}


@pytest.mark.parametrize(
    ("journey", "units", "dated"),
    [
        *product(JOURNEYS, [12, 1], [True]),
        *[("file", 12, False), ("shuffled array", 12, False), ("shuffle", 2, True)],
    ],
)
def test_labels_from_logs_keep_their_plan_while_an_index_has_the_times(
    journey, units, dated, tmp_path
):
    log, events = planted_logs(units, memory=0.999)
    span = pd.Timedelta("1min") if dated else 1
    if dated:
        log["time"], events["time"] = (
            pd.Timestamp(2025, 3, 1) + t.time * span for t in (log, events)
        )
    by = "unit" if units > 1 else None
    log = log if by else log.drop(columns="unit")
    X = logs.windows(log, every=6 * span, window=60 * span, by=by, stats=["mean"])
    X, y = JOURNEYS[journey](X, logs.label(X, events, horizon=48 * span), tmp_path / "table.csv")
    result = Controller(y, fusion=STACK).run(split_sensors(X))
    assert result.verdict == "do_not_buy"
    assert result.validation.endswith("12 groups" if units == 12 else "blocks of time")


def test_a_shuffled_record_with_its_times_gives_the_ordered_ones_result():
    frame, y = record(0, 0.9, 0.9, 0.7)
    frame.index = y.index = pd.date_range("2025-03-01", periods=len(y), freq="h")
    mixed = y.sample(frac=1, random_state=0)
    ordered, shuffled = (run_all(frame, labels, fusion=STACK) for labels in (y, mixed))
    assert (shuffled.estimate, shuffled.validation) == (ordered.estimate, ordered.validation)
    assert shuffled.probabilities.equals(ordered.probabilities[mixed.index])
    selector = SensorSelector(order=[0, 1, 2], fusion=STACK)
    assert selector.fit(frame.loc[mixed.index].to_numpy(), mixed).result_.score == ordered.score


HOURS = pd.date_range("2025-03-01", periods=1000, freq="h")
DISGUISES = {
    "days and times": (pd.MultiIndex.from_arrays([HOURS.normalize(), HOURS]), None),
    "days and hours": (
        pd.MultiIndex.from_arrays(np.divmod(np.arange(1000), 24), names=["day", "hour"]),
        None,
    ),
    "sorted by the hour": (HOURS, np.argsort(HOURS.hour, kind="stable")),
    "a lost time": (HOURS.where(HOURS[0] != HOURS), np.random.default_rng(0).permutation(1000)),
    "ids and times": (
        pd.MultiIndex.from_arrays([np.arange(1000) * 7 % 1000, HOURS]),
        np.random.default_rng(0).permutation(1000),
    ),
    "categories": (pd.CategoricalIndex(HOURS), np.random.default_rng(0).permutation(1000)),
    "categories with a gap": (
        pd.CategoricalIndex([None, *range(1, 1000)], name="hour"),
        np.random.default_rng(0).permutation(1000),
    ),
    "arrow": (HOURS.astype("timestamp[us][pyarrow]"), np.random.default_rng(0).permutation(1000)),
}


@pytest.fixture(scope="module")
def plain_estimate():
    return run_all(*record(0, 0.98, 1), fusion=STACK).estimate


@pytest.mark.parametrize("disguise", DISGUISES)
def test_one_record_is_recognised_however_its_index_tells_the_time(disguise, plain_estimate):
    (frame, y), (index, rows) = record(0, 0.98, 1), DISGUISES[disguise]
    rows = slice(None) if rows is None else rows
    result = run_all(frame.set_axis(index).iloc[rows], y.set_axis(index).iloc[rows], fusion=STACK)
    assert result.estimate == plain_estimate


def test_the_callers_splits_of_a_shuffled_record_are_doubted():
    frame, y = (part.set_axis(HOURS).sample(frac=1, random_state=0) for part in record(0, 0.98, 1))
    plain = run_all(frame.set_axis(range(1000)), y.to_numpy(), validation=CrossFit(KFold(3)))
    result = run_all(frame, y, validation=CrossFit(KFold(3)))
    assert result.score == pytest.approx(plain.score, abs=0.03)
    assert (result.verdict, codes(result)) == ("check", {"serial_labels"})


@pytest.mark.parametrize("seed", range(3))
def test_random_walks_in_other_shapes_are_not_kept(seed):
    frame, y = record(seed, 0.98, 1)
    fleet = [record([seed, machine], 0.98, 1, rows=200) for machine in range(6)]
    in_turns = (
        pd.concat([part.set_axis(HOURS[:200]) for part in parts]).sort_index(kind="stable")
        for parts in zip(*fleet, strict=True)
    )
    again = frame + np.random.default_rng(0).normal(0, 0.001, frame.shape)
    tables = {
        "the life that is left": (frame, np.arange(1000, 0, -1) + 0.5),
        "a slow logger": (frame[::2], y),
        "machines in turns": tuple(in_turns),
        "exported twice": (pd.concat([frame, again], ignore_index=True), np.tile(y, 2)),
    }
    kept = [
        name for name, table in tables.items() if run_all(*table, fusion=STACK).verdict == "keep"
    ]
    assert not kept


@pytest.mark.parametrize("sites", [2, 12])
def test_samples_that_were_numbered_by_their_label_tell_no_time(sites):
    frame, y = planted(600)
    rows = np.argsort(y, kind="stable")
    levels = [np.random.default_rng(0).integers(sites, size=600), np.arange(600)]
    index = pd.MultiIndex.from_arrays(levels, names=["site", "sample"])
    result = run_all(frame.iloc[rows].set_axis(index), y.iloc[rows].set_axis(index), fusion=STACK)
    assert result.validation.endswith("600 independent rows")


def test_an_index_of_sites_or_classes_makes_no_groups():
    frame, y = planted(600)
    for first in (np.arange(600) % 3, y):
        index = pd.MultiIndex.from_arrays([first, np.arange(600)], names=["site", "sample"])
        result = run_all(frame.set_axis(index), y.set_axis(index), fusion=STACK)
        assert result.validation.endswith("600 independent rows")


@pytest.mark.parametrize("shift", [0, 1.5])
@pytest.mark.parametrize("arrange", [np.sort, np.array, np.random.default_rng(0).permutation])
def test_near_copies_share_a_fold_and_count_as_one(shift, arrange):
    frame, y = planted(150, a=shift, b=0, c=0, d=0)
    rows = arrange(np.tile(np.arange(150), 3))
    copies = frame.iloc[rows] + np.random.default_rng(1).normal(0, 0.01, (450, 4))
    parts = {} if (shift, arrange) == (0, np.array) else {"fusion": STACK}
    result = run_all(copies.reset_index(drop=True), y[rows].to_numpy(), **parts)
    truth = 2 * roc_auc_score(y, frame["a"]) - 1
    assert result.estimate.low < truth < result.estimate.high < 0.95
    assert result.verdict == ("check" if shift else "do_not_buy")
    assert "near copies grouped" in result.validation


def test_a_sensor_that_tells_a_rare_label_makes_no_group_of_it():
    rng = np.random.default_rng(0)
    y = rng.random(600) < 0.08
    result = Controller(y).run([Sensor("alarm", rng.normal(y, 0.001))])
    assert result.estimate.value == 1
    assert "no_signal" not in codes(result)


def test_four_classes_of_sixteen_machines_are_kept():
    for seed in range(3):
        rng, machine = np.random.default_rng(seed), np.arange(480) // 30
        y = machine % 4
        X = rng.normal(2.5 * np.eye(4)[y] + rng.normal(0, 0.7, (16, 4))[machine])
        result = run_all(pd.DataFrame(X), y, task="multiclass", groups=machine, fusion=STACK)
        assert (result.verdict, result.estimate.low > 0) == ("keep", True)


def test_rare_classes_keep_the_sensors_that_tell_them():
    results = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        y = rng.choice(4, 1200, p=[0.85, 0.05, 0.05, 0.05])
        frame = pd.DataFrame(rng.normal(0.8 * (y[:, None] == [1, 2, 3])))
        results.append(run_all(frame, y, task="multiclass"))
    assert not any(result.warnings for result in results)
    # The skill is only about 0.025, so any one run may be unlucky.
    assert sum(result.verdict == "keep" for result in results) >= 4
    assert sum(len(result.sensors) == 3 for result in results) >= 3


def test_one_large_group_cannot_outvote_many_small_ones():
    groups = np.append(np.arange(800) // 10, [80] * 150)
    y = groups % 2 == 0
    readings = np.random.default_rng(0).normal(3 * (y & (groups < 80)))
    result = Controller(y, groups=groups, fusion=STACK).run([Sensor("heat", readings)])
    assert (result.verdict, result.warnings) == ("undecided", ())
    assert result.estimate.low < 0
    assert "Undecided: the interval reaches chance" in str(result)


@pytest.mark.parametrize(("seed", "shift"), [(0, 3.5), (1, 3.5), (6, 2)])
def test_useless_rare_flags_leave_the_score_alone(seed, shift):
    rng = np.random.default_rng(seed)
    y = rng.random(3000) < 0.07
    controller = Controller(y, fusion=STACK)
    first = controller.step(Sensor("assay", rng.normal(shift * y))).pem
    for i in range(15):
        flag = rng.permutation(3000) < rng.choice([1, 2, 5, 20])
        assert controller.step(Sensor(f"flag {i}", flag)).pem > first - 0.01
