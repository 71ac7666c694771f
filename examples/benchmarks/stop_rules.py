"""The regret of each stop rule on simulated worlds.

Usage: python examples/benchmarks/stop_rules.py [--replicates 5] [--jobs 2]
"""

import argparse

import harness
import pandas as pd

from sensoradd import Simulation, rules, simulate, worlds

WORLDS = [name for name in worlds.__all__ if name.islower() and name != "from_table"]
SIZES = [100, 300, 1000, 5000]
RULES = {
    "`default()`": rules.default(),
    "`eager()`": rules.eager(),
    "`cautious()`": rules.cautious(),
    "`Budget(sensors=18)`": rules.Budget(sensors=18),
    "`Plateau(window=8, min_gain=0.03)`": rules.Plateau(window=8, min_gain=0.03),
    "`Cusum()`": rules.Cusum(),
    "`Plateau(window=3, min_gain=0)`": rules.Plateau(window=3, min_gain=0),
    "`LeastMark()`": rules.LeastMark(),
    "`Plateau(window=1, min_gain=0.005)`": rules.Plateau(window=1, min_gain=0.005),
}
CELLS = {
    "Regret": "{regret:z.3f} ± {regret_se:.3f}",
    "90th percentile": "{regret_p90:z.3f}",
    "Acquired": "{acquired:.1f}",
    "Kept": "{kept:.1f}",
}


def on_worlds(args: argparse.Namespace) -> pd.DataFrame:
    cases = [(name, rows) for name in WORLDS for rows in SIZES]
    return pd.concat(
        simulate(
            {f"{name} {rows}": getattr(worlds, name)(rows)},
            RULES,
            replicates=args.replicates,
            n_jobs=args.jobs,
            seed=seed,
        ).runs.assign(kind=f"`{name}`")
        for seed, (name, rows) in enumerate(cases, args.seed)
    )


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--replicates", type=int, default=5, help="of each world and size")
    parser.add_argument("--seed", type=int, default=80_000, help="of the simulated worlds")
    parser.add_argument("--jobs", type=int, default=1)
    runs = harness.quietly(on_worlds, parser.parse_args())
    harness.show("Regret", harness.formatted("Rule", Simulation(runs).summary(pooled=True), CELLS))
    ours = runs[runs["rule"] == "`default()`"].groupby("kind")
    table = pd.concat({kind: Simulation(own).summary(pooled=True) for kind, own in ours})
    harness.show("The default's regret", harness.formatted("World", table.droplevel("rule"), CELLS))


if __name__ == "__main__":
    main()
