"""Cross-fitting of Joint's members: a model of all the sensors' columns for each split.

Splits that may scale the columns alike share one table of features. Each has its own Gram matrix,
which a new sensor borders and a subset slices, so no sum over the rows is taken twice.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, groupby
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from sensoradd._data import Folds, Layout, Readings, Response, Split, Store
from sensoradd._utils import Bools, Floats, Ints, Rows, chunks, fill, subsample
from sensoradd.protocols import Evidence

_MOST_TREE_ROWS = 5_000
"""On a longer stream, trees are grown on a sample of this size."""

_SHARES, _FEWEST_TREES = 5, 2
"""A split grows a fifth of the trees that are shared, or an equal part if the splits are more, but
at least two. A stream's splits each get a fifth, so that no score depends on the stream's end."""

_MOST_ABLATED_CELLS = 10_000
"""Usefulness is measured on at most about this many scores in each split."""

_CATEGORIES_PER_COLUMN = 5
"""Under the column cap, so many categories count as one column."""

_FREE_ONE_IN = 16
"""A split that passes the column cap frees one place in so many. It then need not rank its columns
again for each of the next few sensors."""

FULL_COVERAGE = 0.95
"""A column that is present on this share of the rows counts as complete. A model learns too little
from the other rows to know what its absence means."""

INDICATOR_SCALE = 2.0
"""A category's indicator is multiplied by this, which gives it a variance of at most 1."""


class JointModel(Protocol):
    """Fitted members that read all the sensors' columns."""

    def predict(self, sensors: Sequence[Readings]) -> Floats:
        """Return each member's scores of new readings."""


class SplitModels(Protocol):
    """The members of some splits. The last may train on all rows, and test none."""

    @property
    def empty(self) -> bool:
        """Whether there is no column to learn from."""

    def add(self, readings: Readings | None) -> Self:
        """Return the state with one more sensor. One that is not to be read is None."""

    def keep(self, sensors: Sequence[int]) -> Self:
        """Return the state with only the sensors at these positions."""

    def refine(self, effort: int) -> Self:
        """Return the state with `effort` times the usual trees, until its sensors change."""

    def scores(self) -> Iterator[tuple[Ints, Floats]]:
        """Yield each split's test rows, and each member's scores of them."""

    def without_each(self, weights: Floats) -> Iterator[tuple[Ints, Floats]]:
        """Yield some test rows, and how their weighted scores change without each sensor."""

    def fit(self, weights: Floats) -> JointModel:
        """Return the last split's model. Trees that have no weight in the blend are not grown."""


@dataclass(frozen=True, eq=False)
class CrossFitted:
    """Holds the members of every split, and last those of all rows.

    `credits` are the standard errors that a stack adds to the members' class gaps.
    """

    folds: Folds
    parts: tuple[SplitModels, ...]
    credits: tuple[float, ...] = ()

    @property
    def empty(self) -> bool:
        """Whether there is no column to learn from."""
        return all(part.empty for part in self.parts)

    def add(self, evidence: Evidence) -> "CrossFitted":
        """Return the state with one more sensor. Ready-made probabilities are not read."""
        readings = None if evidence.ready_made else evidence.readings
        return replace(self, parts=tuple(part.add(readings) for part in self.parts))

    def keep(self, sensors: Sequence[int]) -> "CrossFitted":
        """Return the state with only the sensors at these positions."""
        return replace(self, parts=tuple(part.keep(sensors) for part in self.parts))

    def refine(self, effort: int) -> "CrossFitted":
        """Return the state with trees, whose noise and time the screening of sets does without."""
        return replace(self, parts=tuple(part.refine(effort) for part in self.parts))

    def scores(self) -> list[Floats]:
        """Return each member's validated scores; NaN where a row is not scored."""
        tests, scores = zip(*(pair for part in self.parts for pair in part.scores()), strict=True)
        splits = [Split(test[:0], test) for test in tests]
        return [self.folds.gather(member, splits) for member in zip(*scores, strict=True)]

    def without_each(self, weights: Floats) -> tuple[Ints, Floats]:
        """Return some tested rows, and how their weighted scores change without each sensor."""
        pairs = (pair for part in self.parts for pair in part.without_each(weights))
        tests, scores = zip(*pairs, strict=True)
        return np.concatenate(tests), np.concatenate(scores, axis=1)

    def fit(self, weights: Floats) -> JointModel:
        """Return the model of all rows, given its members' weights in the blend."""
        return self.parts[-1].fit(weights)


