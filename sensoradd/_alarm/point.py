"""An alarm's operating point, and the cascade that serves it."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, astuple, dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np

from sensoradd._alarm.aims import Aim
from sensoradd._alarm.staging import CascadePlanner, Validated
from sensoradd._data import any_present
from sensoradd._deploy import ByEvent, Cascade, CascadePlan, CascadePredictor, FusedModel, Predictor
from sensoradd._deploy.by_event import FIGURES, Persistence, TimedRates, has_events, record_of
from sensoradd._search.outcome import Outcome
from sensoradd._search.probabilities import readings_of
from sensoradd._utils import Bools, Floats
from sensoradd.estimate import Estimate
from sensoradd.measures._rates import RATES, Rates

ON_AVERAGE = "These rates are estimates: on new rows, each is lower in about half of studies."

NO_TIMES = (
    "persist and false_alarm_every need each row's time, and these rows have none. Take the labels "
    "from logs.label or sensoradd prepare, index them by dates, or pass run a --time."
)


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
    persist
        How many rows in a row must reach the threshold. All the figures allow for that.
    by_event
        For labels from `logs.label`, the figures by event; otherwise None. `events` counts those
        within the record, and `false_alarms` are counted as by `logs.alarms`.
        Three figures are each an `Estimate`: the share of events `warned`, their
        median `lead`, and `false_alarm_every`, the time between one unit's false alarms. Times are
        in seconds, or in the times' own numbers.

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
    persist: int = 1
    by_event: ByEvent | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the figures under the same names, ready for `json.dumps`."""
        data = {"threshold": self.threshold} | {name: asdict(getattr(self, name)) for name in RATES}
        timed: dict[str, Any] = {"persist": self.persist} if self.persist > 1 else {}
        timed |= {"by_event": self.by_event.to_dict()} if self.by_event else {}
        return data | {"prevalence": self.prevalence} | timed

    def __str__(self) -> str:
        lasting = f", for {self.persist} rows in a row" if self.persist > 1 else ""
        lines = [
            f"Threshold    {self.threshold:.3g}{lasting}",
            *(f"{name.capitalize():<12} {getattr(self, name)}" for name in RATES),
            f"Prevalence   {self.prevalence:.3g}",
            *([str(self.by_event)] if self.by_event else []),
            ON_AVERAGE,
        ]
        return "\n".join(lines)


