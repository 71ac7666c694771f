"""The file of an `AdaptiveController`, as docs/live-format.md describes it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sensoradd._archive import Format, Part, PathLike
from sensoradd._deploy.parts import PARTS
from sensoradd._utils import MAX_MAGNITUDE
from sensoradd.live._adaptive.adaptive_state import AdaptiveState
from sensoradd.live._adaptive.experts import EXPERTS, SENSOR_EXPERTS
from sensoradd.live._adaptive.installed import ColumnLayout
from sensoradd.live._buffer import Unnamed
from sensoradd.live._records import Conditions, Data, from_data, require, state_from_data, to_data

FORMAT = Format("live-adaptive", 2, PARTS | {"unnamed": Part(Unnamed, "fingerprint number")})


def save(path: PathLike, settings: Data, state: AdaptiveState) -> None:
    """Write a controller's settings and state."""
    run = to_data(state)
    for record, key, rows in _rings(run):
        record[key] = record[key][:rows]
    run["watch"] = run.pop("health")
    categories = [sensor.categories for sensor in state.layout.sensors]
    FORMAT.save(path, {"settings": settings, "categories": categories, **run})


def restore(fresh: AdaptiveState, run: Data) -> AdaptiveState:
    """Return the state that this data describes, given the `fresh` one of its settings."""
    run["health"] = run.pop("watch")
    run["budget"] |= {"cap": fresh.budget.cap, "costs": fresh.budget.costs}
    for (record, key, rows), (empty, *_) in zip(_rings(run), _rings(to_data(fresh)), strict=True):
        np.copyto(empty[key][:rows], record[key].reshape(empty[key][:rows].shape), casting="no")
        record[key] = empty[key]
    sensors = zip(fresh.layout.sensors, run.pop("categories"), strict=True)
    layout = ColumnLayout([from_data(sensor, {"categories": own}) for sensor, own in sensors])
    state = state_from_data(replace(fresh, layout=layout), run)
    require(_conditions(state))
    return state


def _rings(run: Data) -> Iterator[tuple[Data, str, int]]:
    """Yield the record and key of each array of latest rows, and how many rows it has been given.

    A file holds only the rows in use.
    """
    for section in run["learner"], run["health"]:
        for record in section, section["window"]:
            arrays = sorted(key for key, value in record.items() if isinstance(value, np.ndarray))
            yield from ((record, key, section["window"]["rows"]) for key in arrays)


def _conditions(state: AdaptiveState) -> Conditions:
    layout, learner, budget = state.layout, state.learner, state.budget
    yield "budget", len(budget.readings) == len(layout.sensors) and budget.interval >= 1
    yield "budget", budget.credit >= 0 and budget.rows == state.buffer.rows
    yield "learner", (len(learner.after), len(learner.blend)) == (2, EXPERTS)
    yield "learner", 0 < learner.share < 1 and (learner.fuser is None) == (not state.kept)
    yield "learner", _are_shares(learner.forecasts) and _are_shares(learner.after + learner.blend)
    yield "learner", _within(learner.last, -1, 1)
    yield "kept", set(state.steady) <= set(state.kept) and budget.fits(state.steady)
    yield "kept", sorted(s.sensor for s in state.spells if s.end is None) == list(state.kept)
    yield "wanted", state.wanted in (state.kept, state.steady, budget.affordable)
    named = [i for spell in state.spells for i in (spell.sensor, *spell.successors)]
    yield "spells", set(budget.affordable).issuperset([*named, *state.health.dead])
    for row in state.buffer.held:
        yield "row", row.values.shape == layout.plan(row.serials).columns.shape
        yield "row", len(row.forecasts) == EXPERTS + 1 and _are_shares(row.forecasts)
        if isinstance(row.id, Unnamed):
            yield "row", isinstance(row.id.fingerprint, str) and row.id.number == row.number
    for window in learner.window, state.health.window:
        for cells, kinds in zip(window.values.T, layout.categories, strict=True):
            bounds = (0, len(kinds) - 1) if kinds else (-MAX_MAGNITUDE, MAX_MAGNITUDE)
            yield "window", _within(cells[~np.isnan(cells)], *bounds)
    for kept, fuser in (state.kept, learner.fuser), *((s.kept, s.fuser) for s in state.lagged):
        if fuser:
            width = len(layout.plan(kept).columns)
            yield "fuser", all(_within(tree.feature, -2, width - 1) for tree in fuser.trees)
            yield "fuser", len(fuser.blend) == SENSOR_EXPERTS
            fuser.log_ratio(fuser.experts(np.zeros(width)))  # A misshapen model fails here.


def _are_shares(values: Any) -> bool:
    return _within(np.round(values, 9), 0, 1)


def _within(values: np.ndarray[Any, Any], low: float, high: float) -> bool:
    return bool(((low <= values) & (values <= high)).all())
