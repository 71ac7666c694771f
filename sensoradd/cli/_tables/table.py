"""A file's columns, and the matching of names as people type them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache, cached_property
from itertools import groupby
from typing import NoReturn

import numpy as np
import pandas as pd

from sensoradd._data import Notation
from sensoradd._utils import MAX_CELLS, MAX_ROWS, Bools, Ints, brief, listing, nearest

LIMITS = {"bytes": 2_000_000_000, "rows": MAX_ROWS, "columns": 20_000, "cells": MAX_CELLS}
DOTS = ("first", "last", "none")

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\ufeff"))
_MAYBE_UNTIDY = "[^ -~]|^ | $|  "


class TableError(ValueError):
    """A fault in a user's file, already put in the user's terms."""


@dataclass(frozen=True, eq=False)
class Table:
    """The rows below a header.

    Attributes
    ----------
    source
        What messages call the file.
    frame
        The columns, indexed by the rows' numbers in the file. Each holds plain numbers with NaN for
        gaps, or times if the file stores them as such, or else text, perhaps as categories,
        with "" for an empty cell.
    written
        Fetches all the text of a column that `frame` does not hold as text, so that "007" stays so.
    notes
        What was skipped or assumed on the way here.
    decimal
        The decimal mark, if the user or the file's first numbers have settled it.
    dots
        At which of its dots a column's name is cut to give its sensor.
    codes
        The notation of each column in which `--missing` and `--below-limit` apply.
    """

    source: str
    frame: pd.DataFrame
    written: Callable[[str], pd.Series]
    notes: tuple[str, ...] = ()
    separator: str | None = None
    decimal: str | None = None
    dots: str = "first"
    codes: Mapping[str, Notation] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def columns(self) -> pd.Index:
        """The columns' names."""
        return self.frame.columns

    @property
    def lines(self) -> pd.Index:
        """Where each row stands in the file, as a spreadsheet would number it."""
        return self.frame.index

    def take(self, rows: Ints | Bools | slice) -> "Table":
        """Return the table of `rows`."""
        return replace(self, frame=self.frame.iloc[rows])

    def noting(self, note: str) -> "Table":
        """Return the table with one more note."""
        return replace(self, notes=(*self.notes, note))

    def decoding(self, names: Iterable[str], notation: Notation) -> "Table":
        """Return the table in which these columns are read by the `notation`."""
        return replace(self, codes={} if notation == Notation() else dict.fromkeys(names, notation))

    def text(self, name: str) -> pd.Series:
        """Return a column as the file spells it, but tidy."""
        cells = self._cells(name).astype("str")
        untidy = cells.str.contains(_MAYBE_UNTIDY)
        return cells.mask(untidy, cells[untidy].map(cache(tidy))) if untidy.any() else cells

    def distinct(self, name: str) -> tuple[Ints, list[str]]:
        """Factorise a column's `text` into a code for each row, and the distinct cells."""
        codes, cells = pd.factorize(self._cells(name))
        cells = cells.astype("str")
        if cells.str.contains(_MAYBE_UNTIDY).any():
            merged, cells = pd.factorize(cells.map(tidy))
            codes = merged[codes]
        return codes, cells.tolist()

    def get(self, name: str) -> str | None:
        """Return the column that `name` means, whatever its case and spacing, if there is one."""
        if tidy(name) in self.columns:
            return tidy(name)
        matches = self._by_key.get(name_key(name), [])
        if len(matches) > 1:
            raise TableError(
                f"In {self.source}, {name!r} could mean any of {listing(matches)}. Spell it "
                "exactly, or rename one."
            )
        return matches[0] if matches else None

    def find(self, name: str, context: str) -> str:
        """Return the column that `name` means, or raise an error that begins with `context`."""
        return self.get(name) or self.lacks(name, context)

    def family(self, sensor: str) -> list[str]:
        """Return the columns called `<sensor>` or `<sensor>.<feature>`."""
        return self._by_sensor.get(name_key(sensor), [])

    def match(self, selector: str) -> list[str]:
        """Return the columns, if any, that one name or pattern means."""
        if column := self.get(selector):
            return [column]
        if "*" not in selector:
            return self.family(selector)
        pattern = fold(selector).replace("[", "[[]").replace("?", "[?]")
        return [name for name in self.columns if fnmatchcase(fold(name), pattern)]

    def select(self, selector: str, context: str) -> list[str]:
        """Return the columns of a selector: a column, a sensor, a `*` pattern or a list of such."""
        if found := self.match(selector):
            return found
        parts = [part for part in re.split(r"[,;|]", selector) if part.strip()]
        if parts == [selector] and all(map(self.match, selector.split())):
            parts = selector.split()
        matches = [self.match(part) or self.lacks(part.strip(), context) for part in parts or [""]]
        return list(dict.fromkeys(name for names in matches for name in names))

    def refuse(self, name: str, wrong: Bools | pd.Series, problem: str) -> NoReturn:
        """Raise an error that shows the first of a column's `wrong` cells."""
        first, *others = np.flatnonzero(wrong)
        cell, more = self.text(name).iloc[first], f" and {len(others):,} more" if others else ""
        raise TableError(
            f"{self.source}, row {self.lines[first]}{more}, column {name!r}: "
            f"{brief(cell) if cell else 'an empty cell'} {problem}"
        )

    def lacks(self, name: str, context: str) -> NoReturn:
        """Raise an error about an absent column, with the nearest name."""
        hint = nearest(name, list(self.columns)) or f" It has {listing(self.columns, 12)}."
        if len(self.columns) == 1 and self.separator:
            hint += " Separate the cells by commas, semicolons, tabs or bars."
        if self.columns.str.fullmatch(r"[-+.,\d]+").mean() > 0.5:
            hint += " If the file has no header, pass --no-header: its columns are then c1, c2..."
        raise TableError(f"{context}: {self.source} has no column {name!r}.{hint}")

    def _cells(self, name: str) -> pd.Series:
        cells = self.frame[name]
        return cells if cells.dtype.kind == "O" else self.written(name).loc[self.lines]

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        return _index(self.columns, name_key)

    @cached_property
    def _by_sensor(self) -> dict[str, list[str]]:
        return _index(self.columns, lambda name: name_key(sensor_of(name, self.dots)))


