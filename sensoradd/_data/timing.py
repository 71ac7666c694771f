"""Groups and purged folds for rows made from logs, in which neighbouring rows are alike.

References
----------
López de Prado (2018). Advances in Financial Machine Learning, chapter 7. Wiley.
"""

import re
from collections.abc import Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from sensoradd._data.folds import Split
from sensoradd._data.task import Target
from sensoradd._utils import Bools, Floats, Ints

_KEY = "sensoradd"

_FEWEST_UNITS = 3
"""Nested cross-validation needs one unit to test, and two for the inner folds."""

_FEWEST_BLOCKS, _MOST_BLOCKS, _GAPS_IN_A_BLOCK = 5, 30, 2
"""Standard errors count blocks, so there should be many. But each must be longer than the gap."""

_FOLDS = 5
"""Each fold is one period: few rows are lost to gaps, and a slow drift cannot pass for signal."""

_SHARED_CORRELATION = 0.2
"""Units fail together if one's labels follow those of the others at that time by more than this."""

_MOMENTS_IN_A_GAP, _NEARLY_ALL = 8, 0.9
"""Units are compared this often, and only while this share of the latest ones still has rows."""

_ZONE = re.compile(
    r"\d:\d\d(?::\d\d)?(?:[.,]\d+)?(?: ?[ap]m)? ?(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?)$"
    r"|t\d+(?:z|[+-][\d:]+)$",
    re.IGNORECASE,
)
"""Matches a time of day that ends in a zone or an offset, with or without colons."""

Pandas = TypeVar("Pandas", bound=pd.Series | pd.DataFrame)


class Timing(NamedTuple):
    """The index levels of the time and of any unit, and the `gap` within which rows are alike.

    It travels in the `attrs` of a table or of its labels. The gap is in seconds, or in the times'
    own numbers.
    """

    time: Hashable
    by: Hashable
    gap: float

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

    def plan(self, index: pd.Index, target: Target) -> tuple[Ints, list[Split] | None]:
        """Return each row's group: its unit, or else its block of time. Blocks come with splits."""
        level = index.get_level_values(self.time)
        elapsed = level - level.min()
        times = np.asarray(elapsed.total_seconds() if elapsed.dtype.kind == "m" else elapsed, float)
        if self.by is not None:
            units, names = pd.factorize(index.get_level_values(self.by))
            if not _fail_together(units, times, target.task.halves(target.y), self.gap):
                if len(names) >= _FEWEST_UNITS:
                    return units.astype(np.intp), None
                times = times + units * 2 * (times.max() + self.gap)  # One log after the other.
        moments, places = np.unique(times, return_inverse=True)
        usual = pd.Series(target.y, dtype=float).groupby(places).median().to_numpy()
        blocks = _blocks(moments, _may_start(usual, bool(target.task.classes)), self.gap)[places]
        return blocks, _purged(times, blocks, self.gap)


def window_of(*parts: Any) -> float | None:
    """Return the window of the first of these tables, columns or rows that `logs.windows` made.

    Unlike the folds, it holds whatever has become of the index.
    """
    notes = (part.attrs.get(_KEY) for part in parts if isinstance(part, pd.Series | pd.DataFrame))
    return next((Timing(**note).gap for note in notes if note), None)


def has_zone(times: Any) -> Bools:
    """Mark the times, as text or as objects, that end in a zone."""
    found = (_ZONE.search(str(time).strip()) is not None for time in times)
    return np.fromiter(found, bool, len(times))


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


def _purged(times: Floats, blocks: Ints, gap: float) -> list[Split]:
    """Return purged folds: test each run of blocks, and train on rows over `gap` away from it."""
    count, splits = blocks.max() + 1, []
    folds = blocks * min(_FOLDS, count) // count
    for fold in range(folds.max() + 1):
        test = np.flatnonzero(folds == fold)
        apart = (times < times[test].min() - gap) | (times > times[test].max() + gap)
        if apart.any():
            splits.append(Split(np.flatnonzero(apart), test))
    return splits
