"""Plans a cascade: its order, each stage's model, and the cheapest bands that lose little enough.

The whole set's probabilities serve as soft labels, since they are far less noisy than the labels.

References
----------
Wang, Gupta and You (2018). Quit when you can: efficient evaluation of ensembles with ordering
optimization. arXiv:1806.11202.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sensoradd._data import BOOLEAN, Calibration, any_present
from sensoradd._deploy import CascadePlan, Stage
from sensoradd._search.outcome import Outcome
from sensoradd._search.probabilities import readings_of, validated_probabilities
from sensoradd._search.subsets import SubsetEvaluator
from sensoradd._utils import EPSILON, Bools, Floats
from sensoradd.measures._evaluator import evaluator_of
from sensoradd.selection._costs import Costs, without

_PRICES = np.geomspace(1, 1e-7, 100)
"""Lagrange multipliers: the regret that reading every sensor is worth, cheapest cascade first."""

_MOST_STAGES = 12
"""Each stage is a fusion to fit and to store, so a larger set is read several sensors at a time."""

_LABEL_SHARE = 0.2
"""The weight that a cascade for ranking gives to the cut at one half, which `predict` uses."""


class Validated(NamedTuple):
    """The scored rows' probabilities, and which of the rows a cascade stopped `early`."""

    p: Floats
    early: Bools | bool = False


class _ValidatedStage(NamedTuple):
    """A stage, its validated probabilities, and the rows that have a reading by then."""

    stage: Stage
    p: Floats
    informed: Bools


Losses = Callable[[Validated], tuple[float, float]]
"""What a cascade loses by the labels, and by the whole set's probabilities as soft labels."""


class CascadePlanner:
    """Plans cascades of an outcome's kept set, on the validated probabilities of its parts.

    Costs are those at the `prevalence` of service, if it is not that of the rows.
    """

    def __init__(self, outcome: Outcome, prevalence: float | None = None) -> None:
        self._outcome, self._target = outcome, outcome.run.evaluator.target
        self._final, self._weights = outcome.probabilities[:, 1], self._target.row_weights
        self._service_weights = self._weights
        if prevalence is not None:
            share = self._target.baseline
            ratios = prevalence / share, (1 - prevalence) / (1 - share)
            self._service_weights = self._weights * np.where(self._target.y, *ratios)
        self._scale = Calibration.fit(BOOLEAN.link(self._final), self._target)

    def for_ranking(self, tolerance: float) -> tuple[CascadePlan, Validated]:
        """Return the cheapest cascade that loses at most `tolerance` of PEM."""
        evaluator, final = evaluator_of("pem", self._target), self._final
        whole = evaluator.score(final)
        soft_loss = evaluator.soft_loss(BOOLEAN.link(final), np.arange(len(final)))

        def losses(rows: Validated) -> tuple[float, float]:
            return whole - evaluator.score(rows.p), soft_loss(rows.p)

        masses = np.append((1 - _LABEL_SHARE) * self._weights / self._weights.sum(), _LABEL_SHARE)
        return self._cheapest(np.append(final, 0.5), masses, tolerance, losses)

    def for_alarm(
        self,
        tolerance: float,
        threshold: Callable[[Validated], float],
        sounding: Callable[[Floats, float], Floats],
    ) -> tuple[CascadePlan, Validated]:
        """Return the cheapest cascade that loses at most `tolerance` of either rate of an alarm."""
        y, soft = self._target.y, self._scale.probabilities(BOOLEAN.link(self._final))
        classes = np.array([[y, ~y], [soft, 1 - soft]]) * self._weights
        classes /= classes.sum(axis=-1, keepdims=True)
        cut = threshold(Validated(self._final))
        whole = sounding(self._final, cut)

        def losses(rows: Validated) -> tuple[float, float]:
            try:
                silenced = whole - sounding(rows.p, threshold(rows))
            except ValueError:  # This cascade cannot meet the aim.
                return math.inf, math.inf
            by_labels, by_soft_labels = (classes @ silenced * [1, -1]).max(axis=1).tolist()
            return by_labels, by_soft_labels

        return self._cheapest(np.array([cut]), np.ones(1), tolerance, losses)

    def _cheapest(
        self, cuts: Floats, masses: Floats, tolerance: float, losses: Losses
    ) -> tuple[CascadePlan, Validated]:
        """Lower the price of a reading until both losses at `cuts` are within tolerance."""
        order = _reading_order(subsets := self._outcome.subsets)
        *early, last = [self._fit(sorted(order[:size])) for size in _stage_sizes(subsets, order)]
        regrets = [_regrets(each.p, self._final, cuts, masses) for each in early]
        for bands in _bands(early, regrets, last.stage.cost, self._weights) if early else ():
            pairs = zip(early, bands, strict=True)
            banded = [own._replace(stage=replace(own.stage, band=band)) for own, band in pairs]
            stages, rows = self._simulate([*banded, last])
            if max(both := losses(rows)) <= tolerance + EPSILON:
                return CascadePlan(order, stages, both[0]), rows
        stages, rows = self._simulate([last])
        return CascadePlan(order, stages, 0.0), rows

    def _simulate(self, fitted: list[_ValidatedStage]) -> tuple[tuple[Stage, ...], Validated]:
        """Take the scored rows through the stages, and keep the stages at which any row stops."""
        settled = [stage.settles(p, informed) for stage, p, informed in fitted[:-1]]
        stops = np.argmax([*settled, np.ones(len(self._final), dtype=bool)], axis=0)
        weights = self._service_weights
        shares = np.bincount(stops, weights, len(fitted)) / weights.sum()
        used = [*np.flatnonzero(shares[:-1]).tolist(), -1]
        stages = (replace(fitted[i].stage, share=float(shares[i])) for i in used)
        p = np.choose(stops, [own.p for own in fitted])
        return tuple(stages), Validated(p, stops < len(settled))

    def _fit(self, places: list[int]) -> _ValidatedStage:
        """Fit the stage that has read the kept sensors at `places`.

        Its probabilities are recalibrated to match the whole set's. If the fusion is calibrated
        already, that changes them very little.
        """
        run, subsets, whole = self._outcome.run, self._outcome.subsets, self._outcome.predictor
        cost, readings = subsets.cost([subsets.kept[i] for i in places]), readings_of(run, whole)
        informed = any_present(readings[place] for place in places)
        if len(places) == len(subsets.kept):
            return _ValidatedStage(Stage(len(places), None, None, cost), self._final, informed)
        predictor, scores = subsets.narrowed(whole, places)
        p = validated_probabilities(run, predictor, scores)
        own, scale = Calibration.fit(BOOLEAN.link(p), self._target), self._scale
        slope, intercept = own.slope / scale.slope, (own.intercept - scale.intercept) / scale.slope
        stage = Stage(len(places), predictor.fuser, Calibration(slope, intercept), cost)
        return _ValidatedStage(stage, stage.rescaled(p), informed)


