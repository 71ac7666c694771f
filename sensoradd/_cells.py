"""From whatever form the caller's readings take to a checked block of numbers."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from reprlib import repr as brief
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from sensoradd._arrays import Floats
from sensoradd._checks import as_array, listing, plain
from sensoradd._limits import (
    MAX_CATEGORIES,
    MAX_COLUMNS,
    MAX_MAGNITUDE,
    MAX_ROWS,
    MAX_SENSOR_CATEGORIES,
)
from sensoradd._readings import Categories, Category, Readings, Schema


@dataclass(frozen=True, eq=False)
class Cells:
    """The caller's data cut into named columns, not yet checked or converted."""

    owner: str
    columns: dict[str, Any]
    rows: int
    index: pd.Index | None = None

    @classmethod
    def of(cls, name: str, data: Any, owner: str | None = None) -> "Cells":
        """Cut up a DataFrame, Series, array, list of dicts or dict of columns.

        Unnamed columns are called `name` or `name.i`. Messages speak of `owner`.
        """
        owner = owner or f"Sensor {name!r}"
        if isinstance(data, pd.Series):
            label = name if data.name is None else column_name(data.name)
            return cls(owner, {label: data}, len(data), data.index)
        if isinstance(data, pd.DataFrame):
            names = [column_name(label) for label in data.columns]
            if len(set(names)) < len(names):
                repeated = pd.Index(names)[pd.Index(names).duplicated()].unique()
                raise ValueError(f"{owner} repeats the column {listing(repeated)}. Rename one.")
            series = [column for _, column in data.items()]
            return cls(owner, dict(zip(names, series, strict=True)), len(data), data.index)
        if isinstance(data, Mapping):
            try:
                frame = pd.DataFrame(dict(data))
            except ValueError as error:
                raise ValueError(f"{owner} needs columns of one length: {error}.") from error
            indexed = any(isinstance(column, pd.Series) for column in data.values())
            columns = cls.of(name, frame, owner).columns
            return cls(owner, columns, len(frame), frame.index if indexed else None)
        if isinstance(data, Sequence) and _holds_records(data):
            return cls(owner, _record_columns(owner, data), len(data))
        if isinstance(data, pd.Index | pd.api.extensions.ExtensionArray):
            return cls(owner, {name: pd.Series(data)}, len(data))  # numpy would lose the dtype.
        array = _as_array(owner, data)
        if array.ndim == 1:
            return cls(owner, {name: array}, len(array))
        _check_size(owner, *array.shape)
        return cls(owner, {f"{name}.{i}": column for i, column in enumerate(array.T)}, len(array))

    def read(self, known: Schema | None = None) -> Readings:
        """Convert every column. Those in `known` come first, and keep their kind and codes."""
        kinds = {} if known is None else dict(zip(known.columns, known.categories, strict=True))
        names = list(kinds) + [
            name
            for name, cells in self.columns.items()
            if name not in kinds and (known is None or not pd.isna(cells).all())
        ]
        _check_size(self.owner, self.rows, len(names))
        values = np.full((len(names), self.rows), np.nan)
        for i, name in enumerate(names):
            if name not in self.columns:
                continue
            if name not in kinds:
                kinds[name] = () if _is_categorical(self.columns[name]) else None
            categories = kinds[name]
            if categories is None:
                values[i] = self._numbers(name)
            else:
                values[i], kinds[name] = self._codes(name, categories)
        schema = Schema(tuple(names), tuple(kinds[name] for name in names))
        self._check_categories(schema)
        return Readings(schema, values)

    def conform(self, schema: Schema) -> Readings:
        """Convert the columns of `schema`. Absent columns and unknown categories are missing."""
        values = np.full((len(schema.columns), self.rows), np.nan)
        for i, (name, known) in enumerate(zip(schema.columns, schema.categories, strict=True)):
            if name in self.columns and known is None:
                values[i] = self._numbers(name)
            elif name in self.columns and known is not None:
                codes, _ = self._codes(name, known)
                values[i] = np.where(codes < len(known), codes, np.nan)
        return Readings(schema, values)

    def refuse(self, name: str, position: int, problem: str) -> NoReturn:
        """Raise an error that names the owner, the column, the row and the cell."""
        row = position if self.index is None else plain(self.index[position])
        cell = plain(np.asarray(self.columns[name], dtype=object)[position])
        raise ValueError(f"{self.owner}, column {name!r}, row {row!r}: {brief(cell)} {problem}")

    def _numbers(self, name: str) -> Floats:
        cells = self.columns[name]
        if cells.dtype.kind in "mM":
            raise ValueError(
                f"{self.owner}, column {name!r} holds times. Convert them to numbers, such as "
                "seconds, or leave the column out."
            )
        if cells.dtype.kind not in "biuf":
            numbers = self._parse(name)
        elif isinstance(cells, pd.Series):
            numbers = cells.to_numpy(dtype=float, na_value=np.nan)
        else:
            numbers = cells.astype(float, copy=False)
        wild = np.abs(numbers) > MAX_MAGNITUDE
        if wild.any():
            self.refuse(
                name,
                int(wild.argmax()),
                f"is infinite or beyond {MAX_MAGNITUDE:g}. Use NaN for a missing reading.",
            )
        return np.asarray(numbers)

    def _parse(self, name: str) -> Floats:
        cells = np.asarray(self.columns[name], dtype=object)
        numbers, filled = np.full(len(cells), np.nan), np.flatnonzero(~pd.isna(cells))
        if pd.api.types.infer_dtype(cells[filled]) in ("floating", "boolean"):
            numbers[filled] = cells[filled]
            return numbers
        for i in filled.tolist():
            number = as_number(cells[i])
            if number is None:
                self.refuse(
                    name,
                    i,
                    "is not a number. Correct it, use NaN for a missing reading, or convert the "
                    'column with .astype("category") if it holds labels.',
                )
            numbers[i] = number
        return numbers

    def _codes(self, name: str, known: tuple[Category, ...]) -> tuple[Floats, Categories]:
        """Number the categories in order of appearance, so later rows renumber nothing."""
        try:
            codes, labels = pd.factorize(self.columns[name])
        except TypeError as error:
            raise TypeError(
                f"{self.owner}, column {name!r}: a cell must be one number or label ({error})."
            ) from error
        places = {label: place for place, label in enumerate(known)}
        lookup = [places.setdefault(_as_category(label), len(places)) for label in labels]
        return np.array([*lookup, np.nan])[codes], tuple(places)

    def _check_categories(self, schema: Schema) -> None:
        total = 0
        for name, categories in zip(schema.columns, schema.categories, strict=True):
            count = len(categories or ())
            total += count
            if count > MAX_CATEGORIES or total > MAX_SENSOR_CATEGORIES:
                raise ValueError(
                    f"{self.owner}, column {name!r} has {count:,} categories; the limit is "
                    f"{MAX_CATEGORIES} a column and {MAX_SENSOR_CATEGORIES:,} a sensor. Leave out "
                    "ids and free text, or merge rare categories."
                )


