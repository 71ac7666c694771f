"""How to set test rows aside from a table whose rows are in order of time."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sensoradd._data.folds import Split
from sensoradd._data.labels import Labels
from sensoradd._data.readings import Readings
from sensoradd._data.serial import Memory
from sensoradd._utils import Ints


class TimeOrder(NamedTuple):
    """The positions of the `rows` in order of time, and the `gap` within which they are alike."""

    rows: Ints
    gap: int

    @classmethod
    def of(cls, labels: Labels, sensors: Iterable[Readings]) -> "TimeOrder | None":
        """Return the order, if under a random split the readings would tell the time and the label.

        Rows in groups have none. Nor do undated rows with a whole class in one stretch, since
        those are more likely sorted by class.
        """
        rows = np.arange(len(labels.y)) if labels.order is None else labels.order
        target, tables = labels.target.take(rows), (own.take(rows).values for own in sensors)
        memory = Memory.of(target).with_readings(tables, target)
        undated, changes = labels.ids.dtype.kind != "M", np.count_nonzero(np.diff(target.y))
        by_class = undated and changes <= len(target.task.classes)
        return cls(rows, memory.plan(target)[0]) if memory.leaks and not by_class else None

    def split(self, share: float, place: float) -> Split:
        """Test one period with this `share` of the rows, at a `place` in time from 0 to 1."""
        size = round(share * len(self.rows))
        times = np.arange(len(self.rows)) - round(place * (len(self.rows) - size))
        apart = (times < -self.gap) | (times >= size + self.gap)
        return Split(np.sort(self.rows[apart]), np.sort(self.rows[(times >= 0) & (times < size)]))
