"""Files of logs, as the tables that `sensoradd.logs` takes."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from rich.console import Console
from rich.progress import track

from sensoradd._archive import same_file
from sensoradd._utils import count, listing
from sensoradd.cli._options import Categorical, Ignore, Text, TimeFormat, Use, choice, option
from sensoradd.cli._tables import columns, times
from sensoradd.cli._tables.opening import PARQUET, Reader
from sensoradd.cli._tables.prepared import Prepared
from sensoradd.cli._tables.spellings import TRUTHS, fold, name_key, respelled, sensor_of
from sensoradd.cli._tables.table import Table, TableError
from sensoradd.logs._tables import bad_marks, hidden_keys

TIME, END, UNIT = " time", " end", " unit"
"""Names for these columns once they are read. No file's own has padding, so none can clash."""

_SPANS = ("start:end", "start time:end time", "start date:end date", "from:to")
_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".log", ".arff", ".xlsx", ".xlsm", *PARQUET)


@dataclass(frozen=True)
class LogOptions:
    """The options that say how logs are laid out. A model remembers them."""

    by: Annotated[Text, option("COLUMN", "Each row's unit, such as its machine.")] = None
    files: Annotated[Text, option("KIND", "What each file is: sensors, units or parts.")] = None
    tag: Annotated[Text, option("COLUMN", "In a long table, the sensor's name.")] = None
    value: Annotated[Text, option("COLUMN", "In a long table, the reading.")] = None
    time: Annotated[Text, option("COLUMN", "The times: 'when' or 'day,hour'.", "--time")] = None
    time_format: TimeFormat = None
    time_unit: Annotated[Text, option("UNIT", "For dates as numbers: s, ms or excel.")] = None
    timezone: Annotated[Text, option("ZONE", "The zone of bare times: Europe/Berlin.")] = None
    ignore: Ignore = None
    use: Use = None
    categorical: Categorical = None

    @property
    def given(self) -> dict[str, Any]:
        """The options that were passed."""
        return {name: value for name, value in vars(self).items() if value is not None}


