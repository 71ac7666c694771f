"""The archive: a versioned, checksummed file of plain data.

The layout is the same for every kind and version: the line `sensoradd <kind> <version>`, a line of
JSON, the bytes of the arrays, and the SHA-256 of all that. Nothing is compressed.

Every object in the JSON is one tag and its content. Tags and encodings are part of every format:
add to them, but never change one.
"""

import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from hashlib import sha256
from io import BytesIO
from typing import IO, Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from sensoradd._archive.paths import PathLike, as_path, is_open_journal, write_output

Fallback = Callable[[Any], Any]
"""Offers a stand-in for a value of unlisted type."""

MAX_BYTES = 4 * 2**30

_HEADER = re.compile(rb"sensoradd ([a-z-]{1,30}) (\d{1,9})\n")
_HEADER_BYTES = 64
_DIGEST_BYTES = sha256().digest_size
_DTYPE = re.compile(r"[<>|](b1|[iu][1248]|f[248]|[US][1-9]\d*|[mM]8(\[\w+\])?)")


class UnstorableError(TypeError):
    """A value is of a type that the format does not list."""


class Part:
    """The schema of one stored class: its fields, under the names that files know them by.

    `fields` is a list with spaces between. Write `stored=attribute` where the class has another
    name for a field. Values are rebuilt by the constructor, so a new field needs a default.
    `check` is called with each value that is rebuilt, and raises if that is unsound.
    """

    def __init__(
        self, type: type, fields: str = "", check: Callable[[Any], None] | None = None
    ) -> None:
        self.type, self.check = type, check
        self.fields = {name.split("=")[0]: name.split("=")[-1] for name in fields.split()}