class Sample:
    """The rows from which some splits learn, in the order of their `layout`.

    Attributes
    ----------
    tests
        The test rows of each split that has any, as positions in the stream.
    rows, target, whole
        The rows learned from, their labels, and whether those are all that the splits have.
    shares
        The number of parts into which the splits divide their trees.
    """

    def __init__(
        self, folds: Folds, splits: Sequence[Split], most: int, weights: Floats | None
    ) -> None:
        rows = np.flatnonzero(np.bincount(np.concatenate([r for split in splits for r in split])))
        sample = rows[subsample(folds.y[rows], most)]
        inside = [Split(*(np.flatnonzero(np.isin(sample, part)) for part in s)) for s in splits]
        weights = None if weights is None else weights[sample]
        self.layout = Layout(folds.task.halves(folds.y)[sample], inside, weights)
        self.tests = {split: test for split, (_, test) in enumerate(splits) if len(test)}
        self.rows, self.whole = sample[self.layout.order], len(sample) == len(rows)
        self.target: Response = folds.target.take(self.rows)
        self.shares = _SHARES if folds.delay is not None else max(len(self.tests), _SHARES)

    @cached_property
    def for_trees(self) -> list[Ints]:
        """For each split, the places among `rows` on which its trees are grown."""
        return [own[subsample(self.target.y[own], _MOST_TREE_ROWS)] for own in self.layout.trains]


