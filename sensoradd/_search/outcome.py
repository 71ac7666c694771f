"""What follows from a run: the minimal set at once, and its model and estimate on demand."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._checks.diagnostics import (
    divides_groups,
    is_untestable,
    short_record,
    starves_a_class,
)
from sensoradd._data import Memory
from sensoradd._deploy import Predictor, Residuals
from sensoradd._search.acquisition import Acquisition
from sensoradd._search.bootstrap import bias_corrected, is_plain
from sensoradd._search.nested import Nested, cross_validate, cross_validate_choice
from sensoradd._search.order import GivenOrder
from sensoradd._search.probabilities import validated_probabilities
from sensoradd._search.run import Step
from sensoradd._search.subsets import SubsetEvaluator, SubsetScorer
from sensoradd._utils import EPSILON, Floats, SensorWarning, count, listing
from sensoradd.estimate import Estimate
from sensoradd.measures._functions import SpecificityAt
from sensoradd.measures._interval import margin
from sensoradd.selection._prune import limits_of
from sensoradd.sensor import Prices, Sensor

_CLEAR_Z = 6.0
"""A run this many standard errors above chance has signal, whatever the slow estimate says."""

_NOISE_Z = 3.5
"""The standard errors that the best prefix of noise stays under. It decides if there can be no
estimate."""

_MOST_RESCORED = 8
"""Of the sets that pruning only screened, the frontier scores about this many in full."""

_HISTORY = ["mark", "cost", "keep_cost", "kept"]
"""The columns of the history after the fields of `Step` and the other built-in measures."""


def frontier_of(rows: Sequence[tuple[Any, ...]]) -> pd.DataFrame:
    """Return the table `Result.frontier`, given a row for each set of sensors."""
    return pd.DataFrame(rows, columns=["sensors", "size", "cost", "score", "chosen"])


class Outcome:
    """A run with its selection made.

    Parameters
    ----------
    acquisition
        The acquired sensors, with the run on the rows that choose among them.
    order
        How the sensors were ordered, which the estimate repeats in each fold.
    offer
        All the sensors that are known to have been on offer, tried or not.
    chosen
        A subset evaluator that keeps the caller's own set, in place of the selection's.
    """

    def __init__(
        self,
        acquisition: Acquisition,
        order: GivenOrder,
        offer: Sequence[Sensor],
        chosen: SubsetEvaluator | None = None,
    ) -> None:
        run = acquisition.run
        if run.screening is not None and chosen is None:
            run = run.following(run.screening.with_near_copies())
        if acquisition.tasted is not None:
            run = replace(run, untasted=run.plan.apart_from(acquisition.tasted[acquisition.rows]))
        self.acquisition, self.run = replace(acquisition, run=run), run
        self.order, self.offer, self.on_offer = order, offer, Prices(offer)
        self.measure, self.by_caller = run.config.measure, chosen is not None
        self.subsets = chosen or SubsetEvaluator(run)

    @property
    def kept(self) -> tuple[str, ...]:
        """The names of the kept sensors."""
        return tuple(self.run.names[i] for i in self.subsets.kept)

    def keeping(self, names: Sequence[str]) -> "Outcome":
        """Return the outcome with these sensors kept, on all the rows that they share."""
        if set(names) == set(self.kept) and not self._shortfall:
            return self
        acquisition, rows = self.acquisition, self.acquisition.shared_by(names)
        if (rows == acquisition.rows).all():
            chosen = self.subsets.keeping(list(map(self.run.names.index, names)))
        elif acquisition.can_validate(rows):
            acquisition = acquisition.on(rows)
            chosen = SubsetEvaluator(acquisition.run, list(map(acquisition.run.names.index, names)))
        else:
            raise ValueError(
                f"The sensors {listing(names)} share {count(int(rows.sum()), 'row')}, which are "
                "too few to validate. Measure them on more of the same rows, or choose others."
            )
        return Outcome(acquisition, self.order, self.offer, chosen)

    @cached_property
    def predictor(self) -> Predictor:
        """The kept sensors' models and their fusion, trained on all rows."""
        target, measure, residuals = self.run.evaluator.target, self.measure, None
        if not target.task.classes:
            # Choosing the set shrinks its errors most where the nested folds are run anyway.
            nested = None if not self.kept or self._is_clear else self.nested.predictions
            p = self.subsets.fused if nested is None else nested
            residuals = Residuals.of(target.take(~np.isnan(p)), p[~np.isnan(p)])
        plain = measure if isinstance(measure, str | SpecificityAt) else None  # Code is not saved.
        return replace(self.subsets.deploy(), residuals=residuals, measure=plain)

    @cached_property
    def nested(self) -> Nested:
        """The estimate and the stability, which take several runs' time."""
        if self.by_caller:
            kept = self.subsets.kept
            return cross_validate_choice(self.run, self.order, kept, self.subsets.cost(kept))
        return cross_validate(self.run, self.order)

    @cached_property
    def estimate(self) -> Estimate | None:
        """The score to expect: by the bootstrap where that is safe, or else by the nested run."""
        if self._needs_no_nesting:
            return bias_corrected(self.run, self.subsets)
        return self.nested.estimate

    @property
    def is_in_doubt(self) -> bool:
        """Whether the estimate leaves room for a score at chance."""
        estimate, chance = self.estimate, self.run.evaluator.chance
        if estimate is None:
            return self.run.untasted is not None  # Then no other score can be trusted either.
        return not ((self._needs_no_nesting or self.nested.signal) and estimate.low > chance)

    @cached_property
    def _needs_no_nesting(self) -> bool:
        return not (self.order.learned or self.by_caller) and is_plain(self.run) and self._is_clear

    @cached_property
    def probabilities(self) -> Floats:
        """Each class's validated probability on the scored rows, from the kept sensors."""
        if self.run.folds.task.shape:
            return self.subsets.fused
        p = validated_probabilities(self.run, self.predictor, self.subsets.fused)
        return np.column_stack([1 - p, p])

    @cached_property
    def alone(self) -> list[float]:
        """The score of each sensor as a set of one, which `Joint` may lift above its model's."""
        pool = SubsetScorer(self.run, rough=False)
        scores = {name: pool.score([i]) for i, name in enumerate(self.run.names)}
        names = (source.name for source in self.acquisition.sources)
        return [scores.get(name, self.acquisition.record(name)["mark"]) for name in names]

    def history(self) -> pd.DataFrame:
        """Return a row for each step."""
        acquisition, kept = self.acquisition, self.kept
        rows = [
            acquisition.record(s.name)
            | {"spent": acquisition.traces[0].head(step).spent + acquisition.overhead}
            | {"cost": s.cost, "keep_cost": s.keep_cost, "kept": s.name in kept}
            for step, s in enumerate(acquisition.sources, 1)
        ]
        index = pd.RangeIndex(1, len(rows) + 1, name="step")
        columns = [*(field.name for field in fields(Step)), *self.run.evaluator.built_in, *_HISTORY]
        history = pd.DataFrame(rows, index, list(dict.fromkeys(columns)))
        history["reason"] = pd.Series([row["reason"] for row in rows], index, dtype=object)
        return history

    @cached_property
    def frontier(self) -> pd.DataFrame:
        """Return the sets that the selection tried and no cheaper one beat, and its choice."""
        subsets, kept = self.subsets, self.subsets.kept
        names = [source.name for source in self.run.sources]
        screened = self._pareto_front(subsets.screened)
        rescored = [kept, *screened[:: len(screened) // _MOST_RESCORED + 1]]
        scores = subsets.compared | {sensors: subsets.score(sensors) for sensors in rescored}
        rows = [
            (tuple(names[i] for i in s), len(s), subsets.cost(s), scores[s], s == kept)
            for s in self._pareto_front(scores)
        ]
        return frontier_of(rows)

    def warnings(self) -> Iterator[SensorWarning]:
        """Yield the warnings about the kept set, and what screening has found."""
        if shortfall := self._shortfall:
            yield SensorWarning("unmet_constraint", shortfall)
        if not self.run.sources:
            found = "No sensor was acquired. Step one, or raise the budget."
            if self.acquisition.sources:
                found = "No sensor was measured on enough rows to be judged."
            yield SensorWarning("no_signal", found)
        elif (self.subsets.kept or not shortfall) and not self._has_signal():
            yield SensorWarning(
                "no_signal",
                f"The kept sensors do not {self.run.folds.task.verb} clearly better than chance. "
                "Do not buy on this result: check the labels and the row order, label more rows, "
                "or try other sensors.",
            )
        yield from self.acquisition.warnings()
        if self._will_drift():
            yield short_record()

    @property
    def _shortfall(self) -> str | None:
        """The message that says what is possible instead, if the limits could not be met."""
        limits = limits_of(self.run.config.selection)
        if self.by_caller or not self.run.sources:
            return None
        return limits.shortfall(self.subsets, self.subsets.kept)

    def _pareto_front(self, scores: dict[tuple[int, ...], float]) -> list[tuple[int, ...]]:
        """Return the chosen set, and those that score above all cheaper ones; cheapest first."""
        sets, best = [], -math.inf
        for sensors in sorted(scores, key=lambda s: (self.subsets.cost(s), -scores[s], len(s), s)):
            if (sensors and scores[sensors] > best + EPSILON) or sensors == self.subsets.kept:
                sets.append(sensors)
                best = max(best, scores[sensors])
        return sets

    def _will_drift(self) -> bool:
        """Tell whether a quantity rests on a sensor that has yet to show its whole range.

        A ranking survives such a drift, but predicted values do not.
        """
        folds = self.run.folds
        if folds.task.classes or folds.blocks is None:
            return False
        kept = (self.run.sources[i].readings.values for i in self.subsets.kept)
        memory = Memory.of(folds.target).with_readings(kept, folds.target)
        return memory.outlasts_blocks(folds.target)

    def _has_signal(self) -> bool:
        """Tell whether the kept set beats chance by more than choosing among noise could.

        The estimate's folds decide, but they are slow, so a run far above chance goes without them.
        Under a learned order, what counts as far grows with the number of sensors on offer.
        """
        if is_untestable(self.run.folds):
            return False
        if self._is_clear:
            return True
        if self.nested.estimate:
            return self.nested.signal
        return self._is_far_above_chance(_NOISE_Z, by_row=True)

    @cached_property
    def _is_clear(self) -> bool:
        folds = self.run.folds
        unsound = divides_groups(folds) or starves_a_class(folds) or self.run.untasted is not None
        return not unsound and self._is_far_above_chance(_CLEAR_Z)

    def _is_far_above_chance(self, errors: float, by_row: bool = False) -> bool:
        """Tell whether the kept set leads by so many standard errors, and by its order's luck."""
        run, subsets, target = self.run, self.subsets, self.run.evaluator.target
        if subsets.score(subsets.kept) <= run.evaluator.chance:
            return False
        offered = len(self.order.offer(run)) if self.order.learned else 1
        luck = math.sqrt(2 * len(run.trace) * math.log(offered))
        best = max(step.pem for step in run.steps)  # Pruning can lift noise above every prefix.
        target = target._replace(groups=None) if by_row else target
        return margin(target, subsets.fused, best) > errors + luck
