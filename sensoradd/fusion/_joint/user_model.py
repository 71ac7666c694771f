"""A river or scikit-learn model over all the columns, as Joint's member."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from sensoradd._data import Readings, Split, any_present, rebalanced, side_by_side
from sensoradd._utils import Floats, Ints, fill
from sensoradd.fusion._joint.cross_fit import CrossFitted
from sensoradd.models._learner import FittedModel, Learner


@dataclass(frozen=True, eq=False)
class OutsideMember:
    """The model fitted on all rows, and the positions of the sensors that it reads."""

    model: FittedModel
    sensors: tuple[int, ...]

    def predict(self, sensors: Sequence[Readings], test: Ints | None = None) -> Floats:
        """Return the model's scores, in shape (1, rows). NaN abstains."""
        own = [sensors[i] if test is None else sensors[i].take(test) for i in self.sensors]
        return self.model.log_ratios(_joined(own))[None]


@dataclass(frozen=True, eq=False)
class CrossFittedOutside(CrossFitted[OutsideMember]):
    """The caller's model in every split."""

    learner: Learner

    credits = (-2.0,)
    """The stack lowers its class gap by two standard errors, so that luck earns no weight."""

    @property
    def sample(self) -> Ints:
        """The rows learned from: all of them."""
        return np.arange(len(self.folds.y))

    def refine(self) -> "CrossFittedOutside":
        return self  # There is no slower member to add, so the fits so far still serve.

    def without_each(self, weights: Floats) -> Floats:
        """Return the weighted scores with each sensor's rows shuffled in turn, without a refit."""
        return np.array([weights[0] * fill(self._shuffled(i)) for i in range(len(self.sensors))])

    def losses(self, weights: Floats) -> Floats:
        """Return the weighted squared error that shuffling each sensor's rows adds."""
        folds, scored = self.folds, self.folds.target.take(self.folds.scored)
        whole, *shuffled = (
            scored.separation(folds.filled(self._shuffled(sensor)[folds.scored]))
            for sensor in (None, *range(len(self.sensors)))
        )
        return np.asarray(weights[0] * (whole - np.array(shuffled)))

    def fit(self, weights: Floats) -> OutsideMember:
        return self._train(self.sample)

    def _prepare(self, readings: Readings) -> Sequence[str]:
        return readings.schema.columns

    def _fit_split(self, split: int) -> OutsideMember:
        return self._train(self._splits[split].train)

    @cached_property
    def _splits(self) -> Sequence[Split]:
        folds, present = self.folds, any_present(compress(self.sensors, self.columns))
        balanced = folds.delay is None and rebalanced(folds.sensor_splits, folds.y, present)
        return balanced or folds.sensor_splits

    def _train(self, rows: Ints) -> OutsideMember:
        read = tuple(compress(range(len(self.sensors)), self.columns))
        table = _joined([self.sensors[i].take(rows) for i in read])
        return OutsideMember(self.learner.train(table, self.folds.target.take(rows)), read)

    def _shuffled(self, sensor: int | None) -> Floats:
        """Return the validated scores after shuffling one sensor's rows within each test."""
        rng, splits, scores = np.random.default_rng(0), self.folds.sensor_splits, []
        for model, (_, test) in zip(self._models, splits, strict=True):
            sensors = [
                readings.take(rng.permutation(test) if i == sensor else test)
                for i, readings in enumerate(self.sensors)
            ]
            scores.append(model.predict(sensors)[0])
        return self.folds.gather(scores, splits)


def _joined(sensors: Sequence[Readings]) -> Readings:
    """Join sensors into one table. A column name that repeats gets its position as a suffix."""
    names: dict[str, None] = {}
    for name in (name for readings in sensors for name in readings.schema.columns):
        names[f"{name} ({len(names)})" if name in names else name] = None
    return side_by_side(sensors, names)
