"""What the commands print. Users' text is never read as markup or as terminal codes."""

import json
import logging
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer
from rich.console import Console

from sensoradd._utils import printable
from sensoradd.result import Result, Step

_PROGRESS_SECONDS = 3.0
"""Work that is quicker than this needs no word of progress."""

# Where semicolons separate cells, a spreadsheet also starts a cell after one.
_FORMULA = re.compile(r"(?:^|(?<=;))(?=[\s\"]*[=+\-@])(?!-\d+$)")


class _GuardedStream:
    """A stream that notes a failed write in `errors`, and drops the output from then on."""

    def __init__(self, stream: Any, errors: list[OSError]) -> None:
        self._stream, self._errors = stream, errors

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._stream, name)
        return _GuardedStream(found, self._errors) if name == "buffer" else found

    def write(self, text: Any) -> int:
        self._call(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._call(self._stream.flush)

    def _call(self, method: Callable[..., Any], *args: Any) -> None:
        try:
            method(*args)
        except OSError as error:
            self._errors.append(error)
            # Python flushes the stream again on exit, and would complain.
            with suppress(OSError), Path(os.devnull).open("wb") as void:
                os.dup2(void.fileno(), self._stream.fileno())


@contextmanager
def guarded_streams() -> Iterator[list[OSError]]:
    """Let a command finish though standard output or error fails. Yield the former's errors."""
    errors: list[OSError] = []
    out: Any = sys.stdout and _GuardedStream(sys.stdout, errors)
    err: Any = sys.stderr and _GuardedStream(sys.stderr, [])
    with redirect_stdout(out), redirect_stderr(err):
        yield errors


def console(*, stderr: bool) -> Console:
    """Return a console that prints text as it is."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def show_facts(facts: Iterable[tuple[str, str]], out: Console) -> None:
    """Print a line for each title and text."""
    for title, text in facts:
        out.print(f"{title:<9} {printable(text)}", style="yellow" if title == "Warning" else None)


def step_printer(out: Console) -> Callable[[Step], None]:
    """Print the head of a table of steps, and return the function that prints each one."""
    out.print(f"{'step':>4}  {'sensor':<20} {'score':>6} {'gain':>7} {'error':>6}", style="bold")
    counter = count(1)

    def show(step: Step) -> None:
        numbers = f"{step.score:6.3f} {step.gain:+z7.3f} {step.stderr:6.3f}"
        verdict = f"  stop: {step.reason}" if step.stop else ""
        if step.reason == "budget" and not step.coverage:
            verdict += " (not bought)"
        line = f"{next(counter):>4}  {printable(step.sensor):<20} {numbers}{verdict}"
        out.print(line, style="green" if step.gain > 2 * step.stderr else None)

    return show


class _FoldPrinter(logging.Handler):
    """Prints the estimate's log, but no more than a line every few seconds."""

    def __init__(self, out: Console) -> None:
        super().__init__()
        self._out, self._latest = out, time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        if time.monotonic() - self._latest >= _PROGRESS_SECONDS:
            self._out.print(record.getMessage())
            self._latest = time.monotonic()


@contextmanager
def showing_folds(out: Console) -> Iterator[None]:
    """Say how far the estimate has come, if it takes long."""
    logger, handler = logging.getLogger("sensoradd.estimate"), _FoldPrinter(out)
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def print_json(result: Result, **more: Any) -> None:
    """Print the result's data, and any `more`, on standard output."""
    print_data(result.to_dict() | more)


def print_data(data: Any) -> None:
    """Print JSON on standard output."""
    typer.echo(json.dumps(data, allow_nan=False, default=str))


def as_csv(table: pd.DataFrame) -> str:
    """Write a table whose text no spreadsheet would run as a formula, and no terminal obey."""
    safe = table.copy(deep=False)
    for name in table.select_dtypes(exclude=["number", "datetime", "datetimetz"]):
        codes, cells = pd.factorize(table[name])
        safe[name] = np.array([*(_as_text(str(cell)) for cell in cells), ""], dtype=object)[codes]
    return str(safe.rename(columns=_as_text).to_csv(index=False, lineterminator="\n"))


def csv_bytes(text: str) -> bytes:
    """Encode CSV. Without the byte-order mark, Excel would misread any accents."""
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def _as_text(cell: str) -> str:
    return _FORMULA.sub("'", printable(cell))
