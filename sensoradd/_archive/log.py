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
from pathlib import Path
from typing import Any

from sensoradd._archive.codec import check_bytes, check_version, damaged
from sensoradd._archive.paths import JOURNAL_ID, open_journals

VERSION = 3
PAGE_BYTES = 4096
_APPLICATION_ID = int.from_bytes(JOURNAL_ID)
TABLES = [
    "CREATE TABLE entries (entry INTEGER, time TEXT, sensor TEXT, kind TEXT, content BLOB)",
    "CREATE TABLE seal (digest BLOB)",
]
_LAST_ENTRY = "SELECT entry FROM entries ORDER BY rowid DESC LIMIT 1"
_CONTENT = "SELECT content FROM entries WHERE rowid = ?"
_ROW_BYTES = 2**24
"""An entry is cut into rows of this many bytes, because SQLite refuses a row of 1 GB."""
_SPACER_BYTES = 4000
"""A row of this size fills a page, so that no page holds parts of two entries."""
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
    writers but not readers, and the system ends it when the process dies. A reader sees the file
    as it was on opening. A writer makes an empty file a log; any other must be a sound one.
    `seen` is the last row that `unseen` has passed.
    """

    def __init__(self, path: Path, write: bool, seen: int = 0) -> None:
        self.path, self.owner, self.seen = path, f"The journal {path}", seen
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
        try:
            with self._translate_errors():
                if write:
                    self._claim()
                else:
                    self._db.executescript("PRAGMA query_only = ON; BEGIN")
                self._verify()
        except BaseException:
            self.close()
            raise

    def append(self, sensor: str | None, kind: str, content: bytes) -> None:
        """Add an entry. On return it is on the disk."""
        with self._translate_errors():
            self._lock()
            try:
                self._db.execute(f"PRAGMA user_version = {VERSION}")
                self._insert(None, "spacer", bytes(_SPACER_BYTES))
                self._insert(sensor, kind, content)
                self._db.commit()
            finally:
                self._lock()

    def unseen(self) -> Iterator[tuple[str, Any, bytes]]:
        """Yield the time, sensor and content of each entry that has not been dealt with yet."""
        query = (
            "SELECT entry, time, sensor, rowid, length(content) FROM entries "
            "WHERE rowid > ? AND kind != 'spacer' ORDER BY rowid"
        )
        with self._translate_errors():
            found = self._db.execute(query, [self.seen]).fetchall()
        for (_, time, name), pieces in groupby(found, lambda row: row[:3]):
            *_, rows, sizes = zip(*pieces, strict=True)
            check_bytes(f"An entry of {self.path}", sum(sizes))
            with self._translate_errors():
                content = b"".join(self._scalar(_CONTENT, row) for row in rows)
            yield time, json.loads(name), content
            self.seen = rows[-1]

    def _claim(self) -> None:
        """Become the one writer."""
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
            for statement in *TABLES, "INSERT INTO seal VALUES (x'')":
                self._db.execute(statement)
            self._db.commit()
            self._lock()

    def _insert(self, sensor: str | None, kind: str, content: bytes) -> None:
        time = datetime.now(UTC).isoformat(timespec="seconds")
        entry = self._scalar(f"SELECT coalesce(({_LAST_ENTRY}), 0) + 1")
        seal = self._scalar("SELECT digest FROM seal")
        for start in range(0, len(content), _ROW_BYTES):
            row = (entry, time, json.dumps(sensor), kind, content[start : start + _ROW_BYTES])
            self._db.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", row)
            seal = _chain_digest(seal, row)
        self._db.execute("UPDATE seal SET digest = ?", [seal])

    def _lock(self) -> None:
        # Afresh each time: POSIX drops a lock whenever its process closes the file, as in a backup.
        self._db.rollback()
        self._db.execute("BEGIN IMMEDIATE")

    def _scalar(self, query: str, *parameters: Any) -> Any:
        return self._db.execute(query, parameters).fetchone()[0]

    def _verify(self) -> None:
        """Raise unless the file is a journal of a known version, and its checksum matches."""
        if self._scalar("PRAGMA application_id") != _APPLICATION_ID:
            raise self._foreign()
        check_version(self.owner, self._scalar("PRAGMA user_version"), VERSION)
        # Statistics, indexes and views change no entry, but a trigger could.
        query = (
            "SELECT sql FROM sqlite_master WHERE name IN ('entries', 'seal') OR type = 'trigger'"
        )
        if sorted(str(sql) for (sql,) in self._db.execute(query)) != TABLES:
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
            raise ValueError(f"{self.owner} is closed. Go on with Controller.resume.") from error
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
