"""Reads a model file and runs the model once, so that inconsistent parts fail at loading."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sensoradd._archive import PathLike, damaged
from sensoradd._data import Readings, Recipe
from sensoradd._deploy.cascade import Cascade, CascadePredictor
from sensoradd._deploy.inputs import Member
from sensoradd._deploy.model import FusedModel
from sensoradd._deploy.parts import MODEL
from sensoradd._deploy.predictor import OPTIONAL, Predictor
from sensoradd._utils import check_number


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
    """Return the predictor in a model file."""
    stored = MODEL.load(path)
    try:
        members = tuple(_with_recipe(member, stored) for member in stored["members"])
        fields = {name: stored[name] for name in OPTIONAL if name in stored}
        plan = stored.get("cascade")
        kind = Predictor if plan is None else partial(CascadePredictor, plan=plan)
        predictor = kind(members, stored["fuser"], stored["share"], **fields)
        _try_out(predictor)
    except Exception as error:
        raise damaged(str(path), "its parts do not make a model") from error
    return predictor


def _with_recipe(member: Member, stored: dict[str, Any]) -> Member:
    """Version 2 has only the length of the window, and one for all the sensors."""
    window = stored.get("window", member.schema.window)
    recipe = Recipe(length=window) if isinstance(window, int | float) else window
    return replace(member, schema=replace(member.schema, window=recipe))


def _try_out(predictor: Predictor) -> None:
    """Raise unless a predictor, and any stages of it, give sound answers on made-up rows."""
    members, task = predictor.members, predictor.task
    if not all(isinstance(member.name, str) for member in members):
        raise TypeError("A sensor's name is text.")
    rng, cells = np.random.default_rng(0), [0.0, 1.0, np.nan]
    blocks = [Readings(m.schema, rng.choice(cells, (len(m.schema.columns), 20))) for m in members]
    p = np.concatenate([[predictor.baseline], predictor.predict(blocks, 20)])
    check_number("prediction", np.abs(p - 0.5).max(), 0, 0.5 if task.classes else np.inf)
    task.decode(np.arange(max(len(task.classes), 2)))
    if isinstance(predictor, CascadePredictor):
        for stage, own in zip(predictor.plan.stages, predictor.stages, strict=True):
            _try_out(own)
            for number in *stage.band, *stage.rescaled(p):
                check_number("probability", np.clip(number, 0, 1))