class Alarm:
    """Sets thresholds and cascades on the validated probabilities of an outcome's kept set."""

    def __init__(self, outcome: Outcome, prevalence: float | None = None, persist: int = 1) -> None:
        self._outcome, self._prevalence, self._persist = outcome, prevalence, persist
        self._rows = Validated(outcome.probabilities[:, 1])

    def at(self, threshold: float) -> OperatingPoint:
        """Return the operating point of a given threshold."""
        return self._point(FusedModel(self._predictor(threshold)), threshold, self._rows)

    def aimed(self, aim: Aim, tolerance: float | None = None) -> OperatingPoint:
        """Return the operating point of an aim; with a `tolerance`, that of its cascade."""
        if aim.is_timed and self._series.rates(self._rows.p, persist=1).is_scattered:
            raise ValueError(
                "persist and false_alarm_every need unbroken stretches of rows, but many of these "
                "lack the row before them. Label all the rows of logs.windows, and measure the "
                "kept sensors for whole units or periods. For fewer rows, take a longer every."
            )
        if tolerance is None:
            return self.at(self._threshold(aim, self._rows))
        return self._point(*self._staged(aim, tolerance))

    def cascade(self, tolerance: float, aim: Aim | None = None) -> Cascade:
        """Return the cascade for an aim, or else for a ranking."""
        if aim is not None:
            return self._staged(aim, tolerance)[0]
        return self._cascade(CascadePlanner(self._outcome).for_ranking(tolerance)[0], None)

    @cached_property
    def _series(self) -> "_Series":
        return _Series(self._outcome, self._prevalence)

    def _predictor(self, threshold: float | None) -> Predictor:
        predictor = replace(self._outcome.predictor, threshold=threshold)
        if self._persist == 1:
            return predictor
        record = self._series.record
        rule = Persistence(self._persist, record.step, record.index.names[-1], record.by)
        return replace(predictor, persistence=rule)

    def _staged(self, aim: Aim, tolerance: float) -> tuple[Cascade, float, Validated]:
        """Plan a cascade, and set its threshold on its own probabilities."""
        planner = CascadePlanner(self._outcome, self._prevalence)
        plan, rows = planner.for_alarm(tolerance, partial(self._threshold, aim), self._sounding)
        threshold = self._threshold(aim, rows)
        return self._cascade(plan, threshold), threshold, rows

    def _sounding(self, p: Floats, threshold: float) -> Floats:
        if self._persist == 1:
            return (p >= threshold).astype(float)
        return self._series.sounding(p, self._persist, threshold)

    def _cascade(self, plan: CascadePlan, threshold: float | None) -> Cascade:
        return Cascade(CascadePredictor(**vars(self._predictor(threshold)), plan=plan))

    def _threshold(self, aim: Aim, rows: Validated) -> float:
        cautious = aim.confidence is not None or (aim.quota is None and self._is_optimistic)
        return aim.threshold(*islice(self._rates(rows, aim.is_timed), 2 if cautious else 1))

    def _point(self, model: FusedModel, threshold: float, rows: Validated) -> OperatingPoint:
        rates = list(self._rates(rows, timed=self._persist > 1))
        found = [each.estimates(threshold) for each in rates]
        sensitivity, specificity, precision = map(self._merged, zip(*found, strict=True))
        rest = rates[0].prevalence, model, self._persist, self._by_event(threshold, rows)
        return OperatingPoint(threshold, sensitivity, specificity, precision, *rest)

    def _by_event(self, threshold: float, rows: Validated) -> ByEvent | None:
        if not has_events(self._outcome.acquisition.labels):
            return None
        own, *nested = (rates.by_event(threshold) for rates in self._rates(rows, timed=True))
        if own is None or not own.events:
            return None
        both = [own, *filter(None, nested)]
        return replace(own, **{n: self._merged([getattr(f, n) for f in both]) for n in FIGURES})

    def _merged(self, estimates: Sequence[Estimate]) -> Estimate:
        """Merge a rate's estimates on the validated rows and in the outer folds, in that order."""
        # `min` and `max` pass over a later NaN, which is the lead of an alarm that never warned.
        values, lows, highs = zip(*map(astuple, estimates), strict=True)
        return Estimate(min(values) if self._is_optimistic else values[0], min(lows), max(highs))

    @cached_property
    def _is_optimistic(self) -> bool:
        """Whether selection bias has raised the validated score by over its standard error."""
        subsets, estimate = self._outcome.subsets, self._outcome.nested.estimate
        stderr = self._outcome.run.evaluator.stderr(subsets.fused)
        return estimate is not None and subsets.score(subsets.kept) - estimate.value > stderr

    def _rates(self, rows: Validated, timed: bool) -> Iterator[Any]:
        """Yield the rates on the validated rows, and then any in the estimate's folds.

        There, rows that stopped early keep their `p`. So do the untested rows of a series, lest
        they break its runs; but if tastes have seen them, they do not count.
        """
        run = self._outcome.run
        rates: Any = partial(Rates, run.evaluator.target, prevalence=self._prevalence)
        rates = partial(self._series.rates, persist=self._persist) if timed else rates
        yield rates(rows.p)
        if (folds := self._outcome.nested.predictions) is not None:
            p = np.where(np.where(np.isnan(folds), timed, rows.early), rows.p, folds)
            untasted = run.untasted if timed else None
            yield rates(p) if untasted is None else rates(p, counted=untasted[run.folds.scored])


class _Series:
    """An outcome's scored rows, in their places among all the labelled rows by unit and time.

    Copies that the run left out are back, so that they leave no gaps.
    """

    def __init__(self, outcome: Outcome, prevalence: float | None) -> None:
        run, labels, self._prevalence = outcome.run, outcome.acquisition.labels, prevalence
        if (record := record_of(labels)) is None:
            raise ValueError(NO_TIMES)
        record.check_series()
        scored = run.plan.by_id(np.arange(len(run.evaluator.y), dtype=float))[0]
        self._rows = scored.reindex(labels.ids, fill_value=-1).to_numpy(int)[record.order]
        self._target = run.evaluator.target.take(self._rows)._replace(y=labels.y[record.order])
        self._informed = any_present(readings_of(run, outcome.predictor))
        self.record, self._timing = record, labels.timing

    def rates(self, p: Floats, persist: int, counted: Bools | None = None) -> TimedRates:
        """Return the rates of the scored rows' probabilities `p`, on all or on some `counted`."""
        levels = self._levels(p, persist)
        levels = levels if counted is None else np.where(counted[self._rows], levels, np.nan)
        return TimedRates(self._target, levels, self._prevalence, self.record, self._timing)

    def sounding(self, p: Floats, persist: int, threshold: float) -> Floats:
        """Return the share of each scored row's copies on which the alarm sounds."""
        rows, on = self._rows + 1, self._levels(p, persist) >= threshold
        return np.bincount(rows, on)[1:] / np.bincount(rows)[1:]

    def _levels(self, p: Floats, persist: int) -> Floats:
        p = p * self._informed if persist > 1 else p
        return self.record.lasting(np.append(p, np.nan)[self._rows], persist)
