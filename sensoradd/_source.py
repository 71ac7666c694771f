"""An acquired sensor: its readings checked, copied and matched to the labelled rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from sensoradd._arrays import Ints
from sensoradd._labels import Labels
from sensoradd._readings import Cells, Readings, Schema
from sensoradd.models._learner import Learner, Scorer
from sensoradd.protocols import Evidence, Folds
from sensoradd.sensor import Sensor, check_probabilities


@dataclass(frozen=True, eq=False)
class Source:
    """All that a run keeps of a sensor, and all that it needs to learn from it again."""

    name: str
    readings: Readings
    learner: Learner
    cost: float = 1
    keep_cost: float = 1
    required: bool = False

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
    cells = Cells.of(sensor.name, data)
    places = labels.match(cells.owner, cells.rows, cells.index)
    if not cells.columns:
        raise ValueError(f"{cells.owner} has no columns. Pass at least one.")
    if not sensor._ready_made:
        return cells.read().align(places)
    readings = cells.conform(Schema(tuple(cells.columns), (None,) * len(cells.columns)))
    check_probabilities(cells, readings)
    return readings.align(places)
