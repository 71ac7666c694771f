"""Worlds for `simulate`: eight simulated ones, each hard in its own way, and your own table.

Each simulated world takes the number of labelled `rows`, and these settings by keyword:

sensors
    How many sensors are on offer. The default is 52 in `screening` and `noisy_order`, and 40 in the
    others.
share
    The share of positives; 0.2 by default.
correlation
    The part of each sensor's noise variance that all sensors share; 0 by default.
order_noise
    The standard deviation of the noise that is added to each sensor's strength when the prior order
    is set; 0 by default. For scale, the best sensor in `screening` has a strength of 0.42.
costs
    What every sensor costs to try, or one number for each; 1 by default.
raw
    False, the default, gives ready-made probabilities, which is fast. True gives each sensor two
    numeric columns and a binary one, from which a model must be learned.
test_rows
    How many fresh rows each replicate is tested on; 5,000 by default.

Examples
--------
>>> from sensoradd import Controller, worlds
>>> draw = worlds.screening(250, raw=True, test_rows=50).draw(seed=1)
>>> draw
<Draw: 52 sensors, 250 rows, 50 test rows>
>>> draw.columns["s00"]
['s00.score', 's00.time', 's00.passed']
>>> result = Controller(draw.y).run(draw.sensors)
>>> result.model.predict_proba(draw.X_test).shape
(50, 2)
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypedDict, Unpack

import numpy as np

from sensoradd._utils import Floats, listing, nearest
from sensoradd.simulation._factors import FactorWorld
from sensoradd.simulation._replay import from_table
from sensoradd.simulation._world import Draw, World

__all__ = [
    "Draw",
    "World",
    "copies",
    "dominant",
    "duplicates_first",
    "from_table",
    "late_gem",
    "noise",
    "noisy_order",
    "screening",
    "slow_gain",
]


class _Settings(TypedDict, total=False):
    sensors: int
    share: float
    correlation: float
    order_noise: float
    costs: float | Sequence[float]
    raw: bool
    test_rows: int


def screening(rows: int = 300, **settings: Unpack[_Settings]) -> World:
    """Simulate the shape of the published case: a dozen good sensors, then weak, then harmful."""
    world = _world(rows, {"sensors": 52, **settings})
    b = _line(world.sensors, {0: 0.42, 10: 0.33, 16: 0.15, 34: 0, 51: -0.15})
    return replace(world, D=1.5, b=b, c=_line(world.sensors, {0: 0, 12: 0.1, 51: 0.25}))


def noisy_order(rows: int = 300, **settings: Unpack[_Settings]) -> World:
    """Simulate `screening` with a poor prior order: `order_noise` is 0.2."""
    settings.setdefault("order_noise", 0.2)
    return screening(rows, **settings)


def copies(rows: int = 300, **settings: Unpack[_Settings]) -> World:
    """Simulate sensors that all read nearly the same thing: two or three are enough."""
    return replace(_world(rows, settings), b=0.92)


def slow_gain(rows: int = 300, **settings: Unpack[_Settings]) -> World:
    """Simulate weak sensors that each add a little. A stop before half of them is early."""
    world = _world(rows, settings)
    return replace(world, o=0.25, c=0.05, early_before=world.sensors // 2)


def dominant(rows: int = 300, **settings: Unpack[_Settings]) -> World:
    """Simulate one strong sensor, followed by weak ones."""
    world = _world(rows, settings)
    first, b = np.arange(world.sensors) == 0, np.append(0, np.linspace(0.3, 0, world.sensors - 1))
    return replace(world, D=0.8, a=np.where(first, 2, 1.2), b=b, o=2.0 * first)


def duplicates_first(rows: int = 300, **settings: Unpack[_Settings]) -> World:
    """Simulate a false plateau: six duplicates, then six sensors that add signal, then noise."""
    world = _world(rows, settings)
    six = np.arange(world.sensors) // 6
    return replace(world, D=0.9, b=0.98 * (six == 0), o=0.65 * (six == 1))


def late_gem(rows: int = 300, **settings: Unpack[_Settings]) -> World:
    """Simulate ever weaker sensors, with the best of all five eighths of the way down the list."""
    world = _world(rows, settings)
    gem = np.arange(world.sensors) == world.sensors * 5 // 8
    b = _line(world.sensors, {0: 0.7, 8: 0.3, 39: 0})
    return replace(world, D=1, a=np.where(gem, 1.5, 1.2), b=b * ~gem, o=1.5 * gem)


def noise(rows: int = 300, **settings: Unpack[_Settings]) -> World:
    """Simulate sensors that say nothing about the label."""
    return replace(_world(rows, settings), c=0.3)


def _world(rows: int, settings: Any) -> FactorWorld:
    known = list(_Settings.__annotations__)
    for name in settings:
        if name not in known:
            raise TypeError(
                f"A world has no setting {name!r}; it has {listing(known, 9)}."
                f"{nearest(name, known)}"
            )
    return FactorWorld(rows, **settings)


def _line(sensors: int, points: dict[int, float]) -> Floats:
    """Join `points` with straight lines, and stretch them over the sensors."""
    return np.interp(np.linspace(0, max(points), sensors), list(points), list(points.values()))
