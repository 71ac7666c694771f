"""An alarm on rows in time: its events, its false alarms, and the rule that it must persist."""

import itertools
import json
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

from sensoradd import (
    Controller,
    Sensor,
    fusion,
    load_model,
    logs,
    report,
    rules,
    selection,
    split_sensors,
)
from tests.planted import planted, planted_logs

PARTS = {"fusion": fusion.Stack(), "rule": rules.Never(), "selection": selection.KeepAll()}
START, HORIZON = pd.Timestamp("2025-03-28", tz="Europe/Berlin"), "8h"


def fleet(seed, units=6):
    """Return the rows, labels and failures of pumps whose loggers were off for a while."""
    log, events = planted_logs(units, seed, shift=1.5, memory=0.9, failures=18, ticks=7200)
    log = log[~log.time.between(500, 560)].drop(columns="hum")
    log, events = (
        t.assign(time=START + pd.to_timedelta(10 * t.time, "min")) for t in (log, events)
    )
    X = logs.windows(log, every="1h", window="2h", by="unit", stats=["mean"])
    return X, logs.label(X, events, horizon=HORIZON), events


(X, Y, EVENTS), (NEW, NEW_Y, NEW_EVENTS) = fleet(0), fleet(1)


@pytest.fixture(scope="module")
def result():
    return Controller(Y.sample(frac=1, random_state=0), **PARTS).run(split_sensors(X))


@pytest.fixture(scope="module")
def point(result):
    return result.operating_point(false_alarm_every="4D", persist=3)


def lasting(above, rows):
    """Tell by a loop whether each row is the last of so many hourly ones that are above."""
    on, hour = set(above.index[above]), pd.Timedelta("1h")
    found = [all((u, t - i * hour) in on for i in range(rows)) for u, t in above.index]
    return pd.Series(found, above.index)


def within_the_record(events, y):
    times = y.index.to_frame(False).groupby("unit").time
    first, last = (events.unit.map(end) for end in (times.min(), times.max()))
    return events[(events["rows"] > 0) | events.time.between(first, last, "right")]


