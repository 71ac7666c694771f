"""The state of an `AdaptiveController`, and how each row updates it."""

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from sensoradd._data import is_serial
from sensoradd._utils import Floats, SensorWarning, listing, rarer_count
from sensoradd.fusion._window import WindowFuser
from sensoradd.live._adaptive.budget import ReadingBudget
from sensoradd.live._adaptive.experts import KEPT_ROWS, BlendedRow, WindowLearner
from sensoradd.live._adaptive.installed import ColumnLayout, HealthMonitor
from sensoradd.live._adaptive.stepwise import Choice, Constraints, choose
from sensoradd.live._buffer import Unnamed
from sensoradd.live._evidence import DriftMonitor
from sensoradd.live._loop import StreamState

_FAST_EVERY, _SLOW_EVERY, _CHOOSE_EVERY = 25, 50, 100
"""Labels between updates of the fast expert and the blend, the slow experts, and the set."""

_REVIEW_EVERY = 4
"""One choice in so many also tests the sensors that would stay, which takes time."""

_FIRST_ROWS, _FIRST_SPEED = 40, 25
"""For the first labels, updates come this many times as often, so that a model exists soon."""

EARLY_ROWS, _EARLY_SPEED = 200, 5
"""Up to this many labels, they still come this many times as often, as each label adds much."""

_SETTLING_ROWS = 1_000
"""This many labels after the start or a drift, slow fits and selection come half as often. Unless
the blend relies on the forest, slow fits then come only with selection."""

_LAG = 200
"""Where labels come in runs, a row is scored by a model that is at least so many labels old."""

_STRICT_AFTER_ROWS, _LEAST_LAGGED_PEM = 1_000, 0.2
"""If lagged scores have a lower PEM than this after so many labels, selection turns strict."""

_ENOUGH_OF_A_CLASS = 50
"""Audits grow rarer only while the window holds so many of each class."""

_ROWS_SINCE_DRIFT = 200
"""When a fall in PEM is detected, about this many rows have come since its cause."""

_MOST_SPELLS = 1_000
"""Finished spells that are remembered, so that memory is bounded."""

_STRAYS = 10
"""So many labels on the wrong rows spoil the window. Fewer may follow a prediction out of turn."""

_ASTRAY = (
    "Labels come without an id, and their readings match no waiting row, so it is unknown which "
    "prediction each belongs to. The last label is therefore not used, and usage.pem is NaN. Pass "
    "the same id to both calls, or leave out any scaler, as none is needed."
)


@dataclass(eq=False)
class Spell:
    """A stretch of rows in which a sensor was in use, with why it ended and who joined then."""

    sensor: int
    start: int
    end: int | None = None
    reason: str | None = None
    successors: tuple[int, ...] = ()


@dataclass(frozen=True)
class Lagged:
    """An earlier set of sensors, and its model if it had any."""

    kept: tuple[int, ...]
    fuser: WindowFuser | None

    def score(self, cells: Floats) -> float:
        """Return the log-likelihood ratio of those sensors' cells, or NaN if there is none."""
        if self.fuser is None or np.isnan(cells).all():
            return math.nan
        return self.fuser.log_ratio(self.fuser.experts(cells))


@dataclass(eq=False)
class RecentCall:
    """The `fingerprint` and `id` of the row that was predicted last, for calls that give no id.

    `looked` is whether the caller has looked at `wanted` since, and `repeated` is the number of the
    last row to be predicted again after a look. `strays` are the numbers of the latest rows that
    got a label with clearly other readings than their own.
    """

    fingerprint: str = ""
    id: Hashable = None
    looked: bool = False
    repeated: int = -1
    strays: tuple[int, ...] = ()


