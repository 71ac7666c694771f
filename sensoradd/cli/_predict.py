"""`sensoradd predict`: predict new rows, and fill a quota from them."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

from sensoradd._archive import write_output
from sensoradd._data import Binary
from sensoradd._engine import (
    CascadePredictor,
    Findings,
    NewRows,
    Predictor,
    as_warnings,
    load_predictor,
)
from sensoradd._utils import Floats, Ints, check_count
from sensoradd.cli._errors import check_outputs
from sensoradd.cli._options import Decimal, Encoding, JsonFlag, Sheet, option
from sensoradd.cli._output import console, printable, show_facts
from sensoradd.cli._tables import Reader, read_new_rows

# Where semicolons separate cells, a spreadsheet also starts a cell after one.
_FORMULA = re.compile(r"(?:^|(?<=;))(?=[\s\"]*[=+\-@])(?!-\d+$)")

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
    encoding: Encoding = "utf-8",
    decimal: Decimal = None,
    sheet: Sheet = None,
    as_json: JsonFlag = False,
) -> None:
    """Rank new rows with a saved model, best first.

    FILE needs only the kept sensors' columns. The ranking is CSV: rank, row (counted from 1,
    below the header), the id if there is one, and probability. For a quantity it has the prediction
    instead, highest first. For several classes it has the likeliest class and its probability.

    An alarm's model adds the decision. A cascade takes a gap as a sensor not yet read: it gives the
    next_sensor to read, and the decision only once there is none.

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
    rows = read_new_rows(file, fused, id_column, Reader(encoding, decimal, sheet), in_turn)
    answers, findings = _predict(fused, fused.read(rows.readings), in_turn)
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
        # Without the byte-order mark, Excel would misread any accents.
        text = _as_csv(ranking)
        write_output(out, text.encode("utf-8" if text.isascii() else "utf-8-sig"), (model, file))
        facts.append(("Ranking", str(out)))
    show_facts(facts, console(stderr=True))
    if as_json:
        typer.echo(json.dumps(ranking.to_dict("records"), allow_nan=False, default=str))
    elif out is None:
        typer.echo(_as_csv(ranking), nl=False)


def _predict(model: Predictor, new: NewRows, in_turn: bool) -> tuple[dict[str, Any], Findings]:
    """Return the columns that say what was predicted, and the faults in the readings."""
    if isinstance(model, CascadePredictor):
        if in_turn:
            new = new._replace(unread=~np.array([part.present for part in new.readings]))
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


def _ranking(best: Ints, ids: pd.Series | None, answers: dict[str, Any]) -> pd.DataFrame:
    ranking = pd.DataFrame({"rank": np.arange(len(best)) + 1, "row": best + 1})
    if ids is not None:
        name = "id" if ids.name in {*ranking, *answers} else ids.name
        ranking[name] = ids.to_numpy()[best]
    # The dtypes are kept, or pandas would turn None among words into NaN, which JSON lacks.
    return ranking.assign(**{name: pd.Series(v, dtype=v.dtype) for name, v in answers.items()})


def _quota_notes(p: Floats, chosen: Floats, top: int | None) -> list[str]:
    if top is not None and top > len(p):
        return [f"--top is {top:,}, but there are only {len(p):,} rows."]
    if tied := np.count_nonzero(p >= chosen[-1]) - len(chosen):
        return [f"The last row chosen ties with {tied:,} left out; earlier rows came first."]
    return []


def _as_csv(ranking: pd.DataFrame) -> str:
    safe = ranking.copy()
    for name in ranking.select_dtypes(exclude="number"):
        safe[name] = ["" if cell is None else _as_text(str(cell)) for cell in ranking[name]]
    return str(safe.rename(columns=_as_text).to_csv(index=False, lineterminator="\n"))


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running a cell as a formula, and a terminal from obeying it."""
    return _FORMULA.sub("'", printable(cell))
