"""Which untried sensor would add most, judged from a taste of it on a few rows.

Rows are drawn by local case-control sampling, a score test rates each sensor against the run's
residuals, and successive halving gives more rows to the few that lead.

References
----------
Rao (1948). Large sample tests of statistical hypotheses concerning several parameters with
applications to problems of estimation. Proceedings of the Cambridge Philosophical Society 44.

Fithian and Hastie (2014). Local case-control sampling: efficient subsampling in imbalanced data
sets. Annals of Statistics 42.

Jamieson and Talwalkar (2016). Non-stochastic best arm identification and hyperparameter
optimization. AISTATS.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from sensoradd._data import Readings, blocks_of, ridge_logistic
from sensoradd._search.run import Run
from sensoradd._utils import EPSILON, Bools, Floats, Ints, chunks, expit, fill, logit
from sensoradd.fusion._joint.fusion import refined

RUNGS = (40, 1.0), (120, 0.25), (360, 0.06)
"""The rows of each rung, and the share of the sensors that reach it."""

_RAMPS, _RIDGE = 5, 5.0
"""A column is tested by so many ramps, whose coefficients have a prior of this precision."""

_MOST_PARTNERS, _MOST_PAIRED_COLUMNS = 6, 4
"""A sensor of few columns is also tested by its products with the first acquired columns."""

_SURE, _SLIGHT_RIDGE = 7.0, (0.01, 0.5)
"""A limit on log-odds, and ridges for an intercept and a slope, in case few rows separate."""

_GROUPED_LUCK = 2
"""With groups, evidence must be this much stronger, since their design effect is itself a guess."""

_BLOCKS = 15
"""Serial rows are set aside in so many stretches of time, if the run has no blocks yet."""

Taste = Callable[[Sequence[str], Ints], Mapping[str, Readings]]
"""Reads some of a run's rows from those of the named sensors that can be had."""


class Finding(NamedTuple):
    """The `evidence` that a sensor adds something, from so many `rows`, and whether it is `clear`.

    The evidence is twice the logarithm of a Bayes factor.
    """

    rows: int
    evidence: float
    clear: bool


class Rung(NamedTuple):
    """The `places` of a rung's scored rows, and the `chances` that each had under each class."""

    places: Ints
    chances: Floats


class _NullModel(NamedTuple):
    """The run's `score` on the sampled rows, and the `root` of each row's weight.

    The matrix `rest` takes out what that score and the acquired columns explain, and `residuals`
    are Pearson's, after it.
    """

    score: Floats
    root: Floats
    rest: Floats
    residuals: Floats


def luck_of(run: Run, rows: int) -> Floats:
    """Return a random number for each row, which stays the same as more rows come."""
    # A child stream, since simulated labels may well be the first draws of the seed itself.
    return np.random.default_rng(run.config.seed).spawn(1)[0].random(rows)


def set_aside(run: Run, tasted: Bools, spared: Bools, luck: Floats) -> Bools:
    """Mark the rows never to taste: those `spared` so far, and a stratified third of the new ones.

    A group or a block of time stays whole. `luck` is as from `luck_of`.
    """
    folds, rows = run.folds, np.arange(len(luck))
    units = folds.clustered.groups
    if units is None:
        units = blocks_of(folds.target, _BLOCKS) if folds.gap else rows
    table = pd.DataFrame(
        {"y": folds.y, "luck": luck, "tasted": tasted, "spared": spared}, dtype=float
    )
    means = table.groupby(units).mean()
    new = means[(means["tasted"] == 0) & (means["spared"] == 0)].sort_values(["y", "luck"])
    aside = new.index[1::3].union(means.index[(means["tasted"] == 0) & (means["spared"] > 0)])
    return spared | np.isin(units, aside)


class CaseControl:
    """Draws the `allowed` rows that the run gets most wrong, equally from each class.

    Unless it must be `fresh`, it goes by the run as it was when its sensors last doubled. Most
    calls then draw the same rows, which are paid for already. A quantity's rows are drawn evenly.
    """

    def __init__(self, run: Run, allowed: Bools, luck: Floats, fresh: bool) -> None:
        target, scored, steps = run.evaluator.target, run.folds.scored, len(run.sources)
        self._rates = np.tile(target.row_weights, (len(target.task.classes) or 1, 1))
        own = self._rates[0]
        if target.task.classes:
            scores = run.fused
            if steps and not fresh:
                scores = refined(run.tally.keep(range(2 ** int(math.log2(steps))))).scores()
            truth = target.y == np.arange(len(self._rates))[:, None]
            self._rates *= 1 - _probabilities(run, scores)
            self._rates /= (self._rates * truth).sum(axis=1, keepdims=True) + EPSILON
            own = (self._rates * truth).sum(axis=0)
        places = np.flatnonzero(allowed[scored] & (own > 0))
        keys = luck[scored[places]] / own[places]
        self._places, self._keys = places[np.argsort(keys)], np.sort(keys)

    def draw(self, size: int) -> Rung:
        """Return so many rows, which include those of any smaller draw."""
        places = self._places[:size]
        cut = self._keys[size] if size < len(self._keys) else np.inf
        return Rung(places, np.minimum(cut * self._rates[:, places], 1))


