"""Rows in order of unit and time, and the runs in which an alarm sounds on them."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._utils import Bools, Floats, Ints
from sensoradd.logs._stamps import Clock, Stamps, as_times
from sensoradd.logs._tables import as_table, units_of

GAP = 1.5
"""A row that comes more than so many steps after the last has a gap before it."""


class Record:
    """The rows of an index of times, or of units and times.

    `order` sorts them by unit and time. `stamps`, and all rows' values that the methods take, are
    in that order. The `step` between rows is the `usual` one, unless it is given. Both are in
    seconds, or in the times' own numbers.
    """

    def __init__(self, index: pd.Index, owner: str = "X", step: float | None = None) -> None:
        self.index, self.times = index, as_times(owner, index.get_level_values(-1))
        steps = np.diff(np.unique(self.times)) if self.times.dtype.kind in "iuf" else ()
        self.clock = Clock.of({owner: self.times}, float(min(steps, default=1)))
        self.by = index.names[0] if index.nlevels > 1 else None
        units = units_of(owner, pd.DataFrame({self.by: index.get_level_values(0)}), self.by)
        stamps = Stamps(units.codes.astype(np.intp), self.clock.ticks(owner, self.times))
        self.units, self.order = units.categories, stamps.order()
        self.stamps = stamps.take(self.order)
        self._waits = self.stamps.lag(np.arange(len(index)) - 1, self.stamps) / self.clock.scale
        waits = self._waits[self._waits > 0]  # Gaps only lengthen some, hence the lower quartile.
        self.usual = float(np.quantile(waits, 0.25, method="lower")) if len(waits) else 0.0
        self.step = step or self.usual

    def check_series(self) -> None:
        """Raise if rows of one unit share a time, so that none can be said to follow another."""
        if len(twice := self.times[self.order[self._waits == 0]]):
            raise ValueError(
                f"Several rows have the time {twice[0]}, so they are not one series. Index the "
                "rows by unit and time, or drop the repeats."
            )

    @cached_property
    def follows(self) -> Bools:
        """Which rows follow one of their own unit without a gap."""
        self.check_series()
        return self._waits <= GAP * self.step

    def lasting(self, p: Floats, rows: int) -> Floats:
        """Return the least of each row's last so many probabilities, or 0 if a gap is among them.

        An alarm that must persist for so many rows sounds where this level reaches its threshold.
        It is NaN if any of the probabilities is.
        """
        places = np.arange(len(p))
        able = places - np.maximum.accumulate(np.where(self.follows, 0, places)) >= rows - 1
        if len(p) and not able.any():
            raise ValueError(
                f"No unit has {rows:,} rows in a row, at steps of {self.step:.10g} (seconds, or "
                "the times' own numbers), so the alarm could never sound. Pass each unit's earlier "
                "rows too, or lower persist."
            )
        return np.where(able, pd.Series(p).rolling(rows).min(), 0 * p)

    def false_runs(self, sounding: Bools, due: Bools) -> tuple[Ints, Ints]:
        """Return the first and last rows of each run of sounding rows of which none is `due`."""
        goes_on = sounding & np.roll(sounding, 1) & self.follows
        firsts, lasts = (np.flatnonzero(sounding & ~np.roll(goes_on, by)) for by in (0, -1))
        before = np.append(0, np.cumsum(due))
        false = before[firsts] == before[lasts + 1]
        return firsts[false], lasts[false]

    def count_false_runs(self, levels: Floats, due: Bools, thresholds: Floats) -> Any:
        """Count the `false_runs` of each threshold at once.

        Each sounding row that is not due adds one, and each link to a sounding neighbour takes one
        off. That takes two off a run that has due rows at both ends, so it gets one back.
        """
        links, after_due = np.minimum(levels, np.roll(levels, 1)), np.roll(due, 1)
        linked = self.follows & ~(due & after_due)
        firsts = np.flatnonzero(after_due | ~self.follows)
        lasts = np.append(firsts[1:], len(due)) - 1
        bridges = np.minimum.reduceat(links, firsts)[linked[firsts] & due[lasts]]
        added, removed = np.sort(np.append(levels[~due], bridges)), np.sort(links[linked])
        below = np.searchsorted(added, thresholds) - np.searchsorted(removed, thresholds)
        return len(added) - len(removed) - below


def stamps_of(table: pd.DataFrame, time: Hashable = "time", by: Hashable = None) -> pd.Index | None:
    """Return the rows' units, if any, and times: from these columns, or from the index.

    A level holds the time if it has dates or that name. It is None if the rows have no times.
    """
    if time in table.columns or (by is not None and by in table.columns):
        names = [time] if by is None else [by, time]
        return as_table("The table", table, *names[::-1]).set_index(names).index
    index = table.index
    levels = map(index.get_level_values, range(index.nlevels))
    timed = [level.name == time or level.dtype.kind in "mM" for level in levels]
    if index.nlevels > 2 or not any(timed):
        return None
    index = index if timed[-1] else index.swaplevel()
    return index.set_names([*(n or "unit" for n in index.names[:-1]), index.names[-1] or "time"])


def indexed(owner: str, data: Any, time: Hashable, by: Hashable) -> pd.DataFrame:
    """Return a table indexed by its units, if any, and times, which may have been columns."""
    table = as_table(owner, data)
    if time in table.columns:
        return as_table(owner, table, by).set_index([time] if by is None else [by, time])
    if table.index.nlevels > 2 or None in table.index.names:
        raise ValueError(f"{owner} must be indexed by time, or by unit and time, as windows does.")
    if by is not None and table.index.nlevels < 2:
        raise ValueError(f"by is {by!r}, but {owner} has no units. Pass by to windows too.")
    return table
