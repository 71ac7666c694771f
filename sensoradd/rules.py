"""Stop rules, which decide when to stop acquiring sensors.

A rule is a pure function of the run's `protocols.Trace`. It returns a reason to stop, or None to go
on. Start with one of the presets: `default`, `eager`, `cautious` or `thorough`.

The rule `a | b` stops when either `a` or `b` does. If both do, it gives the reason of `a`.
"""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from sensoradd._utils import EPSILON, FEWEST_RARER, check_count, check_number, check_part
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
    "thorough",
]

# Gains and errors below are shares of the measure's range, from chance to the ceiling.

_MIN_GAIN, _ROOM_DIVISOR = 0.05, 5
"""The default gain that a window needs, and the divisor of the room left when that gives less.
Gains shrink as the score nears its ceiling, so the requirement must shrink too."""

NEGLIGIBLE_GAIN = 0.02
"""A smaller gain is not worth paying for. A run is done once less is left."""

_LEAST_WINDOW, _WINDOW_PER_ROOT = 6, 0.8
"""A window outlasts a few useless sensors, and grows with the root of the number of candidates. The
default waits as long in a decline, since useless sensors also lower a score that rests on trees."""

_STDERR_PER_SENSOR, _MOST_STRETCH = 0.0045, 4
"""The window grows by one sensor for each such standard error, to at most this multiple of itself.
That is about the least that keeps 19 simulated runs in 20 going through slow gain on 300 rows."""

_CAUTION, _HIGH_HOPE = 1.0, 1.5
"""The cautious rule adds a standard error to each gain, and allows 50% more for noise."""

_LONG_WINDOW, _TINY_GAIN = 20, 0.0005
"""The thorough rule's limits: a gain this small over so many sensors would be pruned again."""

_CUSUM_GAIN, _CUSUM_THRESHOLD = 0.005, 0.04
"""By default, nine steps in a row without a gain are a stop."""

_LEAST_MARK = 0.18
"""The univariate score that gave the best set, in hindsight, for Rokach, Maimon and Arbel."""


def eager() -> "Either":
    """Return a rule for expensive sensors: it buys fewer than the default, and loses some score.

    Unlike the default, it allows no longer window for noise, and only three steps of a decline.
    """
    return Plateau(caution=0, hope=0) | Decline()


def default() -> "Either":
    """Return `Plateau() | Decline(6)`, which a controller follows unless given another rule."""
    return Plateau() | Decline(_LEAST_WINDOW)


def cautious() -> "Either":
    """Return a rule for cheap sensors: it buys more than the default, and misses less."""
    return Plateau(caution=_CAUTION, hope=_HIGH_HOPE) | Decline(_LEAST_WINDOW)


def thorough() -> "Thorough":
    """Return a rule for sensors whose readings you have already: it stops only to save time.

    It is the default when the order of the sensors is learned from the table at hand.
    """
    return Thorough()


class Combinable:
    """Gives a rule the `|` operator, with a plain function allowed on either side."""

    def __call__(self, trace: Trace) -> str | None:
        raise NotImplementedError

    def __or__(self, other: Rule) -> "Either":
        return Either(self, other) if _is_rule(other) else NotImplemented

    def __ror__(self, other: Rule) -> "Either":
        return Either(other, self) if _is_rule(other) else NotImplemented


@dataclass(frozen=True, repr=False)
class Either(Combinable):
    """The rule `first | second`, which stops when either of them does."""

    first: Rule
    second: Rule

    def __call__(self, trace: Trace) -> str | None:
        return self.first(trace) or self.second(trace)

    def refuses(self, trace: Trace, cost: float) -> str | None:
        return refusal(self.first, trace, cost) or refusal(self.second, trace, cost)

    def __repr__(self) -> str:
        return f"{self.first!r} | {self.second!r}"


