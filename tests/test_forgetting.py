import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sensoradd import Controller, Sensor, load_model, measures, validation
from sensoradd.models import GaussianNB, Ramp

KINDS = pytest.mark.parametrize("kind", [Ramp, GaussianNB])


def table(rows, lift, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.3
    return pd.DataFrame({"x": rng.normal(lift * (y - 0.5))}), y


def pem_of(model, X, y):
    return measures.pem(y, model.predict_proba_many(X)[True])


def test_gaussian_weighs_each_row_by_its_age():
    X, y = table(200, 1)
    model, weights, joint = GaussianNB(half_life=50), 0.5 ** (np.arange(200)[::-1] / 50), []
    model.learn_many(X, y)
    for rows in (~y, y):
        x, w = X["x"][rows], weights[rows]
        mean = np.average(x, weights=w)
        spread = np.sqrt(w @ (x - mean) ** 2 / w.sum())
        joint.append(w.sum() * stats.norm.pdf(0.7, mean, spread))
    assert model.predict_proba_one({"x": 0.7})[True] == pytest.approx(joint[1] / sum(joint))


@KINDS
def test_batches_do_not_matter(kind):
    X, y = table(3300, 1)
    X.loc[1500:, "x"] += 5
    X["mode"] = np.where(y ^ (np.arange(3300) % 5 == 0), "fast", "slow")
    whole, cut = kind(300), kind(300)
    whole.learn_many(X, y)
    for rows in np.split(np.arange(3300), [1, 2, 7, 500, 1024, 1025, 2500]):
        cut.learn_many(X.iloc[rows], y[rows])
    np.testing.assert_allclose(whole.predict_proba_many(X), cut.predict_proba_many(X), atol=1e-8)


@KINDS
@pytest.mark.parametrize("offset", [0, 100])
def test_only_a_model_that_forgets_follows_a_reversal(kind, offset):
    (X, y), (X_new, y_new), (X_test, y_test) = table(5000, 2), table(2200, -2), table(500, -2, 1)
    forgets, remembers = kind(200), kind()
    for model in (forgets, remembers):
        model.learn_many(X, y)
        model.learn_many(X_new + offset, y_new)
    assert pem_of(forgets, X_test + offset, y_test) > 0.75
    assert offset or pem_of(remembers, X_test, y_test) < 0.2


def test_a_ramp_that_forgets_takes_up_a_late_column():
    (X, y), model = table(3100, 2), Ramp(200)
    model.learn_many(pd.DataFrame({"other": np.arange(1100) % 7}), y[:1100])
    model.learn_many(X[1100:], y[1100:])
    assert pem_of(model, X, y) > 0.75


@KINDS
def test_the_controller_honours_the_half_life(kind, tmp_path):
    X, y = table(300, 2)
    X.loc[200:, "x"] = -X["x"][200:]
    stream = Controller(y, model=kind(20), validation=validation.Prequential())
    stream.run([Sensor("x", X)]).model.save(tmp_path / "model")
    assert measures.pem(y[250:], stream.ranking.sort_index().loc[250:].to_numpy()) > 0.6
    assert measures.pem(y[250:], load_model(tmp_path / "model").predict_proba(X[250:])[:, 1]) > 0.6


@KINDS
def test_the_half_life_is_checked_and_cloned(kind):
    assert kind(half_life=50).clone().half_life == 50
    with pytest.raises(ValueError, match="half_life must be at least 10"):
        kind(0.99)
