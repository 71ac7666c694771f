"""A file's columns, and the matching of names as people type them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache, cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from sensoradd._data import Notation
from sensoradd._utils import MAX_CELLS, MAX_ROWS, Ints, brief, listing, nearest

LIMITS = {"bytes": 2_000_000_000, "rows": MAX_ROWS, "columns": 20_000, "cells": MAX_CELLS}
UNSAVED = "=..."
"""Stands for a formula whose value a workbook does not hold."""

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\ufeff"))
_MAYBE_UNTIDY = "[^ -~]|^ | $|  "


class TableError(ValueError):
    """A fault in a user's file, already put in the user's terms."""


@dataclass(frozen=True, eq=False)
class Table:
    """The rows below a header, in the file that messages call `source`.

    The `frame` is indexed by the rows' numbers in the file. A column holds plain numbers with NaN
    for gaps, times that were stored as such, or else text with "" for an empty cell. For the first
    two kinds, `written` fetches the text, so that "007" is not lost. `notes` say what was skipped
    or assumed. The `decimal` mark is None until the user or the first numbers settle it. `codes`
    has the columns in which `--missing` and `--below-limit` apply. `nested` columns were not read.
    """

    source: str
    frame: pd.DataFrame
    written: Callable[[str], pd.Series]
    notes: tuple[str, ...] = ()
    separator: str | None = None
    decimal: str | None = None
    dots: str = "first"
    codes: Mapping[str, Notation] = field(default_factory=dict)
    nested: tuple[str, ...] = ()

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

    def take(self, rows: Any) -> "Table":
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
        first, *others = list(self.columns[self._keys == name_key(name)]) or [None]
        if others:
            matches = listing([first, *others])
            raise TableError(f"In {self.source}, {name!r} could mean {matches}. Spell it exactly.")
        return first

    def find(self, name: str, context: str) -> str:
        """Return the column that `name` means, or raise an error that begins with `context`."""
        return self.get(name) or self.lacks(name, context)

    def family(self, sensor: str) -> list[str]:
        """Return the columns called `<sensor>` or `<sensor>.<feature>`."""
        key = name_key(sensor)
        return [name for name in self.columns if name_key(sensor_of(name, self.dots)) == key]

    def match(self, selector: str) -> list[str]:
        """Return the columns, if any, that one name or pattern means."""
        if column := self.get(selector):
            return [column]
        if "*" not in selector:
            return self.family(selector)
        pattern = fold(selector).replace("[", "[[]").replace("?", "[?]")
        return [name for name in self.columns if fnmatchcase(fold(name), pattern)]

    def select(self, selectors: Iterable[str] | None, context: str) -> list[str]:
        """Return the columns of selectors: columns, sensors, `*` patterns or lists of such."""
        lists = ([text] if self.get(text) else re.split("[,;|]", text) for text in selectors or ())
        parts = (part.strip() for parts in lists for part in parts if part.strip())
        return list(
            dict.fromkeys(n for p in parts for n in self.match(p) or self.lacks(p, context))
        )

    def refuse(self, name: str, wrong: Any, problem: str) -> NoReturn:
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
        if (cells := self.frame[name]).dtype.kind != "O":
            return self.written(name).loc[self.lines]
        if (formulas := cells == UNSAVED).any():
            raise TableError(
                f"{self.source}, row {formulas.idxmax()}, column {name!r} has a formula that has "
                "not been computed. Open the workbook in a spreadsheet, recalculate it and save it."
            )
        return cells

    @cached_property
    def _keys(self) -> pd.Index:
        return self.columns.map(name_key)


def check_limits(source: str, **sizes: int) -> None:
    """Raise if one of the `sizes`, which are named as in `LIMITS`, is over its limit."""
    for unit, size in (sizes | {"cells": sizes.get("rows", 0) * sizes.get("columns", 0)}).items():
        if size > LIMITS[unit]:
            limit = f"the limit of {LIMITS[unit]:,} {unit}"
            raise TableError(f"{source} is over {limit}. Pass fewer rows or columns.")


def column_names(source: str, header: Iterable[str]) -> list[str]:
    """Tidy a header's names. A column without one is called `Unnamed: <position from 0>`."""
    names = [tidy(cell) or f"Unnamed: {i}" for i, cell in enumerate(header)]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise TableError(f"The header of {source} repeats {listing(repeated)}. Rename a column.")
    return names


def tidy(text: str) -> str:
    """Drop the differences that cannot be seen: padding, line breaks, decomposed accents."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return " ".join(text.split())


def fold(text: str) -> str:
    """Tidy the text, and normalise its letter case and character width."""
    return tidy(unicodedata.normalize("NFKC", text)).casefold()


@cache
def name_key(name: str) -> str:
    """Return what is common to the spellings of a name, such as `Keep Cost` and `keep_cost`."""
    return fold(name.replace("_", " ")).removeprefix("'")  # A spreadsheet's mark of text.


def sensor_of(column: str, dots: str) -> str:
    """Return the sensor that a column belongs to by its name. `split_sensors` cuts at the first."""
    cuts = {"first": column.partition(".")[0], "last": column.rpartition(".")[0], "none": column}
    return cuts[dots].strip() or column
