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

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypedDict, Unpack

import numpy as np
import pandas as pd

from sensoradd._utils import Floats, logit
from sensoradd._utils.checks import check_count, check_flag, check_number, listing, nearest
from sensoradd.simulation._replay import from_table
from sensoradd.simulation._world import Draw, World, generator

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

MAX_CELLS = 100_000_000
"""The most readings in one replicate: its sensors times its rows, test rows included."""

_RAW_COLUMNS = ("score", "time", "passed")

_USUAL_SHARE, _USUAL_INTERCEPT = 0.2, -1.6
"""The default prevalence, and the intercept of every sensor's log-odds at that prevalence."""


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


@dataclass(frozen=True, eq=False)
class FactorWorld(World):
    """A simulated world. The module's docstring explains the settings.

    A sensor's log-odds are an intercept plus a (b (D t + f) + c g + o t + sqrt(1 - b^2 - c^2) e).
    Here t is the label less its mean, and f, g and e are standard normal. All sensors share the
    informative factor D t + f and the nuisance factor g, while e is each sensor's own noise. So o
    is the signal that a sensor has apart from the others, and a is its scale. A coefficient that
    is an array has an entry for each sensor.
    """

    rows: int
    sensors: int = 40
    share: float = _USUAL_SHARE
    correlation: float = 0.0
    order_noise: float = 0.0
    costs: float | Sequence[float] = 1.0
    raw: bool = False
    test_rows: int = 5000
    early_before: int | None = field(default=None, repr=False)
    D: float = field(default=1.3, repr=False)
    a: Floats | float = field(default=1.2, repr=False)
    b: Floats | float = field(default=0.0, repr=False)
    c: Floats | float = field(default=0.0, repr=False)
    o: Floats | float = field(default=0.0, repr=False)

    def __post_init__(self) -> None:
        check_count("sensors", self.sensors)
        check_number("share", self.share, 0, 1)
        check_number("correlation", self.correlation, 0, 1)
        check_number("order_noise", self.order_noise, 0)
        check_flag("raw", self.raw)
        for what, rows in (("rows", self.rows), ("test_rows", self.test_rows)):
            check_count(what, rows)
            if not 2 <= round(self.share * rows) <= rows - 2:
                raise ValueError(
                    f"{what}={rows} at share={self.share} leaves a class with under 2 rows. "
                    "Raise the rows, or move the share towards 0.5."
                )
        if (cells := self.sensors * (self.rows + self.test_rows)) > MAX_CELLS:
            raise ValueError(
                f"sensors x (rows + test_rows) is {cells:,}; the limit is {MAX_CELLS:,}. "
                "Simulate a smaller world."
            )
        costs = list(self.costs) if np.iterable(self.costs) else [self.costs] * self.sensors
        if len(costs) != self.sensors:
            raise ValueError(
                f"costs has {len(costs)} values for {self.sensors} sensors. Pass one number, or "
                "one for each sensor."
            )
        for cost in costs:
            check_number("costs", cost, 0)
        if np.iterable(self.costs):
            object.__setattr__(self, "costs", tuple(costs))

    def draw(self, seed: int = 0, replicate: int = 0) -> Draw:
        rng = generator(seed, replicate)
        weights = self._weights()
        strengths = weights[:, 0] / self.D / weights[:, -1]
        noise = self.order_noise * rng.standard_normal(self.sensors)
        order = np.argsort(np.sort(-strengths) + noise, kind="stable")
        digits = len(str(self.sensors - 1))
        names = pd.Index([f"s{j:0{digits}}" for j in order], dtype=object)
        stream = self._sample(rng, self.rows, weights[order], names)
        test = self._sample(rng, self.test_rows, weights[order], names)
        columns = {
            name: [f"{name}.{column}" for column in _RAW_COLUMNS] if self.raw else [name]
            for name in names.tolist()
        }
        costs = np.broadcast_to(self.costs, self.sensors)[order].tolist()
        return Draw(*stream, *test, columns, costs, ready_made=not self.raw)

    def _weights(self) -> Floats:
        """Return for each sensor its weights on t, f, g, the correlated noise and e, and then a."""
        a, b, c, o = (np.broadcast_to(v, self.sensors) for v in (self.a, self.b, self.c, self.o))
        rest = a * np.sqrt(1 - b**2 - c**2)
        shared, own = math.sqrt(self.correlation), math.sqrt(1 - self.correlation)
        return np.column_stack([a * (b * self.D + o), a * b, a * c, rest * shared, rest * own, a])

    def _sample(
        self, rng: np.random.Generator, rows: int, weights: Floats, names: pd.Index
    ) -> tuple[pd.DataFrame, pd.Series]:
        y = rng.permutation(rows) < round(self.share * rows)
        signal = rng.standard_normal((self.sensors, rows))
        signal *= weights[:, 4:5]
        signal += weights[:, :4] @ np.vstack([y - self.share, rng.standard_normal((3, rows))])
        if self.raw:
            return _as_readings(rng, names, signal), pd.Series(y)
        odds_against = np.exp(-_USUAL_INTERCEPT + logit(_USUAL_SHARE) - logit(self.share) - signal)
        return pd.DataFrame((1 / (1 + odds_against)).T, columns=names, copy=False), pd.Series(y)


def _as_readings(rng: np.random.Generator, names: pd.Index, signal: Floats) -> pd.DataFrame:
    """Give each sensor three columns: its signal, and a skewed and a binary noisy copy of it."""
    columns: dict[str, Any] = {}
    for name, values in zip(names, signal, strict=True):
        copies = values + 2 * rng.standard_normal((2, len(values)))
        readings = (50 + 10 * values, 60 * np.exp(-copies[0] / 4), copies[1] > 0)
        columns |= {f"{name}.{c}": cells for c, cells in zip(_RAW_COLUMNS, readings, strict=True)}
    return pd.DataFrame(columns)


def _world(rows: int, settings: Any) -> FactorWorld:
    known = list(_Settings.__annotations__)
    if name := next((name for name in settings if name not in known), None):
        hint = nearest(name, known)
        raise TypeError(f"A world has no setting {name!r}; it has {listing(known, 9)}.{hint}")
    return FactorWorld(rows, **settings)


def _line(sensors: int, points: dict[int, float]) -> Floats:
    """Join `points` with straight lines, and stretch them over the sensors."""
    return np.interp(np.linspace(0, max(points), sensors), list(points), list(points.values()))
