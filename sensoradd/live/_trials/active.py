"""The active sensors, which are read, scored and trained side by side."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field

import numpy as np

from sensoradd._data import Categories, Readings, Schema
from sensoradd._utils import MAX_LOG_RATIO, Bools, Floats
from sensoradd.live._buffer import StreamRow
from sensoradd.live._latest import RingBuffer
from sensoradd.live._reader import Offer, RowReader, SensorColumns
from sensoradd.models._gaussian import FittedGaussian, gaussian_term
from sensoradd.models._learner import Abstainer
from sensoradd.models._ramp import FittedRamp, ramp_term
from sensoradd.models._streams import MAX_BATCH, Stream, batch_size

_RAMP_TABLE_ROWS = 5
"""A ramp's term table holds a column's position and four parameters. A Gaussian one has five."""


@dataclass(eq=False, slots=True)
class ActiveRow(StreamRow):
    """A row as the active sensors scored it.

    Attributes
    ----------
    log_ratios, kept
        Each active sensor's score, and the number of those sensors that were in use.
    pair
        The fused scores without and with the candidate, or None during its warm-up.
    """

    log_ratios: Floats
    kept: int
    pair: tuple[float, float] | None


@dataclass(eq=False)
class ActiveSensor(SensorColumns):
    """A sensor that is switched on, with its model.

    Attributes
    ----------
    serial
        A number that is new each time a sensor is switched on.
    known
        Each column's categories as the model last saw them.
    trained_at
        The count of labelled rows at which the model was last trained.
    counts
        The rows of each class that the model has been trained on.
    on_trial
        Whether it is the candidate. No file holds this: it matters only to a river model.
    """

    serial: int
    model: Stream
    known: tuple[Categories, ...]
    trained_at: int
    counts: tuple[int, int] = (0, 0)
    on_trial: bool = False

    def __post_init__(self) -> None:
        self._refresh()

    @property
    def batch_size(self) -> int:
        """How many rows make up its next batch.

        On trial a river model learns by batch too. If it learned every row, it could echo the
        latest labels, and where those come in runs any sensor would seem to rank them.
        """
        half_life = self.model.half_life
        river_on_trial = self.on_trial and half_life == 0
        rows = sum(self.counts) if all(self.counts) else 0
        return batch_size(rows, None if river_on_trial else half_life)

    def learn(self, values: Floats, y: Bools) -> None:
        """Train on a batch of shape (columns, rows). Rows without a reading are skipped."""
        readings = Readings(self.schema, values)
        y = y[readings.present]
        if len(y):
            self.model = self.model.updated(readings.take(readings.present), y)
            positives = int(y.sum())
            self.counts = (self.counts[0] + len(y) - positives, self.counts[1] + positives)
            self.known = self.categories
            self._refresh()

    def log_ratio(self, values: Floats) -> float:
        """Score one row. A category that the model has not met is missing."""
        cells = [
            value if categories is None or 0 <= value < len(categories) else np.nan
            for value, categories in zip(values.tolist(), self.known, strict=True)
        ]
        return float(self.fitted.log_ratios(Readings(self.trained_schema, np.array([cells]).T))[0])

    def _refresh(self) -> None:
        """Take the fitted model, and its terms for the row scorer, from the model's new state."""
        self.trained_schema = Schema(self.schema.columns, self.known)
        self.fitted = self.model.fitted() if all(self.counts) else Abstainer()
        self.terms = None
        if isinstance(self.fitted, FittedRamp | FittedGaussian) and not any(self.known):
            self.terms = self.fitted.term_table()


class RowScorer:
    """Scores a row with each of the sensors, whose cells lie at their `spans`.

    The models that have a term table are all of one kind, and take a few numpy calls between them.
    """

    def __init__(self, sensors: Sequence[ActiveSensor], spans: Sequence[slice]) -> None:
        tables = {i: sensor.terms for i, sensor in enumerate(sensors) if sensor.terms is not None}
        self._others = [(i, own, spans[i]) for i, own in enumerate(sensors) if i not in tables]
        whole = np.hstack(list(tables.values()) or [np.empty((_RAMP_TABLE_ROWS, 0))])
        self._owners = np.repeat(np.fromiter(tables, int), [t.shape[1] for t in tables.values()])
        self._columns = whole[0].astype(int) + np.array([s.start for s in spans], int)[self._owners]
        self._parameters = [row.copy() for row in whole[1:]]
        is_ramp = len(whole) == _RAMP_TABLE_ROWS
        self._term: Callable[..., Floats] = ramp_term if is_ramp else gaussian_term
        self._silent = np.bincount(self._owners, minlength=len(sensors)) == 0

    def log_ratios(self, values: Floats) -> Floats:
        """Return each sensor's log-likelihood ratio; NaN where it abstains."""
        terms, silent = self._term(values.take(self._columns), *self._parameters), self._silent
        if np.count_nonzero(gaps := np.isnan(terms)):
            terms[gaps] = 0
            silent = np.bincount(self._owners, ~gaps, len(silent)) == 0
        sums = np.bincount(self._owners, terms, len(silent))
        found = np.where(silent, np.nan, sums.clip(-MAX_LOG_RATIO, MAX_LOG_RATIO))
        for i, sensor, span in self._others:
            found[i] = sensor.log_ratio(values[span])
        return found


