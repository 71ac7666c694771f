"""Summarises logs in sliding windows, with a row for each unit at regular times."""

import re
from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._data import Recipe, Timing
from sensoradd._utils import MAX_CELLS, MAX_ROWS, brief, check_choice, count, listing, nearest
from sensoradd.logs._stamps import Clock, Stamps, as_times
from sensoradd.logs._statistics import OF_NUMBERS, OF_STATES, OF_TIMES, Rolling
from sensoradd.logs._tables import Log, Signal, all_units, as_table, read_logs, unit_codes, units_of

Stats = Collection[str] | Mapping[str, Collection[str]] | None

_ALL = tuple(dict.fromkeys(OF_NUMBERS + OF_STATES))

COLUMN = re.compile(rf"(?P<prefix>.*[._])(?P<stat>{'|'.join(_ALL)})(_\d[^_]*)?")
"""The name of a column, which ends in its window if there are several."""


def windows(
    readings: Any,
    *,
    every: Any,
    window: Any,
    hold: Any = None,
    time: Hashable = "time",
    by: Hashable = None,
    stats: Stats = None,
    tag: Hashable = None,
    value: Hashable = None,
    at: pd.Index | None = None,
) -> pd.DataFrame:
    """Summarise logs in sliding windows, as a table with a row for each unit and time.

    The row at time t summarises the readings in (t - window, t], and uses nothing later. Its
    statistics depend on what was logged:

    - Numbers give `mean`, `std`, `min`, `max`, `last` and `slope`. These are missing if the window
      has no reading.
    - Words, booleans and categories are states. They give `count`, `last`, and the time `since` the
      last. The last two look back past the window.
    - A log of times alone gives `count` and `since`.

    Slopes and times are in seconds, or in the times' own units if the times are numbers.

    Parameters
    ----------
    readings
        A mapping from sensor name to table; or one table with a column for each sensor; or one long
        table. Sampling rates may differ, and times may be unsorted or repeated. But if they repeat
        for each value of some column, that column must be given as `by` or `tag`.
    every, window
        The step between rows, and how far each row looks back. They are durations such as "10min",
        or numbers if the times are numbers. Rows fall on multiples of `every`, between each unit's
        first reading and its last. Times with a zone are counted in UTC. `window` may be a list,
        such as ["1h", "6h"].
    hold
        For logs that record only changes. A reading then stands until the next, for at most this
        long, and `mean`, `std` and `slope` are weighted by time.
    time, by
        The columns, or index levels, of the time and of the unit, such as the machine.
    stats
        The statistics to give, for each log that has them; or a mapping from sensor name to those.
    tag, value
        The columns of a long table that hold the sensor's name and its reading.
    at
        The rows to give instead of multiples of `every`, such as the index of labels that were made
        from another log.

    Returns
    -------
    pandas.DataFrame
        It is indexed by (`by`, `time`). Its columns are called `<sensor>.<stat>`, or
        `<sensor>.<column>_<stat>` for a log of several columns. With several windows, they end in
        `_<window>`.

    Examples
    --------
    >>> heat = pd.DataFrame({"time": [1, 2, 3, 4], "degrees": [20, 22, 27, 25]})
    >>> X = windows({"heat": heat}, every=2, window=2, stats=["mean", "slope"])
    >>> X.to_dict("index")
    {2: {'heat.mean': 21.0, 'heat.slope': 2.0}, 4: {'heat.mean': 26.0, 'heat.slope': -2.0}}
    """
    layout: dict[str, Any] = {"time": time, "by": by, "tag": tag, "value": value}
    spans = {"every": every, "window": window, "hold": hold}
    return summarise(read_logs(readings, **layout), layout, stats, at, spans)


def summarise(
    logs: list[Log], layout: Any, stats: Stats, at: Any, spans: Any, serving: bool = False
) -> pd.DataFrame:
    """Do the work of `windows`, on logs that were read with the arguments `layout`.

    When `serving`, a unit's rows go on while its last reading stands, or its latest change could
    never sound an alarm. In training they end with it, since the unit may have failed for good.
    """
    every, window, hold = spans["every"], spans["window"], spans["hold"]
    time, by, signals = layout["time"], layout["by"], [s for log in logs for s in log.signals]
    if at is None and not any(len(log.times) for log in logs):
        raise ValueError("The logs have no rows. Check the period that they were taken from.")
    asked = [] if at is None else [_as_log(at, time, by)]
    units = all_units(logs + asked)
    clock = Clock.of({log.owner: log.times for log in logs + asked}, every)
    step, lengths = clock.duration("every", every), _lengths(clock, window)
    held = 0 if hold is None else clock.duration("hold", hold)
    chosen = _chosen(stats, signals)
    stamps = [
        Stamps(unit_codes(log.units, units), clock.ticks(log.owner, log.times))
        for log in logs + asked
    ]
    if at is None:
        width = len(lengths) * sum(map(len, chosen.values()))
        rows = _grid(stamps, clock, step, held if serving else 0, every, width)
        at = clock.times(rows.ticks).rename(time)
        at = at if by is None else pd.MultiIndex.from_arrays([units[rows.units].rename(by), at])
    else:
        rows = stamps.pop()
    columns: dict[str, Any] = {}
    for log, own in zip(logs, stamps, strict=True):
        for prefix, times, values in _in_order(log, own):
            for name, length in lengths.items():
                rolling = Rolling(rows, length, held, clock.scale)
                found = rolling.statistics(chosen[prefix], times, values)
                end = f"_{name}" if len(lengths) > 1 else ""
                columns |= {prefix + stat + end: found[stat] for stat in chosen[prefix]}
    spans = {"every": clock.span(step), "window": [*lengths], "hold": hold and clock.span(held)}
    longest, sensors = max(lengths.values()) / clock.scale, ".".join({s.sensor: 0 for s in signals})
    recipe = Recipe(length=longest, step=step / clock.scale, spans=spans, layout=layout)
    timing = Timing(time, by, longest + held / clock.scale, recipe | {"sensors": sensors})
    return timing.attached(pd.DataFrame(columns, at, copy=False))


