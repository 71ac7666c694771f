"""The installed sensors' columns, and the latest rows of all of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from sensoradd._data import Categories
from sensoradd._utils import Bools, Floats, Ints
from sensoradd.live._reader import RowReader, SensorColumns

_MOST_PLANS = 16
"""Plans that are kept ready. Three are in use at a time, and late labels bring up older ones."""


class Plan(NamedTuple):
    """Some sensors that are read together: their names, their mask, their columns and a reader."""

    names: tuple[str, ...]
    read: Bools
    columns: Ints
    reader: RowReader


class Layout:
    """Where each sensor's cells lie in a row of all of them."""

    def __init__(self, sensors: Sequence[SensorColumns]) -> None:
        widths = [len(sensor.keys) for sensor in sensors]
        self.sensors = list(sensors)
        self.spans = [slice(*pair) for pair in pairwise([0, *accumulate(widths)])]
        self.owner = np.repeat(np.arange(len(widths)), widths)
        self._plans: dict[tuple[int, ...], Plan] = {}

    @property
    def categories(self) -> list[Categories]:
        """Each column's categories."""
        return [kind for sensor in self.sensors for kind in sensor.categories]

    def plan(self, sensors: tuple[int, ...]) -> Plan:
        """Return the plan for reading the sensors at these increasing positions."""
        if sensors not in self._plans:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            own, read = [self.sensors[i] for i in sensors], np.zeros(len(self.sensors), dtype=bool)
            read[list(sensors)] = True
            names, columns = tuple(s.name for s in own), np.flatnonzero(read[self.owner])
            self._plans[sensors] = Plan(names, read, columns, RowReader(own))
        return self._plans[sensors]

    def cells(self, values: Floats, read: tuple[int, ...], sensors: tuple[int, ...]) -> Floats:
        """Return some sensors' cells, from the `values` of those that were `read`, or else NaN."""
        if read == sensors:
            return values
        whole = np.full(len(self.owner), np.nan)
        whole[self.plan(read).columns] = values
        return whole[self.plan(sensors).columns]


@dataclass(eq=False)
class Window:
    """A ring buffer of rows, in which row i lies at i modulo the length.

    `values` has NaN for a cell that is missing or was not read, and `read` tells the two apart
    for each sensor. `rows` counts all that were ever added.
    """

    values: Floats
    read: Bools
    rows: int = 0

    @classmethod
    def empty(cls, length: int, layout: Layout) -> "Window":
        """Return a window with room for so many rows."""
        values = np.full((length, len(layout.owner)), np.nan)
        return cls(values, np.zeros((length, len(layout.sensors)), dtype=bool))

    def add(self, plan: Plan, cells: Floats) -> int:
        """Write a row over the oldest, and return its place."""
        place, self.rows = self.rows % len(self.values), self.rows + 1
        row = self.values[place]
        row.fill(np.nan)
        row[plan.columns], self.read[place] = cells, plan.read
        return place

    def cells(self, places: Ints, columns: Ints) -> Floats:
        """Return a table of some rows and columns."""
        return self.values.take(places[:, None] * self.values.shape[1] + columns)

    def count_read(self, places: Ints, plan: Plan) -> Ints:
        """Return how many of a plan's sensors were read, in each of these rows."""
        return np.einsum("ij,j->i", self.read.take(places, axis=0), plan.read, dtype=np.intp)

    def latest(self, rows: float = math.inf) -> Ints:
        """Return the places of the latest rows, by default all, oldest first."""
        length = len(self.values)
        return np.arange(max(self.rows - int(min(rows, length)), 0), self.rows) % length

    def readings(self, sensor: int, span: slice) -> Floats:
        """Return a sensor's cells on the rows where it was read, oldest first."""
        places = self.latest()
        return self.values[places[self.read[places, sensor]], span]
