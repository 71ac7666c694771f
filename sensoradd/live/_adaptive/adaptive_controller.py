"""Keep choosing which sensors to read on a running stream, within a budget."""

from collections.abc import Hashable, Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._archive import PathLike
from sensoradd._deploy import Predictor
from sensoradd._utils import emit, rarer_count, synchronized
from sensoradd._utils.checks import check_flag, check_number
from sensoradd.live import _files
from sensoradd.live._adaptive.adaptive_state import EARLY_ROWS, AdaptiveState, Spell
from sensoradd.live._adaptive.budget import ReadingBudget
from sensoradd.live._adaptive.experts import KEPT_ROWS, BlendedRow, WindowLearner
from sensoradd.live._adaptive.installed import WATCHED_ROWS, ColumnLayout, HealthMonitor, Window
from sensoradd.live._buffer import LabelBuffer, Unnamed
from sensoradd.live._evidence import DriftMonitor
from sensoradd.live._loop import StreamController
from sensoradd.measures import pem
from sensoradd.models._learner import Abstainer
from sensoradd.result import Result, Usage

_MOST_COLUMNS = 5_000
"""Columns in all sensors together. The window of so many takes 140 MB, as does a saved run."""

_FEWEST_FOR_NONE = 100
"""An empty set means no signal once the window holds so many rows of each class."""


