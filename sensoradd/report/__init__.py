"""Plots, and a page for whoever signs the order. They need `pip install "sensoradd[plot]"`.

Each plot draws on the matplotlib `Axes` that it is given, or on a new figure, and returns it.
"""

from sensoradd.report._page import save
from sensoradd.report._plots import (
    plot_frontier,
    plot_qrecall,
    plot_regret,
    plot_steps,
)
from sensoradd.report._timeline import plot_timeline

__all__ = ["plot_frontier", "plot_qrecall", "plot_regret", "plot_steps", "plot_timeline", "save"]
