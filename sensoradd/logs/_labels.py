"""Labels for a table of windows, from a list of events."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._data import Timing, window_of
from sensoradd._utils import Bools, listing, nearest
from sensoradd.logs._clock import Clock, Ticks, as_times
from sensoradd.logs._stamps import Stamps
from sensoradd.logs._statistics import OF_TIMES
from sensoradd.logs._tables import as_table, unit_codes, units_of

_EVENTS, _SPAN = "The list of events", ("start", "end")


def label(
    X: Any, events: Any, *, horizon: Any = 0, time: Hashable = "time", by: Hashable = None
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
    time, by
        The columns of `events` that hold the time and the unit. `time` may be a pair, for a start
        and an end. By default the unit's column is named as in `X`.

    Examples
    --------
    >>> X = pd.DataFrame(index=pd.Index([1, 2, 3, 4, 5, 6], name="time"))
    >>> label(X, pd.DataFrame({"time": [4]}), horizon=2).to_dict()
    {1: False, 2: True, 3: True, 4: False}
    """
    X = _indexed(X, time, by)
    rows, window = X.index, window_of(X) or 0
    *unit_level, time_level = rows.names
    if by is not None and not unit_level:
        raise ValueError(f"by is {by!r}, but X has no units. Pass by to windows too.")
    by = by if by is not None else next(iter(unit_level), None)
    ends = _time_columns(events, time, time_level)
    events = as_table(_EVENTS, events, *ends, by)
    own = as_times("X", rows.get_level_values(-1))
    times = [as_times(_EVENTS, events[end]) for end in ends]
    names = "the list of events", "the list of their ends"
    owners = {"The table of windows": own} | dict(zip(names, times, strict=False))
    clock = Clock.of(owners, _step(own))
    units = units_of("X", rows.to_frame(), next(iter(unit_level), None))
    now = Stamps(units.codes.astype(np.intp), clock.ticks("X", own))
    named = units_of(_EVENTS, events, by)
    starts = Stamps(unit_codes(named, units.categories), clock.ticks(_EVENTS, times[0]))
    if len(unknown := named[starts.units < 0].unique()):
        raise ValueError(
            f"The events name the unit {listing(unknown)}, which no log has a row for; the logs "
            f"have {listing(units.categories)}.{nearest(unknown[0], units.categories)} Correct it, "
            "or drop its events."
        )
    reach = 0 if horizon is None else clock.duration("horizon", horizon, zero=len(ends) == 2)
    started = starts.take(starts.order())
    past = started.count_until(*now)
    wait = -started.lag(past, now)
    if len(ends) == 2:  # Within an event, more have started than have ended.
        stops = starts._replace(ticks=_end_ticks(clock, times, starts.ticks))
        wait[past > stops.take(stops.order()).count_until(now.units, now.ticks - 1)] = 0
    y: Any = wait / clock.scale if horizon is None else wait <= reach
    if horizon is None:
        known = ~np.isnan(wait)
    else:
        known = y | (now.ticks + reach <= now.extent()["max"][now.units].to_numpy())
    order = now.order()
    known[order] &= ~is_silent(X.iloc[order])
    timing = Timing(time_level, next(iter(unit_level), None), window + reach / clock.scale)
    timing = timing._replace(window=window or None)
    return timing.attached(pd.Series(y, rows, name="label")[known])


def _indexed(X: Any, time: Hashable, by: Hashable) -> pd.DataFrame:
    """Return the table indexed by its units, if any, and times, which may have been columns."""
    table = as_table("X", X)
    if time in table.columns:
        return as_table("X", table, by).set_index([time] if by is None else [by, time])
    if table.index.nlevels > 2 or None in table.index.names:
        raise ValueError("X must be indexed by time, or by unit and time, as windows gives it.")
    return table


def is_silent(X: pd.DataFrame) -> Bools:
    """Mark the rows whose windows hold no reading. They must be in order of unit and time.

    States and trips are logged only as they happen. Where there is nothing else, a silence counts
    only if it outlasts the rest of its unit's log, as that after a stray time does.
    """
    window = window_of(X) or 0
    counts, since = (X.filter(regex=f"[._]{s}$").select_dtypes("number") for s in OF_TIMES)
    numbers = X.select_dtypes("number").drop(columns=[*counts, *since])
    heard = [numbers.notna(), counts.fillna(0) > 0, since.fillna(window) < window]
    silent = pd.Series(~np.hstack([part.to_numpy(bool) for part in heard]).any(axis=1))
    if not numbers.shape[1]:
        units = X.index.codes[0] if X.index.nlevels > 1 else np.zeros(len(X), int)
        lengths = silent.groupby([units, (~silent).cumsum()]).transform("sum")
        silent &= (lengths / np.bincount(units)[units]).between(0.5, 1, inclusive="neither")
    return np.asarray(silent)


def _time_columns(events: Any, time: Any, level: Hashable) -> tuple[Hashable, ...]:
    if isinstance(time, tuple | list):
        if len(time) != 2:
            raise ValueError(f"time must be one column, or a start and an end; got {time!r}.")
        return tuple(time)
    table = as_table(_EVENTS, events)
    names = {*table.columns, *table.index.names}
    choices = [(time,), (level,), _SPAN] if time == "time" else [(time,)]
    return next((choice for choice in choices if set(choice) <= names), (time,))


def _step(times: pd.Index) -> float | None:
    """Return the least step between plain numbers."""
    steps = np.diff(np.unique(times)) if times.dtype.kind in "iuf" else ()
    return float(min(steps)) if len(steps) else None


def _end_ticks(clock: Clock, times: list[pd.Index], starts: Ticks) -> Ticks:
    ends, ended = np.full(len(starts), np.iinfo(np.int64).max), times[1].notna()
    ends[ended] = clock.ticks(_EVENTS, times[1][ended])
    if (backwards := ends < starts).any():
        start, end = (own[backwards][0] for own in times)
        raise ValueError(f"An event ends at {end}, before its start at {start}. Correct it.")
    return ends
