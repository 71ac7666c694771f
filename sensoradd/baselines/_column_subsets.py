"""Ensemble feature selection (Tsymbal): sensors for a table that has no natural ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from sensoradd._data import column_name, plan_folds
from sensoradd._search import SensorTable
from sensoradd._utils import EPSILON, MAX_COLUMNS, Bools, Floats, fill, subsample
from sensoradd._utils.checks import check_choice, check_count, check_number
from sensoradd.baselines._ensemble_selection import breed, random_genes
from sensoradd.baselines._wide_table import as_frame, read_table
from sensoradd.sensor import Sensor

MAX_MEMBERS = 200

_MOST_ROWS = 2_000
"""The searches score each subset on a sample of about this many rows."""

_PASSES, _GENERATIONS, _CHILDREN = 4, 30, 4
"""The passes of hill climbing, and the genetic search's generations and children for each member.
They are small, to keep the searches quick."""


@dataclass(frozen=True, eq=False)
class Subsets:
    """Subsets of a table's columns, to serve as sensors. Get them from `column_subsets`.

    Attributes
    ----------
    columns
        Each subset's columns by its name, the most accurate subset first.
    importance
        A row for each column, most used first: the `count` and `share` of subsets that hold it.
    """

    columns: dict[str, list[Any]]
    importance: pd.DataFrame

    def sensors(self, X: Any) -> list[Sensor]:
        """Return the subsets' readings in `X`, ready for `Controller.run`."""
        X = as_frame("X", X)
        return [Sensor(name, as_frame("X", X, columns)) for name, columns in self.columns.items()]


def column_subsets(
    X: Any,
    y: Any,
    method: str = "gefs",
    *,
    members: int = 10,
    alpha: float = 0.25,
    groups: Any = None,
    pos_label: Any = None,
    seed: int | None = 0,
) -> Subsets:
    """Find subsets of columns that are each accurate, and unlike one another.

    A subset votes by naive Bayes over its columns' cross-validated `Ramp` models. Its fitness is
    its balanced accuracy, plus `alpha` times the share of votes on which it differs from the
    other subsets. Search on a pilot, and keep those rows out of the controller's stream: subsets
    found on the same labels make noise look useful, and `result.estimate` cannot know of it.

    Parameters
    ----------
    X, y, groups, pos_label
        The pilot table, of at most 500 columns, and its labels and groups as for `Controller`.
    method
        "random" subspaces; "hc", hill climbing from those, a column at a time; "efss" or "ebss",
        forward or backward selection, subset by subset; or "gefs", a genetic search.
    members
        How many subsets to seek. Equal ones are returned once.
    alpha
        The weight of diversity against accuracy in a subset's fitness.
    seed
        The seed of the random searches.

    References
    ----------
    Tsymbal, Pechenizkiy and Cunningham (2005). Diversity in search strategies for ensemble feature
    selection. Information Fusion 6(1).

    Examples
    --------
    >>> X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=list("abcd"))
    >>> subsets = column_subsets(X, X["b"] + X["d"] > 0, "efss", members=1)
    >>> {"b", "d"} <= set(subsets.columns["subset_1"])
    True
    """
    check_choice("method", method, ["random", "hc", "efss", "ebss", "gefs"])
    check_count("members", members, 1, MAX_MEMBERS)
    check_number("alpha", alpha, 0)
    check_count("seed", seed or 0, 0)
    X = as_frame("X", X)
    names = X.columns
    if len(names) > MAX_COLUMNS:
        raise ValueError(f"X has {len(names):,} columns; the limit is {MAX_COLUMNS}. Drop some.")
    columns = {column_name(name): [name] for name in names}
    table = read_table("X", X, y, columns, groups=groups, pos_label=pos_label)
    scorer, rng = _NaiveBayesScorer(table, alpha), np.random.default_rng(seed or 0)
    start = random_genes((members, len(names)), True, rng)
    start[np.arange(members), rng.integers(len(names), size=members)] = True  # None is empty.
    found = np.unique(_search(method, scorer, start, rng), axis=0)
    found = found[np.argsort(-scorer.fitness(found, found[:0]), kind="stable")]
    counts = pd.Series(found.sum(axis=0), names).sort_values(ascending=False, kind="stable")
    return Subsets(
        {f"subset_{i}": names[subset].tolist() for i, subset in enumerate(found, 1)},
        pd.DataFrame({"count": counts, "share": counts / len(found)}),
    )


class _NaiveBayesScorer:
    """Scores subsets, which are the rows of a boolean array of shape (subsets, columns)."""

    def __init__(self, table: SensorTable, alpha: float) -> None:
        config = table.config()
        folds = plan_folds(config.validation, table.labels.target)
        rows = subsample(folds.y, _MOST_ROWS)
        scores = (source.validate(folds).log_ratios for source in table.sources(config))
        self._log_ratios, y = np.array([fill(s[rows]) for s in scores]), folds.y[rows]
        # What a positive vote on each row adds to the balanced accuracy, which starts at 0.5.
        self._gains, self._alpha = np.where(y, 0.5 / y.sum(), -0.5 / (~y).sum()), alpha

    def fitness(self, subsets: Bools, others: Bools, log_ratios: Floats | None = None) -> Floats:
        """Score each subset, whose summed `log_ratios` may be known already.

        Of two that vote alike the smaller wins, and an empty one loses.
        """
        votes = (subsets @ self._log_ratios if log_ratios is None else log_ratios) > EPSILON
        scores = 0.5 + votes @ self._gains - EPSILON * subsets.sum(axis=1)
        if len(others):
            consensus = (others @ self._log_ratios > EPSILON).mean(axis=0)
            scores += self._alpha * np.abs(votes - consensus).mean(axis=1)
        return np.where(subsets.any(axis=1), scores, -np.inf)

    def climb(self, subset: Bools, others: Bools, add: bool = True, drop: bool = True) -> Bools:
        """Flip the column that most raises the fitness, until none does."""
        best = self.fitness(subset[None], others)[0]
        while True:
            flips = subset ^ np.eye(len(subset), dtype=bool)
            changes = np.where(subset[:, None], -self._log_ratios, self._log_ratios)
            scores = self.fitness(flips, others, subset @ self._log_ratios + changes)
            scores[np.where(subset, not drop, not add)] = -np.inf
            if scores.max() <= best:
                return subset
            subset, best = flips[scores.argmax()], scores.max()


def _search(method: str, scorer: _NaiveBayesScorer, subsets: Bools, rng: Generator) -> Bools:
    """Improve on random subspaces, unless they are what the `method` asks for."""
    size, columns = subsets.shape
    if method == "hc":
        for i in list(range(size)) * _PASSES:
            subsets[i] = scorer.climb(subsets[i], np.delete(subsets, i, axis=0))
    elif method in ("efss", "ebss"):
        backward = method == "ebss"
        for i in range(size):
            start = np.full(columns, backward)
            subsets[i] = scorer.climb(start, subsets[:i], add=not backward, drop=backward)
    elif method == "gefs":  # The population is the ensemble itself, as in Opitz's GEFS.
        for _ in range(_GENERATIONS):
            children = breed(subsets, scorer.fitness(subsets, subsets), _CHILDREN * size, rng)
            pool = np.unique(np.vstack([subsets, children[children.any(axis=1)]]), axis=0)
            subsets = pool[np.argsort(-scorer.fitness(pool, subsets), kind="stable")[:size]]
    return subsets
