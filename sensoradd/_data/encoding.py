"""From the caller's labels and weights to a task and its encoding, or else to a clear error."""

from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._data.frames import as_vector, without_gaps
from sensoradd._data.task import Binary, Multiclass, Regression, Response, Task
from sensoradd._utils import (
    MAX_CLASSES,
    MAX_MAGNITUDE,
    Bools,
    Encoded,
    Floats,
    SensorWarning,
    check_choice,
    count,
    listing,
    plain,
    rarer_count,
)

TASKS = "binary", "multiclass", "regression"

FEWEST_OF_A_CLASS = 5
"""A class with fewer rows may be a typing error, and cannot be in every fold."""

_BULK, _GROSS_SPANS = (0.05, 0.95), 3
"""A gross error lies this many spans beyond these quantiles. Normal data never does: that is over
11 standard deviations."""

_GROSS_JUMP = 3
"""It is also this many times as far out as the last ordinary value. A long tail has no such jump,
and clipping it would flatten the model where the quantity is largest."""


def read_target(y: Any, task: Task | str | None, pos_label: Any) -> tuple[Task, Encoded]:
    """Check the caller's labels, and return their task and encoding. The task may be unnamed."""
    if isinstance(task, Task):
        return task, _encode(task, y)
    if task is None:
        task = "binary" if pos_label is not None else _infer(y)
    check_choice("task", task, TASKS)
    if task == "binary":
        return _read_binary(y, pos_label)
    if pos_label is not None:
        raise ValueError(f"pos_label is for binary labels, not for task={task!r}. Leave it out.")
    _check_varies(y)
    return _read_classes(y) if task == "multiclass" else _read_quantity(y)


def _encode(task: Task, y: Any) -> Encoded:
    """Check and encode the labels of new rows for a known task. Nothing is clipped."""
    if isinstance(task, Binary):
        is_quiet = set(pd.unique(as_vector("y", y))) == {task.classes[0]}
        return as_binary(y, task.pos_label) if is_quiet else _read_binary(y, task.pos_label)[1]
    _check_varies(y)
    return _codes(y, task.classes) if task.classes else as_numbers("y", y)


def as_binary(y: Any, pos_label: Any = None) -> Bools:
    """Return which labels are positive. Other than booleans, 0/1 and -1/1 need `pos_label`."""
    labels = as_vector("y", y)
    if pd.api.types.is_list_like(pos_label):
        raise TypeError(f"pos_label must be one label, got {listing(pos_label)}.")
    if pos_label is None and labels.dtype.kind in "biuf":
        positive = labels == 1
        others = len(labels) - np.count_nonzero(positive)
        if np.count_nonzero(labels == 0) == others or np.count_nonzero(labels == -1) == others:
            return positive
    values = [plain(value) for value in pd.unique(without_gaps("y", labels))]
    if len(values) > 2:
        raise ValueError(
            f"y has {len(values)} distinct labels ({listing(values)}), but must be binary. "
            "Pass a comparison such as y == value."
        )
    if pos_label is None:
        if not (set(values) <= {0, 1} or set(values) <= {-1, 1}):
            raise ValueError(
                f"y has the labels {listing(values)}. Say which is positive with pos_label."
            )
        pos_label = 1
    elif len(values) == 2 and pos_label not in values:
        raise ValueError(f"pos_label={pos_label!r} is not among the labels {listing(values)}.")
    return np.asarray(labels == pos_label, dtype=bool)


def as_weights(given: Any) -> Floats:
    """Return the caller's weights, unless some are not numbers from 0 up."""
    weights = as_numbers("weights", given)
    if (weights < 0).any():
        raise ValueError(
            f"weights is negative at position {listing(np.flatnonzero(weights < 0))}. Use 0 to "
            "leave a row out."
        )
    return weights


