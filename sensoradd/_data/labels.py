"""The labelled rows: as a run reads them, and as the caller gave them and may continue them."""

from collections.abc import Hashable, Iterable, Sequence, Sized
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._data.alignment import index_of, join, refuse_overlap
from sensoradd._data.encoding import (
    FEWEST_OF_A_CLASS,
    as_numbers,
    as_weights,
    check_classes,
    read_target,
    with_weights,
    without_weightless,
)
from sensoradd._data.frames import as_pandas, as_vector, without_gaps
from sensoradd._data.serial import Memory, is_one_record
from sensoradd._data.task import BOOLEAN, Regression, Response, Task
from sensoradd._data.timing import Periods, Recipe, Timeline, Timing
from sensoradd._utils import MAX_ROWS, Encoded, Floats, Ints, listing, plain


@dataclass(frozen=True, eq=False)
class Labels:
    """The labelled rows, encoded by their `task`, with their ids if they came with any.

    `group_ids` holds the row ids that the groups came with. `given` holds classes or numbers as
    they came. `timing` came with labels from logs, and `stamps` are the rows' units and times where
    their ids are something else.

    Unless the caller gave groups, they follow from any `timeline` in which rows are alike within a
    `gap`. If they are blocks of time, `periods` keep that gap between training and test. `order`
    puts the rows back in order of time.
    """

    y: Encoded
    index: pd.Index | None
    groups: Ints | None = None
    task: Task = BOOLEAN
    group_ids: pd.Index | None = None
    weights: Floats | None = None
    given: Encoded | None = None
    periods: Periods | None = None
    order: Ints | None = None
    timing: Timing | None = None
    timeline: Timeline | None = None
    gap: float = 0.0
    stamps: pd.Index | None = None

    @classmethod
    def read(
        cls,
        y: Any,
        pos_label: Any = None,
        groups: Any = None,
        task: Task | str | None = "binary",
        weights: Any = None,
        fewest: int = FEWEST_OF_A_CLASS,
    ) -> "Labels":
        """Check and copy the caller's labels, groups and weights.

        `task` is a name, or None to tell it from the labels. New rows pass a run's own task. One
        of several classes needs `fewest` rows.
        """
        y, groups, weights = as_pandas(y), as_pandas(groups), as_pandas(weights)
        if hasattr(y, "__len__") and len(y) > MAX_ROWS:
            raise ValueError(f"y has {len(y):,} rows; the limit is {MAX_ROWS:,}. Pass a sample.")
        known, timing = isinstance(task, Task), Timing.of(y)
        task, encoded = read_target(y, task, pos_label)
        rows = cls(encoded, index_of(y), task=task, timing=timing)
        if groups is not None:
            rows = replace(rows, groups=pd.factorize(rows.aligned("groups", groups))[0])
        elif timing is not None:
            rows = rows.along(timing.timeline(y.index), timing.gap)
        target = rows.target
        if weights is not None:
            target = with_weights(target, rows.aligned("weights", weights))
        given = None if encoded.dtype == bool else as_vector("y", y).copy()
        if not known and given is not None:
            target = without_weightless(target, given)
            check_classes(target, fewest)
        labels = replace(rows, **target._asdict(), group_ids=index_of(groups), given=given)
        labels = labels.timed_by(labels.index)
        if not known and given is not None and isinstance(labels.task, Regression):
            in_time = (given if labels.order is None else given[labels.order]).astype(float)
            labels = replace(labels, task=labels.task.limited(in_time, timing and timing.cap))
        return labels

    @classmethod
    def of_table(cls, table: pd.DataFrame, y: Any, **options: Any) -> "Labels":
        """Read labels that came with `table`. If they lack ids or a timing, they take its own."""
        y, ids = as_pandas(y), index_of(table)
        if ids is not None and index_of(y) is None and isinstance(y, Sized) and len(y) == len(ids):
            y = pd.Series(y if isinstance(y, pd.Categorical) else as_vector("y", y), ids)
        if (timing := Timing.of(table)) and isinstance(y, pd.Series) and not Timing.of(y):
            y = timing.attached(y.copy())
        return cls.read(y, **options)

    def take(self, rows: Ints) -> "Labels":
        """Return the labels of some rows, with the folds of time that suit those rows alone."""
        y, groups, task, weights = self.target.take(rows)
        stamps = None if self.stamps is None else self.stamps[rows]
        part = Labels(y, self.ids[rows], task=task, timing=self.timing, stamps=stamps)
        if weights is not None:
            part = replace(part, **with_weights(part.target, weights)._asdict())
        if self.timeline is not None:
            units, times = (column[rows] for column in self.timeline)
            return part.along(Timeline(pd.factorize(units)[0], times - times.min()), self.gap)
        order = None if self.order is None else np.argsort(np.argsort(self.order)[rows])
        groups = None if groups is None else pd.factorize(groups)[0]
        return replace(part, groups=groups, order=order)

    def timed_by(self, index: pd.Index | None) -> "Labels":
        """Return the labels with the groups or the order that an index of their rows implies.

        A join or a file drops the `Timing` of labels from logs, but not their index. It is believed
        only if the labels are serial along it, since it may as well hold sites and sample numbers.
        """
        if self.groups is not None or index is None or not (timeline := Timeline.of(index)):
            return self
        target, as_given = self.target, Memory.of(self.target)
        memory = timeline.memory(target)
        if not (memory or as_given.labels or timeline.units.any()):
            timeline = timeline.taking_turns()
            memory = timeline.memory(target)
        if not memory:
            return self
        units, order = timeline.units, timeline.order
        if units.any() and not is_one_record(units[order], self.y[order]):
            return self.along(timeline, timeline.gap(memory))
        return replace(self, order=order) if as_given.sorted or memory > as_given.labels else self

    @cached_property
    def ids(self) -> pd.Index:
        """The rows' ids: their index, or else their positions."""
        return pd.RangeIndex(len(self.y)) if self.index is None else self.index

    @property
    def window(self) -> Recipe | None:
        """How the rows were made, if the labels are from logs."""
        return self.timing.window if self.timing else None

    @cached_property
    def units(self) -> Timeline:
        """Each row's machine or patient, and its time. Without either, all rows are one record."""
        rows = np.arange(len(self.y))
        timeline = self.timeline or Timeline.of(self.index if self.stamps is None else self.stamps)
        units, times = timeline or (0 * rows, rows if self.order is None else self.order.argsort())
        own = None if self.timeline or units.any() else self.groups
        return Timeline(units if own is None else own, times.astype(float))

    @property
    def target(self) -> Response:
        return Response(self.y, self.groups, self.task, self.weights)

    def match(self, owner: str, length: int, index: pd.Index | None) -> Ints | None:
        """Find each labelled row among `owner`'s rows: -1 if absent; None if all are in place."""
        if index is not None and self.index is not None:
            return join(owner, index, self.index)
        if length != len(self.y):
            raise ValueError(
                f"{owner} has {length:,} rows, but there are {len(self.y):,} labels. Pass one row "
                "a label, in the same order, or pandas objects that share an index."
            )
        if index is None:
            return None
        is_reordered = index.dtype.kind in "iu" and not index.is_monotonic_increasing
        if is_reordered and np.array_equal(np.sort(index), np.arange(length)):
            raise ValueError(
                f"{owner} is indexed by the row numbers in another order, and y has no index, so "
                "rows could match either way. Pass y as a Series to match by index, or call "
                ".reset_index(drop=True) to match by position."
            )
        if self.group_ids is not None:
            refuse_overlap(owner, index, "groups", self.group_ids)
        return None

    def aligned(self, what: str, given: Any) -> Encoded:
        """Return one of the "groups" or "weights" that were `given` for each labelled row."""
        values = as_vector(what, given)
        places = self.match(what, len(values), index_of(given))
        if places is not None:
            values = np.where(places < 0, np.array(None), values[places].astype(object))
        return without_gaps(what, values, f"Give every labelled row a {what.removesuffix('s')}.")

    def along(self, timeline: Timeline, gap: float) -> "Labels":
        """Return the labels in the groups that keep rows within `gap` of each other together."""
        groups, periods = timeline.plan(self.target, gap)
        timed: dict[str, Any] = {"order": timeline.order, "timeline": timeline, "gap": gap}
        return replace(self, groups=groups, periods=periods, **timed)


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """Rows with the caller's own labels, groups and weights, and what is needed to read them."""

    y: Encoded
    index: pd.Index | None = None
    groups: Encoded | None = None
    weights: Encoded | None = None
    timing: Timing | None = None
    task: str = "binary"
    classes: tuple[Any, ...] = (False, True)
    pos_label: Any = None

    @classmethod
    def joined(cls, parts: Iterable["LabelledRows"]) -> "LabelledRows":
        """Put later rows after the first ones."""
        first, *later = parts
        index, timing = first.index, first.timing
        if index is not None and later:
            index = index.append([part.index for part in later]).set_names(index.names)
        for part in later:
            timing = timing and timing.merged(part.timing)
        columns: dict[str, Any] = {
            what: _chain([getattr(part, what) for part in (first, *later)])
            for what in ("y", "groups", "weights")
            if getattr(first, what) is not None
        }
        return replace(first, **columns, index=index, timing=timing)

    @property
    def ids(self) -> pd.Index:
        """The rows' ids: their index, or else their positions."""
        return pd.RangeIndex(len(self.y)) if self.index is None else self.index

    @property
    def comparable(self) -> Encoded:
        """The labels in a form that does not depend on how they are spelled, or on other rows."""
        if self.task == "binary":
            return np.asarray(self.y == self.classes[-1], dtype=bool)
        if self.task == "regression":
            return self.y.astype(float)
        codes, found = pd.factorize(self.y)
        return np.array([f"{c:.17g}" if isinstance(c, float) else str(c) for c in found])[codes]

    def arguments(self) -> dict[str, Any]:
        """Return the arguments of `Labels.read` that give these rows."""
        y: Any = self.y
        if self.task == "multiclass":
            y = pd.Categorical(y, self.classes, ordered=True)
        columns = {"y": y, "groups": self.groups, "weights": self.weights}
        if self.index is not None:  # By id, since other labels may take the place of these.
            columns = {k: v if v is None else pd.Series(v, self.index) for k, v in columns.items()}
        if self.timing:
            self.timing.attached(columns["y"])
        return columns | {"task": self.task, "pos_label": self.pos_label}


