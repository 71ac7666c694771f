"""Try sensors one at a time on a running stream."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pandas as pd
from river import base

from sensoradd._archive import PathLike
from sensoradd._data import Moments
from sensoradd._deploy import Predictor
from sensoradd._utils import SensorWarning, brief, check_choice, listing, nearest, synchronized
from sensoradd._utils.checks import check_count, check_flag, check_number, check_part
from sensoradd.fusion import Mean, Stack
from sensoradd.fusion._mean import OnlineMean
from sensoradd.fusion._stack import OnlineStack
from sensoradd.live import _files
from sensoradd.live._buffer import LabelBuffer
from sensoradd.live._evidence import DriftMonitor
from sensoradd.live._loop import StreamController
from sensoradd.live._reader import Offer
from sensoradd.live._trials.schedule import DEFAULT_RULE, Search, Trial
from sensoradd.live._trials.trial_state import TrialConfig, TrialState
from sensoradd.models import Ramp
from sensoradd.models._outside import as_stream
from sensoradd.protocols import IncrementalModel, Rule
from sensoradd.result import Result
from sensoradd.rules import check_rule

_ONLINE: dict[type, Any] = {type(None): OnlineStack, Stack: OnlineStack, Mean: OnlineMean}

_FUSION_HALF_LIFE = 2_000.0
"""In rows. The fusion always forgets, because its scores improve as the models learn."""


class LiveController(StreamController[TrialState]):
    """A river classifier that switches sensors on one at a time, and keeps those that prove a gain.

    For each row, read the sensors in `wanted`, call `predict_proba_one`, and call `learn_one` when
    the label comes. One sensor at a time, the candidate, is on trial. After the stop the controller
    goes on learning and predicting, and watches for drift, which is a fall in PEM. Calls from
    several threads take turns.

    Parameters
    ----------
    sensors
        Maps each sensor's name to its columns, in the order in which to try them.
    required
        The names of sensors that are in use from the start, without a trial.
    costs
        Maps names to the cost of a trial, for `rules.Budget`. The default is 1.
    pos_label
        The positive label. Needed unless the labels are booleans, 0/1 or -1/1.
    model
        The model of each sensor: `models.Ramp` by default, or any river classifier.
    fusion
        `fusion.Stack`, the default, or `fusion.Mean`.
    rule
        When to stop. By default, after three trials in a row that keep no sensor.
    warmup
        How many labelled rows a candidate's model learns before it is judged.
    min_gain
        The least gain in PEM worth having. A candidate that cannot reach it is dropped.
    max_rows
        How many labelled rows a trial may take after the warm-up, before it ends as inconclusive.
    max_pending
        How many rows may await their labels, up to a million. Past it the oldest expires.
    detector
        A river drift detector, which is fed the PEM of each block of rows. Page-Hinkley by default.
    auto_reopen
        Whether a drift or a dead sensor also calls `reopen`, which spends money on new trials. That
        search goes on past a plateau, until the earlier PEM is regained or the sensor recovers.
    on_trial
        A function to call with each finished `live.Trial`.
    on_drift
        A function to call with the row count at each drift.
    seed
        The seed of a river model that has none of its own.

    Examples
    --------
    >>> import random
    >>> rng = random.Random(0)
    >>> controller = LiveController({"heat": ["t"], "hum": ["h"]})
    >>> while not controller.stopped:
    ...     y = rng.random() < 0.2
    ...     controller.learn_one({"t": rng.gauss(y, 1), "h": rng.gauss(0, 1)}, y)
    >>> controller.history["verdict"].tolist(), controller.wanted
    (['keep', 'drop'], ('heat',))
    """

    def __init__(
        self,
        sensors: Mapping[str, Any],
        *,
        required: Iterable[str] | None = None,
        costs: Mapping[str, float] | None = None,
        pos_label: Any = None,
        model: IncrementalModel | None = None,
        fusion: Stack | Mean | None = None,
        rule: Rule | None = None,
        warmup: int = 300,
        min_gain: float = 0.02,
        max_rows: int = 5_000,
        max_pending: int = 10_000,
        detector: base.DriftDetector | None = None,
        auto_reopen: bool = False,
        on_trial: Callable[[Trial], Any] | None = None,
        on_drift: Callable[[int], Any] | None = None,
        seed: int | None = 0,
    ) -> None:
        offers = self._set_up(sensors, costs, pos_label, max_pending)
        check_count("warmup", warmup)
        check_number("min_gain", min_gain, 0, 1)
        check_count("max_rows", max_rows)
        check_flag("auto_reopen", auto_reopen)
        check_count("seed", 0 if seed is None else seed, 0)
        stop_rule = DEFAULT_RULE if rule is None else rule
        check_rule("rule", stop_rule)
        if detector is not None:
            check_part("detector", detector, ["update"], "river.drift.ADWIN()")
        for name, callback in (("on_trial", on_trial), ("on_drift", on_drift)):
            if callback is not None:
                check_part(name, callback, ["__call__"], "print")
        required = () if required is None else required
        names = [required] if isinstance(required, str) else list(required)
        for name in names:
            check_choice("A required sensor", name, offers)
        in_use = tuple(name for name in offers if name in names)
        stream = as_stream(Ramp() if model is None else model, seed or 0, pos_label)
        if type(fusion) not in _ONLINE:
            raise TypeError(
                f"On a live stream, fusion must be fusion.Stack() or fusion.Mean(); got "
                f"{brief(fusion)}. The others need all rows at hand: use them with Controller."
            )
        half_life = min(stream.half_life or math.inf, _FUSION_HALF_LIFE)
        config = TrialConfig(stream, stop_rule, warmup, min_gain, max_rows, auto_reopen)

        self.required, self.model, self.fusion, self.rule = names or None, model, fusion, rule
        self.warmup, self.min_gain, self.max_rows = warmup, min_gain, max_rows
        self.detector, self.auto_reopen = detector, auto_reopen
        self.on_trial, self.on_drift, self.seed = on_trial, on_drift, seed

        self._state = TrialState(
            config,
            Search(offers, in_use, queue=[name for name in offers if name not in in_use]),
            _ONLINE[type(fusion)](half_life, Moments.empty(len(in_use))),
            buffer=LabelBuffer(max_pending),
            monitor=DriftMonitor(detector),
            pos_label=pos_label,
        )
        for name in in_use:
            self._state.active.switch_on(offers[name], stream)
        self._state.try_next()

    @property
    def wanted(self) -> tuple[str, ...]:
        """The sensors to read for the next row. Those in use come first, then the one on trial."""
        return self._state.active.layout.names

    @property
    def acquired(self) -> tuple[str, ...]:
        """The sensors that have ever been switched on, in order."""
        return self._state.acquired

    @property
    def stopped(self) -> bool:
        """Whether no trial is running, because the rule said stop or the list ran out."""
        return self._state.candidate is None

    @property
    def history(self) -> pd.DataFrame:
        """A row for each finished trial.

        It has the fields of `live.Trial`, and the columns `keep_cost`, `kept` and `retired`.
        """
        return self._state.search.history()

    @property
    def drifts(self) -> tuple[int, ...]:
        """The row counts at which PEM was found to have fallen; the latest 1,000."""
        return tuple(self._state.drifts)

    @synchronized
    def propose(self, name: str, columns: Any, *, cost: float = 1) -> None:
        """Offer one more sensor, with its `name`, its `columns` and the `cost` of its trial.

        It is tried after the others. If the controller has stopped, it is tried at once, unless a
        `rules.Budget` refuses it, and the rule then judges afresh. A retired sensor may be proposed
        again, with the columns and cost that it had.
        """
        offer, search = Offer.of(name, columns, cost), self._state.search
        retired = name in dict(search.retired) and name not in (*self.wanted, *search.queue)
        if search.offers.get(name, offer) != offer or (name in search.offers and not retired):
            raise ValueError(f"Sensor {name!r} is on offer already. Use another name.")
        search.offers[name] = offer
        search.queue.insert(0 if self.stopped else len(search.queue), name)
        search.replacing = False
        self._state.try_next()

    @synchronized
    def retire(self, name: str) -> None:
        """Switch off the sensor `name`, until it is proposed again. No replacement is tried."""
        if name not in (kept := self._state.kept):
            raise ValueError(
                f"Only a sensor in use can be retired, and {brief(name)} is not one. In use: "
                f"{listing(kept) or 'none'}.{nearest(name, kept)}"
            )
        self._state.retire(name)

    @synchronized
    def reopen(self) -> None:
        """Try the sensors that are off again, in order. A `rules.Budget` counts all trials."""
        self._state.reopen()

    @synchronized
    def save(self, path: PathLike) -> None:
        """Write the whole run to `path`, atomically and as data. It needs a built-in model."""
        _files.save_live(path, self._settings(LiveController), self._state)

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        rule: Rule | None = None,
        detector: base.DriftDetector | None = None,
        on_trial: Callable[[Trial], Any] | None = None,
        on_drift: Callable[[int], Any] | None = None,
    ) -> "LiveController":
        """Resume the run that was saved at `path`, at the row where it was saved.

        The file holds no code, so pass any `rule`, `detector`, `on_trial` or `on_drift` of your own
        again. A rule given here replaces the saved one.
        """
        parts = {"rule": rule, "detector": detector, "on_trial": on_trial, "on_drift": on_drift}
        settings, run = _files.read_live(path, parts)
        controller = cls(**settings)
        controller._state = _files.restore_live(controller._state, run)
        return controller

    def _describe(self) -> Result:
        state = self._state
        search, fusion, active = state.search, state.fusion, state.active
        members = tuple(
            active.member(i, sensor.trained_schema, copy.deepcopy(sensor.fitted))
            for i, sensor in enumerate(active.sensors[: fusion.size])
        )
        running = [search.offers[self.wanted[-1]].cost] if state.candidate else []
        return state.summarise(
            state.monitor.recent,
            Predictor(members, fusion.fuser(fusion.share) if members else None, fusion.share),
            costs=[1.0] * fusion.size,
            searched=bool(search.trials),
            warnings=state.warnings(),
            # Once a sensor has been retired, the gains no longer add up to the current set.
            gains=[trial.gain for trial in search.trials if trial.kept and not search.retired],
            acquired=state.acquired,
            reason=search.reason,
            spent=math.fsum(search.costs() + running),
            history=search.history(),
        )

    def _announce(self, event: Trial | SensorWarning | int) -> None:
        """Tell the caller of a finished trial, a warning or the row count of a drift."""
        if not isinstance(event, int):
            super()._announce(event)
        elif self.on_drift is not None:
            self.on_drift(event)
        if isinstance(event, Trial) and self.on_trial is not None:
            self.on_trial(event)
