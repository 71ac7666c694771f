"""The tables, and the splits that every benchmark makes of them.

As a script it prints each table's size, to check a rebuilt one against docs/data.md.

Usage: python examples/benchmarks/suite.py [DATA]
"""

from dataclasses import dataclass
from pathlib import Path

import bundled
import harness
import numpy as np
import pandas as pd
from sklearn.model_selection import GroupShuffleSplit, StratifiedGroupKFold, train_test_split

from sensoradd import Controller, Result, Sensor, prior_order, split_sensors, worlds

TABLES = ["hydraulic", "room_occupancy", "ozone", "wall_robot", "sonar", "tennessee"]
IN_ORDER = {
    "binary": [
        "elec2",
        "hydraulic",
        "ozone",
        "room_occupancy",
        "tennessee",
        "turbofan",
        "wall_robot",
        "weather",
    ],
    "multiclass": ["hydraulic_states", "room_count", "wall_moves"],
    "regression": ["appliances", "gas_turbine", "turbofan"],
}
"""The tables whose rows are in order of time, by task."""


@dataclass(frozen=True)
class Case:
    """One split of a table: the stream for the controller, the test rows and the prior order."""

    X: pd.DataFrame
    y: pd.Series
    groups: pd.Series | None
    X_test: pd.DataFrame
    y_test: pd.Series
    order: list[str]
    task: str = "binary"
    groups_test: pd.Series | None = None

    def sensors(self) -> list[Sensor]:
        """Return the stream's sensors in the prior order."""
        sensors = split_sensors(self.X)
        return [sensors[name] for name in self.order]

    def run(self, **options) -> Result:
        """Run a controller to its stop."""
        options |= {"task": self.task, "groups": self.groups, "candidates": len(self.order)}
        controller = Controller(self.y, **options)
        return controller.run(self.sensors())


def load(folder: Path | None, name: str) -> pd.DataFrame:
    """Return a bundled table, or else read `<folder>/<name>/data.csv.gz`.

    A table has sensor columns, `label`, and perhaps `group` and `target`.
    """
    if name in bundled.TABLES:
        return bundled.TABLES[name]()
    if folder is None:
        raise SystemExit(f"The table {name!r} needs DATA, the folder of public tables.")
    path = folder / name / "data.csv.gz"
    if not path.is_file():
        raise SystemExit(f"There is no {path}. docs/data.md says how to build it.")
    return pd.read_csv(path)


def readings(table: pd.DataFrame) -> pd.DataFrame:
    """Return the sensors' columns alone."""
    return table.drop(columns=["label", "group", "target"], errors="ignore")


def shuffled(table: pd.DataFrame, seed: int, task: str = "binary", most: int | None = None) -> Case:
    """Shuffle, cap at 6,000 rows, set 30% aside, and thin the stream to `most` rows."""
    rows = table.sample(frac=1, random_state=seed).head(6000).drop(columns="group", errors="ignore")
    if task != "binary" and "target" in rows:
        rows = rows.assign(label=rows["target"])
    return _case(*_split(rows, 0.3, seed, task), seed, most, task)


def later_rows(table: pd.DataFrame, seed: int, task: str = "binary") -> Case:
    """Set aside the last 30% of a table in order of time, and hide its groups."""
    rows = table.drop(columns="group", errors="ignore")
    if task != "binary" and "target" in rows:
        rows = rows.assign(label=rows["target"])
    cut = int(0.7 * len(rows))
    return _case(rows[:cut], rows[cut:], seed, task=task)


def held_out(table: pd.DataFrame, seed: int) -> Case:
    """Set aside about 30% of whole groups or, short of five groups, each class's last 30%."""
    y = table["label"]
    if "group" in table and table["group"].nunique() >= 5:
        splitter = StratifiedGroupKFold(3, shuffle=True, random_state=seed)
        test = table.index.isin(table.index[next(splitter.split(table, y, table["group"]))[1]])
    else:
        table = table.drop(columns="group", errors="ignore")
        test = (y.groupby(y).rank(method="first", pct=True) > 0.7).to_numpy()
    return _case(table[~test], table[test], seed)


def unseen_groups(table: pd.DataFrame, seed: int) -> Case:
    """Set aside 30% of whole groups, and thin the stream to 1,500 rows."""
    splitter = GroupShuffleSplit(1, test_size=0.3, random_state=seed)
    rest, test = next(splitter.split(table, groups=table["group"]))
    return _case(table.iloc[rest], table.iloc[test], seed, most=1500)


def few_rows(world: str, seed: int) -> Case:
    """Simulate 300 rows of raw readings, in the world's own order."""
    draw = getattr(worlds, world)(300, raw=True, test_rows=5000).draw(seed)
    return Case(draw.X, draw.y, None, draw.X_test, draw.y_test, list(draw.columns))


def _split(rows: pd.DataFrame, size: float, seed: int, task: str) -> list[pd.DataFrame]:
    strata = None if task == "regression" else rows["label"]
    return train_test_split(rows, test_size=size, stratify=strata, random_state=seed)


def _case(
    rest: pd.DataFrame, test: pd.DataFrame, seed: int, most: int | None = None, task: str = "binary"
) -> Case:
    _, pilot = _split(rest, min(150, len(rest) // 4), seed, task)
    stream = rest[~np.isin(rest.index, pilot.index)]
    if most is not None and len(stream) > most:
        stream = stream[stream.index.isin(stream.sample(most, random_state=seed).index)]
    columns = list(readings(rest))
    order = prior_order(pilot[columns], pilot["label"], task=task)
    return Case(
        stream[columns],
        stream["label"],
        stream.get("group"),
        test[columns],
        test["label"],
        order,
        task,
    )


def size(table: pd.DataFrame) -> dict[str, str | int]:
    """Return the counts by which a table can be recognised."""
    X, y = readings(table), table["label"]
    return {
        "Rows": f"{len(X):,}",
        "Sensors": len(split_sensors(X)),
        "Columns": X.shape[1],
        "Groups": table["group"].nunique() if "group" in table else "-",
        "Distinct labels": f"{y.nunique():,}",
        "Positives": f"{y.sum():,}" if y.nunique() == 2 else "-",
        "Mean reading": f"{np.nanmean(X):.4g}",
    }


def main() -> None:
    folder = harness.parser(__doc__, data=True).parse_args().folder
    found = folder and sorted(path.parent.name for path in folder.glob("*/data.csv.gz"))
    if found == []:
        raise SystemExit(f"There is no <name>/data.csv.gz in {folder}.")
    rows = [{"Table": f"`{name}`"} | size(load(folder, name)) for name in found or bundled.TABLES]
    harness.show("The size of each table", rows)


if __name__ == "__main__":
    main()
