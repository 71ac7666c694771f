"""Converts the caller's row, a dict of cells, to one vector of numbers."""

import struct
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._checks import CODES, is_gap
from sensoradd._data import Categories, Cells, Readings, Schema, column_name, is_blank
from sensoradd._utils import MAX_MAGNITUDE, Floats, Ints, SensorWarning, emit


@dataclass(eq=False)
class SensorColumns:
    """A sensor's columns, with the categories that each has shown so far.

    A column of numbers has None, and one that has had no reading yet has an empty tuple.
    """

    name: str
    keys: tuple[Hashable, ...]
    categories: tuple[Categories, ...]

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The keys as text."""
        return tuple(map(column_name, self.keys))

    def readings(self, values: Floats) -> Readings:
        """Return its cells, of shape (columns, rows), as readings."""
        return Readings(Schema(self.columns, self.categories), values)

    def read(self, x: Mapping[Any, Any], row: Any) -> tuple[Floats, tuple[Categories, ...]]:
        """Check and convert the sensor's cells of one row, and return them with their categories.

        This is the slow path, for a row that holds something new or suspect.
        """
        kinds = dict(zip(self.columns, self.categories, strict=True))
        typed = {name: kind for name, kind in kinds.items() if kind != ()}
        columns = {
            name: np.fromiter([x.get(key)], object)
            for name, key in zip(kinds, self.keys, strict=True)
        }
        cells = Cells(f"Sensor {self.name!r}", columns, 1, pd.Index([row], tupleize_cols=False))
        for name, categories in typed.items():
            cell = columns[name][0]
            if categories and isinstance(cell, float) and cell % 1 > 0:
                cells.refuse(
                    name,
                    0,
                    f"is a number, but the column began with the text {categories[0]!r}. Pass "
                    "None for a missing reading, and text for every category.",
                )
        readings = cells.read(Schema(tuple(typed), tuple(typed.values())))
        kinds.update(zip(readings.schema.columns, readings.schema.categories, strict=True))
        found = dict(zip(readings.schema.columns, readings.values[:, 0], strict=True))
        return np.array([found.get(name, np.nan) for name in kinds]), tuple(kinds.values())


class RowReader:
    """Converts the cells of these sensors, and looks at no others. Blank text is a gap."""

    def __init__(self, sensors: Sequence[SensorColumns]) -> None:
        self._sensors = tuple(sensors)
        self._arrange()

    def read(
        self,
        x: Mapping[Any, Any],
        row: Any,
        remember: bool,
        learned: Floats,
        columns: Ints | slice = slice(None),
    ) -> Floats:
        """Return a row's cells side by side. New categories are kept only if `remember`.

        A code for a gap is missing, unless it is ordinary in these `columns` of the `learned` rows.
        """
        values = self._convert(x, row, remember)
        if CODES.isdisjoint(cells := values.tolist()):
            return values
        own = np.arange(learned.shape[1])[columns]
        for place, (key, cell) in enumerate(zip(self._numeric_keys, cells, strict=True)):
            if cell in CODES and key is not None and is_gap(cell, learned[:, own[place]]):
                cells[place] = np.nan
                emit([_code_warning(key, cell)])
        return np.array(cells)

    def _convert(self, x: Mapping[Any, Any], row: Any, remember: bool) -> Floats:
        values = self._read_fast(x)
        if values is None:
            cells = ((key, x.get(key)) for key in self._keys)
            x = {key: cell for key, cell in cells if not (cell is pd.NA or is_blank(cell))}
            values = self._read_fast(x)
        if values is not None:
            return values
        parts = [sensor.read(x, row) for sensor in self._sensors]
        if remember:
            for sensor, (_, categories) in zip(self._sensors, parts, strict=True):
                sensor.categories = categories
            self._arrange()
        return np.concatenate([values for values, _ in parts])

    def _read_fast(self, x: Mapping[Any, Any]) -> Floats | None:
        """Convert a row of numbers and known categories. Return None for any other row."""
        try:
            values = self._read_numbers(x)
            for place, key, codes in self._coded:
                cell = x.get(key)
                values[place] = np.nan if cell is None or cell != cell else codes[cell]
        except (KeyError, OverflowError, TypeError, ValueError):
            return None
        return None if np.count_nonzero(np.abs(values) > MAX_MAGNITUDE) else values

    def _read_numbers(self, x: Mapping[Any, Any]) -> Floats:
        if self._pick is not None and type(x) is dict:
            try:  # A full row of numbers goes three times as fast this way.
                return np.frombuffer(struct.pack(f"{len(self._keys)}d", *self._pick(x)))
            except (KeyError, struct.error):
                pass
        return np.fromiter(map(x.get, self._numeric_keys), float, len(self._keys))

    def _arrange(self) -> None:
        """Work out how to convert each cell, by the categories as they now stand."""
        columns = [pair for s in self._sensors for pair in zip(s.keys, s.categories, strict=True)]
        self._keys = [key for key, _ in columns]
        self._numeric_keys = [key if kind is None else None for key, kind in columns]
        self._coded = [
            (place, key, {category: code for code, category in enumerate(kind)})
            for place, (key, kind) in enumerate(columns)
            if kind is not None
        ]
        self._pick = None if self._coded or len(columns) < 2 else itemgetter(*self._keys)


def _code_warning(key: Hashable, code: float) -> SensorWarning:
    return SensorWarning(
        "out_of_range",
        f"Column {key!r} reads {code:.6g}. That is a code for a gap, so the controller took it as "
        "missing. Check the sensor.",
    )
