"""Decides what a column holds, and whether it is a reading at all."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._utils import MAX_CATEGORIES, Floats
from sensoradd.cli._tables.cells import (
    CLEAR_MAJORITY,
    NUMBER_GAPS,
    TRUTHS,
    Column,
    is_code,
    parse,
    plain_numbers,
    read_numbers,
    read_words,
)
from sensoradd.cli._tables.table import Table, fold
from sensoradd.cli._tables.times import MOMENT

EMPTY = "empty"
CONSTANT = "only one value, letter case aside"
UNNAMED = "no name"
GROUP = "looks like a group; see --group"
ID = "looks like an id; see --id"
TIME = "looks like a date or time; see --time"
COUNTER = "moves one way only, like a counter or a clock"
PROSE = "looks like ids or comments"

_MOST_LABELS = 10
"""Up to this many distinct cells such as "5 mg" may be categories; more are numbers with a unit."""
_FEWEST_ROWS, _FEWEST_VALUES = 10, 5
"""With fewer readings or distinct values, a column may look like ids or a counter by chance."""
_FIRST_VALUES = 100
"""So many first readings usually show fractions and distinct values, which saves reading all."""
_ID_SPAN = 1.5
"""Distinct whole numbers are ids if they span under this many times their count: few are unused."""
_FEWEST_BLOCKS, _LEAST_BLOCK_ROWS = 3, 4
"""Two blocks of rows may be a switch that was thrown once, and shorter ones a coarse reading."""
_UNIX_FIRST, _UNIX_LAST = 1e9, 2.2e9
"""The years 2001 to 2039 in Unix seconds, between which a logger's clock is expected."""

_NUMBERED = r"s?( ?(id|no|nr|num|number|code|name|key|index|#|\d+))?"
_GROUP_NAME = re.compile(
    r"(group|grp|batch|lot|machine|patient|subject|participant|person|animal|user|customer|site"
    r"|device|unit|station|plant|hospital|operator|run|session|trial|experiment|cluster|fold"
    rf"|split|.* group|group .*){_NUMBERED}"
)
_ID_NAME = re.compile(
    r"(.* )?(id|uid|uuid|guid|identifier|serial|barcode)( .*)?|index( level \d+)?|idx|key|name|#"
    rf"|(sample|specimen|row|record|case|item|part|object|order|observation){_NUMBERED}"
)
_TIME_NAME = re.compile(
    r"(.* )?(date|datetime|timestamp|time stamp)( .*)?|.*ed (at|on)|day|week|month|year"
    r"|(unix |start |end )?(time|epoch)( (s|ms|sec|min|h|utc))?"
)
_PROSE_NAME = re.compile(r"(.* )?(comment|remark|note|description)s?")
_NUMBER_WITH_UNIT = re.compile(r"[^\w\s]{0,2} ?\d[\d.,]*\D{0,8}")
_ADVICE = (
    "If it means a gap, pass it as --missing. Otherwise correct the cell, or name the column in "
    "--categorical or --ignore."
)


def read_column(table: Table, name: str, trusted: bool) -> Column | str:
    """Return a column's numbers or words, or else, unless `trusted`, why it is no sensor."""
    numbers = plain_numbers(table, name)
    if not trusted and (reason := reason_by_name(table, name, numbers)):
        return reason
    if numbers is None:
        return _read_mixed(table, name, trusted)
    return (not trusted and _reason_by_numbers(numbers)) or read_numbers(table, name, _ADVICE)


def read_signal(table: Table, name: str, exact: bool) -> Column | pd.Categorical:
    """Return a log's numbers, or its states, which are `exact` if the user called them categories.

    Any stretch of a log must give the same kind. So yes and no are states, and gaps alone are None.
    """
    numbers = None if exact else plain_numbers(table, name)
    if numbers is None:
        cells = {fold(cell) for cell in table.distinct(name)[1]} - NUMBER_GAPS
        if exact or (cells and cells <= set(TRUTHS)):
            return pd.Categorical(read_words(table, name, exact))
        values: Any = _read_mixed(table, name, trusted=True)
    else:
        values = read_numbers(table, name, _ADVICE)
    if pd.isna(values).all():
        return np.full(len(table), None)
    return pd.Categorical(values) if values.dtype == object else values


