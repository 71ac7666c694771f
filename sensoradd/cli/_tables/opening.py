"""Opens a file in the format that its name gives.

Workbooks and ARFF become CSV, so that one reader types all cells.
"""

import csv
import gzip
import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib import import_module
from io import BytesIO, StringIO
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any
from zipfile import ZipFile

import arff
import pandas as pd

from sensoradd._data import SHARES_OF_LIMIT, Notation
from sensoradd._utils import check_choice, listing, nearest
from sensoradd.cli._options import BelowLimit, Dots, Encoding, Missing, NoHeader, Text, option
from sensoradd.cli._tables.delimited import HEAD_ROWS, Body, read_head
from sensoradd.cli._tables.spellings import AMBIGUOUS, fold, parse
from sensoradd.cli._tables.table import UNSAVED, Table, TableError, check_limits, column_names

PARQUET = {".parquet", ".pq"}
_UNREAD = {".xls", ".xlsb", ".ods", ".zip", ".bz2", ".xz", ".zst", ".json", ".feather"}
_ENCODING_ADVICE = "Pass its encoding, such as --encoding cp1252 or --encoding utf-16."
_ARFF_COMMENT = re.compile(r"""('(?:\\.|[^'])*'|"(?:\\.|[^"])*")|%.*""")
_ARFF_TYPE = re.compile(r"""(?i)^(@attribute +('.*?'|".*?"|\S+)) +(numeric|real|integer|date).*""")


@dataclass(frozen=True)
class Reader:
    """What a user may say about how a file is written."""

    encoding: Encoding = "utf-8"
    decimal: Annotated[Text, option("MARK", "The decimal mark, '.' or ',', if in doubt.")] = None
    sheet: Annotated[Text, option("NAME", "The sheet of a workbook.")] = None
    no_header: NoHeader = False
    missing: Missing = None
    below_limit: BelowLimit = None
    dots: Dots = "first"

    def __post_init__(self) -> None:
        check_choice("--dots", self.dots, ["first", "last", "none"])
        check_choice("--below-limit", self.below_limit or "half", SHARES_OF_LIMIT)
        check_choice("--decimal", self.decimal or ".", [".", ","])
        try:
            "".encode(self.encoding)
        except LookupError:
            raise TableError(f"--encoding {self.encoding!r} is not known. Try cp1252.") from None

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
        check_limits(path.name, bytes=path.stat().st_size)
        if not path.is_file():
            raise TableError(f"{path} is a folder or a pipe. Pass a file.")
        try:
            table = self._read(path, wanted, short_rows, text)
        except (TableError, ImportError, MemoryError, PermissionError):
            raise
        except UnicodeError as error:
            raise TableError(f"{path.name} is not {self.encoding}. {_ENCODING_ADVICE}") from error
        except Exception as error:  # Each parser has its own many ways to fail on a damaged file.
            raise TableError(
                f"{path.name} is damaged, or is not the {path.suffix} file that its name says "
                f"({error or type(error).__name__}). Save it again, or correct its name."
            ) from error
        if not len(table) and not empty:
            raise TableError(f"{table.source} has a header but no rows below it.")
        decimal = table.decimal or self.decimal
        table = replace(table, decimal=decimal, dots=self.dots, notation=self.notation)
        return table.noting("Numbers have decimal commas.") if table.decimal == "," else table

    def read_list(self, path: Path, wanted: Collection[str], empty: bool = False) -> Table:
        """Read a list of sensors or events, to which `--sheet` and `--no-header` do not apply."""
        reader = replace(self, sheet=None, no_header=False)
        return reader.read(path, wanted, short_rows=True, empty=empty).without_codes()

    def _read(
        self, path: Path, wanted: Collection[str], short_rows: bool, text: Collection[str]
    ) -> Table:
        source, suffix, notes = path.name, path.suffix.lower(), list[str]()
        weka = source.lower().removesuffix(".gz").endswith(".arff")
        excel = suffix in {".xlsx", ".xlsm"}
        if self.sheet is not None and not excel:
            raise TableError(f"--sheet is for Excel workbooks, and {source} is not one.")
        if suffix in _UNREAD:
            raise TableError(f"{source}: {suffix} files are not read. Save it as .csv or .xlsx.")
        if (weka or suffix in PARQUET) and self.no_header:
            raise TableError(f"{source} names its own columns. Leave --no-header out.")
        if suffix in PARQUET:
            return _read_parquet(path)
        encoding = "utf-8-sig" if self.encoding.lower() in {"utf-8", "utf8"} else self.encoding
        opened: Any = partial(gzip.open if suffix == ".gz" else open, path, "rt", encoding=encoding)
        if excel:
            content, notes = _sheet_as_csv(path, wanted, self.sheet)
            opened = partial(StringIO, content)
        lines = _count_lines(source, opened)
        if weka:
            with opened() as file:
                opened = partial(StringIO, content := _arff_as_csv(source, file))
            lines = content.count("\n")
        with opened() as file:
            head = read_head(file, wanted, "," if excel or weka else ",;\t| ")
        if not head.rows:
            raise TableError(f"{source} is empty. It needs a row of column names, then the data.")
        if excel:
            head.header.width = len(head.header.cells)
        codes, aligned = self.notation.missing, short_rows or excel
        layout = head.numbered() if self.no_header else head.named(source, codes, aligned)
        check_limits(source, rows=lines - layout.end, columns=len(layout.names))
        body = Body(source, opened, layout, column_names(source, layout.names), lines - layout.end)
        table = body.table(self.decimal, [w for w in self.missing or () if fold(w) in codes], text)
        return replace(table, notes=(*notes, *table.notes))


