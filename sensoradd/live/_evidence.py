"""How well a stream is being ranked: its latest scores, their PEM by blocks, and any drift."""

import math
from collections.abc import Hashable
from copy import deepcopy
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np
from river import base

from sensoradd.measures import pem
from sensoradd.measures._ranking import sorted_pem

FEWEST_BLOCKS = 5
"""No figure is given for fewer blocks than this, because their variance is too uncertain."""

_BLOCK_ROWS_PER_CLASS = 10
"""Rows of each class in a block: enough for a PEM, and few enough to be neighbours in time."""

_MOST_OF_A_CLASS = 1_000
"""A block forgets older rows than these, so that a long run of one label costs no memory."""

_RECENT_ROWS = 5_000
"""Rows behind a result's score: enough for a narrow interval, in bounded memory."""

_MOST_BLOCKS = 2_000
"""The most block PEMs kept. At this count the middle half is dropped, so memory is bounded."""

_ROWS_AFTER_DRIFT = 250
"""Rows that the estimate keeps at a drift: about as many as a sudden one takes to detect."""

_PAGE_HINKLEY: dict[str, Any] = {"min_instances": 10, "delta": 0.05, "threshold": 2.5}
"""The default detector's settings, in blocks and PEM, scaled to a block's noise of about 0.15."""


@dataclass(eq=False)
class PemBlock:
    """A block of neighbouring rows, gathered until there are 10 of each class.

    Rows are compared only within a block. Pooled over a longer time, any score that follows the
    class share would rank well without telling one row from its neighbour.
    """

    negatives: list[tuple[float, ...]] = field(default_factory=list)
    positives: list[tuple[float, ...]] = field(default_factory=list)

    def add(self, y: bool, scores: tuple[float, ...]) -> tuple[int, list[float]] | None:
        """Add a row's scores under one or more rankings.

        If that fills the block, return its number of rows and each ranking's PEM, and start afresh.
        """
        rows = self.positives if y else self.negatives
        rows.append(scores)
        del rows[:-_MOST_OF_A_CLASS]
        if min(len(self.negatives), len(self.positives)) < _BLOCK_ROWS_PER_CLASS:
            return None
        table = np.array(self.negatives + self.positives)
        labels = np.arange(len(table)) >= len(self.negatives)
        self.negatives, self.positives = [], []
        return len(table), [sorted_pem(labels, ranking) for ranking in table.T]


@dataclass(eq=False)
class RecentRows:
    """The latest labelled rows, with the scores that they were given before their labels came."""

    ids: list[Hashable] = field(default_factory=list)
    y: list[bool] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)

    @property
    def pem(self) -> float:
        return pem(np.array(self.y, bool), np.array(self.scores, float))

    def add(self, id: Hashable, y: bool, score: float) -> None:
        """Add a row, and forget the oldest if there are too many."""
        self.ids.append(id)
        self.y.append(y)
        self.scores.append(score)
        del self.ids[:-_RECENT_ROWS], self.y[:-_RECENT_ROWS], self.scores[:-_RECENT_ROWS]

    def last(self, rows: int) -> "RecentRows":
        start = max(len(self.y) - rows, 0)
        return RecentRows(self.ids[start:], self.y[start:], self.scores[start:])


@dataclass(eq=False)
class DriftMonitor:
    """A monitor that feeds a copy of a river drift detector with the PEM of each block of rows.

    The copy's state is always that of a fresh `template` fed with `pems`, so it needs no saving.
    A detector of errors, such as DDM, is fed a 1 for each misranked pair of rows instead. The
    default is the test for a fall in the mean of Page (1954), Biometrika 41, 100-115.
    """

    template: Any = None
    recent: RecentRows = field(default_factory=RecentRows)
    pems: list[float] = field(default_factory=list)
    block: PemBlock = field(default_factory=PemBlock)

    def __post_init__(self) -> None:
        self._start_from(self.pems)

    @property
    def level(self) -> float:
        """The baseline PEM, which is the mean of the earlier half of the blocks; NaN if none."""
        return fmean(self.pems[: len(self.pems) // 2 + 1]) if self.pems else math.nan

    def add(self, id: Any, y: bool, score: float) -> float | None:
        """Add a labelled row. If PEM has fallen, return the level that it had."""
        self.recent.add(id, y, score)
        if not (closed := self.block.add(y, (score,))):
            return None
        self.pems += closed[1]
        if self._detects(self.pems[-1]):
            fallen, level = fmean(self.pems[-FEWEST_BLOCKS:]) < fmean(self.pems), self.level
            self.recent = self.recent.last(_ROWS_AFTER_DRIFT)
            self._start_from([])
            return level if fallen else None
        if len(self.pems) >= _MOST_BLOCKS:  # The earliest stay, or a slow fall would never show.
            self._start_from(self.pems[: _MOST_BLOCKS // 4] + self.pems[-_MOST_BLOCKS // 4 :])
        return None

    def keep_baseline(self) -> None:
        """Forget the later half of the blocks, and so any recent fall."""
        self._start_from(self.pems[: len(self.pems) // 2])

    def _start_from(self, pems: list[float]) -> None:
        """Replace the detector with a fresh copy that has been fed `pems`."""
        from river.drift import PageHinkley

        own = PageHinkley(**_PAGE_HINKLEY, mode="down") if self.template is None else self.template
        self.pems, self._detector = pems, own.clone() if hasattr(own, "clone") else deepcopy(own)
        for value in pems:
            self._detects(value)

    def _detects(self, pem: float) -> bool:
        """Feed the detector one block, and tell whether it fired."""
        from river.drift.binary import FHDDM

        values: list[float] = [pem]
        if isinstance(self._detector, base.BinaryDriftDetector):
            pairs = _BLOCK_ROWS_PER_CLASS
            errors = round(pairs * (1 - pem) / 2)  # Their share is 1 - AUC, and is spread evenly.
            counts_hits = isinstance(self._detector, FHDDM)  # It fires when its ones grow rarer.
            values = [(pair * errors % pairs < errors) != counts_hits for pair in range(pairs)]
        for value in values:
            self._detector.update(value)
            if self._detector.drift_detected:
                return True
        return False
