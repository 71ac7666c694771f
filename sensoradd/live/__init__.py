"""Choose sensors on a running stream, where rows pass once and labels may come late."""

from sensoradd.live._adaptive.adaptive_controller import AdaptiveController
from sensoradd.live._trials.live_controller import LiveController
from sensoradd.live._trials.schedule import Trial

__all__ = ["AdaptiveController", "LiveController", "Trial"]
