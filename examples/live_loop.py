"""A simulated pump whose sensors are tried while it runs. Failures are confirmed 50 rows late.

At row 4,000 a refit makes the vibration sensor useless, and the microphone useful.
"""

import random
import warnings

from sensoradd import LiveController, SensorWarning, models
from sensoradd.live import Trial

SENSORS = {
    "vibration": ["vibration.rms", "vibration.peak"],
    "microphone": ["microphone.level"],
    "heat": ["heat.bearing"],
    "humidity": ["humidity.air"],
}
ROWS, REFIT, DELAY = 7_000, 4_000, 50
rng = random.Random(0)


def read(sensor: str, failing: bool, row: int) -> dict[str, float]:
    """Stands in for the hardware: a failure lifts the readings of the sensors that can see it."""
    lift = {"vibration" if row < REFIT else "microphone": 1.1, "heat": 1.0}.get(sensor, 0)
    return {column: rng.gauss(lift * failing, 1) for column in SENSORS[sensor]}


def show(trial: Trial) -> None:
    gain = f"{trial.gain:+.3f} ({trial.low:+.3f} to {trial.high:+.3f})"
    print(f"row {trial.end:>6,}: {trial.verdict} {trial.sensor}, gain {gain}")


def main() -> None:
    warnings.simplefilter("ignore", SensorWarning)  # The callbacks and the result tell of them.
    controller = LiveController(
        SENSORS,
        model=models.Ramp(half_life=1_000),
        auto_reopen=True,
        on_trial=show,
        on_drift=lambda row: print(f"row {row:>6,}: PEM has fallen"),
    )
    outcomes = {}
    for row in range(ROWS):
        outcomes[row] = rng.random() < 0.2
        x = {}
        for sensor in controller.wanted:  # Only these are paid for.
            x |= read(sensor, outcomes[row], row)
        controller.predict_proba_one(x, id=row)  # Act on this.
        if row >= DELAY:
            controller.learn_one({}, outcomes.pop(row - DELAY), id=row - DELAY)
    print(controller.result())


if __name__ == "__main__":
    main()
