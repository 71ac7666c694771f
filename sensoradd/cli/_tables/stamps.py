"""The columns of a log, or of a list of events, that say when and where each row is."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from zoneinfo import available_timezones

import pandas as pd

from sensoradd._utils import listing, nearest
from sensoradd.cli._tables.columns import is_id_or_group_name
from sensoradd.cli._tables.files import Reader
from sensoradd.cli._tables.spellings import are_gaps, read_names
from sensoradd.cli._tables.table import Table, TableError, fold, name_key
from sensoradd.cli._tables.times import CLOCK, MOMENT, TIME_NAMES, read_times
from sensoradd.logs._stamps import as_times

TIME, END, UNIT = " time", " end", " unit"
"""Names for these columns once they are read. No file's own has padding, so none can clash."""

TIME_UNITS = {"s": "Unix times", "ms": "Unix times", "excel": "Excel's serial days"}
_SPANS = ("start:end", "start time:end time", "start date:end date", "from:to")

_TIME_NAME = re.compile(r"(unix |utc )?(time ?(stamp|s|ms)?|date(time)?|epoch|day|hours?|hr|hh)")


class TimeReader:
    """Puts all the files of one command on one clock. It is `dated` if the spans are durations."""

    def __init__(self, dated: bool, form: str | None, unit: str | None, zone: str | None) -> None:
        if zone is not None and zone not in (zones := available_timezones()):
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
        if self._unit is None:  # Only one unit makes a number of each size a date of our age.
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


def respelled(names: Collection[str], known: Collection[str]) -> dict[str, str]:
    """Map each name to itself, or to the `known` one in another letter case that it stands for."""
    usual = {fold(name): name for name in known if name not in names}
    return {name: name if name in known else usual.get(fold(name), name) for name in names}


def holds_times(table: Table, name: str) -> bool:
    """Tell whether a column's first cell is a date or a time of day."""
    cells = (fold(str(cell)) for cell in table.frame[name] if pd.notna(cell))
    return bool(MOMENT.fullmatch(next(filter(None, cells), "")))


def time_columns(table: Table, named: str | None, option: str = "--time") -> list[str]:
    """Return the column of times, or those of the date and of the time of day."""
    if named is not None:
        return [table.find(n, option) for n in ([named] if table.get(named) else named.split(","))]
    found = [n for n in table.columns if _TIME_NAME.fullmatch(name_key(n)) or holds_times(table, n)]
    if any(MOMENT.fullmatch(fold(name)) for name in table.columns[:1].union(found)):
        raise TableError(f"{table.source} begins with a time. Put a row of column names above it.")
    if len(found) == 1 or sorted(map(name_key, found)) == ["date", "time"]:
        return sorted(found, key=name_key)
    pair = f", or a date and its time of day as {option} {','.join(found[:2])!r}" if found else ""
    names = listing(found or table.columns, 12)
    raise TableError(f"{table.source}: which of {names} holds the time? Pass it as {option}{pair}.")


def read_events(
    path: Path, reader: Reader, clock: TimeReader, shared: Any, time: Any, by: Any, units: set[str]
) -> pd.DataFrame:
    """Return the events' `TIME`, and any `END` and `UNIT`. `shared` names the logs' own times."""
    wanted = re.split("[,:]", ",".join(filter(None, [time, shared, by, *TIME_NAMES, *_SPANS])))
    table = reader.read_list(path, wanted, empty=True)
    usual = filter(None, [*_SPANS, shared])
    time = time or next((n for n in usual if all(map(table.get, re.split("[,:]", n)))), None)
    spanned = time.split(":", 1) if time and not table.get(time) else [time]
    start, *ends = (time_columns(table, name, "--event-time") for name in spanned)
    events = pd.DataFrame({TIME: clock.read(table, start)}, table.lines)
    for end in ends:
        ended = table.take(~are_gaps(table, end[0]))
        events[END] = pd.Series(clock.read(ended, end), ended.lines)
    others = table.columns.difference(sum(ends, start))
    if units:
        column = table.find(by or (others[0] if len(others) == 1 else "unit"), "--by")
        typed = read_names(table, column)  # By hand, and so in any letter case.
        return events.assign(**{UNIT: list(map(respelled(set(typed), units).get, typed))})
    for name in filter(is_id_or_group_name, others):
        if 1 < table.frame[name].nunique() < len(table):
            raise TableError(
                f"{table.source}, column {name!r} seems to name several units, but the logs have "
                "none. Pass --by or --files units, or keep only this machine's events."
            )
    return events
