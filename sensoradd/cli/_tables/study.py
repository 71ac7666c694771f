"""A labelled table as the labels, groups and sensors of a run, with an account of the reading."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer

from sensoradd._data import Labels, Notation
from sensoradd._utils import Ints, count, listing
from sensoradd.cli._tables.account import (
    by_reason,
    describe_families,
    describe_sensors,
    describe_special,
)
from sensoradd.cli._tables.cells import GAPS, Column, read_names, read_numbers, read_words, word_key
from sensoradd.cli._tables.columns import GROUP, TIME, read_column, reason_by_name
from sensoradd.cli._tables.files import Reader
from sensoradd.cli._tables.labels import has_label, read_labels
from sensoradd.cli._tables.long import long_by_names, long_by_rows
from sensoradd.cli._tables.prepared import MARKER, Prepared
from sensoradd.cli._tables.sensors import Catalogue
from sensoradd.cli._tables.table import Table, TableError
from sensoradd.cli._tables.times import time_order
from sensoradd.sensor import Sensor


@dataclass(frozen=True)
class Roles:
    """What the user said about the table's columns; each field is the option of its name."""

    label: str | None = None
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
    their order. `account` says how the table was read, in titles and texts. A saved model remembers
    the `notation`, the `window` of a prepared table, and the file's own names for two `classes`.
    """

    y: pd.Series
    groups: Column | None
    labels: Labels
    sensors: list[Sensor]
    ordered: bool
    account: list[tuple[str, str]]
    notation: Notation
    window: float | None
    classes: tuple[Any, ...] | None


def read_study(path: Path, roles: Roles, reader: Reader) -> Study:
    """Read a labelled table. Rows are known by their ids, or else counted from 1."""
    text = [roles.label, roles.group, roles.id, roles.time, *(roles.categorical or ())]
    table = reader.read(path, [roles.label or MARKER], text=list(filter(None, text)))
    if prepared := Prepared.of(table):
        if reader.notation != Notation():
            raise TableError(
                f"{table.source} is prepared, so any code is already summed into its windows. "
                "Prepare it again, and pass --missing or --below-limit there."
            )
        roles = _with_prepared(roles, prepared, table)
    special = _special_columns(table, roles, prepared)
    free = [name for name in table.columns if name not in special.values()]
    if reader.notation != Notation():
        table = _decoded(table, free, special["label"], reader.notation)
    rows = np.flatnonzero(has_label(table, special["label"], roles.task))
    table = _only_labelled(table, rows, special["label"])
    task, y, about_labels, classes = read_labels(
        table, special["label"], roles.positive or (), roles.task
    )
    weights = _weights(table, special["weight"]) if "weight" in special else None
    ids = _ids(table, special["id"]) if "id" in special else pd.Index(rows + 1, name="row")
    order: Ints | slice = slice(None)
    if "time" in special:
        order = time_order(table, special["time"], roles.time_format)
        ids = ids[order]

    catalogue = Catalogue.by_names(free, table.dots)
    if roles.sensors is not None:
        catalogue = Catalogue.read(roles.sensors, reader, table)
    readings, left_out = _sort_columns(table, roles, catalogue, special)
    _refuse_long(table, roles, catalogue, special, readings, left_out)
    sensors = list(_sensors(catalogue, readings, ids, order))
    if not sensors:
        reasons = "".join(f" Left out: {text}." for text in by_reason(left_out))
        raise TableError(f"{table.source} has no column to try as a sensor.{reasons}")

    if "group" not in special and prepared is None and (found := _found_group(table, left_out)):
        special["group"] = found
        del left_out[found]
        table = table.noting(
            f"{found!r} seems to put the rows in groups, so each is held out whole. If the rows "
            "are independent, name it in --ignore; if it is a sensor, in --use."
        )
    groups = read_names(table, special["group"]) if "group" in special else None
    series = pd.Series(y[order], ids, name=special["label"])
    groups, weights = (None if column is None else column[order] for column in (groups, weights))
    timed = series if prepared is None else prepared.timed(table, series, order, roles.time_format)
    try:
        labels = Labels.read(timed, groups=groups, task=task, weights=weights)
    except ValueError as error:
        raise TableError(f"{table.source}, column {special['label']!r}: {error}") from error
    account = [
        ("Read", f"{table.source}: {count(len(table), 'row')}"),
        *(("Note", note) for note in (*table.notes, *catalogue.notes)),
        ("Label", about_labels),
        *describe_special(special),
        *describe_sensors(table, sensors, readings),
        *(describe_families(sensors) if prepared is None and roles.sensors is None else ()),
        *(("Left out", text) for text in by_reason(left_out)),
        ("Order", "from the sensors file" if catalogue.ordered else "learned from these rows"),
    ]
    return Study(
        y=series,
        groups=labels.groups if groups is None else groups,
        labels=replace(labels, index=series.index),
        sensors=sensors,
        ordered=catalogue.ordered,
        account=account,
        notation=reader.notation,
        window=prepared and prepared.window,
        classes=classes,
    )


def _with_prepared(roles: Roles, prepared: Prepared, table: Table) -> Roles:
    """Add the roles that a prepared table declares. All its statistics count as readings."""
    if roles.label is None or roles.label == prepared.label:
        task = roles.task or (None if roles.positive else prepared.task)
        roles = replace(roles, label=prepared.label, task=task)
    statistics = [name for name in table.columns if "." in name]
    states = [name for name in prepared.states if name in table.columns]
    use, categorical = [*(roles.use or ()), *statistics], [*(roles.categorical or ()), *states]
    return replace(roles, use=use, categorical=categorical)


def _special_columns(table: Table, roles: Roles, prepared: Prepared | None) -> dict[str, str]:
    if roles.label is None:
        advice = "Prepare it with --events." if prepared else "Name their column."
        raise typer.BadParameter(f"{table.source} needs --label for its labels. {advice}")
    asked = {role: getattr(roles, role) for role in ("label", "group", "id", "time", "weight")}
    found = {
        role: table.find(name, f"--{role}") for role, name in asked.items() if name is not None
    }
    for role, name in found.items():
        if role != "label" and name == found["label"]:
            raise TableError(f"--{role} and --label both name {name!r}. Name another column.")
    if prepared is not None:
        roles_there = ["prepared time", "prepared unit"]
        found |= dict(zip(roles_there, prepared.stamps(table)[::-1], strict=False))
        found["prepared"] = MARKER
    elif roles.time_format is not None and roles.time is None:
        raise TableError("--time-format needs --time, to say which column it describes.")
    return found


def _decoded(table: Table, free: list[str], label: str, notation: Notation) -> Table:
    """Read the codes among the readings, and among the labels unless there are just two."""
    labels = {word_key(cell) for cell in table.distinct(label)[1]} - GAPS
    return table.decoding([*free, label] if len(labels) > 2 else free, notation)


def _refuse_long(
    table: Table,
    roles: Roles,
    catalogue: Catalogue,
    special: dict[str, str],
    readings: dict[str, Column],
    left_out: dict[str, str],
) -> None:
    others = {name: reason for name, reason in left_out.items() if reason != "--ignore"}
    others |= {special["time"]: TIME} if "time" in special else {}
    found = long_by_names([*readings, *others]) or long_by_rows(
        table, special["label"], readings, others
    )
    used = _selected(table, roles.use, "--use")
    if found and found[1] in readings and found[1] not in used | catalogue.named:
        tag, value = found
        raise TableError(
            f"{table.source} seems to have a row for each {tag!r} and time, where run needs a "
            f"column for each sensor. Make that with: sensoradd prepare --tag {tag!r} --value "
            f"{value!r}. If {value!r} is one sensor after all, name it in --use."
        )


def _found_group(table: Table, left_out: dict[str, str]) -> str | None:
    """Return the column that looks like groups, if any. Several must all give the same groups."""
    names = [name for name, reason in left_out.items() if reason == GROUP]
    codes = [pd.factorize(read_words(table, name))[0] for name in names]
    if any(not np.array_equal(each, codes[0]) for each in codes):
        raise TableError(
            f"{table.source}: the columns {listing(names)} all seem to put the rows in groups. "
            "Pass as --group the one whose new values the model will meet, such as the machine. "
            "If the rows are independent, name them all in --ignore."
        )
    if names and (gaps := codes[0] < 0).any():
        advice = "Fill it in or, if the column does not hold groups, name it in --ignore."
        table.refuse(names[0], gaps, f"leaves this row without a group. {advice}")
    return next(iter(names), None)


def _only_labelled(table: Table, rows: Ints, label: str) -> Table:
    if not len(rows):
        raise TableError(f"{table.source}, column {label!r} is empty. It must hold the labels.")
    if len(rows) == len(table):
        return table
    lines = np.delete(table.lines, rows)
    note = f"Skipped {count(len(lines), 'row')} without a label (in the file: {listing(lines)})."
    return table.take(rows).noting(note)


def _ids(table: Table, name: str) -> pd.Index:
    ids = pd.Index(table.text(name), name=name)
    if not ids.is_unique or "" in ids:
        table.refuse(
            name,
            ids.duplicated() | (ids == ""),
            "does not tell this row from the others, as --id must. If the column names a machine "
            "or a patient, pass it as --group.",
        )
    return ids


def _weights(table: Table, name: str) -> Column:
    advice = "Give every labelled row a weight of 0 or more."
    weights = read_numbers(table, name, advice)
    if (wrong := ~(weights >= 0)).any():
        table.refuse(name, wrong, f"cannot be a weight. {advice}")
    return weights


def _selected(table: Table, selectors: Sequence[str] | None, option: str) -> set[str]:
    return {name for selector in selectors or () for name in table.select(selector, option)}


def _sort_columns(
    table: Table, roles: Roles, catalogue: Catalogue, special: dict[str, str]
) -> tuple[dict[str, Column], dict[str, str]]:
    """Return the sensors' columns, read, and the reason for leaving out each of the others."""
    ignored = _selected(table, roles.ignore, "--ignore")
    used = _selected(table, roles.use, "--use")
    categorical = _selected(table, roles.categorical, "--categorical")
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
    catalogue: Catalogue, readings: dict[str, Column], ids: pd.Index, order: Ints | slice
) -> Iterator[Sensor]:
    for name, entry in catalogue.entries.items():
        columns = {c: readings[c][order] for c in entry.columns if c in readings}
        if columns:
            words = {c: pd.Categorical(v) for c, v in columns.items() if v.dtype == object}
            data = pd.DataFrame(columns | words, ids, copy=False)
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
