"""The sums over ranked rows, from which every measure of a ranking follows.

A row's *influence* is the derivative of a measure by the logarithm of its weight. Influences add up
to 0, and their squares to the measure's variance: this is the infinitesimal jackknife.

References
----------
DeLong, DeLong and Clarke-Pearson (1988), "Comparing the areas under two or more correlated receiver
operating characteristic curves".

Somers (1962). A new asymmetric measure of association for ordinal variables. American Sociological
Review 27, 799-811.
"""

from functools import cached_property
from typing import Any

import numpy as np

from sensoradd._data import Response
from sensoradd._utils import Bools, Encoded, Floats, Ints


class Ranking:
    """The rows sorted by falling score, in blocks of tied scores. Both classes must be present.

    With `weights`, a row takes up a length of the ranking equal to its weight. Tied rows divide
    their total length equally. `quotas` holds the rows, or their weight, down to each position.
    """

    def __init__(self, y: Bools, scores: Floats, weights: Floats | None = None) -> None:
        self._order = np.argsort(scores)[::-1]
        self._y = y[self._order]
        ranked = scores[self._order]
        edges = np.flatnonzero(np.concatenate([[True], ranked[1:] != ranked[:-1], [True]]))
        self.rows, self._sizes = len(y), np.diff(edges)
        self._weights: Any = 1.0
        self._steps: Any = 1.0
        depths, self.quotas = edges.astype(float), np.arange(1.0, self.rows + 1)
        if weights is not None:
            self._weights = weights[self._order] / weights.mean()
            depths = np.concatenate([[0.0], np.cumsum(self._weights)])[edges]
            self._steps = self._by_position(np.diff(depths) / self._sizes)
            self.quotas = np.cumsum(self._steps)
        hits = np.concatenate([[0.0], np.cumsum(self._y * self._weights)])[edges]
        self.positives = float(hits[-1])
        self._pairs = self.positives * (self.rows - self.positives)
        # For each position: the rows and positives ahead of its block, and those in its block.
        self._rows_ahead = self._by_position(depths[:-1])
        self._hits_ahead = self._by_position(hits[:-1])
        self._block_rows = np.maximum(self._by_position(np.diff(depths)), 1e-300)
        self._block_hits = self._by_position(np.diff(hits))

    @cached_property
    def hits(self) -> Floats:
        """H(j) for j = 1..n: the expected number of positives among the first j rows."""
        depth = self.quotas - self._rows_ahead
        return self._hits_ahead + depth * self._block_hits / self._block_rows

    @cached_property
    def _concordant(self) -> Floats:
        """For each position, its concordant pairs with the other class; a tie counts half."""
        positives_ahead = self._hits_ahead + self._block_hits / 2
        negatives_ahead = self._rows_ahead + self._block_rows / 2 - positives_ahead
        return np.where(self._y, self.rows - self.positives - negatives_ahead, positives_ahead)

    def pem(self) -> float:
        """Return 2 AUC - 1, from the counts that `influence` needs anyway."""
        twice_concordant = float((self._concordant * self._weights).sum())  # Once from each row.
        return (twice_concordant - self._pairs) / self._pairs

    def influence(self) -> Floats:
        """Return each row's influence on PEM: DeLong's placement, centred and weighted."""
        auc, negatives = (1 + self.pem()) / 2, self.rows - self.positives
        excess = self._concordant - np.where(self._y, auc * negatives, auc * self.positives)
        influence = np.empty(self.rows)
        influence[self._order] = excess * (2 * self._weights / self._pairs)
        return influence

    def average_qrecall(self) -> float:
        """Return the mean of H(j) / P for j = P..n."""
        counted = np.clip(self.quotas - self.positives + 1, 0, self._steps)
        return float(np.average(self.hits, weights=counted) / self.positives)

    def average_hit_rate(self) -> float:
        """Return the mean of H(j) / j over the positions of the positives."""
        # Given a positive at j, the block's other positives spread evenly over its other rows.
        steps, rest = self._steps, np.maximum(self._block_rows - self._steps, 1e-300)
        density = np.clip(self._block_hits - steps, 0, rest) / rest
        hits = self._hits_ahead + steps + (self.quotas - self._rows_ahead - steps) * density
        chance = steps * self._block_hits / self._block_rows
        return float((chance * hits / self.quotas).sum() / self.positives)

    def _by_position(self, by_block: Floats) -> Floats:
        return by_block if len(by_block) == self.rows else np.repeat(by_block, self._sizes)


def sorted_pem(y: Bools, scores: Floats) -> float:
    """Return PEM alone, faster than `Ranking` does, by sorting each class apart."""
    positives, negatives = np.sort(scores.compress(y)), np.sort(scores.compress(~y))
    return net_concordant(negatives, positives) / (len(positives) * len(negatives))


def net_concordant(negatives: Floats, positives: Floats) -> int:
    """Count the concordant pairs less the discordant ones, from each class's sorted scores."""
    if not len(negatives):
        return 0
    under = negatives.searchsorted(positives, "left")
    tied = (negatives.take(under, mode="clip") == positives).any()
    up_to = negatives.searchsorted(positives, "right") if tied else under
    return int(under.sum()) + int(up_to.sum()) - len(positives) * len(negatives)


def mean_pem(target: Response, p: Floats) -> tuple[float, Floats]:
    """Return the mean PEM of each class that occurs against the rest, and the rows' influences."""
    rankings = (Ranking(target.y == k, p[:, k], target.weights) for k in np.unique(target.y))
    values, influences = zip(*((own.pem(), own.influence()) for own in rankings), strict=True)
    return float(np.mean(values)), np.mean(influences, axis=0)


def somers_d(target: Response, scores: Floats) -> tuple[float, Floats]:
    """Return the concordant pairs less the discordant, as a share of those that differ in `y`.

    The pairs are counted by the highest bit in which their ranks in `y` differ, a sort for each.
    Also return the rows' influences.
    """
    levels, ranks, weights = dense_ranks(target.y), dense_ranks(scores), target.row_weights
    net = np.zeros(len(levels))
    for bit in range(int(levels.max()).bit_length()):
        upper, blocks = (levels >> bit) & 1 == 1, levels >> (bit + 1)
        cells = dense_ranks(blocks * len(ranks) + ranks)
        # The weight of each half that a row outranks in its block, less that which outranks it.
        over_lower, over_upper = (
            2 * (midranks(cells, half) - midranks(blocks, half))
            for half in weights * [~upper, upper]
        )
        net += np.where(upper, over_lower, -over_upper)
    unequal = weights.sum() - np.bincount(levels, weights)[levels]
    value = float(weights @ net / (weights @ unequal))
    return value, 2 * weights * (net - value * unequal) / (weights @ unequal)


def dense_ranks(values: Encoded) -> Ints:
    """Number the distinct values from 0, in rising order."""
    return np.unique(values, return_inverse=True)[1]


def midranks(ranks: Ints, weights: Floats) -> Floats:
    """Return the weight of the rows that rank lower than each, and half that of those that tie."""
    mass = np.bincount(ranks, weights)
    return np.asarray((mass.cumsum() - mass / 2)[ranks])