def with_weights(target: Response, given: Any) -> Response:
    """Check the caller's weights and scale them to a mean of 1. Equal ones are the same as none."""
    weights = as_weights(given)
    if not weights.any():
        raise ValueError("All weights are zero. Give the rows that count a weight above zero.")
    # Rounded, so that the weights' scale cannot reach the last bits, and so a tree's choice.
    weights = (weights / weights.max()).astype(np.float32).astype(float)
    if weights.min() == 1:
        return target
    y, task, weights = target.y, target.task, weights / weights.mean()
    advice = "Give more rows weight, or check y."
    if task.classes and len(lost := task.decode(np.setdiff1d(y, y[weights > 0]))):
        raise ValueError(f"All rows of class {listing(lost)} have weight zero. {advice}")
    if not rarer_count(y[weights > 0]):
        raise ValueError(f"The rows that have weight all have the same y. {advice}")
    # Likelihood ratios hold no prior, so each of two classes counts by its own rows.
    strata = y if isinstance(task, Binary) else np.zeros(len(y), dtype=int)
    worth = np.bincount(strata, weights) / np.bincount(strata, weights**2)
    return target._replace(task=replace(task, worth=tuple(worth.tolist())), weights=weights)


def without_weightless(target: Response, given: Encoded) -> Response:
    """Read a quantity again, from only the `given` labels that have weight.

    Labels of weight 0 must not set the scale, nor what counts as a gross error. Each is replaced by
    a neighbouring label that has weight.
    """
    rows = target.counted
    if target.task.classes or len(rows) == len(given):
        return target
    task, values = _read_quantity(given[rows])
    y = values[np.searchsorted(rows, np.arange(len(given))).clip(max=len(rows) - 1)]
    return target._replace(y=y, task=replace(task, worth=target.task.worth))


def check_classes(target: Response, fewest: int) -> None:
    """Raise if one of several classes has under `fewest` rows, or lies in one group."""
    y, groups, task, _ = target.take(target.counted)
    if not isinstance(task, Multiclass):
        return
    if len(rare := np.flatnonzero(np.bincount(y) < fewest)):
        raise ValueError(
            f"The class {listing(task.decode(rare))} has under {fewest} rows. If it is a typing "
            "error, correct it. Otherwise merge it with another class, or leave its rows out."
        )
    if groups is not None and np.ptp(groups) > 0:
        spread = pd.Series(groups).groupby(y).nunique()
        if len(lone := spread.index[spread < 2]):
            raise ValueError(
                f"One group holds all the rows of class {listing(task.decode(lone.to_numpy()))}, "
                "so no model can learn that class and then be tested on another group. Gather it "
                "from more groups, merge it with another class, or leave its rows out."
            )


def _check_varies(y: Any) -> None:
    if len(values := pd.unique(labels := without_gaps("y", y))) < 2:
        raise ValueError(
            f"y is constant over its {count(len(labels), 'sample')} ({listing(values)}), so there "
            "is nothing to predict. Check the labels."
        )


def _infer(y: Any) -> str:
    labels = without_gaps("y", y)
    values = pd.unique(labels)
    if len(values) == 1 and plain(values[0]) not in (0, 1, -1):
        _check_varies(labels)
    if len(values) <= 2:
        return "binary"
    if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype) or not _are_numbers(values):
        return "multiclass"
    if (as_numbers("y", labels) % 1).any():
        return "regression"
    raise ValueError(
        f"y has {len(values):,} distinct labels ({listing(values)}). Whole numbers could be "
        "classes or a quantity. Pass task='multiclass' or task='regression', or for binary labels "
        "a comparison such as y == value."
    )


def _read_binary(y: Any, pos_label: Any) -> tuple[Task, Encoded]:
    positive = as_binary(y, pos_label)
    if not rarer_count(positive):
        raise ValueError(
            f"y has {positive.sum()} positives in {len(positive)} rows. A ranking needs rows "
            "of both classes: check the labels and pos_label."
        )
    first, second = as_vector("y", y)[[positive.argmin(), positive.argmax()]]
    return Binary((plain(first), plain(second)), pos_label), positive


