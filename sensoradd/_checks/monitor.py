"""The drift monitor, which turns faults in new readings into warnings that do not repeat."""

import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from sensoradd._checks.drift import LARGE_BATCH, Batch, ColumnCheck, Fault
from sensoradd._checks.profile import Profile
from sensoradd._data import Schema
from sensoradd._utils import SensorWarning, listing, nearest

_CLEAR_ROWS, _BACKOFF, _MOST_CLEAR_ROWS = 50, 3, 5_000
"""A fault has cleared after this many rows without it. Each time that it comes back, the next
wait is longer by this factor, up to a limit, so that one that comes and goes does not flood."""

_MOST_FINDINGS, _MOST_NAMES = 3, 30
"""A warning describes this many columns, and names this many more."""

Findings = dict[tuple[str, str], Fault]
"""The faults to report, by sensor and column."""


class Monitor:
    """The running checks on one model's new rows. Its size does not grow with their number."""

    def __init__(self, sensors: Iterable[tuple[str, Schema, Sequence[Profile]]]) -> None:
        self._checks = [
            (name, [ColumnCheck(name, *c) for c in zip_longest(s.columns, s.categories, profiles)])
            for name, s, profiles in sensors
        ]
        self._columns = [check.column for _, checks in self._checks for check in checks]
        self._seen: dict[tuple[str, ...], tuple[int, int]] = {}  # When, and the rows to clear.
        self._rows: Counter[str] = Counter()
        self._lock = threading.Lock()

    def update(self, batches: Sequence[Batch]) -> Findings:
        """Take each sensor's next rows, and return the faults that are due to be reported."""
        findings: Findings = {}
        no_known_key = sum(len(batch.absent) for batch in batches) == len(self._columns)
        with self._lock:
            for (sensor, checks), batch in zip(self._checks, batches, strict=True):
                rows = len(batch.readings)
                self._rows[sensor] += rows
                if no_known_key:
                    due = rows and self._is_due((sensor,), rows)
                    return {("", ""): self._no_known_key(batch.keys)} if due else {}
                for check, cells in zip(checks, batch.marked, strict=True):
                    fault = check.update(cells, batch)
                    if fault and self._is_due((sensor, check.column, fault.kind), rows):
                        findings[sensor, check.column] = fault
        return findings

    def _is_due(self, key: tuple[str, ...], rows: int) -> bool:
        """Record that a sensor's latest `rows` rows show a fault, and tell whether to report it.

        A large batch is a job of its own, so its faults are always reported.
        """
        now, is_new = self._rows[key[0]], key not in self._seen
        seen, clear_rows = self._seen.get(key, (now, _CLEAR_ROWS))
        if returned := now - rows - seen >= clear_rows:
            clear_rows = min(_BACKOFF * clear_rows, _MOST_CLEAR_ROWS)
        self._seen[key] = now, clear_rows
        return is_new or returned or rows > LARGE_BATCH

    def _no_known_key(self, keys: Sequence[str]) -> Fault:
        hints = (nearest(key, self._columns) for key in keys[:_MOST_NAMES])
        return Fault(
            "low_coverage",
            "no known key",
            f"The row has none of the model's columns, {listing(self._columns, _MOST_NAMES)}; it "
            f"has {listing(keys) or 'no keys'}.{next(filter(None, hints), '')}",
            "Such a row gets only the average prediction. Use the training columns' names as keys.",
        )


def as_warnings(findings: Findings) -> list[SensorWarning]:
    """Return one warning for each code among the findings."""
    by_code: dict[str, list[tuple[str, Fault]]] = {}
    for (_, column), fault in findings.items():
        by_code.setdefault(fault.code, []).append((column, fault))
    found = []
    for code, pairs in by_code.items():
        described = [fault for _, fault in pairs[:_MOST_FINDINGS]]
        sentences = [fault.finding for fault in described]
        if others := [column for column, _ in pairs[_MOST_FINDINGS:]]:
            sentences.append(f"Also affected: {listing(others, _MOST_NAMES)}.")
        sentences += dict.fromkeys(fault.advice for fault in described)
        found.append(SensorWarning(code, " ".join(sentences)))
    return found
