"""The default second-level model: an entropy tree, grown by scikit-learn and kept as arrays."""

import math
from dataclasses import dataclass

import numpy as np

from sensoradd._data import Readings, Response
from sensoradd._utils import Bools, Floats, subsample
from sensoradd.models._learner import Learner, without_prior
from sensoradd.models._trees import Trees

_MOST_ROWS = 20_000
"""A tree is grown on a sample of about this many rows."""

_PRIOR_ROWS = 2
"""Each leaf is smoothed with so many rows at the prevalence, so that a pure leaf is not certain."""


@dataclass(frozen=True, eq=False)
class Tree(Trees):
    """One tree of log-likelihood ratios, and the `centres` and `scales` of its features."""

    centres: Floats
    scales: Floats

    def log_ratios(self, readings: Readings) -> Floats:
        table = _standardised(as_numbers(readings), self.centres, self.scales)
        return np.where(readings.present, self.predict(table), np.nan)

    def columns_on_path(self, readings: Readings) -> Bools:
        """Return, in shape (rows, columns), which columns the tree asks for on each row's path."""
        table = _standardised(as_numbers(readings), self.centres, self.scales)
        asked = np.zeros((len(readings), len(readings.values)), dtype=bool)
        widths = [len(kinds) if kinds else 1 for kinds in readings.schema.categories]
        column = np.repeat(np.arange(len(widths)), widths)
        for rows, nodes in self._walk(table, None)[1]:
            asked[rows, column[self.feature[nodes]]] = True
        return asked


class TreeLearner(Learner):
    """Trains a decision tree whose leaves hold at least the square root of the rows."""

    def fit(self, readings: Readings, target: Response) -> Tree:
        from sklearn.tree import DecisionTreeClassifier

        rows = subsample(target.y, _MOST_ROWS)
        features, y = np.ma.masked_invalid(as_numbers(readings.take(rows))), target.y[rows]
        centres, scales = features.mean(axis=0).filled(0), features.std(axis=0).filled(0)
        scales[scales == 0] = 1
        grower = DecisionTreeClassifier(
            criterion="entropy", min_samples_leaf=math.isqrt(len(y)), random_state=0
        )
        tree = grower.fit(_standardised(features.data, centres, scales), y).tree_
        share, sizes = float(y.mean()), tree.n_node_samples
        p = (tree.value[:, 0, -1] * sizes + _PRIOR_ROWS * share) / (sizes + _PRIOR_ROWS)
        cuts = tree.feature.copy(), tree.threshold.copy(), tree.missing_go_to_left.astype(bool)
        children = tree.children_left.copy(), tree.children_right.copy()
        return Tree(*cuts, *children, without_prior(p, share), centres, scales)


def as_numbers(readings: Readings) -> Floats:
    """Return shape (rows, features): numbers as they are, and an indicator for each category."""
    columns = zip(readings.values, readings.schema.categories, strict=True)
    return np.vstack(
        [x == np.arange(len(kinds))[:, None] if kinds else x for x, kinds in columns]
    ).T


def _standardised(features: Floats, centres: Floats, scales: Floats) -> Floats:
    """Return z-scores. Trees use single precision, too coarse for readings with an offset."""
    return np.clip((features - centres) / scales, -1e30, 1e30).astype(np.float32)
