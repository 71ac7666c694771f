"""The plots of a result and of a simulation."""

from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from sensoradd._data import Binary
from sensoradd._utils import check_choice, subsample
from sensoradd.measures._ranking import Ranking
from sensoradd.report._canvas import BLUE, GREEN, GREY, LITERAL, RED, axes, finish, short
from sensoradd.report._words import measure_name
from sensoradd.result import Result, batch_outcome, outcome_of
from sensoradd.sensor import Prices
from sensoradd.simulation import Simulation

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_Z = 1.96
"""The standard errors to each side of a 95% interval."""

_MOST_NAMES = 40
"""With more steps than this, the axis shows numbers instead of names."""

_MOST_RULES = 18
"""The legend names no more rules than this, the efficient ones first."""

_MOST_POINTS = 1000
"""A plot has about this many points at most, so that the file stays small for a long stream."""

_FOR_A_STREAM = "For a live run, use plot_timeline."


def plot_steps(result: Result, ax: "Axes | None" = None) -> "Axes":
    """Plot the score after each step, with each sensor's own score, the stop and the kept sensors.

    The band reaches 1.96 standard errors to each side of the score.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sensoradd import Controller, Sensor
    >>> result = Controller([0, 1] * 50).run([Sensor("level", [1, 9, 2, 8] * 25)])
    >>> plot_steps(result, Figure().subplots()).get_ylabel()
    'PEM'
    """
    outcome, ax = batch_outcome("plot_steps", result, _FOR_A_STREAM), axes(ax)
    trace, history = outcome.run.trace, result.history
    steps, scores = history.index.to_numpy(), history["score"].to_numpy(float)
    kept = history["kept"].to_numpy(bool)
    records = map(outcome.acquisition.record, result.acquired)
    margins = _Z * np.array([record["score_stderr"] for record in records])
    low, high = scores - margins, np.minimum(scores + margins, trace.ceiling)
    named = len(steps) <= _MOST_NAMES
    size = 6 if named else 3

    if len(steps):
        edges = [0.85, 1.15] if len(steps) == 1 else steps  # A band needs some width.
        ax.fill_between(edges, low, high, color=BLUE, alpha=0.15, lw=0)
        dot = "." if named else ""
        ax.plot(steps, scores, color=BLUE, marker=dot, label="All so far, with 95% band")
        ax.plot(steps, outcome.alone, "x", color=GREY, ms=size - 1, label="Each sensor alone")
        ax.plot(steps[kept], scores[kept], "o", color=GREEN, ms=size + named, label="Kept")
        ax.axhline(result.score, color=GREEN, lw=1, ls="--", label="The kept set's score")
    ax.axhline(trace.chance, color="black", lw=0.8, ls=":", label="Chance")
    if result.reason is not None and len(steps):
        ax.axvline(len(steps), color=RED, lw=1, label=f"Stop: {short(result.reason)}")

    ax.set_xlim(0.4 if named else 0, len(steps) * (1 if named else 1.02) + 0.6)
    if named:
        names = map(short, history["sensor"])
        ax.set_xticks(steps, names, rotation=50, ha="right", rotation_mode="anchor", **LITERAL)
        for label, keep in zip(ax.get_xticklabels(), kept, strict=True):
            label.set(fontsize="small", fontweight="bold" if keep else "normal")
    return finish(ax, "Sensors, in the order added", short(measure_name(result), 40))


