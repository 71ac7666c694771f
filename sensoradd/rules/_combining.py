"""How rules combine, and how a controller consults one."""

import inspect
from dataclasses import dataclass
from typing import Any

from sensoradd._utils import check_part
from sensoradd.protocols import Rule
from sensoradd.trace import Trace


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


def steps_to_judge(trace: Trace) -> list[int]:
    """Return the steps that have a score, or none if the latest step has no score.

    A rule therefore never stops a run on a score of NaN.
    """
    steps = trace.judged()
    return steps if steps and steps[-1] == len(trace) - 1 else []


def _is_rule(candidate: object) -> bool:
    return callable(candidate) and not isinstance(candidate, type)
