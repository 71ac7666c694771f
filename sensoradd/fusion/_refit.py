"""Validation for any fusion that has only `fit`: it is fitted afresh in every fold."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sensoradd._arrays import Floats, Ints, fill, rarer_count
from sensoradd._moments import separation
from sensoradd.fusion._mean import MeanFuser
from sensoradd.protocols import Evidence, Folds, Fuser, Fusion, IncrementalFusion, Panel, Tally


def start_tally(fusion: Fusion | IncrementalFusion, folds: Folds) -> Tally:
    """Return the state of either kind of fusion before any sensor."""
    return fusion.start(folds) if hasattr(fusion, "start") else RefitTally(fusion, folds)


@dataclass(frozen=True, eq=False)
class RefitTally:
    """The evidence so far, and the fusion's fit to each training set."""

    fusion: Fusion
    folds: Folds
    members: tuple[Evidence, ...] = ()

    def add(self, evidence: Evidence) -> "RefitTally":
        return replace(self, members=(*self.members, evidence))

    def keep(self, sensors: Sequence[int]) -> "RefitTally":
        return replace(self, members=tuple(self.members[i] for i in sensors))

    def scores(self) -> Floats:
        return self._predict(self.members)

    def usefulness(self) -> Floats:
        """Return what is lost when each sensor drops out of the fits as they are."""
        y, members = self.folds.y[self.folds.scored], self.members
        without = [
            separation(y, self._predict((*members[:i], member.silenced(), *members[i + 1 :])))
            for i, member in enumerate(members)
        ]
        return separation(y, self.scores()) - np.array(without)

    def fit(self) -> Fuser:
        return self._fit(np.arange(len(self.folds.y)))

    @cached_property
    def _fusers(self) -> list[Fuser]:
        return [self._fit(train) for train, _ in self.folds.splits]

    def _fit(self, rows: Ints) -> Fuser:
        if not rarer_count(self.folds.y[rows]):
            return MeanFuser()
        panel = Panel(self.members, self.folds.groups).take(rows)
        # A copy, in case `fit` returns the fusion itself in scikit-learn's manner.
        return copy.deepcopy(self.fusion).fit(panel, self.folds.y[rows])

    def _predict(self, members: tuple[Evidence, ...]) -> Floats:
        scores = []
        for fuser, (_, test) in zip(self._fusers, self.folds.splits, strict=True):
            p = np.asarray(fuser.predict(Panel(members).take(test)), dtype=float)
            if p.shape != test.shape or np.isinf(p).any():
                raise ValueError(
                    f"{type(fuser).__name__}.predict must return one finite number for each of "
                    f"{len(test)} rows; it returned shape {p.shape}."
                )
            scores.append(p)
        return fill(self.folds.gather(scores)[self.folds.scored], self.folds.share)
