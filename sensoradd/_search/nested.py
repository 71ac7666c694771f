"""Nested cross-validation: how well the chosen sensors will do, given that they were chosen.

References
----------
Varma and Simon (2006). Bias in error estimation when using cross-validation for model selection.
BMC Bioinformatics 7, 91.
"""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import chain
from pickle import PicklingError
from typing import Any, NamedTuple

import numpy as np

from sensoradd._checks.diagnostics import is_confounded, is_untestable
from sensoradd._data import Folds, Response, Split, stratified_splits, with_gap
from sensoradd._search.config import Config, counts_folds
from sensoradd._search.order import GivenOrder
from sensoradd._search.run import Run
from sensoradd._search.source import Source
from sensoradd._search.subsets import SubsetEvaluator
from sensoradd._utils import FEWEST_RARER, Floats, Ints, rarer_count, subsample
from sensoradd._utils.parallel import Job, run_jobs
from sensoradd.estimate import Estimate
from sensoradd.measures._evaluator import evaluator_of
from sensoradd.measures._interval import cross_validated
from sensoradd.protocols import Selection
from sensoradd.selection import KeepAll, Prune
from sensoradd.selection._elimination import before_a_fall
from sensoradd.validation import Holdout, Prequential

logger = logging.getLogger("sensoradd.estimate")

_FEWEST_GROUPS = 3
"""One group to test, and two for the inner folds."""

_MOST_ROWS = 50_000
"""Longer streams are sampled down to this. The interval is then within about 0.02 anyway."""

_FOLDS, _FOLDS_IF_FEW, _FEW_ROWS = 5, 10, 1000
"""Outer folds. With few rows, or with groups, training on 80% would understate what all give. A
learned order keeps the smaller count: folds that overlap more favour the same lucky sensors."""


class Nested(NamedTuple):
    """The estimate, and the share of the outer folds in which each sensor was kept.

    `predictions` are those of the folds' models for the run's scored rows; NaN where not tested.
    `signal` is whether they rank the rows clearly better than chance.
    """

    estimate: Estimate | None
    stability: dict[str, float]
    predictions: Floats | None = None
    signal: bool = False


def cross_validate(run: Run, order: GivenOrder) -> Nested:
    """Repeat in each outer fold all that was learned from labels, and score the fold with it.

    Only rows that the run scored are tested, since an outside model may have learned the rest.
    Tastes cannot be repeated, so if they chose any sensor, only rows that they never saw count.
    """
    if is_untestable(run.folds):
        return Nested(None, {})
    rows, offer = subsample(run.folds.y, _MOST_ROWS), order.offer(run)
    y, groups, task, weights = target = run.folds.target.take(rows)
    scored = np.flatnonzero(np.isin(rows, run.folds.scored))
    given = _given_splits(run, rows)
    forward = [] if given or groups is not None else _forward_splits(run.folds, rows, scored)
    splits = given or forward or _crossed_splits(target, scored, order.learned)
    outer = Folds(y, groups, splits, task=task, weights=weights)
    judges = (
        outer.scored if run.untasted is None else outer.scored[run.untasted[rows[outer.scored]]]
    )
    if not splits or (run.untasted is not None and _too_few(target.take(judges))):
        return Nested(None, {})
    outer = with_gap(outer, run.folds.gap, rows)
    offer = [source.take(rows) for source in offer] if len(rows) < len(run.folds.y) else offer
    folds = [(split, _inner_folds(run.folds, rows[split.train])) for split in outer.splits]
    rough = before_a_fall(run.trace) is None  # Pruning heeds a fall, which rough steps would hide.
    job = partial(_fit_and_score, run.config, order, rough, offer, folds)
    kept, *by_fold = zip(*_run_folds(job, len(folds), run.config.n_jobs), strict=True)
    scores, baselines, predictions = map(outer.gather, by_fold)
    tested = run.folds.clustered.take(rows[judges])
    evaluator = evaluator_of(run.config.measure, tested, run.config.seed)
    bounds, signal = cross_validated(evaluator, scores[judges], baselines[judges])
    keeps = Counter(chain(*kept))
    names = dict.fromkeys([*(source.name for source in run.sources), *keeps])
    by_row = np.full((len(run.folds.y), *task.shape), np.nan)
    by_row[rows[judges]] = predictions[judges]
    stability = {name: keeps[name] / len(folds) for name in names}
    return Nested(Estimate(*bounds), stability, by_row[run.folds.scored], signal)


def cross_validate_choice(run: Run, order: GivenOrder, kept: Sequence[int], cost: float) -> Nested:
    """Cross-validate a set that the caller chose, perhaps on seeing its score.

    Two estimates are made, and the lower is returned. One tests the set itself in each fold, which
    is optimistic if it was chosen for a lucky score. The other repeats a search for the best set of
    the same size and cost.
    """

    def choosing(selection: Selection) -> Run:
        return replace(run, config=replace(run.config, selection=selection))

    sources = tuple(run.sources[i] for i in kept)
    fixed = cross_validate(replace(choosing(KeepAll()), sources=sources), GivenOrder())
    searched = cross_validate(choosing(Prune(max_sensors=len(kept), max_cost=cost)), order)
    if fixed.estimate and searched.estimate and fixed.estimate.value < searched.estimate.value:
        return fixed._replace(stability=searched.stability)
    return searched


