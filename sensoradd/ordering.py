"""A prior order of sensors, from a pilot table."""

from collections.abc import Mapping
from typing import Any

from sensoradd._data import FEWEST_OF_A_CLASS
from sensoradd._search import SensorTable

__all__ = ["prior_order"]


def prior_order(
    frame: Any,
    y: Any,
    sensors: Mapping[str, Any] | None = None,
    *,
    groups: Any = None,
    pos_label: Any = None,
    task: str | None = None,
    weights: Any = None,
) -> list[str]:
    """Order the sensors of a pilot table by forward selection, and return their names.

    Each sensor in the order is the one that adds most to those before it. So a near copy of an
    earlier sensor comes late, and one that cancels another's noise comes early.

    Do not give the pilot's rows to the controller as well. An order that was learned from the same
    labels makes noise look useful, and `Result.estimate` cannot allow for that.

    Parameters
    ----------
    frame, sensors
        The pilot table and the grouping of its columns, as for `split_sensors`.
    y, groups, pos_label, task, weights
        As for `Controller`, except that a class may have any number of rows if you name the `task`,
        because a pilot is small.

    Examples
    --------
    >>> import pandas as pd
    >>> pilot = pd.DataFrame({"noise": [1, 2, 2, 1] * 10, "level": [1, 9, 2, 8] * 10})
    >>> prior_order(pilot, [0, 1] * 20)
    ['level', 'noise']
    """
    fewest = FEWEST_OF_A_CLASS if task is None else 1
    labels = {"groups": groups, "pos_label": pos_label, "task": task, "weights": weights}
    return SensorTable.of(frame, y, sensors, fewest=fewest, **labels).learned_order()
