"""Prediction intervals for a quantity, from the validated residuals near each prediction."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sensoradd._data import Response
from sensoradd._utils import EPSILON, Bools, Floats, subsample
from sensoradd.measures._rates import effective_size

_TAILS = 200
"""Intervals of so many widths are stored, each as a pair of quantiles."""

_MOST_BINS, _FEWEST_ROWS = 10, 200
"""A bin has enough rows that ten lie beyond each end of a 90% interval."""

_MOST_CHECKED = 20_000
"""So many rows fix a coverage to about 0.002."""


@dataclass(frozen=True, eq=False)
class Residuals:
    """The residuals' `quantiles` in bins of the prediction, which have these `centres`.

    `overall` are the quantiles of the quantity itself, for rows without a reading. `covered` is the
    share of validated rows within each pair of quantiles, widest first. It passes the pair's own
    level where labels tie, as at a cap. The `rows` are worth `size` independent ones.
    """

    centres: Floats
    quantiles: Floats
    overall: Floats
    covered: Floats
    rows: int
    size: float

    @classmethod
    def of(cls, target: Response, p: Floats) -> "Residuals":
        """Summarise the errors of the validated predictions `p`."""
        errors, weights = target.y - p, target.row_weights
        number = np.clip(len(p) // _FEWEST_ROWS, 1, _MOST_BINS)
        bins = np.array_split(np.argsort(p, kind="stable"), number)
        centres = np.array([np.median(p[rows]) for rows in bins])
        quantiles = np.array([_quantiles(errors[rows], weights[rows]) for rows in bins])
        size = effective_size(target, np.abs(errors).argsort().argsort().astype(float))
        made = cls(centres, quantiles, _quantiles(target.y, weights), np.empty(0), len(p), size)
        rows = subsample(target.y, _MOST_CHECKED)
        rows = rows[np.argsort(p[rows])]  # Interpolation is far quicker in order.
        y, p, weights = target.y[rows], p[rows], weights[rows]
        pairs = (map(target.task.decide, made._around(p, True, tail)) for tail in range(_TAILS))
        covered = [np.average((low <= y) & (y <= high), weights=weights) for low, high in pairs]
        return replace(made, covered=np.array(covered))

    def bounds(self, p: Floats, informed: Bools, coverage: float) -> tuple[Floats, Floats]:
        """Return the narrowest bounds that reach a `coverage`, with the conformal correction."""
        if coverage > (most := min((self.rows - 1) / (self.rows + 1), self.covered[0])) + EPSILON:
            raise ValueError(
                f"The model's training rows are too few to show a coverage of {coverage:g}. The "
                f"most that can be had is {np.floor(1000 * most) / 1000:.3f}. Ask for less."
            )
        enough = np.count_nonzero(self.covered >= coverage * (1 + 1 / self.size))
        return self._around(p, informed, max(int(enough) - 1, 0))

    def _around(self, p: Floats, informed: Bools | bool, tail: int) -> tuple[Floats, Floats]:
        near = (p + np.interp(p, self.centres, self.quantiles[:, end]) for end in (tail, ~tail))
        low, high = map(partial(np.where, informed), near, self.overall[[tail, ~tail]])
        return np.minimum(low, p), np.maximum(high, p)


def _quantiles(values: Floats, weights: Floats) -> Floats:
    levels = np.linspace(0, 1, 2 * _TAILS + 1)
    return np.asarray(np.quantile(values, levels, weights=weights, method="inverted_cdf"))
