"""Read a damaged journal's entries straight from its pages, where SQLite itself gives up.

The layout is that of "Database File Format" in SQLite's documentation. Nothing here is trusted:
each entry has its own checksum, which the caller verifies.
"""

import mmap
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from sensoradd._archive.container import check_version
from sensoradd._archive.log import PAGE_BYTES, VERSION
from sensoradd._archive.paths import JOURNAL_ID

_TABLE_LEAF = 13
"""The first byte of a page that holds a table's rows."""
_PAGE_SIZES = [2**power for power in range(9, 17)]


class _Row(NamedTuple):
    """A row of the table `entries`, and where its content lies."""

    entry: int
    rowid: int
    time: str
    head: bytes
    size: int
    overflow_page: int


def salvage_entries(path: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the time and content of each entry that can still be found, oldest first."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as pages:
        if pages[68:72] == JOURNAL_ID:
            check_version(f"The journal {path}", int.from_bytes(pages[60:64]), VERSION)
        declared = int.from_bytes(pages[16:18])
        page_size = declared if declared in _PAGE_SIZES else 2**16 if declared == 1 else PAGE_BYTES
        rows = sorted(set(_find_rows(pages, page_size)))  # A freed page may repeat a row.
        for (_, time), pieces in groupby(rows, lambda row: (row.entry, row.time)):
            yield time, b"".join(_read_content(pages, page_size, row) for row in pieces)


def _find_rows(pages: mmap.mmap, page_size: int) -> Iterator[_Row]:
    for start in range(page_size, len(pages), page_size):
        if pages[start] == _TABLE_LEAF:
            page = pages[start : start + page_size]
            for pointer in range(8, page_size, 2)[: int.from_bytes(page[3:5])]:
                with suppress(IndexError, ValueError):
                    yield _parse_row(page, int.from_bytes(page[pointer : pointer + 2]), page_size)


def _parse_row(page: bytes, offset: int, page_size: int) -> _Row:
    """Parse one cell of a leaf page, and raise unless it is a row with readings or labels."""
    (size, rowid), start = _read_varints(page, offset, 2)
    most, least = page_size - 35, (page_size - 12) * 32 // 255 - 23
    local = size if size <= most else least + (size - least) % (page_size - 4)
    end = start + (local if local <= most else least)
    (_, number, *types), offset = _read_varints(page, start, 6)
    fields = []
    for width in [[0, 1, 2, 3, 4, 6, 8, 8, 0, 0][number], *((t - 12) // 2 for t in types[:3])]:
        fields.append(page[offset : offset + width])
        offset += width
    entry = 1 if number == 9 else int.from_bytes(fields[0])  # The type 9 is the constant 1.
    if min(types) < 12 or fields[3] == b"spacer":
        raise ValueError("not an entry")
    overflow_page = int.from_bytes(page[end : end + 4]) if size > most else 0
    content_size = (types[3] - 12) // 2
    return _Row(entry, rowid, fields[1].decode(), page[offset:end], content_size, overflow_page)


def _read_varints(page: bytes, offset: int, count: int) -> tuple[list[int], int]:
    """Return `count` integers of seven bits a byte, and the offset after them."""
    numbers = []
    for _ in range(count):
        number, more = 0, True
        while more:
            number, more = number << 7 | page[offset] & 0x7F, page[offset] > 0x7F
            offset += 1
        numbers.append(number)
    return numbers, offset


def _read_content(pages: mmap.mmap, page_size: int, row: _Row) -> bytes:
    """Follow a row's chain of overflow pages, each of which starts with the next one's number."""
    content, number, seen = bytearray(row.head), row.overflow_page, {0}
    while number not in seen and len(content) < row.size:
        seen.add(number)
        page = pages[(number - 1) * page_size : number * page_size]
        content += page[4:]
        number = int.from_bytes(page[:4])
    return bytes(content[: row.size])
