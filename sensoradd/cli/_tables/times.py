"""Cells as moments."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from sensoradd._utils import Ints
from sensoradd.cli._tables.spellings import parse, read_names, read_numbers
from sensoradd.cli._tables.table import Table, TableError, fold
from sensoradd.logs._stamps import parse_times

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
MOMENT = re.compile(
    r"([a-z]{3,9},? )?"
    r"(\d{1,4}([-/.])\d{1,2}\3\d{1,4}|(19|20)\d\d[-/](w?\d\d|q\d)|\d\d?/(19|20)\d\d|\d{8}t\d+"
    rf"|\d{{1,4}}(st|nd|rd|th|\.)?[ -]?{_MONTH}([ -]?\d+)?|{_MONTH}[ -]\d+|\d+:\d\d)"
    r"([ t:,.z+].*)?"
)
"""What a folded date or time of day looks like."""

CLOCK = re.compile(r"\d\d?:\d\d[\d:.,]*( ?[ap]m)?( ?(z|utc|[+-][\d:]+))?")
"""The same for a time of day alone."""

TIME_NAMES = ("time", "timestamp", "datetime", "date")

_GUESS_CELLS = 20
"""Formats are guessed from this many cells, since one may be unclear and guessing is slow."""

_CELLS_AT_ONCE = 100_000
"""pandas makes a Python string of each cell that it parses, so a long column goes in parts."""

_ADVICE = "Correct it, or give the spelling, such as --time-format '%d/%m/%Y %H:%M'."


def time_order(table: Table, name: str, time_format: str | None) -> Ints | slice:
    """Return the rows by time, ties in the file's order. A slice saves copying if none moves."""
    readings = _readings(table, name, time_format)
    orders = {form: times.argsort(kind="stable") for form, times in readings.items()}
    order = np.asarray(_agreed(table, name, orders), dtype=np.intp)
    return slice(None) if (np.diff(order) > 0).all() else order


def read_times(table: Table, name: str, time_format: str | None) -> pd.Index:
    """Return numbers or times. Files may differ, so `time_format` serves only where it fits."""
    if not len(table):
        return pd.Index([], dtype=float)
    if time_format and parse_times(name, [*table.take(slice(1)).text(name)], time_format).hasnans:
        time_format = None
    return _agreed(table, name, _readings(table, name, time_format))


def read_stamps(table: Table, names: list[str], time_format: str | None) -> pd.Index:
    """Return the index of a column of times, or of one of units and one of times."""
    levels = [read_names(table, name).astype(object) for name in names[:-1]]
    times = read_times(table, names[-1], time_format).rename(names[-1])
    return pd.MultiIndex.from_arrays([*levels, times], names=names) if levels else times


def _readings(table: Table, name: str, time_format: str | None) -> dict[str, pd.Index]:
    """Return a column's times under each format that fits them all."""
    kind, first = table.frame[name].dtype.kind, str(table.frame[name].iloc[0])
    if kind == "M":
        readings = {"": pd.Index(table.frame[name])}
    elif time_format is None and (kind in "iuf" or parse(fold(first)) is not None):
        readings = {"": pd.Index(read_numbers(table, name, _ADVICE))}
    else:
        cells, owner = pd.Index(table.text(name)), f"{table.source}, column {name!r}"
        forms = [time_format] if time_format else _guesses(owner, cells[:_GUESS_CELLS])
        readings = {form: _parsed(owner, cells, form) for form in forms}
    best = min(readings.values(), key=lambda times: times.isna().sum())
    if best.hasnans:
        table.refuse(name, best.isna(), f"cannot be read as a time. {_ADVICE}")
    return {form: times for form, times in readings.items() if not times.hasnans}


def _parsed(owner: str, cells: pd.Index, form: str) -> pd.Index:
    starts = range(0, len(cells), _CELLS_AT_ONCE)
    first, *rest = (parse_times(owner, cells[i : i + _CELLS_AT_ONCE], form) for i in starts)
    alike = all(part.tz == first.tz for part in rest)
    return first.append(rest) if alike else parse_times(owner, cells, form)


def _agreed(table: Table, name: str, outcomes: dict[str, Any]) -> Any:
    """Return the outcome that every format gives, or raise if two differ."""
    (first, outcome), *rivals = outcomes.items()
    for rival, other in rivals:
        if (outcome != other).any():
            raise TableError(
                f"{table.source}, column {name!r}: dates such as {table.text(name).iloc[0]!r} "
                f"could have the day or the month first. Pass --time-format {first!r} or "
                f"--time-format {rival!r}."
            )
    return outcome


def _guesses(owner: str, cells: pd.Index) -> list[str]:
    """Return the formats that the first cells could have. After a year comes the month."""
    if not parse_times(owner, cells, "ISO8601").hasnans:
        return ["ISO8601"]
    with warnings.catch_warnings(action="ignore"):  # pandas warns when it overrules `dayfirst`.
        guesses = [
            guess_datetime_format(cell, dayfirst=dayfirst and not cell[:4].isdecimal())
            for cell in cells
            for dayfirst in (True, False)
        ]
    return list(dict.fromkeys(["ISO8601", *filter(None, guesses), "%H:%M:%S", "%H:%M"]))
