"""The batch engine. Start at `run.py`. The tools use only public names, and those exported here."""

from sensoradd._engine.affordable import fits
from sensoradd._engine.alarm import ON_AVERAGE, Aim, Alarm, OperatingPoint
from sensoradd._engine.config import Config
from sensoradd._engine.deployed import (
    Cascade,
    CascadePredictor,
    Findings,
    FusedModel,
    NewRows,
    Predictor,
    as_warnings,
    load_predictor,
    predictor_of,
)
from sensoradd._engine.order import GivenOrder, MarkOrder
from sensoradd._engine.outcome import Outcome
from sensoradd._engine.run import Run, Step, step_until_stop
from sensoradd._engine.source import Source
from sensoradd._engine.subsets import SubsetEvaluator
from sensoradd._engine.table import Table, check_names
from sensoradd._engine.usage import Usage
from sensoradd.fusion._joint.fusion import JointFuser
from sensoradd.fusion._mean import Votes
from sensoradd.fusion._refit import predict, refined, start_tally
from sensoradd.fusion._stack import StackFuser
from sensoradd.measures._evaluator import Evaluator
from sensoradd.measures._ranking import Ranking
from sensoradd.measures._tasks import (
    MEASURE_NAMES,
    MEASURES,
    all_measures,
    check_measure,
    evaluator_of,
    per_class,
)
from sensoradd.models._learner import FittedModel
from sensoradd.models._sklearn import FittedSklearn, as_input
from sensoradd.rules._combining import check_rule
