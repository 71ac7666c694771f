"""Stop rules: pure functions of the trace that return a reason to stop, or None.

`a | b` stops when either does, and gives the first one's reason if both do.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

from sensoradd._arrays import EPSILON
from sensoradd._checks import check_count, check_number
from sensoradd.protocols import Rule
from sensoradd.trace import Trace

__all__ = [
    "Budget",
    "Cusum",
    "Decline",
    "LeastMark",
    "Never",
    "Plateau",
    "Target",
    "cautious",
    "default",
    "eager",
]


class _Combinable:
    """Gives a rule the `|` operator, with a plain function allowed on either side."""

    def __call__(self, trace: Trace) -> str | None:
        raise NotImplementedError

    def __or__(self, other: Rule) -> "_Either":
        return _Either(self, other) if _is_rule(other) else NotImplemented

    def __ror__(self, other: Rule) -> "_Either":
        return _Either(other, self) if _is_rule(other) else NotImplemented


@dataclass(frozen=True, repr=False)
class _Either(_Combinable):
    first: Rule
    second: Rule

    def __call__(self, trace: Trace) -> str | None:
        return self.first(trace) or self.second(trace)

    def refuses(self, trace: Trace, cost: float) -> str | None:
        return refusal(self.first, trace, cost) or refusal(self.second, trace, cost)

    def __repr__(self) -> str:
        return f"{self.first!r} | {self.second!r}"


@dataclass(frozen=True)
class Plateau(_Combinable):
    """Stop when the last `window` sensors together have not lifted the best score by `min_gain`.

    It also stops as soon as less than `min_gain` is left to gain, provided each class has 10
    rows: fewer can be ranked perfectly by luck. Without arguments it adapts to the run; given a
    `window`, `min_gain` or `value`, it adds nothing to the gain unless told to.

    Parameters
    ----------
    window
        By default 6, or 0.8 times the square root of the number of candidates if that is more.
    min_gain
        The gain required over the window, in units of the score. By default 0.05, or a fifth of
        what is left to gain if that is less; it then stops at once when under 0.02 is left.
    caution
        Paired standard errors added to the gain, so that noise alone does not stop a run: 0.7
        when adapting.
    hope
        The weight of a further allowance, for a run that is far from a perfect score while its
        latest sensors still carry some signal alone: 1.2 when adapting.
    value
        What a gain of 1 in the score is worth, in units of `cost`. The window must then also
        have paid for itself, and `min_gain` is 0 by default.

    Examples
    --------
    >>> rule = Plateau(window=1, min_gain=0.02)
    >>> rule(Trace([0.40, 0.60])), rule(Trace([0.40, 0.60, 0.605]))
    (None, 'plateau')
    """

    window: int | None = None
    min_gain: float | None = None
    caution: float | None = None
    hope: float | None = None
    value: float | None = None

    def __post_init__(self) -> None:
        if self.window is not None:
            check_count("Plateau: window", self.window)
        for name in ("min_gain", "caution", "hope", "value"):
            if getattr(self, name) is not None:
                check_number(f"Plateau: {name}", getattr(self, name), EPSILON * (name == "value"))

    def __call__(self, trace: Trace) -> str | None:
        steps = _steps_to_judge(trace)
        if not steps:
            return None
        best = trace.scores[trace.best(steps)]
        room = trace.ceiling - best
        if self.min_gain is None and self.value is None:
            needed, least_room = min(0.05, room / 5), 0.02
        else:
            needed = least_room = self.min_gain or 0.0
        if _under(room, least_room) and (trace.rarer or 10) >= 10:
            return "plateau"
        window = self.window or max(6, math.ceil(0.8 * math.sqrt(trace.candidates or 0)))
        if len(steps) <= window:
            return None
        earlier, latest = steps[:-window], steps[-window:]
        if self.value is not None:
            cost = math.fsum(trace.costs[step] for step in latest) if len(trace.costs) else window
            needed = max(needed, cost / self.value)
        gain = best - trace.scores[trace.best(earlier)]
        adapts = self.window is None and self.min_gain is None and self.value is None
        if hope := 1.2 * adapts if self.hope is None else self.hope:
            gain += hope * _promise(trace, latest, best)
        if caution := 0.7 * adapts if self.caution is None else self.caution:
            gain += caution * trace.stderr(latest[-1], earlier[-1])
        return "plateau" if _under(gain, needed) else None


@dataclass(frozen=True)
class Decline(_Combinable):
    """Stop when the score has stayed clearly under its best for `patience` steps.

    It matters most under fusions that cannot give a harmful sensor weight zero, such as `Mean`.

    Parameters
    ----------
    patience
        Steps in a row that must be under the best.
    stderrs
        By how many paired standard errors.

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
        steps = _steps_to_judge(trace)
        if len(steps) <= self.patience:
            return None
        best = trace.best(steps)
        drops = ((step, trace.scores[best] - trace.scores[step]) for step in steps[::-1])
        for _, (step, drop) in zip(range(self.patience), drops, strict=False):
            if drop <= EPSILON or drop <= self.stderrs * trace.stderr(best, step):
                return None
        return "decline"


@dataclass(frozen=True)
class Budget(_Combinable):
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
        """Return "budget" if one more sensor at `cost` would pass a limit."""
        too_many = self.sensors is not None and len(trace) >= self.sensors
        too_dear = self.cost is not None and trace.spent + cost > self.cost * (1 + EPSILON)
        return "budget" if too_many or too_dear else None


