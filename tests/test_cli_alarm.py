"""Limits, thresholds and cascades from the command line."""

import io
import json
from pathlib import Path

import pandas as pd
import pytest

from sensoradd import load_model
from tests.planted import planted, planted_target
from tests.test_cli import fail, succeed

RUN = ("run", "t.csv", "--label", "y", "--fusion", "stack")
CASCADE = ("--cascade", 0.01)
FRAME, Y = planted(400, a=2, b=1.5, noise=0)


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.assign(y=Y).to_csv("t.csv", index=False)


def result_of(*options):
    return json.loads(succeed(*RUN, "--json", *options).stdout)


def predicted(frame, *options):
    frame.to_csv("new.csv", index=False)
    text = succeed("predict", "m", "new.csv", *options).stdout
    return pd.read_csv(io.StringIO(text)).set_index("row").sort_index()


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        (["--max-sensors", 1], ["a"]),
        (["--max-cost", 1.5], ["a"]),
        (["--min-score", 0.5], ["a"]),
        (["--keep", "b, noise"], ["b", "noise"]),
    ],
)
def test_the_set_heeds_its_limits(options, kept):
    assert result_of(*options)["sensors"] == kept


@pytest.mark.parametrize(
    ("classes", "cascade"),
    [((True, False), []), ((1, 0), []), ((-1, 1), CASCADE), (("well", "sick"), CASCADE)],
    ids=str,
)
def test_a_saved_alarm_decides_in_the_labels_of_its_file(classes, cascade):
    labels = Y.map(dict(zip([False, True], classes, strict=True)))
    FRAME.assign(y=labels).to_csv("t.csv", index=False)
    succeed(*RUN, "--positive", classes[1], "--sensitivity", 0.9, *cascade, "--save", "m")
    model = load_model("m")
    assert repr(model.classes) == repr(classes)
    assert predicted(FRAME)["decision"].tolist() == model.predict(FRAME).tolist()
    assert (model.predict(FRAME) == labels).mean() > 0.8


def test_one_label_against_several_is_decided_as_true_or_false():
    labels = Y.map({True: "sick", False: "well"}).mask(~Y & (FRAME["noise"] > 0), "tired")
    FRAME.assign(y=labels).to_csv("t.csv", index=False)
    succeed(*RUN, "--positive", "sick", "--save", "m")
    assert load_model("m").classes == (False, True)


@pytest.mark.parametrize(
    "text",
    [
        "sensor,keep_cost,shared\na,4,draw=2.5\nb,6,draw=2.5; courier=1\n",
        'Sensor;Keep cost;Shared costs\na;4;Draw: 2,50\nb;6;"draw = 2,5, courier=1"\nnoise;1;n/a\n',
    ],
)
def test_the_sensors_file_gives_shared_costs(text):
    Path("s.csv").write_text(text)
    assert result_of("--sensors", "s.csv")["keep_cost"] == 13.5


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("draw", ""), "row 2, column 'shared'"),
        (("", "draw=$2"), "row 3"),
        (("draw=1", "draw=2"), "one price"),
    ],
)
def test_shared_costs_that_cannot_be_read_are_named(cells, message):
    Path("s.csv").write_text("sensor,shared\na,{}\nb,{}\n".format(*cells))
    assert message in fail(*RUN, "--sensors", "s.csv")


@pytest.mark.parametrize(
    "aim",
    [
        ["--sensitivity", 0.9, "--confidence", 0.9],
        ["--precision", 0.5, "--prevalence", 0.1],
        ["--quota", 40],
        ["--costs", "9:1"],
    ],
)
def test_the_saved_alarm_gives_its_decision_beside_the_probability(aim):
    point = result_of(*aim, "--save", "m")["operating_point"]
    ranking = predicted(FRAME)
    assert load_model("m").threshold == point["threshold"]
    assert list(ranking) == ["rank", "probability", "decision"]
    assert ranking["decision"].equals(ranking["probability"] >= point["threshold"])


def test_under_a_cascade_predict_asks_for_readings_until_it_can_decide():
    result = result_of("--sensitivity", 0.9, "--cascade", 0.01, "--save", "m")
    assert result["cascade"]["reads"] < 1.8
    first = predicted(FRAME[["a"]])
    waiting = first["next_sensor"].notna().to_numpy()
    assert set(first["next_sensor"].dropna()) == {"b"}
    assert first["decision"].isna().tolist() == waiting.tolist()
    second = predicted(FRAME.assign(b=FRAME["b"].where(waiting)))
    assert second["next_sensor"].isna().all()
    assert second["decision"].tolist() == load_model("m").predict(FRAME).tolist()
    assert predicted(FRAME.assign(b=None), "--decide")["decision"].notna().all()
    rows = json.loads(succeed("predict", "m", "new.csv", "--json").stdout)
    assert {row["next_sensor"] for row in rows} == {"b", None}


