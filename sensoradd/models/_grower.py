"""The compiled loops that grow extremely randomised trees, and walk them in cross-validation.

Importing this module loads numba and takes half a second, so only training does it. Every sum is
of integers. The compiler may therefore add in any order, and all machines grow the same trees.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

_STEPS, _FARTHEST = 2.0**20, 2000.0
"""A z-score is held as a code of 32 bits, with so many steps to the unit, and is clipped here."""

_BLOCK = 16
"""A node's rows are padded to a multiple of this many, so that its sums need only vector steps."""


def _compiled(signature: str) -> Callable[[Any], Any]:
    """Compile a function now. Its code is cached beside this file, or in the user's cache."""

    def compile_(function: Any) -> Any:
        try:
            return numba.njit(signature, nogil=True, cache=True)(function)
        except (RuntimeError, OSError):  # No cache can be written, so each process compiles.
            return numba.njit(signature, nogil=True)(function)

    return compile_


_helper = register_jitable(error_model="numpy", _nrt=False)
"""A helper allocates nothing, and so need not count references to the arrays that it is given."""


@_helper
def _hash(state: Any, value: Any) -> Any:
    """Return 64 random bits that depend on both arguments, by SplitMix64."""
    z = np.uint64(state) + np.uint64(value) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(z ^ (z >> np.uint64(31)))


@_helper
def _gather(terms: Any, rows: Any, own: Any, totals: Any, means: Any) -> int:
    """Copy and sum the terms of a node's rows. Those of a class that it lacks are left out."""
    active = 0
    for term in range(len(terms)):
        total = bits = np.int32(0)
        for i in range(len(rows)):
            own[active, i] = cell = terms[term, rows[i]]
            total, bits = np.int32(total + cell), np.int32(bits | cell)
        for i in range(_BLOCK):
            own[active, np.uint64(len(rows) + i)] = 0
        totals[active] = total
        active += bits != 0
        if term:
            means[term - 1] = total / totals[0]
    return active


@_helper
def _varies(y: Any, rows: Any) -> bool:
    for row in rows:
        for output in range(y.shape[1]):
            if y[row, output] != y[rows[0], output]:
                return True
    return False


@_helper
def _fall(x: Any, at: Any, own: Any, totals: Any, count: int, least: int) -> float:
    """Return a cut's fall in error, up to a factor of the node's; -1 if a side has too few rows."""
    left = weight = np.int32(0)
    for i in range(len(x)):
        cell = np.int32(own[0, i] * (x[i] <= at))
        left, weight = np.int32(left + (cell > 0)), np.int32(weight + cell)
    if left < least or count - left < least:
        return -1.0
    fall = 0.0
    for term in range(1, len(totals)):
        total = np.int32(0)
        for i in range(len(x)):
            total = np.int32(total + own[term, i] * (x[i] <= at))
        gap = float(total * totals[0] - totals[term] * weight)
        fall += gap * gap
    return float(fall / (weight * (totals[0] - weight)))


@_helper
def _best_cut(x: Any, own: Any, totals: Any, count: int, draw: int, cuts: int, least: int) -> Any:
    """Try evenly spaced `cuts` at a random offset. Return the best's `_fall`, and its place.

    Several cuts are tried again between the best one's neighbours, until few rows lie there.
    """
    low = high = x[0]
    for i in range(len(x)):
        low, high = min(low, x[i]), max(high, x[i])
    most, best, between = -1.0, low, count
    while low < high:
        for stratum in range(cuts):
            at = np.int32(low + np.int64((stratum + np.uint32(draw) / 2**32) / cuts * (high - low)))
            fall = _fall(x, at, own, totals, count, least)
            if fall > most:
                most, best = fall, at
        if cuts == 1 or between < 2 * cuts:
            break
        step, between = (high - low) // cuts, 2 * between // cuts
        low, high = np.int32(max(low, best - step)), np.int32(min(high, best + step))
    return most, best