def _count_lines(source: str, opened: Any) -> int:
    """Count a text's lines, and check its size, while holding little of it."""
    lines, size, last = 0, 0, "\n"
    with opened() as file:
        while block := file.read(2**20):
            if "\0" in block:  # pandas would end the cell there.
                line = lines + block.count("\n", 0, block.index("\0")) + 1
                problem = "has zero bytes, so the file is damaged there or in another encoding"
                raise TableError(f"{source}, row {line} {problem}. {_ENCODING_ADVICE}")
            lines, size, last = lines + block.count("\n"), size + len(block), block[-1]
            check_limits(source, bytes=size)
    return lines + (last != "\n")


def import_extra(module: str, extra: str, path: Path) -> Any:
    """Import the library that a file needs, or say which extra has it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(f"For {path.name}: pip install 'sensoradd[{extra}]'") from error


def _sheet_as_csv(path: Path, wanted: Collection[str], sheet: str | None) -> tuple[str, list[str]]:
    """Return the sheet named, or else the first visible one with a `wanted` name, and notes."""
    load = import_extra("openpyxl", "excel", path).load_workbook
    file = BytesIO(path.read_bytes())
    with ZipFile(file) as archive, warnings.catch_warnings(action="ignore"):  # They are of styles.
        check_limits(path.name, bytes=sum(member.file_size for member in archive.infolist()))

        def holds(pattern: bytes) -> bool:
            return any(re.search(pattern, archive.read(name)) for name in archive.namelist())

        book = load(file, read_only=True, data_only=True)
        pages = [page for page in book.worksheets if page.sheet_state == "visible"]
        if sheet is not None:
            pages = [page for page in book.worksheets if fold(page.title) == fold(sheet)]
        if not pages:
            hint = nearest(sheet, book.sheetnames) or f" It has {listing(book.sheetnames)}."
            raise TableError(f"--sheet: {path.name} has no sheet {sheet!r}.{hint}")
        page = max(pages, key=lambda page: _promise(page, wanted))
        cells = pd.DataFrame(([cell.value for cell in row] for row in _rows(page)), dtype=object)
        if holds(rb"[<:]f[ >]"):
            # A writer that computes nothing stores no value, or 0 and a request to recalculate.
            blanks = (None, 0) if holds(rb'fullCalcOnLoad="(1|true)"') else (None,)
            formulas, flat = _rows(load(file, read_only=True)[page.title]), chain.from_iterable
            for saved, cell in zip(flat(_rows(page)), flat(formulas), strict=True):
                if cell.data_type == "f" and saved.data_type == "n" and saved.value in blanks:
                    cells.iloc[cell.row - 1, cell.column - 1] = UNSAVED
        if holds(rb"mergeCell "):  # Only a workbook that is loaded whole tells its merged cells.
            for left, top, _, bottom in (a.bounds for a in load(file)[page.title].merged_cells):
                cells.iloc[top:bottom, left - 1] = cells.iloc[top - 1, left - 1]
    size = max(cells.columns[cells.notna().any()], default=-1) + 1
    notes = [f"The sheet is {page.title!r}; --sheet picks another."] if len(pages) > 1 else []
    return _as_csv(cells.iloc[:, :size].to_numpy(na_value=None)), notes


def _rows(page: Any) -> Iterator[Any]:
    page.reset_dimensions()  # Some writers state them wrongly, which would drop rows.
    return islice(page.iter_rows(), 2**20)  # A sheet has no more, whatever its file claims.


def _promise(page: Any, wanted: Collection[str]) -> tuple[bool, int]:
    """Rate a sheet by whether it has a `wanted` name, or else by its width."""
    text = _as_csv([cell.value for cell in row] for row in islice(_rows(page), HEAD_ROWS))
    head = read_head(StringIO(text), wanted, ",")
    return (True, 0) if head.signs[0] else (False, head.header.width)


def _arff_as_csv(source: str, lines: Iterable[str]) -> str:
    """Return the table in a file of Weka's, with each row on the line that it had."""
    line, text = 0, ""

    def plain_lines() -> Iterator[str]:
        """The library knows no dates, tabs or late comments, and would round long numbers."""
        nonlocal line, text
        for line, text in enumerate(lines, 1):  # noqa: B007
            yield _ARFF_TYPE.sub(r"\1 string", _ARFF_COMMENT.sub(r"\1", text.expandtabs(1)).strip())

    try:
        content = arff.load(plain_lines(), return_type=arff.DENSE_GEN)
        rows = [[name for name, _ in content["attributes"]]]
        for row in content["data"]:
            rows += [[]] * (line - len(rows) - 1) + [row]
    except arff.ArffException as error:
        problem = f"is not valid ARFF ({type(error).__name__})"
        if isinstance(error, arff.BadDataFormat):
            problem = f"has too {'few' if text.count(',') < len(rows[0]) - 1 else 'many'} cells"
        raise TableError(f"{source}, row {line} {problem}: {text.strip()!r}. Correct it.") from None
    return _as_csv(rows)


