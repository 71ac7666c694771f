"""An alarm on rows in time: its rule of persistence, the events warned of, its false alarms."""

import math
from collections.abc import Hashable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from sensoradd._data import Labels, Response, Timing, as_pandas
from sensoradd._utils import Floats, check_count, check_number, count, fill
from sensoradd.estimate import Estimate
from sensoradd.logs._events import Events
from sensoradd.logs._record import GAP, Record, stamps_of
from sensoradd.measures._rates import TAIL, ClassSample, Rates, effective_size

FIGURES = ("warned", "lead", "false_alarm_every")

_MOST_GAPS, _MOST_HOLES = 0.5, 0.1
"""The shares of the scored rows that may follow a gap in the labels, and a row that was not scored.
Gaps, such as nights, may come in service too. A row that was not scored splits runs only here."""

_SECONDS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}


@dataclass(frozen=True)
class Persistence:
    """So many `rows` must be above the threshold, each about a `step` after the last.

    `time` and `by` name the columns to look for in rows that are not indexed by them.
    """

    rows: int
    step: float
    time: Hashable
    by: Hashable

    def __post_init__(self) -> None:
        check_count("persist", self.rows)
        check_number("step", self.step, 0)

    def levels(self, p: Floats, readings: Any, ids: pd.Index | None) -> Floats:
        """Return the highest threshold at which each of the caller's rows sounds."""
        rule = f"This alarm sounds after {self.rows} rows in a row"
        table = pd.DataFrame(readings) if isinstance(readings, list) else as_pandas(readings)
        table = table if isinstance(table, pd.DataFrame) else pd.DataFrame(index=ids)
        if (stamps := stamps_of(table, self.time, self.by)) is None:
            raise ValueError(
                f"{rule}, but these rows have no times. Index them as model.windows does, or give "
                f"them the column {self.time!r}."
            )
        record = Record(stamps, "The table", self.step)
        if record.usual and GAP * record.usual < self.step:
            raise ValueError(
                f"{rule}, at steps of {self.step:.10g}, but these have steps of "
                f"{record.usual:.10g} (seconds, or the times' own numbers). Make them as for "
                "training, such as with model.windows."
            )
        return record.lasting(p[record.order], self.rows)[np.argsort(record.order)]