@dataclass(frozen=True)
class Format:
    """One kind of file.

    It holds None, booleans, numbers, text, lists, tuples, sets, dicts, numpy arrays and scalars,
    the dates and tables of `_CODECS`, and `parts`, nested at will.

    Attributes
    ----------
    kind
        Lower-case letters and hyphens.
    version
        The version written. Earlier ones are read too, and later ones refused.
    parts
        The classes that it may hold, under names that stay for good.

    Examples
    --------
    >>> notes = Format("notes", 1)
    >>> notes.loads(notes.dumps({"rows": (1, 2.5), 3: None}), "The note")
    {'rows': (1, 2.5), 3: None}
    """

    kind: str
    version: int
    parts: Mapping[str, Part] = field(default_factory=dict)

    def save(self, path: PathLike, value: Any) -> None:
        """Write `value` atomically. An unlisted type raises `UnstorableError`, a TypeError."""
        write_output(as_path("path", path), self.dumps(value))

    def load(self, path: PathLike) -> Any:
        """Read what `save` wrote. A foreign, damaged or newer file raises ValueError."""
        path = as_path("path", path)
        if is_open_journal(path):
            raise ValueError(f"{path} is a journal, not a sensoradd {self.kind} file.")
        check_bytes(str(path), path.stat().st_size)
        with path.open("rb") as file:
            self._header(file.read(_HEADER_BYTES), str(path))
            file.seek(0)
            return self.loads(file.read(), str(path))

    def dumps(self, value: Any, fallback: Fallback | None = None) -> bytes:
        """Return the file's bytes."""
        blocks: list[bytes] = []
        tree = self._encode(value, fallback, blocks)
        text = json.dumps(tree, separators=(",", ":")).encode()
        parts = [f"sensoradd {self.kind} {self.version}\n".encode(), text, b"\n", *blocks]
        check_bytes(f"The {self.kind}", sum(map(len, parts)) + _DIGEST_BYTES)
        digest = sha256()
        for part in parts:
            digest.update(part)
        return b"".join([*parts, digest.digest()])

    def loads(self, content: bytes, owner: str) -> Any:
        """Return the value in a file's bytes. Messages speak of `owner`."""
        header = self._header(content, owner)
        if sha256(memoryview(content)[:-_DIGEST_BYTES]).digest() != content[-_DIGEST_BYTES:]:
            raise damaged(owner, "its checksum does not match")
        if header[1].decode() != self.kind:
            raise ValueError(f"{owner} is a {header[1].decode()} file, not a {self.kind} file.")
        check_version(owner, int(header[2]), self.version)
        (file := BytesIO(content)).seek(header.end())
        try:
            return self._decode(json.loads(file.readline()), file)
        except MemoryError:
            raise
        except Exception as error:  # A part or a field may be unknown, or its value refused.
            raise ValueError(
                f"{owner} holds something that this release cannot read ({error!r:.200}). If a "
                "later release wrote it, upgrade sensoradd."
            ) from error

    def _header(self, content: bytes, owner: str) -> re.Match[bytes]:
        header = _HEADER.match(content)
        if header is None:
            raise ValueError(
                f"{owner} is not a sensoradd {self.kind} file, or its start is damaged. "
                "Check the path."
            )
        return header

    def _encode(self, value: Any, fallback: Fallback | None, blocks: list[bytes]) -> Any:
        """Return a value's tree, and add its arrays to `blocks`. A part's subclass is unlisted."""
        kind = pd.Index if isinstance(value, pd.Index) else type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": str(value)}
        encode = partial(self._encode, fallback=fallback, blocks=blocks)
        if kind is list:
            return [encode(item) for item in value]
        if tag := _TAGS.get(kind):
            return {tag: encode(_CODECS[tag][1](value))}
        if name := next((name for name, part in self.parts.items() if part.type is kind), None):
            fields = self.parts[name].fields.items()
            return {"part": [name, {key: encode(getattr(value, own)) for key, own in fields}]}
        if kind is np.ndarray and value.dtype == object:
            return {"objects": [list(value.shape), encode(value.ravel().tolist())]}
        is_numpy = kind is np.ndarray or isinstance(value, np.generic)
        if is_numpy and _DTYPE.fullmatch((array := np.asarray(value)).dtype.str):
            tag = "array" if kind is np.ndarray else "scalar"
            order: Any = "F" if np.isfortran(array) else "C"  # It decides a sum's last bit.
            blocks.append(array.tobytes(order))
            return {tag: [array.dtype.str, list(array.shape), order]}
        for base, unwrap in ((str, str.__str__), (int, int), (float, float)):
            if isinstance(value, base):  # Such as an enumeration's member, which equals its value.
                return encode(unwrap(value))
        if fallback is None:
            raise UnstorableError(f"A {kind.__name__} is not plain data, so it cannot be saved.")
        return encode(fallback(value))

    def _decode(self, tree: Any, blocks: IO[bytes]) -> Any:
        """Return the value of a tree, whose arrays are next in `blocks`."""
        if not isinstance(tree, (list, dict)):
            return tree
        match tree:
            case list():
                return [self._decode(item, blocks) for item in tree]
            case {"float": text}:
                return float(text)
            case {"array": [dtype, shape, order]} | {"scalar": [dtype, shape, order]}:
                block = blocks.read(math.prod(shape) * np.dtype(dtype).itemsize)
                array = np.frombuffer(block, dtype).reshape(shape, order=order).copy(order)
                return array if "array" in tree else array[()]
            case {"objects": [shape, cells]}:
                return np.fromiter(self._decode(cells, blocks), object, len(cells)).reshape(shape)
            case {"part": [name, state]}:
                part = self.parts[name]
                fields = {part.fields[key]: self._decode(state[key], blocks) for key in state}
                value = part.type(**fields)
                if part.check is not None:
                    part.check(value)
                return value
        ((tag, content),) = tree.items()
        return _CODECS[tag][2](self._decode(content, blocks))


def damaged(owner: str, sign: str, advice: str = "Restore it from a copy.") -> ValueError:
    """Return the error for a damaged file."""
    return ValueError(f"{owner} is damaged: {sign}. {advice}")


