"""From the prices of simulated assays, which share a blood draw, to a saved alarm."""

import numpy as np

from sensoradd import Controller, Sensor, selection

rng, draw = np.random.default_rng(0), {"blood draw": 2.10}
ill = rng.random(1000) < 0.3
prices, shifts = {"crp": 4, "ferritin": 6, "lactate": 5, "il6": 40}, [2.0, 1.5, 0.2, 1.8]
levels = {name: rng.normal(shift * ill) for name, shift in zip(prices, shifts, strict=True)}
assays = [Sensor(name, levels[name], keep_cost=prices[name], shared=draw) for name in prices]
result = Controller(ill, selection=selection.Prune(max_cost=15)).run(assays)
alarm = result.operating_point(sensitivity=0.95, confidence=0.9, cascade=0.01)
alarm.model.save("panel.model")
print(result, alarm, alarm.model, sep="\n")
