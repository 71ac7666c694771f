"""The warnings that labels, groups and folds raise before any sensor is read."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from sensoradd._data import Folds, Memory, Response
from sensoradd._utils import Ints, SensorWarning, kish, rarer_count

_FEWEST_ROWS = 40
"""With fewer rows of a class, `Prune` keeps a prefix."""

_FEWEST_GROUPS, _FEWEST_WITH_CLASS = 10, 5
"""With fewer groups in all, or with a class, an error that counts groups is itself too rough."""

_LEAST_DIVIDED = 0.2
"""Rows that are alike leak if this share of the scored rows has such a row in training. Runs of
them that cross a fold's edge give less."""

_MOST_UNLEARNED = 0.5
"""Folds fail if over this share of a class is scored by models that had under two rows of it."""


def short_record() -> SensorWarning:
    """Return the warning that the record is short for its memory."""
    return SensorWarning(
        "short_record",
        "The record is short for how slowly it changes: it holds too few separate episodes to tell "
        "a sensor that follows the label from one that drifted along with it. Later rows may score "
        "far below the estimate. Record for longer, or on more machines.",
    )


def label_warnings(folds: Folds) -> Iterator[SensorWarning]:
    """Yield the warnings about too few rows or groups, and about rows that are not independent."""
    labels, groups, task, weights = target = folds.target.take(folds.target.counted)
    y = task.halves(labels)
    yield from task.warnings
    if (rarer := rarer_count(folds.y[folds.scored])) < _FEWEST_ROWS:
        found, aim = f"The rarer class has only {rarer} scored rows", "60 of each class"
        if len(task.classes) != 2:
            unusual = (
                len(folds.scored) - np.unique(folds.y[folds.scored], return_counts=True)[1].max()
            )
            found = f"Only {unusual} scored rows differ from the commonest label"
            aim = "120 of those"
        yield SensorWarning(
            "few_positives",
            f"{found}, so scores are noisy and the first sensors are kept without pruning. Label "
            f"more rows: aim for {aim}.",
        )
    elif (
        weights is not None
        and (worth := min(kish(weights[y]), kish(weights[~y]))) < _FEWEST_ROWS / 2
    ):
        yield SensorWarning(
            "uneven_weights",
            f"A few rows carry most of the weight, so that one side of the labels is worth only "
            f"{worth:.0f} rows, and scores are noisy. Cap the largest weights, or label more rows.",
        )
    if groups is not None:
        if has_few_groups(target):
            spread = ", with each class in at least 5" if task.classes else ""
            yield SensorWarning(
                "few_groups",
                f"{_shortage(*_group_counts(target))} Gather 10 groups or more{spread}.",
            )
        if starves_a_class(folds) and not is_confounded(folds.target):
            yield SensorWarning(
                "few_groups",
                "One fold holds the rows of a class, as when all events fall in one period of a "
                "log, so no score here can tell that class from that period. Gather events from "
                "other periods or machines.",
            )
    if divides_groups(folds):
        yield SensorWarning(
            "divided_groups",
            "The validation trains and tests on rows of the same group, so a sensor that only "
            "recognises groups can score well. For new groups, use CrossFit(5), and trust only "
            "the estimate.",
        )


def serial_warnings(memory: Memory, folds: Folds, gap: int) -> Iterator[SensorWarning]:
    """Yield the warnings about rows in order of time, whose record has room for this `gap`."""
    if not memory.leaks:
        return
    if not folds.gap and divides(folds, np.arange(len(folds.y)) // 2):
        yield SensorWarning(
            "serial_labels",
            "Labels and readings both change slowly, and your validation trains on the neighbours "
            "of the rows that it tests, so the scores are too high. Use the default, which keeps "
            "a gap.",
        )
    if memory.span > gap:
        yield short_record()


def divides(folds: Folds, alike: Ints) -> bool:
    """Tell whether many of the tested rows share their number in `alike` with a training row."""
    divided = [np.isin(alike[test], alike[train]) for train, test in folds.splits]
    return bool(np.concatenate(divided).mean() > _LEAST_DIVIDED)


def divides_groups(folds: Folds) -> bool:
    """Tell whether some split trains and tests on rows of one group."""
    groups = folds.groups
    if groups is None:
        return False
    return any(np.isin(groups[test], groups[train]).any() for train, test in folds.splits)


def starves_a_class(folds: Folds) -> bool:
    """Tell whether most of a class is scored by models that were trained without that class.

    Such models abstain while those of the other folds do not, so even noise can score well. A
    stream is exempt, because its models go on learning within a split.
    """
    if folds.delay is not None:
        return False
    y = folds.task.halves(folds.y)
    for side in (y, ~y):
        tested = np.array([side[test].sum() for _, test in folds.splits])
        unlearned = [side[train].sum() < 2 for train, _ in folds.splits]
        if tested @ unlearned > _MOST_UNLEARNED * tested.sum():
            return True
    return False


def is_untestable(folds: Folds) -> bool:
    """Tell whether a class cannot be told from the one group, or fold of groups, that holds it."""
    return folds.groups is not None and (is_confounded(folds.target) or starves_a_class(folds))


def is_confounded(target: Response) -> bool:
    """Tell whether one group holds a whole class, or a whole half of other labels."""
    y, groups = target.task.halves(target.y), target.groups
    return groups is not None and any(len(np.unique(groups[side])) < 2 for side in (y, ~y))


def has_few_groups(target: Response) -> bool:
    """Tell whether the groups, or those that hold some class, are too few to rely on."""
    count, with_rarest = _group_counts(target)
    return count < _FEWEST_GROUPS or with_rarest < _FEWEST_WITH_CLASS


def _group_counts(target: Response) -> tuple[int, int]:
    """Count the groups, and those that hold the class that is in the fewest."""
    groups = pd.Series(target.groups)
    by_class = groups.groupby(target.y).nunique() if target.task.classes else [groups.nunique()]
    return groups.nunique(), min(by_class)


def _shortage(groups: int, with_rarer: int) -> str:
    if with_rarer == 1:
        return (
            "One group holds all the rows of a class, so no score here can tell that class from "
            "that group."
        )
    if groups < _FEWEST_GROUPS:
        return f"With only {groups} groups, the score and its interval are unreliable."
    return f"A class occurs in only {with_rarer} groups, so the score and interval are unreliable."
