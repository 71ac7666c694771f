"""Training and test rows, and a row order in which sums over folds are cheap."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sensoradd._data.task import BOOLEAN, Response, Task
from sensoradd._utils import Bools, Encoded, Floats, Ints, Rows, fill, rarer_count

_SMALL_FOLD_ROWS = 10
"""With so few test rows, one row's label is a tenth or more of what a training set lacks."""

_MANY_FOLDS = 8
"""With fewer folds than this, a fold is too large a part of the rows to give up as many again."""

_INNER_FOLDS = 5
"""Rows that are never tested are cross-validated among themselves, with the usual five folds."""

_MOST_BALANCED_GROUPS = 1000
"""Among more groups the prevalence evens out unaided, and balancing the folds is slow."""


class Split(NamedTuple):
    """The positions of one split's training rows, `train`, and of its test rows, `test`."""

    train: Ints
    test: Ints


@dataclass(frozen=True, eq=False)
class Folds:
    """The training and test rows of each split, for one stream of labels.

    Attributes
    ----------
    y, groups
        The encoded labels, such as which rows are positive, and each row's group number if there
        are groups.
    splits
        Pairs of training and test positions. A row in several tests gets the mean of its scores.
    delay
        None, or for a stream the rows that a label lags. Incremental models then go row by
        row, and everything else is refreshed at each split.
    task, weights
        The kind of target, and each row's weight if rows have any. The controller fills them in.
    gap, blocks
        For rows in order of time: the rows left out between training and test, and each row's
        stretch of time, which standard errors count. The controller fills these in too.
    """

    y: Encoded
    groups: Ints | None
    splits: Sequence[Split]
    delay: int | None = None
    task: Task = field(default=BOOLEAN, kw_only=True)
    weights: Floats | None = field(default=None, kw_only=True)
    gap: int = field(default=0, kw_only=True)
    blocks: Ints | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        splits = [Split(*map(_as_positions, pair)) for pair in self.splits]
        if any(np.isin(test, train, kind="table").any() for train, test in splits):
            raise ValueError("A split tests rows that it trains on. Keep the two apart.")
        object.__setattr__(self, "splits", splits)

    @property
    def target(self) -> Response:
        """The encoded labels of all rows, with their groups and weights."""
        return Response(self.y, self.groups, self.task, self.weights)

    @property
    def clustered(self) -> Response:
        """`target` as standard errors see it, with any blocks of time as its groups."""
        return self.target if self.blocks is None else self.target._replace(groups=self.blocks)

    @cached_property
    def scored(self) -> Ints:
        """The rows on which steps are measured, in stream order."""
        return self._union(test for _, test in self.splits)

    @cached_property
    def reference(self) -> Ints:
        """The rows that may set scales and knots, which are the warm-up or all training rows."""
        if self.delay is not None:
            return self.splits[0].train
        return self._union(train for train, _ in self.splits)

    @cached_property
    def share(self) -> Any:
        """The share of positives in all rows, or the share of each class, or a quantity's mean."""
        return self.target.take(self.reference).baseline

    @cached_property
    def sensor_splits(self) -> Sequence[Split]:
        """`splits`, plus folds among rows that are never tested: fusions train on their scores."""
        rest = np.setdiff1d(self.reference, self.scored, assume_unique=True)
        groups = None if self.groups is None else self.groups[rest]
        if self.delay is not None or rarer_count(self.y[rest]) < 2:
            return self.splits
        if groups is not None and np.ptp(groups) == 0:
            groups = None
        inner = stratified_splits(self.task.strata(self.y[rest]), groups, _INNER_FOLDS)
        return [*self.splits, *(Split(rest[train], rest[test]) for train, test in inner)]

    @cached_property
    def layout(self) -> "Layout":
        """The layout of `splits`, with one more at the end that trains on every row."""
        everything = Split(np.arange(len(self.y)), np.arange(0))
        return Layout(self.task.halves(self.y), [*self.splits, everything])

    @cached_property
    def sensor_layout(self) -> "Layout":
        """The layout of `sensor_splits`."""
        if self.sensor_splits is self.splits:
            return self.layout
        return Layout(self.task.halves(self.y), self.sensor_splits)

    def gather(self, scores: Iterable[Floats], splits: Sequence[Split] | None = None) -> Floats:
        """Put the test `scores` of all splits, or of `splits`, in stream order.

        A row without a score is NaN.
        """
        total, count = np.zeros((2, len(self.y), *self.task.shape))
        for (_, test), values in zip(splits or self.splits, scores, strict=True):
            known = ~np.isnan(values)
            total[test] += np.where(known, values, 0.0)
            count[test] += known
        return np.divide(total, count, out=np.full(total.shape, np.nan), where=count > 0)

    def filled(self, scores: Floats) -> Floats:
        """Return raw scores with the one that says nothing in place of NaN."""
        return fill(scores, self.task.neutral(self.share))

    def restrict(self, rows: Ints) -> "Folds":
        """Return the same plan for the positions `rows` alone, renumbered from 0."""
        places = np.full(len(self.y), -1)
        places[rows] = np.arange(len(rows))
        moved = [(np.sort(places[train]), np.sort(places[test])) for train, test in self.splits]
        splits = [Split(train[train >= 0], test[test >= 0]) for train, test in moved]
        splits = [split for split in splits if len(split.train) and len(split.test)]
        blocks = None if self.blocks is None else self.blocks[rows]
        return replace(self, splits=splits, blocks=blocks, **self.target.take(rows)._asdict())

    def _union(self, parts: Iterable[Ints]) -> Ints:
        found = np.zeros(len(self.y), dtype=bool)
        for rows in parts:
            found[rows] = True
        return np.flatnonzero(found)


