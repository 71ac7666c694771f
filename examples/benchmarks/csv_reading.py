"""The command line's time from a CSV file to a run's sensors, beside `pandas.read_csv`.

Usage: python examples/benchmarks/csv_reading.py
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import harness
import numpy as np
import pandas as pd
from timing import timed

from sensoradd.cli._tables import Reader, Roles, read_study

ROWS, COLUMNS = 1_000_000, 20
TURNS = 3
"""The readers take turns, so that a busy spell slows both, and each keeps its least time."""


def files() -> Iterator[tuple[str, str, Roles, Reader, dict[str, Any]]]:
    """Make each kind of file, with the options that we and pandas need for it."""
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(ROWS, COLUMNS)).round(4)).add_prefix("s")
    numbers["label"] = rng.integers(0, 2, ROWS)
    plain, text = Roles("label"), numbers.to_csv(index=False)
    yield "Numbers alone", text, plain, Reader(), {}
    commas = text.replace(",", ";").replace(".", ",")
    yield "Decimal commas", commas, plain, Reader(), {"sep": ";", "decimal": ","}
    yield "A quantity as label", text, Roles("s0"), Reader(), {}
    mixed = numbers.iloc[:, :-1].mask(rng.random((ROWS, COLUMNS)) < 0.02)
    mixed.insert(0, "id", [f"part-{row:07}" for row in range(ROWS)])
    mixed.insert(1, "machine", rng.integers(0, 40, ROWS))
    mixed.insert(2, "valve", rng.choice(["open", "shut", "half open"], ROWS))
    mixed.insert(3, "label", numbers["label"])
    text = mixed.to_csv(index=False, na_rep="NA")
    yield "Mixed", text, plain, Reader(), {}
    yield (
        "Mixed, with `--id` and `--group`",
        text,
        Roles("label", id="id", group="machine"),
        Reader(),
        {},
    )
    for code in "-200", "Bad":
        kind, coded = f"Mixed, with `--missing {code}`", text.replace("NA", code)
        yield kind, coded, plain, Reader(missing=[code]), {"na_values": [code]}


def main() -> None:
    """Print our time and pandas' for each file."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for kind, text, roles, reader, options in files():
            path.write_text(text, newline="")
            works = partial(pd.read_csv, path, **options), partial(read_study, path, roles, reader)
            turns = [[timed(work, repeats=1)[0] for work in works] for _ in range(TURNS)]
            peer, ours = np.min(turns, axis=0)
            times = {"pandas": f"{peer:.2f} s", "Ours": f"{ours:.2f} s"}
            rows.append({"File": kind} | times | {"Ratio": f"{ours / peer:.1f}"})
    harness.show(f"{ROWS:,} rows by {COLUMNS} readings", rows)


if __name__ == "__main__":
    main()
