"""Ways to fuse several sensors into one ranking."""

from sensoradd.fusion._dynamic import Dynamic
from sensoradd.fusion._joint import Joint
from sensoradd.fusion._mean import Mean
from sensoradd.fusion._meta import Arbiter, Combiner
from sensoradd.fusion._stack import Stack
from sensoradd.fusion._voting import Bayes, Majority, Weighted

__all__ = [
    "Arbiter",
    "Bayes",
    "Combiner",
    "Dynamic",
    "Joint",
    "Majority",
    "Mean",
    "Stack",
    "Weighted",
]
