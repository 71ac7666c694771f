"""What a stream on a budget has spent, and what that bought."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, eq=False, kw_only=True)
class Usage:
    """The spending of an adaptive run. Its three scores are those of the latest labelled rows.

    Attributes
    ----------
    rows, readings
        How many rows have been counted, and on how many of them each sensor was read.
    budget, share
        What may be spent, and what has been, as shares of the cost of reading everything.
    part_time
        The sensor in use, if any, that is read only on the rows that the budget leaves room for.
    sensors_pem
        The PEM of the sensors alone, on the rows for which they had a model.
    last_label_pem
        The PEM of repeating the latest label that had come.
    pem
        The PEM of the predictions that were given. It and `last_label_pem` are NaN if labels
        without ids could not be matched to their predictions.
    """

    rows: int
    readings: pd.Series
    budget: float
    share: float
    part_time: str | None
    sensors_pem: float
    last_label_pem: float
    pem: float
