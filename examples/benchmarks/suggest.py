"""Test score and cells read: a pilot's order, the file's order, a last look and `suggest`.

Usage: python examples/benchmarks/suggest.py DATA [--suites real few] [--seeds 5]
"""

from itertools import product
from pathlib import Path

import harness
import pandas as pd
import real
import suite

from sensoradd import Controller, Result, Sensor, split_sensors

SUITES = {
    "real": suite.TABLES,
    "thyroid": ["thyroid"],
    "uji_wifi": ["uji_wifi"],
    "few": ["screening", "slow_gain"],
}
PILOT_ROWS = 150

FIRST_SEED = 5000
"""Smaller seeds were used in tuning `suggest`."""


def on_demand(X: pd.DataFrame) -> list[Sensor]:
    """Return a table's sensors, priced so that `spent` counts the cells that are read."""
    return [
        Sensor.on_demand(s.name, s.data.loc.__getitem__, row_cost=s.data.shape[1])
        for s in split_sensors(X)
    ]


def suggested(controller: Controller, offer: list[Sensor]) -> Result:
    while sensor := controller.suggest(offer):
        controller.step(sensor)
    return controller.result()


def compare(case: suite.Case, has_pilot: bool) -> list[dict]:
    """Return each search's test score, and the share of all cells that it read."""
    offer = on_demand(case.X)
    by_name = {sensor.name: sensor for sensor in offer}
    pilot = min(PILOT_ROWS, len(case.X) // 3) if has_pilot else 0
    searches = {
        "Pilot order": lambda c: c.run([by_name[name] for name in case.order], last_look=False),
        "File order": lambda c: c.run(offer, last_look=False),
        "File order, last look": lambda c: c.run(offer),
        "`suggest`": lambda c: suggested(c, offer),
    }
    if not has_pilot:
        del searches["Pilot order"]
    rows, columns = [], case.X.shape[1]
    for method, search in searches.items():
        result = search(Controller(case.y, candidates=len(offer)))
        cells = result.spent + pilot * columns * (method == "Pilot order")
        share = cells / (len(case.X) + pilot) / columns
        score = real.on_test(case, result.model, case.X_test)
        rows.append({"method": method, "score": score, "cells": share})
    for method, keep in {"All": None, "Top": len(result.sensors)}.items():
        rows.append({"method": method, "score": real.boosted(case, keep)["score"], "cells": 1})
    return rows


def column(folder: Path | None, title: str, seeds: range) -> pd.Series:
    """Return a suite's means. A simulated world has no pilot, as its own order is an expert's."""
    runs = []
    for name, seed in product(SUITES[title], seeds):
        if title == "few":
            runs += compare(suite.few_rows(name, seed), has_pilot=False)
        else:
            runs += compare(suite.shuffled(suite.load(folder, name), seed), has_pilot=True)
    means = pd.DataFrame(runs).groupby("method", sort=False).mean()
    return means.apply(lambda row: "{score:.3f} ({cells:.0%})".format(**row), axis=1)


def main() -> None:
    parser = harness.parser(__doc__, data=True)
    parser.add_argument("--suites", nargs="+", default=SUITES, choices=SUITES)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    columns = {f"`{s}`": harness.quietly(column, args.folder, s, seeds) for s in args.suites}
    table = pd.concat(columns, axis=1).fillna("-").rename_axis("Search").reset_index()
    harness.show("Test PEM, and the share of cells read", table.to_dict("records"))


if __name__ == "__main__":
    main()
