"""A user's own table, replayed under fresh splits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._data import Labels, as_pandas, index_of
from sensoradd._data.time_order import TimeOrder
from sensoradd._search import SensorTable
from sensoradd._utils import Encoded, Ints, check_count, check_number, rarer_count
from sensoradd.sensor import split_sensors
from sensoradd.simulation._world import Draw, World, generator

_PILOT_ROWS = 150
"""Enough rows to rank sensors roughly, and few enough to leave most to the stream."""

_ATTEMPTS = 200
"""So many random splits are tried, to find one in which every part holds both classes."""


def from_table(
    frame: Any,
    y: Any,
    sensors: Mapping[str, Any] | None = None,
    *,
    groups: Any = None,
    pos_label: Any = None,
    task: str | None = None,
    order: Sequence[str] | None = None,
    rows: int | None = None,
    test_share: float = 0.3,
    costs: float | Mapping[str, float] = 1.0,
) -> World:
    """Replay your own table: each replicate sets other rows, or other whole groups, aside to test.

    The replicates share rows, so the Monte Carlo errors describe this table, and not new data. If
    the rows are in order of time and the readings drift, the test rows are one period, with a gap
    before and after it. Exact copies of rows are left out, and near copies stay on one side.

    Parameters
    ----------
    frame, sensors
        As for `split_sensors`.
    y, groups, pos_label, task
        As for `Controller`.
    order
        The sensors to offer, in their prior order. By default each replicate ranks them all on
        a pilot of 150 rows, or a quarter of those not under test, and leaves it out of the stream.
    rows
        Subsample the stream to this many rows, to learn what fewer labels would do. A split by
        group that leaves fewer is used as it is.
    test_share
        The share of rows, or of groups, to set aside.
    costs
        What every sensor costs to try, or a mapping from names to costs; 1 for the rest.
    """
    check_number("test_share", test_share, 0.01, 0.99)
    if rows is not None:
        check_count("rows", rows, 4)
    frame = as_pandas(frame)
    table = SensorTable.of(
        frame, y, sensors, groups=groups, pos_label=pos_label, task=task, order=order, cost=costs
    )
    if not table.sensors:
        raise ValueError("There are no sensors to offer. Pass a table with some columns.")
    places = table.labels.match("frame", len(frame), index_of(frame))
    sources = list(table.sources(table.config()))
    distinct, labels = table.distinct_rows(sources)
    in_time = TimeOrder.of(labels, (source.readings.take(distinct) for source in sources))
    columns = {sensor.name: list(sensor.data) for sensor in table.sensors}
    prices = {sensor.name: float(sensor.cost) for sensor in table.sensors}
    if places is not None:
        frame = frame.reset_index(drop=True).reindex(places)
    frame = frame[list(dict.fromkeys(chain(*columns.values())))].iloc[distinct].set_axis(labels.ids)
    world = TableWorld(frame, labels, columns, prices, order is None, rows, test_share, in_time)
    stream = world.split(generator(0, 0))[0]
    if rows is not None and len(stream) < rows:
        raise ValueError(
            f"rows={rows:,}, but the test rows and the pilot leave {len(stream):,}. Ask for fewer."
        )
    return world


@dataclass(frozen=True, eq=False, repr=False)
class TableWorld(World):
    """A table whose rows match `labels` by position."""

    frame: pd.DataFrame
    labels: Labels
    columns: dict[str, list[Any]]
    costs: dict[str, float]
    needs_pilot: bool
    rows: int | None
    test_share: float
    in_time: TimeOrder | None

    def split(self, rng: np.random.Generator) -> tuple[Ints, Ints, Ints]:
        """Return the positions of the stream, the test rows and the pilot, in the table's order."""
        y, groups, task, _ = self.labels.target
        strata = y if task.classes else task.halves(y)
        for _ in range(_ATTEMPTS):
            if self.in_time:
                rest, test = self.in_time.split(self.test_share, rng.random())
            elif groups is None:
                size = round(self.test_share * len(y))
                test, rest = _stratified_sample(rng, strata, np.arange(len(y)), size)
            else:
                count = int(groups.max()) + 1
                aside = (rng.permutation(count) < max(1, round(self.test_share * count)))[groups]
                test, rest = np.flatnonzero(aside), np.flatnonzero(~aside)
            size = min(_PILOT_ROWS, len(rest) // 4) if self.needs_pilot else 0
            pilot, rest = _stratified_sample(rng, strata, rest, size)
            stream = _stratified_sample(rng, strata, rest, self.rows or len(rest))[0]
            parts = (stream, test, pilot) if self.needs_pilot else (stream, test)
            foldable = groups is None or len(np.unique(groups[stream])) > 1
            if foldable and all(rarer_count(strata[part]) >= 2 for part in parts):
                return stream, test, pilot
        raise ValueError(
            "The table cannot be split so that the stream, the test rows and the pilot each hold "
            "2 rows of both classes, and the stream 2 groups. Pass more rows or groups, or an "
            "order, which needs no pilot."
        )

    def draw(self, seed: int = 0, replicate: int = 0) -> Draw:
        rng = generator(seed, replicate)
        stream, test, pilot = self.split(rng)
        frame, groups, columns = self.frame, self.labels.groups, self.columns
        y = pd.Series(self.labels.y, frame.index)
        if self.needs_pilot:
            labels = Labels(self.labels.y[pilot], y.index[pilot], task=self.labels.task)
            table = SensorTable(labels, split_sensors(frame.iloc[pilot], columns))
            columns = {name: columns[name] for name in table.learned_order()}
        if self.labels.y.dtype != bool:
            y = pd.Series(self.labels.task.decode(self.labels.y), frame.index)
        tables = frame.iloc[stream], y.iloc[stream], frame.iloc[test], y.iloc[test]
        costs = [self.costs[name] for name in columns]
        units = None if groups is None else pd.Series(groups, frame.index).iloc[stream]
        return Draw(*tables, columns, costs, units, pilot_rows=len(pilot))

    def __repr__(self) -> str:
        return f"<World of a table: {len(self.columns)} sensors, {len(self.frame):,} rows>"


def _stratified_sample(
    rng: np.random.Generator, y: Encoded, rows: Ints, size: int
) -> tuple[Ints, Ints]:
    """Pick `size` of `rows` at random, keeping each class's share. Return them and the rest."""
    classes = [rng.permutation(rows[y[rows] == label]) for label in np.unique(y)[::-1]]
    ends = np.round(size * np.cumsum([0, *map(len, classes)]) / max(len(rows), 1)).astype(int)
    picks = (own[:count] for own, count in zip(classes, np.diff(ends), strict=True))
    picked = np.sort(np.concatenate(list(picks)))
    return picked, np.setdiff1d(rows, picked, assume_unique=True)
