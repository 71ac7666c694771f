"""Tells, from a file's first lines, how cells are separated and where the data begins.

Rows of data have numbers in the same columns as each other. What has words there instead is the
header, or a title or a row of units beside it.
"""

import csv
from collections.abc import Collection, Iterable, Sequence
from itertools import dropwhile, pairwise, zip_longest
from statistics import mode
from typing import Any, NamedTuple

from sensoradd._utils import listing
from sensoradd.cli._tables.cells import NUMBER_GAPS, TRUTHS, is_below_limit, parse
from sensoradd.cli._tables.table import fold, name_key, tidy
from sensoradd.cli._tables.times import CLOCK, MOMENT, TIME_NAMES

HEAD_ROWS = 100
"""So many first lines are looked at. The data must begin in their first half."""
_JUDGED_COLUMNS = 200
"""So many first columns are enough to tell numbers from words."""
_MOST_DESCRIPTIONS = 3
"""More rows of words below the header are data, such as from a sensor that was off at first."""


class Row(NamedTuple):
    """A row's cells, and the number of its last line in the file."""

    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """The number of cells up to the last that is filled."""
        return next((i + 1 for i in reversed(range(len(self.cells))) if tidy(self.cells[i])), 0)

    @property
    def folded(self) -> list[str]:
        """The first cells, with every gap empty."""
        cells = map(fold, self.cells[:_JUDGED_COLUMNS])
        return ["" if cell in NUMBER_GAPS else cell for cell in cells]


class Head(NamedTuple):
    """The first rows that are not empty, and the one of column `names`, if a name was `found`."""

    separator: str
    rows: list[Row]
    names: Row
    found: bool


class Layout(NamedTuple):
    """The columns' `names`, of which a row fills the `fewest`, and the `data` below line `end`."""

    names: list[str]
    fewest: int
    end: int
    data: list[Row]
    notes: list[str]


