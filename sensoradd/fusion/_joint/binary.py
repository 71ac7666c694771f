"""Joint's built-in members for binary labels, updated in every split as sensors are added."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np

from sensoradd._data import Folds, Layout, Readings, Split
from sensoradd._utils import Bools, Floats, Ints, fill, subsample
from sensoradd.fusion._joint.cross_fit import CATEGORIES_PER_COLUMN, CrossFitted, within_cap
from sensoradd.fusion._joint.discriminants import Members, Scaler, expand, owners
from sensoradd.fusion._joint.gaussians import Gaussians
from sensoradd.fusion._store import Store
from sensoradd.models._trees import MOST_TREE_ROWS, extra_trees
from sensoradd.protocols import Evidence

_MOST_ROWS = 50_000
"""On a longer stream the members learn from a sample of this size, and score every row."""

_FEWEST_ON_A_STREAM = 25
"""On a stream, a column's scale is set only once it has had so many readings."""

_TREES, _SHARED_TREES = 30, 20
"""The number of trees in a fitted model, and the number that the splits divide among them."""

_FREE_ONE_IN = 16
"""A split that passes the column cap frees one place in so many. It then need not rank its columns
again for each of the next few sensors."""

_CREDITS = (2.0, 1.0, 2.0)
"""The standard errors that the stack adds to the class gaps of the linear discriminant, the
quadratic one and the trees. With few rows, an average of the three beats learned weights."""


