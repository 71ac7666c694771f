"""The built-in parts that a file may hold, under the names that files know them by.

These names and the classes' field names are a format: every later release must read them.
"""

from sensoradd._readings import Readings, Schema
from sensoradd.fusion._calibration import Calibration
from sensoradd.fusion._dynamic import DynamicFuser
from sensoradd.fusion._joint import JointFuser
from sensoradd.fusion._joint_gaussians import Gaussians
from sensoradd.fusion._joint_members import Lens, Members
from sensoradd.fusion._joint_outside import OutsideMember
from sensoradd.fusion._mean import MeanFuser
from sensoradd.fusion._meta import ArbiterFuser, CombinerFuser, Ruling
from sensoradd.fusion._stack import StackFuser
from sensoradd.fusion._tree import Tree
from sensoradd.fusion._voting import BayesFuser, ConfidenceFuser, MajorityFuser, WeightedFuser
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
    "joint": JointFuser,
    "joint-members": Members,
    "joint-lens": Lens,
    "joint-gaussians": Gaussians,
    "joint-classifier": OutsideMember,
    "majority": MajorityFuser,
    "bayes": BayesFuser,
    "weighted": WeightedFuser,
    "confidence": ConfidenceFuser,
    "tree": Tree,
    "combiner": CombinerFuser,
    "arbiter": ArbiterFuser,
    "arbiter-ruling": Ruling,
    "dynamic": DynamicFuser,
}
