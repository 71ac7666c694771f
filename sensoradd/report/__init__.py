"""An HTML report and plots of a result. They need the `plot` extra.

Each plot draws on the matplotlib axes `ax`, or on a new figure if you give none, and returns the
axes.
"""

from sensoradd.report._page import save
from sensoradd.report._plots import plot_frontier, plot_qrecall, plot_regret, plot_steps
from sensoradd.report._timeline import plot_timeline

__all__ = ["plot_frontier", "plot_qrecall", "plot_regret", "plot_steps", "plot_timeline", "save"]
