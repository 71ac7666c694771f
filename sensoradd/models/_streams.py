"""What the built-in models have learned from a stream so far, and how they forget."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from sensoradd._data import Moments, Readings, Response
from sensoradd._utils import Bools, Floats
from sensoradd.models._basis import Basis
from sensoradd.models._gaussian import FittedGaussian
from sensoradd.models._learner import FittedModel
from sensoradd.models._ramp import KNOT_ROWS, FittedRamp, ramp_moments

_FIRST_BATCH, MAX_BATCH = 4, 512
"""Bounds on a stream's batch, in rows. A batch saves calls, but the model lags by its length."""

_BATCHES_PER_HALF_LIFE = 8
"""A model that forgets learns at least this often, so that its lag is small beside its memory."""

_STALE = 0.25
"""Knots are stale once a feature's mean, on its scale from 0 to 1, has moved this far."""


class Stream(Protocol):
    """A per-sensor model part of the way through a stream."""

    @property
    def half_life(self) -> float | None:
        """After how many rows a row counts half; None if nothing is forgotten."""

    def updated(self, readings: Readings, y: Bools) -> "Stream":
        """Return the model after these rows, which all have a reading."""

    def fitted(self) -> FittedModel:
        """Return the model as it stands. It must have seen both classes."""


def fading(rows: int, half_life: float | None) -> tuple[float, Floats]:
    """Return the decay of the earlier rows after `rows` new ones, and each new row's weight."""
    if half_life is None:
        return 1.0, np.ones(rows)
    return 0.5 ** (rows / half_life), 0.5 ** (np.arange(rows)[::-1] / half_life)


def batch_size(rows: int, half_life: float | None) -> int:
    """Return how many rows a model that has learned `rows` may gather before it learns them.

    Learning by batch is far quicker, and gives the same model. The batch is a power of two, so
    that sensors learn together, and at most half of what the model knows or remembers.
    """
    most = min(max(rows // 2, _FIRST_BATCH), MAX_BATCH)
    if half_life is not None:
        most = min(most, int(half_life / _BATCHES_PER_HALF_LIFE))
    return 1 << max(most.bit_length() - 1, 0)


@dataclass(frozen=True, eq=False)
class GaussianStream:
    """The state of `GaussianNB`."""

    half_life: float | None = None
    statistics: FittedGaussian = field(default_factory=FittedGaussian)

    def updated(self, readings: Readings, y: Bools) -> "GaussianStream":
        faded = self.statistics.updated(readings, y, *fading(len(y), self.half_life))
        return GaussianStream(self.half_life, faded)

    def fitted(self) -> FittedModel:
        return self.statistics


@dataclass(frozen=True, eq=False)
class RampStream:
    """The state of `Ramp`. `held` and `labels` are the rows that its next knots will come from."""

    half_life: float | None = None
    rows: int = 0
    basis: Basis = field(default_factory=lambda: Basis((), (), np.empty(0)))
    moments: Moments = field(default_factory=lambda: Moments.empty(0))
    held: Floats = field(default_factory=lambda: np.empty((0, 0)))
    labels: Bools = field(default_factory=lambda: np.empty(0, dtype=bool))

    def updated(self, readings: Readings, y: Bools) -> "RampStream":
        state, start = self, 0
        while start < len(y):
            review = state._next_review(self.rows + len(y))
            part = slice(start, len(y) if review is None else start + review - state.rows)
            state, start = state._add(readings.take(part), y[part], review), part.stop
        return state

    def fitted(self) -> FittedModel:
        return FittedRamp(self.basis, *self.moments.discriminant())

    def _next_review(self, end: int) -> int | None:
        """Return the row count at which to review the knots next, or None if they are final.

        If several reviews fall before row `end`, all but the last are skipped.
        """
        if ahead := [rows for rows in KNOT_ROWS if rows > self.rows]:
            return max((rows for rows in ahead if rows <= end), default=ahead[0])
        return None if self.half_life is None else (self.rows // KNOT_ROWS[-1] + 1) * KNOT_ROWS[-1]

    def _add(self, readings: Readings, y: Bools, review: int | None) -> "RampStream":
        """Learn rows up to the next `review` at most. With new knots, relearn the rows held."""
        rows, basis, moments = self.rows + len(y), self.basis, self.moments
        held, labels = self.held, self.labels
        if review is not None:
            new_columns = np.full((len(readings.values) - len(held), len(labels)), np.nan)
            held = np.hstack([np.vstack([held, new_columns]), readings.values])
            labels = np.concatenate([labels, y])
        if rows == review and (rows <= KNOT_ROWS[-1] or self._is_stale(held)):
            readings, y = Readings(readings.schema, held), labels
            basis = Basis.fit(readings)
            moments = Moments.empty(basis.width)
        if rows == review and rows >= KNOT_ROWS[-1]:
            held, labels = np.empty((0, 0)), np.empty(0, dtype=bool)
        left, weights = fading(len(y), self.half_life)
        moments = moments * left + ramp_moments(basis, readings, Response(y, weights=weights))
        return RampStream(self.half_life, rows, basis, moments, held, labels)

    def _is_stale(self, values: Floats) -> bool:
        """Tell whether the readings have left the knots behind, or many have no feature at all."""
        features, unread = self.basis.expand(values), ~np.isnan(values)
        moved = np.abs(np.nansum(features, axis=1)) > _STALE * (~np.isnan(features)).sum(axis=1)
        for i, knots in enumerate(self.basis.knots):
            unread[i] &= ~np.isin(values[i], knots) if self.basis.categorical[i] else not len(knots)
        return bool(moved.any() or (unread.mean(axis=1) > _STALE).any())
