"""Gathers the rows under a header into a table, and holds the limits on its size."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from sensoradd._utils import MAX_CELLS, MAX_ROWS, count, listing
from sensoradd.cli._tables.header import Header, Row, has_row_names, width
from sensoradd.cli._tables.table import TEXT, Column, Table, TableError, fold, tidy

MAX_BYTES = 2_000_000_000
"""The size of a file, and of its content once unpacked."""
MAX_TABLE_COLUMNS = 20_000
_CHUNK_CELLS, _LEAST_CHUNK_ROWS = 200_000, 16
"""Cells are packed into arrays this many at a time, since Python's strings take far more room."""

_TOTALS = re.compile(r"(grand )?(totals?|sum|average|mean):?")


def check_limit(source: str, size: int, limit: int, unit: str) -> None:
    """Raise if `size` is over the limit."""
    if size > limit:
        raise TableError(
            f"{source} is over the limit of {limit:,} {unit}. Pass a sample of its rows, or "
            "fewer columns."
        )


def check_shape(source: str, rows: int, columns: int) -> None:
    """Raise if a table of this shape is over a limit."""
    check_limit(source, rows, MAX_ROWS, "rows")
    check_limit(source, columns, MAX_TABLE_COLUMNS, "columns")
    check_limit(source, rows * columns, MAX_CELLS, "cells")


def filled(rows: Iterable[Row]) -> Iterator[Row]:
    """Skip the empty rows."""
    return (row for row in rows if any(map(str.strip, row.cells)))


def column_names(source: str, header: Sequence[str]) -> list[str]:
    """Tidy a header's names. A column without one is called `Unnamed: <position from 0>`."""
    names = [tidy(cell) or f"Unnamed: {i}" for i, cell in enumerate(header)]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise TableError(
            f"The header of {source} repeats {listing(repeated)}. Give each column a name of its "
            "own, in one row above the data."
        )
    return names


def gather(source: str, header: Header, rows: Iterable[Row], short_rows: bool) -> Table:
    """Return the table under `header`. If `short_rows`, a row may omit its last cells."""
    size = width(header.cells)
    if not size:
        raise TableError(f"{source} is empty. It needs a row of column names, then the data.")
    check_shape(source, 0, size)
    names = column_names(source, header.cells[:size])
    below = (row for row in filled(rows) if row.line > header.end)
    body = (_fit(source, row, header, size, short_rows) for row in below)
    lines: list[int] = []
    pieces: list[list[Column]] = [[np.array([], TEXT)] for _ in names]
    while chunk := list(islice(body, _LEAST_CHUNK_ROWS + _CHUNK_CELLS // size)):
        lines.extend(row.line for row in chunk)
        check_shape(source, len(lines), size)
        block = np.array([row.cells for row in chunk], TEXT)
        for piece, cells in zip(pieces, block.T, strict=True):
            piece.append(cells.copy())
    columns = {name: np.concatenate(pieces.pop(0)) for name in names}
    table = _without_totals(Table(source, columns, np.array(lines, dtype=np.intp), header.notes))
    if header.row_names and not has_row_names(table):
        cells = [column[0] for column in columns.values()]
        raise _odd_length(source, Row(lines[0], cells), size - 1)
    return table


def _fit(source: str, row: Row, header: Header, size: int, short_rows: bool) -> Row:
    """Return a row's first `size` cells. One of odd length may have shifted, and is refused."""
    length = len(row.cells)
    if length == size:
        return row
    too_long = length != len(header.cells) and width(row.cells) > size
    if too_long or (length < size - header.short and not short_rows):
        raise _odd_length(source, row, size)
    return Row(row.line, [*row.cells[:size], *[""] * (size - length)])


def _odd_length(source: str, row: Row, size: int) -> TableError:
    return TableError(
        f"{source}, row {row.line} has {count(len(row.cells), 'cell')}, but the header has {size}: "
        f"{listing(row.cells, 3)}. Remove the row if it is not data; otherwise look for a "
        "missing separator, or put quotes round a cell that holds one."
    )


def is_total(cell: str) -> bool:
    """Tell whether a cell is a word such as "Total"."""
    return bool(_TOTALS.fullmatch(fold(cell)))


def _without_totals(table: Table) -> Table:
    """Drop a last row that begins with a word such as "Total", unless other rows use the word."""
    cells = next((c for c in table.columns.values() if len(c) > 1 and c[-1].strip()), None)
    if cells is None or not is_total(cells[-1]) or (cells[:-1] == cells[-1]).any():
        return table
    return table.take(slice(-1)).noting(f"Row {table.lines[-1]} ({cells[-1]!r}) was skipped.")
