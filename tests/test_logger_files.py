"""Files from loggers, labs and historians give the clean table, or a message with the next move."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from sensoradd import load_model
from sensoradd.cli._tables import Reader, Roles, read_study
from tests.planted import planted
from tests.test_cli import fail, succeed

FRAME, Y = planted(80, heat=2, flow=1.5)
CLEAN = (FRAME + 5).round(2).assign(fault=Y.astype(int))
DATED = CLEAN.set_axis(pd.date_range("2024-01-01", periods=80, name="time")).reset_index()
RUN = ("--label", "fault", "--fusion", "stack")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def csv(table=CLEAN, **options):
    return table.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def read(text, name="t.csv", label="fault", **options):
    Path(name).write_text(text)
    study = read_study(Path(name), Roles(label), Reader(**options))
    table = pd.concat([sensor.data for sensor in study.sensors], axis=1)
    return table.assign(**{label: study.y.astype(int)}).reset_index(drop=True)


BODY = csv(header=False)
FORMS = {
    "units.csv": f"heat,flow,fault\n°C,l/min,\n{BODY}",
    "logger.dat": f"Station,Shed,4711,v2,Table1\nheat,flow,fault\nC,l,flag\nAvg,Avg,Smp\n{BODY}",
    "station as wide.dat": f"Shed,4711,v2\nheat,flow,fault\nC,l,flag\n{BODY}",
    "names above names.csv": f"Boiler,Main pipe,Outcome\nheat,flow,fault\n{BODY}",
    "row names.txt": csv(index=True, index_label=False),
    "row names and spaces.txt": csv(
        CLEAN.rename("r{}".format), index=True, index_label=False, sep=" "
    ),
    "comment mark.txt": "# " + csv(sep=" "),
    "idle name.csv": f"heat,flow,fault,remarks\n{BODY}",
    "aligned.txt": "Test rig 4\n" + CLEAN.to_string(index=False),
    "spaces and tabs.txt": csv(sep=" ", decimal=",").replace(" 1\n", " \t 1  \n"),
    "weka.arff": "@relation r\n@attribute heat real\n@attribute flow numeric\n"
    f"@attribute fault {{0,1}}\n@data\n% A comment\n{BODY}",
}


@pytest.mark.parametrize("name", FORMS)
def test_other_forms_give_the_clean_table_to_run_and_predict(name):
    pd.testing.assert_frame_equal(read(FORMS[name], name), CLEAN)
    Path("clean.csv").write_text(csv())
    succeed("run", "clean.csv", *RUN, "--save", "m")
    assert succeed("predict", "m", name).stdout == succeed("predict", "m", "clean.csv").stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "heat,fault\n" + csv(CLEAN[["heat", "fault"]], header=False).replace(".", ","),
            "has 3 cells",
        ),
        (f"heat,flow,fault\nBad,Bad,0\n{BODY}", "row 2, column 'heat': 'Bad' is not a number"),
        (BODY, "pass --no-header"),
        ("flow,fault\n" + csv(CLEAN.assign(heat=CLEAN.index + 0.5), header=False), "has 3 cells"),
        ("time,heat,fault\n" + csv(DATED, header=False), "has 4 cells"),
        ("time,heat,fault\n" + csv(CLEAN, header=False, index=True), "has 4 cells"),
        ("heat,flow,fault\n" + "Off,Off,\n" * 4 + "Off,1,0\n" + BODY, "'Off' is not a number"),
    ],
)
def test_what_only_looks_like_such_a_form_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_without_a_header_the_columns_are_numbered():
    expected = CLEAN.set_axis(["c1", "c2", "c3"], axis="columns")
    for text in (BODY, BODY.replace(",", " "), f"Rig\n{BODY}"):
        pd.testing.assert_frame_equal(read(text, label="c3", has_header=False), expected)


def coded(heat, flow):
    table = CLEAN.astype(object)
    table.loc[::9, "heat"], table.loc[4::9, "flow"] = heat, flow
    return table


@pytest.mark.parametrize(
    ("cells", "meanings", "options"),
    [
        ((-200, "-200.0"), (np.nan, np.nan), ["--missing", "-200"]),
        (
            ("Bad Input", "no data"),
            (np.nan, np.nan),
            ["--missing", "bad input", "--missing", "No Data"],
        ),
        (("<0.5", "< 3"), (0.25, 1.5), ["--below-limit", "half"]),
        (("<0.5", "<3"), (0, 0), ["--below-limit", "zero"]),
        (("<0.5", "n.d."), (0.5, np.nan), ["--below-limit", "limit", "--missing", "n.d."]),
        (("<0.5", "<3"), (np.nan, np.nan), ["--below-limit", "missing"]),
    ],
)
def test_codes_are_read_as_told_and_the_model_remembers(cells, meanings, options):
    Path("t.csv").write_text(csv(coded(*cells)))
    Path("clean.csv").write_text(csv(coded(*meanings)))
    results = [
        succeed("run", name, *RUN, "--json", "--save", f"{name}.model", *more).stdout
        for name, more in (("t.csv", options), ("clean.csv", []))
    ]
    assert results[0] == results[1]
    expected = succeed("predict", "clean.csv.model", "clean.csv").stdout
    assert succeed("predict", "t.csv.model", "t.csv").stdout == expected
    assert succeed("predict", "clean.csv.model", "t.csv", *options).stdout == expected
    model, tables = load_model("t.csv.model"), map(pd.read_csv, ("t.csv", "clean.csv"))
    np.testing.assert_array_equal(*map(model.predict_proba, tables))
    assert model.predict_proba_one({"heat": cells[0]}) == model.predict_proba_one(
        {"heat": meanings[0]}
    )


def test_a_first_row_of_codes_is_data():
    Path("t.csv").write_text(csv(coded("Bad", "Bad")))
    succeed("run", "t.csv", *RUN, "--missing", "bad", "--save", "m")
    Path("new.csv").write_text("heat,flow\nBad,Bad\n5,6\n")
    assert len(json.loads(succeed("predict", "m", "new.csv", "--json").stdout)) == 2


def test_a_code_with_decimal_commas_spares_two_labels_and_categories():
    table = coded("-1,0", "<0,5").assign(fault=CLEAN.fault * 2 - 1, age=["<5", "old"] * 40)
    found = read(
        csv(table.map(lambda c: str(c).replace(".", ",")), sep=";"),
        missing=["-1"],
        below_limit="half",
    )
    expected = coded(np.nan, 0.25).astype(CLEAN.dtypes)
    pd.testing.assert_frame_equal(found[list(CLEAN)], expected)
    assert set(found["age"]) == {"<5", "old"}


def test_unexplained_codes_are_all_named_at_once():
    Path("t.csv").write_text(csv(coded("Bad Input", "Shutdown")))
    message = fail("run", "t.csv", *RUN)
    assert all(part in message for part in ("'Bad Input'", "'Shutdown'", "--missing"))
    Path("t.csv").write_text(csv(coded("<0.5", "<3")))
    assert "are in 'heat', 'flow'. Say what they count as: --below-limit" in fail(
        "run", "t.csv", *RUN
    )
    Path("t.csv").write_text(csv(coded(-200, -200)))
    output = succeed("run", "t.csv", *RUN).stdout
    assert all(part in output for part in ("holds -200", "--missing"))


@pytest.mark.parametrize(
    ("dots", "sensors"),
    [("first", {"U1"}), ("last", {"U1.T", "U1.F"}), ("none", {"U1.T.PV", "U1.F.PV"})],
)
def test_dots_say_where_a_sensors_name_ends(dots, sensors):
    Path("t.csv").write_text(csv(CLEAN.rename(columns={"heat": "U1.T.PV", "flow": "U1.F.PV"})))
    done = succeed("run", "t.csv", *RUN, "--dots", dots, "--json", "--save", "m")
    assert set(json.loads(done.stdout)["sensors"]) == sensors
    assert ("'U1' is 'U1.T.PV', 'U1.F.PV'" in done.stderr) == (dots == "first")
    assert succeed("predict", "m", "t.csv").stdout.count("\n") == len(CLEAN) + 1


@pytest.mark.parametrize(("tag", "value"), [("Tag", "Value"), ("what", "level")])
def test_run_refuses_a_long_table_but_not_a_panel(tag, value):
    timed = CLEAN.assign(time=pd.date_range("2024-01-01", periods=len(CLEAN)))
    long = timed.melt(["time", "fault"], var_name=tag, value_name=value)
    Path("t.csv").write_text(csv(long))
    assert f"sensoradd prepare --tag '{tag}' --value '{value}'" in fail("run", "t.csv", *RUN)
    succeed("run", "t.csv", *RUN, "--use", value)
    panel = CLEAN.drop(columns="flow").assign(
        time=timed.time[::2].repeat(2).tolist(), side=["l", "r"] * 40
    )
    assert list(read(csv(panel))) == ["heat", "side", "fault"]


def test_a_formula_without_a_saved_value_is_an_error_where_it_is_needed():
    CLEAN.assign(double=[f"=A{row + 2}*2" for row in CLEAN.index]).to_excel("t.xlsx", index=False)
    assert "row 2, column 'double' has a formula without" in fail("run", "t.xlsx", *RUN)
    book = openpyxl.Workbook()
    for row in (["sensor", "cost", "notes"], ["heat", "=8*100"], ["flow", "=8*100"]):
        book.active.append(row)
    book.save("s.xlsx")
    assert "column 'cost' has a formula without" in fail(
        "run", "t.xlsx", *RUN, "--sensors", "s.xlsx"
    )
    succeed("run", "t.xlsx", *RUN, "--ignore", "double")


@pytest.mark.parametrize("error", ["#SPILL!", "#CALC!", "Err:502"])
def test_a_spreadsheets_errors_are_gaps(error):
    expected = coded(np.nan, np.nan).astype(CLEAN.dtypes)
    pd.testing.assert_frame_equal(read(csv(coded(error, error))), expected)
