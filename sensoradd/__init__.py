"""Add sensors one at a time, learn when to stop paying for more, and keep the fewest that serve."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sensoradd import fusion, measures, models, protocols, rules, selection, validation
from sensoradd._deployed import FusedModel, load_model
from sensoradd._diagnostics import SensorWarning
from sensoradd.controller import Controller
from sensoradd.estimate import Estimate
from sensoradd.ordering import prior_order
from sensoradd.result import Result, Step
from sensoradd.sensor import Sensor, split_sensors
from sensoradd.trace import Trace

if TYPE_CHECKING:
    from sensoradd import baselines, report, storage
    from sensoradd.estimator import SensorSelector, scorer
    from sensoradd.live import LiveController
    from sensoradd.simulation import Simulation, simulate, stopping_step, worlds

__version__ = "0.1.0"

__all__ = [
    "Controller",
    "Estimate",
    "FusedModel",
    "LiveController",
    "Result",
    "Sensor",
    "SensorSelector",
    "SensorWarning",
    "Simulation",
    "Step",
    "Trace",
    "baselines",
    "fusion",
    "load_model",
    "measures",
    "models",
    "prior_order",
    "protocols",
    "report",
    "rules",
    "scorer",
    "selection",
    "simulate",
    "split_sensors",
    "stopping_step",
    "storage",
    "validation",
    "worlds",
]

# These load on first use, so that importing the package costs little more than importing pandas.
_LAZY = {
    "LiveController": "live",
    "SensorSelector": "estimator",
    "Simulation": "simulation",
    "baselines": "baselines",
    "report": "report",
    "scorer": "estimator",
    "simulate": "simulation",
    "stopping_step": "simulation",
    "storage": "storage",
    "worlds": "simulation",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f"{__name__}.{_LAZY[name]}")
    return module if name == _LAZY[name] else getattr(module, name)


def __dir__() -> list[str]:
    return sorted(__all__)
