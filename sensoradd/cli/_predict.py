"""`sensoradd predict`: predict new rows, and fill a quota from them."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

from sensoradd._archive import write_output
from sensoradd._checks import Findings, as_warnings
from sensoradd._data import Binary
from sensoradd._deploy import CascadePredictor, NewRows, Predictor, load_predictor
from sensoradd._utils import Floats, Ints, check_count
from sensoradd.cli import _options
from sensoradd.cli._errors import check_outputs
from sensoradd.cli._options import option
from sensoradd.cli._output import as_csv, console, csv_bytes, print_data, show_facts
from sensoradd.cli._tables import Reader, read_new_rows

_NOTED = {"unseen_categories", "low_coverage"}
"""These warnings take the place of the reader's note on the same column."""


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model from run --save.")],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The table of new rows.")],
    top: Annotated[int | None, option("N", "Give only the N best rows.")] = None,
    id_column: Annotated[
        str | None, option("COLUMN", "Names the rows; by default, one named like an id.", "--id")
    ] = None,
    out: Annotated[Path | None, option("CSV", "Write the ranking here instead.")] = None,
    decide: Annotated[
        bool,
        typer.Option("--decide", help="Under a cascade, take gaps as failed readings, and decide."),
    ] = False,
    missing: _options.Missing = None,
    below_limit: _options.BelowLimit = None,
    dots: _options.Dots = "first",
    no_header: _options.NoHeader = False,
    encoding: _options.Encoding = "utf-8",
    decimal: _options.Decimal = None,
    sheet: _options.Sheet = None,
    as_json: _options.JsonFlag = False,
) -> None:
    """Rank new rows with a saved model, best first.

    FILE needs only the kept sensors' columns. The ranking is CSV: rank, row (counted from 1,
    below the header), the id if there is one, and probability. For a quantity it has the prediction
    instead, highest first. For several classes it has the likeliest class and its probability.

    An alarm's model adds the decision. A cascade takes a gap as a sensor not yet read: it gives the
    next_sensor to read, and the decision only once there is none. Mark a reading that failed
    with a word of your own, and pass that as --missing.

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
    reader = Reader(encoding, decimal, sheet, not no_header, missing, below_limit, dots)
    rows = read_new_rows(file, fused, id_column, reader, in_turn)
    answers, findings = _predict(fused, fused.read(rows.readings)._replace(unread=rows.unread))
    keys = answers["probability" if fused.task.classes else "prediction"]
    best = np.argsort(-keys, kind="stable")[:top]
    ranking = _ranking(best, rows.ids, {name: column[best] for name, column in answers.items()})
    notes = [
        note
        for column, note in rows.column_notes.items()
        if column not in findings or findings[column].code not in _NOTED
    ]
    notes += _quota_notes(keys, keys[best], top)
    facts = [*rows.account, *(("Note", note) for note in notes)]
    facts += [("Warning", str(warning)) for warning in as_warnings(findings)]
    if out is not None:
        write_output(out, csv_bytes(as_csv(ranking)), (model, file))
        facts.append(("Ranking", str(out)))
    show_facts(facts, console(stderr=True))
    if as_json:
        print_data(ranking.to_dict("records"))
    elif out is None:
        typer.echo(as_csv(ranking), nl=False)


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


def _ranking(best: Ints, ids: dict[str, Any], answers: dict[str, Any]) -> pd.DataFrame:
    ranking = pd.DataFrame({"rank": np.arange(len(best)) + 1, "row": best + 1})
    for name, cells in ids.items():
        ranking["id" if name in {*ranking, *answers} else name] = cells[best]
    # The dtypes are kept, or pandas would turn None among words into NaN, which JSON lacks.
    return ranking.assign(**{name: pd.Series(v, dtype=v.dtype) for name, v in answers.items()})


def _quota_notes(p: Floats, chosen: Floats, top: int | None) -> list[str]:
    if top is not None and top > len(p):
        return [f"--top is {top:,}, but there are only {len(p):,} rows."]
    if tied := np.count_nonzero(p >= chosen[-1]) - len(chosen):
        return [f"The last row chosen ties with {tied:,} left out; earlier rows came first."]
    return []
