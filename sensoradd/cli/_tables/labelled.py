"""A labelled table as the labels, groups and sensors of a run, with an account of the reading."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import pandas as pd

from sensoradd._data import TASKS, Labels, Timing, is_one_record
from sensoradd._search import SensorTable, check_names
from sensoradd._utils import count, listing
from sensoradd.cli import _options
from sensoradd.cli._options import Text, Texts, choice, option
from sensoradd.cli._tables import columns
from sensoradd.cli._tables.label_column import find_label, read_groups, read_labels, read_weights
from sensoradd.cli._tables.opening import Reader
from sensoradd.cli._tables.prepared import MARKER, Prepared, read_prepared
from sensoradd.cli._tables.sensors import Catalogue
from sensoradd.cli._tables.table import Table, TableError
from sensoradd.cli._tables.times import read_stamps, read_times, time_order
from sensoradd.sensor import Sensor

_TITLES = {"group": "Groups", "weight": "Weights", "id": "Ids", "time": "Sorted by"}


@dataclass(frozen=True)
class ColumnRoles:
    """The options that say what a labelled table's columns are."""

    label: _options.Label = None
    positive: _options.Positive = None
    task: Annotated[Text, option("NAME", f"{', '.join(TASKS)}; whole numbers need it.")] = None
    group: _options.Group = None
    ignore: _options.Ignore = None
    use: _options.Use = None
    categorical: _options.Categorical = None


@dataclass(frozen=True)
class Roles(ColumnRoles):
    """Those options, and the ones that only `run` has."""

    weight: _options.Weight = None
    id: Annotated[Text, option("COLUMN", "Names the rows.", "--id")] = None
    time: Annotated[Text, option("COLUMN", "Puts the rows in order.", "--time")] = None
    time_format: _options.TimeFormat = None
    sensors: Annotated[Path | None, option("FILE", "The sensors' columns, order and costs.")] = None
    unmeasured: Annotated[Texts, option("SENSORS", "Their blanks were not measured: 'a,b'.")] = None


class LabelledTable(NamedTuple):
    """All that a run needs, with an `account` for people and what was `omitted` for the JSON.

    A saved model remembers the file's own two `classes`.
    """

    offer: SensorTable
    y: pd.Series
    groups: Any
    account: list[tuple[str, str]]
    omitted: dict[str, Any]
    prepared: bool
    classes: tuple[Any, ...] | None


