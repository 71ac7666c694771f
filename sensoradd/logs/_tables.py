"""Reads logs in any of the three layouts into a list of checked tables of times and values."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from itertools import chain, combinations, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sensoradd._data import Notation, as_pandas
from sensoradd._utils import MAX_MAGNITUDE, Ints, brief, listing, nearest
from sensoradd.logs._stamps import as_times

_SAMPLE_ROWS = 20_000
"""A longer log is judged by a sample of its times, with about this many rows."""

_LEAST_REPEATED, _MOST_LEFT = 0.1, 0.002
"""Times repeat if this share of rows has an earlier row's. Keys leave at most this share of those
repeats unexplained, such as the hour that the end of summer time doubles."""

_GOOD = re.compile(r"good.*|ok|valid|192", re.IGNORECASE)
_BAD = re.compile(r"bad.*|uncertain.*|questionable|invalid|0|8|2[048]|64", re.IGNORECASE)
"""A historian's marks of quality. The numbers are those of OPC."""


class Signal(NamedTuple):
    """One column of a log. Its statistics are called `<prefix><stat>`.

    The `values` are floats, or a Categorical of states. They are None if the log has only times,
    and an array of objects if the column is empty and its type is unknown.
    """

    sensor: str
    prefix: str
    values: Any


class Log(NamedTuple):
    """A table's times, the unit of each row, and its columns."""

    owner: str
    times: pd.Index
    units: pd.Categorical
    signals: list[Signal]


def read_logs(
    readings: Any, time: Any, by: Any, tag: Any, value: Any, codes: Notation | None = None
) -> list[Log]:
    """Read a mapping of sensors' tables, one wide table, or with `tag` and `value` a long one."""
    if (tag is None) != (value is None):
        raise ValueError("A long table needs both tag and value, for its names and its readings.")
    if tag is not None:
        if isinstance(readings, Mapping):
            raise ValueError("tag and value describe one long table. Join the logs, or omit them.")
        readings = _by_tag(readings, time, by, tag, value)
    if isinstance(readings, Mapping):
        logs = [_read(table, time, by, codes, str(name)) for name, table in readings.items()]
    else:
        logs = [_read(readings, time, by, codes)]
    prefixes = Counter(signal.prefix[:-1] for log in logs for signal in log.signals)
    if not prefixes:
        raise ValueError("The logs have no column of readings. Pass {'name': table} for events.")
    if repeated := [name for name, times in prefixes.items() if times > 1]:
        raise ValueError(f"Two logs or columns would both be {listing(repeated)}. Rename one.")
    return logs


def as_table(owner: str, data: Any, *needed: Hashable) -> pd.DataFrame:
    """Return a dataframe with the `needed` columns, which may be index levels. None is skipped."""
    table, names = as_pandas(data), [name for name in needed if name is not None]
    if isinstance(table, pd.Series):
        table = table.to_frame("value" if table.name in names else table.name)
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"{owner} must be a DataFrame, got {type(data).__name__}.")
    if lists := [name for name in names if isinstance(name, list)]:
        raise TypeError(f"by, time, tag and value take one column each. Join {lists[0]} into one.")
    if not table.columns.is_unique:
        repeated = listing(table.columns[table.columns.duplicated()])
        raise ValueError(f"{owner} repeats the column {repeated}. Rename one.")
    if isinstance(table.index, pd.DatetimeIndex) and table.index.name is None and names:
        table = table.rename_axis(names[0])
    if levels := [name for name in names if name in table.index.names and name not in table]:
        table = table.reset_index(levels)
    for name in names:
        if name not in table:
            hint = nearest(name, table.columns) or f" It has {listing(table.columns, 12)}."
            raise ValueError(f"{owner} has no column {name!r}.{hint}")
    return table


def units_of(owner: str, table: pd.DataFrame, by: Hashable) -> pd.Categorical:
    """Return the unit of each row. If `by` is None, all rows belong to the unit 0."""
    if by is None:
        return pd.Categorical.from_codes(np.zeros(len(table), dtype=np.int8), [0])
    units = pd.Categorical(table[by])
    if (gaps := units.codes < 0).any():
        raise ValueError(
            f"{owner} has no {by!r} at position {gaps.argmax():,}. Give one, or drop the row."
        )
    return units


def all_units(logs: list[Log]) -> pd.Index:
    """Return the units of all logs, sorted if they can be."""
    named = [log.units.categories[np.sort(pd.unique(log.units.codes))] for log in logs]
    units = pd.Categorical([unit for own in named for unit in own]).categories
    if (twice := units.map(str).duplicated()).any():
        raise ValueError(
            f"The unit {units[twice][0]} is a number in one place and text in another. Convert the "
            "units to one type."
        )
    return units


def unit_codes(units: pd.Categorical, known: pd.Index) -> Ints:
    """Return each row's place among the `known` units, or -1."""
    return np.asarray(known.get_indexer(units.categories)[units.codes])


