"""The speed of `RollingPEM` and of one live row, beside river.

Usage: python examples/benchmarks/speed_live.py
"""

import math
from collections.abc import Iterator

import numpy as np
from river import metrics, naive_bayes
from timing import Row, timed

from sensoradd import LiveController, measures, models

SENSORS = {f"s{i}": [f"s{i}.{j}" for j in range(4)] for i in range(52)}


def rolling(window: int, target: float) -> Row:
    """Time one update and one read of a full window. No scores tie, so the answers agree."""
    rng, steps = np.random.default_rng(0), max(200, 5_000_000 // window)
    y = rng.random(window + 3 * steps) < 0.2
    pairs = list(zip(y.tolist(), rng.normal(y).tolist(), strict=True))

    def seconds(metric):
        stream = iter(pairs)
        for _ in range(window):
            metric.update(*next(stream))
        metric.get()

        def work():
            for _ in range(steps):
                metric.update(*next(stream))
                value = metric.get()
            return value

        return timed(work)

    peer, auc = seconds(metrics.RollingROCAUC(window))
    ours, pem = seconds(measures.RollingPEM(window))
    assert math.isclose(pem, 2 * auc - 1, abs_tol=1e-9)
    work = f"`RollingPEM` update and read, window {window:,}"
    return Row(work, "river's `RollingROCAUC`", peer / steps, ours / steps, target)


def stream(size: int) -> list[tuple[dict[str, float], bool]]:
    rng, columns = np.random.default_rng(0), [c for own in SENSORS.values() for c in own]
    y = rng.random(size) < 0.2
    X = rng.normal(0.1 * y[:, None], size=(size, len(columns)))
    records = [dict(zip(columns, row, strict=True)) for row in X.tolist()]
    return list(zip(records, y.tolist(), strict=True))


def river_seconds(data) -> float:
    """Time one row of a Gaussian Bayes model for each sensor: predict, average and learn."""
    experts = {name: naive_bayes.GaussianNB() for name in SENSORS}

    def work():
        for x, y in data:
            parts = {name: {c: x[c] for c in columns} for name, columns in SENSORS.items()}
            sum(experts[name].predict_proba_one(parts[name]).get(True, 0) for name in SENSORS)
            for name, part in parts.items():
                experts[name].learn_one(part, y)

    work()
    return timed(work)[0] / len(data)


def live_seconds(data, model) -> float:
    """Time one row's prediction and lesson, with every batched update, after 1,024 rows."""
    controller = LiveController(SENSORS, required=SENSORS, model=model)

    def work():
        for id, (x, y) in enumerate(data):
            controller.predict_proba_one(x, id=id)
            controller.learn_one(x, y, id=id)

    work()
    return timed(work)[0] / len(data)


def rows() -> Iterator[Row]:
    for window, target in [(1_000, 1), (10_000, 5), (100_000, 50)]:
        yield rolling(window, target)
    data = stream(1024)
    peer = river_seconds(data[:30])
    for model in (models.Ramp(), models.GaussianNB()):
        work = f"One live row, 52 sensors in use, `{model}`"
        yield Row(work, "52 river Gaussian Bayes models", peer, live_seconds(data, model), 50)


if __name__ == "__main__":
    print("| Work | Peer | Ours | Ratio | Target |\n|---|---|---|---|---|")
    for work, _, peer, ours, target in rows():
        times = f"{peer * 1e6:,.0f} µs | {ours * 1e6:,.1f} µs"
        print(f"| {work} | {times} | {peer / ours:.1f}x | {target}x |")