class LabelStream:
    """Labelled rows that keep arriving. Appending some takes no longer for a long stream."""

    def __init__(self, labels: Labels, y: Any, groups: Any, weights: Any) -> None:
        """Begin with `labels`, and copy the arguments from which they were read."""
        task, (groups, weights) = labels.task, _columns(labels, groups, weights)
        about = labels.timing, task.name, task.classes, task.pos_label
        self.first = LabelledRows(as_vector("y", y).copy(), labels.index, groups, weights, *about)
        self._labels, self._later, self.length = labels, list[LabelledRows](), len(labels.y)

    @property
    def labels(self) -> Labels:
        """All the rows so far, read as a new controller would read them."""
        if len(self._labels.y) < self.length:
            self._labels = self.labels_with()
        return self._labels

    def labels_with(self, *rows: LabelledRows) -> Labels:
        """Return the labels as they would be with more rows."""
        self._later = [LabelledRows.joined(self._later)] if self._later else []
        return Labels.read(**LabelledRows.joined([self.first, *self._later, *rows]).arguments())

    def __contains__(self, id: object) -> bool:
        return id in (range(self.length) if self.first.index is None else self._ids)

    def ids_of(self, rows: LabelledRows) -> pd.Index:
        """Return the ids that new rows will have."""
        return self.length + rows.ids if rows.index is None else rows.index

    def append(self, rows: LabelledRows) -> None:
        """Add rows that `checked` has returned."""
        if rows.index is not None:
            self._ids.update(rows.index.tolist())
        if len(rows.y):
            self._later.append(rows)
            self.length += len(rows.y)

    def checked(self, y: Any, groups: Any, weights: Any, ids: pd.Index | None) -> LabelledRows:
        """Check and copy new rows. If `y` has no ids, they may come from their readings."""
        first, values = self.first, without_gaps("y", y).copy()
        if self.length + len(values) > MAX_ROWS:
            raise ValueError(f"y would pass the limit of {MAX_ROWS:,} rows. Pass a sample.")
        if not first.classes:
            as_numbers("y", values)
        elif unknown := set(map(plain, set(values))).difference(first.classes):
            raise ValueError(
                f"y has the new class {listing(unknown)}, not one of {listing(first.classes)}. "
                "Correct it or, if it is real, start a new controller on all the labels."
            )
        columns = _columns(Labels(values, index_of(y)), groups, weights)
        for what, column in zip(("groups", "weights"), columns, strict=True):
            if len(values) and (column is None) != (getattr(first, what) is None):
                have, move = ("have", "pass") if column is None else ("have no", "leave out")
                raise ValueError(
                    f"The earlier rows {have} {what}, so {move} {what} for the new ones."
                )
        if columns[1] is not None:
            as_weights(columns[1])
        timing = Timing.of(y)
        if first.timing and timing and not first.timing.is_like(timing):
            raise ValueError(
                "y was made from logs with another window or horizon than the earlier labels. Make "
                "it as those were made."
            )
        index = self._new_ids(ids if index_of(y) is None else y.index, len(values))
        return LabelledRows(values, index, *columns, timing)

    def _new_ids(self, index: pd.Index | None, rows: int) -> pd.Index | None:
        """Return the ids of so many new rows, unless they repeat or are of another kind."""
        known = self.first.index
        if known is None or not rows:
            return None
        if index is None or len(index) != rows:
            are_positions = 0 in self and self.length - 1 in self and self.length not in self
            if not are_positions:  # As they are in pandas' default index.
                raise ValueError(
                    f"The rows have ids, such as {listing(known, 2)}, but the new y has none. Pass "
                    "it as a Series that is indexed by the new rows' ids."
                )
            index = pd.RangeIndex(self.length, self.length + rows)
        ids = index.tolist()
        if _kind(ids[0]) != _kind(next(iter(known[:1]))):
            raise ValueError(
                f"y has ids such as {ids[0]!r}, but the earlier rows have {known[0]!r}. Use the "
                "same levels, types and time zone."
            )
        if len(set(ids)) < rows or not self._ids.isdisjoint(ids):
            repeated = index[index.duplicated() | [id in self._ids for id in ids]].unique()
            raise ValueError(
                f"y repeats the row id {listing(repeated)}. Pass only new rows, each with an id of "
                "its own. To correct a label, pass all the labels to Controller.resume."
            )
        return index

    @cached_property
    def _ids(self) -> set[Hashable]:
        ids = self.first.ids
        if not ids.is_unique:
            raise ValueError(
                f"The earlier rows repeat the id {listing(ids[ids.duplicated()].unique())}, so new "
                "readings cannot be matched. Start with unique ids, or with none."
            )
        return set(ids.tolist())


def _columns(labels: Labels, groups: Any, weights: Any) -> tuple[Encoded | None, Encoded | None]:
    def column(what: str, given: Any) -> Encoded | None:
        return None if given is None else labels.aligned(what, as_pandas(given)).copy()

    return column("groups", groups), column("weights", weights)


def _chain(columns: Sequence[Encoded]) -> Encoded:
    """Join arrays. Numbers never turn into text, nor booleans into numbers."""
    kinds = {column.dtype.kind for column in columns}
    return np.concatenate(columns, dtype=None if len(kinds) == 1 or kinds <= set("iuf") else object)


def _kind(id: Hashable) -> list[tuple[bool, bool, str]]:
    """Describe each level of a row's id: whether it is text, or a number, and its time zone."""
    levels = id if isinstance(id, tuple) else [id]
    return [(isinstance(v, str), isinstance(v, Real), str(getattr(v, "tz", None))) for v in levels]
