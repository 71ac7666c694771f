"""The numbers that loggers write for a gap, and when one of them cannot be a reading."""

import numpy as np

from sensoradd._utils import Floats

NEAR = 0.1
"""A reading within this share of the training range's width beyond it is still ordinary."""

_LONG, _SHORT_NEAR = 999, 3.0
"""A shorter code, such as -99, is often a true reading. So it is believed within this many widths
of the range, as is a positive code of three digits."""

_NINES = 99, 99.9, 99.99, 999, 999.25, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 999999
_SIGNED = np.array([*_NINES, 888, 8888, 88888, 32767, 32768])
_WRITTEN = np.concatenate([_SIGNED, -_SIGNED, [-1, -100, -200, 65535]])

FAMILIAR = frozenset([*_WRITTEN.tolist(), *_WRITTEN.astype(np.float32).tolist()])
"""What loggers and data sets commonly write for a gap, in double and in single precision."""

CODES = frozenset(code for code in FAMILIAR if not -1 <= code < 100)
"""Those that may be taken for a gap. -1 and 99 could be the very reading that needs an alarm."""

_CODES = np.array(sorted(CODES))


def codes_beyond(low: float, high: float) -> Floats:
    """Return the codes that cannot be ordinary in a column that has read from `low` to `high`.

    One just past the range may be a sensor at the end of its scale, and so is believed. But no
    negative code is ordinary if the column had no negative reading.
    """
    short = (_CODES > -_LONG) & (_CODES < _LONG + 1)
    margin = np.where(short, _SHORT_NEAR, NEAR) * (high - low)
    least, most = 0 if low >= 0 else low - margin, high + margin
    return _CODES[np.less(_CODES, least) | np.greater(_CODES, most)]


def is_gap(code: float, earlier: Floats) -> bool:
    """Tell whether one of the `CODES` stands for a gap in a stream, given the column's readings."""
    others = earlier[~np.isnan(earlier) & ~np.isin(earlier, _CODES)]
    if len(others) and np.ptp(others):
        return code in codes_beyond(others.min(), others.max())
    # There is no range to go by. A column with one other reading may be a flag of 0 and 65535.
    return code <= -_LONG or (code >= _LONG and not len(others))
