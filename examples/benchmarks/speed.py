"""Our CPU time on one thread, beside a peer's that is measured in the same run.

The parts are the default job with its estimate, and work on a stream. Without DATA the first uses
the tables that ship with scikit-learn and river.

Usage: python examples/benchmarks/speed.py [DATA] [--parts jobs live] [--suites real numbers]
"""

import argparse
from pathlib import Path

import harness
import real
import speed_live
import suite
from timing import timed

PUBLIC = ["real", "classes", "numbers", "groups", "learned"]


def seconds(case: suite.Case, learn_order: bool) -> tuple[float, float]:
    """Return our time and Top's, which keeps as many sensors as we do."""
    ours, found = timed(lambda: real.ours(case, learn_order, estimate=True), repeats=1)
    return ours, timed(lambda: real.boosted(case, found["kept"]), repeats=1)[0]


def one_task(folder: Path | None, title: str) -> dict[str, str]:
    """Return the mean times over the tables of a suite, and its best and worst ratios."""
    split, names, _ = real.SUITES[title]
    cases = [split(suite.load(folder, name), harness.FIRST_SEED) for name in names]
    times = [seconds(case, title == "learned") for case in cases]
    ours, top = (sum(own) / len(times) for own in zip(*times, strict=True))
    ratios = [(a / b, name) for (a, b), name in zip(times, names, strict=True)]
    return {
        "Suite": f"`{title}`",
        "Our time": f"{ours:.2f} s",
        "Top's time": f"{top:.2f} s",
        "Ours over Top": f"{ours / top:.1f}",
        "Best table": "{:.1f} `{}`".format(*min(ratios)),
        "Worst table": "{:.1f} `{}`".format(*max(ratios)),
    }


def jobs(args: argparse.Namespace) -> None:
    titles = args.suites or (PUBLIC if args.folder else real.BUNDLED)
    seconds(suite.few_rows("copies", 0), False)  # Imports happen on first use, and are not timed.
    rows = [one_task(args.folder, title) for title in titles]
    harness.show("The default job with its estimate: mean CPU time for a table", rows)


PARTS = {"jobs": jobs, "live": lambda _: harness.show("Streams", list(speed_live.rows()))}


def main() -> None:
    parser = harness.parser(__doc__, PARTS, data=True)
    parser.add_argument("--suites", nargs="+", choices=real.SUITES, help="for jobs")
    harness.run_parts(PARTS, parser.parse_args())


if __name__ == "__main__":
    main()
