"""The built-in parts that a file may hold, under the names that files know them by.

These names and the classes' field names are a format: every later release must read them.
"""

from sensoradd._readings import Readings, Schema
from sensoradd.fusion._calibration import Calibration
from sensoradd.fusion._mean import MeanFuser
from sensoradd.fusion._stack import StackFuser
from sensoradd.models._basis import Basis
from sensoradd.models._gaussian import GaussianScorer
from sensoradd.models._learner import Abstainer, GivenProbabilities
from sensoradd.models._ramp import RampScorer

PARTS: dict[str, type] = {
    "schema": Schema,
    "readings": Readings,
    "basis": Basis,
    "abstainer": Abstainer,
    "given-probabilities": GivenProbabilities,
    "gaussian": GaussianScorer,
    "ramp": RampScorer,
    "calibration": Calibration,
    "mean": MeanFuser,
    "stack": StackFuser,
}
