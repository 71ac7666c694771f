"""The file of a live run: its fixtures, its documented keys, and content that was tampered with."""

import copy
import json
import re
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sensoradd import LiveController, rules
from sensoradd.live._format import FORMAT
from tests.fixtures.formats.make_live import FOLDER, REPLACING, RUNS, STREAM, play
from tests.fixtures.released import make

RAMP = FOLDER / "ramp-stack.sensoradd"


def places(value, path=()):
    """Yield the path of every key outside the settings, taking the last record of each list."""
    if isinstance(value, list) and value and isinstance(value[-1], dict):
        yield from places(value[-1], (*path, -1))
    elif isinstance(value, dict) and path != ("settings",):
        for key, item in value.items():
            yield (*path, key)
            yield from places(item, (*path, key))


def forged(run, place, change, path, format_=FORMAT):
    """Write the run with one value changed, under a valid checksum."""
    run = run.copy()
    run[place[0]] = copy.deepcopy(run[place[0]])
    parent = reduce(getitem, place[:-1], run)
    parent[place[-1]] = change(parent[place[-1]])
    path.write_bytes(format_.dumps(run))
    return path


@pytest.mark.parametrize("name", RUNS)
def test_a_file_of_version_2_goes_on_as_the_released_run_did(name):
    expected = json.loads(STREAM.with_name("expected.json").read_text())[name]
    controller, stream = LiveController.load(FOLDER / f"{name}.sensoradd"), pd.read_csv(STREAM)
    assert make.describe(controller) == expected["saved"]
    found = make.feed(controller, name, stream, make.SAVED_AT, len(stream))
    np.testing.assert_allclose(found, expected["probabilities"], rtol=1e-8)
    assert make.describe(controller) == expected["resumed"]


@pytest.mark.parametrize("name", RUNS)
def test_version_1_is_saved_again_as_documented_plain_data(name, tmp_path):
    LiveController.load(STREAM.with_name(f"{name}.sensoradd")).save(tmp_path / "run")
    content = (tmp_path / "run").read_bytes()
    assert content.startswith(b"sensoradd live 3\n")
    assert b'"part":["live-' not in content
    found = set(places(FORMAT.load(tmp_path / "run")))
    assert found - set(places(FORMAT.load(FOLDER / f"{name}.sensoradd"))) == {
        ("search", "replacing")
    }
    page = (Path(__file__).parents[1] / "docs/live-format.md").read_text()
    assert {place[-1] for place in found} <= set(re.findall(r"`(\w+)`", page))


def test_a_file_of_version_3_ends_its_search_for_a_spare_when_the_sensor_recovers():
    controller = LiveController.load(REPLACING)
    assert (controller.wanted, controller.rule) == (("heat", "hum"), rules.thorough())
    play(controller, 400)
    assert (controller.result().reason, controller.result().spent) == ("recovered", 4)


def assert_each_wrong_value_is_refused(controller, format_, fixture, path):
    run = format_.load(fixture)
    for place in places(run):
        if place[-1] not in ("id", "negative"):  # The caller's own, of any type.
            value = reduce(getitem, place, run)
            wrong = np.insert(value, 0, 0, axis=-1) if isinstance(value, np.ndarray) else b"?"
            with pytest.raises(ValueError, match="run is damaged"):
                controller.load(forged(run, place, lambda _, w=wrong: w, path, format_))


def test_a_value_of_the_wrong_type_or_shape_is_refused_anywhere(tmp_path):
    assert_each_wrong_value_is_refused(LiveController, FORMAT, RAMP, tmp_path / "run")


@pytest.mark.parametrize(
    ("place", "change"),
    [
        (("settings",), lambda settings: settings | {"colour": "red"}),
        (("settings", "warmup"), str),
        (("settings", "model"), lambda _: ("gaussian", None)),
        (("settings", "pos_label"), lambda _: []),
        (("settings", "pos_label"), lambda _: np.nan),
        (("monitor", "recent", "ids"), lambda ids: [(1, []), *ids[1:]]),
        (("monitor", "recent", "scores"), lambda scores: [np.nan, *scores[1:]]),
        (("candidate",), lambda _: None),
        (("candidate", "without"), lambda pems: [*pems, 0.5]),
        (("search", "queue"), lambda _: ["unheard of"]),
        (("search", "queue"), lambda _: ["pump"]),
        (("search", "trials"), lambda _: []),
        (("stuck",), lambda _: ["unheard of"]),
        (("active", "sensors"), lambda sensors: sensors[::-1]),
        (("active", "rows"), lambda rows: rows + 1000),
        (("buffer", "rows"), lambda _: 0),
        (("buffer", "pending"), lambda rows: rows * 2),
        (("fusion", "moments", "sums"), lambda sums: sums * np.nan),
        (("monitor", "recent", "y"), lambda y: y[1:]),
    ],
    ids=lambda value: ".".join(value) if isinstance(value, tuple) else "",
)
def test_sections_that_disagree_are_refused(place, change, tmp_path):
    with pytest.raises(ValueError, match="run is damaged"):
        LiveController.load(forged(FORMAT.load(RAMP), place, change, tmp_path / "run"))


@pytest.mark.parametrize("content", [None, [], {}, {"state": {}}])
def test_other_content_is_refused(content, tmp_path):
    FORMAT.save(tmp_path / "run", content)
    with pytest.raises(ValueError, match="no consistent live run"):
        LiveController.load(tmp_path / "run")


@pytest.mark.parametrize("name", rules.__all__)
def test_every_built_in_rule_is_saved(name, tmp_path):
    needed = {"Budget": [3], "Target": [0.5], "Cusum": [0.03, 0.2], "LeastMark": [0.3, 2]}
    rule = getattr(rules, name)(*needed.get(name, []))
    LiveController({"a": "a"}, rule=rule).save(tmp_path / "run")
    assert LiveController.load(tmp_path / "run").rule == rule


def test_a_bad_argument_is_not_blamed_on_the_file():
    with pytest.raises(TypeError, match="on_trial"):
        LiveController.load(RAMP, on_trial=3)
