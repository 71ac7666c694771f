"""Watches the PEM of the sensors in use for a fall."""

import copy
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from sensoradd.live._evidence import FEWEST_BLOCKS, Block, Recent

_MOST_BLOCKS = 2_000
_ROWS_AFTER_DRIFT = 250


def default_detector() -> Any:
    """Return Page-Hinkley, scaled to block PEM, whose noise is about 0.15."""
    from river import drift

    return drift.PageHinkley(min_instances=10, delta=0.05, threshold=2.5, mode="down")


@dataclass(eq=False)
class Watch:
    """Feeds a river drift detector with the PEM of each block of rows.

    The detector's state is always that of a fresh one fed with `pems`, so it needs no saving.
    """

    recent: Recent = field(default_factory=Recent)
    pems: list[float] = field(default_factory=list)
    block: Block = field(default_factory=Block)

    def start(self, detector: Any) -> "Watch":
        """Watch with a copy of `detector`."""
        self._template = detector
        self._detector = detector.clone() if hasattr(detector, "clone") else copy.deepcopy(detector)
        for pem in self.pems:
            self._detector.update(pem)
        return self

    def add(self, id: Any, y: bool, score: float) -> bool:
        """Add a labelled row, and tell whether PEM has fallen."""
        self.recent.add(id, y, score)
        if not self.block.add(y, (score,)):
            return False
        self.pems += self.block.close()[1]
        self._detector.update(self.pems[-1])
        if self._detector.drift_detected:
            fallen = fmean(self.pems[-FEWEST_BLOCKS:]) < fmean(self.pems)
            self.recent.keep(_ROWS_AFTER_DRIFT)
            self.pems = []
            self.start(self._template)
            return fallen
        if len(self.pems) >= _MOST_BLOCKS:  # The earliest stay, or a slow fall would never show.
            del self.pems[_MOST_BLOCKS // 4 : -_MOST_BLOCKS // 4]
            self.start(self._template)
        return False
