"""The ways to write readings as a table for a model in scikit-learn's style."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._data import Readings, Schema, as_number, typed_frame
from sensoradd._utils import Floats, fill

_RESERVED = re.compile(r'[\[\]{}<":,]')
"""The characters that LightGBM or XGBoost refuse in a column's name."""

_FOR_CATEGORIES = "categories", "categorical_features", "enable_categorical"
"""An estimator with one of these settings tells categories from amounts."""


@dataclass(frozen=True, eq=False)
class Coding:
    """One way to write readings as a table, learned from training rows.

    Attributes
    ----------
    codes
        For each column, the categories met in training, or None for numbers. Others are missing.
    fillers
        For each column, what stands for a missing cell. NaN leaves the gap.
    text_fillers
        The same, by name, for numbers that came as text such as "01".
    layout
        "typed" keeps the caller's dtypes, "plain" has floats and labels, "one_hot" only floats.
    renamed
        Whether the columns go by position, because some library refuses their names.
    """

    codes: tuple[Floats | None, ...]
    fillers: Floats
    text_fillers: dict[str, str]
    layout: str
    renamed: bool

    @classmethod
    def options(cls, readings: Readings, model: Any) -> Iterator[tuple["Coding", pd.DataFrame]]:
        """Yield each distinct table of these readings, with its coding; the least changed first."""
        schema, gaps = readings.schema, np.isnan(readings.values)
        typical, texts = np.zeros(len(gaps)), {}
        codes: list[Floats | None] = []
        for i, (name, categories) in enumerate(zip(schema.columns, schema.categories, strict=True)):
            observed = readings.values[i, ~gaps[i]]
            codes.append(None if categories is None else np.unique(observed))
            if categories is not None:
                typical[i] = np.bincount(observed.astype(np.intp), minlength=1).argmax()
            elif len(observed):
                typical[i] = np.median(observed)
                if readings.texts and name in readings.texts:
                    nearest = np.nanargmin(np.abs(readings.values[i] - typical[i]))
                    texts[name] = readings.texts[name][nearest]
        fillers = [np.where(gaps.any(axis=1), np.nan, typical), typical]
        tried: list[pd.DataFrame] = []
        for (renamed, layout), filler in product(_forms(schema, model), fillers):
            coding = cls(tuple(codes), filler, texts, layout, renamed)
            table = coding.table(readings)
            if not any(map(table.equals, tried)):
                tried.append(table)
                yield coding, table.copy()  # The estimator may write into its input.

    def table(self, readings: Readings) -> pd.DataFrame:
        """Write `readings` in this way."""
        values, texts = readings.values.copy(), dict(readings.texts or {})
        columns = list(zip(readings.schema.columns, values, self.codes, strict=True))
        for (name, column, codes), filler in zip(columns, self.fillers, strict=True):
            if codes is not None:
                column[~np.isin(column, codes)] = np.nan
            if name in self.text_fillers:
                cells = texts.get(name, np.full(len(column), None))
                texts[name] = np.where(np.isnan(column), self.text_fillers[name], cells)
            if codes is None or self.layout != "one_hot":
                column[:] = fill(column, filler)
        if self.layout == "one_hot":
            numbers = {}
            for name, column, codes in columns:
                if codes is None:
                    numbers[name] = column
                else:
                    numbers |= {f"{name}={code:.0f}": (column == code) * 1.0 for code in codes}
            table = pd.DataFrame(numbers)
        else:
            filled = Readings(readings.schema, values, texts)
            table = typed_frame(filled) if self.layout == "typed" else filled.to_frame()
        if self.renamed:
            table.columns = pd.Index([f"x{i}" for i in range(table.shape[1])])
        return table


def estimators(model: Any) -> list[Any]:
    """Return a model and the estimators within it, frozen ones too."""
    settings = model.get_params() if hasattr(model, "get_params") else {}
    return [part for part in (model, *settings.values()) if hasattr(part, "fit")]


def _forms(schema: Schema, model: Any) -> Iterator[tuple[bool, str]]:
    """Yield whether to rename the columns, and a layout, in the order in which to try them."""
    parts, sees_names = estimators(model), hasattr(model, "get_params")
    lightgbm = any(type(part).__module__.startswith("lightgbm.") for part in parts)
    typed = sees_names and set(schema.dtypes) - {None, ("number", "float64")}
    layouts = ["typed", "plain"] if typed else ["plain"]
    if kinds := [categories for categories in schema.categories if categories]:
        # A model that knows no categories would take such labels for amounts, and not object.
        numbered = any(all(as_number(label) is not None for label in kind) for kind in kinds)
        knows = lightgbm or any(hasattr(part, name) for part in parts for name in _FOR_CATEGORIES)
        layouts.insert(0 if numbered and not knows else len(layouts), "one_hot")
    renamings = (
        [False, True] if sees_names and any(map(_RESERVED.search, schema.columns)) else [False]
    )
    if lightgbm and not any(hasattr(part, "transform") for part in parts):
        renamings.reverse()  # It would print each refusal of a name.
    return product(renamings, layouts)
