"""Plots with lanes along time: the sensors of a stream, and the run-up to each event."""

from typing import TYPE_CHECKING, Any

import numpy as np

from sensoradd._alarm import OperatingPoint
from sensoradd.logs._stamps import Stamps
from sensoradd.report._canvas import BLUE, GREEN, GREY, LITERAL, RED, axes, finish, short
from sensoradd.report._words import percent
from sensoradd.result import Result, Usage, outcome_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_VERDICTS = {
    "keep": ("Kept", GREEN),
    "drop": ("Dropped", RED),
    "inconclusive": ("Inconclusive", GREY),
}

DEPARTURES = {
    "dead": ("Died", "X", RED),
    "no_signal": ("No signal", "o", GREY),
    "redundant": ("Redundant", "s", BLUE),
    "too_dear": ("Too dear", "D", "black"),
}
"""The title, marker and colour of each reason for which a sensor leaves an adaptive run's set."""

_MOST_LANES = 22
"""With more lanes than this, the axis shows numbers instead of names."""

_MOST_EVENTS, _MOST_NAMED_EVENTS, _COLUMNS = 200, 40, 240
"""Of more events, an even sample is drawn. An event's lane has so many columns."""


def plot_timeline(result: Result, ax: "Axes | None" = None) -> "Axes":
    """Plot the `result` of a stream against the row count.

    For a `LiveController` it shows each finished trial, with its verdict and its gain. For an
    `AdaptiveController` it shows when each sensor was in use, and why it left.
    """
    if outcome_of(result) is not None:
        raise ValueError(
            "A timeline needs the result of a LiveController or an AdaptiveController. For this "
            "one use plot_steps."
        )
    ax = axes(ax)
    return _plot_periods(result, result.usage, ax) if result.usage else _plot_trials(result, ax)


def plot_run_ups(point: OperatingPoint, ax: "Axes") -> "Axes":
    """Draw a lane for each event, shaded by the level that the threshold is compared with."""
    assert point.by_event is not None
    rates, events = point.by_event.rates, point.by_event.rates.events
    assert events is not None
    record, leads = rates.record, events.leads(rates.levels >= point.threshold)
    order = np.argsort(leads, kind="stable")[::-1]  # The missed events come first.
    shown = order[np.linspace(0, len(order) - 1, min(len(order), _MOST_EVENTS)).astype(int)]
    starts, step = events.starts.take(shown), record.step * record.clock.scale
    # An event with an end is followed for as long as a usual one lasts.
    after = max(-np.median(record.stamps.lag(events.bounds[1] - 1, events.starts)), 0)
    before = 2 * max(events.reach, after, step)
    offsets = np.linspace(-before, after, _COLUMNS + 1)[:-1].astype(np.int64)
    cells = Stamps(starts.units.repeat(_COLUMNS), (starts.ticks[:, None] + offsets).ravel())
    rows = record.stamps.count_until(*cells) - 1
    levels = np.where(record.stamps.lag(rows, cells) < step, rates.levels[rows], np.nan)
    name, size = rates.unit(before / record.clock.scale)
    size, lanes = size * record.clock.scale, np.arange(len(shown))

    shading: Any = {"cmap": "Blues", "vmin": 0, "vmax": 1, "interpolation": "nearest"}
    extent = (-before / size, after / size, len(lanes) - 0.5, -0.5)
    image = ax.imshow(levels.reshape(len(lanes), -1), aspect="auto", extent=extent, **shading)
    ax.set_facecolor("0.85")
    held = f", least of {point.persist} rows" if point.persist > 1 else ""
    scale = ax.figure.colorbar(image, ax=ax, label=f"Probability{held}; the line is the threshold")
    scale.ax.axhline(point.threshold, color=RED)
    marks: Any = {"color": RED, "ms": 5, "clip_on": False}
    ax.plot(-leads[shown] / size, lanes, "o", mec="white", mew=0.5, label="First alarm", **marks)
    if len(missed := lanes[np.isnan(leads[shown])]):
        ax.plot(np.zeros(len(missed)), missed, "x", label="Missed", **marks)
    ax.axvline(-events.reach / size, color=GREY, ls="--", lw=1, label="Start of the horizon")
    units = [""] * len(lanes) if record.by is None else map(short, record.units[starts.units])
    names = map("{} {!s:.16}".format, units, record.clock.times(starts.ticks))
    named: Any = (lanes, list(names)) if len(lanes) <= _MOST_NAMED_EVENTS else ([], [])
    ax.set_yticks(*named, fontsize=6.5, **LITERAL)
    finish(ax, f"{name.capitalize() or 'Time'} from the failure", "").grid(False)
    return ax


