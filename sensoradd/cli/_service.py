"""`sensoradd predict` and `evaluate`: a saved model on new rows, from a table or from raw logs."""

import math
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

from sensoradd._archive import write_output
from sensoradd._checks import Findings, as_warnings
from sensoradd._data import Binary, Category, Notation, Task, Timing
from sensoradd._deploy import CascadePredictor, Predictor, load_predictor, recipe_of, windows_of
from sensoradd._deploy.evaluation import evaluate as measure
from sensoradd._utils import SensorWarning, check_count, count, listing
from sensoradd.cli import _options
from sensoradd.cli._errors import check_outputs
from sensoradd.cli._options import Text, option
from sensoradd.cli._output import alarm_facts, as_csv, console, csv_bytes, print_data, show_facts
from sensoradd.cli._tables.columns import CONSTANT, ID, reason_by_name
from sensoradd.cli._tables.label_column import find_label, read_groups, read_labels, read_weights
from sensoradd.cli._tables.log_files import TIME, LogFiles, LogOptions
from sensoradd.cli._tables.opening import Reader
from sensoradd.cli._tables.prepared import Prepared, read_prepared
from sensoradd.cli._tables.spellings import word_key
from sensoradd.cli._tables.table import Table
from sensoradd.cli._tables.times import read_stamps

_NOTED = {"unseen_categories", "low_coverage"}
"""These warnings take the place of the reader's note on the same column."""


def predict(
    model: _options.Model,
    paths: Annotated[list[Path], typer.Argument(metavar="FILE", help="New rows, or raw logs.")],
    *,
    logs: Annotated[bool, typer.Option("--logs", help="The files, or folders, are logs.")] = False,
    top: Annotated[int | None, option("N", "Give only the N best rows.")] = None,
    id_column: Annotated[Text, option("COLUMN", "Names the rows.", "--id")] = None,
    out: Annotated[Path | None, option("CSV", "Write the ranking here instead.")] = None,
    decide: Annotated[bool, typer.Option("--decide", help="Decide despite gaps.")] = False,
    layout: LogOptions,
    reader: Reader,
    as_json: _options.JsonFlag = False,
) -> None:
    """Rank new rows with a saved model, best first.

    FILE needs only the kept sensors' columns. The ranking is CSV, with each row's probability or
    prediction, and an alarm's decision. A cascade takes a gap as a sensor not yet read, and gives
    the next_sensor to read. Mark a reading that failed with a word, and pass that as --missing.

    With --logs, it makes the rows from the kept sensors' logs, as prepare did for training. It
    remembers prepare's options, so pass only those that have changed.

    \b
    Example:
      sensoradd predict pumps.model today.csv --top 20 --out inspect.csv
      sensoradd predict pumps.model --logs today
    """
    if top is not None:
        check_count("--top", top)
    check_outputs({"--out": out}, model, *paths)
    if out is not None and out.suffix.lower() not in {".csv", ".txt", ""}:
        raise ValueError(f"--out writes CSV, so name the file {out.with_suffix('.csv')}.")
    fused = load_predictor(model)
    in_turn = isinstance(fused, CascadePredictor) and not (decide or logs)
    if logs:
        table, prepared, paths = _read_logs(paths, fused, layout, reader, out)
        check_outputs({"--out": out}, *paths)
    elif paths[1:] or paths[0].is_dir() or layout.given.keys() - {"time_format"}:
        raise ValueError("A folder, several files and the options of logs all need --logs.")
    else:
        text = [id_column, *(_column_names(fused) if in_turn else ())]
        table, prepared = _read_table(paths[0], fused, reader, text)
    rows, notes = _ModelRows(table, prepared, fused, layout.time_format, in_turn), [*table.notes]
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
    answers, findings = _predict(fused, rows)
    keys = answers["probability" if fused.task.classes else "prediction"]
    best = np.argsort(-keys, kind="stable")[:top]
    columns = {"rank": np.arange(len(best)) + 1, "row": best + 1}
    ids = [table.find(id_column, "--id")] if id_column else rows.stamps or _ids(table, fused)
    for name in ids:
        columns["id" if name in {*columns, *answers} else name] = table.text(name).to_numpy()[best]
    # The dtypes are kept, or pandas would turn None among words into NaN, which JSON lacks.
    kept = {name: pd.Series(cells[best], dtype=cells.dtype) for name, cells in answers.items()}
    ranking = pd.DataFrame(columns | kept)
    warned = [column for column, finding in findings.items() if finding.code in _NOTED]
    notes += [note for column, note in rows.faults.items() if column not in warned]
    if top is not None and top > len(keys):
        notes.append(f"--top is {top:,}, but there are only {len(keys):,} rows.")
    elif tied := np.count_nonzero(keys >= keys[best[-1]]) - len(best):
        notes.append(f"The last row chosen ties with {tied:,} left out; earlier rows came first.")
    if rule := fused.persistence:
        notes.append(
            f"The alarm sounds after {rule.rows} rows in a row, so it cannot sound on a unit's "
            "very first rows, nor just after a gap."
        )
    facts = [("Read", f"{table.source}: {count(len(table), 'row')}")]
    facts += [("Sensors", listing(fused.sensors, 30)), *(("Note", note) for note in notes)]
    facts += [("Warning", str(warning)) for warning in as_warnings(findings)]
    if out is not None:
        write_output(out, csv_bytes(as_csv(ranking)), (model, *paths))
        facts.append(("Ranking", str(out)))
    show_facts(facts, console(stderr=True))
    if as_json:
        print_data(ranking.to_dict("records"))
    elif out is None:
        typer.echo(as_csv(ranking), nl=False)