def _read(data: Any, time: Any, by: Any, codes: Notation | None, name: str | None = None) -> Log:
    """Read the log of the sensor with this `name`, or else a wide one of any number of sensors."""
    owner = "The log" if name is None else f"The log {name!r}"
    table = as_table(owner, data, time, by)
    _check_keys(owner, table, time, by)
    columns, signals = [column for column in table if column not in (time, by)], []
    # A dot in the name would make one sensor of `U1.heat` and `U1.flow`.
    own = "" if name is None else name.replace(".", "_") + "."
    for column in columns:
        full = own[:-1] if own and len(columns) == 1 else f"{own}{column}"
        sensor, dot, _ = full.partition(".")
        cells = table[column] if codes is None else pd.Series(codes.decoded(table[column]))
        values = _typed(f"{owner}, column {column!r}", cells)
        signals.append(Signal(sensor, f"{full}_" if dot else f"{full}.", values))
    signals += [Signal(own[:-1], own, None)] if own and not columns else []
    return Log(owner, as_times(owner, table[time]), units_of(owner, table, by), signals)


def _by_tag(data: Any, time: Any, by: Any, tag: Any, value: Any) -> dict[Any, Any]:
    """Divide a long table into a log for each sensor."""
    table = as_table("The log", data, time, by, tag, value)
    _check_keys("The log", table, time, by, tag)
    own = [name for name in (time, by, value) if name is not None]
    for name in table.columns.drop([*own, tag]):
        if marks := bad_marks(table[name].unique()):
            raise ValueError(
                f"The log marks readings as {listing(marks)} in the column {name!r}. Drop those "
                "rows; or the column, if it means something else."
            )
    logs = table[own] if table[value].dtype.kind in "iuf" else table[own].astype({value: object})
    return dict(list(logs.groupby(units_of("The log", table, tag), observed=False)))


def _check_keys(owner: str, table: pd.DataFrame, time: Hashable, *known: Hashable) -> None:
    if keys := hidden_keys(table, time, [name for name in known if name is not None]):
        raise ValueError(
            f"{owner} repeats its times for each {listing(keys)}, so it would be averaged over "
            "them. Pass a column of units as by, or one of sensors as tag; or else drop it."
        )


def hidden_keys(table: pd.DataFrame, time: Hashable, known: list[Any]) -> list[Any]:
    """Return the one or two columns for each of whose values the times repeat, if there are any.

    They name units or tags, as the `known` columns do. Readings tell such rows apart too, but only
    if they have far more values than a time has rows.
    """
    others = [name for name in table if name not in (time, *known)]
    if len(others) < 2:
        return []
    if share := len(table) // _SAMPLE_ROWS:
        table = table[pd.util.hash_pandas_object(table[time], index=False) % share == 0]
    table = table.drop_duplicates()
    moments = table.groupby([time, *known], observed=True, dropna=False, sort=False)
    repeats = len(table) - moments.ngroups
    # Where each row holds another sensor's reading, only the column of names is ever repeated.
    if repeats <= _LEAST_REPEATED * len(table) or (moments[others].count() > 1).any().sum() < 2:
        return []
    most = min(max(2 * moments.size().max() - 1, len(table) ** 0.5), len(table) / 2)
    few = [name for name in others if 1 < table[name].nunique() <= most]
    for keys in map(list, chain(combinations(few, 1), combinations(few, 2))):
        left = table.duplicated([time, *known, *keys]).sum()
        if left <= _MOST_LEFT * repeats and len(table[keys].drop_duplicates()) <= most:
            return keys
    return []


def bad_marks(distinct: Collection[Any]) -> list[Any] | None:
    """Return the marks of bad readings among a column's distinct cells, if it tells quality."""
    cells = {cell: str(cell).removesuffix(".0").strip() for cell in islice(distinct, _SAMPLE_ROWS)}
    good, bad = ([c for c in cells if marks.fullmatch(cells[c])] for marks in (_GOOD, _BAD))
    is_clear = good or not all(cells[cell].isdecimal() for cell in bad)
    return bad if is_clear and 2 * len(good + bad) > len(cells) else None


def _typed(owner: str, cells: pd.Series) -> Any:
    """Return a `Signal`'s values. Words among numbers are an error: either may be meant."""
    if isinstance(cells.dtype, pd.CategoricalDtype) or cells.dtype.kind == "b":
        return pd.Categorical(cells)
    if cells.dtype.kind in "iuf":
        numbers = cells.to_numpy(float, na_value=np.nan)
    else:
        codes, distinct = pd.factorize(cells)
        if not len(distinct):
            return cells.to_numpy() if cells.dtype == object else pd.Categorical(cells)
        if cells.dtype.kind in "mM" or re.match(r"\d{4}-\d\d-\d\d", str(distinct[0])):
            raise ValueError(f"{owner} holds times. Give each clock a log of its own, or drop it.")
        parsed = pd.to_numeric(distinct.astype(object).map(str), errors="coerce").to_numpy(float)
        words = np.isnan(parsed)
        if words.all():
            return pd.Categorical(cells)
        if words.any():
            raise ValueError(
                f"{owner} has {listing(distinct[words])} among numbers. Make those cells missing; "
                "or, if they are all states, convert the column with astype('category')."
            )
        numbers = np.append(parsed, np.nan)[codes]
    if (huge := np.abs(numbers) > MAX_MAGNITUDE).any():
        raise ValueError(
            f"{owner} has {brief(float(numbers[huge][0]))} at position {huge.argmax():,}, beyond "
            f"the limit of {MAX_MAGNITUDE:g}. Make it missing."
        )
    return numbers
