"""One sensor's readings, from the caller's cells in any form to a block of numbers, and back."""

import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Any, NoReturn, TypeAlias

import numpy as np
import pandas as pd

from sensoradd._data.alignment import index_of
from sensoradd._data.frames import as_matrix, column_name, from_columns, from_rows, materialise
from sensoradd._data.notation import as_number, is_blank, looks_numeric
from sensoradd._data.timing import Recipe, window_of
from sensoradd._utils import (
    MAX_MAGNITUDE,
    Bools,
    Floats,
    Ints,
    Rows,
    brief,
    check_size,
    fill,
    plain,
)
from sensoradd._utils.checks import MAX_CATEGORIES, MAX_COLUMNS, MAX_SENSOR_CATEGORIES

Category: TypeAlias = str | int | float | bool
Categories: TypeAlias = tuple[Category, ...] | None
Dtype: TypeAlias = tuple[Any, ...] | None
"""A column's type as plain data: ("number", name), ("text", name, gap),
("category", categories, ordered), or None if it is unknown."""
Texts: TypeAlias = dict[str, np.ndarray[Any, Any]]

_WIDEST = 20 * MAX_COLUMNS
"""New rows may carry spare columns, but a sensor's table wider than this is not even cut up."""

_NUMBER_ADVICE = (
    "The cells look like numbers with a decimal comma, thousands marks or a unit. Convert them: "
    'read the file with decimal="," or thousands=",", or strip the unit with .str.replace and '
    "call pd.to_numeric."
)
_WORD_ADVICE = (
    "Correct it, use NaN for a missing reading, or convert the column with "
    '.astype("category") if it holds labels.'
)


@dataclass(frozen=True)
class Schema:
    """Column names and, for each column, its categories, or None if it holds numbers.

    `dtypes` holds the types that the caller's columns had; it is empty where they are unknown.
    If the rows are known to summarise logs, `window` is how they were made.
    """

    columns: tuple[str, ...] = ()
    categories: tuple[Categories, ...] = ()
    dtypes: tuple[Dtype, ...] = field(default=(), compare=False)
    window: Recipe | None = field(default=None, compare=False)

    def check_window(self, owner: str, window: Recipe | None) -> None:
        """Raise if `owner`'s new rows are known to summarise their logs otherwise than these."""
        if not (window and self.window):
            return
        new, old = window["length"], self.window["length"]
        spans, own = window.get("spans", {}), self.window.get("spans", {})
        advice = "Make the rows again from the logs, with model.windows or predict --logs."
        # Several windows are in the names of the columns.
        if len(own.get("window", ())) < 2 and not math.isclose(new, old):
            raise ValueError(
                f"{owner} has a window of {new:.10g}, but the model learned from one of "
                f"{old:.10g} (seconds, or the times' own numbers). {advice}"
            )
        if spans.get("hold") != own.get("hold"):
            raise ValueError(
                f"{owner} has hold={spans.get('hold')!r}, but the model learned from "
                f"hold={own.get('hold')!r}. {advice}"
            )


@dataclass(frozen=True, eq=False)
class Readings:
    """One sensor's readings.

    Attributes
    ----------
    schema
        The names of the columns, and their categories.
    values
        Shape (columns, rows). A missing cell is NaN; a category is its position in the schema.
    texts
        By column, the text of cells that were read as numbers, such as the code "01". To keep it
        while changing `values`, use `dataclasses.replace`.
    """

    schema: Schema
    values: Floats
    texts: Texts | None = None

    def __len__(self) -> int:
        return int(self.values.shape[1])

    @cached_property
    def present(self) -> Bools:
        """Which rows have at least one reading."""
        return np.asarray(~np.isnan(self.values).all(axis=0))

    @property
    def varies(self) -> bool:
        """Whether any column holds two different readings."""
        low = np.fmin.reduce(self.values, axis=1, initial=np.inf)
        return bool((self.values > low[:, None]).any())

    def take(self, rows: Rows) -> "Readings":
        """Return the readings of `rows`."""
        texts = self.texts and {name: cells[rows] for name, cells in self.texts.items()}
        if isinstance(rows, slice):
            return Readings(self.schema, self.values[:, rows], texts)
        positions: Any = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Readings(self.schema, self.values.take(positions, axis=1), texts)

    def align(self, places: Ints | None) -> "Readings":
        """Reorder the rows by `places`, where -1 stands for a row without readings."""
        if places is None:
            return self
        taken = self.take(places)
        return Readings(self.schema, np.where(places < 0, np.nan, taken.values), taken.texts)

    def recoded(self, order: Ints | None) -> "Readings":
        """Number the categories as they first appear in the rows, which may have another `order`.

        The codes then no longer depend on how the rows arrived.
        """
        if not any(self.schema.categories):
            return self
        values, kinds = self.values.copy(), list(self.schema.categories)
        for i, categories in enumerate(self.schema.categories):
            if categories:
                seen = pd.factorize(values[i] if order is None else values[i, order])[1]
                values[i] = pd.Index(seen).get_indexer(values[i])
                values[i, values[i] < 0] = np.nan
                kinds[i] = tuple(categories[int(code)] for code in seen)
        return Readings(replace(self.schema, categories=tuple(kinds)), values, self.texts)

    def to_frame(self) -> pd.DataFrame:
        """Return a table of numbers and category labels, with NaN for missing cells."""
        return pd.DataFrame(_decode(self))


