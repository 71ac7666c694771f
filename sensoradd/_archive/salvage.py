"""Reads a damaged journal one row at a time, where SQLite gives up on the whole.

In a scratch copy with a sound first page, each row takes its turn alone on the table's root page.
The offsets are those of "Database File Format" in SQLite's documentation. Nothing here is trusted:
each entry has its own checksum, which the caller verifies.
"""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

from sensoradd._archive.codec import check_version
from sensoradd._archive.log import PAGE_BYTES, TABLES, VERSION
from sensoradd._archive.paths import JOURNAL_ID

_ONE_ROW = bytes([13, 0, 0, 0, 1, 0, 10, 0])
"""The header of a table's leaf page that holds one row, whose offset comes next."""
_PAGE_SIZES = {2**power: 2**power for power in range(9, 16)} | {1: 2**16}


def salvage_entries(path: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the time and content of each entry that can still be found, oldest first."""
    rows: set[tuple[int, int, str, bytes]] = set()  # A freed page may repeat a row.
    with path.open("rb") as file, TemporaryDirectory() as folder:
        header, scratch = file.read(100), Path(folder, "journal")
        if header[68:72] == JOURNAL_ID:
            check_version(f"The journal {path}", int.from_bytes(header[60:64]), VERSION)
        size = _PAGE_SIZES.get(int.from_bytes(header[16:18]), PAGE_BYTES)
        with closing(sqlite3.connect(scratch)) as db:
            db.executescript(f"PRAGMA page_size = {size}; {TABLES[0]}")
        first_page = bytearray(scratch.read_bytes()[:size])
        first_page[28:32] = bytes(4)  # The number of pages, which then follows from the file.
        with shutil.copyfile(path, scratch).open("r+b", buffering=0) as copy:
            file.seek(size)
            while page := file.read(size):
                cells = int.from_bytes(page[3:5]) if page[0] == _ONE_ROW[0] else 0
                for pointer in range(8, size, 2)[:cells]:
                    root = _ONE_ROW + page[pointer : pointer + 2] + page[10:]
                    copy.seek(0)
                    copy.write(first_page + root.ljust(size, b"\0"))
                    rows.update(_read_root(scratch))
    for (_, time), pieces in groupby(sorted(rows), lambda row: (row[0], row[2])):
        yield time, b"".join(row[3] for row in pieces)


def _read_root(path: Path) -> Iterator[tuple[int, int, str, bytes]]:
    """Yield the entry, rowid, time and content of the root page's row, if it has an archive."""
    query = (
        "SELECT entry, rowid, time FROM entries WHERE kind NOT IN ('spacer', 'called') AND "
        "length(content) AND typeof(entry) || typeof(time) || typeof(content) = 'integertextblob'"
    )
    with closing(sqlite3.connect(path)) as db, suppress(sqlite3.Error):
        for entry, rowid, time in db.execute(query).fetchall():
            content = b"lost"  # Not empty, so that the caller reports it as damaged.
            with suppress(sqlite3.Error, ValueError):
                [(content,)] = db.execute("SELECT content FROM entries WHERE rowid = ?", [rowid])
            yield entry, rowid, time, content
