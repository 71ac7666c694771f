"""Converts whatever holds rows, such as other libraries' tables, to pandas, arrays or lists."""

import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from io import IOBase
from itertools import chain, islice, repeat, takewhile
from operator import length_hint
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._data.alignment import index_of, join, union, without_ids
from sensoradd._utils import MAX_CELLS, MAX_ROWS, as_array, brief, check_size, listing

_FETCH_ROWS = 10_000
"""Rows asked of a cursor at once: few round trips, and little read past the row limit."""

_LOOSE_BYTES = 2**29
"""The memory that a source's rows may take as Python objects, before it is taken to be endless."""

_CELL_BYTES, _PANDAS_BYTES = 32, 4096
"""The memory of a Python number in a row, and that of a pandas object apart from its cells."""

_NATIVE_TYPES = (pd.DataFrame, pd.Series, pd.Index, np.ndarray, Sequence, Mapping, type(None))


def is_frame(data: Any) -> bool:
    """Return whether `data` is a table of any dataframe library, eager or lazy."""
    return isinstance(data, pd.DataFrame) or hasattr(_wrap(data), "collect_schema")


def as_pandas(data: Any) -> Any:
    """Return any library's dataframe or series as pandas', and anything else unchanged.

    Where the library has no row ids, `index_of` finds none in the result or in its slices.
    """
    wrapped = _wrap(data)
    if wrapped is None:
        return data
    if hasattr(wrapped, "collect"):
        wrapped = wrapped.collect()
    if wrapped.implementation.is_pandas_like():
        return wrapped.to_pandas()
    if not hasattr(wrapped, "columns"):
        return without_ids(_column(wrapped).rename(wrapped.name or None))
    # Arrow stores an unnamed pandas index as such a column. It is no reading.
    names = [name for name in wrapped.columns if not name.startswith("__index_level_")]
    return without_ids(pd.DataFrame({name: _column(wrapped[name]) for name in names}))


def is_one_shot(data: Any) -> bool:
    """Return whether reading `data` uses it up, as with a generator or a database cursor."""
    return hasattr(type(data), "fetchmany") or isinstance(data, Iterator)


def iter_rows(source: Any) -> Iterator[Any]:
    """Iterate over the rows of an iterable, a DB-API cursor or a SQLAlchemy result.

    The iterator runs no Python code of its own, so an interrupt cannot make it drop a row.
    """
    if not hasattr(source, "fetchmany"):
        return iter(source)
    batches = map(list, map(source.fetchmany, repeat(_FETCH_ROWS)))
    return chain.from_iterable(takewhile(bool, batches))


def materialise(
    data: Any,
    owner: str = "The data",
    labels: int = 0,
    iterate: Callable[[Any], Iterator[Any]] = iter_rows,
) -> Any:
    """Return whatever holds rows as data that can be read twice, and stored.

    A dataframe or a cursor becomes a pandas object, a sparse matrix an array, and any other
    iterable of rows a list. The rest is returned unchanged. Messages speak of `owner`.
    `labels` is the number of rows expected, if known. `iterate` yields an iterable's rows.
    """
    sparse = sys.modules.get("scipy.sparse")
    if sparse is not None and sparse.issparse(data):
        check_size(owner, data.shape[0], int(np.prod(data.shape[1:])))
        return data.toarray()
    data = as_pandas(data)
    if hasattr(data, "__array__") or isinstance(data, Sequence | Mapping | Set | IOBase):
        return data
    if hasattr(data, "fetchmany") or isinstance(data, Iterable):
        return _collect_rows(data, iterate(data), owner, labels)
    return data


def snapshot(row: Any) -> Any:
    """Copy a row if it is mutable, since a reader may refill one buffer for every row."""
    return row.copy() if isinstance(row, dict | list | np.ndarray) else row


def _collect_rows(source: Any, rows: Iterator[Any], owner: str, labels: int) -> Any:
    """Read the `rows` of `source` into a list, or a table if they are a cursor's or are chunks."""
    names = []
    if hasattr(source, "fetchmany"):
        described = getattr(source, "description", None) or ()
        names = list(source.keys()) if hasattr(source, "keys") else [d[0] for d in described]
    first = list(islice(rows, 1))
    chunked = bool(first) and is_frame(first[0])
    copies = map(as_pandas if chunked else snapshot, chain(first, rows))
    items = list(_bounded(copies, owner, labels))
    if chunked:
        return pd.concat(items)
    if not names or (items and isinstance(items[0], Mapping)):
        return items
    return without_ids(pd.DataFrame(list(map(tuple, items)), columns=names))


def _bounded(items: Iterator[Any], owner: str, labels: int) -> Iterator[Any]:
    """Yield rows or chunks of rows, and raise once they seem endless.

    Rows without ids must be as many as the `labels`. A surplus is read all the same, up to a point,
    because it was paid for. Rows with ids, or for labels not yet known, are bounded by memory.
    """
    rows, cells, memory, ample = 0, 0, 0, max(2 * labels, _FETCH_ROWS)
    for item in items:
        has_ids = isinstance(item, pd.DataFrame | pd.Series)
        rows += max(len(item), 1) if isinstance(item, pd.DataFrame) else 1
        if has_ids:
            cells, memory = cells + item.size, memory + _PANDAS_BYTES
        else:
            memory += sys.getsizeof(item) + _CELL_BYTES * length_hint(item)
        too_many = (labels and not has_ids) or memory > _LOOSE_BYTES or cells > MAX_CELLS
        if rows > MAX_ROWS or (rows > ample and too_many):
            expected = f" for {labels:,} labels" if labels else ""
            raise ValueError(
                f"{owner} has more rows than the limit{expected}: it gave {rows:,}, and may never "
                "end. Pass a table, or a sample such as list(itertools.islice(rows, n))."
            )
        yield item