@dataclass(frozen=True, eq=False)
class Cells:
    """The caller's data cut into named columns, not yet checked or converted.

    If the rows came from `logs.windows`, `window` is how they were made.
    """

    owner: str
    columns: dict[str, Any]
    rows: int
    index: pd.Index | None = None
    window: Recipe | None = None

    @classmethod
    def of(
        cls, name: str, data: Any, owner: str | None = None, only: Container[str] | None = None
    ) -> "Cells":
        """Cut up a dataframe, series, array, dict of columns, or anything that yields rows.

        Unnamed columns are called `name` or `name.i`. Messages speak of `owner`. A table of many
        sensors has the name "", and no limit on its columns. A column of a dataframe or of dicts
        that is not among `only` keeps its name, but has None for its cells.
        """
        owner = owner or f"Sensor {name!r}"
        data = materialise(data, owner)
        if name and isinstance(data, pd.DataFrame | Mapping) and len(data.keys()) > _WIDEST:
            check_size(owner, 0, len(data.keys()))
        if isinstance(data, pd.Series):
            label = name if data.name is None else column_name(data.name)
            return cls(owner, {label: data}, len(data), index_of(data), window_of(data))
        if isinstance(data, pd.DataFrame):
            columns = _named(owner, data.columns, lambda i: data.iloc[:, i], only)
            return cls(owner, columns, len(data), index_of(data), window_of(data))
        if isinstance(data, Mapping):
            cells = cls.of(name, from_columns(owner, data), owner)
            return replace(cells, window=window_of(*data.values()))
        if isinstance(data, Sequence):
            check_size(owner, len(data), 0)
            first = next((row for row in data if row is not None), None)
            if isinstance(first, Mapping):
                return cls(owner, _record_columns(owner, data, bool(name), only), len(data))
            if isinstance(first, pd.Series) and first.index.inferred_type != "integer":
                return replace(cls.of(name, from_rows(data), owner), window=window_of(first))
        if isinstance(data, pd.Index | pd.api.extensions.ExtensionArray):
            return cls(owner, {name: pd.Series(data)}, len(data))  # numpy would lose the dtype.
        array = as_matrix(owner, data)
        if array.ndim == 1:
            return cls(owner, {name: array}, len(array))
        check_size(owner, *array.shape)
        return cls(owner, {f"{name}.{i}": column for i, column in enumerate(array.T)}, len(array))

    def read(self, known: Schema | None = None) -> Readings:
        """Convert every column. Those in `known` come first, and keep their kind and codes.

        The dtypes are recorded only without `known`, as a stream's may change from row to row.
        """
        kinds = {} if known is None else dict(zip(known.columns, known.categories, strict=True))
        for name, cells in self.columns.items():
            if name not in kinds and (known is None or not pd.isna(cells).all()):
                kinds[name] = () if _is_categorical(cells) else None
        check_size(self.owner, self.rows, len(kinds))
        values = np.empty((len(kinds), self.rows))
        for i, name in enumerate(kinds):
            values[i], kinds[name] = self._convert(name, kinds[name])
            if kinds[name]:
                self._check_categories(name, kinds)
        dtypes = tuple(map(_dtype, self.columns.values())) if known is None else ()
        schema = Schema(tuple(kinds), tuple(kinds.values()), dtypes, self.window)
        return Readings(schema, values, self._texts(schema))

    def conform(self, schema: Schema) -> Readings:
        """Convert the columns of `schema`. Absent columns and unknown categories are missing."""
        schema.check_window(self.owner, self.window)
        values = np.empty((len(schema.columns), self.rows))
        for i, (name, known) in enumerate(zip(schema.columns, schema.categories, strict=True)):
            values[i], found = self._convert(name, known)
            if found != known:
                values[i, values[i] >= len(known or ())] = np.nan
        return Readings(schema, values, self._texts(schema))

    def refuse(self, name: str, position: int, problem: str) -> NoReturn:
        """Raise an error that names the owner, the column, the row and the cell."""
        row = position if self.index is None else plain(self.index[position])
        cell = plain(np.asarray(self.columns[name], dtype=object)[position])
        raise ValueError(f"{self.owner}, column {name!r}, row {row!r}: {brief(cell)} {problem}")

    def _texts(self, schema: Schema) -> Texts | None:
        """Keep the text of the columns that came as text and are read as numbers."""
        texts = {}
        columns = zip(schema.columns, schema.categories, schema.dtypes, strict=False)
        for name, kind, dtype in columns:
            if kind is None and dtype and dtype[0] == "text" and name in self.columns:
                cells = np.asarray(self.columns[name], dtype=object)
                kept = (cell if isinstance(cell, str) else None for cell in cells)
                texts[name] = np.fromiter(kept, object, self.rows)
        return texts or None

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
        if (huge := np.abs(numbers) > MAX_MAGNITUDE).any():
            problem = f"is infinite or beyond {MAX_MAGNITUDE:g}. Use NaN for a missing reading."
            self.refuse(name, int(huge.argmax()), problem)
        return np.asarray(numbers)

    def _parse(self, name: str) -> Floats:
        cells = np.asarray(self.columns[name], dtype=object)
        numbers, filled = np.full(len(cells), np.nan), np.flatnonzero(~pd.isna(cells))
        if pd.api.types.infer_dtype(cells[filled]) in ("floating", "boolean"):
            numbers[filled] = cells[filled]
            return numbers
        for i in filled.tolist():
            number = np.nan if is_blank(cells[i]) else as_number(cells[i])
            if number is None:
                advice = _NUMBER_ADVICE if looks_numeric([cells[i]]) else _WORD_ADVICE
                self.refuse(name, i, f"is not a number. {advice}")
            numbers[i] = number
        return numbers

    def _convert(self, name: str, known: Categories) -> tuple[Floats | float, Categories]:
        """Return a column as numbers or codes, and its categories with any new ones at the end."""
        if name not in self.columns:
            return np.nan, known
        if known is None:
            return self._numbers(name), None
        try:
            codes, labels = pd.factorize(self.columns[name])
        except TypeError as error:
            raise TypeError(
                f"{self.owner}, column {name!r}: a cell must be one number or label ({error})."
            ) from error
        places = {label: place for place, label in enumerate(known)}
        lookup = [places.setdefault(_as_category(label), len(places)) for label in labels]
        return np.array([*lookup, np.nan])[codes], tuple(places)

    def _check_categories(self, name: str, kinds: Mapping[str, Categories]) -> None:
        categories = kinds[name] or ()
        total = sum(len(kind or ()) for kind in kinds.values())
        if len(categories) > MAX_CATEGORIES or total > MAX_SENSOR_CATEGORIES:
            advice = "Leave out ids and free text, or merge rare categories."
            if looks_numeric(categories[:MAX_SENSOR_CATEGORIES]):
                advice = _NUMBER_ADVICE
            raise ValueError(
                f"{self.owner}, column {name!r} has {len(categories):,} categories; the limit is "
                f"{MAX_CATEGORIES} a column and {MAX_SENSOR_CATEGORIES:,} a sensor. {advice}"
            )


