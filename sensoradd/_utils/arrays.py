"""Array types, and the few numeric helpers that every layer uses."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import scipy
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.intp]
Bools: TypeAlias = NDArray[np.bool_]
Encoded: TypeAlias = NDArray[Any]
"""Labels as a task encodes them: booleans, class numbers or quantities."""
Rows: TypeAlias = Ints | Bools | slice

MAX_LOG_RATIO = 8.0
"""No sensor may claim odds beyond e**8, about 3,000 to 1: one faulty reading would decide a row."""

EPSILON = 1e-9
"""Slack for comparing scores and costs, so that 0.605 - 0.6 is within 0.005."""

FEWEST_RARER = 10
"""With fewer rows of the rarer class, even a perfect ranking may be luck."""

AMPLE_RARER = 40
"""With fewer rows of the rarer class, scores are too noisy to tell which sensors are spare."""

_CHUNK_CELLS = 500_000
"""Cells in one chunk of a table: 4 MB of floats, so that temporary arrays stay small."""

_LEAST_RARER_SHARE = 0.05
"""A subsample's rarer class gets this share of the rows asked for, since it sets the precision."""


def expit(x: Any) -> Any:
    """Turn log-odds into probabilities."""
    return scipy.special.expit(x)


def logit(p: Any) -> Any:
    """Turn probabilities into log-odds."""
    return scipy.special.logit(p)


def clip_log_ratios(log_ratios: Floats) -> Floats:
    """Hold log-likelihood ratios within `MAX_LOG_RATIO`."""
    return np.clip(log_ratios, -MAX_LOG_RATIO, MAX_LOG_RATIO)


def fill(values: Floats, filler: Any = 0.0) -> Floats:
    """Return `values` with `filler` in place of NaN."""
    gaps = np.isnan(values)
    return np.where(gaps, filler, values) if gaps.any() else values


def rarer_count(y: Encoded) -> int:
    """Count the rows of the rarer class, which set the precision of a score.

    Of more than two labels it counts the rows without the commonest, up to half of all.
    """
    if y.dtype == bool:
        positives = int(np.count_nonzero(y))
        return min(positives, len(y) - positives)
    commonest = np.unique(y, return_counts=True)[1].max(initial=0)
    return min(len(y) - int(commonest), len(y) // 2)


def kish(weights: Any) -> float:
    """Return Kish's effective sample size: how many equal rows these weights are worth."""
    return float(weights.sum() ** 2 / (weights @ weights))


def chunks(rows: int, width: int) -> Iterator[slice]:
    """Cut `rows` into slices so that a table `width` wide has about `_CHUNK_CELLS` in each."""
    size = max(1, _CHUNK_CELLS // max(width, 1))
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))


def subsample(y: Encoded, rows: int) -> Ints:
    """Pick about `rows` rows at random, in order; more if too few would be of the rarer class."""
    size = max(rows, int(_LEAST_RARER_SHARE * rows * len(y) / max(rarer_count(y), 1)))
    if size >= len(y):
        return np.arange(len(y))
    return np.sort(np.random.default_rng(0).choice(len(y), size, replace=False))