@dataclass(frozen=True, eq=False)
class ByEvent:
    """An alarm's figures by event. `OperatingPoint.by_event` says what they are."""

    events: int
    false_alarms: int
    warned: Estimate
    lead: Estimate
    false_alarm_every: Estimate
    rates: "TimedRates" = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the figures under the same names, with None for what is infinite or unknown."""
        return {"events": self.events, "false_alarms": self.false_alarms} | {
            name: {k: v if math.isfinite(v) else None for k, v in asdict(figure).items()}
            for name, figure in ((name, getattr(self, name)) for name in FIGURES)
        }

    def in_words(self) -> dict[str, str]:
        """Return a phrase for each figure, by its title."""
        span, lead, every = self.rates.span, self.lead, self.false_alarm_every
        words = {"Warned": f"{self.warned} of {count(self.events, 'event')}"} if self.events else {}
        if math.isfinite(lead.value):
            bounds = f"95% interval {span(lead.low)} to {span(lead.high)}"
            words["Median lead"] = f"{span(lead.value)} ({bounds})"
        most = f"to {span(every.high)}" if math.isfinite(every.high) else "or more"
        usual = f"none in {span(self.rates.watched)}"
        if math.isfinite(every.value):
            usual = f"one in {span(every.value)} for each unit"
        return words | {"False alarms": f"{usual} (95% interval one in {span(every.low)} {most})"}

    def __str__(self) -> str:
        return "\n".join(f"{title:<12} {text}" for title, text in self.in_words().items())


class TimedRates(Rates):
    """The rates on the rows of a `record`, in its order, given the `levels` at which they sound.

    A level is NaN where the row was not scored. False alarms are runs, and events are counted once
    each, whatever the rows' weights.
    """

    def __init__(
        self,
        target: Response,
        levels: Floats,
        prevalence: float | None,
        record: Record,
        timing: Timing | None,
    ) -> None:
        super().__init__(target, levels, prevalence)
        self.record, self.levels, self.watched = record, levels, len(self.p) * record.step
        self._whole, self._timing, self._scored = target, timing, ~np.isnan(levels)

    @property
    def is_scattered(self) -> bool:
        """Whether so many scored rows lack the one before that they cannot show runs."""
        follows = self.record.follows[self._scored]
        holes = follows & ~np.roll(self._scored, 1)[self._scored]
        return bool(1 - follows.mean() >= _MOST_GAPS or holes.mean() > _MOST_HOLES)

    @cached_property
    def events(self) -> Events | None:
        """The labels' events whose run-ups were scored; None if the labels have been changed."""
        events = Events.noted(self.record, self._timing)
        if events is None or not np.array_equal(events.due, self._whole.y):
            return None
        return events.take(np.array([self._scored[rows].all() for rows in events.run_ups], bool))

    def false_alarms(self, thresholds: Any) -> Any:
        """Count each threshold's false alarms."""
        return self.record.count_false_runs(fill(self.levels), self._whole.y, thresholds)

    def dispersion(self, threshold: float) -> float:
        """Return how many false alarms count as one, since some groups have more than others."""
        starts = np.zeros(len(self.levels))
        starts[self.record.false_runs(self.levels >= threshold, self._whole.y)[0]] = 1
        rows = _clustered(self.target._replace(weights=None))
        return len(self.p) / effective_size(rows, starts[self._scored]) if starts.any() else 1.0

    def by_event(self, threshold: float) -> ByEvent | None:
        """Return a threshold's figures, if the events are known and the rows can show them."""
        if self.is_scattered or (events := self.events) is None:
            return None
        (low, high), groups = events.bounds, self._whole.groups
        peaks = np.array([self.levels[a:b].max(initial=0) for a, b in zip(low, high, strict=True)])
        each = _clustered(Response(peaks >= 0, None if groups is None else groups[high - 1]))
        leads = events.leads(self.levels >= threshold) / self.record.clock.scale
        warned = ~np.isnan(leads)
        lead = _median(_clustered(each.take(warned)), leads[warned])
        share = ClassSample(each, peaks, True).estimate(threshold)
        seen = int(self.false_alarms(threshold))
        every = self._time_between(seen, self.dispersion(threshold))
        return ByEvent(len(peaks), seen, share, lead, every, self)

    def unit(self, time: float) -> tuple[str, int]:
        """Return the name and size of the unit that suits a time. Plain numbers have none."""
        fitting = (unit for unit in _SECONDS.items() if abs(time) >= 2 * unit[1])
        return next(fitting, ("seconds", 1)) if self.record.clock.dated else ("", 1)

    def span(self, time: float) -> str:
        """Write a time to three digits."""
        name, size = self.unit(time)
        return f"{float(f'{time / size:.3g}'):,.10g} {name}".rstrip()

    def _time_between(self, seen: int, clumping: float) -> Estimate:
        most = most_expected(seen, clumping, 1 - TAIL)
        least = clumping * scipy.special.gammaincinv(seen / clumping, TAIL) if seen else 0
        return Estimate(*(float(self.watched / n) if n else math.inf for n in (seen, most, least)))


def record_of(labels: Labels) -> Record | None:
    """Return the labelled rows by unit and time, if they have times."""
    index = labels.index if labels.stamps is None else labels.stamps
    stamps = stamps_of(pd.DataFrame(index=index), labels.timing.time if labels.timing else "time")
    return None if stamps is None else Record(stamps, "y", (labels.window or {}).get("step"))


def has_events(labels: Labels) -> bool:
    """Tell whether labels came with their events, and have one row for each unit and time."""
    return bool(labels.timing and labels.timing.events and labels.ids.is_unique)


def most_expected(seen: Any, dispersion: float, confidence: float) -> Any:
    """Return the exact upper limit for the mean of a Poisson count, widened for its dispersion."""
    return dispersion * scipy.special.gammaincinv(seen / dispersion + 1, confidence)


def _clustered(target: Response) -> Response:
    """Drop a single group, which says nothing of how groups differ."""
    several = target.groups is not None and len(pd.unique(target.groups)) > 1
    return target if several else target._replace(groups=None)


def _median(target: Response, values: Floats) -> Estimate:
    """Return the median, between the order statistics that hold it 95 times in 100."""
    if not len(values):
        return Estimate(math.nan, math.nan, math.nan)
    reach = min(1 / math.sqrt(effective_size(target, scipy.stats.rankdata(values))), 0.5)
    return Estimate(*np.quantile(values, [0.5, 0.5 - reach, 0.5 + reach]).tolist())
