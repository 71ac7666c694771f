"""A controller's labels, sensors and spending: all that its state is worked out from."""

import copy
import math
import operator
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._data import (
    LabelledRows,
    Labels,
    LabelStream,
    Readings,
    identical,
    typed_frame,
)
from sensoradd._search import Acquisition, Config, Source
from sensoradd._search.source import check_readings
from sensoradd._utils import Bools, SensorWarning, count, emit, listing, plain
from sensoradd.rules import Budget, default, parts_of, refusal
from sensoradd.sensor import Prices, Sensor
from sensoradd.storage._corrections import check_unchanged, with_paid_rows
from sensoradd.storage._entries import (
    Extension,
    as_stored,
    find_rows,
    starts_with,
    storable,
    terms_of,
)
from sensoradd.storage._journal import Journal
from sensoradd.storage._purchases import get, get_rows
from sensoradd.trace import Trace

_MOST_CORRECTED = 0.2
"""Labels are corrections if at most this share as many differ as would if they were shuffled."""

_OPTIONS = {"candidates": None, "measure": None, "seed": 0}
"""The options of a controller that a journal stores if they are plain data, and their defaults."""


class Study:
    """The `stream` of labels, the sensors `acquired` and `offered`, and the `journal` of it all.

    It writes to the journal only what `Controller.resume` would not find there already. While the
    acquired sensors lack new rows that the rule will not pay for, `halted` has its reason. No other
    sensor is bought then, since it could not be compared with them on those rows.
    """

    def __init__(self, stream: LabelStream, journal: Journal, parts: Mapping[str, Any]) -> None:
        self.stream, self.journal, self.stocks = stream, journal, journal.stocks
        self.acquired: dict[str, Sensor] = {}
        self.offered: dict[str, Sensor] = {}
        self.tastes: dict[bytes, dict[str, Readings]] = {}  # By their rows. They are used often.
        # What an earlier run bought counts once this one meets it. A failed purchase always does.
        self.counted = {name for name, stock in self.stocks.items() if not stock.lots}
        options = {name: None if callable(parts[name]) else plain(parts[name]) for name in _OPTIONS}
        if options != journal.notes.get("options", _OPTIONS):
            journal.deferred.append({"options": options})
        if (budgets := _budgets(parts["rule"])) != journal.notes.get("budgets", []):
            journal.deferred.append({"budgets": budgets})
        self._corrections = _store_labels(journal, stream.first) if journal.path else []
        self.halted: str | None = None
        self._shortfall: list[SensorWarning] = []
        self._most_rows = 0  # Of an earlier run whose first rows are those of a resumed one.

    @property
    def labels(self) -> Labels:
        """All the labelled rows."""
        return self.stream.labels

    def fork(self) -> "Study":
        """Return a study that goes its own way. Readings, functions and any file are shared."""
        shared: list[Any] = [lot for stock in self.stocks.values() for lot in stock.lots]
        shared += [*self.acquired.values(), *[self.journal, self.stocks] * bool(self.journal.path)]
        return copy.deepcopy(self, {id(part): part for part in shared})

    def resume(self, sensors: Iterable[Sensor]) -> None:
        """Take up the journal's steps and offer. The `sensors` bring what is code."""
        known = {name: Sensor(name, None, **terms) for name, terms in self.journal.offer.items()}
        known |= {sensor.name: sensor for sensor in sensors}
        for name in self.journal.steps:
            check_unchanged(known[name], self.stocks[name], self.labels)
        self.acquired = {name: _without_readings(known[name]) for name in self.journal.steps}
        self.offer(known.values())
        self.counted |= set(self.stocks)
        ids = storable(self.labels.ids)
        runs = (LabelledRows.joined(parts.values()).ids for parts in self.journal.labels)
        self._most_rows = max((len(run) for run in runs if starts_with(run, ids)), default=0)
        if any(notes.get("budgets") for notes in self.journal.deferred if isinstance(notes, dict)):
            self.journal.record({})  # A new limit must hold even if nothing is bought today.

    def offer(self, sensors: Iterable[Sensor], **notes: Any) -> None:
        """Note that sensors are on offer, unless their prices disagree with each other's."""
        new, changed = {}, {}
        for sensor in (self.acquired.get(sensor.name, sensor) for sensor in sensors):
            name, terms = sensor.name, terms_of(sensor)
            if name not in self.offered or terms != terms_of(self.offered[name]):
                new[name] = replace(sensor, data=None, model=None)
                if terms != self.journal.offer.get(name):
                    changed[name] = terms
        Prices((self.offered | new).values())
        self.note(offer=changed or None, **notes)
        self.offered |= new

    def note(self, **notes: Any) -> None:
        """Store those of the `notes` that are news."""
        if news := {key: v for key, v in notes.items() if v != self.journal.notes.get(key)}:
            self.journal.record(news)

    def note_step(self, sensor: Sensor) -> None:
        """Note that a sensor is acquired. A step in the stored order is no news."""
        name, steps = sensor.name, self.journal.steps
        previous = next(reversed(self.acquired), name)
        known = name in steps and steps.index(previous) <= steps.index(name)
        self.offer([sensor], step=None if known else name)
        self.acquired[name] = _without_readings(sensor)

    def extend(self, extension: Extension) -> None:
        """Store more rows, and take them in."""
        self.journal.record(extension)
        self.stream.append(extension.rows)
        self.tastes.clear()

    @contextmanager
    def readings_of(self, sensor: Sensor, config: Config) -> Iterator[Source]:
        """Get a sensor's readings, paying only once. If the block fails, its error holds them."""
        name, journal, labels = sensor.name, self.journal, self.labels
        journal.flush()
        if callable(sensor.data):
            self.counted.add(name)
            get(journal, sensor, labels)
        else:
            lot = journal.whole_lot(name, *check_readings(sensor, sensor.data, labels), labels.ids)
            lot = with_paid_rows(name, lot, self.stocks[name], labels)
            if self.stocks[name].began_with(lot):
                self.stocks[name].lots[0] = lot  # It may know more of its types.
            else:
                journal.record(lot, name)
        source = self._source(sensor, config)
        try:
            yield source
        except BaseException as error:
            if callable(sensor.data):
                vars(error)["readings"] = typed_frame(source.readings).set_axis(labels.ids)
            elif not (journal.path or self.stocks[name].calls):
                del self.stocks[name]  # They cost nothing, and are not stored.
            raise

    def replay(self, start: Acquisition) -> Acquisition:
        """Buy the acquired sensors' new rows, judge each step again, and see if the stop stands."""
        config, notes = start.run.config, self.journal.notes
        self._top_up(config)
        reason, sensors = self.halted, self.acquired.values()
        state = reduce(Acquisition.step, (self._source(s, config) for s in sensors), start)
        if (refused := notes.get("refused")) in self.offered.keys() - self.acquired:
            reason = reason or self.refusal(state, self.offered[refused])
        # More rows may undo a plateau, but they bring no more sensors.
        stands = notes.get("ended") == "exhausted" or notes.get("rows") == self.stream.length
        ended = notes["ended"] if stands and list(self.acquired) == self.journal.steps else None
        return replace(state, run=replace(state.run, reason=reason or state.reason or ended))

    def quote(self, sensor: Sensor, rows: Bools | None = None) -> float:
        """Return what a sensor will have cost in all, once it has the marked `rows`, or all."""
        return self._cost(sensor) + self._due(sensor, rows)

    def refusal(self, state: Acquisition, sensor: Sensor) -> str | None:
        """Return the rule's reason not to buy a sensor, given all that has been spent."""
        tastes, failures = self.overheads(besides=sensor.name)
        return self.halted or state.refusal(self.quote(sensor) + tastes, failures)

    def check_functions(self) -> None:
        """Raise if there are new rows for which none of the acquired sensors can be asked."""
        if all(sensor.data is None for sensor in self.acquired.values()):
            for warning in self._lost_functions():
                raise ValueError(f"{warning.message} Until then, no other is read on demand.")

    def overheads(self, besides: str | None = None) -> tuple[float, list[float]]:
        """Return what untried sensors have cost by the row, and what each failed purchase cost."""
        names = self.counted.difference(self.acquired, [besides])
        stocks = [stock for name in names if (stock := self.stocks[name]).calls]
        by_row = math.fsum(stock.paid for stock in stocks if stock.is_on_demand)
        return by_row, [stock.paid for stock in stocks if not stock.is_on_demand]

    def overhead(self) -> float:
        """Return what has been paid for sensors that are not acquired."""
        tastes, failures = self.overheads()
        return math.fsum([tastes, *failures])

    def warnings(self) -> Iterator[SensorWarning]:
        """Warn of corrected labels, of new rows that stay unread, and of unused purchases."""
        yield from (*self._corrections, *self._shortfall, *self._lost_functions())
        used = set(self.acquired).union(*(tasting.findings for tasting in self.journal.tastings))
        held = (name for name, stock in self.stocks.items() if stock.lots or stock.rejected)
        if unused := [name for name in held if name not in used]:
            yield SensorWarning(
                "unused_readings",
                f"This result leaves out readings that you already have, of {listing(unused)}. "
                "Step those sensors too, to use them.",
            )
        if self.stream.length < self._most_rows:
            yield SensorWarning(
                "unused_readings",
                f"An earlier run had {self._most_rows:,} labelled rows, and the journal's latest "
                "had fewer. To use them all again, pass their labels to Controller.resume.",
            )

    def _lost_functions(self) -> Iterator[SensorWarning]:
        """Warn of on-demand sensors that lack rows, and whose functions `resume` did not get."""
        lost = (n for n, s in self.acquired.items() if s.row_cost is not None and s.data is None)
        if names := [name for name in lost if self.stocks[name].lacks(self.labels).any()]:
            yield SensorWarning(
                "partly_measured",
                f"The new rows cannot be read from {listing(names)}, since a journal holds no "
                "functions. Pass those sensors to Controller.resume, or their readings to extend.",
            )

    def _cost(self, sensor: Sensor) -> float:
        """Return what a sensor has cost: the prices paid, or more if it is not read on demand."""
        stock = self.stocks[sensor.name]
        if sensor.row_cost is not None and stock.is_on_demand:
            return stock.paid
        return max(sensor.cost + stock.paid_by_row, stock.paid)

    def _due(self, sensor: Sensor, rows: Bools | None = None) -> float:
        """Return the price of the marked `rows`, or of all, that a sensor has yet to read."""
        if sensor.row_cost is None:
            return 0.0
        return sensor.row_cost * np.count_nonzero(self.stocks[sensor.name].lacks(self.labels, rows))

    def _top_up(self, config: Config) -> None:
        """Ask the acquired sensors for their new rows, or halt if the rule will not pay for them.

        It is all or none, since rows that only some of them have would compare nothing.
        """
        sensors = [sensor for sensor in self.acquired.values() if sensor.data is not None]
        paid = Trace(costs=[*map(self._cost, self.acquired.values()), self.overhead()])
        due = math.fsum(map(self._due, sensors))
        self.halted, self._shortfall = None, []
        for limit in parts_of(config.rule):
            if due and (reason := refusal(limit, paid, due)):
                message = (
                    f"{limit!r} does not cover the new rows of the acquired sensors, which cost "
                    f"{due:,.10g}. So none was read, and no other sensor will be bought. Call "
                    f"Controller.resume with a budget of at least {paid.spent + due:,.10g}, or "
                    "pass those rows' readings to extend."
                )
                self.halted, self._shortfall = reason, [SensorWarning("partly_measured", message)]
                return
        for sensor in sensors:
            get_rows(self.journal, sensor, self.labels)

    def _source(self, sensor: Sensor, config: Config) -> Source:
        """Return a sensor's readings on the labelled rows, at all that they have cost."""
        stock, labels = self.stocks[sensor.name], self.labels
        source = Source.of(sensor, config.learner_for(sensor), labels, *stock.find(labels.ids))
        return replace(source, cost=self._cost(sensor))


