"""Joint beside Stack on the simulated worlds, where no sensors interact and Joint can only lose.

Usage: python examples/benchmarks/joint_on_worlds.py [--replicates 4] [--rows 100 300 1000]
"""

import argparse

import pandas as pd
from estimate import WORLDS
from threadpoolctl import threadpool_limits

from sensoradd import fusion, rules, simulate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=4)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 300, 1000])
    args = parser.parse_args()
    print("| Rows | Runs | PEM, `Stack` | PEM, `Joint` | Difference | Acquired | Kept |")
    print("|---|---|---|---|---|---|---|")
    tables = []
    for rows in args.rows:
        worlds = {world.__name__: world(rows, raw=True) for world in WORLDS}
        with threadpool_limits(1):
            runs = {
                kind.__name__: simulate(
                    worlds, {"default": rules.default()}, replicates=args.replicates, fusion=kind()
                ).runs
                for kind in (fusion.Stack, fusion.Joint)
            }
        tables.append(pd.concat(runs, axis=1))
        show(f"{rows:,}", tables[-1])
    show("All", pd.concat(tables))


def show(title: str, runs: pd.DataFrame) -> None:
    stack, joint = runs["Stack"], runs["Joint"]
    gap = joint["pem"] - stack["pem"]
    counts = " | ".join(
        f"{stack[c].mean():.1f}, {joint[c].mean():.1f}" for c in ("acquired", "kept")
    )
    pems = f"{stack['pem'].mean():.3f} | {joint['pem'].mean():.3f}"
    print(
        f"| {title} | {len(runs)} | {pems} | {gap.mean():+.3f} ± {gap.sem():.3f} | {counts} |",
        flush=True,
    )


if __name__ == "__main__":
    main()
