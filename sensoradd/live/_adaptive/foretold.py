"""A memo of the predictions that were asked for without an id."""

from collections import OrderedDict
from typing import Any

Forecast = tuple[float, int, tuple[float, ...]]
"""A row's score, the last label at the time, and the learner's forecasts."""


class Foretold(OrderedDict[int, Forecast]):
    """What was predicted of rows that had no id, by the hash of their cells.

    A late label can then still meet its prediction. Scored afresh, the row would be given the label
    just before it, which seems to foretell far more than the stale one did. Hashes hold only within
    a process, so a copy or a file starts empty.
    """

    def note(self, key: int, forecast: Forecast, most: int) -> None:
        """Remember a forecast, and forget the oldest if there are too many."""
        self[key] = forecast
        self.move_to_end(key)
        if len(self) > most:
            self.popitem(last=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Foretold, ()
