"""Picks the batch learner or the stream form for any model that the caller passes."""

from typing import Any

from sensoradd._data import BOOLEAN, Task
from sensoradd._utils import check_part
from sensoradd.models._gaussian import GaussianLearner
from sensoradd.models._incremental import STREAMS, ForgettingLearner, Ramp
from sensoradd.models._learner import Learner, refuse_weights
from sensoradd.models._ramp import RampLearner
from sensoradd.models._river import RiverLearner, RiverStream, river_serves
from sensoradd.models._streams import Stream


def as_learner(model: Any, task: Task, seed: int = 0, weighted: bool = False) -> Learner:
    """Wrap a private copy of `model`, or raise if it cannot serve the task and `weighted` rows.

    Each part of it that has no seed of its own gets one.
    """
    if type(model) is Ramp and model.half_life is None:
        return RampLearner(task)
    check_model(model, task)
    if not hasattr(model, "learn_one"):
        from sensoradd.models._sklearn import sklearn_learner

        return sklearn_learner(model, task, seed, weighted)
    if type(model) not in STREAMS:
        return RiverLearner(model, seed, weighted)
    if model.half_life is None:
        return GaussianLearner()
    return refuse_weights(model) if weighted else ForgettingLearner(as_stream(model, seed))


def as_stream(model: Any, seed: int, pos_label: Any = None) -> Stream:
    """Return the stream form of a private copy of `model`, before any row."""
    for method in ("learn_one", "predict_proba_one"):
        check_part("model", model, [method], "models.Ramp() or a river classifier")
    if type(model) in STREAMS:
        return STREAMS[type(model)](model.half_life)
    return RiverStream(model, seed, pos_label)


def check_model(model: Any, task: Task = BOOLEAN) -> None:
    """Raise unless `model` is in river's or scikit-learn's style, and can serve the task."""
    wanted = "classifier" if task.classes else "regressor"
    wanted += " for several classes" if task.shape else ""
    check_part("model", model, ["learn_one", "fit"], f"models.Ramp() or a {wanted}")
    serves = river_serves
    if not hasattr(model, "learn_one"):
        from sensoradd.models._sklearn import sklearn_serves as serves
    if not serves(model, task):
        raise TypeError(
            f"{type(model).__name__} cannot serve task={task.name!r}. Use models.Ramp() with no "
            f"half-life, or a river or scikit-learn {wanted}."
        )
