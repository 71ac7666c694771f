"""Add sensors one at a time, learn when to stop paying for more, and keep the fewest that serve.

Start with `Controller`. It takes one `Sensor` at each step, fuses it with the earlier ones, and
says when to stop. Its `Result` names the sensors to keep, and holds a model of them.

For binary labels the default score is PEM, the Potential Extract Measure, which is 2·AUC - 1. It is
1 for a perfect ranking, 0 for a random one and -1 for a reversed one.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # For type checkers and editors, which cannot follow `__getattr__`.
    from sensoradd import baselines as baselines
    from sensoradd import fusion as fusion
    from sensoradd import logs as logs
    from sensoradd import measures as measures
    from sensoradd import models as models
    from sensoradd import protocols as protocols
    from sensoradd import report as report
    from sensoradd import rules as rules
    from sensoradd import selection as selection
    from sensoradd import storage as storage
    from sensoradd import validation as validation
    from sensoradd._alarm import OperatingPoint as OperatingPoint
    from sensoradd._deploy import Cascade as Cascade
    from sensoradd._deploy import FusedModel as FusedModel
    from sensoradd._deploy import load_model as load_model
    from sensoradd._utils.checks import SensorWarning as SensorWarning
    from sensoradd.controller import Controller as Controller
    from sensoradd.estimate import Estimate as Estimate
    from sensoradd.estimator import SensorRegressor as SensorRegressor
    from sensoradd.estimator import SensorSelector as SensorSelector
    from sensoradd.estimator import scorer as scorer
    from sensoradd.live import AdaptiveController as AdaptiveController
    from sensoradd.live import LiveController as LiveController
    from sensoradd.ordering import prior_order as prior_order
    from sensoradd.result import Result as Result
    from sensoradd.result import Step as Step
    from sensoradd.sensor import Sensor as Sensor
    from sensoradd.sensor import split_sensors as split_sensors
    from sensoradd.simulation import Simulation as Simulation
    from sensoradd.simulation import simulate as simulate
    from sensoradd.simulation import stopping_step as stopping_step
    from sensoradd.simulation import worlds as worlds
    from sensoradd.trace import Trace as Trace

__version__ = "0.2.0"

# Each name loads on first use, so that a program pays only for the parts that it uses.
_HOMES = {
    "_alarm": ["OperatingPoint"],
    "_deploy": ["Cascade", "FusedModel", "load_model"],
    "_utils.checks": ["SensorWarning"],
    "controller": ["Controller"],
    "estimate": ["Estimate"],
    "estimator": ["SensorRegressor", "SensorSelector", "scorer"],
    "live": ["AdaptiveController", "LiveController"],
    "ordering": ["prior_order"],
    "result": ["Result", "Step"],
    "sensor": ["Sensor", "split_sensors"],
    "simulation": ["Simulation", "simulate", "stopping_step", "worlds"],
    "trace": ["Trace"],
}
_MODULES = ["baselines", "fusion", "logs", "measures", "models", "protocols", "report"]
_MODULES += ["rules", "selection", "storage", "validation"]

if not TYPE_CHECKING:
    __all__ = sorted(_MODULES + [name for names in _HOMES.values() for name in names])


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"{__name__}.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(globals()["__all__"])
