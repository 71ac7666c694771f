"""The model of an `AdaptiveController`: a blend of two linear models and a forest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import mul

import numpy as np

from sensoradd._data import Categories
from sensoradd._utils import MAX_LOG_RATIO, Bools, Floats, Ints
from sensoradd.models._trees import Trees
from sensoradd.protocols import Panel

_MOST_Z = 4.0
"""A z-score is clipped here, so that one outlier cannot decide its row's prediction."""

_MEAN_DISTANCE = 0.8
"""The mean of |z| for normal readings, which centres that feature."""

_TAIL = 0.01
"""The share of readings at each end that is winsorised before their mean and spread are taken."""

_LEAST_PROBABILITY = 1e-7
"""A probability is held this far from 0 and 1, so that its log-odds are finite."""

LINEAR_SHARE = 0.5
"""The forest learns the label less this share of the slow model's probability. With none it draws
a slope as steps, and with all it must undo a linear model that does not suit the stream."""

_MOST_LEVELS = 8
"""Only a column's commonest categories get an indicator. The trees can still tell the others."""


@dataclass(frozen=True, eq=False)
class Standardiser:
    """A transformer from a row's cells to z-scores, which are 0 for a missing cell.

    Each array has an entry for each z-score. Where `level` is NaN, the z-score is that of the cell
    in `column`. Elsewhere it is that of the indicator that this cell has the category `level`. The
    indicators come last. With `slopes`, a missing z-score is instead regressed on the others.
    """

    column: Ints
    level: Floats
    centre: Floats
    scale: Floats
    slopes: Floats | None = None

    @classmethod
    def of(cls, table: Floats, columns: Ints, categories: list[Categories]) -> "Standardiser":
        """Fit to some `columns` of a table of shape (rows, cells), which must not be empty."""
        indicators = [(i, code) for i in columns if categories[i] for code in _common(table[:, i])]
        column = np.array([*columns, *(i for i, _ in indicators)], dtype=np.intp)
        level = np.array([math.nan] * len(columns) + [code for _, code in indicators])
        return cls(column, level, *_winsorised_moments(_encoded(table, column, level)))

    def __call__(self, cells: Floats) -> Floats:
        """Return the z-scores of one row, or of a table."""
        z, most = _encoded(cells, self.column, self.level) - self.centre, _MOST_Z * self.scale
        z[missing := z != z] = 0
        np.minimum(np.maximum(z, -most, out=z), most, out=z)  # Dividing first could overflow.
        z /= self.scale
        if self.slopes is not None and np.count_nonzero(missing):
            z += missing * (z @ self.slopes)
        return z

    def imputing(self, table: Floats, cells: Bools) -> "Standardiser":
        """Fit `slopes` that estimate these `cells` of a row from the rest, by ridge regression."""
        z, target = self(table), cells[self.column]
        products = z.T @ z
        ridged = products * np.outer(~target, ~target) + len(target) * np.eye(len(target))
        slopes = np.linalg.solve(ridged, products * np.outer(~target, target))
        return replace(self, slopes=slopes.astype(float))


def distances(z: np.ndarray) -> Floats:
    """Return the centred absolute values of z-scores, which are 0 if missing."""
    sizes: Floats = np.abs(z)
    sizes -= _MEAN_DISTANCE * np.sign(sizes)
    return sizes


def expand(z: Floats) -> Floats:
    """Return the z-scores and then their `distances`."""
    return np.concatenate([z, distances(z)], axis=-1)


@dataclass(frozen=True, eq=False)
class WindowFuser:
    """A weighted mean of three models, or experts, that read all the kept sensors' columns.

    Attributes
    ----------
    weights, intercepts
        A row each for the slow and the fast linear model, which give log-likelihood ratios.
    trees
        What older files hold in place of a forest: trees on the cells, which learned the slow
        model's residuals. A split on feature -1 asks for a sensor that is no longer in use.
    share
        The share of positives.
    blend
        The weights of the slow, the fast and the trees' probability. They sum to 1.
    forest
        Regression trees on the z-scores and then the time, which is 0 for a new row.
    """

    standardiser: Standardiser
    weights: Floats
    intercepts: Floats
    trees: tuple[Trees, ...]
    share: float
    blend: tuple[float, ...]
    forest: Trees | None = None

    def experts(self, cells: Floats) -> tuple[float, float, float]:
        """Return the three probabilities for one row."""
        z = self.standardiser(cells)
        log_ratios = self.weights @ expand(z) + self.intercepts
        slow, fast = (with_evidence(self.share, ratio) for ratio in log_ratios.tolist())
        if self.forest:
            p = LINEAR_SHARE * slow + self.forest.predict_one([*z.tolist(), 0.0])
        else:
            row = [*cells.tolist(), math.nan]
            p = slow + sum(tree.predict_one(row) for tree in self.trees) / (len(self.trees) or 1)
        return slow, fast, min(max(p, 0.0), 1.0)

    def log_ratio(self, experts: Sequence[float]) -> float:
        """Return the log-likelihood ratio that the blend of these probabilities stands for."""
        p = min(max(sum(map(mul, experts, self.blend)), _LEAST_PROBABILITY), 1 - _LEAST_PROBABILITY)
        return math.log(p / (1 - p) * (1 - self.share) / self.share)

    def predict(self, panel: Panel) -> Floats:
        table = np.vstack([member.readings.values for member in panel.members]).T
        return np.asarray(np.reshape([self.experts(row) for row in table], (-1, 3)) @ self.blend)


def with_evidence(prior: float, log_ratio: float) -> float:
    """Return the posterior probability by Bayes' rule. On one row, `math` is faster than numpy."""
    ratio = math.exp(min(max(log_ratio, -MAX_LOG_RATIO), MAX_LOG_RATIO))
    return prior * ratio / (prior * ratio + 1 - prior)


def _common(codes: Floats) -> list[int]:
    """Return the commonest categories of a column."""
    counts = np.bincount(codes[codes == codes].astype(np.intp))
    return [int(c) for c in np.argsort(-counts, kind="stable")[:_MOST_LEVELS] if counts[c]]


def _encoded(cells: Floats, column: Ints, level: Floats) -> Floats:
    """Return the numbers and indicators that are to be standardised."""
    picked = cells.take(column, axis=-1)
    if not len(level) or level[-1] != level[-1]:
        return picked
    return np.where(np.isnan(level) | np.isnan(picked), picked, picked == level)


def _winsorised_moments(table: Floats) -> tuple[Floats, Floats]:
    """Return each column's mean and standard deviation. That of a constant one is infinite.

    A column that is constant but for its tails, such as a rare flag, is not winsorised.
    """
    ordered = np.sort(table, axis=0)  # Gaps go last.
    known, columns = ordered == ordered, np.arange(table.shape[1])
    counts = np.maximum(known.sum(axis=0), 1)
    tail = np.ceil(_TAIL * counts).astype(np.intp) * (counts > 2)
    tail[ordered[tail, columns] == ordered[counts - 1 - tail, columns]] = 0
    low, high = ordered[tail, columns], ordered[counts - 1 - tail, columns]
    span = np.where(high > low, high - low, np.inf)
    # In their own units, the squares of tiny readings would underflow.
    unit = np.where(known, (np.clip(ordered, low, high) - low) / span, 0)
    mean = unit.sum(axis=0) / counts
    spread = np.sqrt(np.maximum(np.square(unit).sum(axis=0) / counts - mean**2, 0))
    varies = high > low
    centre = np.where(varies, low + mean * np.where(varies, span, 0), 0)
    return centre, np.maximum(span * np.where(varies, spread, 1), np.finfo(float).tiny)
