"""One sensor's readings as a block of numbers, with the names of its columns and categories."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from sensoradd._arrays import Bools, Floats, Ints, Rows

Category: TypeAlias = str | int | float | bool
Categories: TypeAlias = tuple[Category, ...] | None


@dataclass(frozen=True)
class Schema:
    """Column names and, for each column, its categories, or None if it holds numbers."""

    columns: tuple[str, ...] = ()
    categories: tuple[Categories, ...] = ()


@dataclass(frozen=True, eq=False)
class Readings:
    """One sensor's readings.

    Attributes
    ----------
    schema
        The names of the columns, and their categories.
    values
        Shape (columns, rows). A missing cell is NaN; a category is its position in the schema.
    """

    schema: Schema
    values: Floats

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
        if isinstance(rows, slice):
            return Readings(self.schema, self.values[:, rows])
        positions: Any = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Readings(self.schema, self.values.take(positions, axis=1))

    def align(self, places: Ints | None) -> "Readings":
        """Reorder the rows by `places`, where -1 stands for a row without readings."""
        if places is None:
            return self
        return Readings(self.schema, np.where(places < 0, np.nan, self.take(places).values))

    def to_frame(self) -> pd.DataFrame:
        """Return a table of numbers and category labels, with NaN for missing cells."""
        columns = {}
        for name, categories, values in zip(
            self.schema.columns, self.schema.categories, self.values, strict=True
        ):
            if categories is not None:
                labels = np.array([*categories, np.nan], dtype=object)
                values = labels[np.nan_to_num(values, nan=-1).astype(np.intp)]
            columns[name] = values
        return pd.DataFrame(columns)
