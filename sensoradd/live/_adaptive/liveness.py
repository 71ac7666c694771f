"""The health monitor, which looks for dead and stuck sensors. It needs no labels."""

from dataclasses import dataclass, field

import numpy as np

from sensoradd._checks import has_lapsed, is_alive, is_dead
from sensoradd._utils import Bools, Floats, SensorWarning
from sensoradd.live._adaptive.installed import ColumnLayout, Window
from sensoradd.live._buffer import StreamRow
from sensoradd.live._health import CHECK_EVERY, dead_warning, stuck_warning

_KEPT_ROWS = 512
"""The number of recent rows from which a sensor's usual gaps and repeats are judged."""

_FEWEST_READINGS = 40
"""A sensor that was read less often than this is not called stuck."""

_REVIVAL_READINGS = 5
"""A dead sensor has come back if one of its latest so many readings is new."""


@dataclass(eq=False)
class HealthMonitor:
    """The latest rows, and the sensors that died while in use and have not come back."""

    window: Window
    dead: list[int] = field(default_factory=list)

    @classmethod
    def empty(cls, layout: ColumnLayout) -> "HealthMonitor":
        """Return a monitor that has seen no row."""
        return cls(Window.empty(_KEPT_ROWS, layout))

    def add(
        self, layout: ColumnLayout, row: StreamRow, kept: tuple[int, ...]
    ) -> list[SensorWarning]:
        """Take a row. Warn of each `kept` sensor that dies, and once of those that never work."""
        self.window.add(layout.plan(row.serials), row.values)
        if self.window.rows == _KEPT_ROWS:
            return self._stuck_warnings(layout)
        if self.window.rows % CHECK_EVERY:
            return []
        self.dead = [
            i for i in self.dead if not is_alive(self._readings(layout, i)[-_REVIVAL_READINGS:])
        ]
        moving = _moving(self.window.values[self.window.latest(2)], layout)
        died = [
            i
            for i in kept
            if not (moving[i] or i in self.dead) and is_dead(self._readings(layout, i))
        ]
        self.dead += died
        return [_dead_warning(layout, i) for i in died]

    def unusable(self, layout: ColumnLayout, kept: tuple[int, ...]) -> Bools:
        """Return a mask of the dead sensors, and of the unused ones with no new readings lately."""
        places = self.window.latest()
        counts = self.window.read.sum(axis=1)[places]
        audits = places[counts == counts.max()]
        unusable = ~_moving(self.window.values[audits[-2:]], layout)
        unusable[list(kept)] = False
        for i in np.flatnonzero(unusable):
            unusable[i] = has_lapsed(self.window.values[audits, layout.spans[i]])
        unusable[self.dead] = True
        return unusable

    def warnings(self, layout: ColumnLayout) -> list[SensorWarning]:
        """Return a warning for each sensor that is dead or stuck now."""
        return [_dead_warning(layout, i) for i in self.dead] + self._stuck_warnings(layout)

    def _stuck_warnings(self, layout: ColumnLayout) -> list[SensorWarning]:
        return [
            stuck_warning(sensor.name, sensor.keys, "when it was read lately")
            for i, sensor in enumerate(layout.sensors)
            if len(values := self._readings(layout, i)) >= _FEWEST_READINGS
            and not (i in self.dead or is_alive(values))
        ]

    def _readings(self, layout: ColumnLayout, sensor: int) -> Floats:
        return self.window.readings(sensor, layout.spans[sensor])


def _moving(rows: Floats, layout: ColumnLayout) -> Bools:
    """Return a mask of the sensors whose first and last of these rows hold different readings."""
    changed = np.abs(rows[-1] - rows[0]) > 0
    return np.bincount(layout.owner[changed], minlength=len(layout.sensors)) > 0


def _dead_warning(layout: ColumnLayout, sensor: int) -> SensorWarning:
    advice = "Once audits show what to do without it, it leaves use until it comes back."
    return dead_warning(layout.sensors[sensor].name, advice)
