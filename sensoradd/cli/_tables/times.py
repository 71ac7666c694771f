"""Cells as moments."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from sensoradd._data import has_zone
from sensoradd._utils import Ints
from sensoradd.cli._tables.cells import NUMBER_GAPS, parse, read_numbers
from sensoradd.cli._tables.table import Table, TableError, fold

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

_ADVICE = "Correct it, or give the spelling, such as --time-format '%d/%m/%Y %H:%M'."


def time_order(table: Table, name: str, time_format: str | None) -> Ints | slice:
    """Return the rows in order of time; those of one moment keep the file's order.

    Rows that are in order already give a slice, so that no column need be copied.
    """
    readings = _readings(table, name, time_format)
    orders = {form: times.argsort(kind="stable") for form, times in readings.items()}
    order = np.asarray(_agreed(table, name, orders), dtype=np.intp)
    return slice(None) if (np.diff(order) > 0).all() else order


def read_times(table: Table, name: str, time_format: str | None) -> pd.Index:
    """Return numbers, bare times, or times in UTC if they have zones.

    The files of one command may differ in spelling, so `time_format` serves only where it fits.
    """
    if not len(table):
        return pd.Index([], dtype=float)
    if time_format is not None:
        first = pd.to_datetime(table.take(slice(1)).text(name), format=time_format, errors="coerce")
        time_format = None if first.hasnans else time_format
    times = _agreed(table, name, _readings(table, name, time_format))
    if times.dtype.kind != "M":
        return times
    codes, cells = table.distinct(name)
    if CLOCK.fullmatch(fold(cells[0])):
        back = np.append(False, times[:-1] - times[1:] > pd.Timedelta(hours=12))
        if back.any():
            table.refuse(name, back, "seems to be of the next day. Give each time its date.")
    zoned = has_zone(cells)[codes]
    if zoned.any() and not zoned.all():
        odd = "has no zone" if zoned[0] else "has a zone"
        table.refuse(
            name, zoned != zoned[0], f"{odd}, unlike the first time. Give them all a zone."
        )
    return times if zoned.any() else times.tz_localize(None)


def _readings(table: Table, name: str, time_format: str | None) -> dict[str, pd.Index]:
    """Return a column's times under each format that fits them all."""
    codes, cells = table.distinct(name)
    if not NUMBER_GAPS.isdisjoint(map(str.casefold, cells)):
        gaps = np.array([cell.casefold() in NUMBER_GAPS for cell in cells])
        table.refuse(name, gaps[codes], "is not a time. Give every row one.")
    if time_format is None and parse(fold(cells[0])) is not None:
        return {"": pd.Index(read_numbers(table, name, _ADVICE))}
    formats = _guesses(cells) if time_format is None else [time_format]
    readings = {}
    for form in formats:
        readings[form] = pd.to_datetime(cells, format=form, errors="coerce", utc=True)
        if form == "ISO8601" and not readings[form].hasnans:
            break
    if all(times.hasnans for times in readings.values()):
        best = min(readings.values(), key=lambda times: times.isna().sum())
        table.refuse(name, best.isna()[codes], f"cannot be read as a time. {_ADVICE}")
    return {form: times[codes] for form, times in readings.items() if not times.hasnans}


def _agreed(table: Table, name: str, outcomes: dict[str, Any]) -> Any:
    """Return the outcome that every format gives, or raise if two differ."""
    (first, outcome), *rivals = outcomes.items()
    for rival, other in rivals:
        if (outcome != other).any():
            raise TableError(
                f"{table.source}, column {name!r}: dates such as {table.text(name).iloc[0]!r} could "
                f"have the day or the month first. Pass --time-format {first!r} or --time-format "
                f"{rival!r}."
            )
    return outcome


def _guesses(cells: list[str]) -> list[str]:
    """Return the formats that the first cells could have. After a year comes the month."""
    with warnings.catch_warnings(action="ignore"):  # pandas warns when it overrules `dayfirst`.
        guesses = [
            guess_datetime_format(cell, dayfirst=dayfirst and not cell[:4].isdecimal())
            for cell in cells[:_GUESS_CELLS]
            for dayfirst in (True, False)
        ]
    return list(dict.fromkeys(["ISO8601", *filter(None, guesses), "%H:%M:%S", "%H:%M"]))
