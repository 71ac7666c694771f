"""The file of a `LiveController`, as docs/live-format.md describes it."""

import math
from typing import Any

import numpy as np

from sensoradd import fusion, rules
from sensoradd._archive import Format, Part, PathLike, UnstorableError
from sensoradd._data import Moments
from sensoradd._deploy.parts import PARTS
from sensoradd.live import _records
from sensoradd.live._records import Conditions, Data, from_data, to_data
from sensoradd.live._trials import live_1
from sensoradd.live._trials.trial_state import TrialState
from sensoradd.models import GaussianNB, Ramp
from sensoradd.models._streams import MAX_BATCH, RampStream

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
FORMAT = Format("live", 3, PARTS | _SETTING_PARTS | live_1.PARTS)

_MODELS = {"ramp": Ramp, "gaussian": GaussianNB}
_CODE = ("rule", "detector", "on_trial", "on_drift")
"""The settings that may be code, which no file holds."""


def save(path: PathLike, settings: Data, state: TrialState) -> None:
    """Write a controller's settings and state, noting the settings that are code."""
    model, names = settings["model"], {kind: name for name, kind in _MODELS.items()}
    if model is not None and type(model) not in names:
        raise TypeError(
            f"The file holds plain data, so it cannot hold a {type(model).__name__}. Use pickle "
            "on the controller, as river does for its models, and load only files that you trust."
        )
    code = [name for name in _CODE if not _is_data(settings[name])]
    settings = settings | dict.fromkeys(code)
    settings["model"] = None if model is None else (names[type(model)], model.half_life)
    FORMAT.save(path, {"settings": settings, "code": code, **to_data(state)})


def read(path: PathLike) -> tuple[Data, set[str], Data]:
    """Return a file's settings, the names of those that were code, and the data of its state."""
    run = FORMAT.load(path)
    with _records.errors_as_damage(path):
        run = live_1.migrate(run) if "state" in run else run
        settings, code = run.pop("settings"), set(run.pop("code"))
        model = settings["model"]
        return settings | {"model": model and _MODELS[model[0]](model[1])}, code, run


def restore(fresh: TrialState, run: Data) -> TrialState:
    """Return the state that this data describes, given the `fresh` one of its settings."""
    # The settings say which class a fusion or a model is of.
    for holder in filter(None, [run, run["candidate"]]):
        holder["fusion"] = from_data(fresh.config.fusion, holder["fusion"])
    for sensor in run["active"]["sensors"]:
        sensor["model"] = from_data(fresh.config.model, sensor["model"])
    run["search"]["offers"] = {offer["name"]: offer for offer in run["search"]["offers"]}
    state = _records.state_from_data(fresh, run)
    _records.require([*_shape_conditions(state), *_search_conditions(state)])
    state.probability(state.score({}, None, remember=False))  # Misshapen models fail here.
    return state


def _shape_conditions(state: TrialState) -> Conditions:
    active, candidate = state.active, state.candidate
    widths = {sensor.serial: len(sensor.keys) for sensor in active.sensors}
    yield "active", active.values.shape == (MAX_BATCH, sum(widths.values()))
    yield "active", active.y.shape == (MAX_BATCH,) and len(widths) == len(active.sensors)
    for sensor in active.sensors:
        yield "sensor", len(sensor.keys) == len(sensor.known) and sensor.serial < active.next_serial
        yield "sensor", 0 <= active.rows - sensor.trained_at < MAX_BATCH
        if isinstance(ramp := sensor.model, RampStream):
            yield "model", _has_width(ramp.moments, len(ramp.basis.centre))
            yield "model", ramp.held.shape[1:] == ramp.labels.shape
    for row in state.buffer.held:
        shared = [widths[serial] for serial in row.serials if serial in widths]
        spare = len(row.values) - sum(shared)  # The cells of a sensor since switched off.
        yield "row", spare == 0 if len(shared) == len(row.serials) else spare > 0
        yield "row", row.values.ndim == 1 and row.log_ratios.shape == (len(row.serials),)
        yield "row", not math.isnan(row.score)
    fusions = [state.fusion, candidate.fusion] if candidate else [state.fusion]
    for size, own in enumerate(fusions, len(widths) - bool(candidate)):
        yield "fusion", _has_width(own.moments, size)
        yield "fusion", [*map(np.shape, own.log_ratios)] == [(size,)] * len(own.y)
    if candidate:
        yield "candidate", len(candidate.without) == len(candidate.with_it)
        yield from _records.evidence_conditions(candidate.recent, candidate.alone, candidate.block)


def _search_conditions(state: TrialState) -> Conditions:
    search, on_or_next = state.search, [*state.active.names, *state.search.queue]
    in_use = [*search.required, *(trial.sensor for trial in search.trials if trial.kept)]
    for name, _ in search.retired:
        in_use.remove(name)
    yield "search", tuple(in_use) == state.kept and search.earlier <= len(search.trials)
    yield "search", len(search.offers.keys() & on_or_next) == len(on_or_next)
    yield "health", set(state.dead) <= set(in_use) and set(state.stuck) <= search.offers.keys()


def _has_width(moments: Moments, width: int) -> bool:
    shapes = {"counts": (2,), "sums": (2, width), "products": (width, width)}
    return all(a.shape == shapes[k] and np.isfinite(a).all() for k, a in to_data(moments).items())


def _is_data(value: Any) -> bool:
    try:
        FORMAT.dumps(value)
    except UnstorableError:
        return False
    return True
