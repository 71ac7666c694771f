"""Delimited text below its header: one call of pandas, and a check of what pandas lets pass."""

import csv
import re
import warnings
from collections.abc import Callable, Collection
from functools import cache, partial
from inspect import signature
from itertools import compress, count, islice, zip_longest
from typing import IO, Any, NamedTuple

import pandas as pd
from pandas.api.types import is_string_dtype

from sensoradd._utils import listing
from sensoradd.cli._tables.columns import is_id_or_group_name
from sensoradd.cli._tables.header import Row, TextLayout, split
from sensoradd.cli._tables.spellings import NUMBER_GAPS, TRUTHS, decimal_mark, parse
from sensoradd.cli._tables.table import Table, TableError, fold, name_key

_TOTALS = re.compile(r"(grand )?(totals?|sum|average|mean):?")
_OPTIONS: dict[str, Any] = {"header": None, "index_col": False, "keep_default_na": False}
_OPTIONS |= {"skipinitialspace": True, "skip_blank_lines": False}
if "float_precision" in signature(pd.read_csv).parameters:  # Older pandas rounds well on request.
    _OPTIONS["float_precision"] = "round_trip"


class Body(NamedTuple):
    """So many `rows` under these `names`, in the text that `opened` gives afresh each time."""

    source: str
    opened: Callable[[], IO[str]]
    layout: TextLayout
    names: list[str]
    rows: int

    def table(self, decimal: str | None, missing: Collection[str], text: Collection[str]) -> Table:
        """Parse the rows. Columns stay text unless all plain numbers, as do ids named in `text`."""
        layout, names, keys = self.layout, self.names, set(map(name_key, text))
        decimal = decimal or decimal_mark({cell for row in layout.data for cell in row.folded})
        gaps, numeric, dtypes = NUMBER_GAPS | set(map(fold, missing)), [], {}
        columns = zip_longest(names, *(row.cells for row in layout.data), fillvalue="")
        for name, *first in islice(columns, len(names)):
            cells = set(map(fold, first)) - gaps
            if not all(parse(cell) is not None or cell in TRUTHS for cell in cells):
                continue  # pandas finds out that it is text much sooner than it obeys a dtype.
            few = 2 * len(cells) < len(first)
            naming = name_key(name) in keys or (few and is_id_or_group_name(name))
            if cells & set(TRUTHS) or (naming and cells and all(map(str.isdecimal, cells))):
                dtypes[name] = "category" if few else "str"
            else:
                numeric.append(name)
        spelled = [*missing, "NaN", *(f(gap) for gap in gaps for f in (str, str.upper, str.title))]
        # Between semicolons "1.234" may be a thousand, so it stays text until the mark is known.
        mark = decimal or ("," if layout.separator == ";" else ".")
        as_text = dict.fromkeys(dtypes, "str")  # Asked for categories, pandas may read "01" as 1.
        read = partial(self._parse, dict.fromkeys(numeric, spelled), dtype=as_text, decimal=mark)
        try:
            frame = read()
        except pd.errors.ParserError:
            self._check([True] * self.rows)  # This names the row, unless its extra cells are empty.
            frame = read(names)
        # Only rows that end early or late need a second look, unless some cell spans lines.
        last, beyond = frame[names[layout.fewest - 1]], frame.iloc[:, len(names) :].notna()
        doubtful = last.isna() | (last == "") | beyond.any(axis=1)
        chosen = doubtful.tolist() if len(frame) == self.rows else [True] * self.rows
        blank = frame.index.intersection(self._check(chosen) if any(chosen) else [])
        # A word far down a column of numbers leaves pandas with a mixture.
        plain = [name for name in numeric if frame[name].dtype.kind in "iuf"]
        plain += [name for name in set(names) - set(numeric) if is_string_dtype(frame[name])]
        if mixed := list(set(names) - {*plain, *dtypes}):
            frame[mixed] = self._parse({}, mixed, dtype="str")[mixed]
            late = [] if decimal else self._parse({}, [*{*numeric, *mixed}], dtype="str").stack()
            if shown := decimal_mark(map(fold, map(str, set(late)))):  # It holds for every column.
                return self.table(shown, missing, text)
        frame = (frame[names].drop(index=blank) if len(blank) else frame[names]).astype(dtypes)
        written = cache(lambda name: self._parse({}, [name], dtype="str")[name])
        table = Table(self.source, frame, written, layout.notes, layout.separator, decimal)
        return _without_totals(table)

    def _parse(self, gaps: dict[str, Any], only: Any = None, **options: Any) -> pd.DataFrame:
        """Call pandas, for all columns or `only` some. Spare ones catch what it would drop."""
        size = max([len(self.names), *(len(row.cells) for row in self.layout.data)]) + 1
        spare = {f" {place}": [""] for place in range(len(self.names), size)}
        names = [*self.names, *spare][: max(map(self.names.index, only)) + 1 if only else None]
        separator = self.layout.separator.replace(" ", r"\s+")
        options |= {"sep": separator, "names": names, "usecols": only, "na_values": gaps | spare}
        with self.opened() as file, warnings.catch_warnings(action="ignore"):
            list(islice(file, self.layout.end))
            frame = pd.read_csv(file, **_OPTIONS, **options)
        return frame.set_axis(frame.index + self.layout.end + 1)

    def _check(self, chosen: list[bool]) -> list[int]:
        """Refuse a `chosen` row of odd length, since it may be shifted. Return the empty ones."""
        layout, size, blank = self.layout, len(self.names), []
        with self.opened() as file:
            rows = split(compress(islice(file, layout.end, None), chosen), layout.separator, True)
            for line in compress(count(layout.end + 1), chosen):
                where = f"{self.source}, row {line}"
                try:
                    row = Row(line, next(rows, []))
                except csv.Error as error:
                    advice = "Look for a quotation mark without its pair."
                    raise TableError(f"{where} cannot be split ({error}). {advice}") from error
                if not (width := row.width):
                    blank.append(line)
                elif width > size or len(row.cells) < layout.fewest:
                    raise TableError(
                        f"{where} has {len(row.cells)} cells, but the header has {size}: "
                        f"{listing(row.cells, 3)}. Remove the row if it is not data; otherwise "
                        "look for a missing separator, or put quotes round a cell that holds one."
                    )
        return blank


def _without_totals(table: Table) -> Table:
    """Drop a last row that begins with a word such as "Total", unless other rows use the word."""
    last = table.frame.iloc[-1].dropna() if len(table) > 1 else {}
    name, cell = next(((name, c) for name, c in last.items() if str(c).strip()), ("", ""))
    if not _TOTALS.fullmatch(fold(str(cell))) or (table.frame[name] == cell).sum() > 1:
        return table
    return table.take(slice(-1)).noting(f"Row {table.lines[-1]} ({cell!r}) was skipped.")
