"""What a step and a run report."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from typing import Any, NamedTuple

import pandas as pd

from sensoradd._alarm import Aim, Alarm, OperatingPoint
from sensoradd._data import BOOLEAN, Task
from sensoradd._deploy import Cascade, FusedModel, Predictor
from sensoradd._search import Outcome, Step, check_names
from sensoradd._search.nested import Nested
from sensoradd._utils import SensorWarning, check_number, count, emit, listing, plain, printable
from sensoradd.estimate import Estimate
from sensoradd.measures._evaluator import per_class
from sensoradd.protocols import Measure

__all__ = ["Result", "Step"]

_FAULTY_TABLE = {"gross_errors", "label_leak", "missing_code", "repeated_rows", "short_record"}
"""The warnings after which a high score may be the work of a fault in the table, or of luck."""

_ABOUT_THE_SET = {"no_signal", "unmet_constraint"}
"""The warnings that rule the kept set out."""

_TITLES = {"pem": "PEM", "r2": "R2", "brier_skill": "Brier skill"}

_FOR_AN_ALARM = "Run again with labels that say which rows should alarm."

_FOR_A_LIVE_RUN = "Log the readings, and pass them to a Controller."

_VERDICTS = {
    "do_not_buy": "Do not buy on this result",
    "check": "Check the warnings before you buy",
    "undecided": "Undecided: the interval reaches chance, so label more rows before you buy",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Usage:
    """The spending of an adaptive run, as `Result.usage` describes it."""

    rows: int
    readings: pd.Series
    budget: float
    share: float
    part_time: str | None
    sensors_pem: float
    last_label_pem: float
    pem: float


class Snapshot(NamedTuple):
    """A live run's model and estimate, which were worked out at once because the run moves on."""

    predictor: Predictor
    nested: Nested
    measure: Measure | str
    frontier: pd.DataFrame
    usage: Usage | None = None

    @property
    def estimate(self) -> Estimate | None:
        """The estimate, under the name that an `Outcome` gives it."""
        return self.nested.estimate


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """The sensors to keep, with the evidence for them. Later steps never change it.

    Printing a result gives a summary, and so computes `estimate`. Neither `repr` nor a notebook's
    display computes it.

    Attributes
    ----------
    sensors, acquired
        The names of the sensors kept, and of those tried, in order of acquisition.
    untried
        The names of the sensors that were offered and not acquired.
    rows
        How many labelled rows chose the kept set, and trained `model`: those on which the kept
        sensors were all measured.
    reason
        Why the run stopped: "plateau", "decline", "budget", "target", "exhausted", or the reason
        that a rule of your own gave. A live run may also be "recovered", when a dead sensor has
        come back. It is None if the run has not stopped.
    score
        The kept sensors' validated score. The set was chosen by this score, so it is optimistic:
        quote `estimate` instead.
    measure
        The name of the measure in which `score` and `estimate` are given.
    spent, keep_cost
        What this run's sensors, tastes and failed purchases cost; and the cost of keeping the set.
    history
        A row for each step. It has the fields of `Step`, the task's built-in measures, the score of
        the sensor alone (`mark`), its `cost` and `keep_cost`, and whether it was `kept`.
    ranking
        The kept sensors' out-of-fold score for each scored row, by row id, best first. For binary
        labels only the order has meaning. For a quantity it is the prediction, and for several
        classes it is the probability of the likeliest class.
    warnings
        A `SensorWarning` for each reason to doubt this result.
    """

    sensors: tuple[str, ...]
    acquired: tuple[str, ...]
    untried: tuple[str, ...] = ()
    rows: int
    reason: str | None
    score: float
    measure: str
    spent: float
    keep_cost: float
    history: pd.DataFrame
    ranking: pd.Series
    warnings: tuple[SensorWarning, ...]
    _outcome: Outcome | Snapshot
    _notes: tuple[SensorWarning, ...] = ()

    @property
    def verdict(self) -> str:
        """What to do with the kept sensors. The summary, the JSON and the report all give it.

        - "do_not_buy" follows the warning `no_signal` or `unmet_constraint`.
        - "check" follows a warning that the table may be at fault, that the record is short, or
          that a sensor which may belong in the set was measured on too few rows to tell.
        - "undecided" means that no sensor is kept, that an adaptive run has no estimate yet, or
          that there is signal but the interval of `estimate` still reaches chance.
        - "keep" is given otherwise. It computes `estimate`, to make sure.
        """
        return _verdict(self, wait=True)

    @property
    def validation(self) -> str | None:
        """A line on how the rows were folded, and what the errors count. None for a live run."""
        if (outcome := outcome_of(self)) is None:
            return None
        line, untasted = outcome.run.plan.describe(), outcome.run.untasted
        if untasted is None:
            return line
        return f"{line}; the estimate rests on {count(int(untasted.sum()), 'row')} never tasted"

    @property
    def estimate(self) -> Estimate | None:
        """The score to expect on new rows, with a 95% interval that allows for groups and time.

        It is computed on first use. With independent rows, a given order, the default fusion and
        selection, and a signal beyond doubt, a quick bootstrap corrects `score` for the choice.
        Otherwise nested cross-validation repeats the whole run in five or ten folds. `stability`,
        `operating_point` and `to_dict` always need those folds, which are run only once. The logger
        "sensoradd.estimate" notes each fold.

        It is None if a class has under 10 rows, if there are under 3 groups, or if a whole class
        lies in one group, or in one fold of groups, such as one period of a log.
        """
        return self._outcome.estimate

    @property
    def stability(self) -> pd.Series:
        """For each sensor, the share of the nested folds in which it was kept."""
        return pd.Series(self._outcome.nested.stability, name="stability", dtype=float)

    @property
    def frontier(self) -> pd.DataFrame:
        """The best sets found for each cost of keeping, cheapest first.

        It lists each set that the selection tried and that no cheaper set beat. Its columns are
        `sensors`, `size`, `cost`, `score` and `chosen`. It is computed on first use. A result that
        keeps every sensor has the last step's score, for which `Joint` uses more trees.
        """
        return self._outcome.frontier

    @property
    def usage(self) -> Usage | None:
        """What an `AdaptiveController` has spent, and what that bought. None for other runs.

        It has these attributes. The three scores are those of the latest labelled rows.

        - `rows` is the number of rows so far, and `readings` how often each sensor was read.
        - `budget` is what may be spent and `share` is what has been, both as shares of the cost of
          reading everything.
        - `part_time` names the sensor, if any, that is read only when the budget leaves room.
        - `pem` is the PEM of the predictions that were given.
        - `sensors_pem` is the PEM of the sensors alone.
        - `last_label_pem` is the PEM of repeating the latest label, without any sensor.

        `pem` and `last_label_pem` are NaN if labels without ids could not be matched to their rows.
        """
        return self._outcome.usage if isinstance(self._outcome, Snapshot) else None

    @cached_property
    def model(self) -> FusedModel:
        """The kept sensors' models and their fusion, trained on all rows."""
        return FusedModel(self._outcome.predictor)

    @cached_property
    def per_class(self) -> pd.DataFrame | None:
        """A row for each class, with its scored `rows`, `pem` against the rest, and `recall`.

        Recall is the share of the class's rows in which it is the likeliest class. Like `score`,
        these figures are optimistic. The table is None for a quantity, and for a live run.
        """
        outcome = outcome_of(self)
        if outcome is None or not task_of(self).classes:
            return None
        return per_class(outcome.run.evaluator.target, outcome.probabilities)

    @cached_property
    def probabilities(self) -> pd.Series | pd.DataFrame | None:
        """Each scored row's out-of-fold probability, on the scale of `FusedModel.predict_proba`.

        For binary labels it is a Series by row id, in the order of the labels. Several classes have
        a column each. It is None for a quantity, and for a live run.
        """
        outcome, task = outcome_of(self), task_of(self)
        if outcome is None or not task.classes:
            return None
        table = outcome.run.plan.by_id(outcome.probabilities)
        if task.shape:
            return table.set_axis(pd.Index(task.classes, tupleize_cols=False), axis="columns")
        return table[1].rename("probability")

    def choose(self, sensors: Iterable[str]) -> "Result":
        """Return the result for another set of the acquired `sensors`, given by their names.

        Use it to take another row of `frontier`. Nothing is bought again. The new result's estimate
        allows for your having picked the set by its score.
        """
        outcome = batch_outcome("choose", self)
        names = check_names("sensors", sensors, self.acquired, "was not acquired")
        if not names:
            raise ValueError(f"sensors is empty. Name some of {listing(self.acquired)}.")
        required = (source.name for source in outcome.acquisition.sources if source.required)
        if lacking := [name for name in required if name not in names]:
            raise ValueError(
                f"sensors must hold the required {listing(lacking)}. Add what is missing."
            )
        return result_of(outcome.keeping(names), self._notes)

    def operating_point(
        self,
        *,
        sensitivity: float | None = None,
        specificity: float | None = None,
        precision: float | None = None,
        quota: float | None = None,
        costs: tuple[float, float] | Mapping[str, float] | None = None,
        false_alarm_every: Any = None,
        persist: int = 1,
        confidence: float | None = None,
        prevalence: float | None = None,
        cascade: float | None = None,
    ) -> OperatingPoint:
        """Choose the threshold of an alarm, and return it with the error rates to expect.

        Give exactly one aim: `sensitivity`, `specificity`, `precision`, `quota`, `costs` or
        `false_alarm_every`. The threshold is set on `probabilities`, and the call computes
        `estimate`. It needs binary labels. An aim that cannot be met raises ValueError, which says
        what can be had.

        Parameters
        ----------
        sensitivity
            The share of the positives that the alarm should catch, on average.
        specificity
            The share of the negatives on which the alarm should stay silent, on average.
        precision
            The share of the alarms that should be right, on average.
        quota
            The most rows to alarm on: a share under 1, or a whole number of the scored rows.
        costs
            The costs of a miss and of a false alarm, as `(50, 1)` or `{"miss": 50, "false_alarm":
            1}`.
        false_alarm_every
            At most one false alarm in so long for each unit, on average: "30D", or a number if the
            times are numbers. A false alarm is an unbroken run of sounding rows without a positive.
        persist
            The alarm sounds only from so many rows in a row above the threshold, of one unit and
            without a gap. Like `false_alarm_every`, it needs labels that are indexed by time.
        confidence
            How sure you need to be that a sensitivity, a specificity or a rate of false alarms
            holds on new rows. At 0.9 it holds in 90% of studies like this one. Without it the aim
            is no promise: it is met on these rows, and new rows fall short of it in about half of
            studies.
        prevalence
            The share of positives in service, if it differs from that of the labelled rows, as in a
            case-control study. It affects `precision`, `quota` and `costs`.
        cascade
            A tolerance, such as 0.01. The operating point's model is then a `Cascade` that loses at
            most this much sensitivity or specificity, and the threshold is set for that model.

        Examples
        --------
        >>> import numpy as np
        >>> from sensoradd import Controller, Sensor
        >>> rng = np.random.default_rng(0)
        >>> y = np.arange(400) % 4 == 0
        >>> result = Controller(y).run([Sensor("heat", 2 * y + rng.normal(size=400))])
        >>> point = result.operating_point(sensitivity=0.9)
        >>> int((result.probabilities[y] >= point.threshold).sum())  # Of 100 positives.
        90
        """
        by_row = sensitivity, specificity, precision, quota, costs
        aim = Aim(*by_row, confidence, prevalence, false_alarm_every, persist)
        if cascade is not None:
            check_number("cascade, the tolerance,", cascade, 0, 1)
        outcome = binary_outcome("operating_point", self, _FOR_AN_ALARM)
        return Alarm(outcome, prevalence, persist).aimed(aim, cascade)

    def cascade(self, tolerance: float = 0.01, *, quota: float | None = None) -> Cascade:
        """Return a model that reads the kept sensors in turn, and stops when a row is clear.

        Parameters
        ----------
        tolerance
            The most PEM that it may lose on the validated rows, against reading every sensor.
        quota
            As for `operating_point`. The cascade then alarms at that cut, and `tolerance` limits
            its loss of sensitivity or specificity there. For any other aim, use the `cascade`
            argument of `operating_point`.
        """
        check_number("tolerance", tolerance, 0, 1)
        aim = None if quota is None else Aim(quota=quota)
        return Alarm(binary_outcome("cascade", self, _FOR_AN_ALARM)).cascade(tolerance, aim)

    def evaluate(
        self,
        readings: Any,
        y: Any,
        *,
        groups: Any = None,
        weights: Any = None,
        old_hit_rate: float | None = None,
    ) -> pd.Series:
        """Measure `model` on new labelled rows, as `FusedModel.evaluate` does.

        The `value` is in the run's measure, even if that is a function of your own.
        """
        model = FusedModel(replace(self._outcome.predictor, measure=self._outcome.measure))
        return model.evaluate(readings, y, groups, weights=weights, old_hit_rate=old_hit_rate)

    def to_dict(self) -> dict[str, Any]:
        """Return the data under the same names, ready for `json.dumps`. Computes `estimate`."""
        names = ["verdict", "validation", "sensors", "acquired", "untried", "rows", "reason"]
        names += ["score", "measure", "spent", "keep_cost", "estimate", "stability"]
        data = {name: getattr(self, name) for name in [*names, "history", "frontier"]}
        if task_of(self).shape and self.per_class is not None:
            data["per_class"] = self.per_class.reset_index()
        if is_weighted(self):
            data["weighted"] = True
        if self.usage:
            data["usage"] = self.usage
        return {name: _json_safe(value) for name, value in data.items()} | {
            "ranking": [{"row": _json_safe(row), "score": p} for row, p in self.ranking.items()],
            "warnings": [{"code": w.code, "message": w.message} for w in self.warnings],
        }

    def __str__(self) -> str:
        return _as_text(summarise(self))

    def __repr__(self) -> str:
        return _as_text(summarise(self, wait=False))

    def _repr_html_(self) -> str:
        rows = "".join(
            f'<tr><th>{title}</th><td style="text-align:left">{escape(text)}</td></tr>'
            for title, text in summarise(self, wait=False)
        )
        steps = self.history.to_html(float_format="{:.3f}".format, na_rep="", max_rows=60)
        return f"<table>{rows}</table>{steps}"


