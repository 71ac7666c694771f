"""Alarms: thresholds set with confidence, and cascades.

Only the cascades need DATA.

Usage: python examples/benchmarks/alarm.py [DATA] [--parts promises] [--studies 60]
"""

import argparse
import itertools

import harness
import numpy as np
import pandas as pd
import suite
from scipy.signal import lfilter

from sensoradd import Controller, measures, selection, split_sensors

SHIFTS = np.array([1.2, 1.0, 0.8, 0.5, 0.3, 0, 0, 0])
DESIGNS = {
    "400 independent rows": {"units": 400, "size": 1},
    "100 groups of 6 rows": {"units": 100, "size": 6},
    "150 groups of 4 rows with one label": {"units": 150, "size": 4, "one_label": True},
    "400 rows of yes-or-no readings": {"units": 400, "size": 1, "coarse": True},
    "1,500 rows in order of time": {"units": 1500, "size": 1, "memory": 0.8},
}


def study(rng, units: int, size: int, one_label: bool = False, coarse: bool = False, memory=0.0):
    """Simulate 8 sensors of falling quality. Half of their noise is shared within a group.

    With a `memory`, that is the autocorrelation of the noise, and labels come in runs of five.
    """
    groups = np.repeat(np.arange(units), size)
    y = (rng.random(units)[groups] if one_label else rng.random(len(groups))) < 0.3
    noise = rng.normal(size=(units, len(SHIFTS)))[groups] + rng.normal(size=(len(y), len(SHIFTS)))
    if memory:
        y, noise = y[groups // 5], lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=0)
    X = pd.DataFrame(SHIFTS * y[:, None] + noise / np.sqrt(2)).add_prefix("s")
    return (X > 0.5) * 1.0 if coarse else X, y, groups if size > 1 else None


def promises(args: argparse.Namespace) -> None:
    columns = {
        "Met with `confidence`": "met",
        "Met without": "plain",
        "Refused": "refused",
        "Coverage": "covered",
    }
    table = []
    for title, design in DESIGNS.items():
        rows = []
        for seed in range(args.first_seed, args.first_seed + args.studies):
            rng = np.random.default_rng(seed)
            X, y, groups = study(rng, **design)
            result = Controller(y, groups=groups).run(split_sensors(X))
            X, y, _ = study(rng, **design | {"units": 10_000, "size": 1})
            p = result.model.predict_proba(X)[:, 1]
            rows += [promise(result, aim, y, p) for aim in ("sensitivity", "specificity")]
        by_aim = pd.DataFrame(rows).groupby("aim").mean().map("{:.0%}".format)
        shares = {header: " / ".join(by_aim[name]) for header, name in columns.items()}
        table.append({"Study": title} | shares)
    harness.show(
        f"A sensitivity / a specificity of 0.9, in {args.studies} studies of each kind", table
    )


def promise(result, aim: str, y: np.ndarray, p: np.ndarray) -> dict:
    def rates(point) -> dict[str, float]:
        alarm = p >= point.threshold
        shares = alarm[y].mean(), 1 - alarm[~y].mean(), y[alarm].mean()
        return dict(zip(("sensitivity", "specificity", "precision"), shares, strict=True))

    try:
        plain, sure = (result.operating_point(**{aim: 0.9}, confidence=c) for c in (None, 0.9))
    except ValueError:
        return {"aim": aim, "refused": 1}
    bounds = ((getattr(plain, name), true) for name, true in rates(plain).items())
    return {
        "aim": aim,
        "refused": 0,
        "met": float(rates(sure)[aim] >= 0.9),
        "plain": float(rates(plain)[aim] >= 0.9),
        "covered": np.mean([found.low <= true <= found.high for found, true in bounds]),
    }


def cascades(args: argparse.Namespace) -> None:
    """The rival may read as many sensors as the cascade's mean, rounded up or down by a coin."""
    rows = []
    for name, seed in itertools.product(suite.TABLES, range(args.seeds)):
        case = suite.shuffled(suite.load(args.folder, name), args.first_seed + seed)
        result = case.run()
        replay = result.cascade(0.01).replay(case.X_test)
        reads = replay["reads"].mean()
        fewer, more = (
            pem_on_test(case, case.run(selection=selection.Prune(max_sensors=int(size))))
            for size in (np.floor(reads), np.ceil(reads))
        )
        whole = pem_on_test(case, result)
        rows.append(
            {
                "Table": f"`{name}`",
                "Kept": len(result.sensors),
                "Read": reads,
                "Share read": reads / len(result.sensors),
                "PEM lost": whole - measures.pem(case.y_test, replay["probability"]),
                "A fixed set loses": whole - np.interp(reads % 1, [0, 1], [fewer, more]),
            }
        )
    table = pd.DataFrame(rows).groupby("Table", sort=False).mean()
    table.loc["Mean"] = table.mean()
    formats = zip(table, [".1f", ".1f", ".0%", "z.3f", "z.3f"], strict=True)
    cells = {name: f"{{{name}:{spec}}}" for name, spec in formats}
    harness.show(f"Cascades, {args.seeds} seeds", harness.formatted("Table", table, cells))


def pem_on_test(case: suite.Case, result) -> float:
    return measures.pem(case.y_test, result.model.predict_proba(case.X_test)[:, 1])


PARTS = {"promises": promises, "cascades": cascades}


def main() -> None:
    parser = harness.parser(__doc__, PARTS, data=True)
    parser.add_argument("--studies", type=int, default=10, help="for promises")
    parser.add_argument("--seeds", type=int, default=4, help="for cascades")
    parser.add_argument("--first-seed", type=int, default=harness.FIRST_SEED)
    harness.run_parts(PARTS, parser.parse_args())


if __name__ == "__main__":
    main()
