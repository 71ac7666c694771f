"""The parts of a result that both stream controllers compute in the same way."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sensoradd._data import Response, is_serial
from sensoradd._search.nested import FEWEST_ROWS
from sensoradd._utils import Bools, SensorWarning, rarer_count
from sensoradd.estimate import Estimate
from sensoradd.live._buffer import LabelBuffer
from sensoradd.live._evidence import RecentRows
from sensoradd.measures import pem
from sensoradd.measures._interval import interval
from sensoradd.measures._tasks import evaluator_of

_STRETCHES = 10
"""Where labels come in runs, the estimate's error counts this many stretches instead of rows."""


class Summary(NamedTuple):
    """The latest rows' labels, whether those come in runs, and the PEM of the rows' scores.

    The `estimate` is None if one class has too few rows.
    """

    y: Bools
    serial: bool
    score: float
    estimate: Estimate | None
    ranking: pd.Series

    @classmethod
    def of(cls, recent: RecentRows, most: float = math.inf) -> "Summary":
        """Summarise the recent rows, or only the latest `most` of them."""
        rows = slice(int(max(len(recent.y) - most, 0)), None)
        y, scores = np.array(recent.y[rows], bool), np.array(recent.scores[rows], float)
        serial, estimate = rarer_count(y) > 0 and is_serial(y), None
        if rarer_count(y) >= FEWEST_ROWS:
            groups = np.arange(len(y)) * _STRETCHES // len(y) if serial else None
            estimate = Estimate(*interval(evaluator_of(pem, Response(y, groups)), scores))
        ranking = pd.Series(scores, pd.Index(recent.ids[rows], tupleize_cols=False), name="score")
        ranking = ranking.sort_values(ascending=False, kind="stable")
        return cls(y, serial, pem(y, scores), estimate, ranking)


def no_signal_warning() -> SensorWarning:
    """Return the warning that the sensors in use do no better than chance."""
    return SensorWarning(
        "no_signal",
        "The sensors in use, if any, do not rank the latest rows clearly better than chance. "
        "Do not buy on this result: check the labels, let more rows pass, or try other sensors.",
    )


def buffer_warnings(buffer: LabelBuffer[Any], learned: int) -> Iterator[SensorWarning]:
    """Yield the warnings about lost, waiting and stray labels, for a result of `learned` rows."""
    expired, waiting = buffer.expired, len(buffer.labelled)
    if expired or waiting > learned:
        yield SensorWarning(
            "unlabelled_rows",
            f"{expired:,} rows expired without a label, and {waiting:,} labels wait for earlier "
            "ones and are not in this result. Check that lost labels are not mostly of one class, "
            "and predict more rows to release those that wait.",
        )
    if buffer.unmatched:
        yield SensorWarning(
            "unknown_id",
            f"Labels that matched no pending row were ignored: {buffer.unmatched:,} so far. Check "
            "the ids, or raise max_pending.",
        )
