"""The journal: a study's labels, readings and steps, so that nothing is bought twice."""

import logging
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._archive import (
    AppendLog,
    PathLike,
    as_path,
    is_journal,
    reserved_room,
    salvage_entries,
)
from sensoradd._data import LabelledRows, Readings, follow, join, without_ids
from sensoradd._utils import Ints
from sensoradd.sensor import Sensor
from sensoradd.storage._entries import (
    ENTRY,
    KINDS,
    Accepted,
    Call,
    Extension,
    Lot,
    Rejected,
    Stock,
    Tasting,
    pack,
    stacked,
    storable,
    terms_of,
)

logger = logging.getLogger(__name__)

_ROW_BYTES = 200
"""The room that is reserved for each row: twenty columns and a long id."""
_SPARE_BYTES = 2**16
"""The room for an entry's spacer, and for SQLite's side file."""


class Journal:
    """The sum of a study's entries. Each is stored before it is entered, unless `path` is None.

    Attributes
    ----------
    labels
        Each set of labelled rows that a controller began with, and its extensions, by first row.
    stocks
        What each sensor has delivered.
    steps
        The names of the sensors acquired, in order.
    tastings
        What each call of `suggest` did.
    offer, notes
        The prices of each sensor on offer, and what else the controller must know to resume.
    deferred
        Entries that are stored only once another follows, so that a rerun leaves the file alone.
    unsaved
        What was paid for and has yet to be stored, each with its sensor's name.
    """

    def __init__(self, path: PathLike | None) -> None:
        self.path = None if path is None else as_path("journal", path)
        self.labels: list[dict[int, LabelledRows]] = []
        self.stocks: defaultdict[str, Stock] = defaultdict(Stock)
        self.steps: list[str] = []
        self.tastings: list[Tasting] = []
        self.offer: dict[str, dict[str, Any]] = {}
        self.notes: dict[str, Any] = {}
        self.deferred: deque[Any] = deque()
        self.unsaved: deque[tuple[str, Lot | Rejected | None]] = deque()
        self._keys: dict[str | None, pd.Index] = {}
        self._room, self._largest, self._latest = ExitStack(), 0, b""
        if self.path is not None:
            self._log = AppendLog(self.path, write=True)
            with self.closing_on_error():
                self._catch_up()

    def record(self, value: Any, name: str | None = None) -> None:
        """Store an entry that cost nothing. If that fails, nothing has changed."""
        self.flush()
        while self.deferred:
            self._append(None, self.deferred[0])
            self.deferred.popleft()
        self._append(name, value)

    def keep(self, name: str, entry: Lot | Rejected) -> None:
        """Keep what was paid for: in memory at once, and then in the file."""
        inexact = isinstance(entry, Rejected) and not entry.exact
        self.unsaved.extend([(name, None), (name, entry)] if inexact else [(name, entry)])
        self.flush()

    def flush(self) -> None:
        """Store what was paid for."""
        while self.unsaved:
            name, entry = self.unsaved[0]
            try:
                self._append(name, entry)
            except (OSError, ValueError) as error:
                error.add_note(
                    f"The readings of sensor {name!r} wait in memory. Mend the fault, then step "
                    "again or call close() to store them."
                )
                with suppress(OSError, ValueError):  # There may be room to say that they came.
                    self._append(name, None)
                raise
            self.unsaved.popleft()

    def close(self) -> None:
        """Let go of the file. Each call makes another try at storing readings that wait."""
        if self.path is None:
            return
        self._log.close()
        if self.unsaved:
            try:
                self._log = AppendLog(self.path, write=True, seen=self._log.seen)
                self.flush()
            except (OSError, ValueError) as error:
                logger.error("Sensor %r is not stored yet: %s", self.unsaved[0][0], error)
            finally:
                self._log.close()

    @contextmanager
    def closing_on_error(self) -> Iterator[None]:
        """Let go of the file if the block fails, since no controller will then hold it."""
        try:
            yield
        except BaseException:
            self.close()
            raise

    @contextmanager
    def room_for(self, rows: int, whole: bool) -> Iterator[None]:
        """Reserve room for so many rows of a sensor, which may be all of a `whole` wide one."""
        size = max(_ROW_BYTES * rows, self._largest * whole) + _SPARE_BYTES
        with self._room:
            if self.path is not None:
                self._room.enter_context(reserved_room(self.path, size))
            yield

    def enter(self, sensor: Any, value: Any, labels: str | None = None) -> None:
        """Take in an entry. In versions 1 and 2, it refers to a set of `labels` by a key."""
        stock = Stock() if sensor is None else self.stocks[sensor]
        match value:
            case LabelledRows():
                self.labels.append({0: value})
            case Extension(start, rows, lots):
                if len(rows.y) and self.labels:
                    self.labels[-1][start] = rows  # It replaces one that was interrupted.
                for name, lot in lots.items():
                    self.stocks[name].add(lot)
            case Call():
                stock.waiting = value
            case Lot():
                stock.add(value)
                if not value.whole or (stock.waiting or Call(0)).ids is None:
                    stock.delivered()
            case Rejected(_, exact, ids):
                stock.versions.append(value)
                if exact:
                    stock.rejected = replace(
                        value, ids=self._keys.get(labels) if ids is None else ids
                    )
                    stock.delivered()
            case None:  # A function has returned something of which no exact copy is stored.
                stock.rejected = Rejected(None, exact=False)
                stock.delivered()
            case Tasting():
                self.tastings.append(value)
            case dict():
                self._note(**value)
            case (y, ids):
                self._keys[labels] = ids
                self.labels.append({0: _released_labels(y, ids)})
            case Accepted(readings, ids, places):
                if (labelled := self._keys.get(labels, ids)) is None:
                    logger.warning("Sensor %r has lost its row ids: its rows are as in y.", sensor)
                    labelled = without_ids(readings.to_frame()).index
                self.enter(sensor, self.whole_lot(sensor, readings, ids, places, labelled))
                if sensor not in self.steps:
                    self._note({sensor: terms_of(Sensor(sensor, None))}, step=sensor)

    def whole_lot(
        self, name: str, readings: Readings, ids: Any, places: Ints | None, labelled: pd.Index
    ) -> Lot:
        """Return readings that have `places` by their `ids`, or are in the `labelled` rows' order.

        Where the labels have no ids, the first sensor to have these ones has fixed their order.
        """
        if places is not None or ids is None:
            return Lot(readings, storable(labelled if places is None else ids), whole=True)
        owner = f"Sensor {name!r}"
        others = (s.lots[0].own for other, s in self.stocks.items() if s.lots and other != name)
        own = follow(owner, ids, (o for o in others if o is not None and len(o) == len(ids)))
        return Lot(readings.align(join(owner, ids, own)), storable(labelled), own, whole=True)

    def _note(self, offer: Any = (), step: str | None = None, **notes: Any) -> None:
        self.offer.update(offer)
        self.notes |= notes
        if step is not None:
            self.steps = [*(name for name in self.steps if name != step), step]
            self.notes |= {"ended": None, "refused": None}

    def _append(self, name: str | None, value: Any) -> None:
        """Store an entry, and enter it. A delivery is stored once, even after an interrupt."""
        if self.path is None:
            self.enter(name, value)
            return
        content = pack(name, value)
        if not isinstance(value, Call):
            self._room.close()
        self._catch_up()
        if not (isinstance(value, Lot | Rejected) and content == self._latest):
            self._log.append(name, KINDS[type(value)], content)
            self._catch_up()

    def _catch_up(self) -> None:
        """Enter the latest entries, which may be those of a writer that slipped past the lock."""
        for _, name, content in self._log.unseen():
            self._largest, self._latest = max(self._largest, len(content)), content
            if content:
                self.enter(**ENTRY.loads(content, self._log.owner))
            else:  # A call in versions 1 and 2, which stored no price.
                self.enter(name, Call(0.0))


