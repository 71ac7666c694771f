"""The labels, which are binary, several classes or a quantity, and their groups and weights."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd
import typer

from sensoradd._data import FEWEST_OF_A_CLASS
from sensoradd._utils import listing, nearest
from sensoradd.cli._tables.spellings import CLEAR_MAJORITY, GAPS, NUMBER_GAPS, fold, parse, word_key
from sensoradd.cli._tables.table import Table, TableError

_PAIRS = [("1", "0"), ("1", "-1"), ("y", "n"), ("t", "f")]
"""Labels whose positive, the first, goes without saying."""


class LabelColumn(NamedTuple):
    """The labels of the rows that have one, by position, and an account of how they were read.

    Binary labels are booleans. `classes` are then the file's own two labels, if it has just two.
    """

    task: str
    y: pd.Series
    account: str
    classes: tuple[Any, ...] | None = None


def find_label(table: Table, label: str | None, prepared: bool) -> str:
    """Return the column that holds the labels."""
    if not label:
        advice = "Prepare it with --events." if prepared else "Name their column."
        raise typer.BadParameter(f"{table.source} needs --label for its labels. {advice}")
    return table.find(label, "--label")


def read_labels(table: Table, name: str, positives: Sequence[str], task: str | None) -> LabelColumn:
    """Read a column of labels. The task is told from them, unless it is named."""
    if positives and task not in (None, "binary"):
        raise TableError(f"--positive is for binary labels, not for --task {task}. Leave it out.")
    where = f"{table.source}, column {name!r}"
    sample = {fold(str(cell)) for cell in table.frame[name].unique()[:1000]}
    keys = set(map(word_key, sample - GAPS))
    if len(keys) <= 2:  # `--missing -1` spares the labels 1 and -1.
        table = table.without_codes()
    numbers = sum(parse(key) is not None for key in keys)
    numeric = numbers > 2 and numbers >= CLEAR_MAJORITY * len(keys - NUMBER_GAPS)
    if task == "regression" or (numeric and not task and not positives):
        advice = "Correct or empty the cell, or pass --task multiclass if the labels are classes."
        y = pd.Series(table.numbers(name, advice)).dropna()
        if len(y) and (task or (y % 1).any()):
            return LabelColumn("regression", y, f"a quantity, from {y.min():.6g} to {y.max():.6g}")
    y = pd.Series(table.categories(name))
    gaps = [word for word in y.cat.categories if fold(word) in NUMBER_GAPS]
    y = y.cat.remove_categories(gaps if numeric or keys >= {"0", "1"} else []).dropna()
    listed = listing((counts := y.value_counts()).index)
    if len(counts) < 2:
        found = f": every label is {listed}" if len(counts) else " is empty"
        raise TableError(f"{where}{found}, so there is nothing to predict. It needs two classes.")
    words = {word_key(word): word for word in counts.index}
    pair = next((pair for pair in _PAIRS if set(pair) <= set(words)), None)
    # Beside a yes and a no, a few rows of something else are more likely a slip than a class.
    binary = positives or len(words) == 2 or (pair and counts.min() < FEWEST_OF_A_CLASS)
    if not task and not binary and numeric:
        raise TableError(
            f"{where} holds whole numbers ({listed}), which could be classes or a "
            "quantity. Pass --task multiclass or --task regression, or name the label to look for "
            "with --positive."
        )
    if task == "multiclass" or not (task or binary):
        sizes = ", ".join(f"{word!r} ({rows:,})" for word, rows in counts.head(20).items())
        account = f"{len(counts):,} classes, {sizes}{' and more' * (len(counts) > 20)}"
        return LabelColumn("multiclass", y.astype(object), account)
    if positives:
        return _binary(y, positives, words)
    if pair is None:
        raise TableError(f"{where} has the labels {listed}. Say which to look for with --positive.")
    yes, no = (words[key] for key in pair)
    if len(words) > 2:
        table.take(y.index).refuse(
            name,
            ~y.isin([yes, no]),
            f"is neither {yes!r} nor {no!r}. Correct it, or name the positive label with "
            "--positive to count all others as negative, or pass --task multiclass or regression.",
        )
    return _binary(y, [yes], words)


def read_groups(table: Table, name: str, categorical: list[str] | None = None) -> Any:
    """Read groups as written. One group under two spellings would leak, so that is asked about."""
    groups = table.names(name, "Fill it in or, if these are no groups, use --ignore.")
    names = groups.categories
    alike = names[names.str.casefold().duplicated(keep=False)]
    if len(alike) and name not in table.select(categorical, "--categorical"):
        raise TableError(
            f"{table.source}, column {name!r}: the groups {listing(alike)} differ only in letter "
            f"case. Spell each group one way or, if they differ, pass {name!r} to both --group and "
            "--categorical."
        )
    return groups.astype(object)


def read_weights(table: Table, name: str) -> Any:
    """Read a column of weights, which has no gaps."""
    advice = "Give every labelled row a weight of 0 or more."
    weights = table.without_codes().numbers(name, advice)
    if (wrong := ~(weights >= 0)).any():
        table.refuse(name, wrong, f"cannot be a weight. {advice}")
    return weights


def _binary(y: pd.Series, positives: Sequence[str], words: dict[str, str]) -> LabelColumn:
    for word in positives:
        if word_key(word) not in words:
            found = f"{listing(words.values())}.{nearest(word, words.values())}"
            raise TableError(f"--positive {word!r} is not among the labels: {found}")
    positive = list(dict.fromkeys(words[word_key(word)] for word in positives))
    negative = [word for word in words.values() if word not in positive]
    if not negative:
        raise TableError("--positive names every label. Leave at least one to be negative.")
    y = y.isin(positive)
    account = (
        f"{y.sum():,} positive ({listing(positive)}; {y.mean():.1%}) and "
        f"{(~y).sum():,} negative ({listing(negative)})"
    )
    classes = _typed(*negative, *positive) if len(words) == 2 else None
    return LabelColumn("binary", y, account, classes)


def _typed(*words: str) -> tuple[Any, ...]:
    """Return two labels as booleans or whole numbers if they spell those, as pandas reads them."""
    folded = list(map(fold, words))
    if set(folded) == {"true", "false"}:
        return tuple(word == "true" for word in folded)
    wholes = tuple(int(n) for n in map(parse, folded) if n is not None and n.is_integer())
    return wholes if len(set(wholes)) == 2 else words
