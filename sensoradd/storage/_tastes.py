"""Buys the tastes of `Controller.suggest` within the budget, and keeps their record."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from sensoradd._data import Readings
from sensoradd._search import Acquisition, tasting
from sensoradd._utils import Bools, Ints
from sensoradd.rules import NEGLIGIBLE_GAIN
from sensoradd.sensor import Sensor
from sensoradd.storage._entries import Tasting, find_rows, storable
from sensoradd.storage._purchases import get_rows
from sensoradd.storage._study import Study


def affordable(study: Study, state: Acquisition, sensors: Iterable[Sensor]) -> list[Sensor]:
    """Return the on-demand sensors that the rule would not refuse, after all that was spent."""
    spent, failures = study.overheads()
    totals = ((s, spent + study.quote(s) - study.stocks[s.name].paid) for s in sensors)
    return [
        sensor for sensor, total in totals if not (study.halted or state.refusal(total, failures))
    ]


def suggestion(study: Study, state: Acquisition, sensors: Sequence[Sensor]) -> Sensor | None:
    """Return the sensor to buy next. After a stop it must clearly help.

    Nothing is tasted unless there is a choice.
    """
    run, stopped = state.run, state.reason not in (None, "exhausted")
    if required := [sensor for sensor in sensors if sensor.required]:
        return required[0]
    room = run.trace.ceiling - max(run.trace.scores, default=run.trace.chance)
    if stopped and (state.reason == "target" or room < NEGLIGIBLE_GAIN * run.trace.span):
        return None
    if len(sensors) == 1 and not stopped:
        return sensors[0]
    offer, labels, places = {sensor.name: sensor for sensor in sensors}, study.labels, state.places

    def taste(names: Sequence[str], rows: Ints) -> dict[str, Readings]:
        """Read some of the run's rows from each sensor, while any one could still be bought."""
        wanted, ids = np.isin(np.arange(len(labels.y)), places[rows]), labels.ids[places[rows]]
        known, tasted = study.tastes.setdefault(places[rows].tobytes(), {}), {}
        (spent, failures), reserve = study.overheads(), 0.0
        for name in names:
            price, stock = study.quote(offer[name], wanted), study.stocks[name]
            extra, rest = price - stock.paid, max(reserve, study.quote(offer[name]) - price)
            if state.refusal(spent + extra + rest, failures):
                continue
            spent, reserve = spent + extra, rest
            if name not in known:
                get_rows(study.journal, offer[name], labels, wanted)
                if not stock.lots:
                    continue
                readings, _, found = stock.find(ids)
                known[name] = readings.align(found).recoded(None)
            tasted[name] = known[name]
        return tasted

    ids, luck = storable(labels.ids), tasting.luck_of(run, len(labels.y))[places]
    opened, spared = (_marked(study, what)[places] for what in ("opened", "spared"))
    aside = tasting.set_aside(run, opened, spared, luck)
    new = ids[places[~aside & ~opened]], ids[places[aside & ~spared]]
    if any(map(len, new)):  # Before any taste, so that no crash can hide which rows were open.
        study.journal.record(Tasting(*new, {}))
    prices = {s.name: s.cost + (s.row_cost or 0) * len(ids) for s in sensors}
    rows = tasting.CaseControl(run, ~aside, luck, fresh=stopped)
    findings = tasting.successive_halving(run, rows, prices, taste)
    best = next(iter(findings), None)
    best = None if best is None or (stopped and not findings[best].clear) else best
    for key in list(study.tastes)[: -len(tasting.RUNGS) * 2]:  # Those rows will not come again.
        del study.tastes[key]
    stored = {name: tuple(found) for name, found in findings.items()}
    study.journal.record(Tasting(ids[:0], ids[:0], stored, best))
    return None if best is None else offer[best]


def with_tastes(study: Study, state: Acquisition) -> Acquisition:
    """Return the state with what the tastes have cost and found, and the rows that they spoilt."""
    labels, tastings = study.labels, study.journal.tastings
    findings = {n: tasting.Finding(*f) for each in tastings for n, f in each.findings.items()}
    state = replace(state, overhead=study.overhead(), findings=findings)
    if not any(each.suggested in study.acquired for each in tastings):
        return state
    opened = _marked(study, "opened")
    if labels.groups is not None and labels.periods is None:
        opened = np.isin(labels.groups, labels.groups[opened])
    return replace(state, tasted=opened)


def _marked(study: Study, what: str) -> Bools:
    """Mark the labelled rows that have been "opened" or "spared"."""
    ids, parts = storable(study.labels.ids), (getattr(t, what) for t in study.journal.tastings)
    found = [find_rows(part, ids) >= 0 for part in parts if len(part)]
    return np.any([np.zeros(len(ids), dtype=bool), *found], axis=0)
