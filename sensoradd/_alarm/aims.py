"""What an alarm is asked to do, and the threshold that does it.

References
----------
Tong, Feng and Li (2018). Neyman-Pearson classification algorithms and NP receiver operating
characteristics. Science Advances 4, eaao1659.
Elkan (2001). The foundations of cost-sensitive learning. IJCAI, 973-978.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from sensoradd._data import BOOLEAN, Calibration
from sensoradd._deploy.by_event import TimedRates, most_expected
from sensoradd._utils import EPSILON, Floats, expit, logit
from sensoradd._utils.checks import brief, check_count, check_number, check_share
from sensoradd.measures._rates import ClassSample, Rates

AIMS = ("sensitivity", "specificity", "false_alarm_every", "precision", "quota", "costs")

_FEWEST_ALARMS = 10
"""A precision must be seen on this many alarms: the first few can all be right by luck."""

_FEWEST_SPANS = 3
"""The rule of three: no false alarm in a record shows only that they are rarer than three in it."""

_LEAST_GAIN_Z = 2
"""The threshold that was cheapest on the rows must beat Bayes' by this many standard errors."""


@dataclass(frozen=True)
class Aim:
    """The arguments of `Result.operating_point`, checked."""

    sensitivity: float | None = None
    specificity: float | None = None
    precision: float | None = None
    quota: float | None = None
    costs: Any = None
    confidence: float | None = None
    prevalence: float | None = None
    false_alarm_every: Any = None
    persist: int = 1

    def __post_init__(self) -> None:
        given = [name for name in AIMS if getattr(self, name) is not None]
        if len(given) != 1:
            got = " and ".join(given) or "none"
            raise ValueError(f"Give exactly one aim of {', '.join(AIMS)}; got {got}.")
        for name in ("sensitivity", "specificity", "precision", "confidence", "prevalence"):
            if getattr(self, name) is not None:
                check_share(name, getattr(self, name), whole=name in AIMS)
        check_count("persist", self.persist)
        if isinstance(self.quota, Integral):
            check_count("quota", self.quota)
        elif self.quota is not None:
            check_share("quota, unless it is a whole number of rows,", self.quota)
        if self.costs is not None:
            object.__setattr__(self, "costs", _checked_costs(self.costs))
        if self.confidence is not None and given[0] not in AIMS[:3]:
            raise ValueError(
                "confidence serves an aim of sensitivity, specificity or false_alarm_every, not of "
                f"{given[0]}. Leave it out, and read the intervals."
            )

    @property
    def is_timed(self) -> bool:
        """Whether it needs the rows' times."""
        return self.persist > 1 or self.false_alarm_every is not None

    def threshold(self, rates: Rates, *others: Rates) -> float:
        """Return the threshold that meets the aim. A class's rate must hold in the `others` too."""
        if not len(rates.thresholds):
            raise ValueError(
                "The kept sensors give every row the same probability, so no threshold can tell "
                "rows apart. Try other sensors."
            )
        if aim := self.sensitivity or self.specificity:
            return _by_rate(aim, self.sensitivity is not None, self.confidence, rates, *others)
        if self.false_alarm_every is not None:
            return _by_false_alarms(self.false_alarm_every, self.confidence, rates, *others)
        if self.precision is not None:
            return _by_precision(self.precision, rates)
        return _by_costs(rates, *self.costs) if self.quota is None else _by_quota(self.quota, rates)


def _by_rate(aim: float, positive: bool, confidence: float | None, *rates: Rates) -> float:
    """Return the threshold that is best for the other class while one class meets the aim.

    With a confidence and independent rows, this is the Neyman-Pearson order statistic.
    """
    samples = [each.positives if positive else each.negatives for each in rates]
    other, thresholds = rates[0].negatives if positive else rates[0].positives, rates[0].thresholds
    limits = [
        s.recall(thresholds) if confidence is None else s.lower_limit(thresholds, confidence)
        for s in samples
    ]
    reached = np.min(limits, axis=0)
    if not len(met := thresholds[reached >= aim - EPSILON]):
        smallest = min(samples, key=lambda sample: sample.size)
        raise ValueError(_shortfall(aim, confidence, smallest, reached.max()))
    return float(met[np.lexsort((samples[0].recall(met), other.recall(met)))[-1]])


