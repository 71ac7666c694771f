import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import KFold

from sensoradd import Controller, Sensor, fusion
from sensoradd.measures import average_hit_rate, average_qrecall, pem
from sensoradd.validation import CrossFit


def steps(measure, y, *rankings, **options):
    """Return the steps of a run whose fused scores are each of the rankings in turn."""

    class Latest:
        def fit(self, panel, y):
            return self

        def predict(self, panel):
            return panel.probabilities[:, -1]

    controller = Controller(y, measure=measure, fusion=Latest(), **options)
    return [
        controller.step(Sensor.from_probabilities(str(i), expit(scores / 10)))
        for i, scores in enumerate(rankings)
    ]


def stderr(measure, y, *rankings, **options):
    """Return the error of the last ranking's lead over the one before it, or over chance."""
    return steps(measure, y, *rankings, **options)[-1].stderr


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
    alone = stderr(measure, y, scores)
    y, scores, groups = (np.tile(values, 9) for values in (y, scores, np.arange(100)))
    assert stderr(measure, y, scores, groups=groups) == pytest.approx(alone, rel=0.3)


def test_one_group_falls_back_on_rows():
    y, scores, _ = two_rankings(50)
    found = stderr(pem, y, scores, groups=np.zeros(50), validation=CrossFit(KFold(2)))
    assert found == pytest.approx(delong(pair_wins(y, scores)))


@pytest.mark.parametrize("grouped", [False, True])
def test_the_bootstrap_agrees_with_delong(grouped):
    y, a, b = two_rankings(400)
    groups = np.random.default_rng(1).integers(60, size=400) if grouped else None
    exact, resampled = (
        [step.stderr for step in steps(measure, y, a, b, 3 * b, groups=groups)]
        for measure in (pem, nearly_pem)
    )
    assert resampled == pytest.approx(exact, rel=0.2)
    assert resampled[-1] == 0


@pytest.mark.parametrize("grouped", [False, True])
def test_a_long_stream_is_resampled_in_part_and_the_error_scaled(grouped):
    y, scores, _ = two_rankings(60_000)
    groups, sizes = np.arange(60_000) // 2 if grouped else None, []

    def measure(y, scores):
        sizes.append(len(y))
        return nearly_pem(y, scores)

    expected = stderr(pem, y, scores, groups=groups)
    assert stderr(measure, y, scores, groups=groups) == pytest.approx(expected, rel=0.2)
    assert np.median(sizes) < 21_000


def test_the_bootstrap_matches_the_spread_over_fresh_samples_and_obeys_its_seed():
    spread = np.std([average_hit_rate(*two_rankings(400, seed)[:2]) for seed in range(200)])
    y, scores, _ = two_rankings(400)
    first, again, other = (stderr(average_hit_rate, y, scores, seed=seed) for seed in (0, 0, 1))
    assert first == again != other
    assert first == pytest.approx(spread, rel=0.25)


@pytest.fixture(scope="module")
def evaluate():
    """Return a function that gives any scores' PEM with its interval."""
    y, scores, _ = two_rankings(100)
    result = Controller(y, fusion=fusion.Mean()).run(
        [Sensor.from_probabilities("p", expit(scores))]
    )
    return lambda y, scores: result.evaluate({"p": expit(scores)}, y)[["value", "low", "high"]]


def test_intervals_cover_the_true_pem_19_times_in_20(evaluate):
    truth = 0.5205  # 2 Phi(1 / sqrt(2)) - 1, for classes one deviation apart.
    bounds = (evaluate(*two_rankings(100, seed)[:2]) for seed in range(300))
    assert 0.92 < np.mean([low < truth < high for _, low, high in bounds]) < 0.98


def test_a_perfect_ranking_of_a_few_rows_leaves_doubt(evaluate):
    y = np.arange(20) % 5 < 2
    value, low, high = evaluate(y, y.astype(float))
    assert low == pytest.approx(1 - 1 / 8 - 1 / 12)  # One row of each class may rank at random.
    assert (value, high) == pytest.approx((1, 1))


def test_a_loss_is_refused_as_a_measure():
    with pytest.raises(ValueError, match=r"'brier_score_loss'.*higher must be better"):
        Controller([0, 1] * 10, measure=brier_score_loss)


def test_a_measure_that_fails_on_a_resample_is_refused():
    y, scores, _ = two_rankings(50)
    scores = scores + np.arange(50) * 1e-6
    with pytest.raises(ValueError, match="returned nan"):
        stderr(lambda y, s: np.nan if 2 < len(set(s)) < 50 else pem(y, s) ** 3, y, scores)
