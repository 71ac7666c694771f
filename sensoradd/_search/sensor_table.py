"""Turns a wide table into priced sensors, and searches them for an outcome."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._data import FEWEST_OF_A_CLASS, Labels, Readings, as_pandas, plan_folds
from sensoradd._search.acquisition import Acquisition
from sensoradd._search.config import Config
from sensoradd._search.order import GivenOrder, LearnedOrder, OnStep, rank
from sensoradd._search.outcome import Outcome
from sensoradd._search.run import Run
from sensoradd._search.screening import Plan, Screening
from sensoradd._search.source import Source, check_readings
from sensoradd._search.tasting import CaseControl, Finding, luck_of, successive_halving
from sensoradd._utils import Ints, brief, emit, listing, nearest
from sensoradd.protocols import Rule
from sensoradd.rules import Deferred, default, refusal, thorough
from sensoradd.sensor import Prices, Sensor, split_sensors
from sensoradd.trace import Trace

_FREE_ROWS = 720
"""Untried sensors whose readings are at hand are all tested on so many rows. More take long."""


@dataclass(frozen=True, eq=False)
class SensorTable:
    """Labels, and the sensors on offer for them, whose readings are all at hand.

    Required sensors come first. The others are in the caller's order if `ordered`.
    """

    labels: Labels
    sensors: list[Sensor]
    ordered: bool = False

    @classmethod
    def of(
        cls,
        frame: Any,
        y: Any,
        sensors: Mapping[str, Any] | None = None,
        *,
        groups: Any = None,
        pos_label: Any = None,
        task: str | None = "binary",
        weights: Any = None,
        fewest: int = FEWEST_OF_A_CLASS,
        order: Iterable[str] | None = None,
        required: Iterable[str] = (),
        shared: Mapping[str, Mapping[str, float]] | None = None,
        **prices: Any,
    ) -> "SensorTable":
        """Cut a table into sensors, as `split_sensors` does, and check their order and prices.

        An `order` offers only the sensors that it names, besides the `required` ones. `prices` are
        `cost` and `keep_cost`: each one number for all, or a mapping in which the default is 1.
        `shared` maps names to shared costs. The arguments about labels are as for `Labels.read`.
        """
        frame = as_pandas(frame)
        known = {sensor.name: sensor for sensor in split_sensors(frame, sensors)}
        required = check_names("required", required, known)
        names = [*required, *(known if order is None else check_names("order", order, known))]
        if not names and order is not None:
            raise ValueError("order is empty, so no sensors are on offer. Name some, or pass None.")
        for what, price in prices.items():
            prices[what] = dict(price) if hasattr(price, "items") else dict.fromkeys(known, price)
            check_names(what, prices[what], known)
        if shared is not None:
            if not isinstance(shared, Mapping):
                raise TypeError(
                    f"shared must map sensor names to their shared costs, got {brief(shared)}."
                )
            for name in check_names("shared", shared, known):
                known[name] = replace(known[name], shared=shared[name])
        offer = [
            replace(known[n], required=n in required, **{w: p.get(n, 1) for w, p in prices.items()})
            for n in dict.fromkeys(names)
        ]
        options = {"pos_label": pos_label, "groups": groups, "task": task, "weights": weights}
        return cls(Labels.of_table(frame, y, fewest=fewest, **options), offer, order is not None)

    def config(self, **parts: Any) -> Config:
        """Return the configuration of a run on this table. `parts` are those of `Config.of`."""
        return Config.on(self.labels, **parts)

    def sources(self, config: Config) -> Iterator[Source]:
        """Check each sensor's readings in turn, and match them to the labels."""
        for sensor in self.sensors:
            checked = check_readings(sensor, sensor.data, self.labels)
            yield Source.of(sensor, config.learner_for(sensor), self.labels, *checked)

    def distinct_rows(self, sources: Sequence[Source]) -> tuple[Ints, Labels]:
        """Return the rows that are no exact copies, and their labels with near copies in groups.

        A random split of those leaves no test row's copy among the training rows.
        """
        plan = Plan.of(self.labels, self.config().validation)
        screening = Screening.start(plan).with_readings(sources)
        emit(screening.about_copies or screening.about_near_copies)
        rows, alike = np.sort(screening.plan.rows), screening.plan.alike
        labels = self.labels if alike is None else replace(self.labels, groups=alike)
        return rows, labels.take(rows)

    def learned_order(self) -> list[str]:
        """Return the sensors' names, each the one that adds most here to those before it."""
        config = self.config()
        run = Run.on(config, plan_folds(config.validation, self.labels.target))
        return [source.name for source in rank(run, self.sources(config))]

    def default_rule(self) -> Rule:
        """Return the rule to follow. Learning an order reads every sensor, so a stop saves none."""
        return default() if self.ordered else thorough()

    def search(self, on_step: OnStep | None = None, **parts: Any) -> Outcome:
        """Step to the stop, learning the order unless it is given. `parts` are `Config`'s."""
        if parts.get("rule") is None:
            parts["rule"] = self.default_rule()
        config = self.config(candidates=len(self.sensors), **parts)
        Prices(self.sensors)  # Raises if they disagree.
        required = [sensor for sensor in self.sensors if sensor.required]
        for count, sensor in enumerate(required):
            trace = Trace([0.0] * count, [earlier.cost for earlier in required[:count]])
            if refusal(config.rule, trace, sensor.cost):
                raise ValueError(
                    f"The budget does not cover the required sensor {sensor.name!r}. Raise it, "
                    "or require fewer."
                )
        order = GivenOrder() if self.ordered else LearnedOrder(config.rule)
        config = replace(config, rule=Deferred(config.rule, len(required)))
        start = Acquisition.start(config, self.labels)
        return Outcome(order.acquire(start, self.sources(config), on_step), order, self.sensors)

    def untried_findings(self, outcome: Outcome) -> dict[str, Finding]:
        """Test what each sensor that a search left untried would add to its run, best first."""
        run, places = outcome.run, outcome.acquisition.places
        tried = {source.name for source in outcome.acquisition.sources}
        untried = replace(self, sensors=[s for s in self.sensors if s.name not in tried])
        readings = {source.name: source.readings for source in untried.sources(run.config)}

        def taste(names: Sequence[str], rows: Ints) -> dict[str, Readings]:
            return {name: readings[name].take(places[rows]) for name in names}

        rows = CaseControl(run, places >= 0, luck_of(run, len(places)), fresh=True)
        return successive_halving(run, rows, dict.fromkeys(readings, 1), taste, [(_FREE_ROWS, 1)])


def check_names(
    what: str, given: Any, known: Collection[str], fault: str = "is not a sensor"
) -> list[str]:
    """Return a list of sensors' names, unless one is unknown or repeats."""
    if not pd.api.types.is_list_like(given):
        raise TypeError(f"{what} must be a list of sensor names, got {brief(given)}.")
    names = pd.Index(list(given), dtype=object, tupleize_cols=False)
    for name in names:
        if not isinstance(name, str) or name not in known:
            hint = nearest(name, known) or f" The sensors are {listing(known)}."
            raise ValueError(f"{what} names {name!r}, which {fault}.{hint}")
    if not names.is_unique:
        repeated = listing(names[names.duplicated()].unique())
        raise ValueError(f"{what} repeats {repeated}. Name each sensor once.")
    return list(names)
