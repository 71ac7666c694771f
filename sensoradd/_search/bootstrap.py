"""Bootstrap bias correction: the estimate without a nested run, where that is safe.

It takes from the kept set's score what choosing the best of the sets tried would gain by luck. It
cannot see the luck of a learned order, nor of noise taken for signal, nor of related rows.

References
----------
Tsamardinos, Greasidou and Borboudakis (2018). Bootstrapping the out-of-sample predictions for
efficient and accurate cross-validation. Machine Learning 107, 1895-1922.
"""

import math
from typing import Any

import numpy as np

from sensoradd._search.config import counts_folds
from sensoradd._search.run import Run
from sensoradd._search.subsets import SubsetEvaluator
from sensoradd.estimate import Estimate
from sensoradd.fusion import Joint
from sensoradd.measures._evaluator import evaluator_of
from sensoradd.measures._interval import cross_validated
from sensoradd.selection import Prune
from sensoradd.selection._prune import limits_of

_EFFORT = 4
"""The kept set is scored with so many times a step's trees. A step's few understate the model."""

_FEWEST_FOLDS = 5
"""Fewer folds train on so little of the rows that their score would understate the model."""

_DRAWS = 1_000
"""So many antithetic pairs give the bias to within a few hundredths of a standard error."""


def is_plain(run: Run) -> bool:
    """Tell whether a run's rows are independent, and its sets were fused and chosen as usual."""
    config, folds = run.config, run.folds
    independent = folds.clustered.groups is None and not folds.gap
    unlimited = not limits_of(config.selection).are_set
    usual = isinstance(config.fusion, Joint) and isinstance(config.selection, Prune)
    well_trained = counts_folds(config.validation) and len(folds.splits) >= _FEWEST_FOLDS
    return independent and unlimited and usual and well_trained


def bias_corrected(run: Run, subsets: SubsetEvaluator) -> Estimate:
    """Return the kept set's score with fresh trees, less the luck of having been chosen."""
    tally: Any = run.tally.keep(subsets.kept)
    scores = tally.refine(_EFFORT).scores()
    baselines = np.broadcast_to(run.folds.share, scores.shape)
    (value, low, high), _ = cross_validated(run.evaluator, scores, baselines)
    luck, floor = _luck(run, subsets), run.evaluator.floor
    least = -math.inf if floor is None else min(floor, low)
    # The upper bound stays, since this choice may have had no luck at all.
    return Estimate(max(value - luck, least), max(low - luck, least), high)


def _luck(run: Run, subsets: SubsetEvaluator) -> float:
    """Return the mean error of the set that scores best when the scores' errors are drawn anew."""
    if not subsets.rivals:
        return 0.0
    target = run.evaluator.target.take(subsets.sample)
    evaluator = evaluator_of(run.config.measure, target, run.config.seed)
    scores = np.array([score for score, _ in subsets.rivals])
    deviations = np.array([evaluator.deviation(fused) for _, fused in subsets.rivals])
    deviations *= math.sqrt(len(target.y) / len(run.evaluator.y))
    errors = np.random.default_rng(run.config.seed).multivariate_normal(
        np.zeros(len(scores)), deviations @ deviations.T, _DRAWS, check_valid="ignore"
    )
    errors = np.concatenate([errors, -errors])
    return float(errors[np.arange(len(errors)), (scores + errors).argmax(axis=1)].mean())
