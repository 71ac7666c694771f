"""`sensoradd prepare`: from logs and a list of events to a table for `run` or `predict`."""

import gzip
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from sensoradd import logs
from sensoradd._archive import write_output
from sensoradd._data import window_of
from sensoradd._utils import count, listing
from sensoradd.cli import _options
from sensoradd.cli._errors import check_outputs
from sensoradd.cli._options import Text, choice, option
from sensoradd.cli._output import as_csv, console, csv_bytes, print_data, show_facts
from sensoradd.cli._tables import Reader, stamps
from sensoradd.cli._tables.files import PARQUET
from sensoradd.cli._tables.formats import import_extra
from sensoradd.cli._tables.log_files import LogFiles, LogOptions
from sensoradd.cli._tables.prepared import MARKER, Prepared
from sensoradd.logs._labels import is_silent


def prepare(
    paths: Annotated[list[Path], typer.Argument(metavar="LOGS...", help="Logs, or their folder.")],
    every: Annotated[str, option("SPAN", "The step between rows, such as 10min.", "--every")],
    window: Annotated[str, option("SPAN", "How far each row looks back, such as 1h.", "--window")],
    out: Annotated[Path, option("FILE", "Write the table here: CSV or Parquet.", "--out")],
    events: Annotated[Path | None, option("FILE", "The failures, which give the labels.")] = None,
    horizon: Annotated[Text, option("SPAN", "How far ahead; none for the time to failure.")] = None,
    label: Annotated[Text, option("COLUMN", "Labels in the logs themselves.", "--label")] = None,
    by: Annotated[Text, option("COLUMN", "Each row's unit, such as its machine.")] = None,
    files: Annotated[Text, option("KIND", "What each file is: sensors, units or parts.")] = None,
    tag: Annotated[Text, option("COLUMN", "In a long table, the sensor's name.")] = None,
    value: Annotated[Text, option("COLUMN", "In a long table, the reading.")] = None,
    time: Annotated[Text, option("COLUMN", "The times: 'when' or 'day,hour'.", "--time")] = None,
    event_time: Annotated[Text, option("COLUMN", "The events' times: 'when' or 'on:off'.")] = None,
    time_format: _options.TimeFormat = None,
    time_unit: Annotated[Text, option("UNIT", "For dates as numbers: s, ms or excel.")] = None,
    timezone: Annotated[Text, option("ZONE", "The zone of bare times: Europe/Berlin.")] = None,
    stats: Annotated[Text, option("NAMES", "Give only these statistics: 'mean,slope'.")] = None,
    ignore: _options.Ignore = None,
    use: _options.Use = None,
    categorical: _options.Categorical = None,
    *,
    reader: Reader,
    as_json: _options.JsonFlag = False,
) -> None:
    """Turn time-stamped logs, and a list of failures, into a table for run or predict.

    Each row sums up the window that ends at its time, and nothing later. Its label says whether the
    unit fails within the horizon. The table tells run its label, units and times, so that no row is
    validated against its neighbours. For predict, leave --events and --horizon out.

    \b
    Example:
      sensoradd prepare logs --by pump --every 1h --window 6h \\
          --events failures.csv --horizon 12h --out pumps.csv
    """
    if (events and label) or (not events and (horizon or event_time)):
        raise ValueError("Labels come from --label, or from --events and --horizon. Pass one kind.")
    if (tag is None) != (value is None):
        raise ValueError("A long table needs both --tag and --value. Pass the other.")
    if parquet := out.suffix.lower() in PARQUET:
        import_extra("pyarrow", "parquet", out)
    elif not out.name.lower().endswith((".csv", ".csv.gz")):
        raise ValueError(f"--out must end in .csv, .csv.gz or .parquet, unlike {out.name}.")
    time_unit = time_unit and choice("--time-unit", time_unit, stamps.TIME_UNITS)
    clock = stamps.TimeReader(every[-1:].isalpha(), time_format, time_unit, timezone)
    files = files and choice("--files", files, ["sensors", "units", "parts"])
    selectors = {"ignore": ignore or [], "use": use or [], "categorical": categorical or []}
    read = LogFiles(LogOptions(files, time, by, tag, value, label, selectors), reader, clock)
    tables = read.read(paths, events, out)
    check_outputs({"--out": out}, *read.paths, events)
    listed = events and stamps.read_events(events, reader, clock, time, event_time, by, read.units)
    step, length = _span(every), _span(window)
    windows = partial(logs.windows, every=step, window=length, time=stamps.TIME, by=read.unit)
    X = windows(tables, stats=stats and stats.lower().replace(",", " ").split())
    y = None if listed is None else _labels_of_events(X, listed, horizon)
    if label and read.labels:  # Each row takes the latest label in its window.
        latest = windows(pd.concat(read.labels).astype({"y": "category"}), at=X.index)
        y = latest["y.last"][(latest["y.count"] > 0) & ~is_silent(X)]
    if label and (y is None or y.empty):
        raise ValueError(f"No row has a label in a column {label!r}. Check --label and --window.")
    table, about = _as_table(X, y, read.unit and (by or "unit"), label or "label", read.states)
    content = table.to_parquet(index=False) if parquet else csv_bytes(as_csv(table))
    write_output(out, gzip.compress(content, 6) if out.suffix.lower() == ".gz" else content)
    facts = [*_account(read, tables, len(X), table, about), ("Table", str(out))]
    show_facts(facts, console(stderr=as_json))
    if as_json:
        written = {"table": str(out), "rows": len(table), "columns": list(table)}
        print_data(written | about._asdict())