def result_of(outcome: Outcome, notes: tuple[SensorWarning, ...] = ()) -> Result:
    """Return the result of an outcome, and issue its warnings. `notes` are those of the journal."""
    run, subsets = outcome.run, outcome.subsets
    acquired = dict.fromkeys(source.name for source in outcome.acquisition.sources)
    result = Result(
        sensors=outcome.kept,
        acquired=tuple(acquired),
        untried=tuple(sensor.name for sensor in outcome.offer if sensor.name not in acquired),
        rows=len(run.folds.y),
        reason=run.reason,
        score=subsets.score(subsets.kept),
        measure=run.evaluator.name,
        spent=outcome.acquisition.traces[0].spent + outcome.acquisition.overhead,
        keep_cost=subsets.cost(subsets.kept),
        history=outcome.history(),
        ranking=run.ranking(subsets.fused),
        warnings=tuple(dict.fromkeys([*outcome.warnings(), *notes])),
        _outcome=outcome,
        _notes=notes,
    )
    emit(result.warnings)
    return result


def outcome_of(result: Result) -> Outcome | None:
    """Return the outcome behind a result, for the tools that explain it; None for a live run's."""
    if not isinstance(result, Result):
        raise TypeError(
            f"result must be a Result, got {type(result).__name__}. Pass controller.result(), "
            "or a SensorSelector's result_."
        )
    outcome = result._outcome  # noqa: SLF001
    return outcome if isinstance(outcome, Outcome) else None