def stored_arguments(journal: Journal) -> dict[str, Any]:
    """Return the arguments of `Controller` that a journal holds. Of a rule, it has the budgets."""
    rows = LabelledRows.joined(journal.labels[-1].values())
    budgets = (Budget(**limits) for limits in journal.notes.get("budgets", []))
    rule = reduce(operator.or_, budgets, default())
    return rows.arguments() | journal.notes.get("options", {}) | {"rule": rule}


def _budgets(rule: Any) -> list[dict[str, Any]]:
    """Return the limits of each budget in a rule, as plain numbers."""
    budgets = (part for part in parts_of(rule) if isinstance(part, Budget))
    return [{"cost": b.cost and float(b.cost), "sensors": plain(b.sensors)} for b in budgets]


def _without_readings(sensor: Sensor) -> Sensor:
    """Return a sensor that holds no data, but keeps its function if it is read on demand."""
    return replace(sensor, data=None) if sensor.row_cost is None else sensor


def _store_labels(journal: Journal, rows: LabelledRows) -> list[SensorWarning]:
    """Check a controller's labels against the stored ones, store them, and report changes."""
    rows, sets = as_stored(rows), [LabelledRows.joined(s.values()) for s in journal.labels]
    if sets and _same(rows, sets[-1]):
        return []
    had = any(_same(rows, old) for old in [*sets, *(parts[0] for parts in journal.labels)])
    corrections = _corrections(f"The journal {journal.path}", rows, sets, had) if sets else []
    emit(corrections)
    (journal.deferred.append if had and not corrections else journal.record)(rows)
    return corrections


