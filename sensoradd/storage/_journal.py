"""The journal: every sensor's readings for one set of labels, kept so that none is bought twice."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._arrays import Ints
from sensoradd._labels import Labels
from sensoradd._readings import Readings, Schema
from sensoradd.storage._archive import Format
from sensoradd.storage._files import PathLike, as_path
from sensoradd.storage._ledger import Ledger

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Accepted:
    """Readings that passed the checks, on all the rows that came.

    Attributes
    ----------
    ids
        Those rows' ids, unless they are the labels' own.
    places
        Where each labelled row is among them, as `Readings.align` takes it.
    """

    readings: Readings
    ids: pd.Index | None
    places: Ints | None

    def aligned(self) -> Readings:
        """Return the readings of the labelled rows, in their order."""
        return self.readings.align(self.places)

    def to_frame(self, ids: pd.Index | None) -> pd.DataFrame:
        """Return a table that reads as the same readings. `ids` are the labels'."""
        schema = self.readings.schema
        labelled = [c for c, k in zip(schema.columns, schema.categories, strict=True) if k]
        frame = self.readings.to_frame().astype(dict.fromkeys(labelled, "category"))
        ids = ids if self.ids is None else self.ids
        return frame if ids is None else frame.set_axis(ids)


@dataclass(frozen=True, eq=False)
class Rejected:
    """What a sensor's function returned, if it failed the checks.

    It is not `exact` if some of it could be stored only by a stand-in.
    """

    data: Any
    exact: bool


ENTRY = Format(
    "journal-entry",
    1,
    {"accepted": Accepted, "rejected": Rejected, "readings": Readings, "schema": Schema},
)


class Journal:
    """A journal opened for writing, and tied to `labels`."""

    def __init__(self, path: PathLike, labels: Labels) -> None:
        self.path, self._labels = as_path("journal", path), labels
        self._unsaved: tuple[str, str, bytes] | None = None
        self._open()

    def recall(self, name: str) -> Accepted | Rejected | None:
        """Return a sensor's last accepted readings or, failing that, its last rejected ones."""
        self._flush()
        entry = self._ledger.latest(name, "accepted") or self._ledger.latest(name, "rejected")
        return None if entry is None else self._unpack(entry[1])["value"]

    def note_call(self, name: str) -> None:
        """Record that a function is about to be called, and so prove that the file takes writes."""
        last = self._ledger.latest(name, "called", "rejected")
        if last is not None:
            outcome = "never delivered" if last[0] == "called" else "gave readings that failed"
            logger.warning("Calling sensor %r again: an earlier call %s.", name, outcome)
        self._ledger.append(name, "called", b"")

    def keep(self, name: str, accepted: Accepted) -> None:
        """Store readings that cost nothing, unless they are the sensor's latest already."""
        self._flush()
        content = _pack(name, accepted)
        if self._ledger.latest(name, "accepted") != ("accepted", content):
            self._ledger.append(name, "accepted", content)

    def keep_bought(self, name: str, accepted: Accepted) -> None:
        """Store readings that were paid for. If the write fails, they wait for the next."""
        self._unsaved = (name, "accepted", _pack(name, accepted))
        self._flush()

    def keep_rejected(self, name: str, data: Any) -> None:
        """Store what was paid for and failed the checks, as nearly as plain data can."""
        try:
            content = ENTRY.dumps({"sensor": name, "value": Rejected(data, exact=True)})
        except TypeError:
            content = _pack(name, Rejected(data, exact=False))
        self._unsaved = (name, "rejected", content)
        self._flush()

    def close(self) -> None:
        """Let go of the file. Each call makes another try at storing readings that wait."""
        self._ledger.close()
        if self._unsaved is not None:
            try:
                self._open()
                self._flush()
            except (OSError, ValueError) as error:
                logger.error("Sensor %r is not stored yet: %s", self._unsaved[0], error)
            finally:
                self._ledger.close()

    def _open(self) -> None:
        self._ledger = Ledger(self.path, write=True)
        try:
            self._ledger.claim()
            self._tie(self._labels)
        except BaseException:
            self._ledger.close()
            raise

    def _flush(self) -> None:
        if self._unsaved is not None:
            try:
                self._ledger.append(*self._unsaved)
            except (OSError, ValueError) as error:
                error.add_note(
                    f"The readings of sensor {self._unsaved[0]!r} wait in memory. Mend the fault, "
                    "then step again or call close() to store them."
                )
                raise
            self._unsaved = None

    def _tie(self, labels: Labels) -> None:
        content = _pack(None, (labels.y, labels.ids))
        entry = self._ledger.latest(None, "labels")
        if entry is None:
            self._ledger.append(None, "labels", content)
        elif entry[1] != content:  # Another pandas may spell equal ids otherwise.
            stored, given = (self._unpack(each)["value"] for each in (entry[1], content))
            if difference := _difference(*stored, *given):
                raise ValueError(
                    f"{self._ledger.owner} belongs to other labels: {difference}. Check y and "
                    "pos_label, or start a new journal; storage.read_journal(path) gives this "
                    "one's readings to pass to it."
                )

    def _unpack(self, content: bytes) -> Any:
        return ENTRY.loads(content, self._ledger.owner)


def read_journal(path: PathLike, *, salvage: bool = False) -> dict[str, list[Any]]:
    """Return everything that a journal holds for each sensor, oldest first.

    The journal may be in use. Accepted readings come as a DataFrame indexed by row id, and those
    that failed the checks in the form that their function returned.

    Parameters
    ----------
    salvage
        Return what is intact in a damaged journal, and log what is not. A sensor's last readings
        in the list may then be older than those that the run used.
    """
    found: dict[str, list[Any]] = {}
    ids = None
    with closing(Ledger(as_path("path", path), write=False)) as ledger:
        for entry in _sound_entries(ledger, salvage):
            name, value = entry["sensor"], entry["value"]
            if name is None:
                ids = value[1]
            else:
                data = value.data if isinstance(value, Rejected) else value.to_frame(ids)
                found.setdefault(name, []).append(data)
    return found


def _sound_entries(ledger: Ledger, salvage: bool) -> Iterator[Any]:
    started = False
    try:
        for time, content in ledger.entries(check=not salvage):
            started = True
            try:
                if content:
                    yield ENTRY.loads(content, f"{ledger.owner}, in its entry of {time},")
            except ValueError as error:
                if not salvage:
                    raise
                logger.warning("Skipped: %s", error)
    except ValueError as error:
        if not (salvage and started):
            raise
        logger.warning("The rest is unreadable: %s", error)


def _pack(name: str | None, value: Any) -> bytes:
    return ENTRY.dumps({"sensor": name, "value": value}, _stand_in)


def _stand_in(value: Any) -> Any:
    """Return the nearest plain data to a value of unlisted type."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence):
        return list(value)
    listed = hasattr(value, "__array__") and np.ndim(value) > 0
    return np.asanyarray(value).tolist() if listed else str(value)


def _difference(y: Any, ids: pd.Index, new_y: Any, new_ids: pd.Index) -> str | None:
    if len(y) != len(new_y):
        return f"it has {len(y):,} rows, and y has {len(new_y):,}"
    if not ids.equals(new_ids):
        return "its rows have other ids, or another order"
    changed = np.count_nonzero(y != new_y)
    return f"{changed:,} of its {len(y):,} labels differ" if changed else None
