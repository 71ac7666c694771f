import numpy as np
import pytest
from sklearn.metrics import brier_score_loss

from sensoradd import Controller, Sensor, fusion
from sensoradd._data import Target
from sensoradd.measures import average_hit_rate, average_qrecall, pem
from sensoradd.measures._tasks import evaluator_of


def ranking_evaluator(measure, y, groups, seed=0):
    return evaluator_of(measure, Target(y, groups), seed)


def two_rankings(rows, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % 5 < 2
    first = rng.normal(size=rows) + y
    return y, first.round(1), (first + rng.normal(size=rows) + y).round(1)


def nearly_pem(y, scores):
    """Return PEM, distorted just enough that its errors must come from the bootstrap."""
    return pem(y, scores) + 1e-4 * pem(y, scores) ** 2


def pair_wins(y, scores):
    """Shape (positives, negatives): 1 for a pair in order, 1/2 for a tie."""
    return (np.sign(scores[y][:, None] - scores[~y]) + 1) / 2


def delong(wins):
    """The standard error of PEM, from DeLong, DeLong and Clarke-Pearson's variance of AUC."""
    parts = (wins.mean(axis=axis) for axis in (0, 1))
    return 2 * np.sqrt(sum(part.var(ddof=1) / len(part) for part in parts))


def obuchowski(wins, y, groups):
    """The same for clustered rows, when each cluster holds both classes."""
    count, auc = len(set(groups)), wins.mean()
    positive = np.array([(wins[groups[y] == g].mean(axis=1) - auc).sum() for g in range(count)])
    negative = np.array([(wins[:, groups[~y] == g].mean(axis=0) - auc).sum() for g in range(count)])
    m, n = wins.shape
    s10, s01, s11 = positive @ positive / m, negative @ negative / n, positive @ negative
    return 2 * np.sqrt(count / (count - 1) * (s10 / m + s01 / n + 2 * s11 / (m * n)))


def stderr(evaluator, scores, other=None):
    deviation = evaluator.deviation(scores) - (0 if other is None else evaluator.deviation(other))
    return np.linalg.norm(deviation)


@pytest.mark.parametrize("grouped", [False, True])
def test_a_steps_error_is_that_of_its_paired_gain(grouped):
    y, *scores = two_rankings(120)
    a, b = ((values + 8) / 16 for values in np.round(4 * np.array(scores)) / 4)  # Exact sums.
    groups = np.arange(120) // 10
    controller = Controller(y, groups=groups if grouped else None, fusion=fusion.Mean())
    first = controller.step(Sensor.from_probabilities("a", a))
    second = controller.step(Sensor.from_probabilities("b", b))
    error = (lambda wins: obuchowski(wins, y, groups)) if grouped else delong
    assert first.stderr == pytest.approx(error(pair_wins(y, a)))
    assert second.stderr == pytest.approx(error(pair_wins(y, a + b) - pair_wins(y, a)))
    assert (first.gain, second.gain) == pytest.approx((pem(y, a), pem(y, a + b) - pem(y, a)))


@pytest.mark.parametrize("measure", [pem, average_qrecall])
def test_copies_of_rows_within_a_group_buy_no_certainty(measure):
    y, scores, _ = two_rankings(100)
    alone = stderr(ranking_evaluator(measure, y, None), scores)
    y, scores, groups = (np.tile(values, 9) for values in (y, scores, np.arange(100)))
    assert stderr(ranking_evaluator(measure, y, groups), scores) == pytest.approx(alone, rel=0.3)
    assert stderr(ranking_evaluator(measure, y, None), scores) == pytest.approx(alone / 3, rel=0.3)


def test_one_group_falls_back_on_rows():
    y, scores, _ = two_rankings(50)
    evaluator = ranking_evaluator(pem, y, np.zeros(50, dtype=int))
    assert stderr(evaluator, scores) == pytest.approx(delong(pair_wins(y, scores)))


@pytest.mark.parametrize("grouped", [False, True])
def test_the_bootstrap_agrees_with_delong(grouped):
    y, a, b = two_rankings(400)
    groups = np.random.default_rng(1).integers(60, size=400) if grouped else None
    exact, resampled = (ranking_evaluator(m, y, groups) for m in (pem, nearly_pem))
    assert stderr(resampled, a) == pytest.approx(stderr(exact, a), rel=0.2)
    assert stderr(resampled, a, b) == pytest.approx(stderr(exact, a, b), rel=0.2)
    assert stderr(resampled, a, 3 * a) == 0


@pytest.mark.parametrize("grouped", [False, True])
def test_a_long_stream_is_resampled_in_part_and_the_error_scaled(grouped):
    y, scores, _ = two_rankings(60_000)
    groups, sizes = np.arange(60_000) // 2 if grouped else None, []

    def measure(y, scores):
        sizes.append(len(y))
        return nearly_pem(y, scores)

    expected = stderr(ranking_evaluator(pem, y, groups), scores)
    assert stderr(ranking_evaluator(measure, y, groups), scores) == pytest.approx(expected, rel=0.2)
    assert sizes[-1] < 21_000


def test_the_bootstrap_matches_the_spread_over_fresh_samples_and_obeys_its_seed():
    spread = np.std([average_hit_rate(*two_rankings(400, seed)[:2]) for seed in range(200)])
    y, scores, _ = two_rankings(400)
    first, again, other = (
        stderr(ranking_evaluator(average_hit_rate, y, None, seed), scores) for seed in (0, 0, 1)
    )
    assert first == again != other
    assert first == pytest.approx(spread, rel=0.25)


def test_intervals_cover_the_true_pem_19_times_in_20():
    truth = 0.5205  # 2 Phi(1 / sqrt(2)) - 1, for classes one deviation apart.
    samples = (two_rankings(100, seed) for seed in range(300))
    bounds = (ranking_evaluator(pem, y, None).interval(scores)[1:] for y, scores, _ in samples)
    assert 0.92 < np.mean([low < truth < high for low, high in bounds]) < 0.98


def test_a_perfect_ranking_of_a_few_rows_leaves_doubt():
    y = np.arange(20) < 8
    value, low, high = ranking_evaluator(pem, y, None).interval(y.astype(float))
    assert low < 0.7
    assert (value, high) == pytest.approx((1, 1))


def test_a_loss_is_refused_as_a_measure():
    with pytest.raises(ValueError, match=r"'brier_score_loss'.*higher must be better"):
        Controller([0, 1] * 10, measure=brier_score_loss)


def test_a_measure_that_fails_on_a_resample_is_refused():
    y, scores, _ = two_rankings(50)
    scores = scores + np.arange(50) * 1e-6
    evaluator = ranking_evaluator(
        lambda y, s: np.nan if 2 < len(set(s)) < 50 else pem(y, s), y, None
    )
    with pytest.raises(ValueError, match="returned nan"):
        evaluator.deviation(scores)
