"""Time and peak memory of `logs.windows`, beside plain pandas for the same statistics.

The logs are simulated: one reading about every 10 seconds, of each sensor on each unit. Each case
runs in a fresh process.

Usage: python examples/benchmarks/log_windows.py [--readings 1000000 10000000]
"""

import argparse
import itertools
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
from timing import peak_gigabytes, timed

from sensoradd import logs

SENSORS, UNITS, WINDOW = 4, 20, "1h"
STATS = {"all six": None, "the mean": ["mean"]}


def simulate(readings: int) -> dict[str, pd.DataFrame]:
    """Return logs in order of arrival, so that the units' rows are mixed."""
    rng, size = np.random.default_rng(0), readings // SENSORS

    def log() -> pd.DataFrame:
        seconds = np.cumsum(rng.exponential(10 / UNITS, size))
        time = pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s")
        columns = {"unit": rng.integers(UNITS, size=size), "x": rng.normal(size=size)}
        return pd.DataFrame({"time": time, **columns})

    return {f"s{i}": log() for i in range(SENSORS)}


def by_pandas(log: pd.DataFrame, rows: pd.MultiIndex, stats: list[str] | None) -> pd.DataFrame:
    """Put an empty reading at each row's time, roll over each unit's log, and keep those rows."""
    marks = rows.to_frame(index=False).assign(row=True)
    log = pd.concat([log.assign(row=False), marks]).sort_values("time", kind="stable")
    parts = []
    for _, own in log.set_index("time").groupby("unit"):
        x, wanted = own["x"], own["row"].to_numpy()
        rolling = x.rolling(WINDOW)
        found = {name: getattr(rolling, name)() for name in stats or ["mean", "std", "min", "max"]}
        if stats is None:
            t = x * 0 + (x.index - x.index[0]).total_seconds()
            found["last"] = x.ffill().where(found["mean"].notna())
            found["slope"] = rolling.cov(t) / t.rolling(WINDOW).var()
        parts.append(
            pd.DataFrame({name: values.to_numpy()[wanted] for name, values in found.items()})
        )
    return pd.concat(parts)


def measure(readings: int, every: str, stats: str) -> str:
    given, options = simulate(readings), {"every": every, "window": WINDOW, "stats": STATS[stats]}
    ours, X = timed(lambda: logs.windows(given, by="unit", **options), 2)
    memory = peak_gigabytes()
    theirs, parts = timed(
        lambda: [by_pandas(log, X.index, STATS[stats]) for log in given.values()], 2
    )
    np.testing.assert_allclose(X, np.hstack(parts), rtol=1e-4, atol=1e-6)
    figures = f"{ours:.1f} s | {theirs:.1f} s | {ours / theirs:.2f} | {memory:.1f} GB"
    return f"| {readings:,} | {len(X):,} | {stats} | {figures} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--readings", type=int, nargs="+", default=[1_000_000, 10_000_000])
    args = parser.parse_args()
    print("| Readings | Rows | Statistics | Ours | pandas | Ratio | Our peak memory |")
    print("|---" * 7 + "|")
    for every, stats, readings in itertools.product(["10min", "10s"], STATS, args.readings):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print(pool.submit(measure, readings, every, stats).result(), flush=True)


if __name__ == "__main__":
    main()
