"""Builds the history and the result of a `LiveController`."""

import math
from collections.abc import Iterator
from dataclasses import asdict, fields

import pandas as pd

from sensoradd._deploy import Predictor
from sensoradd._search.outcome import frontier_of
from sensoradd._utils import SensorWarning
from sensoradd.live._health import stuck_warning
from sensoradd.live._summary import Summary, buffer_warnings, no_signal_warning
from sensoradd.live._trials.schedule import Search, Trial
from sensoradd.live._trials.trial_state import TrialState, drift_warning, replacement_warning
from sensoradd.result import Result


def describe_trials(search: Search) -> pd.DataFrame:
    """Return a row for each finished trial, with the row count at which its sensor was retired."""
    trials = search.trials
    index = pd.RangeIndex(1, len(trials) + 1, name="step")
    history = pd.DataFrame(map(asdict, trials), index, [field.name for field in fields(Trial)])
    history["reason"] = pd.Series([trial.reason for trial in trials], index, dtype=object)
    retired = pd.Series(list(map(search.retirement, trials)), index, dtype=float)
    kept = (history["verdict"] == "keep") & retired.isna()
    return history.assign(keep_cost=1.0, kept=kept, retired=retired)


def describe_state(state: TrialState) -> Result:
    """Return the `Result`, with a model that later rows will not change."""
    latest, search, fusion = Summary.of(state.monitor.recent), state.search, state.fusion
    running = [search.offers[state.active.names[-1]].cost] if state.candidate else []
    members = tuple(map(state.active.member, range(fusion.size)))
    return state.result(
        latest,
        Predictor(members, fusion.fuser(fusion.share) if members else None, fusion.share),
        usage=None,
        sensors=state.kept,
        acquired=state.acquired,
        reason=search.reason,
        spent=math.fsum(search.costs() + running),
        keep_cost=float(len(state.kept)),
        history=describe_trials(search),
        frontier=_frontier(state, latest.score),
        warnings=tuple(_diagnose(state, latest)),
    )


def _frontier(state: TrialState, score: float) -> pd.DataFrame:
    """Return the sets that have been in use, each with the current score less the later gains.

    Once a sensor has been retired, the gains no longer add up to the current set, so only that
    set is listed.
    """
    search, kept = state.search, state.kept
    gains = [trial.gain for trial in search.trials if trial.kept and not search.retired]
    rows = [
        (kept[:size], size, float(size), score - math.fsum(gains[i:]), size == len(kept))
        for i, size in enumerate(range(len(kept) - len(gains), len(kept) + 1))
        if size
    ]
    return frontier_of(rows)


def _diagnose(state: TrialState, latest: Summary) -> Iterator[SensorWarning]:
    """Yield the warnings that hold for the run as it stands."""
    if (latest.estimate and latest.estimate.low <= 0) if state.kept else state.search.trials:
        yield no_signal_warning()
    if latest.serial:
        yield SensorWarning(
            "serial_labels",
            "Labels come in long runs. A trial's bounds hold only if its blocks of rows are "
            "independent, so a useless sensor may have been kept. Pass on fewer rows, such as one "
            "from each run.",
        )
    for name in state.stuck:
        yield stuck_warning(name, state.search.offers[name].keys)
    for name in state.dead:
        yield replacement_warning(name, state.config.auto_reopen)
    yield from buffer_warnings(state.buffer, len(latest.y))
    if state.drifts:
        yield drift_warning(state.drifts[-1], state.config.auto_reopen)
