"""Put simulated studies through kills, signals, full disks and bad readings, and check the bills.

    python -m tests.fuzz_payments [MISHAPS] [SEED]

A study is a script with a journal, which is run again after each mishap, in a child process. No
sensor may be paid for twice, unless SIGKILL came between its payment and its storing. The study
must end as an undisturbed one does. The seed fixes the mishaps, but not quite where a signal lands.
"""

import logging
import os
import resource
import signal
import sys
import time
import traceback
import warnings
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import repeat
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from sensoradd import Controller, Sensor, fusion, rules
from sensoradd.storage import read_journal

Y = np.random.default_rng(0).random(3000) < 0.3
SIGNALS = ["SIGKILL", "SIGTERM", "SIGINT", "SIGHUP"]
MISHAPS = [*SIGNALS, "full disk", "bad readings"]
MISHAPS_A_STUDY = 4
FORMS = [np.asarray, pd.DataFrame, lambda table: iter(table.tolist())]
SPOILERS = [
    lambda table: np.where(table == table.max(), np.inf, table),
    lambda table: iter(table[1:].tolist()),
    lambda table: pd.DataFrame(table * 1j, dtype=object),
    lambda table: repeat({"level": table[0, 0]}),
    lambda table: None,
]


def measure(number):
    return Y[:, None] / 3 + np.random.default_rng(number).normal(size=(len(Y), 4))


def study(path, data):
    with Controller(Y, journal=path, fusion=fusion.Mean(), rule=rules.Never()) as controller:
        return [controller.step(Sensor(str(i), each)) for i, each in enumerate(data)]


def seller(bill, number, data):
    """Return a function that pays and delivers in C, so that no handler runs between the two."""
    payments = map(os.write, repeat(bill), repeat(bytes([number])))
    return partial(next, map(itemgetter(1), zip(payments, repeat(data))))


def run_script(path, deliveries, room=None, ending=None, delay=0.0):
    """Run the study in a child process, and return the sensors that it paid for.

    It may write only `room` more bytes. It gets the signal `ending` so long after it first pays.
    """
    reader, bill = os.pipe()
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            for number in (signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, signal.SIG_DFL)
            if room is not None:
                resource.setrlimit(resource.RLIMIT_FSIZE, [path.stat().st_size + room] * 2)
            with suppress(KeyboardInterrupt, OSError, TypeError, ValueError):
                study(path, [seller(bill, i, data) for i, data in enumerate(deliveries)])
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(bill)
    with os.fdopen(reader, "rb") as payments:
        paid = payments.read(1)
        if ending is not None:
            time.sleep(delay)
            os.kill(child, ending)
        paid += payments.read()
    os.waitpid(child, 0)
    return list(paid)


def suffer(mishaps, rng, path):
    """Take one study through `mishaps`, with two more sensors for each. Count what happened."""
    tables = [measure(number) for number in range(2 * len(mishaps))]
    forms = [FORMS[i] for i in rng.integers(len(FORMS), size=len(tables))]
    paid, excused = Counter(), Counter()

    def sound(count):
        return [form(table) for form, table in zip(forms, tables[:count], strict=False)]

    study(path, [])
    for i, mishap in enumerate(mishaps):
        count = 2 * i + 2
        if mishap in SIGNALS:
            delay = 0.2 * rng.random() ** 3  # Mostly while the readings are checked and stored.
            bought = run_script(path, sound(count), ending=signal.Signals[mishap], delay=delay)
            paid.update(bought)
            if mishap == "SIGKILL" and str(bought[-1]) not in read_journal(path):
                excused[bought[-1]] += 1
        elif mishap == "full disk":
            room = int(10 ** rng.uniform(3.5, 6.2))
            for _ in range(2):
                paid.update(run_script(path, sound(count), room=room))
        else:
            spoil = SPOILERS[rng.integers(len(SPOILERS))]
            for _ in range(2):
                paid.update(run_script(path, [*sound(count - 1), spoil(tables[count - 1])]))
            with Controller(Y, journal=path, fusion=fusion.Mean()) as controller:
                controller.step(Sensor(str(count - 1), tables[count - 1]))
    paid.update(run_script(path, sound(len(tables))))

    try:
        same = study(path, [sys.exit] * len(tables)) == study(None, tables)
    except (SystemExit, ValueError):  # The journal lacks a sensor.
        same = False
    return Counter(mishaps) + Counter(
        {
            "sensors": len(tables),
            "paid again after SIGKILL before storing": excused.total(),
            "PAID TWICE": (paid - excused - Counter(range(len(tables)))).total(),
            "WRONG RESULT": int(not same),
        }
    )


def fuzz(count=200, seed=0):
    """Return the counts of `count` mishaps, and of what came of them. A fault is in capitals."""
    rng, counts = np.random.default_rng(seed), Counter()
    mishaps = rng.permutation(np.resize(MISHAPS, count)).tolist()
    for start in range(0, count, MISHAPS_A_STUDY):
        with TemporaryDirectory() as folder:
            counts += suffer(mishaps[start : start + MISHAPS_A_STUDY], rng, Path(folder, "journal"))
    return counts


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable()
    counts = fuzz(*map(int, sys.argv[1:]))
    for name in dict.fromkeys([*MISHAPS, *counts, "PAID TWICE", "WRONG RESULT"]):
        print(f"{name}: {counts[name]}")  # noqa: T201
    sys.exit(bool(counts["PAID TWICE"] or counts["WRONG RESULT"]))