def evaluate(
    model: _options.Model,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The new labelled rows.")],
    *,
    label: _options.Label = None,
    positive: _options.Positive = None,
    group: _options.Group = None,
    weight: _options.Weight = None,
    time_format: _options.TimeFormat = None,
    reader: Reader,
    as_json: _options.JsonFlag = False,
) -> None:
    """Score a saved model on new labelled rows.

    FILE needs the labels, and the kept sensors' columns. An alarm also gets its rates and, if FILE
    is from prepare, the events that it warned of and its false alarms.

    \b
    Example:
      sensoradd evaluate pumps.model april.csv
    """
    fused = load_predictor(model)
    table, prepared = _read_table(file, fused, reader, [label, group])
    label = find_label(table, label or (prepared and prepared.label), bool(prepared))
    y, about = _labels(table, label, positive, fused.task)
    facts = [("Read", f"{table.source}: {count(len(y), 'labelled row')} of {len(table):,}")]
    table = table.take(y.index)
    rows = _ModelRows(table, prepared, fused, time_format)
    y = prepared.timed(table, y, slice(None), time_format) if prepared else y.set_axis(rows.index)
    groups = group and read_groups(table, table.find(group, "--group"))
    weights = weight and read_weights(table, table.find(weight, "--weight"))
    readings = {name: own.set_axis(y.index) for name, own in rows.readings.items()}
    with warnings.catch_warnings(record=True, action="always", category=SensorWarning) as caught:
        found = measure(fused, readings, y, groups, weights)
    facts += [("Label", f"{label!r}: {about}"), ("Sensors", listing(fused.sensors, 30))]
    facts += [("Note", note) for note in (*table.notes, *rows.faults.values())]
    facts += [("Score", f"{found.measure} {found.score}")] if found.score else []
    facts += alarm_facts(fused, found.rates, found.by_event)
    facts += [("Warning", str(warning.message)) for warning in caught or ()]
    show_facts(facts, console(stderr=as_json))
    if as_json:
        print_data({k: v if math.isfinite(v) else None for k, v in found.to_series().items()})


def _labels(table: Table, name: str, positive: Any, task: Task) -> tuple[pd.Series, str]:
    """Return the labels as the model spells them, by position, and an account of them."""
    own = {word_key(str(label)): label for label in task.classes}
    if isinstance(task, Binary) and not positive:
        words = pd.Series(table.categories(name)).dropna()
        if {own.get(word_key(word)) for word in words.unique()} == {task.classes[0]}:
            return pd.Series(task.classes[0], words.index, name=name), "none is positive"
        positive = None if set(own) == {"0", "1"} else [str(task.classes[-1])]
    _, y, about, _ = read_labels(table, name, positive or (), task.name)
    if isinstance(task, Binary):
        y = pd.Series(task.decode(y.to_numpy()), y.index)
    elif task.classes:
        y = y.map(lambda word: own.get(word_key(word), word))
    return y.rename(name), about


