"""Checks more rows of sensors that have delivered before, and matches them to row ids."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._data import (
    Cells,
    Labels,
    LabelStream,
    Readings,
    as_pandas,
    column_name,
    follow,
    identical,
    index_of,
    join,
    materialise,
    window_of,
)
from sensoradd._utils import count, listing, nearest
from sensoradd.sensor import Sensor, check_probabilities
from sensoradd.storage._entries import Extension, Lot, Stock, find_rows, storable


def checked_extension(
    stream: LabelStream,
    stocks: Mapping[str, Stock],
    acquired: Mapping[str, Sensor],
    y: Any,
    readings: Any,
    groups: Any,
    weights: Any,
) -> Extension:
    """Check the arguments of `Controller.extend`.

    Readings that have ids may also be of rows that were labelled earlier, or will be later.
    """
    y, readings = as_pandas(y), as_pandas(readings)
    if not pd.api.types.is_list_like(y):
        y, readings = [y], _one_row(readings)
        groups, weights = (v if v is None else np.atleast_1d(v) for v in (groups, weights))
    index, cells = index_of(y), dict[str, Cells]()
    if isinstance(readings, Mapping):
        for name, data in readings.items():
            if name not in acquired and not (name in stocks and stocks[name].calls):
                hint = nearest(name, acquired) or f" The sensors are {listing(acquired) or 'none'}."
                raise ValueError(
                    f"readings names {name!r}, which has not been acquired.{hint} A new sensor's "
                    "readings go to step."
                )
            cells[name] = own_cells(name, data, stocks[name])
    elif readings is not None:
        cells = _split(_table(readings, index), stocks, acquired)
    own_ids = next((c.index for c in cells.values() if c.index is not None), index_of(readings))
    rows = stream.checked(y, groups, weights, own_ids)
    ids, by_id, lots = stream.ids_of(rows), rows.index is not None, dict[str, Lot]()
    stored, index = storable(ids), ids if by_id else index
    for name, own in cells.items():
        if not own.rows:
            continue
        lot = Lot(_read(own, stocks[name], acquired.get(name)), stored)
        if own.index is None or (index is None and not by_id and len(ids)):
            if own.rows != len(ids):
                raise ValueError(
                    f"{own.owner} has {count(own.rows, 'row')} for {count(len(ids), 'new label')}. "
                    "Pass one row a label, or pandas objects that share an index."
                )
            if own.index is not None:
                earlier = (other.own for other in lots.values() if other.own is not None)
                order = follow(own.owner, own.index, earlier)
                lot = replace(lot.at(join(own.owner, own.index, order)), own=order)
        elif index is not None and identical(own.index, index):
            lot = lot if by_id else replace(lot, own=index)
        elif index is not None and len(ids) and not (by_id and own.index.nlevels == ids.nlevels):
            lot = lot.at(join(own.owner, own.index, index))
        else:
            lot = _news(own, lot, stocks[name], stored, stream)
        lots[name] = lot
    return Extension(stream.length, rows, lots)


def asked_lot(sensor: Sensor, stock: Stock, labels: Labels, ids: pd.Index, data: Any) -> Lot:
    """Check what a sensor returned when it was asked for the rows `ids`."""
    cells, by_id = own_cells(sensor.name, data, stock), labels.index is not None
    cells = replace(cells, window=cells.window or labels.window)  # A join drops a table's own.
    lot, index = Lot(_read(cells, stock, sensor), storable(ids)), cells.index
    numbered = index is not None and index.dtype.kind in "iu"
    counted = numbered and not by_id and pd.RangeIndex(len(ids)).equals(index)
    if index is None or counted or not (by_id or numbered):
        if cells.rows == len(ids):
            return replace(lot, own=None if counted else index)
        found = f"returned {cells.rows:,}"
    elif not (by_id or index.is_monotonic_increasing):
        raise ValueError(
            f"{cells.owner} has an index of numbers out of order, and y has none, so rows could "
            "match either way. Correct the function and what it has delivered: with .set_axis(ids) "
            "if they are in the order asked for, or .sort_index() if those numbers are the ids."
        )
    elif (places := find_rows(index, ids)).min() >= 0:
        return lot.at(places)
    else:
        found = f"returned the ids {listing(index, 3)}, without {listing(ids[places < 0], 3)}"
    raise ValueError(
        f"{cells.owner} was asked for {count(len(ids), 'row')}, but {found}. Return one row for "
        "each id, with those ids as its index or in their order without one. Use NaN for a "
        "reading that failed."
    )


def _read(cells: Cells, stock: Stock, sensor: Sensor | None) -> Readings:
    readings = stock.read(cells) if stock.lots else cells.read()
    if sensor is not None and sensor.ready_made:
        check_probabilities(cells, readings)
    return readings


def _news(cells: Cells, lot: Lot, stock: Stock, new: pd.Index, labelled: LabelStream) -> Lot:
    """Return the rows of a lot that add something, by the ids that its `cells` came with.

    They must not change the readings of earlier rows, as they would after `reset_index`.
    """
    ids: Any = cells.index
    if ids.nlevels > 1 and None not in ids.names and set(ids.names) == set(new.names):
        ids = ids.reorder_levels(new.names)
    if not ids.is_unique:
        repeated = listing(ids[ids.duplicated()].unique())
        raise ValueError(f"{cells.owner} repeats the row id {repeated}. Pass each row once.")
    lot, fault = replace(lot, ids=storable(ids)), ""
    if (is_new := find_rows(new, lot.ids) >= 0).all():
        return lot
    is_reset = len(ids) == len(new) and ids.equals(pd.RangeIndex(len(ids)))
    if not is_new.any() and (is_reset or not any(id in labelled for id in ids)):
        fault = f"has the row ids {listing(ids, 3)}, which are not those of the new labels"
    elif stock.lots:
        readings, _, places = stock.find(ids)
        old, given = readings.align(places), lot.readings.values
        same = ((old.values == given) | (np.isnan(old.values) & np.isnan(given))).all(axis=0)
        if (changed := old.present & ~same & ~is_new).any():
            fault = f"already has other readings for the rows {listing(ids[changed])}"
        had = same if places is None else same & (places >= 0)
        lot = lot.at(np.where(had, -1, np.arange(len(had))))
    if fault:
        raise ValueError(
            f"{cells.owner} {fault}. Index the new readings by their rows' ids, or pass "
            ".to_numpy() to match them to the new labels by position."
        )
    return lot


def own_cells(name: str, data: Any, stock: Stock) -> Cells:
    """Cut up one sensor's rows into its known columns. An array's and a Series go by position."""
    owner, known = f"Sensor {name!r}", stock.schema.columns if stock.lots else ()
    if isinstance(data, pd.Series) and len(known) == 1:  # The usual case, at a third of the time.
        values = data.values
        return Cells(owner, {known[0]: values}, len(values), index_of(data), window_of(data))
    cells = Cells.of(name, data := materialise(data, owner))
    if not cells.columns and cells.rows:
        raise ValueError(f"{owner} has no columns. Pass at least one.")
    if not known:
        return cells
    first, given = data[0] if isinstance(data, list) and data else data, list(cells.columns)
    if isinstance(first, pd.DataFrame | Mapping):
        short = {column.removeprefix(f"{name}."): column for column in known}
        given = [column if column in known else short.get(column, column) for column in given]
    elif len(given) == len(known):
        given = list(known)
    columns = dict(zip(given, cells.columns.values(), strict=True))
    if isinstance(data, list) and isinstance(first, Mapping):  # A missing key is a gap.
        columns = dict.fromkeys(known, np.full(cells.rows, np.nan)) | columns
    if cells.rows and (columns.keys() != set(known) or len(given) > len(known)):
        raise ValueError(
            f"{owner} has the columns {listing(known)}, but its new rows have "
            f"{listing(cells.columns)}. Pass the same columns, with NaN for a reading that failed."
        )
    return replace(cells, columns=columns)


def _table(readings: Any, index: pd.Index | None) -> Cells:
    """Cut up a table of many sensors, whose rows are usually those of the labels' `index`.

    For speed, that is checked once for all of them, and plain numbers are converted at once.
    """
    if isinstance(readings, pd.DataFrame) and readings.columns.is_unique:
        values, ids = readings.to_numpy(), index_of(readings)
        if values.dtype.kind in "biuf":
            columns = dict(zip(map(column_name, readings.columns.tolist()), values.T, strict=True))
            same = ids is not None and index is not None and identical(ids, index)
            return Cells("", columns, len(values), index if same else ids, window_of(readings))
    return Cells.of("", readings, "readings")


def _split(
    table: Cells, stocks: Mapping[str, Stock], acquired: Mapping[str, Sensor]
) -> dict[str, Cells]:
    """Give each acquired sensor its columns of a table, if it is clear which are whose."""
    found, lacking, claims = dict[str, Cells](), dict[str, list[str]](), list[str]()
    for name in acquired:
        known, columns = stocks[name].schema.columns, {}
        for column in known:
            for alias in f"{name}.{column}", name if len(known) == 1 else column, column:
                if alias in table.columns:
                    columns[column] = table.columns[alias]
                    claims.append(alias)
                    break
            else:
                lacking.setdefault(name, []).append(column)
        if columns:
            found[name] = Cells(f"Sensor {name!r}", columns, table.rows, table.index, table.window)
    for name, absent in lacking.items():
        spare = table.columns.keys() - claims  # They may be its columns, under other names.
        if name in found or (spare and not (found and acquired[name].row_cost is not None)):
            raise ValueError(
                f"readings lacks the column {listing(absent)} of sensor {name!r}."
                f"{nearest(absent[0], sorted(spare))} If that sensor was not measured on these "
                "rows, pass a mapping from the other sensors' names to their readings."
            )
    if len(set(claims)) < len(claims):
        shared = [column for column, times in Counter(claims).items() if times > 1]
        raise ValueError(
            f"Several sensors have a column {listing(shared)}, so a table cannot say whose it is. "
            "Pass a mapping from the sensors' names to their readings."
        )
    return found


def _one_row(readings: Any) -> Any:
    """Return the readings of one row in the form that those of several have."""
    if isinstance(readings, pd.Series):
        named = readings.name is not None  # As in pandas, its name is its id.
        return readings.to_frame().T.infer_objects() if named else [dict(readings)]
    if isinstance(readings, Mapping):
        return {name: [dict(v) if isinstance(v, pd.Series) else v] for name, v in readings.items()}
    return readings
