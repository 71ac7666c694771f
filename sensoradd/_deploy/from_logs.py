"""Makes a model's columns from raw logs, as they were made for its training."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from sensoradd._data import Notation, Recipe, as_number, as_pandas
from sensoradd._deploy.inputs import Member
from sensoradd._utils import listing, nearest
from sensoradd.logs._tables import Signal, read_logs
from sensoradd.logs._windows import COLUMN, summarise


def recipe_of(members: Sequence[Member]) -> Recipe:
    """Return how the rows of the first sensor that summarises logs were made."""
    for member in filter(_made_columns, members):
        return member.schema.window or {}
    raise ValueError(
        "This model does not know how its rows were made from logs. Train it on a table from "
        "logs.windows or sensoradd prepare, or pass rows that you have made yourself."
    )


def windows_of(members: Sequence[Member], readings: Any, layout: Any = None) -> pd.DataFrame:
    """Do the work of `FusedModel.windows`. A `layout` replaces that of the training logs."""
    layout, readings = layout or recipe_of(members)["layout"], as_pandas(readings)
    if isinstance(readings, Mapping) or layout["tag"] not in getattr(readings, "columns", ()):
        layout = layout | {"tag": None, "value": None}
    alike, tables = defaultdict(list), list[pd.DataFrame]()
    for member in filter(_made_columns, members):
        alike[repr(recipe_of([member])["spans"])].append(member)
    for own in alike.values():
        tables.append(_summarised(own, readings, layout, tables[0].index if tables else None))
    return pd.concat(tables, axis="columns")


def _made_columns(member: Member) -> list[re.Match[str]]:
    """Return the columns that a sensor's recipe made, as against those joined to them."""
    recipe = member.schema.window or {}
    sensors = recipe["sensors"].split(".") if "sensors" in recipe else None
    made = filter(None, map(COLUMN.fullmatch, member.schema.columns if "spans" in recipe else ()))
    return [name for name in made if sensors is None or name[0].partition(".")[0] in sensors]


def _summarised(members: list[Member], readings: Any, layout: Any, at: Any) -> pd.DataFrame:
    """Return the columns of sensors that share their spans, at these rows or on the grid."""
    recipe, wanted = recipe_of(members), {n[0]: n for m in members for n in _made_columns(m)}
    kinds = {
        n: k for m in members for n, k in zip(m.schema.columns, m.schema.categories, strict=True)
    }
    states = {parts["prefix"]: kinds[n] for n, parts in wanted.items() if kinds[n] is not None}
    options = recipe.get("options", {})
    codes = Notation(tuple(options.get("missing", ())), options.get("below_limit"))
    logs = read_logs(readings, **layout, codes=codes or None)
    for log in logs:
        log.signals[:] = [
            _as_states(s, states[s.prefix]) if s.prefix in states else s for s in log.signals
        ]
    stats = {parts["stat"] for parts in wanted.values()}
    X = summarise(logs, layout, stats, at, recipe["spans"], serving=True)
    if absent := [name for name in wanted if name not in X]:
        sensor, given = absent[0].partition(".")[0], {s.sensor for log in logs for s in log.signals}
        if sensor in given:
            raise ValueError(
                f"The log of the kept sensor {sensor!r} does not give {listing(absent)}. It needs "
                "the columns that it had in training, with the same kinds of reading."
            )
        raise ValueError(
            f"The logs lack the kept sensor {sensor!r}; they have {listing(sorted(given))}."
            f"{nearest(sensor, given)} Add its log. If it has dropped out, pass one without rows."
        )
    return X[[*wanted]].rename(columns={c: f"{m.name}.{c}" for m in members for c in m.clashes})


def _as_states(signal: Signal, categories: Any) -> Signal:
    """Spell states as the model does. A file gave it as text what may be numbers here."""

    def key(state: Any) -> Any:
        return str(state).casefold() if (number := as_number(str(state))) is None else number

    known, states = {key(state): state for state in categories}, pd.Categorical(signal.values)
    spelled = states.map(lambda s: s if s in categories else known.get(key(s), s), "ignore")
    return signal._replace(values=pd.Categorical(spelled))
