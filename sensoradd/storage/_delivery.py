"""What a sensor's function returned, held so that no error or interrupt can lose it."""

import operator
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, count, islice
from typing import Any

from sensoradd._data import iter_rows, materialise, snapshot

_ENDINGS = [signal.Signals[name] for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
"""The signals by which a scheduler, or a terminal that closes, asks a process to end."""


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
