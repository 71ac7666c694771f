"""`sensoradd evaluate`: check a saved model on new labels."""

import math
import warnings
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer

from sensoradd._data import Binary, Task
from sensoradd._deploy import load_predictor
from sensoradd._deploy.evaluation import evaluate as measure
from sensoradd._utils import SensorWarning, count, listing
from sensoradd.cli import _options
from sensoradd.cli._output import alarm_facts, console, print_data, show_facts
from sensoradd.cli._tables import Reader
from sensoradd.cli._tables.label_column import read_labels
from sensoradd.cli._tables.new_rows import ModelRows, read_table
from sensoradd.cli._tables.spellings import word_key
from sensoradd.cli._tables.study import read_groups, read_weights
from sensoradd.cli._tables.table import Table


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
    table, prepared = read_table(file, fused, reader, [label, group])
    if not (label := label or (prepared and prepared.label)):
        advice = "Prepare it with --events." if prepared else "Name their column."
        raise typer.BadParameter(f"{table.source} needs --label for its labels. {advice}")
    y, about = _labels(table, table.find(label, "--label"), positive, fused.task)
    facts = [("Read", f"{table.source}: {count(len(y), 'labelled row')} of {len(table):,}")]
    table = table.take(y.index)
    rows = ModelRows(table, prepared, fused, time_format)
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
