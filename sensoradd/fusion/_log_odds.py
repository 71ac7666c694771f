"""The base of the fitted fusions that work in log-odds."""

from abc import ABC, abstractmethod

import numpy as np

from sensoradd._utils import Floats, expit
from sensoradd.protocols import Panel


class LogOddsFuser(ABC):
    """A fitted fusion that works in log-odds, and predicts their sigmoid."""

    @abstractmethod
    def raw_scores(self, panel: Panel) -> Floats:
        """Return each row's log-odds."""

    def predict(self, panel: Panel) -> Floats:
        return np.asarray(expit(self.raw_scores(panel)))