class _ModelRows:
    """A table's `readings` by sensor, indexed by the columns `stamps` if the alarm must persist.

    If the sensors are read `in_turn`, a sensor is `unread` where it lacks a column or has only
    plain gaps. `silent` rows have no usable reading, and `faults` say why, by sensor and column.
    """

    def __init__(
        self, table: Table, prepared: Any, model: Predictor, form: Any, in_turn: bool = False
    ) -> None:
        self.table, self._in_turn, self._wanted = table, in_turn, _column_names(model)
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


def _ids(table: Table, model: Predictor) -> list[str]:
    """Return the first column that looks like ids, if any."""
    signs = {ID, CONSTANT} if len(table) == 1 else {ID}
    others = table.columns.drop(_column_names(model), errors="ignore")
    return [name for name in others if reason_by_name(table, name) in signs][:1]


def _predict(model: Predictor, rows: _ModelRows) -> tuple[dict[str, Any], Findings]:
    """Return the columns that say what was predicted, and the faults in the readings."""
    new, task = model.read(rows.readings)._replace(unread=rows.unread), model.task

    def decided(p: Any) -> Any:
        return model.decide(model.levels(p, new, rows.readings))

    if isinstance(model, CascadePredictor):
        walk = model.walk(new)
        # A decision waits for each unfinished row that could change it.
        low, high = (decided(np.where(pd.isna(walk.wanted), walk.p, end)) for end in (0, 1))
        decisions = np.where(pd.isna(walk.wanted) & (low == high), low, np.array(None))
        answers = {"probability": walk.p, "decision": decisions, "next_sensor": walk.wanted}
        return answers, model.check(new, walk)
    p, findings = model.predict_checked(new)
    answers = {} if isinstance(task, Binary) else {"prediction": model.decide(p)}
    if task.classes:
        answers["probability"] = task.ranked_by(p)
    if model.threshold is not None:
        answers["decision"] = decided(p)
    return answers, findings


def _column_names(model: Predictor) -> list[str]:
    """Return all the names that the model's columns may go by."""
    return [n for m in model.members for c in m.schema.columns for n in m.aliases(c, True)]


def _read_table(path: Path, model: Predictor, reader: Reader, text: list[Any]) -> tuple[Table, Any]:
    """Read a table and its `Prepared`, if any, with the codes of training as well as today's."""
    if not model.members:
        raise ValueError("The model keeps no sensors, so it cannot rank. Save another run's model.")
    notation = (model.members[0].notation or Notation()) | reader.notation
    reader = replace(reader, missing=[c for c in notation.missing if isinstance(c, str)])
    table, prepared = read_prepared(reader, path, _column_names(model), text)
    return replace(table, notation=notation), prepared


def _read_logs(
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
    read = LogFiles(LogOptions(**options | given.given), reader, dated, kept=_column_names(model))
    tables = read.read(paths, None, out)
    X = windows_of(model.members, tables, layout | {"time": TIME, "by": read.unit})
    by = read.unit and str(given.by or layout["by"] or "unit")
    states = X.select_dtypes(exclude="number").astype(object).fillna("").astype(str)
    frame = X.assign(**states).reset_index(names=[by, "time"] if by else "time")
    frame, source = frame.rename(lambda row: row + 1), count(len(read.paths), "log")
    table = Table(source, frame, lambda name: frame[name].astype(str), tuple(read.notes))
    return table, Prepared("time", 0, 0, by), read.paths


def _matched(words: pd.Categorical, categories: tuple[Category, ...]) -> pd.Series:
    """Put words in the model's spelling. Leave those of no category, or of several."""
    keys = [word_key(str(category)) for category in categories]
    alone = {key: c for key, c in zip(keys, categories, strict=True) if keys.count(key) == 1}
    exact = {str(category): category for category in categories}
    spelled = [exact.get(word, alone.get(word_key(word), word)) for word in words.categories]
    return pd.Series(np.array([*spelled, None], dtype=object)[words.codes], dtype=object)
