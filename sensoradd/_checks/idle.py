"""Detects stuck and silent readings, as a run of one value or of gaps that is unusually long.

What is usual comes from the training rows for a model, and from its own earlier rows on a stream.
"""

import math
from typing import Any

import numpy as np

from sensoradd._utils import Bools, Floats, Ints

DEAD_ROWS = 50
"""A silence, or a run of one reading, must last this many rows for a sensor to be dead. It must
also have changed its reading this often before, or it may well be just steady."""

_RUN_FACTOR = 3
"""An unusual run is this many times as long as any earlier one."""

_CHANCE = 1e-9
"""Independent rows would give an unusual run with less than this probability."""

_LAPSE = 5
"""An unused sensor is not chosen after this many missing or repeated readings in a row."""


def runs(cells: np.ndarray) -> tuple[np.ndarray, Ints]:
    """Return the value and the length of each run of equal cells. There must be a cell."""
    edges = np.concatenate([[True], cells[1:] != cells[:-1], [True]]).nonzero()[0]
    return cells[edges[:-1]], edges[1:] - edges[:-1]


class RunCounter:
    """Finds the runs in cells that come in batches."""

    def __init__(self) -> None:
        self._value: Any = None
        self._length = 0

    def update(self, cells: np.ndarray) -> tuple[np.ndarray, Ints]:
        """Return the `runs` of the next cells. The first may have begun in an earlier batch."""
        values, lengths = runs(cells)
        lengths[0] += self._length * (values[0] == self._value)
        self._value, self._length = values[-1], lengths[-1]
        return values, lengths


def run_limit(count: int, rows: int, longest: int, filled: int) -> int:
    """Return the shortest unusual run of a value that filled `count` of the training `rows`.

    The training rows may have been shuffled, so that all `count` were once a single run. A quarter
    of that is enough if the run fills a whole batch, whose size is then `filled`.
    """
    # The value's share is itself estimated. Averaged over its beta posterior, a run of r rows has
    # a probability near (middle / (middle + r)) ** others.
    others, middle = rows - count + 1, (rows + count) / 2 + 1
    by_chance = middle * (_CHANCE ** (-1 / others) - 1)
    unshuffled = count // 4 if 4 * filled >= count else count
    return max(math.ceil(by_chance), _RUN_FACTOR * longest, unshuffled)


def is_dead(values: Floats) -> bool:
    """Tell whether a sensor's rows end in an unusually long silence or run of one reading."""
    if len(values) < DEAD_ROWS:
        return False
    silent, repeated = _idle_rows(values)
    is_idle, lengths = runs(silent if silent[-1] else repeated[~silent])
    longest = lengths[:-1][is_idle[:-1]].max(initial=0)
    if silent[-1] and lengths[:-1].sum() < 2 * DEAD_ROWS:  # Too few rows to show its usual gaps.
        longest = max(longest, DEAD_ROWS)
    steady = not silent[-1] and lengths[~is_idle].sum() < DEAD_ROWS
    return bool(is_idle[-1] and not steady and lengths[-1] >= max(DEAD_ROWS, _RUN_FACTOR * longest))


def is_alive(values: Floats) -> bool:
    """Tell whether any of a sensor's rows, after the first, holds a reading that is new."""
    return not _idle_rows(values)[1][1:].all()


def has_lapsed(values: Floats) -> bool:
    """Tell whether a sensor's last few rows are all silent, or all repeat where most rows do not.

    That is too little to call it dead, but enough not to take it into use now.
    """
    silent, repeated = _idle_rows(values)
    frozen = repeated[-_LAPSE:].all() and repeated.mean() < 0.5
    return bool(len(values) > _LAPSE and (silent[-_LAPSE:].all() or frozen))


def _idle_rows(values: Floats) -> tuple[Bools, Bools]:
    """Mark the rows without a reading, and those without one that differs from the row before."""
    gaps = np.isnan(values)
    same = ((values[1:] == values[:-1]) | gaps[1:]).all(axis=1)
    return np.asarray(gaps.all(axis=1)), np.concatenate([[False], same])
