"""The task: what kind of target a run predicts, and all that follows from that.

The engine sees encoded labels and raw scores, and asks the task whatever depends on their meaning.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from sensoradd._utils import Bools, Encoded, Floats, Ints, Rows, SensorWarning, expit, logit

_QUARTILES = (0.25, 0.5, 0.75)

_SORTED_STRATA = 5
"""A sorted quantity is cut into so many ranges, so that every fold spans all of them."""


class Contrast(NamedTuple):
    """A comparison of some rows with the rest, and the words that a message uses for each side."""

    rows: Bools
    these: str
    others: str = "the other rows"


@dataclass(frozen=True)
class Task(ABC):
    """A kind of target. Unless a subclass says otherwise, a raw score is the prediction itself.

    Attributes
    ----------
    classes
        The caller's own labels, in the order of their codes. A quantity has none.
    worth
        Kish's effective sample size per unit of weight: one number, or one for each class.
    warnings
        The warnings that arose when the labels were read.
    """

    classes: tuple[Any, ...] = ()
    pos_label: Any = None
    worth: tuple[float, ...] = field(default=(1.0,), kw_only=True)
    warnings: tuple[SensorWarning, ...] = field(default=(), kw_only=True)

    name: ClassVar[str]
    default_measure: ClassVar[str]
    verb: ClassVar[str] = "predict"

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one row's prediction."""
        return ()

    def strata(self, y: Encoded) -> Encoded:
        """Return the values that every fold should hold in like shares."""
        return y

    def effective(self, y: Encoded, weights: Floats | None) -> Floats | None:
        """Return weights that add up to the effective sample size, which sets a model's ridge."""
        return None if weights is None else weights * np.where(y, self.worth[-1], self.worth[0])

    def decode(self, y: Encoded) -> Any:
        """Return the caller's own labels."""
        return np.asarray(pd.Index(self.classes, tupleize_cols=False))[y.astype(int)]

    @abstractmethod
    def halves(self, y: Encoded) -> Bools:
        """Cut the rows in two by their labels, for the checks that compare two sides."""

    @abstractmethod
    def contrasts(self, y: Encoded) -> list[Contrast]:
        """Return the binary comparisons: each class against the rest, or cuts at the quartiles."""

    @abstractmethod
    def target_matrix(self, y: Encoded, weights: Floats | None = None) -> Floats:
        """Return the weighted rows against which `Moments` sums features; shape (sums, rows)."""

    @abstractmethod
    def baseline(self, y: Encoded, weights: Floats | None = None) -> Any:
        """Return the prediction that uses no readings."""

    def neutral(self, baseline: Any) -> Any:
        """Return the raw score that says nothing."""
        return baseline

    def link(self, p: Any) -> Any:
        """Turn predictions into raw scores."""
        return p

    def predictions(self, scores: Floats, baseline: Any = None) -> Floats:
        """Turn a sensor's raw scores into predictions. One NaN fills its whole row."""
        return np.broadcast_to(scores.T, (*self.shape, len(scores))).T

    def decide(self, p: Floats) -> Encoded:
        """Return the likeliest label, or the quantity, for each prediction."""
        return p

    @abstractmethod
    def separation(self, y: Encoded, scores: Floats, weights: Floats | None = None) -> Any:
        """Rate scores smoothly and quickly, to compare sets of sensors. Higher is better."""

    def comparable(self, scores: Floats) -> Floats:
        """Put one model's scores on a scale that another's can be pooled with."""
        return scores

    def ranked_by(self, scores: Floats) -> Floats:
        """Return one number for each row, by which the rows are ranked."""
        return scores


