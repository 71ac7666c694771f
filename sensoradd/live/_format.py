"""The schema of a live run's file, as docs/live-format.md describes it. It knows no live object.

A dict below stands for a dict with exactly those keys, `[kind]` for a list and `(kind, ...)` for a
tuple of any length. Text stands for an array, by its dtype and number of axes. No int is negative.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sensoradd import fusion, rules
from sensoradd._archive import Format, Part
from sensoradd._engine.deployed.parts import PARTS
from sensoradd.live import _version_1

Data = dict[str, Any]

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
}
FORMAT = Format("live", 2, PARTS | _SETTING_PARTS | _version_1.PARTS)


def _each(kind: Any, keys: str) -> Data:
    return dict.fromkeys(keys.split(), kind)


# What any controller of a stream stores.
ROW = _each(int, "kept number") | _each("float64 1", "values log_ratios")
ROW |= {"serials": (int, ...), "score": float, "pair": tuple | None, "id": object, "y": bool}
BUFFER = _each(int, "rows expired unmatched turn") | _each([ROW], "pending labelled")
BUFFER |= {"delay": float | int}
MOMENTS = {"counts": "float64 1", "sums": "float64 2", "products": "float64 2"}
FUSION = {"moments": MOMENTS, "rows": int, "log_ratios": ["float64 1"], "y": [bool]}
RAMP = {"basis": PARTS["basis"].type, "moments": MOMENTS, "rows": int}
RAMP |= {"held": "float64 2", "labels": "bool 1"}
MODELS = {"ramp": RAMP, "gaussian": {"statistics": PARTS["gaussian"].type}}
SENSOR = _each(int, "serial trained_at") | _each((tuple | None, ...), "categories known")
SENSOR |= {"name": str, "keys": tuple, "counts": (int, ...), "model": dict}
ACTIVE = _each(int, "next_serial rows") | {"sensors": [SENSOR]}
ACTIVE |= {"values": "float64 2", "y": "bool 1"}
BLOCK = _each([(float, ...)], "negatives positives")
RECENT = {"ids": list, "y": [bool], "scores": [float]}
MONITOR = {"recent": RECENT, "pems": [float], "block": BLOCK}

# What a search by trials adds.
OFFER = {"name": str, "keys": tuple, "cost": float}
TRIAL = _each(float, "pem score gain stderr coverage spent low high cost mark") | {"stop": bool}
TRIAL |= _each(int, "start end blocks") | _each(str, "sensor verdict") | {"reason": str | None}
SEARCH: Data = {"offers": [OFFER], "required": (str, ...), "queue": [str], "trials": [TRIAL]}
SEARCH |= {"earlier": int, "reason": str | None, "retired": [tuple], "to_regain": float | None}
CANDIDATE = _each(int, "start rows covered judged") | _each([float], "without with_it marks")
CANDIDATE |= {"fusion": FUSION, "scored": bool, "block": BLOCK, "alone": BLOCK, "recent": RECENT}

RUN = {"settings": dict, "code": [str], "negative": object, "drifts": [int]}
RUN |= _each([str], "stuck dead")
RUN |= {"buffer": BUFFER, "active": ACTIVE, "fusion": FUSION, "monitor": MONITOR}
RUN |= {"search": SEARCH, "candidate": dict | None}

_LATEST_ROWS = 512
"""How many labelled rows `ACTIVE` holds."""


def checked(data: Any) -> Data:
    """Return a file's content as the current version has it. Raise if it breaks the schema."""
    run: Data = _version_1.migrate(data) if "state" in data else data
    check(run, RUN, "run")
    if run["candidate"] is not None:
        check(run["candidate"], CANDIDATE, "candidate")
    for sensor in run["active"]["sensors"]:
        check(sensor["model"], MODELS[model_name(run["settings"])], "model")
    for where, holds in (*_stream_invariants(run), *_search_invariants(run)):
        if not holds:
            raise ValueError(f"{where} does not agree with the rest")
    return run


def model_name(settings: Data) -> str:
    """Return the key in `MODELS` of a run's model."""
    return str(settings["model"][0]) if settings["model"] else "ramp"


def check(value: Any, kind: Any, where: str) -> None:
    """Raise ValueError, naming the place, unless `value` is of this kind."""
    if isinstance(kind, dict):
        fits = isinstance(value, dict) and value.keys() == kind.keys()
        for key in kind if fits else ():
            check(value[key], kind[key], f"{where}.{key}")
    elif isinstance(kind, list | tuple):
        fits = type(value) is type(kind)
        for item in value if fits else ():
            check(item, kind[0], where)
    elif isinstance(kind, str):
        fits = isinstance(value, np.ndarray) and f"{value.dtype.name} {value.ndim}" == kind
    else:
        fits = isinstance(value, kind) and (kind is not int or value >= 0)
    if not fits:
        raise ValueError(f"{where} is not what the format says")


def _stream_invariants(run: Data) -> Iterator[tuple[str, bool]]:
    """Yield the name of each shared section, with whether a condition on it holds."""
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
    rows = buffer["pending"] + buffer["labelled"]
    numbers = {row["number"] for row in rows}
    yield "buffer", len(numbers) == len(rows) and max(numbers, default=-1) < buffer["rows"]
    for row in rows:
        shared = [widths[serial] for serial in row["serials"] if serial in widths]
        spare = len(row["values"]) - sum(shared)  # The cells of a sensor since switched off.
        yield "row", spare == 0 if len(shared) == len(row["serials"]) else spare > 0
        yield "row", row["kept"] <= len(row["log_ratios"]) == len(row["serials"])
        yield "row", row["pair"] is None or np.array(row["pair"], float).shape == (2,)
    fusions = [run["fusion"], candidate["fusion"]] if candidate else [run["fusion"]]
    for size, own in enumerate(fusions, len(widths) - bool(candidate)):
        yield "fusion", _has_width(own["moments"], size)
        yield "fusion", [*map(len, own["log_ratios"])] == [size] * len(own["y"])
    for rankings, own in enumerate(filter(None, [run["monitor"], candidate]), 1):
        yield "recent", len({*map(len, own["recent"].values())}) == 1
        yield "block", all(len(row) == rankings for side in own["block"].values() for row in side)


def _search_invariants(run: Data) -> Iterator[tuple[str, bool]]:
    """Yield the same for the search and the open trial."""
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
