"""Add sensors one at a time, and learn when to stop."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import pandas as pd

from sensoradd import protocols
from sensoradd._archive import PathLike
from sensoradd._data import Labels, Prices, typed_frame
from sensoradd._search import Config, GivenOrder, Outcome, Run, Source, Step
from sensoradd._utils import Lock, SensorWarning, brief, emit, listing, synchronized
from sensoradd.result import Result, result_of
from sensoradd.sensor import Sensor
from sensoradd.storage._purchases import Purchases

__all__ = ["Controller"]

logger = logging.getLogger(__name__)


class Controller:
    """Acquires sensors one at a time, scores them on labelled rows, and says when to stop.

    Call `step` with each new sensor until it says to stop, or pass them all to `run`. Then `result`
    gives the sensors worth keeping.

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
        The path of a file that stores each sensor's readings before any model sees them. If a
        sensor is given as a function and its readings are in the journal, the function is not
        called. So running a script again resumes it without paying twice. Use the controller in a
        `with` block, or call `close`.
    seed
        The seed of the bootstrap, and of river or scikit-learn models that have none of their own.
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
        self._labels = labels = Labels.read(y, pos_label, groups, task, weights)
        config = Config.on(
            labels,
            model=model,
            validation=validation,
            fusion=fusion,
            measure=measure,
            rule=rule,
            selection=selection,
            candidates=candidates,
            seed=seed,
            n_jobs=n_jobs,
        )
        self._run, self._lock = Run.start(config, labels), Lock()
        self._latest: tuple[Run, Outcome] | None = None
        self._offered: dict[str, Sensor] = {}
        emit(self._run.warnings)
        self._purchases = Purchases(labels, journal)

    @property
    def acquired(self) -> tuple[str, ...]:
        """The names of the sensors tried, in order."""
        return tuple(source.name for source in self._run.sources)

    @property
    def stopped(self) -> bool:
        """Whether the latest step said to stop."""
        return self._run.reason is not None

    @property
    def ranking(self) -> pd.Series:
        """Each scored row's out-of-fold score from all the sensors so far, best first."""
        return self._run.ranking(self._run.fused)

    @synchronized
    def step(self, new_sensor: Sensor) -> Step:
        """Acquire `new_sensor`, fuse it with the earlier sensors, and say whether to stop.

        If the step raises an exception, the run is as it was before, and any readings that were
        bought are remembered: a sensor's function is not called again once it has delivered. You
        may go on stepping after a stop, and each further step is judged afresh. Calls from several
        threads take turns.

        A sensor that a `rules.Budget` refuses is not acquired, and its function is not called. The
        step is then a stop, with the score unchanged. The budget also counts the sensors that were
        bought for a step that failed.
        """
        self._check_new(new_sensor)
        wasted = self._purchases.wasted(besides=new_sensor.name)
        if reason := self._run.refusal(new_sensor.cost, wasted):
            return self._report(self._run.refusing(new_sensor.name, reason))
        with self._readings_of(new_sensor) as source:
            run = self._run.checked(source)
            return self._report(run.add(source))

    def run(self, sensors: Iterable[Sensor]) -> Result:
        """Step through `sensors` until the rule says stop, and return the result.

        `sensors` may be any iterable, and nothing is taken from it after the stop. If it is a list,
        its required sensors come first, and the report shows what was saved by not trying it all.
        Sensors that are already acquired are skipped, so after an error you can call it again.
        """
        required, earlier = 0, self.acquired
        if isinstance(sensors, list | tuple):
            prices = {
                s.name: replace(s, data=None, model=None) for s in sensors if isinstance(s, Sensor)
            }
            self._prices(*prices.values())
            self._offered |= prices
            sensors = sorted(sensors, key=lambda sensor: not getattr(sensor, "required", False))
            required = sum(sensor.required for sensor in prices.values())
        for number, sensor in enumerate(sensors, 1):
            skipped = isinstance(sensor, Sensor) and sensor.name in earlier
            step = self._run.steps[-1] if skipped else self.step(sensor)
            if step.stop and number >= required:
                break
        with self._lock.held:
            self._run = self._run.ended()
        return self.result()

    @synchronized
    def result(self) -> Result:
        """Choose the sensors to keep among those acquired so far. You may call it at any step."""
        if self._latest is None or self._latest[0] is not self._run:
            self._latest = self._run, Outcome(self._run, GivenOrder(), self._prices())
        return result_of(self._latest[1], self._unused_readings())

    @synchronized
    def close(self) -> None:
        """Close the journal, if there is one. Its run can then be read but not continued."""
        self._purchases.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = f"stopped: {self._run.reason}" if self.stopped else "running"
        return f"<Controller: {len(self._labels.y):,} rows, {len(self.acquired)} sensors, {state}>"

    def _prices(self, *more: Sensor) -> Prices:
        """Return the prices of all sensors met so far and some `more`, unless they disagree."""
        met: list[Sensor | Source] = [*self._offered.values(), *more, *self._run.sources]
        return Prices({sensor.name: sensor for sensor in met}.values())

    def _check_new(self, sensor: Sensor) -> None:
        if not isinstance(sensor, Sensor):
            raise TypeError(f"Expected a Sensor, got {brief(sensor)}. Use Sensor(name, readings).")
        if sensor.name in self.acquired:
            raise ValueError(
                f"Sensor {sensor.name!r} was already acquired. Go on to the next sensor or, if "
                "this is a different one, give it another name."
            )

    @contextmanager
    def _readings_of(self, sensor: Sensor) -> Iterator[Source]:
        """Get a sensor's readings, paying only once. If the step fails, its error holds them."""
        learner = self._run.config.learner_for(sensor)  # First, so that a bad model costs nothing.
        self._prices(sensor)
        got = self._purchases.get(sensor)
        rows = got.readings, got.ids, got.places
        source = Source.of(sensor, learner, *rows, self._run.sources, got.warnings)
        try:
            yield source
        except BaseException as error:
            if callable(sensor.data):
                vars(error)["readings"] = typed_frame(source.readings).set_axis(self._labels.ids)
            raise
        self._purchases.release(source.name)

    def _report(self, run: Run) -> Step:
        """Raise a run's new warnings and, unless those are errors, make it the controller's."""
        emit(warning for warning in run.warnings if warning not in self._run.warnings)
        self._run = run
        logger.info("%s", run.last)
        return run.last

    def _unused_readings(self) -> list[SensorWarning]:
        """Warn of the sensors that were bought, and are not in the run."""
        acquired = set(self.acquired)
        unused = [name for name in self._purchases.names if name not in acquired]
        message = (
            f"This result leaves out readings that you already have, of {listing(unused)}. Step "
            "those sensors too, to use them."
        )
        return [SensorWarning("unused_readings", message)] if unused else []
