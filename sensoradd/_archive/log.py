"""An append-only SQLite file with one writer, and a checksum chained through all its rows."""

import errno
import gc
import json
import sqlite3
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from hashlib import sha256
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from sensoradd._archive.files import JOURNAL_ID, open_journals
from sensoradd._archive.formats import check_bytes, check_version, damaged

VERSION = 3
PAGE_BYTES = 4096
SPACER = "spacer"
"""The kind of a row that fills a page, so that no page holds parts of two entries."""
RETURNED = "returned"
"""The kind that version 3 added. A file without it stays at version 2, for older releases."""

_APPLICATION_ID = int.from_bytes(JOURNAL_ID)
_TABLES = [
    "CREATE TABLE entries (entry INTEGER, time TEXT, sensor TEXT, kind TEXT, content BLOB)",
    "CREATE TABLE seal (digest BLOB)",
]
_ROW_BYTES = 2**24
"""An entry is cut into rows of this many bytes, because SQLite refuses a row of 1 GB."""
_SPACER_BYTES = 4000
"""With the row's other columns, this just fits on a page."""
_BUSY_TIMEOUT_MS = 30_000
"""How long a writer waits for readers to finish, and the other way round."""
_DISK_FAULTS = {
    sqlite3.SQLITE_FULL: errno.ENOSPC,
    sqlite3.SQLITE_IOERR: errno.EIO,
    sqlite3.SQLITE_CANTOPEN: errno.EACCES,
    sqlite3.SQLITE_READONLY: errno.EROFS,
    sqlite3.SQLITE_PERM: errno.EACCES,
}


