"""A list of events, the labels that it gives to windows, and an alarm judged by it."""

import json
import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sensoradd._data import Timing, as_pandas, window_of
from sensoradd._utils import Bools, Floats, Ints, listing, nearest
from sensoradd.logs._record import Record, indexed
from sensoradd.logs._stamps import MOST_TICKS, Clock, Stamps, Ticks, as_times
from sensoradd.logs._statistics import OF_TIMES
from sensoradd.logs._tables import as_table, unit_codes, units_of

_OWNER, _SPAN = "The list of events", ("start", "end")

_MOST_CENSORED, _FEWEST_CAPPED = 1 / 3, 0.05
"""If a larger share of the rows is left out for having no event ahead, the rest make lives seem far
too short. A cap cures that only if it keeps at least this share of such rows."""


@dataclass(frozen=True, eq=False)
class Events:
    """Events on a `record`'s clock, with any `ends`. The horizon is `reach` ticks."""

    record: Record
    starts: Stamps
    ends: Ticks | None
    reach: int

    @classmethod
    def read(cls, record: Record, events: Any, horizon: Any, time: Any, by: Hashable) -> "Events":
        """Read the caller's table. The arguments are those of `label`."""
        names, clock = _time_columns(events, time, record.index.names[-1]), record.clock
        by = record.by if by is None else by
        table = as_table(_OWNER, events, *names, by)
        times = [as_times(_OWNER, table[name]) for name in names]
        owners = dict(zip(["the list of events", "the list of their ends"], times, strict=False))
        Clock.of({"The table of windows": record.times} | owners, None)  # They must share one.
        named = units_of(_OWNER, table, by)
        starts = Stamps(unit_codes(named, record.units), clock.ticks(_OWNER, times[0]))
        if len(unknown := named[starts.units < 0].unique()):
            raise ValueError(
                f"The events name the unit {listing(unknown)}, which no log has a row for; the "
                f"logs have {listing(record.units)}.{nearest(unknown[0], record.units)} Correct "
                "it, or drop its events."
            )
        ends = _end_ticks(clock, times, starts.ticks) if len(times) == 2 else None
        reach = 0 if horizon is None else clock.duration("horizon", horizon, zero=len(times) == 2)
        return cls(record, starts, ends, reach)

    @classmethod
    def noted(cls, record: Record, timing: Timing | None) -> "Events | None":
        """Return the events that came with labels, but not those before or after a unit's rows."""
        if timing is None or timing.events is None:
            return None
        clock, codes = record.clock, {str(unit): i for i, unit in enumerate(record.units)}
        known = {(codes[unit], *at) for unit, *at in json.loads(timing.events) if unit in codes}
        units, *times = zip(*sorted(known), strict=True) if known else ((), ())
        ticks, *ends = map(clock.of_plain, times)
        starts, reach = Stamps(np.array(units, int), ticks), (timing.horizon or 0) * clock.scale
        events = cls(record, starts, ends[0] if ends else None, round(reach))
        low, high = events.bounds
        before, after = (record.stamps.lag(rows, starts) for rows in (high - 1, high))
        within = (before <= record.step * clock.scale) | ~np.isnan(before + after)
        return events.take((low < high) | within)

    def take(self, chosen: Bools) -> "Events":
        ends = None if self.ends is None else self.ends[chosen]
        return replace(self, starts=self.starts.take(chosen), ends=ends)

    def as_lists(self) -> list[list[Any]]:
        """Return each event as `Timing.events` holds it."""
        times = [self.starts.ticks] + ([] if self.ends is None else [self.ends])
        units = map(str, self.record.units[self.starts.units])
        return list(map(list, zip(units, *map(self.record.clock.plain, times), strict=True)))

    @cached_property
    def bounds(self) -> tuple[Ints, Ints]:
        """The slice of the record's rows that have each event within their horizon."""
        (units, ticks), count = self.starts, self.record.stamps.count_until
        last = ticks - 1 if self.ends is None else self.ends
        return count(units, ticks - self.reach - 1), count(units, last)

    @property
    def run_ups(self) -> list[slice]:
        """The rows within each `noted` event's horizon or, if it has none, the last before it."""
        return [slice(min(low, high - 1), high) for low, high in zip(*self.bounds, strict=True)]

    @cached_property
    def due(self) -> Bools:
        """Which of the record's rows have any event within their horizon."""
        begun, over = (np.bincount(b, minlength=len(self.record.order) + 1) for b in self.bounds)
        return np.cumsum(begun - over)[:-1] > 0

    def leads(self, sounding: Bools) -> Floats:
        """Return the ticks to each event from its first sounding row, or NaN if it has none."""
        (low, high), rows = self.bounds, np.append(np.flatnonzero(sounding), len(sounding))
        first = rows[np.searchsorted(rows, low)]
        return self.record.stamps.lag(np.where(first < high, first, -1), self.starts)


