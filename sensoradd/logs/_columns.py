"""Finds the columns of a log that say whose a reading is, or whether it is sound."""

import re
from collections.abc import Collection, Hashable
from itertools import chain, combinations, islice
from typing import Any

import pandas as pd

_SAMPLE_ROWS = 20_000
"""A longer log is judged by a sample of its times, with about this many rows."""

_LEAST_REPEATED, _MOST_LEFT = 0.1, 0.002
"""Times repeat if this share of rows has an earlier row's. Keys leave at most this share of those
repeats unexplained, such as the hour that the end of summer time doubles."""

_GOOD = re.compile(r"good.*|ok|valid|192", re.IGNORECASE)
_BAD = re.compile(r"bad.*|uncertain.*|questionable|invalid|0|8|2[048]|64", re.IGNORECASE)
"""A historian's marks of quality. The numbers are those of OPC."""


def hidden_keys(table: pd.DataFrame, time: Hashable, known: list[Any]) -> list[Any]:
    """Return the one or two columns for each of whose values the times repeat, if there are any.

    They name units or tags, as the `known` columns do. Readings tell such rows apart too, but only
    if they have far more values than a time has rows.
    """
    others = [name for name in table if name not in (time, *known)]
    if len(others) < 2:
        return []
    if share := len(table) // _SAMPLE_ROWS:
        table = table[pd.util.hash_pandas_object(table[time], index=False) % share == 0]
    table = table.drop_duplicates()
    moments = table.groupby([time, *known], observed=True, dropna=False, sort=False)
    repeats = len(table) - moments.ngroups
    # Where each row holds another sensor's reading, only the column of names is ever repeated.
    if repeats <= _LEAST_REPEATED * len(table) or (moments[others].count() > 1).any().sum() < 2:
        return []
    most = min(max(2 * moments.size().max() - 1, len(table) ** 0.5), len(table) / 2)
    few = [name for name in others if 1 < table[name].nunique() <= most]
    for keys in map(list, chain(combinations(few, 1), combinations(few, 2))):
        left = table.duplicated([time, *known, *keys]).sum()
        if left <= _MOST_LEFT * repeats and len(table[keys].drop_duplicates()) <= most:
            return keys
    return []


def bad_marks(distinct: Collection[Any]) -> list[Any] | None:
    """Return the marks of bad readings among a column's distinct cells, if it tells quality."""
    cells = {cell: str(cell).removesuffix(".0").strip() for cell in islice(distinct, _SAMPLE_ROWS)}
    good, bad = ([c for c in cells if marks.fullmatch(cells[c])] for marks in (_GOOD, _BAD))
    is_clear = good or not all(cells[cell].isdecimal() for cell in bad)
    return bad if is_clear and 2 * len(good + bad) > len(cells) else None