def _run_folds(job: Job, count: int, n_jobs: int | None) -> list[Any]:
    """Return the job's result for each outer fold, and log the progress.

    If a part of the caller's cannot be sent to workers, the folds run in this process. An error
    would be worse, since the sensors are paid for by now and `n_jobs` cannot be changed.
    """

    def collect(results: Iterable[Any]) -> list[Any]:
        done = []
        for result in results:
            done.append(result)
            logger.info("Fold %d of %d of the estimate is done.", len(done), count)
        return done

    try:
        return collect(run_jobs({"the estimate": job}, count, n_jobs))
    except PicklingError:
        logger.warning("A part of this run cannot be pickled, so the estimate runs on one core.")
    return collect(map(job, range(count)))


def _fit_and_score(
    config: Config,
    order: GivenOrder,
    rough: bool,
    offer: Sequence[Source],
    folds: Sequence[tuple[Split, Folds]],
    number: int,
) -> tuple[tuple[str, ...], Floats, Floats, Floats]:
    """Return an outer fold's sensors, and its test rows' scores, baselines and predictions."""
    (train, test), inner = folds[number]
    start = replace(Run.on(config, inner), rough=rough)
    run = order.replay(start, (source.take(train) for source in offer))
    model = SubsetEvaluator(run).deploy()
    readings = {source.name: source.readings for source in offer}
    scores = model.predict([readings[n].take(test) for n in model.sensors], len(test), raw=True)
    task, baseline = model.task, model.baseline
    scores -= task.link(baseline) - task.neutral(baseline)
    baselines = np.broadcast_to(baseline, scores.shape)
    # A fold of a few groups or one period may rightly have little spread, and so keeps its scale.
    pooled = task.comparable(scores) if inner.clustered.groups is None else scores
    return model.sensors, pooled, baselines, task.predictions(scores, baseline)


def _given_splits(run: Run, rows: Ints) -> list[Split]:
    """Return the splits of the caller's own splitter, if there is one and it leaves enough rows.

    No split trains on a group that it tests.
    """
    validation = run.config.validation
    if counts_folds(validation) or isinstance(validation, Holdout | Prequential):
        return []
    folds = run.folds.restrict(rows)
    y, groups = folds.y, folds.groups
    owner = np.arange(len(y)) if groups is None else groups
    splits = [Split(a[~np.isin(owner[a], owner[b])], b) for a, b in _fewer(folds)]
    tested = replace(folds, splits=splits).scored
    if _too_few(folds.target.take(tested)):
        return []
    return splits if all(rarer_count(y[train]) > 1 for train, _ in splits) else []


def _fewer(folds: Folds) -> Sequence[Split]:
    """Merge many splits, as of leave-one-out, or keep only some if their test rows overlap."""
    splits, count = folds.splits, _FOLDS_IF_FEW
    if len(splits) <= count:
        return splits
    runs = [run.tolist() for run in np.array_split(np.arange(len(splits)), count)]
    if sum(len(test) for _, test in splits) > len(folds.scored):
        return [splits[run[-1]] for run in runs]
    if all(train.max() < test.min() for train, test in splits):
        return [_merged([splits[i] for i in run]) for run in runs]
    return [_merged(splits[i::count]) for i in range(count)]


def _merged(splits: Sequence[Split]) -> Split:
    """Return one split that tests all their rows, and trains on what all of them train on."""
    trains, tests = zip(*splits, strict=True)
    return Split(reduce(np.intersect1d, trains), reduce(np.union1d, tests))


def _crossed_splits(target: Response, scored: Ints, learned: bool) -> list[Split]:
    """Fold the scored rows, and train on all others. It is empty if rows or groups are too few."""
    (y, groups, task, _), tested = target, target.take(scored)
    if _too_few(tested):
        return []
    few = len(y) < _FEW_ROWS or groups is not None
    count = _FOLDS_IF_FEW if few and not learned else _FOLDS
    owner = np.arange(len(y)) if groups is None else groups
    tests = (
        scored[test] for _, test in stratified_splits(task.strata(tested.y), tested.groups, count)
    )
    splits = [Split(np.flatnonzero(~np.isin(owner, owner[test])), test) for test in tests]
    return splits if all(rarer_count(y[train]) for train, _ in splits) else []


def _forward_splits(folds: Folds, rows: Ints, scored: Ints) -> list[Split]:
    """Cut the later half of a stream into periods, each tested after training on all before it.

    It is empty unless the run too trained only on earlier rows, and that half has enough of each
    class. The run's gap between training and testing is kept.
    """
    gap = min(test.min() - train.max(initial=-1) - 1 for train, test in folds.splits)
    y, later = folds.y[rows], scored[scored >= len(rows) // 2]
    if gap < 0 or rarer_count(y[later]) < FEWEST_RARER:
        return []
    gap, tests = folds.delay or gap, np.array_split(later, _FOLDS)
    splits = [Split(np.flatnonzero(rows < rows[test[0]] - gap), test) for test in tests]
    return splits if rarer_count(y[splits[0].train]) >= FEWEST_RARER else []


def _inner_folds(folds: Folds, rows: Ints) -> Folds:
    """Validate within `rows` as the run did, or by plain folds if that leaves nothing to score."""
    inner = folds.restrict(rows)
    if len(inner.splits) and rarer_count(inner.y[inner.scored]):
        return inner
    return replace(
        inner, splits=stratified_splits(inner.task.strata(inner.y), None, _FOLDS), delay=None
    )


def _too_few(target: Response) -> bool:
    """Tell whether rows or groups are too few for nested folds, or one group holds a class."""
    few_groups = target.groups is not None and len(np.unique(target.groups)) < _FEWEST_GROUPS
    return rarer_count(target.y) < FEWEST_RARER or few_groups or is_confounded(target)