@dataclass(frozen=True)
class Plateau(Combinable):
    """Stop when the last `window` sensors together have not lifted the best score by `min_gain`.

    It also stops as soon as the best score is within `min_gain` of a perfect one. For that, each
    class must have 10 rows, because fewer can be ranked perfectly by luck.

    Without arguments, the rule adapts its window to the noise in the run. If you give a `window`,
    `min_gain` or `value`, it allows for noise only if you also give `caution` or `hope`.

    Parameters
    ----------
    window
        The number of sensors over which the gain is measured. By default it is 6, or 0.8 times the
        square root of the number of candidates if that is more.
    min_gain
        The gain required over the window, in units of the score. By default it is 5% of the range
        from a random to a perfect score, or a fifth of what is left to gain if that is less. Under
        that default, the rule stops at once when under 2% of the range is left.
    caution
        How many paired standard errors to add to the window's gain before it is compared with
        `min_gain`. The default is 0. A higher value stops later.
    hope
        How much noise lengthens the window. The window grows by this many sensors for each 0.0045
        of the paired standard error of its gain, to at most four times its length. The default is 1
        when the rule adapts, and otherwise 0.
    value
        What a gain of 1 in the score is worth, in the units of a sensor's `cost`. The sensors in
        the window must then also have paid for themselves, and `min_gain` is 0 by default.

    References
    ----------
    Prechelt (1998). Early stopping: but when? Neural Networks: Tricks of the Trade, 55-69.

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
        _check_given(self, "window", check_count)
        for name in ("min_gain", "caution", "hope", "value"):
            _check_given(self, name, check_number, EPSILON * (name == "value"))

    def __call__(self, trace: Trace) -> str | None:
        steps = _steps_to_judge(trace)
        if not steps:
            return None
        best = trace.scores[trace.best(steps)]
        room = trace.ceiling - best
        if self.min_gain is None and self.value is None:
            needed = min(_MIN_GAIN * trace.span, room / _ROOM_DIVISOR)
            least_room = NEGLIGIBLE_GAIN * trace.span
        else:
            needed = least_room = self.min_gain or 0.0
        if _under(room, least_room) and (trace.rarer or FEWEST_RARER) >= FEWEST_RARER:
            return "plateau"
        window = self._window(trace, steps)
        if len(steps) <= window:
            return None
        if self.value is not None:
            cost = trace.spent - trace.head(steps[-window]).spent
            needed = max(needed, cost / self.value)
        gain = best - trace.scores[trace.best(steps[:-window])]
        if self.caution:
            gain += self.caution * trace.stderr(steps[-1], steps[-window - 1])
        return "plateau" if _under(gain, needed) else None

    def _window(self, trace: Trace, steps: list[int]) -> int:
        """Return the window, lengthened for the noise in its gain.

        The noise is capped at the standard deviation of the sensors' univariate scores. Distinct
        sensors differ in those scores, if only by luck. Any noise beyond that comes from the
        fusion, as it does among near copies, and cannot hide a slow gain.
        """
        by_candidates = math.ceil(_WINDOW_PER_ROOT * math.sqrt(trace.candidates or 0))
        window = self.window or max(_LEAST_WINDOW, by_candidates)
        adapts = self.window is None and self.min_gain is None and self.value is None
        hope, span = adapts if self.hope is None else self.hope, trace.span
        if not (hope and span and len(steps) > window):
            return window
        noise = trace.stderr(steps[-1], steps[-window - 1])
        if len(trace.marks) == len(trace):
            marks = [trace.marks[step] for step in steps[-window - 1 :]]
            noise = min(noise, float(np.std(marks, ddof=1)))
        return round(min(window + hope * noise / span / _STDERR_PER_SENSOR, _MOST_STRETCH * window))


@dataclass(frozen=True, repr=False)
class Thorough(Combinable):
    """The rule of `rules.thorough`, whose least gain follows the measure's range."""

    stops_late: ClassVar = True

    def __call__(self, trace: Trace) -> str | None:
        return Plateau(_LONG_WINDOW, _TINY_GAIN * max(trace.span, 0))(trace)

    def __repr__(self) -> str:
        return "thorough()"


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
        steps = _steps_to_judge(trace)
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
        _check_given(self, "cost", check_number, 0)
        _check_given(self, "sensors", check_count)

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
        steps = _steps_to_judge(trace)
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
        _check_given(self, "min_gain", check_number, 0)
        _check_given(self, "threshold", check_number, 0)

    def __call__(self, trace: Trace) -> str | None:
        min_gain = _CUSUM_GAIN * trace.span if self.min_gain is None else self.min_gain
        threshold = _CUSUM_THRESHOLD * trace.span if self.threshold is None else self.threshold
        total = 0.0
        for before, after in pairwise(trace.scores[step] for step in _steps_to_judge(trace)):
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
        _check_given(self, "mark", check_number, -1, 1)
        check_count("LeastMark: patience", self.patience)

    def __call__(self, trace: Trace) -> str | None:
        if len(trace.marks) < len(trace):
            raise ValueError(
                "LeastMark reads each sensor's own score, which this trace lacks. Use it in a "
                "Controller or in simulate, or give the Trace its marks."
            )
        last = _steps_to_judge(trace)[-self.patience :]
        least = trace.chance + (_LEAST_MARK * trace.span if self.mark is None else self.mark)
        weak = all(trace.marks[step] < least - EPSILON for step in last)
        return "plateau" if weak and len(last) == self.patience else None


