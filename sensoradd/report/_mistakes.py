"""What a result gets wrong, laid out for the page: an alarm's errors, or a confusion matrix."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from sensoradd._alarm import ON_AVERAGE, Aim, Alarm, OperatingPoint
from sensoradd._deploy import ByEvent, Cascade, predictor_of
from sensoradd._utils import brief
from sensoradd.estimate import Estimate
from sensoradd.report._words import amount, is_do_not_buy, percent
from sensoradd.result import Result, outcome_of, task_of

_SENSITIVITIES = (0.8, 0.9, 0.95, 0.99)
"""The page shows what it would take to catch these shares of the positives."""

_MOST_COLUMNS = 10
"""With more classes, the page names each one's commonest confusion instead of showing them all."""


def describe(result: Result, given: OperatingPoint | Cascade | None) -> dict[str, Any]:
    """Describe the alarm that was `given`, or else `result.model` as it stands.

    Return its operating `point`, the `findings` about it by heading, the `settings` that the page
    compares, and a cascade's `stages`.
    """
    point = given if isinstance(given, OperatingPoint) else None
    model = given.model if isinstance(given, OperatingPoint) else given
    if given is not None and not isinstance(given, OperatingPoint | Cascade):
        raise TypeError(
            f"alarm must come from result.operating_point or cascade, got {brief(given)}."
        )
    if model is not None and model.sensors != result.sensors:
        raise ValueError(
            "The alarm reads other sensors than the result keeps. Pass its own result."
        )
    outcome = outcome_of(result)
    if outcome is None or task_of(result).name != "binary" or is_do_not_buy(result):
        return {"point": None, "findings": {}, "settings": [], "stages": []}

    threshold = None if model is None else model.threshold
    rule = None if model is None else predictor_of(model).persistence
    alarm = Alarm(outcome, point.prevalence if point else None, rule.rows if rule else 1)
    point = point or alarm.at(0.5 if threshold is None else threshold)
    title = "As it stands" if threshold is None else "As set"
    settings = {point.threshold: _setting(title, point) | {"kept": True}}
    for share in _SENSITIVITIES:
        with suppress(ValueError):  # An aim that cannot be met gets no row.
            aimed = alarm.aimed(Aim(sensitivity=share, persist=point.persist))
            title = f"To catch about {share:.0%}{' of rows' if aimed.by_event else ''}"
            settings.setdefault(aimed.threshold, _setting(title, aimed))
    findings = {"Failures and false alarms": _by_event(point.by_event)} if point.by_event else {}
    findings["Errors in 1,000"] = _in_a_thousand(point, threshold is not None)
    stages = []
    if isinstance(model, Cascade):
        findings["Reading only what matters"] = _cascade(model)
        stages = model.stages.to_dict("records")
    return {"point": point, "findings": findings, "settings": settings.values(), "stages": stages}


def confusion(result: Result) -> dict[str, Any] | None:
    """Return the confusion matrix's `columns` and `rows`, for a result of several classes.

    Each row has a class's figures and the `shares` of its rows that were predicted as each class.
    Its `rival` is the class that it was most often mistaken for, and `lost` is that share.
    """
    from sklearn.metrics import confusion_matrix

    outcome, figures = outcome_of(result), result.per_class
    if outcome is None or figures is None or not (task_of(result).shape and result.sensors):
        return None
    y, _, task, weights = outcome.run.evaluator.target
    names, guesses = list(map(str, task.classes)), task.decide(outcome.probabilities)
    shares = confusion_matrix(
        y, guesses, labels=np.arange(len(names)), sample_weight=weights, normalize="true"
    )
    mistakes = shares - np.diag(np.diag(shares))
    columns = names if len(names) <= _MOST_COLUMNS else []
    rows = [
        row
        | {"name": names[k], "shares": shares[k, : len(columns)].tolist()}
        | {"rival": names[mistakes[k].argmax()], "lost": mistakes[k].max()}
        for k, row in enumerate(figures.to_dict("records"))
    ]
    return {"columns": columns, "rows": rows}


def _setting(title: str, point: OperatingPoint) -> dict[str, Any]:
    """Return a threshold's row of the table. Its last two figures go by event where they can."""
    misses, *figures = *_errors(point), _shares(point.precision)
    if found := point.by_event:
        every, span = found.false_alarm_every, found.rates.span
        between = span(every.value) if found.false_alarms else f"over {span(every.low)}"
        figures = [_shares(found.warned), between]
    return {"title": title, "figures": [f"{point.threshold:.3g}", misses, *figures]}


def _in_a_thousand(point: OperatingPoint, chosen: bool) -> str:
    misses, false_alarms = _errors(point)
    lasting = f" for {point.persist} rows in a row" if point.persist > 1 else ""
    false = "false alarms" if point.by_event is None else "others to sound for nothing"
    advice = "" if chosen else " No threshold has been chosen yet: others are compared below."
    return (
        f"Of 1,000 rows, about {_rows(point.prevalence)} are positive. With the alarm at a "
        f"probability of {point.threshold:.3g}{lasting}, expect {misses} of them to be missed, "
        f"and {false_alarms} {false}. {ON_AVERAGE}{advice}"
    )


def _by_event(found: ByEvent) -> str:
    words = found.in_words()
    late = ", so it comes after the start" if found.lead.value < 0 else ""
    lead = f" The median notice is {words['Median lead']}{late}." if "Median lead" in words else ""
    return (
        f"The alarm warns of {_shares(found.warned)} of failures, judging by the {found.events:,} "
        f"on record.{lead} False alarms: {words['False alarms']}."
    )


def _shares(share: Estimate) -> str:
    return f"{percent(share.value)} ({percent(share.low)} to {percent(share.high)})"


def _cascade(cascade: Cascade) -> str:
    measure = "PEM" if cascade.threshold is None else "sensitivity or specificity"
    if cascade.saving < 1e-9:
        return f"No reading can be skipped without losing more {measure} than was allowed."
    return (
        f"A clear case stops early, so a row takes {cascade.reads:.1f} of the "
        f"{len(cascade.sensors)} kept sensors on average, and costs {amount(cascade.cost)} in "
        f"place of {amount(cascade.stages['cost'].iloc[-1])}. That saves a further "
        f"{percent(cascade.saving)}, and loses {max(cascade.loss, 0):z.3f} of {measure} on the "
        "rows used to choose."
    )


def _errors(point: OperatingPoint) -> Iterator[str]:
    """Write the misses, and then the false alarms, in 1,000 rows."""
    classes = (point.sensitivity, point.prevalence), (point.specificity, 1 - point.prevalence)
    for right, share in classes:
        usual, least, most = (_rows(share * (1 - r)) for r in (right.value, right.high, right.low))
        yield f"{usual} ({least} to {most})"


def _rows(share: float) -> str:
    """Write a share as so many rows in 1,000."""
    return f"{1000 * share:.0f}" if share >= 0.01 else f"{1000 * share:z.1f}".removesuffix(".0")
