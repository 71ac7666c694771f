"""Why this set: how the sensors differ, what each kept one adds, and what could replace it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from sensoradd._search import Outcome, Run, fits
from sensoradd._utils import Bools, Floats, check_count, subsample
from sensoradd.baselines._surrogate import imitate, own_rules
from sensoradd.fusion._joint.fusion import JointFuser, refined
from sensoradd.fusion._mean import vote
from sensoradd.fusion._published.voting import WeightedFuser
from sensoradd.fusion._refit import start_tally
from sensoradd.fusion._stack import StackFuser
from sensoradd.measures._evaluator import evaluator_of
from sensoradd.protocols import Folds, Fuser, Panel, Tally
from sensoradd.result import Result, binary_outcome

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
    advice = "The report shows what each kept sensor adds: call report.save(result, path)."
    outcome = binary_outcome("explain", result, advice)
    check_count("depth", depth, 1, 8)
    kept, names = outcome.subsets.kept, pd.Index(outcome.run.names, name="sensor")
    folds, panel, tally = sample = _sample(outcome.run)
    readings = {names[i]: panel.members[i].readings for i in kept}
    p = outcome.predictor.predict(list(readings.values()), len(panel))
    own = {
        member.name: own_rules(member.name, member.model, outcome.run.sources[i].readings)
        for i, member in zip(kept, outcome.predictor.members, strict=True)
    }
    return Explanation(
        _ablation(outcome, *sample),
        pd.DataFrame(_yules_q(panel, folds.y[folds.scored]), index=names, columns=names),
        _ambiguity(panel, refined(tally).fit()),
        *imitate(readings, p, depth),
        {name: rules for name, rules in own.items() if rules is not None},
    )


def kept_sensors(outcome: Outcome) -> pd.DataFrame:
    """Return `Explanation.sensors` alone, for any task."""
    return _ablation(outcome, *_sample(outcome.run))


def _sample(run: Run) -> tuple[Folds, Panel, Tally]:
    """Return a run's folds, scored evidence and tally, on a sample if the rows are many.

    The scored rows are sampled apart from the others, so that a short holdout stays whole.
    """
    folds, panel, tally, y = run.folds, Panel(run.evidence), run.tally, run.folds.y
    parts = folds.scored, np.setdiff1d(np.arange(len(y)), folds.scored, assume_unique=True)
    rows = np.sort(np.concatenate([part[subsample(y[part], _MOST_ROWS)] for part in parts]))
    if len(rows) < len(y):
        folds, panel = folds.restrict(rows), panel.take(rows)
        tally = start_tally(run.config.fusion, folds, panel.members)
    return folds, panel.take(folds.scored), tally


def _ablation(outcome: Outcome, folds: Folds, panel: Panel, tally: Tally) -> pd.DataFrame:
    """Refit the fusion without each kept sensor, and with the sensors most like it in its place."""
    config, sources, kept = outcome.run.config, outcome.run.sources, outcome.subsets.kept
    evaluator = evaluator_of(config.measure, folds.target.take(folds.scored), config.seed)
    filled = (folds.filled(member.log_ratios) for member in panel.members)
    centred = np.array([(own - own.mean(axis=0)).ravel() for own in filled])
    likeness = np.abs(centred[list(kept)] @ centred.T) / (np.linalg.norm(centred, axis=1) + 1e-12)

    def fuse(sensors: Sequence[int]) -> Floats:
        return refined(tally.keep(sorted(sensors))).scores() if sensors else evaluator.neutral

    whole, rows = fuse(kept), []
    score, deviation = evaluator.score(whole), evaluator.deviation(whole)
    for sensor, alike in zip(kept, likeness, strict=True):
        others = [i for i in kept if i != sensor]
        adds = score - evaluator.score(without := fuse(others))
        stderr = np.linalg.norm(deviation - evaluator.deviation(without))
        dropped = [i for i in np.argsort(-alike, kind="stable").tolist() if i not in kept]
        if fits(config.selection, sources, kept):
            dropped = [i for i in dropped if fits(config.selection, sources, [*others, i])]
        tried = dropped[: max(2, _MOST_SWAPS // len(kept))] if adds > 0 else []
        swaps = [(sources[i].name, score - evaluator.score(fuse([*others, i]))) for i in tried]
        good = (swap for swap in swaps if swap[1] <= adds / 2)
        rows.append([adds, stderr, *min(good, key=lambda swap: swap[1], default=(None, np.nan))])
    names = pd.Index([sources[i].name for i in kept], name="sensor")
    table = pd.DataFrame(rows, names, ["adds", "stderr", "stand_in", "swap_loss"], dtype=object)
    return table.astype({"adds": float, "stderr": float, "swap_loss": float})


def _rule_lines(rules: pd.DataFrame) -> list[str]:
    return [f"{p:.3f} on {share:4.0%} of rows: {rule}" for rule, share, p in rules.to_numpy()]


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
