"""Choose sensors on a running stream, where rows pass once and labels may come late."""

from sensoradd.live._adaptive import AdaptiveController
from sensoradd.live._controller import LiveController
from sensoradd.live._search import Trial

__all__ = ["AdaptiveController", "LiveController", "Trial"]
