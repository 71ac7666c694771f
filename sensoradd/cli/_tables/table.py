"""A file's columns, found by the names that people type, and read as numbers or as words."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache, partial
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from sensoradd._data import Notation
from sensoradd._utils import MAX_CELLS, MAX_MAGNITUDE, MAX_ROWS, Ints, brief, listing, nearest
from sensoradd.cli._tables import spellings
from sensoradd.cli._tables.spellings import GAPS, NUMBER_GAPS, fold, name_key, parse, tidy

LIMITS = {"bytes": 2_000_000_000, "rows": MAX_ROWS, "columns": 20_000, "cells": MAX_CELLS}
UNSAVED = "=..."
"""Stands for a formula whose value a workbook does not hold."""

_MAYBE_UNTIDY = "[^ -~]|^ | $|  "


class TableError(ValueError):
    """A fault in a user's file, already put in the user's terms."""


@dataclass(frozen=True, eq=False)
class Table:
    """The rows below a header, in the file that messages call `source`.

    The `frame` is indexed by the rows' numbers in the file. A column holds plain numbers with NaN
    for gaps, times that were stored as such, or else text with "" for an empty cell. For the first
    two kinds, `written` fetches the text, so that "007" is not lost. `notes` say what was skipped
    or assumed. The `decimal` mark is None until the user or the first numbers settle it. The
    `notation` has the codes of `--missing` and `--below-limit`. `nested` columns were not read.
    """

    source: str
    frame: pd.DataFrame
    written: Callable[[str], pd.Series]
    notes: tuple[str, ...] = ()
    separator: str | None = None
    decimal: str | None = None
    dots: str = "first"
    notation: Notation = field(default_factory=Notation)
    nested: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def columns(self) -> pd.Index:
        return self.frame.columns

    @property
    def lines(self) -> pd.Index:
        """Where each row stands in the file, as a spreadsheet would number it."""
        return self.frame.index

    def take(self, rows: Any) -> "Table":
        return replace(self, frame=self.frame.iloc[rows])

    def noting(self, note: str) -> "Table":
        return replace(self, notes=(*self.notes, note))

    def without_codes(self) -> "Table":
        """Return the table in which no cell is a code, as for names, times and weights."""
        return replace(self, notation=Notation())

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

    def gaps(self, name: str) -> Any:
        """Mark the rows in which a column has a word for a gap."""
        codes, cells = self.distinct(name)
        return np.array([fold(cell) in NUMBER_GAPS for cell in cells], dtype=bool)[codes]

    def is_code(self, cell: str) -> bool:
        """Tell whether the `notation` explains a folded cell."""
        return self.notation.meaning(cell, partial(parse, decimal=self.decimal)) is not None

    def plain_numbers(self, name: str) -> Any:
        """Return a column's numbers if it holds nothing but plain ones and gaps, or else None."""
        cells = self.frame[name]
        if cells.dtype == "category" and all(map(str.isdecimal, cells.cat.categories)):
            cells = cells.astype(float)
        plain = cells.dtype.kind in "iuf"
        return np.asarray(self.notation.decoded(cells), dtype=float) if plain else None

    def numbers(self, name: str, advice: str) -> Any:
        """Return a column as numbers, with NaN for gaps. Refuse any other cell with `advice`."""
        if (numbers := self.plain_numbers(name)) is None:
            numbers = self._spelled_numbers(name, advice)
        if (huge := np.abs(numbers) > MAX_MAGNITUDE).any():
            problem = f"is infinite or beyond {MAX_MAGNITUDE:g}. Correct or empty it."
            self.refuse(name, huge, problem)
        return numbers

    def categories(self, name: str, exact: bool = False) -> pd.Categorical:
        """Return a column with each word in its commonest spelling, unless `exact`."""
        codes, cells = self.distinct(name)
        keys = cells if exact else [spellings.word_key(cell) for cell in cells]
        usual: dict[str, str] = {}
        for i in np.argsort(-np.bincount(codes), kind="stable"):
            cell = fold(cells[i])  # Among words, "<5" is a category.
            if cell not in GAPS and (spellings.is_below_limit(cell) or not self.is_code(cell)):
                usual.setdefault(keys[i], cells[i])
        return pd.Categorical(list(map(usual.get, keys)))[codes]

    def names(self, name: str, advice: str = "Fill it in, or remove the row.") -> pd.Categorical:
        """Return the categories that say whose each row is, as written. None may be a gap."""
        names = self.without_codes().categories(name, exact=True)
        if names.isna().any():
            self.refuse(name, names.isna(), f"counts as a gap. {advice}")
        return names

    def get(self, name: str) -> str | None:
        """Return the column that `name` means, whatever its case and spacing, if there is one."""
        if tidy(name) in self.columns:
            return tidy(name)
        matches = self.columns[self.columns.map(name_key) == name_key(name)]
        if len(matches) > 1:
            problem = f"{name!r} could mean {listing(matches)}"
            raise TableError(f"In {self.source}, {problem}. Spell it exactly.")
        return next(iter(matches), None)

    def find(self, name: str, context: str) -> str:
        """Return the column that `name` means, or raise an error that begins with `context`."""
        return self.get(name) or self.lacks(name, context)

    def family(self, sensor: str) -> list[str]:
        """Return the columns called `<sensor>` or `<sensor>.<feature>`."""
        sensors = (spellings.sensor_of(name, self.dots) for name in self.columns)
        return list(self.columns[[name_key(each) == name_key(sensor) for each in sensors]])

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

    def _spelled_numbers(self, name: str, advice: str) -> Any:
        codes, cells = self.distinct(name)
        cells = list(map(fold, cells))
        mark = self.decimal or spellings.decimal_mark(cells)
        if mark is None and (self.separator == ";" or any("," in cell for cell in cells)):
            unclear = np.array([bool(spellings.AMBIGUOUS.fullmatch(cell)) for cell in cells])
            if unclear.any():
                problem = "could have a decimal mark or a thousands mark. Give the decimal mark:"
                self.refuse(name, unclear[codes], f"{problem} --decimal . or --decimal ,")
        number = partial(parse, decimal=mark)

        def value(cell: str) -> float | None:
            meaning = np.nan if cell in NUMBER_GAPS else self.notation.meaning(cell, number)
            return spellings.TRUTHS.get(cell, number(cell)) if meaning is None else meaning

        values = list(map(value, cells))
        if None in values:
            self._refuse_strays(name, np.array([each is None for each in values])[codes], advice)
        return np.array(values, dtype=float)[codes]

    def _refuse_strays(self, name: str, wrong: Any, advice: str) -> NoReturn:
        """Refuse a column's `wrong` cells, and name the table's others, to be corrected at once."""
        first, strays = self.text(name)[wrong].iloc[0], list[tuple[str, str]]()
        for other in self.frame.select_dtypes(exclude="number"):
            cells = self.distinct(other)[1]
            words = [c for c in cells if fold(c) not in NUMBER_GAPS and parse(fold(c)) is None]
            if other == name or 2 * len(words) < len(cells):
                strays += [(other, cell) for cell in words if not self.is_code(fold(cell))]
        if spellings.is_below_limit(fold(first)):
            names = dict.fromkeys(n for n, cell in strays if spellings.is_below_limit(fold(cell)))
            problem = f"is below a limit of detection. Such cells are in {listing(names, 20)}."
            advice = "Say what they count as: --below-limit half, zero, limit or missing."
            self.refuse(name, wrong, f"{problem} {advice}")
        others = listing(dict.fromkeys(cell for _, cell in strays if cell != first))
        also = others and f" Also among numbers: {others}."
        self.refuse(name, wrong, f"is not a number. {advice}{also}")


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
