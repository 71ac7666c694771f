"""The scores of the latest labelled rows, and their PEM by blocks."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from sensoradd.measures._ranking import sorted_pem

FEWEST_BLOCKS = 5
"""No figure is given for fewer blocks than this, because their variance is too uncertain."""

BLOCK_ROWS_PER_CLASS = 10
"""Rows of each class in a block: enough for a PEM, and few enough to be neighbours in time."""

_MOST_OF_A_CLASS = 1_000
"""A block forgets older rows than these, so that a long run of one label costs no memory."""

_RECENT_ROWS = 5_000
"""Rows behind a result's score: enough for a narrow interval, in bounded memory."""


@dataclass(eq=False)
class PemBlock:
    """A block of neighbouring rows, gathered until there are 10 of each class.

    Rows are compared only within a block. Pooled over a longer time, any score that follows the
    class share would rank well without telling one row from its neighbour.
    """

    negatives: list[tuple[float, ...]] = field(default_factory=list)
    positives: list[tuple[float, ...]] = field(default_factory=list)

    def add(self, y: bool, scores: tuple[float, ...]) -> bool:
        """Add a row's scores under one or more rankings, and tell whether the block is full."""
        rows = self.positives if y else self.negatives
        rows.append(scores)
        del rows[:-_MOST_OF_A_CLASS]
        return min(len(self.negatives), len(self.positives)) >= BLOCK_ROWS_PER_CLASS

    def close(self) -> tuple[int, list[float]]:
        """Return the number of rows and each ranking's PEM, and start afresh."""
        scores = np.array(self.negatives + self.positives)
        y = np.arange(len(scores)) >= len(self.negatives)
        self.negatives, self.positives = [], []
        return len(y), [sorted_pem(y, ranking) for ranking in scores.T]


@dataclass(eq=False)
class RecentRows:
    """The latest labelled rows, with the scores that they were given before their labels came."""

    ids: list[Hashable] = field(default_factory=list)
    y: list[bool] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)

    def add(self, id: Hashable, y: bool, score: float) -> None:
        """Add a row, and forget the oldest if there are too many."""
        self.ids.append(id)
        self.y.append(y)
        self.scores.append(score)
        if len(self.y) > _RECENT_ROWS:
            self.keep(_RECENT_ROWS)

    def keep(self, rows: int) -> None:
        """Forget all but the latest `rows`."""
        del self.ids[:-rows], self.y[:-rows], self.scores[:-rows]
