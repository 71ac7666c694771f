import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, get_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils import estimator_checks

from sensoradd import (
    Controller,
    SensorRegressor,
    SensorSelector,
    SensorWarning,
    measures,
    rules,
    split_sensors,
)
from sensoradd.estimator import scorer
from sensoradd.fusion import Stack
from sensoradd.selection import KeepAll

ROWS = 240
ORDER = ["pump", "noise", "hum"]


@pytest.fixture
def y():
    return np.random.default_rng(0).random(ROWS) < 0.4


@pytest.fixture
def X(y):
    """Only the pump knows the label. The index is shuffled, as after `train_test_split`."""
    rng = np.random.default_rng(1)
    columns = ["noise", "pump.mean", "hum", "pump.peak"]
    values = rng.normal(size=(ROWS, 4)) + np.outer(y, [0, 2.2, 0, 2.2])
    return pd.DataFrame(values, rng.permutation(ROWS), columns)


@pytest.fixture
def untidy(y):
    rng = np.random.default_rng(2)
    colour = np.where(y ^ (rng.random(ROWS) < 0.15), "red", "blue")
    table = pd.DataFrame(
        {
            "colour": pd.Categorical(colour),
            "maker": pd.array(rng.choice(["Ash", "Elm"], ROWS), dtype="string"),
            "count": pd.array(rng.poisson(2 + 3 * y), dtype="Int64"),
            "level": rng.normal(size=ROWS),
        }
    )
    return table.mask(rng.random(table.shape) < 0.1).assign(flag=rng.random(ROWS) < 0.5)


EXCUSED = {
    "check_sample_weight_equivalence_on_dense_data": "Repeated rows would fall into other folds "
    "and count as more evidence. A weight does neither."
}