def read_study(path: Path, roles: Roles, reader: Reader) -> LabelledTable:
    """Read a labelled table. Rows are known by their ids, or else counted from 1."""
    roles = replace(roles, task=roles.task and choice("--task", roles.task, TASKS))
    text = [roles.label, roles.group, roles.id, *(roles.categorical or ())]
    table, prepared = read_prepared(reader, path, [roles.label or MARKER], text)
    if prepared:
        roles = _with_prepared(roles, prepared, table, reader)
    special = _special_columns(table, roles, prepared)
    label, free = special["label"], table.columns.drop(list(special.values()))
    task, y, about_labels, classes = read_labels(table, label, roles.positive or (), roles.task)
    if skipped := table.lines.delete(y.index).tolist() if len(y) < len(table) else []:
        note = f"Skipped {count(len(skipped), 'row')} without a label"
        table = table.take(y.index).noting(f"{note} (in the file: {listing(skipped)}).")
    catalogue = Catalogue.read(roles.sensors, reader, table, special)
    readings, left_out = _sort_columns(table, free, roles, catalogue, special)
    found = None if prepared or "group" in special else _found_group(table, left_out)
    if found and is_one_record(table.distinct(found)[0], y.to_numpy()):
        left_out[found] = "groups that carry on from each other, so one record; see --group"
    elif found:
        special["group"] = found
        del left_out[found]
        table = table.noting(
            f"{found!r} seems to put the rows in groups, so each is held out whole. If the rows "
            "are independent, name it in --ignore; if it is a sensor, in --use."
        )
    ids = _ids(table, special["id"]) if "id" in special else (y.index + 1).rename("row")
    order = time_order(table, special["time"], roles.time_format) if roles.time else slice(None)
    frame = pd.DataFrame(readings, ids, copy=False).iloc[order]
    y = y.set_axis(ids).iloc[order].rename(label)
    group = special.get("group")
    groups = group and read_groups(table, group, roles.categorical)[order]
    weights = read_weights(table, special["weight"])[order] if "weight" in special else None
    timed = prepared.timed(table, y, order, roles.time_format) if prepared else y
    try:
        labels = Labels.read(timed, groups=groups, task=task, weights=weights)
    except ValueError as error:
        raise TableError(f"{table.source}, column {label!r}: {error}") from error
    clocks = [name for name, reason in left_out.items() if reason == columns.TIME]
    if len(clocks) == 1 and not roles.time:
        with suppress(TableError):  # Unless it is named, a column of times need not be readable.
            labels = labels.timed_by(read_times(table, clocks[0], None).rename("time"))
    sensors = catalogue.sensors(frame)
    partial = named_sensors("--unmeasured", roles.unmeasured, sensors)
    for i, sensor in enumerate(sensors):
        if sensor.name in partial and len(measured := sensor.data.dropna(how="all")):
            sensors[i] = replace(sensor, data=measured)
    account = [
        ("Read", f"{table.source}: {count(len(table), 'row')}"),
        *(("Note", note) for note in (*table.notes, *catalogue.notes)),
        ("Label", f"{label!r}: {about_labels}"),
        *((title, repr(special[role])) for role, title in _TITLES.items() if role in special),
        *_describe(table, frame, sensors, joined=not prepared and not roles.sensors),
        *(("Left out", text) for text in _by_reason(left_out)),
    ]
    omitted = {key: v for key, v in [("left_out", left_out), ("unlabelled_rows", skipped)] if v}
    groups = labels.groups if groups is None else groups
    labels = replace(labels, index=y.index, stamps=timed.index if prepared else None)
    if roles.time and not prepared:
        with suppress(TableError):  # The order may be clear where the dates are not.
            names = [special[role] for role in ("group", "time") if role in special]
            stamps = read_stamps(table, names, roles.time_format)[order]
            labels = replace(labels, stamps=stamps, timing=Timing(names[-1], None, 0))
    offer = SensorTable(labels, sensors, catalogue.ordered)
    return LabelledTable(offer, y, groups, account, omitted, bool(prepared), classes)


def named_sensors(flag: str, texts: Texts, sensors: list[Sensor]) -> list[str]:
    """Return the sensors that an option names. A name may itself hold a comma."""
    known = [sensor.name for sensor in sensors]
    parts = ([text] if text in known else re.split("[,;]", text) for text in texts or ())
    return check_names(flag, [name.strip() for names in parts for name in names], known)


def _with_prepared(roles: Roles, prepared: Prepared, table: Table, reader: Reader) -> Roles:
    """Add the roles that a prepared table declares. All its statistics count as readings."""
    if reader.notation:
        raise TableError(
            f"{table.source} is prepared, so any code is already summed into its windows. "
            "Prepare it again, and pass --missing or --below-limit there."
        )
    if roles.label in (None, prepared.label):
        task = roles.task or (None if roles.positive else prepared.task)
        roles = replace(roles, label=prepared.label, task=task)
    use = [*(roles.use or ()), *(name for name in table.columns if "." in name)]
    states = [*(roles.categorical or ()), *table.columns.intersection(prepared.states)]
    return replace(roles, use=use, categorical=states)


def _special_columns(table: Table, roles: Roles, prepared: Prepared | None) -> dict[str, str]:
    """Return the columns that are no readings, by their roles."""
    found = {"label": find_label(table, roles.label, bool(prepared))}
    for role in (role for role in _TITLES if getattr(roles, role) is not None):
        found[role] = table.find(getattr(roles, role), f"--{role}")
        if found[role] == found["label"]:
            raise TableError(f"--{role} and --label both name {found[role]!r}. Name another.")
    if roles.time_format and not (roles.time or prepared):
        raise TableError("--time-format needs --time, to say which column it describes.")
    own = [*prepared.stamps(table), MARKER] if prepared else []
    return found | {f"prepared {name}": name for name in own}


