"""The fast way through clean delimited text, whose numbers pandas parses without making text.

Text is clean if it has no quotation mark below the header, and each line there is one full row.
Anything else is left to `gather`, which gives the same table and words every refusal.
"""

import codecs
import csv
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from inspect import signature
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._utils import Bools, Floats, Ints
from sensoradd.cli._tables.header import HEAD_ROWS, Header, width
from sensoradd.cli._tables.layout import column_names, is_total
from sensoradd.cli._tables.numbers import PLAIN_GAPS, TRUTHS
from sensoradd.cli._tables.table import TEXT, Column, ParsedColumns, Table, name_key

_CHUNK_CELLS, _LEAST_CHUNK_ROWS = 400_000, 64
_MOST_COLUMNS = 1500
"""Beyond so many, the time that pandas spends on each column of each chunk outweighs the gain."""
_MOST_PASSES = 8
"""After so many columns were cut from the lines one by one, all the others are cut at once."""

_EXACT: dict[str, Any] = {}
"""Older pandas rounds as Python does only on request. Newer always does, and retires the option."""
if "float_precision" in signature(pd.read_csv).parameters:
    _EXACT["float_precision"] = "round_trip"


@dataclass(eq=False)
class _Columns(ParsedColumns):
    """Columns whose text is cut on demand from `data`, where each row has its `spans` of bytes."""

    places: dict[str, int]
    separator: str
    data: bytes = field(repr=False)
    spans: Ints
    numbers: dict[str, Floats] = field(default_factory=dict)
    texts: dict[str, Column] = field(default_factory=dict)
    passes: int = 0

    def __iter__(self) -> Iterator[str]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)

    def __contains__(self, name: object) -> bool:
        return name in self.places

    def __getitem__(self, name: str) -> Column:
        if name not in self.texts and self.passes < _MOST_PASSES:
            self._cut([name])
        elif name not in self.texts:
            self.numbers = {}  # Neither they nor the bytes are held beside all the text.
            self._cut([other for other in self if other not in self.texts])
            self.data = b""
        return self.texts[name]

    def take(self, rows: Ints | Bools | slice) -> "_Columns":
        """Return the columns of `rows`."""
        numbers = {name: cells[rows] for name, cells in self.numbers.items()}
        texts = {name: cells[rows] for name, cells in self.texts.items()}
        return replace(self, spans=self.spans[rows], numbers=numbers, texts=texts)

    def rows(self, rows: Ints | list[int] | slice, cuts: int = -1) -> Iterator[list[str]]:
        """Return the cells of `rows`, with any spaces that lead them."""
        for start, end in self.spans[rows].tolist():
            yield self.data[start:end].decode().rstrip("\r\n").split(self.separator, cuts)

    def _cut(self, names: Sequence[str]) -> None:
        places = [self.places[name] for name in names]
        texts = [np.empty(len(self.spans), TEXT) for _ in names]
        for part in _chunks(len(self.spans), len(self)):
            rows = list(self.rows(part, max(places) + 1))
            for text, place in zip(texts, places, strict=True):
                text[part] = [cells[place].lstrip(" ") for cells in rows]
        self.texts |= zip(names, texts, strict=True)
        self.passes += 1


def read_clean(
    source: str, data: bytes, ends: Ints, header: Header, separator: str, text: Collection[str]
) -> Table | None:
    """Return the table in UTF-8 with these line `ends`, if clean. `text` columns stay text."""
    size, lines = width(header.cells), len(ends)
    if not 2 <= size <= _MOST_COLUMNS or header.row_names or lines <= header.end:
        return None
    spans = np.column_stack([np.append(0, ends[:-1]), ends])[header.end :]
    if np.diff(spans).max() > csv.field_size_limit() or not _are_full(data, spans, separator, size):
        return None
    names = column_names(source, header.cells[:size])
    columns = _Columns({name: place for place, name in enumerate(names)}, separator, data, spans)
    head = zip(*columns.rows(slice(HEAD_ROWS)), strict=True)
    keys = set(map(name_key, text))
    numeric = [
        name_key(n) not in keys and _are_numbers(c) for n, c in zip(names, head, strict=True)
    ]
    if not any(numeric) or any(map(is_total, next(columns.rows([-1])))):
        return None
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        _parse(columns, np.array(numeric))
        return Table(source, columns, np.arange(header.end, lines, dtype=np.intp) + 1, header.notes)
    return None


