"""An ensemble for concept drift, whose members are trained on successive chunks of a stream."""

import copy
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from river import base

from sensoradd._data import Cells, Schema, as_binary
from sensoradd._utils import (
    EPSILON,
    MAX_MAGNITUDE,
    Floats,
    check_choice,
    check_count,
    check_part,
    chunks,
    listing,
)
from sensoradd.models._incremental import GaussianNB, Ramp, with_schema
from sensoradd.models._integration import (
    DYNAMIC_METHODS,
    NEIGHBORS,
    dynamic_weights,
    mean_errors,
    neighbor_weights,
    squared_heom,
)
from sensoradd.models._river import RiverRow, fresh, seeded

Proba: TypeAlias = dict[Any, float]
"""Each label's probability. It is empty where a member abstains."""

_FOLDS = 5
"""Folds for a new member's errors. Each model tested then knows four fifths of the chunk."""

_MIN_CHUNK, _MAX_CHUNK = 2 * _FOLDS, 10_000
"""Bounds on a chunk, in rows. A dynamic prediction measures its distance to every one of them."""

_MAX_SIZE = 100
"""The most members. Every prediction asks each of them."""


class ChunkEnsemble(base.Classifier):
    """A chunk-based ensemble for concept drift, with weighted voting or dynamic integration.

    A copy of `model` is trained on each chunk of the stream, and the members of least error on the
    latest chunk are kept. The error is half the Brier score, which runs from 0 to 1; the newest
    member's is cross-validated. Until the first chunk is full, one model of its rows predicts.

    Parameters
    ----------
    model
        A river classifier or pipeline; `Ramp()` by default. Parts without a seed get a fixed one.
    chunk_size
        Rows in a chunk, from 10 to 10,000. The ensemble changes only when a chunk is full.
    size
        The most members kept, from 1 to 100. A prediction takes time in proportion.
    integration
        "weighted" weighs a member by how far its error on the latest chunk lies below that of an
        even guess. The others use its local error, on the 15 rows of that chunk nearest by the
        heterogeneous Euclidean-overlap metric (HEOM). "ds" selects the member of least local
        error, and "dv" votes with weights of 1 - local error. "dvs" votes likewise, among those in
        the lower half of the error range.

    Attributes
    ----------
    members
        The trained models, those of least error on the latest chunk first.

    References
    ----------
    Tsymbal, "Ensembles: issues and applications", lecture slides.

    Examples
    --------
    >>> model = ChunkEnsemble(chunk_size=40)
    >>> for high_fails in [True, True, False]:  # The concept flips in the third chunk.
    ...     for level in [1, 9, 2, 8] * 10:
    ...         model.learn_one({"level": level}, (level > 5) == high_fails)
    ...     print(len(model.members), model.predict_one({"level": 9}))
    1 True
    2 True
    3 False
    """

    def __init__(
        self, model: Any = None, *, chunk_size: int = 200, size: int = 5, integration: str = "dvs"
    ) -> None:
        model = Ramp() if model is None else model
        for method in ("learn_one", "predict_proba_one"):
            check_part("ChunkEnsemble: model", model, [method], "Ramp() or a river classifier")
        check_count("ChunkEnsemble: chunk_size", chunk_size, _MIN_CHUNK, _MAX_CHUNK)
        check_count("ChunkEnsemble: size", size, 1, _MAX_SIZE)
        check_choice("ChunkEnsemble: integration", integration, ["weighted", *DYNAMIC_METHODS])
        self.model, self.chunk_size, self.size = fresh(model), chunk_size, size
        self.integration = integration
        self.members: list[Any] = []
        self._template = seeded(model, 0)
        self._newest, self._schema = fresh(self._template), Schema()
        self._rows: list[Any] = []
        self._labels: list[Any] = []
        self._answers: list[list[Proba]] = []  # For each row, those of members not built in.
        self._classes: Proba = {}  # Every label so far, with a probability of 0.

    @property
    def _multiclass(self) -> bool:
        return bool(getattr(self.model, "_multiclass", False))

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        """Add one row to the chunk, and renew the ensemble if that fills it.

        If a member raises an error, the row is not added, and the rest of the chunk is kept.
        """
        before = dict(vars(self))
        try:
            self._add(copy.deepcopy(x), y)
        except BaseException:
            vars(self).update(before)
            raise

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> Proba:
        """Map each label to its probability. If no member answers, these are its recent shares."""
        return self._probabilities([x])[0]

    def predict_proba_many(self, X: Any) -> pd.DataFrame:
        """Return a column for each label, given a DataFrame or a list of dicts."""
        rows, index = X, None
        if isinstance(X, pd.DataFrame):
            rows = [{k: v for k, v in x.items() if not _is_gap(v)} for x in X.to_dict("records")]
            index = X.index
        parts = chunks(len(rows), self.chunk_size)
        answers = [p for part in parts for p in self._probabilities(rows[part])]
        return pd.DataFrame(answers, index).fillna(0.0)

    def _add(self, x: Any, y: Any) -> None:
        """Learn a row. Attributes are replaced, not changed, so that `learn_one` can undo it.

        Only the newest model changes in place, so it is trained after all else that may fail.
        """
        built_in = _is_built_in(self._template)
        if built_in:
            if y not in self._classes:
                _check_binary([*self._classes, y])
            self._schema = Cells.of("x", [x], "ChunkEnsemble").read(self._schema).schema
        else:  # Asking now keeps out a row that a member refuses, which would block each renewal.
            self._answers = [*self._answers, [_predict(member, x) for member in self.members]]
        self._classes = self._classes | {y: 0.0}
        self._rows, self._labels = [*self._rows, x], [*self._labels, y]
        errors = self._chunk_errors() if len(self._rows) >= self.chunk_size else None
        if not (built_in and self.members):
            _train(self._newest, [x], [y])
        elif errors is not None:  # A built-in model learns far faster by the chunk.
            self._newest = self._trained(self._rows, self._labels)
        if errors is not None:
            self._renew(errors)

    def _trained(self, rows: list[Any], labels: list[Any]) -> Any:
        """Return a new model of these rows. A built-in one types its columns as the others do."""
        template = self._template
        model = with_schema(template, self._schema) if _is_built_in(template) else fresh(template)
        _train(model, rows, labels)
        return model

    def _chunk_errors(self) -> Floats:
        """Return the errors on the full chunk, shape (rows, members), with the newest first."""
        rows, labels = self._rows, self._labels
        if _is_built_in(self._template):
            older = [self._ask(member, rows) for member in self.members]
        else:
            older = [self._relabelled(own) for own in zip(*self._answers, strict=True)]
        answers = [self._out_of_fold(rows, labels), *older]
        return np.array([list(map(_error, own, labels)) for own in answers]).T

    def _renew(self, errors: Floats) -> None:
        """Keep the members of least error, and start a new chunk."""
        rows, labels, newest = self._rows, self._labels, self._newest
        self._rows, self._labels, self._answers, self._newest = [], [], [], fresh(self._template)
        chance = (1 - 1 / max(len(set(labels)), 2)) / 2
        overall = mean_errors(np.ones((1, len(rows))), errors, chance)[0]
        best = np.argsort(overall, kind="stable")[: self.size]  # The newest wins a tie.
        self.members = [[newest, *self.members][i] for i in best]
        self._errors, self._overall, self._chance = errors[:, best], overall[best], chance
        self._latest, self._shares = _Neighborhood(rows), _shares(labels)

    def _out_of_fold(self, rows: list[Any], labels: list[Any]) -> list[Proba]:
        """Predict each block of the chunk with a model of the other blocks.

        Blocks are contiguous, since in a stream the next row is often a near copy.
        """
        answers = []
        for fold in range(_FOLDS):
            start, stop = len(rows) * fold // _FOLDS, len(rows) * (fold + 1) // _FOLDS
            model = self._trained(rows[:start] + rows[stop:], labels[:start] + labels[stop:])
            answers += self._ask(model, rows[start:stop])
        return answers

    def _ask(self, model: Any, rows: Sequence[Any]) -> list[Proba]:
        """Return one model's probabilities for each row."""
        if _is_built_in(model) and len(rows) > 1:
            return self._relabelled(model.predict_proba_many(rows).to_dict("records"))
        return self._relabelled([_predict(model, x) for x in rows])

    def _relabelled(self, answers: Sequence[Proba]) -> list[Proba]:
        """Restore the label -1. A binary model that has not met it may call it False."""
        if -1 in self._classes and not self._multiclass:
            return [{-1 if c is False else c: p for c, p in own.items()} for own in answers]
        return list(answers)

    def _probabilities(self, rows: Sequence[Any]) -> list[Proba]:
        members = self.members or [self._newest]
        answers = list(zip(*(self._ask(member, rows) for member in members), strict=True))
        weights = self._weights(rows, np.array([[not p for p in own] for own in answers]))
        results = []
        for own, row_weights in zip(answers, weights.tolist(), strict=True):
            votes = self._classes.copy()
            for answer, weight in zip(own, row_weights, strict=True):
                for label, p in answer.items():
                    votes[label] = votes.get(label, 0.0) + weight * p
            if not any(own):
                votes |= self._shares if self.members else _shares(self._labels)
            results.append(_normalised(votes))
        return results

    def _weights(self, rows: Sequence[Any], abstains: Any) -> Floats:
        """Return each member's weight for each row, shape (rows, members)."""
        if len(self.members) < 2:
            return np.ones(abstains.shape)
        if self.integration not in DYNAMIC_METHODS:
            return np.where(abstains, 0.0, np.maximum(self._chance - self._overall, EPSILON))
        local = mean_errors(self._latest.weights(rows), self._errors, self._overall)
        return dynamic_weights(self.integration, np.where(abstains, np.nan, local), self._overall)


