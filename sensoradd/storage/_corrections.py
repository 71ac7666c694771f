"""Readings that are given for a sensor of which the journal already has some."""

from dataclasses import replace
from typing import Any

import numpy as np

from sensoradd._data import Cells, Labels
from sensoradd._utils import count
from sensoradd.sensor import Sensor
from sensoradd.storage._entries import Lot, Stock, find_rows, stacked, storable
from sensoradd.storage._new_rows import own_cells


def with_paid_rows(name: str, lot: Lot, stock: Stock, labels: Labels) -> Lot:
    """Return a whole lot with the rows that it lacks and that were paid for.

    Rows of another form cannot join it. They are left behind only if none of them has a label.
    """
    if not (stock.calls and stock.lots) or stock.began_with(lot):
        return lot
    old = stacked(stock.lots)
    if find_rows(lot.ids, old.ids).min() >= 0:
        return lot
    if _form(old) == _form(lot):
        new = replace(lot, readings=stock.read(Cells.of(name, lot.to_frame())))
        return replace(stacked([old, new]), whole=True)
    ids = storable(labels.ids)
    if lost := int(np.sum((find_rows(old.ids, ids) >= 0) & (find_rows(lot.ids, ids) < 0))):
        raise ValueError(
            f"Sensor {name!r} lacks {count(lost, 'row')} that it was paid for, and its columns or "
            "ids are unlike theirs. Give it the form that storage.read_journal shows, or all rows."
        )
    return lot


def check_unchanged(sensor: Sensor, stock: Stock, labels: Labels) -> None:
    """Raise if a sensor that is passed to `resume` has readings that contradict the stored ones.

    They could be corrections, or new rows that are numbered like the old.
    """
    if sensor.data is None or callable(sensor.data):
        return
    cells, old = own_cells(sensor.name, sensor.data, stock), stacked(stock.lots)
    ids = old.own if labels.index is None else old.ids
    if cells.index is None or ids is None:
        places = find_rows(old.ids, storable(labels.ids[: cells.rows]))
    else:
        places = find_rows(ids, storable(cells.index))
    given = stock.read(cells).values[:, : len(places)]
    if ((given != old.readings.align(places).values) & ~np.isnan(given) & (places >= 0)).any():
        raise ValueError(
            f"{cells.owner} has other readings than the journal's. Leave it out of sensors. Pass "
            "new rows to extend, or run your first script again with the corrected readings."
        )


def _form(lot: Lot) -> tuple[Any, ...]:
    """Return a lot's columns, which of them hold numbers, and what its ids are like."""
    schema, ids = lot.readings.schema, lot.ids
    levels = list(ids.names) if ids.nlevels > 1 else None
    return schema.columns, [kind is None for kind in schema.categories], levels, ids.is_unique