class LogFiles:
    """Gathers files into a table for each sensor, with the columns `TIME` and any `unit`.

    The times are `dated` if the spans are durations. `labels` are such tables of the column
    `label`. `states` are the sensors whose states could pass for numbers. In service, the logs
    may be only some of those that the options were given for, and `kept` are the model's columns.
    """

    def __init__(
        self, o: LogOptions, reader: Reader, dated: bool, label: Text = None, kept: Any = ()
    ) -> None:
        if bool(o.tag) != bool(o.value):
            raise ValueError("A long table needs both --tag and --value. Pass the other.")
        unit = o.time_unit and choice("--time-unit", o.time_unit, times.TIME_UNITS)
        files = o.files and choice("--files", o.files, ["sensors", "units", "parts"])
        self._clock = times.TimeReader(dated, o.time_format, unit, o.timezone)
        self._options, self._reader = replace(o, files=files), reader
        self._time_names = set(o.time.split(",") if o.time else times.TIME_NAMES)
        self._label, self._kept = label, kept
        self.paths, self.notes, self.labels = list[Path](), list[str](), list[pd.DataFrame]()
        self.units, self.states, self._met = set[str](), set[str](), set[str]()
        self._parts: dict[str, list[pd.DataFrame]] = defaultdict(list)
        self._headers: dict[frozenset[str], str] = {}

    def read(self, paths: Sequence[Path], events: Path | None, out: Path | None) -> dict[str, Any]:
        """Return each sensor's log, from these files and the tables in these folders."""
        o, given = self._options, [each for path in paths for each in _find(path)]
        files = {path.resolve(): (path, inner) for path, inner in given if len(inner) <= 2}
        if deep := [path for path, _ in given if path.resolve() not in files]:
            self.notes.append(  # Which of their folders names the unit would be a guess.
                f"Skipped {count(len(deep), 'table')} more than one folder deep, such as "
                f"{deep[0]}. To read those, pass their own folder or the one above it."
            )
        found = [each for path, each in files.items() if not (events and same_file(path, events))]
        depths = [len(inner) for path, inner in found if not (out and same_file(path, out))]
        self.unit = UNIT if o.by or o.files == "units" or 2 in depths else None
        for path, inner in track(found, "Reading", console=Console(stderr=True)):
            self._add(path, inner, alone=len(depths) == 1)
        unmet = {*(o.ignore or ()), *(o.use or ()), *(o.categorical or ())} - self._met
        if unmet and not self._kept:
            raise TableError(f"Of the columns named, no log has {listing(unmet)}. Correct it.")
        if not self._parts:
            advice = " ".join(self.notes) or "Pass the logs."
            raise TableError(f"{listing(map(str, paths))} holds no readings. {advice}")
        return {sensor: _joined(parts) for sensor, parts in self._parts.items()}

    def read_events(self, path: Path, time: Text) -> pd.DataFrame:
        """Return the `TIME` of the events in these logs, and any `END` and `UNIT`."""
        shared, by = self._options.time, self._options.by
        wanted = ",".join(filter(None, [time, shared, by, *times.TIME_NAMES, *_SPANS]))
        table = self._reader.read_list(path, re.split("[,:]", wanted), empty=True)
        usual = filter(None, [*_SPANS, shared])
        time = time or next((n for n in usual if all(map(table.get, re.split("[,:]", n)))), None)
        spanned = time.split(":", 1) if time and not table.get(time) else [time]
        start, *ends = (times.time_columns(table, name, "--event-time") for name in spanned)
        events = pd.DataFrame({TIME: self._clock.read(table, start)}, table.lines)
        for end in ends:
            ended = table.take(~table.gaps(end[0]))
            events[END] = pd.Series(self._clock.read(ended, end), ended.lines)
        others = table.columns.difference(sum(ends, start))
        if self.units:
            column = table.find(by or (others[0] if len(others) == 1 else "unit"), "--by")
            typed = table.names(column)  # By hand, and so in any letter case.
            spellings = respelled(set(typed), self.units)
            return events.assign(**{UNIT: list(typed.map(spellings, na_action=None))})
        for name in filter(columns.is_id_or_group_name, others):
            if 1 < table.frame[name].nunique() < len(table):
                raise TableError(
                    f"{table.source}, column {name!r} seems to name several units, but the logs "
                    "have none. Pass --by or --files units, or keep only this machine's events."
                )
        return events

    def _add(self, path: Path, inner: tuple[str, ...], alone: bool) -> None:
        o, stem = self._options, Path(path.name.removesuffix(".gz").removesuffix(".GZ")).stem
        keys = list(filter(None, [o.by, o.tag]))
        table = self._reader.read(path, [*self._time_names, *keys], empty=True, text=keys)
        if Prepared.of(table) is not None:
            self.notes.append(f"{table.source} was skipped, since it is a prepared table.")
            return
        self.paths.append(path)
        self.notes += [f"{table.source}: {note}" for note in table.notes]
        clock = times.time_columns(table, o.time)
        self._time_names.update(clock)  # They show the next file's header at once.
        unit = inner[0] if len(inner) > 1 else stem if o.files == "units" else None
        by = None if unit else self.unit and table.find(o.by or "unit", "--by, or --files units")
        tag, value = (name and table.find(name, "--tag and --value") for name in (o.tag, o.value))
        label, known = self._label and table.get(self._label), [*clock, *filter(None, [by, tag])]
        free = [name for name in table.columns if name not in (*known, label)]
        table, names = self._readings(table, known, free, value)
        series = [_names(table, by, self.units)] if by else []
        series += [pd.Categorical([unit]).repeat(len(table))] if unit else []
        self.units.update(*(each.categories for each in series))
        tags = [_names(table, tag, self._parts)] if tag else []
        units = {self.unit: series[0]} if series else {}
        log = pd.DataFrame({TIME: self._clock.read(table, clock, series + tags)} | units)
        if label:
            self.labels.append(log.assign(y=table.without_codes().categories(label, exact=True)))
        if value:
            table = replace(table, frame=table.frame[[value]])  # This frees the times' text.
            for name in tags[0].unique():
                frame = table.frame[value][rows := tags[0] == name].to_frame(name)
                own = replace(table, frame=frame, written=lambda _: table.written(value))
                self._keep(name, own, log[rows].reset_index(drop=True), [name])
        elif free or not label:
            for sensor, features in self._sensors(table, names, stem, inner, alone).items():
                self._keep(sensor, table, log, features)

    def _named(self, option: str, table: Table, sensor: str = "") -> set[str]:
        """Return the columns that an option names: itself, or all if it names their `sensor`."""
        names: set[str] = set()
        for selector in getattr(self._options, option) or ():
            for part in filter(None, [selector, *selector.split(",")]):
                whole = name_key(part) == name_key(sensor)
                if found := list(table.columns) if whole else table.match(part):
                    names.update(found)
                    self._met.add(selector)
        return names

    def _readings(self, table: Table, known: list[str], free: list[str], value: Any) -> Any:
        """Return the sound rows, and the `free` columns that hold readings. Note the others."""
        ignored, used = self._named("ignore", table), {value, *self._named("use", table)}
        names = [name for name in free if name not in ignored]
        if not value and (long := columns.long_by_names(names)) and long[1] not in used:
            raise TableError(
                f"{table.source} seems to have a row for each reading. Pass --tag {long[0]!r} "
                f"--value {long[1]!r}; or, if those are two sensors, name the second in --use."
            )
        keys = hidden_keys(table.frame[known + names], known[0], known[1:])
        lone = value or (len(names) == 2 and set(map(name_key, names)) & set(columns.VALUE_NAMES))
        for name in [name for name in names if name not in used]:
            owner, reason = f"{table.source}, column {name!r}", columns.reason_by_name(table, name)
            if name in keys or (reason == columns.GROUP and not self.unit):
                raise TableError(
                    f"{owner} tells apart readings that must not be mixed. Pass it as --by if it "
                    "names units (joined to any other such column), or as --tag, with --value, if "
                    "it names sensors. Otherwise name it in --use or --ignore."
                )
            if not value and len(free) > 2 and _is_clock(table, name, known[0]):
                raise TableError(
                    f"{owner} is a second clock. Save each clock with its own readings as a file; "
                    "or, if no reading was taken by this one, name it in --ignore."
                )
            marks = bad_marks(table.frame[name].unique()) if lone else None
            if value or reason or marks is not None:
                names.remove(name)
                self.notes.append(f"{owner} was left out.")
            if marks:
                self.notes.append(f"So were the readings that it marks as {listing(marks)}.")
                table = table.take(~table.frame[name].isin(marks).to_numpy())
        return table, names

    def _sensors(self, table: Table, names: list[str], stem: str, inner: Any, alone: bool) -> Any:
        """Return the columns of each sensor. Of many files, each is named after its own."""
        kind, sensors = self._options.files, defaultdict(list)
        prefix = stem.replace(".", "_") + (f".{names[0]}_" if len(names) > 1 else ".")
        if not kind and any(column.startswith(prefix) for column in self._kept):
            kind = "sensors"  # It was one of many in training, even if it is alone now.
        twin = self._headers.setdefault(frozenset(map(name_key, names)), stem) != stem
        if not kind and len(names) > 1 and (twin or (alone and len(inner) == 1)):
            raise TableError(
                f"{table.source} is alone in its folder, or other logs have the same columns. Pass "
                "--files parts if each column is a sensor, or --files sensors or --files units."
            )
        own = inner or not alone or (len(names) == 1 and name_key(*names) in columns.VALUE_NAMES)
        if (own and not kind) or kind == "sensors" or (kind == "units" and len(inner) > 1):
            _check_spelling(table, [stem], self._parts)
            return {stem: names}
        for name in names:
            sensors[sensor_of(name, table.dots)].append(name)
        return {usual: sensors[n] for n, usual in respelled(sensors, self._parts).items()}

    def _keep(self, sensor: str, table: Table, log: pd.DataFrame, names: list[str]) -> None:
        if self._named("ignore", table, sensor) >= set(table.columns):
            return
        states, dot = self._named("categorical", table, sensor), f"{sensor}."
        own = {n.removeprefix(dot): columns.read_signal(table, n, n in states) for n in names}
        words = (getattr(cells, "categories", ()) for cells in own.values())
        if states.intersection(names) or not TRUTHS.keys().isdisjoint(map(fold, chain(*words))):
            self.states.add(sensor)
        usual = respelled(own, set(chain(*self._parts[sensor])))
        self._parts[sensor].append(log.assign(**own).rename(columns=usual))


