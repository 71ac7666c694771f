"""Detects sensors that have gone silent or are frozen at one reading.

Each sensor is compared with its own earlier rows, so one that is sparse or steady is not flagged.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from sensoradd._engine.deployed.profile import runs
from sensoradd._utils import Bools, Floats, SensorWarning, listing

CHECK_EVERY = 25
"""The number of rows between two checks of the sensors in use."""

_LEAST_RUN = 50
"""A silence, or a run of one reading, must last this many rows for the sensor to be dead."""

ROWS_TO_NOTICE = _LEAST_RUN + CHECK_EVERY
"""The death of a sensor without earlier gaps is noticed within so many rows."""

_GAP_FACTOR = 3
"""It must also be this many times as long as the longest such run before it."""

_FEWEST_EARLIER = 100
"""With fewer earlier rows than this, the usual length of a sensor's gaps is unknown."""

_FEWEST_CHANGES = 50
"""A sensor whose reading has changed less often than this may well be just steady."""

_LAPSE = 5
"""An unused sensor is not chosen after this many missing or repeated readings in a row."""

_USUALLY_REPEATS = 0.5
"""A sensor that repeats its reading in this share of rows is steady, so a repeat is no lapse.
"""

_Key = TypeVar("_Key")


def find_dead(values: Floats, spans: Iterable[tuple[_Key, slice]]) -> Sequence[_Key]:
    """Return the sensors that have gone silent or frozen. `values` is (rows, columns), in order."""
    if len(values) < _LEAST_RUN:
        return []
    idle = (np.isnan(values[-1]) | (values[-1] == values[-2])).tolist()
    return [key for key, span in spans if all(idle[span]) and is_dead(values[:, span])]


def is_alive(values: Floats) -> bool:
    """Tell whether any of a sensor's rows, after the first, holds a reading that is new."""
    silent, repeated = _idle_rows(values)
    return not (silent | repeated)[1:].all()


def has_lapsed(values: Floats) -> bool:
    """Tell whether a sensor's last few rows are all silent, or all repeat where most rows do not.

    That is too little to call it dead, but enough not to take it into use now.
    """
    silent, repeated = _idle_rows(values)
    frozen = repeated[-_LAPSE:].all() and repeated.mean() < _USUALLY_REPEATS
    return bool(len(values) > _LAPSE and (silent[-_LAPSE:].all() or frozen))


def dead_warning(name: str, next_move: str) -> SensorWarning:
    """Return the warning about a sensor that has died."""
    return SensorWarning(
        "dead_sensor",
        f"Sensor {name!r} has stopped giving readings, or is frozen at one. Check it. {next_move}",
    )


def stuck_warning(
    name: str, keys: Iterable[Hashable], when: str = "during its warm-up"
) -> SensorWarning:
    """Return the warning about a sensor whose readings have not varied."""
    return SensorWarning(
        "stuck_sensor",
        f"Sensor {name!r} gave no readings, or always the same, {when}. Check that it works, and "
        f"that rows hold {listing(keys)} whenever `wanted` names it.",
    )


def is_dead(values: Floats) -> bool:
    """Tell whether a sensor's rows end in an unusually long silence or run of one reading."""
    if len(values) < _LEAST_RUN:
        return False
    silent, repeated = _idle_rows(values)
    if silent[-1]:
        is_gap, lengths = runs(silent)
        known = len(values) - lengths[-1] >= _FEWEST_EARLIER
        longest = lengths[:-1][is_gap[:-1]].max(initial=0 if known else _LEAST_RUN)
        return bool(lengths[-1] >= max(_LEAST_RUN, _GAP_FACTOR * longest))
    is_repeat, lengths = runs(repeated[~silent])
    longest = lengths[:-1][is_repeat[:-1]].max(initial=0)
    frozen = is_repeat[-1] and lengths[-1] >= max(_LEAST_RUN, _GAP_FACTOR * longest)
    return bool(frozen and lengths[~is_repeat].sum() >= _FEWEST_CHANGES)


def _idle_rows(values: Floats) -> tuple[Bools, Bools]:
    """Return which rows have no reading, and which repeat the row before."""
    gaps = np.isnan(values)
    same = ((values[1:] == values[:-1]) | gaps[1:]).all(axis=1)
    return np.asarray(gaps.all(axis=1)), np.concatenate([[False], same])
