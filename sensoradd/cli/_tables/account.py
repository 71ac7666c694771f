"""Says how a labelled table was read, in titles and texts."""

from collections.abc import Iterator

import pandas as pd

from sensoradd._utils import count, listing
from sensoradd.cli._tables.cells import Column
from sensoradd.cli._tables.table import Table
from sensoradd.sensor import Sensor

_FAMILIES_SHOWN = 3


def describe_special(special: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Describe the columns that are no readings, by their roles."""
    if name := special.get("group"):
        yield "Groups", repr(name)
    if "weight" in special:
        yield "Weights", repr(special["weight"])
    if "id" in special:
        yield "Ids", repr(special["id"])
    if "time" in special:
        yield "Time", f"{special['time']!r}: rows were put in its order"


def describe_sensors(
    table: Table, sensors: list[Sensor], readings: dict[str, Column]
) -> Iterator[tuple[str, str]]:
    """Name the sensors, and their gaps and categories."""
    names = listing((sensor.name for sensor in sensors), 30)
    yield "Sensors", f"{len(sensors):,}, from {count(len(readings), 'column')}: {names}"
    gaps = {name: n for name, values in readings.items() if (n := int(pd.isna(values).sum()))}
    if gaps:
        yield "Gaps", f"{count(sum(gaps.values()), 'cell')}, in {listing(gaps)}"
    for name, values in readings.items():
        if values.dtype == object:
            known = ~pd.isna(values)
            text = f"{name!r} holds categories: {listing(pd.unique(values[known]))}"
            if others := sorted(set(table.text(name)[known]) - set(values)):
                text += f"; {listing(others)} taken as spellings of these (see --categorical)"
            yield "Text", text


def describe_families(sensors: list[Sensor]) -> Iterator[tuple[str, str]]:
    """Say which columns became one sensor by their names."""
    if families := [sensor for sensor in sensors if len(sensor.data.columns) > 1]:
        texts = [f"{s.name!r} is {listing(s.data, 4)}" for s in families[:_FAMILIES_SHOWN]]
        texts += [f"{len(families) - len(texts):,} more likewise"] * (len(families) > len(texts))
        yield "Joined", f"{'; '.join(texts)} (see --dots)"


def by_reason(left_out: dict[str, str]) -> Iterator[str]:
    """List the columns that were left out, for each reason."""
    for reason in dict.fromkeys(left_out.values()):
        names = [name for name in left_out if left_out[name] == reason]
        total = f"{len(names):,} columns: " if len(names) > 20 else ""
        yield f"{total}{listing(names, 20)} ({reason})"