@dataclass(frozen=True)
class Deferred:
    """Postpones a rule until `steps` sensors, such as the required ones, have been acquired.

    A budget still refuses what it cannot pay for.
    """

    rule: Rule
    steps: int

    def __call__(self, trace: Trace) -> str | None:
        return self.rule(trace) if len(trace) >= self.steps else None

    def refuses(self, trace: Trace, cost: float) -> str | None:
        return refusal(self.rule, trace, cost)


def check_rule(what: str, rule: Any) -> None:
    """Raise unless `rule` can be called with a trace."""
    check_part(what, rule, ["__call__"], "rules.Plateau()")
    if inspect.isfunction(rule) and not inspect.signature(rule).parameters:
        raise TypeError(f"{what} makes a rule, but is not one. Pass {rule.__name__}() instead.")


def parts_of(rule: Rule) -> list[Rule]:
    """Return the rules that were joined with `|`, in order, or else the rule alone."""
    return parts_of(rule.first) + parts_of(rule.second) if isinstance(rule, Either) else [rule]


def verdict(rule: Rule, trace: Trace, *others: Trace) -> str | None:
    """Return the reason to stop after the trace's last step: the rule's, or "exhausted".

    The rule must also stop on any `others`, which are other views of the same steps.
    """
    reason = rule(trace)
    if reason is not None and not isinstance(reason, str):
        raise TypeError(
            f"The rule {rule!r} returned {reason!r}. Return a reason as text, or None to go on."
        )
    exhausted = trace.candidates is not None and len(trace) >= trace.candidates
    reason = reason if reason and all(map(rule, others)) else None
    return reason or ("exhausted" if exhausted else None)


def refusal(rule: Rule, trace: Trace, cost: float) -> str | None:
    """Return the rule's reason not to buy a sensor at `cost`, if it has one."""
    refuses = getattr(rule, "refuses", None)
    return None if refuses is None else refuses(trace, cost)


def _steps_to_judge(trace: Trace) -> list[int]:
    """Return the steps that have a score, or none if the latest step has no score.

    A rule therefore never stops a run on a score of NaN.
    """
    steps = trace.judged()
    return steps if steps and steps[-1] == len(trace) - 1 else []


def _is_rule(candidate: object) -> bool:
    return callable(candidate) and not isinstance(candidate, type)


def _under(amount: float, needed: float) -> bool:
    """Tell whether `amount` is under `needed`, allowing for rounding. Zero always is."""
    return amount < max(needed - EPSILON, EPSILON)


def _check_given(rule: Rule, name: str, check: Callable[..., None], *bounds: float) -> None:
    """Check a rule's setting, unless it was left out."""
    if (value := getattr(rule, name)) is not None:
        check(f"{type(rule).__name__}: {name}", value, *bounds)
