"""How rules combine, and how a controller consults one."""

from dataclasses import dataclass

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
    first: Rule
    second: Rule

    def __call__(self, trace: Trace) -> str | None:
        return self.first(trace) or self.second(trace)

    def refuses(self, trace: Trace, cost: float) -> str | None:
        return refusal(self.first, trace, cost) or refusal(self.second, trace, cost)

    def __repr__(self) -> str:
        return f"{self.first!r} | {self.second!r}"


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


def steps_to_judge(trace: Trace) -> list[int]:
    """Return the steps that have a score, or none if the latest has not: NaN stops nothing."""
    steps = trace.judged()
    return steps if steps and steps[-1] == len(trace) - 1 else []


def _is_rule(candidate: object) -> bool:
    return callable(candidate) and not isinstance(candidate, type)
