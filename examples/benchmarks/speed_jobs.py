"""The time of the default job with its estimate, for each task, beside Top.

Usage: python examples/benchmarks/speed_jobs.py DATA_FOLDER [--suites real classes numbers]
"""

import argparse
import warnings
from pathlib import Path

import real
import suite
from streams import show
from threadpoolctl import threadpool_limits
from timing import timed

from sensoradd import SensorWarning

TASKS = {"real": "Binary labels", "classes": "Several classes", "numbers": "A quantity"}
SEED = 4000


def seconds(case: suite.Case) -> tuple[float, float]:
    """Return our time and Top's, which keeps as many sensors as we do."""
    ours, found = timed(lambda: real.ours(case, learn_order=False, estimate=True), repeats=1)
    return ours, timed(lambda: real.boosted(case, found["kept"]), repeats=1)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--suites", nargs="+", default=list(TASKS), choices=TASKS)
    args = parser.parse_args()
    warnings.simplefilter("ignore", SensorWarning)
    table = []
    for title in args.suites:
        split, names = real.SUITES[title]
        with threadpool_limits(1):
            times = [seconds(split(suite.load(args.folder, name), SEED)) for name in names]
        ours, top = (sum(own) / len(times) for own in zip(*times, strict=True))
        ratios = [a / b for a, b in times]
        table.append(
            {"Task": TASKS[title], "Ours": f"{ours:.1f} s", "Top": f"{top:.1f} s"}
            | {"Ours over Top": f"{ours / top:.1f}"}
            | {"By table": f"{min(ratios):.1f} to {max(ratios):.1f}"}
        )
    show("Mean CPU time for a table", table)


if __name__ == "__main__":
    main()
