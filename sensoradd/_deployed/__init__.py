"""The kept sensors' fused model, for new rows."""

from sensoradd._deployed._members import Member
from sensoradd._deployed._model import FusedModel, load_model

__all__ = ["FusedModel", "Member", "load_model"]
