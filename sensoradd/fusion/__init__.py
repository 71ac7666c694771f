"""Ways to fuse several sensors into one ranking."""

from sensoradd.fusion._mean import Mean
from sensoradd.fusion._stack import Stack

__all__ = ["Mean", "Stack"]
