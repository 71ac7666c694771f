"""Test PEM, accuracy or R², sensors acquired and sensors kept on each suite, beside the peers.

It prints each suite by table, and then a summary. Without DATA it runs on the tables that ship with
scikit-learn and river.

Usage: python examples/benchmarks/real.py [DATA] [--suites real few] [--seeds 10] [--jobs 2]
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import harness
import pandas as pd
import suite
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import cross_val_score

from sensoradd import SensorSelector, baselines, measures


class Suite(NamedTuple):
    """A way to split a table, the tables to split, and the default number of seeds."""

    split: Callable[..., suite.Case]
    tables: list[str]
    seeds: int = 3


CLASSES = [
    "wall_moves",
    "hydraulic_states",
    "room_count",
    "tennessee_faults",
    "daily_sports",
    "thyroid",
]
as_classes = partial(suite.shuffled, task="multiclass")
as_numbers = partial(suite.shuffled, task="regression")


def in_order(task: str) -> Suite:
    return Suite(partial(suite.later_rows, task=task), suite.IN_ORDER[task], 2)


BUNDLED = {
    "bundled_binary": Suite(suite.shuffled, ["breast_cancer", "digit_eight", "phishing", "yeast"]),
    "bundled_classes": Suite(as_classes, ["wine", "digits", "segments"]),
    "bundled_numbers": Suite(as_numbers, ["diabetes", "approval"]),
}
SUITES = {
    "real": Suite(suite.shuffled, suite.TABLES, 10),
    "learned": Suite(suite.shuffled, suite.TABLES),
    "groups": Suite(suite.unseen_groups, ["hydraulic", "ozone", "daily_sports", "turbofan"], 10),
    "few": Suite(suite.few_rows, ["screening", "slow_gain", "copies", "duplicates_first"], 8),
    "classes": Suite(as_classes, CLASSES),
    "numbers": Suite(as_numbers, ["gas_turbine", "appliances", "turbofan"]),
    "wide": Suite(suite.shuffled, ["uji_wifi"], 2),
    "latitude": Suite(as_numbers, ["uji_latitude"], 2),
    "later": Suite(suite.held_out, suite.TABLES),
    "in_order": in_order("binary"),
    "in_order_classes": in_order("multiclass"),
    "in_order_numbers": in_order("regression"),
} | BUNDLED
ESTIMATED = ["real", "groups"]
"""The suites in which the estimate is computed, and checked against the test score."""


def on_test(case: suite.Case, model, X: pd.DataFrame) -> float:
    """Return the test PEM, accuracy or R², by the task."""
    if case.task == "binary":
        return measures.pem(case.y_test, model.predict_proba(X)[:, 1])
    return (r2_score if case.task == "regression" else accuracy_score)(
        case.y_test, model.predict(X)
    )


def ours(case: suite.Case, learn_order: bool, estimate: bool = False) -> dict:
    result = SensorSelector().fit(case.X, case.y).result_ if learn_order else case.run()
    score = on_test(case, result.model, case.X_test)
    figures = {"score": score, "acquired": len(result.acquired), "kept": len(result.sensors)}
    if estimate and (found := result.estimate):
        figures |= {"bias": found.value - score, "inside": float(found.low <= score <= found.high)}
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


def measure(folder: Path | None, title: str, name: str, seed: int) -> list[dict]:
    case = SUITES[title].split(name if title == "few" else suite.load(folder, name), seed)
    if case.y_test.nunique() < 2:  # The last rows of a table may all be of one class.
        return []
    rows = []
    methods = {
        "Ours": partial(ours, case, title == "learned", title in ESTIMATED),
        "All": partial(boosted, case),
        "Top": lambda: boosted(case, rows[0]["kept"]),
    }
    if case.task == "binary":
        methods["Paper"] = partial(paper, case)
    for method, call in methods.items():
        start = time.process_time()
        rows.append(call() | {"seconds": time.process_time() - start})
        rows[-1] |= {"method": method, "table": name, "seed": seed}
    return rows


def lead(runs: pd.DataFrame, peer: str) -> str:
    """Return our lead over a peer. Its error is over seeds, with the tables fixed."""
    by_seed = runs.groupby(["method", "seed"])["score"].mean()
    leads = by_seed["Ours"] - by_seed[peer]
    return f"{leads.mean():+z.3f}" + (f" ± {leads.sem():.3f}" if len(leads) > 1 else "")


def show_scores(title: str, runs: pd.DataFrame) -> None:
    """Print a row for each method, and a column for each table."""
    rows = []
    for method, own in runs.groupby("method", sort=False):
        scores = own.groupby("table", sort=False)["score"].mean().add_prefix("`").add_suffix("`")
        if len(scores) > 1:
            scores["Mean"] = scores.mean()
        rows.append(
            {"Method": method}
            | scores.map("{:.3f}".format).to_dict()
            | {"Our lead": lead(runs, method) if rows else "-"}
            | {c.capitalize(): f"{own[c].mean():.1f}" for c in ("acquired", "kept", "seconds")}
        )
    harness.show(title, rows)


def summary(title: str, runs: pd.DataFrame) -> dict:
    """Return a suite's row. Its worst table is where we do worst against the best peer."""
    scores = runs.pivot_table("score", "table", "method")
    margins = scores["Ours"] - scores.drop(columns="Ours").max(axis=1)
    means = scores.mean().map("{:z.3f}".format)
    counts = runs.groupby("method")[["acquired", "kept"]].mean().map("{:.1f}".format)
    return (
        {"Suite": f"`{title}`"}
        | {method: means.get(method, "-") for method in ("Ours", "All", "Top", "Paper")}
        | {
            "Lead over Top": lead(runs, "Top"),
            "Sensors": counts.at["All", "acquired"],
            "Acquired": counts.at["Ours", "acquired"],
            "Kept": counts.at["Ours", "kept"],
            "Worst table": f"{margins.min():+z.3f} `{margins.idxmin()}`",
        }
    )


def estimates(title: str, runs: pd.DataFrame) -> dict:
    bias = runs["bias"].dropna()
    return {
        "Suite": f"`{title}`",
        "Runs": len(bias),
        "Bias of `estimate`": f"{bias.mean():+z.3f} ± {bias.sem():.3f}",
        "Inside": f"{runs['inside'].mean():.0%}",
    }


def main(arguments: list[str] | None = None) -> None:
    parser = harness.parser(__doc__, data=True)
    parser.add_argument("--suites", nargs="+", choices=SUITES)
    parser.add_argument("--seeds", type=int, help="by default, each suite's own number")
    parser.add_argument("--first-seed", type=int, default=harness.FIRST_SEED)
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args(arguments)
    found = {}
    for title in args.suites or (SUITES if args.folder else BUNDLED):
        seeds = range(args.first_seed, args.first_seed + (args.seeds or SUITES[title].seeds))
        cases = [(title, name, seed) for name in SUITES[title].tables for seed in seeds]
        jobs = (delayed(harness.quietly)(measure, args.folder, *case) for case in cases)
        found[title] = pd.DataFrame([row for case in Parallel(args.jobs)(jobs) for row in case])
        show_scores(f"Suite {title}, {len(seeds)} seeds", found[title])
    harness.show("Summary", [summary(title, runs) for title, runs in found.items()])
    if checked := [estimates(title, found[title]) for title in ESTIMATED if title in found]:
        harness.show("The estimate against the test score", checked)


if __name__ == "__main__":
    main()