def any_present(blocks: Iterable[Readings]) -> Bools:
    """Mark the rows on which at least one of these sensors has a reading."""
    return np.asarray(np.any([block.present for block in blocks], axis=0))


def typed_frame(readings: Readings) -> pd.DataFrame:
    """Return the readings with the caller's own dtypes and gaps, for another library's model.

    A cell is a gap wherever `values` is NaN. A column whose type cannot hold its cells widens as
    in pandas: integers with gaps become floats, and booleans with gaps become objects.
    """
    columns, texts = _decode(readings), readings.texts or {}
    dtypes = readings.schema.dtypes or (None,) * len(columns)
    for (name, cells), dtype, values in zip(columns.items(), dtypes, readings.values, strict=True):
        if name in texts:
            cells = np.where(pd.isna(texts[name]), values, texts[name])
        columns[name] = _restore(cells, np.isnan(values), dtype)
    return pd.DataFrame(columns)


def _decode(readings: Readings) -> dict[str, Any]:
    """Return the columns by name, with category labels in place of their codes."""
    columns = dict(zip(readings.schema.columns, readings.values, strict=True))
    for name, categories in zip(columns, readings.schema.categories, strict=True):
        if categories is not None:
            labels = np.array([*categories, np.nan], dtype=object)
            columns[name] = labels[fill(columns[name], -1).astype(np.intp)]
    return columns


