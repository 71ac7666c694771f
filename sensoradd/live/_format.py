"""The schema of a `LiveController`'s file, as docs/live-format.md describes it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sensoradd import fusion, rules
from sensoradd._archive import Format, Part
from sensoradd._engine.deployed.parts import PARTS
from sensoradd.live import _schema
from sensoradd.live._schema import BLOCK, MONITOR, RECENT, Data, check, each
from sensoradd.live._trials import live_1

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


ROW = _schema.ROW | {"kept": int, "log_ratios": "float64 1", "pair": tuple | None}
MOMENTS = {"counts": "float64 1", "sums": "float64 2", "products": "float64 2"}
FUSION = {"moments": MOMENTS, "rows": int, "log_ratios": ["float64 1"], "y": [bool]}
RAMP = {"basis": PARTS["basis"].type, "moments": MOMENTS, "rows": int}
RAMP |= {"held": "float64 2", "labels": "bool 1"}
MODELS = {"ramp": RAMP, "gaussian": {"statistics": PARTS["gaussian"].type}}
SENSOR = each(int, "serial trained_at") | each((tuple | None, ...), "categories known")
SENSOR |= {"name": str, "keys": tuple, "counts": (int, ...), "model": dict}
ACTIVE = each(int, "next_serial rows") | {"sensors": [SENSOR]}
ACTIVE |= {"values": "float64 2", "y": "bool 1"}
OFFER = {"name": str, "keys": tuple, "cost": float}
TRIAL = each(float, "pem score gain stderr coverage spent low high cost mark") | {"stop": bool}
TRIAL |= each(int, "start end blocks") | each(str, "sensor verdict") | {"reason": str | None}
SEARCH: Data = {"offers": [OFFER], "required": (str, ...), "queue": [str], "trials": [TRIAL]}
SEARCH |= {"earlier": int, "reason": str | None, "retired": [tuple], "to_regain": float | None}
SEARCH |= {"replacing": bool}
CANDIDATE = each(int, "start rows covered judged") | each([float], "without with_it marks")
CANDIDATE |= {"fusion": FUSION, "scored": bool, "block": BLOCK, "alone": BLOCK, "recent": RECENT}

RUN = {"settings": dict, "code": [str], "negative": object, "drifts": [int]}
RUN |= each([str], "stuck dead")
RUN |= {"buffer": _schema.buffer_of(ROW), "active": ACTIVE, "fusion": FUSION, "monitor": MONITOR}
RUN |= {"search": SEARCH, "candidate": dict | None}

_LATEST_ROWS = 512
"""How many labelled rows `ACTIVE` holds."""


def checked(data: Any) -> Data:
    """Return a file's content as the current version has it. Raise if it breaks the schema."""
    run: Data = live_1.migrate(data) if "state" in data else data
    run["search"].setdefault("replacing", False)  # New in version 3.
    check(run, RUN, "run")
    if run["candidate"] is not None:
        check(run["candidate"], CANDIDATE, "candidate")
    for sensor in run["active"]["sensors"]:
        check(sensor["model"], MODELS[model_name(run["settings"])], "model")
    _schema.require([*_schema.invariants(run), *_sensor_invariants(run), *_search_invariants(run)])
    return run


def model_name(settings: Data) -> str:
    """Return the key in `MODELS` of a run's model."""
    return str(settings["model"][0]) if settings["model"] else "ramp"


def _sensor_invariants(run: Data) -> Iterator[tuple[str, bool]]:
    """Yield the name of each section, with whether a condition on it holds."""
    active, buffer, candidate = run["active"], run["buffer"], run["candidate"]
    widths = {sensor["serial"]: len(sensor["keys"]) for sensor in active["sensors"]}
    yield "active", active["values"].shape == (_LATEST_ROWS, sum(widths.values()))
    yield "active", len(active["y"]) == _LATEST_ROWS and len(widths) == len(active["sensors"])
    for sensor in active["sensors"]:
        yield "sensor", len(sensor["keys"]) == len(sensor["categories"]) == len(sensor["known"])
        yield "sensor", len(sensor["counts"]) == 2 and sensor["serial"] < active["next_serial"]
        yield "sensor", 0 <= active["rows"] - sensor["trained_at"] < _LATEST_ROWS
        if "basis" in (ramp := sensor["model"]):
            yield "model", _has_width(ramp["moments"], len(ramp["basis"].centre))
            yield "model", ramp["held"].shape[1] == len(ramp["labels"])
    for row in buffer["pending"] + buffer["labelled"]:
        shared = [widths[serial] for serial in row["serials"] if serial in widths]
        spare = len(row["values"]) - sum(shared)  # The cells of a sensor since switched off.
        yield "row", spare == 0 if len(shared) == len(row["serials"]) else spare > 0
        yield "row", row["kept"] <= len(row["log_ratios"]) == len(row["serials"])
        yield "row", row["pair"] is None or np.array(row["pair"], float).shape == (2,)
    fusions = [run["fusion"], candidate["fusion"]] if candidate else [run["fusion"]]
    for size, own in enumerate(fusions, len(widths) - bool(candidate)):
        yield "fusion", _has_width(own["moments"], size)
        yield "fusion", [*map(len, own["log_ratios"])] == [size] * len(own["y"])
    if candidate:
        yield from _schema.evidence_invariants(candidate, rankings=2)


def _search_invariants(run: Data) -> Iterator[tuple[str, bool]]:
    """Yield the conditions on the search and the open trial, each with its section's name."""
    search, candidate = run["search"], run["candidate"]
    names = [sensor["name"] for sensor in run["active"]["sensors"]]
    kept = [trial["sensor"] for trial in search["trials"] if trial["verdict"] == "keep"]
    on_or_next, offered = names + search["queue"], {offer["name"] for offer in search["offers"]}
    in_use = [*search["required"], *kept]
    for name, row in search["retired"]:
        yield "search", name in in_use and isinstance(row, int)
        in_use.remove(name)
    yield "search", in_use == (names[:-1] if candidate else names)
    yield "dead", set(in_use).issuperset(run["dead"])
    yield "search", len(offered.intersection(on_or_next)) == len(on_or_next)
    yield "search", search["earlier"] <= len(search["trials"]) and offered.issuperset(run["stuck"])
    yield "candidate", not candidate or len(candidate["without"]) == len(candidate["with_it"])
    for side in candidate["alone"].values() if candidate else ():
        yield "block", all(len(row) == 1 for row in side)


def _has_width(moments: Data, width: int) -> bool:
    shapes = {"counts": (2,), "sums": (2, width), "products": (width, width)}
    return all(own.shape == shapes[key] and np.isfinite(own).all() for key, own in moments.items())
