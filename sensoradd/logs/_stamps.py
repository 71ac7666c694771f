"""Times as integer ticks, so that a window's edges are exact, and as-of joins between them."""

import math
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sensoradd._utils import Floats, Ints, Rows, brief, check_number

Ticks: TypeAlias = NDArray[np.int64]

# The kinds of time, as error messages name them.
_NUMBERS, _ELAPSED = "plain numbers", "elapsed times"
_NAIVE, _ZONED = "times without a zone", "times with a zone"

_DIGITS = 6
"""Plain numbers are rounded this many decimal digits below a step, so that 0.1 + 0.2 is 0.3."""

MOST_TICKS = 2**62
"""Half the range of the integers, which leaves room to add a duration to a time."""

_UNITS = ("D", "h", "min", "s", "ms", "us", "ns")

_PACKED = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
"""ISO 8601 without punctuation, by its number of digits. A file gives it as a whole number."""

_NO_DURATION = re.compile(
    r"""^[\d\s.e+-]*$                   # pandas would take a bare number for nanoseconds,
    | (?<![A-Za-z])MS?\b                # a month for a minute or a millisecond,
    | (?<!day)(?<!days), | \d\s+\d      # 1,5h for 15h,
    | \d\s*([A-Za-z]+)\b.*\d\s*\1\b     # and 1h 6h for 7h.""",
    re.VERBOSE,
)


def as_times(owner: str, values: Any) -> pd.Index:
    """Return numbers, durations or timestamps. Text must be in ISO 8601, which is unambiguous."""
    times = pd.Index(values, tupleize_cols=False)
    if isinstance(times.dtype, pd.CategoricalDtype | pd.ArrowDtype) or times.dtype == object:
        times = pd.Index(times.to_numpy(object, na_value=None)).infer_objects()
    if times.dtype.kind in "mM":
        return times
    if times.dtype.kind in "iuf":
        # Unless all are dates, they are plain numbers.
        with suppress(KeyError, TypeError, ValueError):
            if re.match("19|20", first := str(times.min()).removesuffix(".0")):
                form = _PACKED[len(first)]
                return pd.to_datetime(times.astype("Int64").astype("string"), format=form)
        return times
    parsed = parse_times(owner, times, "ISO8601")
    if len(wrong := times[parsed.isna() & times.notna()]):
        raise ValueError(
            f"{owner} has the time {brief(wrong[0])}. Write times as 2024-03-01 14:30, or convert "
            "them with pandas.to_datetime(..., format=...)."
        )
    return parsed


def parse_times(owner: str, cells: Any, form: str) -> pd.DatetimeIndex:
    """Return bare times, or times in UTC if all have a zone. What does not fit `form` is NaT."""
    # Where zones differ, pandas 2 warns and pandas 3 raises.
    with suppress(ValueError, FutureWarning), warnings.catch_warnings(action="error"):
        times = pd.to_datetime(cells, format=form, errors="coerce")
        return times if times.tz is None else times.tz_convert(UTC)
    times = pd.to_datetime(cells, format=form, errors="coerce", utc=True)
    free = cells[times.notna()] if form == "ISO8601" else ()  # Other forms demand their zone.
    examples = {pd.Timestamp(cell).tz is None: cell for cell in free}
    if len(examples) > 1:
        raise ValueError(
            f"{owner} mixes {_ZONED}, such as {brief(examples[False])}, and {_NAIVE}, such as "
            f"{brief(examples[True])}. Give them all a zone."
        )
    return times


