"""How well the chosen sensors will rank new rows, allowing for their having been chosen."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sensoradd._arrays import Bools, Ints, logit, rarer_count, thin
from sensoradd._folds import Folds, stratified_splits
from sensoradd._run import Run, rank_sources
from sensoradd._source import Source
from sensoradd.measures._yardstick import Yardstick

__all__ = ["Estimate"]

_FEWEST_ROWS = 10
_FEWEST_GROUPS = 3
_MOST_ROWS = 100_000
"""Longer streams are sampled down to this. The interval is then within about 0.01 anyway."""

_INFLATION = 1.15
"""Folds share training rows, so their errors are correlated, which no single-sample error sees."""


@dataclass(frozen=True)
class Estimate:
    """The score to expect on new rows like the labelled ones, with a 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} (95% interval {self.low:.3f} to {self.high:.3f})"


@dataclass(frozen=True)
class Rerun:
    """What came of redoing a run in outer folds: the estimate, and each sensor's share of keeps."""

    estimate: Estimate | None
    stability: dict[str, float]


def rerun(run: Run, offer: Sequence[Source] = ()) -> Rerun:
    """Redo in each outer fold all that saw labels, and score the fold with the model it gives.

    That is the sensors' models, the fusion, the stop and the selection, and also the order if
    it was learned from these rows; `offer` then holds all the sensors that were ranked.
    """
    rows = thin(run.folds.y, _MOST_ROWS)
    y = run.folds.y[rows]
    groups = None if run.folds.groups is None else run.folds.groups[rows]
    if rarer_count(y) < _FEWEST_ROWS or (groups is not None and _too_few(y, groups)):
        return Rerun(None, {})
    # Training on 80% of a few hundred rows would understate what all of them give.
    outer = Folds(y, groups, stratified_splits(y, groups, 10 if rarer_count(y) < 300 else 5))
    if not all(rarer_count(y[train]) for train, _ in outer.splits):
        return Rerun(None, {})
    # A caller who stepped on past a stop was not following the rule, so the rerun does not either.
    obey = not any(record["reason"] for record in run.records[:-1])
    scores, keeps = [], Counter[str]()
    for train, test in ((rows[train], rows[test]) for train, test in outer.splits):
        inner = Run.start(run.method, _inner_folds(run.folds, train))
        sources = {source.name: source for source in offer or run.sources}
        parts = (source.take(train) for source in sources.values())
        model = inner.extend(rank_sources(inner, parts) if offer else parts, obey).choice.deploy()
        p = model._predict([sources[name].readings.take(test) for name in model.sensors], len(test))
        scores.append(logit(np.clip(p, 1e-300, 1 - 1e-16)) - logit(model._share))
        keeps.update(model.sensors)
    stick = Yardstick(run.method.measure, y, groups, run.method.seed)
    names = dict.fromkeys([*(source.name for source in run.sources), *keeps])
    return Rerun(
        Estimate(*stick.interval(outer.gather(scores), _INFLATION)),
        {name: keeps[name] / len(outer.splits) for name in names},
    )


def _too_few(y: Bools, groups: Ints) -> bool:
    """Tell whether the groups are too few to fold twice over, or one holds a whole class."""
    in_all, *by_class = (len(np.unique(part)) for part in (groups, groups[y], groups[~y]))
    return in_all < _FEWEST_GROUPS or min(by_class) < 2


def _inner_folds(folds: Folds, rows: Ints) -> Folds:
    """Validate within `rows` as the run did, or by plain folds if that leaves nothing to score."""
    inner = folds.restrict(rows)
    if len(inner.splits) and rarer_count(inner.y[inner.scored]):
        return inner
    return Folds(inner.y, inner.groups, stratified_splits(inner.y, None, 5))
