"""The state of a `LiveController`, and how each row updates it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sensoradd._checks import DEAD_ROWS
from sensoradd._data import is_serial
from sensoradd._utils import SensorWarning
from sensoradd.fusion._online import OnlineFusion
from sensoradd.live._evidence import DriftMonitor
from sensoradd.live._latest import CHECK_EVERY, dead_warning, stuck_warning
from sensoradd.live._loop import StreamState
from sensoradd.live._trials.active import ActiveRow, ActiveSensors
from sensoradd.live._trials.candidate import Candidate
from sensoradd.live._trials.schedule import Search, Trial
from sensoradd.models._streams import Stream
from sensoradd.protocols import Rule

_MOST_DRIFTS = 1_000
"""Alerts that are remembered, so that memory is bounded."""

_ROWS_TO_VARY = 100
"""Rows before a sensor is called stuck, however short the warm-up: a flag may be rare."""

_STALLED_SHARE = 0.5
"""A trial has stalled if, at the cap, a smaller share of its rows has made it into blocks."""

_BURN_IN_DIVISOR = 4
"""A trial's fusion skips the first 1/4 of the warm-up, whose poor scores would lower a weight."""


class TrialConfig(NamedTuple):
    """The controller's settings, with defaults filled in. `model` is untrained."""

    model: Stream
    rule: Rule
    warmup: int
    min_gain: float
    max_rows: int
    auto_reopen: bool


