"""The installed sensors' columns, their latest rows, and which of them are dead or stuck."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

import numpy as np

from sensoradd._checks import has_lapsed
from sensoradd._data import Categories
from sensoradd._utils import Bools, Floats, Ints, SensorWarning
from sensoradd._utils.checks import MAX_CATEGORIES, MAX_SENSOR_CATEGORIES
from sensoradd.live._buffer import StreamRow
from sensoradd.live._latest import CHECK_EVERY, RingBuffer, dead_warning, stuck_warning
from sensoradd.live._reader import Offer, RowReader, SensorColumns

WATCHED_ROWS = 512
"""The number of recent rows from which a sensor's usual gaps and repeats are judged."""

_FEWEST_READINGS = 40
"""A sensor that was read less often than this is not called stuck."""

_APART_SHARE, _APART_ROWS = 0.2, 10
"""Two readings are of different rows if this share of a column's latest readings, and so many more,
lie between them. A scaler that learns one row moves it far less, even if that is an outlier."""

_MOST_PLANS = 16
"""The size of the cache of plans. Three are in use at a time, and late labels need older ones."""


class InstalledColumns(SensorColumns):
    """A sensor's columns. Past the limit on categories, a new category counts as missing."""

    @property
    def full(self) -> list[Any]:
        """The keys of the columns that have no room for another category."""
        sizes = [len(kind or ()) for kind in self.categories]
        sensor_is_full = sum(sizes) + len(sizes) > MAX_SENSOR_CATEGORIES
        return [
            key
            for key, size in zip(self.keys, sizes, strict=True)
            if size >= MAX_CATEGORIES or (size and sensor_is_full)
        ]

    def read(self, x: Mapping[Any, Any], row: Any) -> tuple[Floats, tuple[Categories, ...]]:
        known = dict(zip(self.keys, self.categories, strict=True))
        new = [key for key in self.full if x.get(key) not in (known[key] or ())]
        return super().read({**x, **dict.fromkeys(new)}, row)


class ReadPlan(RowReader):
    """A reader of some of the sensors in a `layout`, with their `mask` and `columns` there."""

    def __init__(self, layout: RowReader, sensors: tuple[int, ...]) -> None:
        super().__init__([layout.sensors[i] for i in sensors])
        self.mask = np.isin(np.arange(len(layout.sensors)), sensors)
        self.columns = np.flatnonzero(self.mask[layout.owner])


class ColumnLayout(RowReader):
    """Where each sensor's cells lie in a row of all of them."""

    sensors: tuple[InstalledColumns, ...]

    def __init__(self, offers: Iterable[Offer]) -> None:
        super().__init__([InstalledColumns(o.name, o.keys, ((),) * len(o.keys)) for o in offers])
        self._plans: dict[tuple[int, ...], ReadPlan] = {}

    def plan(self, sensors: tuple[int, ...]) -> ReadPlan:
        """Return the plan for reading the sensors at these increasing positions."""
        if sensors not in self._plans:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            self._plans[sensors] = ReadPlan(self, sensors)
        return self._plans[sensors]

    def fingerprint(self, x: Mapping[Any, Any]) -> str:
        """Return a digest of the caller's cells, which is the same in every process."""
        try:
            content = np.fromiter(map(x.get, self.keys), "<f8", len(self.keys)).tobytes()
        except (OverflowError, TypeError, ValueError):
            content = ascii([str(x.get(key)) for key in self.keys]).encode()
        return blake2b(content, digest_size=8).hexdigest()

    def cells(self, values: Floats, read: tuple[int, ...], sensors: tuple[int, ...]) -> Floats:
        """Return some sensors' cells, from the `values` of those that were `read`, or else NaN."""
        whole = np.full(len(self.owner), np.nan)
        whole[self.plan(read).columns] = values
        return whole[self.plan(sensors).columns]


@dataclass(eq=False)
class Window(RingBuffer):
    """The latest rows of all sensors.

    `values` has NaN for a cell that is missing or was not read, and `read` tells the two apart
    for each sensor.
    """

    read: Bools
    layout: ColumnLayout = field(kw_only=True)

    @classmethod
    def empty(cls, length: int, layout: ColumnLayout) -> "Window":
        values = np.full((length, len(layout.owner)), np.nan)
        return cls(values, np.zeros((length, len(layout.sensors)), dtype=bool), layout=layout)

    def add(self, row: StreamRow) -> int:
        """Write a row over the oldest, and return its place."""
        place, self.rows = self.rows % len(self.values), self.rows + 1
        cells, plan = self.values[place], self.layout.plan(row.serials)
        cells.fill(np.nan)
        cells[plan.columns], self.read[place] = row.values, plan.mask
        return place

    def cells(self, places: Ints, columns: Ints) -> Floats:
        return self.values.take(places[:, None] * self.values.shape[1] + columns)

    def readings(self, sensor: int) -> Floats:
        """Return a sensor's cells on the rows where it was read, oldest first."""
        places = self.latest()
        return self.values[places[self.read[places, sensor]], self.layout.spans[sensor]]


@dataclass(eq=False)
class HealthMonitor:
    """The latest rows, and the sensors that died while in use and have not come back."""

    window: Window
    dead: list[int] = field(default_factory=list)

    def add(self, row: StreamRow, kept: tuple[int, ...]) -> list[SensorWarning]:
        """Take a row. Warn of each `kept` sensor that dies, and once of those that never work."""
        self.window.add(row)
        if self.window.rows % CHECK_EVERY:
            return self.stuck_warnings() if self.window.rows == WATCHED_ROWS else []
        before, self.dead = self.dead, self.window.find_dead(kept, self.dead)
        return [self.dead_warning(i) for i in self.dead if i not in before]

    def unusable(self, kept: tuple[int, ...]) -> Bools:
        """Return a mask of the dead sensors, and of the unused ones with no new readings lately."""
        window, places = self.window, self.window.latest()
        counts = window.read.sum(axis=1)[places]
        audits = places[counts == counts.max()]
        unusable = ~window.moving(audits[-2:])
        unusable[list(kept)] = False
        for i in np.flatnonzero(unusable):
            unusable[i] = has_lapsed(window.values[audits, window.layout.spans[i]])
        unusable[self.dead] = True
        return unusable

    def differ(self, row: StreamRow, again: StreamRow) -> bool:
        """Tell whether two readings of a row are too far apart for a scaler to explain."""
        cells = self.window.values[:, self.window.layout.plan(row.serials).columns]
        low, high = np.minimum(row.values, again.values), np.maximum(row.values, again.values)
        between, known = ((low < cells) & (cells < high)).sum(axis=0), (cells == cells).sum(axis=0)
        return bool((between > _APART_SHARE * known + _APART_ROWS).any())

    def stuck_warnings(self) -> list[SensorWarning]:
        """Return a warning for each sensor that has not varied, unless it is known to be dead."""
        return [
            stuck_warning(sensor, "when it was read lately")
            for i, sensor in enumerate(self.window.layout.sensors)
            if len(self.window.readings(i)) >= _FEWEST_READINGS
            and not (i in self.dead or self.window.varies(i))
        ]

    def dead_warning(self, sensor: int) -> SensorWarning:
        advice = "Once audits show what to do without it, it leaves use until it comes back."
        return dead_warning(self.window.layout.names[sensor], advice)
