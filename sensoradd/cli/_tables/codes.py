"""Puts gaps and numbers in place of the codes that `--missing` and `--below-limit` explain."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from sensoradd._data import Notation
from sensoradd._utils import count, listing
from sensoradd.cli._tables.numbers import NUMBER_GAPS, parse
from sensoradd.cli._tables.table import TEXT, Column, Table, fold


def notation_of(missing: Sequence[str], below_limit: str | None, decimal: str | None) -> Notation:
    """Return what the options say. `-200` is a number, so it also stands for `-200,0`."""
    words = list(map(fold, missing))
    numbers = [parse(word, decimal) for word in words]
    pairs = zip(words, numbers, strict=True)
    return Notation(tuple(word if n is None else n for word, n in pairs), below_limit)


def decoded(table: Table, names: Iterable[str], notation: Notation) -> Table:
    """Return the table with the codes in these columns replaced, and a note of how many."""
    if notation == Notation():
        return table
    columns, changes = dict(table.columns), dict[str, int]()
    for name in set(names) - table.unsaved:
        columns[name], changed = _decoded(table, name, notation)
        changes |= {name: changed} if changed else {}
    found = listing(name for name in columns if name in changes)
    note = f"Codes for a gap or a limit were read in {count(sum(changes.values()), 'cell')}"
    return replace(table, columns=columns).noting(f"{note}, of {found}." if found else f"{note}.")


def _decoded(table: Table, name: str, notation: Notation) -> tuple[Column, int]:
    column = table.columns[name]
    if column.dtype != TEXT:
        numbers = notation.decoded(column)
        return numbers, int(np.isnan(numbers).sum() - np.isnan(column).sum())
    codes, cells = table.distinct(name)
    words, number = list(map(fold, cells)), partial(parse, decimal=table.decimal)
    meanings = [notation.meaning(word, number) for word in words]
    others = (w for w, m in zip(words, meanings, strict=True) if m is None and w not in NUMBER_GAPS)
    if notation.below_limit and None in map(number, others):  # Then "<5" may be a category.
        meanings = [Notation(notation.missing).meaning(word, number) for word in words]
    coded = np.array([meaning is not None for meaning in meanings], dtype=bool)[codes]
    texts = np.array([_written(meaning, table.decimal) for meaning in meanings], TEXT)
    return np.where(coded, texts[codes], column), int(coded.sum())


def _written(number: float | None, decimal: str | None) -> str:
    """Write a number with an exponent, so that its mark cannot pass for a thousands mark."""
    if number is None or np.isnan(number):
        return ""
    return f"{number:.16e}".replace(".", decimal or ".")
