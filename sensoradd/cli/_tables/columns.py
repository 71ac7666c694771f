"""Decides what a column holds, and whether it is a reading at all.

Cells decide. A name only says which of the things that its cells could be is meant.
"""

import re
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._utils import MAX_CATEGORIES, Floats
from sensoradd.cli._tables import spellings
from sensoradd.cli._tables.spellings import CLEAR_MAJORITY, NUMBER_GAPS, TRUTHS, fold, name_key
from sensoradd.cli._tables.table import Table
from sensoradd.cli._tables.times import MOMENT
from sensoradd.logs._tables import hidden_keys

CONSTANT = "only one value, letter case aside"
GROUP = "looks like a group; see --group"
ID = "looks like an id; see --id"
TIME = "looks like a date or time; see --time"
PROSE = "looks like ids or comments"

_MOST_LABELS = 10
"""Up to this many distinct cells may be categories or groups, whatever they look like."""
_FEWEST_ROWS, _FEWEST_VALUES = 10, 5
"""With fewer readings or distinct values, a column may look like ids or a counter by chance."""
_FIRST_ROWS = 1000
"""So many first cells usually settle what a column is, which saves a look at them all."""
_FEWEST_BLOCKS, _LEAST_BLOCK_ROWS = 3, 4
"""Two blocks of rows may be a switch that was thrown once, and shorter ones a coarse reading."""
_UNIX_TIMES, _CALENDAR = [(1e9, 2.2e9), (1e12, 2.2e12)], [(1900, 2100), (30_000, 60_000)]
"""The years 2001 to 2039 in seconds and milliseconds; years, and a spreadsheet's serial days."""

_ID_NAME = re.compile(
    r"(group|grp|batch|lot|machine|patient|subject|participant|person|animal|user|customer|site"
    r"|device|unit|station|plant|hospital|operator|run|session|trial|experiment|cluster|fold|split"
    r"|sample|specimen|row|record|case|item|part|object|order|observation|index( level)?"
    r"|(.* )?(group|id|uid|uuid|guid|identifier|serial|barcode)|(group|id) \w+|idx|key|name|#)"
    r"s?( ?(id|no|nr|num|number|code|name|key|index|#|\d+))?"
)
_TIME_NAME = re.compile(r"(.* )?(date|datetime|timestamp)( .*)?|day|week|month|year|time( stamp)?")
_PROSE_NAME = re.compile(r"(.* )?(comment|remark|note|description)s?")
_TAG_NAME = re.compile(
    r"(tag|sensor|variable|param|parameter|channel|signal|metric|analyte|field)( ?(name|id))?"
)
VALUE_NAMES = ("value", "val", "reading", "measurement", "result")
"""The likeliest come first, since an export may use the others for its own bookkeeping."""
_NUMBER_WITH_UNIT = re.compile(r"[^\w\s]{0,2} ?\d[\d.,]*\D{0,8}")
_ADVICE = "Write the number bare, or use --missing for a gap, or --categorical or --ignore."


def read_column(table: Table, name: str, trusted: bool) -> Any:
    """Return a column's numbers or categories, or else, unless `trusted`, why it is no sensor."""
    numbers = table.plain_numbers(name)
    if not trusted and (reason := reason_by_name(table, name, numbers)):
        return reason
    if numbers is not None or _are_numbers(_commonest(table, name)):
        numbers = table.numbers(name, _ADVICE)
        return (not trusted and _reason_by_numbers(numbers)) or numbers
    words = table.categories(name)
    codes, distinct = words.codes[words.codes >= 0], len(words.categories)
    if not trusted and distinct > min(MAX_CATEGORIES, max(len(codes) / 2, 2)):
        return PROSE
    reason = CONSTANT if distinct == 1 else GROUP if _are_blocks(codes, distinct) else None
    return words if trusted else reason or words


def read_signal(table: Table, name: str, exact: bool) -> Any:
    """Return a log's numbers, or its states, which are `exact` if the user called them categories.

    Any stretch of a log must give the same kind. So yes and no are states, and gaps alone are None.
    """
    worded = exact or table.frame[name].dtype.kind == "O"
    words = set(map(fold, table.distinct(name)[1])) - NUMBER_GAPS if worded else set()
    if exact or (words and words <= set(TRUTHS)):
        return table.categories(name, exact)
    values = read_column(table, name, trusted=True)
    return np.full(len(table), None) if np.all(pd.isna(values)) else values


def reason_by_name(table: Table, name: str, numbers: Floats | None = None) -> str | None:
    """Tell whether a column holds times, or the ids, groups or comments that its name suggests."""
    numbers = table.plain_numbers(name) if numbers is None else numbers
    words, named = _words_of(name), is_id_or_group_name(name)
    if name.startswith("Unnamed: "):
        return "no name"
    if numbers is None:
        if _mostly(counts := _commonest(table, name), MOMENT.fullmatch):
            return TIME
        if named and counts:
            return _kind_of_name(table.frame[name].nunique(), len(table))
        many = len(counts) > 2 * MAX_CATEGORIES and not _are_numbers(counts)
        return PROSE if many or _PROSE_NAME.fullmatch(words) else None
    if np.fmax.reduce(numbers, initial=0) > 2**53 and table.text(name).str.isdecimal().any():
        return _kind_of_name(len(table.distinct(name)[1]), len(table))  # Too long for a reading.
    timed = _TIME_NAME.fullmatch(words)
    if not (named or timed) or not len(values := numbers[~np.isnan(numbers)]):
        return None
    low, high, distinct = values.min(), values.max(), len(pd.unique(values))
    dense = _are_whole(values) and high - low < 2 * distinct
    # Readings bunch in the middle of their range, where numbers that were dealt out are even.
    bunched = np.mean(np.abs(values - (low + high) / 2) < (high - low) / 4) > 0.7
    if dense and bunched and distinct > 2 * _MOST_LABELS:
        return None
    if timed:
        return TIME if dense or any(a < low <= high < b for a, b in _CALENDAR) else None
    return _kind_of_name(distinct, len(table)) if _are_whole(values) else None


