"""Joint's members for classes and numbers, for every training set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sensoradd._data import Folds, LeastSquares, Readings
from sensoradd._utils import Floats, Ints, fill, subsample
from sensoradd.fusion._joint.members import within_cap
from sensoradd.fusion._joint.regressors import Forests, Regressors, Spline

_MOST_ROWS = 20_000
"""On a longer stream the members learn from a sample of this size, and score every row."""

_TREES, _SHARED_TREES, _FEWEST_TREES = (40, 20), (25, 10), 2
"""The trees of each kind in a fitted model, those that five or more splits share, and the fewest
for one split. With fewer, noise makes pruning drop sensors that count only together with others."""

_FOLDS, _MOST_ABLATED_CELLS = 5, 10_000
"""The usual number of splits. Usefulness is measured on about this many outputs in each."""


class _Column(NamedTuple):
    """A column's features on one training set, and the variance that they explain there alone."""

    spline: Spline
    merit: float


@dataclass(frozen=True, eq=False)
class Regressions:
    """The members of each split, then of all rows. Only the knots are kept from step to step.

    Attributes
    ----------
    trains
        The rows that each of them learns from.
    columns
        For each sensor and training set, the columns that vary there.
    grown
        Whether the members have trees.
    """

    folds: Folds
    task: LeastSquares
    max_columns: int
    trains: tuple[Ints, ...]
    sensors: tuple[Readings, ...] = ()
    columns: tuple[tuple[list[_Column], ...], ...] = ()
    grown: bool = False

    @classmethod
    def start(cls, folds: Folds, task: LeastSquares, max_columns: int) -> "Regressions":
        """Return the state before any sensor."""
        trains = [*(train for train, _ in folds.sensor_splits), np.arange(len(folds.y))]
        samples = tuple(rows[subsample(folds.y[rows], _MOST_ROWS)] for rows in trains)
        return cls(folds, task, max_columns, samples)

    @property
    def empty(self) -> bool:
        return not any(own[-1] for own in self.columns)

    def add(self, readings: Readings | None) -> "Regressions":
        assert readings is not None
        columns = tuple(self._columns(readings.take(rows), rows) for rows in self.trains)
        return replace(self, sensors=(*self.sensors, readings), columns=(*self.columns, columns))

    def keep(self, sensors: Sequence[int]) -> "Regressions":
        kept = tuple(self.sensors[i] for i in sensors)
        return replace(self, sensors=kept, columns=tuple(self.columns[i] for i in sensors))

    def refine(self) -> "Regressions":
        return replace(self, grown=True)

    def scores(self) -> list[Floats]:
        splits = self.folds.sensor_splits
        by_split = [
            members.predict(self._readings(test), adapt=False)
            for (members, _), (_, test) in zip(self._fits, splits, strict=True)
        ]
        members = range(3 if self.grown else 1)
        return [self.folds.gather((own[i] for own in by_split), splits) for i in members]

    def losses(self, weights: Floats) -> Floats:
        """Return the ridge's loss without each sensor, by formula, plus the trees', by ablation."""
        ridge = np.mean([members.ridge_losses(gram) for members, gram in self._fits], axis=0)
        if not self.grown:
            return np.asarray(weights[0] * ridge)
        folds, most = self.folds, _MOST_ABLATED_CELLS // int(np.prod(self.task.shape))
        tests = [test[subsample(folds.y[test], most)] for _, test in folds.splits]
        trees = sum(
            members.tree_losses(self._readings(test), folds.target.take(test))
            for (members, _), test in zip(self._fits, tests, strict=False)
        ) / sum(map(len, tests))
        return np.asarray((weights[0] + weights[2]) * ridge + (weights[1] + weights[2]) * trees)

    def fit(self, weights: Floats) -> Regressors:
        """Return the members of all rows. Trees that `weights` give no say are not grown."""
        last = len(self.trains) - 1
        if not self.grown:
            return self._fit(last, None)[0]
        trees, corrections = (
            n * bool(weight) for n, weight in zip(_TREES, weights[1:], strict=True)
        )
        return self._fit(last, Forests(trees, corrections, last))[0]

    @cached_property
    def _fits(self) -> list[tuple[Regressors, Floats]]:
        splits = len(self.trains) - 1
        # A stream's score must not depend on how long the stream goes on.
        among = max(splits, _FOLDS) if self.folds.delay is None else _FOLDS
        trees, corrections = (max(_FEWEST_TREES, shared // among) for shared in _SHARED_TREES)
        return [
            self._fit(split, Forests(trees, corrections, split, few=True) if self.grown else None)
            for split in range(splits)
        ]

    def _fit(self, split: int, forests: Forests | None) -> tuple[Regressors, Floats]:
        rows = self.trains[split]
        sensors, target = self._readings(rows), self.folds.target.take(rows)
        return Regressors.fit(self.task, self._splines(split), sensors, target, forests)

    def _splines(self, split: int) -> tuple[tuple[Spline, ...], ...]:
        """Return each sensor's splines: over the cap, those best alone on the split's own rows."""
        every = [column for own in self.columns for column in own[split]]
        widths, merits = [c.spline.basis.width for c in every], np.array([c.merit for c in every])
        best = {every[i].spline for i in within_cap(widths, lambda: merits, self.max_columns)}
        return tuple(tuple(s for s, _ in own[split] if s in best) for own in self.columns)

    def _columns(self, readings: Readings, rows: Ints) -> list[_Column]:
        outputs, columns = self.task.outputs(self.folds.y[rows]), []
        for column in range(len(readings.values)):
            if spline := Spline.fit(column, readings, run_on=not self.task.classes):
                features = fill(np.concatenate(spline.expand(readings.values[column])))
                explained = np.square(features @ outputs).sum(axis=1)
                merit = explained / np.maximum(np.square(features).sum(axis=1), 1e-12)
                columns.append(_Column(spline, float(merit.max())))
        return columns

    def _readings(self, rows: Ints) -> list[Readings]:
        return [readings.take(rows) for readings in self.sensors]
