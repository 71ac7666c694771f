"""`sensoradd prepare`: from logs and a list of events to a table for `run` or `predict`."""

import gzip
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer

from sensoradd import logs
from sensoradd._archive import write_output
from sensoradd._data import Timing
from sensoradd._utils import count, listing
from sensoradd.cli import _options
from sensoradd.cli._errors import check_outputs
from sensoradd.cli._options import Text, option
from sensoradd.cli._output import as_csv, console, csv_bytes, print_data, show_facts
from sensoradd.cli._tables import Reader
from sensoradd.cli._tables.log_files import END, TIME, LogFiles, LogOptions
from sensoradd.cli._tables.opening import PARQUET, import_extra
from sensoradd.cli._tables.prepared import MARKER, Prepared, as_span
from sensoradd.logs._events import is_silent


def prepare(
    paths: Annotated[list[Path], typer.Argument(metavar="LOGS", help="Logs, or their folder.")],
    every: Annotated[str, option("SPAN", "The step between rows, such as 10min.", "--every")],
    window: Annotated[list[str], option("SPAN", "How far to look back. Repeatable.", "--window")],
    out: Annotated[Path, option("FILE", "Write the table here: CSV or Parquet.", "--out")],
    hold: Annotated[Text, option("SPAN", "For logs of changes: how long a reading stands.")] = None,
    events: Annotated[Path | None, option("FILE", "The failures, which give the labels.")] = None,
    horizon: Annotated[Text, option("SPAN", "How far ahead; none for the time to failure.")] = None,
    cap: Annotated[Text, option("SPAN", "The most that the time to failure can be.")] = None,
    label: Annotated[Text, option("COLUMN", "Labels in the logs themselves.", "--label")] = None,
    event_time: Annotated[Text, option("COLUMN", "The events' times: 'when' or 'on:off'.")] = None,
    stats: Annotated[Text, option("NAMES", "Give only these statistics: 'mean,slope'.")] = None,
    *,
    layout: LogOptions,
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
    if (events and label) or (not events and (horizon or cap or event_time)):
        raise ValueError("Labels come from --label, or from --events and --horizon. Pass one kind.")
    if parquet := out.suffix.lower() in PARQUET:
        import_extra("pyarrow", "parquet", out)
    elif not out.name.lower().endswith((".csv", ".csv.gz")):
        raise ValueError(f"--out must end in .csv, .csv.gz or .parquet, unlike {out.name}.")
    read, by = LogFiles(layout, reader, every[-1:].isalpha(), label), layout.by
    tables = read.read(paths, events, out)
    check_outputs({"--out": out}, *read.paths, events)
    listed = events and read.read_events(events, event_time)
    spans: dict[str, Any] = {"every": as_span(every), "hold": hold and as_span(hold)}
    windows: Any = partial(logs.windows, **spans, time=TIME, by=read.unit)
    named = stats and stats.lower().replace(",", " ").split()
    X = windows(tables, window=list(map(as_span, window)), stats=named)
    y = None if listed is None else _labels_of_events(X, listed, horizon, cap)
    if label and read.labels:  # Each row takes the latest label that stands in its first window.
        given = pd.concat(read.labels).astype({"y": "category"})
        latest = windows(given, window=as_span(window[0]), at=X.index)
        stands = latest["y.last"].notna() if hold else latest["y.count"] > 0
        y = latest["y.last"][stands & ~is_silent(X)]
    if label and (y is None or y.empty):
        raise ValueError(f"No row has a label in a column {label!r}. Check --label and --window.")
    options = layout.given | vars(reader.notation) | {"dots": reader.dots}
    options["ignore"] = [*(layout.ignore or ()), *filter(None, [label])]
    names = read.unit and (by or "unit"), None if y is None else label or "label"
    table, about = _as_table(X, y, *names, read.states, options)
    content = table.to_parquet(index=False) if parquet else csv_bytes(as_csv(table))
    write_output(out, gzip.compress(content, 6) if out.suffix.lower() == ".gz" else content)
    facts = [*_account(read, tables, len(X), table, about), ("Table", str(out))]
    show_facts(facts, console(stderr=as_json))
    if as_json:
        written = {"table": str(out), "rows": len(table), "columns": list(table)}
        print_data(written | about._asdict())


def _labels_of_events(X: pd.DataFrame, events: pd.DataFrame, horizon: Text, cap: Text) -> pd.Series:
    if not (horizon or cap or END in events):
        raise ValueError("--events needs --horizon, to say how far ahead the alarm should see.")
    reach = 0 if horizon is None else None if horizon.lower() == "none" else as_span(horizon)
    time = (TIME, END) if END in events else TIME
    y = logs.label(X, events, horizon=reach, cap=cap and as_span(cap), time=time)
    if len(events) and not y.any():
        rows = X.index.get_level_values(-1)
        raise ValueError(
            f"No row has an event ahead. Rows with readings lie between {rows.min()} and "
            f"{rows.max()}. Check the events' times, and that --horizon is no shorter than "
            "--every. If nothing failed in that time, pass a list with only its header."
        )
    return y


def _as_table(
    X: pd.DataFrame, y: Any, by: Text, label: Text, categorical: set[str], options: dict[str, Any]
) -> tuple[pd.DataFrame, Prepared]:
    """Return the table to write, and what it says of itself."""
    names = [name for name in (by, "time", label, MARKER) if name is not None]
    if len({name.casefold() for name in names}) < len(names):
        raise ValueError(f"The table would have the columns {listing(names)}. Rename one of them.")
    sensors = {name.replace(".", "_") for name in categorical}
    states = tuple(name for name in X.select_dtypes("category") if name.split(".")[0] in sensors)
    made: Any = Timing.of(X)
    timing, recipe = Timing.of(y) or made, made.window
    about = Prepared(
        time="time",
        window=recipe["length"],
        gap=max(timing.gap, made.gap),
        by=by,
        label=label,
        task="regression" if timing.cap else None,
        states=states,
        step=recipe["step"],
        horizon=timing.horizon,
        cap=None if timing.cap == math.inf else timing.cap,
        every=recipe["spans"]["every"],
        windows=recipe["spans"]["window"],
        hold=recipe["spans"]["hold"],
        options=options,
    )
    if y is not None:
        X = X.loc[y.index].assign(**{str(label): y.astype(int) if y.dtype == bool else y})
    table = X.reset_index(names=names[: X.index.nlevels]).assign(**{MARKER: about.cells(y)})
    table.attrs.clear()  # Parquet would store them, under the names that the logs were read by.
    return table, about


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
