"""Converts a `LiveController`'s objects to the data of its file, and back."""

from dataclasses import replace
from typing import Any

from sensoradd._archive import PathLike, UnstorableError
from sensoradd._data import Moments
from sensoradd.live import _format
from sensoradd.live._buffer import LabelBuffer
from sensoradd.live._evidence import PemBlock, RecentRows
from sensoradd.live._format import FORMAT
from sensoradd.live._offers import Offer
from sensoradd.live._schema import (
    Data,
    buffer_fields,
    describe_buffer,
    errors_as_damage,
    restore_monitor,
    to_data,
)
from sensoradd.live._trials.active import ActiveRow, ActiveSensor, ActiveSensors
from sensoradd.live._trials.candidate import Candidate
from sensoradd.live._trials.schedule import Search, Trial
from sensoradd.live._trials.trial_state import TrialState
from sensoradd.models import GaussianNB, Ramp

_MODELS = {"ramp": Ramp, "gaussian": GaussianNB}
_CODE = ("rule", "detector", "on_trial", "on_drift")
"""The settings that may be code, which no file holds."""


def save(path: PathLike, settings: Data, state: TrialState) -> None:
    """Write a controller's settings and state, noting the settings that are code."""
    model, names = settings["model"], {kind: name for name, kind in _MODELS.items()}
    if model is not None and type(model) not in names:
        raise TypeError(
            f"The file holds plain data, so it cannot hold a {type(model).__name__}. Use pickle "
            "on the controller, as river does for its models, and load only files that you trust."
        )
    code = [name for name in _CODE if not _is_data(settings[name])]
    settings = settings | dict.fromkeys(code)
    settings["model"] = None if model is None else (names[type(model)], model.half_life)
    FORMAT.save(path, _describe(state, settings, code))


def read(path: PathLike) -> tuple[Data, Data]:
    """Return the constructor's arguments that a file holds, and its whole checked content."""
    content = FORMAT.load(path)
    with errors_as_damage(path):
        run = _format.checked(content)
        model = run["settings"]["model"]
        return run["settings"] | {"model": model and _MODELS[model[0]](model[1])}, run


def restore(run: Data, fresh: TrialState) -> TrialState:
    """Return the state that a file's checked content describes."""
    config = fresh.config

    def built(record: Data) -> Data:
        """Return a record with objects in place of the records within it."""
        return record | {key: make(record[key]) for key, make in makers.items() if key in record}

    makers: Data = {
        "moments": lambda moments: Moments(**moments),
        "block": lambda block: PemBlock(**block),
        "alone": lambda block: PemBlock(**block),
        "recent": lambda recent: RecentRows(**recent),
        "fusion": lambda fusion: replace(config.fusion, **built(fusion)),
        "model": lambda model: replace(config.model, **built(model)),  # type: ignore[type-var]
        "sensors": lambda sensors: [ActiveSensor(**built(sensor)) for sensor in sensors],
        "offers": lambda offers: {offer["name"]: Offer(**offer) for offer in offers},
        "trials": lambda trials: [Trial(**trial) for trial in trials],
        "search": lambda search: Search(**built(search)),
        "buffer": lambda buffer: LabelBuffer(
            fresh.buffer.max_pending, **buffer_fields(buffer, ActiveRow)
        ),
        "monitor": lambda monitor: restore_monitor(monitor, fresh.monitor.template),
        "active": lambda active: ActiveSensors(**built(active)),
        "candidate": lambda candidate: candidate and Candidate(**built(candidate)),
    }
    state = replace(fresh, **built({k: v for k, v in run.items() if k not in ("settings", "code")}))
    state.probability(state.score({}, None, remember=False))  # Misshapen models fail here.
    return state


def _describe(state: TrialState, settings: Data, code: list[str]) -> Data:
    """Return the content of the file."""
    search = state.search
    model = _format.MODELS[_format.model_name(settings)]
    offers = to_data(search.offers.values(), [_format.OFFER])
    sensors = [to_data(s, _format.SENSOR | {"model": model}) for s in state.active.sensors]
    sections = {
        "buffer": describe_buffer(state.buffer, _format.ROW),
        "active": to_data(state.active, _format.ACTIVE, sensors=sensors),
        "search": to_data(search, _format.SEARCH, offers=offers),
        "candidate": state.candidate and to_data(state.candidate, _format.CANDIDATE),
    }
    return to_data(state, _format.RUN, settings=settings, code=code, **sections)


def _is_data(value: Any) -> bool:
    try:
        FORMAT.dumps(value)
    except UnstorableError:
        return False
    return True
