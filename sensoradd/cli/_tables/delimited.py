"""Delimited text: where its data begins, one call of pandas, and a check of what pandas lets pass.

Rows of data have numbers in the same columns as each other. What has words there instead is the
header, or a title or a row of units beside it.
"""

import csv
import re
import warnings
from collections.abc import Callable, Collection, Iterable
from functools import cache, cached_property, partial
from inspect import signature
from itertools import compress, count, dropwhile, islice, pairwise, zip_longest
from statistics import mode
from typing import IO, Any, NamedTuple

import pandas as pd
from pandas.api.types import is_string_dtype

from sensoradd._utils import listing
from sensoradd.cli._tables import spellings
from sensoradd.cli._tables.columns import is_id_or_group_name
from sensoradd.cli._tables.spellings import NUMBER_GAPS, TRUTHS, fold, name_key, parse, tidy
from sensoradd.cli._tables.table import LIMITS, Table, TableError
from sensoradd.cli._tables.times import CLOCK, MOMENT, TIME_NAMES

HEAD_ROWS = 100
"""So many first lines usually have the header in their first half, and data in the second."""
_MORE_ROWS, _MORE_CHARACTERS = 1000, 100_000
"""If they have no clear header, the title may be long, so up to this much more is looked at."""
_JUDGED_COLUMNS = 200
"""So many first columns are enough to tell numbers from words."""
_MOST_DESCRIPTIONS = 3
"""More rows of words below the header are data, such as from a sensor that was off at first."""

_TOTALS = re.compile(r"(grand )?(totals?|sum|average|mean):?")
_OPTIONS: dict[str, Any] = {"header": None, "index_col": False, "keep_default_na": False}
_OPTIONS |= {"skipinitialspace": True, "skip_blank_lines": False}
if "float_precision" in signature(pd.read_csv).parameters:  # Older pandas rounds well on request.
    _OPTIONS["float_precision"] = "round_trip"


class Row:
    """A row's `line` and `cells`, and its `width` up to the last that is filled."""

    def __init__(self, line: int, cells: list[str]) -> None:
        self.line, self.cells, self.width = line, cells, len(cells)
        while self.width and not tidy(cells[self.width - 1]):
            self.width -= 1

    @cached_property
    def folded(self) -> list[str]:
        """The first cells, with every gap empty."""
        return ["" if c in NUMBER_GAPS else c for c in map(fold, self.cells[:_JUDGED_COLUMNS])]


class TextLayout(NamedTuple):
    """The `names`, of which a row fills the `fewest`, and the first `data` below the line `end`."""

    separator: str
    names: list[str]
    fewest: int
    end: int
    data: list[Row]
    notes: tuple[str, ...]