def split(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    """Return a reader of the lines' cells. A space as the `separator` stands for any blanks."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def find_head(lines: list[str], wanted: Collection[str], separators: str = ",;\t| ") -> Head:
    """Split by the mark that reveals a `wanted` name, and cuts the most rows to the same length."""

    def rating(head: Head) -> tuple[int, ...]:
        length, lengths = len(head.names.cells), [len(row.cells) for row in head.rows]
        alike = sum(abs(other - length) <= 1 < other for other in lengths)
        spaced = head.separator == " "  # Spaces also lie within cells, so they come last.
        if spaced and 2 * alike <= len(lengths):
            return (False, False)
        return head.found, length > 1, not spaced, lengths.count(length), length

    keys = set(map(name_key, wanted))
    return max((_head(lines, separator, keys) for separator in separators), key=rating)


def _head(lines: list[str], separator: str, keys: set[str]) -> Head:
    reader = split(lines, separator)
    try:
        rows = [Row(reader.line_num, cells) for cells in reader if "".join(cells).strip()]
    except csv.Error:  # Under the wrong mark, a wide row is one cell that is too long.
        rows = []
    if not rows:
        return Head(separator, [], Row(0, []), False)
    data = rows[len(rows) // 2 :]
    numeric = _numeric_columns(row.folded for row in data)
    length, filled = mode(len(row.cells) for row in data), mode(len(_keys(row)) for row in data)

    def rating(row: Row) -> tuple[bool, ...]:
        """A header is about as wide as the data, with a word of its own above each number."""
        names, cells = _keys(row), row.folded
        above = {cells[place] for place in numeric if place < len(cells)} - {""}
        heads = len(above) == len(numeric) and not any(map(_is_value, above))
        wide = 2 * len(names) > filled
        return wide and bool(names & keys), wide, heads, abs(len(row.cells) - length) <= 1

    names = max(rows[: HEAD_ROWS // 2], key=rating)
    return Head(separator, rows, names, rating(names)[0])


def find_layout(head: Head, codes: Collection[float | str], aligned: bool) -> Layout:
    """Return the layout under a header. Unless `aligned`, all rows may be one cell off."""
    below = [row for row in head.rows if row.line > head.names.line]
    starts = range(min(len(below), _MOST_DESCRIPTIONS + 1))
    start = next((i for i in starts if not _describes_columns(below[i:], codes)), 0)
    notes = [f"The header is row {head.names.line}; what is above it was skipped."]
    notes = notes if head.names.line > head.rows[0].line else []
    for line, cells in below[:start]:
        notes.append(
            f"Row {line} was skipped, as units or the like: {listing(filter(None, cells))}."
        )
    end, data = [head.names, *below][start].line, below[start:]
    names = head.names.cells[: head.names.width]
    lengths, fewest = {len(row.cells) for row in data}, 0 if aligned else len(names)
    if not aligned and lengths == {len(head.names.cells) + 1} and _has_row_names(names, data):
        notes.append("Each row has a cell more than the header; the first was taken as its name.")
        names, fewest = ["", *names], fewest + 1
    elif not aligned and lengths == {len(names) - 1} and len(names) > 2:
        fewest -= 1
        if tidy(names[0]) in {"", "#", "%", "//"}:  # The header is written as a comment.
            names = names[1:]
        else:
            notes.append(f"Each row has a cell less than the header; {names[-1]!r} was left empty.")
    return Layout(names, fewest, end, data, notes)


def numbered_layout(head: Head) -> Layout:
    """Return the layout of a file without a header, whose columns are `c1`, `c2` and so on."""
    size = max(row.width for row in head.rows)
    data = list(dropwhile(lambda row: 2 * len(row.cells) <= size, head.rows))
    end = data[0].line - 1
    notes = [f"The data begins in row {end + 1}; what is above it was skipped."] if end else []
    return Layout([f"c{i + 1}" for i in range(size)], size, end, data, notes)


def _has_row_names(names: list[str], data: list[Row]) -> bool:
    """Tell whether each row's extra cell is its name, as R writes it, and shifts no other.

    It may instead be the first half of a number with a decimal comma, or of a date and its time.
    """
    if max(row.width for row in data) <= len(names):
        return False
    first, second = ([fold(row.cells[place]) for row in data] for place in (0, 1))
    if name_key(names[0]) in TIME_NAMES and not MOMENT.fullmatch(second[0]):
        return False
    if all(cell.isdecimal() for cell in first):
        rising = all(int(a) < int(b) for a, b in pairwise(first))
        return rising and (len(first) > 2 or int(first[0]) <= 1)
    worded = parse(first[0]) is None and not CLOCK.fullmatch(second[0])
    return worded and len(set(first)) == len(first)


def _keys(row: Row) -> set[str]:
    return set(map(name_key, row.cells)) - {""}


def _is_value(cell: str) -> bool:
    """Tell whether a folded cell is a number, a truth or a time, and so no name."""
    return bool(
        parse(cell) is not None or cell in TRUTHS or MOMENT.fullmatch(cell) or is_below_limit(cell)
    )


def _numeric_columns(rows: Iterable[Sequence[str]]) -> list[int]:
    """Return the places of the columns that hold more values than words."""
    columns = zip_longest(*rows, fillvalue="")
    leads = (sum(1 if _is_value(cell) else -1 for cell in cells if cell) for cells in columns)
    return [place for place, lead in enumerate(leads) if lead > 0]


def _describes_columns(rows: Sequence[Row], codes: Collection[float | str]) -> bool:
    """Tell whether the first row has no value and no cell of the data, and yet lacks something.

    It must have words above numbers, or else lack the time that rows of data have.
    """
    cells = dict(enumerate(rows[0].folded))
    if any(_is_value(cell) or cell in codes for cell in cells.values() if cell):
        return False
    data = [row.folded for row in rows[1:] if any(map(_is_value, row.folded))]
    if any(cell and cell == cells.get(i) for other in data for i, cell in enumerate(other)):
        return False
    numeric = _numeric_columns(data)
    timed = any(data[0][i:] and MOMENT.fullmatch(data[0][i]) for i in numeric)
    return timed or any(map(cells.get, numeric))
