"""river's classifiers and regressors as per-sensor models."""

import copy
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from inspect import signature
from itertools import count, product
from typing import Any, NamedTuple

import numpy as np
from river import base

from sensoradd._data import BOOLEAN, Binary, Folds, Readings, Response, Task
from sensoradd._utils import Bools, Floats, chunks
from sensoradd.models._learner import (
    Abstainer,
    FittedModel,
    OutsideLearner,
    as_scores,
    refuse_weights,
)

_SKIPPED = object()

_PROBES = 4
"""How often a sample row is shown to a model to try a format: twice with each label."""

_VOTE = 1 / (1 + math.exp(-1))
"""Of two classes, a bare label counts as a margin of 1, as it does from scikit-learn's models."""


class RiverRow(NamedTuple):
    """A row for a river model, and the names of its missing cells.

    A model that insists on one of those, as `compose.Select` does, skips the row. So does one whose
    imputer has nothing yet to put in place of None.
    """

    x: dict[str, Any]
    gaps: list[str]

    def learn(self, model: Any, label: Any, **weight: float) -> bool:
        """Have the model learn the row, and tell whether it did. One of no weight is skipped."""
        if not all(weight.values()):
            return False
        return self.call(model.learn_one, label, skipped=_SKIPPED, **weight) is not _SKIPPED

    def probabilities(self, model: Any, vote: float = 1.0) -> Mapping[Any, float]:
        """Return the model's probabilities, if any. A bare label has the probability `vote`."""
        try:
            return self.call(model.predict_proba_one) or {}
        except NotImplementedError:  # river's sign for a classifier that gives labels only.
            label = self.call(model.predict_one)
            return {} if label is None else {label: vote}

    def call(self, method: Any, *args: Any, skipped: Any = None, **options: Any) -> Any:
        """Pass the row to a model's method. Return `skipped` if it cannot do with the gaps."""
        try:
            return method(self.x, *args, **options) if self.x else skipped
        except KeyError as error:
            if not any(key in self.gaps for key in error.args):
                raise
        except TypeError:
            if not any(name in self.x for name in self.gaps):
                raise
        return skipped


@dataclass(frozen=True, eq=False)
class RiverModel:
    """A river model, which learns in place, and how rows and labels are written for it.

    The `task` spells the classes as the model knows them. A category stays text unless `one_hot`.
    A missing cell is None in the `imputed` columns, and is left out in the others.
    """

    model: Any
    task: Task
    one_hot: bool
    imputed: frozenset[str]
    share: Any = 0.5

    def log_ratios(self, readings: Readings) -> Floats:
        p = np.empty((len(readings), *self.task.shape))
        for position, row in enumerate(self.rows(readings)):
            p[position] = self.predict(row)
        return as_scores(self.task, p, self.share)

    def learning(self, readings: Readings, target: Response) -> Iterator[float]:
        """Learn a row at a time, and yield its weight, or 0 if the model skipped it."""
        key, labels = target.weights is not None and _weight_key(self.model), self.task.classes
        examples = self.rows(readings), target.y.tolist(), target.row_weights.tolist()
        for row, y, weight in zip(*examples, strict=True):
            named = {key: weight} if key else {}
            yield weight * row.learn(self.model, labels[y] if labels else y, **named)

    def predict(self, row: RiverRow) -> Any:
        """Return the quantity, the positive class's probability or every class's; or else NaN."""
        if not self.task.classes:
            number = row.call(self.model.predict_one)
            return math.nan if number is None else number
        if not isinstance(self.task, Binary):
            answer = row.probabilities(self.model)
            p = np.array([answer.get(label, 0.0) for label in self.task.classes], dtype=float)
            return p / p.sum() if p.sum() > 0 else math.nan
        if not (answer := row.probabilities(self.model, _VOTE)):
            return math.nan
        negative, positive = self.task.classes
        if positive is not True and positive not in answer and negative not in answer:
            raise ValueError(f"predict_proba_one gave {list(answer)}, not its training labels.")
        return float(answer[positive] if positive in answer else 1 - answer.get(negative, 1.0))

    def rows(self, readings: Readings) -> Iterator[RiverRow]:
        """Yield each row."""
        columns = list(zip(readings.schema.columns, readings.schema.categories, strict=True))
        for rows in chunks(len(readings), 10 * len(columns)):
            for values in readings.values[:, rows].T.tolist():
                x, gaps = row = RiverRow({}, [])
                for (name, categories), value in zip(columns, values, strict=True):
                    if value != value:
                        gaps.append(name)
                        if name in self.imputed and not (self.one_hot and categories):
                            x[name] = None
                    elif categories is None:
                        x[name] = value
                    elif self.one_hot:
                        x |= {f"{name}={c}": float(i == value) for i, c in enumerate(categories)}
                    else:
                        x[name] = str(categories[int(value)])
                yield row if len(gaps) < len(columns) else RiverRow({}, gaps)


