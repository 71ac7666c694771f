"""Gets each sensor's readings, and pays for them at most once."""

import logging
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from sensoradd._archive import PathLike
from sensoradd._data import Cells, Labels, index_of
from sensoradd._search.source import check_readings, read_probabilities
from sensoradd._utils import SensorWarning
from sensoradd.sensor import Sensor
from sensoradd.storage._delivery import Delivery
from sensoradd.storage._entries import Accepted, Entry, Rejected, find_rows, starts_with
from sensoradd.storage._journal import Journal

logger = logging.getLogger(__name__)


class Purchases:
    """What a controller has bought.

    Readings are held in memory until they are safe elsewhere: in the journal or, if there is none,
    in the run. A function that has delivered is never called again, whatever it delivered.
    """

    def __init__(self, labels: Labels, path: PathLike | None) -> None:
        self._labels = labels
        self._journal = None if path is None else Journal(path, labels)
        self._held: dict[str, Entry] = {}
        self._wasted = self._journal.rejected_costs() if self._journal else {}

    @property
    def names(self) -> list[str]:
        """The sensors whose readings are held or are in the journal."""
        return list(dict.fromkeys([*(self._journal.names if self._journal else ()), *self._held]))

    def wasted(self, besides: str) -> list[float]:
        """Return the costs of the other sensors that were bought, and then refused or not added."""
        return [cost for name, cost in self._wasted.items() if name != besides]

    def get(self, sensor: Sensor) -> Accepted:
        """Return the sensor's checked readings. Those that it was given replace any bought."""
        self._flush()
        if callable(sensor.data):
            return self._recall(sensor) or self._buy(sensor)
        accepted = _checked(sensor, sensor.data, self._labels)
        if self._journal is not None or sensor.name in self._held:
            self._keep(sensor.name, accepted)
        return accepted

    def release(self, name: str) -> None:
        """Let go of readings that the run now has."""
        self._held.pop(name, None)
        self._wasted.pop(name, None)

    def close(self) -> None:
        """Let go of the journal. Each call makes another try at storing readings that wait."""
        if self._journal is None:
            return
        self._journal.close()
        if self._held:
            try:
                self._journal.open()
                self._flush()
            except (OSError, ValueError) as error:
                logger.error("Sensor %r is not stored yet: %s", next(iter(self._held)), error)
            finally:
                self._journal.close()

    def _recall(self, sensor: Sensor) -> Accepted | None:
        """Return what the sensor's function delivered before. If that is unusable, raise."""
        entry, earlier = self._held.get(sensor.name), None
        if self._journal is not None:
            entry, earlier = self._journal.recall(sensor.name)
        if entry is None:
            return None
        if isinstance(entry, Rejected):
            return self._check_again(sensor, entry, earlier)
        logger.info("Sensor %r was bought before, and is not paid for again.", sensor.name)
        if sensor.ready_made:  # Maybe bought as readings.
            cells = Cells.of(sensor.name, entry.to_frame((earlier or self._labels).ids))
            entry = replace(entry, readings=read_probabilities(cells))
        return self._rejoin(sensor.name, entry, earlier)

    def _check_again(self, sensor: Sensor, rejected: Rejected, earlier: Labels | None) -> Accepted:
        """Accept readings that failed by the script's fault, such as scores as probabilities."""
        name, data, labels = sensor.name, rejected.data, self._labels
        if not rejected.exact:
            raise ValueError(
                f"Sensor {name!r} has been paid for, but what it delivered could not be kept as it "
                f"came. {self._advice(name, rejected)}"
            )
        by_id = labels.index is not None and index_of(data) is not None
        if earlier and (by_id or starts_with(labels.ids, earlier.ids)):
            with suppress(TypeError, ValueError):  # They may fit today's labels, or else their own.
                _checked(sensor, data, labels)
                earlier = None
        try:
            accepted = _checked(sensor, data, earlier or labels)
        except (TypeError, ValueError) as error:
            error.add_note(self._advice(name, rejected))
            _hand_back(error, name, data)
            raise
        if earlier is None:
            self._keep(name, accepted)
        return self._rejoin(name, accepted, earlier)

    def _rejoin(self, name: str, stored: Accepted, earlier: Labels | None) -> Accepted:
        """Match readings to today's labels, and warn of new rows that they lack."""
        if self._journal is None or earlier is None:
            return stored
        accepted = self._journal.rejoin(stored, earlier)
        is_new = find_rows(earlier.ids, self._labels.ids) < 0
        if accepted.places is None or not (lacking := np.sum(is_new & (accepted.places < 0))):
            return accepted
        message = (
            f"Sensor {name!r} was read from the journal, and has no readings for {lacking:,} rows "
            "that were added to y since. It abstains there, which understates its worth. Measure "
            f"those rows, add them to {self._journal.lookup(name)}, and pass the whole as the "
            "sensor's data."
        )
        return replace(accepted, warnings=(SensorWarning("unmatched_rows", message),))

    def _buy(self, sensor: Sensor) -> Accepted:
        """Call the sensor's function. What it returns is kept, and goes with any exception."""
        delivery = Delivery(f"Sensor {sensor.name!r}", len(self._labels.y))
        with ExitStack() as stack:
            if self._journal is not None:
                stack.enter_context(self._journal.expecting(sensor.name, sensor.cost))
                if bought := self._recall(sensor):  # By a writer that slipped past the lock.
                    return bought
                stack.enter_context(delivery.before_termination())
            try:
                delivery.call(sensor.data)
                return self._receive(sensor, delivery, rejecting=Exception)
            except BaseException as error:
                if delivery.arrived:
                    try:
                        self._rescue(sensor, delivery, interrupted=not isinstance(error, Exception))
                    finally:
                        _hand_back(error, sensor.name, delivery.data)
                raise
            finally:
                if delivery.arrived:  # Until it is released.
                    self._wasted[sensor.name] = float(sensor.cost)

    def _receive(
        self, sensor: Sensor, delivery: Delivery, rejecting: type[BaseException]
    ) -> Accepted:
        """Check and keep a delivery. After an error of the type `rejecting`, keep it as it came."""
        try:
            accepted = _checked(sensor, delivery.read(), self._labels)
        except rejecting as error:
            if not delivery.broken:
                rejected = Rejected.of(delivery.data, delivery.complete)
                try:
                    self._keep(sensor.name, rejected)
                    error.add_note(self._advice(sensor.name, rejected))
                except (OSError, ValueError) as fault:
                    error.add_note(" ".join([str(fault), *getattr(fault, "__notes__", [])]))
            raise
        self._keep(sensor.name, accepted)
        return accepted

    def _rescue(self, sensor: Sensor, delivery: Delivery, interrupted: bool) -> None:
        """Finish what an interrupt cut short, or store the rows of a source that broke off."""
        if interrupted and not delivery.broken:
            with suppress(Exception):  # The first error is what the caller must see.
                self._receive(sensor, delivery, rejecting=BaseException)
        if delivery.broken and self._journal is not None:
            with suppress(Exception):
                self._journal.append(sensor.name, Rejected.of(delivery.data, whole=False))

    def _keep(self, name: str, entry: Entry) -> None:
        self._held[name] = entry
        self._flush()

    def _flush(self) -> None:
        """Move what is held to the journal, if there is one."""
        if self._journal is None:
            return
        for name, entry in list(self._held.items()):
            try:
                self._journal.keep(name, entry)
            except (OSError, ValueError) as error:
                error.add_note(
                    f"The readings of sensor {name!r} wait in memory. Mend the fault, then step "
                    "again or call close() to store them."
                )
                raise
            del self._held[name]

    def _advice(self, name: str, rejected: Rejected) -> str:
        """Say how to go on after a delivery that cannot be used."""
        advice = (
            "The function will not be called again. Pass corrected readings in its place, or call "
            "it yourself to measure again."
        )
        if self._journal is None:
            return advice
        if not rejected.exact:
            return f"{advice} sensoradd.storage.read_journal gives whatever could be stored."
        return f"{advice} What it returned is in the journal: {self._journal.lookup(name)}."


def _checked(sensor: Sensor, data: Any, labels: Labels) -> Accepted:
    return Accepted(*check_readings(sensor, data, labels))


def _hand_back(error: BaseException, name: str, data: Any) -> None:
    vars(error)["readings"] = data
    error.add_note(f"What sensor {name!r} delivered is in this exception's `readings`.")
