"""Cells as numbers with either decimal mark, as categories however spelled, or as names."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import Any, NoReturn, TypeAlias

import numpy as np
import pandas as pd

from sensoradd._data import BELOW_LIMIT, Notation
from sensoradd._utils import MAX_MAGNITUDE, Bools, Floats, listing
from sensoradd.cli._tables.table import Table, fold

Column: TypeAlias = np.ndarray[Any, Any]
"""Numbers with NaN for gaps, or words with None."""

GAPS = {"", "?", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat", "null", "\\n"}
GAPS |= {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"}
GAPS |= {"#field!", "#blocked!", "#connect!", "#busy!", "#unknown!", "#getting_data", "#error!"}
GAPS |= {f"err:{code}" for code in range(500, 550)}
NUMBER_GAPS = GAPS | {"none", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}
"""Among words, the added ones could be categories."""
TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
CLEAR_MAJORITY = 0.9
"""The share of cells that settles a question about them all. The rest may be typing errors."""
AMBIGUOUS = re.compile(r"[-+\N{MINUS SIGN}]?[1-9]\d{0,2}[.,]\d{3}")

_NUMBER_FORMS = {
    mark: re.compile(
        rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:e[+-]?\d+)?|[+-]?inf(?:inity)?"
    )
    for mark, other in (".,", ",.")
}
_AS_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}


def parse(cell: str, decimal: str | None = None) -> float | None:
    """Return the number in a folded cell, if any. `decimal` settles one such as "1,234"."""
    cell = cell.replace("\N{MINUS SIGN}", "-")
    for mark in ",." if decimal == "," else ".,":
        if _NUMBER_FORMS[mark].fullmatch(cell):
            return float(cell.translate(_AS_PYTHON[mark]))
    return None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the mark of a clear majority of the folded numbers that can be read only one way."""
    fits = ([mark for mark, form in _NUMBER_FORMS.items() if form.fullmatch(c)] for c in cells)
    votes = Counter(marks[0] for marks in fits if len(marks) == 1)
    return next((mark for mark in votes if votes[mark] >= CLEAR_MAJORITY * votes.total()), None)


def word_key(cell: str) -> str:
    """Return what is common to a word's spellings: `Open` and `open.`, or `yes` and `1.0`."""
    word = fold(cell).removeprefix("'")  # A spreadsheet's mark of text.
    word = word.removesuffix(".") or word
    if word.isdecimal():  # Long serial numbers would collide as floats.
        return word.lstrip("0") or "0"
    number = TRUTHS.get(word, parse(word))
    return word if number is None else str(number).removesuffix(".0")


def are_gaps(table: Table, name: str) -> Bools:
    """Mark the rows in which a column has a word for a gap."""
    codes, cells = table.distinct(name)
    return np.array([fold(cell) in NUMBER_GAPS for cell in cells], dtype=bool)[codes]


def plain_numbers(table: Table, name: str) -> Floats | None:
    """Return a column's numbers, if it holds nothing but plain ones and gaps."""
    cells, notation = table.frame[name], table.codes.get(name, Notation())
    if cells.dtype == "category" and all(map(str.isdecimal, cells.cat.categories)):
        cells = cells.astype(float)
    return np.asarray(notation.decoded(cells), dtype=float) if cells.dtype.kind in "iuf" else None


def read_numbers(table: Table, name: str, advice: str) -> Floats:
    """Return a column as numbers, with NaN for gaps. Any other cell is refused with `advice`."""
    if (numbers := plain_numbers(table, name)) is None:
        numbers = _spelled_numbers(table, name, advice)
    if (huge := np.abs(numbers) > MAX_MAGNITUDE).any():
        table.refuse(name, huge, f"is infinite or beyond {MAX_MAGNITUDE:g}. Correct or empty it.")
    return numbers


def read_categories(table: Table, name: str, exact: bool = False) -> pd.Categorical:
    """Return a column with each word in its commonest spelling, unless `exact`."""
    codes, cells = table.distinct(name)
    keys = cells if exact else [word_key(cell) for cell in cells]
    usual: dict[str, str] = {}
    for i in np.argsort(-np.bincount(codes), kind="stable"):
        cell = fold(cells[i])  # Among words, "<5" is a category.
        if cell not in GAPS and (is_below_limit(cell) or not is_code(table, name, cell)):
            usual.setdefault(keys[i], cells[i])
    return pd.Categorical(list(map(usual.get, keys)))[codes]


def read_names(table: Table, name: str, advice: str = "Fill it in, or remove the row.") -> Any:
    """Return the categories that say whose each row is, exactly as written. None may be a gap."""
    if (gaps := (words := read_categories(table, name, exact=True)).isna()).any():
        table.refuse(name, gaps, f"counts as a gap. {advice}")
    return words


def is_code(table: Table, name: str, cell: str) -> bool:
    """Tell whether `--missing` or `--below-limit` explains this folded cell of a column."""
    number = partial(parse, decimal=table.decimal)
    return name in table.codes and table.codes[name].meaning(cell, number) is not None


def is_below_limit(cell: str) -> bool:
    """Tell whether a folded cell is such as "<0.5"."""
    return bool((found := BELOW_LIMIT.fullmatch(cell)) and parse(found[1]) is not None)


def _spelled_numbers(table: Table, name: str, advice: str) -> Floats:
    codes, cells = table.distinct(name)
    cells = list(map(fold, cells))
    mark = table.decimal or decimal_mark(cells)
    if mark is None and (table.separator == ";" or any("," in cell for cell in cells)):
        unclear = np.array([bool(AMBIGUOUS.fullmatch(cell)) for cell in cells], dtype=bool)
        if unclear.any():
            problem = "could have a decimal mark or a thousands mark. Give the decimal mark:"
            table.refuse(name, unclear[codes], f"{problem} --decimal . or --decimal ,")
    notation, number = table.codes.get(name, Notation()), partial(parse, decimal=mark)

    def value(cell: str) -> float | None:
        meaning = np.nan if cell in NUMBER_GAPS else notation.meaning(cell, number)
        return TRUTHS.get(cell, number(cell)) if meaning is None else meaning

    values = list(map(value, cells))
    if None in values:
        _refuse_strays(table, name, np.array([each is None for each in values])[codes], advice)
    return np.array(values, dtype=float)[codes]


def _refuse_strays(table: Table, name: str, wrong: Bools, advice: str) -> NoReturn:
    """Refuse a column's `wrong` cells, and name the table's others, to be corrected at once."""
    first, strays = table.text(name)[wrong].iloc[0], list[tuple[str, str]]()
    for other in table.frame.select_dtypes(exclude="number"):
        cells = table.distinct(other)[1]
        words = [c for c in cells if fold(c) not in NUMBER_GAPS and parse(fold(c)) is None]
        if other == name or 2 * len(words) < len(cells):
            strays += [(other, cell) for cell in words if not is_code(table, other, fold(cell))]
    if is_below_limit(fold(first)):
        names = listing(dict.fromkeys(n for n, cell in strays if is_below_limit(fold(cell))), 20)
        problem = f"is below a limit of detection. Such cells are in {names}. Say what they count"
        table.refuse(name, wrong, f"{problem} as: --below-limit half, zero, limit or missing.")
    others = listing(dict.fromkeys(cell for _, cell in strays if cell != first))
    also = others and f" Also among numbers: {others}."
    table.refuse(name, wrong, f"is not a number. {advice}{also}")