def _span(text: str) -> float | str:
    """Return a number if the text is one, for times that are numbers."""
    with suppress(ValueError):
        return float(text)
    return text


def _labels_of_events(X: pd.DataFrame, events: pd.DataFrame, horizon: Text) -> pd.Series:
    if horizon is None and stamps.END not in events:
        raise ValueError("--events needs --horizon, to say how far ahead the alarm should see.")
    reach = 0 if horizon is None else None if horizon.lower() == "none" else _span(horizon)
    time = (stamps.TIME, stamps.END) if stamps.END in events else stamps.TIME
    if not (y := logs.label(X, events, horizon=reach, time=time)).any():
        rows = X.index.get_level_values(-1)
        raise ValueError(
            f"No row has an event ahead. Rows with readings lie between {rows.min()} and "
            f"{rows.max()}. Check the events' times, and that --horizon is no shorter than --every."
        )
    return y


def _as_table(
    X: pd.DataFrame, y: pd.Series | None, by: Text, label: Text, categorical: set[str]
) -> tuple[pd.DataFrame, Prepared]:
    """Return the table to write, and what it says of itself."""
    label, sensors = None if y is None else label, {name.replace(".", "_") for name in categorical}
    names = [name for name in (by, "time", label, MARKER) if name is not None]
    if len({name.casefold() for name in names}) < len(names):
        raise ValueError(f"The table would have the columns {listing(names)}. Rename one of them.")
    states = tuple(name for name in X.select_dtypes("category") if name.split(".")[0] in sensors)
    task = "regression" if y is not None and y.dtype == float else None
    about = Prepared("time", window_of(X) or 0, window_of(y, X) or 0, by, label, task, states)
    if y is not None:
        X = X.loc[y.index].assign(**{str(label): y.astype(int) if y.dtype == bool else y})
    return X.reset_index(names=names[: X.index.nlevels]).assign(**{MARKER: about.cell}), about


def _account(
    read: LogFiles, tables: dict[str, pd.DataFrame], made: int, table: pd.DataFrame, about: Prepared
) -> Iterator[tuple[str, str]]:
    rows = count(sum(map(len, tables.values())), "row")
    yield "Read", f"{count(len(read.paths), 'file')}: {rows} of {count(len(tables), 'sensor')}"
    yield from (("Note", note) for note in read.notes)
    yield "Sensors", listing(tables, 30)
    if about.by is not None:
        units = table[about.by].unique()
        yield "Units", f"{len(units):,}: {listing(units)}"
        if lost := sorted(read.units.difference(units)):
            yield "Note", f"Left out, as too short for a row or a label: {listing(lost, 30)}."
    times = table[about.time]
    yield "Rows", f"{len(table):,}, from {times.min()} to {times.max()}"
    if lost_rows := made - len(table):
        yield "Note", f"Left out {count(lost_rows, 'row')} without a reading or a known label."
    if about.label is not None and (y := table[about.label]).dtype.kind == "i":
        yield "Label", f"{y.sum():,} rows positive ({y.mean():.1%})"