@dataclass(frozen=True)
class Clock:
    """One `kind` of time. A second, or the number 1, is `scale` ticks."""

    kind: str
    scale: int = 10**9
    zone: Any = None

    @classmethod
    def of(cls, times: Mapping[str, pd.Index], step: Any) -> "Clock":
        """Return the clock of several owners' times, fine enough for a `step` of plain numbers."""
        known = {owner: own for owner, own in times.items() if own.notna().any()} or times
        kinds = {_kind(own): owner for owner, own in known.items()}
        (kind, owner), *others = kinds.items()
        if others:
            zones = {_NAIVE, _ZONED} >= set(kinds)
            advice = "Give them all a zone" if zones else "Put them all on one clock"
            raise ValueError(
                f"{owner} has {kind}, but {others[0][1]} has {others[0][0]}. {advice}."
            )
        if kind == _NUMBERS:
            size = step if isinstance(step, Real) and 0 < float(step) < math.inf else 1
            return cls(kind, 10 ** min(max(_DIGITS - math.floor(math.log10(size)), 0), 18))
        zones_used = {str(own.tz): own.tz for own in known.values()} if kind == _ZONED else {}
        return cls(kind, zone=UTC if len(zones_used) > 1 else next(iter(zones_used.values()), None))

    def ticks(self, owner: str, times: pd.Index) -> Ticks:
        """Convert times, none of which may be missing."""
        if times.hasnans:
            row = times.isna().argmax()
            raise ValueError(f"{owner} has no time at position {row:,}. Give one, or drop the row.")
        if not len(times):
            return np.zeros(0, dtype=np.int64)
        if self.dated:
            with suppress(pd.errors.OutOfBoundsDatetime, pd.errors.OutOfBoundsTimedelta):
                ticks = np.asarray(times.as_unit("ns").array.astype(np.int64))
                if np.abs(ticks).max() < MOST_TICKS:
                    return ticks
        elif max(-float(times.min()), float(times.max())) * self.scale < MOST_TICKS:
            whole = times.dtype.kind in "iu"
            scaled = times.to_numpy(np.int64 if whole else float) * self.scale
            return np.asarray(scaled if whole else np.rint(scaled), dtype=np.int64)
        raise ValueError(
            f"{owner} has times from {times.min()} to {times.max()}, which is too far from 0, or "
            "from 1970, to count exactly. Correct them, or subtract a start."
        )

    def duration(self, what: str, value: Any, zero: bool = False) -> int:
        """Convert a duration, which must be above 0 unless `zero` is allowed."""
        if zero and isinstance(value, Real) and value == 0:
            return 0
        if self.kind == _NUMBERS:
            check_number(f"Since the times are not dates but {_NUMBERS}, {what}", value)
            ticks = round(float(value) * self.scale)
        else:
            ticks = _nanoseconds(what, value)
        if not (0 < ticks < MOST_TICKS or (zero and not ticks)):
            raise ValueError(f"{what} must be above 0, and of a usual size; got {brief(value)}.")
        return ticks

    def span(self, ticks: int) -> float | str:
        """Return a duration in the one spelling that a recipe gives it."""
        if self.kind == _NUMBERS:
            return ticks / self.scale if ticks % self.scale else ticks // self.scale
        unit = next(unit for unit in _UNITS if not ticks % pd.Timedelta(1, unit).value)
        return f"{ticks // pd.Timedelta(1, unit).value}{unit}"

    def plain(self, ticks: Ticks) -> list[Any]:
        """Return ticks as numbers that mean the same on any clock of this kind."""
        return list((ticks if self.dated else ticks / self.scale).tolist())

    def of_plain(self, numbers: Any) -> Ticks:
        """Undo `plain`."""
        ticks = numbers if self.dated else np.rint(np.multiply(numbers, self.scale))
        return np.clip(ticks, -MOST_TICKS, MOST_TICKS).astype(np.int64)

    @property
    def dated(self) -> bool:
        """Whether its durations have a unit."""
        return self.kind != _NUMBERS

    def times(self, ticks: Ticks) -> pd.Index:
        """Convert ticks back."""
        if self.kind == _NUMBERS:
            whole = not (ticks % self.scale).any()
            return pd.Index(ticks // self.scale if whole else ticks / self.scale)
        if self.kind == _ELAPSED:
            return pd.TimedeltaIndex(ticks.astype("m8[ns]"))
        times = pd.DatetimeIndex(ticks.astype("M8[ns]"))
        return times if self.zone is None else times.tz_localize(UTC).tz_convert(self.zone)


def _kind(times: pd.Index) -> str:
    if times.dtype.kind == "M":
        return _NAIVE if getattr(times, "tz", None) is None else _ZONED
    return _ELAPSED if times.dtype.kind == "m" else _NUMBERS


def _nanoseconds(what: str, value: Any) -> int:
    """Read a duration in any letter case."""
    with suppress(ValueError, TypeError, OverflowError):
        spelled = value
        if isinstance(value, str):
            spelled = re.sub(r"(?<![a-z])[dw]\b", lambda unit: unit[0].upper(), value.lower())
        if (
            not _NO_DURATION.search(str(value))
            and (duration := pd.Timedelta(spelled)) is not pd.NaT
        ):
            return int(duration.value)
    raise ValueError(
        f"Since the times are dates or times of day, {what} must be a duration with a fixed unit, "
        f"such as '30s', '10min', '1.5h' or '7D'; got {brief(value)}."
    )


class Stamps(NamedTuple):
    """A unit's number and a time for each row."""

    units: Ints
    ticks: Ticks

    def take(self, rows: Rows) -> "Stamps":
        return Stamps(self.units[rows], self.ticks[rows])

    def shift(self, ticks: int) -> "Stamps":
        """Return the stamps so many ticks later."""
        return Stamps(self.units, self.ticks + ticks)

    def order(self) -> Ints:
        """Return the rows by unit and then by time. Ties keep their order."""
        return np.lexsort((self.ticks, self.units))

    def count_until(self, units: Ints, ticks: Ticks) -> Ints:
        """Count these stamps, which must be in order, up to and including each given one.

        That is an as-of join that gives positions: the latest row at or before is one less.
        """
        counts = np.empty(len(units), np.intp)
        for unit, rows in pd.Series(units).groupby(units).indices.items():
            first, last = np.searchsorted(self.units, [unit, unit + 1])
            counts[rows] = first + np.searchsorted(self.ticks[first:last], ticks[rows], "right")
        return counts

    def lag(self, rows: Ints, other: "Stamps") -> Floats:
        """Return the ticks from each of these `rows` to `other`, or NaN if their units differ."""
        known = (rows >= 0) & (rows < len(self.units))
        known[known] = self.units[rows[known]] == other.units[known]
        lags = np.full(len(rows), np.nan)
        lags[known] = other.ticks[known] - self.ticks[rows[known]]
        return lags

    def extent(self) -> pd.DataFrame:
        """Return the `min` and `max` of each unit's ticks."""
        return pd.Series(self.ticks).groupby(self.units).agg(["min", "max"])