def _dtype(cells: Any) -> Dtype:
    """Describe a column's type as plain data. Python objects count as what they hold."""
    dtype = cells.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        binned = isinstance(dtype.categories, pd.IntervalIndex)  # As pd.cut makes them.
        labels = dtype.categories if binned else map(_as_category, dtype.categories)
        return "category", tuple(labels), bool(dtype.ordered)
    if dtype.kind not in "OU":
        return "number", str(getattr(dtype, "subtype", dtype))
    if dtype != np.dtype(object):
        return ("text", str(dtype), np.nan) if pd.api.types.is_string_dtype(dtype) else None
    objects = np.asarray(cells)
    gaps = pd.isna(objects)
    held = pd.api.types.infer_dtype(objects[~gaps])
    if held in ("string", "mixed", "mixed-integer"):
        none = isinstance(cells, pd.Series) and gaps.any() and objects[gaps.argmax()] is None
        return "text", "object", None if none else np.nan
    return "number", {"boolean": "bool", "integer": "int64"}.get(held, "float64")


def _restore(cells: np.ndarray[Any, Any], gaps: Bools, dtype: Dtype) -> pd.Series:
    match dtype:
        case ("category", categories, ordered):
            known = pd.Index(list(dict.fromkeys(categories)))
            labels = known.map(str) if isinstance(known, pd.IntervalIndex) else known
            codes = labels.get_indexer(cells)
            return pd.Series(pd.Categorical.from_codes(codes, known, ordered))
        case ("text", name, gap) if cells.dtype == object:
            column = pd.Series(np.where(gaps, gap, cells), dtype=object)
            return column if name == "object" else column.astype(name).mask(gaps)
        case ("number", name) if cells.dtype != object:
            return _cast(cells, gaps, pd.api.types.pandas_dtype(name))
    return pd.Series(cells)


def _cast(values: Floats, gaps: Bools, dtype: Any) -> pd.Series:
    """Return numbers as `dtype`, or as floats if that would change one by more than rounding."""
    with np.errstate(invalid="ignore", over="ignore"):
        narrow = np.where(gaps, 0, values).astype(getattr(dtype, "numpy_dtype", dtype))
    if not (gaps | (np.isfinite(narrow) if dtype.kind == "f" else narrow == values)).all():
        return pd.Series(values)
    if dtype.kind == "b" and isinstance(dtype, np.dtype) and gaps.any():
        return pd.Series(narrow, dtype=object).mask(gaps)
    return pd.Series(narrow, dtype=dtype).mask(gaps)


def side_by_side(blocks: Sequence[Readings], names: Iterable[str] | None = None) -> Readings:
    """Join the blocks' columns, named by `names` or else numbered. A repeated name is kept once."""
    every = []
    for block in blocks:
        schema, texts = block.schema, block.texts or {}
        for i, name in enumerate(schema.columns):
            dtype = schema.dtypes[i] if schema.dtypes else None
            every.append((block.values[i], schema.categories[i], dtype, texts.get(name)))
    columns = dict(zip(names or map(str, count()), every, strict=False))
    values, categories, dtypes, cells = zip(*columns.values(), strict=True)
    given = {name: text for name, text in zip(columns, cells, strict=True) if text is not None}
    return Readings(Schema(tuple(columns), categories, dtypes), np.array(values), given or None)


def _record_columns(
    owner: str, records: Sequence[Any], limited: bool, only: Container[str] | None
) -> dict[str, Any]:
    """Turn a list of dicts into columns, in which a missing key is a gap."""
    rows: list[Any] = [{} if record is None else record for record in records]
    for position, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise TypeError(f"{owner}, row {position}: expected a dict, got {brief(row)}.")
    keys = list(dict.fromkeys(key for row in rows for key in row))
    if limited and len(keys) > min(_WIDEST, MAX_COLUMNS + max(map(len, rows))):
        check_size(owner, len(rows), len(keys))  # The table would be far larger than the dicts.
    return _named(owner, keys, lambda i: np.fromiter((r.get(keys[i]) for r in rows), object), only)


def _named(
    owner: str, labels: Iterable[Any], column: Callable[[int], Any], only: Container[str] | None
) -> dict[str, Any]:
    """Return each `column` by its label as text, or None for one that is not among `only`."""
    columns: dict[str, Any] = {}
    for i, name in enumerate(map(column_name, labels)):
        if columns.get(name) is not None:
            raise ValueError(f"{owner} repeats the column {name!r}. Rename one.")
        columns[name] = column(i) if only is None or name in only else None
    return columns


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


def _as_category(label: Any) -> Category:
    label = plain(label)
    return label if isinstance(label, str | int | float) else str(label)
