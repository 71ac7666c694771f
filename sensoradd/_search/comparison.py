"""What a sensor adds on the rows that it shares with a run, and which rows would settle it."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from sensoradd._search.run import Run
from sensoradd._search.subsets import SubsetEvaluator
from sensoradd._utils import AMPLE_RARER, Bools, SensorWarning, count, listing
from sensoradd.rules import NEGLIGIBLE_GAIN

_CLEAR_Z = 2.5
"""The standard errors by which a sensor must help, if using it costs half the rows or more."""

_LIKELY_Z = 1.5
"""A sensor that is left out although it gains so many standard errors puts the set in doubt."""

_NEGLIGIBLE_LOSS = 0.02
"""A sensor that lacks no more than this share of the rows joins the run, whatever it adds."""


class Comparison(NamedTuple):
    """A sensor's `gain` on `rows` shared rows, as a share of the measure's range, and its error.

    The gain is NaN if the rows are too few to tell. `wanted` more of them would settle it.
    """

    rows: int
    gain: float = math.nan
    stderr: float = math.nan
    wanted: int = 0

    @classmethod
    def of(cls, trial: Run, held: int) -> "Comparison":
        """Compare a run's last step with its first `held` sensors, or with chance.

        Under limits on the kept set, it may gain by being affordable where those are not.
        """
        traces, rows = trial.traces, len(trial.folds.y)
        trace, span = traces[0], traces[0].span or 1
        gain = max(t.scores[-1] - (t.scores[held - 1] if held else t.chance) for t in traces) / span
        stderr = trace.stderr(-1, held - 1 if held else None) / span
        enough = max(gain / _CLEAR_Z, (NEGLIGIBLE_GAIN - gain) / 2)
        return cls(rows, gain, stderr, math.ceil(rows * max((stderr / enough) ** 2 - 1, 0)))

    @classmethod
    def impossible(cls, rows: int, rarer_share: float) -> "Comparison":
        """Return the comparison on too few rows, given the rarer class's share of all rows."""
        return cls(rows, wanted=max(math.ceil(AMPLE_RARER / rarer_share) - rows, rows))

    @classmethod
    def needless(cls, rows: Bools) -> "Comparison":
        """Return that of a sensor which was in the run on the marked rows, and was not kept."""
        return cls(int(rows.sum()), 0.0, 0.0)

    def justifies(self, rows: int, attempts: int) -> bool:
        """Tell whether the gain is worth narrowing a run of so many `rows` to the shared ones.

        The more rows that costs, and the more sensors have had their chance, the clearer it must
        be.
        """
        lost, z = 1 - self.rows / rows, math.sqrt(_CLEAR_Z**2 + 2 * math.log(attempts))
        needed = min(2 * lost, 1) * max(z * self.stderr, NEGLIGIBLE_GAIN / 2)
        return costs_little(self.rows, rows) or self.gain > needed

    @property
    def is_open(self) -> bool:
        """Whether the sensor may well belong in the set: nothing is known, or it seems to help."""
        return not self.gain <= max(NEGLIGIBLE_GAIN, _LIKELY_Z * self.stderr)


def costs_little(shared: int, rows: int) -> bool:
    """Tell whether a run of so many `rows` loses next to nothing if it keeps the `shared` ones."""
    return 1 - shared / rows <= _NEGLIGIBLE_LOSS


def saves_money(trial: Run, held: int) -> bool:
    """Tell whether a run's last sensor clearly stands in for a dearer one of its first `held`."""
    dearer = {i for i in range(held) if trial.sources[i].keep_cost > trial.sources[-1].keep_cost}
    if not dearer:
        return False
    pool = SubsetEvaluator(trial)
    rest = [i for i in pool.kept if i < held]
    adds = pool.score(pool.kept) - pool.score(rest)
    return not dearer.issubset(rest) and adds > _CLEAR_Z * pool.stderr(pool.kept, rest)


def advice(
    comparisons: Mapping[str, Comparison], lacking: Mapping[str, Bools], ids: pd.Index
) -> Iterator[SensorWarning]:
    """Say why sensors were left out, and which of the rows that each is `lacking` to measure."""
    settled = [name for name, found in comparisons.items() if not (found.wanted or found.is_open)]
    if settled:
        message = (
            f"The set leaves out {listing(settled)}, which added too little where measured, so "
            "that the other sensors keep all their rows."
        )
        yield SensorWarning("partly_measured", message)
    for name, (rows, gain, stderr, wanted) in comparisons.items():
        if name in settled:
            continue
        found = "too few of some class or group to compare them"
        if not math.isnan(gain):
            found = f"on which its gain is unclear: {gain:+z.3f}, with an error of {stderr:.3f}"
        missing = np.flatnonzero(lacking[name])
        some = f"all the {len(missing):,}"
        if 0 < wanted < len(missing):  # Spread out, to reach every class, group and period.
            some = f"about {wanted:,} of the {len(missing):,}"
            missing = missing[np.arange(wanted) * len(missing) // wanted]
        yield SensorWarning(
            "partly_measured",
            f"Sensor {name!r} is left out. It shares {count(rows, 'row')} with the other sensors, "
            f"{found}. To settle that, measure it on {some} rows that they have and it lacks "
            f"({listing(ids[missing])}).",
        )
