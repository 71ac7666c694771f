"""Selective voting and other published methods, with tools to compare and explain results."""

from sensoradd.baselines._compare import compare
from sensoradd.baselines._explain import Explanation, explain
from sensoradd.baselines._repeated import compare_repeated
from sensoradd.baselines._selective import Selective, selective_voting
from sensoradd.baselines._subsets import Subsets, column_subsets

__all__ = [
    "Explanation",
    "Selective",
    "Subsets",
    "column_subsets",
    "compare",
    "compare_repeated",
    "explain",
    "selective_voting",
]