def column_name(label: Hashable) -> str:
    """Spell a column label as text; the levels of a MultiIndex are joined by dots."""
    if isinstance(label, tuple):
        return ".".join(str(level) for level in label if level != "")
    return str(label)


def _check_size(owner: str, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(
            f"{owner} has {columns:,} columns; the limit is {MAX_COLUMNS}. Check that rows and "
            "columns are not swapped, summarise the columns, or split the sensor."
        )
    if rows > MAX_ROWS:
        raise ValueError(f"{owner} has {rows:,} rows; the limit is {MAX_ROWS:,}. Pass a sample.")


def _holds_records(rows: Sequence[Any]) -> bool:
    return isinstance(next((row for row in rows if row is not None), None), Mapping)


def _record_columns(owner: str, records: Sequence[Any]) -> dict[str, Any]:
    rows: list[Any] = [{} if record is None else record for record in records]
    for position, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise TypeError(f"{owner}, row {position}: expected a dict, got {brief(row)}.")
    return {
        column_name(key): np.fromiter((row.get(key) for row in rows), object, len(rows))
        for key in dict.fromkeys(key for row in rows for key in row)
    }


def _as_array(owner: str, data: Any) -> np.ndarray[Any, Any]:
    try:
        array = as_array(data)
    except ValueError as error:
        raise ValueError(f"{owner} has rows of unequal length. Pad them with NaN.") from error
    if array.dtype.kind in "UT":
        array = array.astype(object)
    if array.ndim == 0:
        raise TypeError(
            f"{owner} needs a DataFrame, Series, dense array or list of dicts, got {brief(data)}."
        )
    if array.ndim > 2:
        raise ValueError(f"{owner} has shape {array.shape}. Reshape it to (rows, columns).")
    return array


def _is_categorical(cells: Any) -> bool:
    """Tell labels from numbers. Mostly numbers is numbers, so a stray word retypes nothing."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return True
    if cells.dtype.kind not in "OU":
        return False
    observed = np.asarray(cells, dtype=object)[~np.asarray(pd.isna(cells))]
    if not len(observed) or not all(isinstance(cell, str) for cell in observed):
        return False
    counts = pd.Series(observed).value_counts()
    numeric = np.array([as_number(text) is not None for text in counts.index])
    return bool(2 * counts[numeric].sum() < len(observed) and 2 * numeric.sum() <= len(numeric))


def as_number(cell: Any) -> float | None:
    """Return the number that a cell holds or spells, or None."""
    if not isinstance(cell, Real | Decimal | np.bool_ | str):
        return None
    try:
        return float(cell)
    except (ValueError, OverflowError):
        return None


def _as_category(label: Any) -> Category:
    label = plain(label)
    return label if isinstance(label, str | int | float) else str(label)
