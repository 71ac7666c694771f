"""Try stop rules on simulated worlds, or on your own table, before paying for sensors."""

from sensoradd.simulation import worlds
from sensoradd.simulation._monte_carlo import simulate, stopping_step
from sensoradd.simulation._runs import Simulation

__all__ = ["Simulation", "simulate", "stopping_step", "worlds"]
