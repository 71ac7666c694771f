"""Moments in the lives of several units, and the as-of joins between two sets of them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from sensoradd._utils import Floats, Ints, Rows
from sensoradd.logs._clock import Ticks


class Stamps(NamedTuple):
    """A unit's number and a time for each row."""

    units: Ints
    ticks: Ticks

    def take(self, rows: Rows) -> "Stamps":
        """Return the stamps of these rows."""
        return Stamps(self.units[rows], self.ticks[rows])

    def order(self) -> Rows:
        """Return the rows by unit and then by time. Those of one moment keep their order."""
        units, rises = np.diff(self.units), self.ticks[1:] >= self.ticks[:-1]
        if ((units > 0) | ((units == 0) & rises)).all():
            return slice(None)
        small = self.units.astype(np.min_scalar_type(-self.units.max() - 1))  # For a radix sort.
        return np.lexsort((self.ticks, small))

    def until(self, units: Ints, ticks: Ticks) -> Ints:
        """Count these stamps, which must be in order, up to and including each given one.

        That is an as-of join that gives positions: the latest row at or before is one less.
        """
        counts = np.empty(len(units), dtype=np.intp)
        for unit, rows in pd.Series(units).groupby(units).indices.items():
            first, last = np.searchsorted(self.units, [unit, unit + 1])
            counts[rows] = first + np.searchsorted(self.ticks[first:last], ticks[rows], "right")
        return counts

    def lag(self, rows: Ints, other: "Stamps") -> Floats:
        """Return the ticks from each of these `rows` to `other`; NaN where not of its unit."""
        known = (rows >= 0) & (rows < len(self.units))
        known[known] = self.units[rows[known]] == other.units[known]
        lags = np.full(len(rows), np.nan)
        lags[known] = other.ticks[known] - self.ticks[rows[known]]
        return lags

    def extent(self) -> pd.DataFrame:
        """Return the `min` and `max` of each unit's ticks."""
        return pd.Series(self.ticks).groupby(self.units).agg(["min", "max"])