def _plot_periods(result: Result, usage: Usage, ax: "Axes") -> "Axes":
    periods = result.history
    codes, names = periods["sensor"].factorize()
    lanes, ends = codes + 1, periods["end"].fillna(usage.rows).to_numpy()
    named = len(names) <= _MOST_LANES
    size = 6 if named else 3

    if len(periods):
        ax.barh(lanes, ends - periods["start"], 0.5, periods["start"], fc=GREEN, label="In use")
    for reason, (label, marker, colour) in DEPARTURES.items():
        if (alike := (periods["reason"] == reason).to_numpy()).any():
            ax.plot(ends[alike], lanes[alike], marker, color=colour, ms=size, label=label)

    notes = [f"read on {percent(usage.readings[name] / usage.rows)} of rows" for name in names]
    _label_lanes(ax, 1, list(names), notes, 1.02 * max(usage.rows, 1))
    return finish(ax, "Rows of the stream", "" if named else "Sensors, by first use", ncols=5)


def _plot_trials(result: Result, ax: "Axes") -> "Axes":
    trials = result.history
    required = _required(result)
    # The result does not say when a required sensor was retired, so its lane has only a note.
    still_on = [lane for lane, name in enumerate(required) if name in result.sensors]
    last = max(trials["end"], default=1)
    first_lane, edge = 1 - len(required), 1.05 * max([last, *trials["retired"].dropna()])
    named = len(required) + len(trials) <= _MOST_LANES

    for verdict, (label, colour) in _VERDICTS.items():
        alike = trials[trials["verdict"] == verdict]
        if len(alike):
            lengths = alike["end"] - alike["start"]
            ax.barh(alike.index, lengths, 0.6, alike["start"], fc=colour, ec=colour, label=label)
    kept = trials[trials["verdict"] == "keep"]
    in_use = [*(first_lane + lane for lane in still_on), *kept.index]
    since = [0] * len(still_on) + [*kept["end"]]
    until = [edge] * len(still_on) + [*kept["retired"].fillna(edge)]
    ax.hlines(in_use, since, until, GREEN, lw=1.5 if named else 0.3, label="In use")
    if result.reason is not None and len(trials):
        ax.axvline(last, color="black", lw=1, ls="--", label=f"Stop: {short(result.reason)}")

    notes = ["required" if name in result.sensors else "required, now retired" for name in required]
    notes += [_gain(*trial) for trial in trials[["gain", "low", "high"]].to_numpy(float)]
    names = [*required, *trials["sensor"]]
    _label_lanes(ax, first_lane, names, notes, edge)
    return finish(ax, "Rows of the stream", "" if named else "Trials, in order", ncols=5)


def _required(result: Result) -> list[str]:
    """Return the sensors that were switched on without a trial, even if they are now retired."""
    tried, last = set(result.history["sensor"]), result.acquired[-1:]
    # Until the run stops, one more sensor is on trial, and a new one is the last acquired.
    on_trial = set(last).difference(result.sensors) if result.reason is None else set()
    return [name for name in result.acquired if name not in tried | on_trial]


def _label_lanes(ax: "Axes", first: int, names: list[str], notes: list[str], edge: float) -> None:
    """Set the axes for lanes numbered from `first`. If they are few, write names and notes."""
    if len(names) <= _MOST_LANES:
        ax.set_yticks(first + np.arange(len(names)), map(short, names), fontsize="small", **LITERAL)
        for lane, note in enumerate(notes, first):
            ax.text(1.01, lane, note, transform=ax.get_yaxis_transform(), va="center", size="small")
    ax.set(xlim=(0, edge), ylim=(first + len(names) - 0.3, first - 0.7))
    ax.locator_params(axis="x", integer=True, nbins=6)
    ax.xaxis.set_major_formatter("{x:,.0f}")


def _gain(gain: float, low: float, high: float) -> str:
    return "too few rows" if np.isnan(gain) else f"PEM {gain:+z.2f} ({low:+z.2f} to {high:+z.2f})"
