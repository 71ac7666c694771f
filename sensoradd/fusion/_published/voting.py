"""Fixed combining rules, and the weighted vote."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from sensoradd._data import Calibration
from sensoradd._utils import Bools, Floats, check_choice, check_flag, expit, fill, logit
from sensoradd.fusion._mean import vote
from sensoradd.fusion._stack import LogOddsFuser
from sensoradd.measures._evaluator import MEASURES
from sensoradd.protocols import Panel


@dataclass(frozen=True)
class Majority:
    """Majority voting: of the sensors with a reading, the share with a probability above 0.5.

    K sensors give only K + 1 distinct scores, and few of them vote for a rare class.

    References
    ----------
    Kittler, Hatef, Duin and Matas (1998), "On combining classifiers".
    """

    def fit(self, panel: Panel, y: Bools) -> "MajorityFuser":
        """Return the fuser; there is nothing to learn."""
        return MajorityFuser()


@dataclass(frozen=True)
class Bayes:
    """The product rule: multiply the prior odds by every sensor's likelihood ratio.

    It is the right rule if the sensors are independent within each class. A copy of a sensor counts
    twice.

    References
    ----------
    Kittler, Hatef, Duin and Matas (1998), "On combining classifiers".
    """

    def fit(self, panel: Panel, y: Bools) -> "BayesFuser":
        """Return the fuser; there is nothing to learn."""
        return BayesFuser()


@dataclass(frozen=True)
class Weighted:
    """Weighted voting: each sensor's probability is weighted by its own (univariate) score.

    Parameters
    ----------
    by
        The measure of that score: "pem", "average_qrecall" or "average_hit_rate", scaled so that
        chance is 0. With "confidence", a sensor's weight on each row is instead the probability
        that it gives to its likelier class.
    keep_negative
        Whether a sensor that scores below chance votes with a negative weight. By default it is
        dropped. With negative weights, the weighted sum is shifted and scaled to lie from 0 to 1.

    References
    ----------
    Rokach, Maimon and Arbel (2006), "Selective voting: getting more for less in sensor fusion".

    Examples
    --------
    >>> from sensoradd import Controller, Sensor
    >>> controller = Controller([0, 0, 1, 1], fusion=Weighted())
    >>> controller.step(Sensor.from_probabilities("right", [0.4, 0.3, 0.6, 0.7])).pem
    1.0
    >>> controller.step(Sensor.from_probabilities("wrong", [1.0, 1.0, 0.0, 0.0])).pem
    1.0
    """

    by: str = "pem"
    _: KW_ONLY
    keep_negative: bool = False

    def __post_init__(self) -> None:
        check_choice("Weighted: by", self.by, [*MEASURES, "confidence"])
        check_flag("Weighted: keep_negative", self.keep_negative)
        if self.keep_negative and self.by == "confidence":
            raise ValueError("Weighted: a confidence is never negative. Leave keep_negative out.")

    def fit(self, panel: Panel, y: Bools) -> "WeightedFuser | ConfidenceFuser":
        """Weigh each sensor by its score on these rows."""
        if self.by == "confidence":
            return ConfidenceFuser()
        weights = univariate_scores(panel, y, self.by)
        if self.keep_negative and (weights < 0).any():
            return SignedFuser(weights)
        return WeightedFuser(np.maximum(weights, 0))


@dataclass(frozen=True)
class MajorityFuser:
    """`Majority`, ready to predict."""

    def predict(self, panel: Panel) -> Floats:
        p = panel.probabilities
        return vote(np.where(np.isnan(p), np.nan, p > 0.5), 1.0, panel.share)


@dataclass(frozen=True)
class BayesFuser(LogOddsFuser):
    """`Bayes`, ready to predict."""

    def raw_scores(self, panel: Panel) -> Floats:
        total = fill(panel.log_ratios).sum(axis=1).round(10)  # Ties survive any order of terms.
        return Calibration(1.0, float(logit(panel.share))).log_odds(total)


@dataclass(frozen=True, eq=False)
class WeightedFuser:
    """`Weighted` by a measure, ready to predict.

    Only a model file of version 1 has negative weights here. They mirror the log-odds.
    """

    weights: Floats

    def predict(self, panel: Panel) -> Floats:
        p = panel.probabilities
        if (self.weights < 0).any():
            p = np.where(self.weights < 0, expit(logit(panel.share) - panel.log_ratios), p)
        return vote(p, np.abs(self.weights), panel.share)


class SignedFuser(WeightedFuser):
    """`Weighted` with some negative weights, ready to predict.

    It predicts share + sum(w * (p - share)) / c, where the constant c is large enough to keep the
    prediction between 0 and 1.
    """

    def predict(self, panel: Panel) -> Floats:
        p, share, negative = panel.probabilities, panel.share, self.weights < 0
        odds = max(share / (1 - share), (1 - share) / share)
        terms = np.where(negative, share - (p - share) / odds, p)
        return vote(terms, np.where(negative, -odds, 1) * self.weights, share)


@dataclass(frozen=True)
class ConfidenceFuser:
    """`Weighted` by confidence, ready to predict."""

    def predict(self, panel: Panel) -> Floats:
        p = panel.probabilities
        return vote(p, np.maximum(p, 1 - p), panel.share)


def is_fixed_rule(fusion: object) -> bool:
    """Tell whether a fusion learns nothing, so that it needs no rows of both classes."""
    by_confidence = isinstance(fusion, Weighted) and fusion.by == "confidence"
    return by_confidence or isinstance(fusion, Majority | Bayes)


def univariate_scores(panel: Panel, y: Bools, by: str = "pem") -> Floats:
    """Return each sensor's own score by the measure named, from 0 for chance to 1."""
    measure = MEASURES[by]
    chance = measure(y, np.zeros(len(y)))
    scores = np.array([measure(y, p) for p in fill(panel.probabilities, panel.share).T])
    return (scores - chance) / (1 - chance)