def check_size(source: str, **sizes: int) -> None:
    """Raise if one of the `sizes`, which are named as in `LIMITS`, is over its limit."""
    for unit, size in (sizes | {"cells": sizes.get("rows", 0) * sizes.get("columns", 0)}).items():
        if size > LIMITS[unit]:
            raise TableError(
                f"{source} is over the limit of {LIMITS[unit]:,} {unit}. Pass a sample of its "
                "rows, or fewer columns."
            )


def column_names(source: str, header: Iterable[str]) -> list[str]:
    """Tidy a header's names. A column without one is called `Unnamed: <position from 0>`."""
    names = [tidy(cell) or f"Unnamed: {i}" for i, cell in enumerate(header)]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise TableError(
            f"The header of {source} repeats {listing(repeated)}. Give each column a name of its "
            "own, in one row above the data."
        )
    return names


def tidy(text: str) -> str:
    """Drop the differences that cannot be seen: padding, line breaks, decomposed accents."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return " ".join(text.split())


def fold(text: str) -> str:
    """Tidy the text, and normalise its letter case and character width."""
    return tidy(unicodedata.normalize("NFKC", text)).casefold()


def name_key(name: str) -> str:
    """Return what is common to the spellings of a name, such as `Keep Cost` and `keep_cost`."""
    return fold(name.replace("_", " ")).removeprefix("'")  # A spreadsheet's mark of text.


def sensor_of(column: str, dots: str) -> str:
    """Return the sensor that a column belongs to by its name. `split_sensors` cuts at the first."""
    cuts = {"first": column.partition(".")[0], "last": column.rpartition(".")[0], "none": column}
    return cuts[dots].strip() or column


def _index(names: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    return {shared: list(alike) for shared, alike in groupby(sorted(names, key=key), key)}
