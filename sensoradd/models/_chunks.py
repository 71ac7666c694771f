"""An ensemble for concept drift, whose members are trained on successive chunks of a stream."""

import copy
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from river import base

from sensoradd._utils import EPSILON, MAX_MAGNITUDE, Floats, chunks
from sensoradd._utils.checks import check_choice, check_count, check_part, listing
from sensoradd.models import _integration as dynamic
from sensoradd.models._incremental import STREAMS, Ramp, untrained_like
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
        check_choice(
            "ChunkEnsemble: integration", integration, ["weighted", *dynamic.DYNAMIC_METHODS]
        )
        self.model, self.chunk_size, self.size = fresh(model), chunk_size, size
        self.integration = integration
        self.members: list[Any] = []
        self._template = seeded(model, 0)
        self._by_batch = type(model) in STREAMS  # Far faster, and known to give the same model.
        self._newest = fresh(self._template)
        self._rows: list[Any] = []
        self._labels: list[Any] = []
        self._row_errors: list[Floats] = []  # The members' errors, unless they go by batch.
        self._classes: Proba = {}  # Every label so far, with a probability of 0.

    @property
    def _multiclass(self) -> bool:
        return bool(getattr(self.model, "_multiclass", False))

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        """Add one row to the chunk, and renew the ensemble if that fills it.

        If a member raises an error, the row is not added, and the rest of the chunk is kept.
        """
        rows, labels = [*self._rows, copy.deepcopy(x)], [*self._labels, y]
        classes = self._classes | {y: 0.0}
        if self._by_batch and not (classes.keys() <= {0, 1} or classes.keys() <= {-1, 1}):
            raise ValueError(
                f"ChunkEnsemble: Ramp and GaussianNB take booleans, 0/1 or -1/1, but y has "
                f"{listing(classes)}. Pass a comparison such as y == value, or a river classifier "
                "as the model."
            )
        # The others are asked now, since a row that one refuses would block each renewal.
        asked = [] if self._by_batch else [self._errors_of(self.members, rows[-1:], [y])]
        errors = self._chunk_errors(rows, labels, asked) if len(rows) >= self.chunk_size else None
        self._train(self._newest, rows[-1:], [y])  # Nothing has changed before this.
        self._rows, self._labels, self._classes = rows, labels, classes
        self._row_errors += asked
        if errors is not None:
            self._renew(errors)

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

    def _untrained(self) -> Any:
        """Return a new model. A built-in one types its columns as the others do."""
        return untrained_like(self._newest) if self._by_batch else fresh(self._template)

    def _train(self, model: Any, rows: list[Any], labels: list[Any]) -> Any:
        if self._by_batch:
            model.learn_many(rows, labels)
        else:
            for x, y in zip(rows, labels, strict=True):
                _row(x).learn(model, y)
        return model

    def _ask(self, model: Any, rows: Sequence[Any], labels: Sequence[Any] = ()) -> list[Proba]:
        """Return one model's probabilities for each row."""
        if not self._by_batch:
            answers = [_normalised(_row(x).probabilities(model)) for x in rows]
        elif len(rows) == 1:
            answers = [model.predict_proba_one(rows[0])]
        else:
            answers = model.predict_proba_many(rows).to_dict("records")
        if -1 in (*self._classes, *labels) and not self._multiclass:  # It may call -1 False.
            return [{-1 if c is False else c: p for c, p in own.items()} for own in answers]
        return answers

    def _errors_of(self, models: list[Any], rows: list[Any], labels: list[Any]) -> Floats:
        """Return the errors of these models, shape (models, rows)."""
        errors = [list(map(_error, self._ask(model, rows, labels), labels)) for model in models]
        return np.reshape(errors, (len(models), len(rows)))

    def _chunk_errors(self, rows: list[Any], labels: list[Any], asked: list[Floats]) -> Floats:
        """Return the errors on the full chunk, shape (rows, members), with the newest first.

        The newest's are cross-validated on contiguous blocks: the next row is often a near copy.
        """
        blocks = []
        for start, stop in pairwise(len(rows) * fold // _FOLDS for fold in range(_FOLDS + 1)):
            others = rows[:start] + rows[stop:], labels[:start] + labels[stop:]
            model = self._train(self._untrained(), *others)
            blocks.append(self._errors_of([model], rows[start:stop], labels[start:stop]))
        older = self._row_errors + asked or [self._errors_of(self.members, rows, labels)]
        return np.vstack([np.hstack(blocks), np.hstack(older)]).T

    def _renew(self, errors: Floats) -> None:
        """Keep the members of least error, and start a new chunk."""
        chance = (1 - 1 / max(len(set(self._labels)), 2)) / 2
        overall = dynamic.mean_errors(np.ones((1, len(errors))), errors, chance)[0]
        best = np.argsort(overall, kind="stable")[: self.size]  # The newest wins a tie.
        self.members = [[self._newest, *self.members][i] for i in best]
        self._errors, self._overall, self._chance = errors[:, best], overall[best], chance
        self._latest, self._shares = _Neighborhood(self._rows), Counter(self._labels)
        self._rows, self._labels, self._row_errors, self._newest = [], [], [], self._untrained()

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
                votes |= self._shares if self.members else Counter(self._labels)
            results.append(_normalised(votes))
        return results

    def _weights(self, rows: Sequence[Any], abstains: Any) -> Floats:
        """Return each member's weight for each row, shape (rows, members)."""
        if len(self.members) < 2:
            return np.ones(abstains.shape)
        if self.integration == "weighted":
            return np.where(abstains, 0.0, np.maximum(self._chance - self._overall, EPSILON))
        local = dynamic.mean_errors(self._latest.weights(rows), self._errors, self._overall)
        local[abstains] = np.nan
        return dynamic.dynamic_weights(self.integration, local, self._overall)


class _Neighborhood:
    """A nearest-neighbour search among the rows of a chunk.

    It refuses no cell, because a member may take text or dates. Any column without numbers is
    treated as categorical.
    """

    def __init__(self, rows: Sequence[Any]) -> None:
        cells = [item for x in rows for item in _features(x).items() if not _is_gap(item[1])]
        numeric = {name for name, cell in cells if _is_number(cell)}
        self._coded = {name: name not in numeric for name, _ in cells}
        self._codes = {str(cell): i for i, (name, cell) in enumerate(cells) if self._coded[name]}
        self._known = self._encode(rows)

    def weights(self, rows: Sequence[Any]) -> Any:
        """Return the weight of each of the chunk's rows for each of `rows`."""
        coded, known = np.array([*self._coded.values()], bool), self._known.shape[1]
        squares = dynamic.squared_heom(self._encode(rows), self._known, coded)
        return dynamic.neighbor_weights(squares, min(dynamic.NEIGHBORS, known), np.ones(known))

    def _encode(self, rows: Sequence[Any]) -> Floats:
        values = np.full((len(self._coded), len(rows)), np.nan)
        for j, x in enumerate(map(_features, rows)):
            for i, (name, coded) in enumerate(self._coded.items()):
                cell = x.get(name)
                if not _is_gap(cell) if coded else _is_number(cell):
                    values[i, j] = self._codes.get(str(cell), np.nan) if coded else cell
        return values


def _features(x: Any) -> Mapping[Any, Any]:
    return x if isinstance(x, Mapping) else {}  # river's text models take a bare string.


def _is_gap(cell: Any) -> bool:
    return pd.isna(cell) is True


def _is_number(cell: Any) -> bool:
    return isinstance(cell, float | int | np.bool_ | Real) and abs(float(cell)) <= MAX_MAGNITUDE


def _row(x: Any) -> RiverRow:
    return RiverRow(x, [name for name, cell in _features(x).items() if cell is None])


def _normalised(votes: Mapping[Any, float]) -> Proba:
    total = math.fsum(votes.values())
    return {label: vote / total for label, vote in votes.items()} if total > 0 else {}


def _error(answer: Proba, label: Any) -> float:
    """Return half the Brier score, which for two classes is the squared gap from the label."""
    if not answer:
        return math.nan
    return (sum(p * p for p in answer.values()) - 2 * answer.get(label, 0.0) + 1) / 2