@estimator_checks.parametrize_with_checks(
    [SensorSelector(), SensorRegressor()], expected_failed_checks=lambda _: EXCUSED
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_learns_the_order_and_keeps_whole_sensors_by_name(X, y):
    selector = SensorSelector().fit(X, y)
    assert selector.result_.acquired[0] == "pump"
    assert selector.get_support().tolist() == [False, True, False, True]
    assert selector.get_feature_names_out().tolist() == ["pump.mean", "pump.peak"]
    kept = X[["pump.mean", "pump.peak"]]
    np.testing.assert_array_equal(selector.transform(X), kept)
    pd.testing.assert_frame_equal(selector.set_output(transform="pandas").transform(X), kept)
    np.testing.assert_array_equal(
        selector.result_.model.predict_proba(kept), selector.predict_proba(X)
    )
    assert set(selector.result_.ranking.head(20).index) <= set(X.index[y])


def test_categories_and_gaps_give_the_controllers_answer(untidy, y):
    selector = SensorSelector(order=list(untidy)).fit(untidy, y)
    result = Controller(y, candidates=5).run(split_sensors(untidy))
    assert {"colour", "count"} <= set(result.sensors)
    pd.testing.assert_frame_equal(selector.result_.history, result.history)
    copy = pickle.loads(pickle.dumps(selector))
    np.testing.assert_array_equal(copy.predict_proba(untidy), result.model.predict_proba(untidy))
    kept = untidy[list(result.sensors)]
    pd.testing.assert_frame_equal(selector.set_output(transform="pandas").transform(untidy), kept)


def test_a_dropped_text_column_leaves_the_output_numeric(untidy, y):
    kept = SensorSelector(order=["count"]).fit_transform(untidy, y)
    assert kept.dtype == float
    np.testing.assert_array_equal(kept[:, 0], untidy["count"].astype(float))


def test_categories_beside_nullable_numbers_are_selected(untidy, y):
    table = untidy[["colour", "count", "flag"]]
    kept = SensorSelector(order=list(table), selection=KeepAll()).fit_transform(table, y)
    complete = table.notna().all(axis="columns")
    assert kept[complete].tolist() == table.dropna().to_numpy().tolist()
    np.testing.assert_array_equal(kept != kept, table.isna())


def test_an_arrays_columns_go_by_position_or_as_scikit_learn_names_them(X, y):
    selector = SensorSelector({"pump": [1, "x3"]}, ["pump", 2, "x0"], rule=rules.Never())
    selector.fit(X.to_numpy(), y)
    assert selector.result_.acquired == ("pump", "x2", "x0")
    assert selector.get_feature_names_out().tolist() == ["x1", "x3"]


def test_two_levels_of_columns_make_sensors(X, y):
    X.columns = pd.MultiIndex.from_tuples([("n", "a"), ("p", "a"), ("n", "b"), ("p", "b")])
    selector = SensorSelector(order=["p", "n"]).fit(X, y)
    assert selector.get_support(indices=True).tolist() == [1, 3]
    assert scorer()(selector, X, y) > 0.8


def test_rows_match_by_position_whatever_their_index(X, y):
    selector = SensorSelector(order=ORDER)
    expected = selector.fit(X.reset_index(drop=True), y).result_.score
    assert selector.fit(X, pd.Series(y)).result_.score == expected
    assert selector.fit(X.set_axis([7] * ROWS), y).result_.score == expected


def test_prices_and_required_sensors_reach_the_controller(X, y):
    selector = SensorSelector(
        cost={"pump": 5}, keep_cost=2, required=["hum"], rule=rules.Budget(cost=6)
    )
    result = selector.fit(X, y).result_
    assert result.sensors == result.acquired == ("hum", "pump")
    assert (result.spent, result.keep_cost) == (6, 4)


def test_probabilities_follow_classes_whichever_is_positive(X, y):
    labels = np.where(y, "bad", "good")
    for pos_label, first in [(None, "good"), ("bad", "bad")]:
        selector = SensorSelector(order=["pump"], pos_label=pos_label).fit(X, labels)
        assert roc_auc_score(y, selector.predict_proba(X)[:, 0]) > 0.9
        assert selector.score(X, labels) > 0.8
        assert pd.Series(labels, X.index)[selector.result_.ranking.index[0]] == first
        assert selector.result_.evaluate(X, pd.Series(labels, X.index))["pem"] > 0.8


def test_a_learned_order_does_not_turn_noise_into_an_estimate():
    rng, selector = np.random.default_rng(0), SensorSelector(fusion=Stack())
    with pytest.warns(SensorWarning, match="no_signal"):
        result = selector.fit(rng.normal(size=(100, 20)), [0, 1] * 50).result_
    assert result.score > 0.2
    assert result.estimate.low < 0 < result.estimate.high


def test_it_is_tuned_within_a_pipeline(X, y):
    pipeline = make_pipeline(StandardScaler(), SensorSelector(), LogisticRegression())
    grid = {"sensorselector__order": [["noise"], ORDER]}
    search = GridSearchCV(pipeline.set_output(transform="pandas"), grid, scoring=scorer(), cv=2)
    best = search.fit(X, y).best_estimator_
    assert best[-1].feature_names_in_.tolist() == ["pump.mean", "pump.peak"]


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("piped", [False, True])
def test_groups_reach_the_inner_folds(X, y, routing, piped):
    groups = np.arange(ROWS) % 12
    selector = SensorSelector(order=["pump"])
    estimator = make_pipeline(selector, LogisticRegression()) if piped else selector
    key = "sensorselector__groups" if piped and not routing else "groups"
    with sklearn.config_context(enable_metadata_routing=routing):
        outcome = cross_validate(
            estimator,
            X,
            y,
            groups=None if routing else groups,
            params={key: groups},
            cv=GroupKFold(2),
            scoring=scorer(),
            return_estimator=True,
        )
    assert outcome["test_score"].min() > 0.7
    for fitted in outcome["estimator"]:
        (doubt,) = (
            w for w in (fitted[0] if piped else fitted).result_.warnings if "groups" in w.code
        )
        assert "only 6 groups" in doubt.message


@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC()])
def test_scorers_agree_with_scikit_learn(X, y, model):
    def scores(scoring, y=y):
        return cross_val_score(model, X, y, scoring=scoring, cv=2)

    words = np.where(y, "bad", "good")
    np.testing.assert_allclose(scores(scorer("pem"), words), 2 * scores("roc_auc") - 1)
    hit_rate = scorer("average_hit_rate", pos_label="bad")
    np.testing.assert_allclose(scores(hit_rate, words), scores("average_precision"), atol=1e-4)
    expected = measures.average_qrecall(y, model.fit(X, y).decision_function(X))
    assert scorer("average_qrecall")(model, X, y) == expected


