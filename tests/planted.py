"""Simulated tables whose truth is known, and short cuts for running them."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from sensoradd import Controller, Sensor, fusion, rules, split_sensors


def planted(rows=300, seed=0, **shifts):
    """Return a table and labels. Each column's positives are shifted by so many deviations."""
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.4
    shifts = shifts or {"a": 1.5, "b": 1.2, "noise": 0}
    frame = pd.DataFrame({name: rng.normal(size=rows) + d * y for name, d in shifts.items()})
    return frame, pd.Series(y)


def messy(rows=120, seed=0, gaps=0.1):
    """Return two numeric columns and a categorical one, with missing cells and rows, and labels."""
    frame, y = planted(rows, seed, level=2, drift=0)
    rng = np.random.default_rng([seed, 1])
    frame["colour"] = np.where(
        rng.random(rows) < 0.1 + 0.7 * y, "red", rng.choice(["green", "blue"], rows)
    )
    return frame.mask((rng.random(frame.shape) < gaps) | (rng.random((rows, 1)) < gaps / 2)), y


def run_all(frame, y, **options):
    """Acquire every sensor of a table, and return the result."""
    return Controller(y, rule=rules.Never(), **options).run(split_sensors(frame))


def own_scores(data, y, **options):
    """Return one sensor's validated probabilities for the scored rows, in stream order."""
    controller = Controller(y, fusion=fusion.Mean(), **options)
    controller.step(Sensor("sensor", data))
    return controller.ranking.sort_index()


def codes(result):
    return {warning.code for warning in result.warnings}


def planted_target(task, rows=300, seed=0):
    """Return a table, and classes or numbers that follow from its columns `a` and `b` alone."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "noise", "b"])
    a, b = (frame[name] + 0.2 * rng.normal(size=rows) for name in "ab")
    if task == "regression":
        return frame, 50 + 10 * (a + b)
    if task == "binary":
        return frame, a + b > 0.5
    return frame, pd.Series(np.where(a > 0.4, "worn", np.where(b > 0, "leaky", "fine")))


def planted_logs(units=1, seed=0, shift=0.0, memory=0.995, failures=24, ticks=4800):
    """Return a wide log of autocorrelated noise, and failures before which `heat` rises."""
    rng, length, logs, events = np.random.default_rng(seed), ticks // units, [], []
    for unit in range(units):
        shocks = rng.normal(size=(length + 1000, 3))
        levels = lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks, axis=0)[1000:]
        times = rng.choice(length, max(failures // units, 1), replace=False)
        for time in times:
            levels[max(time - 60, 0) : time, 0] += shift
        log = pd.DataFrame(levels, columns=["heat", "flow", "hum"])
        logs.append(log.assign(time=np.arange(length), unit=f"pump {unit}"))
        events.append(pd.DataFrame({"time": times, "unit": f"pump {unit}"}))
    return pd.concat(logs, ignore_index=True), pd.concat(events, ignore_index=True)
