"""Cross-fitting of Joint's members: a model of all the sensors' columns for each split."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np

from sensoradd._data import Folds, Readings
from sensoradd._utils import Bools, Floats, Ints
from sensoradd.protocols import Evidence

_FEWEST_TREES = 2
"""However many splits share the trees, each has at least so many."""

_SHARES_ON_A_STREAM = 5
"""A stream's split has as many trees as one of five folds, so that a score does not depend on how
long the stream goes on. Its splits are many, but most are short."""

CATEGORIES_PER_COLUMN = 5
"""Under the column cap, so many categories count as one column."""


class JointModel(Protocol):
    """Fitted members that read all the sensors' columns."""

    def predict(self, sensors: Sequence[Readings], test: Ints | None = None) -> Floats:
        """Return each member's scores of new readings, or of the `test` rows of a split."""


_Model = TypeVar("_Model", bound=JointModel)


@dataclass(frozen=True, eq=False)
class CrossFitted(ABC, Generic[_Model]):
    """Holds the sensors, and fits a model to each split's training rows when it is first needed.

    A subclass says how to prepare a sensor's columns, and how to fit one model.

    Attributes
    ----------
    sensors, columns
        Each sensor's readings, and what `_prepare` made of them. Ready-made probabilities are not
        read, so they have no columns.
    grown
        Whether the members have trees, which are too slow to grow for every set of sensors.
    """

    folds: Folds
    _: KW_ONLY
    sensors: tuple[Readings, ...] = ()
    columns: tuple[Any, ...] = ()
    grown: bool = False

    quick: ClassVar[int] = 1
    """So many of the first members need no trees."""

    @property
    def empty(self) -> bool:
        """Whether there is no column to learn from."""
        return not any(self.columns)

    def add(self, evidence: Evidence) -> Self:
        """Return the state with one more sensor."""
        sensors = (*self.sensors, evidence.readings)
        new = () if evidence.ready_made else self._prepare(evidence.readings)
        return replace(self, sensors=sensors, columns=(*self.columns, new))

    def keep(self, sensors: Sequence[int]) -> Self:
        """Return the state with only the sensors at these positions."""
        kept = tuple(self.sensors[i] for i in sensors)
        return replace(self, sensors=kept, columns=tuple(self.columns[i] for i in sensors))

    def refine(self) -> Self:
        """Return the state with trees in every split. It is only for scoring and fitting."""
        return replace(self, grown=True)

    def scores(self) -> Any:
        """Return each member's validated scores; NaN where a row is not scored."""
        splits = self.folds.sensor_splits
        pairs = zip(self._models, splits, strict=True)
        by_split = [model.predict(self.sensors, test) for model, (_, test) in pairs]
        by_member = [*zip(*by_split, strict=True)][: None if self.grown else self.quick]
        return [self.folds.gather(member, splits) for member in by_member]

    @abstractmethod
    def fit(self, weights: Floats) -> _Model:
        """Return the model of all rows. Trees that have no weight in the blend are not grown."""

    @abstractmethod
    def _prepare(self, readings: Readings) -> Any:
        """Return what can be worked out for a sensor's columns without the other sensors."""

    @abstractmethod
    def _fit_split(self, split: int) -> _Model:
        """Return the model of one split's training rows."""

    @cached_property
    def _models(self) -> list[_Model]:
        return [self._fit_split(split) for split in range(len(self.folds.sensor_splits))]

    def _share_of(self, trees: int, least_shares: int = 1) -> int:
        """Return how many trees a split grows, if the splits share so many."""
        shares = len(self.folds.sensor_splits) if self.folds.delay is None else _SHARES_ON_A_STREAM
        return max(_FEWEST_TREES, trees // max(shares, least_shares)) if self.grown else 0


def within_cap(widths: Ints, importance: Callable[[], Floats], limit: int, spare: int = 0) -> Bools:
    """Mark the most important columns that fit under a cap of `limit`.

    `widths` are the columns' numbers of features. If any column must be left out, further ones are
    left out too, until there is room for `spare` new ones.
    """
    sizes, cap = np.maximum(widths, CATEGORIES_PER_COLUMN), CATEGORIES_PER_COLUMN * limit
    if sizes.sum() <= cap:
        return np.ones(len(sizes), dtype=bool)
    order = np.argsort(-importance() / sizes, kind="stable")
    order = order[sizes[order] <= cap]
    room = np.maximum(cap - CATEGORIES_PER_COLUMN * spare, sizes[order[:1]])
    return np.isin(np.arange(len(sizes)), order[sizes[order].cumsum() <= room])
