"""Optimal stopping for a cascade: at each stage, the band of probabilities in which to read on.

The whole set's probabilities serve as soft labels, since they are far less noisy than the labels.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sensoradd._utils import Floats


def regrets(p: Floats, truth: Floats, cuts: Floats, masses: Floats) -> Floats:
    """Return what each row loses by having `p` in place of `truth`, if it is judged at `cuts`.

    At each cut that lies between the two, it loses that cut's mass times the truth's distance from
    it. With a cut at every row, that is the row's part in the loss of AUC.
    """
    order = np.argsort(cuts)
    mass, moment = (np.concatenate([[0], np.cumsum(v[order])]) for v in (masses, masses * cuts))
    start, end = (np.searchsorted(cuts[order], ends) for ends in (p, truth))
    return np.asarray(truth * (mass[end] - mass[start]) - (moment[end] - moment[start]))


class BackwardInduction:
    """Backward induction over the stages before the last, given their probabilities `p`.

    `regrets` are those of stopping each row at each of these stages. `costs` are those of all that
    has been read by each stage, the last included.
    """

    def __init__(
        self,
        p: Sequence[Floats],
        regrets: Sequence[Floats],
        costs: Sequence[float],
        weights: Floats,
    ) -> None:
        self._levels = [np.unique(own, return_inverse=True) for own in p]
        self._regrets, self._costs, self._weights = regrets, costs, weights

    def bands(self, price: float) -> list[tuple[float, float]]:
        """Return the bands that give the least regret plus `price` times cost."""
        future, bands = np.full(len(self._weights), price * self._costs[-1]), []
        for stage in reversed(range(len(self._levels))):
            levels, places = self._levels[stage]
            now = self._regrets[stage] + price * self._costs[stage]
            first, last = _maximum_subarray(np.bincount(places, self._weights * (now - future)))
            edges = np.concatenate([[-np.inf], (levels[:-1] + levels[1:]) / 2, [np.inf]])
            bands.append((float(edges[first]), float(edges[last])))
            future = np.where((first <= places) & (places < last), future, now)
        return bands[::-1]


def _maximum_subarray(gains: NDArray[Any]) -> tuple[int, int]:
    """Return the start and end of the run of gains with the greatest sum, which may be empty."""
    totals = np.concatenate([[0], np.cumsum(gains)])
    end = int(np.argmax(totals - np.minimum.accumulate(totals)))
    return int(np.argmin(totals[: end + 1])), end