class AdaptiveController(StreamController[AdaptiveState]):
    """A river classifier that keeps choosing which installed sensors are worth their readings.

    For each row, read the sensors in `wanted`, call `predict_proba_one`, and call `learn_one` when
    the label comes. Now and then a row is an audit, for which every sensor is wanted. The audits
    decide which sensors the other rows read.

    A row is paid for when it is predicted. Its label is matched to it by the `id` of both calls, or
    else by its readings, or else by coming straight after it. To predict rows that cost nothing,
    use `result().model`. Calls from several threads take turns.

    Parameters
    ----------
    sensors
        Maps each sensor's name to its columns. Their order does not matter.
    budget
        What may be spent, as a share of the cost of reading every sensor on every row. The total
        spent so far never exceeds it, at any row.
    costs
        Maps names to the cost of one reading. The default is 1.
    last_label
        Whether predictions may also use the latest label that has come.
    pos_label
        The positive label. Needed unless the labels are booleans, 0/1 or -1/1.
    max_pending
        How many rows may await their labels, up to a million. Past it the oldest expires.

    Examples
    --------
    >>> import random
    >>> rng = random.Random(0)
    >>> controller = AdaptiveController({name: [name] for name in "abcdef"})
    >>> for _ in range(2000):
    ...     y = rng.random() < 0.3
    ...     x = {name: rng.gauss(2 * y * (name == "c"), 1) for name in controller.wanted}
    ...     controller.learn_one(x, y)
    >>> result = controller.result()
    >>> result.sensors, result.usage.share <= 0.5
    (('c',), True)
    """

    def __init__(
        self,
        sensors: Mapping[str, Any],
        *,
        budget: float = 0.5,
        costs: Mapping[str, float] | None = None,
        last_label: bool = True,
        pos_label: Any = None,
        max_pending: int = 10_000,
    ) -> None:
        check_number("budget, a share of the cost of reading everything,", budget, 0, 1)
        check_flag("last_label", last_label)
        offers = self._set_up(sensors, costs, pos_label, max_pending).values()
        width = sum(len(offer.keys) for offer in offers)
        check_number("The number of columns in all sensors", width, 1, _MOST_COLUMNS)
        account = ReadingBudget(float(budget), [offer.cost for offer in offers])
        if not account.affordable:
            cheapest = min(offers, key=lambda offer: offer.cost)
            raise ValueError(
                f"budget={budget} pays for no sensor, not even the cheapest, {cheapest.name!r}. "
                f"Raise it to at least {account.least_cap(cheapest.cost)}."
            )

        self.budget, self.last_label = budget, last_label
        layout = ColumnLayout(offers)
        self._state = AdaptiveState(
            bool(last_label),
            layout,
            account,
            HealthMonitor(Window.empty(WATCHED_ROWS, layout)),
            WindowLearner(Window.empty(KEPT_ROWS, layout)),
            wanted=account.plan((), ()),
            buffer=LabelBuffer(max_pending),
            monitor=DriftMonitor(),
            pos_label=pos_label,
        )
        emit(self._state.warnings())

    @property
    @synchronized
    def wanted(self) -> tuple[str, ...]:
        """The sensors to read for the next row. It changes only when a row is counted."""
        self._state.recent.looked = True
        return self._state.layout.plan(self._state.wanted).names

    @property
    @synchronized
    def history(self) -> pd.DataFrame:
        """A row for each period in which a sensor was in use. The latest 1,000 that ended are kept.

        - `sensor` and `cost` are its name and the cost of a reading.
        - `start` and `end` are the row counts at which it joined and left.
        - `reason` is why it left: "dead", "no_signal", "redundant" or "too_dear".
        - `successors` are the sensors that joined when it left.
        - `kept` is whether it is still in use.
        """
        names, spells = self._state.layout.names, self._state.spells
        index = pd.RangeIndex(1, len(spells) + 1, name="spell")
        table = pd.DataFrame([*map(vars, spells)], index, [f.name for f in fields(Spell)], object)
        return table.assign(
            sensor=[names[spell.sensor] for spell in spells],
            successors=table["successors"].map(lambda own: tuple(names[i] for i in own)),
            cost=[self._state.budget.costs[spell.sensor] for spell in spells],
            kept=table["end"].isna(),
        ).astype({"sensor": str, "start": int, "end": float})

    @synchronized
    def save(self, path: PathLike) -> None:
        """Write the whole run to `path`, atomically and as plain data."""
        _files.save_adaptive(path, self._settings(AdaptiveController), self._state)

    @classmethod
    def load(cls, path: PathLike) -> "AdaptiveController":
        """Resume the run that was saved at `path`, at the row where it was saved."""
        run = _files.ADAPTIVE.load(path)
        controller = cls(**run.pop("settings"))
        controller._state = _files.restore_adaptive(controller._state, run)
        return controller

    def _predict(self, x: Mapping[Any, Any], id: Hashable) -> float:
        """Pay for the row and hold it, with an id or without, unless it was just predicted."""
        buffer, recent = self._state.buffer, self._state.recent
        fingerprint = self._state.layout.fingerprint(x)
        row = buffer.pending.get(recent.id) if recent.fingerprint == fingerprint else None
        if row and self._is_repeat(row, id):
            if id is not None:  # The row takes the caller's id.
                buffer.pending[id] = buffer.take(row.id)
                row.id = recent.id = id
            if recent.looked:
                recent.looked, recent.repeated = False, row.number
            return self._state.probability(row)
        id = Unnamed(fingerprint, buffer.rows) if id is None else id
        p = super()._predict(x, id)
        recent.fingerprint, recent.id, recent.looked = fingerprint, id, False
        return p

    def _is_repeat(self, row: BlendedRow, id: Hashable) -> bool:
        """Tell whether a call with the readings of the latest `row` is about that row again.

        After a look at `wanted`, the caller may have paid for a new row that reads the same. That
        is likely if labels are late, or if it happens again. It is also likely if the readings are
        whole numbers, unless the caller asked twice about the row before.
        """
        state, recent = self._state, self._state.recent
        if id is not None and (id in state.buffer.pending or not isinstance(row.id, Unnamed)):
            return False
        if not recent.looked:
            return True
        prompt = state.last_number >= row.number - 2  # One row without a label is no delay.
        likely = recent.repeated == row.number - 1 or bool((row.values % 1 > 0).any())
        return prompt and likely and recent.repeated != row.number

    def _id_of(self, x: Mapping[Any, Any]) -> Hashable | None:
        state, recent = self._state, self._state.recent
        fingerprint = state.layout.fingerprint(x)
        match = state.buffer.match(fingerprint, state.last_number)
        if match or recent.id not in state.buffer.pending:
            return match
        if fingerprint != recent.fingerprint:  # They have changed on the way, as behind a scaler.
            if recent.looked:
                return None
            if x:  # The row takes them, so that even a late label meets its own readings.
                emit(state.reread(x, recent.id))
        return recent.id

    def _describe(self) -> Result:
        """Return the result. Its score, estimate, ranking and model are the sensors' alone."""
        state = self._state
        learner, budget, window = state.learner, state.budget, state.learner.window
        names, sensors = state.layout.names, state.layout.sensors
        places = window.latest(window.rows - learner.drift_at)
        latest = state.monitor.recent.last(int(learner.scored[places].sum()))
        y, last = learner.y[places], learner.last[places]
        usage = Usage(
            rows=budget.rows,
            budget=budget.cap,
            share=budget.share_spent,
            readings=pd.Series(budget.readings, pd.Index(names, name="sensor"), name="readings"),
            part_time=next((names[i] for i in state.kept if i not in state.steady), None),
            sensors_pem=latest.pem,
            last_label_pem=np.nan if state.is_astray else pem(y, np.where(last < 0, 0.5, last)),
            pem=np.nan if state.is_astray else pem(y, learner.forecasts[places, -1]),
        )
        members = tuple(window.member(i, sensors[i].schema, Abstainer()) for i in state.kept)
        if fuser := learner.fuser:  # In service, no sensor is read part time.
            fuser = replace(fuser, standardiser=replace(fuser.standardiser, slopes=None))
        return state.summarise(
            latest,
            Predictor(members, fuser, learner.share),
            costs=[budget.costs[i] for i in state.kept],
            searched=rarer_count(learner.labels) >= _FEWEST_FOR_NONE,
            warnings=state.warnings(),
            fewest_rows=EARLY_ROWS,
            usage=usage,
            acquired=tuple(usage.readings.index[usage.readings > 0]),
            reason=None,
            spent=budget.spent,
            history=self.history,
        )
