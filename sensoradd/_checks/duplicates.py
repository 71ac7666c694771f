"""Finds rows that repeat other rows, exactly or nearly.

A model that has trained on a row's copy knows that row's label, so even noise validates well. But
equal readings are no fault in themselves: columns with few values produce them all the time. So
rows count as copies only if they are too many for coincidence, and either lie far from all other
rows, or share their labels as their next neighbours do not.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from sensoradd._data import Folds, Readings, Response
from sensoradd._utils import Bools, Encoded, Floats, Ints, chunks, fill, rarer_count

_LEAST_SHARE = 0.05
"""The share of a class that must be copies. Fewer lift a PEM by about 0.03 at most."""

_LIKELY_COINCIDENCE = 0.3
"""A row that expects more chance matches than this among the others is no evidence of copying."""

_OVER_CHANCE = 3
"""Repeats must outnumber the coincidences expected by this factor, since columns are correlated."""

_ISOLATED = 3
"""A row is isolated if its nearest neighbour is this many distinct readings away in two columns."""

_LEAST_DISAGREEMENT = 0.5
"""Copies give labels away if the next neighbour has another label this often, as a share of how
often a random row has. With less, the readings tell the label anyway."""

_GAP, _LUCKY_GAP = 0.5, 0.05
"""Near copies lie within the first fraction of the distance to the next neighbour. In few columns
they must lie closer, so that at most the second share of rows have such a gap by chance."""

_LEAST_NEAR_SHARE = 0.2
"""The share of a class that must have near copies. Gaps arise by chance more often than ties do."""

_TIGHT_GAP, _NEARLY_ALL = 0.2, 0.95
"""If nearly all of a class has neighbours this much nearer than the rest, and of its own class,
they are near copies even where the readings tell the label anyway."""

_MANY_VALUES = 10
"""A column with fewer distinct readings puts rows in clusters by itself."""

_MOST_MIXED = 0.25
"""Copies share their label. If more of a class's repeats have the other label too, the rows only
share a reading, as machines share the weather."""

_STRAIGHT, _FEWEST_COLUMNS, _SEGMENT_NEIGHBOURS = 0.999, 4, 30
"""A row is interpolated if the directions to two of its nearest neighbours are opposite, to this
cosine. In fewer columns, three rows lie on a line by chance."""

_MOST_NEAR_CELLS = 8_000_000
"""The search for near copies holds its table several times, so a long one gets fewer columns."""

_OTHER_CLASS_FACTOR = 10
"""Oversampling adds to one class, which then has this many times the other's interpolated share."""

_OVER_COPIES, _MCNEMAR_Z = 4, 3
"""A next neighbour must have another label this many times as often as a copy has, at this z."""

_ROWS_PER_NEIGHBOUR, _LEAST_TIGHT_ROWS = 8, 30
"""A row's near copies are at most one row in this many, since a larger cluster may be real. Fewer
tight rows than this can be luck."""

_MOST_COLUMNS, _MOST_QUERIES, _MOST_NEIGHBOURS, _MOST_DISTANCES = 64, 150, 2_000, 5_000_000
"""Bounds on the work: columns read, rows examined of each class, near copies of one row, and
distances computed for a class."""

_LINKS = 10
"""A row is linked to so many of its near copies at most. The links of those join the rest."""

_LEAST_QUERIES, _ROWS_FOR_VALUES = 50, 10_000
"""In a long table, this many rows are still examined, and this many show a column's values."""


def refine_patterns(patterns: Ints, readings: Readings) -> Ints:
    """Number the rows by their pattern of readings, with one more sensor.

    Two rows share a number if they did in `patterns`, and have equal `readings`.
    """
    for column in readings.values:
        if patterns.max() == len(patterns) - 1:
            break
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        patterns = pd.factorize(patterns * len(distinct) + codes)[0]
    return patterns


