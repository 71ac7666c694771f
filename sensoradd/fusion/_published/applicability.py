"""Fusions that ask, for each row, which sensors apply to it."""

from dataclasses import dataclass, replace

import numpy as np

from sensoradd._data import Readings, Response, Schema, side_by_side
from sensoradd._utils import Bools, Floats, expit, fill, logit
from sensoradd.fusion._mean import vote
from sensoradd.fusion._published.dynamic import Dynamic, DynamicFuser
from sensoradd.fusion._published.tree import Tree, TreeLearner
from sensoradd.models._learner import FittedModel
from sensoradd.protocols import Panel

_MOST_SHARED_COLUMNS = 200
"""With more columns in all, a referee sees only those of its own sensor. Otherwise the time would
grow with the square of their number."""


@dataclass(frozen=True)
class Referees:
    """Model applicability induction: each sensor has a tree that says where it is right.

    That tree is the sensor's referee. The sensors that are likelier right than wrong vote, or all
    of them if none is. This is the method "mmm" of `compare`. If `surest`, the sensor that is
    likeliest to be right decides alone, which is "mmc".

    References
    ----------
    Ortega, Koppel and Argamon (2001), "Arbitrating among competing classifiers using learned
    referees".
    """

    surest: bool = False

    def fit(self, panel: Panel, y: Bools) -> "RefereesFuser":
        referees, accuracies = [], []
        for i, p in enumerate(panel.probabilities.T):
            rows = ~np.isnan(p)
            right = (p[rows] > 0.5) == y[rows]
            referees.append(TreeLearner().train(_seen_by(panel, i).take(rows), Response(right)))
            accuracies.append((right.sum() + 0.5) / (len(right) + 1))
        return RefereesFuser(tuple(referees), np.array(accuracies), self.surest)


@dataclass(frozen=True, eq=False)
class RefereesFuser:
    """`Referees`, ready to predict."""

    referees: tuple[FittedModel, ...]
    accuracies: Floats
    surest: bool

    def predict(self, panel: Panel) -> Floats:
        p = panel.probabilities
        evidence = [own.log_ratios(_seen_by(panel, i)) for i, own in enumerate(self.referees)]
        right = expit(fill(np.array(evidence).T) + logit(self.accuracies)) * ~np.isnan(p)
        if self.surest:
            return np.asarray(p[np.arange(len(p)), right.argmax(axis=1)])
        applies = right > 0.5
        return vote(p, 1.0 * (applies | ~applies.any(axis=1, keepdims=True)), panel.share)


@dataclass(frozen=True)
class Local:
    """Local feature selection: `Dynamic` voting among the sensors that matter near the row.

    A sensor matters if one of its columns lies on the row's path through a tree on all columns. If
    none with a reading does, all count.

    References
    ----------
    Tsymbal, "Ensembles: issues and applications", lecture slides.
    """

    def fit(self, panel: Panel, y: Bools) -> "LocalFuser":
        return LocalFuser(
            TreeLearner().fit(all_columns(panel), Response(y)), Dynamic().fit(panel, y)
        )


@dataclass(frozen=True, eq=False)
class LocalFuser:
    """`Local`, ready to predict."""

    tree: Tree
    integration: DynamicFuser

    def predict(self, panel: Panel) -> Floats:
        table = all_columns(panel)
        on_path, names = self.tree.columns_on_path(table), np.array(table.schema.columns)
        own = [np.isin(names, member.readings.schema.columns) for member in panel.members]
        matters = on_path @ np.array(own).T & ~np.isnan(panel.log_ratios)
        matters |= ~matters.any(axis=1, keepdims=True)
        members = tuple(
            replace(member, log_ratios=np.where(rows, member.log_ratios, np.nan), ready_made=False)
            for member, rows in zip(panel.members, matters.T, strict=True)
        )
        return self.integration.predict(Panel(members))


def all_columns(panel: Panel) -> Readings:
    """Put the sensors' columns side by side. One that several of them share comes once."""
    blocks = [member.readings for member in panel.members]
    return side_by_side(blocks, (name for block in blocks for name in block.schema.columns))


def _seen_by(panel: Panel, sensor: int) -> Readings:
    """Return what a sensor's referee learns from: the readings, and the sensor's own answer."""
    blocks = [member.readings for member in panel.members]
    if sum(len(block.values) for block in blocks) > _MOST_SHARED_COLUMNS:
        blocks = [blocks[sensor]]
    answer = Readings(Schema(("answer",), (None,)), panel.probabilities[None, :, sensor])
    return side_by_side([*blocks, answer])