class Head(NamedTuple):
    """A file's first `rows` that are not empty, as one `separator` cuts them, and their `header`.

    `signs` say which marks of a header it has. The first is that it has a wanted name.
    """

    separator: str
    rows: list[Row]
    header: Row
    signs: tuple[bool, ...]

    @classmethod
    def of(cls, lines: list[str], keys: set[str], separator: str, reach: int) -> "Head":
        """Choose the header from the first `reach` rows. `keys` are those of the wanted names."""
        reader = _split(lines, separator)
        rows = [Row(reader.line_num, cells) for cells in reader if tidy("".join(cells))]
        if not rows:
            return cls(separator, [], Row(0, []), (False,))
        data = rows[len(rows) // 2 :][-HEAD_ROWS // 2 :]
        numeric, length = _numeric_columns(data), mode(len(row.cells) for row in data)
        filled = mode(len(set(row.folded) - {""}) for row in data)

        def signs(row: Row) -> tuple[bool, ...]:
            """A header is about as wide as the data, with a word of its own above each number."""
            names = set(map(name_key, row.cells)) - {""}
            above = {cell for place, cell in enumerate(row.folded) if cell and place in numeric}
            heads = sum(not _is_value(cell) for cell in above) == len(numeric) > 0
            found = 2 * len(names) >= filled and bool(names & keys)
            return found, 2 * len(names) > filled, heads, abs(len(row.cells) - length) <= 1

        header, used = max(rows[:reach], key=signs), _filled_columns(data)
        if (best := signs(header))[2]:  # Of two such rows of words, take one that names them all.
            rivals = (row for row in rows[:reach] if signs(row) == best)
            header = next((row for row in rivals if used <= _filled_columns([row])), header)
        return cls(separator, rows, header, best)

    def rank(self) -> tuple[int, ...]:
        """The best separator reveals a wanted name, and cuts most rows to the header's length."""
        size = len(self.header.cells)
        lengths = [len(row.cells) for row in self.rows if row.line >= self.header.line]
        even = 2 * sum(abs(other - size) <= 1 < other for other in lengths) > len(lengths)
        if self.separator == " " and not even:
            return ()
        return self.signs[0], size > 1, self.separator != " ", lengths.count(size), size

    def named(self, source: str, codes: Collection[Any], aligned: bool) -> TextLayout:
        """Return the layout under the header. Unless `aligned`, all rows may be one cell off."""
        header, notes = self.header, []
        if above := self.rows[: self.rows.index(header)]:
            notes.append(f"The header is row {header.line}; what is above it was skipped.")
        below = [row for row in self.rows if row.line > header.line][:HEAD_ROWS]
        starts = range(min(len(below), _MOST_DESCRIPTIONS + 1))
        start = next((i for i in starts if not _describes_columns(below[i:], codes)), 0)
        for row in below[:start]:
            notes.append(f"Row {row.line} was skipped, as units or the like: {listing(row.cells)}.")
        end, data = [header, *below][start].line, below[start:]
        even = (row.width for row in [header, *data] if len(row.cells) == len(header.cells))
        names = header.cells[: max(even)]  # A column of remarks may have no name.
        nameless = {place for place, name in enumerate(names) if not tidy(name)}
        nameless.intersection_update(*(_filled_columns([row]) for row in data))  # Not remarks.
        for row in [*above[-1:], *below[:start]]:
            if lost := nameless & _filled_columns([row]):
                raise TableError(
                    f"{source}: row {header.line} seems to be the header, but only row {row.line} "
                    f"names the column {row.cells[min(lost)]!r}. Put all the names in one row."
                )
        fewest, lengths = (0, set()) if aligned else (header.width, {len(r.cells) for r in data})
        if lengths == {len(header.cells) + 1} and _has_row_names(names, data):
            names, fewest = ["", *names], fewest + 1
            note = "Each row has a cell more than the header; the first was taken as its name."
            notes.append(note)
        elif lengths == {len(names) - 1} and len(names) > 2:
            fewest -= 1
            if tidy(names[0]) in {"", "#", "%", "//"}:  # The header is written as a comment.
                names = names[1:]
            else:
                note = f"Each row has a cell less than the header; {names[-1]!r} was left empty."
                notes.append(note)
        return TextLayout(self.separator, names, fewest, end, data, tuple(notes))

    def numbered(self) -> TextLayout:
        """Return the layout of a file without a header, whose columns are `c1`, `c2` and so on."""
        size = max(row.width for row in self.rows)
        data = list(dropwhile(lambda row: 2 * len(row.cells) <= size, self.rows))
        end, names = data[0].line - 1, [f"c{i + 1}" for i in range(size)]
        notes = (f"The data begins in row {end + 1}; what is above it was skipped.",) if end else ()
        return TextLayout(self.separator, names, size, end, data, notes)


def read_head(file: IO[str], wanted: Collection[str], separators: str) -> Head:
    """Find the separator and the header, which has a `wanted` name if any row does."""
    keys, lines = set(map(name_key, wanted)), list(islice(file, HEAD_ROWS))

    def best(reach: int) -> Head:
        return max((Head.of(lines, keys, mark, reach) for mark in separators), key=Head.rank)

    if all((head := best(HEAD_ROWS // 2)).signs):
        return head
    lines += file.readlines(_MORE_CHARACTERS)[:_MORE_ROWS]
    lower = best(len(lines))
    is_clear = lower.signs >= head.signs and not any(map(_is_value, lower.header.folded))
    return lower if is_clear else head


def _split(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    """Return a reader of the lines' cells. A space as the `separator` stands for any blanks."""
    csv.field_size_limit(LIMITS["bytes"])
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _has_row_names(names: list[str], data: list[Row]) -> bool:
    """Tell R's row names from half a number with a decimal comma, or a date before its time."""
    first, second = [row.folded[0] for row in data], data[0].folded[1]
    shifted = name_key(names[0]) in TIME_NAMES and not MOMENT.fullmatch(second)
    if shifted or CLOCK.fullmatch(second) or max(row.width for row in data) <= len(names):
        return False
    if all(map(str.isdecimal, first)):
        rising = all(a < b for a, b in pairwise(map(int, first)))
        return rising and (len(first) > 2 or int(first[0]) <= 1)
    return parse(first[0]) is None and len(set(first)) == len(first)


def _is_value(cell: str) -> bool:
    """Tell whether a folded cell is a number, a truth or a time, and so no name."""
    number = parse(cell) is not None or spellings.is_below_limit(cell)
    return number or cell in TRUTHS or bool(MOMENT.fullmatch(cell))


def _filled_columns(rows: list[Row]) -> set[int]:
    """Return the places of the filled columns, but not the first, since row names have no title."""
    return {place for row in rows for place, cell in enumerate(row.folded) if cell and place}


def _numeric_columns(rows: list[Row]) -> set[int]:
    """Return the places of the columns that hold more values than words."""
    columns = zip_longest(*(row.folded for row in rows), fillvalue="")
    leads = (sum(1 if _is_value(cell) else -1 for cell in cells if cell) for cells in columns)
    return {place for place, lead in enumerate(leads) if lead > 0}


def _describes_columns(rows: list[Row], codes: Collection[Any]) -> bool:
    """Tell whether the first row has no value and no cell of the data, and yet lacks something.

    It must have words above numbers, or else lack the time that rows of data have.
    """
    cells = {place: cell for place, cell in enumerate(rows[0].folded) if cell}
    if any(_is_value(cell) or cell in codes for cell in cells.values()):
        return False
    data = [row for row in rows[1:] if any(map(_is_value, row.folded))]
    if not data or any(cells.items() & enumerate(row.folded) for row in data):
        return False
    return any(map(MOMENT.fullmatch, data[0].folded)) or bool(_numeric_columns(data) & set(cells))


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
        decimal = decimal or spellings.decimal_mark(
            {cell for row in layout.data for cell in row.folded}
        )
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
            if shown := spellings.decimal_mark(map(fold, map(str, set(late)))):
                return self.table(shown, missing, text)  # The mark holds for every column.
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
            rows = _split(compress(islice(file, layout.end, None), chosen), layout.separator, True)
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
                    may_begin = width > size and line > HEAD_ROWS // 2
                    title = " If all above it is a title, remove that." if may_begin else ""
                    raise TableError(
                        f"{where} has {len(row.cells)} cells, but the header has {size}: "
                        f"{listing(row.cells, 3)}. Remove the row if it is not data; otherwise "
                        "look for a missing separator, or put quotes round a cell that holds one."
                        f"{title}"
                    )
        return blank


def _without_totals(table: Table) -> Table:
    """Drop a last row that begins with a word such as "Total", unless other rows use the word."""
    last = table.frame.iloc[-1].dropna() if len(table) > 1 else {}
    name, cell = next(((name, c) for name, c in last.items() if str(c).strip()), ("", ""))
    if not _TOTALS.fullmatch(fold(str(cell))) or (table.frame[name] == cell).sum() > 1:
        return table
    return table.take(slice(-1)).noting(f"Row {table.lines[-1]} ({cell!r}) was skipped.")
