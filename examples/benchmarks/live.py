"""Live trials: their errors and length, and a replay of the time-ordered tables.

Only the replay needs DATA.

Usage: python examples/benchmarks/live.py [DATA] [--parts trials replay] [--replicates 100]
"""

import harness
import numpy as np
import pandas as pd
import suite
from harness import show
from river import linear_model, optim
from scipy import optimize, signal, special
from streams import RIVALS, Stream

from sensoradd import Controller, LiveController, fusion, measures, split_sensors

IN_USE, SHIFT = ["a", "b", "c"], 0.55
"""Three sensors, each a unit normal that moves by `SHIFT` on positives: PEM 0.50 together."""

TIME_ORDERED = ["hydraulic", "room_occupancy", "ozone", "wall_robot", "tennessee", "uji_wifi"]
PILOT = 300


def shift_for(gain: float) -> float:
    """Return the shift of a fourth sensor that adds `gain` to the best possible PEM."""

    def best_pem(shift):
        return special.erf(np.sqrt(3 * SHIFT**2 + shift**2) / 2)

    return optimize.brentq(lambda shift: best_pem(shift) - best_pem(0) - gain, 0, 5)


def wander(rng, shape: tuple[int, ...], memory: float) -> np.ndarray:
    """Return unit normal noise in which neighbouring rows correlate by `memory`."""
    noise = rng.normal(size=shape)
    noise[1:] *= np.sqrt(1 - memory**2)
    return signal.lfilter([1], [1, -memory], noise, axis=0)


def records(X: np.ndarray, y: np.ndarray, names: list[str]):
    pairs = zip(X.tolist(), y.tolist(), strict=True)
    return ((dict(zip(names, x, strict=True)), label) for x, label in pairs)


def one_trial(rng, gain=0.0, in_use=IN_USE, share=0.2, memory=0.0, every=1, **options):
    """Run one candidate's trial. `share` may be a pair of values that swap every 500 rows."""
    rows = 12_000 * every
    shares = np.resize(np.repeat(share, 500), rows)
    y = wander(rng, (rows,), memory) < special.ndtri(shares)
    shifts = [SHIFT] * len(in_use) + [shift_for(gain)]
    X = wander(rng, (rows, len(shifts)), memory) + y[:, None] * shifts
    names, trials = [*in_use, "new"], []
    sensors = {name: [name] for name in names}
    controller = LiveController(sensors, required=in_use, on_trial=trials.append, **options)
    for x, label in records(X[::every], y[::every], names):
        controller.learn_one(x, label)
        if trials:
            return trials[0].verdict, trials[0].end - controller.warmup
    return "inconclusive", len(y[::every])


def trials(args) -> None:
    quick = linear_model.LogisticRegression(optim.SGD(0.05), intercept_lr=0.05)
    shifting = (0.05, 0.35)
    cases = [  # With each one's share of the replicates.
        ("Gain 0.05", 1, {"gain": 0.05}),
        ("Gain 0.10", 0.2, {"gain": 0.10}),
        ("Gain 0.02", 0.2, {"gain": 0.02}),
        ("Gain 0.05, 5% positives", 0.2, {"gain": 0.05, "share": 0.05}),
        ("Useless", 1, {}),
        ("Useless, shifting share", 1, {"share": shifting}),
        ("Useless, none in use", 0.6, {"in_use": []}),
        (
            "Useless, shifting share, none in use, a fast river model",
            0.2,
            {"share": shifting, "in_use": [], "model": quick},
        ),
        ("Gain 0.05, correlation 0.9", 0.2, {"gain": 0.05, "memory": 0.9}),
        (
            "Gain 0.05, correlation 0.9, every 10th row",
            0.2,
            {"gain": 0.05, "memory": 0.9, "every": 10},
        ),
        ("Useless, correlation 0.9", 0.4, {"memory": 0.9}),
        ("Useless, correlation 0.99", 0.2, {"memory": 0.99}),
    ]
    table = []
    for case, part, options in cases:
        seeds = range(max(round(part * args.replicates), 1))
        runs = [one_trial(np.random.default_rng(seed), **options) for seed in seeds]
        verdicts, rows = map(np.array, zip(*runs, strict=True))
        shares = {v: f"{np.mean(verdicts == v):.0%}" for v in ("keep", "drop", "inconclusive")}
        # A useful sensor that was not kept has not been proven, however short its trial.
        proof = np.median(np.where(verdicts == "keep", rows, np.inf))
        table.append(
            {"Candidate": case, "Trials": len(runs)}
            | {verdict.capitalize(): share for verdict, share in shares.items()}
            | {"Median rows": f"{np.median(rows):,.0f}"}
            | {"Median rows to proof": f"{proof:,.0f}" if proof < np.inf else "-"}
        )
    show("Simulated trials; rows are counted after warm-up", table)


def best_alone(X: pd.DataFrame, y: pd.Series) -> list[str]:
    """Order the sensors by their own scores: a live fusion sees no more of them than that."""
    marks = {s.name: Controller(y, fusion=fusion.Mean()).step(s).pem for s in split_sensors(X)}
    return sorted(marks, key=lambda name: -marks[name])


def replay_one(table: pd.DataFrame, **options) -> dict:
    """Take the prior order from the first rows, then predict and learn the rest in file order."""
    X, y = suite.readings(table), table["label"] == 1
    stream = Stream(X, y.to_numpy())
    columns, labels = stream.sensors, stream.y[PILOT:]
    order = best_alone(X[:PILOT], y[:PILOT]) if y[:PILOT].nunique() == 2 else list(columns)
    controller = LiveController({name: columns[name] for name in order}, **options)
    ours, share = stream.replay(controller, first=PILOT)
    peers = stream.replay(RIVALS["logistic"](0))[0][PILOT:]
    return {
        "Sensors": len(columns),
        "Tried": len(controller.acquired),
        "Kept": len(controller.result().sensors),
        "Readings saved": f"{(1 - share) * len(labels) / len(y):.0%}",
        "PEM": f"{measures.pem(labels, ours):.2f}",
        "river's PEM": f"{measures.pem(labels, peers):.2f}",
        "Last label's PEM": f"{measures.pem(labels, y.to_numpy()[PILOT - 1 : -1]):z.2f}",
    }


def replay(args) -> None:
    tables = {name: suite.load(args.folder, name) for name in TIME_ORDERED}
    show("Replay in file order", [{"Table": f"`{n}`"} | replay_one(t) for n, t in tables.items()])
    mixed = {
        name: t.sample(frac=1, random_state=0, ignore_index=True) for name, t in tables.items()
    }
    show("The same rows, shuffled", [{"Table": f"`{n}`"} | replay_one(t) for n, t in mixed.items()])


PARTS = {part.__name__: part for part in (trials, replay)}


def main() -> None:
    parser = harness.parser(__doc__, PARTS, data=True)
    parser.add_argument("--replicates", type=int, default=100)
    harness.run_parts(PARTS, parser.parse_args())


if __name__ == "__main__":
    main()