class _Neighborhood:
    """A nearest-neighbour search among the rows of a chunk.

    It refuses no cell, because a member may take text or dates. Any column without numbers is
    treated as categorical.
    """

    def __init__(self, rows: Sequence[Any]) -> None:
        columns: dict[Any, list[Any]] = {}
        for x in rows:
            for name, cell in _features(x).items():
                if not _is_gap(cell):
                    columns.setdefault(name, []).append(cell)
        self._codes = {
            name: None
            if any(map(_is_number, cells))
            else {label: code for code, label in enumerate(dict.fromkeys(map(str, cells)))}
            for name, cells in columns.items()
        }
        self._categorical = np.array([codes is not None for codes in self._codes.values()], bool)
        self._known = self._encode(rows)

    def weights(self, rows: Sequence[Any]) -> Any:
        """Return the weight of each of the chunk's rows for each of `rows`."""
        squares = squared_heom(self._encode(rows), self._known, self._categorical)
        known = squares.shape[1]
        return neighbor_weights(squares, min(NEIGHBORS, known), np.ones(known))

    def _encode(self, rows: Sequence[Any]) -> Floats:
        values = np.full((len(self._codes), len(rows)), np.nan)
        for j, x in enumerate(map(_features, rows)):
            for i, (name, codes) in enumerate(self._codes.items()):
                cell = x.get(name)
                if codes is None and _is_number(cell):
                    values[i, j] = cell
                elif codes is not None and not _is_gap(cell):
                    values[i, j] = codes.get(str(cell), np.nan)
        return values