def find_originals(sensors: Sequence[Readings], patterns: Ints, folds: Folds) -> Ints | None:
    """Return for each row the position of the first of its exact copies, unscored ones first.

    It is None if too few copies cross between groups and folds. `patterns` is what
    `refine_patterns` gave for `sensors`.
    """
    if patterns.max() == len(patterns) - 1:
        return None
    first, halves = _first_rows(patterns), folds.task.halves(folds.y)
    y, sizes, mixed = halves[first], np.bincount(patterns), _varies(folds.y, patterns, first)
    repeated = sizes > 1
    if folds.groups is not None:
        repeated = _varies(folds.groups, patterns, first) & _divided(patterns, folds)
    surplus = (sizes - 1) * (repeated & ~mixed)
    classes = [rows for rows in (y, ~y) if surplus[rows].sum() > _LEAST_SHARE * sizes[rows].sum()]
    if not classes:
        return None
    ranks, expected = _ranks_and_chance_matches(_table(sensors, first))
    informative = expected < _LIKELY_COINCIDENCE
    suspect = (informative & repeated)[patterns]
    for label in (halves, ~halves):
        if np.sum(mixed[patterns] & suspect & label) > _MOST_MIXED * np.sum(label):
            return None
    for rows in classes:
        copied = np.flatnonzero((rows | mixed) & informative & repeated)
        if len(copied) <= _OVER_CHANCE * expected[rows & informative].sum():
            continue
        queries = _sample(copied, len(y))
        neighbours = _nearest(_standardised(ranks), queries, 1)[1][:, 0]
        far = (np.abs(ranks[:, queries] - ranks[:, neighbours]) >= _ISOLATED).sum(axis=0) >= 2
        leaks = _give_labels_away(mixed[queries], ~rows[neighbours], rows.mean())
        count = (surplus[queries] * (far | leaks)).mean() * len(copied)
        if count > _LEAST_SHARE * sizes[rows].sum():
            alike = len(patterns) * patterns + pd.factorize(folds.y)[0]
            keys = np.where(informative[patterns], alike, -1 - np.arange(len(patterns)))
            order = np.argsort(np.isin(np.arange(len(patterns)), folds.scored), kind="stable")
            _, firsts, numbers = np.unique(keys[order], return_index=True, return_inverse=True)
            return np.asarray(order[firsts][numbers][np.argsort(order)])
    return None


