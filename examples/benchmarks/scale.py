"""Time and peak memory as rows and sensors grow, each case in a fresh process. Simulated data.

Usage: python examples/benchmarks/scale.py [--rows 10000 100000] [--sensors 50] [--fusions Stack]
       python examples/benchmarks/scale.py --rows 1000000 --sensors 50 --fusions Joint --every
"""

import argparse
import itertools
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
from threadpoolctl import threadpool_limits
from timing import peak_gigabytes

from sensoradd import Controller, Sensor, fusion, rules

COLUMNS = 4


def offer(y: np.ndarray, sensors: int) -> Iterator[Sensor]:
    """Yield sensors of falling quality, each read only when it is bought."""
    rng = np.random.default_rng(1)
    shared = 1.8 * y[:, None] + rng.normal(size=(len(y), 1))

    def read(load: float) -> np.ndarray:
        # Several classes differ in a way of its own in each column.
        signal = shared if y.dtype == bool else rng.normal(0, 2, (y.max() + 1, COLUMNS))[y]
        return load * signal + rng.normal(size=(len(y), COLUMNS))

    return (Sensor(f"s{i}", partial(read, 0.3 * 0.93**i)) for i in range(sensors))


def labels(rows: int, classes: int = 2) -> np.ndarray:
    rng = np.random.default_rng(0)
    return rng.random(rows) < 0.2 if classes == 2 else rng.integers(classes, size=rows)


def measure(name: str, rows: int, sensors: int, classes: int, every: bool) -> str:
    with threadpool_limits(1):
        warm = labels(500)  # Imports happen on first use, and are no part of the scaling.
        Controller(warm).run(offer(warm, 2)).model  # noqa: B018
        y, start = labels(rows, classes), time.process_time()
        task = "binary" if classes == 2 else "multiclass"
        parts = {"fusion": getattr(fusion, name)(), "rule": rules.Never() if every else None}
        controller = Controller(y, task=task, candidates=sensors, **parts)
        result = controller.run(offer(y, sensors))
        middle = time.process_time()
        assert result.estimate is not None
        end = time.process_time()
    times = f"{middle - start:.1f} s | {end - middle:.1f} s | {peak_gigabytes():.2f} GB"
    return f"| `{name}` | {rows:,} | {sensors} | {len(result.acquired)} | {times} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--sensors", type=int, nargs="+", default=[50, 500])
    parser.add_argument("--fusions", nargs="+", default=["Joint", "Stack"])
    parser.add_argument("--classes", type=int, default=2)
    parser.add_argument("--every", action="store_true", help="Acquire every sensor on offer.")
    args = parser.parse_args()
    print("| Fusion | Rows | On offer | Acquired | To `result()` | `estimate` | Peak memory |")
    print("| --- " * 7 + "|")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name, sensors, rows in itertools.product(args.fusions, args.sensors, args.rows):
            case = name, rows, sensors, args.classes, args.every
            print(pool.submit(measure, *case).result(), flush=True)


if __name__ == "__main__":
    main()