def batch_outcome(caller: str, result: Result, advice: str = _FOR_A_LIVE_RUN) -> Outcome:
    """Return the outcome behind a result, or refuse a live run's with this `advice`."""
    if (outcome := outcome_of(result)) is None:
        raise ValueError(
            f"{caller} needs every sensor's readings on the same rows, which a live run does not "
            f"keep. {advice}"
        )
    return outcome


def binary_outcome(caller: str, result: Result, advice: str) -> Outcome:
    """Return the outcome behind a kept set, or refuse other labels than binary with `advice`."""
    outcome = batch_outcome(caller, result)
    if (task := task_of(result).name) != "binary":
        raise ValueError(f"{caller} serves binary labels only, not task={task!r}. {advice}")
    if not result.sensors:
        raise ValueError(f"The result keeps no sensor, and {caller} needs one. Read its warnings.")
    return outcome


def task_of(result: Result) -> Task:
    """Return the kind of target, which for a live run is always binary."""
    outcome = outcome_of(result)
    return BOOLEAN if outcome is None else outcome.run.folds.task


def is_weighted(result: Result) -> bool:
    """Tell whether a result's figures count its rows by their weights."""
    outcome = outcome_of(result)
    return outcome is not None and outcome.run.config.weighted


def summarise(result: Result, wait: bool = True) -> list[tuple[str, str]]:
    """Return the titles and texts of the summary. Unless `wait`, it starts no estimate."""
    outcome = outcome_of(result)
    wait = wait or outcome is None or bool({"nested", "estimate"} & {*vars(outcome)})
    verdict = _verdict(result, wait)
    counts = f"{len(result.sensors)} of {len(result.acquired)} tried"
    measure = _TITLES.get(result.measure, result.measure)
    weighted = "weighted " if is_weighted(result) else ""
    rows = "the latest rows" if outcome is None else f"the {weighted}rows that chose the set"
    estimate = "not computed yet: print this result, or read its estimate"
    if wait:
        estimate = f"{measure} {result.estimate}" if result.estimate else "too few rows or groups"
    # A run that is undecided for want of sensors or rows says so in its other lines.
    stated = verdict != "keep" and (verdict != "undecided" or bool(outcome and result.sensors))
    title = "Best set" if stated and verdict != "check" else "Keep"
    progress, score = ("Stopped", result.reason or "not yet"), f"{result.score:.3f} on {rows}"
    if usage := result.usage:
        title, counts = "In use", f"{len(result.sensors)} of {len(usage.readings)}"
        cap = f"within a budget of {usage.budget:.1%}"
        progress = "Spent", f"{usage.share:.1%} of the cost of reading everything, {cap}"
    if usage and not math.isnan(usage.pem):
        score += (
            f" by the sensors alone; {usage.last_label_pem:z.3f} by the last label alone; "
            f"{usage.pem:z.3f} as predicted"
        )
    unscored = usage and math.isnan(usage.sensors_pem)
    return [
        *([("Verdict", _VERDICTS[verdict])] if stated else []),
        (title, f"{', '.join(result.sensors) or 'nothing'} ({counts})"),
        progress,
        *([("Untried", count(len(result.untried), "sensor"))] if result.untried else []),
        *([("Validated", result.validation)] if result.validation else []),
        ("Score", "too few rows" if unscored else f"{measure} {score}"),
        ("Estimate", estimate),
        *(("Warning", str(warning)) for warning in result.warnings),
    ]


