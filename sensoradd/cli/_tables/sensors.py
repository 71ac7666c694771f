"""Which columns form which sensor: by their names, or by the sensors file."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from sensoradd._utils import Floats, listing, nearest
from sensoradd.cli._tables.cells import GAPS, parse, read_numbers
from sensoradd.cli._tables.files import Reader
from sensoradd.cli._tables.table import Table, TableError, fold, name_key, sensor_of

_FIELDS = ["sensor", "columns", "order", "cost", "keep_cost", "shared", "required", "notes"]
_SYNONYMS = {"name": "sensor", "sensors": "sensor", "column": "columns"}
_SYNONYMS |= dict.fromkeys(["shared_cost", "shared_costs"], "shared")
_SYNONYMS |= dict.fromkeys(["note", "remarks", "comment", "comments", "description"], "notes")

_BETWEEN_COSTS = r";|,(?!\d)"
"""A comma parts two shared costs, unless it is a decimal mark."""


@dataclass(frozen=True)
class Entry:
    """A sensor's columns, and the other arguments for its `Sensor`."""

    columns: list[str]
    cost: float = 1
    keep_cost: float = 1
    required: bool = False
    shared: dict[str, float] | None = None


@dataclass(frozen=True)
class Catalogue:
    """The sensors on offer. `named` are the columns that the user asked for one by one."""

    entries: dict[str, Entry]
    ordered: bool = False
    named: set[str] = field(default_factory=set)
    notes: tuple[str, ...] = ()

    @classmethod
    def by_names(cls, columns: Iterable[str], dots: str) -> "Catalogue":
        """Group the columns called `<sensor>.<feature>`, whatever their case."""
        names: dict[str, str] = {}
        entries: dict[str, Entry] = {}
        for column in columns:
            sensor = sensor_of(column, dots)
            if sensor != column:  # Bare names such as "T" and "t" are two sensors.
                sensor = names.setdefault(name_key(sensor), sensor)
            entries.setdefault(sensor, Entry([])).columns.append(column)
        return cls(entries)

    @classmethod
    def read(cls, path: Path, reader: Reader, table: Table) -> "Catalogue":
        """Read a sensors file, and find its columns in `table`."""
        sheet = _with_known_fields(reader.read_list(path, [*_FIELDS, *_SYNONYMS]))
        names = sheet.text(sheet.find("sensor", "--sensors")).to_numpy()
        if (names == "").any():
            sheet.refuse("sensor", names == "", "is no name. Give every row a sensor.")
        if (repeated := pd.Index(names).duplicated()).any():
            sheet.refuse("sensor", repeated, "is listed twice. Put all its columns in one row.")
        selectors = (
            sheet.text("columns").tolist() if "columns" in sheet.columns else [""] * len(sheet)
        )
        order = _numbers(sheet, "order", math.nan)
        cost, keep_cost = _numbers(sheet, "cost", 1), _numbers(sheet, "keep_cost", 1)
        required = _numbers(sheet, "required", 0, blank=0)
        if (unclear := ~np.isin(required, [0, 1])).any():
            sheet.refuse("required", unclear, "is neither yes nor no.")
        entries, named, shared = {}, set(), _shared_costs(sheet, names)
        # Required sensors come first, or a stop could come before them.
        for i in np.lexsort((order, -required)):
            context, selector = f"{sheet.source}, row {sheet.lines[i]}", selectors[i] or names[i]
            by_name = [] if selectors[i] else table.family(selector)
            columns = by_name or table.select(selector, context)
            named.update(columns if "*" not in selector else [])
            entries[names[i]] = Entry(columns, cost[i], keep_cost[i], bool(required[i]), shared[i])
        notes = tuple(f"{sheet.source}: {note}" for note in sheet.notes)
        return cls(entries, not np.isnan(order).all(), named, notes)


def _with_known_fields(sheet: Table) -> Table:
    """Give the columns their documented names. A misspelt cost must not pass for no cost."""
    columns = {}
    for name in sheet.columns:
        key = name_key(name.replace("-", " ")).replace(" ", "_")
        key = _SYNONYMS.get(key, key)
        if key == "notes" or name.startswith("Unnamed: "):
            continue
        if key in columns:
            raise TableError(f"{sheet.source} has two columns for {key!r}. Remove one.")
        if key not in _FIELDS:
            raise TableError(
                f"{sheet.source} has a column {name!r}, but a sensors file takes only "
                f"{listing(_FIELDS, 10)}.{nearest(key, _FIELDS)}"
            )
        columns[key] = sheet.text(name)
    return replace(sheet, frame=pd.DataFrame(columns))


def _shared_costs(sheet: Table, sensors: Iterable[str]) -> list[dict[str, float]]:
    """Read cells such as `blood draw=2.10; courier=1`. A name's spellings are one name."""
    cells = sheet.text("shared") if "shared" in sheet.columns else [""] * len(sheet)
    spellings = {name_key(name): name for name in sensors}
    shared: list[dict[str, float]] = [{} for _ in cells]
    for row, cell in enumerate(cells):
        for item in filter(str.strip, re.split(_BETWEEN_COSTS, "" if fold(cell) in GAPS else cell)):
            found = re.fullmatch(r"\s*(\S.*?)\s*[=:]\s*([^=:]+?)\s*", item)
            cost = found and parse(found[2], sheet.decimal)
            if not found or cost is None or not 0 <= cost < math.inf:
                advice = "Write each as name=cost without a unit, with semicolons between."
                sheet.refuse("shared", np.arange(len(cells)) == row, f"lists no costs. {advice}")
            shared[row][spellings.setdefault(name_key(found[1]), found[1])] = cost
    return shared


def _numbers(sheet: Table, name: str, absent: float, blank: float = math.nan) -> Floats:
    """Read a field, which is `absent` if no row has it, and `blank` where only some lack it."""
    if name not in sheet.columns:
        return np.full(len(sheet), float(absent))
    advice = "Write yes or no." if name == "required" else "Write it bare, without a unit."
    numbers = read_numbers(sheet, name, advice)
    if np.isnan(numbers).all():
        return np.full(len(sheet), float(absent))
    numbers = np.where(np.isnan(numbers), blank, numbers)
    if (wrong := ~(numbers >= 0)).any():
        sheet.refuse(name, wrong, "will not do. Give every sensor a number from 0 up, or none.")
    return numbers
