"""The quadratic programme behind every stack: minimise u'Mu / 2 - t'u over u >= 0."""

import numpy as np
import scipy

from sensoradd._utils import Floats


def solve_nonnegative(matrix: Floats, target: Floats) -> Floats:
    """Return the best u."""
    factor, free, _ = scipy.linalg.lapack.dposv(matrix, target)
    if free.min() >= 0:
        return np.asarray(free)
    factor = np.triu(factor)
    return np.asarray(scipy.optimize.nnls(factor, factor @ free, maxiter=30 * len(target))[0])


def usefulness(matrix: Floats, target: Floats) -> Floats:
    """Return twice the rise of the objective if each weight in turn were set to zero."""
    return solve_nonnegative(matrix, target) ** 2 / np.diag(np.linalg.inv(matrix))
