"""The journal: every sensor's readings and the labels of their rows, so none is bought twice."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._archive import (
    AppendLog,
    PathLike,
    Record,
    as_path,
    is_journal,
    reserved_room,
    salvage_entries,
)
from sensoradd._data import Labels, without_ids
from sensoradd._utils import Encoded
from sensoradd.storage._entries import (
    ENTRY,
    Accepted,
    Entry,
    Rejected,
    find_conflict,
    find_rows,
    pack,
)

logger = logging.getLogger(__name__)

_ARCHIVES = "labels", "accepted", "rejected"
"""The kinds of entry that hold an archive. The others record a function's call, or its return."""
_KEY_BYTES = 8
"""Entries name their labels by this much of a checksum; a journal has few sets of labels."""
_ROW_BYTES = 200
"""The room that is reserved for each labelled row: twenty columns and a long id."""
_SPARE_BYTES = 2**16
"""The room for an entry's spacer, and for SQLite's side file."""


class Journal:
    """A journal opened for writing, and tied to `labels`."""

    def __init__(self, path: PathLike, labels: Labels) -> None:
        self.path, self._labels = as_path("journal", path), labels
        self._room = ExitStack()
        self.open()

    def open(self) -> None:
        """Become the file's writer, and find the `names` of the sensors that it has."""
        self._log = AppendLog(self.path, write=True)
        try:
            self._register_labels()
            self.names = [record.sensor for record in self._log.records("accepted", "rejected")]
        except BaseException:
            self._log.close()
            raise

    def close(self) -> None:
        """Let go of the file."""
        self._log.close()

    def lookup(self, name: str) -> str:
        """Return the code that reads a sensor's latest readings, for a message."""
        return f"sensoradd.storage.read_journal({str(self.path)!r})[{name!r}][-1]"

    def recall(self, name: str) -> tuple[Entry | None, Labels | None]:
        """Return what a sensor has delivered, if anything. Accepted readings come first.

        With them come the labels under which they were written, unless those are today's.
        """
        found = self._latest(name, "accepted") or self._latest(name, "rejected")
        entry = found and self._load(found)
        if not entry or (isinstance(entry["value"], Rejected) and not entry["value"].exact):
            return Rejected(None, exact=False) if self._latest(name, "returned") else None, None
        if entry.get("labels") == self._key:
            return entry["value"], None
        if entry.get("labels") not in self._history:  # By a writer that slipped past the lock.
            self._register_labels()
        y, ids = self._history[entry.get("labels")]
        return entry["value"], Labels(y, None if self._labels.index is None else ids)

    def rejected_costs(self) -> dict[str, float]:
        """Return what was paid for each sensor that has delivered, but nothing acceptable."""
        names = {record.sensor for record in self._log.records("rejected", "returned")}
        names -= {record.sensor for record in self._log.records("accepted")}
        calls = (call for call in self._log.records("called") if call.sensor in names)
        return {call.sensor: float(self._log.read(call)) for call in calls if call.size}

    def rejoin(self, accepted: Accepted, labels: Labels) -> Accepted:
        """Match readings that were accepted under earlier `labels` to today's."""
        if accepted.ids is not None and accepted.places is None:
            # Its ids say nothing of the labels, but the first sensor with them fixed their order.
            rows = find_rows(accepted.ids, self._first_order(accepted.ids))
            accepted = Accepted(accepted.readings.take(rows), None, None)
        return accepted.rejoin(labels.ids, self._history[self._key][1])

    @contextmanager
    def expecting(self, name: str, cost: float) -> Iterator[None]:
        """Reserve room for a sensor's readings, and record that its function is to be called."""
        sizes = [record.size for record in self._log.records(*_ARCHIVES)]
        size = max(_ROW_BYTES * len(self._labels.y), *sizes) + _SPARE_BYTES
        with self._room:
            self._room.enter_context(reserved_room(self.path, size))
            if self._latest(name, "called"):
                logger.warning("Calling sensor %r again: an earlier call never delivered.", name)
            self._log.append(name, "called", repr(float(cost)).encode())
            yield

    def keep(self, name: str, entry: Entry) -> None:
        """Store what a function delivered. If that cannot be done exactly, record that it came."""
        if isinstance(entry, Rejected) and not entry.exact:
            self._note_return(name)
        try:
            self.append(name, entry)
        except (OSError, ValueError):
            with suppress(OSError, ValueError):
                self._note_return(name)
            raise

    def append(self, name: str, entry: Entry) -> None:
        """Add an entry unless it is the sensor's latest, as after an interrupt or in a rerun."""
        self._room.close()
        content = pack(name, entry, self._key)
        if isinstance(entry, Rejected):
            latest = self._latest(name, "called", "rejected")
            if not latest or self._log.read(latest) != content:
                self._log.append(name, "rejected", content)
        elif not self._repeats(name, content):
            self._log.append(name, "accepted", content)
        self.names.append(name)

    def _note_return(self, name: str) -> None:
        self._room.close()
        if (latest := self._latest(name, "called", "returned")) and latest.kind == "called":
            self._log.append(name, "returned", b"")

    def _repeats(self, name: str, content: bytes) -> bool:
        stored, earlier = self.recall(name)
        if not isinstance(stored, Accepted):
            return False
        latest = stored if earlier is None else self.rejoin(stored, earlier)
        given = ENTRY.loads(content, "The copy")["value"]
        return bool(given.repeats(latest, self._history[self._key][1]))

    def _register_labels(self) -> None:
        """Find today's labels among the stored ones, or add them if they agree with all those."""
        entries = map(self._load, self._log.records("labels"))
        self._history: dict[str | None, tuple[Encoded, pd.Index]] = {
            entry.get("labels"): entry["value"] for entry in entries
        }
        content = pack(None, (self._labels.comparable, self._labels.ids), None)
        y, ids = given = ENTRY.loads(content, "The copy")["value"]  # With ids as a file gives them.
        for key, (old_y, old_ids) in self._history.items():
            if np.array_equal(y, old_y) and ids.equals(old_ids):
                self._key = key
                return
        indexed = self._labels.index is not None
        if conflict := find_conflict(self._history.values(), y, ids, indexed):
            raise ValueError(
                f"{self._log.owner} belongs to other labels: {conflict}. Check y and "
                "pos_label, or start a new journal; storage.read_journal(path) gives this "
                "one's readings to pass to it."
            )
        self._key = content[-_KEY_BYTES:].hex()
        self._history[self._key], content = given, pack(None, given, self._key)
        self._log.append(None, "labels", content, content)  # Twice: every sensor needs the ids.

    def _first_order(self, ids: pd.Index) -> pd.Index:
        """Return `ids` in the order of the first sensor that had them, matched by position."""
        for record in self._log.records("accepted"):
            other = self._load(record)["value"]
            positional = other.ids is not None and other.places is None
            if positional and len(other.ids) == len(ids) and find_rows(ids, other.ids).min() >= 0:
                return other.ids
        return ids

    def _latest(self, name: str, *kinds: str) -> Record | None:
        return [None, *self._log.records(*kinds, sensor=name)][-1]

    def _load(self, record: Record) -> Any:
        return ENTRY.loads(self._log.read(record), self._log.owner)


