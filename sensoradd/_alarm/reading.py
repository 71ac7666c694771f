"""The orders in which a cascade might read the kept sensors, and where its stages end."""

import math

import numpy as np

from sensoradd._search.subsets import SubsetEvaluator
from sensoradd._utils import EPSILON
from sensoradd.selection._costs import Costs, without

_MOST_STAGES = 12
"""Each stage is a fusion to fit and to store, so a larger set is read several sensors at a time."""

_SMALL_SET = 6
"""Up to this size, orders are compared by refitting. Among more sensors that would pick by luck."""

_FIRST_CANDIDATES = 3
"""So many of a small set's best sensors are each tried first. The one that ranks best alone is not
always the one that settles the most rows."""


def reading_orders(subsets: SubsetEvaluator) -> list[tuple[int, ...]]:
    """Return orders of the places in the kept set. Required sensors come first in each."""
    ranked = _by_gain_per_cost(subsets)
    firsts = ranked[: _FIRST_CANDIDATES if len(subsets.kept) <= _SMALL_SET else 1]
    orders = [[first, *without(tuple(ranked), first)] for first in firsts] or [[]]
    return [tuple(map(subsets.kept.index, _free_ones_early(subsets, order))) for order in orders]


def stage_sizes(subsets: SubsetEvaluator, order: tuple[int, ...]) -> list[int]:
    """Return how many sensors each stage has read. Each stage costs more than the one before."""
    sensors = [subsets.kept[place] for place in order]
    costs = [subsets.cost(sensors[:size]) for size in range(len(order) + 1)]
    first = max(len(subsets.required), 1)
    sizes = [size for size in range(first, len(order)) if costs[size + 1] > costs[size] + EPSILON]
    return [*sizes[:: math.ceil(len(sizes) / (_MOST_STAGES - 1)) or 1], len(order)]


def _by_gain_per_cost(subsets: SubsetEvaluator) -> list[int]:
    """Order the kept sensors that are not required, by backward elimination."""
    costs, left, score = Costs(subsets), subsets.kept, subsets.rough.score
    order: list[int] = []
    while optional := [i for i, sensor in enumerate(left) if sensor not in subsets.required]:
        if len(left) > _SMALL_SET:
            gains = subsets.usefulness(left)
        else:
            gains = np.array([score(left) - score(without(left, sensor)) for sensor in left])
        worth = np.maximum(gains, EPSILON) / np.maximum(costs.prices(left), EPSILON)
        order.insert(0, left[min(optional[::-1], key=worth.__getitem__)])
        left = without(left, order[0])
    return order


def _free_ones_early(subsets: SubsetEvaluator, order: list[int]) -> list[int]:
    """Put the required sensors first, and then each other as soon as it would cost nothing more."""
    read, waiting = [*subsets.required], [*order]
    while waiting:
        free = (s for s in waiting if subsets.cost([*read, s]) <= subsets.cost(read) + EPSILON)
        read.append(next(free, waiting[0]))
        waiting.remove(read[-1])
    return read
