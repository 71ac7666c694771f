"""Ways to choose the minimal set among the acquired sensors."""

from sensoradd.selection._prefix import KeepAll, Prefix
from sensoradd.selection._prune import Prune

__all__ = ["KeepAll", "Prefix", "Prune"]