@pytest.mark.parametrize("routing", [False, True])
def test_a_scorer_counts_rows_by_their_weights(X, y, routing):
    weights = np.random.default_rng(0).choice([0, 1, 50.0], ROWS)
    with config_context(enable_metadata_routing=routing):
        model, auc = LogisticRegression(), get_scorer("roc_auc")
        if routing:
            model.set_fit_request(sample_weight=True)
            auc.set_score_request(sample_weight=True)
        ours, theirs = (
            GridSearchCV(model, {"C": [1]}, scoring=scoring, cv=3).fit(X, y, sample_weight=weights)
            for scoring in (scorer("pem"), auc)
        )
    assert ours.best_score_ == pytest.approx(2 * theirs.best_score_ - 1)


def test_a_scorer_takes_the_selectors_positive_class(X, y):
    labels = np.where(y, "bad", "good")
    pipeline = make_pipeline(SensorSelector(order=ORDER, pos_label="bad", selection=KeepAll()))
    expected = average_precision_score(y, pipeline.fit(X, labels).predict_proba(X)[:, 0])
    assert scorer("average_hit_rate")(pipeline, X, labels) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"order": ["pmup"]}, ValueError, "order names 'pmup'.*Did you mean 'pump'"),
        ({"order": ["hum", "hum"]}, ValueError, "order repeats 'hum'"),
        ({"order": []}, ValueError, "order is empty"),
        ({"order": "pump"}, TypeError, "order must be a list"),
        ({"order": [9]}, ValueError, "order names '9'.*The sensors are 'noise'"),
        ({"cost": {"hun": 2}}, ValueError, "cost names 'hun'"),
        ({"keep_cost": -1}, ValueError, "keep_cost must be at least 0"),
        ({"sensors": {"a": ["hun"]}}, ValueError, "Did you mean 'hum'"),
        ({"sensors": ["hum"]}, TypeError, "sensors must map names to columns"),
        ({"pos_label": "yes"}, ValueError, "pos_label='yes' is not among"),
    ],
)
def test_bad_settings_are_named_in_fit(X, y, options, error, message):
    with pytest.raises(error, match=message):
        SensorSelector(**options).fit(X, y)


def test_columns_in_another_order_are_refused(X, y):
    selector = SensorSelector(order=["pump"]).fit(X, y)
    for method in (selector.predict, selector.transform):
        with pytest.raises(ValueError, match="same order"):
            method(X.iloc[:, ::-1])


@pytest.mark.parametrize("order", [None, ["strong", "weak", "other"]])
def test_required_sensors_are_all_kept_though_the_first_is_enough(order):
    rng = np.random.default_rng(0)
    y = rng.random(200) < 0.4
    X = pd.DataFrame({"strong": 20 * y, "weak": 0, "other": 0}) + rng.normal(size=(200, 3))
    selector = SensorSelector(order=order, required=["strong", "weak"])
    assert selector.fit(X, y).result_.sensors == ("strong", "weak")
    with pytest.raises(ValueError, match="does not cover the required sensor 'weak'"):
        selector.set_params(rule=rules.Budget(1)).fit(X, y)
