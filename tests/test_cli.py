"""The commands, as a user runs them."""

import io
import json
import sys

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import sensoradd
from sensoradd import Controller, Sensor, fusion, load_model, rules
from sensoradd.cli import app, main

RUN = ("run", "pumps.csv", "--label", "faulty")
QUICK = ("--fusion", "mean", "--budget", 1)


def invoke(*args):
    return CliRunner().invoke(app, [str(arg) for arg in args], catch_exceptions=False)


def succeed(*args):
    done = invoke(*args)
    assert done.exit_code == 0, done.stderr
    return done


def fail(*args):
    """Return the one line that a command fails with."""
    done = invoke(*args)
    assert done.exit_code == 1
    assert done.stderr.count("Error: ") == 1
    return done.stderr.splitlines()[-1]


def pumps(rows, seed):
    rng = np.random.default_rng(seed)
    faulty = rng.random(rows) < 0.5
    return pd.DataFrame(
        {
            "pump_id": [f"P{i:03}" for i in range(rows)],
            "noise": rng.normal(size=rows).round(2),
            "heat.mean": rng.normal(1.5 * faulty).round(2),
            "valve": np.where(rng.random(rows) < 0.15 + 0.7 * faulty, "open", "shut"),
            "faulty": np.where(faulty, "yes", "no"),
        }
    )


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    pumps(200, 0).to_csv(folder / "pumps.csv", index=False)
    outputs = ["--save", folder / "m", "--report", folder / "r.html", "--json"]
    return folder, succeed("run", folder / "pumps.csv", "--label", "faulty", *outputs)


@pytest.fixture
def model(first_run):
    return first_run[0] / "m"


@pytest.fixture(autouse=True)
def small_table(tmp_path, monkeypatch):
    """Work beside a table that is too small for an estimate, and so quick."""
    monkeypatch.chdir(tmp_path)
    pumps(18, 1).to_csv("pumps.csv", index=False)


def test_from_file_to_report_and_model(first_run):
    folder, done = first_run
    result = json.loads(done.stdout)
    assert set(result["sensors"]) == {"heat", "valve"}
    assert result["estimate"]["low"] > 0.5
    assert "200 rows" in done.stderr
    assert "'pump_id' (looks like an id" in done.stderr
    assert "heat" in (folder / "r.html").read_text(encoding="utf-8")
    assert list(load_model(folder / "m").sensors) == result["sensors"]


def test_a_given_order_gives_what_the_library_gives(tmp_path):
    (tmp_path / "s.csv").write_text("sensor,order,cost\nheat,2,5\nnoise,1,2\nvalve,3,4\n")
    options = ["--sensors", "s.csv", "--id", "pump_id", "--budget", 10, "--rule", "Never"]
    done = succeed(*RUN, *options, "--measure", "average-qrecall", "--fusion", "mean", "--json")
    frame = pumps(18, 1).set_index("pump_id")
    controller = Controller(
        frame.faulty == "yes",
        rule=rules.Budget(10),
        measure="average_qrecall",
        fusion=fusion.Mean(),
    )
    offer = [("noise", "noise", 2), ("heat", "heat.mean", 5), ("valve", "valve", 4)]
    expected = controller.run(Sensor(name, frame[c], cost=cost) for name, c, cost in offer)
    assert (expected.acquired, expected.reason) == (("noise", "heat"), "budget")
    assert json.loads(done.stdout) == expected.to_dict()
    assert "stop: budget (not bought)" in done.stderr


def test_a_learned_order_finds_nothing_in_noise():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 30))).add_prefix("x")
    noise.assign(faulty=[0, 1] * 50).to_csv("pumps.csv", index=False)
    result = json.loads(succeed(*RUN, "--fusion", "mean", "--budget", 4, "--json").stdout)
    assert result["score"] > result["estimate"]["value"] + 0.1
    assert result["estimate"]["low"] < 0
    assert "no_signal" in [warning["code"] for warning in result["warnings"]]


