"""Finds a file's columns of times, and reads them."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from zoneinfo import available_timezones

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from sensoradd._utils import Ints, listing, nearest
from sensoradd.cli._tables.spellings import fold, name_key, parse
from sensoradd.cli._tables.table import Table, TableError
from sensoradd.logs._stamps import as_times, parse_times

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
_TIME_NAME = re.compile(r"(unix |utc )?(time ?(stamp|s|ms)?|date(time)?|epoch|day|hours?|hr|hh)")
TIME_UNITS = {"s": "Unix times", "ms": "Unix times", "excel": "Excel's serial days"}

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
    levels = [table.names(name).astype(object) for name in names[:-1]]
    times = read_times(table, names[-1], time_format).rename(names[-1])
    return pd.MultiIndex.from_arrays([*levels, times], names=names) if levels else times


class TimeReader:
    """Puts all the files of one command on one clock. It is `dated` if the spans are durations."""

    def __init__(self, dated: bool, form: str | None, unit: str | None, zone: str | None) -> None:
        if zone and zone not in (zones := available_timezones()):
            raise TableError(f"--timezone {zone!r} is not a zone's name.{nearest(zone, zones)}")
        self._dated, self._form, self._unit, self._zone = dated, form, unit, zone
        self._zoned: dict[bool, str] = {}

    def read(self, table: Table, names: Sequence[str], series: Sequence[Any] = ()) -> pd.Index:
        """Read the times of one column or several. `series` tell the rows' units and tags apart."""
        name, *rest = names
        if rest:  # A workbook's dates come with a midnight, and an hour may lack its minutes.
            cells = table.text(name).str.cat([table.text(other) for other in rest], " ")
            cells = cells.str.replace(r"[ T]00:00(?::00)? (\d)", r" \1", regex=True)
            cells = cells.str.replace(r"^(.*[^\d ].* \d\d?)$", r"\1:00", regex=True)
            table = replace(table, frame=cells.to_frame(name))
        times = as_times(table.source, read_times(table, name, self._form))
        if len(times) and times.dtype.kind != "M" and (self._unit or self._dated):
            times = self._of_numbers(f"{table.source}, column {name!r}", times)
        if times.dtype.kind != "M":
            return times
        undated = CLOCK.fullmatch(fold(str(table.frame[name].iloc[0])))
        if undated and (back := times.diff() < pd.Timedelta(hours=-12)).any():
            table.refuse(name, back, "seems to be of the next day. Give each time its date.")
        if self._zone:
            times = times.tz_convert(self._zone) if times.tz else self._local(times, series)
        if times.hasnans:
            table.refuse(name, times.isna(), "never occurred. Check --timezone and --time-unit.")
        self._zoned[times.tz is not None] = table.source
        if len(self._zoned) > 1:
            raise TableError(
                f"The times of {self._zoned[True]} have a zone, but those of {self._zoned[False]} "
                "have none. Give them all a zone, with --timezone."
            )
        return times

    def _of_numbers(self, owner: str, numbers: pd.Index) -> pd.Index:
        if not self._unit:  # Only one unit makes a number of each size a date of our age.
            unit = "ms" if numbers[0] > 1e11 else "excel" if 1e4 < numbers[0] < 1e5 else "s"
            raise TableError(
                f"{owner} holds numbers. If they are {TIME_UNITS[unit]}, pass --time-unit {unit} "
                "to read them. Otherwise give each span as a plain number."
            )
        if self._unit != "excel":
            return pd.to_datetime(numbers, unit=self._unit, utc=True, errors="coerce").round("us")
        times = pd.to_datetime(numbers, unit="D", origin="1899-12-30", errors="coerce").round("ms")
        # A spreadsheet shows five decimals of a day, which only just give the second.
        return times.round("s") if times.round("s").nunique() == times.nunique() else times

    def _local(self, times: pd.Index, series: Sequence[Any]) -> pd.Index:
        """Give bare times the zone. In an hour that comes twice, each series steps back once.

        If one does not, it gets the later times, so that no reading is known too soon.
        """
        summer = times.tz_localize(self._zone, ambiguous="NaT", nonexistent="NaT").isna()
        keys = [times[summer].date, *(each[summer] for each in series)]
        back = pd.Series(times[summer]).groupby(keys, observed=True).diff() <= pd.Timedelta(0)
        steps = back.groupby(keys, observed=True)
        oldest_first = (times[1:] > times[:-1]).sum() >= (times[1:] < times[:-1]).sum()
        summer[summer] = steps.cumsum().eq(0) & steps.transform("sum").eq(1) & oldest_first
        return times.tz_localize(self._zone, ambiguous=summer, nonexistent="NaT")


def holds_times(table: Table, name: str) -> bool:
    """Tell whether a column's first cell is a date or a time of day."""
    cells = (fold(str(cell)) for cell in table.frame[name] if pd.notna(cell))
    return bool(MOMENT.fullmatch(next(filter(None, cells), "")))


def time_columns(table: Table, named: str | None, option: str = "--time") -> list[str]:
    """Return the column of times, or those of the date and of the time of day."""
    if named:
        return [table.find(n, option) for n in ([named] if table.get(named) else named.split(","))]
    found = [n for n in table.columns if _TIME_NAME.fullmatch(name_key(n)) or holds_times(table, n)]
    if any(MOMENT.fullmatch(fold(name)) for name in table.columns[:1].union(found)):
        raise TableError(f"{table.source} begins with a time. Put a row of column names above it.")
    if len(found) == 1 or sorted(map(name_key, found)) == ["date", "time"]:
        return sorted(found, key=name_key)
    pair = f", or a date and its time of day as {option} {','.join(found[:2])!r}" if found else ""
    names = listing(found or table.columns, 12)
    raise TableError(f"{table.source}: which of {names} holds the time? Pass it as {option}{pair}.")


def _readings(table: Table, name: str, time_format: str | None) -> dict[str, pd.Index]:
    """Return a column's times under each format that fits them all."""
    kind, first = table.frame[name].dtype.kind, str(table.frame[name].iloc[0])
    if kind == "M":
        readings = {"": pd.Index(table.frame[name])}
    elif not time_format and (kind in "iuf" or parse(fold(first)) is not None):
        readings = {"": pd.Index(table.without_codes().numbers(name, _ADVICE))}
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
