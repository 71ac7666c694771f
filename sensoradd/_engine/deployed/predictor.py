"""The kept sensors' fitted models and their fusion, and the file that stores them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._archive import PathLike, UnstorableError, damaged
from sensoradd._data import BOOLEAN, Readings, Task
from sensoradd._engine.deployed.members import Member, NewRows, read_rows
from sensoradd._engine.deployed.monitor import Monitor, as_warnings
from sensoradd._engine.deployed.parts import MODEL
from sensoradd._engine.deployed.profile import Profile
from sensoradd._utils import Floats, check_number, chunks, emit, listing
from sensoradd.protocols import Evidence, Fuser, Panel

_CELLS_PER_ROW = 20
"""About how many temporary numbers a fusion needs for a row, which sets the size of a chunk."""


@dataclass(frozen=True, eq=False)
class Predictor:
    """Scores checked readings, one block for each member. `FusedModel` is its public face.

    A row without any reading gets the `baseline`, and so does every row if no sensor was kept.
    """

    members: tuple[Member, ...]
    fuser: Fuser | None
    baseline: Any
    task: Task = BOOLEAN

    @property
    def sensors(self) -> tuple[str, ...]:
        """The names of the sensors that it reads."""
        return tuple(member.name for member in self.members)

    @cached_property
    def monitor(self) -> Monitor:
        """The running checks on new rows. A copy of the predictor starts its own."""
        return Monitor(self.members)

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
            known = np.any([part.present for part in parts], axis=0) & ~np.isnan(fused.T)
            predictions[chunk] = np.where(known.T, fused, default)
        return predictions

    def predict_monitored(self, new: NewRows) -> Floats:
        """Return each row's prediction, and warn of readings unlike those of training."""
        p = self.predict(new.readings, new.rows)
        emit(as_warnings(self.monitor.update(new)), recorded=False)
        return p

    def save(self, path: PathLike) -> None:
        """Write a model file."""
        stored = {"members": self.members, "fuser": self.fuser, "share": self.baseline}
        if self.task.classes != BOOLEAN.classes:
            stored["task"] = self.task
        try:
            MODEL.save(path, stored, _label_text(self.task))
        except UnstorableError as error:
            listed = {part.type for part in MODEL.parts.values()}
            outside = [m.name for m in self.members if type(m.model) not in listed]
            owner = f"The model of sensor {listing(outside)}" if outside else "The fusion"
            raise TypeError(
                f"{owner} is or holds an outside model, and save() stores built-in parts only. "
                "Use the persistence of river and scikit-learn: pickle.dump or joblib.dump this "
                "whole model, and load it under the same library versions."
            ) from error

    @classmethod
    def load(cls, path: PathLike) -> "Predictor":
        """Read a model file, and try it, so that parts that do not fit together fail now."""
        stored = MODEL.load(path)
        try:
            task = stored.get("task", BOOLEAN)
            predictor = cls(stored["members"], stored["fuser"], stored["share"], task)
            _try_on_made_up_rows(predictor)
        except Exception as error:
            raise damaged(str(path), "its parts do not make a model") from error
        return predictor

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "monitor"}

    def _fuse(self, panel: Panel, raw: bool) -> Floats:
        """Ask the fusion. One that has no raw scores of its own gets them from the link."""
        fuser: Any = self.fuser
        if raw and hasattr(fuser, "raw_scores"):
            return np.asarray(fuser.raw_scores(panel))
        p = np.asarray(fuser.predict(panel), dtype=float)
        return self.task.link(p) if raw else p


def _try_on_made_up_rows(predictor: Predictor) -> None:
    members = predictor.members
    _check_predictions(predictor.task, np.array([predictor.baseline]))
    if (predictor.fuser is None) != (not members):
        raise ValueError("Sensors and their fusion come together.")
    for member in members:
        if member.profiles != ():
            for _, profile in zip(member.schema.columns, member.profiles, strict=True):
                Profile.check(profile)
    table = {f"{m.name}.{column}": [np.nan] for m in members for column in m.schema.columns}
    new = predictor.read(pd.DataFrame(table))
    predictor.predict(new.readings, new.rows)
    rng, cells = np.random.default_rng(0), [0.0, 1.0, np.nan]
    blocks = [Readings(m.schema, rng.choice(cells, (len(m.schema.columns), 20))) for m in members]
    _check_predictions(predictor.task, predictor.predict(blocks, 20))


def _check_predictions(task: Task, p: Floats) -> None:
    if p.shape[1:] != task.shape:
        raise ValueError("The predictions do not suit the task.")
    check_number("prediction", np.abs(p - 0.5).max(), 0, 0.5 if task.classes else np.inf)
    task.decode(task.decide(p))


def _label_text(task: Task) -> Callable[[Any], str]:
    """Return a fallback that stores labels of unlisted types as text, and nothing else."""

    def text(value: Any) -> str:
        if not any(value is label for label in task.classes):
            raise UnstorableError(type(value).__name__)
        return str(value)

    return text
