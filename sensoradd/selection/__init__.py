"""Ways to choose the minimal set among the acquired sensors."""

from sensoradd.selection._prune import Prune
from sensoradd.selection._simple import KeepAll, Prefix

__all__ = ["KeepAll", "Prefix", "Prune"]
