"""Test PEM, sensors acquired and sensors kept on the real tables.

Usage: python examples/benchmarks/real.py DATA_FOLDER [--methods stack mean_all] [--seeds 10]
"""

import argparse
import time
import warnings
from pathlib import Path

import pandas as pd
import suite
from threadpoolctl import threadpool_limits
from timing import peak_gigabytes

from sensoradd import SensorWarning, fusion, measures, rules, selection


def ours(**options):
    def method(case: suite.Case):
        result = case.run(**options)
        scores = result.model.predict_proba(case.X_test)[:, 1]
        return scores, len(result.acquired), len(result.sensors)

    return method


def boosted_trees(case: suite.Case):
    from sklearn.ensemble import HistGradientBoostingClassifier

    trees = HistGradientBoostingClassifier(random_state=0).fit(case.X, case.y)
    return trees.predict_proba(case.X_test)[:, 1], len(case.order), len(case.order)


def forward_selection(case: suite.Case):
    """mlxtend's forward selection of whole sensors: Gaussian Bayes, up to 12, three folds."""
    from mlxtend.feature_selection import SequentialFeatureSelector
    from sklearn.naive_bayes import GaussianNB

    X, X_test = (table.fillna(case.X.median()).to_numpy() for table in (case.X, case.X_test))
    groups = [[case.X.columns.get_loc(c) for c in sensor.data] for sensor in case.sensors()]
    search = SequentialFeatureSelector(
        GaussianNB(), (1, min(12, len(groups))), scoring="roc_auc", cv=3, feature_groups=groups
    ).fit(X, case.y)
    chosen = list(search.k_feature_idx_)
    scores = GaussianNB().fit(X[:, chosen], case.y).predict_proba(X_test[:, chosen])[:, 1]
    return scores, len(groups), sum(group[0] in chosen for group in groups)


METHODS = {
    "default": ours(),
    "stack": ours(fusion=fusion.Stack()),
    "mean_all": ours(fusion=fusion.Mean(), rule=rules.Never(), selection=selection.KeepAll()),
    "boosted_trees": boosted_trees,
    "forward_selection": forward_selection,
}
TITLES = {
    "default": "The defaults (`Joint`)",
    "stack": "`Stack`",
    "mean_all": "`Mean` of all sensors",
    "boosted_trees": "Boosted trees, all sensors",
    "forward_selection": "mlxtend forward selection",
}
SPLITS = {"shuffled": suite.shuffled, "held_out": suite.held_out}


def measure(folder: Path, tables: list[str], split: str, methods: list[str], seeds: int):
    for name in tables:
        table = suite.load(folder, name)
        for seed in range(seeds):
            case = SPLITS[split](table, seed)
            for method in methods:
                start = time.process_time()
                scores, acquired, kept = METHODS[method](case)
                seconds = time.process_time() - start
                yield method, name, measures.pem(case.y_test, scores), acquired, kept, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", default=suite.TABLES)
    parser.add_argument("--splits", nargs="+", default=list(SPLITS), choices=SPLITS)
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=METHODS)
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    warnings.simplefilter("ignore", SensorWarning)
    for split in args.splits:
        with threadpool_limits(1):
            rows = list(measure(args.folder, args.tables, split, args.methods, args.seeds))
        runs = pd.DataFrame(rows, columns=["method", "table", "pem", "acquired", "kept", "seconds"])
        by_table = runs.groupby(["method", "table"], sort=False).mean()
        print(f"\n{split}, {args.seeds} seeds\n")
        print(f"| Method | {' | '.join(args.tables)} | Mean PEM | Acquired | Kept | Seconds |")
        print("|---" * (len(args.tables) + 5) + "|")
        for method in args.methods:
            tables = by_table.loc[method]
            pem, acquired, kept, seconds = tables.mean()
            pems = " | ".join(f"{value:.3f}" for value in [*tables["pem"], pem])
            print(f"| {TITLES[method]} | {pems} | {acquired:.1f} | {kept:.1f} | {seconds:.1f} |")
    print(f"\nPeak memory: {peak_gigabytes():.2f} GB")


if __name__ == "__main__":
    main()
