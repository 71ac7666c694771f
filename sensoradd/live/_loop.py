"""What both stream controllers do: predict a row, learn when its label comes, and give a result."""

import inspect
import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
from river import base

from sensoradd._data import Binary, Response, blocks_of, is_serial
from sensoradd._deploy import Predictor
from sensoradd._search.nested import Nested
from sensoradd._search.outcome import frontier_of
from sensoradd._utils import FEWEST_RARER, Lock, SensorWarning, emit, rarer_count, synchronized
from sensoradd._utils.checks import brief, check_choice, check_count, listing, plain
from sensoradd.estimate import Estimate
from sensoradd.live._buffer import MAX_PENDING, LabelBuffer
from sensoradd.live._evidence import DriftMonitor, RecentRows
from sensoradd.live._reader import Offer
from sensoradd.measures import pem
from sensoradd.measures._evaluator import evaluator_of
from sensoradd.measures._interval import interval
from sensoradd.result import Result, Snapshot, Usage

logger = logging.getLogger(__name__)

_NAMED_IDS = 100
"""Python remembers every distinct warning for good, so later unknown ids go unnamed."""

_BLOCKS = 10
"""Where labels come in runs, the error counts so many blocks of time. Unlike in `in_blocks`,
the scores need not look serial, because a model that is learning shifts them from run to run."""

_LEAST_PEM = 0.02
"""The PEM's lower bound must pass this. A result read at many rows often passes 0 by luck."""

_NO_SIGNAL = (
    "The sensors in use, if any, do not rank the latest rows clearly better than chance. "
    "Do not buy on this result: check the labels, let more rows pass, or try other sensors."
)


@dataclass(eq=False, kw_only=True)
class StreamState(ABC):
    """What the state of every stream holds. `negative` is the negative label, once one has come."""

    pos_label: Any
    buffer: LabelBuffer[Any]
    monitor: DriftMonitor
    negative: Hashable = None

    @property
    def classes(self) -> tuple[Any, Any]:
        """The caller's negative and positive label."""
        positive = True if self.pos_label is None else plain(self.pos_label)
        if (negative := self.negative) is None:
            is_bit = type(positive) is int and positive in (0, 1)
            negative = 1 - positive if is_bit else not positive
        if isinstance(negative, Real) and positive in (0, 1):  # True and 1 are one label.
            positive = type(negative)(positive)  # type: ignore[call-arg]
        return negative, positive

    def is_positive(self, y: Any) -> bool:
        """Check a label, and tell whether it is positive."""
        if not _is_label(y):
            raise ValueError(f"y must be one label, got {brief(y)}. Skip a row that has none.")
        positive = 1 if self.pos_label is None else self.pos_label
        is_third = self.negative is not None and y not in (self.negative, positive)
        if is_third or (self.pos_label is None and y not in (1, 0, -1)):
            raise ValueError(
                f"y is {brief(plain(y))}, but labels must be binary, here {listing(self.classes)}. "
                "Say which is positive with pos_label, or pass a comparison such as y == value."
            )
        return bool(y == positive)

    @abstractmethod
    def score(self, x: Mapping[Any, Any], id: Any, remember: bool) -> Any:
        """Read and score a row. Unless `remember`, nothing changes."""

    @abstractmethod
    def probability(self, row: Any) -> float:
        """Return a scored row's probability of being positive."""

    def enter(self, row: Any, id: Hashable) -> Iterable[SensorWarning]:
        """Count a scored row, and buffer it if it has an id. Return any warnings."""
        self.buffer.enter(row, id)
        return ()

    def label(self, row: Any, y: bool) -> None:
        """Take a row's label, as soon as it comes."""
        self.buffer.label(row, y)

    @abstractmethod
    def learn(self, row: Any) -> Iterable[Any]:
        """Learn a labelled row once the buffer releases it. Return any events to announce."""

    def summarise(
        self,
        latest: RecentRows,
        model: Predictor,
        *,
        costs: Sequence[float],
        searched: bool,
        warnings: Iterable[SensorWarning],
        gains: Sequence[float] = (),
        fewest_rows: int = 0,
        usage: Usage | None = None,
        **rest: Any,
    ) -> Result:
        """Return the result for the sensors of this `model`, which have these `costs` of keeping.

        An empty set means no signal once the run has `searched`. The frontier lists the sets before
        each of the last sensors' `gains`. There is no estimate from under `fewest_rows`.
        """
        y, scores, estimate = np.array(latest.y, bool), np.array(latest.scores, float), None
        if rarer_count(y) >= FEWEST_RARER and len(y) >= fewest_rows:
            groups = blocks_of(Response(y), _BLOCKS) if is_serial(y) else None
            estimate = Estimate(*interval(evaluator_of(pem, Response(y, groups)), scores))
        kept, score = tuple(member.name for member in model.members), latest.pem
        sizes = range(len(kept) - len(gains), len(kept) + 1)
        frontier = [
            (kept[:n], n, math.fsum(costs[:n]), score - math.fsum(gains[i:]), n == len(kept))
            for i, n in enumerate(sizes)
            if n
        ]
        found = [*warnings, *self.buffer.warnings()]
        if (estimate and estimate.low <= _LEAST_PEM) if kept else searched:
            found.insert(0, SensorWarning("no_signal", _NO_SIGNAL))
        ranking = pd.Series(scores, pd.Index(latest.ids, tupleize_cols=False), name="score")
        model = replace(model, task=Binary(self.classes, self.pos_label))
        return Result(
            sensors=kept,
            score=score,
            rows=len(y),
            measure="pem",
            keep_cost=math.fsum(costs),
            ranking=ranking.sort_values(ascending=False, kind="stable"),
            warnings=tuple(found),
            _outcome=Snapshot(model, Nested(estimate, {}), pem, frontier_of(frontier), usage),
            **rest,
        )


