"""PEM as river metrics, exact under ties."""

import math
from array import array
from bisect import bisect_left, bisect_right, insort
from collections import deque
from typing import Any

import numpy as np
from river import base
from river.metrics.base import BinaryMetric

from sensoradd._utils import brief, check_count
from sensoradd.measures._ranking import net_concordant

_SORT_AFRESH = 200
"""With more unsorted rows than this, one sort is quicker than inserting each."""


class PEM(BinaryMetric):
    """The Potential Extract Measure, 2·AUC - 1, of all rows so far, as a river metric.

    It is NaN until both classes have come. It is exact, and so holds 8 bytes for each row. On an
    endless stream, use `RollingPEM`.

    Parameters
    ----------
    pos_val
        The positive label. Needed unless the labels are booleans, 0/1 or -1/1.

    Examples
    --------
    >>> metric = PEM()
    >>> for label, score in [(0, 0.2), (0, 0.5), (1, 0.5), (1, 0.8)]:
    ...     metric.update(label, score)
    >>> metric  # Three pairs in order and one tied.
    PEM: 0.7500
    """

    def __init__(self, pos_val: Any = True) -> None:
        self.pos_val = pos_val
        self._sorted, self._unsorted = [array("d"), array("d")], [array("d"), array("d")]
        self._lead = 0  # Among the sorted scores, the concordant pairs less the discordant ones.

    @property
    def requires_labels(self) -> bool:
        """False, because it takes scores and not predicted labels."""
        return False

    @property
    def works_with_weights(self) -> bool:
        """False, because every row counts once."""
        return False

    def works_with(self, model: Any) -> bool:
        """Tell whether `model` is a river classifier or anomaly detector."""
        return isinstance(model, base.Classifier | base.AnomalyDetector)

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        """Add a row with the label `y_true`, and a score or dict of probabilities `y_pred`.

        The weight `w` must be 1.
        """
        label, score = self._read(y_true, y_pred, w)
        self._unsorted[label].append(score)

    def revert(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        """Take back a row, given the `y_true`, `y_pred` and `w` with which it was added."""
        self._sort()
        self._remove(*self._read(y_true, y_pred, w))

    def get(self) -> float:
        """Return PEM."""
        self._sort()
        pairs = len(self._sorted[0]) * len(self._sorted[1])
        return self._lead / pairs if pairs else math.nan

    def __repr__(self) -> str:
        return f"{type(self).__name__}: {self.get():.4f}"

    def _sort(self) -> None:
        if sum(map(len, self._unsorted)) > _SORT_AFRESH:
            ordered = [np.sort(self._sorted[label] + self._unsorted[label]) for label in (0, 1)]
            self._lead = net_concordant(*ordered)
            self._sorted = [array("d", scores.tobytes()) for scores in ordered]
        else:
            for label in (False, True):
                for score in self._unsorted[label]:
                    self._insert(label, score)
        self._unsorted = [array("d"), array("d")]

    def _insert(self, label: bool, score: float) -> None:
        insort(self._sorted[label], score)
        self._lead += self._lead_of(label, score)

    def _remove(self, label: bool, score: float) -> None:
        own = self._sorted[label]
        place = bisect_right(own, score) - 1
        if place < 0 or own[place] != score:
            raise ValueError(f"No row with that label and the score {score} is there to revert.")
        del own[place]
        self._lead -= self._lead_of(label, score)

    def _lead_of(self, label: bool, score: float) -> int:
        others = self._sorted[not label]
        under = up_to = bisect_left(others, score)
        if under < len(others) and others[under] == score:
            up_to = bisect_right(others, score, under)
        lead = under + up_to - len(others)
        return lead if label else -lead

    def _read(self, y_true: Any, y_pred: Any, w: float) -> tuple[bool, float]:
        if w != 1:
            raise ValueError(f"{type(self).__name__} takes no weights, got w={w}.")
        label = bool(y_true == self.pos_val)
        if not label and (y_true not in (0, -1) if self.pos_val is True else y_true != y_true):
            raise ValueError(f"Got the label {brief(y_true)}. Say which is positive with pos_val.")
        if isinstance(y_pred, dict):
            y_pred = self._positive_probability(y_pred)
        score = float(y_pred)
        if score != score:
            raise ValueError("The score is NaN. Give the row a neutral one, or leave it out.")
        return label, score

    def _positive_probability(self, answer: dict[Any, Any]) -> Any:
        """A label that is left out has probability 0, but True may stand for a label like "bad"."""
        if self.pos_val in answer:
            return answer[self.pos_val]
        boolean = self.pos_val != 0 and all(isinstance(key, bool | np.bool_) for key in answer)
        return answer.get(True, 0.0) if boolean else 0.0


class RollingPEM(PEM):
    """PEM of the latest rows, as a river metric. It is NaN while they hold one class.

    Parameters
    ----------
    window
        How many rows count.
    pos_val
        The positive label. Needed unless the labels are booleans, 0/1 or -1/1.

    Examples
    --------
    >>> metric = RollingPEM(3)
    >>> for label, score in [(1, 0.1), (0, 0.2), (0, 0.5), (1, 0.5)]:
    ...     metric.update(label, score)
    >>> metric  # The first row has left: one pair is in order and one tied.
    RollingPEM: 0.5000
    """

    def __init__(self, window: int, pos_val: Any = True) -> None:
        check_count("RollingPEM: window", window, 2)
        super().__init__(pos_val)
        self.window = window
        self._rows: deque[tuple[bool, float]] = deque()

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        """Add a row with the label `y_true`, and a score or dict of probabilities `y_pred`.

        The weight `w` must be 1.
        """
        row = self._read(y_true, y_pred, w)
        if len(self._rows) == self.window:
            self._remove(*self._rows.popleft())
        self._rows.append(row)
        self._insert(*row)

    def revert(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        """Take back the latest row in the window with this `y_true`, `y_pred` and `w`.

        Rows that it pushed out of the window stay out.
        """
        row = self._read(y_true, y_pred, w)
        self._remove(*row)
        place = next(i for i, other in enumerate(reversed(self._rows)) if other == row)
        del self._rows[-1 - place]