def reason_by_name(table: Table, name: str, numbers: Floats | None = None) -> str | None:
    """Return the reason to leave a column out, if its name is not that of a reading."""
    words = _words_of(name)
    if re.fullmatch(r"unnamed \d+", words):
        return UNNAMED
    if _TIME_NAME.fullmatch(words):
        return TIME
    if numbers is None and _PROSE_NAME.fullmatch(words):  # Comments often give the label away.
        return PROSE
    if numbers is not None and not _are_whole(numbers):  # Then "ID" is an inner diameter.
        return None
    if is_id_or_group_name(name):
        distinct = len(table.distinct(name)[1])
        return (
            CONSTANT if distinct == 1 else ID if distinct > CLEAR_MAJORITY * len(table) else GROUP
        )
    return None


def is_id_or_group_name(name: str) -> bool:
    """Tell whether a column is named like one of ids or of groups."""
    return any(pattern.fullmatch(_words_of(name)) for pattern in (_GROUP_NAME, _ID_NAME))


def _words_of(name: str) -> str:
    """Split a name such as `PartID` or `part_id` into folded words."""
    return " ".join(re.findall(r"[^\W_]+|#", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))))


def _read_mixed(table: Table, name: str, trusted: bool) -> Column | str:
    codes, cells = table.distinct(name)
    cells = [fold(cell) for cell in cells]
    rows = np.bincount(codes) * [
        c not in NUMBER_GAPS and not is_code(table, name, c) for c in cells
    ]
    distinct = np.count_nonzero(rows)

    def mostly(test: Callable[[str], object]) -> bool:
        """Tell whether half the rows pass, or most of the distinct cells."""
        passing = rows * [bool(test(cell)) for cell in cells]
        return bool(2 * passing.sum() >= rows.sum() or 2 * np.count_nonzero(passing) > distinct)

    # Mostly numbers is numbers, so that a stray word is refused and retypes nothing.
    truths = np.array([TRUTHS.get(cell, np.nan) for cell in cells])
    yes_or_no = {0, 1} <= set(truths) and rows[truths >= 0].sum() >= CLEAR_MAJORITY * rows.sum()
    if yes_or_no or mostly(lambda cell: parse(cell) is not None):
        numbers = read_numbers(table, name, _ADVICE)
        return (not trusted and _reason_by_numbers(numbers)) or numbers
    if not trusted and mostly(MOMENT.fullmatch):
        return TIME
    if distinct > _MOST_LABELS and mostly(_NUMBER_WITH_UNIT.fullmatch):  # Such as "45%" or "12 kg".
        return read_numbers(table, name, f"Write the numbers bare. {_ADVICE}")
    words = read_words(table, name)
    return (not trusted and _reason_by_words(words)) or words


def _reason_by_words(words: Column) -> str | None:
    codes = pd.factorize(words[~pd.isna(words)])[0]
    distinct = codes.max() + 1
    if distinct > min(MAX_CATEGORIES, max(len(codes) / 2, 2)):
        return PROSE
    return CONSTANT if distinct == 1 else GROUP if _are_blocks(codes, distinct) else None


def _reason_by_numbers(numbers: Floats) -> str | None:
    values = numbers[~np.isnan(numbers)]
    if not len(values):
        return EMPTY
    whole, low, high = _are_whole(values), values.min(), values.max()
    distinct = len(pd.unique(values[:_FIRST_VALUES]))
    if whole or distinct < _FEWEST_VALUES:  # Otherwise it is enough to know that there are several.
        distinct = len(pd.unique(values))
    if whole and _are_blocks(values, distinct):
        return GROUP
    if (
        len(values) < _FEWEST_ROWS
        or distinct < _FEWEST_VALUES
        or not np.isfinite([low, high]).all()
    ):
        return None
    if whole:
        if distinct == len(values) and high < low + _ID_SPAN * distinct:
            return ID
        if low > 1900_00_00 and high < 2100_00_00 and (values % 1_00_00 <= 12_31).all():
            return TIME
    if any(_UNIX_FIRST * unit < low and high < _UNIX_LAST * unit for unit in (1, 1e3)):  # s or ms.
        return TIME
    rises, falls = (values[1:] > values[:-1]).any(), (values[1:] < values[:-1]).any()
    return None if rises and falls else COUNTER


def _are_blocks(values: Column, distinct: int) -> bool:
    """Tell whether each of several values fills one stretch of rows, and never comes back."""
    stretches = 1 + np.count_nonzero(values[1:] != values[:-1])
    return bool(_FEWEST_BLOCKS <= stretches == distinct <= len(values) / _LEAST_BLOCK_ROWS)


def _are_whole(numbers: Floats) -> bool:
    parts = numbers[:_FIRST_VALUES], numbers
    return all(np.array_equal(part, np.trunc(part), equal_nan=True) for part in parts)
