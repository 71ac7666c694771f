"""Choose a panel of priced assays on simulated samples, paying for none of them twice.

    python examples/assay_panel.py [JOURNAL]

Run it again, or interrupt it first: what the journal holds is not ordered anew.
"""

import sys
import zlib
from functools import partial

import numpy as np
import pandas as pd

from sensoradd import Controller, Sensor, rules

# In the order of prior belief: the price a sample, and how far illness shifts the reading.
ASSAYS = {
    "crp": (4, 0.9),
    "ferritin": (6, 0.7),
    "albumin": (3, 0.0),
    "procalcitonin": (18, 1.0),
    "lactate": (5, 0.4),
    "d_dimer": (12, 0.0),
    "interleukin_6": (40, 0.3),
    "troponin": (15, 0.0),
}
SAMPLES = pd.Index([f"S{i:03}" for i in range(400)], name="sample")
ILL = pd.Series(np.random.default_rng(0).random(len(SAMPLES)) < 0.3, SAMPLES)


def order(name):
    """Stand in for the laboratory, which charges for every call and spoils a few samples."""
    price, shift = ASSAYS[name]
    print(f"Paying {price * len(SAMPLES):,} for {name}")
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    levels = np.exp(shift * ILL + rng.normal(size=len(SAMPLES)))
    return levels[rng.random(len(SAMPLES)) > 0.03].rename(name)


def choose(journal):
    assays = [
        Sensor(name, partial(order, name), cost=price * len(SAMPLES), keep_cost=price)
        for name, (price, _) in ASSAYS.items()
    ]
    rule = rules.default() | rules.Budget(cost=20_000)
    with Controller(ILL, rule=rule, candidates=len(assays), journal=journal) as controller:
        return controller.run(assays)


def main(journal="assays.journal"):
    result = choose(journal)
    print(result.history[["sensor", "pem", "gain", "stderr", "spent", "kept"]].round(3))
    print(result)
    print(f"The panel costs {result.keep_cost:g} a sample.")


if __name__ == "__main__":
    main(*sys.argv[1:])
