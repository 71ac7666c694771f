"""The measures of classes and numbers, each with the influence of every row on it.

An influence is the derivative of the measure by the logarithm of the row's weight. Influences add
up to 0, and their squares to the measure's variance: this is the infinitesimal jackknife.

References
----------
Brier (1950). Verification of forecasts expressed in terms of probability. Monthly Weather Review
78, 1-3.

Somers (1962). A new asymmetric measure of association for ordinal variables. American Sociological
Review 27, 799-811.
"""

import numpy as np

from sensoradd._data import LeastSquares
from sensoradd._utils import Encoded, Floats, Ints


def skill(
    task: LeastSquares, y: Encoded, p: Floats, weights: Floats, baseline: Floats | None = None
) -> tuple[float, Floats]:
    """Return the share of the squared error that is saved: the Brier skill score, or R².

    It is saved against the `baseline`, by default the mean of these rows.
    """
    baseline = task.baseline(y, weights) if baseline is None else baseline
    truth = task.outputs(y)
    guesses = task.to_outputs(p), task.to_outputs(baseline)
    loss, null_loss = (weights * np.square(truth - guess).sum(axis=1) for guess in guesses)
    ratio = loss.sum() / null_loss.sum()
    return float(1 - ratio), (ratio * null_loss - loss) / null_loss.sum()


def accuracy(task: LeastSquares, y: Encoded, p: Floats, weights: Floats) -> tuple[float, Floats]:
    """Return the share of rows whose likeliest class is their own."""
    right = task.decide(p) == y
    value = float(np.average(right, weights=weights))
    return value, weights * (right - value) / weights.sum()


def mean_pem(task: LeastSquares, y: Encoded, p: Floats, weights: Floats) -> tuple[float, Floats]:
    """Return the mean PEM of each class that occurs, against the rest."""
    each = [somers_d(task, y == k, p[:, k], weights) for k in np.unique(y)]
    values, influences = zip(*each, strict=True)
    return float(np.mean(values)), np.mean(influences, axis=0)


def somers_d(task: LeastSquares, y: Encoded, p: Floats, weights: Floats) -> tuple[float, Floats]:
    """Return the concordant pairs less the discordant, as a share of those that differ in `y`.

    The pairs are counted by the highest bit in which their ranks in `y` differ, a sort for each.
    """
    levels, ranks = (np.unique(values, return_inverse=True)[1] for values in (y, p))
    net = np.zeros(len(y))
    for bit in range(int(levels.max()).bit_length()):
        upper = (levels >> bit) & 1 == 1
        over_lower, over_upper = _net_below(ranks, levels >> (bit + 1), weights * [~upper, upper])
        net += np.where(upper, over_lower, -over_upper)
    unequal = weights.sum() - np.bincount(levels, weights)[levels]
    value = float(weights @ net / (weights @ unequal))
    return value, 2 * weights * (net - value * unequal) / (weights @ unequal)


def _net_below(ranks: Ints, blocks: Ints, weightings: Floats) -> list[Floats]:
    """For each row, return the weight ranked below it in its block less that ranked above it.

    The answer has one array for each of the `weightings`.
    """
    keys, cells = np.unique(blocks * len(ranks) + ranks, return_inverse=True)
    block_of, nets = keys // len(ranks), []
    for weights in weightings:
        mass, totals = np.bincount(cells, weights), np.bincount(blocks, weights)
        middles = mass.cumsum() - mass / 2, totals.cumsum() - totals / 2
        nets.append(2 * (middles[0] - middles[1][block_of])[cells])
    return nets