class Layout:
    """The rows reordered so that each training set is a few contiguous parts of one class.

    A sum over each part then gives the sum over every training set, in one pass over the rows.
    Splits that overlap at random have no such parts; each training set is then its own.

    `order` lists the stream positions in layout order, in which `parts`, `trains` and `tests`
    select rows. `weights` are None, or in layout order those of the rows in every sum.
    """

    def __init__(self, y: Bools, splits: Sequence[Split], weights: Floats | None = None) -> None:
        cell = np.zeros(len(y), dtype=np.intp)
        for train, test in splits:
            cell *= 3
            cell[train] += 1
            cell[test] += 2
            cell = pd.factorize(cell)[0]
        self.order: Ints = np.argsort(2 * cell + y, kind="stable")
        self.y = y[self.order]
        places = np.empty_like(self.order)
        places[self.order] = np.arange(len(y))
        self.tests: list[Rows] = [_as_slice(np.sort(places[test])) for _, test in splits]
        self.trains = [places[train] for train, _ in splits]
        if cell.max() < 3 * len(splits):
            starts = np.flatnonzero(np.diff((2 * cell + y)[self.order], prepend=-1))
            self.parts: list[Rows] = [slice(*ends) for ends in pairwise([*starts, len(y)])]
            # A part is in a training set, and of a class, if its first row is.
            inside = [np.bincount(rows, minlength=len(y))[starts] > 0 for rows in self.trains]
            members = [own & (self.y[starts] == k) for own in inside for k in (False, True)]
            self._members = np.array(members, dtype=float)
        else:
            self.parts = [rows[self.y[rows] == k] for rows in self.trains for k in (False, True)]
            self._members = np.eye(len(self.parts))
        self.weights = None if weights is None else weights[self.order]

    @property
    def counts(self) -> Floats:
        """The training rows of each class, or their weight; shape (splits, 2)."""
        return self.sums(np.ones((1, len(self.y))))[..., 0]

    def total(self, terms: Sequence[Floats]) -> Floats:
        """Add up one term for each part into shape (splits, 2 classes, ...)."""
        stacked = np.array(terms)
        summed = self._members @ stacked.reshape(len(stacked), -1)
        return summed.reshape(len(summed) // 2, 2, *stacked.shape[1:])

    def sums(self, features: Floats) -> Floats:
        """Sum `features` (features, rows) over each training set and class."""
        features = features if self.weights is None else features * self.weights
        return self.total([features[:, part].sum(axis=1) for part in self.parts])

    def products(self, left: Floats, right: Floats) -> Floats:
        """Sum the products of two sets of features over each training set and class."""
        right = right if self.weights is None else right * self.weights
        return self.total([left[:, part] @ right[:, part].T for part in self.parts])


def plan_folds(validation: Any, target: Response) -> Folds:
    """Return the folds that `validation` plans for `target`. They omit rows of weight 0."""
    rows = target.counted
    if len(rows) < len(target.y) and getattr(validation, "_names_no_rows", False):
        folds: Folds = plan_folds(validation, target.take(rows))
        splits = [Split(rows[train], rows[test]) for train, test in folds.splits]
        return replace(folds, splits=splits, **target._asdict())
    folds = validation.plan(target.task.strata(target.y), target.groups)
    splits = list(folds.splits)
    if len(rows) < len(target.y):
        counted = ([np.intersect1d(part, rows) for part in split] for split in splits)
        stream = folds.delay is not None  # It may start with nothing learned.
        splits = [Split(a, b) for a, b in counted if len(b) and (len(a) or stream)]
    return replace(folds, y=target.y, splits=splits, task=target.task, weights=target.weights)


def stratified_splits(y: Encoded, groups: Ints | None, folds: int) -> list[Split]:
    """Cut unshuffled folds with like shares of each stratum, never dividing a group.

    There are fewer folds than asked for if groups, or rows of the rarest stratum, are too few.
    """
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold

    rarest = int(np.unique(y, return_counts=True)[1].min())
    if groups is None and rarest >= 2:
        splitter = StratifiedKFold(min(folds, rarest))
    else:
        groups = np.arange(len(y)) if groups is None else groups
        count = len(np.unique(groups))
        balanced = count <= _MOST_BALANCED_GROUPS and rarest >= folds
        kind = StratifiedGroupKFold if balanced else GroupKFold
        splitter = kind(min(folds, count))
    return [Split(*pair) for pair in splitter.split(y, y, groups) if all(map(len, pair))]


def rebalanced(splits: Sequence[Split], y: Encoded, usable: Bools) -> list[Split] | None:
    """Drop a few rows at random, so that all training sets have the same count of each class.

    In leave-one-out and the like, a training set has fewer positives exactly when its test rows
    have more. Any score that depends on that share then gives the labels away. Only `usable` rows
    count. The answer is None if the folds are not small, or if too many rows would go. It is None
    too unless the labels are binary: for other tasks the bias can only lower the score.
    """
    are_small = len(splits) >= _MANY_FOLDS and all(len(s.test) <= _SMALL_FOLD_ROWS for s in splits)
    if y.dtype != bool or not are_small:
        return None
    trains = [train[usable[train]] for train, _ in splits]
    counts = np.array([np.bincount(y[train], minlength=2) for train in trains])
    fewest, most = counts.min(axis=0), counts.max(axis=0)
    if (most - fewest > np.minimum(fewest, _SMALL_FOLD_ROWS)).any():
        return None
    rng, balanced = np.random.default_rng(0), []
    for train, (_, test), extra in zip(trains, splits, counts - fewest, strict=True):
        dropped = [rng.choice(train[y[train] == k], extra[k], replace=False) for k in (0, 1)]
        balanced.append(Split(train[~np.isin(train, np.concatenate(dropped))], test))
    return balanced


def _as_positions(given: ArrayLike) -> Ints:
    rows = np.asarray(given)
    return np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp, copy=False)


def _as_slice(rows: Ints) -> Rows:
    contiguous = len(rows) and rows[-1] - rows[0] + 1 == len(rows)
    return slice(rows[0], rows[-1] + 1) if contiguous else rows
