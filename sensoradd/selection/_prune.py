"""The default selection, and the limits that a caller may put on it."""

from dataclasses import KW_ONLY, dataclass, replace

from sensoradd._utils import AMPLE_RARER, check_count, check_number
from sensoradd.protocols import Pool, Selection
from sensoradd.selection._constraints import BestFirst, Limits
from sensoradd.selection._costs import Subset, after_learning
from sensoradd.selection._elimination import Elimination
from sensoradd.selection._prefix import Prefix
from sensoradd.trace import Trace


@dataclass(frozen=True)
class Prune:
    """Backward elimination: drop the least useful sensor, refit and repeat.

    This is the default selection. Its reference is the longest prefix of the acquired sensors that
    scores within a standard error of the best prefix. It keeps the cheapest set, by `keep_cost`,
    that scores within `tolerance` of the reference. It looks among the prefixes and the sets met
    during elimination, not among all subsets. Where costs differ, it also tries doing without each
    dear sensor. If useless sensors lowered `Joint`'s score, a forward search may set the reference.

    Among many noisy scores, some are high by luck. So a set must also rank the rows nearly as well
    when the reference's own probabilities stand in for the labels. With under 40 rows of the rarer
    class there is too little evidence to prune, and it acts as `Prefix`.

    If no set meets the limits, the result has the nearest one, and the warning `unmet_constraint`.

    Parameters
    ----------
    tolerance
        How much of the score may be given up for a cheaper set. The default is 0.005 of the range
        from chance to a perfect score, and less when the score is nearly perfect. For binary labels
        and a learned order, as in `SensorSelector`, it is 0.007.
    max_sensors, max_cost
        Keep at most so many sensors, at no more than this cost of keeping. If the usual choice
        passes a limit, a best-first search looks for the best set within them.
    min_score
        Keep the cheapest set whose `result.score` reaches this, in the deciding measure. That
        score is optimistic, so read the estimate too.

    References
    ----------
    Guyon, Weston, Barnhill and Vapnik (2002). Gene selection for cancer classification using
    support vector machines. Machine Learning 46, 389-422.

    Piironen, Paasiniemi and Vehtari (2020). Projective inference in high-dimensional problems:
    prediction and feature selection. Electronic Journal of Statistics 14, 2155-2197.
    """

    tolerance: float | None = None
    _: KW_ONLY
    max_sensors: int | None = None
    max_cost: float | None = None
    min_score: float | None = None

    def __post_init__(self) -> None:
        if self.tolerance is not None:
            check_number("Prune: tolerance", self.tolerance, 0)
        if self.max_sensors is not None:
            check_count("Prune: max_sensors", self.max_sensors)
        if self.max_cost is not None:
            check_number("Prune: max_cost", self.max_cost, 0)
        if self.min_score is not None:
            check_number("Prune: min_score", self.min_score)

    def select(self, pool: Pool) -> Subset:
        """Return the positions of the sensors to keep."""
        limits, elimination = limits_of(self), None
        if pool.trace.rarer is not None and pool.trace.rarer < AMPLE_RARER:
            usual = Prefix(self.tolerance).select(pool)
        else:
            elimination = Elimination(pool, self.tolerance)
            usual = elimination.run()
        if not limits.are_set:
            return usual
        starts = [] if elimination is None else [*elimination.prefixes, *elimination.paths]
        return BestFirst(pool, limits, self.tolerance, starts).run(usual)


def for_learned_order(selection: Selection, trace: Trace) -> Selection:
    """Return the selection with the default tolerance of a learned order, if it has none."""
    if isinstance(selection, Prune) and selection.tolerance is None:
        return replace(selection, tolerance=after_learning(trace))
    return selection


def limits_of(selection: object) -> Limits:
    """Return the limits that a selection was given, if any."""
    if not isinstance(selection, Prune):
        return Limits()
    return Limits(selection.max_sensors, selection.max_cost, selection.min_score)