@pytest.mark.parametrize("name", fusion.__all__)
def test_every_fusion_runs_saves_and_predicts(name):
    succeed(*RUN, "--fusion", name, "--save", "m")
    assert len(succeed("predict", "m", "pumps.csv", "--top", 3).stdout.splitlines()) == 4


def test_the_summary_is_output_and_progress_is_not():
    done = succeed(*RUN, "--target", -1)
    assert "Stopped   target" in done.stdout
    assert "stop: target" in done.stderr
    assert "stop: target" not in done.stdout


def test_prequential_scores_only_rows_after_the_warm_up_and_delay():
    pumps(70, 1).assign(faulty=[1, 0, 0, 0, 0, 0, 0, 0] * 8 + [0] * 6).to_csv("pumps.csv")
    result = json.loads(succeed(*RUN, "--prequential", 3, "--json").stdout)
    assert sorted(row["row"] for row in result["ranking"]) == list(range(54, 71))


def machines():
    """Write shuffled rows of 30 machines, each with one label. The sensors only tell them apart."""
    rng = np.random.default_rng(0)
    machine = rng.permutation(300) % 30
    frame = pd.DataFrame(rng.normal(rng.normal(size=(30, 3))[machine], 0.5)).add_prefix("s")
    return frame.assign(machine=machine, faulty=machine % 2)


def test_a_column_of_groups_is_used_unless_it_is_ignored():
    machines().to_csv("pumps.csv", index=False)
    found, named, ignored = (
        json.loads(succeed(*RUN, "--fusion", "stack", "--json", *options).stdout)
        for options in ([], ["--group", "machine"], ["--ignore", "machine"])
    )
    assert found == named
    assert ignored["left_out"] == {"machine": "--ignore"}
    assert (found["verdict"], ignored["verdict"]) == ("do_not_buy", "keep")
    assert "'machine' seems to put the rows in groups" in succeed(*RUN, *QUICK).stdout


def test_one_record_is_found_behind_its_batches_or_in_shuffled_times():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(600, 3)).cumsum(axis=0).round(3)).add_prefix("s")
    frame["faulty"] = np.arange(600) // 75 % 2
    hours = pd.date_range("2025-03-01", periods=600, freq="h")
    results = []
    for table in (
        frame,
        frame.assign(batch=np.arange(600) // 10),
        frame.assign(taken=hours).sample(frac=1, random_state=0),
    ):
        table.to_csv("pumps.csv", index=False)
        results.append(json.loads(succeed(*RUN, "--json", "--fusion", "stack").stdout))
    assert results[0]["estimate"] == results[1]["estimate"] == results[2]["estimate"]
    assert "in order of time" in results[0]["validation"]


def test_of_two_columns_of_groups_the_user_is_asked_unless_they_agree():
    frame = machines()
    frame.assign(unit=frame["machine"] + 100).to_csv("pumps.csv", index=False)
    assert "errors count 30 groups" in succeed(*RUN, *QUICK).stdout
    frame.assign(site=frame["machine"] % 5).to_csv("pumps.csv", index=False)
    done = invoke(*RUN)
    assert done.exit_code == 1
    assert "'machine', 'site' all seem to put the rows in groups" in done.stderr
    assert "errors count 5 groups" in succeed(*RUN, *QUICK, "--group", "site").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--label", "fautly"], "Did you mean 'faulty'?"),
        (["--ignore", "nois"], "Did you mean 'noise'?"),
        (["--fusion", "stak"], "Did you mean 'stack'?"),
        (["--rule", "x"], "--rule must be one of"),
        (["--budget", "nan"], "--budget must be finite"),
        (["--budget", "0.5"], "does not cover the first sensor"),
        (["--sensors", "absent.csv"], "absent.csv: No such file"),
        (["--sensors", "."], "is a folder"),
        (["--sheet", "a"], "is not one"),
        (["--save", "./pumps.csv"], "would overwrite pumps.csv"),
        (["--report", "link"], "would overwrite pumps.csv"),
        (["--report", "a", "--save", "a"], "is the --report file"),
        (["--report", "absent/r.html"], "there is no folder absent"),
        (["--save", "."], "is a folder"),
    ],
)
def test_a_mistake_gets_one_message(tmp_path, options, message):
    (tmp_path / "link").hardlink_to("pumps.csv")
    before = (tmp_path / "pumps.csv").read_bytes()
    assert message in fail(*RUN, *options)
    assert (tmp_path / "pumps.csv").read_bytes() == before


