"""Limits and checks on input, and the errors and warnings that tell the caller what is wrong."""

import inspect
import math
import re
import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice
from numbers import Integral, Real
from pathlib import Path
from reprlib import repr as brief
from typing import Any

import numpy as np

# The limits are set above real use. Past one, input is refused before work starts.
MAX_ROWS = 10_000_000
MAX_CELLS = 250_000_000
"""Cells in a table that is read from a file or made from logs."""
MAX_COLUMNS = 500
"""Columns in one sensor."""
MAX_CATEGORIES = 256
"""Categories in one column."""
MAX_SENSOR_CATEGORIES = 2_000
"""Categories in all of one sensor's columns together."""
MAX_CLASSES = 100
MAX_SPLITS = 500
MAX_MAGNITUDE = 1e100
"""Largest reading; sums of squares of larger ones could overflow."""

_PACKAGE = Path(__file__).parents[1]
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class SensorWarning(UserWarning):
    """A warning about a result or about new readings.

    It is issued through Python's `warnings` module. Those about a result are also kept in its
    `warnings` attribute.

    Attributes
    ----------
    code
        A short name, such as "no_signal", that stays the same from release to release.
    message
        What was found, and what to do about it.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message

    def __str__(self) -> str:
        return f"[{self.code}] {self.message}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SensorWarning) and self.args == other.args

    def __hash__(self) -> int:
        return hash(self.args)


def emit(found: Iterable[SensorWarning], *, recorded: bool = True) -> None:
    """Raise each as a Python warning, against the first line outside this package.

    Python records the text of each warning for good, and shows it only once. Those about new
    readings are not `recorded`: they would fill the memory, and hide a fault that comes back.
    """
    for warning in found:
        frame, level = inspect.currentframe(), 1
        assert frame is not None
        while frame.f_back and Path(frame.f_code.co_filename).is_relative_to(_PACKAGE):
            frame, level = frame.f_back, level + 1
        if recorded:
            warnings.warn(warning, stacklevel=level)
        else:
            place = frame.f_code.co_filename, frame.f_lineno, frame.f_globals.get("__name__", "")
            warnings.warn_explicit(warning, SensorWarning, *place)


def check_count(what: str, value: Any, minimum: int = 1, maximum: float = math.inf) -> None:
    """Raise unless `value` is a whole number from `minimum` to `maximum`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{what} must be a whole number, got {brief(value)}.")
    check_number(what, value, minimum, maximum)


def check_number(
    what: str, value: Any, minimum: float = -math.inf, maximum: float = math.inf
) -> None:
    """Raise unless `value` is a finite number from `minimum` to `maximum`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{what} must be a number, got {brief(value)}.")
    if not math.isfinite(value):
        raise ValueError(f"{what} must be finite, got {value}.")
    if float(value) < minimum:
        raise ValueError(f"{what} must be at least {minimum:,}, got {value}.")
    if float(value) > maximum:
        raise ValueError(f"{what} must be at most {maximum:,}, got {value}.")


def check_share(what: str, value: Any, whole: bool = False) -> None:
    """Raise unless `value` lies between 0 and 1. If `whole`, it may be 1."""
    check_number(what, value)
    if not (0 < value < 1 or (whole and value == 1)):
        raise ValueError(f"{what} must be a share between 0 and 1, such as 0.9; got {value}.")


def check_flag(what: str, value: Any) -> None:
    """Raise unless `value` is True or False."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{what} must be True or False, got {brief(value)}.")


def check_choice(what: str, value: Any, choices: Iterable[str]) -> None:
    """Raise unless `value` is one of the strings `choices`."""
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise ValueError(
            f"{what} must be one of {listing(choices, 30)}; got {brief(value)}."
            f"{nearest(value, choices)}"
        )


def check_part(what: str, part: Any, methods: Iterable[str], example: str) -> None:
    """Raise unless `part` is an instance that has one of `methods`."""
    if isinstance(part, type):
        raise TypeError(f"{what} is the class {part.__name__}. Pass {part.__name__}() instead.")
    if not any(callable(getattr(part, method, None)) for method in methods):
        raise TypeError(f"{what} must be something like {example}, got {brief(part)}.")


def check_size(owner: str, rows: int, columns: int) -> None:
    """Raise if one sensor's readings pass the limit on rows or on columns."""
    if columns > MAX_COLUMNS:
        raise ValueError(
            f"{owner} has {columns:,} columns; the limit is {MAX_COLUMNS}. Check that rows and "
            "columns are not swapped, summarise the columns, or split the sensor."
        )
    if rows > MAX_ROWS:
        raise ValueError(f"{owner} has {rows:,} rows; the limit is {MAX_ROWS:,}. Pass a sample.")


def as_array(values: Any) -> np.ndarray[Any, Any]:
    """Return `values` as an array in which a gap stays a gap, and a number a number."""
    if isinstance(values, np.ma.MaskedArray):
        kind, gap = (float, np.nan) if values.dtype.kind == "f" else (object, None)
        return np.where(np.ma.getmaskarray(values), np.array(gap), values.data.astype(kind))
    array = np.asarray(values)
    if array.dtype.kind == "U" and not isinstance(values, np.ndarray):
        return np.asarray(values, dtype=object)  # One word would turn the rest into text.
    return array


def listing(values: Iterable[Any], most: int = 6) -> str:
    """Quote the first few `values` for a message."""
    shown = [brief(plain(value)) for value in islice(values, most + 1)]
    return ", ".join(shown[:most] + ["..."] * (len(shown) > most))


def printable(text: str) -> str:
    """Spell out the characters that would steer a terminal, as Python does."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def count(number: int, noun: str) -> str:
    """Write a number of things for a message, such as "1 row" or "2,000 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def nearest(value: Any, choices: Iterable[Any]) -> str:
    """Return " Did you mean ...?" for the choice closest to `value`, or "" if none is close."""
    folded = {str(choice).casefold(): choice for choice in choices}
    matches = get_close_matches(str(value).casefold(), folded, n=1)
    return f" Did you mean {folded[matches[0]]!r}?" if matches else ""


def plain(value: Any) -> Any:
    """Unwrap a numpy scalar, so that it prints and serialises like a Python one."""
    if isinstance(value, np.datetime64):  # In nanoseconds it would become a whole number.
        value = value.astype("datetime64[us]")
    return value.item() if isinstance(value, np.generic) else value