def check_version(owner: str, found: int, known: int) -> None:
    """Raise if a file's format is later than this release's."""
    if found > known:
        raise ValueError(
            f"{owner} has a newer format, version {found}; this release reads up to version "
            f"{known}. Upgrade sensoradd."
        )


def check_bytes(owner: str, size: int) -> None:
    """Raise if a file is past its limit."""
    if size > MAX_BYTES:
        raise ValueError(f"{owner} has {size:,} bytes; the limit is {MAX_BYTES:,}. Use less data.")


def _encode_datetime(moment: datetime) -> list[Any]:
    zone = getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)
    return [moment.isoformat(), zone]


def _in_zone(moment: datetime, zone: str | None) -> datetime:
    return moment if zone is None else moment.astimezone(ZoneInfo(zone))


def _encode_column(column: Any) -> Any:
    """Return the cells of a Series or flat Index as some kind of array."""
    if isinstance(column.dtype, pd.CategoricalDtype | pd.DatetimeTZDtype):
        return column.array
    return column.to_numpy(None if isinstance(column.dtype, np.dtype) else object)


def _encode_index(index: pd.Index) -> list[Any]:
    levels = [_encode_column(index.get_level_values(i)) for i in range(index.nlevels)]
    return [levels, list(index.names)]


def _decode_index(encoded: list[Any]) -> pd.Index:
    cells, names = encoded
    levels = [
        pd.Index(level.tolist() if level.dtype == object else level, tupleize_cols=False)
        for level in cells
    ]
    return (levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)).set_names(names)


def _encode_frame(frame: pd.DataFrame) -> list[Any]:
    return [[_encode_column(column) for _, column in frame.items()], frame.index, frame.columns]


def _decode_frame(encoded: list[Any]) -> pd.DataFrame:
    cells, index, columns = encoded
    return pd.DataFrame(dict(enumerate(cells)), index).set_axis(columns, axis=1)


_CODECS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "tuple": (tuple, list, tuple),
    "set": (set, list, set),
    "frozenset": (frozenset, list, frozenset),
    "dict": (dict, lambda d: [list(pair) for pair in d.items()], dict),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "datetime": (
        datetime,
        _encode_datetime,
        lambda v: _in_zone(datetime.fromisoformat(v[0]), v[1]),
    ),
    "timedelta": (
        timedelta,
        lambda t: [t.days, t.seconds, t.microseconds],
        lambda v: timedelta(*v),
    ),
    "timestamp": (pd.Timestamp, _encode_datetime, lambda v: _in_zone(pd.Timestamp(v[0]), v[1])),
    "duration": (pd.Timedelta, pd.Timedelta.to_timedelta64, pd.Timedelta),
    "period": (
        pd.Period,
        lambda p: [p.ordinal, p.freqstr],
        lambda v: pd.Period(ordinal=v[0], freq=v[1]),
    ),
    "interval": (pd.Interval, lambda i: [i.left, i.right, i.closed], lambda v: pd.Interval(*v)),
    "na": (type(pd.NA), lambda _: None, lambda _: pd.NA),
    "nat": (type(pd.NaT), lambda _: None, lambda _: pd.NaT),
    "categorical": (
        pd.Categorical,
        lambda c: [c.codes, c.categories, c.ordered],
        lambda v: pd.Categorical.from_codes(*v),
    ),
    "moments": (
        pd.arrays.DatetimeArray,
        lambda a: [a.to_numpy(f"M8[{a.unit}]"), pd.Timestamp(0, tz=a.tz)],
        lambda v: pd.DatetimeIndex(v[0], tz="UTC").tz_convert(v[1].tz).array,
    ),
    "index": (pd.Index, _encode_index, _decode_index),
    "series": (
        pd.Series,
        lambda s: [_encode_column(s), s.index, s.name],
        lambda v: pd.Series(v[0], v[1], name=v[2]),
    ),
    "frame": (pd.DataFrame, _encode_frame, _decode_frame),
}
"""Each further type by its tag, with the functions that turn it into simpler ones, and back."""

_TAGS = {kind: tag for tag, (kind, _, _) in _CODECS.items()}
