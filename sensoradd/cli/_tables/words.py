"""Cells as categories, however they are spelled."""

import numpy as np
import pandas as pd

from sensoradd.cli._tables.numbers import GAPS, TRUTHS, parse
from sensoradd.cli._tables.table import Column, Table, fold, number_text


def word_key(cell: str) -> str:
    """Return what is common to a word's spellings: `Open` and `open.`, or `yes` and `1.0`."""
    word = fold(cell)
    word = word.removesuffix(".") or word
    if word.isdecimal():  # Long serial numbers would collide as floats.
        return word.lstrip("0") or "0"
    number = TRUTHS.get(word, parse(word))
    return word if number is None else number_text(number)


def read_words(table: Table, name: str, exact: bool = False) -> Column:
    """Return a column with each word in its commonest spelling unless `exact`; gaps are None."""
    codes, cells = table.distinct(name)
    keys = cells if exact else [word_key(cell) for cell in cells]
    usual: dict[str, str] = {}
    for i in np.argsort(-np.bincount(codes), kind="stable"):
        usual.setdefault(keys[i], cells[i])
    words = [None if fold(c) in GAPS else usual[key] for c, key in zip(cells, keys, strict=True)]
    return np.array(words, dtype=object)[codes]


def read_names(table: Table, name: str) -> Column:
    """Return a column that says whose each row is, and so may have no gap."""
    words = read_words(table, name)
    if (gaps := pd.isna(words)).any():
        table.refuse(name, gaps, "counts as a gap. Fill it in, or remove the row.")
    return words
