"""Files from every release must open. See fixtures/formats/make.py."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sensoradd import Controller, Sensor, fusion, load_model, rules
from sensoradd.storage import read_journal
from tests.fixtures.formats.make import (
    ENTRY,
    HERE,
    MODEL,
    VERSION,
    predictions_of,
    stored_fields,
    study_of,
)

CURRENT = {f"model-{MODEL.version}": MODEL, f"journal-{VERSION}": ENTRY}
CALIBRATION = MODEL.parts["calibration"].type(1.0, 0.0)


@pytest.mark.parametrize("folder", CURRENT)
def test_stored_classes_keep_their_names_and_fields(folder):
    pinned = json.loads((HERE / folder / "fields.json").read_text())
    assert stored_fields(CURRENT[folder]) == pinned, "See 'Changing a format' in docs/formats.md."


def test_the_fixtures_hold_every_part():
    content = b"".join(path.read_bytes() for path in HERE.glob("model-*/*.model"))
    absent = {name for name in MODEL.parts if f'"part":["{name}"'.encode() not in content}
    assert absent == {"readings"}  # The journal's fixture has it.


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("model-*/*.model")), ids=lambda p: f"{p.parent.name}/{p.stem}"
)
def test_a_stored_model_gives_its_pinned_predictions(path):
    pinned = json.loads(path.with_name("predictions.json").read_text())[path.stem]
    found = predictions_of(load_model(path), pd.read_csv(path.with_name("rows.csv")))
    np.testing.assert_allclose(found, pinned, rtol=1e-9)


@pytest.mark.parametrize(
    ("member", "stage"),
    [
        ({"name": [0, 2]}, {}),
        ({}, {"band": ([0.2, 0.3], 0.9)}),
        ({}, {"band": (np.nan, 0.9)}),
        ({}, {"calibration": replace(CALIBRATION, intercept=[0, 2, 1])}),
    ],
)
def test_a_misshapen_cascade_fails_at_load(member, stage, tmp_path):
    stored = MODEL.load(HERE / "model-2" / "alarm.model")
    members, plan = stored["members"], stored["cascade"]
    stored["members"] = (replace(members[0], **member), *members[1:])
    stored["cascade"] = replace(plan, stages=(replace(plan.stages[0], **stage), *plan.stages[1:]))
    MODEL.save(tmp_path / "model", stored)
    with pytest.raises(ValueError, match="damaged"):
        load_model(tmp_path / "model")


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("child", [0, -1, 10**6])
def test_a_tree_with_a_stray_branch_fails_at_load(side, child, tmp_path):
    stored = MODEL.load(HERE / "model-2" / "window.model")
    tree = stored["fuser"].trees[0]
    getattr(tree, side)[np.flatnonzero(tree.left >= 0)[-1]] = child
    MODEL.save(tmp_path / "model", stored)
    with pytest.raises(ValueError, match="child that is not a later node"):
        load_model(tmp_path / "model")


@pytest.mark.parametrize("name", ["window", "quantity"])
def test_a_tree_that_asks_for_an_absent_feature_fails_at_load(name, tmp_path):
    stored = MODEL.load(HERE / "model-2" / f"{name}.model")
    fuser = stored["fuser"]
    trees = fuser.trees[0] if name == "window" else fuser.members.trees
    trees.feature[-1] = 999
    MODEL.save(tmp_path / "model", stored)
    with pytest.raises(ValueError, match="damaged"):
        load_model(tmp_path / "model")


@pytest.mark.parametrize("folder", sorted(HERE.glob("journal-*")), ids=lambda path: path.name)
def test_a_stored_journal_resumes_and_grows(folder, tmp_path):
    path = shutil.copy(folder / "run.journal", tmp_path)
    y = pd.Series([0, 0, 1, 1], list("wxyz"))
    with Controller(y, fusion=fusion.Mean(), journal=path) as controller:
        steps = [controller.step(Sensor.from_probabilities(name, pytest.fail)) for name in "AB"]
        steps.append(controller.step(Sensor.from_probabilities("C", lambda: [1, 1, 0, 0])))
        assert [step.pem for step in steps] == [0.5, 1, -1]
        assert controller.step(Sensor("lots", pytest.fail)).coverage == 0.75
    stored = read_journal(path)
    assert [table["A"].tolist()[0] for table in stored["A"]] == [0.9, 0.1]
    assert stored["lots"][0].loc["z"].tolist() == ["k", 1.5]
    assert stored["short"] == [[1, 2]]


def test_a_stored_study_resumes_with_its_rows_steps_and_tastes(tmp_path):
    path = HERE / "journal-3" / "study.journal"
    with Controller.resume(shutil.copy(path, tmp_path), fusion=fusion.Mean()) as controller:
        assert study_of(controller.result()) == json.loads(path.with_suffix(".json").read_text())


def test_a_stored_journal_remembers_a_delivery_of_which_it_has_no_exact_copy(tmp_path):
    path = shutil.copy(HERE / "journal-3" / "run.journal", tmp_path)
    controller = Controller(pd.Series([0, 0, 1, 1], list("wxyz")), journal=path)
    with controller, pytest.raises(ValueError, match="'complex' has been paid for"):
        controller.step(Sensor("complex", pytest.fail))


@pytest.mark.parametrize(("version", "acquired"), [(2, ("new",)), (3, ())])
def test_a_stored_journal_knows_what_was_refused_from_version_3(version, acquired, tmp_path):
    path = shutil.copy(HERE / f"journal-{version}" / "run.journal", tmp_path)
    y, rule = pd.Series([0, 0, 1, 1], list("wxyz")), rules.Budget(cost=2)
    with Controller(y, fusion=fusion.Mean(), rule=rule, journal=path) as controller:
        controller.step(Sensor("new", [1, 2, 3, 4]))
        assert controller.acquired == acquired


def test_a_model_that_lacks_one_of_its_labels_fails_at_load(tmp_path):
    stored = MODEL.load(HERE / "model-3" / "whole.model")
    MODEL.save(tmp_path / "model", stored | {"task": replace(stored["task"], classes=(1,))})
    with pytest.raises(ValueError, match="damaged"):
        load_model(tmp_path / "model")
