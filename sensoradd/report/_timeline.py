"""The plot of a live run."""

from typing import TYPE_CHECKING

import numpy as np

from sensoradd.report._canvas import GREEN, GREY, LITERAL, RED, axes, finish, short
from sensoradd.report._words import check_result, is_live
from sensoradd.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_VERDICTS = {
    "keep": ("Kept", GREEN),
    "drop": ("Dropped", RED),
    "inconclusive": ("Inconclusive", GREY),
}
_MOST_NAMES = 22
"""With more trials than this, the lanes are numbered instead of named."""


def plot_timeline(result: Result, ax: "Axes | None" = None) -> "Axes":
    """Plot a live run's finished trials along the stream, each with its verdict and its gain."""
    check_result(result)
    if not is_live(result):
        raise ValueError("A timeline needs a LiveController's result. For this one use plot_steps.")
    ax, trials = axes(ax), result.history
    required = [name for name in result.sensors if name not in trials["sensor"].to_numpy()]
    lanes, last = trials.index.to_numpy(), max(trials["end"], default=1)
    first_lane, edge = 1 - len(required), 1.05 * last
    named = len(required) + len(trials) <= _MOST_NAMES

    for verdict, (label, colour) in _VERDICTS.items():
        alike = trials[trials["verdict"] == verdict]
        if len(alike):
            lengths = alike["end"] - alike["start"]
            ax.barh(alike.index, lengths, 0.6, alike["start"], fc=colour, ec=colour, label=label)
    kept = trials[trials["kept"]]
    in_use = [*range(first_lane, 1), *kept.index]
    since = [0] * len(required) + [*kept["end"]]
    ax.hlines(in_use, since, edge, GREEN, lw=1.5 if named else 0.3, label="In use")
    if result.reason is not None and len(trials):
        ax.axvline(last, color="black", lw=1, ls="--", label=f"Stop: {short(result.reason)}")

    if named:
        names = map(short, [*required, *trials["sensor"]])
        ax.set_yticks(np.arange(first_lane, len(trials) + 1), names, fontsize="small", **LITERAL)
        notes = [_gain(*trial) for trial in trials[["gain", "low", "high"]].to_numpy(float)]
        beside = ax.get_yaxis_transform()
        for lane, note in enumerate(["required"] * len(required) + notes, first_lane):
            ax.text(1.01, lane, note, transform=beside, va="center", fontsize="small")
    ax.set(xlim=(0, edge), ylim=(max(lanes, default=0) + 0.7, first_lane - 0.7))
    ax.locator_params(axis="x", integer=True, nbins=6)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    return finish(ax, "Rows of the stream", "" if named else "Trials, in order", ncols=5)


def _gain(gain: float, low: float, high: float) -> str:
    return "too few rows" if np.isnan(gain) else f"PEM {gain:+z.2f} ({low:+z.2f} to {high:+z.2f})"