def _find(path: Path) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """Yield a file itself, or the tables in a folder, each with its path inside that."""
    for file in sorted([*path.glob("*"), *path.glob("*/**/*")]) if path.is_dir() else [path]:
        inner = file.relative_to(path).parts
        hidden = any(part.startswith((".", "~$")) for part in inner)
        if not inner or (file.name.lower().removesuffix(".gz").endswith(_SUFFIXES) and not hidden):
            yield file, inner


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Put the parts of one log together. A part without readings does not decide their type."""
    filled = [part.dropna(axis="columns", how="all") for part in parts if len(part)]
    states = {name: "category" for part in filled for name in part.select_dtypes("category")}
    table = pd.concat(filled or parts, ignore_index=True).astype(states)
    return table.assign(**dict.fromkeys(n for part in parts for n in part if n not in table))


def _is_clock(table: Table, name: str, clock: str) -> bool:
    """Tell whether a column holds other times than the `clock`: dates, or numbers as it does."""
    cells, own = table.frame[name].dropna(), table.frame[clock]
    counts = own.dtype.kind in "iuf" and "time" in fold(name) and cells.is_monotonic_increasing
    return (counts or times.holds_times(table, name)) and not cells.equals(own)


def _names(table: Table, column: str, earlier: Collection[str]) -> pd.Categorical:
    names = table.names(column)
    _check_spelling(table, names.categories, earlier)
    return names


def _check_spelling(table: Table, names: Collection[str], earlier: Collection[str]) -> None:
    """Units and tags are never merged, so refuse one that may be another file's."""
    for name, usual in respelled(names, earlier).items():
        if name != usual:
            both = f"{name!r}, where another log has {usual!r}"
            raise TableError(f"{table.source} has {both}. Spell them alike, or rename one.")
