"""The kept sensors' fitted models and their fusion, and the file that stores them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from sensoradd._archive import PathLike, UnstorableError
from sensoradd._checks import Findings, Monitor, as_warnings
from sensoradd._data import BOOLEAN, Binary, Notation, Readings, Task, any_present
from sensoradd._deploy.by_event import Persistence
from sensoradd._deploy.inputs import Member, NewRows, read_rows
from sensoradd._deploy.parts import MODEL
from sensoradd._deploy.residuals import Residuals
from sensoradd._utils import Floats, chunks, emit, listing
from sensoradd.protocols import Evidence, Fuser, Measure, Panel

OPTIONAL = ("task", "threshold", "persistence", "residuals", "measure")
"""The fields that a file holds under their own names, and that an older one may lack."""

_CELLS_PER_ROW = 20
"""About how many temporary numbers a fusion needs for a row, which sets the size of a chunk."""


@dataclass(frozen=True, eq=False)
class Predictor:
    """Scores checked readings, one block for each member. `FusedModel` wraps it for users.

    A row without any reading gets the `baseline`, and so does every row if no sensor was kept.
    For binary labels, a `threshold` is the least probability that counts as positive. It may have
    to hold for several rows, by `persistence`. `residuals` give a quantity's intervals. `measure`
    is the one that decided the run, or None for the task's own.
    """

    members: tuple[Member, ...]
    fuser: Fuser | None
    baseline: Any
    task: Task = BOOLEAN
    threshold: float | None = None
    persistence: Persistence | None = None
    residuals: Residuals | None = None
    measure: Measure | str | None = None

    @property
    def sensors(self) -> tuple[str, ...]:
        """The names of the sensors that it reads."""
        return tuple(member.name for member in self.members)

    @cached_property
    def monitor(self) -> Monitor:
        """The running checks on new rows. A copy of the predictor starts its own."""
        return Monitor((m.name, m.schema, m.profiles) for m in self.members)

    def read(self, readings: Any) -> NewRows:
        """Pick the members' columns out of the caller's table or mapping, and convert them."""
        return read_rows(self.members, readings)

    def predict(self, blocks: Sequence[Readings], rows: int, raw: bool = False) -> Floats:
        """Return each row's prediction or, if `raw`, its score on the scale of the task's link."""
        default = self.task.link(self.baseline) if raw else self.baseline
        predictions = np.full((rows, *self.task.shape), default)
        for chunk in chunks(rows if self.members else 0, _CELLS_PER_ROW * np.size(default)):
            parts = [block.take(chunk) for block in blocks]
            evidence = tuple(
                Evidence(
                    m.name,
                    part,
                    m.model.log_ratios(part),
                    self.baseline,
                    m.ready_made,
                    task=self.task,
                )
                for m, part in zip(self.members, parts, strict=True)
            )
            fused = self._fuse(Panel(evidence), raw)
            known = any_present(parts) & ~np.isnan(fused.T)
            predictions[chunk] = np.where(known.T, fused, default)
        return predictions

    def levels(self, p: Floats, new: NewRows, readings: Any) -> Floats:
        """Return what `decide` should judge: `p`, or what is left of it if it has to persist."""
        if self.persistence is None:
            return p
        awaited = False if new.unread is None else new.unread.any(axis=0)
        return self.persistence.levels(p * (any_present(new.readings) | awaited), readings, new.ids)

    def decide(self, p: Floats) -> Any:
        """Return the caller's own label, or the number, for each prediction."""
        return self.task.decode(
            self.task.decide(p) if self.threshold is None else p >= self.threshold
        )

    def predict_checked(self, new: NewRows) -> tuple[Floats, Findings]:
        """Return each row's prediction, and the faults in readings that are due to be reported."""
        return self.predict(new.readings, new.rows), self.monitor.update(new.batches)

    def predict_monitored(self, new: NewRows) -> Floats:
        """Return each row's prediction, and warn of readings unlike those of training."""
        p, findings = self.predict_checked(new)
        emit(as_warnings(findings), recorded=False)
        return p

    def remembering(self, notation: Notation, classes: tuple[Any, ...] | None = None) -> Self:
        """Return a copy that stores its training table's codes, and any two `classes`."""
        members = tuple(replace(member, notation=notation or None) for member in self.members)
        task = self.task if classes is None else Binary(classes)
        return replace(self, members=members, task=task)

    def save(self, path: PathLike) -> None:
        """Write a model file."""
        try:
            MODEL.dumps(self.task)
        except UnstorableError as error:
            raise TypeError(
                f"save() stores plain data only, and the labels {listing(self.task.classes)} are "
                "not. Train on words or numbers, or pickle.dump or joblib.dump this whole model."
            ) from error
        try:
            MODEL.save(path, self._stored())
        except UnstorableError as error:
            listed = {part.type for part in MODEL.parts.values()}
            outside = [m.name for m in self.members if type(m.model) not in listed]
            owner = f"The model of sensor {listing(outside)}" if outside else "The fusion"
            raise TypeError(
                f"{owner} is or holds an outside model, and save() stores built-in parts only. "
                "Use the persistence of river and scikit-learn: pickle.dump or joblib.dump this "
                "whole model, and load it under the same library versions."
            ) from error

    def __getstate__(self) -> dict[str, Any]:
        names = {field.name for field in fields(self)}  # A monitor holds a lock.
        return {name: value for name, value in vars(self).items() if name in names}

    def _stored(self) -> dict[str, Any]:
        stored = {"members": self.members, "fuser": self.fuser, "share": self.baseline}
        return stored | {name: getattr(self, name) for name in OPTIONAL}

    def _fuse(self, panel: Panel, raw: bool) -> Floats:
        """Return the fusion's predictions, or its raw scores, which by default are their link."""
        fuser: Any = self.fuser
        if raw and hasattr(fuser, "raw_scores"):
            return np.asarray(fuser.raw_scores(panel))
        p = np.asarray(fuser.predict(panel), dtype=float)
        return self.task.link(p) if raw else p