def successive_halving(
    run: Run,
    rows: CaseControl,
    prices: Mapping[str, float],
    taste: Taste,
    rungs: Sequence[tuple[int, float]] = RUNGS,
) -> dict[str, Finding]:
    """Taste the sensors on ever more of the `rows`. Return what was found of each, best first."""
    leaders, findings, alone = list(prices), dict[str, Finding](), dict[str, float]()
    luck = 2 * math.log(max(len(prices), 2))  # What the best of so many useless sensors may show.
    luck *= 1 if run.folds.clustered.groups is None else _GROUPED_LUCK
    for size, share in rungs:
        sample = rows.draw(size)
        names = leaders[: max(math.ceil(share * len(prices)), 2)]
        tasted = taste(names, run.folds.scored[sample.places])
        if not tasted:
            break
        alone = alone or {n: s for n, (s, _, _) in _score_tests(run, sample, tasted, False).items()}
        merits, values = {}, {}
        for name, (_, evidence, novelty) in _score_tests(run, sample, tasted, True).items():
            findings[name] = Finding(len(sample.places), float(evidence), bool(evidence > luck))
            # Where the rows tell little, a sensor that is good alone and unlike the others leads.
            merit = evidence + novelty * math.sqrt(alone[name])
            merits[name] = evidence > luck, merit
            values[name] = evidence > luck, max(merit, 0) / (prices[name] + EPSILON), merit
        by_value, by_merit = (sorted(k, key=k.__getitem__, reverse=True) for k in (values, merits))
        findings = {name: findings[name] for name in by_value} | findings
        # The best at any price go on too, since a dear sensor cannot prove its worth on few rows.
        leaders = list(dict.fromkeys(chain(*zip(by_merit, by_value, strict=True))))
    return findings


def _score_tests(
    run: Run, sample: Rung, tasted: Mapping[str, Readings], given_the_run: bool
) -> dict[str, Floats]:
    """Return each sensor's score statistic, its evidence, and the share of it that is new."""
    rows = run.folds.scored[sample.places]
    acquired = [source.readings.values[:, rows] for source in run.sources if given_the_run]
    known = _ranks(np.vstack([np.empty((0, len(rows))), *acquired]))
    models = list(_null_models(run, sample, known, bool(acquired)))
    partners = np.vstack([_ranks(models[0].score[None]), known[:_MOST_PARTNERS]])
    groups = run.folds.clustered.groups
    members = None if groups is None else groups[rows, None] == np.unique(groups[rows])
    alike, found = defaultdict(list), dict[str, Floats]()
    for name, readings in tasted.items():  # Sensors with columns of one kind are tested at once.
        alike[tuple(kind and len(kind) for kind in readings.schema.categories)].append(name)
    for kinds, every in alike.items():
        for names in (every[part] for part in chunks(len(every), len(rows) * len(kinds) * _RAMPS)):
            values = np.array([tasted[name].values for name in names])
            features = _features(values, kinds, partners if acquired else None)
            tests = (_score_test(features, model, members) for model in models)
            statistic, penalty, new, whole = np.sum(list(tests), axis=0)
            figures = np.column_stack([statistic, statistic - penalty, new / (whole + EPSILON)])
            found |= dict(zip(names, figures, strict=True))
    return {name: found[name] for name in tasted}


def _score_test(features: Floats, model: _NullModel, members: Bools | None) -> list[Floats]:
    """Test each sensor's `features`, of shape (sensors, features, rows), on a model's residuals.

    Return the statistic, the Occam penalty, and the information after and before the model has
    taken its share. `members` marks the rows of each group.
    """
    weighted = features * model.root
    left, effect = weighted @ model.rest, np.ones((*features.shape[:2], 1))
    if members is not None:
        effect = _design_effect(left * model.residuals, members)
    shares = [_squares(table).sum(axis=(1, 2)) for table in (left, weighted)]
    if left.shape[1] > left.shape[2]:  # The same test, in no more dimensions than rows.
        left, effect = np.asarray(np.linalg.qr(left, mode="r")), effect.mean(axis=1, keepdims=True)
    score, left = left @ model.residuals[:, None] / effect, left / np.sqrt(effect)
    information = left @ left.swapaxes(1, 2) + _RIDGE * np.eye(left.shape[1])
    statistic = (score * np.linalg.solve(information, score)).sum(axis=(1, 2))
    return [statistic, np.linalg.slogdet(information / _RIDGE)[1], *shares]