def _reading_order(subsets: SubsetEvaluator) -> tuple[int, ...]:
    """Order the places in the kept set by backward elimination on gain per cost.

    Required sensors come first, and each other as soon as it would cost nothing more.
    """
    costs, left, waiting = Costs(subsets), subsets.kept, list[int]()
    while optional := [i for i, sensor in enumerate(left) if sensor not in subsets.required]:
        gains, prices = subsets.usefulness(left), costs.prices(left)
        worth = np.maximum(gains, EPSILON) / np.maximum(prices, EPSILON)
        waiting.insert(0, left[min(optional[::-1], key=worth.__getitem__)])
        left = without(left, waiting[0])
    read = [*subsets.required]
    while waiting:
        free = (s for s in waiting if subsets.cost([*read, s]) <= subsets.cost(read) + EPSILON)
        read.append(next(free, waiting[0]))
        waiting.remove(read[-1])
    return tuple(map(subsets.kept.index, read))


def _stage_sizes(subsets: SubsetEvaluator, order: tuple[int, ...]) -> list[int]:
    """Return how many sensors each stage has read. Each stage costs more than the one before."""
    sensors = [subsets.kept[place] for place in order]
    costs = [subsets.cost(sensors[:size]) for size in range(len(order) + 1)]
    first = max(len(subsets.required), 1)
    sizes = [size for size in range(first, len(order)) if costs[size + 1] > costs[size] + EPSILON]
    return [*sizes[:: math.ceil(len(sizes) / (_MOST_STAGES - 1)) or 1], len(order)]


def _regrets(p: Floats, truth: Floats, cuts: Floats, masses: Floats) -> Floats:
    """Return what each row loses by having `p` in place of `truth`, if it is judged at `cuts`.

    At each cut that lies between the two, it loses that cut's mass times the truth's distance from
    it. With a cut at every row, that is the row's part in the loss of AUC.
    """
    order = np.argsort(cuts)
    mass, moment = (np.concatenate([[0], np.cumsum(v[order])]) for v in (masses, masses * cuts))
    start, end = (np.searchsorted(cuts[order], ends) for ends in (p, truth))
    return np.asarray(truth * (mass[end] - mass[start]) - (moment[end] - moment[start]))


def _bands(
    early: list[_ValidatedStage], regrets: list[Floats], full_cost: float, weights: Floats
) -> Iterator[list[tuple[float, float]]]:
    """Yield, for each price, every early stage's band of probabilities in which to read on.

    Backward induction finds the bands that give the least regret plus price times cost.
    """
    distinct = [np.unique(each.p, return_inverse=True) for each in early]
    for price in _PRICES / full_cost:
        future, bands = np.full(len(weights), price * full_cost), []
        for stage in reversed(range(len(early))):
            levels, places = distinct[stage]
            now = regrets[stage] + price * early[stage].stage.cost
            first, last = _maximum_subarray(np.bincount(places, weights * (now - future)))
            edges = np.concatenate([[-np.inf], (levels[:-1] + levels[1:]) / 2, [np.inf]])
            bands.append((float(edges[first]), float(edges[last])))
            future = np.where((first <= places) & (places < last), future, now)
        yield bands[::-1]


def _maximum_subarray(gains: Any) -> tuple[int, int]:
    """Return the start and end of the run of gains with the greatest sum, which may be empty."""
    totals = np.concatenate([[0], np.cumsum(gains)])
    end = int(np.argmax(totals - np.minimum.accumulate(totals)))
    return int(np.argmin(totals[: end + 1])), end
