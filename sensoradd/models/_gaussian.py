"""Gaussian naive Bayes, vectorised along streams."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sensoradd._data import Folds, Readings, Response
from sensoradd._utils import Bools, Floats, Ints
from sensoradd.models._learner import FittedModel, Learner, learned_before
from sensoradd.models._ramp import add_terms

_VARIANCE_FLOOR = 5e-4
"""A class's least variance, as a share of twice the column's: a constant class is not certain."""


@dataclass(frozen=True, eq=False)
class FittedGaussian:
    """Each column's statistics, by class.

    A numeric column has each class's count, mean and sum of squared deviations, shape (2, 3). A
    `categorical` one has each class's counts, shape (2, categories).
    """

    statistics: tuple[Floats, ...] = ()
    categorical: tuple[bool, ...] = ()

    def updated(
        self, readings: Readings, y: Bools, left: float, weights: Floats
    ) -> "FittedGaussian":
        """Return the model with these rows added. They may bring new columns and categories.

        The rows count by their `weights`, and the earlier ones keep the share `left` of theirs.
        """
        statistics = []
        for i, categories in enumerate(readings.schema.categories):
            column = readings.values[i]
            masks = [~np.isnan(column) & (y == label) for label in (False, True)]
            classes = [(column[rows], weights[rows]) for rows in masks]
            old = self.statistics[i] if i < len(self.statistics) else np.zeros((2, 0))
            if categories is None:
                old = old * [left, 1, left] if old.size else np.zeros((2, 3))
                new = np.array([_merge(old[label], *classes[label]) for label in (0, 1)])
            else:
                size = len(categories)
                new = np.array([np.bincount(c.astype(int), w, size) for c, w in classes], float)
                new[:, : old.shape[1]] += left * old
            statistics.append(new)
        kinds = tuple(categories is not None for categories in readings.schema.categories)
        return FittedGaussian(tuple(statistics), kinds)

    def log_ratios(self, readings: Readings) -> Floats:
        terms = []
        for x, table, flag in zip(readings.values, self.statistics, self.categorical, strict=True):
            if flag:
                padded = np.column_stack([table, np.zeros(2)])
                matches = padded[:, np.nan_to_num(x, nan=-1).astype(int)]
                totals = table.sum(axis=1, keepdims=True)
                terms.append(_category_term(matches, totals, int(table.any(axis=0).sum())))
            else:
                terms.append(gaussian_term(x, *densities(*table)))
        return add_terms(np.reshape(terms, (len(terms), len(readings))))

    def term_table(self) -> Floats:
        """Return, for each column read so far, its place and the parameters of `gaussian_term`."""
        columns = [i for i, own in enumerate(self.statistics) if own.size]
        negative, positive = np.stack([self.statistics[i] for i in columns], axis=-1)
        return np.array([columns, *densities(negative, positive)])


class GaussianLearner(Learner):
    """Trains `GaussianNB`."""

    def fit(self, readings: Readings, target: Response) -> FittedModel:
        weights = np.ones(len(readings)) if target.effective is None else target.effective
        return FittedGaussian().updated(readings, target.y, 1.0, weights)

    def validate(self, readings: Readings, folds: Folds) -> Floats:
        if folds.delay is None or folds.weights is not None:  # The running sums below count rows.
            return super().validate(readings, folds)
        terms = []
        for x, categories in zip(readings.values, readings.schema.categories, strict=True):
            classes = ~np.isnan(x) & [~folds.y, folds.y]
            if categories is None:
                statistics = (_running(x, rows, folds.delay) for rows in classes)
                terms.append(gaussian_term(x, *densities(*statistics)))
            else:
                terms.append(_category_stream(x, classes, folds.delay))
        return add_terms(np.reshape(terms, (len(terms), len(readings))))


def _merge(old: Floats, values: Floats, weights: Floats) -> Floats:
    """Add weighted values to a count, mean and sum of squared deviations, by Chan's formula."""
    added = weights.sum()
    if not added:
        return old
    count, mean = old[0] + added, values[0] + weights @ (values - values[0]) / added
    gap, share = mean - old[1], added / count
    squares = old[2] + weights @ (values - mean) ** 2 + gap * gap * old[0] * share
    return np.array([count, old[1] + gap * share, squares])


def _running(x: Floats, rows: Bools, delay: int) -> tuple[Ints, Floats, Floats]:
    """Return, for each row, the count, mean and squared deviations of the `rows` learned by then.

    These are prefix sums of Welford's increments; raw sums of squares cancel at large offsets.
    """
    values, counts = x.compress(rows), learned_before(rows, delay)
    means, squares = np.zeros((2, len(values) + 1))
    if len(values):
        shifted = values - values[0]
        np.divide(shifted.cumsum(), np.arange(1.0, len(means)), out=means[1:])
        np.cumsum((shifted - means[:-1]) * (shifted - means[1:]), out=squares[1:])
        means += values[0]
    return counts, means[counts], squares[counts]


def densities(negative: Iterable[Any], positive: Iterable[Any]) -> tuple[Floats, ...]:
    """Turn the classes' statistics into their means, variances and log variance ratio.

    The last is NaN until each class has two readings.
    """
    (count0, mean0, squares0), (count1, mean1, squares1) = negative, positive
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        variance0, variance1 = squares0 / count0, squares1 / count1
        floor = _VARIANCE_FLOOR * (variance0 + variance1 + 0.5 * (mean1 - mean0) ** 2)
        variance0, variance1 = np.maximum(variance0, floor), np.maximum(variance1, floor)
        known = (count0 > 1) & (count1 > 1) & (floor > 0)
        offset = np.where(known, np.log(variance0 / variance1), np.nan)
    return mean0, mean1, variance0, variance1, offset


def gaussian_term(x: Floats, *parameters: Floats) -> Floats:
    """Return a column's log-likelihood ratio, from its `densities`."""
    mean0, mean1, variance0, variance1, offset = parameters
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        distances = (x - mean0) ** 2 / variance0 - (x - mean1) ** 2 / variance1
        return np.asarray(np.minimum(np.maximum(0.5 * (distances + offset), -1e300), 1e300))


def _category_term(matches: Floats, totals: Floats, kinds: int | Ints) -> Floats:
    """Return the ratio of Laplace-smoothed frequencies; NaN for a category not seen before."""
    frequencies = (matches + 1) / np.maximum(totals + kinds, 1)
    known = matches.any(axis=0) & totals.all(axis=0)
    return np.where(known, np.log(frequencies[1] / frequencies[0]), np.nan)


def _category_stream(x: Floats, classes: Bools, delay: int) -> Floats:
    matches, firsts = np.zeros((2, len(x))), np.zeros(len(x), dtype=bool)
    for code in np.unique(x[~np.isnan(x)]):
        rows = np.flatnonzero(x == code)
        firsts[rows[0]] = True
        for label, members in enumerate(classes):
            matches[label, rows] = np.searchsorted(rows[members[rows]], rows - delay)
    totals = np.array([learned_before(members, delay) for members in classes], dtype=float)
    return _category_term(matches, totals, learned_before(firsts, delay))
