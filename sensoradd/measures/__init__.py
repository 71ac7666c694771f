"""Measures of a ranking. Under tied scores each is its exact mean over all orders of the ties."""

from sensoradd.measures._functions import (
    average_hit_rate,
    average_qrecall,
    hit_rate,
    pem,
    qrecall,
)

__all__ = ["average_hit_rate", "average_qrecall", "hit_rate", "pem", "qrecall"]
