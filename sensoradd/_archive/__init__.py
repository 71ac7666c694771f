"""Bytes on disk: versioned archives, the append-only log, and atomic writes. It knows no model."""

from sensoradd._archive.codec import Format, Part, UnstorableError, damaged
from sensoradd._archive.log import AppendLog
from sensoradd._archive.paths import (
    PathLike,
    as_path,
    check_output,
    is_journal,
    may_write,
    reserved_room,
    same_file,
    write_output,
)
from sensoradd._archive.salvage import salvage_entries
