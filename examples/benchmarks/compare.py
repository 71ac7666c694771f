"""The published methods beside the controller, on the real tables.

Usage: python examples/benchmarks/compare.py DATA_FOLDER [--seeds 3]
"""

import argparse
from pathlib import Path

import pandas as pd
import suite
from threadpoolctl import threadpool_limits

from sensoradd.baselines import compare

SPLITS = {"shuffled": suite.shuffled, "held_out": suite.held_out}


def measure(folder: Path, tables: list[str], split: str, seeds: int) -> pd.DataFrame:
    runs = {}
    for name in tables:
        table = suite.load(folder, name)
        for seed in range(seeds):
            case = SPLITS[split](table, seed)
            data = case.X, case.y, case.X_test, case.y_test
            runs[name, seed] = compare(*data, order=case.order, groups=case.groups, seed=seed)
    return pd.concat(runs, names=["table", "seed"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", default=suite.TABLES)
    parser.add_argument("--splits", nargs="+", default=list(SPLITS), choices=SPLITS)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    for split in args.splits:
        with threadpool_limits(1):
            runs = measure(args.folder, args.tables, split, args.seeds)
        pems = runs["pem"].groupby(["method", "table"], sort=False).mean().unstack(sort=False)
        means = runs.groupby("method").mean().sort_values("pem", ascending=False)
        header = ["Method", *args.tables, "Mean PEM", "Acquired", "Kept", "Seconds"]
        print(f"\n{split}, {args.seeds} seeds\n\n| {' | '.join(header)} |")
        print("|---" * len(header) + "|")
        for method, row in means.iterrows():
            cells = [f"{pem:.3f}" for pem in [*pems.loc[method, args.tables], row["pem"]]]
            cells += [f"{row['acquired']:.1f}", f"{row['kept']:.1f}", f"{row['seconds']:.2f}"]
            print(f"| `{method}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
