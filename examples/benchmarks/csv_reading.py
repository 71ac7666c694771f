"""The command line's time from a clean CSV file to typed columns, beside `pandas.read_csv`.

Usage: python examples/benchmarks/csv_reading.py
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import timed

from sensoradd.cli._tables import Reader, Roles, read_study

ROWS, COLUMNS = 100_000, 50


def tables() -> Iterator[tuple[str, pd.DataFrame, Roles]]:
    """Make tables of numbers alone, and with other columns and gaps, to two precisions."""
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(ROWS, COLUMNS))).add_prefix("s")
    label = rng.integers(0, 2, ROWS)
    mixed = numbers.mask(rng.random(numbers.shape) < 0.02)
    mixed.insert(0, "id", [f"part-{row:06}" for row in range(ROWS)])
    mixed.insert(1, "machine", rng.integers(0, 40, ROWS))
    mixed.insert(2, "valve", rng.choice(["open", "shut", "half open"], ROWS))
    for name, frame, roles in (
        ("numbers", numbers, Roles("label")),
        ("id, group, text and gaps", mixed, Roles("label", id="id", group="machine")),
    ):
        yield f"{name}, 4 decimals", frame.round(4).assign(label=label), roles
        yield f"{name}, all digits", frame.assign(label=label), roles


def main() -> None:
    """Print both times and their ratio for each table."""
    print(f"{ROWS:,} rows by {COLUMNS} readings, pandas {pd.__version__}, CPU seconds")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, frame, roles in tables():
            frame.to_csv(path, index=False)
            peer = timed(partial(pd.read_csv, path))[0]
            ours = timed(partial(read_study, path, roles, Reader()))[0]
            print(f"{name:37} pandas {peer:.2f}  sensoradd {ours:.2f}  ratio {ours / peer:.1f}")


if __name__ == "__main__":
    main()