class NearCopies(NamedTuple):
    """The distinct rows in the columns that have many values, to search for near copies.

    `y` says which half of the labels each is in, and `patterns` which stands for each given row.
    """

    values: Floats
    y: Bools
    groups: Ints
    patterns: Ints

    @classmethod
    def among(
        cls, sensors: Sequence[Readings], patterns: Ints, target: Response
    ) -> "NearCopies | None":
        """Return the search, unless there are too few such columns or rows."""
        first = _first_rows(patterns)
        most = min(max(_MOST_NEAR_CELLS // len(first), 2 * _FEWEST_COLUMNS), _MOST_COLUMNS)
        values, y = _table(sensors, first, most), target.task.halves(target.y)[first]
        values = values[
            [len(pd.unique(column[:_ROWS_FOR_VALUES])) >= _MANY_VALUES for column in values]
        ]
        if not len(values) or len(y) < 2 * _ROWS_PER_NEIGHBOUR or not rarer_count(y):
            return None
        return cls(values, y, first if target.groups is None else target.groups[first], patterns)

    def clusters(self) -> Ints | None:
        """Number the rows so that near copies share a number; None if few cross between groups."""
        points = _standardised(self.values)
        radius = max(_copy_radius(points, rows, self.groups) for rows in (self.y, ~self.y))
        return _clusters(points, radius)[self.patterns] if radius else None

    def are_interpolated(self) -> bool:
        """Tell whether much of one class was interpolated.

        A smooth path through time is made of segments too, but then in both classes.
        """
        low, high = sorted(
            _interpolated_share(self.values[:, rows], self.groups[rows])
            for rows in (self.y, ~self.y)
        )
        return high >= _LEAST_NEAR_SHARE and low < high / _OTHER_CLASS_FACTOR


def _copy_radius(points: Floats, rows: Bools, groups: Ints) -> float:
    """Return the distance at which, for many of `rows`, a few near neighbours end; or else 0."""
    queries = _sample(np.flatnonzero(rows), len(rows))
    count = min(_MOST_NEIGHBOURS, len(rows) // _ROWS_PER_NEIGHBOUR)
    distances, neighbours = _nearest(points, queries, count)
    ratios = distances[:, :-1] / np.maximum(distances[:, 1:], 1e-300)
    ratios[distances[:, :-1] == 0] = 1  # Exact ties are for `find_originals` to find.
    places = np.arange(len(queries)), ratios.argmin(axis=1)
    crossing = (groups[neighbours] != groups[queries, None]).cumsum(axis=1)[places] > 0
    gap = min(_GAP, _LUCKY_GAP ** (1 / points.shape[1]))
    near, other = crossing & (ratios[places] < gap), ~rows[neighbours]
    tight = near & (ratios[places] < _TIGHT_GAP) & ~other[:, 0]
    if tight.sum() < _NEARLY_ALL * max(len(queries), _LEAST_TIGHT_ROWS) and not (
        near.mean() >= _LEAST_NEAR_SHARE
        and _give_labels_away(other[near, 0], other[:, 1:][places][near], rows.mean())
    ):
        return 0.0
    return float(np.median(np.sqrt(distances[:, :-1] * distances[:, 1:])[places][near]))


def _clusters(points: Floats, radius: float) -> Ints:
    """Number the sets of points that are linked by steps shorter than `radius`."""
    found = scipy.spatial.KDTree(points).query(points, _LINKS, p=1, distance_upper_bound=radius)[1]
    rows, places = np.nonzero(found < len(points))
    links = scipy.sparse.coo_array((np.ones(len(rows)), (rows, found[rows, places])))
    return np.asarray(scipy.sparse.csgraph.connected_components(links)[1], dtype=np.intp)


def _interpolated_share(values: Floats, groups: Ints) -> float:
    """Return the share of rows that lie on a line with two others, as SMOTE puts them."""
    if len(values) < _FEWEST_COLUMNS or len(groups) <= _SEGMENT_NEIGHBOURS:
        return 0.0
    queries, points = _sample(np.arange(len(groups)), len(groups)), _standardised(values)
    neighbours = _nearest(points, queries, _SEGMENT_NEIGHBOURS)[1]
    directions = points[neighbours] - points[queries, None]
    directions /= np.linalg.norm(directions, axis=2, keepdims=True) + 1e-300
    alike = np.count_nonzero(directions, axis=2) < _FEWEST_COLUMNS
    directions[alike | (groups[neighbours] == groups[queries, None])] = 0
    cosines = directions @ directions.swapaxes(1, 2)
    return float((cosines.min(axis=(1, 2)) < -_STRAIGHT).mean())


def _divided(patterns: Ints, folds: Folds) -> Bools:
    """Tell for each pattern of readings whether some split both trains and tests on it.

    Equal windows of a slow log may lie in two blocks of time, but the gap keeps those apart.
    """
    shared = [np.intersect1d(patterns[train], patterns[test]) for train, test in folds.splits]
    return np.isin(np.arange(patterns.max() + 1), np.concatenate(shared))


def _first_rows(patterns: Ints) -> Ints:
    return np.unique(patterns, return_index=True)[1]


def _table(sensors: Sequence[Readings], rows: Ints, most: int = _MOST_COLUMNS) -> Floats:
    columns = [column for readings in sensors for column in readings.values]
    return np.array([column[rows] for column in columns[:most]])


def _varies(values: Encoded, patterns: Ints, first: Ints) -> Bools:
    """Tell for each pattern of readings whether its rows differ in `values`."""
    return np.asarray(np.bincount(patterns, values != values[first][patterns]) > 0)


def _ranks_and_chance_matches(values: Floats) -> tuple[Floats, Floats]:
    """Return the dense ranks of distinct rows, and how many others each would match by chance.

    Chance here takes the columns to be independent.
    """
    ranks, expected = np.empty_like(values), np.full(values.shape[1], float(values.shape[1]))
    for i, column in enumerate(values):
        distinct, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
        steps = np.diff(distinct[~np.isnan(distinct)])
        # How full the column's grid is: the chance that a new reading hits one seen only once.
        occupancy = steps.min() / np.median(steps) if len(steps) else 1.0
        expected *= (counts[codes] - 1 + occupancy) / len(column)
        ranks[i] = np.where(np.isnan(column), np.nan, codes)
    return ranks, expected


def _give_labels_away(copy: Bools, neighbour: Bools, prevalence: float) -> bool:
    """Compare how often rows' copies and their next neighbours have another label.

    The difference must be large, and significant in McNemar's test.
    """
    least = max(_LEAST_DISAGREEMENT * (1 - prevalence), _OVER_COPIES * copy.mean())
    more, fewer = int(np.sum(neighbour & ~copy)), int(np.sum(copy & ~neighbour))
    return bool(neighbour.mean() > least and more - fewer >= _MCNEMAR_Z * np.sqrt(more + fewer))


def _sample(rows: Ints, among: int) -> Ints:
    size = np.clip(_MOST_DISTANCES // among, _LEAST_QUERIES, _MOST_QUERIES)
    return np.random.default_rng(0).permutation(rows)[:size]


def _nearest(points: Floats, queries: Ints, count: int) -> tuple[Floats, Ints]:
    """Return the distances to each query's nearest other rows, and those rows, nearest first.

    The distance is the city-block one, which no single column can dominate.
    """
    distances = np.empty((len(queries), count))
    neighbours = np.empty(distances.shape, np.intp)
    for part in chunks(len(queries), len(points)):
        to_all = scipy.spatial.distance.cdist(points[queries[part]], points, "cityblock")
        own = np.arange(len(to_all))[:, None]
        to_all[own, queries[part, None]] = np.inf
        rows = np.argpartition(to_all, count - 1)[:, :count]
        neighbours[part] = rows[own, np.argsort(to_all[own, rows])]
        distances[part] = to_all[own, neighbours[part]]
    return distances, neighbours


def _standardised(values: Floats) -> Floats:
    """Return shape (rows, columns), in units of the mean absolute deviation, with 0 for a gap."""
    points = np.empty(values.shape[::-1])
    for i, column in enumerate(values):  # One at a time, which spares copies of a long table.
        centred = fill(column - fill(column).sum() / max(np.sum(~np.isnan(column)), 1))
        points[:, i] = centred / (np.abs(centred).mean() + 1e-300)
    return points
