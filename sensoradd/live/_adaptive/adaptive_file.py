"""The schema of an adaptive run's file, with its writer and its reader.

docs/live-format.md describes the file.
"""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from sensoradd._archive import Format, Part, PathLike
from sensoradd._engine.deployed.parts import PARTS
from sensoradd._utils import MAX_MAGNITUDE
from sensoradd.live import _schema
from sensoradd.live._adaptive.adaptive_state import AdaptiveState, Lagged, Spell
from sensoradd.live._adaptive.experts import EXPERTS, SENSOR_EXPERTS, BlendedRow
from sensoradd.live._adaptive.window import Layout
from sensoradd.live._buffer import Unnamed
from sensoradd.live._schema import Data, each, to_data

FORMAT = Format("live-adaptive", 2, PARTS | {"unnamed": Part(Unnamed, "fingerprint number")})

FUSER = PARTS["window"].type | None
ROW = _schema.ROW | {"last": Integral, "forecasts": (float, ...)}
BUDGET = {"readings": [int], "rows": int, "interval": float, "audit_due": bool}
WINDOW = {"values": "float64 2", "read": "bool 2", "rows": int}
LEARNER: Data = {"window": WINDOW, "y": "bool 1", "last": "int64 1", "forecasts": "float64 2"}
LEARNER |= {"fuser": FUSER, "scored": "bool 1"} | each(float, "share evidence most_evidence")
LEARNER |= {"drift_at": int} | each((float, ...), "after blend")
SPELL = each(int, "sensor start") | {"end": int | None, "reason": str | None}
SPELL |= {"successors": (int, ...)}
FIELDS = each((int, ...), "kept steady wanted") | {"due": bool, "negative": object}
FIELDS |= {"last": Integral, "last_number": int}
RUN = FIELDS | {"settings": dict, "categories": [(tuple | None, ...)], "spells": [SPELL]}
RUN |= {"lagged": [{"kept": (int, ...), "fuser": FUSER}], "budget": BUDGET, "learner": LEARNER}
RUN |= {"buffer": _schema.buffer_of(ROW), "monitor": _schema.MONITOR}
RUN |= {"watch": {"window": WINDOW, "dead": [int]}}


def save(path: PathLike, settings: Data, state: AdaptiveState) -> None:
    """Write a controller's settings and state."""
    categories = [sensor.categories for sensor in state.layout.sensors]
    buffer = _schema.describe_buffer(state.buffer, ROW)
    health = to_data(state.health, RUN["watch"])
    run = to_data(state, RUN, settings=settings, categories=categories, buffer=buffer, watch=health)
    for section in run["learner"], run["watch"]:
        for record in section, section["window"]:
            record |= {key: record[key][: section["window"]["rows"]] for key in _arrays(record)}
    FORMAT.save(path, run)


def read(path: PathLike) -> Data:
    """Return a file's content, which is of the schema's types."""
    run: Data = FORMAT.load(path)
    with _schema.errors_as_damage(path):
        _schema.check(run, RUN, "run")
    return run


def restore(run: Data, fresh: AdaptiveState) -> AdaptiveState:
    """Return the state that a file describes, given the `fresh` one of its settings."""
    sensors = zip(fresh.layout.sensors, run["categories"], strict=True)
    state = replace(
        fresh,
        layout=Layout([replace(sensor, categories=categories) for sensor, categories in sensors]),
        budget=replace(fresh.budget, **run["budget"]),
        buffer=replace(fresh.buffer, **_schema.buffer_fields(run["buffer"], BlendedRow)),
        health=_refilled(fresh.health, run["watch"]),
        learner=_refilled(fresh.learner, run["learner"]),
        monitor=_schema.restore_monitor(run["monitor"], fresh.monitor.template),
        lagged=[Lagged(**own) for own in run["lagged"]],
        spells=[Spell(**spell) for spell in run["spells"]],
        **{key: run[key] for key in FIELDS},
    )
    _schema.require([*_schema.invariants(run), *_invariants(state)])
    for kept, fuser in (state.kept, state.learner.fuser), *state.lagged:
        if fuser:  # A misshapen model fails here.
            width = len(state.layout.plan(kept).columns)
            _schema.require(("tree", _within(t.feature, -2, width - 1)) for t in fuser.trees)
            fuser.log_ratio(fuser.experts(np.zeros(width)))
    return state


def _arrays(record: Data) -> list[str]:
    """Return the keys of a record's arrays, of which a file holds only the rows in use."""
    return [key for key, value in record.items() if isinstance(value, np.ndarray)]


def _refilled(empty: Any, section: Data) -> Any:
    """Fill an `empty` learner or health monitor from its section of the file."""

    def filled(own: Any, record: Data) -> Any:
        for key in _arrays(record):
            place = getattr(own, key)[: section["window"]["rows"]]
            _schema.require([(key, place.shape == record[key].shape)])
            place[:] = record[key]
        return replace(own, **{key: record[key] for key in record.keys() - _arrays(record)})

    return filled(empty, section | {"window": filled(empty.window, section["window"])})


def _invariants(state: AdaptiveState) -> Iterator[tuple[str, bool]]:
    """Yield the name of each section, with whether a condition on it holds."""
    layout, learner, budget = state.layout, state.learner, state.budget
    yield "budget", len(budget.readings) == len(layout.sensors) and budget.interval >= 1
    yield "budget", budget.credit >= 0 and budget.rows == state.buffer.rows
    yield "learner", (len(learner.after), len(learner.blend)) == (2, EXPERTS)
    yield "learner", 0 < learner.share < 1 and (learner.fuser is None) == (not state.kept)
    yield "learner", not learner.fuser or len(learner.fuser.blend) == SENSOR_EXPERTS
    yield "learner", len(state.monitor.recent.y) <= learner.window.rows
    yield "kept", set(state.steady) <= set(state.kept) and budget.fits(state.steady)
    yield "kept", sorted(s.sensor for s in state.spells if s.end is None) == list(state.kept)
    yield "last", state.last in (-1, 0, 1)
    yield "wanted", state.wanted in (state.kept, state.steady, budget.affordable)
    named = [i for spell in state.spells for i in (spell.sensor, *spell.successors)]
    yield "spells", set(budget.affordable).issuperset([*named, *state.health.dead])
    for sensor in layout.sensors:
        yield "categories", len(sensor.categories) == len(sensor.keys)
    for row in state.buffer.held:
        yield "row", len(row.values) == len(layout.plan(row.serials).columns)
        yield "row", len(row.forecasts) == EXPERTS + 1 and row.last in (-1, 0, 1)
        yield "row", _within(np.round(row.forecasts, 9), 0, 1)
        if isinstance(row.id, Unnamed):
            yield "row", isinstance(row.id.fingerprint, str) and row.id.number == row.number
    yield "learner", _within(learner.forecasts.round(9), 0, 1) and _within(learner.last, -1, 1)
    for window in learner.window, state.health.window:
        for cells, kinds in zip(window.values.T, layout.categories, strict=True):
            bounds = (0, len(kinds) - 1) if kinds else (-MAX_MAGNITUDE, MAX_MAGNITUDE)
            yield "window", _within(cells[~np.isnan(cells)], *bounds)


def _within(values: np.ndarray[Any, Any], low: float, high: float) -> bool:
    return bool(((low <= values) & (values <= high)).all())