@dataclass(frozen=True)
class Binary(Task):
    """Two classes, encoded as booleans. A sensor's raw score is a log-likelihood ratio.

    The positive class is the last of `classes`, and `pos_label` too if the caller had to name it.
    """

    classes: tuple[Any, ...] = (False, True)
    name, default_measure, verb = "binary", "pem", "rank"

    def halves(self, y: Encoded) -> Bools:
        return y

    def contrasts(self, y: Encoded) -> list[Contrast]:
        return [Contrast(y, "positives", "negatives")]

    def target_matrix(self, y: Encoded, weights: Floats | None = None) -> Floats:
        return _weighted(np.array([~y, y], dtype=float), self.effective(y, weights))

    def baseline(self, y: Encoded, weights: Floats | None = None) -> float:
        counts = _weighted(np.array([~y, y], dtype=float), weights).sum(axis=1)
        counts += 0.5 * (not counts.all())  # The prevalence is held off 0 and 1.
        return float(counts[1] / counts.sum())

    def neutral(self, baseline: Any) -> float:
        return 0.0

    def link(self, p: Any) -> Any:
        return logit(np.clip(p, 1e-300, 1 - 1e-16))  # Finite even for a certainty.

    def predictions(self, scores: Floats, baseline: Any = None) -> Floats:
        return np.asarray(expit(scores + logit(baseline)))

    def decide(self, p: Floats) -> Encoded:
        return p > 0.5

    def separation(self, y: Encoded, scores: Floats, weights: Floats | None = None) -> Any:
        """Return the gap between the class means in within-class deviations, on the last axis."""
        means, variances = [], []
        for rows in (~y, y):
            own, w = scores[..., rows], None if weights is None else weights[rows]
            means.append(np.average(own, -1, w))
            variances.append(np.average(np.square(own - means[-1][..., None]), -1, w))
        return (means[1] - means[0]) / (np.sqrt(sum(variances) / 2) + 1e-12)

    def comparable(self, scores: Floats) -> Floats:
        """Divide by the spread. Centring would hide what a drift does to a fold's scores."""
        return scores / scores.std() if np.ptp(scores) > 0 else scores


@dataclass(frozen=True)
class LeastSquares(Task):
    """A task whose models minimise squared error.

    They work on *outputs*, of shape (rows, outputs): the classes' indicators, or a z-score.
    """

    def perfect(self, y: Encoded) -> Floats:
        """Return the predictions that make no error."""
        return y

    def to_outputs(self, p: Floats) -> Floats:
        """Turn predictions into outputs."""
        return p

    @abstractmethod
    def from_outputs(self, outputs: Floats) -> Floats:
        """Return the nearest predictions that make sense."""

    def outputs(self, y: Encoded) -> Floats:
        """Return what the models should give for these labels."""
        return self.to_outputs(self.perfect(y))

    def target_matrix(self, y: Encoded, weights: Floats | None = None) -> Floats:
        matrix = np.vstack([np.ones(len(y)), self.outputs(y).T])
        return _weighted(matrix, self.effective(y, weights))

    def baseline(self, y: Encoded, weights: Floats | None = None) -> Any:
        if not len(y):  # A stream with no warm-up.
            return self.from_outputs(np.zeros(self.shape or 1))
        return np.average(self.perfect(y), axis=0, weights=weights)

    def separation(self, y: Encoded, scores: Floats, weights: Floats | None = None) -> Any:
        errors = np.square(self.to_outputs(scores) - self.outputs(y)).sum(axis=-1)
        return -np.average(errors, -1, weights)


@dataclass(frozen=True)
class Multiclass(LeastSquares):
    """Several classes, encoded as their positions. A prediction is a probability for each."""

    name, default_measure = "multiclass", "brier_skill"

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.classes),)

    def halves(self, y: Encoded) -> Bools:
        by_size = np.argsort(np.bincount(y), kind="stable")
        return np.isin(y, by_size[-2::-2])

    def contrasts(self, y: Encoded) -> list[Contrast]:
        return [Contrast(y == k, f"class {self.classes[k]!r}") for k in np.unique(y)]

    def perfect(self, y: Encoded) -> Floats:
        return np.eye(len(self.classes))[y]

    def from_outputs(self, outputs: Floats) -> Floats:
        p = np.maximum(outputs, 1e-12)
        return np.asarray(p / p.sum(axis=-1, keepdims=True))

    def decide(self, p: Floats) -> Encoded:
        return np.asarray(p.argmax(axis=1))

    def ranked_by(self, scores: Floats) -> Floats:
        return np.asarray(scores.max(axis=1))


