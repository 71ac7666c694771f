"""A buffer of rows that also matches late labels to rows without ids, by their readings."""

from bisect import bisect_left, insort
from collections.abc import Hashable
from typing import NamedTuple

from sensoradd.live._adaptive.experts import BlendedRow
from sensoradd.live._buffer import LabelBuffer


class Unnamed(NamedTuple):
    """The id of a row that was predicted without one: its cells' fingerprint, and its number."""

    fingerprint: str
    number: int


class MatchingBuffer(LabelBuffer[BlendedRow]):
    """A buffer that also keeps its `Unnamed` ids sorted, so that like rows lie together.

    `latest` is the fingerprint and the id of the row that was predicted last. It is None once the
    caller may have paid for another row, which could have the same readings.
    """

    latest: tuple[str, Hashable] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._unnamed = sorted(id for id in self.pending if isinstance(id, Unnamed))

    def enter(self, row: BlendedRow, id: Hashable | None) -> None:
        oldest = next(iter(self.pending), None)
        super().enter(row, id)
        if isinstance(id, Unnamed):
            insort(self._unnamed, id)
        if oldest not in self.pending:
            self._forget(oldest)

    def label(self, row: BlendedRow, y: bool) -> None:
        if isinstance(row.id, Unnamed):
            self._forget(row.id)
            row.id = row.number
        super().label(row, y)

    def repeated(self, fingerprint: str, id: Hashable | None) -> BlendedRow | None:
        """Return the latest row, if these cells only ask about it again. It takes any new `id`."""
        if self.latest is None or self.latest[0] != fingerprint:
            return None
        row = self.pending.get(self.latest[1])
        if row is None or id is None:
            return row
        if id in self.pending or not isinstance(row.id, Unnamed):
            return None
        self._forget(row.id)
        self.pending[id] = self.pending.pop(row.id)
        row.id, self.latest = id, (fingerprint, id)
        return row

    def match(self, fingerprint: str, since: int) -> Unnamed | None:
        """Return the id of a waiting row with these cells, if there is one.

        Of several, it is the first from row `since` on, or else the last before it. So labels that
        come in order meet their own rows, and leave behind those whose labels were lost.
        """
        place = bisect_left(self._unnamed, (fingerprint, since))
        nearest = self._unnamed[max(place - 1, 0) : place + 1]
        return next((id for id in reversed(nearest) if id.fingerprint == fingerprint), None)

    def _forget(self, id: Hashable) -> None:
        if isinstance(id, Unnamed):
            del self._unnamed[bisect_left(self._unnamed, id)]