class AppendLog:
    """The append-only log in which a journal keeps its entries.

    Between its writes, the writer stays in an empty write transaction. That shuts out other
    writers but not readers, and the system ends it when the process dies.
    """

    def __init__(self, path: Path, write: bool) -> None:
        self.path, self.owner = path, f"The journal {path}"
        (path.parent if write else path).stat()  # SQLite would not say what is missing.
        with self._translate_errors():
            self._db = sqlite3.connect(
                path,  # Not as a URI, in which SQLite refuses the host of a Windows share.
                timeout=0 if write else _BUSY_TIMEOUT_MS / 1000,
                isolation_level=None,
                check_same_thread=False,
            )
        self.close = weakref.finalize(self, _disconnect, self._db)
        open_journals[self._db] = path.stat()
        self._db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 2 * _ROW_BYTES)

    def claim(self) -> None:
        """Become the one writer. An empty file is made a log; any other must be a sound one."""
        with self._translate_errors():
            self._db.execute("PRAGMA synchronous = EXTRA")
            self._db.execute("PRAGMA fullfsync = ON")
            self._db.execute(f"PRAGMA page_size = {PAGE_BYTES}")
            try:
                self._lock()
            except sqlite3.OperationalError:
                gc.collect()  # The holder may be a controller that was dropped unclosed.
                self._lock()
            self._db.execute(f"PRAGMA busy_timeout = {_BUSY_TIMEOUT_MS}")
            if not self.path.stat().st_size:
                self._db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                self._upgrade(2)
                for table in _TABLES:
                    self._db.execute(table)
                self._db.execute("INSERT INTO seal VALUES (x'')")
                self._db.commit()
                self._lock()
            self._verify()

    def append(self, sensor: str | None, kind: str, *contents: bytes) -> None:
        """Add an entry for each of `contents`. On return they are on the disk."""
        with self._translate_errors():
            self._lock()
            try:
                for content in contents:
                    if kind == RETURNED:
                        self._upgrade(3)
                    if content:
                        self._upgrade(2)
                        self._insert(None, SPACER, bytes(_SPACER_BYTES))
                    self._insert(sensor, kind, content)
                self._db.commit()
            finally:
                self._lock()

    def latest(self, sensor: str | None, *kinds: str) -> tuple[str, bytes] | None:
        """Return the kind and content of a sensor's last entry of these kinds."""
        with self._translate_errors():
            query = "SELECT entry, kind FROM entries WHERE sensor = ? ORDER BY rowid"
            found = [r for r in self._db.execute(query, [json.dumps(sensor)]) if r[1] in kinds]
            return (found[-1][1], self._content(found[-1][0])) if found else None

    def sensors(self, *kinds: str) -> list[str]:
        """Return the sensors that have an entry of these kinds, oldest first."""
        with self._translate_errors():
            rows = self._db.execute("SELECT sensor, kind FROM entries ORDER BY rowid")
            return [json.loads(sensor) for sensor, kind in rows if kind in kinds]

    def largest(self) -> int:
        """Return the bytes of the largest entry."""
        with self._translate_errors():
            query = "SELECT sum(length(content)) AS size FROM entries GROUP BY entry"
            return int(self._scalar(f"SELECT max(size) FROM ({query})"))

    def contents(self, kind: str) -> Iterator[bytes]:
        """Yield the content of each entry of one kind, oldest first."""
        with self._translate_errors():
            query = "SELECT DISTINCT entry FROM entries WHERE kind = ? ORDER BY entry"
            for (entry,) in self._db.execute(query, [kind]).fetchall():
                yield self._content(entry)

    def entries(self) -> Iterator[tuple[str, bytes]]:
        """Check the file, then yield each entry's time and content."""
        with self._translate_errors():
            self._db.execute("PRAGMA query_only = ON")
            self._db.execute("BEGIN")
            self._verify()
            query = "SELECT entry, time, content FROM entries WHERE kind != ? ORDER BY rowid"
            for (_, time), pieces in groupby(self._db.execute(query, [SPACER]), itemgetter(0, 1)):
                yield time, self._join(pieces)

    def _insert(self, sensor: str | None, kind: str, content: bytes) -> None:
        time = datetime.now(UTC).isoformat(timespec="seconds")
        entry = self._scalar("SELECT coalesce(max(entry), 0) + 1 FROM entries")
        seal = self._scalar("SELECT digest FROM seal")
        for start in range(0, len(content) or 1, _ROW_BYTES):
            row = (entry, time, json.dumps(sensor), kind, content[start : start + _ROW_BYTES])
            self._db.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", row)
            seal = _chain_digest(seal, row)
        self._db.execute("UPDATE seal SET digest = ?", [seal])

    def _content(self, entry: int) -> bytes:
        query = "SELECT content FROM entries WHERE entry = ? ORDER BY rowid"
        return self._join(self._db.execute(query, [entry]))

    def _join(self, rows: Iterator[Any]) -> bytes:
        pieces, size = [], 0
        for *_, piece in rows:
            pieces.append(piece or b"")
            size += len(pieces[-1])
            check_bytes(f"An entry of {self.path}", size)
        return b"".join(pieces)

    def _upgrade(self, version: int) -> None:
        if self._scalar("PRAGMA user_version") < version:
            self._db.execute(f"PRAGMA user_version = {version}")

    def _lock(self) -> None:
        # Afresh each time: POSIX drops a lock whenever its process closes the file, as in a backup.
        self._db.rollback()
        self._db.execute("BEGIN IMMEDIATE")

    def _scalar(self, query: str) -> Any:
        return self._db.execute(query).fetchone()[0]

    def _verify(self) -> None:
        """Raise unless the file is a journal of a known version, and its checksum matches."""
        if self._scalar("PRAGMA application_id") != _APPLICATION_ID:
            raise self._foreign()
        check_version(self.owner, self._scalar("PRAGMA user_version"), VERSION)
        # Statistics, indexes and views change no entry, but a trigger could.
        query = (
            "SELECT sql FROM sqlite_master WHERE name IN ('entries', 'seal') OR type = 'trigger'"
        )
        if sorted(str(sql) for (sql,) in self._db.execute(query)) != _TABLES:
            raise self._damaged("its tables were changed")
        if self._scalar("PRAGMA quick_check(1)") != "ok":
            raise self._damaged("its pages do not fit together")
        seal = b""
        for row in self._db.execute("SELECT * FROM entries ORDER BY rowid"):
            if list(map(type, row)) != [int, str, str, str, bytes]:
                raise self._damaged("an entry is malformed")
            seal = _chain_digest(seal, row)
        if self._db.execute("SELECT digest FROM seal").fetchall() != [(seal,)]:
            raise self._damaged("its checksum does not match")

    def _foreign(self) -> ValueError:
        return ValueError(
            f"{self.path} is not a sensoradd journal, or its start is damaged. It was left as it "
            "is. Check the path, or name a new file. If it was a journal, try "
            "storage.read_journal(path, salvage=True)."
        )

    def _damaged(self, sign: str) -> ValueError:
        advice = "Restore it from a copy, or try storage.read_journal(path, salvage=True)."
        return damaged(self.owner, sign, advice)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Turn SQLite's errors into a ValueError or OSError that says what to do."""
        try:
            yield
        except sqlite3.ProgrammingError as error:
            raise ValueError(f"{self.owner} is closed. Make a new Controller to resume.") from error
        except (sqlite3.Error, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                raise ValueError(
                    f"{self.owner} is in use by another controller or program. Wait for it to end "
                    "or, in a notebook, call close() on the earlier controller."
                ) from error
            if code in _DISK_FAULTS:
                raise OSError(
                    _DISK_FAULTS[code],
                    f"{self.owner} cannot be used: {error}. Check that the disk is not full, and "
                    "that the file and its folder are in place and writable. What it held is safe.",
                ) from error
            foreign = code == sqlite3.SQLITE_NOTADB
            raise self._foreign() if foreign else self._damaged(f"{error!s:.100}") from error


def _disconnect(db: sqlite3.Connection) -> None:
    db.close()
    open_journals.pop(db, None)


def _chain_digest(seal: bytes, row: tuple[Any, ...]) -> bytes:
    return sha256(seal + json.dumps(row[:-1]).encode() + row[-1]).digest()
