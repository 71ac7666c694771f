"""The evaluator: a metric on a fixed set of rows, with its standard errors."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from sensoradd._utils import Bools, Floats, Ints, check_choice, check_part, rarer_count, subsample
from sensoradd.measures._functions import average_hit_rate, average_qrecall, pem
from sensoradd.measures._ranking import Ranking, sorted_pem
from sensoradd.protocols import Measure

MEASURES: dict[str, Measure] = {
    "pem": pem,
    "average_qrecall": average_qrecall,
    "average_hit_rate": average_hit_rate,
}

_RESAMPLES = 100
"""Bootstrap samples: enough to know a standard error to about 7%."""

_RESAMPLE_ROWS = 20_000
"""A larger stream is resampled at this size, and the error scaled by the square root."""

_FEWEST_RESAMPLED = 500
"""But a sample keeps this many rows of the rarer class, and groups, for that scaling to hold."""

_NEW_GROUPS = 1 / 3
"""A prediction interval is for the score on this share as many new groups as there are."""


def as_measure(measure: Any) -> Measure:
    """Return the measure that was named or passed."""
    if isinstance(measure, str):
        check_choice("measure", measure, MEASURES)
        return MEASURES[measure]
    check_part("measure", measure, ["__call__"], "measures.pem")
    return measure


def all_measures(ranking: Ranking) -> dict[str, float]:
    """Return the three built-in measures by name."""
    return {name: getattr(ranking, name)() for name in MEASURES}


class Evaluator:
    """Measures rankings of one set of rows, which must hold both classes.

    A ranking's *deviation* is a vector whose length is the standard error of its score; the
    distance between two deviations is the paired error of the difference. For PEM it holds
    DeLong's placements, summed by group if there are groups. For other measures it holds the
    scores of bootstrap samples, the same ones for every ranking.

    References
    ----------
    DeLong, DeLong and Clarke-Pearson (1988), "Comparing the areas under two or more correlated
    receiver operating characteristic curves".
    Wilson (1927), "Probable inference, the law of succession, and statistical inference".
    """

    def __init__(self, measure: Measure, y: Bools, groups: Ints | None, seed: int = 0) -> None:
        self.measure, self.y, self.seed = measure, y, seed
        self.name: str = getattr(measure, "__name__", "score")
        self.built_in = MEASURES.get(self.name) is measure
        self.rarer = rarer_count(y)
        # One group says nothing of the spread between groups, so rows must serve.
        grouped = groups is not None and np.ptp(groups) > 0
        self.groups = np.unique(np.asarray(groups), return_inverse=True)[1] if grouped else None
        self.units = len(y) if self.groups is None else int(self.groups.max()) + 1
        self.chance = self.score(np.zeros(len(y)))
        self.ceiling = self.score(y.astype(float))
        if self.ceiling < self.chance:
            raise ValueError(
                f"The measure {self.name!r} gives a perfect ranking {self.ceiling:.3g} and a "
                f"random one {self.chance:.3g}, but higher must be better. Negate it."
            )

    def score(self, scores: Floats) -> float:
        """Measure a ranking."""
        if self.measure is pem:
            return sorted_pem(self.y, scores)
        return self._measured(self.y.copy(), scores.copy())

    def deviation(self, scores: Floats, ranking: Ranking | None = None) -> Floats:
        """Return the ranking's deviation. Pass its `Ranking`, if at hand, to save a sort."""
        if not self._is_pem_rescaled:
            return self._bootstrap(scores)
        placements = (ranking or Ranking(self.y, scores)).placements()
        influence = (placements - placements.mean()) * self._weights * (self.ceiling - self.chance)
        if self.groups is None:
            return influence
        sums = np.bincount(self.groups, influence)
        return np.asarray(sums * math.sqrt(len(sums) / (len(sums) - 1)), dtype=float)

    def interval(self, scores: Floats, inflation: float = 1.0) -> tuple[float, float, float]:
        """Return the score and its 95% bounds, with the standard error times `inflation`.

        The bounds are Wilson's, for the score as a share of its range: they stay inside that
        range, and stay apart when a few rows happen to be ranked perfectly.
        """
        value, floor = self.score(scores), self.score(-self.y.astype(float))
        span = self.ceiling - floor
        stderr = inflation * float(np.linalg.norm(self.deviation(scores)))
        z = float(scipy.special.stdtrit(self._degrees_of_freedom, 0.975))
        if not (span > 0 and floor <= value <= self.ceiling):
            return value, value - z * stderr, value + z * stderr
        share = (value - floor) / span
        size = share * (1 - share) * (span / stderr) ** 2 if stderr > 1e-12 * span else 0.0
        if not size and value > self.chance and self.units < self.rarer:
            return value, *self._unseen_bounds(value)  # The groups agree exactly.
        shrink = z * z / (size or min(self.rarer, self.units))
        middle = (share + shrink / 2) / (1 + shrink)
        half = math.sqrt(shrink * (share * (1 - share) + shrink / 4)) / (1 + shrink)
        low, high = floor + span * (middle - half), floor + span * (middle + half)
        return value, min(max(low, floor), value), max(min(high, self.ceiling), value)

    def prediction_interval(self, scores: Floats, inflation: float) -> tuple[float, float, float]:
        """Return `interval`, or with groups a wider one: users meet a few new groups at a time."""
        if self.groups is None:
            return self.interval(scores, inflation)
        value, low, high = self.interval(scores, math.sqrt(inflation**2 + 1 / _NEW_GROUPS))
        least, most = self._unseen_bounds(value)
        return value, min(low, least), max(high, most)

    def _unseen_bounds(self, value: float) -> tuple[float, float]:
        """Bound a score, given that some groups may be unlike all that were seen.

        The exact binomial bound gives their share, and they count as chance, or as perfect.
        """
        unlike = 1 - 0.05 ** (1 / self.units)
        return value + unlike * (self.chance - value), value + unlike * (self.ceiling - value)

    @cached_property
    def null_stderr(self) -> float:
        """The standard deviation of the score of a random ranking of independent rows.

        A ranking's own error cannot stand in for it: among one positive, that error is zero.
        """
        rows = len(self.y)
        if self._is_pem_rescaled:  # Mann and Whitney's variance.
            pairs = self.rarer * (rows - self.rarer)
            return (self.ceiling - self.chance) * math.sqrt((rows + 1) / (3 * pairs))
        rng, y = np.random.default_rng(self.seed), self.y[subsample(self.y, _RESAMPLE_ROWS)]
        values = [self._measured(y.copy(), rng.random(len(y))) for _ in range(_RESAMPLES)]
        return float(np.std(values, ddof=1)) * math.sqrt(len(y) / rows)

    @cached_property
    def _degrees_of_freedom(self) -> float:
        """One less than the rows, or than Kish's effective number of groups: a few may be large."""
        if self.groups is None:
            return self.units - 1
        shares = (np.bincount(self.groups, rows) / rows.sum() for rows in (self.y, ~self.y))
        return max(min(1 / float(share @ share) for share in shares) - 1, 1)

    @cached_property
    def _is_pem_rescaled(self) -> bool:
        """Whether the measure is PEM on some scale, as AUC is, so that DeLong's errors serve it."""
        if self.built_in:
            return self.measure is pem
        noise, span = np.random.default_rng(0).random(len(self.y)), self.ceiling - self.chance
        return all(
            abs(self.score(scores) - self.chance - span * sorted_pem(self.y, scores)) < 1e-9 * span
            for scores in (noise, (noise + self.y / 3).round(1), noise - self.y / 2)
        )

    @cached_property
    def _weights(self) -> Floats:
        """Each row's weight in PEM; by row, it includes Bessel's correction within its class."""
        sizes = np.where(self.y, self.y.sum(), (~self.y).sum()).astype(float)
        if self.groups is not None:
            return 2 / sizes
        return 2 / np.sqrt(sizes * np.maximum(sizes - 1, 1))

    def _measured(self, y: Bools, scores: Floats) -> float:
        value = float(self.measure(y, scores))
        if not math.isfinite(value):
            raise ValueError(
                f"The measure {self.name!r} returned {value}. It must be finite whenever both "
                "classes are present, also for tied scores."
            )
        return value

    def _bootstrap(self, scores: Floats) -> Floats:
        fraction = min(1.0, max(_RESAMPLE_ROWS / len(self.y), _FEWEST_RESAMPLED / self.rarer))
        if self.groups is not None:
            fraction = min(1.0, max(fraction, _FEWEST_RESAMPLED / self.units))
        values = np.array(
            [
                self._measured(self.y[rows], scores[rows])
                for rows in self._resamples(fraction)
                if rarer_count(self.y[rows])
            ]
        )
        return (values - values.mean()) * math.sqrt(fraction / (len(values) - 1))

    def _resamples(self, fraction: float) -> Iterator[Ints]:
        """Draw whole groups, or else rows within each class."""
        rng = np.random.default_rng(self.seed)
        if self.groups is None:
            classes = [np.flatnonzero(self.y), np.flatnonzero(~self.y)]
            for _ in range(_RESAMPLES):
                yield np.concatenate([rng.choice(c, math.ceil(fraction * len(c))) for c in classes])
            return
        sizes, order = np.bincount(self.groups), np.argsort(self.groups, kind="stable")
        for _ in range(_RESAMPLES):
            drawn = rng.integers(len(sizes), size=math.ceil(fraction * len(sizes)))
            shift = np.repeat(sizes.cumsum()[drawn] - sizes[drawn].cumsum(), sizes[drawn])
            yield order[np.arange(len(shift)) + shift]
