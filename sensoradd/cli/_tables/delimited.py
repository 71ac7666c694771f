"""Delimited text below its header: one call of pandas, and a check of what pandas lets pass."""

import csv
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from inspect import signature
from itertools import compress, count, islice, repeat, zip_longest
from typing import IO, Any

import pandas as pd
from pandas.api.types import is_string_dtype

from sensoradd._utils import listing
from sensoradd.cli._tables.cells import NUMBER_GAPS, TRUTHS, decimal_mark, parse
from sensoradd.cli._tables.header import Layout, Row, split
from sensoradd.cli._tables.table import Table, TableError, check_size, column_names, fold, name_key

_TOTALS = re.compile(r"(grand )?(totals?|sum|average|mean):?")
_EXACT: dict[str, Any] = {}
"""Older pandas rounds as Python does only on request. Newer always does, and retires the option."""
if "float_precision" in signature(pd.read_csv).parameters:
    _EXACT["float_precision"] = "round_trip"


@dataclass(frozen=True)
class Body:
    """The rows of a text that has so many `lines`, and that `opened` gives afresh each time."""

    source: str
    opened: Callable[[], IO[str]]
    lines: int
    separator: str
    layout: Layout

    def table(self, decimal: str | None, missing: Collection[str], text: Collection[str]) -> Table:
        """Parse the rows. Columns stay text if named in `text`, or not all plain numbers."""
        names = column_names(self.source, self.layout.names)
        check_size(self.source, rows=self.lines - self.layout.end, columns=len(names))
        decimal = decimal or decimal_mark({c for row in self.layout.data for c in row.folded})
        # Between semicolons "1.234" may be a thousand, so it stays text until the mark is known.
        mark = decimal or ("," if self.separator == ";" else ".")
        gaps, keys = NUMBER_GAPS | set(map(fold, missing)), set(map(name_key, text))
        spelled = {form(gap) for gap in gaps for form in (str.lower, str.upper, str.title)}
        columns = zip_longest(names, *(row.cells for row in self.layout.data), fillvalue="")
        numeric, dtypes = {}, {}
        for name, *first in islice(columns, len(names)):
            cells = set(map(fold, first)) - gaps
            if not all(parse(cell) is not None or cell in TRUTHS for cell in cells):
                continue  # pandas finds out that it is text much sooner than it obeys a dtype.
            if cells & set(TRUTHS) or (name_key(name) in keys and all(map(str.isdecimal, cells))):
                dtypes[name] = "category" if 2 * len(cells) < len(first) else "str"
            else:
                numeric[name] = [*spelled, *missing, "NaN"]
        frame = self._parse(names, numeric, dtype=dtypes, decimal=mark)
        blank, frame = self._blank_rows(frame), frame[names]
        # A word far down a column of numbers leaves pandas with a mixture.
        plain = [n for n in numeric if frame[n].dtype.kind in "iuf"]
        plain += [n for n in names if n not in numeric and is_string_dtype(frame[n])]
        if mixed := list(frame.columns.difference([*plain, *dtypes])):
            frame = frame.assign(**self._parse(names, {}, usecols=mixed, dtype="str"))

        @cache
        def written(name: str) -> pd.Series:
            return self._parse(names, {}, usecols=[name], dtype="str")[name]

        frame, notes = frame.drop(index=blank) if blank else frame, tuple(self.layout.notes)
        return _without_totals(Table(self.source, frame, written, notes, self.separator, decimal))

    @contextmanager
    def _below_header(self) -> Iterator[IO[str]]:
        with self.opened() as file:
            list(islice(file, self.layout.end))
            yield file

    def _parse(self, names: list[str], gaps: dict[str, list[str]], **options: Any) -> pd.DataFrame:
        """Call pandas. Only the columns in `gaps` have words that it takes for gaps."""
        # Spare columns catch the cells beyond the header, which pandas may otherwise drop.
        size = max([len(self.layout.names), *(len(row.cells) for row in self.layout.data)]) + 1
        spare = [f" {place}" for place in range(len(names), size)]
        top = self.separator.join(map(str, range(size)))
        with self._below_header() as file, warnings.catch_warnings(action="ignore"):
            try:
                frame = pd.read_csv(
                    _Prefixed(f"{top}\n", file),
                    sep=r"\s+" if self.separator == " " else self.separator,
                    header=0,
                    names=[*names, *spare],
                    index_col=False,
                    na_values=gaps | {name: [""] for name in spare},
                    keep_default_na=False,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    **options | _EXACT,
                )
            except pd.errors.ParserError:
                list(self._checked(repeat(True)))  # This names the row.
                raise
        return frame.set_axis(frame.index + self.layout.end + 1)

    def _blank_rows(self, frame: pd.DataFrame) -> list[int]:
        """Return the empty rows, and refuse any that pandas has padded or cut, as it may be shifted.

        Only rows that end early or late need a look, unless some cell spans lines.
        """
        size = len(self.layout.names)
        last, beyond = frame.iloc[:, (self.layout.fewest or size) - 1], frame.iloc[:, size:]
        doubtful = last.isna() | (last == "") | beyond.notna().any(axis="columns")
        doubtful |= len(frame) != self.lines - self.layout.end
        rows = self._checked(doubtful.tolist()) if doubtful.any() else ()
        return [row.line for row in rows if not row.width]

    def _checked(self, chosen: Iterable[bool]) -> Iterator[Row]:
        size, lines = len(self.layout.names), compress(count(self.layout.end + 1), chosen)
        with self._below_header() as file:
            rows = split(compress(file, chosen), self.separator, strict=True)
            for line in lines:
                try:
                    row = Row(line, next(rows))
                except StopIteration:
                    return
                except csv.Error as error:
                    raise TableError(
                        f"{self.source}, row {line} cannot be split into cells ({error}). Look for "
                        "a quotation mark without its pair."
                    ) from error
                if row.width > size or (row.width and len(row.cells) < self.layout.fewest):
                    raise TableError(
                        f"{self.source}, row {line} has {len(row.cells)} cells, but the header has "
                        f"{size}: {listing(row.cells, 3)}. Remove the row if it is not data; "
                        "otherwise look for a missing separator, or put quotes round a cell that "
                        "holds one."
                    )
                yield row


class _Prefixed:
    """A text file with a line put before it. A header makes pandas pad every row alike."""

    def __init__(self, line: str, file: IO[str]) -> None:
        self._line, self._file = line, file

    def read(self, size: int = -1) -> str:
        line, self._line = self._line, ""
        return line or self._file.read(size)

    def __iter__(self) -> Iterator[str]:
        return self._file


def _without_totals(table: Table) -> Table:
    """Drop a last row that begins with a word such as "Total", unless other rows use the word."""
    last = table.frame.iloc[-1].dropna() if len(table) > 1 else {}
    name, cell = next(((name, c) for name, c in last.items() if str(c).strip()), ("", ""))
    if not _TOTALS.fullmatch(fold(str(cell))) or (table.frame[name] == cell).sum() > 1:
        return table
    return table.take(slice(-1)).noting(f"Row {table.lines[-1]} ({cell!r}) was skipped.")
