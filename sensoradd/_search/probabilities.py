"""Validated scores of binary labels, put on the scale of the probabilities that a model gives."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from sensoradd._checks.duplicates import refine_patterns
from sensoradd._data import Readings, any_present
from sensoradd._deploy import Predictor
from sensoradd._search.run import Run
from sensoradd._utils import Bools, Floats, expit
from sensoradd.fusion._joint.fusion import JointFuser
from sensoradd.fusion._mean import MeanTally
from sensoradd.fusion._refit import RefitTally
from sensoradd.fusion._stack import StackFuser

_FEWEST_ALIKE, _LEAST_SHARE_ALIKE = 10, 0.05
"""Rows that read alike count as one block if they are so many, and this share of a class."""


def readings_of(run: Run, predictor: Predictor) -> list[Readings]:
    """Return the scored rows' readings of each sensor that a predictor reads."""
    sources = {source.name: source for source in run.sources}
    return [sources[name].readings.take(run.folds.scored) for name in predictor.sensors]


def validated_probabilities(run: Run, predictor: Predictor, scores: Floats) -> Floats:
    """Return each scored row's probability, given the validated `scores` of the predictor's set.

    The final model gives one probability to all rows with equal readings, but the folds' models
    give them several. A threshold between those would seem to split rows that the final model
    cannot. So a large block of equal rows gets the final model's probability, on which any one
    label has little effect.
    """
    readings, fuser = readings_of(run, predictor), predictor.fuser
    if fuser is None:
        return np.full(len(scores), predictor.baseline)
    if isinstance(fuser, JointFuser):
        p = expit(fuser.log_odds(scores, readings))
    elif isinstance(fuser, StackFuser):
        p = fuser.calibration.probabilities(scores)
    elif isinstance(run.tally, MeanTally | RefitTally):
        p = scores.copy()
    else:  # The scores of a caller's own tally have any scale, so their quantiles are matched.
        own = np.sort(predictor.predict(readings, len(scores)))
        p = own[np.searchsorted(np.sort(scores), scores)]
    rows = np.flatnonzero(_in_blocks(readings, run.evaluator.y))
    p[rows] = predictor.predict([part.take(rows) for part in readings], len(rows))
    return np.asarray(p)


def _in_blocks(readings: Sequence[Readings], y: Bools) -> Bools:
    """Mark the rows without a reading, and those that read like many others."""
    patterns = reduce(refine_patterns, readings, np.zeros(len(y), dtype=np.intp))
    share = np.maximum(*(np.bincount(patterns, rows) / rows.sum() for rows in (y, ~y)))
    large = (np.bincount(patterns) >= _FEWEST_ALIKE) & (share >= _LEAST_SHARE_ALIKE)
    return np.asarray(large[patterns] | ~any_present(readings))
