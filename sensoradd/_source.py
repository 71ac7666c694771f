"""An acquired sensor: its readings checked, copied and matched to the labelled rows."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from sensoradd._arrays import Ints
from sensoradd._cells import Cells
from sensoradd._labels import Labels, join
from sensoradd._readings import Readings, Schema
from sensoradd.models._learner import Learner, Scorer
from sensoradd.protocols import Evidence, Folds
from sensoradd.sensor import Sensor, check_probabilities
from sensoradd.storage._journal import Accepted, Journal

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Source:
    """All that a run keeps of a sensor, and all that it needs to learn from it again.

    Attributes
    ----------
    ids
        The ids that its rows came with, if the labels came with none.
    unmatched
        How many labels had no row of readings, and how many such rows had no label.
    """

    name: str
    readings: Readings
    learner: Learner
    cost: float = 1
    keep_cost: float = 1
    required: bool = False
    ids: pd.Index | None = None
    unmatched: tuple[int, int] = (0, 0)

    @classmethod
    def acquired(
        cls, sensor: Sensor, accepted: Accepted, learner: Learner, others: Iterable["Source"]
    ) -> "Source":
        """Put a sensor's readings in the order of the labelled rows.

        Where the labels have no ids, the first of the `others` to have the same ids as this
        sensor has fixed their order.
        """
        readings, ids, unmatched = accepted.aligned(), accepted.ids, (0, 0)
        if accepted.places is not None:
            found = int((accepted.places >= 0).sum())
            ids, unmatched = None, (len(readings) - found, len(accepted.readings) - found)
        elif ids is not None:
            twins = (o.ids for o in others if o.ids is not None and _same_ids(o.ids, accepted.ids))
            ids = next(twins, ids)
            readings = readings.align(join(f"Sensor {sensor.name!r}", accepted.ids, ids))
        costs = float(sensor.cost), float(sensor.keep_cost)
        return cls(sensor.name, readings, learner, *costs, sensor.required, ids, unmatched)

    def take(self, rows: Ints) -> "Source":
        """Return the source on `rows`."""
        return replace(self, readings=self.readings.take(rows))

    def validate(self, folds: Folds) -> Evidence:
        """Score each row with a model that has not learned its label."""
        with self._named():
            log_ratios = self.learner.validate(self.readings, folds)
        return Evidence(self.name, self.readings, log_ratios, folds.share, self.learner.ready_made)

    def train(self, folds: Folds) -> Scorer:
        """Train its model on all rows."""
        with self._named():
            return self.learner.train(self.readings, folds.y)

    @contextmanager
    def _named(self) -> Iterator[None]:
        """Put the sensor's name to a model's complaint."""
        try:
            yield
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"Sensor {self.name!r}: its model failed: {error}") from error
        except Exception as error:
            error.add_note(f"Raised by the model of sensor {self.name!r}.")
            raise


def read_sensor(sensor: Sensor, data: Any, labels: Labels) -> Readings:
    """Check and copy `data`, the sensor's readings, in the order of the labelled rows."""
    return _accept(sensor, data, labels).aligned()


def acquire(sensor: Sensor, labels: Labels, journal: Journal | None) -> Accepted:
    """Get the sensor's readings, calling its function only if the journal lacks them."""
    if journal is None:
        return _accept(sensor, sensor.data() if callable(sensor.data) else sensor.data, labels)
    if callable(sensor.data):
        return _recall(sensor, labels, journal) or _buy(sensor, labels, journal)
    accepted = _accept(sensor, sensor.data, labels)
    journal.keep(sensor.name, accepted)
    return accepted


def _accept(sensor: Sensor, data: Any, labels: Labels) -> Accepted:
    cells = Cells.of(sensor.name, data)
    places = labels.match(cells.owner, cells.rows, cells.index)
    if not cells.columns:
        raise ValueError(f"{cells.owner} has no columns. Pass at least one.")
    ids = None if cells.index is None or cells.index.equals(labels.ids) else cells.index
    return Accepted(_probabilities(cells) if sensor._ready_made else cells.read(), ids, places)


def _same_ids(first: pd.Index, second: pd.Index) -> bool:
    return first.equals(second) or (first.nlevels == second.nlevels and first.isin(second).all())


def _probabilities(cells: Cells) -> Readings:
    readings = cells.conform(Schema(tuple(cells.columns), (None,) * len(cells.columns)))
    check_probabilities(cells, readings)
    return readings


def _recall(sensor: Sensor, labels: Labels, journal: Journal) -> Accepted | None:
    """Return the readings that the journal has in place of the sensor's function, if any."""
    stored = journal.recall(sensor.name)
    if isinstance(stored, Accepted):
        logger.info("Sensor %r read from the journal.", sensor.name)
        if not sensor._ready_made:
            return stored
        cells = Cells.of(sensor.name, stored.to_frame(labels.ids))  # Maybe bought as readings.
        return replace(stored, readings=_probabilities(cells))
    if stored is None or not stored.exact:
        return None
    try:  # The fault may have been the script's, such as scores passed as probabilities.
        accepted = _accept(sensor, stored.data, labels)
    except (TypeError, ValueError):
        return None
    journal.keep(sensor.name, accepted)
    return accepted


def _buy(sensor: Sensor, labels: Labels, journal: Journal) -> Accepted:
    """Call the sensor's function, and store what it returns, fit for use or not."""
    journal.note_call(sensor.name)
    if bought := _recall(sensor, labels, journal):  # By a writer that slipped past the lock.
        return bought
    data = sensor.data()
    try:
        accepted = _accept(sensor, data, labels)
    except BaseException as error:
        journal.keep_rejected(sensor.name, data)
        error.add_note(
            "What the function returned is in the journal. To avoid calling it again, correct "
            f"sensoradd.storage.read_journal({str(journal.path)!r})[{sensor.name!r}][-1] and "
            "pass that as the sensor's data."
        )
        raise
    journal.keep_bought(sensor.name, accepted)
    return accepted
