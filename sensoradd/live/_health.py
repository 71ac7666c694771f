"""How often a stream's sensors are checked for faults, and the warnings about them."""

from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from sensoradd._checks import DEAD_ROWS, is_dead
from sensoradd._checks import is_alive as is_alive
from sensoradd._utils import Floats, SensorWarning, listing

CHECK_EVERY = 25
"""The number of rows between two checks of the sensors in use."""

ROWS_TO_NOTICE = DEAD_ROWS + CHECK_EVERY
"""The death of a sensor without earlier gaps is noticed within so many rows."""

_Key = TypeVar("_Key")


def find_dead(values: Floats, spans: Iterable[tuple[_Key, slice]]) -> Sequence[_Key]:
    """Return the sensors that have gone silent or frozen. `values` is (rows, columns), in order."""
    if len(values) < DEAD_ROWS:
        return []
    idle = (np.isnan(values[-1]) | (values[-1] == values[-2])).tolist()
    return [key for key, span in spans if all(idle[span]) and is_dead(values[:, span])]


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
