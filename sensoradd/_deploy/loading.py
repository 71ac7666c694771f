"""Reads a model file of any version."""

from dataclasses import replace

from sensoradd._archive import PathLike
from sensoradd._data import Recipe
from sensoradd._deploy.cascade import Cascade, CascadePredictor
from sensoradd._deploy.model import FusedModel
from sensoradd._deploy.parts import MODEL
from sensoradd._deploy.predictor import OPTIONAL, Predictor


def load_model(path: PathLike) -> FusedModel:
    """Read the model at `path`, which `FusedModel.save` wrote in this release or an earlier one.

    A saved `Cascade` comes back as one, and a model keeps its threshold. Nothing in the file is run
    as code. A foreign, damaged or newer file raises ValueError.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from sensoradd import Controller, Sensor
    >>> result = Controller([0, 1] * 50).run([Sensor("heat", [36.5, 39.0] * 50)])
    >>> with TemporaryDirectory() as folder:
    ...     result.model.save(f"{folder}/fever.model")
    ...     model = load_model(f"{folder}/fever.model")
    >>> model.predict_proba_one({"heat": 39.2})[True] > 0.9
    True
    """
    predictor = load_predictor(path)
    return Cascade(predictor) if isinstance(predictor, CascadePredictor) else FusedModel(predictor)


def load_predictor(path: PathLike) -> Predictor:
    stored, members = MODEL.load(path), []
    for member in stored["members"]:
        # Version 2 has only the length of the window, and one for all the sensors.
        window = stored.get("window", member.schema.window)
        recipe = Recipe(length=window) if isinstance(window, int | float) else window
        members.append(replace(member, schema=replace(member.schema, window=recipe)))
    fields = {name: stored[name] for name in OPTIONAL if name in stored}
    predictor = Predictor(tuple(members), stored["fuser"], stored["share"], **fields)
    plan = stored.get("cascade")
    return predictor if plan is None else CascadePredictor(**vars(predictor), plan=plan)
