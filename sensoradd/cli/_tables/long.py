"""Recognises a long table, which has a row for each reading and not for each object."""

import re
from collections.abc import Collection
from typing import Any

from sensoradd.cli._tables.columns import TIME
from sensoradd.cli._tables.table import Table, name_key
from sensoradd.logs._tables import hidden_keys

_TAG_NAME = re.compile(
    r"(tag|sensor|variable|param|parameter|channel|signal|metric|analyte|field)( ?(name|id))?"
)
VALUE_NAMES = ("value", "val", "reading", "measurement", "result")
"""The likeliest come first, since an export may use the others for its own bookkeeping."""


def long_by_names(columns: Collection[str]) -> tuple[str, str] | None:
    """Return the columns of tags and of values, if there are two that are named so."""
    tags = [name for name in columns if _TAG_NAME.fullmatch(name_key(name))]
    values = [name for key in VALUE_NAMES for name in columns if name_key(name) == key]
    return (tags[0], values[0]) if tags and values else None


def long_by_rows(table: Table, label: str, readings: dict[str, Any], others: dict[str, str]) -> Any:
    """Return the same if each time has one label and a row for each tag. `others` has reasons."""
    numeric = [name for name, values in readings.items() if values.dtype.kind == "f"]
    time = next((name for name, reason in others.items() if reason == TIME), None)
    if time is None or len(numeric) != 1:
        return None
    mixed = table.frame.groupby(time, observed=True)[label].nunique().max() > 1
    tags = [] if mixed else hidden_keys(table.frame[[*readings, *others]], time, [])
    return (tags[0], numeric[0]) if tags else None
