"""The files of live and adaptive runs: fixtures, documented keys, and forged content."""

import copy
import json
import math
import re
from dataclasses import make_dataclass
from functools import reduce
from hashlib import sha256
from io import BytesIO
from operator import getitem
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from sensoradd import AdaptiveController, LiveController, rules
from tests.fixtures.formats.make import HERE, go_on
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
from tests.test_adaptive import fleet

LIVE = FOLDER / "ramp-stack.sensoradd"
ADAPTIVE = HERE / "live-adaptive-1" / "run.sensoradd"
CONTROLLERS = {LIVE: LiveController, ADAPTIVE: AdaptiveController}


def read(path):
    """Return a file's content, by the layout in docs/formats.md. Rare tags stay as they are."""
    _, text, arrays = path.read_bytes()[:-32].split(b"\n", 2)
    blocks = BytesIO(arrays)

    def decode(tree):
        if not isinstance(tree, dict):
            return [*map(decode, tree)] if isinstance(tree, list) else tree
        ((tag, content),) = tree.items()
        if tag == "array":
            dtype, shape, order = content
            block = blocks.read(math.prod(shape) * np.dtype(dtype).itemsize)
            return np.frombuffer(block, dtype).reshape(shape, order=order).copy()
        if tag == "part":
            return SimpleNamespace(part=content[0], **{k: decode(v) for k, v in content[1].items()})
        if tag in ("dict", "tuple"):
            return {"dict": dict, "tuple": tuple}[tag](decode(content))
        return SimpleNamespace(tree=tree)

    return decode(json.loads(text))


def write(path, like, content):
    """Write `content` under a valid checksum, and under the header of the file `like`."""
    blocks = []

    def encode(value):
        match value:
            case np.ndarray():
                blocks.append(value.tobytes())
                return {"array": [value.dtype.str, value.shape, "C"]}
            case SimpleNamespace(part=name):
                fields = {k: encode(v) for k, v in vars(value).items() if k != "part"}
                return {"part": [name, fields]}
            case SimpleNamespace(tree=tree):
                return tree
            case dict():
                return {"dict": encode([*map(list, value.items())])}
            case tuple():
                return {"tuple": encode(list(value))}
        return [*map(encode, value)] if isinstance(value, list) else value

    text = json.dumps(encode(content)).encode()
    body = b"\n".join([like.read_bytes().partition(b"\n")[0], text, b"".join(blocks)])
    path.write_bytes(body + sha256(body).digest())
    return path


def places(value, path=()):
    """Yield the path of every key outside the settings, taking the last record of each list."""
    if isinstance(value, list) and value and isinstance(value[-1], dict):
        yield from places(value[-1], (*path, -1))
    elif isinstance(value, dict) and path != ("settings",):
        for key, item in value.items():
            yield (*path, key)
            yield from places(item, (*path, key))


def assert_refused(fixture, run, place, change, folder):
    """Change one value of a fixture's content, and require a clear error."""
    parent = reduce(getitem, place[:-1], run)
    sound = parent[place[-1]]
    parent[place[-1]] = change(copy.copy(sound))
    with pytest.raises(ValueError, match="run is damaged"):
        CONTROLLERS[fixture].load(write(folder / "run", fixture, run))
    parent[place[-1]] = sound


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


@pytest.mark.parametrize("old", [*(STREAM.with_name(f"{n}.sensoradd") for n in RUNS), ADAPTIVE])
def test_a_run_is_saved_again_with_the_keys_of_the_fixtures_and_the_manual(old, tmp_path):
    CONTROLLERS.get(old, LiveController).load(old).save(tmp_path / "run")
    content, found = (tmp_path / "run").read_bytes(), set(places(read(tmp_path / "run")))
    if old == ADAPTIVE:
        assert content.startswith(b"sensoradd live-adaptive 2\n")
        assert found == set(places(read(ADAPTIVE)))
    else:
        assert content.startswith(b"sensoradd live 3\n")
        assert found == {*places(read(FOLDER / old.name)), ("search", "replacing")}
    page = (Path(__file__).parents[1] / "docs/live-format.md").read_text()
    assert {place[-1] for place in found} <= set(re.findall(r"`(\w+)`", page))