def _shortfall(aim: float, confidence: float | None, sample: ClassSample, most: float) -> str:
    name, rows = ("sensitivity", "positives") if sample.positive else ("specificity", "negatives")
    asked, best = f"A {name} of {aim:g}", f"The most that can be had is {_floor(most)}."
    if confidence is not None:
        asked += f" with confidence {confidence:g}"
        if aim == 1:
            return f"{asked} cannot be promised from any number of rows. {best} Ask for less."
        needed = math.ceil(math.log1p(-confidence) / math.log(aim) - EPSILON)
        if needed > sample.size + EPSILON:
            have = f"{len(sample.p):,} were tested"
            if round(sample.size) < len(sample.p):
                have += f", whose groups or weights make them worth {math.floor(sample.size):,}"
            advice = "Ask for less, or label more rows."
            return f"{asked} needs {needed:,} {rows}, and {have}. {best} {advice}"
    every = "every row" if sample.positive else "no row"
    return f"{asked} is met only by an alarm on {every}. {best} Ask for less."


def _by_false_alarms(every: Any, confidence: float | None, rates: Any, *others: Any) -> float:
    """Return the most sensitive threshold down to which false alarms are rare enough.

    Further down they grow rare again, but only as they merge into one that never stops. So the
    alarm must also be silent on most negative rows.
    """
    clock = rates.record.clock
    span = clock.duration("false_alarm_every", every) / clock.scale
    asked, allowed = f"One false alarm in {rates.span(span)}", rates.watched / span + EPSILON
    thresholds = rates.thresholds[rates.negatives.recall(rates.thresholds) >= 0.5]

    def expected(each: TimedRates) -> Floats:
        """Allow for one more than was seen, since the threshold stops just short of the next."""
        seen = np.maximum.accumulate(each.false_alarms(thresholds)[::-1])[::-1]
        share = each.watched / rates.watched
        if confidence is None:
            return np.asarray(np.maximum(seen + 1, _FEWEST_SPANS) / share)
        dispersion = each.dispersion(thresholds[np.argmax(seen <= allowed * share)])
        return np.asarray(most_expected(seen, dispersion, confidence) / share)

    counts = np.max([*map(expected, (rates, *others))], axis=0) if len(thresholds) else thresholds
    met = thresholds[(counts <= allowed) & (useful := rates.positives.recall(thresholds) > 0)]
    if not useful.any():
        raise ValueError("No threshold warns without sounding most of the time. Try other sensors.")
    if not len(met):
        most = rates.span(0.99 * rates.watched / counts[useful].min())  # Rounding must not pass it.
        raise ValueError(
            f"{asked} is too rare for these sensors to show in a record of "
            f"{rates.span(rates.watched)}, over all units. The most that can be had is one in "
            f"{most}. Ask for less, or log for longer."
        )
    return _most_sensitive(met, rates)


def _most_sensitive(thresholds: Floats, rates: Rates) -> float:
    """Return the highest of the thresholds that catch the most positives."""
    return float(thresholds[np.lexsort((thresholds, rates.positives.recall(thresholds)))[-1]])


def _by_precision(aim: float, rates: Rates) -> float:
    """Return the most sensitive threshold whose alarms are right often enough."""
    alarms = len(rates.p) - np.searchsorted(np.sort(rates.p), rates.thresholds)
    thresholds = rates.thresholds[alarms >= _FEWEST_ALARMS]
    precisions = rates.precision(thresholds)
    met = thresholds[precisions >= aim - EPSILON]
    if not len(met):
        raise ValueError(
            f"No threshold has a precision of {aim:g} over {_FEWEST_ALARMS} alarms or more. The "
            f"most that can be had is {_floor(precisions.max(initial=0))}. Ask for less."
            f"{_few_negatives(rates)}"
        )
    return _most_sensitive(met, rates)


