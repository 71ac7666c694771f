"""Plans a cascade: the order of reading, a model for each stage, and when a row may stop.

References
----------
Wang, Gupta and You (2018). Quit when you can: efficient evaluation of ensembles with ordering
optimization. arXiv:1806.11202.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from sensoradd._data import BOOLEAN, Calibration
from sensoradd._engine.deployed import Band, Plan, Stage
from sensoradd._engine.outcome import Outcome
from sensoradd._engine.probabilities import readings_of, validated_probabilities
from sensoradd._utils import EPSILON, Bools, Floats, Ints, logit
from sensoradd.measures._tasks import evaluator_of

_MOST_STAGES = 12
"""Each stage is a fusion to fit and to store, so a larger set is read several sensors at a time."""

_MARGINS = 60
"""So many widths of the band are tried, at even quantiles of the rows' distances from its middle."""

Losses = Callable[[Floats, Bools], tuple[float, float]]
"""What a cascade loses by the labels and by soft labels, given the rows' probabilities under it
and which rows stopped early."""


class Staging:
    """A kept set in stages, with each stage's validated probability for every scored row."""

    def __init__(self, outcome: Outcome) -> None:
        run, subsets, whole = outcome.run, outcome.subsets, outcome.predictor
        self.target, self.final = run.evaluator.target, outcome.probabilities[:, 1]
        self._scale = Calibration.fit(BOOLEAN.link(self.final), self.target)
        *early, order = _prefixes(outcome)
        self._order, self._stages, self._p = tuple(order), [], []
        for places in early:
            predictor, scores = subsets.narrowed(whole, sorted(places))
            p = validated_probabilities(run, predictor, scores)
            cost = subsets.cost([subsets.kept[place] for place in places])
            self._stages.append(Stage(len(places), predictor.fuser, self._matching(p), cost))
            self._p.append(self._stages[-1].rescaled(p))
        self._stages.append(Stage(len(order), None, None, subsets.cost(subsets.kept)))
        self._p.append(self.final)
        present = [part.present for part in readings_of(run, whole)]
        self._informed = [np.any([present[i] for i in places], axis=0) for places in early]

    def for_ranking(self, tolerance: float) -> Plan:
        """Return the cheapest cascade that loses at most `tolerance` of PEM.

        A row is least sure of its rank at the prevalence, and of its label at one half, so the
        band covers both.
        """
        evaluator = evaluator_of("pem", self.target)
        soft = evaluator.soft_loss(BOOLEAN.link(self.final), np.arange(len(self.final)))
        whole, middles = evaluator.score(self.final), sorted([logit(self.target.baseline), 0.0])
        return self._cheapest(
            Band(*middles), tolerance, lambda p, _: (whole - evaluator.score(p), soft(p))
        )

    def for_alarm(self, tolerance: float, threshold: Callable[[Floats, Bools], float]) -> Plan:
        """Return the cheapest cascade whose sensitivity and specificity fall by at most `tolerance`.

        `threshold` sets the alarm, given the rows' probabilities and which rows stopped early.
        """
        y, _, _, weights = self.target
        soft = self._scale.probabilities(BOOLEAN.link(self.final))
        masses = np.array([[y, ~y], [soft, 1 - soft]]) * (1 if weights is None else weights)
        masses /= masses.sum(axis=-1, keepdims=True)
        cut = threshold(self.final, np.zeros(len(y), dtype=bool))

        def losses(p: Floats, early: Bools) -> tuple[float, float]:
            try:
                silenced = (self.final >= cut) * 1.0 - (p >= threshold(p, early))
            except ValueError:  # This cascade cannot meet the aim.
                return math.inf, math.inf
            by_labels, by_soft_labels = (masses @ silenced * [1, -1]).max(axis=1).tolist()
            return by_labels, by_soft_labels

        middle = float(BOOLEAN.link(cut))
        return self._cheapest(Band(middle, middle), tolerance, losses)

    def validated(self, band: Band) -> tuple[Floats, Bools]:
        """Return each row's probability under a cascade, and whether it stopped early."""
        stops = self._stops(band)
        return np.choose(stops, self._p), stops < len(self._informed)

    def _cheapest(self, middle: Band, tolerance: float, losses: Losses) -> Plan:
        """Narrow the band as far as both losses allow. No band can win by luck on soft labels."""
        odds = BOOLEAN.link(np.ravel(self._p[:-1]))
        distances = np.maximum(middle.low - odds, odds - middle.high).clip(0)
        margins = np.quantile(distances, np.arange(_MARGINS) / _MARGINS) if len(odds) else []
        for margin in [*np.unique(margins).tolist(), math.inf]:
            band = Band(float(middle.low - margin), float(middle.high + margin))
            by_labels, by_soft_labels = losses(*self.validated(band))
            if max(by_labels, by_soft_labels) <= tolerance + EPSILON:
                break
        counts = np.bincount(self._stops(band), self.target.weights, len(self._stages))
        stages = (
            replace(s, share=float(n / counts.sum()))
            for s, n in zip(self._stages, counts, strict=True)
        )
        return Plan(self._order, tuple(stages), band, by_labels)

    def _stops(self, band: Band) -> Ints:
        """Return the stage at which each row stops."""
        settled = map(band.settles, self._p, self._informed)
        return np.argmax([*settled, np.ones(len(self.final), dtype=bool)], axis=0)

    def _matching(self, p: Floats) -> Calibration:
        """Return what makes a stage's probabilities mean the same as the whole set's.

        Where the fusion is calibrated, that is next to nothing.
        """
        own, whole = Calibration.fit(BOOLEAN.link(p), self.target), self._scale
        return Calibration(own.slope / whole.slope, (own.intercept - whole.intercept) / whole.slope)


def _prefixes(outcome: Outcome) -> Iterator[list[int]]:
    """Yield the places in the kept set of all that each stage reads, in order of gain per cost.

    Required sensors are always read, and one that costs nothing more is read at once.
    """
    subsets, kept = outcome.subsets, outcome.subsets.kept
    order = [place for place, sensor in enumerate(kept) if sensor in subsets.required]

    def added(measure: Callable[[list[int]], float], place: int) -> float:
        return measure([kept[i] for i in (*order, place)]) - measure([kept[i] for i in order])

    def worth(place: int) -> float:
        gain = added(subsets.rough.score, place)
        return gain / added(subsets.cost, place) if gain > 0 else gain

    def unread() -> list[int]:
        return [place for place in range(len(kept)) if place not in order]

    for left in range(_MOST_STAGES - 1, 0, -1):
        order += [place for place in unread() if added(subsets.cost, place) <= EPSILON]
        if order and unread():
            yield [*order]
        order += sorted(unread(), key=worth, reverse=True)[: math.ceil(len(unread()) / left)]
    yield order
