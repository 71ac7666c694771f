"""`sensoradd simulate`: compare stop rules before paying for sensors."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer

from sensoradd import rules
from sensoradd._utils import check_count, printable
from sensoradd.cli import _options
from sensoradd.cli._options import FUSIONS, RULES, Number, Texts, choice, option
from sensoradd.cli._output import console, print_data, show_facts
from sensoradd.cli._tables import ColumnRoles, Reader, Roles, read_study
from sensoradd.protocols import Rule
from sensoradd.simulation import simulate as run_simulation
from sensoradd.simulation import worlds
from sensoradd.simulation._monte_carlo import SEARCHES

_WORLDS = [name for name in worlds.__all__ if name.islower() and name != "from_table"]


def simulate(
    *,
    world: Annotated[Texts, option("NAME", f"{', '.join(_WORLDS)} or all. Repeatable.")] = None,
    rule: Annotated[Texts, option("NAME", f"{', '.join(RULES)} or a count. Repeatable.")] = None,
    search: Annotated[Texts, option("NAME", f"{', '.join(SEARCHES)}. Repeatable.")] = None,
    rows: Annotated[list[int] | None, option("N", "Labelled rows. Repeatable.")] = None,
    sensors: Annotated[int | None, option("N", "Sensors on offer; 52 or 40 by default.")] = None,
    share: Annotated[Number, option("P", "The share of positives; 0.2 by default.")] = None,
    correlation: Annotated[Number, option("R", "The part of noise that sensors share.")] = None,
    order_noise: Annotated[Number, option("SD", "Noise in the prior order.")] = None,
    raw: Annotated[bool | None, typer.Option("--raw", help="Raw readings, not scores.")] = None,
    table: Annotated[Path | None, option("FILE", "Replay this labelled table instead.")] = None,
    roles: ColumnRoles,
    reader: Reader,
    fusion: _options.Fusion = "joint",
    replicates: Annotated[int, option("N", "Draws of each world.")] = 50,
    jobs: _options.Jobs = 1,
    seed: Annotated[int, option("N", "Seeds the draws.")] = 0,
    as_json: _options.JsonFlag = False,
) -> None:
    """Compare stop rules on simulated worlds, or on your own table.

    Regret is the test PEM given up against the best plain mean of the first sensors, known only
    in hindsight. Unless you name others, the world is screening with 300 rows, and the rules are
    default, eager and cautious.

    \b
    Example:
      sensoradd simulate --world slow-gain --rows 300 --rows 1000 --rule default --rule 16
    """
    named_rules = dict(map(_rule, rule or ["default", "eager", "cautious"]))
    searches = [choice("--search", name, SEARCHES) for name in search or ["order"]]
    fuser = FUSIONS[choice("--fusion", fusion, FUSIONS)]()
    given: Any = {"sensors": sensors, "share": share, "correlation": correlation, "raw": raw}
    settings = {k: v for k, v in (given | {"order_noise": order_noise}).items() if v is not None}
    if table is None:
        if any(vars(roles).values()) or reader != Reader(reader.encoding):
            raise ValueError("--label, --group and the other options of a file need --table.")
        names = [choice("--world", name, [*_WORLDS, "all"]) for name in world or ["screening"]]
        makers = {n: getattr(worlds, n) for n in (_WORLDS if "all" in names else names)}
        rows, omitted = rows or [300], {}
    elif roles.label is None:
        raise ValueError("--table needs --label, to say which column holds the labels.")
    elif world or settings:
        extra = "world" if world else next(iter(settings)).replace("_", "-")
        raise ValueError(f"--{extra} describes a simulated world. Leave it out with --table.")
    else:
        study = read_study(table, Roles(**vars(roles)), reader)
        show_facts(study.account, console(stderr=True))
        frame = pd.concat([sensor.data for sensor in study.offer.sensors], axis=1)
        columns = {sensor.name: list(sensor.data) for sensor in study.offer.sensors}
        settings = {"groups": study.groups, "task": study.offer.labels.task.name}
        omitted = study.omitted
        makers = {table.name: partial(worlds.from_table, frame, study.y, columns)}
    named_worlds = {
        name if size is None else f"{name}, {size} rows": make(rows=size, **settings)
        for name, make in makers.items()
        for size in rows or (None,)
    }
    about: dict[str, Any] = {"replicates": replicates, "seed": seed}
    progress = console(stderr=True).is_terminal
    summary = run_simulation(
        named_worlds,
        named_rules,
        search=searches,
        n_jobs=jobs,
        fusion=fuser,
        progress=progress,
        **about,
    ).summary()
    if as_json:
        records = json.loads(summary.reset_index().to_json(orient="records"))
        print_data(about | {"summary": records} | omitted)
    else:
        _show(summary, f"{replicates:,} {'splits' if table else 'simulated replicates'}")


def _rule(name: str) -> tuple[str, Rule]:
    if name.isdecimal():
        check_count("--rule, as a count of sensors,", int(name))
        return f"first {int(name)}", rules.Budget(sensors=int(name))
    name = choice("--rule", name, RULES)
    return name, RULES[name]


def _show(summary: pd.DataFrame, basis: str) -> None:
    out = console(stderr=False)
    titles = ("regret", "error", "90th", "test PEM", "acquired", "kept", "cells", "early")
    for world, table in summary.groupby("world", sort=False):
        out.print(f"{printable(world)}: {basis}", style="bold")
        out.print(f"  {'rule':<20}" + "".join(f"{title:>9}" for title in titles))
        for row in table.itertuples():
            scores = (row.regret, row.regret_se, row.regret_p90, row.pem)
            figures = "".join(f"{score:z9.3f}" for score in scores)
            counts = f"{row.acquired:9.1f}{row.kept:9.1f}{row.cells:9.0%}{row.early:9.0%}"
            out.print(f"{'*' if row.efficient else ' '} {row.Index[1]:<20}{figures}{counts}")
        out.print()
    out.print("* No other rule beats it on both regret and cost.")
