"""A linear spline basis of ramps: features that rise from 0 to 1 between two knots."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sensoradd._data import Readings
from sensoradd._utils import Floats

_QUANTILES = (0.02, 0.2, 0.4, 0.6, 0.8, 0.98)
"""Where the knots lie. The outer two stop short of the ends, so that outliers are clipped."""

RAMPS_PER_COLUMN = len(_QUANTILES) - 1

_MOST_RUN_ON, _MARGIN = 6.0, 0.25
"""An outer ramp that runs on does so by at most this many times its own width, which is as far as
its slope can be trusted. It levels off sooner, at this share of the readings' range beyond them."""

_SAMPLE = 20_000
"""Knots come from at most this many evenly spaced rows."""

_STUCK_WIDTH, _LEAST_MAGNITUDE = 1e-12, 1e-100
"""A constant column's ramps have this relative width, so that any later change saturates them."""


@dataclass(frozen=True, eq=False)
class Basis:
    """Up to five ramps for each numeric column, and an indicator for each category.

    `knots` holds where each column's ramps start and end or, if it is `categorical`, its codes.
    `centre` is each feature's mean. It is subtracted, so filling a gap with 0 imputes the mean.
    If there are `stops`, the ramps level off there and not at the knots. The outer two then run on
    below 0 and above 1, so that a trend is followed past the range of the readings.
    """

    knots: tuple[Floats, ...]
    categorical: tuple[bool, ...]
    centre: Floats
    stops: tuple[Floats, ...] = ()

    @classmethod
    def fit(cls, readings: Readings, run_on: bool = False) -> "Basis":
        """Place the knots on these rows, and stops if the ramps `run_on`. No label is involved."""
        categorical = tuple(categories is not None for categories in readings.schema.categories)
        columns = [
            cls.of_column(column[~np.isnan(column)], flag, run_on=run_on)
            for column, flag in zip(readings.values, categorical, strict=True)
        ]
        centre = np.concatenate([np.zeros(0), *(column.centre for column in columns)])
        stops = tuple(own for column in columns for own in column.stops)
        return cls(tuple(column.knots[0] for column in columns), categorical, centre, stops)

    @classmethod
    def of_column(
        cls,
        observed: Floats,
        categorical: bool,
        quantiles: Sequence[float] = _QUANTILES,
        run_on: bool = False,
    ) -> "Basis":
        """Return the basis of one column, from its cells that are not missing."""
        if not len(observed):
            return cls((observed,), (categorical,), observed, (observed,) * run_on)
        knots = np.unique(observed) if categorical else _knots(observed, quantiles)
        stops = _stops(observed, knots) if run_on and not categorical else knots
        centre = _expand(_spaced(observed), knots, stops, categorical).mean(axis=1)
        return cls((knots,), (categorical,), centre, (stops,) * run_on)

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.centre)

    def expand(self, values: Floats) -> Floats:
        """Turn (columns, rows) into (features, rows). Missing cells and new categories give NaN."""
        columns = zip(values, self.knots, self.stops or self.knots, self.categorical, strict=False)
        blocks = [_expand(x, knots, stops, flag) for x, knots, stops, flag in columns if len(knots)]
        features = blocks[0] if len(blocks) == 1 else np.concatenate([values[:0], *blocks])
        features -= self.centre[:, None]
        return features


def _expand(column: Floats, knots: Floats, stops: Floats, categorical: bool) -> Floats:
    if categorical:
        indicators = column == knots[:, None]
        return np.where(indicators.any(axis=0), indicators, np.nan)
    low, high = knots[:-1, None], knots[1:, None]
    ramps = np.maximum(column, stops[:-1, None])
    np.minimum(ramps, stops[1:, None], out=ramps)
    ramps -= low
    ramps /= high - low
    return ramps


def _knots(observed: Floats, quantiles: Sequence[float]) -> Floats:
    """Take knots from the readings themselves, so that they move with any unit or offset."""
    knots = np.unique(_pick(np.sort(_spaced(observed)), np.array(quantiles)))
    if 2 * len(knots) > len(quantiles):
        return knots
    distinct = np.unique(observed)
    if len(distinct) == 1:  # The column is constant so far, and may move either way.
        width = _STUCK_WIDTH * max(abs(distinct[0]), _LEAST_MAGNITUDE)
        return distinct + np.array([-width, 0, width])
    # A sparse column, whose quantiles coincide: spread knots over its distinct values.
    if len(quantiles) == 2:
        return distinct[[0, -1]]
    return np.union1d(knots, _pick(distinct, np.linspace(0, 1, len(quantiles) - len(knots))))


def _stops(observed: Floats, knots: Floats) -> Floats:
    """Return the knots, with the outer two moved out past every reading that is not wild."""
    lowest, highest = knots[[0, -1]] + _MOST_RUN_ON * (knots[[0, -1]] - knots[[1, -2]])
    tame = observed[(observed >= lowest) & (observed <= highest)]
    low, high = tame.min(initial=knots[0]), tame.max(initial=knots[-1])
    margin = _MARGIN * (high - low)
    return np.array([max(low - margin, lowest), *knots[1:-1], min(high + margin, highest)])


def _pick(ordered: Floats, quantiles: Floats) -> Floats:
    return ordered[np.round(quantiles * (len(ordered) - 1)).astype(np.intp)]


def _spaced(values: Floats) -> Floats:
    return values if len(values) <= _SAMPLE else _pick(values, np.linspace(0, 1, _SAMPLE))
