"""Ensemble selection: choosing, among sensors that have all been acquired, which ones vote."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sensoradd._utils import EPSILON, Bools, Floats, fill, subsample
from sensoradd.fusion._mean import rounded_mean
from sensoradd.fusion._published.genetic import Genes, evolve
from sensoradd.fusion._published.voting import WeightedFuser
from sensoradd.measures._ranking import sorted_pem
from sensoradd.protocols import Panel

_MOST_ROWS = 10_000
"""The searches score each candidate on a sample of about this many rows."""

_ROUNDS, _DRAWS = 100, 50
"""The random search tries 5,000 sets in all, as the genetic searches do."""


@dataclass(frozen=True)
class BestAccuracy:
    """Cross-validation majority (CVM): use only the most accurate sensor. PEM breaks ties."""

    def fit(self, panel: Panel, y: Bools) -> WeightedFuser:
        scorer, each = VoteScorer(panel, y), np.eye(len(panel.members))
        return WeightedFuser(each[np.lexsort([-scorer.pem(each), -scorer.accuracy(each)])[0]])


@dataclass(frozen=True)
class Lvfd:
    """A Las Vegas search for the smallest set that is as accurate and as diverse as the whole.

    Diversity is the mean share of rows on which two of its sensors disagree. Sets are drawn at
    random, none larger than the best so far; of two as small, the more accurate stays.
    """

    seed: int

    def fit(self, panel: Panel, y: Bools) -> WeightedFuser:
        scorer, rng = VoteScorer(panel, y), np.random.default_rng(self.seed)
        best = np.ones((1, len(panel.members)))
        least_accuracy, least_diversity = scorer.accuracy(best), scorer.diversity(best)
        for _ in range(_ROUNDS):
            sizes = rng.integers(best.sum(), size=(_DRAWS, 1)) + 1
            places = rng.random((_DRAWS, best.size)).argsort(axis=1)
            sets = np.vstack([best, places < sizes])
            accuracy = scorer.accuracy(sets)
            fails = accuracy < least_accuracy - EPSILON
            fails |= scorer.diversity(sets) < least_diversity - EPSILON
            best = sets[np.lexsort([-accuracy, sets.sum(axis=1), fails])[:1]]
        return WeightedFuser(best[0])


@dataclass(frozen=True)
class Greedy:
    """Forward selection: add the sensor that most raises the mean's PEM, until none does.

    References
    ----------
    Caruana, Niculescu-Mizil, Crew and Ksikes (2004), "Ensemble selection from libraries of models".
    """

    def fit(self, panel: Panel, y: Bools) -> WeightedFuser:
        scorer, chosen, best = VoteScorer(panel, y), np.zeros(len(panel.members)), -np.inf
        while not chosen.all():
            candidates = (chosen + np.eye(len(chosen)))[chosen == 0]
            scores = scorer.pem(candidates)
            if scores.max() <= best + EPSILON:
                break
            chosen, best = candidates[scores.argmax()], scores.max()
        return WeightedFuser(chosen)


@dataclass(frozen=True)
class Gasen:
    """GASEN: evolve a weight for each sensor, and average those with at least the mean weight.

    The fitness is accuracy, or PEM if `by_pem`. With `bits`, each weight is 0 or 1.

    References
    ----------
    Zhou, Wu and Tang (2002), "Ensembling neural networks: many could be better than all".
    """

    seed: int
    bits: bool = False
    by_pem: bool = False

    def fit(self, panel: Panel, y: Bools) -> WeightedFuser:
        scorer = VoteScorer(panel, y)

        def fitness(weights: Genes) -> Floats:
            scores = scorer.pem(weights) if self.by_pem else scorer.accuracy(weights)
            return np.where(weights.any(axis=1), scores, -np.inf)

        weights = evolve(fitness, len(panel.members), self.bits, np.random.default_rng(self.seed))
        return WeightedFuser(1.0 * (weights >= weights.mean() - EPSILON))


class VoteScorer:
    """Scores many weighted means at once. `weights` has shape (candidates, sensors)."""

    def __init__(self, panel: Panel, y: Bools) -> None:
        rows = subsample(y, _MOST_ROWS)
        p = panel.probabilities[rows].T
        self._p, self._present, self._y, self._share = fill(p), 1.0 * (p == p), y[rows], panel.share

    def pem(self, weights: Genes) -> Floats:
        return np.array([sorted_pem(self._y, scores) for scores in self._means(weights)])

    def accuracy(self, weights: Genes) -> Floats:
        return np.asarray(((self._means(weights) > 0.5) == self._y).mean(axis=1))

    def diversity(self, sets: Genes) -> Floats:
        size = sets.sum(axis=1)
        return np.asarray(
            (sets @ self._disagreement * sets).sum(axis=1) / np.maximum(size**2 - size, 1)
        )

    @cached_property
    def _disagreement(self) -> Floats:
        """For each pair of sensors, the share of rows on which one says yes and the other no."""
        yes = 1.0 * (self._p > 0.5)
        split = yes @ (self._present - yes).T
        return np.asarray((split + split.T) / len(self._y))

    def _means(self, weights: Genes) -> Floats:
        return rounded_mean(weights @ self._p, weights @ self._present, self._share)
