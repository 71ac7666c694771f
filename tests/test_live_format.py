"""The files of live and adaptive runs: fixtures, documented keys, and damage."""

import json
import re
from dataclasses import make_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sensoradd import AdaptiveController, LiveController, rules
from tests.fixtures.formats.make import HERE, go_on, simulate
from tests.fixtures.formats.make_live import (
    FOLDER,
    REPLACING,
    RUNS,
    STREAM,
    WAITING,
    WAITING_ROWS,
    play,
)
from tests.fixtures.released import make
from tests.test_adaptive import fleet, pem

LIVE = FOLDER / "ramp-stack.sensoradd"
ADAPTIVE = HERE / "live-adaptive-1" / "run.sensoradd"
CONTROLLERS = {LIVE: LiveController, ADAPTIVE: AdaptiveController}


def read(path):
    """Return a file's dicts and lists, by the layout in docs/formats.md, and None for the rest."""

    def decode(tree):
        if isinstance(tree, dict) and "dict" in tree:
            return {key: decode(item) for key, item in tree["dict"]}
        return [*map(decode, tree)] if isinstance(tree, list) else None

    return decode(json.loads(path.read_bytes().split(b"\n")[1]))


def places(value, path=()):
    """Yield the path of every key outside the settings, taking the last record of each list."""
    if isinstance(value, list) and value and isinstance(value[-1], dict):
        yield from places(value[-1], (*path, -1))
    elif isinstance(value, dict) and path != ("settings",):
        for key, item in value.items():
            yield (*path, key)
            yield from places(item, (*path, key))


@pytest.mark.parametrize("name", RUNS)
def test_a_live_run_of_version_2_goes_on_as_the_released_run_did(name):
    expected = json.loads(STREAM.with_name("expected.json").read_text())[name]
    controller, stream = LiveController.load(FOLDER / f"{name}.sensoradd"), pd.read_csv(STREAM)
    assert make.describe(controller) == expected["saved"]
    found = make.feed(controller, name, stream, make.SAVED_AT, len(stream))
    np.testing.assert_allclose(found, expected["probabilities"], rtol=1e-8)
    assert make.describe(controller) == expected["resumed"]


def test_a_live_run_of_version_3_ends_its_search_for_a_spare_when_the_sensor_recovers():
    controller = LiveController.load(REPLACING)
    assert (controller.wanted, controller.rule) == (("heat", "hum"), rules.thorough())
    play(controller, 400)
    assert (controller.result().reason, controller.result().spent) == ("recovered", 4)


def test_an_adaptive_run_of_version_1_goes_on_as_it_did():
    expected = json.loads(ADAPTIVE.with_name("expected.json").read_text())
    found = go_on(AdaptiveController.load(ADAPTIVE), expected.pop("rows"))
    np.testing.assert_allclose(found.pop("numbers"), expected.pop("numbers"), rtol=1e-9)
    assert found == expected


def test_an_adaptive_run_of_version_1_goes_on_learning():
    controller, (X, y) = AdaptiveController.load(ADAPTIVE), simulate(500, seed=1)
    for x, label in zip(X[:300].to_dict("records"), y[:300], strict=True):
        controller.learn_one(x, label)
    assert pem(y[300:], controller.result().model.predict_proba(X[300:])[:, 1]) > 0.7


def test_the_rows_without_ids_in_an_adaptive_run_of_version_2_meet_their_labels():
    controller = AdaptiveController.load(WAITING)
    for x, label in zip(WAITING_ROWS, [False, True], strict=True):
        controller.learn_one(x, label)
    assert (controller.result().usage.rows, controller.result().spent) == (2, 4)


def test_an_adaptive_run_resumes_exactly_from_any_row(tmp_path):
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


@pytest.mark.parametrize("way", ["predicted twice", "an id at first", "rescaled"])
def test_a_restart_between_two_calls_about_a_row_does_not_charge_it_again(way, tmp_path):
    controller, x = AdaptiveController({"a": "a"}, budget=1), {"a": 0.5}
    controller.predict_proba_one(x, id=7 if way == "an id at first" else None)
    controller.save(tmp_path / "run")
    controller = AdaptiveController.load(tmp_path / "run")
    if way == "predicted twice":
        controller.predict_proba_one(x)
    controller.learn_one({"a": 0.4} if way == "rescaled" else x, True)
    assert controller.result().spent == 1


@pytest.mark.parametrize("old", [*(STREAM.with_name(f"{n}.sensoradd") for n in RUNS), ADAPTIVE])
def test_a_run_is_saved_again_with_the_keys_of_the_fixtures_and_the_manual(old, tmp_path):
    CONTROLLERS.get(old, LiveController).load(old).save(tmp_path / "run")
    content, found = (tmp_path / "run").read_bytes(), set(places(read(tmp_path / "run")))
    if old == ADAPTIVE:
        assert content.startswith(b"sensoradd live-adaptive 2\n")
        assert found == {*places(read(ADAPTIVE)), ("recent",)}
    else:
        assert content.startswith(b"sensoradd live 3\n")
        assert found == {*places(read(FOLDER / old.name)), ("search", "replacing")}
    page = (Path(__file__).parents[1] / "docs/formats.md").read_text()
    assert {place[-1] for place in found} <= set(re.findall(r"`(\w+)`", page))


@pytest.mark.parametrize("fixture", CONTROLLERS, ids=["live", "adaptive"])
def test_a_file_with_a_changed_bit_or_a_lost_end_is_refused(fixture, tmp_path):
    sound = fixture.read_bytes()
    for place in np.random.default_rng(0).integers(30, len(sound), 10):
        for end in bytes([sound[place] ^ 1]) + sound[place + 1 :], b"":
            (tmp_path / "run").write_bytes(sound[:place] + end)
            with pytest.raises(ValueError, match=r"run is damaged.*Restore it"):
                CONTROLLERS[fixture].load(tmp_path / "run")


def test_the_other_controller_names_the_kind_of_file():
    with pytest.raises(ValueError, match="is a live-adaptive file, not a live file"):
        LiveController.load(ADAPTIVE)


@pytest.mark.parametrize("name", rules.__all__)
def test_every_built_in_rule_is_saved(name, tmp_path):
    needed = {"Budget": [3], "Target": [0.5], "Cusum": [0.03, 0.2], "LeastMark": [0.3, 2]}
    rule = getattr(rules, name)(*needed.get(name, []))
    LiveController({"a": "a"}, rule=rule).save(tmp_path / "run")
    assert LiveController.load(tmp_path / "run").rule == rule


@pytest.mark.parametrize("kind", [LiveController, AdaptiveController])
def test_a_run_is_saved_only_if_it_will_load(kind, tmp_path):
    controller = kind({"a": "a", "b": "b"}, max_pending=np.int64(9))
    controller.predict_proba_one({}, id=np.int64(-1))
    controller.save(tmp_path / "run")
    controller.predict_proba_one({}, id=make_dataclass("Lot", ["number"], frozen=True)(1))
    with pytest.raises(TypeError, match=r"Lot .*cannot be saved"):
        controller.save(tmp_path / "run")
    assert kind.load(tmp_path / "run").max_pending == 9


def test_a_bad_argument_is_not_blamed_on_the_file():
    with pytest.raises(TypeError, match="on_trial"):
        LiveController.load(LIVE, on_trial=3)
