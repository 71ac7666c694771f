"""The kept sensors' fused model, for new rows."""

from sensoradd._checks import Findings, as_warnings, profiles_of
from sensoradd._engine.deployed.cascade import Cascade, CascadePredictor
from sensoradd._engine.deployed.inputs import Member, NewRows
from sensoradd._engine.deployed.loading import load_model, load_predictor
from sensoradd._engine.deployed.model import FusedModel, predictor_of
from sensoradd._engine.deployed.predictor import Predictor
from sensoradd._engine.deployed.stages import CascadePlan, Stage
