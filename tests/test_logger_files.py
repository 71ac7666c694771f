"""Files from loggers, labs and historians give the clean table, or a message with the next move."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sensoradd import load_model
from tests.planted import planted
from tests.test_cli import fail, succeed
from tests.test_tables import account, csv, refusal, result

FRAME, Y = planted(80, heat=2, flow=1.5)
LONGER = (FRAME + 5).round(2).assign(label=Y.astype(int))
CLEAN = LONGER.groupby("label").head(9).reset_index(drop=True)
HOURLY = ("--every", "1h", "--window", "1h", "--out", "out.csv")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def coded(heat, flow, table=CLEAN):
    table = table.astype(object)
    table.loc[::9, "heat"], table.loc[4::9, "flow"] = heat, flow
    return table


@pytest.mark.parametrize(
    ("cells", "meanings", "options"),
    [
        ((-200, "-200.0"), (np.nan, np.nan), ["--missing", "-200"]),
        (
            ("Bad Input", "nO data"),
            (np.nan,) * 2,
            ["--missing", "bad input", "--missing", "No Data"],
        ),
        (("<0.5", "< 3"), (0.25, 1.5), ["--below-limit", "half"]),
        (("<0.5", "<3"), (0, 0), ["--below-limit", "zero"]),
        (("<0.5", "n.d."), (0.5, np.nan), ["--below-limit", "limit", "--missing", "n.d."]),
        (("<0.5", "<3"), (np.nan, np.nan), ["--below-limit", "missing"]),
    ],
)
def test_codes_are_read_as_told_and_the_model_remembers(cells, meanings, options):
    clean = result(coded(*meanings), "--save", "clean.model", name="clean.csv")
    assert result(coded(*cells), *options, "--save", "t.model") == clean
    expected = succeed("predict", "clean.model", "clean.csv").stdout
    assert succeed("predict", "t.model", "t.csv").stdout == expected
    assert succeed("predict", "clean.model", "t.csv", *options).stdout == expected
    model, tables = load_model("t.model"), map(pd.read_csv, ("t.csv", "clean.csv"))
    np.testing.assert_array_equal(*map(model.predict_proba, tables))
    assert model.predict_proba_one({"heat": cells[0]}) == model.predict_proba_one(
        {"heat": meanings[0]}
    )


def test_a_code_spares_the_weights_and_groups_of_new_rows():
    result(CLEAN, "--missing", 2, "--save", "m")
    outputs = []
    for unit in (2, 3):  # Neither the weights' scale nor the groups' names matter.
        new = LONGER.assign(w=unit * (1 + LONGER.index % 2), site=unit + LONGER.index % 8)
        new.to_csv("new.csv", index=False)
        options = "--label", "label", "--weight", "w", "--group", "site", "--json"
        outputs.append(succeed("evaluate", "m", "new.csv", *options).stdout)
    assert outputs[0] == outputs[1]


def test_a_first_row_of_codes_is_data():
    result(coded("Bad", "Bad"), "--missing", "bad", "--save", "m")
    Path("new.csv").write_text("heat,flow\nBad,Bad\n5,6\n")
    assert len(json.loads(succeed("predict", "m", "new.csv", "--json").stdout)) == 2


def test_a_code_with_decimal_commas_spares_two_labels_and_categories():
    others = {"label": CLEAN.label * 2 - 1, "age": ["<5", "old"] * 9}
    text = csv(coded("-1,0", "<0,5").assign(**others), sep=";").replace(".", ",")
    found = result(text, "--missing", "-1", "--below-limit", "half")
    assert found == result(coded(np.nan, 0.25).assign(**others))


def test_unexplained_codes_are_all_named_at_once():
    message = refusal(coded("Bad Input", "Shutdown"))
    assert all(part in message for part in ("'Bad Input'", "'Shutdown'", "--missing"))
    assert "in 'heat', 'flow'. Say what they count as: --below-limit" in refusal(
        coded("<0.5", "<3")
    )
    output = account(coded(-200, -200, LONGER))
    assert all(part in output for part in ("holds -200", "--missing"))


@pytest.mark.parametrize(
    ("dots", "sensors"),
    [("first", {"U1"}), ("last", {"U1.T", "U1.F"}), ("none", {"U1.T.PV", "U1.F.PV"})],
)
def test_dots_say_where_a_sensors_name_ends(dots, sensors):
    table = CLEAN.rename(columns={"heat": "U1.T.PV", "flow": "U1.F.PV"})
    assert set(result(table, "--dots", dots, "--save", "m")["acquired"]) == sensors
    assert ("'U1' is 'U1.T.PV', 'U1.F.PV'" in account(None, "--dots", dots)) == (dots == "first")
    assert succeed("predict", "m", "t.csv").stdout.count("\n") == len(CLEAN) + 1


@pytest.mark.parametrize(("tag", "value"), [("Tag", "Value"), ("what", "level")])
def test_run_refuses_a_long_table_but_not_a_panel(tag, value):
    timed = CLEAN.assign(time=pd.date_range("2024-01-01", periods=len(CLEAN)))
    long = timed.melt(["time", "label"], var_name=tag, value_name=value)
    assert f"sensoradd prepare --tag '{tag}' --value '{value}'" in refusal(long)
    assert value in result(long, "--use", value)["acquired"]
    panel = timed.drop(columns="flow").assign(time=timed.time[::2].repeat(2).tolist())
    assert set(result(panel.assign(side=["l", "r"] * 9))["acquired"]) == {"heat", "side"}


def test_a_campbell_loggers_own_line_is_not_the_header():
    Path("log.dat").write_text(
        '"TOA5","Shed","CR300","4711","Std.1","CPU:a.CR300","902","Table1"\n'
        '"TIMESTAMP","RECORD","heat"\n"TS","RN","Deg C"\n"","","Avg"\n'
        + "".join(f'"2025-03-01 {10 + i}:00:00",{i},{21.5 + i}\n' for i in range(6))
    )
    succeed("prepare", "log.dat", *HOURLY)
    assert pd.read_csv("out.csv")["heat.mean"].tolist() == [21.5, 22.5, 23.5, 24.5, 25.5, 26.5]


def test_a_prepared_table_gives_back_the_logs_own_names():
    log = pd.DataFrame({"+12V": LONGER.heat, "'-x": LONGER.flow, "=y": np.where(Y, "-", "+")})
    log["time"] = pd.date_range("2025-03-01", periods=len(log), freq="h")
    log.to_csv("log.csv", index=False)
    succeed("prepare", "log.csv", *HOURLY, "--label", "=y", "--stats", "mean")
    assert "'+12V.mean" in Path("out.csv").read_text()
    run = "run", "out.csv", "--fusion", "mean", "--json", "--save", "m"
    assert "the labels '+', '-'" in fail(*run)
    found = json.loads(succeed(*run, "--positive=-").stdout)
    assert (set(found["acquired"]), found["score"] > 0.6) == ({"+12V", "'-x"}, True)
    assert load_model("m").classes == ("+", "-")
    assert succeed("predict", "m", "out.csv").stdout.count("\n") == len(log) + 1
