"""Ensemble selection: choosing, among sensors that have all been acquired, which ones vote.

A static search returns a weight of 0 or 1 for each sensor. A dynamic method chooses for each test
row, and returns the rows' probabilities.
"""

from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from sensoradd._data import Readings, Response, Schema, side_by_side
from sensoradd._utils import EPSILON, Bools, Floats, expit, fill, logit, subsample
from sensoradd.fusion._mean import rounded_mean, vote
from sensoradd.fusion._published.dynamic import Dynamic
from sensoradd.fusion._published.tree import TreeLearner
from sensoradd.measures._ranking import sorted_pem
from sensoradd.protocols import Panel

Genes: TypeAlias = NDArray[Any]
"""Bits, or numbers from 0 to 1, of shape (candidates, sensors or columns)."""

_MOST_ROWS = 10_000
"""The searches score each candidate on a sample of about this many rows."""

_POPULATION, _GENERATIONS = 50, 100
"""Customary sizes, which hold a genetic or random search to about 5,000 candidates."""

_MOST_SHARED_COLUMNS = 200
"""With more columns in all, a referee sees only those of its own sensor. Otherwise the time would
grow with the square of their number."""


class VoteScorer:
    """Scores many weighted means at once. `weights` has shape (candidates, sensors)."""

    def __init__(self, panel: Panel, y: Bools) -> None:
        rows = subsample(y, _MOST_ROWS)
        p = panel.probabilities[rows].T
        self.p, self.present, self._y, self._share = fill(p), 1.0 * (p == p), y[rows], panel.share

    def pem(self, weights: Genes) -> Floats:
        return np.array([sorted_pem(self._y, scores) for scores in self._means(weights)])

    def accuracy(self, weights: Genes) -> Floats:
        return np.asarray(((self._means(weights) > 0.5) == self._y).mean(axis=1))

    def _means(self, weights: Genes) -> Floats:
        return rounded_mean(weights @ self.p, weights @ self.present, self._share)


def most_accurate(scorer: VoteScorer, rng: Generator) -> Floats:
    """Cross-validation majority (CVM): use only the most accurate sensor. PEM breaks ties."""
    each = np.eye(len(scorer.p))
    return np.asarray(each[np.lexsort([-scorer.pem(each), -scorer.accuracy(each)])[0]])


def lvfd(scorer: VoteScorer, rng: Generator) -> Floats:
    """Draw sets at random, to find the smallest that is as accurate and as diverse as the whole.

    Diversity is the mean share of rows on which two of its sensors disagree. No set drawn is larger
    than the best so far; of two as small, the more accurate stays.
    """
    yes = 1.0 * (scorer.p > 0.5)
    disagreement = 2 * yes @ (scorer.present - yes).T / yes.shape[1]

    def diversity(sets: Genes) -> Any:
        size = sets.sum(axis=1)
        return (sets @ disagreement * sets).sum(axis=1) / np.maximum(size**2 - size, 1)

    best = np.ones((1, len(yes)))
    least_accuracy, least_diversity = scorer.accuracy(best) - EPSILON, diversity(best) - EPSILON
    for _ in range(_GENERATIONS):
        sizes = rng.integers(best.sum(), size=(_POPULATION, 1)) + 1
        sets = np.vstack([best, rng.random((_POPULATION, best.size)).argsort(axis=1) < sizes])
        accuracy = scorer.accuracy(sets)
        fails = (accuracy < least_accuracy) | (diversity(sets) < least_diversity)
        best = sets[np.lexsort([-accuracy, sets.sum(axis=1), fails])[:1]]
    return best[0]


def greedy(scorer: VoteScorer, rng: Generator) -> Floats:
    """Forward selection: add the sensor that most raises the mean's PEM, until none does.

    Caruana, Niculescu-Mizil, Crew and Ksikes (2004), "Ensemble selection from libraries of models".
    """
    chosen, best = np.zeros(len(scorer.p)), -np.inf
    while not chosen.all():
        candidates = (chosen + np.eye(len(chosen)))[chosen == 0]
        scores = scorer.pem(candidates)
        if scores.max() <= best + EPSILON:
            break
        chosen, best = candidates[scores.argmax()], scores.max()
    return chosen


