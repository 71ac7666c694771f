"""The sensors acquired so far, each judged on the rows that it shares with the others.

A run holds only sensors that were measured on all its rows. A narrower sensor is tried on its own
rows, against the run's sensors on those same rows. If it clearly helps, the run is narrowed to
them. Otherwise it is set aside, and costs the others nothing.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from sensoradd._checks.diagnostics import is_untestable
from sensoradd._data import Labels
from sensoradd._search.comparison import Comparison, advice, costs_little, saves_money
from sensoradd._search.config import Config
from sensoradd._search.run import Run, Step
from sensoradd._search.screening import Plan
from sensoradd._search.source import Source
from sensoradd._search.tasting import Finding
from sensoradd._utils import FEWEST_RARER, Bools, Ints, SensorWarning, listing, rarer_count
from sensoradd.rules import refusal, verdict
from sensoradd.trace import Trace


@dataclass(frozen=True, eq=False)
class Acquisition:
    """A run on the `rows` that its sensors share, and all the `sources`, on all labelled rows.

    Attributes
    ----------
    origin
        The run on all rows, before any sensor.
    aside
        How each source that is not in the run compared with it.
    records
        The figures of the steps that were judged on other rows than the run's.
    trial
        The latest run on fewer rows, and those rows. The next sensor often has the same ones.
    table
        Sensors whose readings are all at hand. Every run screens those that have its rows.
    overhead
        What has been paid for sensors that are not acquired.
    findings, tasted
        What tastes have shown of each sensor; and, if they chose any, the rows open to them.
    """

    origin: Run
    run: Run
    rows: Bools
    sources: tuple[Source, ...] = ()
    aside: dict[str, Comparison] = field(default_factory=dict)
    records: dict[str, dict[str, Any]] = field(default_factory=dict)
    trial: tuple[Run, Bools] | None = None
    table: tuple[Source, ...] = ()
    overhead: float = 0.0
    findings: dict[str, Finding] = field(default_factory=dict)
    tasted: Bools | None = None

    @classmethod
    def start(cls, config: Config, labels: Labels) -> "Acquisition":
        """Return the state before any sensor."""
        run = Run.start(config, Plan.of(labels, config.validation))
        return cls(run, run, np.ones(len(labels.y), dtype=bool))

    @property
    def labels(self) -> Labels:
        """All the labelled rows."""
        return self.origin.plan.labels

    @property
    def places(self) -> Ints:
        """Where each of the run's rows is among the labelled rows."""
        return np.flatnonzero(self.rows)[self.run.plan.rows]

    @property
    def last(self) -> Step:
        """The latest step, which may be a refusal."""
        return self.run.last

    @property
    def reason(self) -> str | None:
        """Why it has stopped, if it has."""
        return self.run.reason

    @cached_property
    def traces(self) -> list[Trace]:
        """What the rule must stop on. A sensor that is set aside is a step that gains nothing."""
        traces = self.run.traces
        return [self._with_aside(trace) for trace in traces] if self.aside else traces

    def refusal(self, cost: float, wasted: Iterable[float] = ()) -> str | None:
        """Return the rule's reason not to buy a sensor at `cost`, if it has one.

        `wasted` are the costs of sensors that were bought in vain. Each is a step without a score.
        """
        trace = self.traces[0]
        for paid in wasted:
            trace = trace.extend(np.nan, paid, np.nan, np.zeros(1))
        return refusal(self.run.config.rule, trace, cost)

    def refusing(self, name: str, reason: str) -> "Acquisition":
        """Return the state after a stop that spared a sensor's purchase."""
        return replace(self, run=self.run.refusing(name, reason))

    def ended(self, reason: str | None = None) -> "Acquisition":
        """Return the state once no sensor is left to try."""
        return replace(self, run=self.run.ended(reason))

    def step(self, source: Source) -> "Acquisition":
        """Judge one more sensor, and ask the rule."""
        state = self.with_source(source)
        if not state.aside and not state.records:
            return state
        if math.isnan(state.record(source.name)["gain"]) and _width(source) > self.rows.sum():
            state = state.widest_first()  # Narrow sensors must not shut out a wider one.
        reason, record = verdict(state.run.config.rule, *state.traces), state.record(source.name)
        record = record | {"spent": state.traces[0].spent, "stop": bool(reason), "reason": reason}
        record["coverage"] = float(source.readings.present.mean())
        last = Step(**{each.name: record[each.name] for each in fields(Step)})
        run = replace(state.run, last=last, reason=reason)
        return replace(state, run=run, records=state.records | {source.name: record})

    def record(self, name: str) -> dict[str, Any]:
        """Return the figures of a sensor's step."""
        return self.records.get(name) or self.run.record(self.run.names.index(name))

    def shared_by(self, names: Sequence[str]) -> Bools:
        """Mark the rows on which all these sensors were measured."""
        everything = np.ones_like(self.rows)
        masks = (source.among(everything) for source in self.sources if source.name in names)
        return reduce(np.logical_and, masks, everything)

    def on(self, rows: Bools) -> "Acquisition":
        """Return the state whose run has these rows, and every sensor that was measured on them.

        The sensors that leave the run were not needed in it.
        """
        run = self._run_of([source for source in self.sources if source.covers(rows)], rows)
        names = (source.name for source in self.sources if source.name not in run.names)
        return replace(
            self,
            run=replace(run, last=self.last, reason=self.reason),
            rows=rows,
            aside={name: self.aside.get(name, Comparison.needless(self.rows)) for name in names},
            records={source.name: self.record(source.name) for source in self.sources},
        )

    def can_validate(self, rows: Bools) -> bool:
        """Tell whether the marked rows have enough of each class, and of groups, for a run."""
        if rows.all():
            return True
        whole = self.labels.target
        y, every = (part.y[part.counted] for part in (whole.take(rows), whole))
        lacks_a_class = whole.task.classes and len(np.unique(y)) < len(whole.task.classes)
        if lacks_a_class or rarer_count(y) < min(FEWEST_RARER, rarer_count(every) / 2):
            return False
        try:
            return is_untestable(self.origin.folds) or not is_untestable(self.origin_on(rows).folds)
        except ValueError:  # The validation cannot fold them.
            return False

    def warnings(self) -> Iterator[SensorWarning]:
        """Yield what the checks have found, and what follows from the rows not measured."""
        yield from self.run.warnings
        if not (partial := [source for source in self.sources if source.measured is not None]):
            return
        if narrow := [source.name for source in partial if source.name not in self.aside]:
            yield SensorWarning(
                "partly_measured",
                f"The scores rest on the {self.rows.sum():,} of the {len(self.rows):,} labelled "
                f"rows on which {listing(narrow)} and the other sensors were all measured.",
            )
        lacking = {s.name: self.rows & ~s.among(self.rows) for s in partial}
        yield from advice(self.aside, lacking, self.labels.ids)
        for source in partial:
            yield from source.warnings

    def with_source(self, source: Source) -> "Acquisition":
        """Add a sensor to the run, narrow the run to take it in, or set it aside."""
        state, shared = replace(self, sources=(*self.sources, source)), source.among(self.rows)
        if source.covers(self.rows):
            return replace(state, run=self.run.step(_on(self.rows, source)))
        if not self.can_validate(shared):
            return state.setting_aside(source, None)
        # Sensors that wait on the same rows go with it, since they may be worth it only together.
        held = [other for other in self.sources if other.name not in self.aside]
        waiting = [other for other in self.sources if (other.among(self.rows) == shared).all()]
        trial = self._run_of([*held, *waiting, source], shared)
        alone = Comparison.of(trial, len(trial.trace) - 1)
        together = Comparison.of(trial, len(held))
        records = self.records | {source.name: trial.record(-1)}
        state = replace(state, trial=(trial, shared), records=records)
        rows, attempts = len(self.run.folds.y), len(self.aside) + 1
        helps = alone.justifies(rows, attempts) or together.justifies(rows, attempts - len(waiting))
        if helps or source.required or saves_money(trial, len(held)):
            return state.on(shared)
        return state.setting_aside(
            source, together if together.is_open and not alone.is_open else alone
        )

    def setting_aside(self, source: Source, comparison: Comparison | None) -> "Acquisition":
        """Leave a sensor out of the run. Without a `comparison`, its step has no figures."""
        records, y = self.records, self.run.folds.y
        if comparison is None:
            rows = int(source.among(self.rows).sum())
            unknown = dict.fromkeys(["gain", "stderr", "mark"], math.nan)
            comparison = Comparison.impossible(rows, rarer_count(y) / len(y))
            at_chance = vars(self.origin.last) | {"score_stderr": 0.0}
            unchanged = self.run.record(-1) if self.run.steps else at_chance
            own = {"sensor": source.name, "rows": rows}
            records = records | {source.name: unchanged | unknown | own}
        return replace(self, aside=self.aside | {source.name: comparison}, records=records)

    def widest_first(self) -> "Acquisition":
        """Choose the rows afresh, so that a narrow sensor must add to all the wider ones."""
        other, ordered = self, by_width(self.sources)
        if ordered != list(self.sources):
            rows, wide = np.ones_like(self.rows), list[Source]()
            for source in ordered:  # Those that join whatever they add need no trial each.
                shared = source.among(rows)
                if not (costs_little(shared.sum(), rows.sum()) and self.can_validate(shared)):
                    break
                rows, wide = shared, [*wide, source]
            run = self._run_of(wide, rows)
            other = Acquisition(self.origin, run, rows, tuple(wide), trial=self.trial)
            other = reduce(Acquisition.with_source, ordered[len(wide) :], other)
        rows = other.rows if other.run.sources else ordered[0].among(other.rows)
        if not self.can_validate(rows):
            return self
        return replace(self, aside=other.aside, trial=(other.run, other.rows)).on(rows)

    def table_on(self, rows: Bools) -> list[Source]:
        """Return those of the table's sensors that were measured on the marked rows, on those."""
        return [_on(rows, source) for source in self.table if source.covers(rows)]

    def origin_on(self, rows: Bools) -> Run:
        """Return the run on the marked rows, before any sensor."""
        if rows.all():
            return self.origin
        return Run.start(self.origin.config, self.origin.plan.narrowed(np.flatnonzero(rows)))

    def _run_of(self, sources: Sequence[Source], rows: Bools) -> Run:
        """Return the run of these sensors on these rows, going on from an earlier one if any."""
        names, start = tuple(source.name for source in sources), None
        for run, own in filter(None, (self.trial, (self.run, self.rows))):
            if run.names == names[: len(run.names)] and (own == rows).all():
                start = start if start and len(start.names) > len(run.names) else run
        start = (start or self.origin_on(rows)).screening_too(self.table_on(rows))
        return reduce(Run.step, (_on(rows, each) for each in sources[len(start.names) :]), start)

    def _with_aside(self, own: Trace) -> Trace:
        trace, steps = own.head(0), iter(range(len(own)))
        score, deviation = own.chance, np.zeros(1)
        for source in self.sources:
            if source.name in self.aside:
                unchanged = math.nan if math.isnan(self.aside[source.name].gain) else score
                mark = self.records[source.name]["mark"]
                trace = trace.extend(unchanged, source.cost, mark, deviation)
            else:
                score, deviation = own.scores[step := next(steps)], own.deviations[step]
                trace = trace.extend(score, source.cost, own.marks[step], deviation)
        return trace


def _width(source: Source) -> int:
    return len(source.readings) if source.measured is None else int(source.measured.sum())


def by_width(sources: Iterable[Source]) -> list[Source]:
    """Sort sensors by the rows on which they were measured, most first, after the required."""
    return sorted(sources, key=lambda source: (not source.required, -_width(source)))


def _on(rows: Bools, source: Source) -> Source:
    return source if rows.all() else source.take(np.flatnonzero(rows))