def _design_effect(terms: Floats, members: Bools) -> Floats:
    """Return by how much each feature's score varies more because a group's rows err together.

    With few groups, their spread about 0 hides a true signal, and their spread about their own mean
    is often small by luck. The geometric mean of the two is close to allowing for Student's t.
    """
    centred = terms - terms.mean(axis=2, keepdims=True)
    spread = np.sqrt(_squares(terms @ members) * _squares(centred @ members))
    return np.maximum(spread / (_squares(terms) + EPSILON), 1)


def _squares(tables: Floats) -> Floats:
    return np.asarray(np.einsum("ijk,ijk->ij", tables, tables)[..., None])


def _null_models(run: Run, sample: Rung, known: Floats, fused: bool) -> Iterator[_NullModel]:
    """Fit each class, or the quantity, on the sampled rows, to the run's score if it is `fused`."""
    task, (places, chances) = run.folds.task, sample
    y, scores = run.evaluator.y[places], run.fused if fused else run.evaluator.neutral
    p = _probabilities(run, scores)[:, places] if task.classes else scores[None, places]
    for k in range(len(p)) if task.shape else [len(p) - 1]:
        if task.classes:
            drawn, score = p * chances, logit(p[k])  # The odds among drawn rows are the offset.
            q = expit(_logistic(score, y == k, logit(drawn[k] / drawn.sum(axis=0))))
            root = np.sqrt(q * (1 - q)) + EPSILON
            residuals = ((y == k) - q) / root
        else:  # Normal scores, so that a few wild labels prove nothing.
            score, root = p[k], np.full(len(y), 0.5)
            residuals = scipy.special.ndtri(_ranks((y - score)[None])[0] + 0.5)
        design = np.vstack([_design(score), known]) * root
        ridge = np.diag([*_SLIGHT_RIDGE, *np.ones(len(known))])
        hat = design.T @ np.linalg.solve(design @ design.T + ridge, design)
        values, vectors = np.linalg.eigh(np.eye(len(y)) - hat)
        rest = vectors * np.sqrt(values.clip(0)) @ vectors.T
        yield _NullModel(score, root, rest, rest @ residuals)


def _probabilities(run: Run, scores: Floats) -> Floats:
    """Return each class's probability on the scored rows, by Platt's scaling of fused scores."""
    y = run.evaluator.y
    raw = logit(scores.T).clip(-_SURE, _SURE) if run.folds.task.shape else [-scores, scores]
    fitted = [_logistic(score, y == k) for k, score in enumerate(raw)]
    p = expit(np.clip(fitted, -_SURE, _SURE))
    return np.asarray(p / p.sum(axis=0))


def _logistic(score: Floats, label: Bools, offset: Any = 0.0) -> Floats:
    """Return the log-odds of a logistic regression on one score."""
    design = _design(score)
    return offset + ridge_logistic(design, label, np.array(_SLIGHT_RIDGE), offset) @ design


def _design(score: Floats) -> Floats:
    standard = (score - score.mean()) / score.std() if np.ptp(score) else 0 * score
    return np.array([np.ones(len(score)), standard])


def _features(values: Floats, kinds: Sequence[Any], partners: Floats | None) -> Floats:
    """Expand sensors' columns into ramps of their ranks, or categories, and products with partners.

    `values` has the shape (sensors, columns, rows), and `kinds` counts each column's categories.
    """
    sensors, columns, rows = values.shape
    ranks = _ranks(values.reshape(-1, rows)).reshape(values.shape)
    parts = [
        values[:, [i]] == np.arange(kind)[:, None]
        if kind
        else np.clip(_RAMPS * (ranks[:, [i]] + 0.5) - np.arange(_RAMPS)[:, None], 0, 1)
        for i, kind in enumerate(kinds)
    ]
    if partners is not None and columns <= _MOST_PAIRED_COLUMNS:
        products = ranks[:, :, None] * partners * 2 * math.sqrt(12 / len(partners))
        parts.append(products.reshape(sensors, -1, rows))
    features = np.concatenate(parts, axis=1)
    return np.asarray((features - features.mean(axis=2, keepdims=True)) / math.sqrt(columns))


def _ranks(columns: Floats) -> Floats:
    """Return each column's midranks, from -1/2 to 1/2. A missing cell gets 0."""
    ranks, read = pd.DataFrame(columns.T).rank().to_numpy(), (~np.isnan(columns)).sum(axis=1)
    return fill((ranks - 0.5) / np.maximum(read, 1) - 0.5).T
