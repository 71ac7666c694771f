"""Groups and purged folds for rows made from logs, in which neighbouring rows are alike.

References
----------
López de Prado (2018). Advances in Financial Machine Learning, chapter 7. Wiley.
"""

import json
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypedDict, TypeVar

import numpy as np
import pandas as pd

from sensoradd._data.folds import Split
from sensoradd._data.serial import Memory
from sensoradd._data.task import Response
from sensoradd._utils import Bools, Floats, Ints, fill

_KEY = "sensoradd"

_FEWEST_UNITS = 3
"""Nested cross-validation needs one unit to test, and two for the inner folds."""

_FEWEST_BLOCKS, _MOST_BLOCKS, _GAPS_IN_A_BLOCK = 5, 30, 2
"""Standard errors count blocks, so there should be many. But each must be longer than the gap."""

_SHARED_CORRELATION = 0.2
"""Units fail together if one's labels follow those of the others at that time by more than this."""

_MOMENTS_IN_A_GAP, _NEARLY_ALL = 8, 0.9
"""Units are compared this often, and only while this share of the latest ones still has rows."""

_MEMORIES_IN_A_GAP = 2
"""The labels' memory is about the horizon. If the window is unknown, it is taken to be as long."""

Periods = Callable[[int], list[Split]]
"""Gives purged splits of blocks of time, for a number of folds."""

Pandas = TypeVar("Pandas", bound=pd.Series | pd.DataFrame)


class Recipe(TypedDict, total=False):
    """How rows were made from logs, as JSON types. An older file knows only the `length`.

    `length` and `step` are the longest window and the time between rows, in seconds or in the
    times' own numbers. `spans` and `layout` are arguments of `logs.windows`, and `options` those of
    `sensoradd prepare`. `sensors` has their names with dots between, since pandas would copy a list
    at each step.
    """

    length: float
    step: float
    spans: dict[str, Any]
    layout: dict[str, Any]
    options: dict[str, Any]
    sensors: str


class Timing(NamedTuple):
    """The index levels of the time and of any unit, and the `gap` within which rows are alike.

    It travels in the `attrs` of a table or of its labels. The gap is in seconds, or in the times'
    own numbers. `window` is how the rows were made.

    Labels of what lies ahead also note their `horizon`, and their `events` as a JSON list of [unit,
    start] or [unit, start, end]. Labels of the time left note their `cap`, which may be infinite.
    """

    time: Hashable
    by: Hashable
    gap: float
    window: Recipe | None = None
    horizon: float | None = None
    events: str | None = None
    cap: float | None = None

    @classmethod
    def of(cls, data: Any) -> "Timing | None":
        """Return the timing that came with `data`, if its index still has those levels."""
        if not isinstance(data, pd.Series | pd.DataFrame) or _KEY not in data.attrs:
            return None
        timing = cls(**data.attrs[_KEY])
        return timing if {timing.time, timing.by} - {None} <= set(data.index.names) else None

    def attached(self, data: Pandas) -> Pandas:
        """Return `data`, after noting this timing on it."""
        data.attrs[_KEY] = self._asdict()
        return data

    def is_like(self, other: "Timing") -> bool:
        """Tell whether other labels were made in the same way, if from other logs and events."""
        fields = "time", "by", "gap", "horizon", "cap"
        return all(getattr(self, name) == getattr(other, name) for name in fields)

    def merged(self, other: "Timing | None") -> "Timing":
        """Return the timing of these labels followed by others that were made in the same way."""
        if other is None or self.events is None or other.events is None:
            return self._replace(events=None)
        if self.events == other.events:
            return self
        events = dict.fromkeys(map(tuple, json.loads(self.events) + json.loads(other.events)))
        return self._replace(events=json.dumps(list(events)))

    def timeline(self, index: pd.Index) -> "Timeline":
        """Return the units and times of an index that has this timing's levels."""
        units = np.zeros(len(index)) if self.by is None else index.get_level_values(self.by)
        return Timeline(pd.factorize(units)[0], _elapsed(index.get_level_values(self.time)))


class Timeline(NamedTuple):
    """Each row's unit, as a number, and its time, in seconds or in the times' own numbers."""

    units: Ints
    times: Floats

    @classmethod
    def of(cls, index: pd.Index | None) -> "Timeline | None":
        """Return what an index says of units and times, if it may say more than the rows' order.

        The time is its level of dates, or else its last level if that holds numbers and has a name.
        Numbers without a name are taken for row numbers, which a table keeps when it is shuffled on
        purpose. The other levels that repeat are the unit.
        """
        if index is None:
            return None
        if index.dtype.kind in "iufMm" and index.is_monotonic_increasing and index.is_unique:
            return None
        levels = [_as_dates(index.get_level_values(i)) for i in range(index.nlevels)]
        dated = [i for i, level in enumerate(levels) if level.dtype.kind in "Mm"]
        time = levels.pop(dated[-1] if dated else -1)
        if not (dated or (time.dtype.kind in "iuf" and time.name is not None)):
            return None
        levels = [np.zeros(len(time)), *(level for level in levels if not level.is_unique)]
        return cls(pd.MultiIndex.from_arrays(levels).factorize()[0], fill(_elapsed(time)))

    def taking_turns(self) -> "Timeline":
        """Return the timeline in which the nth row of each time belongs to the nth unit."""
        return self._replace(units=pd.Series(self.times).groupby(self.times).cumcount().to_numpy())

    @property
    def order(self) -> Ints:
        """The rows in order of time, one unit after the other."""
        return np.lexsort((self.times, self.units))

    def memory(self, target: Response) -> int:
        """Return the labels' memory in this order. It is 0 if they are merely sorted."""
        if Memory.of(target.take(np.argsort(self.times, kind="stable"))).sorted:
            return 0
        memory = Memory.of(target.take(self.order))
        return 0 if memory.sorted else memory.labels

    def gap(self, memory: int) -> float:
        """Return the time within which rows are taken to be alike, given the labels' memory."""
        order = self.order
        steps = np.diff(self.times[order])[np.diff(self.units[order]) == 0]
        return _MEMORIES_IN_A_GAP * memory * float(np.median(steps)) if len(steps) else 0.0

    def plan(self, target: Response, gap: float) -> tuple[Ints, Periods | None]:
        """Return each row's group: its unit, or its block of time, and how to fold blocks."""
        units, times = self
        if units.any() and not _fail_together(units, times, target.task.halves(target.y), gap):
            if units.max() + 1 >= _FEWEST_UNITS:
                return units, None
            times = times + units * 2 * (times.max() + gap)  # One log after the other.
        moments, places = np.unique(times, return_inverse=True)
        usual = pd.Series(target.y, dtype=float).groupby(places).median().to_numpy()
        blocks = _blocks(moments, _may_start(usual, bool(target.task.classes)), gap)[places]
        return blocks, partial(_purged, times, blocks, gap)


