"""Paths, and the one function that writes every output."""

import errno
import mmap
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import TypeAlias
from uuid import uuid4

from sensoradd._utils import brief

PathLike: TypeAlias = str | os.PathLike[str]

JOURNAL_ID = b"SADJ"
"""A journal's application id, which SQLite keeps at byte 68 of the file."""
ENTRY_START = re.compile(rb'sensoradd journal-entry \d{1,9}\n\{"dict":\[\["sensor",')
"""The first bytes of each of a journal's entries, which show even if its first page is lost."""

open_journals: dict[object, os.stat_result] = {}
"""The journals that this process has open, by connection.

Only SQLite may open these files, because POSIX drops a process's lock when it closes the file.
"""

_BLOCK_BYTES = 2**20
_SIDE_FILE = re.compile(r"-(journal|wal|shm)$", re.IGNORECASE)
_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+")


def as_path(what: str, path: PathLike) -> Path:
    """Return the absolute path of a regular file, which need not exist."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{what} must be a file's path, got {brief(path)}.")
    resolved = Path(path).expanduser().resolve()
    if resolved.exists() and not resolved.is_file():
        raise ValueError(f"{what} must be a file's path, but {resolved} is a folder or a device.")
    return resolved


def same_file(a: Path, b: Path) -> bool:
    """Tell whether two paths lead to one file, which need not exist."""
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()


def is_open_journal(path: Path) -> bool:
    """Tell, without opening the file, whether it is a journal that this process has open."""
    found = path.stat()
    return any(os.path.samestat(found, each) for each in list(open_journals.values()))


def is_journal(path: Path) -> bool:
    """Tell whether there is a journal at `path`, sound or not."""
    with suppress(OSError, ValueError):  # An empty file cannot be mapped.
        if not path.is_file():
            return False
        if is_open_journal(path):
            return True
        with path.open("rb") as file:
            if file.read(72)[68:] == JOURNAL_ID:
                return True
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                return ENTRY_START.search(content) is not None
    return False


def check_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Raise ValueError if writing to `path` would harm a journal or one of `inputs`."""
    target = Path(path).expanduser()
    for other in inputs:
        if other is not None and same_file(target, Path(other).expanduser()):
            raise ValueError(f"{path} would overwrite {other}, which is an input. Save elsewhere.")
    if is_journal(target):
        raise ValueError(f"{path} is a journal, whose readings would be lost. Save elsewhere.")
    journal, is_side_file = _SIDE_FILE.subn("", str(target.resolve()))
    if is_side_file and is_journal(Path(journal)):
        raise ValueError(f"{path} is the side file of the journal {journal}. Save elsewhere.")


@contextmanager
def reserved_room(path: Path, size: int) -> Iterator[None]:
    """Hold the disk space for `path` to grow by `size` bytes, in a file that no crash can leave."""
    with ExitStack() as stack:
        try:
            ballast = stack.enter_context(TemporaryFile(dir=path.parent, buffering=0))
            ballast.seek(path.stat().st_size)  # So that a limit on a file's size shows too.
            block = os.urandom(min(size, _BLOCK_BYTES))  # A file system may compress zeros away.
            while size:
                size -= ballast.write(block[:size])
        except OSError as error:
            raise OSError(
                error.errno,
                f"No room for new readings could be reserved in {path}: {error.strerror}. Nothing "
                "was bought. Check that the disk is not full, and that the file and its folder "
                "are in place and writable.",
            ) from error
        yield


def may_write(path: Path) -> bool:
    """Tell whether permissions allow `write_output`, which needs a file's folder too."""
    if path.exists() and not os.access(path, os.W_OK):
        return False
    return _is_stream(path) or os.access(path.resolve().parent, os.W_OK)


def write_output(path: PathLike, content: bytes, inputs: Iterable[PathLike | None] = ()) -> None:
    """Replace a file whole or leave it alone, and never write over a journal or one of `inputs`.

    A pipe or a device is written through. An OSError names `path`.
    """
    check_output(path, inputs)
    target = Path(path).expanduser()
    try:
        if _is_stream(target):
            with target.open("ab") as stream:
                stream.write(content)
        else:
            _replace(target.resolve(), content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def _is_stream(path: Path) -> bool:
    return bool(_DESCRIPTOR.fullmatch(str(path))) or (path.exists() and not path.is_file())


def _replace(path: Path, content: bytes) -> None:
    """Write a draft beside `path`, and swap it in."""
    if path.exists() and not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    draft = path.with_name(f".{uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        message = f"Nothing was saved: {error.strerror}"
        if error.errno in (errno.EACCES, errno.EPERM, errno.EBUSY, errno.EROFS):
            message += ". Save in a folder where files can be made and replaced"
        raise OSError(error.errno, message) from error
    finally:
        with suppress(OSError):
            draft.unlink()
    with suppress(OSError):  # Not every system can flush a folder.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
