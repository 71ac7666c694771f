"""Recognises a long table, which has a row for each reading and not for each object."""

import re
from collections.abc import Collection

import pandas as pd

from sensoradd.cli._tables.cells import Column
from sensoradd.cli._tables.columns import TIME
from sensoradd.cli._tables.table import Table, name_key

_TAG_NAME = re.compile(
    r"(tag|sensor|variable|param|parameter|channel|signal|metric|analyte|field)( ?(name|id))?"
)
VALUE_NAME = re.compile(r"value|val|reading|measurement|result")


def long_by_names(columns: Collection[str]) -> tuple[str, str] | None:
    """Return the columns of tags and of values, if there are two that are named so."""
    tag, value = (
        next((name for name in columns if pattern.fullmatch(name_key(name))), None)
        for pattern in (_TAG_NAME, VALUE_NAME)
    )
    return None if tag is None or value is None else (tag, value)


def long_by_rows(
    table: Table, label: str, readings: dict[str, Column], others: dict[str, str]
) -> tuple[str, str] | None:
    """Return the columns of tags and values, if each time has one label and a row for each tag.

    `others` are the columns that are no readings, each with the reason.
    """
    numeric = [name for name, values in readings.items() if values.dtype != object]
    time = next((name for name, reason in others.items() if reason == TIME), None)
    if len(numeric) != 1 or time is None:
        return None

    def distinct(*names: str) -> int:
        return len(pd.DataFrame({n: table.distinct(n)[0] for n in names}).drop_duplicates())

    if distinct(time) != distinct(time, label) or 2 * distinct(time) > len(table):
        return None
    tags = (name for name in [*readings, *others] if name not in (time, *numeric))
    return next(
        ((tag, numeric[0]) for tag in tags if distinct(tag) < distinct(time, tag) == len(table)),
        None,
    )
