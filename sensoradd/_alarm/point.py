"""An alarm's operating point, and the cascade that serves it."""

from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from sensoradd._alarm.aims import Aim
from sensoradd._alarm.rates import Rates
from sensoradd._alarm.staging import CascadePlanner, Validated
from sensoradd._deploy import Cascade, CascadePlan, CascadePredictor, FusedModel
from sensoradd._search.outcome import Outcome
from sensoradd._utils import Floats
from sensoradd.estimate import Estimate

_RATES = ("sensitivity", "specificity", "precision")

ON_AVERAGE = "These rates are estimates: on new rows, each is lower in about half of studies."


@dataclass(frozen=True, eq=False)
class OperatingPoint:
    """An alarm's threshold, and the error rates to expect. Get one from `Result.operating_point`.

    Attributes
    ----------
    threshold
        The alarm sounds when the probability of the positive class is at least this.
    sensitivity, specificity, precision
        An `Estimate` of each of these: the share of positives caught, the share of negatives on
        which the alarm stays silent, and the share of alarms that are right. None is a promise:
        on new rows, each is lower than its value in about half of studies. An aim that was set
        without a `confidence` is missed about as often.
    prevalence
        The share of positives that `precision` assumes.
    model
        A `FusedModel` whose `predict` uses the threshold. The threshold is saved with it.

    Notes
    -----
    Each rate is measured twice: on the validated rows, and in the folds of `Result.estimate`, which
    chose their sensors without the rows that they test. The interval covers both, and allows for
    groups. The value is that of the validated rows. But if the result's `score` is optimistic by
    more than its standard error, the value is the lower of the two.
    """

    threshold: float
    sensitivity: Estimate
    specificity: Estimate
    precision: Estimate
    prevalence: float
    model: FusedModel

    def to_dict(self) -> dict[str, Any]:
        """Return the figures under the same names, ready for `json.dumps`."""
        rates = {name: asdict(getattr(self, name)) for name in _RATES}
        return {"threshold": self.threshold, **rates, "prevalence": self.prevalence}

    def __str__(self) -> str:
        rates = (f"{name.capitalize():<12} {getattr(self, name)}" for name in _RATES)
        lines = [
            f"Threshold    {self.threshold:.3g}",
            *rates,
            f"Prevalence   {self.prevalence:.3g}",
            ON_AVERAGE,
        ]
        return "\n".join(lines)


class Alarm:
    """Sets thresholds and cascades on the validated probabilities of an outcome's kept set."""

    def __init__(self, outcome: Outcome, prevalence: float | None = None) -> None:
        self._outcome, self._prevalence = outcome, prevalence
        self._rows = Validated(outcome.probabilities[:, 1])

    def at(self, threshold: float) -> OperatingPoint:
        """Return the operating point of a given threshold."""
        model = FusedModel(replace(self._outcome.predictor, threshold=threshold))
        return self._point(model, threshold, self._rows)

    def aimed(self, aim: Aim, tolerance: float | None = None) -> OperatingPoint:
        """Return the operating point of an aim; with a `tolerance`, that of its cascade."""
        if tolerance is None:
            return self.at(self._threshold(aim, self._rows))
        return self._point(*self._staged(aim, tolerance))

    def cascade(self, tolerance: float, aim: Aim | None = None) -> Cascade:
        """Return the cascade for an aim, or else for a ranking."""
        if aim is not None:
            return self._staged(aim, tolerance)[0]
        return self._cascade(CascadePlanner(self._outcome).for_ranking(tolerance)[0], None)

    def _staged(self, aim: Aim, tolerance: float) -> tuple[Cascade, float, Validated]:
        """Plan a cascade, and set its threshold on its own probabilities."""
        planner = CascadePlanner(self._outcome, self._prevalence)
        plan, rows = planner.for_alarm(tolerance, partial(self._threshold, aim))
        threshold = self._threshold(aim, rows)
        return self._cascade(plan, threshold), threshold, rows

    def _cascade(self, plan: CascadePlan, threshold: float | None) -> Cascade:
        whole = self._outcome.predictor
        parts = whole.members, whole.fuser, whole.baseline, whole.task
        return Cascade(CascadePredictor(*parts, threshold, plan=plan))

    def _threshold(self, aim: Aim, rows: Validated) -> float:
        cautious = aim.confidence is not None or (aim.quota is None and self._is_optimistic)
        nested = self._nested(rows) if cautious else []
        return aim.threshold(self._rates(rows.p), *nested)

    def _point(self, model: FusedModel, threshold: float, rows: Validated) -> OperatingPoint:
        own = self._rates(rows.p)
        found = [rates.estimates(threshold) for rates in (own, *self._nested(rows))]
        sensitivity, specificity, precision = map(self._merged, zip(*found, strict=True))
        return OperatingPoint(threshold, sensitivity, specificity, precision, own.prevalence, model)

    def _merged(self, estimates: Sequence[Estimate]) -> Estimate:
        """Merge a rate's estimates on the validated rows and in the outer folds, in that order."""
        values, lows, highs = zip(*map(astuple, estimates), strict=True)
        return Estimate(min(values) if self._is_optimistic else values[0], min(lows), max(highs))

    @cached_property
    def _is_optimistic(self) -> bool:
        """Whether selection bias has raised the validated score by over its standard error."""
        subsets, estimate = self._outcome.subsets, self._outcome.nested.estimate
        stderr = self._outcome.run.evaluator.stderr(subsets.fused)
        return estimate is not None and subsets.score(subsets.kept) - estimate.value > stderr

    def _rates(self, p: Floats) -> Rates:
        return Rates(self._outcome.run.evaluator.target, p, self._prevalence)

    def _nested(self, rows: Validated) -> list[Rates]:
        """Return the rates in the estimate's folds. Rows that stopped early keep their `p`."""
        if (folds := self._outcome.nested.predictions) is None:
            return []
        return [self._rates(np.where(rows.early & ~np.isnan(folds), rows.p, folds))]
