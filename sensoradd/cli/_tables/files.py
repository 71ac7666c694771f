"""Opens a file in the format that its name gives."""

import codecs
import gzip
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import IO, Any

from sensoradd._data import SHARES_OF_LIMIT, Notation
from sensoradd._utils import check_choice
from sensoradd.cli._tables.cells import parse
from sensoradd.cli._tables.delimited import Body
from sensoradd.cli._tables.formats import arff_as_csv, read_parquet, sheet_as_csv
from sensoradd.cli._tables.header import HEAD_ROWS, find_head, find_layout, numbered_layout
from sensoradd.cli._tables.table import DOTS, Table, TableError, check_size, fold

PARQUET = {".parquet", ".pq"}
_UNREAD = {".xls", ".xlsb", ".ods", ".numbers", ".zip", ".bz2", ".xz", ".zst", ".json", ".jsonl"}
_UNREAD |= {".toml", ".yaml", ".yml", ".feather"}
_ENCODING_ADVICE = "Pass its encoding, such as --encoding cp1252 or --encoding utf-16."


@dataclass(frozen=True)
class Reader:
    """What a user may say about how a file is written."""

    encoding: str = "utf-8"
    decimal: str | None = None
    sheet: str | None = None
    has_header: bool = True
    missing: Sequence[str] | None = None
    below_limit: str | None = None
    dots: str = "first"

    def __post_init__(self) -> None:
        check_choice("--dots", self.dots, DOTS)
        if self.below_limit is not None:
            check_choice("--below-limit", self.below_limit, SHARES_OF_LIMIT)
        if self.decimal is not None:
            check_choice("--decimal", self.decimal, [".", ","])
        try:
            "".encode(self.encoding)
        except LookupError:
            raise TableError(
                f"--encoding {self.encoding!r} is not known. Try utf-8, cp1252 or utf-16."
            ) from None

    @property
    def notation(self) -> Notation:
        """The codes that the user has explained. `-200` is a number, so it covers `-200,0` too."""
        codes = ((word, parse(word, self.decimal)) for word in map(fold, self.missing or ()))
        return Notation(tuple(word if n is None else n for word, n in codes), self.below_limit)

    def read(
        self,
        path: Path,
        wanted: Collection[str],
        *,
        short_rows: bool = False,
        empty: bool = False,
        text: Collection[str] = (),
    ) -> Table:
        """Return the table whose header has one of the `wanted` names, or else the likeliest.

        If `short_rows`, a line may omit its last cells. If `empty`, there may be no rows. Naming
        the columns whose `text` is needed saves a further pass for each that looks like numbers.
        """
        check_size(path.name, bytes=path.stat().st_size)
        if not path.is_file():
            raise TableError(f"{path} is a folder or a pipe. Pass a file.")
        try:
            table = self._read(path, wanted, short_rows, text)
        except (TableError, ImportError, MemoryError, PermissionError):
            raise
        except UnicodeError as error:
            message = f"{path.name} is not {self.encoding} text. {_ENCODING_ADVICE}"
            raise TableError(message) from error
        except Exception as error:  # Each parser has its own many ways to fail on a damaged file.
            raise TableError(
                f"{path.name} is damaged, or is not the {path.suffix} file that its name says "
                f"({error or type(error).__name__}). Save it again, or correct its name."
            ) from error
        if not len(table) and not empty:
            raise TableError(f"{table.source} has a header but no rows below it.")
        table = replace(table, decimal=table.decimal or self.decimal, dots=self.dots)
        return table.noting("Numbers have decimal commas.") if table.decimal == "," else table

    def read_list(self, path: Path, wanted: Collection[str]) -> Table:
        """Read a list of sensors or events, to which `--sheet` and `--no-header` do not apply."""
        return replace(self, sheet=None, has_header=True).read(path, wanted, short_rows=True)

    def _read(
        self, path: Path, wanted: Collection[str], short_rows: bool, text: Collection[str]
    ) -> Table:
        suffix, delimited = path.suffix.lower(), partial(self._delimited, path.name, wanted, text)
        if suffix in {".xlsx", ".xlsm"}:
            content, notes = sheet_as_csv(path, wanted, self.sheet)
            table = delimited(partial(StringIO, content), True, ",")
            return replace(table, notes=(*notes, *table.notes), separator=None)
        if self.sheet is not None:
            raise TableError(f"--sheet is for Excel workbooks, and {path.name} is not one.")
        if suffix in _UNREAD:
            raise TableError(
                f"{path.name}: {suffix} files are not read. Save the table as .csv, .tsv, .csv.gz, "
                ".xlsx or .parquet."
            )
        arff = path.name.lower().removesuffix(".gz").endswith(".arff")
        if (arff or suffix in PARQUET) and not self.has_header:
            raise TableError(f"{path.name} names its own columns. Leave --no-header out.")
        if suffix in PARQUET:
            return read_parquet(path)
        encoding = "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding
        opener: Any = gzip.open if suffix == ".gz" else open
        opened = partial(opener, path, "rt", encoding=encoding)
        if arff:
            _count_lines(path.name, opened)
            return delimited(partial(StringIO, arff_as_csv(path.name, opened)), True, ",")
        return delimited(opened, short_rows, ",;\t| ")

    def _delimited(
        self,
        source: str,
        wanted: Collection[str],
        text: Collection[str],
        opened: Callable[[], IO[str]],
        aligned: bool,
        separators: str,
    ) -> Table:
        lines = _count_lines(source, opened)
        with opened() as file:
            head = find_head(list(islice(file, HEAD_ROWS)), wanted, separators)
        if not head.rows:
            raise TableError(f"{source} is empty. It needs a row of column names, then the data.")
        codes = self.notation.missing
        layout = find_layout(head, codes, aligned) if self.has_header else numbered_layout(head)
        words = [word for word in self.missing or () if fold(word) in codes]
        return Body(source, opened, lines, head.separator, layout).table(self.decimal, words, text)


def _count_lines(source: str, opened: Callable[[], IO[str]]) -> int:
    """Count a text's lines, and check its size, while holding little of it."""
    lines, size, last = 0, 0, "\n"
    with opened() as file:
        while block := file.read(2**20):
            if "\0" in block:  # pandas would end the cell there.
                line = lines + block.count("\n", 0, block.index("\0")) + 1
                raise TableError(
                    f"{source}, row {line} has zero bytes, so the file is damaged there or is in "
                    f"another encoding. {_ENCODING_ADVICE}"
                )
            lines, size, last = lines + block.count("\n"), size + len(block), block[-1]
            check_size(source, bytes=size)
    return lines + (last != "\n")
