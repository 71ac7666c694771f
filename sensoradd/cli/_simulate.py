"""`sensoradd simulate`: compare stop rules before paying for sensors."""

from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer

from sensoradd import rules
from sensoradd._utils import check_count, printable
from sensoradd.cli import _options
from sensoradd.cli._options import FUSIONS, RULES, choice, option
from sensoradd.cli._output import console, show_facts
from sensoradd.cli._tables import Reader, Roles, read_study
from sensoradd.protocols import Rule
from sensoradd.simulation import simulate as run_simulation
from sensoradd.simulation import worlds

_WORLDS = [name for name in worlds.__all__ if name.islower() and name != "from_table"]


def simulate(
    world: Annotated[
        list[str] | None,
        option("NAME", f"{', '.join(_WORLDS)} or all; screening by default. Repeatable."),
    ] = None,
    rule: Annotated[
        list[str] | None,
        option("NAME", f"{', '.join(RULES)} or a count of sensors. Repeatable."),
    ] = None,
    rows: Annotated[
        list[int] | None, option("N", "Labelled rows; 300 by default. Repeatable.")
    ] = None,
    sensors: Annotated[int | None, option("N", "Sensors on offer; 52 or 40 by default.")] = None,
    share: Annotated[float | None, option("P", "The share of positives; 0.2 by default.")] = None,
    correlation: Annotated[
        float | None, option("R", "The part of their own noise that sensors share instead.")
    ] = None,
    order_noise: Annotated[float | None, option("SD", "Noise in the prior order.")] = None,
    raw: Annotated[
        bool, typer.Option("--raw", help="Raw readings, not ready-made scores.")
    ] = False,
    table: Annotated[
        Path | None, option("FILE", "Replay this labelled table, in place of a simulated world.")
    ] = None,
    label: Annotated[str | None, option("COLUMN", "The table's labels.")] = None,
    positive: _options.Positive = None,
    task: _options.Task = None,
    group: _options.Group = None,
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
    fusion: Annotated[str, option("NAME", f"One of {', '.join(FUSIONS)}.")] = "joint",
    replicates: Annotated[int, option("N", "Draws of each world.")] = 50,
    jobs: _options.Jobs = 1,
    seed: Annotated[int, option("N", "Seeds the draws.")] = 0,
    as_json: _options.JsonFlag = False,
) -> None:
    """Compare stop rules on simulated worlds, or on your own table.

    Regret is the test PEM given up against the best plain mean of the first sensors, known only
    in hindsight. The rules are default, eager and cautious unless you name others.

    \b
    Example:
      sensoradd simulate --world slow-gain --rows 300 --rows 1000 --rule default --rule 16
    """
    named_rules = dict(map(_rule, rule or ["default", "eager", "cautious"]))
    fuser = FUSIONS[choice("--fusion", fusion, FUSIONS)]()
    given = {"sensors": sensors, "share": share, "correlation": correlation, "raw": raw or None}
    settings = {k: v for k, v in (given | {"order_noise": order_noise}).items() if v is not None}
    reader = Reader(encoding, decimal, sheet, not no_header, missing, below_limit, dots)
    if table is None:
        of_a_file = [label, positive, task, group, ignore, use, categorical]
        if any(of_a_file) or reader != Reader(encoding):
            raise ValueError("--label, --group and the other options of a file need --table.")
        named_worlds = _simulated(world or ["screening"], rows or [300], settings)
    elif label is None:
        raise ValueError("--table needs --label, to say which column holds the labels.")
    elif world or settings:
        extra = "world" if world else next(iter(settings)).replace("_", "-")
        raise ValueError(f"--{extra} describes a simulated world. Leave it out with --table.")
    else:
        roles = Roles(
            label, positive, group, ignore, use, categorical, task=_options.task_named(task)
        )
        named_worlds = _replayed(table, roles, reader, rows or [])
    progress = console(stderr=True).is_terminal
    summary = run_simulation(
        named_worlds,
        named_rules,
        replicates=replicates,
        n_jobs=jobs,
        seed=seed,
        fusion=fuser,
        progress=progress,
    ).summary()
    if as_json:
        records = summary.reset_index().to_json(orient="records")
        typer.echo(f'{{"replicates": {replicates}, "seed": {seed}, "summary": {records}}}')
    else:
        _show(summary, f"{replicates:,} {'splits' if table else 'simulated replicates'}")


def _rule(name: str) -> tuple[str, Rule]:
    if name.isdecimal():
        check_count("--rule, as a count of sensors,", int(name))
        return f"first {int(name)}", rules.Budget(sensors=int(name))
    name = choice("--rule", name, RULES)
    return name, RULES[name]


def _simulated(
    names: list[str], sizes: list[int], settings: dict[str, Any]
) -> dict[str, worlds.World]:
    names = [choice("--world", name, [*_WORLDS, "all"]) for name in names]
    return {
        f"{name}, {rows} rows": getattr(worlds, name)(rows, **settings)
        for name in (_WORLDS if "all" in names else names)
        for rows in sizes
    }


def _replayed(
    path: Path, roles: Roles, reader: Reader, sizes: list[int]
) -> dict[str, worlds.World]:
    study = read_study(path, roles, reader)
    show_facts([fact for fact in study.account if fact[0] != "Order"], console(stderr=True))
    frame = pd.concat([sensor.data for sensor in study.sensors], axis=1)
    columns = {sensor.name: list(sensor.data) for sensor in study.sensors}
    named: dict[str, int | None] = {f"{path.name}, {rows} rows": rows for rows in sizes}
    return {
        name: worlds.from_table(
            frame, study.y, columns, groups=study.groups, task=study.labels.task.name, rows=rows
        )
        for name, rows in (named or {path.name: None}).items()
    }


def _show(summary: pd.DataFrame, basis: str) -> None:
    out = console(stderr=False)
    titles = ("regret", "error", "90th", "test PEM", "acquired", "kept", "early")
    for world, table in summary.groupby("world", sort=False):
        out.print(f"{printable(world)}: {basis}", style="bold")
        out.print(f"  {'rule':<16}" + "".join(f"{title:>9}" for title in titles))
        for row in table.itertuples():
            scores = (row.regret, row.regret_se, row.regret_p90, row.pem)
            figures = "".join(f"{score:z9.3f}" for score in scores)
            counts = f"{row.acquired:9.1f}{row.kept:9.1f}{row.early:9.0%}"
            out.print(f"{'*' if row.efficient else ' '} {row.Index[1]:<16}{figures}{counts}")
        out.print()
    out.print("* No other rule beats it on both regret and cost.")
