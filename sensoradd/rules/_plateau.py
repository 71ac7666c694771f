"""The default stop rule: early stopping on a window's total gain, more patient under noise."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sensoradd._utils import EPSILON, check_count, check_number
from sensoradd.rules._combining import Combinable, steps_to_judge
from sensoradd.trace import Trace

# Gains and errors below are shares of the measure's range, from chance to the ceiling.

_MIN_GAIN, _ROOM_DIVISOR = 0.05, 5
"""The default gain that a window needs, and the divisor of the room left when that gives less.
Gains shrink as the score nears its ceiling, so the requirement must shrink too."""

_NEGLIGIBLE_GAIN = 0.02
"""A run is done if less than this is left to gain."""

_FEWEST_RARER = 10
"""With fewer rows of the rarer class, a perfect ranking may be luck."""

_LEAST_WINDOW, _WINDOW_PER_ROOT = 6, 0.8
"""A window outlasts a few useless sensors, and grows with the root of the number of candidates."""

_STDERR_PER_SENSOR, _MOST_STRETCH = 0.0045, 4
"""The window grows by one sensor for each such standard error, to at most this multiple of itself.
That is about the least that keeps 19 simulated runs in 20 going through slow gain on 300 rows."""

_LONG_WINDOW, _TINY_GAIN = 20, 0.0005
"""The thorough rule's limits: a gain this small over so many sensors would be pruned again."""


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
        if self.window is not None:
            check_count("Plateau: window", self.window)
        for name in ("min_gain", "caution", "hope", "value"):
            if getattr(self, name) is not None:
                check_number(f"Plateau: {name}", getattr(self, name), EPSILON * (name == "value"))

    def __call__(self, trace: Trace) -> str | None:
        steps = steps_to_judge(trace)
        if not steps:
            return None
        best = trace.scores[trace.best(steps)]
        room = trace.ceiling - best
        if self.min_gain is None and self.value is None:
            needed = min(_MIN_GAIN * trace.span, room / _ROOM_DIVISOR)
            least_room = _NEGLIGIBLE_GAIN * trace.span
        else:
            needed = least_room = self.min_gain or 0.0
        if _under(room, least_room) and (trace.rarer or _FEWEST_RARER) >= _FEWEST_RARER:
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


def _under(amount: float, needed: float) -> bool:
    """Tell whether `amount` is under `needed`, allowing for rounding. Zero always is."""
    return amount < max(needed - EPSILON, EPSILON)
