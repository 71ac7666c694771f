"""Bias and coverage of `result.estimate` against the score on fresh rows, and the verdicts.

It prints each part by case, and then a summary. The part "later" needs DATA. All others are
simulated.

Usage: python examples/benchmarks/estimate.py [DATA] [--parts serial groups] [--runs 100]
"""

from functools import partial
from pathlib import Path

import harness
import numpy as np
import pandas as pd
import suite
from joblib import Parallel, delayed
from scipy.signal import lfilter

from sensoradd import SensorSelector, worlds

WORLDS = [
    worlds.screening,
    worlds.noisy_order,
    worlds.copies,
    worlds.slow_gain,
    worlds.dominant,
    worlds.duplicates_first,
    worlds.late_gem,
    worlds.noise,
]
TASKS = {"binary": "two classes", "multiclass": "four classes", "regression": "a quantity"}
TEST_ROWS = 20_000


def case_of(X: np.ndarray, y: np.ndarray, rows: int, task: str, groups=None) -> suite.Case:
    """Return the first `rows` for the controller, and the rest for the test."""
    X, y = pd.DataFrame(X).add_prefix("s"), pd.Series(y)
    own, others = (None, None) if groups is None else (groups[:rows], groups[rows:])
    return suite.Case(X[:rows], y[:rows], own, X[rows:], y[rows:], list(X), task, others)


def world(seed: int, rows: int, **settings) -> suite.Case:
    """The eight worlds in turn."""
    draw = WORLDS[seed % len(WORLDS)](rows, raw=True, test_rows=TEST_ROWS, **settings).draw(seed)
    return suite.Case(draw.X, draw.y, None, draw.X_test, draw.y_test, list(draw.columns))


def targets(seed: int, task: str, strength: float | None = None) -> suite.Case:
    """Four classes or a quantity on 300 rows. Of 8 sensors 4 matter, from weakly to strongly."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300 + TEST_ROWS, 8))
    effects = np.array([X[:, 0], np.abs(X[:, 1]) - 0.8, X[:, 2] * X[:, 0] / 2, X[:, 4] / 2]).T
    effects *= [0.5, 1, 2, 4][seed % 4] if strength is None else strength
    if task == "regression":
        return case_of(X, effects.sum(axis=1) + rng.standard_t(5, len(X)), 300, task)
    return case_of(X, (effects + rng.gumbel(size=(len(X), 4))).argmax(axis=1), 300, task)


def rare_classes(seed: int) -> suite.Case:
    """Classes of 85, 5, 5 and 5% in 1,200 rows. Each rare one shifts one sensor by 0.8."""
    rng = np.random.default_rng(seed)
    y = rng.choice(4, 1200 + TEST_ROWS, p=[0.85, 0.05, 0.05, 0.05])
    return case_of(rng.normal(0.8 * (y[:, None] == [1, 2, 3])), y, 1200, "multiclass")


def wide_noise(seed: int) -> suite.Case:
    X = np.random.default_rng(seed).normal(size=(100 + TEST_ROWS, 50))
    return case_of(X, np.arange(len(X)) % 2 == 1, 100, "binary")


def machines(seed: int, task: str, count: int, shift: float, given: bool = True) -> suite.Case:
    """Machines of 30 rows, which differ by 0.7. Each has one label, which shifts four sensors."""
    rng = np.random.default_rng(seed)
    machine = np.arange(30 * count + TEST_ROWS) // 30
    kinds = np.concatenate([rng.permutation(count), np.arange(machine[-1] + 1 - count)])[machine]
    if task == "regression":
        y = rng.normal(size=machine[-1] + 1)[machine] + rng.normal(0, 0.3, len(machine))
        effects = np.outer(y, [0.4, 0.3, 0.2, 0])
    else:
        y = kinds % (2 if task == "binary" else 4)
        effects = np.outer(y, [0.8, 0.6, 0.4, 0]) if task == "binary" else np.eye(4)[y]
    X = rng.normal(shift * effects + rng.normal(0, 0.7, (machine[-1] + 1, 4))[machine])
    return case_of(X, y, 30 * count, task, machine if given else None)


def autoregressive(rng: np.random.Generator, memory: float, columns: int) -> np.ndarray:
    """Series of variance 1 with this autocorrelation; with 1, random walks."""
    shocks = rng.normal(size=(500 + 1000 + TEST_ROWS, columns))
    return lfilter([np.sqrt(1 - memory**2) or 1], [1, -memory], shocks, axis=0)[500:]


def serial(
    seed: int, task: str, labels: float, readings: float, shift: float, cut: float = 0.5
) -> suite.Case:
    """1,000 rows in order of time. The label follows a hidden series, and shifts two sensors."""
    rng = np.random.default_rng(seed)
    cuts = [cut] if task == "binary" else [-0.7, 0, 0.7]
    while True:  # A study without every class would not have begun.
        hidden = autoregressive(rng, labels, 1)[:, 0]
        y = hidden if task == "regression" else np.digitize(hidden, cuts)
        if np.bincount(np.digitize(hidden[:1000], cuts), minlength=len(cuts) + 1).min() >= 10:
            break
    X = autoregressive(rng, readings, 5)
    X[:, :2] += shift * ((y - y.mean()) / y.std())[:, None]
    return case_of(X, y, 1000, task)


def later(seed: int, folder: Path) -> suite.Case:
    """The public tables that are in order of time, in turn."""
    tables = [(name, task) for task, names in suite.IN_ORDER.items() for name in names]
    name, task = tables[seed % len(tables)]
    return suite.later_rows(suite.load(folder, name), seed, task)


def each_task(title: str, make, **settings) -> dict:
    return {f"{title}, {words}": partial(make, task=t, **settings) for t, words in TASKS.items()}


PARTS = {
    "independent": {
        "300 rows, two classes": partial(world, rows=300, sensors=10),
        "1,000 rows, two classes": partial(world, rows=1000, sensors=10),
        "300 rows, four classes": partial(targets, task="multiclass"),
        "1,200 rows, three rare classes": rare_classes,
        "300 rows, a quantity": partial(targets, task="regression"),
        "Noise, four classes": partial(targets, task="multiclass", strength=0),
        "Noise, a quantity": partial(targets, task="regression", strength=0),
        "Noise, order learned from 100 rows of 50 sensors": wide_noise,
    },
    "groups": {
        **each_task("16 machines", machines, count=16, shift=2.5),
        **each_task("40 machines, half the signal", machines, count=40, shift=1.25),
        **each_task("Noise, 16 machines", machines, count=16, shift=0),
        "Noise, 6 machines, two classes": partial(machines, task="binary", count=6, shift=0),
    },
    "serial": {
        **each_task("Short memory", serial, labels=0.8, readings=0.8, shift=0.7),
        "Long memory, two classes": partial(
            serial, task="binary", labels=0.98, readings=0.95, shift=0.7
        ),
        "60 machines, not declared, two classes": partial(
            machines, task="binary", count=60, shift=1.25, given=False
        ),
        **each_task("Noise, short memory", serial, labels=0.9, readings=0.9, shift=0),
        **each_task("Noise, random walks", serial, labels=0.98, readings=1, shift=0),
        "Noise, random walks, a few rare events": partial(
            serial, task="binary", labels=0.98, readings=1, shift=0, cut=1.8
        ),
    },
}


def trial(make, seed: int) -> dict:
    """Compare one estimate with the test score, whose own error is added to the interval's."""
    case = make(seed)
    result = SensorSelector().fit(case.X, case.y).result_ if make is wide_noise else case.run()
    short = any(warning.code == "short_record" for warning in result.warnings)
    found = {"verdict": result.verdict, "short": short}
    if (estimate := result.estimate) is None or case.y_test.nunique() < 2:
        return found
    test = result.evaluate(case.X_test, case.y_test, groups=case.groups_test)
    error = estimate.value - test["value"]
    near, far = (estimate.low, test["high"]) if error > 0 else (estimate.high, test["low"])
    reach = np.hypot(near - estimate.value, far - test["value"])
    return found | {
        "flattery": result.score - test["value"],
        "error": error,
        "inside": float(estimate.low <= test["value"] <= estimate.high),
        "covered": float(abs(error) <= reach),
        "width": estimate.high - estimate.low,
    }


