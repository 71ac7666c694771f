"""Simulated studies whose sensors are measured on some rows.

Usage: python examples/benchmarks/study.py [--seeds 10]
"""

import argparse

import harness
import numpy as np
import pandas as pd

from sensoradd import Controller, Sensor, measures

ROWS, TEST_ROWS = 1200, 5000


def draw(
    rng: np.random.Generator, shifts: list[float], rows: int
) -> tuple[pd.DataFrame, pd.Series]:
    """Return sensors whose positives are shifted by so many deviations, and the labels."""
    y = pd.Series(rng.random(rows) < 0.4)
    noise = rng.normal(size=(rows, len(shifts)))
    return pd.DataFrame(noise + np.outer(y, shifts)).add_prefix("s"), y


def dear_assay(rng: np.random.Generator) -> tuple:
    X, y = draw(rng, [1.0, 0.6, 3.0, 0.3, 0.0], ROWS + TEST_ROWS)
    return X, y, {"s2": rng.random(ROWS) < 0.3}


def copies(rng: np.random.Generator) -> tuple:
    X, y = draw(rng, [2.0], ROWS + TEST_ROWS)
    X = pd.concat([X["s0"].rename(f"s{i}") for i in range(6)], axis=1)
    return X, y, {name: np.arange(ROWS) < 200 * (i + 1) for i, name in enumerate(X)}


def fitted_in_turn(rng: np.random.Generator) -> tuple:
    X, y = draw(rng, [0.8, 0.6, 0.4, 0.2, 2.0], ROWS + TEST_ROWS)
    return X, y, {name: np.arange(ROWS) >= 200 * i for i, name in enumerate(X)}


WORLDS = {
    "The best of five is run on a random 30%": dear_assay,
    "Six exact copies, each on 200 more rows": copies,
    "Five are fitted in turn, the best last": fitted_in_turn,
}


def study(X: pd.DataFrame, y: pd.Series, measured: dict):
    sensors = [Sensor(n, X[n][:ROWS][measured.get(n, slice(None))]) for n in X]
    return Controller(y[:ROWS]).run(sensors)


def worlds(args: argparse.Namespace) -> None:
    runs = []
    for name, world in WORLDS.items():
        for seed in range(harness.FIRST_SEED, harness.FIRST_SEED + args.seeds):
            X, y, measured = world(np.random.default_rng(seed))
            partial, whole = study(X, y, measured), study(X, y, {})
            test, ideal = (
                measures.pem(y[ROWS:], result.model.predict_proba(X[ROWS:])[:, 1])
                for result in (partial, whole)
            )
            figures = {"kept": len(partial.sensors), "rows": partial.rows, "test": test}
            figures |= {"estimate": partial.estimate.value, "ideal": ideal}
            runs.append(figures | {"world": name, "keep": partial.verdict == "keep"})
    cells = {"Kept": "{kept:.1f}", "Rows": "{rows:,.0f}", "Estimate": "{estimate:.3f}"}
    cells |= {
        "Test PEM": "{test:.3f}",
        "If measured in full": "{ideal:.3f}",
        "`keep`": "{keep:.0%}",
    }
    table = pd.DataFrame(runs).groupby("world", sort=False).mean()
    harness.show("Sensors measured on some of 1,200 rows", harness.formatted("World", table, cells))


if __name__ == "__main__":
    options = harness.parser(__doc__)
    options.add_argument("--seeds", type=int, default=10)
    harness.quietly(worlds, options.parse_args())