def _lengths(clock: Clock, window: Any) -> dict[Any, int]:
    """Return each window's ticks by its name, which is the caller's own if that is one word."""
    spans = list(window) if pd.api.types.is_list_like(window) else [window]
    lengths = {clock.duration("window", span): span for span in spans}
    if not 0 < len(lengths) == len(spans):
        raise ValueError(f"window must be one span, or several that differ; got {brief(window)}.")
    return {
        span if isinstance(span, str) and re.fullmatch(r"\d[\w.]*", span) else clock.span(n): n
        for n, span in lengths.items()
    }


def _grid(logs: list[Stamps], clock: Clock, step: int, hold: int, every: Any, width: int) -> Stamps:
    """Return the multiples of `step` from each unit's first reading until `hold` after its last.

    None is later than the latest reading of any unit, since nothing is known of that time.
    """
    extents = pd.concat([stamps.extent() for stamps in logs]).groupby(level=0)
    first, last = extents["min"].min(), extents["max"].max()
    last = np.minimum(last + hold, last.max())
    lowest = -(-first.to_numpy() // step)
    sizes = last.to_numpy() // step - lowest + 1
    start, end = clock.times(np.array([first.min(), last.max()]))
    rows = sum(sizes.tolist())
    found = f"From {start} to {end}, a row every {every} gives {count(rows, 'row')}"
    if not rows:
        raise ValueError(f"{found}. Take a shorter step, or a longer log.")
    if rows > MAX_ROWS or rows * width > MAX_CELLS:
        raise ValueError(
            f"{found} of {count(width, 'column')}. The limits are {MAX_ROWS:,} rows and "
            f"{MAX_CELLS:,} cells. Look for a wrong time, or take a longer step."
        )
    steps = np.arange(rows) + np.repeat(lowest - sizes.cumsum() + sizes, sizes)
    return Stamps(np.repeat(first.index.to_numpy(), sizes), steps * step)


def _as_log(at: Any, time: Hashable, by: Hashable) -> Log:
    if not isinstance(at, pd.Index):
        raise TypeError(f"at must be a pandas Index, such as y.index; got {brief(at)}.")
    table = as_table("at", pd.DataFrame(index=at if at.nlevels > 1 else at.rename(time)), time, by)
    return Log("at", as_times("at", table[time]), units_of("at", table, by), [])


def _in_order(log: Log, stamps: Stamps) -> Iterator[tuple[str, Stamps, Any]]:
    """Yield each signal's prefix, and its stamps and values by unit and time, without gaps."""
    order = stamps.order()
    stamps = stamps.take(order)
    for _, prefix, values in log.signals:
        values = np.zeros(len(order)) if values is None else values[order]
        rows = np.flatnonzero(~gaps) if (gaps := pd.isna(values)).any() else slice(None)
        values = values[rows]
        yield prefix, stamps.take(rows), values.astype(float) if values.dtype == object else values


def _chosen(stats: Stats, signals: list[Signal]) -> dict[str, list[str]]:
    """Return each signal's statistics by its prefix: those requested of it, or its defaults."""
    sensors = dict.fromkeys(signal.sensor for signal in signals)
    by_sensor = stats if isinstance(stats, Mapping) else dict.fromkeys(sensors, stats)
    requested = {}
    for sensor, names in by_sensor.items():
        if sensor not in sensors:
            hint = nearest(sensor, sensors) or f" The sensors are {listing(sensors)}."
            raise ValueError(f"stats names {sensor!r}, which has no log.{hint}")
        requested[sensor] = [names] if isinstance(names, str) else list(dict.fromkeys(names or ()))
        for name in requested[sensor]:
            check_choice("Each of stats", name, _ALL)
    chosen: dict[str, list[str]] = {}
    for sensor, prefix, values in signals:
        is_number = isinstance(values, np.ndarray)
        available = _ALL if is_number else OF_TIMES if values is None else OF_STATES
        default = OF_NUMBERS if is_number and values.dtype != object else available
        chosen[prefix] = [s for s in requested.get(sensor, ()) if s in available] or list(default)
    return chosen
