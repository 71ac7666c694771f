"""The interface through which the engine trains and validates any per-sensor model."""

from dataclasses import dataclass, replace
from typing import Any, NoReturn, Protocol

import numpy as np

from sensoradd._data import Binary, Folds, Readings, Response, Task, rebalanced
from sensoradd._utils import Bools, Floats, Ints, clip_log_ratios, expit, logit, rarer_count
from sensoradd._utils.checks import MAX_MAGNITUDE


class FittedModel(Protocol):
    """A trained per-sensor model."""

    def log_ratios(self, readings: Readings) -> Floats:
        """Return each row's log-likelihood ratio, without the class prior; NaN to abstain.

        For a multiclass or regression task, return the prediction itself.
        """


@dataclass(frozen=True)
class Abstainer:
    """The model of a sensor that has not been read on both classes."""

    def log_ratios(self, readings: Readings) -> Floats:
        return np.full(len(readings), np.nan)


class Learner:
    """Trains and validates one kind of model. A subclass may validate in a quicker way."""

    ready_made = False

    def fit(self, readings: Readings, target: Response) -> FittedModel:
        """Train on rows that all have a reading and whose labels vary."""
        raise NotImplementedError

    def train(self, readings: Readings, target: Response) -> FittedModel:
        """Train on the rows that have a reading, and abstain unless their labels vary."""
        if not (rows := trainable(readings, target)).all():
            readings, target = readings.take(rows), target.take(rows)
        return self.fit(readings, target) if rarer_count(target.y) else Abstainer()

    def validate(self, readings: Readings, folds: Folds) -> Floats:
        """Score each row with a model that has not learned its label.

        Unless a subclass can learn by row, a stream's model too is trained afresh for each split.
        """
        target, splits = folds.target, folds.sensor_splits
        scores = (
            self.train(readings.take(train), target.take(train)).log_ratios(readings.take(test))
            for train, test in splits
        )
        return folds.gather(scores, splits)


class OutsideLearner(Learner):
    """Trains a model of which nothing is known, not even that it learns the class prior."""

    def train(self, readings: Readings, target: Response) -> FittedModel:
        return super().train(readings, target) if readings.varies else Abstainer()

    def validate(self, readings: Readings, folds: Folds) -> Floats:
        """Train afresh for each split, and correct each split's bias where priors differ.

        A margin, a model with balanced class weights and a slow learner all hold less of the
        prior than is taken out of their scores. A fold that holds many of the positives would
        then be lifted as a whole, and noise would pass for signal. Only a batch of binary
        labels is at risk: the other tasks take out no prior.
        """
        splits = folds.sensor_splits
        if folds.delay is not None or not isinstance(folds.task, Binary):
            return super().validate(readings, folds)
        if balanced := rebalanced(splits, folds.y, readings.present):
            return super().validate(readings, replace(folds, splits=balanced))
        shares = [folds.y[train].mean() for train, _ in splits if len(train)]
        if np.ptp(shares) <= 2 / len(folds.reference):
            return super().validate(readings, folds)
        scores, biases, usable = [], [], trainable(readings, folds.target)
        for train, test in splits:
            rows = train[usable[train]]
            training, target = readings.take(rows), folds.target.take(rows)
            model = self.train(training, target)
            scores.append(model.log_ratios(readings.take(test)))
            biases.append(_bias(model.log_ratios(training), target.y))
        mean_bias = np.mean(biases)
        corrected = (part - bias + mean_bias for part, bias in zip(scores, biases, strict=True))
        return clip_log_ratios(folds.gather(corrected, splits))


class Pretrained(Learner):
    """Scores with a `model` that needs no training. It has `predictions` and a field `share`.

    For binary labels, its mean probability is taken as the share of positives that trained it.
    """

    def __init__(self, model: Any) -> None:
        self.model = model

    def train(self, readings: Readings, target: Response) -> FittedModel:
        return replace(self.model, share=_mean_probability(self.model.predictions(readings), 0.5))

    def validate(self, readings: Readings, folds: Folds) -> Floats:
        p = self.model.predictions(readings)
        return as_scores(folds.task, p, _mean_probability(p[folds.reference], folds.share))


@dataclass(frozen=True)
class GivenProbabilities:
    """The model of a sensor whose one column is its probability."""

    share: float

    def log_ratios(self, readings: Readings) -> Floats:
        return without_prior(self.predictions(readings), self.share)

    def predictions(self, readings: Readings) -> Floats:
        return np.asarray(readings.values[0])


class ReadyMade(Pretrained):
    """Takes a sensor's one column as its probability."""

    ready_made = True

    def __init__(self) -> None:
        super().__init__(GivenProbabilities(0.5))


def refuse_weights(model: Any) -> NoReturn:
    """Raise, for a model that cannot learn from weighted rows."""
    raise TypeError(
        f"The model {type(model).__name__} takes no weights, or cannot pass them to all its parts "
        "and scorers. Use one that does, such as the default, or leave the weights out."
    )


def trainable(readings: Readings, target: Response) -> Bools:
    """Return which rows have a reading, and some weight."""
    return readings.present if target.weights is None else readings.present & (target.weights > 0)


def without_prior(p: Floats, share: float | Floats) -> Floats:
    """Turn probabilities into log-likelihood ratios by taking out the training share.

    Left in, the share differs by fold or over time, and passes for signal on clustered labels.
    """
    return clip_log_ratios(logit(p) - logit(share))


def as_scores(task: Task, p: Floats, share: Any) -> Floats:
    """Turn another library's predictions into raw scores. A model that has diverged abstains."""
    if isinstance(task, Binary):
        return without_prior(np.clip(p, 0, 1), share)
    return np.where(np.abs(p) <= 2 * MAX_MAGNITUDE, p, np.nan)


def learned_before(trains: Bools, delay: int) -> Ints:
    """Count, for each row of a stream, the training rows whose labels have arrived by then."""
    lag = np.zeros(min(delay, len(trains)) + 1, dtype=np.intp)
    return np.concatenate([lag, np.cumsum(trains)])[: len(trains)]


def _bias(log_ratios: Floats, y: Bools) -> float:
    """Return the log-odds by which a model's mean probability exceeds the share of positives."""
    if not rarer_count(y):
        return 0.0
    prior = logit(y.mean())
    return float(logit(_mean_probability(expit(log_ratios + prior), float(y.mean()))) - prior)


def _mean_probability(p: Floats, default: float) -> float:
    known = p[~np.isnan(p)]
    return float(np.clip(known.mean(), 1e-300, 1 - 1e-12)) if len(known) else default