@dataclass(frozen=True)
class Regression(LeastSquares):
    """A quantity, in the caller's own units. `centre` and `scale` standardise it.

    `limits` are those that it cannot pass, such as 0 for a time left.
    """

    centre: float = field(default=0.0, kw_only=True)
    scale: float = field(default=1.0, kw_only=True)
    limits: tuple[float, float] = field(default=(-np.inf, np.inf), kw_only=True)
    name, default_measure = "regression", "r2"

    def limited(self, y: Floats, cap: float | None) -> "Regression":
        """Return the task with the limits of a time left, if `y` is one. It is in order of time.

        Labels that came with a `cap` may have been transformed since, say to their logarithms. If a
        join or a file has lost it, they still count down: most changes are one and the same fall.
        """
        if cap and 0 <= y.min() <= y.max() <= cap:
            return replace(self, limits=(0.0, cap))
        changes = np.diff(y)[np.diff(y) != 0]
        usual = np.median(changes)
        counts_down = y.min() >= 0 > usual and np.isclose(changes, usual, atol=0).mean() > 0.5
        return replace(self, limits=(0.0, np.inf)) if counts_down else self

    def strata(self, y: Encoded) -> Encoded:
        """Unless the rows are sorted there is one stratum, so that neighbours stay together."""
        steps = np.diff(y)
        is_sorted = (steps >= 0).all() or (steps <= 0).all()
        count = min(_SORTED_STRATA, len(y) // _SORTED_STRATA) if is_sorted else 0
        return np.arange(len(y)) * count // max(len(y), 1)

    def decode(self, y: Encoded) -> Any:
        return y

    def halves(self, y: Encoded) -> Bools:
        return y > min(np.median(y), y[y < y.max()].max(initial=y.min()))

    def contrasts(self, y: Encoded) -> list[Contrast]:
        cuts = {*np.quantile(y, _QUARTILES, method="lower"), y[~self.halves(y)].max()} - {y.max()}
        return [Contrast(y > cut, f"the rows above {cut:.4g}") for cut in sorted(cuts)]

    def to_outputs(self, p: Floats) -> Floats:
        return ((np.asarray(p) - self.centre) / self.scale)[..., None]

    def from_outputs(self, outputs: Floats) -> Floats:
        return self.centre + self.scale * outputs[..., 0]

    def decide(self, p: Floats) -> Encoded:
        return np.clip(p, *self.limits)

    def ranked_by(self, scores: Floats) -> Floats:
        return self.decide(scores)


BOOLEAN = Binary()
"""The task of labels that are False and True."""


class Response(NamedTuple):
    """What a model learns from besides the readings: encoded labels, group numbers and weights."""

    y: Encoded
    groups: Ints | None = None
    task: Task = BOOLEAN
    weights: Floats | None = None

    @property
    def effective(self) -> Floats | None:
        return self.task.effective(self.y, self.weights)

    @property
    def row_weights(self) -> Floats:
        """The weights, which are all 1 if none were given."""
        return np.ones(len(self.y)) if self.weights is None else self.weights

    @property
    def counted(self) -> Ints:
        """The rows that have any weight."""
        return np.arange(len(self.y)) if self.weights is None else np.flatnonzero(self.weights)

    @property
    def baseline(self) -> Any:
        return self.task.baseline(self.y, self.weights)

    def separation(self, scores: Floats) -> Any:
        return self.task.separation(self.y, scores, self.weights)

    def take(self, rows: Rows) -> "Response":
        groups = None if self.groups is None else self.groups[rows]
        weights = None if self.weights is None else self.weights[rows]
        return Response(self.y[rows], groups, self.task, weights)


def _weighted(matrix: Floats, weights: Floats | None) -> Floats:
    return matrix if weights is None else matrix * weights
