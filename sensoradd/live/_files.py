"""The files of live and adaptive runs, as docs/formats.md describes them.

The dataclasses of the state are the schema: each is stored as a dict of its fields. So to add or
rename a field is to change the format. The archive's checksum catches damage.
"""

from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import numpy as np

from sensoradd import fusion, rules
from sensoradd._archive import Format, Part, PathLike, UnstorableError
from sensoradd._deploy.parts import PARTS
from sensoradd.fusion._window import Standardiser
from sensoradd.live._adaptive.adaptive_state import AdaptiveState, Lagged, RecentCall, Spell
from sensoradd.live._adaptive.experts import BlendedRow
from sensoradd.live._buffer import StreamRow, Unnamed
from sensoradd.live._reader import Offer
from sensoradd.live._trials import live_1
from sensoradd.live._trials.active import ActiveRow, ActiveSensor
from sensoradd.live._trials.candidate import Candidate
from sensoradd.live._trials.schedule import Trial
from sensoradd.live._trials.trial_state import TrialState
from sensoradd.models import GaussianNB, Ramp

_SETTING_PARTS = {
    "fusion-stack": Part(fusion.Stack),
    "fusion-mean": Part(fusion.Mean),
    "rule-budget": Part(rules.Budget, "cost sensors"),
    "rule-cusum": Part(rules.Cusum, "min_gain threshold"),
    "rule-decline": Part(rules.Decline, "patience stderrs"),
    "rule-either": Part(type(rules.Never() | rules.Never()), "first second"),
    "rule-least-mark": Part(rules.LeastMark, "mark patience"),
    "rule-never": Part(rules.Never),
    "rule-plateau": Part(rules.Plateau, "window min_gain caution hope value"),
    "rule-target": Part(rules.Target, "score"),
    "rule-thorough": Part(type(rules.thorough())),
}
LIVE = Format("live", 3, PARTS | _SETTING_PARTS | live_1.PARTS)
_ADAPTIVE_PARTS = {
    "window-standardiser": Part(Standardiser, "column level centre scale slopes"),
    "unnamed": Part(Unnamed, "fingerprint number"),
    "recent-call": Part(RecentCall, "fingerprint id looked repeated strays"),
}
ADAPTIVE = Format("live-adaptive", 2, PARTS | _ADAPTIVE_PARTS)

_MODELS = {"ramp": Ramp, "gaussian": GaussianNB}
_PART_TYPES = {part.type for part in ADAPTIVE.parts.values()}

_IMPLIED = {"config", "layout", "last_label", "pos_label", "max_pending", "template", "half_life"}
_IMPLIED |= {"cap", "costs", "on_trial"}
"""The fields that are not stored, because the rest of the file implies them."""

Data = dict[str, Any]
_Object = TypeVar("_Object")


def save_live(path: PathLike, settings: Data, state: TrialState) -> None:
    """Write a live run, and note the settings that are left out because they are code."""
    model, names = settings.pop("model"), {kind: name for name, kind in _MODELS.items()}
    if model is not None and type(model) not in names:
        raise TypeError(
            f"The file holds plain data, so it cannot hold a {type(model).__name__}. Use pickle "
            "on the controller, as river does for its models, and load only files that you trust."
        )
    code = [n for n in ("rule", "detector", "on_trial", "on_drift") if not _is_data(settings[n])]
    settings |= dict.fromkeys(code) | {"model": model and (names[type(model)], model.half_life)}
    LIVE.save(path, {"settings": settings, "code": code, **_to_data(state)})


def read_live(path: PathLike, given: Data) -> tuple[Data, Data]:
    """Return a live run's settings, with any that are `given` again, and the data of its state."""
    run = LIVE.load(path)
    run = live_1.migrate(run) if "state" in run else run
    given = {name: part for name, part in given.items() if part is not None}
    for name in run.pop("code"):
        if name in ("rule", "detector") and name not in given:
            raise ValueError(
                f"The run in {path} had its own {name}, which is code, and so was not saved. "
                f"Pass it again: LiveController.load(path, {name}=...)."
            )
    settings = run.pop("settings")
    model = settings["model"]
    return settings | given | {"model": model and _MODELS[model[0]](model[1])}, run


def restore_live(fresh: TrialState, run: Data) -> TrialState:
    """Return the state that this data describes, given the `fresh` one of its settings."""
    search, active = run["search"], run["active"]
    search["offers"] = {offer["name"]: Offer(**offer) for offer in search["offers"]}
    search["trials"] = [Trial(**trial) for trial in search["trials"]]
    active["sensors"] = [
        ActiveSensor(**sensor | {"model": _from_data(fresh.config.model, sensor["model"])})
        for sensor in active["sensors"]
    ]
    if run["candidate"]:
        run["candidate"] = _from_data(Candidate(0, fresh.fusion.untrained(1)), run["candidate"])
    _restore_rows(run["buffer"], ActiveRow)
    return _from_data(fresh, run)


def save_adaptive(path: PathLike, settings: Data, state: AdaptiveState) -> None:
    categories = [sensor.categories for sensor in state.layout.sensors]
    ADAPTIVE.save(path, {"settings": settings, "categories": categories, **_to_data(state)})


def restore_adaptive(fresh: AdaptiveState, run: Data) -> AdaptiveState:
    """Return the state that this data describes, given the `fresh` one of its settings."""
    for sensor, categories in zip(fresh.layout.sensors, run.pop("categories"), strict=True):
        sensor.categories = categories
    for record, blank in (
        (run["learner"], fresh.learner),
        (run["learner"]["window"], fresh.learner.window),
        (run["watch"]["window"], fresh.watch.window),
    ):
        for key, rows in record.items():
            if isinstance(rows, np.ndarray):  # Version 1 holds only the rows in use.
                record[key] = np.concatenate([rows, getattr(blank, key)[len(rows) :]])
    run["spells"] = [Spell(**spell) for spell in run["spells"]]
    run["lagged"] = [Lagged(**lagged) for lagged in run["lagged"]]
    _restore_rows(run["buffer"], BlendedRow)
    return _from_data(fresh, run)


def _restore_rows(buffer: Data, kind: type[StreamRow]) -> None:
    buffer["pending"] = {row["id"]: kind(**row) for row in buffer["pending"]}
    buffer["labelled"] = [kind(**row) for row in buffer["labelled"]]


def _to_data(value: Any) -> Any:
    """Return a state or a part of one as plain data. A dict in it becomes a list of its values."""
    if isinstance(value, list | dict):
        return [*map(_to_data, value.values() if isinstance(value, dict) else value)]
    ours = type(value).__module__.startswith("sensoradd.")  # The caller's ids stay as they are.
    if not (ours and is_dataclass(value)) or type(value) in _PART_TYPES:
        return value
    names = (field.name for field in fields(value) if field.init and field.name not in _IMPLIED)
    return {name: _to_data(getattr(value, name)) for name in names}


def _from_data(blank: _Object, data: Any) -> _Object:
    """Return the value that `data` describes. A record gets its class and the rest from `blank`."""
    if not (isinstance(data, dict) and is_dataclass(blank)):
        return data
    stored = {name: _from_data(getattr(blank, name), item) for name, item in data.items()}
    return replace(blank, **stored)  # type: ignore[type-var]


def _is_data(value: Any) -> bool:
    try:
        LIVE.dumps(value)
    except UnstorableError:
        return False
    return True
