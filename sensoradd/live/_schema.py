"""The notation for the schema of a stream's file, and the sections that all such files share.

A dict stands for a dict with exactly those keys, `[kind]` for a list and `(kind, ...)` for a tuple
of any length. Text stands for an array, by its dtype and number of axes. `int` stands for an
integer that is not negative.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from pandas.api.types import is_hashable

from sensoradd._archive import PathLike, damaged
from sensoradd.live._buffer import LabelBuffer
from sensoradd.live._drift import DriftMonitor
from sensoradd.live._evidence import PemBlock, RecentRows

Data = dict[str, Any]


def each(kind: Any, keys: str) -> Data:
    """Return the schema of a record whose `keys`, with spaces between, are all of one kind."""
    return dict.fromkeys(keys.split(), kind)


ROW: Data = {"number": int, "id": object, "y": bool}
ROW |= {"serials": (int, ...), "values": "float64 1", "score": float}
BLOCK = each([(float, ...)], "negatives positives")
RECENT = {"ids": list, "y": [bool], "scores": [float]}
MONITOR = {"recent": RECENT, "pems": [float], "block": BLOCK}


def buffer_of(row: Data) -> Data:
    """Return the schema of a delayed-label buffer of such rows."""
    counts = each(int, "rows expired unmatched turn") | {"delay": float | int}
    return counts | each([row], "pending labelled")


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
        fits = isinstance(value, kind) and (
            kind is not int or (value >= 0 and not isinstance(value, bool))
        )
    if not fits:
        raise ValueError(f"{where} is not what the format says")


def invariants(run: Data) -> Iterator[tuple[str, bool]]:
    """Yield the name of each shared section, with whether a condition on it holds."""
    buffer, monitor = run["buffer"], run["monitor"]
    rows = buffer["pending"] + buffer["labelled"]
    numbers = [row["number"] for row in rows]
    yield "buffer", all(is_hashable(row["id"]) for row in rows)
    yield "buffer", len({*numbers}) == len(numbers) and max(numbers, default=-1) < buffer["rows"]
    yield "negative", is_hashable(run["negative"])
    yield "recent", not np.isnan(monitor["recent"]["scores"]).any()
    yield from evidence_invariants(monitor, rankings=1)


def evidence_invariants(record: Data, rankings: int) -> Iterator[tuple[str, bool]]:
    """Yield the conditions on a record's recent rows, and on its open block of `rankings`."""
    yield "recent", len({*map(len, record["recent"].values())}) == 1
    yield "recent", is_hashable(tuple(record["recent"]["ids"]))
    yield "block", all(len(row) == rankings for side in record["block"].values() for row in side)


def require(conditions: Iterable[tuple[str, bool]]) -> None:
    """Raise ValueError, naming the section, at the first condition that fails."""
    for where, holds in conditions:
        if not holds:
            raise ValueError(f"{where} does not agree with the rest")


@contextmanager
def errors_as_damage(path: PathLike) -> Iterator[None]:
    """Report an error that is caused by a file's content as damage to that file."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise damaged(str(path), f"it holds no consistent live run ({error!s:.200})") from error


def to_data(value: Any, kind: Any, **given: Any) -> Any:
    """Convert an object to the plain data that the schema `kind` describes.

    Each key of a record is taken from `given`, or else from the attribute of the same name.
    """
    if isinstance(kind, dict):
        return {k: given[k] if k in given else to_data(getattr(value, k), kind[k]) for k in kind}
    return [to_data(item, kind[0]) for item in value] if isinstance(kind, list) else value


def describe_buffer(buffer: LabelBuffer[Any], row: Data) -> Any:
    """Return the record of a buffer of such rows."""
    pending = to_data(buffer.pending.values(), [row])
    labelled = to_data(buffer.labelled, [row])
    return to_data(buffer, buffer_of(row), pending=pending, labelled=labelled)


def buffer_fields(record: Data, row: Callable[..., Any]) -> Data:
    """Return the fields of the buffer that a record describes, with rows of this class."""
    pending = {own["id"]: row(**own) for own in record["pending"]}
    labelled = sorted(row(**own) for own in record["labelled"])
    return record | {"pending": pending, "labelled": labelled}


def restore_monitor(record: Data, detector: Any) -> DriftMonitor:
    """Return the monitor that a record describes, with a copy of this detector."""
    recent, block = RecentRows(**record["recent"]), PemBlock(**record["block"])
    return DriftMonitor(detector, recent, record["pems"], block)
