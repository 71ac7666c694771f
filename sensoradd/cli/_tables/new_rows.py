"""A table of new rows, in the columns and categories that a model has learned."""

from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from sensoradd._data import Binary, Category, Notation, Task
from sensoradd._deploy import Predictor
from sensoradd._utils import Bools, count, listing
from sensoradd.cli._tables.cells import Column, are_gaps, read_numbers, read_words, word_key
from sensoradd.cli._tables.columns import CONSTANT, ID, reason_by_name
from sensoradd.cli._tables.files import Reader
from sensoradd.cli._tables.prepared import Prepared
from sensoradd.cli._tables.table import Table, TableError, name_key


@dataclass(frozen=True, eq=False)
class RowsToRank:
    """Readings by sensor, the columns that name the rows, and an account of the reading.

    `column_notes` say what could not be used, by sensor and column. `unread` marks, for each
    sensor, the rows that lack one of its columns or have only plain gaps there.
    """

    readings: dict[str, pd.DataFrame]
    ids: dict[str, Column]
    account: list[tuple[str, str]]
    column_notes: dict[tuple[str, str], str]
    unread: Bools


def read_new_rows(
    path: Path, model: Predictor, id_column: str | None, reader: Reader, in_turn: bool = False
) -> RowsToRank:
    """Read the columns that `model` needs. The ids default to a column that is named like one.

    If the sensors are read `in_turn`, any of them may lack its columns, or all its readings.
    """
    members = model.members
    wanted = [name for m in members for c in m.schema.columns for name in m.aliases(c, True)]
    notation = (members[0].notation or Notation()) | reader.notation
    words = [code for code in notation.missing if isinstance(code, str)]
    text = wanted if in_turn else list(filter(None, [id_column]))
    table = replace(reader, missing=words).read(path, wanted, text=text)
    prepared = Prepared.of(table)
    for member in members:
        member.schema.check_window(str(table.source), prepared and prepared.window)
    ids = {
        name: table.text(name).to_numpy()
        for name in _id_columns(table, id_column, wanted, prepared)
    }
    keys, as_written = set(map(name_key, wanted)), table
    table = table.decoding((name for name in table.columns if name_key(name) in keys), notation)
    readings, notes, absent = {}, list(table.notes), []
    column_notes, silent = {}, np.ones(len(table), dtype=bool)
    unread = np.zeros((len(members), len(table)), dtype=bool)
    for place, member in enumerate(members):
        columns, names = {}, []
        for column, categories in zip(member.schema.columns, member.schema.categories, strict=True):
            aliases = member.aliases(column, wide=True)
            usual = column if column in aliases else aliases[0]
            name = next(filter(None, map(table.get, [usual, *aliases])), usual)
            context = f"The model's sensor {member.name!r}"
            if in_turn and table.get(name) is None:
                columns[column] = np.full(len(table), np.nan)
                absent.append(name)
                continue
            name = table.find(name, context)
            if name in wanted and name not in aliases:  # "T" cannot stand in for "t" as well.
                table.lacks(usual, context)
            names.append(name)
            unknown: list[str] = []
            if categories is None:
                cells = read_numbers(table, name, "If it means a gap, pass it as --missing.")
            else:
                cells, unknown = _match(read_words(table, name, exact=True), categories)
            columns[column], gaps = cells, pd.isna(cells)
            if unknown:
                gaps |= pd.Series(cells).isin(unknown).to_numpy()
                column_notes[member.name, column] = (
                    f"In {name!r} the model knows {listing(categories or ())}; it takes "
                    f"{listing(unknown)} as gaps."
                )
            elif gaps.all() and not in_turn:
                column_notes[member.name, column] = f"The column {name!r} has no readings."
            silent &= gaps
        readings[member.name] = pd.DataFrame(columns)
        if in_turn:
            blank = [are_gaps(as_written, name) for name in names]
            unread[place] = len(names) < len(columns) or np.all(blank, axis=0)
    if absent:
        notes.append(f"Not in the file, and so not yet read: {listing(absent, 30)}.")
    if silent.all() and not in_turn:
        notes += column_notes.values()
        raise TableError(" ".join([f"{table.source} gives the model nothing to rank by.", *notes]))
    if silent.any() and not in_turn:
        notes.append(
            f"The {_prior_name(model.task)} stands in for {count(silent.sum(), 'row')} without a "
            f"reading (in the file: {listing(table.lines[silent])})."
        )
    account = [("Read", f"{table.source}: {count(len(table), 'row')}")]
    account += [("Sensors", listing(model.sensors, 30)), *(("Note", note) for note in notes)]
    return RowsToRank(readings, ids, account, column_notes, unread)


def _prior_name(task: Task) -> str:
    if isinstance(task, Binary):
        return "share of positives"
    return "share of each class" if task.classes else "mean"


def _match(words: Column, categories: tuple[Category, ...]) -> tuple[Column, list[str]]:
    """Put words in the model's spelling. List, and leave, those of no category or of several."""
    by_key: dict[str, Category | None] = {}
    for category in categories:
        key = word_key(str(category))
        by_key[key] = None if key in by_key else category
    exact = {str(category): category for category in categories}
    codes, distinct = pd.factorize(words)
    matches = [exact.get(word, by_key.get(word_key(word))) for word in distinct]
    unknown = [word for word, match in zip(distinct, matches, strict=True) if match is None]
    spelled = [word if m is None else m for word, m in zip(distinct, matches, strict=True)]
    return np.array([*spelled, None], dtype=object)[codes], unknown


def _id_columns(
    table: Table, name: str | None, taken: list[str], prepared: Prepared | None
) -> list[str]:
    if name is not None:
        return [table.find(name, "--id")]
    if prepared is not None:
        return prepared.stamps(table)
    signs = {ID, CONSTANT} if len(table) == 1 else {ID}
    others = (column for column in table.columns if column not in taken)
    return list(islice((column for column in others if reason_by_name(table, column) in signs), 1))