def _verdict(result: Result, wait: bool) -> str:
    """Return `Result.verdict`. Unless `wait`, it starts no estimate."""
    codes, outcome = {warning.code for warning in result.warnings}, outcome_of(result)
    if codes & _ABOUT_THE_SET:
        return "do_not_buy"
    if not result.sensors or (result.usage and result.estimate is None):
        return "undecided"
    is_open = outcome and any(found.is_open for found in outcome.acquisition.aside.values())
    if codes & _FAULTY_TABLE or (outcome and "serial_labels" in codes) or is_open:
        return "check"
    return "undecided" if wait and outcome and outcome.is_in_doubt else "keep"


def _as_text(summary: list[tuple[str, str]]) -> str:
    return "\n".join(f"{title:<9} {printable(text)}" for title, text in summary)


def _json_safe(value: Any) -> Any:
    value = vars(value) if isinstance(value, Estimate | Usage) else plain(value)
    if isinstance(value, pd.DataFrame):
        return [_json_safe(row) for row in value.to_dict("records")]
    if isinstance(value, dict | pd.Series):
        return {key: _json_safe(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_json_safe(item) for item in value]
    if pd.isna(value) or value in (math.inf, -math.inf):
        return None
    if isinstance(value, str | int | float):
        return value
    return value.isoformat() if hasattr(value, "isoformat") else str(value)
