"""The loop that both controllers of a stream run: predict a row, and learn when its label comes."""

import inspect
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Generic, Protocol, TypeVar

from river import base

from sensoradd._utils import Lock, SensorWarning, brief, emit, plain, synchronized
from sensoradd.live import _inputs
from sensoradd.live._buffer import LabelBuffer
from sensoradd.result import Result

_NAMED_IDS = 100
"""Python remembers every distinct warning for good, so later unknown ids go unnamed."""


class StreamState(Protocol):
    """The interface between the loop and a controller's state.

    `negative` is the negative label, or None until one has been seen.
    """

    negative: Any

    @property
    def buffer(self) -> LabelBuffer[Any]:
        """The rows that await their label or their turn."""

    def score(self, x: Mapping[Any, Any], id: Any, remember: bool) -> Any:
        """Read and score a row. Unless `remember`, nothing changes."""

    def probability(self, row: Any) -> float:
        """Return a scored row's probability of being positive."""

    def enter(self, row: Any, id: Hashable | None) -> Iterable[Any]:
        """Count a scored row, and buffer it if it has an id. Return any events to announce."""

    def label(self, row: Any, y: bool) -> None:
        """Take a row's label, as soon as it comes."""

    def learn(self, row: Any) -> Iterable[Any]:
        """Learn a labelled row once the buffer releases it. Return any events to announce."""


_State = TypeVar("_State", bound=StreamState)


class StreamController(base.Classifier, Generic[_State]):
    """A river classifier that says which sensors to read, and matches late labels to their rows."""

    pos_label: Any
    _lock: Lock
    _state: _State

    @synchronized
    def predict_proba_one(  # type: ignore[override]
        self, x: dict[Any, Any], id: Hashable | None = None
    ) -> dict[Any, float]:
        """Map the two labels to their probabilities for the row `x`, a dict of columns.

        The negative label is given as False until one has been learned. An absent column counts as
        missing. With an `id`, the row and its scores are held until `learn_one` brings its label.
        Without one, a `LiveController` changes nothing, and an `AdaptiveController` knows the row
        again by its readings.
        """
        _inputs.check_id(id)
        p = self._predict(_inputs.read_row(x), id)
        negative, positive = _inputs.both_labels(self.pos_label, self._state.negative)
        return {negative: 1 - p, positive: p}

    @synchronized
    def learn_one(self, x: dict[Any, Any], y: Any, id: Hashable | None = None) -> None:
        """Learn the label `y` of a row.

        With an `id`, the label is matched to the readings and scores held since the prediction, and
        `x` is not read. An id that is not awaiting a label gives the warning `unknown_id`. Without
        an id, the row `x` is scored now, unless an `AdaptiveController` holds it already.
        """
        state, buffer = self._state, self._state.buffer
        _inputs.check_id(id)
        positive = _inputs.read_label(y, self.pos_label, state.negative)
        id = self._id_of(_inputs.read_row(x)) if id is None else id
        if id is None:
            row = state.score(_inputs.read_row(x), None, True)
            events = state.enter(row, None)
        elif id in buffer.pending:
            row, events = buffer.pending.pop(id), ()
        else:
            buffer.unmatched += 1
            emit([_unknown_id(id, buffer.unmatched)])
            return
        if not positive:
            state.negative = plain(y)
        state.label(row, positive)
        for event in events:
            self._announce(event)
        for due in buffer.release():
            for event in list(state.learn(due)):
                self._announce(event)

    @synchronized
    def result(self) -> Result:
        """Return the sensors in use, with the evidence for them. You may call it at any row."""
        result = self._describe()
        emit(result.warnings)
        return result

    def _predict(self, x: Mapping[Any, Any], id: Hashable | None) -> float:
        """Return a row's probability. If it has an id, count it and hold it for its label."""
        row = self._state.score(x, id, id is not None)
        p = self._state.probability(row)
        for event in () if id is None else self._state.enter(row, id):
            self._announce(event)
        return p

    def _id_of(self, x: Mapping[Any, Any]) -> Hashable | None:
        """Return the id of the held row that a label without an id belongs to, if there is one."""
        return None

    def _settings(self, constructor: type) -> dict[str, Any]:
        """Return the arguments of this `constructor`, which a subclass's may differ from."""
        return {name: getattr(self, name) for name in inspect.signature(constructor).parameters}

    @abstractmethod
    def _describe(self) -> Result:
        """Return the result of the run so far."""

    @abstractmethod
    def _announce(self, event: Any) -> None:
        """Report an event to the caller, through the log, a warning or a callback."""


def _unknown_id(id: Hashable, unmatched: int) -> SensorWarning:
    which = f"the id {brief(id)}" if unmatched <= _NAMED_IDS else "yet another id"
    return SensorWarning(
        "unknown_id",
        f"A label for {which} was ignored: that row was never predicted, has a label already, or "
        "has expired. Pass the same id to predict_proba_one, or raise max_pending.",
    )
