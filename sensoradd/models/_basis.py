"""The ramp basis: bounded features on which a linear model can bend with each column."""

from dataclasses import dataclass, replace

import numpy as np

from sensoradd._arrays import Floats, Ints, fill
from sensoradd._readings import Readings

_QUANTILES = np.array([0.02, 0.2, 0.4, 0.6, 0.8, 0.98])
_SAMPLE = 20_000
"""Knots come from at most this many evenly spaced rows."""


@dataclass(frozen=True, eq=False)
class Basis:
    """Up to five ramps for each numeric column, and an indicator for each category.

    Attributes
    ----------
    knots
        For each column, where its ramps start and end, or else the codes of its categories.
    categorical
        For each column, whether it holds categories.
    centre
        Each feature's mean in the sample. It is taken off, so that 0 is a fair stand-in for a
        missing cell.
    """

    knots: tuple[Floats, ...]
    categorical: tuple[bool, ...]
    centre: Floats

    @classmethod
    def fit(cls, readings: Readings) -> "Basis":
        """Place the knots on the rows given. No label is involved."""
        categorical = tuple(categories is not None for categories in readings.schema.categories)
        knots, centres = [], [np.zeros(0)]
        for column, is_categorical in zip(readings.values, categorical, strict=True):
            observed = column[~np.isnan(column)]
            knots.append(np.unique(observed) if is_categorical else _knots(observed))
            if len(observed):
                features = _expand(_spaced(observed), knots[-1], is_categorical)
                centres.append(features.mean(axis=1))
        return cls(tuple(knots), categorical, np.concatenate(centres))

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.centre)

    @property
    def owners(self) -> Ints:
        """The column that each feature comes from."""
        pairs = zip(self.knots, self.categorical, strict=True)
        widths = [len(knots) if flag else max(len(knots) - 1, 0) for knots, flag in pairs]
        return np.repeat(np.arange(len(widths)), widths)

    def select(self, columns: Ints) -> "Basis":
        """Return the basis that gives features for these increasing `columns` only."""
        knots = [k if i in columns else k[:0] for i, k in enumerate(self.knots)]
        return replace(self, knots=tuple(knots), centre=self.centre[np.isin(self.owners, columns)])

    def expand(self, values: Floats) -> Floats:
        """Turn (columns, rows) into (features, rows). Missing cells and new categories give NaN."""
        blocks = [np.empty((0, values.shape[1]))]
        for column, knots, flag in zip(values, self.knots, self.categorical, strict=False):
            if len(knots):
                blocks.append(_expand(column, knots, flag))
        features = np.concatenate(blocks)
        features -= self.centre[:, None]
        return features

    def expand_filled(self, values: Floats) -> Floats:
        """Return `expand(values)` with 0 for NaN."""
        return fill(self.expand(values))


def _expand(column: Floats, knots: Floats, categorical: bool) -> Floats:
    if categorical:
        indicators = column == knots[:, None]
        return np.where(indicators.any(axis=0), indicators, np.nan)
    low, high = knots[:-1, None], knots[1:, None]
    ramps = np.minimum(np.maximum(column, low), high)
    ramps -= low
    ramps /= high - low
    return ramps


def _knots(observed: Floats) -> Floats:
    """Take knots from the readings themselves, so that they move with any unit or offset."""
    if not len(observed):
        return observed
    knots = np.unique(_pick(np.sort(_spaced(observed)), _QUANTILES))
    if len(knots) > 3:
        return knots
    distinct = np.unique(observed)
    if len(distinct) == 1:  # Stuck so far: be ready for a move either way.
        return distinct + np.array([-1e-12, 0, 1e-12]) * max(abs(distinct[0]), 1e-100)
    # A sparse column, whose quantiles coincide: spread knots over its distinct values.
    return np.union1d(knots, _pick(distinct, np.linspace(0, 1, len(_QUANTILES) - len(knots))))


def _pick(ordered: Floats, quantiles: Floats) -> Floats:
    return ordered[np.round(quantiles * (len(ordered) - 1)).astype(np.intp)]


def _spaced(values: Floats) -> Floats:
    return values if len(values) <= _SAMPLE else _pick(values, np.linspace(0, 1, _SAMPLE))
