"""Weighted moments that grow by rows or by features, and the linear models that they determine."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sensoradd._data.task import Response
from sensoradd._utils import Floats, Ints

_RIDGE_ROWS = 2.0
"""The discriminant's ridge is this over the effective sample size, and so fades with the noise."""

MIN_RIDGE = 1e-4
"""Keeps a covariance invertible when features are copies of each other, however many the rows."""

MIN_SIZE = 0.5
"""The effective sample size of one row of each class, which stands in until both have come."""


@dataclass(frozen=True, eq=False)
class Moments:
    """Sufficient statistics that add up over rows. Any leading axes run over folds or time.

    Plain sums are accurate here because the features are bounded and near zero.

    Attributes
    ----------
    counts
        Shape (..., sums): the totals of the task's target matrix. For binary labels those are the
        weights of the negative and the positive class.
    sums
        Shape (..., sums, features): the features, summed against each row of that matrix.
    products
        Shape (..., features, features): sums of products, over all rows.
    """

    counts: Floats
    sums: Floats
    products: Floats

    @classmethod
    def of(cls, features: Floats, target: Response) -> "Moments":
        """Sum up `features`, of shape (features, rows), with each row's weight if it has one."""
        matrix = target.task.target_matrix(target.y, target.weights)
        weighted = features if target.effective is None else features * target.effective
        return cls(matrix.sum(axis=1), matrix @ features.T, weighted @ features.T)

    @classmethod
    def empty(cls, width: int) -> "Moments":
        """Return the moments of `width` features over no rows."""
        return cls(np.zeros(2), np.zeros((2, width)), np.zeros((width, width)))

    @classmethod
    def of_no_features(cls, counts: Floats) -> "Moments":
        """Return the moments of rows with these `counts`, ready to `extend`."""
        return cls(counts, np.empty((*counts.shape, 0)), np.empty((*counts.shape[:-1], 0, 0)))

    def extend(self, sums: Floats, products: Floats) -> "Moments":
        """Add features, given their sums, and by class their products with the old and the new."""
        sums = np.concatenate([self.sums, sums], axis=-1)
        return Moments(self.counts, sums, border(self.products, products.sum(axis=-3)))

    def select(self, features: Ints) -> "Moments":
        products = self.products.take(features, axis=-1).take(features, axis=-2)
        return Moments(self.counts, self.sums[..., features], products)

    def __mul__(self, weight: float) -> "Moments":
        return Moments(weight * self.counts, weight * self.sums, weight * self.products)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.counts + other.counts, self.sums + other.sums, self.products + other.products
        )

    def __getitem__(self, key: Any) -> "Moments":
        return Moments(self.counts[key], self.sums[key], self.products[key])

    @property
    def means(self) -> Floats:
        """Each class's mean, shape (..., 2, features)."""
        return self.sums / np.maximum(self.counts, 1)[..., None]

    @property
    def gap(self) -> Floats:
        """The positives' mean less the negatives'."""
        means = self.means
        return means[..., 1, :] - means[..., 0, :]

    @property
    def size(self) -> Floats:
        """The effective sample size n+ n- / n; 0 until both classes have been seen."""
        return np.asarray(self.counts.prod(axis=-1) / np.maximum(self.counts.sum(axis=-1), 1))

    def covariance(self) -> Floats:
        """The pooled within-class covariance."""
        scatter = self.products - self.sums.swapaxes(-1, -2) @ self.means
        scatter /= np.maximum(self.counts.sum(axis=-1) - 2, 1)[..., None, None]
        return scatter

    def discriminant(self) -> tuple[Floats, Floats]:
        """Return the weights and midpoint of `ridge_lda`."""
        return ridge_lda(self.covariance(), self.means, self.size)

    def normal_equations(self, penalty: Any) -> tuple[Floats, Floats, Floats, Floats]:
        """For a least-squares task, return A and B of ridge regression, whose weights solve AW = B.

        Also return the means of the features and of the outputs, through which the fit passes.
        """
        rows = np.maximum(self.counts[..., :1], 1e-300)
        centre, means = self.sums[..., 0, :] / rows, self.counts[..., 1:] / rows
        gram = self.products - centre[..., :, None] * self.sums[..., :1, :]
        np.einsum("...ii->...i", gram)[...] += penalty
        cross = self.sums[..., 1:, :] - self.counts[..., 1:, None] * centre[..., None, :]
        return gram, cross.swapaxes(-1, -2), centre, means


def ridge_lda(
    covariance: Floats, means: Floats, size: Any, ridge_rows: float = _RIDGE_ROWS
) -> tuple[Floats, Floats]:
    """Return weights w and midpoint c such that w'(z - c) is the log-likelihood ratio of z.

    This is linear discriminant analysis. Its ridge, set by the effective sample `size`, is added
    to `covariance` in place.
    """
    ridge = ridge_rows / np.maximum(size, MIN_SIZE) + MIN_RIDGE
    np.einsum("...ii->...i", covariance)[...] += ridge[..., None]
    gap = means[..., 1, :] - means[..., 0, :]
    return np.asarray(np.linalg.solve(covariance, gap[..., None])[..., 0]), means.mean(axis=-2)


@dataclass(eq=False)
class _Buffer:
    array: Floats
    used: int = 0


@dataclass(frozen=True, eq=False)
class Store:
    """An immutable table of features, shape (features, rows), that is cheap to extend.

    A table shares its buffer with the tables that it was extended from. That is safe because
    `append` writes only to the part of the buffer that no table uses, and otherwise copies it.
    """

    buffer: _Buffer
    size: int = 0

    @classmethod
    def of(cls, features: Floats) -> "Store":
        """Wrap `features`, which must not be changed afterwards."""
        return cls(_Buffer(features, len(features)), len(features))

    @property
    def features(self) -> Floats:
        return self.buffer.array[: self.size]

    def append(self, features: Floats) -> "Store":
        """Return the table with more `features`, which must not be changed afterwards."""
        if not self.size:
            return Store.of(np.ascontiguousarray(features))
        buffer, size = self.buffer, self.size + len(features)
        if buffer.used != self.size or size > len(buffer.array) or not buffer.array.flags.writeable:
            buffer = _Buffer(np.empty((2 * size, features.shape[1])))
            buffer.array[: self.size] = self.features
        buffer.array[self.size : size] = features
        buffer.used = size
        return Store(buffer, size)


def border(matrix: Floats, edge: Floats) -> Floats:
    """Grow symmetric matrices (..., p, p) by their new last columns (..., p + q, q)."""
    old, size = matrix.shape[-1], edge.shape[-2]
    grown = np.empty((*edge.shape[:-2], size, size))
    grown[..., :old, :old] = matrix
    grown[..., :, old:] = edge
    grown[..., old:, :] = edge.swapaxes(-1, -2)
    return grown