def test_under_a_cascade_a_code_is_a_failed_reading_and_a_lacking_column_is_unread():
    parts = {"b.x": FRAME["b"], "b.y": FRAME["noise"]}
    table = FRAME[["a"]].assign(**parts)
    table.assign(y=Y).to_csv("t.csv", index=False)
    result_of("--sensitivity", 0.9, "--cascade", 0.01, "--save", "m")
    waiting = predicted(table[["a"]])["next_sensor"].notna()
    assert predicted(table[["a", "b.x"]])["next_sensor"].notna().tolist() == waiting.tolist()
    table = table[waiting.to_numpy()][:2].assign(**{name: ["failed", ""] for name in parts})
    assert predicted(table, "--missing", "failed")["next_sensor"].isna().tolist() == [True, False]


def test_an_unmet_aim_keeps_the_result_and_saves_no_model():
    message = fail(
        *RUN, "--sensitivity", 0.999, "--confidence", 0.9, "--save", "m", "--report", "r.html"
    )
    assert "needs 2,302 positives" in message
    assert (Path("r.html").exists(), Path("m").exists()) == (True, False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--sensitivity", 98], "--sensitivity must be a share"),
        (["--confidence", 0.9], "exactly one aim of --sensitivity"),
        (["--costs", "50"], "such as 50:1"),
        (["--cascade", 2], "--cascade must be at most 1"),
        (["--max-sensors", 0], "--max-sensors must be at least 1"),
        (["--keep", "a", "--max-cost", 3], "--keep names the set"),
        (["--keep", "nose"], "Did you mean 'noise'"),
        (["--keep", "noise", "--budget", 1], "which the search stopped before"),
    ],
)
def test_bad_options_are_named(options, message):
    assert message in fail(*RUN, *options)


def test_an_alarm_on_a_quantity_is_refused():
    frame, y = planted_target("regression")
    frame.assign(y=y).to_csv("t.csv", index=False)
    assert "binary labels only" in fail(*RUN, "--cascade", 0.01)


def test_the_aim_can_choose_the_set():
    aim = ("--measure", "specificity", "--min-score", 0.4)
    found = result_of(*aim, "--sensitivity", 0.9)
    assert (found["sensors"], found["measure"]) == (["a"], "specificity (at 90% sensitivity)")
    assert "needs the --sensitivity" in fail(*RUN, *aim)


def test_a_plain_table_needs_its_times_for_an_alarm_that_persists():
    aim = ("--sensitivity", 0.3, "--persist", 2, *CASCADE)
    assert "pass run a --time" in fail(*RUN, *aim)
    table = FRAME.assign(y=Y, rig=FRAME.index % 8, cycle=FRAME.index // 8)
    table.to_csv("t.csv", index=False)
    succeed(*RUN, *aim, "--group", "rig", "--time", "cycle", "--save", "m")
    decisions = predicted(table)["decision"]
    assert decisions.tolist() == load_model("m").predict(table).tolist()
    row = decisions.to_numpy().argmax()
    table.loc[row - 8, ["a", "b"]] = None  # The row before is yet to be read.
    assert pd.isna(predicted(table)["decision"].iloc[row])


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_evaluate_gives_the_librarys_figures(task):
    (frame, y), (new, new_y) = (planted_target(task, 100, seed) for seed in (0, 1))
    if task == "binary":
        y, new_y = (labels.map({True: "ill", False: "well"}) for labels in (y, new_y))
    frame.assign(y=y).to_csv("t.csv", index=False)
    new.assign(y=new_y.mask(new.index == 0), site=new.index // 5).to_csv("new.csv", index=False)
    succeed(*RUN, *["--positive", "ill", "--quota", 0.3] * (task == "binary"), "--save", "m")
    done = succeed("evaluate", "m", "new.csv", "--label", "y", "--group", "site", "--json")
    expected = load_model("m").evaluate(new[1:], new_y[1:], new.index[1:] // 5)
    assert json.loads(done.stdout) == pytest.approx(expected.to_dict())
