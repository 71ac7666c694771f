"""Files of logs, as the tables that `sensoradd.logs` takes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sensoradd._archive import same_file
from sensoradd._utils import listing
from sensoradd.cli._tables.cells import plain_numbers, read_names, read_words
from sensoradd.cli._tables.columns import GROUP, read_signal, reason_by_name
from sensoradd.cli._tables.files import PARQUET, Reader
from sensoradd.cli._tables.long import VALUE_NAME, long_by_names
from sensoradd.cli._tables.prepared import Prepared
from sensoradd.cli._tables.stamps import TIME, UNIT, Spellings, time_columns, times_in
from sensoradd.cli._tables.table import Table, TableError, name_key, sensor_of
from sensoradd.cli._tables.times import TIME_NAMES

LAYOUTS = ("sensors", "units", "parts")

_SUFFIXES = {".csv", ".tsv", ".txt", ".dat", ".log", ".arff", ".xlsx", ".xlsm", *PARQUET}


@dataclass(frozen=True)
class LogRoles:
    """What the user said about the logs; each field is the option of its name."""

    files: str | None = None
    time: str | None = None
    time_format: str | None = None
    by: str | None = None
    tag: str | None = None
    value: str | None = None
    label: str | None = None
    ignore: Sequence[str] = ()
    use: Sequence[str] = ()
    categorical: Sequence[str] = ()


class LogFile(NamedTuple):
    """A file, and the unit that its folder is named after, if it is in a folder of folders."""

    path: Path
    unit: str | None
    in_folder: bool = True

    @property
    def name(self) -> str:
        """The file's name without its endings."""
        return Path(self.path.name.removesuffix(".gz").removesuffix(".GZ")).stem


def find_logs(paths: Sequence[Path], others: Iterable[Path | None]) -> list[LogFile]:
    """Return the files named, and the tables in the folders named, except the `others`."""
    found, skipped = [], [path for path in others if path is not None]
    for path in paths:
        inside = sorted([*path.glob("*"), *path.glob("*/*")]) if path.is_dir() else []
        tables = [
            LogFile(file, None if file.parent == path else file.parent.name)
            for file in inside
            if _is_table(file.relative_to(path)) and file.is_file()
        ]
        found += tables if path.is_dir() else [LogFile(path, None, in_folder=False)]
    found = [file for file in found if not any(same_file(file.path, other) for other in skipped)]
    if not found:
        raise TableError(f"{listing(map(str, paths))} holds no logs. Pass tables, or their folder.")
    return list({file.path.resolve(): file for file in found}.values())


def _is_table(path: Path) -> bool:
    hidden = any(part.startswith((".", "~$")) for part in path.parts)
    return not hidden and Path(path.name.lower().removesuffix(".gz")).suffix in _SUFFIXES


