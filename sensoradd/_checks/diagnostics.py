"""The warnings about training rows: faults of labels, folds or readings that would mislead."""

import math
from collections.abc import Iterator, Sequence
from itertools import zip_longest

import numpy as np
import pandas as pd
import scipy

from sensoradd._checks.codes import FAMILIAR
from sensoradd._data import Contrast, Folds, Memory, Readings, Response, Schema, looks_numeric
from sensoradd._utils import (
    AMPLE_RARER,
    EPSILON,
    FEWEST_RARER,
    Bools,
    Floats,
    Ints,
    SensorWarning,
    kish,
    listing,
    rarer_count,
    subsample,
)

_FEWEST_GROUPS, _FEWEST_WITH_CLASS = 10, 5
"""With fewer groups in all, or with a class, an error that counts groups is itself too rough."""

_LEAST_DIVIDED = 0.2
"""Rows that are alike leak if this share of the scored rows has such a row in training. Runs of
them that cross a fold's edge give less."""

_MOST_UNLEARNED = 0.5
"""Folds fail if over this share of a class is scored by models that had under two rows of it."""

_MOST_ROWS = 20_000
"""The checks that sort a column look at a sample of about this many rows."""

_LEAST_COVERAGE = 0.6
"""A column read on every second row is under this; one with scattered gaps is not."""

_TELLING_GAPS_Z = 3.5
"""Standard errors between the classes' shares of gaps. One column in 2,000 passes it by luck."""

_LEAK_ERROR = 0.01
"""The balanced error under which one column is taken for the label. Its PEM is then over 0.98, or
0.999 if its readings are normally distributed."""

_ROWS_PER_CATEGORY = 5
"""With fewer, the categories are like ids: each holds one class by itself, and that is no leak."""

_DERIVED = (".slope", "_slope", ".std", "_std")
"""Over a unit's first few readings, these statistics often take one far value, such as -1. So only
a longer and familiar code counts in them."""

_FAMILIAR_GAP, _OTHER_GAP = 0.5, 3.0
"""How far from the other readings a familiar code, or any other, lies, in units of their spread."""

_FAMILIAR_TIMES, _OTHER_TIMES = 2, 3
"""How often a familiar code, or any other, must occur. A lone far reading is only an outlier."""

_LASTING_SHARE = 0.05
"""In grouped rows a run of one value occurs once, since overlapping windows all repeat one spike.
But a value is no spike if it fills this share of the rows, and is far commoner than most values."""

_FEWEST_VALUES = 10
"""With fewer distinct readings, a column may be a list of settings, of which one is far off. Only
a familiar code counts then, and it must lie as far away as any other would."""

_MOST_CODES = 3
"""Codes at one end of a column, as when -999 is a gap and -9999 a fault."""


def short_record() -> SensorWarning:
    return SensorWarning(
        "short_record",
        "The record is short for how slowly it changes: it holds too few separate episodes to tell "
        "a sensor that follows the label from one that drifted along with it. Later rows may score "
        "far below the estimate. Record for longer, or on more machines.",
    )


def label_warnings(folds: Folds) -> Iterator[SensorWarning]:
    """Yield the warnings about too few rows or groups, and about rows that are not independent."""
    labels, groups, task, weights = target = folds.target.take(folds.target.counted)
    y = task.halves(labels)
    yield from task.warnings
    if (rarer := rarer_count(folds.y[folds.scored])) < AMPLE_RARER:
        found, aim = f"The rarer class has only {rarer} scored rows", "60 of each class"
        if len(task.classes) != 2:
            unusual = len(folds.scored) - pd.Series(folds.y[folds.scored]).value_counts().max()
            found = f"Only {unusual} scored rows differ from the commonest label"
            aim = "120 of those"
        yield SensorWarning(
            "few_positives",
            f"{found}, so scores are noisy and the first sensors are kept without pruning. Label "
            f"more rows: aim for {aim}.",
        )
    elif (
        weights is not None
        and (worth := min(kish(weights[y]), kish(weights[~y]))) < AMPLE_RARER / 2
    ):
        yield SensorWarning(
            "uneven_weights",
            f"A few rows carry most of the weight, so that one side of the labels is worth only "
            f"{worth:.0f} rows, and scores are noisy. Cap the largest weights, or label more rows.",
        )
    if groups is not None and has_few_groups(target):
        count, with_rarest = _group_counts(target)
        found = f"With only {count} groups"
        if count >= _FEWEST_GROUPS:
            found = f"With a class in only {with_rarest} of the groups"
        spread = ", with each class in at least 5" if task.classes else ""
        yield SensorWarning(
            "few_groups",
            f"{found}, the score and interval are unreliable. Gather 10 groups or more{spread}.",
        )
    if is_untestable(folds):
        yield SensorWarning(
            "few_groups",
            "One group or fold holds the rows of a class, as when all events fall in one period of "
            "a log, so no score here can tell that class from that group or period. Gather events "
            "from other periods or machines.",
        )
    if divides_groups(folds):
        yield SensorWarning(
            "divided_groups",
            "The validation trains and tests on rows of the same group, so a sensor that only "
            "recognises groups can score well. For new groups, use CrossFit(5), and trust only "
            "the estimate.",
        )


