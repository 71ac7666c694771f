"""The column in which `sensoradd prepare` tells `run` and `predict` what its table is."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlencode

import pandas as pd

from sensoradd._data import Timing
from sensoradd.cli._output import TEXT_MARK
from sensoradd.cli._tables.files import Reader
from sensoradd.cli._tables.spellings import read_names
from sensoradd.cli._tables.table import Table, TableError
from sensoradd.cli._tables.times import read_times

MARKER = "sensoradd"
_KIND, _VERSION = "prepared", 1


class Prepared(NamedTuple):
    """The columns of the time, the unit and the label, and those of `states` that look numeric.

    The `window`, and the `gap` within which rows are alike, are in seconds or in the times' own
    numbers. The `task` is named only where the labels would leave it in doubt.
    """

    time: str
    window: float
    gap: float
    by: str | None = None
    label: str | None = None
    task: str | None = None
    states: tuple[str, ...] = ()

    @classmethod
    def of(cls, table: Table) -> "Prepared | None":
        """Return what a table says of itself, if it is a prepared one."""
        cells = table.distinct(MARKER)[1] if MARKER in table.columns else []
        if not any(cell.startswith(f"{_KIND}=") for cell in cells):
            return None
        fields, advice = parse_qs(cells[0]), "Prepare all the logs again, in one command."
        if len(cells) > 1:
            raise TableError(f"The rows of {table.source} were not prepared alike. {advice}")
        if fields.pop(_KIND, None) != [str(_VERSION)]:
            raise TableError(f"{table.source} was prepared by a later release. Upgrade sensoradd.")
        try:
            time, window, gap = (fields.pop(key)[0] for key in ("time", "window", "gap"))
            states = tuple(fields.pop("states", ()))
            by, label, task = (fields.get(key, [None])[0] for key in ("by", "label", "task"))
            found = cls(time, float(window), float(gap), by, label, task, states)
            if not 0 < found.window <= found.gap < float("inf"):
                raise ValueError(found)
        except (KeyError, ValueError) as error:
            raise TableError(f"{table.source}, column {MARKER!r} was altered. {advice}") from error
        return found

    @property
    def cell(self) -> str:
        """The text that each row has in the column `MARKER`."""
        fields = {key: value for key, value in self._asdict().items() if value is not None}
        return urlencode({_KIND: _VERSION} | fields, doseq=True)

    def stamps(self, table: Table) -> list[str]:
        """Return the columns of the unit, if any, and of the time."""
        names = filter(None, (self.by, self.time))
        return [table.find(name, "A prepared table needs its units and times") for name in names]

    def timed(self, table: Table, y: pd.Series, order: Any, form: str | None) -> pd.Series:
        """Return labels, which are of the table's rows in this `order`, as `logs.label` would."""
        *by, time = self.stamps(table)
        levels = [read_names(table, n).astype(object) for n in by] + [read_times(table, time, form)]
        index = pd.MultiIndex.from_arrays(levels, names=[*by, time])[order]
        return Timing(time, next(iter(by), None), self.gap).attached(y.set_axis(index))


def read_prepared(reader: Reader, path: Path, wanted: list[str], text: Any) -> tuple[Table, Any]:
    """Read a table and its `Prepared`, if any. Take the marks of `as_csv` off its text."""
    table = reader.read(path, wanted, text=list(filter(None, text)))
    if not (prepared := Prepared.of(table)) or table.separator is None:
        return table, prepared
    bare, words = cache(partial(TEXT_MARK.sub, "")), table.frame.select_dtypes(exclude="number")
    frame = table.frame.assign(**{n: words[n].map(bare) for n in words}).rename(columns=bare)
    stored = dict(zip(frame, table.columns, strict=True))
    return replace(table, frame=frame, written=lambda name: table.written(stored[name])), prepared