def _as_csv(rows: Iterable[Iterable[Any]]) -> str:
    """Write stored values so that no decimal point can pass for a thousands mark."""
    text = StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [f"{c}0" if isinstance(c, float) and AMBIGUOUS.fullmatch(str(c)) else c for c in row]
        for row in rows
    )
    return text.getvalue()


def _read_parquet(path: Path) -> Table:
    """Read the flat columns of a Parquet file."""
    parquet, arrow = import_extra("pyarrow.parquet", "parquet", path), import_module("pyarrow")
    about, kinds = parquet.read_metadata(path), arrow.types
    size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
    check_limits(path.name, bytes=size, rows=about.num_rows, columns=about.num_columns)
    schema, lines = about.schema.to_arrow_schema(), pd.RangeIndex(1, about.num_rows + 1)
    fields = dict(zip(column_names(path.name, schema.names), schema, strict=True))

    def stored(name: str) -> Any:
        with parquet.ParquetFile(path) as file:
            return file.read([fields[name].name], use_threads=False).column(0)

    @cache
    def written(name: str) -> pd.Series:
        try:
            cells = stored(name).cast(arrow.large_string()).fill_null("").to_pandas()
        except arrow.ArrowException:  # Raw bytes, for one, have no spelling in Arrow.
            cells = stored(name).to_pandas().map(str, "ignore").fillna("")
        return cells.set_axis(lines)

    def typed(name: str) -> pd.Series:
        if kinds.is_decimal(kind := fields[name].type):
            return written(name).replace("", "nan").astype(float)
        plain = kinds.is_floating(kind) or kinds.is_integer(kind) or kinds.is_timestamp(kind)
        return stored(name).to_pandas().set_axis(lines) if plain else written(name)

    nested = [name for name, field in fields.items() if kinds.is_nested(field.type)]
    frame = pd.DataFrame({n: typed(n) for n in fields if n not in nested}, lines, copy=False)
    notes = (f"Columns of lists or records were skipped: {listing(nested)}.",) if nested else ()
    return Table(path.name, frame, written, notes, nested=tuple(nested))