def read_journal(path: PathLike, *, salvage: bool = False) -> dict[str, list[Any]]:
    """Return a list of all the readings that a journal holds for each sensor, oldest first.

    Accepted readings come as a DataFrame indexed by row id, which includes the rows that were added
    to it later. Readings that failed the checks come in the form that their function returned.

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
            entries = ((time, content) for time, _, content in log.unseen() if content)
            return _versions(path, entries, skip_damaged=False)
    except ValueError as error:
        if not (salvage and is_journal(path)):
            raise
        logger.warning("Salvaging, because: %s", error)
    return _versions(path, salvage_entries(path), skip_damaged=True)


def _versions(
    path: Path, entries: Iterable[tuple[str, bytes]], skip_damaged: bool
) -> dict[str, list[Any]]:
    """Decode the entries, each a time and a content, and list their readings by sensor."""
    journal = Journal(None)
    for time, content in entries:
        try:
            journal.enter(**ENTRY.loads(content, f"The journal {path}, in its entry of {time},"))
        except ValueError as error:
            if not skip_damaged:
                raise
            logger.warning("Skipped: %s", error)
    return {
        name: [v.data if isinstance(v, Rejected) else stacked(v).to_frame() for v in stock.versions]
        for name, stock in journal.stocks.items()
        if stock.versions
    }


def _released_labels(y: Any, ids: pd.Index) -> LabelledRows:
    """Return the labels of versions 1 and 2, which hold booleans, class names or floats."""
    if y.dtype == bool:
        return LabelledRows(y, ids)
    classes = tuple(np.unique(y).tolist()) if y.dtype.kind == "U" else ()
    return LabelledRows(y, ids, task="multiclass" if classes else "regression", classes=classes)