@dataclass(eq=False)
class LogFiles:
    """Gathers files into one table for each sensor, whose first columns are `TIME` and `UNIT`.

    `labels` are tables of the same kind, from the column that `--label` names. `states` are the
    sensors that `--categorical` names.
    """

    roles: LogRoles
    reader: Reader
    files: Sequence[LogFile]
    units: Spellings = field(default_factory=Spellings)
    notes: list[str] = field(default_factory=list)
    labels: list[pd.DataFrame] = field(default_factory=list)
    states: set[str] = field(default_factory=set)
    _sensors: Spellings = field(default_factory=Spellings)
    _columns: Spellings = field(default_factory=Spellings)
    _parts: dict[str, list[pd.DataFrame]] = field(default_factory=lambda: defaultdict(list))
    _headers: dict[frozenset[str], str] = field(default_factory=dict)
    _met: set[str] = field(default_factory=set)

    @property
    def has_units(self) -> bool:
        """Whether a column, or the names of files or folders, tell several units apart."""
        named = self.roles.files == "units" or any(file.unit for file in self.files)
        return named or self.roles.by is not None

    def add(self, file: LogFile) -> None:
        """Read one of the files."""
        roles = self.roles
        wanted = [*(roles.time.split(",") if roles.time else TIME_NAMES), roles.by, roles.tag]
        table = self.reader.read(file.path, list(filter(None, wanted)), empty=True)
        if Prepared.of(table) is not None:
            self.notes.append(f"{table.source} was skipped, since it is a prepared table.")
            return
        clock, unit = time_columns(table, roles.time), self._unit_column(file, table)
        stamps: dict[str, Any] = {TIME: times_in(table, clock, roles.time_format)}
        if self.has_units:
            own = np.full(len(table), file.unit or file.name, dtype=object)
            stamps[UNIT] = self.units.of(own if unit is None else read_names(table, unit))
        label = roles.label and table.get(roles.label)
        free = [name for name in table.columns if name not in (*clock, unit, label)]
        table = table.decoding(free, self.reader.notation)
        self.notes += [f"{table.source}: {note}" for note in table.notes]
        if label:
            self.labels.append(
                pd.DataFrame(stamps | {"label": read_words(table, label, exact=True)})
            )
        if roles.tag and roles.value:
            self._add_long(table, stamps, free, roles.tag, roles.value)
        elif free or not label:
            self._add_wide(file, table, stamps, self._readings(table, free))

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return each sensor's log."""
        if self.roles.label is not None and not self.labels:
            raise TableError(f"--label: no log has a column {self.roles.label!r}. Correct it.")
        for role in ("ignore", "use", "categorical"):
            if unmet := [each for each in getattr(self.roles, role) if each not in self._met]:
                raise TableError(f"--{role}: no log has {listing(unmet)}. Correct it.")
        if not self._parts:
            raise TableError("The logs have no readings. Check --ignore, --label and the files.")
        return {name: joined(parts) for name, parts in self._parts.items()}

    def _unit_column(self, file: LogFile, table: Table) -> str | None:
        if file.unit is not None or self.roles.files == "units":
            return None
        if self.roles.by is None and self.has_units:
            raise TableError(
                f"{table.source} lies beside the units' folders, so it is of no unit. Move it, or "
                "name its column of units with --by."
            )
        if self.roles.by is None:
            return None
        try:
            return table.find(self.roles.by, "--by")
        except TableError as error:
            advice = "If each file is named after its unit, pass --files units instead."
            raise TableError(f"{error} {advice}") from None

    def _named(self, role: str, table: Table, sensor: str | None = None) -> set[str]:
        """Return the columns that an option names: itself, or all if it names their `sensor`."""
        names: set[str] = set()
        for selector in getattr(self.roles, role):
            for part in [selector, *selector.split(",")]:
                whole = sensor is not None and name_key(part) == name_key(sensor)
                if found := list(table.columns) if whole else table.match(part):
                    names.update(found)
                    self._met.add(selector)
        return names

    def _readings(self, table: Table, free: Sequence[str]) -> list[str]:
        """Return the `free` columns, but not those whose names say that they are no readings."""
        ignored, used = self._named("ignore", table), self._named("use", table)
        names = []
        for name in (name for name in free if name not in ignored):
            reason = name not in used and reason_by_name(table, name, plain_numbers(table, name))
            if reason == GROUP and not self.has_units:
                raise TableError(
                    f"{table.source}, column {name!r} seems to tell several units apart, whose "
                    "readings must not be mixed. Pass it as --by, or else as --use or --ignore."
                )
            if reason:
                self.notes.append(f"{table.source}: {name!r} was left out; --use keeps it.")
            else:
                names.append(name)
        return names

    def _add_long(
        self, table: Table, stamps: dict[str, Any], free: list[str], tag: str, value: str
    ) -> None:
        tag, value = table.find(tag, "--tag"), table.find(value, "--value")
        self._readings(table, [name for name in free if name not in (tag, value)])
        tags, values = read_names(table, tag), table.frame[value]
        for name, rows in pd.Series(tags).groupby(tags, sort=False).indices.items():
            frame = values.iloc[rows].to_frame(name)
            own = replace(table, frame=frame, written=lambda _: table.written(value))
            own = own.decoding([name], self.reader.notation)
            if not self._named("ignore", own):
                self._keep(name, own, {key: cells[rows] for key, cells in stamps.items()}, [name])

    def _add_wide(
        self, file: LogFile, table: Table, stamps: dict[str, Any], names: list[str]
    ) -> None:
        if (long := long_by_names(names)) and not self._named("use", table) >= {long[1]}:
            raise TableError(
                f"{table.source} seems to have a row for each reading. Pass --tag {long[0]!r} "
                f"--value {long[1]!r}; or, if those are two sensors, name the second in --use."
            )
        if self._is_one_sensor(file, names):
            self._check_distinct(file, names)
            if not self._named("ignore", table, file.name) >= set(table.columns):
                self._keep(file.name, table, stamps, names)
            return
        sensors = defaultdict(list)
        for name in names:
            sensors[sensor_of(name, table.dots)].append(name)
        for sensor, own in sensors.items():
            self._keep(sensor, table, stamps, own)

    def _is_one_sensor(self, file: LogFile, names: list[str]) -> bool:
        """Tell whether a file is named after its sensor. In service it may be the only one left."""
        if self.roles.files is not None:
            return self.roles.files == "sensors" or bool(file.unit and self.roles.files == "units")
        if len(self.files) > 1 or file.unit:
            return True
        if file.in_folder and len(names) > 1:
            raise TableError(
                f"The only log is {file.path.name}. Say what it holds: --files parts if each "
                "column is a sensor, or --files sensors if they are all of one."
            )
        return len(names) == 1 and (file.in_folder or bool(VALUE_NAME.fullmatch(name_key(*names))))

    def _check_distinct(self, file: LogFile, names: list[str]) -> None:
        """Refuse files with the same several columns: they are likely of two units or periods."""
        other = self._headers.setdefault(frozenset(map(name_key, names)), file.name)
        if self.roles.files is None and len(names) > 1 and name_key(other) != name_key(file.name):
            raise TableError(
                f"The logs {other!r} and {file.name!r} have the same columns. Say what each file "
                "holds: --files sensors, --files units for machines, or --files parts for periods."
            )

    def _keep(self, sensor: str, table: Table, stamps: dict[str, Any], names: list[str]) -> None:
        states, name = self._named("categorical", table, sensor), self._sensors.one(sensor)
        columns = {}
        for column in names:
            feature = self._columns.one(column.removeprefix(f"{sensor}."))
            columns[feature] = read_signal(table, column, exact=column in states)
        self.states.update([name] if states.intersection(names) else [])
        self._parts[name].append(pd.DataFrame(stamps | columns, copy=False))


def joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Put the parts of one log together. A part without readings does not decide their type."""
    if len(parts) == 1:
        return parts[0]
    filled = [part.dropna(axis="columns", how="all") for part in parts if len(part)]
    table = pd.concat(filled or parts, ignore_index=True)
    absent = dict.fromkeys(name for part in parts for name in part if name not in table)
    return table.assign(**absent)