@dataclass(eq=False)
class AdaptiveState(StreamState):
    """The state of an adaptive run. Sensors are identified by their positions.

    The set, and so `wanted`, changes only when a row is counted. A label that comes between the
    caller's readings and their prediction cannot then change what the row should have held.

    Attributes
    ----------
    last_label
        Whether predictions may use the last label.
    kept, steady, wanted
        The sensors in use, those of them that every row pays for, and those to read next.
    due
        Whether the set is to be chosen again at the next row.
    last, last_number
        The label of the latest row that has one, or -1, and that row's number.
    lagged
        Where labels come in runs, the set and its model as they stood at the last two marks of
        200 labels. The older one gives a row's score, because a model that has just learned the
        run can echo it through any sensor that changes slowly. Predictions use the newest model.
    """

    last_label: bool
    layout: ColumnLayout
    budget: ReadingBudget
    watch: HealthMonitor
    learner: WindowLearner
    kept: tuple[int, ...] = ()
    steady: tuple[int, ...] = ()
    wanted: tuple[int, ...] = ()
    due: bool = False
    last: Literal[-1, 0, 1] = -1
    last_number: int = 0
    spells: list[Spell] = field(default_factory=list)
    lagged: list[Lagged] = field(default_factory=list)
    recent: RecentCall = field(default_factory=RecentCall)

    @property
    def is_astray(self) -> bool:
        """Whether labels have lately gone to later rows than their own, and so seem too prompt."""
        return sum(row > self.buffer.rows - KEPT_ROWS for row in self.recent.strays) >= _STRAYS

    def score(self, x: Mapping[Any, Any], id: Any, remember: bool) -> BlendedRow:
        """Read the wanted cells of a row, and score it. Unless `remember`, nothing changes."""
        layout, learner, held = self.layout, self.learner, self.buffer.pending.get(id)
        sensors = held.serials if held else self.wanted
        name = self.buffer.rows if id is None or isinstance(id, Unnamed) else id
        values = layout.plan(sensors).read(x, name, remember, learner.window.values)
        score, forecasts = learner.forecast(layout.cells(values, sensors, self.kept), self.last)
        if self.lagged:
            score = self.lagged[0].score(layout.cells(values, sensors, self.lagged[0].kept))
        return BlendedRow(sensors, values, score, self.last, forecasts)

    def probability(self, row: BlendedRow) -> float:
        return row.forecasts[-1]

    def enter(self, row: BlendedRow, id: Hashable) -> list[SensorWarning]:
        """Count and pay for a row, and plan the next. Return any warnings about its sensors."""
        if not self.buffer.enter(row, id):
            return []
        self.budget.charge(row.serials)
        dead, warnings = self.watch.dead, self.watch.add(row, self.kept)
        if dead != self.watch.dead:
            self.budget.reset_interval()
            self.due = True
        if self.due:
            self._choose()
        self.wanted = self.budget.plan(self.kept, self.steady)
        return warnings

    def reread(self, x: Mapping[Any, Any], id: Hashable) -> list[SensorWarning]:
        """Give a held row the readings that came with a label. Warn if labels are going astray."""
        row, again = self.buffer.pending[id], self.score(x, id, True)
        self.buffer.enter(again, id)
        if self.watch.differ(row, again):
            self.recent.strays = (*self.recent.strays, row.number)[-_STRAYS:]
        return [SensorWarning("unknown_id", _ASTRAY)] if self.is_astray else []

    def label(self, row: BlendedRow, y: bool) -> None:
        """Queue a labelled row. If it is the latest such row, its label is used at once."""
        self.buffer.label(row, y)
        if row.number >= self.last_number:
            self.last, self.last_number = 1 if y else 0, row.number

    def learn(self, row: BlendedRow) -> tuple[()]:
        """Learn a labelled row, and refit whatever is due. This causes no events."""
        learner = self.learner
        learner.add(row)
        rows = learner.window.rows
        if not math.isnan(row.score) and self.monitor.add(row.id, row.y, row.score) is not None:
            learner.drift_at = max(rows - _ROWS_SINCE_DRIFT, 0)
            self.budget.reset_interval()
        if rows % _LAG == 0:
            self._update_lagged()
        self._refit_if_due()
        return ()

    def warnings(self) -> Iterator[SensorWarning]:
        """Yield the warnings that hold for the run as it stands."""
        layout, budget = self.layout, self.budget
        for sensor in layout.sensors:
            if sensor.full:
                yield SensorWarning(
                    "unseen_categories",
                    f"Sensor {sensor.name!r} has reached the limit on categories in "
                    f"{listing(sensor.full)}, so each new one counts as a gap. If they are ids, "
                    "leave the column out.",
                )
        if len(y := self.learner.labels) and is_serial(y):
            yield SensorWarning(
                "serial_labels",
                "Labels come in long runs. The last label then predicts much by itself, and any "
                "sensor that changes slowly can echo it. Compare usage.pem with "
                "usage.last_label_pem to see what the readings buy.",
            )
        if names := [name for i, name in enumerate(layout.names) if i not in budget.affordable]:
            yield SensorWarning(
                "unaffordable",
                f"Sensor {listing(names)} costs more than a row's whole budget, so it is never "
                "read, and what it would add is unknown. To have all sensors considered, raise "
                f"budget to {budget.least_cap(max(budget.costs))}.",
            )
        if self.is_astray:
            yield SensorWarning("unknown_id", _ASTRAY)
        yield from map(self.watch.dead_warning, self.watch.dead)
        yield from self.watch.stuck_warnings()

    def _update_lagged(self) -> None:
        """Keep the current model for later scoring, if labels come in runs."""
        y, now = self.learner.labels, Lagged(self.kept, self.learner.fuser)
        runs = not rarer_count(y) or is_serial(y)
        self.lagged = [*(self.lagged[-1:] or [Lagged((), None)]), now] if runs else []
        if runs and len(y) == _LAG:  # The scores so far may only echo the labels.
            self.monitor = DriftMonitor(self.monitor.template)

    def _refit_if_due(self) -> None:
        """Refit the experts on their schedule, and note when the set is to be chosen again."""
        learner, rows = self.learner, self.learner.window.rows
        speed = _FIRST_SPEED if rows < _FIRST_ROWS else _EARLY_SPEED if rows < EARLY_ROWS else 1
        if (clock := rows * speed) % _FAST_EVERY:
            return
        learner.reblend(self.last_label and not self.is_astray)
        slower = 2 if rows - learner.drift_at > _SETTLING_ROWS else 1
        choosing = clock % (slower * _CHOOSE_EVERY) == 0
        # Choosing the set refits everything, but it waits for the next row, which may be late.
        if (self.due or not choosing) and not learner.lacks_a_class:
            slow_too = clock % (slower * _SLOW_EVERY) == 0 and (slower == 1 or learner.needs_trees)
            learner.refit(self.layout.plan(self.kept), slow_too)
        self.due |= choosing

    def _choose(self) -> None:
        """Choose the set afresh on the latest audits, and model it."""
        self.due, layout, learner, budget = False, self.layout, self.learner, self.budget
        audits, old = learner.sample(budget.affordable), layout.plan(self.kept)
        # With too little to learn from, the set and its model wait for the missing class.
        if audits is None or (learner.lacks_a_class and not old.mask[self.watch.dead].any()):
            budget.adjust_interval(stable=False)
            return
        unusable = self.watch.unusable(self.kept)
        lagging = bool(self.lagged) and learner.window.rows >= _STRICT_AFTER_ROWS
        strict = lagging and self.monitor.recent.pem < _LEAST_LAGGED_PEM
        constraints = Constraints(budget, old.mask, unusable, strict)
        review = learner.window.rows // _CHOOSE_EVERY % _REVIEW_EVERY == 0
        choice = choose(audits, constraints, learner.sample, review)
        picks, kept = choice.sensors, tuple(sorted(choice.sensors))
        enough = rarer_count(audits.y) >= _ENOUGH_OF_A_CLASS
        if kept == self.kept or not enough:
            budget.adjust_interval(stable=enough and learner.window.rows >= EARLY_ROWS)
        part_time = next((i for n, i in enumerate(picks, 1) if not budget.fits(picks[:n])), None)
        learner.remodel(layout.plan(kept), choice.columns, part_time)
        self._record(choice)
        self.kept, self.steady = kept, tuple(i for i in kept if i != part_time)

    def _record(self, choice: Choice) -> None:
        """End the spells of the sensors that leave, and begin those of the sensors that join."""
        now, joined = self.buffer.rows, tuple(i for i in choice.sensors if i not in self.kept)
        for spell in self.spells:
            if spell.end is None and spell.sensor not in choice.sensors:
                spell.end, spell.successors = now, joined
                spell.reason = choice.reasons[spell.sensor]
        finished = sorted((s for s in self.spells if s.end is not None), key=lambda s: s.end or 0)
        for spell in finished[:-_MOST_SPELLS]:
            self.spells.remove(spell)
        self.spells += [Spell(i, now) for i in joined]
