"""The study of Rokach, Maimon and Arbel (2006), rerun with entropy trees on simulated data.

Their data is private. Here, as there, 250 applicants fly 52 missions and a fifth succeed. Marks
come from five evaluation folds of 50 rows. Tests have 2,000 rows, since 50 would be mostly noise.

Usage: python examples/selective_voting.py [--experiments 12] [--plot curve.png] [--quick]
"""

import argparse
import warnings
from pathlib import Path

import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from sensoradd import Controller, SensorWarning, baselines, fusion, worlds

TREE = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=20)
MEASURES = ["pem", "average_qrecall", "average_hit_rate"]
SEARCHES = ["selective", "gasen", "gasen_b", "gasen_pem"]
RIVALS = ["best_single", "majority", "mean", "weighted", "bayes", "combiner", "merged", "greedy"]
RIVALS += ["combiner_before", "combiner_after", "arbiter", "cvm", "mmm", "mmc", "lvfd"]
METHODS = {key: key for key in [*SEARCHES, *RIVALS, "ds", "dv", "dvs", "local", "controller"]} | {
    "selective, least mark 0.18": baselines.Selective(least_mark=0.18),
    "selective, weighted": baselines.Selective(weighted=True),
    "weighted by Qrecall": fusion.Weighted("average_qrecall"),
    "weighted by hit rate": fusion.Weighted("average_hit_rate"),
    "weighted by confidence": fusion.Weighted("confidence"),
    "weighted, negatives kept": fusion.Weighted(keep_negative=True),
}


def experiment(draw: worlds.Draw) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the test curve of the k best-marked models, and the table of methods."""
    split = draw.X, draw.y, draw.X_test, draw.y_test
    sizes = {k: baselines.Selective(size=k) for k in range(1, len(draw.columns) + 1)}
    table = baselines.compare(*split, model=TREE, methods=sizes | METHODS)
    alone = (Controller(draw.y, model=TREE, fusion=fusion.Mean()).step(s) for s in draw.sensors)
    marks = sorted((step.pem for step in alone), reverse=True)
    curve = table.loc[list(sizes), MEASURES].assign(mark=marks).rename_axis("k")
    with_ramp = baselines.compare(*split, methods=["selective", "weighted", "mean", "controller"])
    return curve, pd.concat([table.loc[list(METHODS)], with_ramp.rename("{}, with Ramp".format)])


def show(title: str, table: pd.DataFrame) -> None:
    """Print a table as Markdown."""
    rows = [[table.index.name or "", *table.columns], ["---"] * (1 + table.shape[1])]
    rows += [[name, *(f"{x:g}" for x in row.round(3))] for name, row in table.iterrows()]
    print(f"\n{title}\n", *(f"| {' | '.join(map(str, row))} |" for row in rows), sep="\n")


def report(curves: pd.DataFrame, methods: pd.DataFrame) -> None:
    """Print the paper's four tables. The first index level of each is the experiment."""
    curve, by_method = curves.groupby("k").mean(), methods.groupby("method", sort=False)
    shown = [k for k in curve.index if k in (1, len(curve)) or k % 4 == 0]
    show("The k best-marked models averaged, and the mark of the last", curve.loc[shown])

    pems = methods["pem"].unstack()
    stderr = pems.sub(pems["selective"], axis=0).sem()
    table = by_method[[*MEASURES, "acquired", "kept"]].mean().assign(stderr=stderr)
    show("The methods, with the error of each one's lead over selective voting", table)

    runs = [run.droplevel(0) for _, run in curves[MEASURES].groupby(level=0)]
    correlation = sum(run.corr() for run in runs) / len(runs)
    peaks = pd.DataFrame([run.idxmax() for run in runs])
    table = correlation.assign(median_peak=peaks.median(), peak_of_mean=curve.idxmax())
    show("The three measures: correlation along a curve, and the k of the peak", table)

    table = pems[SEARCHES].head(4).T.add_prefix("experiment ").assign(mean=pems.mean())
    table = table.assign(kept=by_method["kept"].mean(), seconds=by_method["seconds"].mean())
    show("Selective voting and GASEN: PEM, sensors kept and CPU time", table)


def plot(curves: pd.DataFrame, path: Path) -> None:
    """Draw the mean curve."""
    axes = curves.groupby("k").mean().plot(xlabel="Models averaged, best mark first", grid=True)
    axes.set_title("Selective voting on simulated screening data")
    axes.figure.savefig(path)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experiments", type=int, default=12)
    parser.add_argument("--plot", type=Path, help="save the curve; needs matplotlib")
    parser.add_argument("--quick", action="store_true", help="one experiment with three sensors")
    args = parser.parse_args(arguments)
    if args.experiments < 1:
        parser.error("--experiments must be at least 1")
    warnings.simplefilter("ignore", SensorWarning)
    world = worlds.screening(250, raw=True, test_rows=2000, sensors=3 if args.quick else 52)
    numbers = range(1, 2 if args.quick else args.experiments + 1)
    results = [experiment(world.draw(replicate=number)) for number in numbers]
    curves, methods = (pd.concat(parts, keys=numbers) for parts in zip(*results, strict=True))
    report(curves, methods)
    if args.plot:
        plot(curves, args.plot)


if __name__ == "__main__":
    main()
