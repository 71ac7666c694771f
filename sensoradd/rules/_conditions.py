"""Stop rules that each test one condition, such as a decline, a budget or a target."""

from dataclasses import dataclass
from itertools import pairwise

from sensoradd._utils import EPSILON, check_count, check_number
from sensoradd.rules._combining import Combinable, steps_to_judge
from sensoradd.trace import Trace

# The defaults below are shares of the measure's range, from chance to the ceiling.

_CUSUM_GAIN, _CUSUM_THRESHOLD = 0.005, 0.04
"""By default, nine steps in a row without a gain are a stop."""

_LEAST_MARK = 0.18
"""The univariate score that gave the best set, in hindsight, for Rokach, Maimon and Arbel."""


@dataclass(frozen=True)
class Decline(Combinable):
    """Stop when the score has stayed clearly under its best for `patience` steps.

    It matters most under fusions that cannot ignore a harmful sensor, such as `fusion.Mean`.

    Parameters
    ----------
    patience
        How many steps in a row must score under the best.
    stderrs
        How far under the best they must be, in paired standard errors.

    Examples
    --------
    >>> Decline(patience=2)(Trace([0.5, 0.7, 0.6, 0.55]))
    'decline'
    """

    patience: int = 3
    stderrs: float = 3.0

    def __post_init__(self) -> None:
        check_count("Decline: patience", self.patience)
        check_number("Decline: stderrs", self.stderrs, 0)

    def __call__(self, trace: Trace) -> str | None:
        steps = steps_to_judge(trace)
        if len(steps) <= self.patience:
            return None
        best = trace.best(steps)
        for step in steps[-self.patience :]:
            drop = trace.scores[best] - trace.scores[step]
            if drop <= EPSILON or drop <= self.stderrs * trace.stderr(best, step):
                return None
        return "decline"


@dataclass(frozen=True)
class Budget(Combinable):
    """Stop at a total `cost` or a number of `sensors`, and refuse a sensor that would pass either.

    A refused sensor is not acquired: its function is never called.

    Examples
    --------
    >>> spent = Trace([0.4, 0.5], costs=[30, 50])
    >>> Budget(100)(spent), Budget(100).refuses(spent, 25)
    (None, 'budget')
    """

    cost: float | None = None
    sensors: int | None = None

    def __post_init__(self) -> None:
        if self.cost is None and self.sensors is None:
            raise TypeError("Budget needs a limit: Budget(cost=100) or Budget(sensors=10).")
        if self.cost is not None:
            check_number("Budget: cost", self.cost, 0)
        if self.sensors is not None:
            check_count("Budget: sensors", self.sensors)

    def __call__(self, trace: Trace) -> str | None:
        used_up = self.cost is not None and trace.spent >= self.cost * (1 - EPSILON)
        return "budget" if used_up else self.refuses(trace, 0)

    def refuses(self, trace: Trace, cost: float) -> str | None:
        """Return "budget" if one more sensor at `cost` would take `trace` past a limit."""
        too_many = self.sensors is not None and len(trace) >= self.sensors
        too_dear = self.cost is not None and trace.spent + cost > self.cost * (1 + EPSILON)
        return "budget" if too_many or too_dear else None


@dataclass(frozen=True)
class Target(Combinable):
    """Stop once the score has reached `score`.

    The score is a little optimistic, so check `Result.estimate` against what you need.
    """

    score: float

    def __post_init__(self) -> None:
        check_number("Target: score", self.score, -1, 1)

    def __call__(self, trace: Trace) -> str | None:
        steps = steps_to_judge(trace)
        reached = steps and trace.scores[trace.best(steps)] >= self.score - EPSILON
        return "target" if reached else None


@dataclass(frozen=True)
class Never(Combinable):
    """Never stop: try every sensor on offer."""

    def __call__(self, trace: Trace) -> str | None:
        return None


@dataclass(frozen=True)
class Cusum(Combinable):
    """Stop once the steps' shortfalls from `min_gain` add up to more than `threshold`.

    This is Page's one-sided CUSUM: a step that gains more lowers the sum, but not below zero. By
    default `min_gain` is 0.005 and `threshold` is 0.04 of the range from chance to a perfect score.

    References
    ----------
    Page (1954). Continuous inspection schemes. Biometrika 41, 100-115.

    Examples
    --------
    >>> rule = Cusum(min_gain=0.02, threshold=0.03)
    >>> rule(Trace([0.4, 0.4])), rule(Trace([0.4, 0.4, 0.4]))
    (None, 'plateau')
    """

    min_gain: float | None = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        if self.min_gain is not None:
            check_number("Cusum: min_gain", self.min_gain, 0)
        if self.threshold is not None:
            check_number("Cusum: threshold", self.threshold, 0)

    def __call__(self, trace: Trace) -> str | None:
        min_gain = _CUSUM_GAIN * trace.span if self.min_gain is None else self.min_gain
        threshold = _CUSUM_THRESHOLD * trace.span if self.threshold is None else self.threshold
        total = 0.0
        for before, after in pairwise(trace.scores[step] for step in steps_to_judge(trace)):
            total = max(0.0, total + min_gain - (after - before))
        return "plateau" if total > threshold + EPSILON else None


@dataclass(frozen=True)
class LeastMark(Combinable):
    """Stop when `patience` sensors in a row each score less than `mark` above chance on their own.

    This threshold on the univariate score trusts the prior order, and cannot tell a copy from a
    sensor that adds something. It is not the rule of selective voting, which adds sensors until the
    improvement ends. That paper only notes, in hindsight, that a mark of 0.18 gave the same set.
    The default `mark` is that share of the range from chance to a perfect score.

    References
    ----------
    Rokach, Maimon and Arbel (2006). Selective voting: getting more for less in sensor fusion.
    International Journal of Pattern Recognition and Artificial Intelligence 20(3).

    Examples
    --------
    >>> LeastMark(0.18)(Trace([0.4, 0.5], marks=[0.4, 0.1]))
    'plateau'
    """

    mark: float | None = None
    patience: int = 1

    def __post_init__(self) -> None:
        if self.mark is not None:
            check_number("LeastMark: mark", self.mark, -1, 1)
        check_count("LeastMark: patience", self.patience)

    def __call__(self, trace: Trace) -> str | None:
        if len(trace.marks) < len(trace):
            raise ValueError(
                "LeastMark reads each sensor's own score, which this trace lacks. Use it in a "
                "Controller or in simulate, or give the Trace its marks."
            )
        last = steps_to_judge(trace)[-self.patience :]
        least = trace.chance + (_LEAST_MARK * trace.span if self.mark is None else self.mark)
        weak = all(trace.marks[step] < least - EPSILON for step in last)
        return "plateau" if weak and len(last) == self.patience else None
