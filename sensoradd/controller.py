"""Add sensors one at a time, and learn when to stop."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import pandas as pd

from sensoradd import protocols
from sensoradd._archive import PathLike, as_path
from sensoradd._data import Labels, LabelStream, as_pandas
from sensoradd._search import Acquisition, Config, GivenOrder, Outcome, Step, settled
from sensoradd._utils import Lock, brief, check_flag, emit, listing, synchronized
from sensoradd.result import Result, result_of
from sensoradd.sensor import Prices, Sensor
from sensoradd.storage._journal import Journal
from sensoradd.storage._new_rows import checked_extension
from sensoradd.storage._study import Study, stored_arguments
from sensoradd.storage._tastes import affordable, suggestion, with_tastes

__all__ = ["Controller"]

logger = logging.getLogger(__name__)

_LOOKED_PAST = "plateau", "decline"
"""The stops that a sensor further down the list might undo."""


class Controller:
    """Acquires sensors one at a time, scores them on labelled rows, and says when to stop.

    Call `step` with each new sensor until it says to stop, or pass them all to `run`. Then `result`
    gives the sensors worth keeping. `extend` adds labelled rows at any time.

    Parameters
    ----------
    y
        The labels, in order of arrival. The index of a Series gives the rows their ids.
    task
        "binary", "multiclass" or "regression". By default it is inferred from `y`: two values are
        binary, more than two words or categories are classes, and numbers with fractions are a
        quantity. More than two whole numbers could be classes or a quantity, so you must say which.
    weights
        How much each row counts in the models, the measures and their standard errors. Only the
        ratios of the weights matter. A row of weight 0 is left out.
    groups
        The machine, patient or period of each row. The default folds keep a group whole, and
        standard errors count groups, not rows. Labels from `logs.label` bring their own groups.
        Without groups, rows that prove to be in order of time are validated with a gap between
        training and test, and standard errors count blocks of time.
    pos_label
        The positive label. Binary labels need it unless they are booleans, 0/1 or -1/1.
    candidates
        How many sensors are on offer, if known. With a long list, `rules.Plateau` waits for more
        sensors before it stops.
    model
        The model to train on each sensor: `models.Ramp` by default, or any river or scikit-learn
        classifier or regressor. Copies are trained, so the object that you pass is left as it is.
    validation
        Which rows train the models and which are scored; `validation.CrossFit` by default.
    fusion
        How the sensors are combined; `fusion.Joint` by default, or `fusion.Stack` if you pass a
        `model`.
    measure
        The score that decides when to stop and what to keep. It is one of the names below, of which
        the first is the default, or a function of labels and scores.

        - Binary labels: "pem", "average_qrecall" or "average_hit_rate".
        - Several classes: "brier_skill", "accuracy" or "pem".
        - A quantity: "r2" or "pem".
    rule
        When to stop; `rules.default` by default.
    selection
        How the sensors to keep are chosen from those acquired; `selection.Prune` by default.
    journal
        The path of a file that stores the labels, the steps, and each sensor's readings before any
        model sees them. Readings that it has are never bought again, whether you go on with
        `resume` or run the same script again. Use the controller in a `with` block, or call
        `close`.
    seed
        The seed of the bootstrap, of the rows that `suggest` tastes, and of river or scikit-learn
        models that have none of their own.
    n_jobs
        How many workers run the folds of `Result.estimate`; -1 for all cores. The numbers are the
        same for any count. Starting worker processes takes a few seconds, so it pays only for a
        long estimate. Inside `joblib.parallel_config("dask")` the folds run on the Dask cluster.

    Examples
    --------
    >>> from sensoradd import Sensor, fusion
    >>> controller = Controller([0, 0, 1, 1], fusion=fusion.Mean())
    >>> controller.step(Sensor.from_probabilities("A", [0.1, 0.6, 0.5, 0.9])).pem
    0.5
    >>> controller.step(Sensor.from_probabilities("B", [0.6, 0.1, 0.9, 0.5])).pem
    1.0
    >>> controller.step(Sensor.from_probabilities("C", [1.0, 1.0, 0.0, 0.0])).pem
    -1.0
    >>> controller.result().sensors
    ('A', 'B')
    """

    def __init__(
        self,
        y: Any,
        *,
        task: str | None = None,
        weights: Any = None,
        groups: Any = None,
        pos_label: Any = None,
        candidates: int | None = None,
        model: protocols.IncrementalModel | protocols.BatchModel | None = None,
        validation: protocols.Validation | None = None,
        fusion: protocols.Fusion | protocols.IncrementalFusion | None = None,
        measure: str | protocols.Measure | None = None,
        rule: protocols.Rule | None = None,
        selection: protocols.Selection | None = None,
        journal: PathLike | None = None,
        seed: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        y, self._lock = as_pandas(y), Lock()
        labels = Labels.read(y, pos_label, groups, task, weights)
        self._parts: dict[str, Any] = {"model": model, "validation": validation, "fusion": fusion}
        self._parts |= {"measure": measure, "rule": rule, "selection": selection}
        self._parts |= {"candidates": candidates, "seed": seed, "n_jobs": n_jobs}
        self._state: Acquisition | None = self._start(labels)
        self._config = self._state.run.config
        self._outcome: tuple[Any, Outcome] | None = None
        emit(self._state.warnings())
        opened = journal if isinstance(journal, Journal) else Journal(journal)
        with opened.closing_on_error():
            self._study = Study(LabelStream(labels, y, groups, weights), opened, self._parts)

    @classmethod
    def resume(
        cls, journal: PathLike, y: Any = None, *, sensors: Iterable[Sensor] = (), **options: Any
    ) -> Self:
        """Return the controller of a journal as it was, with its labels, steps and prices.

        Parameters
        ----------
        journal
            The journal's path.
        y
            All the labels, in place of the stored ones. A few may be corrected, if they have ids.
        sensors
            The sensors on offer. Pass those that are read on demand or have a `model`, since a
            journal holds no code. Their prices count from now on. Any readings of acquired sensors
            must agree with the stored ones.
        **options
            The other arguments of `Controller`. Pass again any parts that you had chosen. The
            groups, weights, task, `candidates`, `seed`, a named measure and any `rules.Budget` are
            stored. Without a `rule`, the run follows the default one within that budget. A `rule`
            that you pass replaces the budget too, so include one if the limit is to stay.
        """
        sensors = list(map(_checked, sensors))
        # A journal would make its file, or begin an empty one.
        opened = Journal(journal if as_path("journal", journal).stat().st_size else None)
        with opened.closing_on_error():
            if not opened.labels:
                raise ValueError(f"{journal} is empty. Start it with Controller(y, journal=path).")
            stored = stored_arguments(opened)
            options = stored | ({} if y is None else {"y": y}) | options
            if options["rule"] is None:
                options["rule"] = stored["rule"]
            controller = cls(**options, journal=opened)  # type: ignore[arg-type]
            for sensor in sensors:
                controller._config.learner_for(sensor)
            controller._study.resume(sensors)
        controller._state = None
        return controller

    @property
    def acquired(self) -> tuple[str, ...]:
        """The names of the sensors tried, in order."""
        return tuple(self._study.acquired)

    @property
    def stopped(self) -> bool:
        """Whether the run has stopped. More rows may withdraw a stop."""
        return self._current().reason is not None

    @property
    def ranking(self) -> pd.Series:
        """Each scored row's out-of-fold score from all the sensors so far, best first."""
        run = self._current().run
        return run.ranking(run.fused)

    @synchronized
    def step(self, new_sensor: Sensor) -> Step:
        """Acquire `new_sensor`, fuse it with the earlier sensors, and say whether to stop.

        If the step raises an exception, the run is as it was before, and any readings that were
        bought are remembered: a sensor's function is not called again once it has delivered. You
        may go on stepping after a stop, and each further step is judged afresh. Calls from several
        threads take turns.

        A sensor that a `rules.Budget` refuses is not acquired, and its function is not called. The
        step is then a stop, with the score unchanged.

        A sensor that was measured on only some rows is compared with the earlier ones on those
        rows. The run is narrowed to them only if it clearly helps.
        """
        study, before = self._study, self._ready_for(new_sensor)
        if reason := study.refusal(before, new_sensor):
            study.offer([new_sensor], refused=new_sensor.name)
            return self._report(before.refusing(new_sensor.name, reason))
        with study.readings_of(new_sensor, self._config) as source:
            state, known = before.step(source), set(before.warnings())
            emit(warning for warning in dict.fromkeys(state.warnings()) if warning not in known)
            study.note_step(new_sensor)
            return self._report(state)

    @synchronized
    def extend(
        self, y: Any, readings: Any = None, *, groups: Any = None, weights: Any = None
    ) -> None:
        """Append labelled rows, one or many.

        The call itself is quick. When a score is next needed, each on-demand sensor is asked once
        for the rows that it lacks, and the steps are judged again on all rows. The result is that
        of a new controller on the same rows and readings. If it raises, nothing has changed.

        If a `rules.Budget` does not cover the new rows of all those sensors, none is asked. The run
        then stops, and refuses other sensors until you resume it with a larger budget.

        Parameters
        ----------
        y
            The new labels. If the earlier ones had an index, it is a Series with the new rows' ids.
        readings
            A table of the acquired sensors' columns, or a mapping from their names to readings.
            Readings that a sensor has already delivered for these ids need not be passed again. A
            sensor without any was not measured on those rows. To add readings for earlier rows,
            pass them by id, if need be with an empty `y`.
        groups, weights
            Those of the new rows, if the earlier rows had any.

        Examples
        --------
        >>> controller = Controller([0, 1] * 50)
        >>> controller.step(Sensor("level", [1, 9, 2, 8] * 25)).rows
        100
        >>> controller.extend([1, 0], {"level": [7, 3]})
        >>> controller.result().rows
        102
        """
        study, stream = self._study, self._study.stream
        more = checked_extension(stream, study.stocks, study.acquired, y, readings, groups, weights)
        if len(more.rows.y) and self._config.may_refuse(more.rows.weights, stream.first.weights):
            self._config = self._start(stream.labels_with(more.rows)).run.config
        self._state = None
        study.extend(more)

    @synchronized
    def suggest(self, sensors: Iterable[Sensor]) -> Sensor | None:
        """Taste the untried on-demand `sensors` on a few rows, and return the one to buy next.

        Each is read on 40 rows, the best quarter on 120, and the best few on 360, with one call for
        each. No row is paid for twice. The tastes count in `spent` and against a `rules.Budget`. If
        prices differ, the sensor with most evidence for the money wins. Nothing is acquired.

        After a stop it returns a sensor only if that clearly helps. It returns None if there is no
        such sensor, or none that the budget allows.

        A third of the rows is never tasted. Once you buy a sensor that a taste chose, the estimate
        rests on that third, and its interval is nearly twice as wide.

        Examples
        --------
        >>> table = pd.DataFrame({"noise": [1, 2, 2, 1] * 50, "level": [1, 9, 2, 8] * 50})
        >>> offer = [Sensor.on_demand(name, table[name].take) for name in table]
        >>> Controller([0, 1] * 100).suggest(offer).name
        'level'
        """
        sensors = list(map(_checked, sensors))
        if sensors and all(sensor.row_cost is None for sensor in sensors):
            raise ValueError(
                f"None of {listing(sensor.name for sensor in sensors)} can be read on a few rows. "
                "Make them with Sensor.on_demand, or step them in your own order."
            )
        self._study.offer(sensors)
        return self._best_of(sensors)

    def run(self, sensors: Iterable[Sensor], *, last_look: bool = True) -> Result:
        """Step through `sensors` until the rule says stop, and return the result.

        `sensors` may be any iterable, and nothing is taken from it after the stop. If it is a list,
        its required sensors come first, and the result names those that stayed untried. Sensors
        that are already acquired are skipped, so after an error you can call it again.

        At a plateau or a decline it takes a `last_look` at a list's untried on-demand sensors that
        have no `cost` of their own, and buys them for as long as `suggest` returns one. Other
        sensors are never touched after the stop.
        """
        check_flag("last_look", last_look)
        offer, earlier = list[Sensor](), self.acquired
        if isinstance(sensors, list | tuple):
            sensors = offer = sorted(map(_checked, sensors), key=lambda sensor: not sensor.required)
            with self._lock.held:
                self._study.offer(offer)
        required = sum(sensor.required for sensor in offer)
        for number, sensor in enumerate(sensors, 1):
            skipped = _checked(sensor).name in earlier
            stop = self._stands_stopped() if skipped else self.step(sensor).stop
            if stop and number >= required:
                break
        with self._lock.held:
            reason = self._current().reason or "exhausted"
            if last_look and reason in _LOOKED_PAST:
                free = [sensor for sensor in offer if not sensor.cost]
                while best := self._best_of(free):
                    self.step(best)
            if not self.stopped:
                if self.acquired != earlier:
                    self._study.note(ended=reason, rows=self._study.stream.length)
                self._state = self._current().ended(reason)
        return self.result()

    @synchronized
    def result(self) -> Result:
        """Choose the sensors to keep among those acquired so far. You may call it at any step."""
        state, study = self._current(), self._study
        basis = state, tuple(study.offered.values()), study.overhead(), len(study.journal.tastings)
        if self._outcome is None or self._outcome[0] != basis:
            state = settled(with_tastes(study, state))
            self._outcome = basis, Outcome(state, GivenOrder(), basis[1])
        return result_of(self._outcome[1], tuple(study.warnings()))

    @synchronized
    def close(self) -> None:
        """Close the journal, if there is one. Its run can then be read but not continued."""
        self._study.journal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _study=self._study.fork())
        return twin

    def __repr__(self) -> str:
        reason = self._state and self._state.reason
        state = f"stopped: {reason}" if reason else "running" if self._state else "to be updated"
        rows = self._study.stream.length
        return f"<Controller: {rows:,} rows, {len(self.acquired)} sensors, {state}>"

    def _start(self, labels: Labels) -> Acquisition:
        return Acquisition.start(Config.on(labels, **self._parts), labels)

    @synchronized
    def _current(self) -> Acquisition:
        """Return the state on all rows. After new rows, buy their readings and replay the steps."""
        if self._state is None:
            self._state = self._study.replay(self._start(self._study.labels))
            self._config = self._state.origin.config
        return self._state

    def _stands_stopped(self) -> bool:
        """Tell whether the run had stopped after its latest sensor, with more still on offer."""
        state = self._current()
        return state.reason in _LOOKED_PAST or bool(state.record(self.acquired[-1])["stop"])

    def _best_of(self, sensors: Iterable[Sensor]) -> Sensor | None:
        """Return the untried on-demand sensor to buy next. If the budget allows none, stop."""
        state, study = self._current(), self._study
        offer = {s.name: s for s in sensors if s.row_cost is not None}
        untried = [sensor for name, sensor in offer.items() if name not in study.acquired]
        for sensor in untried:
            self._config.learner_for(sensor)  # A bad model must cost nothing.
        if untried:
            study.check_functions()
        study.counted.update(sensor.name for sensor in untried)
        if allowed := affordable(study, state, untried):
            return suggestion(study, state, allowed)
        if untried and not state.reason:
            cheapest = min(untried, key=study.quote)
            study.note(refused=cheapest.name)
            self._state = state.ended(study.refusal(state, cheapest))
        return None

    def _ready_for(self, sensor: Sensor) -> Acquisition:
        """Check a new sensor, so that a fault in it costs nothing, and return the current state."""
        if _checked(sensor).name in self.acquired:
            raise ValueError(
                f"Sensor {sensor.name!r} was already acquired. If this is a different one, give it "
                "another name. To correct its readings, step it in a new controller."
            )
        self._config.learner_for(sensor)
        Prices((self._study.offered | {sensor.name: sensor}).values())
        if sensor.row_cost is not None:
            self._study.check_functions()
        return self._current()

    def _report(self, state: Acquisition) -> Step:
        """Make a state the controller's, and log and return its latest step."""
        self._state = state
        step = replace(state.last, spent=state.traces[0].spent + self._study.overhead())
        logger.info("%s", step)
        return step


def _checked(sensor: Any) -> Sensor:
    if not isinstance(sensor, Sensor):
        raise TypeError(f"Expected a Sensor, got {brief(sensor)}. Use Sensor(name, readings).")
    return sensor