@dataclass(eq=False)
class TrialState(StreamState):
    """The state of a live run.

    Attributes
    ----------
    fusion
        The fusion of the sensors in use. The candidate, if any, is the last active sensor.
    drifts
        The row counts at the latest alerts.
    stuck
        The sensors that did not vary during their latest warm-up.
    dead
        The sensors in use that have gone silent or frozen.
    """

    config: TrialConfig
    search: Search
    fusion: OnlineFusion
    active: ActiveSensors = field(default_factory=ActiveSensors)
    candidate: Candidate | None = None
    drifts: list[int] = field(default_factory=list)
    stuck: list[str] = field(default_factory=list)
    dead: list[str] = field(default_factory=list)

    @property
    def kept(self) -> tuple[str, ...]:
        """The sensors in use."""
        return self.active.layout.names[: self.fusion.size]

    @property
    def acquired(self) -> tuple[str, ...]:
        """The sensors that have ever been switched on."""
        tried = (trial.sensor for trial in self.search.trials)
        return tuple(dict.fromkeys([*self.search.required, *tried, *self.active.layout.names]))

    def reopen(self, to_regain: float = math.nan, replacing: bool = False) -> None:
        """Search again among the sensors that are off."""
        self.search.reopen(self.active.layout.names, to_regain)
        self.search.replacing = replacing
        if self.dead:  # Untried sensors go first, or known failures would use up the patience.
            tried = set(self.acquired)
            self.search.queue.sort(key=lambda name: name in tried)
        self.try_next()

    def retire(self, name: str) -> None:
        """Switch off a sensor in use. An open trial starts its blocks again, against the rest."""
        i = self.kept.index(name)
        self.active.switch_off(i, [*self.buffer.pending.values(), *self.buffer.labelled])
        self.fusion, self.monitor = self.fusion.without(i), DriftMonitor(self.monitor.template)
        self.dead = [other for other in self.dead if other != name]
        self.search.retire(name, self.buffer.rows)
        if old := self.candidate:
            self.candidate = Candidate(old.start, old.fusion.without(i), old.rows, old.covered)

    def try_next(self) -> None:
        """Start the next trial, unless one is running or the rule refuses to pay for it."""
        if self.candidate is None:
            self.search.reason = self.search.reason_not_to_try(self.config.rule)
            if self.search.reason is None:
                offer = self.search.offers[self.search.queue.pop(0)]
                self.active.switch_on(offer, self.config.model, on_trial=True)
                fusion = self.fusion.untrained(self.fusion.size + 1)
                self.candidate = Candidate(self.buffer.rows, fusion)

    def score(self, x: Mapping[Any, Any], id: Any, remember: bool) -> ActiveRow:
        """Read and score a row. Unless `remember`, nothing changes."""
        name = self.buffer.rows if id is None else id
        values = self.active.layout.read(x, name, remember, self.active.values)
        log_ratios, share = self.active.scorer.log_ratios(values), self.fusion.share
        candidate, pair = self.candidate, None
        if remember and candidate and candidate.rows >= self.config.warmup:
            without = candidate.baseline.score(log_ratios, share)
            with_it = candidate.fusion.trial_score(log_ratios, share, without)
            pair = (without, with_it if candidate.covered >= self.config.warmup else math.nan)
        score = self.fusion.score(log_ratios, share)
        return ActiveRow(self.active.serials, values, score, log_ratios, self.fusion.size, pair)

    def probability(self, row: ActiveRow) -> float:
        """Return a row's probability from the sensors in use or, if none, from the candidate."""
        fusion, score, share = self.fusion, row.score, self.fusion.share
        if not fusion.size and self.candidate:
            fusion = self.candidate.fusion
            score = fusion.score(row.log_ratios, share)
        if score == 0 and np.isnan(row.values[: self.active.width(fusion.size)]).all():
            return share
        return fusion.probability(score, share)

    def learn(self, row: ActiveRow) -> Iterator[Trial | SensorWarning | int]:
        """Learn a labelled row. Yields a finished trial, a warning, or the row count of a drift."""
        values, log_ratios = self.active.align(row)
        self.active.learn(values, row.y)
        self.fusion.learn(log_ratios, row.y)
        if row.kept == self.fusion.size:
            yield from self._check_drift(row)
        if self.active.rows % CHECK_EVERY == 0:
            yield from self._check_health()
        if self.candidate and row.serials == self.active.serials:
            yield from self._update_trial(self.candidate, row)

    def warnings(self) -> Iterator[SensorWarning]:
        """Yield the warnings that hold for the run as it stands."""
        if (y := self.monitor.recent.y) and is_serial(np.array(y)):
            yield SensorWarning(
                "serial_labels",
                "Labels come in long runs. A trial's bounds hold only if its blocks of rows are "
                "independent, so a useless sensor may have been kept. Pass on fewer rows, such as "
                "one from each run.",
            )
        for name in self.stuck:
            yield stuck_warning(self.search.offers[name], "during its warm-up")
        yield from map(self._dead_warning, self.dead)
        yield from map(self._drift_warning, self.drifts[-1:])

    def _check_drift(self, row: ActiveRow) -> Iterator[int | SensorWarning]:
        """Yield the row count and a warning if PEM has fallen."""
        level = self.monitor.add(row.id, row.y, row.score)
        if level is not None:
            self.drifts = [*self.drifts, self.buffer.rows][-_MOST_DRIFTS:]
            self._respond_to_fall(level)
            yield from (self.buffer.rows, self._drift_warning(self.buffer.rows))

    def _check_health(self) -> Iterator[Trial | SensorWarning]:
        """Warn of each sensor in use that has died. Once all are back, end the trial of a spare."""
        kept, before = self.kept, self.dead
        dead = self.active.find_dead(range(len(kept)), map(kept.index, before))
        self.dead = [kept[i] for i in dead]
        died = [name for name in self.dead if name not in before]
        if before and self.dead == died:  # The outage explains its fall in PEM, which is no drift.
            self.search.to_regain = None
            self.monitor.keep_baseline()
        if died:
            # A drift alert can come before the death that caused it is certain.
            if (trial := self.candidate) and trial.start in self.drifts[-1:]:
                self.search.replacing |= trial.rows < DEAD_ROWS + CHECK_EVERY
            self._respond_to_fall(self.monitor.level)
        elif self.candidate and self.search.replacing and not self.dead:
            yield self._conclude(self.candidate, "inconclusive")
        yield from map(self._dead_warning, died)

    def _respond_to_fall(self, level: float) -> None:
        """Pay for new trials until PEM is back at `level`, if the caller has allowed that."""
        if self.config.auto_reopen:
            no_other_cause = self.candidate is None or self.search.replacing
            self.reopen(level, replacing=bool(self.dead) and no_other_cause)

    def _update_trial(
        self, candidate: Candidate, row: ActiveRow
    ) -> Iterator[Trial | SensorWarning]:
        """Add a labelled row to the open trial, and end the trial if it has a verdict."""
        config, scored = self.config, not math.isnan(row.log_ratios[-1])
        candidate.rows += 1
        candidate.covered += scored or not np.isnan(row.values[self.active.layout.spans[-1]]).all()
        burnt_in = candidate.covered > config.warmup // _BURN_IN_DIVISOR
        if burnt_in and candidate.fusion.learn(row.log_ratios, row.y):
            candidate.baseline = candidate.fusion.without(-1)
        yield from self._diagnose(candidate)
        closed = row.pair and candidate.judge(row, row.pair)
        if closed and (verdict := candidate.verdict(config.min_gain, config.max_rows)):
            yield self._conclude(candidate, verdict)

    def _diagnose(self, candidate: Candidate) -> Iterator[SensorWarning]:
        """Yield a warning if the candidate is stuck, or if its trial has stalled."""
        sensor, config = self.active.sensors[-1], self.config
        if candidate.rows == max(config.warmup, _ROWS_TO_VARY):
            self.stuck = [name for name in self.stuck if name != sensor.name]
            if not self.active.varies(-1):
                self.stuck.append(sensor.name)
                yield stuck_warning(sensor, "during its warm-up")
        few_judged = candidate.judged < _STALLED_SHARE * config.max_rows
        if candidate.rows == config.warmup + config.max_rows and few_judged:
            yield SensorWarning(
                "few_positives",
                f"The trial of sensor {sensor.name!r} has run past max_rows, because one class is "
                "too rare to fill blocks of 10 rows of each. It waits for more. Check the labels "
                "and pos_label.",
            )

    def _conclude(self, candidate: Candidate, verdict: str) -> Trial:
        """Record the verdict, keep or drop the candidate, and start the next trial."""
        name, config = self.active.layout.names[-1], self.config
        trial = self.search.conclude(
            name, verdict, candidate, self.buffer.rows, config.rule, healthy=not self.dead
        )
        self.candidate = None
        if trial.kept:
            self.fusion = candidate.fusion
            self.active.end_trial()
            for replaced in [other for other in self.dead if other not in self.search.required]:
                self.retire(replaced)
            self.monitor = DriftMonitor(self.monitor.template, candidate.recent, candidate.with_it)
        else:
            self.active.switch_off(-1)
        if not trial.stop:
            self.try_next()
        return trial

    def _dead_warning(self, name: str) -> SensorWarning:
        spares = "Call reopen() to pay for trying spares."
        if self.config.auto_reopen:
            spares = "Spares are tried until it recovers, as far as the rule allows."
        return dead_warning(
            name,
            f"{spares} It is read until one of them is kept, or for good if it is required: call "
            f"retire({name!r}) to switch it off now.",
        )

    def _drift_warning(self, row: int) -> SensorWarning:
        advice = "Check them, or call reopen() to pay for trying the other sensors again."
        if self.config.auto_reopen:
            advice = "Sensors that are off will be tried again, as far as the rule allows."
        fall = f"By row {row:,} the PEM of the sensors in use fell."
        return SensorWarning("drift", f"{fall} {advice}")