class RiverLearner(OutsideLearner):
    """Trains a seeded copy of a model row by row, since `learn_many` can give another model."""

    def __init__(self, model: Any, seed: int, weighted: bool = False) -> None:
        if weighted and not _weight_key(model):
            refuse_weights(model)
        self.template = seeded(model, seed)
        self._parts = list(_parts(self.template))

    def fit(self, readings: Readings, target: Response) -> FittedModel:
        model = self.untrained(readings, target.task)
        for _ in model.learning(readings, target):
            pass
        return replace(model, share=target.baseline)

    def validate(self, readings: Readings, folds: Folds) -> Floats:
        if folds.delay is None:
            return super().validate(readings, folds)
        model = self.untrained(readings, folds.task)
        # Of two classes both must have been learned. Any other task has one count.
        binary = isinstance(folds.task, Binary)
        counts, learning = [0.0] * (1 + binary), model.learning(readings, folds.target)
        p, share = np.full((len(readings), *folds.task.shape), np.nan), np.zeros(len(readings))
        for position, row in enumerate(model.rows(readings)):
            if all(counts):
                p[position], share[position] = model.predict(row), counts[-1] / sum(counts)
            if position >= folds.delay:
                counts[binary and int(folds.y[position - folds.delay])] += next(learning)
        # Until the readings have varied, the model follows only the prior.
        low, high = (end.accumulate(readings.values, axis=1) for end in (np.fmin, np.fmax))
        p[~(low < high).any(axis=0)] = np.nan
        return as_scores(folds.task, p, share)

    def untrained(self, readings: Readings, task: Task) -> RiverModel:
        """Return a new model with the format that changes least, of those it takes on a few rows.

        river has no flag for whether a model takes categories.
        """
        coded = [categories is not None for categories in readings.schema.categories]
        imputed = self._imputed(readings.schema.columns)
        *tried, plainest = (
            RiverModel(None, spelled, one_hot, imputed)
            for spelled, one_hot in product(self._spellings(task), sorted({False, any(coded)}))
        )
        gaps = np.isnan(readings.values)
        firsts = gaps[coded].argmin(axis=1) if any(coded) else [gaps.sum(axis=0).argmin()]
        sample = readings.take(np.repeat(firsts, _PROBES))
        form = next((form for form in tried if self._accepts(form, sample)), plainest)
        return replace(form, model=fresh(self.template))

    def _spellings(self, task: Task) -> list[Task]:
        """Return the ways to write the labels, in order. river's binary models take 0 and 1."""
        if not isinstance(task, Binary):
            return [task]
        models = [self.template, *(part for part in self._parts if hasattr(part, "learn_one"))]
        rivers = all(type(model).__module__.startswith("river.") for model in models)
        own = getattr(self.template, "_multiclass", False) or (
            rivers and set(task.classes) == {0, 1}
        )
        return [task, BOOLEAN] if own and task.classes != BOOLEAN.classes else [BOOLEAN]

    def _imputed(self, columns: tuple[str, ...]) -> frozenset[str]:
        """Return the columns that an imputer within the model fills where it finds None."""
        from river.preprocessing import PreviousImputer, StatImputer

        if any(isinstance(part, PreviousImputer) for part in self._parts):
            return frozenset(columns)
        return frozenset(key for p in self._parts if isinstance(p, StatImputer) for key in p.stats)

    def _accepts(self, form: RiverModel, sample: Readings) -> bool:
        probe, labels = replace(form, model=fresh(self.template)), form.task.classes
        try:
            for turn, row in enumerate(probe.rows(sample)):
                row.learn(probe.model, labels[turn % 2] if labels else float(turn))
                probe.predict(row)
        except (TypeError, ValueError, KeyError):
            return False
        return True