def _are_full(data: bytes, spans: Ints, separator: str, size: int) -> bool:
    """Tell whether each of these lines is `size` bare cells."""
    start = int(spans[0, 0])
    if data.startswith(codecs.BOM_UTF8, start) or any(data.find(c, start) >= 0 for c in b'"\0'):
        return False
    for part in _chunks(len(spans), size):
        starts, ends = spans[part].T
        codes = np.frombuffer(data, np.uint8)[starts[0] : ends[-1]]
        marks = np.flatnonzero(codes == ord(separator)).searchsorted(ends - starts[0])
        if (np.diff(marks, prepend=0) != size - 1).any() or _has_spaced_exponent(codes, separator):
            return False
    return True


def _has_spaced_exponent(codes: Column, separator: str) -> bool:
    """Tell whether these bytes hold the like of "1e 5", which only pandas takes for a number."""
    spaces = np.flatnonzero(codes[2:] <= ord(" "))
    spaces = spaces[np.isin(codes[spaces + 1], list(b"eE"))]
    within = ~np.isin(codes[spaces + 2], list(f"\r\n{separator}".encode()))
    return bool(np.isin(codes[spaces[within]], list(b".0123456789")).any())


def _are_numbers(cells: Sequence[str]) -> bool:
    with suppress(ValueError):
        return bool([float(cell) for cell in cells if cell.lstrip(" ") not in PLAIN_GAPS])
    return False


def _parse(columns: _Columns, numeric: Bools) -> None:
    """Fill in the `numeric` columns' numbers and the others' text, or raise `ValueError`."""
    rows, places = len(columns.spans), np.flatnonzero(numeric).tolist()
    numbers = np.empty((len(places), rows))
    texts = {place: np.empty(rows, TEXT) for place in np.flatnonzero(~numeric).tolist()}
    body, parts = BytesIO(columns.data), _chunks(rows, len(columns))
    body.seek(columns.spans[0, 0])
    with pd.read_csv(
        body,
        sep=columns.separator,
        header=None,
        dtype=dict.fromkeys(places, np.dtype(float)) | dict.fromkeys(texts, np.dtype(object)),
        na_values=dict.fromkeys(places, (*PLAIN_GAPS, "nan", "NaN")),
        keep_default_na=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
        chunksize=parts[0].stop,
        **_EXACT,
    ) as chunks:
        for part, chunk in zip(parts, chunks, strict=True):
            numbers[:, part] = chunk[places].to_numpy().T
            for place, text in texts.items():
                text[part] = chunk[place].to_numpy()
            _check_chunk(columns, part.start, places, np.isnan(numbers[:, part]))
    names = list(columns)
    columns.numbers = {names[place]: cells for place, cells in zip(places, numbers, strict=True)}
    columns.texts = {names[place]: text for place, text in texts.items()}


def _check_chunk(columns: _Columns, start: int, places: list[int], gaps: Bools) -> None:
    """Raise if pandas has kept an empty row, or has read true and false as numbers.

    It does that only to a whole column of a chunk, so the first cell that is no gap gives it away.
    """
    firsts = (start + gaps.argmin(axis=1)).tolist()
    cells = {row: next(columns.rows([row])) for row in set(firsts)}
    pairs = zip(firsts, places, strict=True)
    if any(cells[row][place].strip().lower() in TRUTHS for row, place in pairs):
        raise ValueError("A column of numbers holds true or false.")
    suspects = columns.rows(start + np.flatnonzero(gaps.all(axis=0)))
    if not all("".join(row).strip() for row in suspects):
        raise ValueError("A row is empty.")


def _chunks(rows: int, size: int) -> list[slice]:
    step = _LEAST_CHUNK_ROWS + _CHUNK_CELLS // size
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]
