"""The commands on classes, quantities and weighted rows."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from sensoradd import SensorRegressor, fusion, load_model
from tests.fixtures.formats.make import HERE
from tests.planted import planted_target
from tests.test_cli import fail, succeed

RUN = ("run", "t.csv", "--label", "y", "--fusion", "stack")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(task, rows=120):
    frame, y = planted_target(task, rows)
    return frame.assign(y=y).round(3)


def result_of(frame, *options, **saving):
    frame.to_csv("t.csv", index=False, **saving)
    return json.loads(succeed(*RUN, "--json", *options).stdout)


@pytest.mark.parametrize(
    ("name", "prior"), [("classes", "share of each class"), ("quantity", "mean")]
)
def test_the_note_on_a_row_without_readings_suits_the_task(name, prior):
    rows = pd.read_csv(HERE / "model-2" / "rows.csv").head(1).reindex(range(2))
    rows.assign(id=["a", "b"]).to_csv("t.csv", index=False)
    notes = succeed("predict", HERE / "model-2" / f"{name}.model", "t.csv").stderr
    assert f"The {prior} stands in for 1 row" in notes


@pytest.mark.parametrize(("task", "measure"), [("multiclass", "brier_skill"), ("regression", "r2")])
def test_from_a_file_to_predictions_and_a_simulation(task, measure):
    frame = table(task)
    result = result_of(frame, "--save", "m")
    assert (result["measure"], set(result["sensors"])) == (measure, {"a", "b"})
    ranking = pd.read_csv(io.StringIO(succeed("predict", "m", "t.csv").stdout)).sort_values("row")
    assert ranking["prediction"].tolist() == pytest.approx(load_model("m").predict(frame).tolist())
    simulate = "simulate", "--table", "t.csv", "--label", "y", "--fusion", "stack"
    assert "test PEM" in succeed(*simulate, "--replicates", 2).stdout


def test_classes_and_numbers_as_people_type_them_give_the_clean_result():
    classes, numbers = table("multiclass"), table("regression")
    untidy = classes.assign(y=classes["y"].where(classes.index % 7 < 6, classes["y"].str.upper()))
    assert result_of(untidy) == result_of(classes)
    assert result_of(numbers, sep=";", decimal=",") == result_of(numbers)


def test_a_column_of_weights_is_no_sensor_and_weighs_as_in_python():
    frame, weights = table("regression"), np.arange(120) % 5
    result = result_of(frame.assign(share=weights), "--weight", "share")
    regressor = SensorRegressor(fusion=fusion.Stack())
    regressor.fit(frame.drop(columns="y"), frame["y"], sample_weight=weights)
    assert "share" not in result["acquired"]
    assert result["score"] == pytest.approx(regressor.result_.score)


@pytest.mark.parametrize(
    ("task", "column", "cell", "options", "message"),
    [
        ("multiclass", "y", "wron", [], "'wron' has under 5 rows"),
        ("regression", "y", "broken", [], "'broken'"),
        ("regression", "y", "inf", [], "'inf'"),
        ("regression", "w", "-1", ["--weight", "w"], "'-1'"),
        ("regression", "w", "", ["--weight", "w"], "'w'"),
        ("regression", "w", "1", ["--task", "classes"], "--task must be"),
        ("regression", "w", "1", ["--task", "regression", "--positive", "1"], "is for binary"),
        ("multiclass", "w", "1", ["--measure", "r2"], "brier_skill"),
    ],
)
def test_bad_targets_and_weights_are_named(task, column, cell, options, message):
    frame = table(task).assign(w=2).astype(str)
    frame.loc[3, column] = cell
    frame.to_csv("t.csv", index=False)
    assert message in fail(*RUN, *options)


def test_whole_numbers_need_their_task_named():
    frame = table("regression").round({"y": 0})
    assert result_of(frame, "--task", "Regression")["measure"] == "r2"
    assert "--task multiclass or --task regression" in fail(*RUN)


def test_many_rows_beside_a_yes_and_a_no_are_a_class_and_no_slip():
    words = {"worn": "yes", "fine": "no", "leaky": "maybe"}
    assert result_of(table("multiclass").replace(words))["measure"] == "brier_skill"
    table("multiclass").replace({"worn": "1", "fine": "0", "leaky": "2"}).to_csv("t.csv")
    assert "could be classes or a quantity" in fail(*RUN)


def test_a_class_that_looks_like_a_formula_stays_text():
    result_of(table("multiclass").replace({"worn": "=1+1"}), "--save", "m")
    assert ",'=1+1," in succeed("predict", "m", "t.csv").stdout