class RiverStream:
    """A river classifier on a stream. Unlike the built-in models' states, it changes in place."""

    half_life = 0.0  # It may adapt at any pace, so it learns every row at once.

    def __init__(self, model: Any, seed: int, pos_label: Any) -> None:
        self._learner = RiverLearner(model, seed)
        self._task: Task = Binary(_classes(model, pos_label))
        self._model: RiverModel | None = None
        self._probed, self._rows, self._positives = False, 0, 0
        self._low = self._high = np.array(np.nan)

    def updated(self, readings: Readings, y: Bools) -> "RiverStream":
        # The model is tried on the first rows, and again on the first that hold a category.
        coded = [bool(categories) for categories in readings.schema.categories]
        has_category = not np.isnan(readings.values[coded]).all()
        if self._model is None or (has_category and not self._probed):
            form = self._learner.untrained(readings, self._task)
            self._model = replace(form, model=(self._model or form).model)
            self._task, self._probed = form.task, has_category
        for row, positive in zip(self._model.rows(readings), y.tolist(), strict=True):
            row.learn(self._model.model, self._task.classes[positive])
        self._rows, self._positives = self._rows + len(y), self._positives + int(y.sum())
        self._low = np.fmin(self._low, np.fmin.reduce(readings.values, axis=1))
        self._high = np.fmax(self._high, np.fmax.reduce(readings.values, axis=1))
        return self

    def fitted(self) -> FittedModel:
        # While the sensor is stuck, the model could only echo recent labels.
        if self._model is None or not (self._low < self._high).any():
            return Abstainer()
        return replace(self._model, share=self._positives / self._rows)


def river_serves(model: Any, task: Task) -> bool:
    """Tell whether a model predicts what a task needs, by river's tags or else by its methods."""
    if not isinstance(model, base.Base) or isinstance(task, Binary):
        return hasattr(model, "predict_proba_one" if task.classes else "predict_one")
    last = _last_step(model)
    return getattr(last, "_multiclass", False) if task.classes else isinstance(last, base.Regressor)


def _last_step(model: Any) -> Any:
    """Return the model at the end of a river pipeline, or else the model itself."""
    steps = getattr(model, "steps", None)
    return _last_step([*steps.values()][-1]) if isinstance(steps, dict) else model


def _weight_key(model: Any) -> str:
    """Return the name under which a model learns a row's weight; it is empty if there is none."""
    parameters = signature(_last_step(model).learn_one).parameters
    return next((name for name in ("w", "sample_weight") if name in parameters), "")


def _classes(model: Any, pos_label: Any) -> tuple[Any, Any]:
    """Return the two labels of a live stream, whose negative one has not come yet.

    Their values matter only if a setting names them, as `desired_dist` does, or if 0 is the
    positive one.
    """
    positive = 1 if pos_label is None else pos_label
    for part in _parts(model):
        if isinstance(part, Mapping) and len(part) == 2 and positive in part:
            return next(label for label in part if label != positive), positive
    return (1, 0) if pos_label == 0 else (False, True)


def _settings(model: Any) -> dict[str, Any]:
    """Return what a river object's `clone` takes by name: its steps, or else its arguments."""
    for name in ("steps", "transformers"):
        if isinstance(steps := getattr(model, name, None), dict):
            return steps
    arguments = model._get_params()  # noqa: SLF001
    return {name: getattr(model, name, value) for name, value in arguments.items()}


def _parts(value: Any) -> Iterator[Any]:
    """Yield a model and every setting within it, at any depth."""
    yield value
    if isinstance(value, base.Base):
        value = list(_settings(value).values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _parts(item)


def seeded(model: Any, seed: int) -> Any:
    """Return an untrained copy, with a seed wherever there was none."""
    return fresh(_seeded(model, seed, count(seed + 1)))


def _seeded(value: Any, seed: int, others: Iterator[int]) -> Any:
    """Return `value` rebuilt with a seed wherever there is none.

    The model itself, or each step of a pipeline, gets `seed`. Parts further in get `others`, so
    that two like members of a union or an ensemble differ.
    """
    if not any(hasattr(p, "clone") and getattr(p, "seed", 0) is None for p in _parts(value)):
        return value
    if isinstance(value, list | tuple):
        return type(value)(_seeded(item, next(others), others) for item in value)
    changes, pipeline = {}, hasattr(value, "steps")
    for name, old in _settings(value).items() if isinstance(value, base.Base) else ():
        new = _seeded(old, seed if pipeline else next(others), others)
        if new is not old:
            changes[name] = new
    if getattr(value, "seed", 0) is None:
        changes["seed"] = seed
    return value.clone(changes)


def fresh(model: Any) -> Any:
    """Return an untrained copy. river's clones share their `*args`, such as an imputer's means."""
    return copy.deepcopy(model.clone() if hasattr(model, "clone") else model)
