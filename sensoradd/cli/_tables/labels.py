"""The column of labels: binary ones, several classes or a quantity."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sensoradd._data import FEWEST_OF_A_CLASS
from sensoradd._utils import Bools, listing, nearest
from sensoradd.cli._tables.cells import (
    CLEAR_MAJORITY,
    GAPS,
    NUMBER_GAPS,
    Column,
    are_gaps,
    parse,
    read_numbers,
    read_words,
    word_key,
)
from sensoradd.cli._tables.table import Table, TableError, fold

_PAIRS = [("1", "0"), ("1", "-1"), ("y", "n"), ("t", "f")]
"""Labels whose positive, the first, goes without saying."""

_SAMPLE_CELLS, _MOST_LISTED = 1000, 20
_NUMBER_ADVICE = "Correct or empty the cell, or pass --task multiclass if the labels are classes."


class LabelColumn(NamedTuple):
    """A column of labels, with its task and an account of how it was read.

    Binary labels are booleans in `y`. `classes` are then the file's own negative and positive
    label, or None if either side has several.
    """

    task: str
    y: Column
    account: str
    classes: tuple[Any, ...] | None = None


def has_label(table: Table, name: str, task: str | None) -> Bools:
    """Return which rows have a label. Among numbers, more words mean a gap."""
    numeric = task == "regression" or (task is None and _holds_numbers(table, name))
    numeric = numeric or set(map(word_key, table.distinct(name)[1])) >= {"0", "1"}
    return ~are_gaps(table, name, NUMBER_GAPS if numeric else GAPS)


def read_labels(table: Table, name: str, positives: Sequence[str], task: str | None) -> LabelColumn:
    """Read a column of labels. The task is told from them, unless it is named."""
    task = task or ("binary" if positives else _infer(table, name))
    if task == "binary":
        return _read_binary(table, name, positives)
    if positives:
        raise TableError(f"--positive is for binary labels, not for --task {task}. Leave it out.")
    if task == "regression":
        y = read_numbers(table, name, _NUMBER_ADVICE)
        return LabelColumn(task, y, f"{name!r}: a quantity, from {y.min():.6g} to {y.max():.6g}")
    words = read_words(table, name)
    counts = Counter(words.tolist()).most_common()
    sizes = ", ".join(f"{word!r} ({rows:,})" for word, rows in counts[:_MOST_LISTED])
    more = " and more" if len(counts) > _MOST_LISTED else ""
    return LabelColumn(task, words, f"{name!r}: {len(counts):,} classes, {sizes}{more}")


def _infer(table: Table, name: str) -> str:
    cells = table.distinct(name)[1]
    keys = set(map(word_key, cells[:_SAMPLE_CELLS]))
    if len(keys) <= 2:
        return "binary"
    if _holds_numbers(table, name):
        y = read_numbers(table, name, _NUMBER_ADVICE)
        if (y % 1).any():
            return "regression"
    # Beside a yes and a no, a few rows of something else are more likely a slip than a class.
    few = min(Counter(read_words(table, name).tolist()).values()) < FEWEST_OF_A_CLASS
    if few and any(set(pair) <= keys for pair in _PAIRS):
        return "binary"
    if _holds_numbers(table, name):
        raise TableError(
            f"{table.source}, column {name!r} holds whole numbers ({listing(cells)}), which could "
            "be classes or a quantity. Pass --task multiclass or --task regression, or name the "
            "label to look for with --positive."
        )
    return "multiclass"


def _holds_numbers(table: Table, name: str) -> bool:
    """Tell whether a clear majority of a column's distinct cells, and over two, are numbers."""
    cells = {fold(cell) for cell in table.distinct(name)[1][:_SAMPLE_CELLS]} - NUMBER_GAPS
    numbers = sum(parse(cell, table.decimal) is not None for cell in cells)
    return numbers > 2 and numbers >= CLEAR_MAJORITY * len(cells)


def _read_binary(table: Table, name: str, positives: Sequence[str]) -> LabelColumn:
    """Mark the positive rows, and give an account of the labels on either side."""
    words = read_words(table, name)
    counts = Counter(words.tolist())
    by_key = {word_key(word): word for word, _ in counts.most_common()}
    if len(counts) == 1:
        raise TableError(
            f"{table.source}, column {name!r}: every label is {listing(counts)}, so there is "
            "nothing to predict. It needs rows of both classes, or of several values."
        )
    for word in positives:
        if word_key(word) not in by_key:
            raise TableError(
                f"--positive {word!r} is not among the labels in column {name!r}: "
                f"{listing(by_key.values())}.{nearest(word, counts)}"
            )
    keys = [word_key(word) for word in positives] or [_usual_positive(table, name, words, by_key)]
    positive = list(dict.fromkeys(by_key[key] for key in keys))
    negative = [word for word in by_key.values() if word not in positive]
    if not negative:
        raise TableError("--positive names every label. Leave at least one to be negative.")
    y = np.isin(words, np.array(positive, dtype=object))
    account = (
        f"{name!r}: {y.sum():,} positive ({listing(positive)}; {y.mean():.1%}) and "
        f"{(~y).sum():,} negative ({listing(negative)})"
    )
    classes = _typed([*negative, *positive]) if len(by_key) == 2 else None
    return LabelColumn("binary", y, account, classes)


def _typed(words: Sequence[str]) -> tuple[Any, ...]:
    """Return labels as booleans or whole numbers if they all spell those, as pandas reads them."""
    folded = list(map(fold, words))
    if set(folded) == {"true", "false"}:
        return tuple(word == "true" for word in folded)
    wholes = [int(n) for n in map(parse, folded) if n is not None and n.is_integer()]
    return tuple(wholes if len(set(wholes)) == len(words) else words)


def _usual_positive(table: Table, name: str, words: Column, by_key: dict[str, str]) -> str:
    pair = next((pair for pair in _PAIRS if set(pair) <= set(by_key)), None)
    if pair is None:
        raise TableError(
            f"{table.source}, column {name!r} has the labels {listing(by_key.values())}. Say "
            "which to look for with --positive."
        )
    if len(by_key) > 2:
        yes, no = (by_key[key] for key in pair)
        table.refuse(
            name,
            (words != yes) & (words != no),
            f"is neither {yes!r} nor {no!r}. Correct it, or name the positive label with "
            "--positive to count all others as negative, or pass --task multiclass or regression.",
        )
    return pair[0]
