import math
from functools import partial
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from sensoradd.measures import average_hit_rate, average_qrecall, hit_rate, pem, qrecall

MEASURES = [
    pem,
    average_qrecall,
    average_hit_rate,
    partial(qrecall, quota=2),
    partial(hit_rate, quota=2),
]


def by_definition(ranked):
    """The five measures of labels in rank order, with PEM as a ratio of areas."""
    rows, positives = len(ranked), ranked.sum()
    hits, quotas = ranked.cumsum(), np.arange(1, rows + 1)
    perfect = np.minimum(quotas, positives) / positives
    return [
        (hits / positives - quotas / rows).sum() / (perfect - quotas / rows).sum(),
        (hits / positives)[positives - 1 :].mean(),
        (hits / quotas)[ranked].mean(),
        hits[1] / positives,
        hits[1] / 2,
    ]


def by_brute_force(y, scores):
    orders = (list(order) for order in permutations(range(len(y))))
    falling = (order for order in orders if sorted(-scores) == list(-scores[order]))
    return np.mean([by_definition(y[order]) for order in falling], axis=0)


@pytest.mark.parametrize("seed", range(20))
def test_each_measure_is_its_mean_over_all_orders_of_the_ties(seed):
    rng = np.random.default_rng(seed)
    y = rng.permutation(6) < rng.integers(1, 6)
    scores = rng.integers(1 + seed % 5, size=6).astype(float)
    expected = by_brute_force(y, scores)
    assert [measure(y, scores) for measure in MEASURES] == pytest.approx(expected)


@pytest.mark.parametrize("measure", [average_qrecall, average_hit_rate])
def test_normalising_puts_chance_at_0_and_perfection_at_1(measure):
    y, scores = np.array([1, 0, 0, 1, 0], dtype=bool), [5, 4, 3, 2, 1]
    chance = by_brute_force(y, np.zeros(5))[MEASURES.index(measure)]
    expected = (measure(y, scores) - chance) / (1 - chance)
    assert measure(y, scores, normalize=True) == pytest.approx(expected)
    assert measure(y, np.zeros(5), normalize=True) == 0
    assert measure(y, y, normalize=True) == pytest.approx(1)


@pytest.mark.parametrize("share", [0.02, 0.5, 0.9])
def test_measures_agree_with_scikit_learn(share):
    rng = np.random.default_rng(0)
    y = rng.random(2000) < share
    scores = rng.normal(size=2000) + y
    assert average_hit_rate(y, scores) == pytest.approx(average_precision_score(y, scores))
    for values in (scores, scores.round()):
        assert pem(y, values) == pytest.approx(2 * roc_auc_score(y, values) - 1)


def test_close_scores_are_not_binned():
    assert pem([0, 0, 1, 1], [0.46, 0.48, 0.52, 0.54]) == 1
    assert pem([0, 1], [0.5, np.nextafter(0.5, 1)]) == 1


def test_infinite_scores_rank_like_any_others():
    assert pem([0, 0, 1, 1], [-np.inf, np.inf, np.inf, 0]) == 0.25


def test_the_order_of_tied_rows_does_not_matter():
    for rows in permutations(zip([0, 0, 1, 1], [0.2, 0.5, 0.5, 0.8], strict=True)):
        y, scores = zip(*rows, strict=True)
        assert (pem(y, scores), hit_rate(y, scores, 2)) == (0.75, 0.75)


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("label", [0, 1])
def test_one_class_gives_nan(measure, label):
    assert math.isnan(measure([label] * 3, [1, 2, 3]))


@pytest.mark.parametrize("measure", MEASURES)
def test_other_labels_need_pos_label(measure):
    words, scores = ["reject", "hire", "reject", "hire"], [1, 2, 3, 4]
    assert measure(words, scores, pos_label="hire") == measure([0, 1, 0, 1], scores)
    with pytest.raises(ValueError, match=r"'reject', 'hire'.*pos_label"):
        measure(words, scores)


def test_series_are_matched_by_index():
    y = pd.Series([0, 0, 1], index=list("abc"))
    assert pem(y, pd.Series({"c": 3, "b": 2, "a": 1, "unlabelled": 9})) == 1
    with pytest.raises(ValueError, match="no score"):
        pem(y, pd.Series({"c": 3, "b": 2}))


def test_a_sorted_ranking_is_not_matched_to_plain_labels_by_position():
    ranking = pd.Series([1, 2, 3]).sort_values(ascending=False)
    with pytest.raises(ValueError, match="Pass y as a Series"):
        pem([0, 0, 1], ranking)


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ([1, 2], "2 rows, but there are 3 labels"),
        ([1, np.nan, 3], "position 1 has no score"),
        ([1, None, 3], "position 1 has no score"),
        (np.ma.array([1.0, 2, 3], mask=[0, 1, 0]), "position 1 has no score"),
        ([1, "high", 3], "one number a row"),
        (np.ones((3, 2)), r"shape \(3, 2\)"),
    ],
)
def test_bad_scores_are_refused(scores, message):
    with pytest.raises(ValueError, match=message):
        pem([0, 1, 1], scores)


@pytest.mark.parametrize("quota", [0, 4, 1.5, True, None])
@pytest.mark.parametrize("measure", [qrecall, hit_rate])
def test_a_quota_is_a_count_of_rows(measure, quota):
    with pytest.raises((TypeError, ValueError), match="quota"):
        measure([0, 1, 1], [1, 2, 3], quota)