def is_id_or_group_name(name: str) -> bool:
    """Tell whether a column is named like one of ids or of groups."""
    return bool(_ID_NAME.fullmatch(_words_of(name)))


def long_by_names(columns: Collection[str]) -> tuple[str, str] | None:
    """Return the tags and the values of a long table, which has a row for each reading, by name."""
    tags = [name for name in columns if _TAG_NAME.fullmatch(name_key(name))]
    values = [name for key in VALUE_NAMES for name in columns if name_key(name) == key]
    return (tags[0], values[0]) if tags and values else None


def long_by_rows(table: Table, label: str, readings: dict[str, Any], others: dict[str, str]) -> Any:
    """Return the same if each time has one label and a row for each tag. `others` has reasons."""
    numeric = [name for name, values in readings.items() if values.dtype.kind == "f"]
    time = next((name for name, reason in others.items() if reason == TIME), None)
    if time is None or len(numeric) != 1:
        return None
    mixed = table.frame.groupby(time, observed=True)[label].nunique().max() > 1
    tags = [] if mixed else hidden_keys(table.frame[[*readings, *others]], time, [])
    return (tags[0], numeric[0]) if tags else None


def _words_of(name: str) -> str:
    """Split a name such as `PartID` or `part_id` into folded words."""
    return " ".join(re.findall(r"[^\W_]+|#", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))))


def _kind_of_name(distinct: int, rows: int) -> str:
    return CONSTANT if distinct == 1 else ID if distinct > CLEAR_MAJORITY * rows else GROUP


def _commonest(table: Table, name: str) -> dict[str, int]:
    """Count a column's commonest cells, folded, but not its gaps and codes."""
    counts = table.frame[name].head(100 * _FIRST_ROWS).value_counts().head(_FIRST_ROWS)
    folded = counts[counts > 0].groupby(lambda c: fold(str(c)), observed=True).sum().items()
    return {c: n for c, n in folded if c not in NUMBER_GAPS and not table.is_code(c)}


def _mostly(counts: dict[str, int], test: Callable[[str], object]) -> bool:
    """Tell whether half a column's rows pass, or most of its distinct cells."""
    passing = [rows for cell, rows in counts.items() if test(cell)]
    return 2 * sum(passing) >= sum(counts.values()) > 0 or 2 * len(passing) > len(counts)


def _are_numbers(counts: dict[str, int]) -> bool:
    """Mostly numbers is numbers, so that a stray word is refused and retypes nothing."""
    truths = sum(counts.get(cell, 0) for cell in TRUTHS) >= CLEAR_MAJORITY * sum(counts.values())
    if not counts or (truths and {0, 1} <= set(map(TRUTHS.get, counts))):
        return True
    units = len(counts) > _MOST_LABELS and _mostly(counts, _NUMBER_WITH_UNIT.fullmatch)
    return units or _mostly(counts, lambda cell: spellings.parse(cell) is not None)


def _reason_by_numbers(numbers: Floats) -> str | None:
    values = numbers[~gaps] if (gaps := np.isnan(numbers)).any() else numbers
    if not len(values):
        return "empty"
    whole, low, high = _are_whole(values), values.min(), values.max()
    distinct = len(pd.unique(values if whole else values[:_FIRST_ROWS]))
    if whole and _are_blocks(values, distinct):
        return GROUP
    if len(values) < _FEWEST_ROWS or (distinct < _FEWEST_VALUES > len(pd.unique(values))):
        return None
    if whole and distinct == len(values) and high < low + 1.5 * distinct:  # Few are skipped.
        return ID
    dated = whole and 1900_00_00 < low <= high < 2100_00_00 and (values % 1_00_00 <= 12_31).all()
    if dated or any(first < low <= high < last for first, last in _UNIX_TIMES):
        return TIME
    rises, falls = (values[1:] > values[:-1]).any(), (values[1:] < values[:-1]).any()
    return None if rises and falls else "moves one way only, like a counter or a clock"


def _are_blocks(values: Any, distinct: int) -> bool:
    """Tell whether each of several values fills one stretch of rows, and never comes back."""
    stretches = 1 + np.count_nonzero(values[1:] != values[:-1])
    return bool(_FEWEST_BLOCKS <= stretches == distinct <= len(values) / _LEAST_BLOCK_ROWS)


def _are_whole(values: Floats) -> bool:
    return all((part == np.trunc(part)).all() for part in (values[:_FIRST_ROWS], values))