def label(
    X: Any,
    events: Any,
    *,
    horizon: Any = 0,
    cap: Any = None,
    time: Hashable = "time",
    by: Hashable = None,
) -> pd.Series:
    """Label each row True if its unit has an event in (t, t + horizon], where t is the row's time.

    A row is left out if it has no such event and its horizon passes its unit's last row, since
    nothing is known of that time. So is a row without any reading, as when the logger was off.

    Neighbouring rows are nearly alike, so they must not be split between training and test. A
    `Controller` or `SensorSelector` that is given these labels, and no `groups`, therefore
    validates by unit. If there are only one or two units, or they fail together, it validates by
    blocks of time, with a gap of window plus horizon between training and test.

    Parameters
    ----------
    X
        A table from `windows`.
    events
        A table with a row for each event, such as a failure. If it has the columns `start` and
        `end` in place of a time, the rows within an event are True too. An event without an end
        has not yet ended.
    horizon
        How far ahead the alarm should see. With None, the label is the time to the next event, in
        seconds or in the times' own numbers, and 0 within an event. Events with a start and an end
        need no horizon.
    cap
        The most that the time to the next event can be. A row with no event for at least so long
        gets `cap`, so that units that never failed count too. Without it such rows are left out,
        and it is an error if they are over a third of all. So it is if `cap` is too long to keep
        any but a few of them.
    time, by
        The columns of `events` that hold the time and the unit. `time` may be a pair, for a start
        and an end. By default the unit's column is named as in `X`.

    Examples
    --------
    >>> X = pd.DataFrame(index=pd.Index([1, 2, 3, 4, 5, 6], name="time"))
    >>> label(X, pd.DataFrame({"time": [4]}), horizon=2).to_dict()
    {1: False, 2: True, 3: True, 4: False}
    """
    if cap is not None and horizon not in (0, None):
        raise ValueError("cap limits the time to the next event, which has no horizon. Pass one.")
    X = indexed("X", X, time, by)
    record, made, ahead = Record(X.index), Timing.of(X), horizon is not None and cap is None
    now, clock, heard = record.stamps, record.clock, ~is_silent(X.iloc[record.order])
    listed = Events.read(record, events, horizon if ahead else None, time, by)
    left = now.extent()["max"][now.units].to_numpy() - now.ticks
    timing = Timing(X.index.names[-1], record.by, made.gap if made else 0.0, window_of(X))
    if ahead:
        y: Any = listed.due
        known, reach = y | (listed.reach <= left), listed.reach / clock.scale
        noted = json.dumps(listed.as_lists())
        timing = timing._replace(gap=timing.gap + reach, horizon=reach, events=noted)
    else:
        most = math.inf if cap is None else clock.duration("cap", cap)
        starts = listed.starts.take(listed.starts.order())
        wait = np.where(listed.due, 0, -starts.lag(starts.count_until(*now), now))
        y, known = np.fmin(wait, most) / clock.scale, ~np.isnan(wait) | (most <= left)
        timing = timing._replace(cap=most / clock.scale)
        lost, capped = ((heard & np.isnan(wait) & rows).sum() for rows in (~known, known))
        if lost > _MOST_CENSORED * heard.sum() and capped < _FEWEST_CAPPED * (lost + capped):
            raise ValueError(
                f"{lost:,} of {heard.sum():,} rows have no event ahead. Without them, the time "
                "left would seem far too short. Pass cap (--cap), the longest time worth telling "
                "apart. It must be well under the logs of the units that have not failed, so that "
                "they count too."
            )
    given = np.argsort(record.order)
    return timing.attached(pd.Series(y[given], X.index, name="label")[(known & heard)[given]])


