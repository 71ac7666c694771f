"""The tables of docs/stop-rules.md.

Usage: python examples/benchmarks/stop_rules.py DATA_FOLDER [--parts worlds early stack joint]
"""

import argparse
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import suite
from threadpoolctl import threadpool_limits

from sensoradd import Simulation, fusion, rules, selection, simulate, worlds

WORLDS = [name for name in worlds.__all__ if name.islower() and name != "from_table"]
SIZES = [100, 300, 1000, 5000]
PRESETS = {"default": rules.default(), "eager": rules.eager(), "cautious": rules.cautious()}
RIVALS = {
    "always 18 sensors": rules.Budget(sensors=18),
    "plain window of 8": rules.Plateau(window=8, min_gain=0.03),
    "CUSUM": rules.Cusum(),
    "patience 3": rules.Plateau(window=3, min_gain=0),
    "least mark": rules.LeastMark(),
    "first small gain": rules.Plateau(window=1, min_gain=0.005),
}
COUNTS = {"Acquired": "{acquired:.1f}", "Kept": "{kept:.1f}"}
REGRET = {"Regret": "{regret:z.3f} ± {regret_se:.3f}", "90th percentile": "{regret_p90:z.3f}"}


def show(title: str, table: pd.DataFrame, cells: dict[str, str]) -> None:
    print(f"\n| {title} | {' | '.join(cells)} |\n|{'---|' * (len(cells) + 1)}")
    for name, row in table.iterrows():
        print(f"| {name} | {' | '.join(cell.format(**row) for cell in cells.values())} |")


def on_worlds(args: argparse.Namespace) -> None:
    cells = [(name, rows) for name in WORLDS for rows in SIZES]
    runs = pd.concat(
        simulate(
            {f"{name} {rows}": getattr(worlds, name)(rows)},
            PRESETS | RIVALS,
            replicates=args.replicates,
            n_jobs=args.jobs,
            seed=seed,
        ).runs.assign(kind=name, rows=rows)
        for seed, (name, rows) in enumerate(cells, args.seed)
    )
    paired = {"Regret less the default's": "{regret_diff:+z.3f} ± {regret_diff_se:.3f}"}
    show("Rule", Simulation(runs).summary(pooled=True), REGRET | paired | COUNTS)
    ours = runs[runs["rule"] == "default"]
    for title, key in (("World", "kind"), ("Rows", "rows")):
        parts = {k: Simulation(part).summary(pooled=True) for k, part in ours.groupby(key)}
        show(title, pd.concat(parts).droplevel("rule"), REGRET | COUNTS)


def early_stops(args: argparse.Namespace) -> None:
    """Only the stop matters here, so the test rows are few and nothing is pruned."""
    shown = PRESETS | {name: RIVALS[name] for name in ("plain window of 8", "patience 3")}
    columns = {}
    for rows, share in zip(SIZES, (5, 25, 5, 1), strict=True):
        replicates = share * args.replicates
        columns[f"{rows:,} rows, {replicates} runs"] = simulate(
            {"slow gain": worlds.slow_gain(rows, test_rows=20)},
            {name: rule | rules.Budget(sensors=20) for name, rule in shown.items()},
            replicates=replicates,
            n_jobs=args.jobs,
            seed=args.seed,
            selection=selection.KeepAll(),
        ).summary(pooled=True)["early"]
    show("Early stops", pd.DataFrame(columns), {name: f"{{{name}:.1%}}" for name in columns})


@dataclass
class SuiteTable(worlds.World):
    """A real table whose replicates are the suite's splits."""

    table: pd.DataFrame
    draws: dict[int, worlds.Draw] = field(default_factory=dict)

    def draw(self, seed: int = 0, replicate: int = 0) -> worlds.Draw:
        if replicate not in self.draws:
            case = suite.shuffled(self.table, replicate)
            columns = {sensor.name: list(sensor.data) for sensor in case.sensors()}
            parts = case.X, case.y == 1, case.X_test, case.y_test == 1
            self.draws[replicate] = worlds.Draw(*parts, columns, [1.0] * len(columns))
        return self.draws[replicate]


def on_tables(args: argparse.Namespace, fuser, presets) -> None:
    tables = {name: SuiteTable(suite.load(args.folder, name)) for name in suite.TABLES}
    options = {"replicates": args.seeds, "n_jobs": args.jobs, "fusion": fuser}
    runs = simulate(tables, presets, **options).runs
    spend = runs.loc[runs["rule"] == "default", "acquired"].mean()
    # A mix of the two nearest counts has exactly the default's mean spend.
    offers = [len(table.draw().columns) for table in tables.values()]
    counts = np.arange(1, max(offers) + 1)
    count = np.interp(spend, np.minimum.outer(counts, offers).mean(axis=1), counts)
    nearest = {str(i): rules.Budget(sensors=int(count) + i) for i in (0, 1)}
    both = simulate(tables, nearest, **options).runs
    fewer, more = (both[both["rule"] == name].reset_index() for name in nearest)
    figures = ["regret", "pem", "acquired", "kept", "cost"]
    fewer[figures] += count % 1 * (more[figures] - fewer[figures])
    runs = pd.concat([runs, fewer.assign(rule="a fixed count, same spend")])
    cells = {"Test PEM": "{pem:.3f}"}
    cells["Regret less the default's"] = "{regret_diff:+z.4f} ± {regret_diff_se:.4f}"
    show(
        f"Rule, with `{type(fuser).__name__}`",
        Simulation(runs).summary(pooled=True),
        cells | COUNTS,
    )


PARTS = {
    "worlds": on_worlds,
    "early": early_stops,
    "stack": lambda args: on_tables(args, fusion.Stack(), PRESETS),
    "joint": lambda args: on_tables(args, fusion.Joint(), {"default": rules.default()}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=PARTS)
    parser.add_argument("--replicates", type=int, default=20, help="of each world and size")
    parser.add_argument("--seeds", type=int, default=10, help="splits of each real table")
    parser.add_argument("--seed", type=int, default=70_000, help="of the simulated worlds")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    with threadpool_limits(1):
        for part in args.parts:
            PARTS[part](args)


if __name__ == "__main__":
    main()
