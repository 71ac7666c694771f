"""The hard cap on spending, and which sensors each row can pay for."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from operator import mul

_AUDIT_RESERVE = Fraction(1, 5)
"""The part of the budget that is reserved for audits; above 0.5, the part of 1 - budget."""

_LONGEST_INTERVAL = 10.0
"""The longest mean interval between audits, in rows. The window then still holds 300 audits."""

_SLOWING = 1.35
"""The interval grows by this factor each time the set is chosen and does not change."""

_LENDING_INTERVAL = 3.0
"""At longer intervals than this, audits lend part of their reserve to a part-time sensor."""

_GOLDEN = (math.sqrt(5) - 1) / 2
"""Audits follow its multiples modulo 1, a low-discrepancy sequence that has no period."""


@dataclass(eq=False)
class ReadingBudget:
    """An account of readings. Sums are in whole units, so rounding never breaks the cap.

    As in a fractional knapsack, the last sensor of a set need not fit whole. It is then read part
    time: on the rows that the others and the audits leave money for.

    Attributes
    ----------
    cap, costs
        The part of the cost of reading everything that may be spent, and each sensor's cost.
    readings, rows
        How often each sensor has been read, and in how many rows.
    interval, audit_due
        The mean rows between audits, as far as the cap allows, and whether one awaits its money.
    """

    cap: float
    costs: list[float]
    readings: list[int] = field(default_factory=list)
    rows: int = 0
    interval: float = 1.0
    audit_due: bool = False

    def __post_init__(self) -> None:
        share = Fraction(self.cap).limit_denominator(10**12)  # So 1 / 3 means a third.
        costs = [Fraction(str(cost)) for cost in self.costs]
        reserve = _AUDIT_RESERVE * min(share, 1 - share)
        unit = math.lcm(*(c.denominator for c in costs)) * share.denominator * reserve.denominator
        self._prices = prices = [int(cost * unit) for cost in costs]
        self._allowance, self._reserve = int(share * sum(prices)), int(reserve * sum(prices))
        self.readings = self.readings or [0] * len(costs)
        self.credit = self.rows * self._allowance - sum(map(mul, self.readings, prices))
        self.affordable = tuple(i for i, price in enumerate(prices) if price <= self._allowance)
        self._audit_price = self._price(self.affordable)

    @property
    def spent(self) -> float:
        """The cost of all readings so far."""
        return math.fsum(map(mul, self.readings, self.costs))

    @property
    def share_spent(self) -> float:
        """That cost, as a share of the cost of reading everything."""
        return sum(map(mul, self.readings, self._prices)) / (self.rows * sum(self._prices) or 1)

    def fits(self, sensors: Iterable[int]) -> bool:
        """Tell whether these sensors can be read on every row, and leave audits their reserve."""
        return self._price(sensors) <= self._allowance - self._reserve

    def least_cap(self, cost: float) -> str:
        """Write the budget, rounded up, that pays for one reading of this `cost` on every row."""
        share = cost / math.fsum(self.costs)
        scale = 10 ** (2 - math.floor(math.log10(share)))
        return f"{math.ceil(round(share * scale, 9)) / scale:g}"

    def charge(self, sensors: tuple[int, ...]) -> None:
        """Pay for a row."""
        self.rows += 1
        self.credit += self._allowance - self._price(sensors)
        for i in sensors:
            self.readings[i] += 1

    def plan(self, kept: tuple[int, ...], steady: tuple[int, ...]) -> tuple[int, ...]:
        """Return the sensors to read next: all for an audit, those `kept`, or only the `steady`."""
        funds, rate = self.credit + self._allowance, 1 / self.interval
        if steady != kept and (extra := self._audit_price - self._price(steady)):
            rate = min(rate, self._reserve / extra * min(_LENDING_INTERVAL * rate, 1))
        self.audit_due |= self.rows * _GOLDEN % 1 < rate
        if not self.audit_due:
            return kept if steady == kept or self._price(kept) <= funds else steady
        if funds < self._audit_price:
            return steady
        self.audit_due = False
        return self.affordable

    def adjust_interval(self, stable: bool) -> None:
        """Audit a little less often if the set is `stable`, or else a little more often."""
        interval = self.interval * _SLOWING if stable else self.interval / _SLOWING
        self.interval = min(max(interval, 1.0), _LONGEST_INTERVAL)

    def reset_interval(self) -> None:
        """Audit as often as the cap allows."""
        self.interval = 1.0

    def _price(self, sensors: Iterable[int]) -> int:
        return sum([self._prices[i] for i in sensors])
