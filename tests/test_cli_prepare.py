"""From files of logs to a table that `run` and `predict` understand."""

import io
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from examples import pump_logs
from sensoradd import Controller, fusion, load_model, logs, rules, split_sensors
from tests.planted import planted_logs
from tests.test_cli import fail, invoke, succeed

START, SENSORS = pd.Timestamp("2024-01-12"), ["flow", "heat", "hum"]
LOG, EVENTS = (
    table.assign(time=START + pd.to_timedelta(10 * table.time, "min")).round(
        dict.fromkeys(SENSORS, 3)
    )
    for table in planted_logs(units=4, shift=2, memory=0.9, failures=12, ticks=2400)
)
SPANS = ("--every", "1h", "--window", "6h", "--out", "t.csv")
LABELLED = (*SPANS, "--events", "events.csv", "--horizon", "8h")
X = logs.windows(LOG[["unit", "time", *SENSORS]], every="1h", window="6h", by="unit")
Y = logs.label(X, EVENTS, horizon="8h")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(EVENTS, "events.csv")


def save(table, name, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(name, index=False, **options)


def by_sensor(log=LOG, **options):
    for name in SENSORS:
        save(
            log.drop(columns=[other for other in SENSORS if other != name]),
            f"logs/{name}.csv",
            **options,
        )
    return ["logs", "--by", "unit"]


def by_unit():
    for unit, log in LOG.groupby("unit"):
        save(log.drop(columns="unit"), f"logs/{unit}.csv.gz")
    return ["logs", "--files", "units"]


def by_both():
    for unit, log in LOG.groupby("unit"):
        for name in SENSORS:
            save(log[["time", name]], f"logs/{unit}/{name}.csv")
    return ["logs"]


def by_day():
    for day, log in LOG.groupby(LOG.time.dt.day):
        save(log.rename(columns=str.upper if day == 14 else str), f"logs/{day}.csv")
    return ["logs", "--files", "parts", "--by", "unit"]


def wide():
    save(LOG.sample(frac=1, random_state=0), "log.csv")
    return ["log.csv", "--by", "unit"]


def long():
    save(LOG.melt(["time", "unit"], var_name="tag"), "log.csv")
    return ["log.csv", "--by", "unit", "--tag", "tag", "--value", "value"]


def european():
    save(EVENTS.assign(unit=EVENTS.unit.str.upper()), "events.csv", date_format="%d.%m.%Y %H:%M")
    spelled = LOG.assign(Date=LOG.time.dt.strftime("%d/%m/%Y"), time=LOG.time.dt.strftime("%H:%M"))
    return by_sensor(spelled, sep=";", decimal=",")


def in_a_workbook():
    LOG.assign(Date=LOG.time.dt.normalize(), time=LOG.time.dt.strftime("%H:%M")).to_excel(
        "log.xlsx", index=False
    )
    return ["log.xlsx", "--by", "unit"]


def by_date_and(name, form):
    save(LOG.assign(time=LOG.time.dt.date, **{name: LOG.time.dt.strftime(form)}), "log.csv")
    return ["log.csv", "--by", "unit"]


def with_units_of_measure():
    options, lines = wide(), Path("log.csv").read_text().splitlines(keepends=True)
    Path("log.csv").write_text("".join([lines[0], "-,-,-,,\n", *lines[1:]]))
    return options


def among_other_files():
    options = by_sensor()
    succeed("prepare", *options, *SPANS[:-1], "logs/old.csv")
    Path("logs/.hidden.csv").write_text("x")
    Path("logs/notes.md").write_text("x")
    return options


@pytest.mark.parametrize(
    "layout",
    [
        by_sensor,
        by_unit,
        by_both,
        by_day,
        wide,
        long,
        european,
        in_a_workbook,
        with_units_of_measure,
        among_other_files,
    ],
)
def test_every_layout_gives_the_librarys_table(layout):
    succeed("prepare", *layout(), *LABELLED)
    table = pd.read_csv("t.csv", parse_dates=["time"]).set_index(["unit", "time"])
    assert table.index.tolist() == Y.index.tolist()
    assert table["label"].tolist() == Y.tolist()
    assert set(table) == {*X, "label", "sensoradd"}
    np.testing.assert_allclose(table[list(X)], X.loc[Y.index], atol=1e-9)


@pytest.mark.parametrize(("units", "out"), [(4, "t.parquet"), (1, "t.csv.gz")])
def test_run_needs_no_options_to_validate_as_the_library_does(units, out):
    log, events = (table[table.unit < f"pump {units}"] for table in (LOG, EVENTS))
    save(events, "events.csv")
    succeed("prepare", *by_sensor(log), *LABELLED, "--out", out)
    Path("s.csv").write_text("sensor,order\nflow,1\nheat,2\nhum,3\n")
    done = succeed(
        "run", out, "--sensors", "s.csv", "--fusion", "stack", "--rule", "never", "--json"
    )
    y = Y[Y.index.get_level_values("unit") < f"pump {units}"]
    expected = Controller(y, fusion=fusion.Stack(), rule=rules.Never()).run(split_sensors(X))
    result = json.loads(done.stdout)
    assert result["score"] == pytest.approx(expected.score)
    assert result["estimate"]["low"] == pytest.approx(expected.estimate.low)
    assert ("count 4 groups" if units > 1 else "blocks of time") in done.stderr


def test_predict_names_units_and_times_and_checks_the_window():
    options = by_sensor()
    succeed("prepare", *options, *LABELLED)
    succeed("run", "t.csv", "--fusion", "stack", "--sensitivity", 0.8, "--save", "m")
    succeed("prepare", *options, *SPANS)
    rows = pd.read_csv(io.StringIO(succeed("predict", "m", "t.csv").stdout), parse_dates=["time"])
    alarms = rows.set_index(["unit", "time"])["decision"].loc[Y.index.tolist()]
    assert alarms[Y.to_numpy()].mean() > 0.75 > 0.25 > alarms[~Y.to_numpy()].mean()
    assert "Prepare it with --events" in invoke("run", "t.csv").stderr
    succeed("prepare", *options, "--every", "1h", "--window", "2h", "--out", "t.csv")
    assert "window of 7200, but the model learned from one of 21600" in fail(
        "predict", "m", "t.csv"
    )


@pytest.mark.parametrize("out", ["t.csv", "t.parquet"])
def test_an_alarm_goes_through_files_as_it_does_through_python(out):
    log = LOG.assign(door=LOG.time.dt.hour % 3 > 0, heat=LOG.heat.mask(LOG.index % 9 == 0))
    wanted = {"heat": log.fillna(-200), "door": log, "hum": log}
    for name, table in wanted.items():
        save(table[["unit", "time", name]].rename(columns={name: "x"}), f"logs/{name}.csv")
    options = ("--by", "unit", "--window", "2h", "--hold", "1h", "--missing", -200)
    succeed("prepare", "logs", *LABELLED, *options, "--stats", "mean,last", "--out", out)
    aim = ("--false-alarm-every", "3D", "--persist", 2, "--keep", "heat,door", "--rule", "never")
    done = succeed("run", out, "--fusion", "stack", *aim, "--save", "m", "--json")
    assert "for 2 rows in a row" in done.stderr
    model, judged = load_model("m"), json.loads(succeed("evaluate", "m", out, "--json").stdout)
    rows = model.windows({name: wanted[name][["unit", "time", name]] for name in ("heat", "door")})
    assert judged == pytest.approx(model.evaluate(rows, Y).to_dict())
    assert (
        json.loads(done.stdout)["operating_point"]["by_event"]["events"] == judged["events"] == 12
    )
    found = pd.read_csv(
        io.StringIO(succeed("predict", "m", "--logs", "logs/heat.csv", "logs/door.csv").stdout)
    )
    assert found.sort_values("row")["decision"].tolist() == model.predict(rows).tolist()
    assert "lack the kept sensor 'door'" in fail("predict", "m", "--logs", "logs/heat.csv")
    assert "need --logs" in fail("predict", "m", "logs")
    save(EVENTS[:0], "none.csv")
    succeed("prepare", "logs", *LABELLED, *options, "--events", "none.csv", "--out", out)
    quiet = json.loads(succeed("evaluate", "m", out, "--json").stdout)
    assert (quiet["events"], quiet["warned"]) == (0, None)
    assert quiet["false_alarms"] > judged["false_alarms"]


def test_a_model_from_python_reads_files_of_logs():
    Controller(Y, fusion=fusion.Stack()).run([split_sensors(X)["heat"]]).model.save("m")
    expected = load_model("m").predict_proba(X)[:, 1]
    for layout in (lambda: by_sensor()[:1], lambda: ["logs/heat.csv"], lambda: wide()[:1], long):
        found = pd.read_csv(io.StringIO(succeed("predict", "m", "--logs", *layout()).stdout))
        np.testing.assert_allclose(found.sort_values("row")["probability"], expected)


def test_the_time_to_failure_needs_no_task():
    succeed("prepare", *wide(), *LABELLED, "--horizon", "none", "--cap", "1D", "--stats", "mean")
    assert "to 86400" in succeed("run", "t.csv", "--fusion", "stack", "--save", "m").stdout
    left = pd.read_csv(io.StringIO(succeed("predict", "m", "t.csv").stdout))["prediction"]
    assert left.is_monotonic_decreasing
    assert left.nunique() > 1


def test_states_codes_and_spans_with_plain_numbers_for_times():
    Path("logs").mkdir()
    Path("logs/door.csv").write_text("cycle,open\n1,yes\n")
    Path("logs/gear.csv").write_text("cycle,gear\n1,2\n4,3\n")
    Path("logs/heat.csv").write_text("cycle,value\n1,5\n2,Bad\n3,<2\n4,9\n6,7\n")
    Path("logs/trips.csv").write_text("cycle\n")
    Path("events.csv").write_text("From,To\n2,3\n6,\n")
    codes = ("--missing", "bad", "--below-limit", "half", "--categorical", "gear")
    spans = ("--every", 2, "--window", 2, "--time", "cycle", "--stats", "mean,last,count")
    succeed("prepare", "logs", *spans, *codes, "--events", "events.csv", "--out", "t.csv")
    table = pd.read_csv("t.csv")
    assert table["heat.mean"].tolist() == [5, 5, 7]
    assert table["door.last"].tolist() == ["yes"] * 3
    assert table["gear.last"].tolist() == [2, 3, 3]
    assert table["trips.count"].tolist() == [0, 0, 0]
    assert table["label"].tolist() == [1, 0, 1]
    assert "states=gear.last" in table["sensoradd"][0]


def test_labels_come_from_a_column_of_the_log():
    Path("log.csv").write_text("time,tag,value,ok\n1,a,5,yes\n1,b,6,yes\n2,a,7,no\n4,b,8,yes\n")
    spans = ("--every", 1, "--window", 1, "--tag", "tag", "--value", "value")
    succeed("prepare", "log.csv", *spans, "--label", "ok", "--out", "t.csv")
    assert pd.read_csv("t.csv", index_col="time")["ok"].to_dict() == {1: "yes", 2: "no", 4: "yes"}


@pytest.mark.parametrize("given", ["logs", "logs/heat.csv"])
def test_a_lone_log_with_a_preamble_and_whole_hours_keeps_its_sensors_name(given):
    Path("logs").mkdir()
    for text, options in [
        ("Date,2024-01-12\ntime,value\n2024-01-13 05:00,1\n2024-01-13 06:00,3\n", ()),
        ("Date,Hour,value\n2024-01-13,5,1\n2024-01-13,6,3\n", ("--time", "date,hour")),
    ]:
        Path("logs/heat.csv").write_text(text)
        succeed("prepare", given, *SPANS, *options)
        means = pd.read_csv("t.csv", index_col="time")["heat.mean"]
        assert means.to_dict() == {"2024-01-13 05:00:00": 1, "2024-01-13 06:00:00": 2}


def test_codes_are_refused_once_they_are_summed_into_windows():
    succeed("prepare", *wide(), *LABELLED)
    assert "Prepare it again" in fail("run", "t.csv", "--missing", -200)


def test_the_example_goes_from_logs_to_an_alarm_on_fresh_logs(monkeypatch):
    monkeypatch.setattr(pump_logs, "PUMPS", 4)
    monkeypatch.setitem(pump_logs.SENSORS, "shake", (30, 3, 2.0))
    pump_logs.write_logs()
    for command in pump_logs.COMMANDS:
        quick = ["--fusion", "stack"] * command.startswith("run")
        output = succeed(*command.split(), *quick).stdout
    assert set(load_model("pumps.model").sensors) == {"heat", "shake"}
    assert pd.read_csv(io.StringIO(output))["decision"].tolist() == [1, 1, 1]


def test_a_units_name_stays_text():
    save(LOG.replace({"unit": {"pump 0": "=1+1"}}), "log.csv")
    succeed("prepare", "log.csv", "--by", "unit", *SPANS)
    assert pd.read_csv("t.csv")["unit"][0] == "'=1+1"


def test_a_missing_column_of_units_points_to_a_file_for_each_unit():
    save(LOG.drop(columns="unit"), "pump 0.csv")
    assert "--files units" in fail("prepare", "pump 0.csv", "--by", "unit", *SPANS)


def test_a_log_is_never_overwritten():
    assert "which is an input" in fail("prepare", *by_sensor(), *SPANS, "--out", "logs/hum.csv")
    assert list(pd.read_csv("logs/hum.csv")) == ["hum", "time", "unit"]


@pytest.mark.parametrize(
    ("layout", "events", "message"),
    [
        (lambda: wide()[:1], EVENTS, "Pass it as --by"),
        (lambda: long()[:3], EVENTS, "Pass --tag 'tag' --value 'value'"),
        (lambda: by_date_and("At (UTC)", "%H:%M"), EVENTS, "--time 'time,At (UTC)'"),
        (lambda: by_date_and("Hour", "%H"), EVENTS, "--time 'time,Hour'"),
        (lambda: by_sensor(LOG.assign(time=LOG.time.dt.time)), EVENTS, "Give each time its date"),
        (lambda: [".", *wide()[1:]], EVENTS, "--files parts if each column"),
        (lambda: by_unit()[:1], EVENTS, "have the same columns"),
        (lambda: [*wide(), "--ignore", "noise"], EVENTS, "no log has 'noise'"),
        (lambda: [*wide(), "--every", "1ms"], EVENTS, "The limits are 10,000,000 rows"),
        (wide, EVENTS.assign(unit="pump 9"), "the unit 'pump 9', which no log has"),
        (wide, EVENTS.assign(time=EVENTS.time.dt.tz_localize("UTC")), "Give them all a zone"),
        (wide, EVENTS.assign(time=START - pd.Timedelta("9D")), "No row has an event ahead"),
        (wide, EVENTS.assign(time="01/02/2024"), "day or the month first"),
    ],
)
def test_a_fault_is_named_and_nothing_is_written(layout, events, message):
    save(events, "events.csv")
    assert message in fail("prepare", *LABELLED, *layout())
    assert not Path("t.csv").exists()


def prepare(log, options="", events=None):
    """Run the command on texts whose lines end in " / ", and whose hours are of one day."""
    for name, text in {"log.csv": log, "list.csv": events or ""}.items():
        dated = re.sub(r"(?<=[,/]) ?(?=\d\d:\d\d)", " 2025-03-01 ", text)
        Path(name).write_text(dated.replace(" / ", "\n") + "\n")
    options = shlex.split(options) + ["--events", "list.csv"] * bool(events)
    options += ["--window", "1h"] * ("--window" not in options)
    return invoke("prepare", "log.csv", "--every", "1h", "--out", "t.csv", *options)


def written(pattern="mean"):
    return pd.read_csv("t.csv").filter(regex=pattern).to_dict("list")


def hourly(header, *rows, form="{}:00"):
    return " / ".join([header, *(f"{form.format(10 + i)},{row}" for i, row in enumerate(rows))])


def tagged(first, second, header="time,tag,value"):
    return f"{header} / 10:00,{first},50 / 10:00,{second},2 / 11:00,{first},52 / 11:00,{second},4"


TAGS, FOUR = "--tag tag --value value", hourly("time,heat", 0, 1, 2, 3)
GMT = hourly("time,heat", 10, 11, 12, 13, 14, form="{}:00:00 GMT+0200")
DAYS = "day,heat / 20250130,1 / 20250131,2 / 20250201,3 / 20250202,4"
INFLUX = """,result,table,_time,_value,_field / ,_result,0,10:00:00Z,50,heat\
 / ,_result,0,11:00:00Z,52,heat / ,_result,1,10:00:00Z,2,flow / ,_result,1,11:00:00Z,4,flow"""
TURBINES = tagged(21, 22, "time,turbine,heat")
PUMPS = hourly("time,pump,heat", "P11,1", "P11,2", "P11,3", "P11,4")


@pytest.mark.parametrize(
    ("log", "options", "means"),
    [
        (DAYS, "--every 1D --window 2D", {"heat": [1, 1.5, 2.5, 3.5]}),
        ("time,x / 0103202510,1 / 0103202511,2", "--time-format %d%m%Y%H", {"x": [1, 2]}),
        ("Date,Time,x / 2025-03-01,0:00 +0100,1 / 2025-03-01,1:00 +0100,2", "", {"x": [1, 2]}),
        (hourly("Zeit,Na,K", "50,2", "52,4"), "", {"Na": [50, 52], "K": [2, 4]}),
        (tagged("T", "t"), TAGS, {"T": [50, 52], "t": [2, 4]}),
        (hourly("time,T,t", "50,2", "52,4"), "", {"T": [50, 52], "t": [2, 4]}),
        (tagged("3.1", "3.10"), TAGS, {"3_1": [50, 52], "3_10": [2, 4]}),
        (tagged("07", "7", "time,rig,heat"), "--by rig", {"heat": [50, 52, 2, 4]}),
        (tagged("a", "b"), f"{TAGS} --ignore b", {"a": [50, 52]}),
        ("time,tag,value,q / 09:30,a,50,Good / 09:45,a,0,Bad / 10:00,a,52,Good", TAGS, {"a": [51]}),
        ("time,value,q / 09:30,50,192 / 09:45,9,0 / 10:00,52,192", "", {"log": [51]}),
        (hourly("time,value,q", "50,Good"), "", {"log": [50]}),
    ],
)
def test_a_log_gives_its_means(log, options, means):
    assert prepare(log, options).exit_code == 0
    assert written() == {f"{name}.mean": values for name, values in means.items()}


@pytest.mark.parametrize(
    ("log", "options", "advice", "means"),
    [
        ("time,x / 1740823200,1 / 1740826800,2", "--window 2h", "--time-unit s", [[1, 1.5]]),
        ("time,x / 1740823200000,1 / 1740826800000,2", "", "--time-unit ms", [[1, 2]]),
        ("time,x / 45717,1 / 45717.04167,2", "", "--time-unit excel", [[1, 2]]),
        (INFLUX, "", "--tag '_field' --value '_value'", [[50, 52], [2, 4]]),
        (tagged(1, 2, "time,TagId,Value"), "", "--tag 'TagId' --value 'Value'", [[50, 52], [2, 4]]),
        ("Day,Hour,x / 2025-03-01,5,1 / 2025-03-01,6,2", "", "--time 'Day,Hour'", [[1, 2]]),
    ],
)
def test_advice_gives_the_right_table(log, options, advice, means):
    assert advice in prepare(log, options).stderr
    assert prepare(log, f"{options} {advice}").exit_code == 0
    assert list(written().values()) == means


def test_times_that_repeat_for_each_value_of_a_column_need_it_as_the_unit():
    assert "'turbine' tells apart readings that must not be mixed" in prepare(TURBINES).stderr
    prepare(TURBINES, "--by turbine")
    assert written("turbine|mean") == {"turbine": [21, 21, 22, 22], "heat.mean": [50, 52, 2, 4]}


@pytest.mark.parametrize(
    ("log", "options", "events", "message"),
    [
        (
            hourly("A time,A,B time,B", "1,10:30,10"),
            "--time 'A time'",
            None,
            "'B time' is a second",
        ),
        ("time,A,B time,B / 0,1,5,2", "--every 1 --window 1", None, "'B time' is a second clock"),
        (GMT, "--horizon 1h", "time / 11:30:00", "with --timezone"),
        (DAYS, "--every 1 --window 2", None, "the times are dates"),
        (FOUR, "--window 1,5h", None, "'1,5h'"),
        ("time,heat / 0,0 / 20,2", "--every 20 --window 15,50", None, "'15,50'"),
        (FOUR, "--timezone Europe/Berln", None, "Did you mean 'Europe/Berlin'"),
        ("time,x / 2025-03-30 02:30,1", "--timezone Europe/Berlin", None, "never occurred"),
        (
            "time,x,y / 10:00,1, / 10:30,2,worn / 11:00,3,",
            "--label y --window 9min",
            None,
            "No row",
        ),
    ],
)
def test_a_log_that_would_be_misread_is_refused(log, options, events, message):
    done = prepare(log, options, events)
    assert (done.exit_code, Path("t.csv").exists()) == (1, False)
    assert message in done.stderr


@pytest.mark.parametrize(
    ("log", "options", "event", "labels"),
    [
        (GMT, "", "11:30:00+02:00", {10: 0, 11: 1, 12: 0, 13: 0}),
        (GMT, "--timezone Europe/Athens", "11:30:00", {10: 0, 11: 1, 12: 0, 13: 0}),
        (FOUR, "--timezone Europe/Berlin", "10:30Z", {0: 0, 1: 1, 2: 0}),
        ("time,heat / 45717,1 / 45717.375,2", "--time-unit excel", "09:30", {1: 0, 2: 1}),
        ("time,heat / 2020-01-01 00:00,1 / 10:00,3 / 11:00,4", "", "11:30", {1: 0, 3: 0, 4: 1}),
    ],
)
def test_events_label_the_right_rows(log, options, event, labels):
    assert prepare(log, f"--horizon 1h {options}", f"time / {event}").exit_code == 0
    assert dict(zip(*written("mean|label").values(), strict=True)) == labels


def test_a_zone_tells_apart_the_hour_that_comes_twice():
    times = pd.date_range("2024-10-27", periods=12, freq="30min", tz="Europe/Berlin")
    rows = [f"{t:%F %R},{rig},{i}" for i, t in enumerate(times) for rig in "ab"]
    prepare(" / ".join(["time,rig,x", *rows]), "--by rig --timezone Europe/Berlin")
    assert written("last") == {"x.last": [0, 2, 4, 6, 8, 10] * 2}


def test_whatever_is_left_out_is_named():
    done = prepare(f"{PUMPS} / 10:10,P77,8 / 10:40,P77,9", "--by pump")
    assert "a row or a label: 'P77'" in done.stdout
    short, events = f"{PUMPS} / 10:00,P77,8 / 11:00,P77,9", "pump,time / P11,12:30"
    assert "a row or a label: 'P77'" in prepare(short, "--by pump --horizon 2h", events).stdout
    assert "'who' was left out" in prepare(hourly("time,tag,value,who", "a,1,Jo"), TAGS).stdout


def test_logs_more_than_one_folder_deep_are_named():
    deep = Path("logs", "north", "P1", "heat.csv")
    for path in (deep, "logs/.old/P1/heat.csv"):
        save(LOG[:9][["time", "heat"]], path)
    note = f"Skipped 1 table more than one folder deep, such as {deep}."
    assert note in fail("prepare", "logs", *SPANS)
    save(LOG[:9][["time", "heat"]], "logs/P2/heat.csv")
    assert note in succeed("prepare", "logs", *SPANS).stdout
    succeed("prepare", "logs/north", "logs", *SPANS)
    assert set(pd.read_csv("t.csv")["unit"]) == {"P1", "P2"}


@pytest.mark.parametrize(("time", "setting"), [("time", "Range {0},{0}"), ("Zeit", "Range {}")])
@pytest.mark.parametrize("lines", [60, 400])
def test_a_log_may_begin_with_many_settings(time, setting, lines):
    settings = [setting.format(i) for i in ["auto", *range(lines)]]
    rows = [f"{moment},{i}" for i, moment in enumerate(pd.date_range(START, periods=80, freq="h"))]
    done = prepare(" / ".join([*settings, f"{time},heat", *rows]))
    assert f"The header is row {lines + 2};" in done.stdout
    assert written() == {"heat.mean": list(range(80))}


@pytest.mark.parametrize("time", ["time", "Zeit"])
@pytest.mark.parametrize("head", ["Site,North, / {},a,b", "Site,North / {},a,b", "{},a,b / UTC,C,"])
def test_of_two_rows_of_words_the_header_names_every_column(time, head):
    assert prepare(hourly(head.format(time), "1,open", "2,shut")).exit_code == 0
    assert written("last") == {"a.last": [1, 2], "b.last": ["open", "shut"]}


def test_a_wide_title_does_not_name_a_column_of_remarks():
    assert prepare(hourly("Site,North,today / time,a,", "1,checked", "2,")).exit_code == 0
    assert written("last") == {"a.last": [1, 2]}


@pytest.mark.parametrize("head", ["Zeit,a,b / date,C,", "time,Pump, / ,a,b", "Zeit,a, / ,C,b"])
def test_a_column_that_only_the_other_row_names_is_not_dropped(head):
    assert "names the column 'b'. Put all" in prepare(hourly(head, "1,open", "2,shut")).stderr


def test_a_unit_in_two_spellings_is_neither_merged_nor_split():
    options = by_sensor(LOG[:9])
    save(LOG[:9].filter(["time", "unit", "hum"]).assign(unit="PUMP 0"), "logs/hum.csv")
    assert "'PUMP 0', where another log has 'pump 0'" in fail("prepare", *options, *SPANS)


@pytest.mark.parametrize("code", [False, True])
def test_only_a_real_code_for_a_gap_is_reported(code):
    engine, time = np.divmod(np.arange(1200), 40)
    heat = np.random.default_rng(0).normal(390 + 0.25 * (engine % 2), 0.4).round()
    heat[::97] = -999 if code else heat[::97]
    save(pd.DataFrame({"engine": engine, "time": time + 1, "y": engine % 2, "x": heat}), "log.csv")
    options = ("--by", "engine", "--label", "y", "--every", 2, "--window", 20, "--out", "t.csv")
    succeed("prepare", "log.csv", *options)
    output = succeed("run", "t.csv", "--json", "--fusion", "stack").stdout
    assert ("missing_code" in output, json.loads(output)["verdict"] == "keep") == (code, not code)


def test_a_table_of_version_2_knows_its_events_and_how_it_was_made():
    path = Path(__file__).parent / "fixtures/formats/prepared-2/table.csv"  # Simulated.
    done = succeed("run", path, "--fusion", "stack", "--quota", 0.2, "--save", "m")
    assert "of 3 events" in done.stdout
    log = pd.DataFrame({"rig": "A", "time": [0, 1, 2], "tag": "heat", "value": [3, -200, 5]})
    assert load_model("m").windows(log).to_dict("list") == {
        "heat.mean_1": [3, 3],
        "heat.mean_4": [3, 3],
    }
    save(log.drop(columns="tag"), "heat.csv")
    assert (
        "A,2," in succeed("predict", "m", "--logs", "heat.csv", "--tag", "", "--value", "").stdout
    )


def test_a_table_of_version_1_is_understood_and_a_later_or_altered_one_refused():
    path = Path(__file__).parent / "fixtures/formats/prepared-1/table.csv"  # Simulated.
    done = succeed("run", path, "--fusion", "stack", "--rule", "never")
    assert "a quantity, from" in done.stdout
    assert "3 groups" in done.stdout
    for old, new, times, message in [
        ("prepared=1", "prepared=3", -1, "Upgrade"),
        ("window=", "width=", -1, "was altered"),
        ("window=1", "window=2", 1, "not prepared alike"),
    ]:
        Path("t.csv").write_text(path.read_text().replace(old, new, times))
        assert message in fail("run", "t.csv")


@pytest.mark.parametrize(
    ("log", "events"),
    [
        ("2025-03-01 09:00,7 / 10:00,1 / 11:00,2", "time / 10:30"),
        (FOUR, "2025-03-01 10:30,seal / 11:30,leak"),
    ],
)
def test_a_first_row_of_data_is_not_taken_for_the_header(log, events):
    assert "Put a row of column names above it" in prepare(log, "--horizon 1h", events).stderr


def test_a_log_with_the_newest_row_first_sees_no_future_when_summer_time_ends():
    rows = [f"2025-10-26 0{hour}:00,{x}" for hour, x in [(3, 3), (2, 2), (2, 1), (1, 0)]]
    prepare(" / ".join(["time,x", *rows]), "--timezone Europe/Berlin")
    assert not (np.array(written("max")["x.max"]) > [0, 1, 2, 3]).any()
