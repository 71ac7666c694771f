"""The kept sensors' fused model, for new rows."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._arrays import Floats, chunks
from sensoradd._checks import check_count, listing, nearest
from sensoradd._labels import join
from sensoradd._readings import Cells, Readings, Schema, column_name
from sensoradd.models._learner import Scorer
from sensoradd.protocols import Evidence, Fuser, Panel
from sensoradd.sensor import check_probabilities


@dataclass(frozen=True, eq=False)
class Member:
    """A kept sensor: its columns and its trained model.

    `clashes` are its columns whose names another kept sensor uses for other readings.
    """

    name: str
    schema: Schema
    scorer: Scorer
    ready_made: bool = False
    clashes: tuple[str, ...] = ()

    def spellings(self, column: str, wide: bool) -> list[str]:
        """Return the names that one of its columns may go by, the most specific first."""
        names = [f"{self.name}.{column}"]
        if not (wide and column in self.clashes):
            names.append(column)
        return [*names, self.name] if len(self.schema.columns) == 1 else names

    def read(self, cells: Cells, wide: bool, strict: bool = True) -> Readings:
        """Pick out and convert its columns. Unless `strict`, an absent one is missing."""
        found = {}
        for column in self.schema.columns:
            names = self.spellings(column, wide)
            name = next((name for name in names if name in cells.columns), None)
            if name is not None:
                found[column] = cells.columns[name]
            elif strict or (wide and column in cells.columns):
                wanted = names[0] if wide and column in self.clashes else column
                raise ValueError(
                    f"Sensor {self.name!r} needs the column {wanted!r}."
                    f"{nearest(wanted, cells.columns)} If it has dropped out, pass it as NaN."
                )
        own = replace(cells, owner=f"Sensor {self.name!r}", columns=found)
        readings = own.conform(self.schema)
        if self.ready_made:
            check_probabilities(own, readings)
        return readings


@dataclass(frozen=True, eq=False, repr=False)
class FusedModel:
    """Ranks new rows from the kept sensors alone. Get one from `result.model`.

    `readings` is a wide DataFrame, whose other columns are ignored, or a mapping from sensor
    name to data. Unnamed readings are called `<name>` or `<name>.<i>`, and any column may be
    spelled `<name>.<column>`. A missing cell abstains, and a row without any reading gets the
    share of positives.
    """

    _members: tuple[Member, ...]
    _fuser: Fuser | None
    _share: float

    @property
    def sensors(self) -> tuple[str, ...]:
        """The names of the sensors that it reads."""
        return tuple(member.name for member in self._members)

    @property
    def columns(self) -> dict[str, tuple[str, ...]]:
        """The columns that it reads, by sensor."""
        return {member.name: member.schema.columns for member in self._members}

    def predict_proba(self, readings: Any) -> Floats:
        """Return the probabilities of the two classes, shape (rows, 2), the positive one last."""
        p = self._rank(readings)[0]
        return np.column_stack([1 - p, p])

    def predict_proba_one(self, x: Mapping[Any, Any]) -> dict[bool, float]:
        """Map False and True to their probabilities for one row. An absent column is missing."""
        if not isinstance(x, Mapping | pd.Series):
            raise TypeError(f"x must be a dict of columns, got {type(x).__name__}.")
        p = float(self._predict(*self._read_records([dict(x)], strict=False)[:2])[0])
        return {False: 1 - p, True: p}

    def top(self, readings: Any, quota: int) -> pd.Series:
        """Return the probabilities of the `quota` best rows, best first, indexed by row id."""
        check_count("quota", quota)
        p, index = self._rank(readings)
        ranking = pd.Series(p, index=index, name="probability")
        return ranking.sort_values(ascending=False, kind="stable").head(quota)

    def __repr__(self) -> str:
        return f"FusedModel(sensors={self.sensors})"

    def _rank(self, readings: Any) -> tuple[Floats, pd.Index | None]:
        """Return each row's probability, and the rows' ids if they came with any."""
        if isinstance(readings, pd.DataFrame):
            table = readings.iloc[:, self._wanted(readings.columns)]
            blocks, rows, index = self._read_wide(Cells.of("", table, "The table"), readings)
        elif isinstance(readings, Mapping):
            blocks, rows, index = self._read_by_sensor(readings)
        elif isinstance(readings, list) and all(isinstance(row, Mapping) for row in readings):
            blocks, rows, index = self._read_records(readings, strict=bool(readings))
        else:
            raise TypeError(
                "readings must be a DataFrame, or a mapping from sensor name to data; got "
                f"{type(readings).__name__}."
            )
        return self._predict(blocks, rows), index

    def _predict(self, blocks: Sequence[Readings], rows: int) -> Floats:
        """Return each row's probability, from one block of readings for each member."""
        p = np.full(rows, self._share)
        if self._fuser is None:
            return p
        for chunk in chunks(rows, 20):
            parts = [block.take(chunk) for block in blocks]
            evidence = tuple(
                Evidence(m.name, part, m.scorer.log_ratios(part), self._share, m.ready_made)
                for m, part in zip(self._members, parts, strict=True)
            )
            fused = np.asarray(self._fuser.predict(Panel(evidence)), dtype=float)
            heard = np.any([part.present for part in parts], axis=0) & ~np.isnan(fused)
            p[chunk] = np.where(heard, fused, self._share)
        return p

    def _wanted(self, labels: Iterable[Hashable]) -> list[int]:
        names = {
            name
            for member in self._members
            for column in member.schema.columns
            for name in member.spellings(column, wide=False)
        }
        return [i for i, label in enumerate(labels) if column_name(label) in names]

    def _read_wide(
        self, cells: Cells, table: pd.DataFrame
    ) -> tuple[list[Readings], int, pd.Index | None]:
        others = dict.fromkeys(map(column_name, table.columns))  # For "Did you mean".
        cells = replace(cells, columns=others | cells.columns)
        return [member.read(cells, wide=True) for member in self._members], len(table), table.index

    def _read_records(
        self, records: list[Any], strict: bool
    ) -> tuple[list[Readings], int, pd.Index | None]:
        cells = Cells.of("", records, "The rows")
        return [member.read(cells, True, strict) for member in self._members], cells.rows, None

    def _read_by_sensor(
        self, readings: Mapping[str, Any]
    ) -> tuple[list[Readings], int, pd.Index | None]:
        absent = [name for name in self.sensors if name not in readings]
        if absent:
            raise ValueError(
                f"The readings lack the kept sensor {listing(absent)}."
                f"{nearest(absent[0], readings)} If it has dropped out, pass it as NaN."
            )
        cells = [_own_cells(member, readings[member.name]) for member in self._members]
        if not cells:
            return [], max(map(len, readings.values()), default=0), None
        indexes = [part.index for part in cells if part.index is not None]
        index = reduce(_union, indexes) if indexes else None
        rows = cells[0].rows if index is None else len(index)
        blocks = []
        for member, part in zip(self._members, cells, strict=True):
            blocks.append(member.read(part, wide=False))
            if part.index is not None:
                blocks[-1] = blocks[-1].align(join(part.owner, part.index, index))
            elif part.rows != rows:
                raise ValueError(f"{part.owner} has {part.rows} rows, but the others have {rows}.")
        return blocks, rows, index


def _own_cells(member: Member, data: Any) -> Cells:
    """Cut up one sensor's data. An array's columns, and a Series, are taken by position."""
    cells = Cells.of(member.name, data)
    labelled = isinstance(data, pd.DataFrame | Mapping) or (
        isinstance(data, list) and any(isinstance(row, Mapping) for row in data[:1])
    )
    if labelled:
        return cells
    if len(cells.columns) != len(member.schema.columns):
        raise ValueError(
            f"{cells.owner} needs {len(member.schema.columns)} columns "
            f"({listing(member.schema.columns)}), got {len(cells.columns)}."
        )
    columns = dict(zip(member.schema.columns, cells.columns.values(), strict=True))
    return replace(cells, columns=columns)


def _union(first: pd.Index, second: pd.Index) -> pd.Index:
    return first if first.equals(second) else first.append(second[~second.isin(first)])
