"""`sensoradd predict`: predict new rows, and fill a quota from them."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

from sensoradd._archive import write_output
from sensoradd._checks import Findings, as_warnings
from sensoradd._data import Binary, Category, Notation
from sensoradd._deploy import CascadePredictor, NewRows, Predictor, load_predictor
from sensoradd._utils import check_count, count, listing
from sensoradd.cli._errors import check_outputs
from sensoradd.cli._options import JsonFlag, Text, option
from sensoradd.cli._output import as_csv, console, csv_bytes, print_data, show_facts
from sensoradd.cli._tables.columns import CONSTANT, ID, reason_by_name
from sensoradd.cli._tables.files import Reader
from sensoradd.cli._tables.prepared import read_prepared
from sensoradd.cli._tables.spellings import are_gaps, read_categories, read_numbers, word_key

_NOTED = {"unseen_categories", "low_coverage"}
"""These warnings take the place of the reader's note on the same column."""


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model from run --save.")],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The table of new rows.")],
    *,
    top: Annotated[int | None, option("N", "Give only the N best rows.")] = None,
    id_column: Annotated[Text, option("COLUMN", "Names the rows.", "--id")] = None,
    out: Annotated[Path | None, option("CSV", "Write the ranking here instead.")] = None,
    decide: Annotated[bool, typer.Option("--decide", help="Decide despite gaps.")] = False,
    reader: Reader,
    as_json: JsonFlag = False,
) -> None:
    """Rank new rows with a saved model, best first.

    FILE needs only the kept sensors' columns. The ranking is CSV, with each row's probability or
    prediction, and an alarm's decision. A cascade takes a gap as a sensor not yet read, and gives
    the next_sensor to read. Mark a reading that failed with a word, and pass that as --missing.

    \b
    Example:
      sensoradd predict pumps.model today.csv --top 20 --out inspect.csv
    """
    if top is not None:
        check_count("--top", top)
    check_outputs({"--out": out}, model, file)
    if out is not None and out.suffix.lower() not in {".csv", ".txt", ""}:
        raise ValueError(f"--out writes CSV, so name the file {out.with_suffix('.csv')}.")
    fused = load_predictor(model)
    if not fused.sensors:
        raise ValueError(f"{model} keeps no sensors, so it cannot rank. Save another run's model.")
    in_turn = isinstance(fused, CascadePredictor) and not decide
    rows = _RowsToRank(file, fused, id_column, reader, in_turn)
    table, notes = rows.table, list(rows.table.notes)
    if rows.silent.all():
        problem = f"{table.source} gives the model nothing to rank by."
        raise ValueError(" ".join([problem, *notes, *rows.faults.values()]))
    if rows.silent.any():
        task, lines = fused.task, table.lines[rows.silent]
        prior = "share of positives" if isinstance(task, Binary) else "share of each class"
        notes.append(
            f"The {prior if task.classes else 'mean'} stands in for {count(len(lines), 'row')} "
            f"without a reading (in the file: {listing(lines)})."
        )
    answers, findings = _predict(fused, fused.read(rows.readings)._replace(unread=rows.unread))
    keys = answers["probability" if fused.task.classes else "prediction"]
    best = np.argsort(-keys, kind="stable")[:top]
    columns = {"rank": np.arange(len(best)) + 1, "row": best + 1}
    for name, cells in rows.ids.items():
        columns["id" if name in {*columns, *answers} else name] = cells[best]
    # The dtypes are kept, or pandas would turn None among words into NaN, which JSON lacks.
    kept = {name: pd.Series(cells[best], dtype=cells.dtype) for name, cells in answers.items()}
    ranking = pd.DataFrame(columns | kept)
    warned = [column for column, finding in findings.items() if finding.code in _NOTED]
    notes += [note for column, note in rows.faults.items() if column not in warned]
    if top is not None and top > len(keys):
        notes.append(f"--top is {top:,}, but there are only {len(keys):,} rows.")
    elif tied := np.count_nonzero(keys >= keys[best[-1]]) - len(best):
        notes.append(f"The last row chosen ties with {tied:,} left out; earlier rows came first.")
    facts = [("Read", f"{table.source}: {count(len(table), 'row')}")]
    facts += [("Sensors", listing(fused.sensors, 30)), *(("Note", note) for note in notes)]
    facts += [("Warning", str(warning)) for warning in as_warnings(findings)]
    if out is not None:
        write_output(out, csv_bytes(as_csv(ranking)), (model, file))
        facts.append(("Ranking", str(out)))
    show_facts(facts, console(stderr=True))
    if as_json:
        print_data(ranking.to_dict("records"))
    elif out is None:
        typer.echo(as_csv(ranking), nl=False)


