"""Try stop rules on simulated worlds, or on your own table, before paying for sensors."""

from sensoradd.simulation import worlds
from sensoradd.simulation._simulate import simulate, stopping_step
from sensoradd.simulation._summary import Simulation

__all__ = ["Simulation", "simulate", "stopping_step", "worlds"]
