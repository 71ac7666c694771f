"""The command line and the table printer that the benchmark scripts share."""

import argparse
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from sensoradd import SensorWarning

FIRST_SEED = 4000
"""The first seed for splits of a table. Smaller ones were used in tuning."""


def parser(doc: str, parts: Iterable[str] = (), data: bool = False) -> argparse.ArgumentParser:
    """Return a parser that takes `--parts` if there are any, and an optional folder if `data`."""
    made = argparse.ArgumentParser(description=doc, formatter_class=argparse.RawTextHelpFormatter)
    if data:
        text = "the folder of public tables; see docs/data.md"
        made.add_argument("folder", nargs="?", type=Path, metavar="DATA", help=text)
    if parts := list(parts):
        made.add_argument("--parts", nargs="+", default=parts, choices=parts)
    return made


def quietly(work: Callable, *args):
    """Return `work(*args)`, computed on one thread and without the library's warnings."""
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore", SensorWarning)
        return work(*args)


def run_parts(parts: dict[str, Callable], args: argparse.Namespace) -> None:
    """Run the parts that the command line asked for."""
    for part in args.parts:
        quietly(parts[part], args)


def show(title: str, rows: list[dict]) -> None:
    """Print a Markdown table under a title. The first row's keys are the header."""
    cells = [list(rows[0]), ["---"] * len(rows[0]), *(map(str, row.values()) for row in rows)]
    print(f"\n{title}\n", *(f"| {' | '.join(line)} |" for line in cells), sep="\n", flush=True)


def formatted(corner: str, table: pd.DataFrame, cells: dict[str, str]) -> list[dict]:
    """Return rows for `show`: the index under `corner`, then each header's template filled in."""
    return [
        {corner: name} | {header: cell.format(**row) for header, cell in cells.items()}
        for name, row in table.iterrows()
    ]