def plot_qrecall(result: Result, ax: "Axes | None" = None) -> "Axes":
    """Plot the share of positives found against the quota, beside a random and a perfect ranking.

    The kept sensors were chosen on these rows, so the curve is optimistic, as the result's score
    is.
    """
    outcome = batch_outcome("plot_qrecall", result, _FOR_A_STREAM)
    y, _, task, weights = outcome.run.evaluator.target
    if not isinstance(task, Binary):
        raise ValueError(
            f"Qrecall needs binary labels, not task={task.name!r}. report.save shows how this "
            "result errs."
        )
    ranking, ax = Ranking(y, outcome.subsets.fused, weights), axes(ax)
    rows, positives = ranking.rows, ranking.positives
    # Rare positives put the curve's whole rise among the first few quotas.
    spread = np.linspace(0, 1, _MOST_POINTS // 2)
    quotas = np.unique(np.round([spread * rows, rows**spread]).astype(int))
    taken = np.concatenate([[0], ranking.quotas])[quotas]
    found = np.concatenate([[0], ranking.hits])[quotas] / positives

    ax.plot(taken, found, color=GREEN, lw=2, label="Kept sensors", zorder=3)
    ax.plot([0, positives, rows], [0, 1, 1], color=GREY, ls="--", lw=1, label="Perfect")
    ax.plot([0, rows], [0, 1], color=GREY, ls=":", lw=1, label="Random")
    ax.set(xlim=(0, rows), ylim=(0, 1.03))
    ax.locator_params(axis="x", integer=True)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.yaxis.set_major_formatter("{x:.0%}")
    return finish(ax, "Quota: rows taken from the top", "Qrecall: positives found")


def plot_predictions(result: Result, ax: "Axes") -> "Axes":
    """Plot the kept sensors' validated predictions of a quantity against the true values."""
    outcome = batch_outcome("plot_predictions", result)
    rows = subsample(outcome.run.evaluator.y, _MOST_POINTS)
    true, predicted = outcome.run.evaluator.y[rows], outcome.subsets.fused[rows]
    ends = [true.min(), true.max()]
    ax.plot(true, predicted, ".", color=BLUE, alpha=0.4, mew=0, label="A row")
    ax.plot(ends, ends, color=GREY, ls="--", lw=1, label="Perfect")
    return finish(ax, "True value", "Predicted value")


def plot_frontier(result: Result, ax: "Axes | None" = None) -> "Axes":
    """Plot the best score found for each cost of keeping, with the kept set and the full set."""
    outcome, ax = outcome_of(result), axes(ax)
    frontier, history = result.frontier, result.history
    best = frontier["score"].cummax()

    ax.step(frontier["cost"], best, ".-", where="post", color=BLUE, label="Best found for the cost")
    kept = f"Kept: {len(result.sensors):,}"
    ax.plot(result.keep_cost, result.score, "o", color=GREEN, ms=10, label=kept)
    highest_cost = result.keep_cost
    if len(history) and outcome:
        highest_cost = Prices(outcome.acquisition.sources).total()
        whole = f"All tried: {len(history):,}"
        ax.plot(highest_cost, history["score"].iloc[-1], "s", color=RED, label=whole)
    ax.set_xlim(0, 1.05 * highest_cost or 1)
    ax.locator_params(axis="x", integer=True)
    return finish(ax, "Cost to keep", short(measure_name(result), 40))


def plot_regret(
    simulation: Simulation, ax: "Axes | None" = None, *, world: str | None = None
) -> "Axes":
    """Plot each rule's mean regret against its mean spend, from a `simulation`.

    The means are those of one `world`, or by default of all. The bars reach 1.96 Monte Carlo
    standard errors to each side. A line joins the rules that no other beats.
    """
    if not isinstance(simulation, Simulation):
        raise TypeError(f"simulation must come from simulate(), got {type(simulation).__name__}.")
    worlds = simulation.runs["world"].unique()
    if world is None:
        rules = simulation.summary(pooled=True)
    else:
        check_choice("world", world, worlds)
        rules = simulation.summary().loc[world]
        worlds = [world]
    ax = axes(ax)

    efficient = rules[rules["efficient"]].sort_values("cost")
    handles = ax.plot(efficient["cost"], efficient["regret"], color=GREY, lw=1, ls="--")
    labels = ["Least regret for the spend"]
    named = rules.sort_values("efficient", ascending=False, kind="stable").index[:_MOST_RULES]
    errors = _Z * rules[["regret_se", "cost_se"]].fillna(0)
    for (name, rule), marker in zip(rules.iterrows(), cycle("osD^vPX")):
        shape, colour = (marker, None) if name in named else (".", GREY)
        point = rule["cost"], rule["regret"]
        bars = ax.errorbar(*point, *errors.loc[name], marker=shape, color=colour, lw=1, ls="")
        if name in named:
            handles.append(bars.lines[0])
            labels.append(short(name, 30))

    ax.set_xlim(left=0)
    where = short(worlds[0], 30) if len(worlds) == 1 else f"{len(worlds):,} worlds"
    beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": 1}
    xlabel = f"Mean spend on trying sensors (simulated: {where})"
    return finish(ax, xlabel, "Mean regret, in PEM", handles=handles, labels=labels, **beside)