@dataclass(frozen=True, eq=False)
class CrossFittedDiscriminants(CrossFitted[Members]):
    """The members of each split, and last of all rows, with the features that they share.

    A sensor's `columns` map the scaler of each column that varies to the first split to use it.
    When there are more columns than `max_columns`, each split keeps those that are most useful on
    its own training rows. The choice has therefore not seen the labels of the split's test rows.

    Attributes
    ----------
    sample, layout
        The rows learned from, in increasing order, and their layout.
    stored, store
        The columns that some split may be using, and their features.
    used, gaussians
        Which of those columns each split uses, shape (splits, columns), and their moments there.
    """

    max_columns: int
    sample: Ints
    layout: Layout
    store: Store
    used: Bools
    gaussians: tuple[Gaussians, ...]
    stored: tuple[Scaler, ...] = ()

    quick = 2

    @classmethod
    def start(cls, folds: Folds, max_columns: int) -> Self:
        """Return the state before any sensor."""
        sample, layout = subsample(folds.y, _MOST_ROWS), folds.layout
        if len(sample) < len(folds.y) or folds.sensor_splits is not folds.splits:
            splits = [*folds.sensor_splits, Split(sample, sample[:0])]
            inside = [Split(*(np.flatnonzero(np.isin(sample, part)) for part in s)) for s in splits]
            layout = Layout(folds.y[sample], inside)
        layout = layout.weighted(folds.target.take(sample).effective)
        gaussians = tuple(map(Gaussians.empty, layout.counts))
        store, used = Store.of(np.empty((0, len(sample)))), np.empty((len(gaussians), 0), bool)
        return cls(folds, max_columns, sample, layout, store, used, gaussians)

    @property
    def empty(self) -> bool:
        return not self.used.any()

    @property
    def credits(self) -> tuple[float, ...]:
        """Each member's credit in the blend."""
        return _CREDITS if self.grown else _CREDITS[: self.quick]

    def add(self, evidence: Evidence) -> Self:
        state = super().add(evidence)
        return state.with_columns(dict(state.columns[-1]))

    def keep(self, sensors: Sequence[int]) -> Self:
        state = super().keep(sensors)
        firsts = {scaler: first for own in state.columns for scaler, first in dict(own).items()}
        used = self.used & np.array([scaler in firsts for scaler in self.stored], dtype=bool)
        uncapped = sum(len(used) - first for first in firsts.values())
        if used.sum() < uncapped and len(firsts) <= self.max_columns:  # Now there is room for all.
            return state.using(np.zeros_like(used)).compacted().with_columns(firsts)
        return state.using(used)

    def scores(self) -> Any:
        if len(self.sample) < len(self.folds.y):
            return super().scores()
        return self.layout.gather(self._test_scores)

    def without_each(self, weights: Floats) -> Floats:
        """Return the weighted sum of `scores` on `sample` without each sensor in turn."""
        return self.layout.gather(
            self._models[i].without_each(self._test_features(i), scores, len(self.sensors), weights)
            for i, scores in enumerate(self._test_scores[: len(self.folds.splits)])
        )

    def fit(self, weights: Floats) -> Members:
        return self._members(len(self.used) - 1, _TREES if self.grown and weights[-1] else 0)

    def _prepare(self, readings: Readings) -> dict[Scaler, int]:
        """Fit a scaler to each column that varies.

        On a stream, a column that is missing or stuck at first waits for a split whose training
        rows show it well enough to set its scale.
        """
        folds, firsts = self.folds, {}
        samples = [folds.reference]
        if folds.delay is not None:
            samples = [*(train for train, _ in folds.splits), np.arange(len(readings))]
        for column in range(len(readings.values)):
            for split, rows in enumerate(samples):
                fewest = _FEWEST_ON_A_STREAM if split < len(samples) - 1 else 0
                if scaler := Scaler.fit(len(self.sensors), column, readings, rows, fewest):
                    firsts[scaler] = split
                    break
        return firsts

    def _fit_split(self, split: int) -> Members:
        return self._members(split, self._share_of(_SHARED_TREES))

    def _members(self, split: int, trees: int = 0) -> Members:
        scalers, model = tuple(compress(self.scalers, self.used[split])), self.gaussians[split]
        if not trees or model.unfittable:
            return Members(scalers, model)
        y, weights, rows = self.layout.y, self.layout.weights, self.layout.trains[split]
        rows = rows[subsample(y[rows], MOST_TREE_ROWS)]
        table = self.store.features[np.ix_(self.in_use[split], rows)].T
        weights = None if weights is None else weights[rows]
        return Members(scalers, model, extra_trees(table, y[rows], trees, split, weights))

    def with_columns(self, firsts: dict[Scaler, int]) -> Self:
        """Add columns in batches about as large as the cap, so that the matrices stay small."""
        sizes = np.maximum([scaler.basis.width for scaler in firsts], CATEGORIES_PER_COLUMN)
        batches = sizes.cumsum() // (CATEGORIES_PER_COLUMN * self.max_columns + 1)
        state = self
        for batch in np.unique(batches):
            state = state.extended(dict(compress(firsts.items(), batches == batch))).capped()
        return state

    def extended(self, firsts: dict[Scaler, int]) -> Self:
        """Return the state with more columns. Only their own sums and products are computed."""
        ready = np.arange(len(self.used))[:, None] >= list(firsts.values())
        state = replace(self, stored=(*self.stored, *firsts), used=np.hstack([self.used, ready]))
        rows = self.sample[self.layout.order]
        new = fill(expand(state.scalers[len(self.stored) :], self.sensors, rows))
        store, gaussians = self.store.append(new), []
        sums, products = self.layout.sums(new), self.layout.products(store.features, new)
        for split, own in enumerate(state.in_use):
            added = own[self.store.size :]
            edge = products[split].compress(own, axis=1).compress(added, axis=2)
            gaussians.append(self.gaussians[split].extend(sums[split][:, added], edge))
        return replace(state, store=store, gaussians=tuple(gaussians))

    def capped(self) -> Self:
        """Return the state in which no split has more than `max_columns` columns."""
        used, widths = self.used.copy(), np.bincount(owners(self.stored))
        limit, spare = self.max_columns, self.max_columns // _FREE_ONE_IN
        for split, own in enumerate(self.used):
            used[split, own] = within_cap(
                widths[own], self._members(split).importance, limit, spare
            )
        return self if np.array_equal(used, self.used) else self.using(used).compacted()

    def using(self, used: Bools) -> Self:
        """Return the state in which each split has only those of its columns that are `used`."""
        splits = zip(self.gaussians, self.in_use, used[:, owners(self.stored)], strict=True)
        gaussians = tuple(model.select(np.flatnonzero(new[old])) for model, old, new in splits)
        return replace(self, used=used, gaussians=gaussians)

    def compacted(self) -> Self:
        """Return the state without the features that no split uses."""
        wanted = np.asarray(self.used.any(axis=0))
        store = Store.of(self.store.features[self.in_use.any(axis=0)])
        stored = tuple(compress(self.stored, wanted))
        return replace(self, stored=stored, store=store, used=self.used[:, wanted])

    @cached_property
    def scalers(self) -> list[Scaler]:
        """The `stored` scalers with their sensors' present positions, or -1 for one not kept."""
        places = {scaler: place for place, own in enumerate(self.columns) for scaler in own}
        return [replace(scaler, sensor=places.get(scaler, -1)) for scaler in self.stored]

    @cached_property
    def in_use(self) -> Bools:
        """Which features of the store each split uses."""
        return self.used[:, owners(self.stored)]

    @cached_property
    def _test_scores(self) -> list[Floats]:
        count = len(self.credits)
        return [own.scores(self._test_features(i))[:count] for i, own in enumerate(self._models)]

    def _test_features(self, split: int) -> Floats:
        features, used = self.store.features[:, self.layout.tests[split]], self.in_use[split]
        return features if used.all() else features[used]
