"""The options of `sensoradd run` that limit the set, and that make an alarm of it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from sensoradd._alarm import ON_AVERAGE, Aim, OperatingPoint
from sensoradd._data import Binary, Task
from sensoradd._deploy import Cascade, FusedModel
from sensoradd._search import check_names
from sensoradd._utils import check_count, check_number
from sensoradd.cli._options import option
from sensoradd.result import Result
from sensoradd.selection import Prune

MaxSensors = Annotated[int | None, option("N", "Keep at most N sensors.")]
MaxCost = Annotated[float | None, option("COST", "Keep a set that costs at most this to keep.")]
MinScore = Annotated[float | None, option("SCORE", "Keep the cheapest set that scores this.")]
Keep = Annotated[list[str] | None, option("SENSORS", "Keep exactly these: 'a,b'. Repeatable.")]
Sensitivity = Annotated[
    float | None, option("SHARE", "Set the alarm to catch this share of positives, on average.")
]
Specificity = Annotated[
    float | None, option("SHARE", "Or to pass this share of negatives, on average.")
]
Precision = Annotated[
    float | None, option("SHARE", "Or for this share of alarms to be right, on average.")
]
Quota = Annotated[
    float | None, option("SHARE", "Or to sound on this share, or number, of the rows.")
]
Costs = Annotated[
    str | None, option("MISS:FALSE", "Or by the costs of a miss and a false alarm: 50:1.")
]
Confidence = Annotated[
    float | None,
    option(
        "SHARE",
        "How sure to be of the sensitivity or specificity on new rows: 0.9. Without it, about half "
        "of studies fall short.",
    ),
]
Prevalence = Annotated[
    float | None, option("SHARE", "The share of positives in service, if another.")
]
Tolerance = Annotated[
    float | None,
    option(
        "TOLERANCE", "Read a sensor only while it matters, losing at most this: 0.01.", "--cascade"
    ),
]


def selection_of(
    max_sensors: int | None, max_cost: float | None, min_score: float | None, keep: list[str] | None
) -> Prune:
    """Check the limits on the set, and return the selection that keeps to them."""
    if max_sensors is not None:
        check_count("--max-sensors", max_sensors)
    if max_cost is not None:
        check_number("--max-cost", max_cost, 0)
    if min_score is not None:
        check_number("--min-score", min_score, -1, 1)
    selection = Prune(max_sensors=max_sensors, max_cost=max_cost, min_score=min_score)
    if keep and selection != Prune():
        raise ValueError("--keep names the set, so it takes no limits on the set. Leave one out.")
    return selection


def names_to_keep(keep: list[str], known: list[str]) -> list[str]:
    """Return the sensors that `--keep` names. A name may itself hold a comma."""
    parts = ([text] if text in known else re.split("[,;]", text) for text in keep)
    return check_names("--keep", [name.strip() for names in parts for name in names], known)


@dataclass(frozen=True)
class Request:
    """What was asked of the alarm: an aim, a cascade's tolerance, both or neither."""

    aim: Aim | None
    tolerance: float | None

    @classmethod
    def of(cls, tolerance: float | None, **aim: Any) -> "Request":
        """Check the options, which are named as the arguments of `Result.operating_point`."""
        if tolerance is not None:
            check_number("--cascade", tolerance, 0, 1)
        if all(value is None for value in aim.values()):
            return cls(None, tolerance)
        if aim["costs"] is not None:
            aim["costs"] = _two_costs(aim["costs"])
        if aim["quota"] is not None and aim["quota"].is_integer():
            aim["quota"] = int(aim["quota"])
        try:
            return cls(Aim(**aim), tolerance)
        except ValueError as error:
            raise ValueError(re.sub(rf"\b({'|'.join(aim)})\b", r"--\1", str(error))) from error

    def check(self, task: Task) -> None:
        """Raise if an alarm was asked for, and the task has none."""
        if self != Request(None, None) and not isinstance(task, Binary):
            raise ValueError(
                f"Thresholds and cascades serve binary labels only, not --task {task.name}. Leave "
                "those options out, or say with --positive which labels should alarm."
            )

    def alarm(self, result: Result) -> OperatingPoint | Cascade | None:
        """Return the operating point or the cascade that was asked for, if any."""
        if self.aim is not None:
            return result.operating_point(**vars(self.aim), cascade=self.tolerance)
        return None if self.tolerance is None else result.cascade(self.tolerance)


def model_of(result: Result, alarm: OperatingPoint | Cascade | None) -> FusedModel:
    """Return the model to save."""
    return alarm.model if isinstance(alarm, OperatingPoint) else alarm or result.model


def alarm_facts(result: Result, alarm: OperatingPoint | Cascade) -> Iterator[tuple[str, str]]:
    """Yield the titles and texts that describe an alarm."""
    if isinstance(alarm, OperatingPoint):
        yield "Alarm", f"at a probability of {alarm.threshold:.3g} or more"
        yield "", f"sensitivity {alarm.sensitivity}"
        yield "", f"specificity {alarm.specificity}"
        yield "", f"precision   {alarm.precision}, at a prevalence of {alarm.prevalence:.3g}"
        yield "", ON_AVERAGE
    if isinstance(model := model_of(result, alarm), Cascade):
        yield "Cascade", ", then ".join(" and ".join(names) for names in model.stages["sensors"])
        yield "", str(model)


def alarm_data(result: Result, alarm: OperatingPoint | Cascade | None) -> dict[str, Any]:
    """Return what an alarm adds to the JSON."""
    data = {"operating_point": alarm.to_dict()} if isinstance(alarm, OperatingPoint) else {}
    if alarm is not None and isinstance(model := model_of(result, alarm), Cascade):
        data["cascade"] = model.to_dict()
    return data


def _two_costs(text: str) -> tuple[float, float]:
    try:
        miss, false_alarm = map(float, re.split("[:,;]", text))
    except ValueError as error:
        raise ValueError(
            f"--costs takes the costs of a miss and of a false alarm, such as 50:1; got {text!r}."
        ) from error
    return miss, false_alarm
