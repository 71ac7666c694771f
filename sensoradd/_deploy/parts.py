"""The schema of a model file. Every later release must read these names and fields."""

import numpy as np

from sensoradd._archive import Format, Part
from sensoradd._checks import Profile
from sensoradd._data import (
    Binary,
    Calibration,
    Multiclass,
    Notation,
    Readings,
    Regression,
    Schema,
    Softmax,
)
from sensoradd._deploy.by_event import Persistence
from sensoradd._deploy.inputs import Member
from sensoradd._deploy.residuals import Residuals
from sensoradd._deploy.stages import CascadePlan, Stage
from sensoradd.fusion._blend import BlendFuser
from sensoradd.fusion._joint.discriminants import Gaussians, Members, Scaler
from sensoradd.fusion._joint.fusion import JointFuser
from sensoradd.fusion._joint.ramp_members import RampColumn, RampMembers
from sensoradd.fusion._joint.regressors import Regressors, Spline
from sensoradd.fusion._joint.user_model import OutsideMember
from sensoradd.fusion._mean import MeanFuser
from sensoradd.fusion._published.dynamic import DynamicFuser
from sensoradd.fusion._published.meta import ArbiterFuser, CombinerFuser, FittedArbiter
from sensoradd.fusion._published.tree import Tree
from sensoradd.fusion._published.voting import (
    BayesFuser,
    ConfidenceFuser,
    MajorityFuser,
    SignedFuser,
    WeightedFuser,
)
from sensoradd.fusion._stack import StackFuser
from sensoradd.fusion._window import Standardiser, WindowFuser
from sensoradd.measures._functions import SpecificityAt
from sensoradd.models._basis import Basis
from sensoradd.models._gaussian import FittedGaussian
from sensoradd.models._learner import Abstainer, GivenProbabilities
from sensoradd.models._ramp import FittedRamp, FittedRidge
from sensoradd.models._trees import Trees


def _check_trees(trees: Trees) -> None:
    """Raise unless every path ends at a leaf. A trial on a few rows would follow only some."""
    arrays = trees.feature, trees.threshold, trees.missing_left, trees.left, trees.right
    nodes, children = np.arange(len(trees.value)), np.array([trees.left, trees.right])
    if any(array.shape != nodes.shape for array in arrays) or children.dtype.kind != "i":
        raise ValueError("The arrays of a tree do not fit together.")
    if not ((children == -1).all(axis=0) | ((nodes < children) & (children < len(nodes)))).all():
        raise ValueError("A node of a tree has a child that is not a later node.")
    if trees.feature.dtype.kind != "i" or trees.feature.min() < -2:  # A leaf may have -2.
        raise ValueError("A node of a tree asks for a feature that cannot exist.")


PARTS: dict[str, Part] = {
    "schema": Part(Schema, "columns categories dtypes"),
    "readings": Part(Readings, "schema values texts"),
    "basis": Part(Basis, "knots categorical centre"),
    "abstainer": Part(Abstainer),
    "given-probabilities": Part(GivenProbabilities, "share"),
    "gaussian": Part(FittedGaussian, "statistics categorical"),
    "ramp": Part(FittedRamp, "basis weights midpoint"),
    "calibration": Part(Calibration, "slope intercept"),
    "mean": Part(MeanFuser),
    "stack": Part(StackFuser, "weights calibration"),
    "joint": Part(JointFuser, "members weights calibration dropouts"),
    "joint-members": Part(RampMembers, "lenses=columns models"),
    "joint-lens": Part(RampColumn, "sensor column ramps level=zscore scale steady=complete"),
    "joint-models": Part(Members, "scalers model trees"),
    "joint-scaler": Part(Scaler, "sensor column basis scale complete"),
    "trees": Part(Trees, "feature threshold missing_left left right value", _check_trees),
    "joint-gaussians": Part(Gaussians, "counts means scatter"),
    "joint-classifier": Part(OutsideMember, "scorer=model sensors"),
    "binary": Part(Binary, "classes"),
    "multiclass": Part(Multiclass, "classes"),
    "regression": Part(Regression, "centre scale"),
    "ridge": Part(FittedRidge, "task basis weights centre means"),
    "softmax": Part(Softmax, "power slope"),
    "blend": Part(BlendFuser, "task weights members softmax"),
    "joint-regressors": Part(Regressors, "task splines weights intercept trees corrections"),
    "joint-spline": Part(Spline, "column basis line complete"),
    "window": Part(WindowFuser, "standardiser weights intercepts trees share blend forest"),
    "window-standardiser": Part(Standardiser, "column level centre scale"),
    "majority": Part(MajorityFuser),
    "bayes": Part(BayesFuser),
    "weighted": Part(WeightedFuser, "weights"),
    "weighted-signed": Part(SignedFuser, "weights"),
    "confidence": Part(ConfidenceFuser),
    "tree": Part(
        Tree,
        "centres scales feature threshold missing_left left right log_ratio=value",
        _check_trees,
    ),
    "combiner": Part(CombinerFuser, "scorer=model"),
    "arbiter": Part(ArbiterFuser, "rulings=arbiters"),
    "arbiter-ruling": Part(FittedArbiter, "scorer=model log_ratio"),
    "dynamic": Part(DynamicFuser, "method neighbors memory categorical errors weights"),
    "member": Part(Member, "name schema scorer=model ready_made clashes profiles notation"),
    "notation": Part(Notation, "missing below_limit"),
    "cascade": Part(CascadePlan, "order stages loss"),
    "cascade-stage": Part(Stage, "size fuser calibration cost band share"),
    "profile": Part(
        Profile,
        "rows gaps longest_gap longest_run quantiles small mode mode_count next_count partial",
    ),
}
"""The parts of a model, as the files of live and adaptive runs also hold them."""

MODEL = Format(
    "model",
    3,
    PARTS
    | {  # These fields serve logs and quantities, so a stream's file does without them.
        "schema": Part(Schema, "columns categories dtypes window"),
        "basis": Part(Basis, "knots categorical centre stops"),
        "regression": Part(Regression, "centre scale limits"),
        "persistence": Part(Persistence, "rows step time by"),
        "residuals": Part(Residuals, "centres quantiles overall covered rows size"),
        "specificity-at": Part(SpecificityAt, "sensitivity"),
    },
)