def read_journal(path: PathLike, *, salvage: bool = False) -> dict[str, list[Any]]:
    """Return a list of all the readings that a journal holds for each sensor, oldest first.

    Accepted readings come as a DataFrame indexed by row id. Readings that failed the checks come in
    the form that their function returned.

    Parameters
    ----------
    path
        The journal. It may be in use by a controller.
    salvage
        Whether to return what is intact in a damaged journal, and log what is not. A sensor's last
        readings in the list may then be older than those that the run used.
    """
    path = as_path("path", path)
    try:
        with closing(AppendLog(path, write=False)) as log:
            entries = ((record.time, log.read(record)) for record in log.records(*_ARCHIVES))
            return _by_sensor(path, entries, skip_damaged=False)
    except ValueError as error:
        if not (salvage and is_journal(path)):
            raise
        logger.warning("Salvaging, because: %s", error)
    return _by_sensor(path, salvage_entries(path), skip_damaged=True)


def _by_sensor(
    path: Path, entries: Iterator[tuple[str, bytes]], skip_damaged: bool
) -> dict[str, list[Any]]:
    """Decode the entries, each a time and a content, and list their readings by sensor."""
    found: dict[str, list[Any]] = {}
    ids: dict[str | None, pd.Index] = {}
    for time, content in entries:
        try:
            entry = ENTRY.loads(content, f"The journal {path}, in its entry of {time},")
        except ValueError as error:
            if not skip_damaged:
                raise
            logger.warning("Skipped: %s", error)
            continue
        name, value, key = entry["sensor"], entry["value"], entry.get("labels")
        if name is None:
            ids[key] = value[1]
        elif isinstance(value, Rejected):
            found.setdefault(name, []).append(value.data)
        elif value.ids is None and key not in ids:
            logger.warning("Sensor %r has lost its row ids: its rows are in the order of y.", name)
            found.setdefault(name, []).append(without_ids(value.to_frame(None)))
        else:
            found.setdefault(name, []).append(value.to_frame(ids.get(key)))
    return found
