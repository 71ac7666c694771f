"""Which columns form which sensor: by their names, or by the sensors file."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from sensoradd._utils import Floats, listing, nearest
from sensoradd.cli._tables.opening import Reader
from sensoradd.cli._tables.spellings import GAPS, fold, name_key, parse, sensor_of
from sensoradd.cli._tables.table import Table, TableError
from sensoradd.sensor import Sensor

_FIELDS = ["sensor", "columns", "order", "cost", "keep_cost", "shared", "required", "notes"]
_SYNONYMS = {"name": "sensor", "sensors": "sensor", "column": "columns"}
_SYNONYMS |= dict.fromkeys(["shared_cost", "shared_costs"], "shared")
_SYNONYMS |= dict.fromkeys(["note", "remarks", "comment", "comments", "description"], "notes")


@dataclass
class Catalogue:
    """Each sensor's columns and `Sensor` arguments. `named` columns are vouched for as readings."""

    entries: dict[str, tuple[list[str], dict[str, Any]]] = field(default_factory=dict)
    ordered: bool = False
    named: set[str] = field(default_factory=set)
    notes: tuple[str, ...] = ()

    @classmethod
    def read(cls, path: Path | None, reader: Reader, table: Table, special: dict[str, str]) -> Self:
        """Read a sensors file. Without one, group the columns called `<sensor>.<feature>`."""
        found, spellings = cls(), dict[str, str]()
        if path is None:
            for column in table.columns.drop(list(special.values())):
                if (name := sensor_of(column, table.dots)) != column:  # "T" and "t" are two.
                    name = spellings.setdefault(name_key(name), name)
                found.entries.setdefault(name, ([], {}))[0].append(column)
            return found
        sheet = _with_known_fields(reader.read_list(path, [*_FIELDS, *_SYNONYMS]))
        names, selectors = sheet.text("sensor"), sheet.text("columns")
        if (wrong := names.duplicated() | (names == "")).any():
            sheet.refuse("sensor", wrong, "is no name, or is listed twice. Give each sensor a row.")
        spellings = {name_key(name): name for name in names}
        order, required = _numbers(sheet, "order", np.nan), _numbers(sheet, "required", 0)
        costs = {name: _numbers(sheet, name, 1) for name in ("cost", "keep_cost")}
        for i in np.lexsort((order, -required)):  # Or a stop could come before a required sensor.
            name, selector = names.iloc[i], selectors.iloc[i]
            context = f"{sheet.source}, row {sheet.lines[i]}"
            columns = [] if selector else table.family(name)
            columns = columns or table.select([selector or name], context)
            found.named.update(columns if "*" not in (selector or name) else [])
            own: dict[str, Any] = {key: prices[i] for key, prices in costs.items()}
            own["shared"] = _shared_costs(sheet.take([i]), spellings)
            found.entries[name] = columns, own | {"required": bool(required[i])}
        for role, name in special.items():
            if name in found.named:
                raise TableError(f"{name!r} is the --{role} column, so --sensors cannot list it.")
        notes = tuple(f"{sheet.source}: {note}" for note in sheet.notes)
        return replace(found, ordered=not np.isnan(order).all(), notes=notes)

    def sensors(self, readings: pd.DataFrame) -> list[Sensor]:
        """Return the sensors that have a column among the `readings`."""
        sensors = []
        for name, (columns, arguments) in self.entries.items():
            if own := [column for column in columns if column in readings]:
                sensors.append(Sensor(name, readings[own], **arguments))
            elif arguments.get("required"):
                raise TableError(
                    f"Sensor {name!r} is required, but its columns were left out: "
                    f"{listing(columns)}. Name them in --use, and not in --ignore."
                )
        return sensors


def _with_known_fields(sheet: Table) -> Table:
    """Give the sheet every field by its documented name. A misspelt cost must not pass for none."""
    columns: dict[str, Any] = {}
    for name in sheet.columns:
        key = re.sub("[- ]", "_", name_key(name))
        if (key := _SYNONYMS.get(key, key)) == "notes" or name.startswith("Unnamed: "):
            continue
        if key in columns or key not in _FIELDS:
            raise TableError(
                f"{sheet.source} has a column {name!r}, but a sensors file takes only one each of "
                f"{listing(_FIELDS, 10)}.{nearest(key, set(_FIELDS) - set(columns))}"
            )
        columns[key] = sheet.text(name)
    if "sensor" not in columns:
        sheet.lacks("sensor", "--sensors")
    return replace(sheet, frame=pd.DataFrame(dict.fromkeys(_FIELDS, "") | columns))


def _shared_costs(row: Table, spellings: dict[str, str]) -> dict[str, float]:
    """Read a cell such as `blood draw=2.10; courier=1`. A comma before a digit is a decimal one."""
    shared, cell = {}, row.text("shared").iloc[0]
    for item in filter(str.strip, re.split(r";|,(?!\d)", "" if fold(cell) in GAPS else cell)):
        found = re.fullmatch(r"\s*(\S.*?)\s*[=:]\s*([^=:]+?)\s*", item)
        if not found or (cost := parse(found[2], row.decimal)) is None or not 0 <= cost < np.inf:
            advice = "Write each as name=cost without a unit, with semicolons between."
            row.refuse("shared", [True], f"lists no costs. {advice}")
        shared[spellings.setdefault(name_key(found[1]), found[1])] = cost
    return shared


def _numbers(sheet: Table, name: str, absent: float) -> Floats:
    """Read a field, which is `absent` if no row has it. Only `required` may have some gaps."""
    flag = name == "required"
    advice = "Write yes or no." if flag else "Give all a number from 0 up without a unit, or none."
    numbers = sheet.numbers(name, advice)
    if flag or np.isnan(numbers).all():
        numbers = np.nan_to_num(numbers, nan=absent)
    wrong = ~np.isin(numbers, [0, 1]) if flag else ~(numbers >= 0) & ~np.isnan(numbers).all()
    if wrong.any():
        sheet.refuse(name, wrong, f"will not do. {advice}")
    return numbers