@pytest.mark.parametrize("fixture", CONTROLLERS, ids=["live", "adaptive"])
def test_a_value_of_the_wrong_type_or_shape_is_refused_anywhere(fixture, tmp_path):
    def spoil(value):
        if isinstance(value, np.ndarray):
            return np.insert(value, 0, 0, axis=-1)
        return SimpleNamespace(tree={"date": "2030-01-01"})

    run = read(fixture)
    CONTROLLERS[fixture].load(write(tmp_path / "run", fixture, run))
    for place in list(places(run)):
        if place[-1] not in ("id", "negative"):  # The caller's own, of any type.
            assert_refused(fixture, run, place, spoil, tmp_path)


def with_a_leaf_of_no_column(fuser):
    fuser.trees[0].feature[fuser.trees[0].left < 0] = 99
    return fuser


@pytest.mark.parametrize(
    ("fixture", "place", "change"),
    [
        (LIVE, "settings", lambda settings: settings | {"colour": "red"}),
        (LIVE, "settings.warmup", str),
        (LIVE, "settings.model", lambda _: ("gaussian", None)),
        (LIVE, "settings.pos_label", lambda _: []),
        (LIVE, "settings.pos_label", lambda _: np.nan),
        (LIVE, "monitor.recent.ids", lambda ids: [(1, []), *ids[1:]]),
        (LIVE, "monitor.recent.scores", lambda scores: [np.nan, *scores[1:]]),
        (LIVE, "monitor.recent.y", lambda y: y[1:]),
        (LIVE, "candidate", lambda _: None),
        (LIVE, "candidate.without", lambda pems: [*pems, 0.5]),
        (LIVE, "search.queue", lambda _: ["unheard of"]),
        (LIVE, "search.queue", lambda _: ["pump"]),
        (LIVE, "search.trials", lambda _: []),
        (LIVE, "stuck", lambda _: ["unheard of"]),
        (LIVE, "active.sensors", lambda sensors: sensors[::-1]),
        (LIVE, "active.rows", lambda rows: rows + 1000),
        (LIVE, "buffer.rows", lambda _: 0),
        (LIVE, "buffer.pending", lambda rows: [row | {"score": np.nan} for row in rows]),
        (LIVE, "fusion.moments.sums", lambda sums: sums * np.nan),
        (ADAPTIVE, "budget.readings", lambda counts: [2 * count for count in counts]),
        (ADAPTIVE, "kept", lambda _: (3,)),
        (ADAPTIVE, "wanted", lambda _: (9,)),
        (ADAPTIVE, "last", lambda _: 2),
        (ADAPTIVE, "negative", lambda _: []),
        (ADAPTIVE, "watch.dead", lambda _: [7]),
        (ADAPTIVE, "watch.dead", lambda _: [True]),
        (ADAPTIVE, "watch.window.values", lambda values: values * 1e200),
        (ADAPTIVE, "learner.after", lambda _: (1e308, 0.5)),
        (ADAPTIVE, "learner.fuser", lambda _: None),
        (ADAPTIVE, "learner.fuser", with_a_leaf_of_no_column),
        (ADAPTIVE, "learner.forecasts", lambda forecasts: forecasts * np.nan),
        (ADAPTIVE, "learner.window.values", lambda values: -1 - values),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_sections_that_disagree_are_refused(fixture, place, change, tmp_path):
    assert_refused(fixture, read(fixture), place.split("."), change, tmp_path)


@pytest.mark.parametrize("fixture", CONTROLLERS, ids=["live", "adaptive"])
@pytest.mark.parametrize("content", [None, [], {}, {"state": {}}])
def test_other_content_is_refused(fixture, content, tmp_path):
    with pytest.raises(ValueError, match="no consistent live run"):
        CONTROLLERS[fixture].load(write(tmp_path / "run", fixture, content))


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
    with pytest.raises(TypeError, match="Lot cannot be saved"):
        controller.save(tmp_path / "run")
    assert kind.load(tmp_path / "run").max_pending == 9


def test_a_bad_argument_is_not_blamed_on_the_file():
    with pytest.raises(TypeError, match="on_trial"):
        LiveController.load(LIVE, on_trial=3)
