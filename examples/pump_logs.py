"""From a folder of simulated logs and a list of failures to a saved alarm, in three commands.

It writes `logs/`, `failures.csv` and the commands' outputs in the current folder.
"""

import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

COMMANDS = [
    "prepare logs --by pump --every 2h --window 6h "
    "--events failures.csv --horizon 12h --out pumps.csv",
    "run pumps.csv --sensitivity 0.9 --save pumps.model",
    "predict pumps.model pumps.csv --top 3",
]
PUMPS, HOURS, START = 12, 30 * 24, pd.Timestamp("2025-03-01")

SENSORS = {"heat": (10, 60, 2.5), "shake": (1, 3, 2.0), "flow": (5, 40, 0), "room": (60, 18, 0)}
"""Each one's minutes between readings, its usual level, and its rise before a failure."""


def stamped(pump: str, hours: np.ndarray, **readings: np.ndarray) -> pd.DataFrame:
    time = (START + pd.to_timedelta(hours, "h")).round("s")
    return pd.DataFrame({"pump": pump, "time": time, **readings})


def write_logs() -> None:
    """Write a file for each sensor. Its noise wanders for hours, and each pump has an offset."""
    rng = np.random.default_rng(0)
    failures = {f"P{i + 1:02}": np.sort(rng.uniform(24, HOURS, 3)) for i in range(PUMPS)}

    def readings(pump: str, minutes: int, level: float, rise: float) -> pd.DataFrame:
        hours, memory = np.arange(0, HOURS, minutes / 60), np.exp(-minutes / 180)
        noise = lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=len(hours)))
        left = np.append(failures[pump], np.inf)[np.searchsorted(failures[pump], hours)] - hours
        values = level + rng.normal(0, 0.3) + noise + rise * np.clip(2 - left / 10, 0, 1)
        return stamped(pump, hours, value=values.round(2))

    def valve(pump: str) -> pd.DataFrame:
        return stamped(
            pump, np.sort(rng.uniform(0, HOURS, 60)), state=np.tile(["open", "shut"], 30)
        )

    logs = {name: [readings(pump, *how) for pump in failures] for name, how in SENSORS.items()}
    Path("logs").mkdir(exist_ok=True)
    for name, parts in (logs | {"valve": list(map(valve, failures))}).items():
        pd.concat(parts).to_csv(f"logs/{name}.csv", index=False)
    pd.concat(map(stamped, failures, failures.values())).to_csv("failures.csv", index=False)


if __name__ == "__main__":
    write_logs()
    for command in COMMANDS:
        print(f"\n$ sensoradd {command}", flush=True)
        subprocess.run([sys.executable, "-m", "sensoradd", *shlex.split(command)], check=True)