@_helper
def _midway(rows: Any, codes: Any, at: Any) -> Any:
    """Move a cut to the middle of the gap between the rows on its two sides."""
    below, above = np.int32(-(2**31)), np.int32(2**31 - 1)
    for row in rows:
        below = max(below, codes[row]) if codes[row] <= at else below
        above = min(above, codes[row]) if codes[row] > at else above
    return np.int32((below + above) // 2)


@_helper
def _partition(rows: Any, codes: Any, at: Any, spare: Any) -> int:
    """Move the rows whose code is at most `at` to the front, without a branch, and count them."""
    left = right = np.uint64(0)
    for row in rows:
        rows[left] = spare[right] = row
        goes_left = np.uint64(codes[row] <= at)
        left, right = left + goes_left, right + np.uint64(1) - goes_left
    for i in range(right):
        rows[left + np.uint64(i)] = spare[i]
    return int(np.int64(left))


@_helper
def _encode(table: Any, codes: Any, names: Any) -> None:
    """Fill in the table's codes, and give each feature a name that depends only on its values."""
    for feature in range(len(table)):
        name = 0
        for row in range(table.shape[1]):
            z = table[feature, row]
            codes[feature, row] = np.floor(min(max(z, -_FARTHEST), _FARTHEST) * _STEPS)
            name += row * row * (z > 0.1234)  # Not 0, on which a mean may round either way.
        names[feature] = name


@_compiled("i8(f4[:,::1], f8[:,::1], i4[:,::1], UniTuple(i8,6), i8[:,::1], f8[::1], f8[:,::1])")
def grow(table: Any, y: Any, terms: Any, settings: Any, links: Any, cut: Any, value: Any) -> int:
    """Grow trees into `links` (each node's feature and left child), `cut` and `value`.

    `table` has shape (features, rows), and `y` (rows, outputs). `terms` holds the rows' weights and
    then their weighted outputs. The roots come first, and a right child follows its sibling.
    Return the number of nodes.

    A draw is a hash of the node's path and the feature's name. So the order of the features does
    not matter, and a new one changes a tree only below the nodes that it wins.
    """
    trees, seed, seen, cuts, least_leaf, least_split = settings
    features, size = table.shape
    codes, x = np.empty((features, size), np.int32), np.empty((features, size + _BLOCK), np.int32)
    own, totals = np.empty((len(terms), size + _BLOCK), np.int32), np.empty(len(terms), np.int64)
    order, spare = np.empty(size, np.uint32), np.empty(size + _BLOCK, np.uint32)
    names, draws = np.empty(features, np.int64), np.empty(features, np.int64)
    chosen, stack = np.empty(features, np.uint32), np.empty((size + 1, 4), np.int64)
    _encode(table, codes, names)

    nodes = trees
    for tree in range(trees):
        for row in range(size):
            order[row] = row
        for i, item in enumerate((tree, 0, size, _hash(seed, tree + 1))):
            stack[0, i] = item
        waiting = 1
        while waiting:
            waiting -= 1
            node, start, end, path = stack[waiting]
            rows, count = order[start:end], end - start
            active = _gather(terms, rows, own, totals, value[node])
            links[node, 0], links[node, 1], cut[node] = 0, -1, 0
            if count < least_split or not _varies(y, rows):
                continue

            padded = (count + _BLOCK - 1) // _BLOCK * _BLOCK
            for i in range(padded):
                spare[i] = rows[i] if i < count else rows[0]
            for feature in range(features):
                draws[feature] = _hash(path, names[feature])
            # About `seen` features draw the first turn. A later turn comes only if none has a cut.
            best, at, most = 0, np.int32(0), -1.0
            for turn in range(0, features, seen):
                listed = 0
                for feature in range(features):
                    place = (draws[feature] >> 32 & 0xFFFFFFFF) * features >> 32
                    chosen[listed] = feature
                    listed += (turn <= place) & (place < turn + seen)
                for j in range(listed):  # All are gathered first, which hides the wait for memory.
                    feature = chosen[j]
                    for i in range(padded):
                        x[j, i] = codes[feature, spare[i]]
                for j in range(listed):
                    draw = draws[chosen[j]]
                    gain, where = _best_cut(
                        x[j, :padded], own, totals[:active], count, draw, cuts, least_leaf
                    )
                    if gain > most or (gain == most and draw > draws[best]):
                        best, at, most = chosen[j], where, gain
                if most >= 0:
                    break
            if most < 0:
                continue

            at = _midway(rows, codes[best], at) if cuts > 1 else at
            middle = start + _partition(rows, codes[best], at, spare)
            links[node, 0], links[node, 1], cut[node] = best, nodes, (at + 0.999) / _STEPS
            for first, last in ((start, middle), (middle, end)):
                for i, item in enumerate((nodes, first, last, _hash(path, 1 + (first > start)))):
                    stack[waiting, i] = item
                nodes, waiting = nodes + 1, waiting + 1
    return nodes


@_compiled(  # The trees are read-only if joblib has sent them to a worker.
    "void(f4[:,::1], i8, Array(i8,1,'C',True), Array(f8,1,'C',True), Array(i8,1,'C',True),"
    "Array(f8,2,'C',True), i8[::1], f8[:,:,::1])"
)
def walk(
    table: Any, trees: int, feature: Any, cut: Any, left: Any, value: Any, owner: Any, sums: Any
) -> None:
    """Add up the values that the trees of `grow` give the rows of `table`.

    `sums` has shape (owners, rows, outputs). If the features have an `owner`, a row stops for each
    owner at the first node that asks for one of its features.
    """
    owners, size, outputs = sums.shape
    stops, nodes = np.empty((owners, size), np.int32), np.empty(size, np.uint32)
    going = np.empty(size, np.uint32)
    for tree in range(trees):
        for row in range(size):
            going[row], nodes[row] = row, tree
            for i in range(owners):
                stops[i, row] = -1
        count = size if left[tree] >= 0 else 0
        while count:  # All rows take one step at a time, so that none waits for its last.
            steps, count = count, 0
            for i in range(steps):
                row = going[count] = going[i]
                node = nodes[row]
                asked = np.uint64(feature[node])
                if len(owner) and stops[owner[asked], row] < 0:
                    stops[owner[asked], row] = node
                nodes[row] = left[node] + (table[asked, row] > cut[node])
                count += left[nodes[row]] >= 0
        for i in range(owners):
            for row in range(size):
                node = nodes[row] if stops[i, row] < 0 else np.uint32(stops[i, row])
                for output in range(outputs):
                    sums[i, row, output] += value[node, output]