@dataclass(frozen=True)
class Target(_Combinable):
    """Stop once the score has reached `score`.

    The score flatters a little, so check `result.estimate` against what you need.
    """

    score: float

    def __post_init__(self) -> None:
        check_number("Target: score", self.score, -1, 1)

    def __call__(self, trace: Trace) -> str | None:
        steps = _steps_to_judge(trace)
        reached = steps and trace.scores[trace.best(steps)] >= self.score - EPSILON
        return "target" if reached else None


@dataclass(frozen=True)
class Never(_Combinable):
    """Never stop: try every sensor on offer."""

    def __call__(self, trace: Trace) -> str | None:
        return None


@dataclass(frozen=True)
class Cusum(_Combinable):
    """Stop once the steps' shortfalls from `min_gain` have piled up past `threshold`.

    This is Page's one-sided CUSUM: a step that gains more pays the pile off, but not below zero.

    Examples
    --------
    >>> rule = Cusum(min_gain=0.02, threshold=0.03)
    >>> rule(Trace([0.4, 0.4])), rule(Trace([0.4, 0.4, 0.4]))
    (None, 'plateau')
    """

    min_gain: float = 0.005
    threshold: float = 0.04

    def __post_init__(self) -> None:
        check_number("Cusum: min_gain", self.min_gain, 0)
        check_number("Cusum: threshold", self.threshold, 0)

    def __call__(self, trace: Trace) -> str | None:
        pile = 0.0
        for before, after in pairwise(trace.scores[step] for step in _steps_to_judge(trace)):
            pile = max(0.0, pile + self.min_gain - (after - before))
        return "plateau" if pile > self.threshold + EPSILON else None


@dataclass(frozen=True)
class LeastMark(_Combinable):
    """Stop when `patience` sensors in a row each score, alone, under `mark` above chance.

    It is the published rule. It trusts the prior order, and cannot tell a copy from news.

    Examples
    --------
    >>> LeastMark(0.18)(Trace([0.4, 0.5], marks=[0.4, 0.1]))
    'plateau'
    """

    mark: float = 0.18
    patience: int = 1

    def __post_init__(self) -> None:
        check_number("LeastMark: mark", self.mark, -1, 1)
        check_count("LeastMark: patience", self.patience)

    def __call__(self, trace: Trace) -> str | None:
        if len(trace.marks) < len(trace):
            raise ValueError(
                "LeastMark reads each sensor's own score, which this trace lacks. Use it in a "
                "Controller or in simulate, or give the Trace its marks."
            )
        last = _steps_to_judge(trace)[-self.patience :]
        weak = all(trace.marks[step] - trace.chance < self.mark - EPSILON for step in last)
        return "plateau" if weak and len(last) == self.patience else None


def eager() -> _Either:
    """Return a rule for dear sensors: it buys fewer than the default, and gives up some score."""
    return Plateau(caution=0, hope=0) | Decline()


def default() -> _Either:
    """Return the rule that a controller follows unless given another."""
    return Plateau() | Decline()


def cautious() -> _Either:
    """Return a rule for cheap sensors: it buys more than the default, and misses less."""
    return Plateau(caution=1.64, hope=2.5) | Decline()


def verdict(rule: Rule, trace: Trace) -> str | None:
    """Return the reason to stop after the trace's last step: the rule's, or "exhausted"."""
    reason = rule(trace)
    if reason is not None and not isinstance(reason, str):
        raise TypeError(
            f"The rule {rule!r} returned {reason!r}. Return a reason as text, or None to go on."
        )
    exhausted = trace.candidates is not None and len(trace) >= trace.candidates
    return reason or ("exhausted" if exhausted else None)


def refusal(rule: Rule, trace: Trace, cost: float) -> str | None:
    """Return the rule's reason not to buy a sensor at `cost`, if it has one."""
    refuses = getattr(rule, "refuses", None)
    return None if refuses is None else refuses(trace, cost)


def _steps_to_judge(trace: Trace) -> list[int]:
    """Return the steps that have a score, or none if the latest has not: NaN stops nothing."""
    steps = trace.judged()
    return steps if steps and steps[-1] == len(trace) - 1 else []


def _under(amount: float, needed: float) -> bool:
    """Compare with slack for rounding. Nothing at all is under any requirement, even 0."""
    return amount < max(needed - EPSILON, EPSILON)


def _promise(trace: Trace, latest: list[int], best: float) -> float:
    """Guess what further sensors may hold, from the latest ones' own marks.

    It is nil when those are noise, when each alone matches the fusion, as copies do, and near
    the ceiling. The form is not derived: it did best among those tried in simulation.
    """
    span = trace.ceiling - trace.chance
    if len(trace.marks) < len(trace) or span <= 0:
        return 0.0
    mark = (math.fsum(trace.marks[step] for step in latest) / len(latest) - trace.chance) / span
    score = (best - trace.chance) / span
    news = 1 - mark / max(score, 0.5)
    return span * (1 - score) ** 3 * math.sqrt(mark) * news if mark > 0 and news > 0 else 0.0


def _is_rule(candidate: object) -> bool:
    return callable(candidate) and not isinstance(candidate, type)
