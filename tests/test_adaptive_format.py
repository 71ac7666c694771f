"""The file of an adaptive run: exact resuming, its fixture, and content that was tampered with."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from sensoradd import AdaptiveController, LiveController
from sensoradd.live._adaptive.saved import FORMAT
from tests.fixtures.formats.make import HERE, go_on
from tests.fixtures.formats.make_live import WAITING, WAITING_ROWS
from tests.test_adaptive import fleet, play
from tests.test_live_format import assert_each_wrong_value_is_refused, forged, places

FIXTURE = HERE / "live-adaptive-1" / "run.sensoradd"


def test_a_saved_run_resumes_exactly_from_any_row(tmp_path):
    y = np.cumsum(np.random.default_rng(0).random(3_300) < 0.05) % 2 == 1
    X, _ = fleet(3_300, [2, 1, 1], sensors=5, y=y)
    X["s2"] = np.where(X["s2"] > 0.5, "high", "low")
    X.loc[700:1_000, "s0"] = np.nan
    rows, labels = X.to_dict("records"), y.tolist()

    def run(saved_at):
        controller, found = AdaptiveController({name: name for name in X}, costs={"s1": 0.3}), []
        for id, x in enumerate(rows):
            if id in saved_at:
                controller.save(tmp_path / "run")
                controller = AdaptiveController.load(tmp_path / "run")
            found.append((controller.wanted, controller.predict_proba_one(x, id)))
            if id >= 5 and id % 17:
                controller.learn_one({}, labels[id - 5], id - 5)
        return found, controller.result().to_dict()

    assert run({0, 1, 7, 44, 199, 438, 749, 760, 1_111, 3_250}) == run(set())


def test_the_fixture_of_version_1_goes_on_as_it_did():
    expected = json.loads(FIXTURE.with_name("expected.json").read_text())
    found = go_on(AdaptiveController.load(FIXTURE), expected.pop("rows"))
    np.testing.assert_allclose(found.pop("numbers"), expected.pop("numbers"), rtol=1e-9)
    assert found == expected


def test_the_rows_without_ids_in_a_file_of_version_2_meet_their_labels():
    controller = AdaptiveController.load(WAITING)
    for x, label in zip(WAITING_ROWS, [False, True], strict=True):
        controller.learn_one(x, label)
    assert (controller.result().usage.rows, controller.result().spent) == (2, 4)


def test_the_manual_names_every_key(tmp_path):
    play(*fleet(60, [3]), delay=3)[0].save(tmp_path / "run")
    page = (Path(__file__).parents[1] / "docs/live-format.md").read_text()
    keys = {
        place[-1] for path in (FIXTURE, tmp_path / "run") for place in places(FORMAT.load(path))
    }
    assert keys <= set(re.findall(r"`(\w+)`", page))


def test_a_value_of_the_wrong_type_or_shape_is_refused_anywhere(tmp_path):
    assert_each_wrong_value_is_refused(AdaptiveController, FORMAT, FIXTURE, tmp_path / "run")


def with_a_leaf_of_no_column(fuser):
    tree = fuser.trees[0]
    return replace(fuser, trees=(replace(tree, feature=np.where(tree.left < 0, 99, tree.feature)),))


@pytest.mark.parametrize(
    ("place", "change"),
    [
        (("budget", "readings"), lambda counts: [2 * count for count in counts]),
        (("kept",), lambda _: (3,)),
        (("wanted",), lambda _: (9,)),
        (("last",), lambda _: 2),
        (("watch", "dead"), lambda _: [7]),
        (("learner", "fuser"), lambda _: None),
        (("watch", "dead"), lambda _: [True]),
        (("negative",), lambda _: []),
        (("learner", "forecasts"), lambda forecasts: forecasts * np.nan),
        (("learner", "window", "values"), lambda values: -1 - values),
        (("watch", "window", "values"), lambda values: values * 1e200),
        (("learner", "fuser"), with_a_leaf_of_no_column),
    ],
)
def test_sections_that_disagree_are_refused(place, change, tmp_path):
    with pytest.raises(ValueError, match="run is damaged"):
        AdaptiveController.load(
            forged(FORMAT.load(FIXTURE), place, change, tmp_path / "run", FORMAT)
        )


def test_the_other_controller_names_the_kind_of_file():
    with pytest.raises(ValueError, match="is a live-adaptive file, not a live file"):
        LiveController.load(FIXTURE)
