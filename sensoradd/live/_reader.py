"""A stream's sensors, and how the caller's row, a dict of cells, becomes a vector of numbers."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._checks import CODES, is_gap
from sensoradd._data import Categories, Cells, Schema, column_name, is_blank
from sensoradd._utils import MAX_COLUMNS, MAX_MAGNITUDE, Floats, SensorWarning, emit
from sensoradd._utils.checks import brief, check_number, listing
from sensoradd.sensor import Sensor


@dataclass(frozen=True)
class Offer:
    """A sensor on offer: its name, its columns and its cost."""

    name: str
    keys: tuple[Hashable, ...]
    cost: float

    @classmethod
    def of(cls, name: str, columns: Any, cost: float) -> "Offer":
        """Check the caller's description of a sensor."""
        Sensor(name, None, cost=cost)
        keys = tuple(columns) if pd.api.types.is_list_like(columns) else (columns,)
        check_number(f"Sensor {name!r}: the number of columns", len(keys), 1, MAX_COLUMNS)
        if not all(key is not None and pd.api.types.is_hashable(key) for key in keys):
            raise TypeError(f"Sensor {name!r} needs the names of columns, got {brief(columns)}.")
        if len(set(map(column_name, keys))) < len(keys):
            raise ValueError(f"Sensor {name!r} repeats a column: {listing(keys)}. Name each once.")
        return cls(name, keys, float(cost))


@dataclass(eq=False)
class SensorColumns:
    """A sensor's columns, with the categories that each has shown so far.

    A column of numbers has None, and one that has had no reading yet has an empty tuple.
    """

    name: str
    keys: tuple[Hashable, ...]
    categories: tuple[Categories, ...]

    @property
    def schema(self) -> Schema:
        """The keys as text, with their categories."""
        return Schema(tuple(map(column_name, self.keys)), self.categories)

    def read(self, x: Mapping[Any, Any], row: Any) -> tuple[Floats, tuple[Categories, ...]]:
        """Check and convert the sensor's cells of one row, and return them with their categories.

        This is the slow path, for a row that holds something new or suspect.
        """
        kinds = dict(zip(self.schema.columns, self.categories, strict=True))
        typed = {name: kind for name, kind in kinds.items() if kind != ()}
        cells = Cells.of(self.name, [{key: x.get(key) for key in self.keys}])
        cells = replace(cells, index=pd.Index([row], tupleize_cols=False))
        for name, categories in typed.items():
            cell = cells.columns[name][0]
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
    """Converts the cells of these sensors, and looks at no others. Blank text is a gap.

    The cells lie side by side. `spans` gives each sensor's places, and `owner` each place's sensor.
    """

    def __init__(self, sensors: Sequence[SensorColumns]) -> None:
        widths = [len(sensor.keys) for sensor in sensors]
        self.sensors, self.names = tuple(sensors), tuple(sensor.name for sensor in sensors)
        self.keys = [key for sensor in sensors for key in sensor.keys]
        self.spans = [slice(*pair) for pair in pairwise([0, *accumulate(widths)])]
        self.owner = np.repeat(np.arange(len(widths)), widths)
        self.columns = np.arange(len(self.keys))
        self._arrange()

    @property
    def categories(self) -> list[Categories]:
        return [kind for sensor in self.sensors for kind in sensor.categories]

    def read(self, x: Mapping[Any, Any], row: Any, remember: bool, learned: Floats) -> Floats:
        """Return a row's cells. New categories are kept only if `remember`.

        A code for a gap is missing, unless it is ordinary in the `columns` of the `learned` rows.
        """
        values = self._read_fast(x)
        if values is None:
            values = self._read_slowly(x, row, remember)
        if CODES.isdisjoint(cells := values.tolist()):
            return values
        for place, (key, cell) in enumerate(zip(self._numeric_keys, cells, strict=True)):
            if cell in CODES and key is not None and is_gap(cell, learned[:, self.columns[place]]):
                cells[place] = np.nan
                message = (
                    f"Column {key!r} reads {cell:.6g}. That is a code for a gap, so the controller "
                    "took it as missing. Check the sensor."
                )
                emit([SensorWarning("out_of_range", message)])
        return np.array(cells)

    def _read_slowly(self, x: Mapping[Any, Any], row: Any, remember: bool) -> Floats:
        x = {key: c for key in self.keys if not ((c := x.get(key)) is pd.NA or is_blank(c))}
        if (values := self._read_fast(x)) is not None:
            return values
        parts = [sensor.read(x, row) for sensor in self.sensors]
        if remember:
            for sensor, (_, categories) in zip(self.sensors, parts, strict=True):
                sensor.categories = categories
            self._arrange()
        return np.concatenate([values for values, _ in parts])

    def _read_fast(self, x: Mapping[Any, Any]) -> Floats | None:
        """Convert a row of numbers and known categories. Return None for any other row."""
        try:
            values = np.fromiter(map(x.get, self._numeric_keys), float, len(self.keys))
            for place, key, codes in self._coded:
                cell = x.get(key)
                values[place] = np.nan if cell is None or cell != cell else codes[cell]
        except (KeyError, OverflowError, TypeError, ValueError):
            return None
        return None if np.count_nonzero(np.abs(values) > MAX_MAGNITUDE) else values

    def _arrange(self) -> None:
        """Work out how to convert each cell, by the categories as they now stand."""
        columns = list(zip(self.keys, self.categories, strict=True))
        self._numeric_keys = [key if kind is None else None for key, kind in columns]
        self._coded = [
            (place, key, {category: code for code, category in enumerate(kind)})
            for place, (key, kind) in enumerate(columns)
            if kind is not None
        ]