def gasen(scorer: VoteScorer, rng: Generator, bits: bool = False, by_pem: bool = False) -> Floats:
    """GASEN: evolve a weight for each sensor, and keep those with at least the mean weight.

    The fitness is accuracy, or PEM if `by_pem`. The best of each generation survives unchanged.
    Zhou, Wu and Tang (2002), "Ensembling neural networks: many could be better than all".
    """
    population = random_genes((_POPULATION, len(scorer.p)), bits, rng)
    for _ in range(_GENERATIONS + 1):
        scores = scorer.pem(population) if by_pem else scorer.accuracy(population)
        scores[~population.any(axis=1)] = -np.inf
        best = population[scores.argmax()]
        population = np.vstack([best, breed(population, scores, _POPULATION - 1, rng)])
    return 1.0 * (best >= best.mean() - EPSILON)


def breed(parents: Genes, scores: Floats, count: int, rng: Generator) -> Genes:
    """Make children by tournaments of two, uniform crossover, and about one new gene each."""
    first, second = rng.integers(len(parents), size=(2, 2, count))
    mothers, fathers = parents[np.where(scores[first] >= scores[second], first, second)]
    children = np.where(rng.random(mothers.shape) < 0.5, mothers, fathers)
    mutations = random_genes(children.shape, parents.dtype == bool, rng)
    return np.where(rng.random(children.shape) < 1 / parents.shape[1], mutations, children)


def random_genes(shape: tuple[int, ...], bits: bool, rng: Generator) -> Genes:
    """Draw individuals at random."""
    genes = rng.random(shape)
    return genes < 0.5 if bits else genes


def referees(training: Panel, y: Bools, test: Panel, surest: bool = False) -> Floats:
    """Model applicability induction: each sensor has a tree, its referee, to say where it is right.

    The sensors that are likelier right than wrong vote, or all of them if none is. If `surest`, the
    sensor that is likeliest to be right decides alone. Ortega, Koppel and Argamon (2001),
    "Arbitrating among competing classifiers using learned referees".
    """
    p, log_odds = test.probabilities, []
    for i, own in enumerate(training.probabilities.T):
        rows = ~np.isnan(own)
        hits = (own[rows] > 0.5) == y[rows]
        referee = TreeLearner().train(_seen_by(training, i).take(rows), Response(hits))
        prior = logit((hits.sum() + 0.5) / (len(hits) + 1))
        log_odds.append(fill(referee.log_ratios(_seen_by(test, i))) + prior)
    right = expit(np.transpose(log_odds)) * ~np.isnan(p)
    if surest:
        return np.asarray(p[np.arange(len(p)), right.argmax(axis=1)])
    return vote(p, _or_all(right > 0.5).astype(float), test.share)


def local(training: Panel, y: Bools, test: Panel) -> Floats:
    """Local feature selection: `Dynamic` voting among the sensors that matter near the row.

    A sensor matters if one of its columns lies on the row's path through a tree on all columns. If
    none with a reading does, all count. Tsymbal, "Ensembles: issues and applications".
    """
    table = all_columns(test)
    on_path = TreeLearner().fit(all_columns(training), Response(y)).columns_on_path(table)
    own = [np.isin(table.schema.columns, member.readings.schema.columns) for member in test.members]
    matters = _or_all(on_path @ np.transpose(own) & ~np.isnan(test.log_ratios))
    members = tuple(
        replace(member, log_ratios=np.where(rows, member.log_ratios, np.nan), ready_made=False)
        for member, rows in zip(test.members, matters.T, strict=True)
    )
    return Dynamic().fit(training, y).predict(Panel(members))


def all_columns(panel: Panel) -> Readings:
    """Put the sensors' columns side by side. One that several of them share comes once."""
    blocks = [member.readings for member in panel.members]
    return side_by_side(blocks, (name for block in blocks for name in block.schema.columns))


def _seen_by(panel: Panel, sensor: int) -> Readings:
    """Return what a sensor's referee learns from: the readings, and the sensor's own answer."""
    blocks = [member.readings for member in panel.members]
    if sum(len(block.values) for block in blocks) > _MOST_SHARED_COLUMNS:
        blocks = [blocks[sensor]]
    answer = Readings(Schema(("answer",), (None,)), panel.probabilities[None, :, sensor])
    return side_by_side([*blocks, answer])


def _or_all(chosen: Bools) -> Bools:
    return chosen | ~chosen.any(axis=1, keepdims=True)
