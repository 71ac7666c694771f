"""Test PEM, accuracy or R², sensors acquired and sensors kept on each suite, beside the peers.

Usage: python examples/benchmarks/real.py DATA_FOLDER [--suites real few] [--seeds 10] [--jobs 2]
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import pandas as pd
import suite
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import cross_val_score
from threadpoolctl import threadpool_limits

from sensoradd import SensorSelector, SensorWarning, baselines, fusion, measures, selection

CLASSES = [
    "wall_moves",
    "hydraulic_states",
    "room_count",
    "tennessee_faults",
    "daily_sports",
    "thyroid",
]
NUMBERS = ["gas_turbine", "appliances", "turbofan"]
SUITES = {
    "real": (suite.shuffled, suite.TABLES),
    "learned": (suite.shuffled, suite.TABLES),
    "groups": (suite.unseen_groups, ["hydraulic", "ozone", "daily_sports", "turbofan"]),
    "few": (suite.few_rows, ["screening", "slow_gain", "copies", "duplicates_first"]),
    "wide": (suite.shuffled, ["uji_wifi"]),
    "later": (suite.held_out, suite.TABLES),
    "classes": (partial(suite.shuffled, task="multiclass"), CLASSES),
    "numbers": (partial(suite.shuffled, task="regression"), NUMBERS),
    "classes_2000": (partial(suite.shuffled, task="multiclass", most=2000), CLASSES),
    "numbers_2000": (partial(suite.shuffled, task="regression", most=2000), NUMBERS),
    "latitude": (partial(suite.shuffled, task="regression"), ["uji_latitude"]),
}
ESTIMATED = ["real", "groups"]


def on_test(case: suite.Case, model, X: pd.DataFrame) -> float:
    """Return the test PEM, accuracy or R², by the task."""
    if case.task == "binary":
        return measures.pem(case.y_test, model.predict_proba(X)[:, 1])
    return (r2_score if case.task == "regression" else accuracy_score)(
        case.y_test, model.predict(X)
    )


def ours(case: suite.Case, learn_order: bool, estimate: bool = False, **options) -> dict:
    if learn_order:
        result = SensorSelector(**options).fit(case.X, case.y).result_
    else:
        result = case.run(**options)
    score = on_test(case, result.model, case.X_test)
    figures = {"score": score, "acquired": len(result.acquired), "kept": len(result.sensors)}
    if estimate and (found := result.estimate):
        figures |= {
            "bias": found.value - score,
            "missed": max(found.low - score, score - found.high, 0),
        }
    return figures


def boosted(case: suite.Case, keep: int | None = None) -> dict:
    """LightGBM on every sensor, or refitted and cross-validated on the `keep` with most gain."""
    kind = LGBMRegressor if case.task == "regression" else LGBMClassifier
    model = kind(importance_type="gain", n_jobs=1, verbose=-1).fit(case.X, case.y)
    sensors, columns = case.sensors(), list(case.X)
    if keep is not None:
        gains = pd.Series(model.feature_importances_, columns)
        sensors.sort(key=lambda sensor: -gains[list(sensor.data)].sum())
        columns = [column for sensor in sensors[:keep] for column in sensor.data]
        cross_val_score(
            model, case.X[columns], case.y, scoring="roc_auc" if case.task == "binary" else None
        )
        model.fit(case.X[columns], case.y)
    score = on_test(case, model, case.X_test[columns])
    return {"score": score, "acquired": len(sensors), "kept": keep or len(sensors)}


def paper(case: suite.Case) -> dict:
    data = case.X, case.y, case.X_test, case.y_test
    table = baselines.compare(*data, groups=case.groups, methods=["selective"])
    return table.loc["selective", ["pem", "acquired", "kept"]].rename({"pem": "score"}).to_dict()


def measure(folder: Path, title: str, name: str, seed: int, wanted: list[str] | None) -> list[dict]:
    warnings.simplefilter("ignore", SensorWarning)
    split, _ = SUITES[title]
    case = split(name if title == "few" else suite.load(folder, name), seed)
    run, rows = partial(ours, case, title == "learned"), []
    methods = {
        "The defaults": partial(run, estimate=title in ESTIMATED),
        "Unpruned": partial(run, selection=selection.KeepAll()),
        "`Stack`": partial(run, fusion=fusion.Stack()),
        "All": partial(boosted, case),
        "Top": lambda: boosted(case, rows[0]["kept"]),
        "Paper": partial(paper, case),
    }
    if case.task != "binary":
        del methods["Paper"]
    for method, call in methods.items():
        if rows and wanted and method not in wanted:
            continue
        with threadpool_limits(1):
            start = time.process_time()
            rows.append(call() | {"seconds": time.process_time() - start})
        rows[-1] |= {"method": method, "table": name, "seed": seed}
    return rows


def show(runs: pd.DataFrame) -> None:
    by_table = runs.groupby(["method", "table"], sort=False).mean()
    names = list(runs["table"].unique())
    print(f"| Method | {' | '.join(names)} | Mean | Acquired | Kept | Seconds |")
    print("|---" * (len(names) + 5) + "|")
    for method in runs["method"].unique():
        tables = by_table.loc[method]
        scores = " | ".join(f"{value:.3f}" for value in [*tables["score"], tables["score"].mean()])
        effort = " | ".join(f"{tables[c].mean():.1f}" for c in ("acquired", "kept", "seconds"))
        print(f"| {method} | {scores} | {effort} |")
    by_seed = runs.groupby(["seed", "method"])["score"].mean().unstack()
    leads = by_seed.rsub(by_seed.pop("The defaults"), axis=0)
    print(
        "\nOur lead:", ", ".join(f"{m} {d.mean():+.3f} ± {d.sem():.3f}" for m, d in leads.items())
    )
    if "bias" in runs:
        bias, missed = runs["bias"].dropna(), runs["missed"].dropna()
        print(
            f"Estimate: bias {bias.mean():+.3f} ± {bias.sem():.3f}, coverage "
            f"{(missed == 0).mean():.0%}, or {(missed < 0.005).mean():.0%} to within 0.005"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--suites", nargs="+", default=list(SUITES), choices=SUITES)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=4000, help="lower ones were tuned on")
    parser.add_argument("--peers", nargs="+", help="such as All Top; by default all")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    for title in args.suites:
        cases = [(args.folder, title, name, seed) for name in SUITES[title][1] for seed in seeds]
        rows = Parallel(args.jobs)(delayed(measure)(*case, args.peers) for case in cases)
        print(f"\n{title}, {args.seeds} seeds\n")
        show(pd.DataFrame([row for case in rows for row in case]))


if __name__ == "__main__":
    main()
