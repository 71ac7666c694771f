"""Turns time-stamped logs and a list of events into labelled rows, and judges alarms on them."""

from sensoradd.logs._events import alarms, label
from sensoradd.logs._windows import windows

__all__ = ["alarms", "label", "windows"]