def test_a_missing_extra_is_found_before_the_table_is_read(monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    assert "sensoradd[plot]" in fail("run", "absent.csv", "--label", "y", "--report", "r.html")


def test_even_a_fault_of_ours_shows_no_traceback_unless_asked(monkeypatch):
    monkeypatch.setattr(fusion.Joint, "start", lambda *_, **__: 1 / 0)
    assert "SENSORADD_DEBUG=1" in fail(*RUN)
    monkeypatch.setenv("SENSORADD_DEBUG", "1")
    with pytest.raises(ZeroDivisionError):
        invoke(*RUN)


def test_names_stay_text_on_the_terminal():
    name = "[red]\x1b[2J:smile:"
    pumps(18, 1)[["heat.mean", "faulty"]].set_axis([name, "faulty"], axis=1).to_csv("pumps.csv")
    done = succeed(*RUN)
    for text in (done.stdout, done.stderr):
        assert "[red]\\x1b[2J:smile:" in text
        assert "\x1b" not in text


def test_predict_fills_the_quota_as_the_model_does(model, tmp_path):
    new = pumps(30, 2)
    new.to_csv("new.csv", index=False)
    best = load_model(model).top(new, 5)
    text = succeed("predict", model, "new.csv", "--top", 5).stdout
    ranking = pd.read_csv(io.StringIO(text))
    assert list(ranking) == ["rank", "row", "pump_id", "probability"]
    assert list(ranking.row - 1) == list(best.index)
    assert list(ranking.pump_id) == list(new.pump_id[best.index])
    assert list(ranking.probability) == pytest.approx(list(best))
    records = json.loads(succeed("predict", model, "new.csv", "--top", 5, "--json").stdout)
    pd.testing.assert_frame_equal(pd.DataFrame(records), ranking)

    typed = new.assign(valve=" " + new.valve.str.upper())[["valve", "heat.mean", "pump_id"]]
    typed = typed.to_csv(
        sep=";", decimal=",", index=False, header=["Valve ", "HEAT.mean", "pump_id"]
    )
    (tmp_path / "new.csv").write_text(f"Today\n\n{typed}Total;99;\n", encoding="utf-8-sig")
    assert succeed("predict", model, "new.csv", "--top", 5).stdout == text


def test_predict_says_what_it_could_not_use(model, tmp_path):
    (tmp_path / "new.csv").write_text("heat.mean,valve\n9,ajar\n?,NA\n9,ajar\n")
    notes = succeed("predict", model, "new.csv", "--top", 1).stderr
    assert "takes 'ajar' as gaps" in notes
    assert "1 row without a reading (in the file: 3)" in notes
    assert "ties with 1 left out" in notes
    assert "only 3 rows" in succeed("predict", model, "new.csv", "--top", 4).stderr


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("heat.men,valve\n1,open", [], "no column 'heat.mean'. Did you mean 'heat.men'?"),
        ("heat.mean,valve\nhot,open", [], "row 2, column 'heat.mean': 'hot' is not a number"),
        ("heat.mean,valve\n?,ajar", [], "nothing to rank by"),
        ("", ["--top", 0], "--top must be at least 1"),
        ("", ["--out", "new.csv"], "would overwrite"),
        ("", ["--out", "top.xlsx"], "writes CSV"),
    ],
)
def test_a_mistake_in_predict_gets_one_message(model, tmp_path, text, options, message):
    (tmp_path / "new.csv").write_text(text)
    assert message in fail("predict", model, "new.csv", *options)


def test_a_table_is_not_a_model():
    assert "pumps.csv" in fail("predict", "pumps.csv", "pumps.csv")


