"""A live run, written up as a history and a result."""

import math
from collections.abc import Iterator
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._data import Binary, Target
from sensoradd._engine.diagnostics import is_serial
from sensoradd._engine.nested import FEWEST_ROWS, Nested
from sensoradd._utils import Bools, Floats, SensorWarning, rarer_count
from sensoradd.estimate import Estimate
from sensoradd.live._search import Search, Trial
from sensoradd.live._state import State, drift_warning, spare_warning, stuck_warning
from sensoradd.measures import pem
from sensoradd.measures._tasks import evaluator_of
from sensoradd.result import Result, Snapshot

_STRETCHES = 10
"""Where labels come in runs, the estimate's error counts this many stretches instead of rows."""


def describe_trials(search: Search) -> pd.DataFrame:
    """Return a row for each finished trial, with the row count at which its sensor was retired."""
    trials = search.trials
    index = pd.RangeIndex(1, len(trials) + 1, name="step")
    history = pd.DataFrame(map(asdict, trials), index, [field.name for field in fields(Trial)])
    history["reason"] = pd.Series([trial.reason for trial in trials], index, dtype=object)
    retired = pd.Series(list(map(search.retirement, trials)), index, dtype=float)
    kept = (history["verdict"] == "keep") & retired.isna()
    return history.assign(keep_cost=1.0, kept=kept, retired=retired)


def describe_state(state: State, pos_label: Any) -> Result:
    """Return the `Result`. Its score, estimate and ranking are those of the latest rows."""
    recent, search = state.monitor.recent, state.search
    y, scores = np.array(recent.y, dtype=bool), np.array(recent.scores, dtype=float)
    serial = rarer_count(y) > 0 and is_serial(y)
    score, estimate = pem(y, scores), _estimate(y, scores, serial)
    ranking = pd.Series(scores, pd.Index(recent.ids, tupleize_cols=False), name="score")
    running = [search.offers[state.active.names[-1]].cost] if state.candidate else []
    predictor = replace(state.model(), task=Binary(pos_label=pos_label))
    return Result(
        sensors=state.kept,
        acquired=state.acquired,
        reason=search.reason,
        score=score,
        measure="pem",
        spent=math.fsum(search.costs() + running),
        keep_cost=float(len(state.kept)),
        history=describe_trials(search),
        frontier=_frontier(state, score),
        ranking=ranking.sort_values(ascending=False, kind="stable"),
        warnings=tuple(_diagnose(state, estimate, serial)),
        _outcome=Snapshot(predictor, Nested(estimate, {}), pem),
    )


def _estimate(y: Bools, scores: Floats, serial: bool) -> Estimate | None:
    """Return the interval for the latest rows' PEM, or None if one class has too few."""
    if rarer_count(y) < FEWEST_ROWS:
        return None
    groups = np.arange(len(y)) * _STRETCHES // len(y) if serial else None
    return Estimate(*evaluator_of(pem, Target(y, groups)).interval(scores))


def _frontier(state: State, score: float) -> pd.DataFrame:
    """List the sets that have been in use, each scored as today's less the gains proven since.

    Once a sensor has been retired, the gains no longer lead to today's set, which stands alone.
    """
    search, kept = state.search, state.kept
    gains = [trial.gain for trial in search.trials if trial.kept and not search.retired]
    rows = [
        (kept[:size], size, float(size), score - math.fsum(gains[i:]), size == len(kept))
        for i, size in enumerate(range(len(kept) - len(gains), len(kept) + 1))
        if size
    ]
    return pd.DataFrame(rows, columns=["sensors", "size", "cost", "score", "chosen"])


def _diagnose(state: State, estimate: Estimate | None, serial: bool) -> Iterator[SensorWarning]:
    """Yield the warnings that hold for the run as it stands."""
    if (estimate and estimate.low <= 0) if state.kept else state.search.trials:
        yield SensorWarning(
            "no_signal",
            "The sensors in use, if any, do not rank the latest rows clearly better than chance. "
            "Do not buy on this result: check the labels, let more rows pass, or try other "
            "sensors.",
        )
    if serial:
        yield SensorWarning(
            "serial_labels",
            "Labels come in long runs. A trial's bounds hold only if its blocks of rows are "
            "independent, so a useless sensor may have been kept. Pass on fewer rows, such as one "
            "from each run.",
        )
    for name in state.stuck:
        yield stuck_warning(name, state.search.offers[name].keys)
    yield from map(spare_warning, state.dead)
    expired, waiting = state.buffer.expired, len(state.buffer.labelled)
    if expired or waiting > len(state.monitor.recent.y):
        yield SensorWarning(
            "unlabelled_rows",
            f"{expired:,} rows expired without a label, and {waiting:,} labels wait for earlier "
            "ones and are not in this result. Check that lost labels are not mostly of one class, "
            "and predict more rows to release those that wait.",
        )
    if unmatched := state.buffer.unmatched:
        yield SensorWarning(
            "unknown_id",
            f"Labels that matched no pending row were ignored: {unmatched:,} so far. Check the "
            "ids, or raise max_pending.",
        )
    if state.drifts:
        yield drift_warning(state.drifts[-1], state.config.reopen)
