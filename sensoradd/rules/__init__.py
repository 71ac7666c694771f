"""Stop rules, which decide when to stop acquiring sensors.

A rule is a pure function of the run's `protocols.Trace`. It returns a reason to stop, or None to go
on. Start with one of the presets: `default`, `eager`, `cautious` or `thorough`.

The rule `a | b` stops when either `a` or `b` does. If both do, it gives the reason of `a`.
"""

from sensoradd.rules._combining import Either
from sensoradd.rules._combining import refusal as refusal
from sensoradd.rules._combining import verdict as verdict
from sensoradd.rules._conditions import Budget, Cusum, Decline, LeastMark, Never, Target
from sensoradd.rules._plateau import Plateau, Thorough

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

_CAUTION, _HIGH_HOPE = 1.0, 1.5
"""The cautious rule adds a standard error to each gain, and allows 50% more for noise."""


def eager() -> Either:
    """Return a rule for expensive sensors: it buys fewer than the default, and loses some score.

    It is the default rule, without the longer window that `Plateau` allows for noise.
    """
    return Plateau(caution=0, hope=0) | Decline()


def default() -> Either:
    """Return `Plateau() | Decline()`, which a controller follows unless given another rule."""
    return Plateau() | Decline()


def cautious() -> Either:
    """Return a rule for cheap sensors: it buys more than the default, and misses less."""
    return Plateau(caution=_CAUTION, hope=_HIGH_HOPE) | Decline()


def thorough() -> Thorough:
    """Return a rule for sensors whose readings you have already: it stops only to save time.

    It is the default when the order of the sensors is learned from the table at hand.
    """
    return Thorough()
