"""A labelled table as the labels, groups and sensors of a run, with an account of the reading."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from sensoradd._data import Labels
from sensoradd._utils import SensorWarning, count, listing
from sensoradd.cli._tables.columns import GROUP, read_column, reason_by_name
from sensoradd.cli._tables.files import Reader
from sensoradd.cli._tables.labels import has_label, read_labels
from sensoradd.cli._tables.numbers import read_numbers
from sensoradd.cli._tables.sensors import Catalogue
from sensoradd.cli._tables.table import Column, Table, TableError
from sensoradd.cli._tables.times import time_order
from sensoradd.cli._tables.words import read_words
from sensoradd.sensor import Sensor


@dataclass(frozen=True)
class Roles:
    """What the user said about the table's columns; each field is the option of its name."""

    label: str
    positive: Sequence[str] | None = None
    group: str | None = None
    ignore: Sequence[str] | None = None
    use: Sequence[str] | None = None
    categorical: Sequence[str] | None = None
    id: str | None = None
    time: str | None = None
    time_format: str | None = None
    sensors: Path | None = None
    task: str | None = None
    weight: str | None = None


@dataclass(frozen=True, eq=False)
class Study:
    """All that a run needs.

    `labels` are `y`, `groups` and any weights, encoded. The sensors are `ordered` if the user gave
    their order. `account` says how the table was read, in titles and texts, and `warnings` what a
    reader of the result alone should know of that.
    """

    y: pd.Series
    groups: Column | None
    labels: Labels
    sensors: list[Sensor]
    ordered: bool
    account: list[tuple[str, str]]
    warnings: tuple[SensorWarning, ...]


def read_study(path: Path, roles: Roles, reader: Reader) -> Study:
    """Read a labelled table. Rows are known by their ids, or else counted from 1."""
    table = reader.read(path, [roles.label])
    special = _special_columns(table, roles)
    numbers = np.flatnonzero(has_label(table, special["label"], roles.task))
    table = _only_labelled(table, numbers, special["label"])
    task, y, about_labels = read_labels(table, special["label"], roles.positive or (), roles.task)
    weights = _weights(table, special["weight"]) if "weight" in special else None
    ids = _ids(table, special["id"]) if "id" in special else pd.Index(numbers + 1, name="row")
    groups = _groups(table, special["group"]) if "group" in special else None
    order = np.arange(len(table))
    if "time" in special:
        order = time_order(table, special["time"], roles.time_format)

    free = [name for name in table.columns if name not in special.values()]
    catalogue = Catalogue.by_names(free)
    if roles.sensors is not None:
        catalogue = Catalogue.read(roles.sensors, reader, table)
    readings, left_out = _sort_columns(table, roles, catalogue, special)
    sensors = list(_sensors(catalogue, readings, ids, order))
    if not sensors:
        reasons = "".join(f" Left out: {text}." for text in _by_reason(left_out))
        raise TableError(f"{table.source} has no column to try as a sensor.{reasons}")

    account = [
        ("Read", f"{table.source}: {count(len(table), 'row')}"),
        *(("Note", note) for note in (*table.notes, *catalogue.notes)),
        ("Label", about_labels),
        *_describe_special(special, groups),
        *_describe_sensors(table, sensors, readings),
        *(("Left out", text) for text in _by_reason(left_out)),
        ("Order", "from the sensors file" if catalogue.ordered else "learned from these rows"),
    ]
    series = pd.Series(y, ids, name=special["label"]).iloc[order]
    groups, weights = (None if column is None else column[order] for column in (groups, weights))
    try:
        labels = Labels.read(series, groups=groups, task=task, weights=weights)
    except ValueError as error:
        raise TableError(f"{table.source}, column {special['label']!r}: {error}") from error
    return Study(
        y=series,
        groups=groups,
        labels=labels,
        sensors=sensors,
        ordered=catalogue.ordered,
        account=account,
        warnings=tuple(_warn_of_groups(left_out)) if groups is None else (),
    )


def _special_columns(table: Table, roles: Roles) -> dict[str, str]:
    asked = {role: getattr(roles, role) for role in ("label", "group", "id", "time", "weight")}
    found = {
        role: table.find(name, f"--{role}") for role, name in asked.items() if name is not None
    }
    for role, name in found.items():
        if role != "label" and name == found["label"]:
            raise TableError(f"--{role} and --label both name {name!r}. Name another column.")
    if roles.time_format is not None and roles.time is None:
        raise TableError("--time-format needs --time, to say which column it describes.")
    return found


def _only_labelled(table: Table, rows: Column, label: str) -> Table:
    if not len(rows):
        raise TableError(f"{table.source}, column {label!r} is empty. It must hold the labels.")
    if len(rows) == len(table):
        return table
    lines = np.delete(table.lines, rows)
    note = f"Skipped {count(len(lines), 'row')} without a label (in the file: {listing(lines)})."
    return table.take(rows).noting(note)


