import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier

from sensoradd.models._trees import Trees, extra_trees


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    return X, X[:, 0] * X[:, 1] + 0.3 * rng.normal(size=400)


def test_stored_trees_predict_as_scikit_learn_does_gaps_included(table):
    X, y = table
    gappy = np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X)
    forest = RandomForestClassifier(5, random_state=0).fit(gappy[:300], y[:300] > 0)
    expected = forest.predict_proba(gappy[300:])[:, 1]
    np.testing.assert_allclose(Trees.of(forest.estimators_).predict(gappy[300:]), expected)
    forest = ExtraTreesRegressor(5, random_state=0).fit(X[:300], y[:300])
    np.testing.assert_allclose(Trees.of(forest.estimators_).predict(X), forest.predict(X))


def test_a_lost_cell_is_never_read_and_a_lost_row_gets_the_mean(table):
    X, y = table
    trees, lost = extra_trees(X, y, 4, seed=0), np.broadcast_to([True, False, False], X.shape)
    np.testing.assert_array_equal(trees.predict(X, lost), trees.predict(X * [-9, 1, 1], lost))
    np.testing.assert_allclose(trees.predict(X, np.ones(X.shape, dtype=bool)), y.mean())


def test_trees_of_one_leaf_predict_its_value():
    assert extra_trees(np.zeros((9, 1)), np.ones(9), 3, seed=0).predict(np.ones((2, 1))).sum() == 2


def test_one_walk_gives_the_prediction_without_each_owner():
    rng = np.random.default_rng(0)
    table, owner = rng.normal(size=(200, 5)), np.array([0, 0, 1, 3, 3])
    trees = extra_trees(table, table[:, 0] * table[:, 3] > 0, 5, seed=0)
    one_by_one = [trees.predict(table, np.tile(owner == i, (200, 1))) for i in range(4)]
    np.testing.assert_array_equal(trees.without_each(table, owner, 4), one_by_one)
