"""The columns of a log, or of a list of events, that say when and where each row is."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._utils import listing
from sensoradd.cli._tables import columns
from sensoradd.cli._tables.cells import Column, are_gaps, read_names, word_key
from sensoradd.cli._tables.files import Reader
from sensoradd.cli._tables.header import HEAD_ROWS
from sensoradd.cli._tables.table import Table, TableError, fold, name_key
from sensoradd.cli._tables.times import CLOCK, MOMENT, TIME_NAMES, read_times

TIME, END, UNIT = " time", " end", " unit"
"""Names for these columns once they are read. No file's own has padding, so none can clash."""

_MIDNIGHT = re.compile(r"[ T]00:00(:00(\.0+)?)?$")
_OF_THE_DAY = re.compile(r"(local |utc )?(time|hours?|hr|hh|clock)\b.*")
_SPANS = [("start", "end"), ("start time", "end time"), ("start date", "end date"), ("from", "to")]


class Spellings:
    """The first spelling met of each name, so that `Pump 1` and `pump 1` in two files are one."""

    def __init__(self) -> None:
        self._usual: dict[str, str] = {}

    def one(self, name: str) -> str:
        """Return a name's usual spelling."""
        return self._usual.setdefault(word_key(name), name)

    def of(self, names: Column) -> pd.Categorical:
        """Return a column of names in their usual spellings."""
        codes, distinct = pd.factorize(names)
        return pd.Categorical(list(map(self.one, distinct)))[codes]


def time_columns(table: Table, named: str | None, option: str = "--time") -> list[str]:
    """Return the column of times, or those of the date and of the time of day."""
    if named is not None:
        whole = table.get(named)
        return [whole] if whole else [table.find(part, option) for part in named.split(",")]
    found = [name for name in table.columns if name_key(name) in TIME_NAMES]
    found = found or [name for name in table.columns if _holds_times(table, name)]
    if sorted(map(name_key, found)) == ["date", "time"]:
        return sorted(found, key=name_key)
    if len(found) != 1:
        names = listing(found or table.columns, 12)
        raise TableError(f"{table.source}: which of {names} holds the time? Pass it as {option}.")
    if (clock := _time_of_day(table, found[0])) is not None:
        raise TableError(
            f"{table.source}: {found[0]!r} holds dates, and {clock!r} may hold the time of day. "
            f"Pass {option} {f'{found[0]},{clock}'!r}, or {option} {found[0]!r} if it does not."
        )
    return found


def times_in(table: Table, names: Sequence[str], time_format: str | None) -> pd.Index:
    """Read the times that one column gives, or several together."""
    name, *others = names
    if others:
        days = [_MIDNIGHT.sub("", cell) for cell in table.text(name)]  # A workbook's dates have it.
        rest: list[Any] = [table.text(other) for other in others]
        if len(rest) == 1 and MOMENT.fullmatch(fold("".join(days[:1]))):
            rest = [[_clock(cell) for cell in rest[0]]]
        cells = [" ".join(parts) for parts in zip(days, *rest, strict=True)]
        table = replace(table, frame=pd.DataFrame({name: cells}, table.lines, dtype=str))
    return read_times(table, name, time_format)


def read_events(
    path: Path,
    reader: Reader,
    time: str | None,
    named: str | None,
    time_format: str | None,
    by: str | None,
    units: Spellings | None,
) -> pd.DataFrame:
    """Return a list of events with the column `TIME`, and perhaps `END` and `UNIT`.

    `time` names the logs' column of times, and `named` the events' own, if the user gave them. If
    the logs have `units`, so must the events.
    """
    wanted = [*(named or time or "").split(","), by, *TIME_NAMES, *(start for start, _ in _SPANS)]
    table = reader.read_list(path, list(filter(None, wanted)))
    start, end = _start_and_end(table, time, named)
    events: dict[str, Any] = {TIME: times_in(table, start, time_format)}
    if end:
        ended = np.flatnonzero(~are_gaps(table, end[0]))
        ends = times_in(table.take(ended), end, time_format) if len(ended) else events[TIME][:0]
        events[END] = pd.Series(ends, ended).reindex(range(len(table)))
    others = [name for name in table.columns if name not in (*start, *end)]
    if units is not None:
        events[UNIT] = units.of(read_names(table, _unit_column(table, others, by)))
    elif groups := [n for n in others if columns.reason_by_name(table, n) == columns.GROUP]:
        raise TableError(
            f"{table.source}, column {groups[0]!r} seems to name several units, but the logs have "
            "none. Pass --by or --files units, or keep only this machine's events."
        )
    return pd.DataFrame(events)


def _start_and_end(
    table: Table, time: str | None, named: str | None
) -> tuple[list[str], list[str]]:
    """Return the columns of an event's start, and those of its end if it has one."""
    for pair in _SPANS if named is None else [named.split(":")]:
        if len(pair) == 2 and (named or all(map(table.get, pair))) and not table.get(named or ":"):
            start, end = (time_columns(table, name, "--event-time") for name in pair)
            return start, end
    shared = time if time is not None and all(map(table.get, time.split(","))) else None
    return time_columns(table, named or shared, "--event-time"), []


def _unit_column(table: Table, others: list[str], by: str | None) -> str:
    if by is None and (named := table.get("unit") or (len(others) == 1 and others[0])):
        return named
    if by is None:
        raise TableError(f"{table.source}: which of {listing(others)} holds the unit? Pass --by.")
    return table.find(by, "--by")


def _clock(cell: str) -> str:
    """Spell a whole hour as a time of day."""
    return f"{int(cell):02}:00" if cell.isdecimal() and len(cell) <= 2 else cell


def _time_of_day(table: Table, name: str) -> str | None:
    """Return a column that may complete bare dates, which alone would pass for midnight."""
    head = table.take(slice(HEAD_ROWS))
    days = [fold(_MIDNIGHT.sub("", cell)) for cell in head.text(name)]
    if not days or not all(MOMENT.fullmatch(day) and not re.search(r":|\dt", day) for day in days):
        return None
    others = (other for other in table.columns if other != name)
    return next(
        (
            other
            for other in others
            if _OF_THE_DAY.fullmatch(name_key(other))
            or CLOCK.fullmatch(fold(head.text(other).iloc[0]))
        ),
        None,
    )


def _holds_times(table: Table, name: str) -> bool:
    first = table.take(slice(1))
    by_name = columns.reason_by_name(first, name) == columns.TIME
    return by_name or any(MOMENT.fullmatch(fold(cell)) for cell in first.text(name))
