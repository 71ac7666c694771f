"""The published methods beside the controller, on the suites "real" and "later" of real.py.

Usage: python examples/benchmarks/compare.py DATA [--seeds 3] [--methods controller arbiter]
"""

import argparse

import harness
import pandas as pd
import suite

from sensoradd.baselines import compare

SPLITS = {"Shuffled": suite.shuffled, "Later": suite.held_out}
METHODS = ["controller", "merged", "dvs", "gasen_pem", "greedy"]
METHODS += ["selective", "weighted", "mean", "best_single"]
"""The five that do best on shuffled rows, and the plainest votes."""


def measure(args: argparse.Namespace, split: str) -> pd.DataFrame:
    runs = {}
    for name in args.tables:
        table = suite.load(args.folder, name)
        for seed in range(harness.FIRST_SEED, harness.FIRST_SEED + args.seeds):
            case = SPLITS[split](table, seed)
            data = case.X, case.y, case.X_test, case.y_test
            runs[name, seed] = compare(
                *data, order=case.order, groups=case.groups, seed=seed, methods=args.methods
            )
    return pd.concat(runs, names=["table", "seed"])


def main() -> None:
    parser = harness.parser(__doc__, data=True)
    parser.add_argument("--tables", nargs="+", default=suite.TABLES)
    parser.add_argument("--methods", nargs="+", default=METHODS, help="keys of baselines.compare")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    means = {}
    for split in SPLITS:
        runs = harness.quietly(measure, args, split)
        pems = runs["pem"].groupby(["method", "table"]).mean().unstack().rename("`{}`".format)
        cells = {f"`{name}`": f"{{{name}:z.3f}}" for name in args.tables}
        harness.show(f"Test PEM: {split}", harness.formatted("Method", pems, cells))
        means[split] = pems.mean(axis=1)
    table = pd.DataFrame(means).sort_values("Shuffled", ascending=False)
    cells = {split: f"{{{split}:z.3f}}" for split in SPLITS}
    harness.show(f"Summary, {args.seeds} seeds", harness.formatted("Method", table, cells))


if __name__ == "__main__":
    main()
