"""Decision trees as plain arrays, which are stored and walked without anything to compile."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sensoradd._utils import Bools, Floats, Ints, chunks

_FEATURES_SEEN = 10
"""A node draws a cut in about this many features. The square root of their number did worse,
and so did half: that handicaps the larger of two sets, and pruning then drops useful sensors."""

_GREEDY_SHARE, _GREEDY_CUTS = 0.4, 16
"""A greedy tree's node sees at most this share of the features, and tries so many cuts in each."""


@dataclass(frozen=True, eq=False)
class Trees:
    """One tree or several, whose values are averaged. Each array has an entry for each node.

    A row goes to `left` if its `feature` is at most `threshold`, or is missing and `missing_left`.
    A leaf's `left` is negative, and a root is a node that is no other's child. `value` has
    a second axis if there are several outputs.
    """

    feature: Ints
    threshold: Floats
    missing_left: Bools
    left: Ints
    right: Ints
    value: Floats

    def predict(self, table: Floats, lost: Bools | None = None) -> Floats:
        """Return the trees' mean value for each row of `table`, which has shape (rows, features).

        Where a node asks for a cell that is `lost`, the row stops there and takes the node's value.
        """
        means = np.empty((len(table), *self.value.shape[1:]))
        for rows in chunks(len(table), len(self._roots)):
            ends, _ = self._walk(table[rows], None if lost is None else lost[rows])
            means[rows] = self.value[ends.reshape(len(self._roots), -1)].mean(axis=0)
        return means

    def predict_one(self, cells: Sequence[float]) -> float:
        """Return the trees' mean value for one row, which stops at a node whose cell is NaN.

        For one row, plain Python is many times faster than numpy.
        """
        self._check_width(len(cells))
        feature, threshold = self.feature.data, self.threshold.data
        left, right, value, total = self.left.data, self.right.data, self.value.data, 0.0
        for node in self._roots.data:
            while (child := left[node]) >= 0 and (cell := cells[feature[node]]) == cell:
                node = child if cell <= threshold[node] else right[node]
            total += value[node]
        return total / len(self._roots)

    def validate(self, table: Floats, owner: Ints | None = None, owners: int = 0) -> Floats:
        """Predict quickly in training, with trees as `extra_trees` gave them and no gaps.

        The shape is (owners + 1, rows, ...). Given each feature's `owner`, the predictions come
        first as if each owner's features were lost in turn. The last are those with all features.
        """
        from sensoradd.models._grower import walk

        self._check_width(table.shape[1])
        trees, value = int((self.left < 0).sum() * 2 - len(self.left)), self.value
        value = value.reshape(len(value), -1)
        sums = np.zeros((owners + 1, len(table), value.shape[1]))
        owner = np.arange(0) if owner is None else owner
        walk(_by_feature(table), trees, self.feature, self.threshold, self.left, value, owner, sums)
        return sums.reshape(*sums.shape[:2], *self.value.shape[1:]) / trees

    def _walk(self, table: Floats, lost: Bools | None) -> tuple[Ints, list[tuple[Ints, Ints]]]:
        """Follow a path for each tree and row, and return the nodes at which they end.

        Also return, for each depth, the paths that go on from it and their nodes there.
        """
        self._check_width(table.shape[1])
        ends, cells = np.repeat(self._roots, len(table)), table.astype(np.float32).ravel()
        starts = np.tile(np.arange(len(table)) * table.shape[1], len(self._roots))
        known, gaps = None if lost is None else ~lost.ravel(), np.isnan(cells).any()
        paths, nodes, levels = np.arange(len(ends)), ends.copy(), []
        for _ in self.left:  # No path is longer than the trees.
            going = self._inner.take(nodes)
            if known is not None:
                going &= known.take(starts.take(paths) + self.feature.take(nodes))
            if not going.all():
                ends[paths] = nodes
                paths, nodes = paths[going], nodes[going]
            if not len(paths):
                break
            levels.append((paths, nodes))
            x = cells.take(starts.take(paths) + self.feature.take(nodes))
            left = x <= self.threshold.take(nodes)
            if gaps:
                left |= np.isnan(x) & self.missing_left.take(nodes)
            nodes = self._children.take(2 * nodes + left)
        return ends, levels

    def _check_width(self, features: int) -> None:
        """Raise if any node asks for a feature that a row lacks, so a bad file fails at loading."""
        if features < self._width:
            raise ValueError(f"The trees read {self._width} features, but got {features}.")

    @cached_property
    def _width(self) -> int:
        return int(self.feature.max()) + 1

    @cached_property
    def _inner(self) -> Bools:
        return self.left >= 0

    @cached_property
    def _children(self) -> Ints:
        """Each node's right child and then its left one, so that a comparison can index them."""
        return np.column_stack([self.right, self.left]).ravel()

    @cached_property
    def _roots(self) -> Ints:
        return np.flatnonzero(~np.isin(np.arange(len(self.left)), self._children, kind="table"))


def extra_trees(
    table: Floats,
    target: Floats | Bools,
    count: int,
    seed: int,
    weights: Floats | None = None,
    *,
    greedy: bool = False,
    least_leaf: int = 2,
    least_split: int = 2,
) -> Trees:
    """Grow extremely randomised trees on a `table` of standardised features, with no gaps.

    The `target` is of about unit size, and may have a column for each of several outputs. If
    `greedy`, a node tries several cuts in each of fewer features, which finds a sharp threshold.
    `least_leaf` and `least_split` are the fewest rows of a leaf, and of a node that is cut.

    References
    ----------
    Geurts, Ernst and Wehenkel (2006). Extremely randomized trees. Machine Learning 63, 3-42.
    """
    from sensoradd.models._grower import grow

    if weights is not None:  # A row of no weight could still win a leaf for its label.
        table, target, weights = table[weights > 0], target[weights > 0], weights[weights > 0]
    rows, features = table.shape
    y = np.ascontiguousarray(target, dtype=float).reshape(rows, -1)
    # The weights become whole numbers, as large as they can be if every sum is to fit in 32 bits.
    weights = np.ones(rows) if weights is None else weights
    weights = np.floor(weights * (2**30 / max(weights.sum(), *weights @ np.abs(y)))) + 1
    terms = np.empty((1 + y.shape[1], rows), dtype=np.int32)
    terms[0], terms[1:] = weights, np.rint(y.T * weights)

    seen = min(max(int(_GREEDY_SHARE * features), 1) if greedy else features, _FEATURES_SEEN)
    limits = least_leaf, max(least_split, 2 * least_leaf)
    settings = count, seed, seen, _GREEDY_CUTS if greedy else 1, *limits
    room = 2 * count * max(rows // least_leaf, 1)
    links, cut, value = np.empty((room, 2), np.int64), np.empty(room), np.empty((room, y.shape[1]))
    nodes = grow(_by_feature(table), y, terms, settings, links, cut, value)
    feature, left = links[:nodes].T.copy()
    value = value[:nodes].reshape(nodes, *target.shape[1:]).copy()
    right = left + (left >= 0)
    return Trees(feature, cut[:nodes].copy(), np.zeros(nodes, dtype=bool), left, right, value)


def _by_feature(table: Floats) -> Floats:
    return np.ascontiguousarray(table.T, dtype=np.float32)