@pytest.mark.parametrize("spans", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_alarms_equal_a_loop(seed, spans):
    rng, horizon = np.random.default_rng(seed), 2 + seed
    grid = pd.MultiIndex.from_product([["b", "a"], range(40)], names=["unit", "time"])
    sounding = pd.Series(rng.random(80) < 0.5, grid).sample(frac=0.9, random_state=seed)
    starts = [0, -9, 99, *rng.integers(0, 42, 5)]
    events = pd.DataFrame({"unit": rng.choice(["a", "b"], 8), "time": starts})
    ends = events.time + (rng.integers(0, 3, 8) if spans else -1)
    given = events.assign(end=ends).rename(columns={"time": "start"}) if spans else events
    found, on = logs.alarms(sounding, given, horizon=horizon), set(sounding.index[sounding])
    due = [
        [(unit, t) for t in range(start - horizon, end + 1)]
        for unit, start, end in zip(events.unit, events.time, ends, strict=True)
    ]
    firsts = [min((t for _, t in on.intersection(rows)), default=np.nan) for rows in due]
    np.testing.assert_array_equal(found.events["lead"], events.time - firsts)
    assert found.events["warned"].tolist() == pd.notna(firsts).tolist()
    assert found.events["rows"].tolist() == [sounding.index.isin(rows).sum() for rows in due]
    runs = []
    for unit, t in sorted(row for row in on if (row[0], row[1] - 1) not in on):
        run = list(itertools.takewhile(on.__contains__, ((unit, s) for s in itertools.count(t))))
        if set(run).isdisjoint(itertools.chain(*due)):
            runs.append([unit, t, run[-1][1], len(run)])
    assert found.false_alarms.to_numpy().tolist() == runs


def test_leads_are_durations_whatever_the_events_zone_and_library():
    times = pd.date_range(START, periods=4, freq="h", name="time")
    events = pl.DataFrame({"time": [(times[3] + pd.Timedelta("30min")).tz_convert("UTC")]})
    found = logs.alarms(pd.Series([True, False, True, True], times), events, horizon="2h")
    assert found.events["lead"].tolist() == [pd.Timedelta("90min")]
    assert found.false_alarms["start"].tolist() == [START]


@pytest.mark.parametrize(
    ("sounding", "events", "message"),
    [
        (Y, EVENTS.assign(unit="pump 9"), "the unit 'pump 9'"),
        (Y.to_numpy(), EVENTS, "must be a Series"),
        (Y / 2, EVENTS, "True and False"),
        (Y.reset_index(drop=True), EVENTS, "indexed by time"),
        (pd.concat([Y, Y]), EVENTS, "Several rows have the time"),
    ],
)
def test_bad_input_to_alarms_is_named(sounding, events, message):
    with pytest.raises((TypeError, ValueError), match=message):
        logs.alarms(sounding, events, horizon=HORIZON)


def test_the_figures_are_those_of_the_validated_rows(result, point):
    sounding = lasting(result.probabilities >= point.threshold, 3)
    events, false_alarms = logs.alarms(sounding, EVENTS, horizon=HORIZON)
    events, found = within_the_record(events, Y), point.by_event
    assert (found.events, found.false_alarms) == (len(events), len(false_alarms))
    assert found.warned.value == pytest.approx(events["warned"].mean())
    assert found.lead.value == pytest.approx(events["lead"].median().total_seconds())
    assert found.false_alarm_every.value == pytest.approx(3600 * len(Y) / len(false_alarms))
    assert found.false_alarm_every.low < 4 * 86_400 < found.false_alarm_every.value
    assert point.sensitivity.value == pytest.approx(sounding[Y].mean())
    assert json.loads(json.dumps(point.to_dict(), allow_nan=False))["persist"] == 3


def test_the_threshold_is_the_most_sensitive_before_false_alarms_first_pass_the_aim(result):
    p, point = result.probabilities, result.operating_point(false_alarm_every="6D")
    for level in np.sort(p[~Y])[::-1]:
        if len(logs.alarms(p >= level, EVENTS, horizon=HORIZON).false_alarms) + 1 > len(Y) / 144:
            break
    assert point.sensitivity.value == pytest.approx((p[Y] > level).mean())
    sure = result.operating_point(false_alarm_every="6D", confidence=0.9)
    assert sure.threshold > point.threshold


def test_an_easy_aim_does_not_give_an_alarm_that_never_stops(result):
    assert result.operating_point(false_alarm_every="1h").specificity.value >= 0.5


def test_a_record_that_is_too_short_says_what_it_can_show(result):
    with pytest.raises(ValueError, match="No unit has 500 rows"):
        result.operating_point(quota=0.1, persist=500)
    with pytest.raises(ValueError, match=r"365 days is too rare .* can be had") as error:
        result.operating_point(false_alarm_every="365D")
    most = str(error.value).split("is one in ")[1].split(". ")[0]
    assert result.operating_point(false_alarm_every=most).by_event.false_alarms <= 2


@pytest.mark.parametrize("cascade", [None, 0.02])
def test_a_saved_alarm_persists_in_any_order_and_remembers_nothing(result, cascade, tmp_path):
    point = result.operating_point(sensitivity=0.7, persist=3, cascade=cascade)
    point.model.save(tmp_path / "model")
    above = point.model.predict_proba(NEW)[:, 1] >= point.threshold
    expected = lasting(NEW.notna().any(axis="columns") & above, 3)
    assert 0.5 < expected[NEW_Y.index][NEW_Y].mean() < 0.9
    model = load_model(tmp_path / "model")
    shuffled = NEW.sample(frac=1, random_state=0)
    for form in (shuffled, shuffled.swaplevel(), pl.from_pandas(shuffled.reset_index())):
        found = pd.Series(model.predict(form), shuffled.index)
        assert found.sort_index().equals(expected)
    last = np.flatnonzero(expected)[0]
    model.predict(NEW.iloc[: last - 2])
    assert model.predict(NEW.iloc[last - 2 : last + 1]).tolist() == [False, False, True]
    with pytest.raises(ValueError, match="earlier rows too"):
        model.predict(NEW.iloc[[last + 1]])


def test_a_run_breaks_at_a_new_unit_a_missing_row_and_a_row_without_readings(result):
    model = result.operating_point(sensitivity=0.95, persist=2).model
    hours = START + pd.to_timedelta([0, 1, 2, 3, 5, 6, 7, 8, 9], "h")
    rows = pd.DataFrame({"unit": [*"aabbbbbbb"], "time": hours, "heat.mean": 3.0, "flow.mean": 0.0})
    rows.iloc[6, 2:] = np.nan
    assert np.flatnonzero(model.predict(rows)).tolist() == [1, 3, 5, 8]


def test_a_persistent_alarm_refuses_rows_without_its_times(point):
    with pytest.raises(ValueError, match="have no times"):
        point.model.predict(NEW.reset_index(drop=True))
    log = NEW.rename(columns=lambda name: name[:4]).reset_index()
    with pytest.raises(ValueError, match="No unit has 3 rows in a row, at steps of 3600"):
        point.model.predict(logs.windows(log, every="2h", window="2h", by="unit"))
    with pytest.raises(ValueError, match="steps of 3600, but these have steps of 1800"):
        point.model.predict(logs.windows(log, every="30min", window="2h", by="unit").reset_index())


@pytest.mark.parametrize("aim", [{"quota": 0.2, "persist": 2}, {"false_alarm_every": 9}])
def test_rows_need_times_but_no_events(aim):
    frame, y = planted(200, a=2)
    with pytest.raises(ValueError, match="need each row's time"):
        Controller(y, **PARTS).run(split_sensors(frame)).operating_point(**aim)
    timed = Controller(y.rename_axis("time"), **PARTS).run([Sensor("a", frame["a"].to_numpy())])
    assert timed.operating_point(**aim).by_event is None


def test_labels_that_were_changed_lose_their_events():
    result = Controller(~Y, **PARTS).run(split_sensors(X))
    assert result.operating_point(quota=0.5).by_event is None


def test_the_report_speaks_of_failures_and_draws_their_run_ups(result, point, tmp_path):
    report.save(result, tmp_path / "page.html", alarm=point)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert f"judging by the {point.by_event.events} on record" in page
    assert "for 3 rows in a row" in page
    assert 'alt="Plot: The run-up to each failure"' in page


def test_the_report_of_a_cascade_allows_for_its_persistence(result, tmp_path):
    cascade = result.operating_point(sensitivity=0.6, persist=3, cascade=0.01).model
    report.save(result, tmp_path / "page.html", alarm=cascade)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    misses = int(re.search(r"for 3 rows in a row, expect (\d+) ", page)[1])
    missed = ~pd.Series(cascade.predict(NEW), NEW.index)[NEW_Y.index][NEW_Y]
    assert misses / 1000 / Y.mean() == pytest.approx(missed.mean(), abs=0.15)


def test_a_saved_alarm_is_evaluated_by_events(point, tmp_path):
    point.model.save(tmp_path / "model")
    model = load_model(tmp_path / "model")
    found, sounding = model.evaluate(NEW, NEW_Y), pd.Series(model.predict(NEW), NEW.index)
    events, false_alarms = logs.alarms(sounding[NEW_Y.index], NEW_EVENTS, horizon=HORIZON)
    assert found["sensitivity"] == pytest.approx(sounding[NEW_Y.index][NEW_Y].mean())
    assert found["warned"] == pytest.approx(within_the_record(events, NEW_Y)["warned"].mean())
    assert found["false_alarms"] == len(false_alarms)
    assert found["warned_low"] < found["warned"] <= found["warned_high"]
    assert pickle.loads(pickle.dumps(point)).model.evaluate(NEW, NEW_Y).equals(found)


def test_a_month_without_failures_still_has_its_false_alarms(point):
    quiet = logs.label(NEW, NEW_EVENTS[:0], horizon=HORIZON)
    sounding = pd.Series(point.model.predict(NEW), NEW.index)[quiet.index]
    found = point.model.evaluate(NEW, quiet)
    assert found["specificity"] == pytest.approx(1 - sounding.mean())
    assert found["false_alarms"] == len(logs.alarms(sounding, NEW_EVENTS[:0], horizon=HORIZON)[1])
    assert (found["events"], "sensitivity" in found) == (0, False)
    with pytest.raises(ValueError, match="both classes"):
        point.model.evaluate(NEW, quiet.map({False: "Ill"}))


def test_a_failure_that_falls_between_rows_is_missed():
    X = logs.windows(pd.DataFrame({"time": range(800), "heat": 0.0}), every=4, window=4)
    failures = pd.DataFrame({"time": [*range(41, 800, 40), *range(23, 700, 40), 900]})
    y = logs.label(X, failures, horizon=2)
    heat = Sensor("heat", pd.Series(np.random.default_rng(0).normal(9 * y), y.index))
    found = Controller(y, **PARTS).run([heat]).operating_point(sensitivity=1).by_event
    assert (found.events, found.warned.value) == (19 + 17, pytest.approx(19 / 36))


@pytest.mark.parametrize(
    ("labelled", "measured"),
    [(Y[::3], Y), (Y[Y | (np.arange(len(Y)) % 5 == 0)], Y), (Y, Y[np.arange(len(Y)) % 4 > 0])],
)
def test_scattered_rows_cannot_show_runs(labelled, measured):
    result = Controller(labelled, **PARTS).run([Sensor("heat", X["heat.mean"][measured.index])])
    assert result.operating_point(sensitivity=0.9).by_event is None
    with pytest.raises(ValueError, match="unbroken stretches"):
        result.operating_point(false_alarm_every="4D", persist=2)


def test_only_the_units_that_were_measured_count():
    some = Y.index.unique("unit")[1:]
    result = Controller(Y, **PARTS).run([Sensor("heat", X.loc[some, "heat.mean"])])
    point = result.operating_point(sensitivity=0.7, persist=2)
    sounding = lasting(result.probabilities >= point.threshold, 2)
    events, false_alarms = logs.alarms(sounding, EVENTS[EVENTS.unit.isin(some)], horizon=HORIZON)
    assert point.by_event.events == len(within_the_record(events, Y))
    assert point.by_event.false_alarms == len(false_alarms)


def test_rows_that_were_tasted_lend_no_confidence():
    X, y, _ = fleet(2, units=15)
    controller = Controller(y, fusion=fusion.Stack())
    offer = [Sensor.on_demand(name[:4], X[name].reindex, row_cost=1) for name in X]
    controller.step(chosen := controller.suggest(offer))
    given = Controller(y, **PARTS).run([Sensor("a", X[f"{chosen.name}.mean"])])
    tasted, plain = (
        result.operating_point(sensitivity=0.7, persist=2).by_event.false_alarm_every
        for result in (controller.result(), given)
    )
    assert tasted.high / tasted.low > 1.5 * plain.high / plain.low
