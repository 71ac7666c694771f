"""How a source of readings writes a number, a gap, or a value below its limit of detection."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._utils import check_choice

SHARES_OF_LIMIT = {"half": 0.5, "zero": 0.0, "limit": 1.0, "missing": math.nan}
"""What a value below the limit of detection is read as, in units of that limit."""

BELOW_LIMIT = re.compile(r"(?:<=?|\N{LESS-THAN OR EQUAL TO}) ?(\S+)")

_NEARLY_ALL = 0.9
"""The share of a column's labels that must spell numbers; the rest may be words such as "n/a"."""

_LABELS_PER_UNIT = 5
"""Fewer labels than this to each of several units are names, such as "1 low" and "2 high"."""

_QUANTITY = re.compile(
    r"""[-+\u2212]? (?:(?:[A-Z]{0,2}[$€£¥₹]|USD|EUR|GBP|CHF|JPY)\s?)? [-+\u2212]?
    (?: \d{1,3} (?:[,.'\u2019\s]\d{3})+ (?:[.,]\d+)? | \d+ (?:[.,]\d+)? | [.,]\d+ )
    (?:[eE][-+]?\d+)?
    (?!st$|nd$|rd$|th$) (?P<unit> \s? (?:[%‰$€£¥₹°]|[^\W\d_]) [\w/%°^·]{0,9} )?""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Notation:
    """Codes that a saved model remembers, so that new rows are read as the training rows were.

    `missing` holds numbers, and words in lower case. `below_limit` is a key of `SHARES_OF_LIMIT`.
    """

    missing: tuple[float | str, ...] = ()
    below_limit: str | None = None

    def __post_init__(self) -> None:
        if self.below_limit is not None:
            check_choice("below_limit", self.below_limit, SHARES_OF_LIMIT)

    def __bool__(self) -> bool:
        return bool(self.missing or self.below_limit)

    def __or__(self, other: "Notation") -> "Notation":
        missing = tuple(dict.fromkeys(self.missing + other.missing))
        return Notation(missing, other.below_limit or self.below_limit)

    def meaning(self, cell: str, parse: Callable[[str], float | None]) -> float | None:
        """Return what a cell in lower case stands for, which is NaN for a gap, if it is a code."""
        if cell in self.missing or parse(cell) in self.missing:
            return math.nan
        below = self.below_limit and BELOW_LIMIT.fullmatch(cell)
        limit = parse(below[1]) if below else None
        return None if limit is None else limit * SHARES_OF_LIMIT[str(self.below_limit)]

    def decoded(self, cells: Any) -> Any:
        """Return a column with each code replaced by its meaning."""
        if cells.dtype.kind in "iuf":
            numbers = pd.Series(cells).to_numpy(float, na_value=np.nan)
            gaps = np.isin(numbers, [code for code in self.missing if not isinstance(code, str)])
            return np.where(gaps, np.nan, numbers) if gaps.any() else cells
        values = np.asarray(cells, dtype=object)
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
        words = (" ".join(str(cell).split()).casefold() for cell in distinct)
        meanings = np.array([self.meaning(word, as_number) for word in words], dtype=object)
        coded = np.array([meaning is not None for meaning in meanings], dtype=bool)
        return np.where(coded[codes], meanings[codes], values) if coded.any() else cells


def is_blank(cell: Any) -> bool:
    """Tell whether a cell is text with nothing in it, as a reader of CSV gives for a gap."""
    return isinstance(cell, str) and not cell.strip()


def as_number(cell: Any) -> float | None:
    """Return the number that a cell holds or spells, or None."""
    if not isinstance(cell, Real | Decimal | np.bool_ | str):
        return None
    try:
        return float(cell)
    except (ValueError, OverflowError):
        return None


def looks_numeric(categories: Iterable[Any]) -> bool:
    """Return whether nearly all labels are numbers with a decimal comma, marks or a unit.

    Examples
    --------
    >>> looks_numeric(["1,5", "2", "0,25"]), looks_numeric(["12 kg", "7 kg"])
    (True, True)
    >>> looks_numeric(["1st", "2nd"]), looks_numeric(["18-25", "26-35"])
    (False, False)
    """
    labels = list(categories)
    texts = (label.strip() for label in labels if isinstance(label, str))
    found = [match for match in map(_QUANTITY.fullmatch, texts) if match]
    if len(found) < _NEARLY_ALL * len(labels) or all(as_number(m[0]) is not None for m in found):
        return False
    units = {match["unit"] for match in found} - {None}
    lettered = sum(len(unit) == 1 and unit.isalpha() for unit in units) > 1  # Such as 1A and 1B.
    return not lettered and len(units) <= max(1, len(found) / _LABELS_PER_UNIT)