_State = TypeVar("_State", bound=StreamState)


class StreamController(base.Classifier, Generic[_State]):
    """A river classifier that says which sensors to read, and matches late labels to their rows."""

    _state: _State

    def _set_up(
        self, sensors: Any, costs: Any, pos_label: Any, max_pending: int
    ) -> dict[str, Offer]:
        """Check and keep the settings that every stream has, and return the sensors on offer."""
        if pos_label is not None and not _is_label(pos_label):
            raise TypeError(f"pos_label must be one label, got {brief(pos_label)}.")
        check_count("max_pending", max_pending, 1, MAX_PENDING)
        if not isinstance(sensors, Mapping):
            raise TypeError(
                f'sensors must map names to columns, as in {{"pump": ["flow", "heat"]}}; got '
                f"{brief(sensors)}."
            )
        if not isinstance(costs := {} if costs is None else costs, Mapping):
            raise TypeError(f"costs must map sensor names to numbers, got {brief(costs)}.")
        offers = {name: Offer.of(name, keys, costs.get(name, 1)) for name, keys in sensors.items()}
        for name in costs:
            check_choice("A name in costs", name, offers)
        # river reads every setting back under its own name, to clone and to print.
        self.sensors = {name: list(offer.keys) for name, offer in offers.items()}
        self.costs = dict(costs) or None
        self.pos_label, self.max_pending, self._lock = pos_label, max_pending, Lock()
        return offers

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
        _check_id(id)
        p = self._predict(_read_row(x), id)
        negative, positive = self._state.classes
        return {negative: 1 - p, positive: p}

    @synchronized
    def learn_one(self, x: dict[Any, Any], y: Any, id: Hashable | None = None) -> None:
        """Learn the label `y` of a row.

        With an `id`, the label is matched to the readings and scores held since the prediction, and
        `x` is not read. An id that is not awaiting a label gives the warning `unknown_id`. Without
        an id, the row `x` is scored now, unless an `AdaptiveController` holds it already.
        """
        state, buffer = self._state, self._state.buffer
        _check_id(id)
        positive = state.is_positive(y)
        id = self._id_of(_read_row(x)) if id is None else id
        if id is None:
            row = state.score(_read_row(x), None, True)
            events = state.enter(row, None)
        elif id in buffer.pending:
            row, events = buffer.take(id), ()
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

    def _predict(self, x: Mapping[Any, Any], id: Hashable) -> float:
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

    def _announce(self, event: Any) -> None:
        """Log an event, and raise it if it is a warning."""
        logger.info("%s", event)
        if isinstance(event, SensorWarning):
            emit([event])

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"sensors": {"form": "popup_window", "site": "https"}}


def _unknown_id(id: Hashable, unmatched: int) -> SensorWarning:
    which = f"the id {brief(id)}" if unmatched <= _NAMED_IDS else "yet another id"
    return SensorWarning(
        "unknown_id",
        f"A label for {which} was ignored: that row was never predicted, has a label already, or "
        "has expired. Pass the same id to predict_proba_one, or raise max_pending.",
    )


def _read_row(x: Any) -> Mapping[Any, Any]:
    if isinstance(x, Mapping):
        return x
    if isinstance(x, pd.Series):
        return dict(x)
    raise TypeError(f"x must be a dict from column to reading, got {brief(x)}.")


def _check_id(id: Any) -> None:
    """Raise unless `id` can be looked up again."""
    if not pd.api.types.is_hashable(id) or id != id:
        raise TypeError(f"id must be a number, text, time or tuple of those; got {brief(id)}.")


def _is_label(value: Any) -> bool:
    return pd.api.types.is_hashable(value) and not pd.isna(value)
