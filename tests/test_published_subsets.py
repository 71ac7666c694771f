from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from sensoradd import Controller
from sensoradd.baselines import column_subsets

USEFUL = {"a", "e", "i"}


def planted(seed=0, rows=600):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.3
    X = pd.DataFrame(rng.normal(size=(rows, 10)), columns=list("abcdefghij"))
    X[sorted(USEFUL)] += 1.5 * y[:, None]
    return X, y


@pytest.mark.parametrize("method", ["hc", "efss", "ebss", "gefs"])
def test_every_search_finds_the_planted_columns(method):
    subsets = column_subsets(*planted(), method, members=6)
    assert set(subsets.columns["subset_1"]) >= USEFUL
    share = subsets.importance["share"]
    assert share[sorted(USEFUL)].min() > share.drop(USEFUL).mean()


def test_random_subspaces_follow_the_seed_and_are_counted():
    first, again, other = (column_subsets(*planted(), "random", seed=s) for s in (0, 0, 1))
    assert first.columns == again.columns != other.columns
    counts = {c: sum(c in subset for subset in first.columns.values()) for c in "abcdefghij"}
    assert first.importance["count"].to_dict() == counts
    assert first.importance["count"].is_monotonic_decreasing


def test_alpha_buys_diversity():
    def overlap(alpha):
        subsets = column_subsets(*planted(), "hc", members=4, alpha=alpha).columns.values()
        return [len(USEFUL.intersection(a, b)) for a, b in combinations(subsets, 2)] or [3]

    assert np.mean(overlap(1)) < np.mean(overlap(0)) == len(USEFUL)


def test_a_controller_takes_them_and_its_model_reads_the_plain_table():
    subsets, (X, y) = column_subsets(*planted(), members=3), planted(seed=1)
    result = Controller(y).run(subsets.sensors(X))
    assert result.evaluate(*planted(seed=2))["pem"] > 0.85
    with pytest.raises(ValueError, match="X lacks the column 'a'"):
        subsets.sensors(X.drop(columns="a"))


@pytest.mark.parametrize("method", ["random", "hc", "efss", "ebss", "gefs"])
def test_one_column_gives_one_subset(method):
    subsets = column_subsets(np.arange(10.0)[:, None], [0, 1] * 5, method)
    assert subsets.columns == {"subset_1": [0]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "GEFS"}, "Did you mean 'gefs'"),
        ({"members": 0}, "members must be at least 1"),
        ({"alpha": -1}, "alpha must be at least 0"),
        ({"X": np.zeros((600, 501))}, "the limit is 500"),
    ],
)
def test_impossible_settings(options, message):
    X, y = planted()
    with pytest.raises(ValueError, match=message):
        column_subsets(**{"X": X, "y": y} | options)
