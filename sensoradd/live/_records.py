"""Converts a stream's state to the plain data of its file, and back.

The dataclasses of the state are the file's schema: each is stored as a dict of its fields, and
their annotations are checked on loading. So to add or rename a field is to change the format.
"""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any, TypeVar, get_type_hints

import numpy as np
from pandas.api.types import is_hashable

from sensoradd._archive import PathLike, damaged
from sensoradd._data import Categories
from sensoradd._deploy.parts import PARTS
from sensoradd._utils import Bools, Floats, Ints
from sensoradd.fusion._online import OnlineFusion
from sensoradd.live._evidence import PemBlock, RecentRows
from sensoradd.live._loop import StreamState
from sensoradd.models._streams import Stream

Data = dict[str, Any]
Conditions = Iterator[tuple[str, bool]]
"""Each is the name of a section, with whether that agrees with the rest of the file."""

_IMPLIED = {"config", "layout", "last_label", "pos_label", "max_pending", "template", "half_life"}
_IMPLIED |= {"cap", "costs", "on_trial"}
"""The fields that are not stored, because the rest of the file implies them."""

_PARTS = {part.type for part in PARTS.values()}
"""The classes that the archive stores and checks by itself."""

_DTYPES = {Floats: np.float64, Ints: np.intp, Bools: np.bool_}
_TAKEN_WHOLE = {*_DTYPES, *_PARTS, Categories, Hashable, OnlineFusion, Stream}
"""The types whose values cattrs must not try to build. They are only checked."""

_Object = TypeVar("_Object")
_State = TypeVar("_State", bound=StreamState)


def to_data(value: Any) -> Any:
    """Return a state or a part of one as plain data. A dict in it becomes a list of its values."""
    if isinstance(value, list | dict):
        return [*map(to_data, value.values() if isinstance(value, dict) else value)]
    ours = type(value).__module__.startswith("sensoradd.")  # The caller's ids stay as they are.
    if not (ours and is_dataclass(value)) or type(value) in _PARTS:
        return value
    names = (field.name for field in fields(value) if field.name not in _IMPLIED)
    return {name: to_data(getattr(value, name)) for name in names}


def from_data(blank: _Object, record: Data) -> _Object:
    """Return the dataclass that a record describes. `blank` gives its class and implied fields."""
    kinds, names = get_type_hints(type(blank)), record.keys() - _IMPLIED
    stored = {name: _converter().structure(record[name], kinds[name]) for name in names}
    return replace(blank, **stored)  # type: ignore[type-var]


def state_from_data(fresh: _State, run: Data) -> _State:
    """Return the state that a file describes, given the `fresh` one of its settings."""
    pending = {row["id"]: row for row in run["buffer"]["pending"]}
    run["buffer"] |= {"pending": pending, "max_pending": int(fresh.buffer.max_pending)}
    run["monitor"]["template"] = fresh.monitor.template
    state = from_data(fresh, run)
    require([("buffer", all(row.number < state.buffer.rows for row in state.buffer.held))])
    require(evidence_conditions(state.monitor.recent, state.monitor.block))
    return state


def evidence_conditions(recent: RecentRows, *blocks: PemBlock) -> Conditions:
    """Yield the conditions on recent rows, and on open blocks of one ranking and then of two."""
    yield "recent", len(recent.ids) == len(recent.y) == len(recent.scores)
    yield "recent", not np.isnan(recent.scores).any()
    for rankings, block in enumerate(blocks, 1):
        yield "block", all(len(row) == rankings for row in block.negatives + block.positives)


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
    except MemoryError:
        raise
    except Exception as error:
        raise damaged(str(path), f"it holds no consistent live run ({error!r:.200})") from error


@cache
def _converter() -> Any:
    import cattrs

    converter = cattrs.Converter(forbid_extra_keys=True, detailed_validation=False)
    converter.register_structure_hook_func(_TAKEN_WHOLE.__contains__, _checked)
    for kind in bool, int, float, str:  # By default they would be coerced.
        converter.register_structure_hook(kind, _checked)
    return converter


def _checked(value: Any, kind: Any) -> Any:
    """Return the value if it is of this kind. An `int` must not be negative."""
    if kind is int:
        fits = type(value) is int and value >= 0
    elif kind is float:
        fits = isinstance(value, (int, float))
    elif kind in _DTYPES:
        fits = isinstance(value, np.ndarray) and value.dtype == _DTYPES[kind]
    elif kind in (Hashable, Categories):
        fits = is_hashable(value) and (kind is Hashable or isinstance(value, tuple | None))
    else:
        fits = kind is Stream or isinstance(value, kind)
    if not fits:
        raise ValueError(f"{value!r:.50} is no {kind}")
    return value
