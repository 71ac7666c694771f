"""The sensors on offer to a stream, as the caller describes them."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from sensoradd._data import column_name
from sensoradd._utils import MAX_COLUMNS, brief, check_choice, check_number, listing
from sensoradd.sensor import Sensor


@dataclass(frozen=True)
class Offer:
    """A sensor on offer: its name, its columns and the cost of a trial."""

    name: str
    keys: tuple[Hashable, ...]
    cost: float

    @classmethod
    def of(cls, name: str, columns: Any, cost: float) -> "Offer":
        """Check the caller's description of a sensor."""
        Sensor(name, None, cost=cost)
        keys = tuple(columns) if pd.api.types.is_list_like(columns) else (columns,)
        check_number(f"Sensor {name!r}: the number of columns", len(keys), 1, MAX_COLUMNS)
        if not all(key is not None and pd.api.types.is_hashable(key) for key in keys):
            raise TypeError(f"Sensor {name!r} needs the names of columns, got {brief(columns)}.")
        if len(set(map(column_name, keys))) < len(keys):
            raise ValueError(f"Sensor {name!r} repeats a column: {listing(keys)}. Name each once.")
        return cls(name, keys, float(cost))


def read_offers(sensors: Any, costs: Any) -> dict[str, Offer]:
    """Return the sensors on offer, by name. One that `costs` leaves out costs 1."""
    if not isinstance(sensors, Mapping):
        raise TypeError(
            f'sensors must map names to columns, as in {{"pump": ["flow", "heat"]}}; got '
            f"{brief(sensors)}."
        )
    costs = {} if costs is None else costs
    if not isinstance(costs, Mapping):
        raise TypeError(f"costs must map sensor names to numbers, got {brief(costs)}.")
    offers = {name: Offer.of(name, keys, costs.get(name, 1)) for name, keys in sensors.items()}
    for name in costs:
        check_choice("A name in costs", name, offers)
    return offers
