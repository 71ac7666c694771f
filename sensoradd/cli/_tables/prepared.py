"""The column in which `sensoradd prepare` tells the other commands what its table is."""

import json
import math
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlencode

import numpy as np
import pandas as pd

from sensoradd._data import Recipe, Timing
from sensoradd.cli._output import TEXT_MARK
from sensoradd.cli._tables.opening import Reader
from sensoradd.cli._tables.table import Table, TableError
from sensoradd.cli._tables.times import read_stamps
from sensoradd.logs._events import Events
from sensoradd.logs._record import Record

MARKER = "sensoradd"
_KIND, _VERSION, _EVENT, _OPTION = "prepared", 2, "&event=", "logs."

_NUMBERS = ("window", "gap", "step", "horizon", "cap")
_LISTS = ("states", "windows", "ignore", "use", "categorical", "missing")


class Prepared(NamedTuple):
    """The columns of the time, the unit and the label, and those of `states` that look numeric.

    The longest `window`, the `gap` within which rows are alike, the `step`, the `horizon` and the
    `cap` are in seconds or in the times' own numbers. The `task` is named only for a time left.
    `every`, `windows`, `hold` and `options` say how to make such rows again.
    """

    time: str
    window: float
    gap: float
    by: str | None = None
    label: str | None = None
    task: str | None = None
    states: tuple[str, ...] = ()
    step: float | None = None
    horizon: float | None = None
    cap: float | None = None
    every: Any = None
    windows: tuple[Any, ...] = ()
    hold: Any = None
    options: dict[str, Any] | None = None

    @classmethod
    def of(cls, table: Table) -> "Prepared | None":
        """Return what a table says of itself, if it is a prepared one."""
        cells = table.distinct(MARKER)[1] if MARKER in table.columns else []
        if not any(cell.startswith(f"{_KIND}=") for cell in cells):
            return None
        cell, *others = {cell.partition(_EVENT)[0] for cell in cells}
        fields, advice = parse_qs(cell), "Prepare all the logs again, in one command."
        if others:
            raise TableError(f"The rows of {table.source} were not prepared alike. {advice}")
        if fields.pop(_KIND, None) not in (["1"], [str(_VERSION)]):
            raise TableError(f"{table.source} was prepared by a later release. Upgrade sensoradd.")
        try:
            own = {key: _value(key.removeprefix(_OPTION), words) for key, words in fields.items()}
            options = {k.removeprefix(_OPTION): own.pop(k) for k in fields if k.startswith(_OPTION)}
            found = cls(**own, options=options)
            if not 0 < found.window <= found.gap < math.inf:
                raise ValueError(found)
        except (TypeError, ValueError) as error:
            raise TableError(f"{table.source}, column {MARKER!r} was altered. {advice}") from error
        return found

    @property
    def recipe(self) -> Recipe:
        """How its rows were made. A table of version 1 knows only the window."""
        if self.step is None:
            return Recipe(length=self.window)
        options = self.options or {}
        spans = {"every": self.every, "window": list(self.windows), "hold": self.hold}
        layout = {"time": self.time, "by": self.by} | {k: options.get(k) for k in ("tag", "value")}
        return Recipe(
            length=self.window, step=self.step, spans=spans, layout=layout, options=options
        )

    def cells(self, y: pd.Series | None) -> Any:
        """Return the column `MARKER`. Each row's cell ends in the events that it should warn of."""
        fields = self._asdict()
        fields |= {_OPTION + key: value for key, value in (fields.pop("options") or {}).items()}
        fields = {key: value for key, value in fields.items() if value is not None}
        cell = urlencode({_KIND: _VERSION} | fields, doseq=True)
        if y is None or not (events := Events.noted(Record(y.index), Timing.of(y))):
            return cell
        cells = np.full(len(y), cell, dtype=object)
        for (_, *times), rows in zip(events.as_lists(), events.run_ups, strict=True):
            cells[events.record.order[rows]] += _EVENT + "/".join(map(str, times))
        return cells

    def stamps(self, table: Table) -> list[str]:
        """Return the columns of the unit, if any, and of the time."""
        names = filter(None, (self.by, self.time))
        return [table.find(name, "A prepared table needs its units and times") for name in names]

    def timed(self, table: Table, y: pd.Series, order: Any, form: str | None) -> pd.Series:
        """Return labels, which are of the table's rows in this `order`, as `logs.label` would."""
        *by, time = names = self.stamps(table)
        index, (codes, cells) = read_stamps(table, names, form), table.distinct(MARKER)
        units = index.get_level_values(0) if by else np.zeros(len(index), dtype=int)
        events = [
            [str(unit), *map(json.loads, times.split("/"))]
            for unit, code in pd.MultiIndex.from_arrays([units, codes]).unique()
            for times in cells[code].split(_EVENT)[1:]
        ]
        timing = Timing(time, next(iter(by), None), self.gap, self.recipe)
        if y.name == self.label:
            cap = self.cap or (math.inf if self.task else None)
            noted = None if self.horizon is None else json.dumps(events)
            timing = timing._replace(horizon=self.horizon, events=noted, cap=cap)
        return timing.attached(y.set_axis(index[order]))


def as_span(text: str) -> float | str:
    """Return a number if the text is one, for times that are numbers."""
    with suppress(ValueError):
        return float(text)
    return text


def _value(key: str, words: list[str]) -> Any:
    read: Any = float if key in _NUMBERS else str
    read = as_span if key in ("every", "windows", "hold", "missing") else read
    return tuple(map(read, words)) if key in _LISTS else read(words[0])


def read_prepared(reader: Reader, path: Path, wanted: list[str], text: Any) -> tuple[Table, Any]:
    """Read a table and its `Prepared`, if any. Take the marks of `as_csv` off its text."""
    table = reader.read(path, wanted, text=list(filter(None, text)))
    if not (prepared := Prepared.of(table)) or table.separator is None:
        return table, prepared
    bare, words = cache(partial(TEXT_MARK.sub, "")), table.frame.select_dtypes(exclude="number")
    frame = table.frame.assign(**{n: words[n].map(bare) for n in words}).rename(columns=bare)
    stored = dict(zip(frame, table.columns, strict=True))
    return replace(table, frame=frame, written=lambda name: table.written(stored[name])), prepared