def _read_classes(y: Any) -> tuple[Task, Encoded]:
    labels = without_gaps("y", y)
    classes = [plain(label) for label in pd.unique(labels)]
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes ({listing(classes)}); the limit is {MAX_CLASSES}. "
            "Merge the rare ones or, if y is a quantity, pass it as numbers with task='regression'."
        )
    if _are_numbers(classes):
        as_numbers("y", labels)
    dtype: Any = getattr(y, "dtype", None)
    with suppress(TypeError):  # Labels of mixed types stay in their order of appearance.
        ordered = isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
        classes = sorted(classes, key=dtype.categories.get_loc if ordered else None)
    return Multiclass(tuple(classes)), _codes(labels, tuple(classes))


def _read_quantity(y: Any) -> tuple[Task, Encoded]:
    """Read numbers, and winsorise gross errors to the range of the others."""
    values = as_numbers("y", y)
    # The commonest value counts once, or all else would look gross in a target of mostly zeros.
    distinct, counts = np.unique(values, return_counts=True)
    counts[counts.argmax()] = 1
    low, high = np.quantile(np.repeat(distinct, counts), _BULK, method="nearest")
    bulk = high - low
    gross = (_past_a_jump(values - low, bulk) | _past_a_jump(high - values, bulk)) & (bulk > 0)
    clipped = np.clip(values, values[~gross].min(), values[~gross].max())
    message = (
        f"y is far from all its other values in {count(int(gross.sum()), 'row')}, with "
        f"{listing(pd.unique(values[gross]), 3)}. The run counts them as the nearest of the "
        f"others, which go from {clipped.min():.4g} to {clipped.max():.4g}, and so does the "
        "estimate. If they are errors, correct them. If they are real, the set may miss what "
        "causes them: predict np.arcsinh(y), which keeps them in, or make them the positive class."
    )
    warnings = (SensorWarning("gross_errors", message),) if gross.any() else ()
    span = float(np.ptp(clipped))
    scale = span * float(np.std(clipped / span))  # Squares of tiny units would underflow.
    return Regression(centre=float(clipped.mean()), scale=scale, warnings=warnings), clipped


def _past_a_jump(distances: Floats, span: float) -> Bools:
    """Mark the gross errors on one side, given each value's distance from the bulk's other end."""
    ordered = np.sort(distances)
    far = ordered[1:] > np.maximum(_GROSS_JUMP * ordered[:-1], (1 + _GROSS_SPANS) * span)
    return np.asarray(distances >= ordered[1:][far].min(initial=np.inf))


def _codes(y: Any, classes: tuple[Any, ...]) -> Encoded:
    codes, found = pd.factorize(as_vector("y", y))
    if unknown := [label for label in found if plain(label) not in classes]:
        raise ValueError(
            f"y has the class {listing(unknown)}, which the model has not learned. Its classes "
            f"are {listing(classes)}."
        )
    return np.array([classes.index(plain(label)) for label in found], dtype=np.intp)[codes]


def as_numbers(what: str, given: Any) -> Floats:
    """Return finite numbers without gaps, or raise an error that speaks of `what`."""
    cells = without_gaps(what, given)
    if not _are_numbers(cells):
        words = [cell for cell in pd.unique(cells) if not _are_numbers([cell])]
        found = listing(words) if cells.dtype.kind not in "mM" else "times or durations"
        raise ValueError(f"{what} must hold numbers, but has {found}. Convert them.")
    numbers = cells.astype(float)
    if len(wild := np.flatnonzero(np.abs(numbers) > MAX_MAGNITUDE)):
        raise ValueError(
            f"{what} is infinite, or over {MAX_MAGNITUDE:g}, at position {listing(wild)}. Correct "
            "those rows, or leave them out."
        )
    return numbers


def _are_numbers(cells: Any) -> bool:
    if getattr(cells, "dtype", np.dtype(object)) != np.dtype(object):
        return bool(cells.dtype.kind in "biuf")
    return all(isinstance(cell, Real | Decimal | np.bool_) for cell in cells)