def window_of(*parts: Any) -> Recipe | None:
    """Return the recipe of the first of these tables, columns or rows that `logs.windows` made.

    Unlike the folds, it holds whatever has become of the index.
    """
    notes = (part.attrs.get(_KEY) for part in parts if isinstance(part, pd.Series | pd.DataFrame))
    return next((Timing(**note).window for note in notes if note), None)


def _as_dates(level: pd.Index) -> pd.Index:
    """Return dates for a level of periods, or of dates as a file holds them; or else the level."""
    if isinstance(level, pd.CategoricalIndex):
        level = pd.Index(np.asarray(level), name=level.name, tupleize_cols=False)
    if isinstance(level, pd.PeriodIndex):
        return level.to_timestamp()
    if level.inferred_type in ("string", "date", "datetime"):
        with suppress(ValueError):
            return pd.to_datetime(level, format="ISO8601", utc=True)
    return level


def _elapsed(times: pd.Index) -> Floats:
    elapsed = times - times.min()
    if elapsed.dtype.kind == "m":  # An index that Arrow backs has no methods for times.
        elapsed = pd.TimedeltaIndex(elapsed).total_seconds()
    return np.asarray(elapsed, float)


def _fail_together(units: Ints, times: Floats, y: Bools, gap: float) -> bool:
    """Tell whether events strike several units at once, as when a whole plant trips.

    Anything that the units share, such as the weather, then tells a model which moment it is, and
    the other units' labels tell it the rest. Units that each run to one failure, at different
    times, are alike only in their age.
    """
    moments = times // (gap / _MOMENTS_IN_A_GAP) if gap else times
    own = pd.Series(y, dtype=float).groupby([units, moments]).mean()
    changes = own.round().groupby(level=0).diff().abs().groupby(level=0).sum()
    if changes.median() <= 1 and np.ptp(pd.Series(times).groupby(units).max()) > gap:
        return False
    present = own.groupby(level=1).size()
    # In the last horizon of a log, only the units that fail have rows.
    lately = present.rolling(_MOMENTS_IN_A_GAP + 1, min_periods=1).max()
    present = present[(present > 1) & (present >= _NEARLY_ALL * lately)]
    own = own[own.index.isin(present.index, level=1)]
    at_once = own.groupby(level=1)
    others = (at_once.transform("sum") - own) / (at_once.transform("size") - 1)
    return min(own.nunique(), others.nunique()) > 1 and own.corr(others) > _SHARED_CORRELATION


def _may_start(y: Floats, classes: bool) -> Bools:
    """Mark the moments at which a block can start without dividing an event.

    The time to the next event rises only after one. Of classes, the commonest is the quiet time.
    """
    if not classes:
        return np.append(True, y[1:] > y[:-1])
    return np.append(True, (y[1:] != y[:-1]) | (y[1:] == pd.Series(y).mode()[0]))


def _blocks(times: Floats, may_start: Bools, gap: float) -> Ints:
    """Number sorted moments by blocks of about equal size."""
    fitting = np.minimum(np.diff(times) / gap, 1).sum() / _GAPS_IN_A_BLOCK if gap else _MOST_BLOCKS
    count = int(np.clip(fitting, _FEWEST_BLOCKS, _MOST_BLOCKS))
    rows, starts = np.arange(len(times)), np.flatnonzero(may_start)
    wished = starts[np.searchsorted(starts, rows, "right") - 1] * count // len(rows)
    return np.asarray(pd.factorize(wished)[0], dtype=np.intp)


def _purged(times: Floats, blocks: Ints, gap: float, most: int) -> list[Split]:
    """Return purged folds: test each run of blocks, and train on rows over `gap` away from it.

    Each fold is one period, so few rows are lost to gaps and a slow drift cannot pass for signal.
    """
    count, splits = blocks.max() + 1, []
    folds = blocks * min(most, count) // count
    for fold in range(folds.max() + 1):
        test = np.flatnonzero(folds == fold)
        apart = (times < times[test].min() - gap) | (times > times[test].max() + gap)
        if apart.any():
            splits.append(Split(np.flatnonzero(apart), test))
    return splits