def test_ids_stay_text_in_a_spreadsheet(model):
    ids = ["=1+1", "+A1", "-A1", "\t@x", "a;=b", "-7", "é\x1b[0m"]
    pd.DataFrame({"=who": ids, "heat.mean": 1, "valve": "open"}).to_csv("new.csv", index=False)
    assert not succeed("predict", model, "new.csv", "--id", "=who", "--out", "top.csv").stdout
    written = pd.read_csv("top.csv")["'=who"]
    assert list(written) == ["'=1+1", "'+A1", "'-A1", "'@x", "a;'=b", "-7", "é\\x1b[0m"]


def test_predict_matches_the_categories_of_a_model_from_python(tmp_path):
    frame = pd.DataFrame({"T": pd.Categorical([1, 2] * 20), "t": ["yes", "no"] * 20})
    model = Controller([1, 0] * 20).run([Sensor("s", frame)]).model
    model.save("m")
    (tmp_path / "new.csv").write_text("T,t\n1.0,TRUE\n02,No\n")
    ranking = json.loads(succeed("predict", "m", "new.csv", "--json").stdout)
    assert [row["probability"] for row in ranking] == list(model.predict_proba(frame[:2])[:, 1])
    (tmp_path / "new.csv").write_text("T\n1\n")
    assert "no column 't'" in fail("predict", "m", "new.csv")


def test_demo_prints_json_alone_on_standard_output():
    done = succeed("demo", "--digit", 0, "--json")
    result = json.loads(done.stdout)
    assert result["estimate"]["low"] > 0.9
    assert f"untouched rows with {len(result['sensors']):>2} pixels" in done.stderr


@pytest.mark.parametrize("command", ["demo", "run", "predict", "evaluate", "simulate"])
def test_help(command):
    assert command in succeed("--help").stdout
    assert "--json" in succeed(command, "-h").stdout


def test_version():
    assert sensoradd.__version__ in succeed("--version").stdout


def test_a_name_that_the_terminal_cannot_show_is_spelled_out(monkeypatch):
    pumps(18, 1).rename(columns={"noise": "bruité"}).to_csv("pumps.csv", index=False)
    terminal = io.TextIOWrapper(io.BytesIO(), "ascii")
    monkeypatch.setattr(sys, "stdout", terminal)
    monkeypatch.setattr(sys, "argv", ["sensoradd", *RUN])
    with pytest.raises(SystemExit, match="0"):
        main()
    assert b"bruit\\xe9" in terminal.buffer.getvalue()


def test_blanks_of_an_unmeasured_sensor_say_nothing_about_it():
    table = pumps(400, 0).drop(columns="valve")
    assay = np.random.default_rng(1).normal(3 * (table["faulty"] == "yes"))
    table.assign(assay=np.where(table.index % 3, np.nan, assay)).to_csv("pumps.csv", index=False)
    options = *RUN, "--fusion", "stack", "--json"
    failed, unmeasured = (
        json.loads(succeed(*options, *more).stdout) for more in ([], ["--unmeasured", "assay"])
    )
    assert (failed["rows"], unmeasured["rows"], "assay" in unmeasured["sensors"]) == (
        400,
        134,
        True,
    )
    assert unmeasured["estimate"]["value"] > 0.93 > 0.88 > failed["estimate"]["value"]
    assert "--unmeasured names 'asay'" in fail(*options, "--unmeasured", "asay")


def test_a_given_order_names_the_untried_sensors_that_would_have_helped(tmp_path):
    pumps(300, 0).to_csv("pumps.csv", index=False)
    (tmp_path / "order.csv").write_text("sensor,order\nheat,1\nnoise,2\nvalve,3\n")
    done = succeed(*RUN, *QUICK, "--sensors", "order.csv", "--json", "--report", "r.html")
    result = json.loads(done.stdout)
    assert (result["untried"], result["would_help"]) == (["noise", "valve"], ["valve"])
    assert "Untried, but would clearly help: 'valve'." in done.stderr
    page = (tmp_path / "r.html").read_text().partition("What the tastes found")[2]
    assert page.index("valve") < page.index(">yes<") < page.index("noise")
