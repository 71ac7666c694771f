"""The model that reads its sensors in turn, and stops as soon as a row is clear."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sensoradd._checks import Batch, Fault, Findings, as_warnings
from sensoradd._data import any_present
from sensoradd._deploy.inputs import NewRows, read_row
from sensoradd._deploy.model import FusedModel
from sensoradd._deploy.predictor import Predictor
from sensoradd._deploy.stages import CascadePlan
from sensoradd._utils import Floats, Ints, emit


class Walk(NamedTuple):
    """Each row's probability, how many stages it has passed, and any sensor to read next."""

    p: Floats
    passed: Ints
    wanted: Any


@dataclass(frozen=True, eq=False)
class CascadePredictor(Predictor):
    """Scores each new row at the first stage where it may stop. `predict` uses every sensor."""

    plan: CascadePlan = field(kw_only=True)

    @cached_property
    def stages(self) -> list[Predictor]:
        """The predictor of each stage."""
        return [
            Predictor(
                tuple(self.members[i] for i in self.plan.places(stage)),
                stage.fuser or self.fuser,
                self.baseline,
                self.task,
            )
            for stage in self.plan.stages
        ]

    def walk(self, new: NewRows) -> Walk:
        """Take each row through the stages, until it may stop or needs a sensor not yet read."""
        plan, rows = self.plan, np.arange(new.rows)
        p, passed = np.full(new.rows, self.baseline), np.zeros(new.rows, dtype=np.intp)
        wanted, unread = np.full(new.rows, None), new.unread
        if unread is None:
            unread = np.zeros((len(self.members), new.rows), dtype=bool)
        for stage, predictor in zip(plan.stages, self.stages, strict=True):
            for place in plan.order[: stage.size]:
                waiting = unread[place, rows]
                wanted[rows[waiting]], rows = self.sensors[place], rows[~waiting]
            readings = [new.readings[place].take(rows) for place in plan.places(stage)]
            p[rows] = stage.rescaled(predictor.predict(readings, len(rows)))
            passed[rows] += 1
            rows = rows[~stage.settles(p[rows], any_present(readings))]
            if not len(rows):
                break
        return Walk(p, passed, wanted)

    def check(self, new: NewRows, walk: Walk) -> Findings:
        """Return the faults that are due to be reported, in the readings that a walk has used."""
        sizes = np.array([0, *(stage.size for stage in self.plan.stages)])[walk.passed]
        used = (np.flatnonzero(sizes > turn) for turn in np.argsort(self.plan.order))
        return self.monitor.update(list(map(Batch.align, new.batches, used)))

    def predict_checked(self, new: NewRows) -> tuple[Floats, Findings]:
        walk = self.walk(new)
        findings = self.check(new, walk)
        for name in set(walk.wanted) - {None}:
            findings[name, ""] = Fault(
                "low_coverage",
                "not yet read",
                f"The cascade still needs sensor {name!r}, so the probability is not final, and "
                "owes nothing to any later sensor.",
                "Read on until next_sensor gives None. Pass None for a reading that failed.",
            )
        return walk.p, findings

    def _stored(self) -> dict[str, Any]:
        return super()._stored() | {"cascade": self.plan}


@dataclass(frozen=True, eq=False, repr=False)
class Cascade(FusedModel):
    """Reads the kept sensors in turn for each row, and stops when more would not matter.

    Get one from `Result.cascade`. It is a `FusedModel` with all the same methods, but its
    predictions use only the readings that it would have asked for.

    In a row given as a dict, a sensor that is absent has yet to be read. A sensor that is None or
    NaN was read, and the reading failed.

    Examples
    --------
    >>> from sensoradd import Controller, Sensor
    >>> rng = np.random.default_rng(0)
    >>> y = rng.random(600) < 0.5
    >>> strip, assay = 3 * y + rng.normal(size=(2, 600))
    >>> sensors = [Sensor("strip", strip), Sensor("assay", assay, keep_cost=20)]
    >>> cascade = Controller(y).run(sensors).cascade()
    >>> [cascade.next_sensor(x) for x in ({}, {"strip": 1.5}, {"strip": 5.0})]
    ['strip', 'assay', None]
    """

    _predictor: CascadePredictor

    @property
    def stages(self) -> pd.DataFrame:
        """A table with a row for each stage, in the order of reading.

        Its columns are the `sensors` that the stage adds, the `cost` of all the sensors read by
        then, and the `share` of the validated rows that stopped there.
        """
        plan = self._predictor.plan
        names, sizes = [self.sensors[i] for i in plan.order], [s.size for s in plan.stages]
        rows = [
            (tuple(names[start : stage.size]), stage.cost, stage.share)
            for start, stage in zip([0, *sizes], plan.stages, strict=False)
        ]
        index = pd.RangeIndex(1, len(rows) + 1, name="stage")
        return pd.DataFrame(rows, index, ["sensors", "cost", "share"])

    @property
    def reads(self) -> float:
        """The mean number of sensors read for a validated row."""
        return sum(stage.share * stage.size for stage in self._predictor.plan.stages)

    @property
    def cost(self) -> float:
        """The mean cost of a validated row, by the sensors' costs of keeping."""
        return sum(stage.share * stage.cost for stage in self._predictor.plan.stages)

    @property
    def saving(self) -> float:
        """The share of the cost of reading every kept sensor that it saves."""
        whole = self._predictor.plan.stages[-1].cost
        return max(1 - self.cost / whole, 0.0) if whole else 0.0

    @property
    def loss(self) -> float:
        """What it loses on the validated rows against reading every kept sensor.

        The loss is in PEM by default, and in sensitivity for a quota. At an operating point it is
        in sensitivity or specificity, whichever falls more.
        """
        return self._predictor.plan.loss

    def next_sensor(self, x: Mapping[Any, Any]) -> str | None:
        """Name the sensor to read next, given the readings `x` so far; None if they are enough."""
        wanted: str | None = self._predictor.walk(read_row(self._predictor.members, x)).wanted[0]
        return wanted

    def replay(self, readings: Any) -> pd.DataFrame:
        """Run the cascade on rows whose `readings` are all at hand, to see what it would spend.

        The table that it returns has each row's `probability`, its `cost`, and how many sensors it
        `reads`.
        """
        predictor = self._predictor
        new = predictor.read(readings)
        walk = predictor.walk(new)
        emit(as_warnings(predictor.check(new, walk)), recorded=False)
        costs, sizes = zip(
            *((stage.cost, stage.size) for stage in predictor.plan.stages), strict=True
        )
        used = {"cost": np.take(costs, walk.passed - 1), "reads": np.take(sizes, walk.passed - 1)}
        return pd.DataFrame({"probability": walk.p, **used}, new.ids)

    def to_dict(self) -> dict[str, Any]:
        """Return the figures under the same names, ready for `json.dumps`."""
        figures = {name: getattr(self, name) for name in ("reads", "cost", "saving", "loss")}
        return figures | {"stages": self.stages.to_dict("records")}

    def __str__(self) -> str:
        whole = self._predictor.plan.stages[-1]
        return (
            f"Reads {self.reads:.1f} of {whole.size} sensors on average, at a cost of "
            f"{self.cost:.3g} in place of {whole.cost:.3g}, and loses {self.loss:z.3f}."
        )