def _corrections(
    owner: str, rows: LabelledRows, sets: list[LabelledRows], had: bool
) -> list[SensorWarning]:
    """Report the labels that differ from their latest in the `sets`, unless they are too many.

    Rows that the journal has `had` before need not fit the later sets.
    """

    def refusal(fault: str) -> ValueError:
        return ValueError(
            f"{owner} belongs to other labels: {fault}. A few may be corrected, if y is a Series "
            "with lasting ids. Check y and pos_label, or start a new journal; "
            "storage.read_journal(path) gives this one's readings to pass to it."
        )

    y, ids = rows.comparable, rows.ids
    known, differ = np.zeros((2, len(y)), dtype=bool)
    for old in reversed(sets):
        if not had and (fault := _mismatch(rows, old)):
            raise refusal(fault)
        places = find_rows(old.ids, ids)
        new = (places >= 0) & ~known
        differ[new], known[new] = old.comparable[places[new]] != y[new], True
    if not known.any():
        raise refusal("its rows have other ids, none of which is in y")
    if not differ.any():
        return []
    shares = pd.Series(y[known]).value_counts(normalize=True).to_numpy()
    # Row numbers shift when a row is dropped, so they name the same rows only if none was.
    numbered = ids.equals(pd.RangeIndex(len(y))) and len(y) < len(sets[-1].y)
    few = differ.sum() <= _MOST_CORRECTED * (1 - shares @ shares) * known.sum()
    if rows.index is None or numbered or not few:
        raise refusal(f"{differ.sum():,} of its {known.sum():,} labels differ")
    message = (
        f"y corrects {count(int(differ.sum()), 'label')} of the journal's, in the rows "
        f"{listing(ids[differ])}. The corrected labels are used, and stored."
    )
    return [SensorWarning("corrected_labels", message)]


def _same(rows: LabelledRows, other: LabelledRows) -> bool:
    """Tell whether a controller would make the same of two sets of rows."""
    columns = "y", "groups", "weights", "task", "classes"
    equal = (np.array_equal(getattr(rows, what), getattr(other, what)) for what in columns)
    return all(equal) and identical(rows.ids, other.ids) and rows.timing == other.timing


def _mismatch(rows: LabelledRows, old: LabelledRows) -> str | None:
    """Say why `rows` cannot be matched to `old` ones, if they cannot."""
    ids, indexed = rows.ids, rows.index is not None
    if not indexed and len(ids) < len(old.y):
        return f"it has {len(old.y):,} rows, and y has {len(ids):,} and no index to say which"
    in_order = starts_with(ids, old.ids) or starts_with(old.ids, ids)
    if not in_order and not (indexed and old.ids.is_unique and ids.is_unique):
        return "its rows have other ids, or another order, and y needs unique ids to match them"
    return None