class _RowsToRank:
    """A file's `readings` by sensor, and its `ids`: by default, a column that looks like them.

    If the sensors are read `in_turn`, a sensor is `unread` where it lacks a column or has only
    plain gaps. `silent` rows have no usable reading, and `faults` say why, by sensor and column.
    """

    def __init__(
        self, path: Path, model: Predictor, id_column: str | None, reader: Reader, in_turn: bool
    ) -> None:
        members, self._in_turn = model.members, in_turn
        self._wanted = [n for m in members for c in m.schema.columns for n in m.aliases(c, True)]
        notation = (members[0].notation or Notation()) | reader.notation
        reader = replace(reader, missing=[c for c in notation.missing if isinstance(c, str)])
        text = [id_column, *(self._wanted if in_turn else ())]
        table, prepared = read_prepared(reader, path, self._wanted, text)
        for member in members:
            member.schema.check_window(table.source, prepared and prepared.window)
        if id_column is not None or prepared:
            ids = [table.find(id_column, "--id")] if id_column else prepared.stamps(table)
        else:
            signs = {ID, CONSTANT} if len(table) == 1 else {ID}
            others = table.columns.drop(self._wanted, errors="ignore")
            ids = [name for name in others if reason_by_name(table, name) in signs][:1]
        self.ids = {name: table.text(name).to_numpy() for name in ids}
        self.table = table.decoding(table.columns, notation)
        self.faults: dict[tuple[str, str], str] = {}
        self.silent = np.full(len(table), not in_turn)
        self.unread = np.zeros((len(members), len(table)), dtype=bool)
        self.readings = {m.name: self._read(m, self.unread[i]) for i, m in enumerate(members)}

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
                cells = read_numbers(table, name, "If it means a gap, pass it as --missing.")
                columns[column], usable = cells, ~np.isnan(cells)
            else:
                columns[column] = _matched(read_categories(table, name, exact=True), categories)
                usable = columns[column].isin(categories).to_numpy()
            if len(unknown := pd.Series(columns[column])[~usable].dropna().unique()):
                known = f"In {name!r} the model knows {listing(categories or ())}"
                self.faults[member.name, column] = f"{known}; it takes {listing(unknown)} as gaps."
            elif not usable.any() and not self._in_turn:
                self.faults[member.name, column] = f"The column {name!r} has no readings."
            self.silent &= ~usable
        if self._in_turn:
            unread[:] = len(names) < len(columns) or np.all([are_gaps(table, n) for n in names], 0)
        return pd.DataFrame(columns)


def _matched(words: pd.Categorical, categories: tuple[Category, ...]) -> pd.Series:
    """Put words in the model's spelling. Leave those of no category, or of several."""
    keys = [word_key(str(category)) for category in categories]
    alone = {key: c for key, c in zip(keys, categories, strict=True) if keys.count(key) == 1}
    exact = {str(category): category for category in categories}
    spelled = [exact.get(word, alone.get(word_key(word), word)) for word in words.categories]
    return pd.Series(np.array([*spelled, None], dtype=object)[words.codes], dtype=object)


def _predict(model: Predictor, new: NewRows) -> tuple[dict[str, Any], Findings]:
    """Return the columns that say what was predicted, and the faults in the readings."""
    if isinstance(model, CascadePredictor):
        walk = model.walk(new)
        decisions = np.where(pd.isna(walk.wanted), model.decide(walk.p), np.array(None))
        answers = {"probability": walk.p, "decision": decisions, "next_sensor": walk.wanted}
        return answers, model.check(new, walk)
    task, (p, findings) = model.task, model.predict_checked(new)
    answers = {} if isinstance(task, Binary) else {"prediction": model.decide(p)}
    if task.classes:
        answers["probability"] = task.ranked_by(p)
    if model.threshold is not None:
        answers["decision"] = model.decide(p)
    return answers, findings
