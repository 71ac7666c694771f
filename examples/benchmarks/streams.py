"""Replay streams in their true order, beside river's models on all sensors.

Usage: python examples/benchmarks/streams.py DATA_FOLDER [--streams SEA ozone] [--delay 50]
"""

import argparse
import warnings
from collections import deque
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import suite
from river import datasets, forest, linear_model, preprocessing, tree
from river.datasets import synth

from sensoradd import LiveController, SensorWarning, measures, split_sensors

TABLES = ["elec2", "weather", "hydraulic", "room_occupancy", "ozone", "wall_robot", "tennessee"]
GENERATORS = ["Agrawal", "SEA", "Hyperplane"]
NAMES = [*TABLES, "Phishing", *GENERATORS, *(f"{name} among 30" for name in GENERATORS)]

ROWS = 8_000
"""The length of a generated stream."""

RIVALS = {
    "forest": lambda seed: forest.ARFClassifier(n_models=10, seed=seed),
    "tree": lambda seed: tree.HoeffdingAdaptiveTreeClassifier(seed=seed),
    "logistic": lambda _: preprocessing.StandardScaler() | linear_model.LogisticRegression(),
}


@dataclass(frozen=True)
class Stream:
    """Rows in their true order. A column `<sensor>.<feature>` belongs to that sensor."""

    X: pd.DataFrame
    y: np.ndarray

    @property
    def sensors(self) -> dict[str, list[str]]:
        return {sensor.name: list(sensor.data) for sensor in split_sensors(self.X)}

    def replay(self, model, delay: int = 0) -> np.ndarray:
        """Return the probability of each row, whose label comes `delay` rows later.

        One of our controllers is shown only the sensors that it wants.
        """
        sensors, ours, waiting, p = self.sensors, hasattr(model, "wanted"), deque(), []
        for id, (row, y) in enumerate(zip(self.X.to_dict("records"), self.y.tolist(), strict=True)):
            columns = [c for name in model.wanted for c in sensors[name]] if ours else row
            x, named = {c: row[c] for c in columns if row[c] == row[c]}, {"id": id} if ours else {}
            p.append(model.predict_proba_one(x, **named).get(True, 0.0))
            waiting.append((x, y, named))
            if len(waiting) > delay:
                x, y, named = waiting.popleft()
                model.learn_one(x, y, **named)
        return np.array(p)

    def pem(self, model, delay: int = 0) -> float:
        """Return the PEM of a replay, over all rows from the first."""
        return measures.pem(self.y, self.replay(model, delay))


def load(folder: Path, name: str, seed: int) -> Stream:
    """Return a stream of the suite. The seed shuffles the sensors, and draws generated rows."""
    rng = np.random.default_rng(seed)
    if name in TABLES:
        table = suite.load(folder, name)
        X, y = table.drop(columns=["label", "group"], errors="ignore"), table["label"]
    else:
        source = datasets.Phishing() if name == "Phishing" else _generated(name.split()[0], seed)
        rows, y = zip(*source, strict=True)
        X = pd.DataFrame(rows).rename(columns=str)
    if name.endswith("among 30"):
        idle = rng.normal(size=(len(X), 30 - X.shape[1]))
        X = X.join(pd.DataFrame(idle).add_prefix("idle"))
    stream = Stream(X, np.array(y) == 1)
    groups = list(stream.sensors.values())
    return Stream(X[[c for i in rng.permutation(len(groups)) for c in groups[i]]], stream.y)


def _generated(name: str, seed: int) -> list:
    """Agrawal and SEA change their concept at each quarter, and Hyperplane turns all the time."""
    if name == "Hyperplane":
        return list(synth.Hyperplane(seed, n_drift_features=5, mag_change=0.001).take(ROWS))
    make = {
        "Agrawal": lambda concept: synth.Agrawal(
            2 * concept, 4 * seed + concept, perturbation=0.05
        ),
        "SEA": lambda concept: synth.SEA(concept, noise=0.1, seed=4 * seed + concept),
    }[name]
    return [row for concept in range(4) for row in make(concept).take(ROWS // 4)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--streams", nargs="+", default=NAMES, choices=NAMES)
    parser.add_argument("--delay", type=int, default=0)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore", SensorWarning)
    pems = {}
    for name in args.streams:
        stream = load(args.folder, name, args.seed)
        models = {rival: make(args.seed) for rival, make in RIVALS.items()}
        models["LiveController"] = LiveController(stream.sensors)
        pems[name] = {key: stream.pem(model, args.delay) for key, model in models.items()}
    print(pd.DataFrame(pems).T.round(2).to_string())


if __name__ == "__main__":
    main()
