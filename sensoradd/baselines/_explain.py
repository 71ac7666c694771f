"""Why this set: how the sensors differ, what each kept one adds, and what could replace it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from sensoradd._data import Binary
from sensoradd._search import Outcome, Run, fits
from sensoradd._utils import Bools, Floats, Ints, check_count, subsample
from sensoradd.baselines._surrogate import imitate, own_rules
from sensoradd.fusion._joint.fusion import JointFuser
from sensoradd.fusion._published import WeightedFuser, vote
from sensoradd.fusion._refit import refined, start_tally
from sensoradd.fusion._stack import StackFuser
from sensoradd.measures._tasks import evaluator_of
from sensoradd.protocols import Fuser, Panel
from sensoradd.result import Result, outcome_of

_MOST_ROWS = 10_000
"""A longer stream is explained on a sample of about this many scored rows."""

_MOST_LEAVES_SHOWN = 8
"""So many leaves of a sensor's own tree are printed, those of highest probability first."""

_MOST_SWAPS = 60
"""The search for stand-ins takes about so many refits, but at least two for each kept sensor."""


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Why a result kept the sensors that it did. Get one from `explain`.

    Attributes
    ----------
    sensors
        A row for each kept sensor. `adds` is the validated score lost by refitting without it,
        and `stderr` the paired error of that. `stand_in` is the dropped sensor that best takes
        its place, or None if none wins back half the loss; `swap_loss` is what that swap loses.
    yules_q
        For each pair of acquired sensors: 1 if they err on the same rows, 0 if independently, -1
        if never together, NaN if undefined. A sensor is right when its probability is on the
        label's side of the share of positives.
    ambiguity
        The mean squared gap between the acquired sensors' probabilities and their own mean. Both
        means weigh the sensors as the fusion does, or else equally. It is 0 if all agree.
    rules
        The leaves of a tree that imitates `result.model`, likeliest first: the `rule`, the
        `share` of rows that it covers, and its `probability`.
    fidelity
        The share of the variance in the model's probabilities that the rules explain, on rows
        that the tree has not seen. At 1 they are the model.
    member_rules
        For each kept sensor whose model is a scikit-learn tree, the leaves of that tree itself, as
        a table like `rules`. Their shares are of the rows on which the sensor has a reading.
    """

    sensors: pd.DataFrame
    yules_q: pd.DataFrame
    ambiguity: float
    rules: pd.DataFrame
    fidelity: float
    member_rules: dict[str, pd.DataFrame] = field(default_factory=dict)

    def __repr__(self) -> str:
        sensors = self.sensors.astype({"stand_in": "string"}).fillna({"stand_in": "-"})
        lines = [
            sensors.to_string(float_format="{:.3f}".format, na_rep="-"),
            f"Ambiguity {self.ambiguity:.3f}. Rules, with fidelity {self.fidelity:.2f}:",
            *_rule_lines(self.rules),
        ]
        for name, rules in self.member_rules.items():
            lines.append(f"The tree of {name}, with {len(rules):,} leaves:")
            lines += _rule_lines(rules[:_MOST_LEAVES_SHOWN])
        return "\n".join(lines)


def explain(result: Result, *, depth: int = 3) -> Explanation:
    """Say why a controller's result kept the sensors that it did.

    The figures come from the rows that chose the set, so they are optimistic, as the result's score
    is. With over 10,000 rows they come from a sample. If many sensors were dropped, only those
    whose scores are most like a kept sensor's are tried in its place.

    Parameters
    ----------
    result
        From a `Controller` that has kept at least one sensor.
    depth
        The most conditions in one rule.

    Examples
    --------
    >>> from sensoradd import Controller, Sensor
    >>> rng = np.random.default_rng(0)
    >>> y = rng.random(400) < 0.5
    >>> level = 2 * y + rng.normal(size=400)
    >>> sensors = [Sensor("gauge", level), Sensor("spare", 10 * level, keep_cost=5)]
    >>> explain(Controller(y).run(sensors)).sensors["stand_in"].to_dict()
    {'gauge': 'spare'}
    """
    if not isinstance(result, Result):
        raise TypeError(f"explain needs controller.result(), got {type(result).__name__}.")
    check_count("depth", depth, 1, 8)
    if (outcome := outcome_of(result)) is None:
        raise ValueError("A live result holds no readings to explain. Use a Controller's result.")
    if not result.sensors:
        raise ValueError("The result keeps no sensor, so there is nothing to explain. Step first.")
    if not isinstance(task := outcome.run.folds.task, Binary):
        raise ValueError(
            f"explain serves binary labels only, not task={task.name!r}. The report shows what "
            "each kept sensor adds: call report.save(result, path)."
        )
    kept, names = outcome.subsets.kept, pd.Index(result.acquired, name="sensor")
    ablation = _Ablation(outcome.run, kept)
    panel = ablation.panel
    readings = {names[i]: panel.members[i].readings for i in kept}
    p = outcome.predictor.predict(list(readings.values()), len(panel))
    own = {
        member.name: own_rules(member.name, member.model, outcome.run.sources[i].readings)
        for i, member in zip(kept, outcome.predictor.members, strict=True)
    }
    return Explanation(
        ablation.table(),
        pd.DataFrame(_yules_q(panel, ablation.evaluator.y), index=names, columns=names),
        _ambiguity(panel, refined(ablation.tally).fit()),
        *imitate(readings, p, depth),
        {name: rules for name, rules in own.items() if rules is not None},
    )


def kept_sensors(outcome: Outcome) -> pd.DataFrame:
    """Return `Explanation.sensors` alone, for any task."""
    return _Ablation(outcome.run, outcome.subsets.kept).table()


class _Ablation:
    """Refits a run's fusion without each kept sensor, on a sample if the rows are many."""

    def __init__(self, run: Run, kept: Sequence[int]) -> None:
        folds, panel, self.tally, rows = run.folds, Panel(run.evidence), run.tally, _sample(run)
        if len(rows) < len(folds.y):
            folds, panel = folds.restrict(rows), panel.take(rows)
            self.tally = start_tally(run.config.fusion, folds, panel.members)
        self.panel = panel.take(folds.scored)
        scored, config = folds.target.take(folds.scored), run.config
        self.evaluator = evaluator_of(config.measure, scored, config.seed)
        self._folds, self._kept, self._fused = folds, kept, self._fuse(kept)
        self._fits = partial(fits, config.selection, run.sources)
        self._score = self.evaluator.score(self._fused)
        self._deviation = self.evaluator.deviation(self._fused)

    def table(self) -> pd.DataFrame:
        """Return `Explanation.sensors`."""
        names = pd.Index([self.panel.members[i].name for i in self._kept], name="sensor")
        rows = [self._contribution(sensor) for sensor in self._kept]
        table = pd.DataFrame(rows, names, ["adds", "stderr", "stand_in", "swap_loss"], dtype=object)
        return table.astype({"adds": float, "stderr": float, "swap_loss": float})

    def _contribution(self, sensor: int) -> tuple[float, float, str | None, float]:
        """Return one sensor's row of `table`."""
        kept = self._kept
        others = [i for i in kept if i != sensor]
        without = self._fuse(others)
        adds = self._score - self.evaluator.score(without)
        stderr = float(np.linalg.norm(self._deviation - self.evaluator.deviation(without)))
        dropped = [i for i in self._most_like(sensor) if i not in kept]
        if self._fits(kept):
            dropped = [i for i in dropped if self._fits([*others, i])]
        losses = {
            self.panel.members[i].name: self._score - self.evaluator.score(self._fuse([*others, i]))
            for i in dropped[: max(2, _MOST_SWAPS // len(kept))]
        }
        best = min(losses, key=losses.__getitem__, default=None)
        if best is None or adds <= 0 or losses[best] > adds / 2:
            return adds, stderr, None, np.nan
        return adds, stderr, best, losses[best]

    def _fuse(self, sensors: Sequence[int]) -> Floats:
        if not sensors:
            return self.evaluator.neutral
        return refined(self.tally.keep(sorted(sensors))).scores()

    def _most_like(self, sensor: int) -> list[int]:
        """Sort the sensors by how closely their scores are correlated with this one's."""
        filled = (self._folds.filled(member.log_ratios) for member in self.panel.members)
        scores = np.array([(own - own.mean(axis=0)).ravel() for own in filled]).T
        likeness = np.abs(scores[:, sensor] @ scores) / (np.linalg.norm(scores, axis=0) + 1e-12)
        return np.argsort(-likeness, kind="stable").tolist()


def _rule_lines(rules: pd.DataFrame) -> list[str]:
    return [f"{p:.3f} on {share:4.0%} of rows: {rule}" for rule, share, p in rules.to_numpy()]


def _sample(run: Run) -> Ints:
    """Sample the scored rows apart from the others, so that a short holdout stays whole."""
    y, scored = run.folds.y, run.folds.scored
    parts = scored, np.setdiff1d(np.arange(len(y)), scored, assume_unique=True)
    return np.sort(np.concatenate([rows[subsample(y[rows], _MOST_ROWS)] for rows in parts]))


def _yules_q(panel: Panel, y: Bools) -> Floats:
    p = panel.probabilities
    right = ((p > panel.share) == y[:, None]) * (1.0 - np.isnan(p))
    wrong = 1.0 - np.isnan(p) - right
    alike, unlike = (right.T @ right) * (wrong.T @ wrong), (right.T @ wrong) * (wrong.T @ right)
    return np.asarray((alike - unlike) / np.where(alike + unlike > 0, alike + unlike, np.nan))


def _ambiguity(panel: Panel, fuser: Fuser) -> float:
    weights = np.zeros(len(panel.members))
    if isinstance(fuser, JointFuser | StackFuser | WeightedFuser):
        weights = np.abs(fuser.weights[: len(weights)])
    p, weights = panel.probabilities, weights if weights.any() else np.ones(len(weights))
    gaps = np.square(p - vote(p, weights, panel.share)[:, None])
    return round(float(vote(gaps, weights, 0.0).mean()), 12)  # A vote is itself rounded.
