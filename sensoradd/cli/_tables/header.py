"""Tells, from a file's first lines, how cells are separated and where the data begins.

Rows of data have numbers in the same columns as each other. What has words there instead is the
header, or a title or a row of units beside it.
"""

import csv
from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import dropwhile, pairwise, zip_longest
from statistics import mode
from typing import Any, NamedTuple

from sensoradd._utils import listing
from sensoradd.cli._tables.spellings import NUMBER_GAPS, TRUTHS, is_below_limit, parse
from sensoradd.cli._tables.table import LIMITS, fold, name_key, tidy
from sensoradd.cli._tables.times import CLOCK, MOMENT, TIME_NAMES

HEAD_ROWS = 100
"""So many first lines are looked at. The data must begin in their first half."""
_JUDGED_COLUMNS = 200
"""So many first columns are enough to tell numbers from words."""
_MOST_DESCRIPTIONS = 3
"""More rows of words below the header are data, such as from a sensor that was off at first."""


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


def split(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    """Return a reader of the lines' cells. A space as the `separator` stands for any blanks."""
    csv.field_size_limit(LIMITS["bytes"])
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def find_header(
    lines: list[str], wanted: Collection[str], separator: str
) -> tuple[tuple[int, ...], str, list[Row], Row]:
    """Return how well a separator does, itself, the rows that are not empty, and the header.

    The best reveals a `wanted` name, and cuts the most rows to the header's length.
    """
    reader, keys = split(lines, separator), set(map(name_key, wanted))
    rows = [Row(reader.line_num, cells) for cells in reader if tidy("".join(cells))]
    if not rows:
        return (), separator, [], Row(0, [])
    data = rows[len(rows) // 2 :]
    numeric, length = _numeric_columns(data), mode(len(row.cells) for row in data)
    filled = mode(len(set(row.folded) - {""}) for row in data)

    def rating(row: Row) -> tuple[bool, ...]:
        """A header is about as wide as the data, with a word of its own above each number."""
        names = set(map(name_key, row.cells)) - {""}
        above = {cell for place, cell in enumerate(row.folded) if cell and place in numeric}
        wide, heads = 2 * len(names) > filled, sum(not _is_value(c) for c in above) == len(numeric)
        found = 2 * len(names) >= filled and bool(names & keys)
        return found, wide, heads, abs(len(row.cells) - length) <= 1

    header = max(rows[: HEAD_ROWS // 2], key=rating)
    size, lengths = len(header.cells), [len(row.cells) for row in rows]
    rank = rating(header)[0], size > 1, separator != " ", lengths.count(size), size
    uneven = 2 * sum(abs(other - size) <= 1 < other for other in lengths) <= len(rows)
    return () if separator == " " and uneven else rank, separator, rows, header


def named_layout(
    separator: str, rows: list[Row], header: Row, codes: Collection[Any], aligned: bool
) -> TextLayout:
    """Return the layout under a header. Unless `aligned`, all rows may be one cell off."""
    below = [row for row in rows if row.line > header.line]
    starts = range(min(len(below), _MOST_DESCRIPTIONS + 1))
    start = next((i for i in starts if not _describes_columns(below[i:], codes)), 0)
    notes = [f"The header is row {header.line}; what is above it was skipped."]
    notes = notes if header is not rows[0] else []
    for row in below[:start]:
        notes.append(f"Row {row.line} was skipped, as units or the like: {listing(row.cells)}.")
    end, data = [header, *below][start].line, below[start:]
    even = (row.width for row in [header, *data] if len(row.cells) == len(header.cells))
    names = header.cells[: max(even)]  # A column of remarks may have no name.
    fewest, lengths = (0, set()) if aligned else (header.width, {len(row.cells) for row in data})
    if lengths == {len(header.cells) + 1} and _has_row_names(names, data):
        notes.append("Each row has a cell more than the header; the first was taken as its name.")
        names, fewest = ["", *names], fewest + 1
    elif lengths == {len(names) - 1} and len(names) > 2:
        fewest -= 1
        if tidy(names[0]) in {"", "#", "%", "//"}:  # The header is written as a comment.
            names = names[1:]
        else:
            notes.append(f"Each row has a cell less than the header; {names[-1]!r} was left empty.")
    return TextLayout(separator, names, fewest, end, data, tuple(notes))


def numbered_layout(separator: str, rows: list[Row]) -> TextLayout:
    """Return the layout of a file without a header, whose columns are `c1`, `c2` and so on."""
    size = max(row.width for row in rows)
    data = list(dropwhile(lambda row: 2 * len(row.cells) <= size, rows))
    end = data[0].line - 1
    notes = (f"The data begins in row {end + 1}; what is above it was skipped.",) if end else ()
    return TextLayout(separator, [f"c{i + 1}" for i in range(size)], size, end, data, notes)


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
    number = parse(cell) is not None or is_below_limit(cell)
    return number or cell in TRUTHS or bool(MOMENT.fullmatch(cell))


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
