"""Simulated sensors that load on the label, on shared factors and on noise of their own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._utils import Floats, Ints, check_count, check_flag, check_number, logit
from sensoradd.simulation._world import Draw, World, generator

MAX_CELLS = 100_000_000
"""The most readings in one replicate: its sensors times its rows, test rows included."""

_RAW_COLUMNS = ("score", "time", "passed")

_USUAL_SHARE, _USUAL_INTERCEPT = 0.2, -1.6
"""The default prevalence, and the intercept of every sensor's log-odds at that prevalence."""


@dataclass(frozen=True, eq=False)
class FactorWorld(World):
    """A simulated world. The docstring of `worlds` explains the settings.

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
        strengths = self._weights[:, 0] / self.D / self._weights[:, -1]
        noise = self.order_noise * rng.standard_normal(self.sensors)
        order = np.argsort(np.sort(-strengths) + noise, kind="stable")
        digits = len(str(self.sensors - 1))
        names = pd.Index([f"s{j:0{digits}}" for j in order], dtype=object)
        stream, test = (
            self._sample(rng, rows, order, names) for rows in (self.rows, self.test_rows)
        )
        columns = {
            name: [f"{name}.{column}" for column in _RAW_COLUMNS] if self.raw else [name]
            for name in names.tolist()
        }
        costs = np.broadcast_to(self.costs, self.sensors)[order].tolist()
        return Draw(*stream, *test, columns, costs, ready_made=not self.raw)

    @cached_property
    def _weights(self) -> Floats:
        """A row for each sensor: its weights on t, f, g, the correlated noise and e, and then a."""
        a, b, c, o = (np.broadcast_to(v, self.sensors) for v in (self.a, self.b, self.c, self.o))
        rest = a * np.sqrt(1 - b**2 - c**2)
        shared, own = math.sqrt(self.correlation), math.sqrt(1 - self.correlation)
        return np.column_stack([a * (b * self.D + o), a * b, a * c, rest * shared, rest * own, a])

    def _sample(
        self, rng: np.random.Generator, rows: int, order: Ints, names: pd.Index
    ) -> tuple[pd.DataFrame, pd.Series]:
        y = rng.permutation(rows) < round(self.share * rows)
        weights = self._weights[order]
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
