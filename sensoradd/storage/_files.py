"""Paths, and replacing a file all at once."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from reprlib import repr as brief
from typing import TypeAlias
from uuid import uuid4

PathLike: TypeAlias = str | os.PathLike[str]

JOURNAL_ID = b"SADJ"
"""A journal's application id, which SQLite keeps at byte 68 of the file."""


def as_path(what: str, path: PathLike) -> Path:
    """Return the absolute path of a regular file, which need not exist."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{what} must be a file's path, got {brief(path)}.")
    resolved = Path(path).expanduser().resolve()
    if resolved.exists() and not resolved.is_file():
        raise ValueError(f"{what} must be a file's path, but {resolved} is a folder or a device.")
    return resolved


def is_journal(path: Path) -> bool:
    """Tell whether there is a journal at `path`, sound or not."""
    with suppress(OSError), path.open("rb") as file:
        return file.read(72)[68:] == JOURNAL_ID
    return False


def replace_file(path: Path, content: bytes) -> None:
    """Write `content` so that, whatever happens, `path` holds either all of it or what it held."""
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
        raise OSError(error.errno, f"Nothing was saved: {error.strerror}", str(path)) from error
    finally:
        with suppress(OSError):
            draft.unlink()
    with suppress(OSError):  # Not every system can flush a folder.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