def _by_quota(quota: float, rates: Rates) -> float:
    """Return the lowest threshold that sounds on no more than the quota."""
    rows = len(rates.p)
    if quota >= rows:
        raise ValueError(
            f"A quota of {quota:,} takes all of the {rows:,} scored rows. Ask for less."
        )
    shares = rates.alarms(rates.thresholds)
    met = rates.thresholds[shares <= (quota / rows if quota >= 1 else quota) + EPSILON]
    if not len(met):
        raise ValueError(
            f"A quota of {quota:g} is too small: the highest threshold sounds on {shares[-1]:.2%} "
            f"of the rows. Ask for at least that.{_few_negatives(rates)}"
        )
    return float(met[0])


def _few_negatives(rates: Rates) -> str:
    size = math.floor(rates.negatives.size + EPSILON)
    shown = f"{size:,} negatives cannot show false alarms to be rarer than 1 in {size + 1:,}"
    return f" At this prevalence it may help to label more: {shown}." if rates.is_rarer else ""


def _by_costs(rates: Rates, miss: float, false_alarm: float) -> float:
    """Return Bayes' threshold, unless another was clearly cheaper on the rows."""
    samples = rates.positives, rates.negatives
    stakes = np.array([miss * rates.prevalence, false_alarm * (1 - rates.prevalence)])
    # `Mean` is not calibrated. Rows at 0 are those too early for an alarm that must persist.
    able = rates.p > 0
    scale = Calibration.fit(BOOLEAN.link(rates.p[able]), rates.target.take(able))
    odds = logit(rates.target.baseline) + math.log(stakes[1] / stakes[0])
    bayes = float(expit((odds - scale.intercept) / scale.slope))

    savings = stakes @ [sample.recall(rates.thresholds) for sample in samples]
    cheapest = float(rates.thresholds[savings.argmax()])
    moved = np.array([sample.recall(cheapest) - sample.recall(bayes) for sample in samples])
    sizes = np.array([sample.size for sample in samples])
    stderr = math.sqrt(stakes**2 @ ((np.abs(moved) + 1 / sizes) / sizes))  # One row is unseen.
    threshold = cheapest if stakes @ moved > _LEAST_GAIN_Z * stderr else bayes
    if not rates.p.min() < threshold <= rates.p.max():
        rows = "no row" if threshold > rates.p.max() else "every row"
        raise ValueError(
            f"With a miss at {miss:g} and a false alarm at {false_alarm:g}, it is cheapest to "
            f"alarm on {rows}, which needs no sensor. Check the costs, or try better sensors."
        )
    return threshold


def _checked_costs(costs: Any) -> tuple[float, float]:
    names, given = ("miss", "false_alarm"), costs
    costs = dict(costs.items()) if hasattr(costs, "items") else costs  # A Series goes by name too.
    if isinstance(costs, Mapping) and set(costs) == set(names):
        costs = [costs[name] for name in names]
    if isinstance(costs, Mapping) or np.shape(costs) != (2,):
        raise TypeError(
            'costs must be those of a miss and of a false alarm, such as (50, 1) or {"miss": 50, '
            f'"false_alarm": 1}}; got {brief(given)}.'
        )
    for name, cost in zip(names, costs, strict=True):
        check_number(f"costs: {name}", cost)
        if cost <= 0:
            raise ValueError(f"costs: {name} must be above 0, got {cost}.")
    return float(costs[0]), float(costs[1])


def _floor(share: float) -> str:
    """Write a share rounded down, so that asking for what was written succeeds."""
    return f"{math.floor(1000 * share + EPSILON) / 1000:.3f}"
