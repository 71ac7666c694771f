"""The sequential test of a candidate: PEM by blocks of rows, and a confidence sequence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import scipy

from sensoradd.fusion._online import OnlineFusion
from sensoradd.live._evidence import FEWEST_BLOCKS, PemBlock, RecentRows
from sensoradd.live._trials.active import ActiveRow

_ALPHA = 0.05
"""The chance that one bound is ever on the wrong side of the truth."""

_MIXTURE = 3.2
"""The mixture's weight, in blocks, that makes the bounds tightest near 20 blocks."""

_LEAST_SPREAD = 0.05
"""A pseudo-deviation in the variance, so that a few equal blocks do not give an error of 0."""


@dataclass(eq=False)
class Candidate:
    """The sensor on trial, and the fused ranking without and with it, block by block.

    Attributes
    ----------
    start
        How many rows had passed when it was switched on.
    fusion, baseline
        The fusions with and without it. Both train on the same rows, so that neither wins by
        knowing newer ones.
    rows, covered
        Labelled rows since it was switched on, and those of them on which it had a reading.
    judged
        Rows in closed blocks.
    scored, block
        Whether it has given a score in the open block, and that block.
    without, with_it
        Each closed block's PEM. A block in which it gave no score is an outage, and is left out.
    recent
        The rows as scored with the candidate.
    alone, marks
        The open block, and each closed one's PEM, as ranked by the candidate alone.
    """

    start: int
    fusion: OnlineFusion
    rows: int = 0
    covered: int = 0
    judged: int = 0
    scored: bool = False
    block: PemBlock = field(default_factory=PemBlock)
    without: list[float] = field(default_factory=list)
    with_it: list[float] = field(default_factory=list)
    recent: RecentRows = field(default_factory=RecentRows)
    alone: PemBlock = field(default_factory=PemBlock)
    marks: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.baseline = self.fusion.without(-1)

    def judge(self, row: ActiveRow, pair: tuple[float, float]) -> bool:
        """Add a row, given its scores without and with the candidate. Tell if a block closed."""
        without, with_it = pair
        if math.isnan(with_it):  # Gaps delay its warm-up, but the row counts towards max_rows.
            with_it = without
        elif not math.isnan(own := float(row.log_ratios[-1])):
            self.scored = True
            if closed := self.alone.add(row.y, (own,)):
                self.marks += closed[1]
        self.recent.add(row.id, row.y, with_it)
        if not (closed := self.block.add(row.y, (without, with_it))):
            return False
        rows, (without, with_it) = closed
        if self.scored:
            self.without.append(without)
            self.with_it.append(with_it)
        self.judged, self.scored = self.judged + rows, False
        return True

    def gain(self) -> tuple[float, float, float, float]:
        """Return the mean gain in PEM, its standard error and its bounds; NaN if too early.

        The bounds are a confidence sequence, which allows for being read after every block. It is
        Robbins's normal mixture, with its quantile moved to Student's t as the spread is estimated.

        References
        ----------
        Howard, Ramdas, McAuliffe and Sekhon (2021). Time-uniform, nonparametric, nonasymptotic
        confidence sequences. Annals of Statistics 49(2).
        """
        gains, n = np.subtract(self.with_it, self.without), len(self.with_it)
        if n < FEWEST_BLOCKS:
            return math.nan, math.nan, math.nan, math.nan
        gain = float(gains.mean())
        stderr = math.sqrt((n * gains.var() + _LEAST_SPREAD**2) / (n - 1) / n)
        z = math.sqrt((1 + _MIXTURE / n) * math.log((1 + n / _MIXTURE) / (2 * _ALPHA) ** 2))
        radius = -float(scipy.special.stdtrit(n - 1, scipy.special.ndtr(-z))) * stderr
        most = 2.0 if any(self.without) else 1.0  # Over chance, the gain is itself a PEM.
        return gain, stderr, max(gain - radius, -most), min(gain + radius, most)

    def verdict(self, min_gain: float, max_rows: int) -> str | None:
        """Return "keep", "drop" or "inconclusive", or None to go on."""
        *_, low, high = self.gain()
        if low > 0:
            return "keep"
        if high < min_gain:
            return "drop"
        return "inconclusive" if self.judged >= max_rows else None


def mean_pem(blocks: Sequence[float]) -> float:
    """Return the mean of the blocks' PEM, or NaN if they are too few to judge by."""
    return math.fsum(blocks) / len(blocks) if len(blocks) >= FEWEST_BLOCKS else math.nan