def _wrap(data: Any) -> Any:
    """Return another library's dataframe or series as narwhals', and None for anything else."""
    if isinstance(data, _NATIVE_TYPES) or type(data).__module__ == "builtins":
        return None
    import narwhals as nw

    if arrow := sys.modules.get("pyarrow"):  # narwhals takes only tables and chunked arrays.
        if isinstance(data, arrow.RecordBatch):
            data = arrow.table(data)
        elif isinstance(data, arrow.Array):
            data = arrow.chunked_array([data])
    if (dask := sys.modules.get("dask.dataframe")) and isinstance(data, dask.Series):
        data = data.compute()
    wrapped = nw.from_native(data, allow_series=True, pass_through=True)
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.LazyFrame | nw.Series) else None


def _column(series: Any) -> pd.Series:
    """Convert a narwhals series. Its own `to_pandas` would need pyarrow."""
    import narwhals as nw

    dtype = series.dtype
    if dtype == nw.Enum:
        return pd.Series(pd.Categorical(series.to_list(), dtype.categories, ordered=True))
    if dtype == nw.Categorical and series.implementation.is_pyarrow():
        import pyarrow as pa

        native = series.to_native()  # Older versions convert only signed codes.
        signed = pa.dictionary(pa.int32(), native.type.value_type, native.type.ordered)
        return native.cast(signed).to_pandas()
    if dtype == nw.Categorical:
        return pd.Series(series.to_list(), dtype="category")
    if zone := getattr(dtype, "time_zone", None):  # numpy gives the times in UTC, and no zone.
        return pd.Series(series.to_numpy()).dt.tz_localize("UTC").dt.tz_convert(zone)
    numeric = dtype.is_numeric() and dtype not in (nw.Decimal, nw.Int128, nw.UInt128)
    if numeric or dtype in (nw.Date, nw.Datetime, nw.Duration):
        return pd.Series(series.to_numpy())
    return pd.Series(series.to_list())


def from_columns(owner: str, data: Mapping[Any, Any]) -> pd.DataFrame:
    """Make a table of a dict of columns. Series and dicts among them are matched by id."""
    columns = {k: pd.Series(v) if isinstance(v, Mapping) else as_pandas(v) for k, v in data.items()}
    indexes = {k: index for k, v in columns.items() if (index := index_of(v)) is not None}
    ids = union(list(indexes.values())) if indexes else None
    places = {k: join(f"{owner}, column {k!r}", index, ids) for k, index in indexes.items()}
    moved = any(found is not None for found in places.values())
    for key, column in columns.items():
        if moved and key not in indexes and pd.api.types.is_list_like(column):
            raise ValueError(
                f"{owner}, column {key!r} has no row ids, and the other columns' ids differ, so "
                "its rows could match either. Give it an index."
            )
        if isinstance(column, pd.Series):
            found = places.get(key)
            columns[key] = (
                column.array if found is None else column.array.take(found, allow_fill=True)
            )
    try:
        frame = pd.DataFrame(columns)
    except ValueError as error:
        raise ValueError(f"{owner} needs columns of one length: {error}.") from error
    return without_ids(frame) if ids is None else frame.set_axis(ids)


def from_rows(rows: Sequence[pd.Series | None]) -> pd.DataFrame:
    """Make a table of Series, each a row. As in pandas, their names are the row ids."""
    series = [pd.Series() if row is None else row for row in rows]
    frame = pd.DataFrame(series)
    return without_ids(frame) if any(row.name is None for row in series) else frame


def column_name(label: Hashable) -> str:
    """Return a column label as text; the levels of a MultiIndex are joined by dots."""
    if isinstance(label, tuple):
        return ".".join(str(level) for level in label if level != "")
    return str(label)


def as_matrix(owner: str, data: Any) -> np.ndarray[Any, Any]:
    """Return `data` as an array of one column, or of shape (rows, columns)."""
    try:
        array = as_array(data)
    except ValueError as error:
        raise ValueError(f"{owner} has rows of unequal length. Pad them with NaN.") from error
    if array.dtype.kind in "UT":
        array = array.astype(object)
    if array.ndim == 0:
        raise TypeError(
            f"{owner} needs a DataFrame, Series, array or list of dicts, got {brief(data)}."
        )
    if array.ndim > 2:
        raise ValueError(f"{owner} has shape {array.shape}. Reshape it to (rows, columns).")
    return array


def as_vector(what: str, values: Any) -> np.ndarray[Any, Any]:
    """Return `values` as a flat array; a table of one column counts as that column."""
    vector = as_array(as_pandas(values))
    if vector.shape[1:] == (1,):
        vector = vector[:, 0]
    if vector.ndim == 0:
        raise TypeError(f"{what} must be a list, array or Series, got {type(values).__name__}.")
    if vector.ndim != 1:
        raise ValueError(f"{what} must have one value a row, got shape {vector.shape}.")
    if len(vector) and not isinstance(vector[0], Hashable):
        raise TypeError(f"{what} must have one value a row, got {brief(vector[0])} in the first.")
    return vector


def without_gaps(
    what: str, given: Any, advice: str = "Leave out the rows that have no label."
) -> np.ndarray[Any, Any]:
    """Return the `given` values as a flat array, unless some are missing."""
    values = as_vector(what, given)
    if len(gaps := np.flatnonzero(pd.isna(values))):
        raise ValueError(f"{what} is missing at position {listing(gaps)}. {advice}")
    return values
