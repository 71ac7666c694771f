"""Windows over logs equal a plain loop, and never look ahead."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sensoradd import logs

START = pd.Timestamp("2024-03-30 20:00")
CLOCKS = {
    "whole numbers": (lambda t: t, lambda span: span),
    "tenths": (lambda t: t / 10, lambda span: span / 10),
    "bare": (lambda t: START + pd.to_timedelta(t, "min"), "{}min".format),
    "zoned": (
        lambda t: (START.tz_localize("UTC") + pd.to_timedelta(t, "min")).tz_convert("Europe/Oslo"),
        "{}min".format,
    ),
    "elapsed": (lambda t: pd.to_timedelta(t, "min"), lambda span: pd.Timedelta(minutes=span)),
}
PER_TICK = {"whole numbers": 1, "tenths": 0.1, "bare": 60, "zoned": 60, "elapsed": 60}


def random_logs(seed):
    """Return logs at different rates, with unsorted and repeated times, gaps and a late unit."""
    rng = np.random.default_rng(seed)

    def stamps(rows):
        units = rng.choice(["a", "b", "c"], rows)
        return pd.DataFrame(
            {"unit": units, "time": rng.integers(0, 400, rows) + 90 * (units == "b")}
        )

    heat = stamps(300).assign(degrees=rng.normal(1e6, 1, 300))
    heat.loc[rng.random(300) < 0.1, "degrees"] = np.nan
    return {
        "heat": heat,
        "shake": stamps(40).assign(x=rng.normal(size=40), y=rng.integers(0, 9, 40)),
        "valve": stamps(25).assign(state=rng.choice(["open", "shut"], 25)),
        "trips": stamps(15).query("unit != 'c'"),
    }


def by_loop(readings, every, window, per_tick):
    rows, stamps = {}, pd.concat(readings.values())
    for unit, times in stamps.groupby("unit")["time"]:
        for t in range(-(-times.min() // every) * every, times.max() + 1, every):
            rows[unit, t] = row = {}
            for name, log in readings.items():
                past = log[(log.unit == unit) & (log.time <= t)].sort_values("time", kind="stable")
                columns = [c for c in log if c not in ("unit", "time")]
                for column in columns or [None]:
                    prefix = f"{name}.{column}_" if len(columns) > 1 else f"{name}."
                    found = statistics(past, column, t - window, t, per_tick)
                    row |= {prefix + stat: value for stat, value in found.items()}
    return pd.DataFrame.from_dict(rows, orient="index")


def statistics(past, column, start, end, per_tick):
    past = past.dropna()
    inside = past[past.time > start]
    if column in (None, "state"):
        last = {} if column is None else {"last": past[column].iloc[-1] if len(past) else np.nan}
        return {"count": len(inside), **last, "since": (end - past.time.max()) * per_tick}
    v, t = inside[column].astype(float), (inside.time - end) * per_tick
    last = v.iloc[-1] if len(v) else np.nan
    slope = np.polyfit(t, v - v.mean(), 1)[0] if t.nunique() > 1 else np.nan
    found = {"mean": v.mean(), "std": v.std(), "min": v.min(), "max": v.max()}
    return found | {"last": last, "slope": slope}


@pytest.mark.parametrize(
    ("clock", "every", "window"),
    [
        ("whole numbers", 30, 7),
        ("tenths", 33, 30),
        ("bare", 40, 95),
        ("zoned", 60, 60),
        ("elapsed", 48, 900),
    ],
)
def test_windows_equal_a_loop(clock, every, window):
    (convert, span), readings = CLOCKS[clock], random_logs(every)
    expected = by_loop(readings, every, window, PER_TICK[clock])
    given = {name: log.assign(time=convert(log.time.to_numpy())) for name, log in readings.items()}
    X = logs.windows(given, every=span(every), window=span(window), by="unit")
    units, times = (expected.index.get_level_values(level).to_numpy() for level in (0, 1))
    assert X.index.names == ["unit", "time"]
    assert X.index.tolist() == list(zip(units, convert(times), strict=True))
    assert list(X) == list(expected)
    states = [table.pop("valve.last").astype(object).fillna("").tolist() for table in (X, expected)]
    assert states[0] == states[1]
    np.testing.assert_allclose(X.to_numpy(float), expected.to_numpy(float), rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_no_later_reading_changes_an_earlier_row(seed):
    rng, readings = np.random.default_rng([1, seed]), random_logs(seed)
    cut, spans = (
        rng.integers(100, 350),
        {
            "every": rng.integers(1, 20),
            "window": rng.integers(1, 200),
            "hold": [None, 25][seed % 2],
        },
    )
    changed = {}
    for (name, log), other in zip(readings.items(), random_logs(seed + 100).values(), strict=True):
        later = other[other.time > cut].copy()
        later[[c for c in ("degrees", "x") if c in later]] *= 1e20
        changed[name] = pd.concat([later, log[log.time <= cut]])
    before, after = (
        logs.windows(given, by="unit", **spans)
        .query(f"time <= {cut}")
        .astype({"valve.last": object})
        for given in (readings, changed)
    )
    assert len(before) > 10
    pd.testing.assert_frame_equal(before, after, check_exact=not seed % 2, rtol=1e-9)


def test_a_gross_reading_leaves_no_trace_once_it_is_out_of_the_window():
    log = pd.DataFrame({"time": range(60), "x": np.random.default_rng(0).normal(size=60)})
    spiked = log.assign(x=log.x.mask(log.time == 11, 9.9e37))
    clean, after = (logs.windows(each, every=1, window=10).loc[21:] for each in (log, spiked))
    pd.testing.assert_frame_equal(clean, after, rtol=1e-9)


def test_every_layout_and_library_gives_the_same_table():
    rng, times = np.random.default_rng(0), pd.date_range(START, periods=50, freq="7min")
    wide = pd.DataFrame({"time": times, "flow": rng.random(50), "heat": rng.random(50)})
    spans = {"every": "1h", "window": "2h"}
    expected = logs.windows(wide, **spans)
    long = wide.melt("time", var_name="tag")
    layouts = [
        ({name: wide[["time", name]] for name in ("flow", "heat")}, {}),
        (dict(wide.set_index(times.rename(None)).drop(columns="time").items()), {}),
        (wide.set_index("time"), {}),
        (wide.astype({"time": str}), {}),
        (pl.DataFrame(wide.to_dict("list")), {}),
        (wide.convert_dtypes(dtype_backend="pyarrow"), {}),
        (wide.assign(time=times.strftime("%Y%m%d%H%M").astype(int)), {}),
        (long, {"tag": "tag", "value": "value"}),
        (long.astype({"value": str}), {"tag": "tag", "value": "value"}),
    ]
    for readings, options in layouts:
        pd.testing.assert_frame_equal(logs.windows(readings, **spans, **options), expected)


def test_service_gives_the_columns_and_the_rows_of_training():
    readings, options = random_logs(0), {"every": 10, "window": 50, "by": "unit"}
    X = logs.windows(readings, **options)
    recent = {name: log.query("unit == 'a' and time > 200") for name, log in readings.items()}
    latest = logs.windows(recent | {"trips": recent["trips"][:0]}, **options)
    assert list(latest) == list(X)
    assert latest["trips.count"].eq(0).all()
    heat = [name for name in X if name.startswith("heat")]
    rows = latest.query("time >= 250").index
    pd.testing.assert_frame_equal(latest.loc[rows, heat], X.loc[rows, heat])


def test_a_clock_change_neither_adds_nor_drops_an_hour():
    times = pd.date_range("2024-10-27 00:00", periods=24, freq="15min", tz="Europe/Berlin")
    log = pd.DataFrame({"time": [time.isoformat() for time in times], "x": 1.0})
    X = logs.windows(log, every="1h", window="1h", stats=["count"])
    assert X.index.tolist() == times[::4].tolist()
    assert X["x.count"].tolist() == [1, 4, 4, 4, 4, 4]


def test_stats_and_at_choose_the_columns_and_the_rows():
    readings, options = random_logs(0), {"every": 10, "window": 50, "by": "unit"}
    X = logs.windows(readings, **options)
    rows = X.index[::-7]
    some = logs.windows(readings, **options, stats={"heat": "max", "shake": ["slope"]}, at=rows)
    assert list(some)[:3] == ["heat.max", "shake.x_slope", "shake.y_slope"]
    pd.testing.assert_frame_equal(some, X.loc[rows, list(some)])


BARE = pd.DataFrame({"time": pd.date_range(START, periods=3, freq="h"), "x": [1.0, 2, 3]})
ZONED = BARE.assign(time=BARE.time.dt.tz_localize("UTC"))
TWO = pd.concat([BARE.assign(rig=21), BARE.assign(rig=22, x=BARE.x + 40)])
FOUR = pd.concat([TWO.assign(site="N"), TWO.assign(site="S", x=TWO.x + 0.5)])
LONG = {"tag": "tag", "value": "x"}


@pytest.mark.parametrize(
    "convert",
    [pl.from_pandas, pa.Table.from_pandas, lambda t: t.convert_dtypes(dtype_backend="pyarrow")],
)
def test_times_keep_their_zone_in_any_library(convert):
    log = BARE.assign(time=BARE.time.dt.tz_localize("Europe/Berlin"))
    X = logs.windows(convert(log), every="1h", window="1h")
    assert [str(time) for time in X.index] == [str(time) for time in log.time]
    assert logs.label(X, convert(log[2:]), horizon="1h").tolist() == [False, True]
    with pytest.raises(ValueError, match="without a zone"):
        logs.label(X, convert(BARE[2:]), horizon="1h")


@pytest.mark.parametrize("span", ["1.5h", "1h 30min", "01:30:00", np.timedelta64(90, "m")])
def test_a_span_may_be_spelled_in_many_ways(span):
    assert logs.windows(BARE, every="1h", window=span)["x.mean"].tolist() == [1, 1.5, 2.5]


def test_readings_may_share_a_coarse_time():
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.normal(size=(600, 3)).round(1)).assign(on=rng.integers(2, size=600))
    X = logs.windows(log.assign(time=np.arange(600) // 3), every=1, window=1)
    np.testing.assert_allclose(X["on.mean"], log["on"].to_numpy().reshape(-1, 3).mean(axis=1))


def test_units_are_noticed_in_a_long_log_where_few_run_at_once():
    rig = np.arange(60_000) // 1000
    log = pd.DataFrame({"rig": rig, "time": np.arange(60_000) - 400 * rig, "x": rig % 2 * 0.5})
    with pytest.raises(ValueError, match="repeats its times for each 'rig'"):
        logs.windows(log, every=10, window=10)


@pytest.mark.parametrize(
    ("readings", "options", "message"),
    [
        ({"a": BARE, "b": ZONED}, {}, "'a' has times without a zone, but .* 'b'"),
        (BARE.assign(time=["2024-01-01 10:00Z", "2024-01-01 11:00", "2024-01-02"]), {}, "mixes"),
        (BARE.assign(time=["01/02/2024"] * 3), {}, "has the time '01/02/2024'"),
        (BARE.assign(time=BARE.time.shift()), {}, "no time at position 0"),
        (BARE, {"every": "1us"}, "7,200,000,001 rows"),
        (BARE, {"every": 60}, "every must be a duration"),
        (BARE, {"window": "1M"}, "window must be a duration"),
        (BARE, {"window": "1MS"}, "window must be a duration"),
        (BARE, {"window": True}, "window must be a duration"),
        (BARE, {"window": "1,5h"}, "got '1,5h'"),
        (BARE, {"window": "1h,6h"}, "got '1h,6h'"),
        (BARE, {"window": "1h 6h"}, "got '1h 6h'"),
        (BARE.assign(time=[20250130, 20250131, 20250201]), {"every": 1}, "the times are dates"),
        (TWO, {}, "repeats its times for each 'rig'"),
        (TWO.assign(tag="heat"), LONG, "repeats its times for each 'rig'"),
        (FOUR, {}, "for each 'rig', 'site'"),
        (FOUR, {"by": "rig"}, "for each 'site'"),
        (FOUR, {"by": ["site", "rig"]}, "take one column each"),
        (BARE.assign(tag="heat", q=["Good", "Bad", "Good"]), LONG, "'Bad' in the column 'q'"),
        (BARE.assign(later=BARE.time.astype(str)), {}, "'later' holds times"),
        (BARE, {"window": ["1h", "60min"]}, "several that differ"),
        (BARE, {"hold": 4}, "hold must be a duration"),
        (BARE, {"window": "-1h"}, "window must be above 0"),
        (BARE.assign(time=[1, 2, 3]), {}, "plain numbers, every must be a number"),
        (BARE, {"time": "tme"}, "Did you mean 'time'"),
        (BARE, {"by": "unit"}, "no column 'unit'"),
        (BARE, {"stats": ["men"]}, "Did you mean 'mean'"),
        (BARE, {"stats": {"y": ["mean"]}}, "'y', which has no log"),
        (BARE, {"tag": "x"}, "both tag and value"),
        (BARE.assign(x=["1", "2", "Bad"]), {}, "'Bad' among numbers"),
        (BARE.assign(x=[5.0, 5.0, "Bad"]), {}, "'Bad' among numbers"),
        (BARE.assign(x=np.inf), {}, "beyond the limit"),
        (BARE[:0], {}, "no rows"),
        ([1, 2], {}, "must be a DataFrame"),
    ],
)
def test_bad_input_is_named(readings, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        logs.windows(readings, **{"every": "1h", "window": "1h"} | options)


@pytest.mark.parametrize(("window", "hold"), [(7, 30), (30, 4), (20, 20)])
def test_held_readings_equal_a_fine_grid(window, hold):
    log = random_logs(window)["shake"].drop(columns="y")
    X = logs.windows(log, every=10, window=window, hold=hold, by="unit")
    for (unit, t), row in X.iterrows():
        past = log[(log.unit == unit) & (log.time <= t)].sort_values("time", kind="stable")
        moments = np.arange(t - window, t, 0.01) + 0.005
        latest = np.searchsorted(past.time, moments) - 1
        stands = (latest >= 0) & (moments - past.time.to_numpy()[latest] < hold)
        held = past.x.to_numpy()[latest[stands]]
        seen = np.append(held, past.x[past.time > t - window])
        expected = [np.nan] * 6
        if len(seen):
            expected = [seen[-1], np.nan, seen.min(), seen.max(), seen[-1], np.nan]
        if len(held):
            expected[:2], expected[5] = (
                (held.mean(), held.std()),
                np.polyfit(moments[stands], held, 1)[0],
            )
        np.testing.assert_allclose(row, expected, rtol=1e-4, atol=1e-7)


def test_a_held_state_expires_and_a_log_may_be_empty():
    valve = pd.DataFrame({"time": [0, 9], "state": ["open", "shut"]})
    heat = pd.DataFrame({"time": [], "x": []})
    X = logs.windows({"valve": valve, "heat": heat}, every=3, window=1, hold=4)
    assert X["valve.last"].astype(object).fillna("").tolist() == ["open", "open", "", "shut"]
    assert X.filter(like="heat").isna().all().all()


def test_several_windows_are_each_window_under_its_name():
    spans = {"90min": "90min", "2h": pd.Timedelta(hours=2)}
    X = logs.windows(BARE, every="1h", window=list(spans.values()))
    for name, span in spans.items():
        alone = logs.windows(BARE, every="1h", window=[span]).add_suffix(f"_{name}")
        pd.testing.assert_frame_equal(X.filter(like=name), alone)
    assert X.shape[1] == 12