def _ids(table: Table, name: str) -> pd.Index:
    ids = pd.Index(table.text(name), name=name)
    if (wrong := ids.duplicated() | (ids == "")).any():
        table.refuse(
            name,
            wrong,
            "does not tell this row from the others, as --id must. If the column names a machine "
            "or a patient, pass it as --group.",
        )
    return ids


def _groups(table: Table, name: str) -> Column:
    groups = read_words(table, name)
    if (gaps := pd.isna(groups)).any():
        table.refuse(name, gaps, "counts as a gap. Give every labelled row a group.")
    return groups


def _weights(table: Table, name: str) -> Column:
    advice = "Give every labelled row a weight of 0 or more."
    weights = read_numbers(table, name, advice)
    if (wrong := ~(weights >= 0)).any():
        table.refuse(name, wrong, f"cannot be a weight. {advice}")
    return weights


def _sort_columns(
    table: Table, roles: Roles, catalogue: Catalogue, special: dict[str, str]
) -> tuple[dict[str, Column], dict[str, str]]:
    """Return the sensors' columns, read, and the reason for leaving out each of the others."""
    ignored, used, categorical = (
        {name for wish in getattr(roles, role) or () for name in table.select(wish, f"--{role}")}
        for role in ("ignore", "use", "categorical")
    )
    for role, name in special.items():
        if name in catalogue.named:
            raise TableError(f"{name!r} is the --{role} column, so --sensors cannot list it.")
    offered = {name for entry in catalogue.entries.values() for name in entry.columns}
    readings, left_out = {}, {}
    for name in (name for name in table.columns if name not in special.values()):
        outcome: Column | str
        if name in ignored:
            outcome = "--ignore"
        elif name not in offered:
            outcome = reason_by_name(table, name) or "not in the sensors file"
        elif name in categorical:
            outcome = read_words(table, name, exact=True)
        else:
            outcome = read_column(table, name, trusted=name in used or name in catalogue.named)
        if isinstance(outcome, str):
            left_out[name] = outcome
        else:
            readings[name] = outcome
    return readings, left_out


def _sensors(
    catalogue: Catalogue, readings: dict[str, Column], ids: pd.Index, order: Column
) -> Iterator[Sensor]:
    index = ids[order]
    for name, entry in catalogue.entries.items():
        columns = {c: readings[c][order] for c in entry.columns if c in readings}
        if columns:
            words = {c: pd.Categorical(v) for c, v in columns.items() if v.dtype == object}
            data = pd.DataFrame(columns | words, index, copy=False)
            yield Sensor(
                name,
                data,
                cost=entry.cost,
                keep_cost=entry.keep_cost,
                shared=entry.shared,
                required=entry.required,
            )
        elif entry.required:
            raise TableError(
                f"Sensor {name!r} is required, but its columns were left out: "
                f"{listing(entry.columns)}. Name them in --use, and not in --ignore."
            )


def _describe_special(special: dict[str, str], groups: Column | None) -> Iterator[tuple[str, str]]:
    if groups is not None:
        yield "Groups", f"{special['group']!r}: {count(len(set(groups)), 'group')}"
    if "weight" in special:
        yield "Weights", repr(special["weight"])
    if "id" in special:
        yield "Ids", repr(special["id"])
    if "time" in special:
        yield "Time", f"{special['time']!r}: rows were put in its order"


def _describe_sensors(
    table: Table, sensors: list[Sensor], readings: dict[str, Column]
) -> Iterator[tuple[str, str]]:
    names = listing((sensor.name for sensor in sensors), 30)
    yield "Sensors", f"{len(sensors):,}, from {count(len(readings), 'column')}: {names}"
    gaps = {name: n for name, values in readings.items() if (n := int(pd.isna(values).sum()))}
    if gaps:
        yield "Gaps", f"{count(sum(gaps.values()), 'cell')}, in {listing(gaps)}"
    for name, values in readings.items():
        if values.dtype == object:
            known = ~pd.isna(values)
            text = f"{name!r} holds categories: {listing(pd.unique(values[known]))}"
            if others := sorted(set(table.text(name)[known]) - set(values)):
                text += f"; {listing(others)} taken as spellings of these (see --categorical)"
            yield "Text", text


def _by_reason(left_out: dict[str, str]) -> Iterator[str]:
    for reason in dict.fromkeys(left_out.values()):
        names = [name for name in left_out if left_out[name] == reason]
        total = f"{len(names):,} columns: " if len(names) > 20 else ""
        yield f"{total}{listing(names, 20)} ({reason})"


def _warn_of_groups(left_out: dict[str, str]) -> Iterator[SensorWarning]:
    if names := [name for name, reason in left_out.items() if reason == GROUP]:
        yield SensorWarning(
            "unused_groups",
            f"The column {listing(names)} seems to put the rows in groups, but the run ignored "
            "that, so the estimate may be too high for new groups. Pass it as --group, or as "
            "--ignore if the rows are independent.",
        )
