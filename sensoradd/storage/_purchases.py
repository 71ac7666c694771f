"""Calls sensors' functions, and holds on to what they return through any error or interrupt.

A function that has delivered is never asked for the same rows again, whatever it delivered.
"""

import logging
import operator
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, count, islice
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._data import Cells, Labels, index_of, iter_rows, materialise, snapshot
from sensoradd._search.source import check_readings, read_probabilities
from sensoradd._utils import Bools
from sensoradd.sensor import Sensor
from sensoradd.storage._entries import Call, Lot, Rejected, starts_with, storable
from sensoradd.storage._journal import Journal
from sensoradd.storage._new_rows import asked_lot

logger = logging.getLogger(__name__)

_ENDINGS = [signal.Signals[name] for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
"""The signals by which a scheduler, or a terminal that closes, asks a process to end."""


def get(journal: Journal, sensor: Sensor, labels: Labels) -> None:
    """Have the readings of a sensor's function for these labels, and buy them if need be."""
    name, stock = sensor.name, journal.stocks[sensor.name]
    if sensor.row_cost is not None:
        get_rows(journal, sensor, labels)
        if not stock.lots:
            raise _unusable(journal, sensor)
    elif stock.lots and (stock.lots[0].whole or name in journal.steps):  # Tastes are not enough.
        logger.info("Sensor %r was bought before, and is not paid for again.", name)
        if sensor.ready_made:  # Maybe bought as readings.
            for i, lot in enumerate(stock.lots):
                cells = Cells.of(name, lot.to_frame())
                stock.lots[i] = replace(lot, readings=read_probabilities(cells))
    elif stock.rejected is not None:
        journal.record(_checked_again(journal, sensor, labels, stock.rejected), name)
    else:
        _buy(journal, sensor, labels.ids, partial(_whole_lot, journal, sensor, labels))


def get_rows(journal: Journal, sensor: Sensor, labels: Labels, rows: Bools | None = None) -> None:
    """Ask an on-demand sensor, in one call, for those of the marked `rows` that it lacks."""
    stock = journal.stocks[sensor.name]
    journal.flush()
    while len(ids := labels.ids[stock.lacks(labels, rows)]):
        _buy(journal, sensor, ids, partial(asked_lot, sensor, stock, labels, ids))


def _whole_lot(journal: Journal, sensor: Sensor, labels: Labels, data: Any) -> Lot:
    return journal.whole_lot(sensor.name, *check_readings(sensor, data, labels), labels.ids)


def _checked_again(journal: Journal, sensor: Sensor, labels: Labels, rejected: Rejected) -> Lot:
    """Accept readings that failed by the script's fault, such as scores as probabilities."""
    data, ids = rejected.data, rejected.ids
    if ids is None:
        raise _unusable(journal, sensor)
    by_id = labels.index is not None and index_of(data) is not None
    if by_id or starts_with(storable(labels.ids), ids):
        with suppress(TypeError, ValueError):  # They may fit today's labels, or else their own.
            return _whole_lot(journal, sensor, labels, data)
    earlier = Labels(np.zeros(len(ids)), None if labels.index is None else ids)
    try:
        return _whole_lot(journal, sensor, earlier, data)
    except (TypeError, ValueError) as error:
        error.add_note(_advice(journal, sensor))
        _hand_back(error, sensor.name, data)
        raise


def _buy(journal: Journal, sensor: Sensor, ids: pd.Index, check: Callable[[Any], Lot]) -> None:
    """Call the sensor's function. What it returns is kept, and goes with any exception."""
    name, stock, whole = sensor.name, journal.stocks[sensor.name], sensor.row_cost is None
    delivery, stored = Delivery(f"Sensor {name!r}", len(ids)), storable(ids)
    calls = len(stock.calls)

    def receive(rejecting: type[BaseException]) -> None:
        """Check and keep the delivery. After an error of that type, keep it as it came."""
        try:
            lot = check(delivery.read())
        except rejecting as error:
            if not delivery.broken:
                try:
                    journal.keep(name, Rejected.of(delivery.data, delivery.complete, stored))
                    error.add_note(_advice(journal, sensor))
                except (OSError, ValueError) as fault:
                    error.add_note(" ".join([str(fault), *getattr(fault, "__notes__", [])]))
            raise
        journal.keep(name, lot)

    def rescue(error: BaseException) -> None:
        """Finish what an interrupt cut short, or store the rows of a source that broke off."""
        if delivery.broken:
            journal.record(Rejected.of(delivery.data, False, pd.Index([])), name)
        elif isinstance(error, Exception):
            return
        elif journal.unsaved or len(stock.calls) > calls:
            journal.flush()
        else:
            receive(rejecting=BaseException)

    signals = delivery.before_termination() if journal.path else nullcontext()
    with journal.room_for(len(ids), whole), signals:
        if stock.waiting and journal.path:
            logger.warning("Calling sensor %r again: an earlier call never delivered.", name)
        call = Call(float(sensor.cost), sensor.row_cost or 0.0, None if whole else stored)
        journal.record(call, name)
        if len(stock.calls) > calls:  # Bought by a writer that slipped past the lock.
            return
        try:
            delivery.call(sensor.data if whole else partial(sensor.data, ids))
            receive(rejecting=Exception)
        except BaseException as error:
            if delivery.arrived:
                try:
                    with suppress(Exception):  # The first error is what the caller must see.
                        rescue(error)
                finally:
                    _hand_back(error, name, delivery.data)
            raise


def _unusable(journal: Journal, sensor: Sensor) -> ValueError:
    error = ValueError(
        f"Sensor {sensor.name!r} has been paid for, but what it delivered cannot be used. "
        + _advice(journal, sensor)
    )
    if (rejected := journal.stocks[sensor.name].rejected) and rejected.exact:
        _hand_back(error, sensor.name, rejected.data)
    return error


def _advice(journal: Journal, sensor: Sensor) -> str:
    """Say how to go on after a delivery that cannot be used."""
    name, rejected = sensor.name, journal.stocks[sensor.name].rejected
    advice = (
        "The function will not be called again. Pass corrected readings in its place, or call "
        "it yourself to measure again."
    )
    if sensor.row_cost is not None:
        advice = (
            "Those rows will not be asked for again, and count as not measured until you pass "
            f"their corrected readings to controller.extend([], {{{name!r}: readings}})."
        )
    if journal.path is None:
        return advice
    if not (rejected and rejected.exact):
        return f"{advice} sensoradd.storage.read_journal gives whatever could be stored."
    lookup = f"sensoradd.storage.read_journal({str(journal.path)!r})[{name!r}][-1]"
    return f"{advice} What it returned is in the journal: {lookup}."


def _hand_back(error: BaseException, name: str, data: Any) -> None:
    vars(error)["readings"] = data
    error.add_note(f"What sensor {name!r} delivered is in this exception's `readings`.")


class Delivery:
    """The result of one paid call. After an interrupt, `read` can be called again.

    Python raises KeyboardInterrupt between any two of its own instructions, such as a call and
    the assignment of its result. So results are put in lists by `list.extend`, which is one.
    Messages speak of `owner`, who is expected to deliver a row for each of so many `labels`.
    """

    def __init__(self, owner: str, labels: int) -> None:
        self._owner, self._labels = owner, labels
        self._waiting: deque[bool | None] = deque([False], maxlen=1)
        self._returned: list[Any] = []
        self._source: Iterator[Any] | None = None
        self._rows: list[Any] = []
        self._read: list[Any] = []

    @contextmanager
    def before_termination(self) -> Iterator[None]:
        """Let a request to end the process act like Ctrl-C once the function has returned.

        The process then ends, by that signal, on leaving the block. A program's own handlers stay.
        """
        received: list[int] = []

        def interrupt(number: int, _: Any) -> None:
            if not self._returned:
                _end_process(number)
            if not received:  # A second request must not cut the storing short.
                received.append(number)
                raise SystemExit(128 + number)

        allowed = threading.current_thread() is threading.main_thread()
        try:
            for number in _ENDINGS:
                if allowed and signal.getsignal(number) is signal.SIG_DFL:
                    signal.signal(number, interrupt)
            yield
        finally:
            for number in _ENDINGS:
                if signal.getsignal(number) is interrupt:
                    signal.signal(number, signal.SIG_DFL)
            if received:
                _end_process(received[0])

    def call(self, function: Callable[[], Any]) -> None:
        """Call `function`, and hold on to what it returns."""
        self._returned.extend(map(operator.call, [function]))

    @property
    def broken(self) -> bool:
        """Whether a generator or cursor raised an exception before its end."""
        return bool(self._waiting[-1])

    @property
    def arrived(self) -> bool:
        """Whether the function has delivered anything."""
        return bool(self._rows if self.broken else self._returned)

    @property
    def complete(self) -> bool:
        """Whether `data` is all that there is to read."""
        return bool(self._read or not self._rows)

    @property
    def data(self) -> Any:
        """The readings; or else the rows read so far; or else the object that was returned."""
        return (self._read or self._returned)[0] if self.complete else list(self._rows)

    def read(self) -> Any:
        """Return the readings in a form that can be read twice."""
        if not self._read:
            data = self._returned[0]
            self._read.append(materialise(data, self._owner, self._labels, self._replay))
        return self._read[0]

    def _replay(self, data: Any) -> Iterator[Any]:
        """Yield the rows taken from `data` so far, and then take and yield the rest."""
        if self._source is None:
            self._source = iter_rows(data)
        rows, source = self._rows, self._source
        for i in count():
            if i == len(rows):
                # In one instruction, so True stays last only if the source itself raises.
                self._waiting.extend(chain([True], map(rows.append, islice(source, 1)), [False]))
            if i == len(rows):
                return
            rows[i] = snapshot(rows[i])
            yield rows[i]


def _end_process(number: int) -> None:
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