def is_silent(X: pd.DataFrame) -> Bools:
    """Mark the rows whose windows hold no reading. They must be in order of unit and time.

    States and trips are logged only as they happen. Where there is nothing else, a silence counts
    only if it outlasts the rest of its unit's log, as that after a stray time does.
    """
    window = (window_of(X) or {"length": 0})["length"]
    timed = (X.filter(regex=rf"[._]{stat}(_\d[^_]*)?$") for stat in OF_TIMES)
    counts, since = (columns.select_dtypes("number") for columns in timed)
    numbers = X.select_dtypes("number").drop(columns=[*counts, *since])
    heard = [numbers.notna(), counts.fillna(0) > 0, since.fillna(window) < window]
    silent = pd.Series(~np.hstack([part.to_numpy(bool) for part in heard]).any(axis=1))
    if not numbers.shape[1]:
        units = X.index.codes[0] if X.index.nlevels > 1 else np.zeros(len(X), int)
        lengths = silent.groupby([units, (~silent).cumsum()]).transform("sum")
        silent &= (lengths / np.bincount(units)[units]).between(0.5, 1, inclusive="neither")
    return np.asarray(silent)


class Alarms(NamedTuple):
    """The two tables that `alarms` gives."""

    events: pd.DataFrame
    false_alarms: pd.DataFrame


def alarms(
    sounding: Any, events: Any, *, horizon: Any, time: Hashable = "time", by: Hashable = None
) -> Alarms:
    """Tell which events an alarm warned of and how early, and when it sounded for nothing.

    Parameters
    ----------
    sounding
        A boolean Series, indexed as `windows` indexes its rows.
    events, horizon, time, by
        As for `label`. A row is within the horizon of an event if `label` would make it True.

    Returns
    -------
    events : pandas.DataFrame
        The list of events with three more columns. `warned` is whether any row within the horizon
        sounded, and `lead` is the time from the first that did to the event's start. `rows` counts
        the rows within the horizon: with none, the record cannot tell.
    false_alarms : pandas.DataFrame
        The unit, `start`, `end` and `rows` of each unbroken run of sounding rows of which none is
        within the horizon of an event. A missing row breaks a run.

    Examples
    --------
    >>> sounding = pd.Series([True, False, False, True, True], pd.Index(range(5), name="time"))
    >>> judged = alarms(sounding, pd.DataFrame({"time": [5]}), horizon=3)
    >>> judged.events["lead"].tolist(), judged.false_alarms["start"].tolist()
    ([2.0], [0])
    """
    if not isinstance(sounding, pd.Series) or not sounding.isin([False, True]).all():
        raise TypeError(
            "sounding must be a Series of True and False, without gaps, such as "
            "pd.Series(model.predict(X), X.index)."
        )
    if horizon is None:
        raise ValueError("horizon must say how far ahead the alarm should see, such as '12h'.")
    record = Record(indexed("sounding", sounding.rename("sounding"), time, by).index, "sounding")
    listed = Events.read(record, events, horizon, time, by)
    on = sounding.to_numpy(bool)[record.order]
    leads, (low, high) = listed.leads(on), listed.bounds
    lead = pd.to_timedelta(leads) if record.clock.dated else leads / record.clock.scale
    judged = pd.DataFrame(as_pandas(events)).assign(
        warned=~np.isnan(leads), lead=lead, rows=high - low
    )
    firsts, lasts = record.false_runs(on, listed.due)
    unit = {} if record.by is None else {record.by: record.units[record.stamps.units[firsts]]}
    start, end = (record.times[record.order[rows]] for rows in (firsts, lasts))
    return Alarms(
        judged, pd.DataFrame(unit | {"start": start, "end": end, "rows": lasts - firsts + 1})
    )


def _time_columns(events: Any, time: Any, level: Hashable) -> tuple[Hashable, ...]:
    if isinstance(time, tuple | list):
        if len(time) != 2:
            raise ValueError(f"time must be one column, or a start and an end; got {time!r}.")
        return tuple(time)
    table = as_table(_OWNER, events)
    names = {*table.columns, *table.index.names}
    choices = [(time,), (level,), _SPAN] if time == "time" else [(time,)]
    return next((choice for choice in choices if set(choice) <= names), (time,))


def _end_ticks(clock: Clock, times: list[pd.Index], starts: Ticks) -> Ticks:
    ends, ended = np.full(len(starts), MOST_TICKS), times[1].notna()
    ends[ended] = clock.ticks(_OWNER, times[1][ended])
    if (backwards := ends < starts).any():
        start, end = (own[backwards][0] for own in times)
        raise ValueError(f"An event ends at {end}, before its start at {start}. Correct it.")
    return ends
