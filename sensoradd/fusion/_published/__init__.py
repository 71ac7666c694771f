"""The fusions and ensemble selection methods of the literature, and what `baselines` uses."""

from sensoradd.fusion._mean import vote
from sensoradd.fusion._published.applicability import Local, Referees, all_columns
from sensoradd.fusion._published.ensemble_selection import (
    BestAccuracy,
    Gasen,
    Greedy,
    Lvfd,
    VoteScorer,
)
from sensoradd.fusion._published.genetic import breed, random_genes
from sensoradd.fusion._published.tree import as_numbers
from sensoradd.fusion._published.voting import WeightedFuser, univariate_scores
