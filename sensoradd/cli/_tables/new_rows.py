"""New rows for a saved model, from a table or from raw logs."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._data import Category, Notation, Timing
from sensoradd._deploy import Predictor, recipe_of, windows_of
from sensoradd._utils import count, listing
from sensoradd.cli._tables.files import Reader
from sensoradd.cli._tables.log_files import TIME, LogFiles, LogOptions
from sensoradd.cli._tables.prepared import Prepared, read_prepared
from sensoradd.cli._tables.spellings import word_key
from sensoradd.cli._tables.table import Table
from sensoradd.cli._tables.times import read_stamps


def column_names(model: Predictor) -> list[str]:
    """Return all the names that the model's columns may go by."""
    return [n for m in model.members for c in m.schema.columns for n in m.aliases(c, True)]


def read_table(path: Path, model: Predictor, reader: Reader, text: list[Any]) -> tuple[Table, Any]:
    """Read a table and its `Prepared`, if any, with the codes of training as well as today's."""
    if not model.members:
        raise ValueError("The model keeps no sensors, so it cannot rank. Save another run's model.")
    notation = (model.members[0].notation or Notation()) | reader.notation
    reader = replace(reader, missing=[c for c in notation.missing if isinstance(c, str)])
    table, prepared = read_prepared(reader, path, column_names(model), text)
    return replace(table, notation=notation), prepared


def read_logs(
    paths: list[Path], model: Predictor, given: LogOptions, reader: Reader, out: Path | None
) -> tuple[Table, Prepared, list[Path]]:
    """Make the table that `prepare` would, with the options of training unless others are `given`.

    Also return the files that were read.
    """
    recipe = recipe_of(model.members)
    layout, options = recipe["layout"], dict(recipe.get("options", {}))
    missing = [*map(str, options.pop("missing", ())), *(reader.missing or ())]
    limit, dots = options.pop("below_limit", None), options.pop("dots", reader.dots)
    reader = replace(reader, missing=missing, below_limit=reader.below_limit or limit, dots=dots)
    if "options" not in recipe:  # It was trained in Python, where "time" is only the default.
        options = {key: str(name) for key, name in layout.items() if name not in (None, "time")}
    dated = isinstance(recipe["spans"]["every"], str)
    read = LogFiles(LogOptions(**options | given.given), reader, dated, kept=column_names(model))
    tables = read.read(paths, None, out)
    X = windows_of(model.members, tables, layout | {"time": TIME, "by": read.unit})
    by = read.unit and str(given.by or layout["by"] or "unit")
    states = X.select_dtypes(exclude="number").astype(object).fillna("").astype(str)
    frame = X.assign(**states).reset_index(names=[by, "time"] if by else "time")
    frame, source = frame.rename(lambda row: row + 1), count(len(read.paths), "log")
    table = Table(source, frame, lambda name: frame[name].astype(str), tuple(read.notes))
    return table, Prepared("time", 0, 0, by), read.paths


class ModelRows:
    """A table's `readings` by sensor, indexed by the columns `stamps` if the alarm must persist.

    If the sensors are read `in_turn`, a sensor is `unread` where it lacks a column or has only
    plain gaps. `silent` rows have no usable reading, and `faults` say why, by sensor and column.
    """

    def __init__(
        self, table: Table, prepared: Any, model: Predictor, form: Any, in_turn: bool = False
    ) -> None:
        self.table, self._in_turn, self._wanted = table, in_turn, column_names(model)
        self.faults: dict[tuple[str, str], str] = {}
        self.silent = np.full(len(table), not in_turn)
        self.unread = np.zeros((len(model.members), len(table)), dtype=bool)
        self.stamps = prepared.stamps(table) if prepared else []
        if (rule := model.persistence) and not prepared:
            need = f"An alarm that sounds after {rule.rows} rows in a row needs units and times"
            self.stamps = [table.find(str(n), need) for n in (rule.by, rule.time) if n is not None]
        self.index = read_stamps(table, self.stamps, form) if rule else pd.RangeIndex(len(table))
        self.readings = {
            m.name: self._read(m, unread).set_axis(self.index)
            for m, unread in zip(model.members, self.unread, strict=True)
        }
        for readings in self.readings.values() if prepared and prepared.window else ():
            Timing(prepared.time, prepared.by, prepared.gap, prepared.recipe).attached(readings)

    def _read(self, member: Any, unread: Any) -> pd.DataFrame:
        table, columns, names = self.table, dict[str, Any](), []
        for column, categories in zip(member.schema.columns, member.schema.categories, strict=True):
            aliases = member.aliases(column, wide=True)
            usual = column if column in aliases else aliases[0]
            name = next(filter(None, map(table.get, [usual, *aliases])), None)
            if name is None and self._in_turn:
                columns[column] = np.full(len(table), np.nan)
                self.faults[member.name, column] = f"Not in the file, so not yet read: {usual!r}."
                continue
            if name is None or (name in self._wanted and name not in aliases):  # "T" is not "t".
                table.lacks(usual, f"The model's sensor {member.name!r}")
            names.append(name)
            if categories is None:
                cells = table.numbers(name, "If it means a gap, pass it as --missing.")
                columns[column], usable = cells, ~np.isnan(cells)
            else:
                columns[column] = _matched(table.categories(name, exact=True), categories)
                usable = columns[column].isin(categories).to_numpy()
            if len(unknown := pd.Series(columns[column])[~usable].dropna().unique()):
                known = f"In {name!r} the model knows {listing(categories or ())}"
                self.faults[member.name, column] = f"{known}; it takes {listing(unknown)} as gaps."
            elif not usable.any() and not self._in_turn:
                self.faults[member.name, column] = f"The column {name!r} has no readings."
            self.silent &= ~usable
        if self._in_turn:
            unread[:] = len(names) < len(columns) or np.all([table.gaps(n) for n in names], 0)
        return pd.DataFrame(columns)


def _matched(words: pd.Categorical, categories: tuple[Category, ...]) -> pd.Series:
    """Put words in the model's spelling. Leave those of no category, or of several."""
    keys = [word_key(str(category)) for category in categories]
    alone = {key: c for key, c in zip(keys, categories, strict=True) if keys.count(key) == 1}
    exact = {str(category): category for category in categories}
    spelled = [exact.get(word, alone.get(word_key(word), word)) for word in words.categories]
    return pd.Series(np.array([*spelled, None], dtype=object)[words.codes], dtype=object)
