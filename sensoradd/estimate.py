"""How well the chosen sensors will rank new rows, allowing for their having been chosen."""

from dataclasses import dataclass

__all__ = ["Estimate"]


@dataclass(frozen=True)
class Estimate:
    """The score to expect on new rows like the labelled ones, with a 95% interval.

    If the rows have groups, it is the score over many new groups. A few new groups, like a few new
    rows, add an error of their own.

    Attributes
    ----------
    value
        The estimate itself.
    low, high
        The lower and upper bounds of the interval.
    """

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} (95% interval {self.low:.3f} to {self.high:.3f})"
