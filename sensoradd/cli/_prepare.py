"""`sensoradd prepare`: from logs and a list of events to a table for `run` or `predict`."""

import gzip
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer
from rich.progress import Progress

from sensoradd import logs
from sensoradd._archive import write_output
from sensoradd._data import Timing
from sensoradd._utils import MAX_CATEGORIES, count, listing
from sensoradd.cli import _options
from sensoradd.cli._errors import check_outputs
from sensoradd.cli._options import choice, option
from sensoradd.cli._output import as_csv, console, csv_bytes, print_data, show_facts
from sensoradd.cli._tables import Reader, log_files, stamps
from sensoradd.cli._tables.cells import parse
from sensoradd.cli._tables.files import PARQUET
from sensoradd.cli._tables.formats import import_extra
from sensoradd.cli._tables.log_files import LogFiles, LogRoles
from sensoradd.cli._tables.prepared import MARKER, Prepared
from sensoradd.cli._tables.stamps import END, TIME, UNIT
from sensoradd.logs._tables import read_logs
from sensoradd.logs._windows import Windowing

Text = str | None
_LABEL = "label"


def prepare(
    paths: Annotated[list[Path], typer.Argument(metavar="LOGS...", help="Logs, or their folder.")],
    every: Annotated[str, option("SPAN", "The step between rows, such as 10min.", "--every")],
    window: Annotated[str, option("SPAN", "How far each row looks back, such as 1h.", "--window")],
    out: Annotated[Path, option("FILE", "Write the table here: CSV or Parquet.", "--out")],
    events: Annotated[Path | None, option("FILE", "The failures, which give the labels.")] = None,
    horizon: Annotated[
        Text, option("SPAN", "How far ahead to see; or none, for the time to the next event.")
    ] = None,
    label: Annotated[
        Text, option("COLUMN", "Take the labels from this column of the logs instead.", "--label")
    ] = None,
    by: Annotated[Text, option("COLUMN", "Each row's unit, such as its machine.")] = None,
    files: Annotated[
        Text, option("KIND", "What the files are named after: sensors, units, or parts of one log.")
    ] = None,
    tag: Annotated[Text, option("COLUMN", "In a long table, the sensor's name.")] = None,
    value: Annotated[Text, option("COLUMN", "In a long table, the reading.")] = None,
    time: Annotated[
        Text, option("COLUMN", "The logs' times: 'when' or 'day,hour'.", "--time")
    ] = None,
    event_time: Annotated[Text, option("COLUMN", "The events' times: 'when' or 'on:off'.")] = None,
    time_format: _options.TimeFormat = None,
    stats: Annotated[Text, option("NAMES", "Give only these statistics: 'mean,slope'.")] = None,
    ignore: _options.Ignore = None,
    use: _options.Use = None,
    categorical: _options.Categorical = None,
    missing: _options.Missing = None,
    below_limit: _options.BelowLimit = None,
    dots: _options.Dots = "first",
    no_header: _options.NoHeader = False,
    encoding: _options.Encoding = "utf-8",
    decimal: _options.Decimal = None,
    sheet: _options.Sheet = None,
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
    _check_options(events, horizon, label, event_time, tag, value)
    found = log_files.find_logs(paths, [events, out])
    _check_out(out, [*paths, events])
    files = files and choice("--files", files, log_files.LAYOUTS)
    selectors = ignore or (), use or (), categorical or ()
    roles = LogRoles(files, time, time_format, by, tag, value, label, *selectors)
    reader = Reader(encoding, decimal, sheet, not no_header, missing, below_limit, dots)
    read = LogFiles(roles, reader, found)
    unit, step, length = UNIT if read.has_units else None, _span(every), _span(window)
    with Progress(console=console(stderr=True)) as progress:
        for file in progress.track(found, description="Reading"):
            read.add(file)
        tables, names = read.tables(), stats and stats.lower().replace(",", " ").split()
        plan = Windowing(read_logs(tables, TIME, unit, None, None), step, length, TIME, unit, names)
        y = _labels_in_logs(read, plan, step, length) if label else None
        if events is not None:
            units = read.units if unit else None
            listed = stamps.read_events(events, reader, time, event_time, time_format, by, units)
            y = _labels_of_events(plan, listed, horizon)
        X = plan.table(dict(progress.track(plan.columns(), plan.width, description="Windows")))
    table, about = _as_table(X, y, read)
    _write(out, table)
    facts = [*_account(read, tables, table, about), ("Table", str(out))]
    show_facts(facts, console(stderr=as_json))
    if as_json:
        print_data(
            {"table": str(out), "rows": len(table), "columns": list(table)} | about._asdict()
        )


def _check_options(
    events: Path | None, horizon: Text, label: Text, event_time: Text, tag: Text, value: Text
) -> None:
    if events is not None and label is not None:
        raise ValueError("--events and --label would both give the labels. Leave one out.")
    if events is None and (horizon or event_time):
        raise ValueError("--horizon and --event-time need --events, the list of failures.")
    if (tag is None) != (value is None):
        raise ValueError("A long table needs both --tag and --value. Pass the other.")


def _check_out(out: Path, inputs: list[Path | None]) -> None:
    check_outputs({"--out": out}, *inputs)
    if out.suffix.lower() in PARQUET:
        import_extra("pyarrow", "parquet", out)
    elif not out.name.lower().endswith((".csv", ".csv.gz")):
        raise ValueError(f"--out must end in .csv, .csv.gz or .parquet, unlike {out.name}.")
    within = any(path and path.resolve() in out.resolve().parents[:2] for path in inputs)
    if within and out.exists() and not _is_prepared(out):
        raise ValueError(f"--out would overwrite {out}, which lies among the logs. Rename it.")


def _is_prepared(path: Path) -> bool:
    try:
        return Prepared.of(Reader().read(path, [MARKER])) is not None
    except ValueError:
        return False


def _span(text: str) -> float | str:
    """Return a number if the text is one, for times that are numbers."""
    number = parse(text)
    return text if number is None else number


def _labels_of_events(plan: Windowing, events: pd.DataFrame, horizon: Text) -> pd.Series:
    if horizon is None and END not in events:
        raise ValueError("--events needs --horizon, to say how far ahead the alarm should see.")
    reach = 0 if horizon is None else None if horizon.lower() == "none" else _span(horizon)
    time = (TIME, END) if END in events else TIME
    y = logs.label(plan.table({}), events, horizon=reach, time=time)
    if not y.any():
        rows, times = plan.index.get_level_values(-1), events[TIME]
        raise ValueError(
            f"No row has an event ahead: the rows run from {rows.min()} to {rows.max()}, and the "
            f"events from {times.min()} to {times.max()}. Check the times, and that --horizon is "
            "no shorter than --every."
        )
    return y


def _labels_in_logs(read: LogFiles, plan: Windowing, every: Any, window: Any) -> pd.Series:
    """Give each row the latest label in its window."""
    log = log_files.joined(read.labels).astype({_LABEL: "category"})
    by, at = plan.timing.by, plan.index
    found = logs.windows({_LABEL: log}, every=every, window=window, time=TIME, by=by, at=at)
    return found[f"{_LABEL}.last"][found[f"{_LABEL}.count"] > 0]


def _as_table(
    X: pd.DataFrame, y: pd.Series | None, read: LogFiles
) -> tuple[pd.DataFrame, Prepared]:
    """Return the table to write, and what it says of itself."""
    worded = X.select_dtypes("category")
    if prose := [name for name in worded if worded[name].nunique() > MAX_CATEGORIES]:
        read.notes.append(f"{listing(prose)} was left out: it has over {MAX_CATEGORIES} states.")
    sensors = {name.replace(".", "_") for name in read.states}
    states = tuple(n for n in worded if n not in prose and n.partition(".")[0] in sensors)
    by = (read.roles.by or "unit") if read.has_units else None
    label = None if y is None else read.roles.label or _LABEL
    names = [name for name in (by, "time", label, MARKER) if name is not None]
    if len({name.casefold() for name in names}) < len(names):
        raise ValueError(f"The table would have the columns {listing(names)}. Rename one of them.")
    table, task = X.drop(columns=prose), None
    if y is not None:
        task = "regression" if y.dtype == float else None
        table = table.loc[y.index].assign(**{str(label): y.astype(int) if y.dtype == bool else y})
    gaps = [timing.gap for timing in map(Timing.of, (X, y)) if timing]
    about = Prepared("time", gaps[0], gaps[-1], by, label, task, states)
    table = table.reset_index(names=names[: X.index.nlevels])
    return table.assign(**{MARKER: about.cell}), about


def _write(out: Path, table: pd.DataFrame) -> None:
    if out.suffix.lower() in PARQUET:
        content = table.to_parquet(index=False)
    else:
        content = csv_bytes(as_csv(table))
    write_output(out, gzip.compress(content, 6) if out.suffix.lower() == ".gz" else content)


def _account(
    read: LogFiles, tables: dict[str, pd.DataFrame], table: pd.DataFrame, about: Prepared
) -> Iterator[tuple[str, str]]:
    rows = count(sum(map(len, tables.values())), "row")
    yield "Read", f"{count(len(read.files), 'file')}: {rows} of {count(len(tables), 'sensor')}"
    yield from (("Note", note) for note in read.notes)
    yield "Sensors", listing(tables, 30)
    if about.by is not None:
        units = table[about.by].unique()
        yield "Units", f"{len(units):,}: {listing(units)}"
    times = table[about.time]
    yield "Rows", f"{len(table):,}, from {times.min()} to {times.max()}"
    if about.label is not None and (y := table[about.label]).dtype.kind == "i":
        yield "Label", f"{y.sum():,} rows positive ({y.mean():.1%})"