def summarise(title: str, runs: pd.DataFrame) -> dict:
    kept = runs["verdict"] == "keep"
    return {
        "Case": title,
        "Runs": len(runs),
        "Bias of `score`": f"{runs['flattery'].mean():+z.3f}",
        "Bias of `estimate`": f"{runs['error'].mean():+z.3f} ± {runs['error'].sem():.3f}",
        "Inside": f"{runs['inside'].mean():.0%}",
        "Coverage": f"{runs['covered'].mean():.0%}",
        "Width": f"{runs['width'].median():.2f}",
        "`keep`": f"{kept.mean():.0%}",
        "`no_signal`": f"{(runs['verdict'] == 'do_not_buy').mean():.0%}",
        "`keep`, 0.3 too high": (kept & (runs["error"] > 0.3)).sum(),
    }


def pooled(title: str, runs: pd.DataFrame) -> dict:
    """Return one row for several cases, with the least coverage among them."""
    return {
        "Cases": title,
        "Runs": len(runs),
        "Bias of `score`": f"{runs['flattery'].mean():+z.3f}",
        "Bias of `estimate`": f"{runs['error'].mean():+z.3f}",
        "Inside": f"{runs['inside'].mean():.0%}",
        "Worst case": f"{runs.groupby('case')['inside'].mean().min():.0%}",
        "`keep`": f"{(runs['verdict'] == 'keep').mean():.0%}",
    }


def family(part: str, case: str) -> str:
    if part not in PARTS:
        return case
    return f"{part.capitalize()}, {'noise' if case.startswith('Noise') else 'signal'}"


def main() -> None:
    parser = harness.parser(__doc__, [*PARTS, "later"], data=True)
    parser.add_argument("--runs", type=int, default=40, help="of each case")
    parser.add_argument("--first-seed", type=int, default=harness.FIRST_SEED)
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.runs)

    def run(make) -> pd.DataFrame:
        jobs = (delayed(harness.quietly)(trial, make, seed) for seed in seeds)
        return pd.DataFrame(Parallel(args.jobs)(jobs))

    every = []
    for part in args.parts:
        if part in PARTS:
            cases = {title: run(make) for title, make in PARTS[part].items()}
        elif args.folder:
            runs = run(partial(later, folder=args.folder))
            titles = runs["short"].map({False: "Long records", True: "With `short_record`"})
            cases = dict(list(runs.groupby(titles)))
        else:
            continue
        harness.show(f"The estimate: {part}", [summarise(*case) for case in cases.items()])
        every += [runs.assign(case=case, family=family(part, case)) for case, runs in cases.items()]
    if not every:
        parser.error('The part "later" needs DATA.')
    families = pd.concat(every).groupby("family", sort=False)
    harness.show("Summary", [pooled(title, runs) for title, runs in families])


if __name__ == "__main__":
    main()
