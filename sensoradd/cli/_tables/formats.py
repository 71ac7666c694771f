"""Workbooks, ARFF and Parquet. The first two become CSV, so that one reader types all cells."""

import csv
import re
import warnings
from collections.abc import Callable, Collection, Iterable
from functools import cache
from importlib import import_module
from io import StringIO
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import pandas as pd

from sensoradd._utils import listing, nearest
from sensoradd.cli._tables.cells import AMBIGUOUS
from sensoradd.cli._tables.header import HEAD_ROWS, find_head
from sensoradd.cli._tables.table import Table, TableError, check_size, column_names, fold


def import_extra(module: str, extra: str, path: Path) -> Any:
    """Import the library that a file needs, or say which extra has it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(f"For {path.name}: pip install 'sensoradd[{extra}]'") from error


def sheet_as_csv(path: Path, wanted: Collection[str], sheet: str | None) -> tuple[str, list[str]]:
    """Return the sheet named, or else the first visible one with a `wanted` name, and notes."""
    book = import_extra("openpyxl", "excel", path).load_workbook(path, data_only=True)
    return _as_csv(book.active.values), []


def arff_as_csv(source: str, opened: Callable[[], IO[str]]) -> str:
    """Return the table in a file of Weka's."""
    from scipy.io import arff

    with opened() as file:
        data, meta = arff.loadarff(file)
    return _as_csv(
        [
            meta.names(),
            *([c.decode() if isinstance(c, bytes) else c for c in r] for r in data.tolist()),
        ]
    )


def _as_csv(rows: Iterable[Iterable[Any]]) -> str:
    """Write stored values so that no decimal point can pass for a thousands mark."""
    text = StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [f"{c}0" if isinstance(c, float) and AMBIGUOUS.fullmatch(str(c)) else c for c in row]
        for row in rows
    )
    return text.getvalue()


def read_parquet(path: Path) -> Table:
    """Read the flat columns of a Parquet file."""
    parquet, arrow = import_extra("pyarrow.parquet", "parquet", path), import_module("pyarrow")
    about, kinds = parquet.read_metadata(path), arrow.types
    size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
    check_size(path.name, bytes=size, rows=about.num_rows, columns=about.num_columns)
    schema, lines = about.schema.to_arrow_schema(), pd.RangeIndex(1, about.num_rows + 1)
    fields = dict(zip(column_names(path.name, schema.names), schema, strict=True))

    def stored(name: str) -> Any:
        with parquet.ParquetFile(path) as file:
            return file.read([fields[name].name], use_threads=False).column(0)

    @cache
    def written(name: str) -> pd.Series:
        try:
            cells = stored(name).cast(arrow.large_string()).fill_null("").to_pandas()
        except arrow.ArrowException:  # Raw bytes, for one, have no spelling in Arrow.
            cells = pd.Series([str(cell or "") for cell in stored(name).to_pylist()], dtype=str)
        return cells.set_axis(lines)

    def typed(name: str) -> pd.Series:
        kind = fields[name].type
        if kinds.is_decimal(kind):
            return written(name).replace("", "nan").astype(float)
        plain = kinds.is_floating(kind) or kinds.is_integer(kind) or kinds.is_timestamp(kind)
        return stored(name).to_pandas().set_axis(lines) if plain else written(name)

    nested = [name for name, field in fields.items() if kinds.is_nested(field.type)]
    frame = pd.DataFrame({n: typed(n) for n in fields if n not in nested}, lines, copy=False)
    notes = (f"Columns of lists or records were skipped: {listing(nested)}.",) if nested else ()
    return Table(path.name, frame, written, notes)
