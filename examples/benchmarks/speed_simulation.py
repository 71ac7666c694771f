"""The simulation's row of the speed table: all of `simulate`, draws included, beside a plain loop.

Usage: python examples/benchmarks/speed_simulation.py
"""

from collections.abc import Iterator

import numpy as np
from sklearn.metrics import roc_auc_score
from timing import Row, timed

from sensoradd import fusion, rules, selection, simulate, worlds

WORLD = worlds.screening(300, test_rows=300)
WINDOW, MIN_GAIN, TOLERANCE = 8, 0.03, 0.005
REPLICATES, PEER_REPLICATES = 500, 5


def ours() -> list[float]:
    return simulate(
        {"screening": WORLD},
        {"window": rules.Plateau(WINDOW, MIN_GAIN)},
        replicates=REPLICATES,
        fusion=fusion.Mean(),
        selection=selection.Prefix(TOLERANCE),
    ).runs["regret"]


def peer() -> list[float]:
    """Score every prefix on the stream and on the test rows, then stop and choose on the curve."""
    regrets = []
    for replicate in range(PEER_REPLICATES):
        draw = WORLD.draw(0, replicate)
        seen, unseen = (
            np.array([2 * roc_auc_score(y, p[:, :k].mean(axis=1)) - 1 for k in range(1, 53)])
            for p, y in [
                (draw.X.to_numpy(), draw.y.to_numpy()),
                (draw.X_test.to_numpy(), draw.y_test.to_numpy()),
            ]
        )
        best = np.maximum.accumulate(seen)
        stop = next((k for k in range(WINDOW, 52) if best[k] - best[k - WINDOW] < MIN_GAIN), 51)
        regrets.append(unseen.max() - unseen[np.argmax(seen >= best[stop] - TOLERANCE - 1e-9)])
    return regrets


def rows() -> Iterator[Row]:
    (our_seconds, regrets), (peer_seconds, expected) = timed(ours), timed(peer)
    np.testing.assert_allclose(regrets[:PEER_REPLICATES], expected, atol=1e-12)
    yield Row(
        "Simulation: a replicate of 300 rows and 300 test rows, 52 ready-made scores, Mean",
        "a roc_auc_score loop",
        peer_seconds / PEER_REPLICATES,
        our_seconds / REPLICATES,
        100,
    )


if __name__ == "__main__":
    for row in rows():
        print(f"{row.work}: {row.peer_seconds / row.our_seconds:.0f}x", row)