def serial_warnings(memory: Memory, folds: Folds, gap: int) -> Iterator[SensorWarning]:
    """Yield the warnings about rows in order of time, whose record has room for this `gap`."""
    if not memory.leaks:
        return
    if not folds.gap and divides(folds, np.arange(len(folds.y)) // 2):
        yield SensorWarning(
            "serial_labels",
            "Labels and readings both change slowly, and your validation trains on the neighbours "
            "of the rows that it tests, so the scores are too high. Use the default, which keeps "
            "a gap.",
        )
    if memory.span > gap:
        yield short_record()


def divides(folds: Folds, alike: Ints, share: float = _LEAST_DIVIDED) -> bool:
    """Tell whether over a `share` of tested rows have their number in `alike` in training too."""
    divided = [np.isin(alike[test], alike[train]) for train, test in folds.splits]
    return bool(np.concatenate(divided).mean() > share)


def divides_groups(folds: Folds) -> bool:
    """Tell whether some split trains and tests on rows of one group."""
    return folds.groups is not None and divides(folds, folds.groups, 0)


def starves_a_class(folds: Folds) -> bool:
    """Tell whether most of a class is scored by models that were trained without that class.

    Such models abstain while those of the other folds do not, so even noise can score well. A
    stream is exempt, because its models go on learning within a split.
    """
    if folds.delay is not None:
        return False
    y = folds.task.halves(folds.y)
    for side in (y, ~y):
        tested = np.array([side[test].sum() for _, test in folds.splits])
        unlearned = [side[train].sum() < 2 for train, _ in folds.splits]
        if tested @ unlearned > _MOST_UNLEARNED * tested.sum():
            return True
    return False


def is_untestable(folds: Folds) -> bool:
    """Tell whether a class cannot be told from the one group, or fold of groups, that holds it."""
    return folds.groups is not None and (is_confounded(folds.target) or starves_a_class(folds))


def is_confounded(target: Response) -> bool:
    """Tell whether one group holds a whole class, or a whole half of other labels."""
    y, groups = target.task.halves(target.y), target.groups
    return groups is not None and any(len(np.unique(groups[side])) < 2 for side in (y, ~y))


def has_few_groups(target: Response) -> bool:
    """Tell whether the groups, or those that hold some class, are too few to rely on."""
    count, with_rarest = _group_counts(target)
    return count < _FEWEST_GROUPS or with_rarest < _FEWEST_WITH_CLASS


def _group_counts(target: Response) -> tuple[int, int]:
    """Count the groups, and those that hold the class that is in the fewest."""
    groups = pd.Series(target.groups)
    by_class = groups.groupby(target.y).nunique() if target.task.classes else [groups.nunique()]
    return groups.nunique(), min(by_class)


def sensor_warnings(name: str, readings: Readings, target: Response) -> Iterator[SensorWarning]:
    """Yield the warnings about one sensor's readings."""
    owner = f"Sensor {name!r}"
    if not readings.varies:
        state = "never changes" if readings.present.any() else "has no readings"
        yield SensorWarning(
            "stuck_sensor", f"{owner} {state}, so it adds nothing. Check that it works."
        )
    schema, contrasts, groups = readings.schema, target.task.contrasts(target.y), target.groups
    if (gaps := np.isnan(readings.values)).any():
        yield from _telling_gap_warnings(owner, schema, gaps, contrasts, groups)
        yield from _coverage_warnings(owner, schema, gaps)
    yield from _text_warnings(owner, schema)
    rows = subsample(target.y, _MOST_ROWS)
    if groups is not None:
        rows = rows[np.argsort(groups[rows], kind="stable")]
    sides, leaks, codes = [contrast.rows[rows] for contrast in contrasts], [], {}
    columns = zip(schema.columns, schema.categories, readings.take(rows).values, strict=True)
    for column, categories, cells in columns:
        known = ~missing if (missing := np.isnan(cells)).any() else slice(None)
        values = cells[known]
        if categories and groups is not None and _names_groups(values, groups[rows][known]):
            continue
        if all(_is_label(values, side[known], categories is not None) for side in sides):
            leaks.append(column)
        found = [] if categories is not None else _missing_codes(values, groups is not None)
        if column.endswith(_DERIVED):
            found = [code for code in found if abs(code) > 1 and code in FAMILIAR]
        if found:
            codes[column] = found
    if leaks:
        yield SensorWarning(
            "label_leak",
            f"{owner}: column {listing(leaks)} alone tells the label almost without error. If it "
            "is the label, the number from which the label was cut, or is known only afterwards, "
            "leave it out.",
        )
    if codes:
        numbers = dict.fromkeys(f"{code:.10g}" for found in codes.values() for code in found)
        yield SensorWarning(
            "missing_code",
            f"{owner}: column {listing(codes)} holds {' and '.join(numbers)}, far from all its "
            "other readings. If that is a code for a gap, make those cells missing: it is now "
            "read as a number.",
        )


def _telling_gap_warnings(
    owner: str, schema: Schema, gaps: Bools, contrasts: Sequence[Contrast], groups: Ints | None
) -> Iterator[SensorWarning]:
    """Warn if a column is missing more often in some class than luck would explain."""
    limit = math.sqrt(_TELLING_GAPS_Z**2 + 2 * math.log(len(contrasts)))  # More tests, more luck.
    # Columns that are missing on the same rows, as a sensor's often are, need only one test.
    columns = sorted({np.packbits(gaps[i]).tobytes(): i for i in range(len(gaps))[::-1]}.values())
    z = np.array([_two_proportion_z(gaps[columns], contrast.rows) for contrast in contrasts])
    for side, place in sorted(np.argwhere(z > limit).tolist(), key=lambda at: -z[at[0], at[1]]):
        (y, these, others), column = contrasts[side], columns[place]
        if groups is None or _holds_across_groups(gaps[column], y, groups, limit):
            yield SensorWarning(
                "telling_gaps",
                f"{owner}: column {schema.columns[column]!r} is missing in "
                f"{gaps[column, y].mean():.0%} of {these} and {gaps[column, ~y].mean():.0%} of "
                f"{others}. Check that the outcome did not decide what was measured, or the score "
                "will not hold on new rows.",
            )
            return


def _two_proportion_z(gaps: Bools, y: Bools) -> Floats:
    """Compare each column's share of gaps in `y` with that in the rest, for independent rows."""
    overall, scale = gaps.mean(axis=1), 1 / y.sum() + 1 / (~y).sum()
    difference = np.abs(gaps[:, y].mean(axis=1) - gaps[:, ~y].mean(axis=1))
    variance = np.maximum(overall * (1 - overall) * scale, 1e-300)
    # Yates's correction, so that a gap or two among few positives raises no alarm.
    return np.asarray((difference - scale / 2) / np.sqrt(variance))


def _holds_across_groups(gaps: Bools, y: Bools, groups: Ints, z: float) -> bool:
    """Repeat the test of one column with a cluster-robust error, at the same significance level."""
    shares = gaps[y].mean(), gaps[~y].mean()
    influence = (gaps - np.where(y, *shares)) / np.where(y, y.sum(), -(~y).sum())
    sums = np.bincount(groups, influence)
    t = scipy.special.stdtrit(len(sums) - 1, scipy.special.ndtr(z))
    return bool(abs(shares[0] - shares[1]) > t * math.sqrt(len(sums) * sums.var(ddof=1)))


def _coverage_warnings(owner: str, schema: Schema, gaps: Bools) -> Iterator[SensorWarning]:
    overall, columns = gaps.mean(axis=1), schema.columns
    sparse = np.flatnonzero((overall > 1 - _LEAST_COVERAGE) & (overall < 1))
    if len(sparse):
        yield SensorWarning(
            "low_coverage",
            f"{owner}: column {listing(columns[i] for i in sparse)} has readings on only "
            f"{1 - overall[sparse].min():.0%} of the rows, and says nothing of the others, so it "
            "scores lower than it could. If it is logged less often than the labels, fill the "
            "gaps with its latest reading, as .ffill() does.",
        )


def _text_warnings(owner: str, schema: Schema) -> Iterator[SensorWarning]:
    columns = zip_longest(schema.columns, schema.categories, schema.dtypes)
    found = {
        column: categories
        for column, categories, dtype in columns
        if categories and not (dtype and dtype[0] == "category") and looks_numeric(categories)
    }
    if found:
        yield SensorWarning(
            "numbers_as_text",
            f"{owner}: column {listing(found)} holds text such as "
            f"{listing(next(iter(found.values()))[:2])}, which was read as categories with no "
            'order. Convert it to plain numbers or, if they are labels, with .astype("category").',
        )


def _names_groups(codes: Floats, groups: Ints) -> bool:
    """Tell whether each category lies within one group, as a machine's id does. That is no leak."""
    return len(np.unique([codes, groups], axis=1).T) == len(np.unique(codes))


def _is_label(values: Floats, y: Bools, categorical: bool) -> bool:
    """Tell whether one range of a column, or a set of its categories, holds just one class."""
    if rarer_count(y) < FEWEST_RARER:
        return False
    if categorical:
        counts = np.array([np.bincount(values.astype(int), rows) / rows.sum() for rows in (y, ~y)])
        ids = len(y) < _ROWS_PER_CATEGORY * np.count_nonzero(counts.sum(axis=0))
        return not ids and counts.min(axis=0).sum() / 2 <= _LEAK_ERROR
    # The best range has a balanced accuracy of (1 + V) / 2, where V is Kuiper's statistic.
    few, many = sorted((np.sort(values.compress(y)), np.sort(values.compress(~y))), key=len)
    few = few[:: 1 + int(len(few) * _LEAK_ERROR / 10)]  # Precise to a tenth of the limit.
    steps = np.arange(len(few) + 1) / len(few)
    ahead = steps[1:] - many.searchsorted(few, "right") / len(many)
    behind = many.searchsorted(few) / len(many) - steps[:-1]
    return bool((1 - ahead.max() - behind.max()) / 2 <= _LEAK_ERROR + EPSILON)


def _missing_codes(values: Floats, grouped: bool) -> list[float]:
    """Return the few lowest or highest readings that look like codes, and lie far from the rest.

    If the rows are `grouped`, the `values` of each group must be together and in order.
    """
    extremes = (values.min(), values.max()) if len(values) else ()
    if all(np.count_nonzero(values == end) < _FAMILIAR_TIMES for end in extremes):
        return []  # Most columns end here, and need no sorting.
    distinct, counts = np.unique(values, return_counts=True)
    usual = len(values) / len(distinct)
    lasting = max(_LASTING_SHARE * len(values), _OTHER_TIMES * usual)

    def recurs(value: float) -> bool:
        rows = np.flatnonzero(values == value)
        if grouped and len(rows) < lasting:
            rows = rows[np.diff(rows, prepend=-2) > 1]  # The first row of each run.
        return len(rows) >= _OTHER_TIMES

    many, found = len(distinct) >= _FEWEST_VALUES, list[float]()
    for ends, times in ((distinct, counts), (distinct[::-1], counts[::-1])):
        for i in range(min(_MOST_CODES, len(ends) - 2)):
            familiar = ends[i] in FAMILIAR and times[i] >= _FAMILIAR_TIMES
            other = many and ends[i] and recurs(ends[i])  # An idle machine reads 0.
            if not (familiar or other):
                break
            rest, cut = ends[i + 1 :], max(len(ends) // 10, 2) * many
            far = _FAMILIAR_GAP if familiar and many else _OTHER_GAP
            if abs(rest[0] - ends[i]) > far * abs(rest[~cut] - rest[cut]):
                found += [code for code in ends[: i + 1].tolist() if code not in found]
    return found
