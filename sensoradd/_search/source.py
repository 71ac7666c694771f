"""An acquired sensor: its readings checked, copied and matched to the labelled rows."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._data import Cells, Labels, Readings, Schema, follow, join
from sensoradd._utils import Floats, Ints, SensorWarning
from sensoradd.models._learner import FittedModel, Learner
from sensoradd.protocols import Evidence, Folds
from sensoradd.sensor import Sensor, check_probabilities


@dataclass(frozen=True, eq=False)
class Source:
    """All that a run keeps of a sensor, and all that it needs to learn from it again.

    `ids` are those that its rows came with, if the labels came with none. `warnings` are those that
    arose when its rows were acquired and matched.
    """

    name: str
    readings: Readings
    learner: Learner
    cost: float = 1
    keep_cost: float = 1
    required: bool = False
    ids: pd.Index | None = None
    warnings: tuple[SensorWarning, ...] = ()
    shared: Mapping[str, float] | None = None

    @classmethod
    def of(
        cls,
        sensor: Sensor,
        learner: Learner,
        readings: Readings,
        ids: pd.Index | None,
        places: Ints | None,
        others: Iterable["Source"] = (),
        warnings: tuple[SensorWarning, ...] = (),
    ) -> "Source":
        """Put what `check_readings` gave in the order of the labelled rows.

        Where the labels have no ids, the first of the `others` to have the same ids as this
        sensor has fixed their order.
        """
        owner = f"Sensor {sensor.name!r}"
        if places is not None:
            ids, warnings = None, warnings + _match_warnings(owner, places, len(readings))
        elif ids is not None:
            own, ids = ids, follow(owner, ids, (o.ids for o in others if o.ids is not None))
            places = join(owner, own, ids)
        prices = float(sensor.cost), float(sensor.keep_cost)
        aligned = readings.align(places)
        return cls(
            sensor.name, aligned, learner, *prices, sensor.required, ids, warnings, sensor.shared
        )

    def take(self, rows: Ints) -> "Source":
        """Return the source on `rows`."""
        return replace(self, readings=self.readings.take(rows))

    def validate(self, folds: Folds) -> Evidence:
        """Score each row with a model that has not learned its label."""
        with self._named():
            log_ratios = self.learner.validate(self.readings, folds)
        return self.as_evidence(self.readings, log_ratios, folds)

    def as_evidence(self, readings: Readings, log_ratios: Floats, folds: Folds) -> Evidence:
        """Wrap its model's scores for some readings in the form that a fusion takes."""
        ready_made = self.learner.ready_made
        return Evidence(self.name, readings, log_ratios, folds.share, ready_made, task=folds.task)

    def train(self, folds: Folds) -> FittedModel:
        """Train its model on all rows."""
        with self._named():
            return self.learner.train(self.readings, folds.target)

    @contextmanager
    def _named(self) -> Iterator[None]:
        """Add the sensor's name to any error that its model raises."""
        try:
            yield
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"Sensor {self.name!r}: its model failed: {error}") from error
        except Exception as error:
            error.add_note(f"Raised by the model of sensor {self.name!r}.")
            raise


def check_readings(
    sensor: Sensor, data: Any, labels: Labels
) -> tuple[Readings, pd.Index | None, Ints | None]:
    """Check and copy `data`, the sensor's readings, on all the rows that came.

    Also return those rows' ids unless they are the labels' own, and where each labelled row is
    among them, as `Readings.align` takes it.
    """
    cells = Cells.of(sensor.name, data)
    cells = replace(cells, window=cells.window or labels.window)  # A join drops a table's own.
    places = labels.match(cells.owner, cells.rows, cells.index)
    if not cells.columns:
        raise ValueError(f"{cells.owner} has no columns. Pass at least one.")
    ids = None if places is None and labels.index is not None else cells.index
    return read_probabilities(cells) if sensor.ready_made else cells.read(), ids, places


def read_probabilities(cells: Cells) -> Readings:
    """Convert ready-made probabilities."""
    readings = cells.conform(Schema(tuple(cells.columns), (None,) * len(cells.columns)))
    check_probabilities(cells, readings)
    return readings


def _match_warnings(owner: str, places: Ints, rows: int) -> tuple[SensorWarning, ...]:
    """Warn if matching by index left rows over on both sides."""
    unread, unlabelled = np.sum(places < 0), rows - len(np.unique(places[places >= 0]))
    message = (
        f"{owner} was matched by index, which left {unread:,} labels without readings and "
        f"{unlabelled:,} readings without labels. If the index was reset or shifted, the other "
        "rows are mismatched too: restore it, or pass .to_numpy() to match by position."
    )
    return (SensorWarning("unmatched_rows", message),) if unread and unlabelled else ()
