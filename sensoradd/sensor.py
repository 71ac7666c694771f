"""Sensors, which are named groups of columns with a price, and what a set of them costs."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import pandas as pd

from sensoradd._data import Cells, Readings, as_pandas, column_name, is_one_shot, materialise
from sensoradd._utils import brief, check_flag, check_number, check_part, listing, nearest

__all__ = ["Sensor", "split_sensors"]

_NAMED_COST = " A cost that is named after a sensor is that sensor's keep_cost."


@dataclass(frozen=True, eq=False)
class Sensor:
    """One sensor's readings for the labelled rows, and what they cost.

    Parameters
    ----------
    name
        The sensor's name, which must be unique within a run.
    data
        The readings: a dataframe or series of any library, an array, a sparse matrix, a list of
        dicts, a generator of rows or a database cursor. Cells are numbers, booleans, categories or
        missing. pandas objects are matched to the labels by index, and the rest by position.

        It may also be a function that returns the readings, and is called only when they are
        needed. A generator or cursor that you pass directly is read at once.

        A labelled row that is absent from the index was not measured, and says nothing about the
        sensor. A missing cell is a reading that failed, as readings will in service.
    cost
        The price of trying the sensor, which is paid once.
    keep_cost
        The running cost of keeping the sensor. The selection minimises its total over the kept set.
    shared
        Further costs of keeping, by name, such as `{"blood draw": 2.10}`. A set pays each of these
        once, however many of its sensors list it. For a test that is calculated from other tests,
        list the names and prices of its inputs.
    required
        Whether the sensor must be kept once it is acquired. `Controller.run` tries the required
        sensors of a list first. If you step yourself or pass an iterator, offer them first.
    model
        A river or scikit-learn model for this sensor, in place of the controller's.

    Examples
    --------
    >>> Sensor("thermometer", [36.6, 38.2, None, 39.1], cost=5)
    Sensor(name='thermometer', cost=5, keep_cost=1, required=False, model=None)
    """

    name: str
    data: Any = field(repr=False)
    _: KW_ONLY
    cost: float = 1
    keep_cost: float = 1
    shared: Mapping[str, float] | None = field(default=None, repr=False)
    required: bool = False
    model: Any = None
    _ready_made: bool = field(default=False, repr=False)
    _row_cost: float | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise TypeError(f"A sensor's name must be text, got {brief(self.name)}.")
        if not self.name.strip():
            raise ValueError("A sensor's name must not be blank.")
        owner = f"Sensor {self.name!r}:"
        check_number(f"{owner} cost", self.cost, 0)
        check_number(f"{owner} keep_cost", self.keep_cost, 0)
        if self.shared is not None:
            object.__setattr__(self, "shared", _checked_shared(owner, self.shared))
        check_flag(f"{owner} required", self.required)
        if self.model is not None and self._ready_made:
            raise ValueError(f"{owner} ready-made probabilities take no model. Leave it out.")
        if self.model is not None:
            check_part(f"{owner} model", self.model, ["learn_one", "fit"], "models.Ramp()")
        if is_one_shot(self.data):
            object.__setattr__(self, "data", materialise(self.data, f"Sensor {self.name!r}"))

    @property
    def ready_made(self) -> bool:
        """Whether it was made by `from_probabilities`."""
        return self._ready_made

    @property
    def row_cost(self) -> float | None:
        """The price of reading one row, if it was made by `on_demand`."""
        return self._row_cost

    @classmethod
    def on_demand(
        cls,
        name: str,
        read: Callable[[pd.Index], Any],
        *,
        row_cost: float = 1,
        cost: float = 0,
        **options: Any,
    ) -> "Sensor":
        """Make a sensor that measures the rows that it is asked for, and is paid by the row.

        A controller never asks it for a row twice. After `Controller.extend`, it is asked once for
        all the new rows.

        Parameters
        ----------
        name
            The sensor's name.
        read
            A function that gets a pandas Index of row ids, which are positions if the labels have
            no index. It returns a reading for each: indexed by those ids, or in their order.
        row_cost, cost
            The price of each row, and any further price that is paid once, with the first row.
        **options
            The other keyword arguments of `Sensor`.

        Examples
        --------
        >>> from sensoradd import Controller
        >>> levels = pd.Series([1, 9, 2, 8] * 25)
        >>> assay = Sensor.on_demand("assay", lambda ids: levels[ids], row_cost=4, cost=50)
        >>> Controller([0, 1] * 50).step(assay).spent
        450.0
        """
        if not callable(read):
            raise TypeError(
                f"Sensor {name!r}: read must be a function of row ids, got {brief(read)}. For "
                "readings that you have already, use Sensor(name, readings)."
            )
        check_number(f"Sensor {name!r}: row_cost", row_cost, 0)
        return cls(name, read, cost=cost, _row_cost=float(row_cost), **options)

    @classmethod
    def from_probabilities(cls, name: str, p: Any, **options: Any) -> "Sensor":
        """Make a sensor called `name` from ready-made probabilities `p` of the positive class.

        No model is trained for it, so `p` must come from a model that has not learned these rows'
        labels. Pass other scores, such as log-odds or ranks, as ordinary readings. `options` are
        the keyword arguments of `Sensor`.
        """
        return cls(name, p, _ready_made=True, **options)


def _checked_shared(owner: str, shared: Any) -> dict[str, float]:
    """Return a copy of a sensor's shared costs."""
    if not hasattr(shared, "items") or not all(isinstance(name, str) for name, _ in shared.items()):
        raise TypeError(
            f'{owner} shared must map names to costs, such as {{"blood draw": 2.10}}; got '
            f"{brief(shared)}."
        )
    for name, cost in shared.items():
        check_number(f"{owner} the shared cost {name!r}", cost, 0)
    return {name: float(cost) for name, cost in shared.items()}


