"""Fuzz the model and journal readers. It is not part of the test run.

    python -m tests.fuzz_storage [CPU_SECONDS_EACH]

A damaged file must give the same numbers or a clear error. A forged one, changed and then given
a sound checksum, may give other numbers, but otherwise only a clear error.
"""

import json
import logging
import sys
import time
import warnings
from collections import Counter
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from sensoradd import Controller, Sensor, fusion, load_model
from sensoradd.storage import read_journal
from tests.fixtures.formats.make import HERE

ROWS = pd.read_csv(HERE / "model-1" / "rows.csv")
MODELS = sorted(HERE.glob("model-*/*.model"))
JOURNALS = sorted(HERE.glob("journal-*/*.journal"))
JUNK = [None, True, -1, 0, 3, 10**12, 1e308, "", "x", [], {}, [[]], {"tuple": []}, {"float": "nan"}]


def damage(content, rng):
    content = bytearray(content)
    busy = np.flatnonzero(np.frombuffer(bytes(content), np.uint8))
    spot, size = int(rng.choice(busy)), int(rng.integers(1, 600))
    match rng.integers(6):
        case 0:
            del content[spot + 1 :]
        case 1:
            del content[spot : spot + size]
        case 2:
            content[spot : spot + size] = rng.bytes(size) if rng.integers(2) else bytes(size)
        case 3:  # SQLite's headers of the file and its pages.
            content[(spot // 4096 * 4096 + int(rng.integers(120))) % len(content)] = size % 256
        case _:
            content[spot] ^= 1 << int(rng.integers(8))
    return bytes(content)


def forge(content, rng):
    header, text, blocks = content[:-32].split(b"\n", 2)
    tree = json.loads(text)
    places = list(walk(tree))
    (parent, key), (donor, other) = (places[i] for i in rng.integers(len(places), size=2))
    copied = json.loads(json.dumps(donor[other]))
    parent[key] = JUNK[rng.integers(len(JUNK))] if rng.integers(3) else copied
    body = b"\n".join([header, json.dumps(tree).encode(), blocks])
    return body + sha256(body).digest()


def walk(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from walk(node[key])


def predict(path):
    return load_model(path).predict_proba(ROWS).tolist()


def resume(path):
    y = pd.Series([0, 0, 1, 1], list("wxyz"))
    with Controller(y, fusion=fusion.Mean(), journal=path) as controller:
        controller.step(Sensor.from_probabilities("A", lambda: [0.5] * 4))
        controller.step(Sensor.from_probabilities("new", lambda: [0.3, 0.1, 0.2, 0.9]))
    return controller.ranking.tolist(), repr(read_journal(path))


def salvage(path):
    return read_journal(path, salvage=True)


def fuzz(files, change, read, may_differ, seconds, path):
    rng, outcomes, expected = np.random.default_rng(0), Counter(), {}
    for file in files:
        path.write_bytes(file.read_bytes())
        expected[file] = repr(read(path))
    end = time.process_time() + seconds
    while time.process_time() < end:
        file = files[rng.integers(len(files))]
        path.write_bytes(change(file.read_bytes(), rng))
        try:
            same = repr(read(path)) == expected[file]
            outcomes["same" if same else "other result" if may_differ else "WRONG"] += 1
        except Exception as error:
            clear = isinstance(error, ValueError | OSError) and (
                path.name in str(error) or str(error).startswith("Sensor ")
            )
            outcomes["clear error" if clear else f"UNCLEAR {error!r:.90}"] += 1
    return outcomes


def main(seconds=10):
    warnings.simplefilter("ignore")
    logging.disable()
    trials = {
        "Damaged model": (MODELS, damage, predict, False),
        "Forged model": (MODELS, forge, predict, True),
        "Damaged journal": (JOURNALS, damage, resume, False),
        "Salvaged journal": (JOURNALS, damage, salvage, True),
    }
    faults = 0
    with TemporaryDirectory() as folder:
        for name, trial in trials.items():
            outcomes = fuzz(*trial, float(seconds), Path(folder) / "fuzzed")
            print(name, dict(outcomes))  # noqa: T201
            faults += any(outcome[0].isupper() for outcome in outcomes)
    return faults


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