def _sort_columns(
    table: Table, free: pd.Index, roles: Roles, catalogue: Catalogue, special: dict[str, str]
) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the sensors' columns, read, and the reason for leaving out each of the others."""
    ignored = table.select(roles.ignore, "--ignore")
    trusted = {*table.select(roles.use, "--use"), *catalogue.named}
    exact = table.select(roles.categorical, "--categorical")
    offered = {name for names, _ in catalogue.entries.values() for name in names}
    outcomes: dict[str, Any] = {}
    for name in free.drop(ignored, errors="ignore"):
        if name not in offered:
            outcomes[name] = columns.reason_by_name(table, name) or "not in the sensors file"
        elif name in exact:
            outcomes[name] = table.categories(name, exact=True)
        else:
            outcomes[name] = columns.read_column(table, name, name in trusted)
    readings = {name: values for name, values in outcomes.items() if not isinstance(values, str)}
    left_out = {name: reason for name, reason in outcomes.items() if name not in readings}
    others = left_out | ({special["time"]: columns.TIME} if "time" in special else {})
    long = columns.long_by_names([*readings, *others])
    tag, value = long or columns.long_by_rows(table, special["label"], readings, others) or ("", "")
    if value in readings and value not in trusted:
        raise TableError(
            f"{table.source} seems to have a row for each {tag!r} and time, where run needs a "
            f"column for each sensor. Make that with: sensoradd prepare --tag {tag!r} --value "
            f"{value!r}. If {value!r} is one sensor after all, name it in --use."
        )
    left_out |= dict.fromkeys(free.intersection(ignored), "--ignore")
    left_out |= dict.fromkeys(table.nested, "holds lists or records")
    if not readings:
        reasons = "".join(f" Left out: {text}." for text in _by_reason(left_out))
        raise TableError(f"{table.source} has no column to try as a sensor.{reasons}")
    return readings, left_out


def _found_group(table: Table, left_out: dict[str, str]) -> str | None:
    """Return the column that looks like groups, if any. Several must all give the same groups."""
    names = [name for name, reason in left_out.items() if reason == columns.GROUP]
    if len(names) > 1 and len({table.distinct(name)[0].tobytes() for name in names}) > 1:
        raise TableError(
            f"{table.source}: the columns {listing(names)} all seem to put the rows in groups. "
            "Pass as --group the one whose new values the model will meet, such as the machine. "
            "If the rows are independent, name them all in --ignore."
        )
    return next(iter(names), None)


def _ids(table: Table, name: str) -> pd.Index:
    ids = pd.Index(table.text(name))
    if not ids.is_unique or (ids == "").any():
        problem = "does not tell this row from the others, as --id must. If the column names a"
        wrong = ids.duplicated() | (ids == "")
        table.refuse(name, wrong, f"{problem} machine or a patient, pass it as --group.")
    return ids


def _describe(
    table: Table, frame: pd.DataFrame, sensors: list[Sensor], joined: bool
) -> Iterator[tuple[str, str]]:
    """Name the sensors, their gaps and categories, and the columns that were `joined` by name."""
    names = listing((sensor.name for sensor in sensors), 30)
    yield "Sensors", f"{len(sensors):,}, from {count(frame.shape[1], 'column')}: {names}"
    if (gaps := frame.isna().sum()).any():
        yield "Gaps", f"{count(gaps.sum(), 'cell')}, in {listing(gaps.index[gaps > 0])}"
    for name, words in frame.select_dtypes("category").items():
        text = f"{name!r} holds categories: {listing(known := words.cat.categories)}"
        if len(others := table.categories(name, exact=True).categories.difference(known)):
            text += f"; {listing(others)} taken as spellings of these (see --categorical)"
        yield "Text", text
    families = [f"{s.name!r} is {listing(s.data, 4)}" for s in sensors if s.data.shape[1] > 1]
    if joined and families:
        yield "Joined", f"{'; '.join(families[:3])}{'; ...' * (len(families) > 3)} (see --dots)"


def _by_reason(left_out: dict[str, str]) -> Iterator[str]:
    for reason in dict.fromkeys(left_out.values()):
        names = [name for name in left_out if left_out[name] == reason]
        yield f"{listing(names, len(names))} ({reason})"