def check_probabilities(cells: Cells, readings: Readings) -> None:
    """Raise unless the readings are one column of numbers from 0 to 1."""
    if len(readings.values) != 1:
        raise ValueError(
            f"{cells.owner} has {len(readings.values)} columns of probabilities. Pass only the "
            "positive class's, such as predict_proba(X)[:, 1]."
        )
    outside = (readings.values[0] < 0) | (readings.values[0] > 1)
    if outside.any():
        problem = "is not a probability. Pass other scores as readings: Sensor(name, scores)."
        cells.refuse(readings.schema.columns[0], int(outside.argmax()), problem)


class Sensors(list[Sensor]):
    """A list of sensors in which one can also be looked up by name."""

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        for sensor in self:
            if sensor.name == key:
                return sensor
        raise KeyError(f"No sensor {key!r}.{nearest(key, (sensor.name for sensor in self))}")

    def __contains__(self, key: object) -> bool:
        return any(key is sensor or key == sensor.name for sensor in self)


def split_sensors(frame: Any, sensors: Mapping[str, Any] | None = None) -> Sensors:
    """Split a wide table into sensors.

    Parameters
    ----------
    frame
        A dataframe of any library. Columns called `<sensor>.<feature>`, or under one top level of a
        MultiIndex, form a sensor. Any other column is a sensor of its own.
    sensors
        Maps sensor names to their columns, if you do not want them grouped by name. Each column
        that it leaves out is a sensor of its own, after the named ones.

    Returns
    -------
    list of Sensor
        The list can also be indexed by a sensor's name.

    Examples
    --------
    >>> frame = pd.DataFrame({"pump.mean": [1, 2], "pump.peak": [3, 4], "flow": [5, 6]})
    >>> [sensor.name for sensor in split_sensors(frame)]
    ['pump', 'flow']
    >>> list(split_sensors(frame)["pump"].data)
    ['pump.mean', 'pump.peak']
    """
    frame = as_pandas(frame)
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"frame must be a DataFrame, got {type(frame).__name__}.")
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise ValueError(f"The table repeats the column {listing(repeated)}. Rename one.")
    columns = _by_name(frame.columns) if sensors is None else _by_mapping(frame.columns, sensors)
    # By position, because pandas would take a list of the labels True and False for a mask.
    return Sensors(
        Sensor(name, frame.iloc[:, list(map(frame.columns.get_loc, labels))])
        for name, labels in columns.items()
    )


def _by_name(labels: Iterable[Hashable]) -> dict[str, list[Hashable]]:
    columns: dict[str, list[Hashable]] = {}
    for label in labels:
        if isinstance(label, str):
            name = label.partition(".")[0] or label
        else:
            name = str(label[0] if isinstance(label, tuple) else label)
        columns.setdefault(name, []).append(label)
    return columns


def _by_mapping(labels: pd.Index, sensors: Mapping[str, Any]) -> dict[str, list[Hashable]]:
    if not isinstance(sensors, Mapping):
        raise TypeError(f"sensors must map names to columns, got {brief(sensors)}.")
    known = set(labels)
    columns: dict[str, list[Hashable]] = {}
    for name, wanted in sensors.items():
        single = not pd.api.types.is_list_like(wanted) or (
            isinstance(wanted, tuple) and wanted in known
        )
        columns[name] = [wanted] if single else list(wanted)
        if not columns[name]:
            raise ValueError(f"Sensor {name!r} has no columns. Name some, or leave it out.")
        for label in columns[name]:
            if label not in known:
                raise ValueError(
                    f"Sensor {name!r}: the table has no column {label!r}.{nearest(label, labels)}"
                )
    used = {label for group in columns.values() for label in group}
    for label in (label for label in labels if label not in used):
        if column_name(label) in columns:
            raise ValueError(
                f"Column {label!r} is in no sensor, but a sensor has its name. Add it to that "
                "sensor, or rename one of them."
            )
        columns[column_name(label)] = [label]
    return columns


class Prices:
    """The itemised costs of some sensors, which have a `name`, a `keep_cost` and `shared` costs.

    A shared cost that is named after a sensor is that sensor's `keep_cost`, so that a derived test
    can list its inputs. A name with two prices raises ValueError.
    """

    def __init__(self, sensors: Iterable[Any]) -> None:
        self._bills: list[Mapping[Hashable, float]] = []
        first: dict[Hashable, tuple[str, float]] = {}
        for sensor in sensors:
            shared = sensor.shared or {}
            own = (sensor.name,) if sensor.name in shared else sensor.name
            self._bills.append({own: sensor.keep_cost, **shared})
            for item, price in self._bills[-1].items():
                earlier, agreed = first.setdefault(item, (sensor.name, price))
                if not math.isclose(price, agreed):
                    note = _NAMED_COST if item in (earlier, sensor.name) else ""
                    raise ValueError(
                        f"Sensor {sensor.name!r} prices {item!r} at {price:g}, but {earlier!r} at "
                        f"{agreed:g}. It is paid once, so give it one price, or use two names."
                        f"{note}"
                    )

    def __len__(self) -> int:
        return len(self._bills)

    def total(self, sensors: Iterable[int] | None = None) -> float:
        """Return the cost of the sensors at these positions, by default of all."""
        bills = self._bills if sensors is None else (self._bills[i] for i in sensors)
        return math.fsum({item: price for bill in bills for item, price in bill.items()}.values())
