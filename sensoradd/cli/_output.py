"""What the commands print. Users' text is never read as markup or as terminal codes."""

import json
import logging
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import pandas as pd
import typer
from rich.console import Console

from sensoradd._deploy import Predictor
from sensoradd._utils import printable
from sensoradd.result import Step

_PROGRESS_SECONDS = 3.0
"""Work that is quicker than this needs no word of progress."""

# Where semicolons separate cells, a spreadsheet also starts a cell after one.
_FORMULA = re.compile(r"(?:^|(?<=;))(?=[\s\"']*[=+\-@])(?!-\d+$)")
TEXT_MARK = re.compile(f"{_FORMULA.pattern}'")
"""The mark that `as_csv` puts before text like a formula."""


def console(*, stderr: bool) -> Console:
    """Return a console that prints text as it is."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def show_facts(facts: Iterable[tuple[str, str]], out: Console) -> None:
    """Print a line for each title and text."""
    for title, text in facts:
        out.print(f"{title:<9} {printable(text)}", style="yellow" if title == "Warning" else None)


def alarm_facts(model: Predictor, rates: dict[str, Any], by_event: Any) -> list[tuple[str, str]]:
    """Return the lines that describe an alarm, if the model is one."""
    if model.threshold is None:
        return []
    lasting = f", for {model.persistence.rows} rows in a row" if model.persistence else ""
    figures = rates | {k.lower(): v for k, v in (by_event.in_words() if by_event else {}).items()}
    lines = [("", f"{name:<{max(map(len, figures))}} {text}") for name, text in figures.items()]
    return [("Alarm", f"at a probability of {model.threshold:.3g} or more{lasting}"), *lines]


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


@contextmanager
def showing_folds(out: Console) -> Iterator[None]:
    """Print the estimate's log, but no more than a line every few seconds."""
    logger, latest = logging.getLogger("sensoradd.estimate"), time.monotonic()

    def show(record: logging.LogRecord) -> bool:
        nonlocal latest
        if time.monotonic() - latest >= _PROGRESS_SECONDS:
            out.print(record.getMessage())
            latest = time.monotonic()
        return True

    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addFilter(show)
    try:
        yield
    finally:
        logger.removeFilter(show)
        logger.setLevel(level)


def print_data(data: Any) -> None:
    """Print JSON on standard output."""
    typer.echo(json.dumps(data, allow_nan=False, default=str))


def as_csv(table: pd.DataFrame) -> str:
    """Write a table whose text no spreadsheet would run as a formula, and no terminal obey."""
    safe = table.copy(deep=False)
    for name in table.select_dtypes(exclude=["number", "datetime", "datetimetz"]):
        safe[name] = table[name].map({c: _as_text(str(c)) for c in table[name].dropna().unique()})
    return str(safe.rename(columns=_as_text).to_csv(index=False, lineterminator="\n"))


def csv_bytes(text: str) -> bytes:
    """Encode CSV. Without the byte-order mark, Excel would misread any accents."""
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def _as_text(cell: str) -> str:
    return _FORMULA.sub("'", printable(cell))