@dataclass(eq=False)
class ActiveSensors(RingBuffer):
    """The sensors that are switched on, with the latest labelled rows and their labels `y`.

    Some models have yet to learn those rows. They are written over from the top after every
    `MAX_BATCH` rows, when all models have just learned. `next_serial` counts the sensors ever
    switched on.
    """

    values: Floats = field(default_factory=lambda: np.empty((MAX_BATCH, 0)))
    y: Bools = field(default_factory=lambda: np.zeros(MAX_BATCH, dtype=bool))
    sensors: list[ActiveSensor] = field(default_factory=list)
    next_serial: int = 0
    layout: RowReader = field(init=False)

    def __post_init__(self) -> None:
        self._arrange()

    def switch_on(self, offer: Offer, model: Stream, on_trial: bool = False) -> None:
        """Add a sensor at the end, with a copy of the untrained `model`."""
        unread, serial = ((),) * len(offer.keys), self.next_serial
        own = ActiveSensor(offer.name, offer.keys, unread, serial, copy(model), unread, self.rows)
        own.on_trial, self.next_serial = on_trial, serial + 1
        self.sensors.append(own)
        self.values = np.hstack([self.values, np.full((MAX_BATCH, len(unread)), np.nan)])
        self._arrange()

    def switch_off(self, i: int, held: Iterable[ActiveRow] = ()) -> None:
        """Remove a sensor. One that was in use must also be removed from the `held` rows."""
        serial, span = self.serials[i], self.layout.spans[i]
        for row in held:
            if serial in row.serials:
                row.serials = tuple(other for other in row.serials if other != serial)
                row.values = np.delete(row.values, span)
                row.log_ratios = np.delete(row.log_ratios, i)
            row.kept, row.score, row.pair = 0, 0.0, None  # These scores were of the old set.
        del self.sensors[i]
        self.values = np.delete(self.values, span, axis=1)
        self._arrange()

    def end_trial(self) -> None:
        """Take the last sensor into use."""
        self.sensors[-1].on_trial = False
        self._refresh()

    def width(self, sensors: int) -> int:
        """Return how many cells the first so many sensors have."""
        return self.layout.spans[sensors - 1].stop if sensors else 0

    def align(self, row: ActiveRow) -> tuple[Floats, Floats]:
        """Return a row's readings and scores for the sensors that are on now."""
        if row.serials == self.serials:
            return row.values, row.log_ratios
        shared = len(set(row.serials) & set(self.serials))
        width, values = self.width(shared), np.full(len(self.layout.keys), np.nan)
        log_ratios = np.full(len(self.serials), np.nan)
        values[:width], log_ratios[:shared] = row.values[:width], row.log_ratios[:shared]
        return values, log_ratios

    def learn(self, values: Floats, y: bool) -> None:
        """Take a labelled row, and train the models that are due."""
        place = self.rows % MAX_BATCH
        self.values[place], self.y[place] = values, y
        self.rows += 1
        if self.rows % self._least_batch:
            return
        for sensor, span in zip(self.sensors, self.layout.spans, strict=True):
            if self.rows % sensor.batch_size == 0:
                batch = slice(sensor.trained_at % MAX_BATCH, place + 1)
                sensor.trained_at = self.rows
                sensor.learn(self.values[batch, span].T.copy(), self.y[batch])
        self._refresh()

    def _arrange(self) -> None:
        """Work out where each sensor's cells lie in a row, and how to convert them."""
        self.layout = RowReader(self.sensors)
        self.serials = tuple(sensor.serial for sensor in self.sensors)
        self._refresh()

    def _refresh(self) -> None:
        """Rebuild the row scorer and the least batch size after a model has changed."""
        self.scorer = RowScorer(self.sensors, self.layout.spans)
        self._least_batch = min((sensor.batch_size for sensor in self.sensors), default=MAX_BATCH)
