import math
import pickle

import numpy as np
import pytest
from river import datasets, evaluate, linear_model, metrics, preprocessing, utils
from sklearn.metrics import roc_auc_score

from sensoradd.measures import PEM, RollingPEM


def tied_rows(seed, size):
    rng = np.random.default_rng(seed)
    y = rng.random(size) < 0.3
    return list(zip(y.tolist(), rng.normal(y).round(seed % 2).tolist(), strict=True))


def brute_force(rows):
    signs = [np.sign(p - n) for y, p in rows if y for other, n in rows if not other]
    return np.mean(signs) if signs else math.nan


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("make", [RollingPEM, lambda window: utils.Rolling(PEM, window)])
def test_a_window_is_exact_under_ties_at_every_row(make, seed):
    rows, metric = tied_rows(seed, 120), make(9)
    for end, row in enumerate(rows, 1):
        metric.update(*row)
        assert metric.get() == pytest.approx(brute_force(rows[:end][-9:]), nan_ok=True)


def test_pem_is_exact_however_often_it_is_read():
    rows, metric = tied_rows(1, 1500), PEM()
    for end, row in enumerate(rows, 1):
        metric.update(*row)
        if end in (30, 31, 700, 720, 1500):
            assert metric.get() == pytest.approx(
                2 * roc_auc_score(*zip(*rows[:end], strict=True)) - 1
            )


@pytest.mark.parametrize("metric", [PEM(), RollingPEM(100)], ids=["all", "rolling"])
def test_revert_pickle_and_clone(metric):
    rows, metric = tied_rows(0, 40), metric.clone()
    for row in rows:
        metric.update(*row)
    for row in rows[10:20]:
        metric.revert(*row)
    with pytest.raises(ValueError, match="revert"):
        metric.revert(True, 99.0)
    assert pickle.loads(pickle.dumps(metric)).get() == brute_force(rows[:10] + rows[20:])
    assert math.isnan(metric.clone().get())


@pytest.mark.parametrize(
    ("row", "match"), [((2, 0.5), "pos_val"), ((1, math.nan), "NaN"), ((1, 0.5, 2), "weights")]
)
def test_a_bad_row_is_refused_and_costs_the_window_nothing(row, match):
    metric = RollingPEM(2)
    metric.update(0, 0.1)
    metric.update(1, 0.2)
    with pytest.raises(ValueError, match=match):
        metric.update(*row)
    assert metric.get() == 1


def test_other_labels_and_dicts_of_probabilities():
    metric = PEM(pos_val="hire")
    metric.update("hire", {"hire": 0.6, "reject": 0.4})
    metric.update("reject", {"reject": 1.0})
    metric.update("reject", {False: 0.3, True: 0.7})
    assert metric.get() == 0


def test_river_hands_over_probabilities_even_beside_a_metric_of_labels():
    model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    rows, pem, twin, scores = list(datasets.Phishing().take(150)), PEM(), model.clone(), []
    evaluate.progressive_val_score(rows, model, pem + metrics.Accuracy())
    for x, y in rows:
        scores.append(twin.predict_proba_one(x)[True])
        twin.learn_one(x, y)
    assert pem.get() == pytest.approx(2 * roc_auc_score([y for _, y in rows], scores) - 1)