def _features(x: Any) -> Mapping[Any, Any]:
    return x if isinstance(x, Mapping) else {}  # river's text models take a bare string.


def _is_gap(cell: Any) -> bool:
    return pd.isna(cell) is True


def _is_number(cell: Any) -> bool:
    return isinstance(cell, float | int | np.bool_ | Real) and abs(float(cell)) <= MAX_MAGNITUDE


def _is_built_in(model: Any) -> bool:
    """Tell whether learning by batch is known to give the same model as learning by row."""
    return type(model) in (Ramp, GaussianNB)


def _check_binary(labels: list[Any]) -> None:
    try:
        as_binary(labels)
    except ValueError as error:
        raise ValueError(
            f"ChunkEnsemble: Ramp and GaussianNB take booleans, 0/1 or -1/1, but y has "
            f"{listing(labels)}. Pass a comparison such as y == value, or a river classifier as "
            "the model."
        ) from error


def _row(x: Any) -> RiverRow:
    return RiverRow(x, [name for name, cell in _features(x).items() if cell is None])


def _train(model: Any, rows: Sequence[Any], labels: Sequence[Any]) -> None:
    if _is_built_in(model):
        model.learn_many(rows, labels)
    else:
        for x, y in zip(rows, labels, strict=True):
            _row(x).learn(model, y)


def _predict(model: Any, x: Any) -> Proba:
    try:
        if _is_built_in(model):
            return dict(model.predict_proba_one(x))
        return _normalised(_row(x).call(lambda: model.predict_proba_one(x), {}))
    except NotImplementedError:  # river's sign for a classifier that gives labels only.
        label = _row(x).call(lambda: model.predict_one(x), None)
        return {} if label is None else {label: 1.0}


def _normalised(votes: Mapping[Any, float]) -> Proba:
    total = math.fsum(votes.values())
    return {label: vote / total for label, vote in votes.items()} if total > 0 else {}


def _shares(labels: Sequence[Any]) -> Proba:
    return _normalised(Counter(labels))


def _error(answer: Proba, label: Any) -> float:
    """Return half the Brier score, which for two classes is the squared gap from the label."""
    if not answer:
        return math.nan
    return (sum(p * p for p in answer.values()) - 2 * answer.get(label, 0.0) + 1) / 2