@dataclass(frozen=True, eq=False)
class SharedFeatures(ABC):
    """The built-in members of splits that scale the columns alike. Each task has its own kind.

    When there are more columns than `max_columns`, each split keeps those that are most useful on
    its own training rows. The choice has therefore not seen the labels of the split's test rows.

    Attributes
    ----------
    reference
        The rows that set the columns' scales.
    sensors, columns
        Each sensor's readings, and the transformer of each of its columns that varies.
    stored, store
        The columns that some split may be using, each with what the trees read of it, and all
        their features.
    used, moments
        Which of those columns each split uses, shape (splits, columns), and their moments there.
    effort
        Multiplies the splits' trees, and each value draws others. At 0 those members are left out.
    """

    sample: Sample
    reference: Ints
    max_columns: int
    moments: tuple[Any, ...]
    used: Bools
    store: Store
    stored: dict[Any, Floats]
    sensors: tuple[Readings | None, ...] = ()
    columns: tuple[tuple[Any, ...], ...] = ()
    effort: int = 0

    most_rows: ClassVar[int]
    """On a longer stream the members learn from a sample of this size, and score every row."""

    credits: ClassVar[tuple[float, ...]] = ()

    @classmethod
    def start(cls, folds: Folds, max_columns: int) -> CrossFitted:
        """Return the state before any sensor.

        On a stream a scale may come only from earlier rows, so it is set anew when they double.
        """
        everything = every_row(folds)
        alike = [([*folds.sensor_splits], folds.reference)]
        if folds.delay is not None:
            eras = groupby(folds.splits, lambda split: len(split.train).bit_length())
            alike = [(splits, splits[0].train) for splits in ([*era] for _, era in eras)]
        if len(folds.reference) < len(folds.y):
            alike.append(([], everything.train))
        alike[-1][0].append(everything)
        parts = []
        for splits, reference in alike:
            sample = Sample(folds, splits, cls.most_rows, folds.target.effective)
            moments, used = cls._no_moments(sample), np.empty((len(splits), 0), bool)
            store = Store.of(np.empty((0, len(sample.rows))))
            parts.append(cls(sample, reference, max_columns, moments, used, store, {}))
        return CrossFitted(folds, tuple(parts), cls.credits)

    @property
    def empty(self) -> bool:
        return not self.used.any()

    def add(self, readings: Readings | None) -> Self:
        new = () if readings is None else tuple(self._transformers(readings))
        sensors, columns = (*self.sensors, readings), (*self.columns, new)
        return replace(self, sensors=sensors, columns=columns, effort=0).with_columns(new)

    def keep(self, sensors: Sequence[int]) -> Self:
        kept = tuple(self.sensors[i] for i in sensors)
        columns = tuple(self.columns[i] for i in sensors)
        state = replace(self, sensors=kept, columns=columns, effort=0)
        used = self.used & np.array([column in state.places for column in self.stored], dtype=bool)
        if used.sum(axis=1).min() < len(state.places) <= self.max_columns:  # Now all have room.
            return state.using(np.zeros_like(used)).compacted().with_columns([*state.places])
        return state.using(used)

    def refine(self, effort: int) -> Self:
        return replace(self, effort=effort)

    def scores(self) -> Iterator[tuple[Ints, Floats]]:
        sample = self.sample
        for split, test in sample.tests.items():
            if sample.whole:
                own = sample.layout.tests[split]
                question = self._features(split, own), self._table(split, own)
                yield sample.rows[own], self._scores(split, *question)
                continue
            columns = self._columns_of(split)
            for rows in chunks(len(test), int(self.in_use[split].sum())):
                features = self._expand(columns, test[rows])
                table = [
                    column.for_trees(own) for column, own in zip(columns, features, strict=True)
                ]
                empty = np.empty((0, len(test[rows])))
                question = np.concatenate([empty, *features]), np.concatenate([empty, *table])
                yield test[rows], self._scores(split, *question)

    def without_each(self, weights: Floats) -> Iterator[tuple[Ints, Floats]]:
        sample, outputs = self.sample, math.prod(self.sample.target.task.shape)
        for split in sample.tests:
            rows = np.arange(len(sample.rows))[sample.layout.tests[split]]
            rows = rows[:: len(rows) * outputs // _MOST_ABLATED_CELLS + 1]
            question = self._features(split, rows), self._table(split, rows)
            yield sample.rows[rows], self._changes(split, *question, weights)

    @abstractmethod
    def fit(self, weights: Floats) -> JointModel: ...

    def with_columns(self, columns: Sequence[Any]) -> Self:
        """Add columns in batches about as large as the cap, so that the matrices stay small."""
        batches = _sizes(columns).cumsum() // (_CATEGORIES_PER_COLUMN * self.max_columns + 1)
        state = self
        for batch in np.unique(batches):
            state = state.extended([*compress(columns, batches == batch)]).capped()
        return state

    def extended(self, columns: Sequence[Any]) -> Self:
        """Return the state with more columns. Only their own sums and products are computed."""
        (y, _, task, _), layout = self.sample.target, self.sample.layout
        features = self._expand(columns, self.sample.rows)
        pairs = zip(columns, features, strict=True)
        stored = self.stored | {c: c.for_trees(own).astype(np.float32) for c, own in pairs}
        new = np.concatenate(features)
        store = self.store.append(new)
        sums = layout.products(task.target_matrix(y), new).sum(axis=1)
        edges = layout.products(store.features, new)
        wanted = np.pad(self.in_use, [(0, 0), (0, len(new))], constant_values=True)
        splits = zip(self.moments, sums, edges, wanted, strict=True)
        moments = tuple(old.extend(own, edge[:, rows]) for old, own, edge, rows in splits)
        used = np.pad(self.used, [(0, 0), (0, len(columns))], constant_values=True)
        return replace(self, stored=stored, store=store, used=used, moments=moments)

    def capped(self) -> Self:
        """Return the state in which each split has only its most important columns, if too many."""
        used, sizes = self.used.copy(), _sizes([*self.stored])
        cap = _CATEGORIES_PER_COLUMN * self.max_columns
        room = cap - _CATEGORIES_PER_COLUMN * (self.max_columns // _FREE_ONE_IN)
        for split in np.flatnonzero(used @ sizes > cap).tolist():
            own = np.flatnonzero(used[split])
            order = own[np.argsort(-self._importance(split) / sizes[own], kind="stable")]
            order = order[sizes[order] <= cap]
            used[split] = False
            used[split, order] = sizes[order].cumsum() <= np.maximum(room, sizes[order[:1]])
        return self if np.array_equal(used, self.used) else self.using(used).compacted()

    def using(self, used: Bools) -> Self:
        """Return the state in which each split has only those of its columns that are `used`."""
        splits = zip(self.moments, self.in_use, used[:, owners(self.stored)], strict=True)
        moments = tuple(own.select(np.flatnonzero(new[old])) for own, old, new in splits)
        return replace(self, used=used, moments=moments)

    def compacted(self) -> Self:
        """Return the state without the features that no split uses."""
        wanted = np.asarray(self.used.any(axis=0))
        store = Store.of(self.store.features[self.in_use.any(axis=0)])
        stored = dict(compress(self.stored.items(), wanted))
        return replace(self, stored=stored, store=store, used=self.used[:, wanted])

    @cached_property
    def in_use(self) -> Bools:
        """Which features of the store each split uses."""
        return self.used[:, owners(self.stored)]

    @cached_property
    def places(self) -> dict[Any, int]:
        """The position of each column's sensor."""
        return {column: place for place, own in enumerate(self.columns) for column in own}

    @cached_property
    def _models(self) -> dict[int, Any]:
        return {split: self._fit_split(split) for split in self.sample.tests}

    def _share_of(self, trees: int) -> int:
        """Return how many trees a split grows, if the splits share so many."""
        return self.effort * max(_FEWEST_TREES, trees // self.sample.shares)

    def _seed(self, split: int) -> int:
        return (self.effort - 1) * len(self.used) + split

    def _columns_of(self, split: int) -> list[Any]:
        return [*compress(self.stored, self.used[split].tolist())]

    def _sensors_of(self, split: int) -> Ints:
        """Return the position of the sensor that each of a split's columns belongs to."""
        return np.array([self.places[column] for column in self._columns_of(split)], dtype=np.intp)

    def _features(self, split: int, rows: Rows) -> Floats:
        """Return a split's features on some of the sample's rows."""
        features, used = self.store.features[:, rows], self.in_use[split]
        return features if used.all() else features[used]

    def _table(self, split: int, rows: Rows) -> Floats:
        """Return what a split's trees read of some of the sample's rows."""
        blocks = compress(self.stored.values(), self.used[split].tolist()) if self.effort else ()
        table = np.concatenate([np.empty((0, len(self.sample.rows)), np.float32), *blocks])
        return table[:, rows] if isinstance(rows, slice) else table.take(rows, axis=1)

    def _expand(self, columns: Sequence[Any], rows: Ints) -> list[Floats]:
        sensors: Any = self.sensors
        return [
            fill(c.expand(sensors[self.places[c]].values[c.column].take(rows))) for c in columns
        ]

    def _transformers(self, readings: Readings) -> Iterator[Any]:
        for column, categories in enumerate(readings.schema.categories):
            values = readings.values[column].take(self.reference)
            observed = values[~np.isnan(values)]
            if len(observed) and observed.min() < observed.max():
                complete = len(observed) >= FULL_COVERAGE * len(values)
                yield self._transformer(column, observed, categories is not None, complete)

    @classmethod
    @abstractmethod
    def _no_moments(cls, sample: Sample) -> tuple[Any, ...]:
        """Return each split's moments of no features. They can `extend` and `select`."""

    @abstractmethod
    def _transformer(self, column: int, observed: Floats, categorical: bool, complete: bool) -> Any:
        """Return what turns a column into features, given its readings on the reference rows."""

    @abstractmethod
    def _importance(self, split: int) -> Floats:
        """Rate each of a split's columns on its training rows."""

    @abstractmethod
    def _fit_split(self, split: int) -> Any:
        """Return the members of one split's training rows."""

    @abstractmethod
    def _scores(self, split: int, features: Floats, table: Floats) -> Floats:
        """Return each of a split's members' scores of some rows."""

    @abstractmethod
    def _changes(self, split: int, features: Floats, table: Floats, weights: Floats) -> Floats:
        """Return how the weighted sum of `_scores` changes without each sensor in turn."""


def every_row(folds: Folds) -> Split:
    """Return the split of the final model, which trains on every row and tests none."""
    return Split(np.arange(len(folds.y)), np.arange(0))


def owners(columns: Any) -> Ints:
    """Return the position of the column that makes each feature."""
    return np.repeat(np.arange(len(columns)), [column.width for column in columns] or 0)


def _sizes(columns: Sequence[Any]) -> Ints:
    """Return what each column counts for under the cap, in categories."""
    return np.array([max(c.basis.width, _CATEGORIES_PER_COLUMN) for c in columns], dtype=np.intp)
