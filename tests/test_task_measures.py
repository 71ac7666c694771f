"""The measures of classes, numbers and weighted rows, against brute force and scikit-learn."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import somersd
from sklearn import metrics

from sensoradd._data import Labels
from sensoradd.measures._tasks import evaluator_of

CASES = [
    ("binary", "pem"),
    ("multiclass", "pem"),
    ("multiclass", "brier_skill"),
    ("multiclass", "accuracy"),
    ("regression", "pem"),
    ("regression", "r2"),
]


def draw(task, rows=60, seed=0, groups=None):
    """Return labels, two sets of predictions with ties, and weights. A group shares its errors."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(rows) % (2 if task == "binary" else 3))
    shared = 0 if groups is None else rng.normal(size=(2, rows, 3))[:, groups]
    logits = (1.5 * np.eye(3)[y] + rng.normal(size=(2, rows, 3)) + shared).round(1)
    if task == "regression":
        y = (y + rng.normal(size=rows)).round(1)
        scores = y + logits[..., 0] - 0.5
    else:
        scores = logits[..., 1] if task == "binary" else softmax(logits, axis=2)
    return y, *scores, rng.uniform(0.2, 3, rows)


def evaluator(task, measure, y, weights=None, groups=None):
    return evaluator_of(measure, Labels.read(y, None, groups, task, weights).target)


def pairwise(y, scores, w):
    signs, pairs = np.sign(np.subtract.outer(1.0 * y, y)), np.outer(w, w)
    return np.sum(pairs * signs * np.sign(np.subtract.outer(scores, scores))) / np.sum(
        pairs * signs**2
    )


def brute_force(task, measure, y, p, w):
    if measure == "pem":
        if task == "multiclass":
            return np.mean([pairwise(y == k, p[:, k], w) for k in range(3)])
        return pairwise(y, p, w)
    if measure == "accuracy":
        return metrics.accuracy_score(y, p.argmax(axis=1), sample_weight=w)
    truth = y if task == "regression" else np.eye(3)[y]
    return metrics.r2_score(truth, p, sample_weight=w, multioutput="variance_weighted")


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("task", "measure"), CASES)
def test_a_measure_and_its_paired_and_grouped_errors_equal_brute_force(task, measure, weighted):
    y, first, second, w = draw(task)
    w, groups = w if weighted else np.ones(len(y)), np.arange(len(y)) // 5

    def gap(weights):
        return np.subtract(*(brute_force(task, measure, y, p, weights) for p in (first, second)))

    by_row, by_group = (evaluator(task, measure, y, w, own) for own in (None, groups))
    assert by_row.score(first) == pytest.approx(brute_force(task, measure, y, first, w), abs=1e-6)
    influence = np.array([gap(w * (1 + 1e-6 * row)) - gap(w) for row in np.eye(len(y))]) / 1e-6
    for own, expected in [
        (by_row, np.linalg.norm(influence)),
        (by_group, np.linalg.norm(np.bincount(groups, influence)) * (12 / 11) ** 0.5),
    ]:
        paired = np.linalg.norm(own.deviation(first) - own.deviation(second))
        assert paired == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(("task", "measure"), CASES)
def test_errors_match_the_spread_over_fresh_groups(task, measure):
    groups, found = np.arange(300) // 6, []
    for seed in range(120):
        y, scores, _, w = draw(task, 300, seed, groups)
        own = evaluator(task, measure, y, w, groups)
        found.append((own.score(scores), own.stderr(scores)))
    scores, errors = np.transpose(found)
    assert errors.mean() == pytest.approx(scores.std(), rel=0.25)


def test_the_pem_of_numbers_is_somers_d():
    y, scores, *_ = draw("regression")
    assert evaluator("regression", "pem", y).score(scores) == pytest.approx(
        somersd(y, scores).statistic
    )


def test_weighted_averages_follow_scikit_learn_and_repeated_rows():
    y, scores, _, w = draw("binary", 400)
    scores, counts = scores + np.arange(400) * 1e-6, np.ceil(w).astype(int)
    expected = metrics.average_precision_score(y, scores, sample_weight=w)
    assert evaluator("binary", "average_hit_rate", y, w).score(scores) == pytest.approx(expected)
    repeated = evaluator("binary", "average_qrecall", y.repeat(counts)).score(scores.repeat(counts))
    assert evaluator("binary", "average_qrecall", y, counts).score(scores) == pytest.approx(
        repeated, abs=0.002
    )


@pytest.mark.parametrize("measure", ["average_hit_rate", "average_qrecall"])
def test_weighted_averages_owe_nothing_to_the_order_of_ties(measure):
    y, scores, _, w = draw("binary")
    scores, turned = scores.round(), slice(None, None, -1)
    forward = evaluator("binary", measure, y, w).score(scores)
    assert evaluator("binary", measure, y[turned], w[turned]).score(
        scores[turned]
    ) == pytest.approx(forward)


def test_a_function_gets_weights_and_a_bootstrap_error_like_the_formulas():
    y, scores, _, w = draw("regression", 400)
    own, built_in = (evaluator("regression", measure, y, w) for measure in (metrics.r2_score, "r2"))
    assert own.score(scores) == pytest.approx(built_in.score(scores))
    assert own.stderr(scores) == pytest.approx(built_in.stderr(scores), rel=0.25)
