"""The latest readings of a stream's sensors, which show when one is dead or stuck."""

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass

import numpy as np

from sensoradd._checks import is_alive, is_dead, profiles_of
from sensoradd._data import Readings, Schema
from sensoradd._deploy import Member
from sensoradd._utils import Bools, Floats, Ints, SensorWarning, listing
from sensoradd.live._reader import Offer, RowReader, SensorColumns
from sensoradd.models._learner import FittedModel

CHECK_EVERY = 25
"""The number of rows between two checks of the sensors in use."""


@dataclass(eq=False)
class RingBuffer:
    """The latest of so many `rows` of cells. Row i lies at i modulo the length of `values`."""

    values: Floats
    _: KW_ONLY
    layout: RowReader
    rows: int = 0

    def latest(self, rows: float = math.inf) -> Ints:
        """Return the places of the latest rows, by default all, oldest first."""
        length = len(self.values)
        end, count = self.rows % length, int(min(rows, length, self.rows))
        return np.arange(end - count, end)  # Negative places count from the array's end.

    def readings(self, sensor: int) -> Floats:
        """Return the cells of the sensor at this position, oldest first."""
        return self.values[self.latest(), self.layout.spans[sensor]]

    def moving(self, places: Ints) -> Bools:
        """Mark the sensors that have different readings in the first and the last of these rows."""
        changed = np.abs(self.values[places[-1]] - self.values[places[0]]) > 0
        return np.bincount(self.layout.owner[changed], minlength=len(self.layout.names)) > 0

    def find_dead(self, in_use: Iterable[int], dead: Iterable[int]) -> list[int]:
        """Return the `dead` sensors that have not come back, then those in use that have died."""
        dead = [i for i in dead if not is_alive(self.readings(i)[-CHECK_EVERY - 1 :])]
        moving = self.moving(self.latest(2))  # This spares most sensors the full test.
        idle = (i for i in in_use if not (moving[i] or i in dead))
        return dead + [i for i in idle if is_dead(self.readings(i))]

    def varies(self, sensor: int) -> bool:
        """Tell whether a sensor has given two different readings lately, and so is not stuck."""
        return Readings(self.layout.sensors[sensor].schema, self.readings(sensor).T).varies

    def member(self, sensor: int, schema: Schema, model: FittedModel) -> Member:
        """Return a sensor as a member of a `FusedModel`, with profiles of its latest readings."""
        latest = Readings(schema, self.readings(sensor).T)
        profiles = profiles_of(latest, partial=self.rows > len(latest))
        return Member(self.layout.names[sensor], schema, model, profiles=profiles)


def dead_warning(name: str, next_move: str) -> SensorWarning:
    return SensorWarning(
        "dead_sensor",
        f"Sensor {name!r} has stopped giving readings, or is frozen at one. Check it. {next_move}",
    )


def stuck_warning(sensor: Offer | SensorColumns, when: str) -> SensorWarning:
    return SensorWarning(
        "stuck_sensor",
        f"Sensor {sensor.name!r} gave no readings, or always the same, {when}. Check that it "
        f"works, and that rows hold {listing(sensor.keys)} whenever `wanted` names it.",
    )
