"""The kept sensors' fused model, for new rows."""

from sensoradd._checks import profiles_of
from sensoradd._deploy.by_event import ByEvent
from sensoradd._deploy.cascade import Cascade, CascadePredictor
from sensoradd._deploy.from_logs import recipe_of, windows_of
from sensoradd._deploy.inputs import Member
from sensoradd._deploy.loading import load_model, load_predictor
from sensoradd._deploy.model import FusedModel, predictor_of
from sensoradd._deploy.predictor import Predictor
from sensoradd._deploy.residuals import Residuals
from sensoradd._deploy.stages import CascadePlan, Stage
