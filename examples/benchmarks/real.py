"""Test PEM, accuracy or R², sensors acquired and sensors kept on each suite, beside the peers.

Without DATA it runs on the tables that ship with scikit-learn and river.

Usage: python examples/benchmarks/real.py [DATA] [--suites real few] [--seeds 10] [--jobs 2]
"""

import time
from functools import partial
from pathlib import Path

import harness
import pandas as pd
import suite
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import cross_val_score

from sensoradd import SensorSelector, baselines, fusion, measures, selection

CLASSES = [
    "wall_moves",
    "hydraulic_states",
    "room_count",
    "tennessee_faults",
    "daily_sports",
    "thyroid",
]
NUMBERS = ["gas_turbine", "appliances", "turbofan"]
as_classes = partial(suite.shuffled, task="multiclass")
as_numbers = partial(suite.shuffled, task="regression")
BUNDLED = {
    "bundled_binary": (suite.shuffled, ["breast_cancer", "digit_eight", "phishing", "yeast"]),
    "bundled_classes": (as_classes, ["wine", "digits", "segments"]),
    "bundled_numbers": (as_numbers, ["diabetes", "approval"]),
}
SUITES = BUNDLED | {
    "real": (suite.shuffled, suite.TABLES),
    "learned": (suite.shuffled, suite.TABLES),
    "groups": (suite.unseen_groups, ["hydraulic", "ozone", "daily_sports", "turbofan"]),
    "few": (suite.few_rows, ["screening", "slow_gain", "copies", "duplicates_first"]),
    "wide": (suite.shuffled, ["uji_wifi"]),
    "later": (suite.held_out, suite.TABLES),
    "classes": (as_classes, CLASSES),
    "numbers": (as_numbers, NUMBERS),
    "latitude": (as_numbers, ["uji_latitude"]),
}
ESTIMATED = ["real", "groups"]
"""The suites in which the estimate is computed, and checked against the test score."""

VARIED = ["real", "groups", "few"]
"""The suites that also run two variants of the defaults."""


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
            "outside": max(found.low - score, score - found.high, 0),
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


def measure(
    folder: Path | None, title: str, name: str, seed: int, wanted: list[str] | None
) -> list[dict]:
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
    if title not in VARIED:
        del methods["Unpruned"], methods["`Stack`"]
    for method, call in methods.items():
        if rows and wanted and method not in wanted:
            continue
        start = time.process_time()
        rows.append(call() | {"seconds": time.process_time() - start})
        rows[-1] |= {"method": method, "table": name, "seed": seed}
    return rows


def show_scores(title: str, runs: pd.DataFrame) -> None:
    """Print a row for each method. The error of our lead is over seeds, with the tables fixed."""
    by_seed = runs.groupby(["method", "seed"])["score"].mean()
    rows = []
    for method, own in runs.groupby("method", sort=False):
        scores = own.groupby("table", sort=False)["score"].mean().add_prefix("`").add_suffix("`")
        if len(scores) > 1:
            scores["Mean"] = scores.mean()
        lead = by_seed["The defaults"] - by_seed[method]
        error = f" ± {lead.sem():.3f}" if len(lead) > 1 else ""
        rows.append(
            {"Method": method}
            | scores.map("{:.3f}".format).to_dict()
            | {"Our lead": f"{lead.mean():+z.3f}{error}" if rows else "-"}
            | {c.capitalize(): f"{own[c].mean():.1f}" for c in ("acquired", "kept", "seconds")}
        )
    harness.show(title, rows)


def show_estimate(runs: pd.DataFrame) -> None:
    bias, outside = runs["bias"].dropna(), runs["outside"].dropna()
    row = {
        "Runs": len(bias),
        "Bias of the estimate": f"{bias.mean():+z.3f} ± {bias.sem():.3f}",
        "Coverage": f"{(outside == 0).mean():.0%}",
        "Coverage to within 0.005": f"{(outside < 0.005).mean():.0%}",
    }
    harness.show("The estimate against the test score", [row])


def main(arguments: list[str] | None = None) -> None:
    parser = harness.parser(__doc__, data=True)
    parser.add_argument("--suites", nargs="+", choices=SUITES)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=harness.FIRST_SEED)
    parser.add_argument("--peers", nargs="+", help="such as All Top; by default all")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args(arguments)
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    public = [title for title in SUITES if title not in BUNDLED]
    for title in args.suites or (public if args.folder else BUNDLED):
        cases = [(args.folder, title, name, seed) for name in SUITES[title][1] for seed in seeds]
        jobs = (delayed(harness.quietly)(measure, *case, args.peers) for case in cases)
        runs = pd.DataFrame([row for case in Parallel(args.jobs)(jobs) for row in case])
        show_scores(f"Suite {title}, {args.seeds} seeds", runs)
        if title in ESTIMATED:
            show_estimate(runs)


if __name__ == "__main__":
    main()
