"""Another library's model behaves here as it does when run directly in that library."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from river import compose, ensemble, forest, imblearn, linear_model
from river import preprocessing as river_steps
from river import stats as river_stats
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import AdaBoostClassifier, HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from sensoradd import (
    Controller,
    LiveController,
    Sensor,
    SensorSelector,
    SensorWarning,
    fusion,
    rules,
    simulate,
    worlds,
)
from sensoradd.baselines import compare
from sensoradd.fusion import Stack
from sensoradd.measures import PEM, RollingPEM, pem
from sensoradd.models import GaussianNB, Ramp
from sensoradd.validation import CrossFit, Holdout, Prequential
from tests.planted import own_scores, planted, planted_target

SPELLINGS = [(1, 0), ("good", "bad"), ("fine", "worn"), (2, 1), (-1, 1), (True, False)]
HELD = 40


def spelled(y, classes):
    return np.array(classes)[np.asarray(y, dtype=int)]


def held_out(frame, labels, positive, model, **options):
    """Return the log-odds of the last rows, from a model that has learned the others."""
    plan = Holdout(HELD)
    return logit(
        own_scores(frame, labels, pos_label=positive, model=model, validation=plan, **options)
    )


def direct(frame, labels, positive, model, **params):
    fitted = clone(model).fit(frame[:-HELD], labels[:-HELD], **params)
    return logit(fitted.predict_proba(frame[-HELD:])[:, list(fitted.classes_).index(positive)])


def direct_river(rows, labels, positive, model):
    for row, label in zip(rows[:-HELD], labels.tolist(), strict=False):
        model.learn_one(row, label)
    return logit([model.predict_proba_one(row)[positive] for row in rows[-HELD:]])


def assert_same(found, expected):
    """The two may differ by a constant: the prior that was taken out."""
    assert np.ptp(expected) > 0
    assert_allclose(found - np.mean(found), expected - np.mean(expected), atol=1e-5)


class Weighted(ClassifierMixin, BaseEstimator):
    """A caller's own estimator that keeps scikit-learn's conventions."""

    def __init__(self, class_weight=None):
        self.class_weight = class_weight

    def fit(self, X, y):
        self.model_ = LogisticRegression(class_weight=self.class_weight).fit(X, y)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X)


@pytest.mark.parametrize("kind", [LogisticRegression, Weighted])
@pytest.mark.parametrize("classes", SPELLINGS, ids=str)
def test_class_weights_go_by_the_callers_labels(kind, classes):
    frame, y = planted(120, a=1, b=0.5)
    labels, model = spelled(y, classes), kind(class_weight={classes[1]: 10, classes[0]: 1})
    assert_same(*(way(frame, labels, classes[1], model) for way in (held_out, direct)))


def recorder():
    """Return a model, and the labels and groups that each fit of it or its copies has seen."""
    seen = set()

    class Splitter(GroupKFold):
        def split(self, X, y, groups):
            seen.add((*np.unique(y), len(groups) == len(X)))
            return KFold(2).split(X) if len(set(groups)) < 2 else super().split(X, y, groups)

    return GridSearchCV(DummyClassifier(), {}, cv=Splitter(2)), seen


@pytest.mark.parametrize("place", [None, fusion.Joint, fusion.Combiner, fusion.Arbiter])
def test_labels_and_groups_reach_every_fit_wherever_the_model_is_used(place):
    (frame, y), (model, seen) = planted(120, a=1, b=1), recorder()
    options = {"model": model} if place is None else {"fusion": place(model)}
    selector = SensorSelector(
        order=["a", "b"], required=["a", "b"], pos_label="bad", validation=CrossFit(2), **options
    )
    selector.fit(frame, spelled(y, ("good", "bad")), groups=np.arange(120) // 3)
    assert selector.result_.estimate is not None
    assert seen == {("bad", "good", True)}


def test_labels_and_groups_reach_the_model_of_a_comparison_and_a_simulation():
    (frame, y), (model, seen) = planted(80, a=1), recorder()
    labels, groups = spelled(y, ("good", "bad")), np.arange(80) // 4
    options = {"methods": ["mean", "merged"], "groups": groups, "pos_label": "bad"}
    compare(frame, labels, frame, labels, model=model, **options)
    assert seen == {("bad", "good", True)}
    seen.clear()
    world = worlds.from_table(frame, labels, groups=groups, pos_label="bad", order=["a"])
    simulate({"table": world}, {"all": rules.Never()}, replicates=1, model=model)
    assert seen == {("bad", "good", True)}


SEARCH = GridSearchCV(LogisticRegression(), {"tol": [1e-2]}, cv=GroupKFold(2))
BOOSTED = GridSearchCV(AdaBoostClassifier(random_state=0), {"n_estimators": [2]}, cv=GroupKFold(2))


@pytest.mark.parametrize(
    ("model", "key"),
    [
        (SEARCH, "groups"),
        (BOOSTED, "groups"),
        (make_pipeline(StandardScaler(), SEARCH), "gridsearchcv__groups"),
    ],
)
def test_a_search_gets_the_groups(model, key):
    (frame, y), groups = planted(120, a=1), np.arange(120) // 10
    expected = direct(frame, y, True, model, **{key: groups[:-HELD]})
    assert_same(held_out(frame, y, True, model, groups=groups), expected)


def test_a_search_weighs_a_model_that_routing_cannot_reach():
    (frame, y), groups = planted(120, a=1), np.arange(120) // 10
    weights = np.random.default_rng(0).uniform(0.1, 3, 120)
    params = {"groups": groups[:-HELD], "sample_weight": weights[:-HELD]}
    found = held_out(frame, y, True, BOOSTED, groups=groups, weights=weights)
    assert_same(found, direct(frame, y, True, BOOSTED, **params))


@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_a_river_model_of_any_task_is_tested_and_then_trained(task):
    frame, y = planted_target(task, 100)
    kind = linear_model.LinearRegression if task == "regression" else linear_model.SoftmaxRegression
    model, expected = kind(), []
    for now, (row, label) in enumerate(zip(frame.to_dict("records"), y, strict=True)):
        if now >= HELD and task == "regression":
            expected.append(model.predict_one(row))
        elif now >= HELD:
            expected.append(max(model.predict_proba_one(row).values()))
        model.learn_one(row, label)
    found = own_scores(frame, y, task=task, model=kind(), validation=Prequential(HELD))
    assert_allclose(found, expected, atol=1e-6)


def test_a_calibrator_gets_the_groups():
    frame, y = planted(120)
    model = CalibratedClassifierCV(LinearSVC(), cv=GroupKFold(2))
    assert pem(y, own_scores(frame, y, groups=np.arange(120) // 10, model=model)) > 0.5


class Means:
    """A caller's own model that counts on 0 and 1."""

    def fit(self, X, y):
        assert set(y) == {0, 1}
        X = np.asarray(X)
        self.gap_ = X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0)
        return self

    def predict_proba(self, X):
        p = expit(np.asarray(X) @ self.gap_)
        return np.column_stack([1 - p, p])


class MeansEstimator(Means, ClassifierMixin, BaseEstimator):
    pass


class LooksForOne(MeansEstimator):
    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return super().fit(X, (y == 1) * 1)


class OnlyZeroOne(LogisticRegression):
    def fit(self, X, y):
        if set(y) != {0, 1}:
            raise ValueError("Invalid classes.")
        return super().fit(X, y)


class RowMeans:
    total = 0.0

    def learn_one(self, x, y):
        assert isinstance(y, bool)
        self.total += x["a"] * (y - 0.4) / 20

    def predict_proba_one(self, x):
        return {True: expit(self.total * x["a"])}


@pytest.mark.parametrize(
    "model",
    [
        Means(),
        MeansEstimator(),
        make_pipeline(StandardScaler(), MeansEstimator()),
        LooksForOne(),
        OnlyZeroOne(),
        RowMeans(),
        linear_model.LogisticRegression(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_model_that_needs_booleans_gives_the_same_whatever_the_labels(model):
    frame, y = planted(80, a=1)
    expected = held_out(frame, y, True, model)
    for classes in SPELLINGS:
        assert_same(held_out(frame, spelled(y, classes), classes[1], model), expected)


@pytest.mark.parametrize("classes", SPELLINGS, ids=str)
def test_a_pipeline_of_frozen_steps_keeps_its_classes(classes):
    (frame, y), (pilot, pilot_y) = planted(), planted(seed=1)
    fitted = make_pipeline(StandardScaler(), LogisticRegression())
    fitted.fit(pilot, spelled(pilot_y, classes))
    model = make_pipeline(*(FrozenEstimator(step) for _, step in fitted.steps))
    expected = pem(y, fitted.predict_proba(frame)[:, list(fitted.classes_).index(classes[1])])
    labels, options = spelled(y, classes), {"pos_label": classes[1]}
    assert pem(y, own_scores(frame, labels, model=model, **options)) == pytest.approx(expected)
    joint = Controller(labels, fusion=fusion.Joint(model), **options)
    assert joint.step(Sensor("s", frame)).pem > expected - 0.1


def coded(dtype="str"):
    frame, y = planted(160, a=1, b=1)
    codes = np.array(["01", "1", "10"])[np.digitize(frame["b"], [0, 1])]
    return frame[["a"]].assign(code=pd.Series(codes, dtype=dtype)), y


@pytest.mark.parametrize("dtype", ["str", object, "category"])
def test_a_frozen_encoder_gets_codes_as_text(dtype):
    frame, y = coded(dtype)
    encoder = make_column_transformer((OneHotEncoder(), ["code"]), remainder="passthrough")
    model = make_pipeline(FrozenEstimator(encoder.fit(frame)), LogisticRegression())
    assert_same(held_out(frame, y, True, model), direct(frame, y, True, model))
    whole = FrozenEstimator(make_pipeline(encoder, LogisticRegression()).fit(frame, y))
    assert_same(held_out(frame, y, True, whole), direct(frame, y, True, whole))
    for options in ({"fusion": fusion.Joint(model)}, {"model": model}):
        result = Controller(y, validation=CrossFit(2), **options).run(
            [Sensor("s", frame.mask(frame.index.to_series() == 3, axis=0))]
        )
        assert pem(y, result.model.predict_proba(frame)[:, 1]) > 0.4


def test_a_pipeline_can_pick_columns_by_dtype():
    frame, y = coded("category")
    picks = [make_column_selector(dtype_include=kind) for kind in ("category", "number")]
    columns = make_column_transformer((OneHotEncoder(), picks[0]), (StandardScaler(), picks[1]))
    model = make_pipeline(columns, LogisticRegression())
    assert_same(held_out(frame, y, True, model), direct(frame, y, True, model))


def test_a_model_that_takes_gaps_gets_them_though_training_had_none():
    frame, y = planted(160, a=1, b=1)
    frame.loc[150:, "a"] = np.nan
    model = HistGradientBoostingClassifier(max_iter=5)
    assert_same(held_out(frame, y, True, model), direct(frame, y, True, model))


def test_lightgbm_takes_any_column_name_and_its_own_categories(capfd):
    lightgbm = pytest.importorskip("lightgbm")
    model = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1, random_state=0)
    frame, y = coded("category")
    found = held_out(frame.rename(columns={"a": "Torque [Nm]"}), y, True, model)
    assert_same(found, direct(frame, y, True, model))
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    "options",
    [
        {"model": LinearSVC(C=0.01)},
        {"model": KNeighborsClassifier(2)},
        {"model": linear_model.LogisticRegression()},
        {"fusion": fusion.Joint(LinearSVC(C=0.001))},
        {"fusion": fusion.Combiner(LinearSVC(C=0.001))},
    ],
    ids=["margins", "ties", "river", "joint", "combiner"],
)
def test_leaving_one_out_does_not_make_noise_a_signal(options):
    scores = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        controller = Controller(
            rng.permutation(40) < 16, validation=CrossFit(LeaveOneOut()), **options
        )
        scores.append(controller.step(Sensor("noise", rng.normal(size=40))).pem)
    assert np.mean(scores) < 0.3  # Three standard errors.


@pytest.mark.parametrize("cv", [LeaveOneOut(), KFold(20), KFold(10)], ids=str)
def test_the_share_of_positives_in_training_says_nothing_of_a_small_fold(cv):
    frame, y = planted(40, noise=0)
    model = DummyClassifier(strategy="uniform")
    assert own_scores(frame, y, model=model, validation=CrossFit(cv)).nunique() == 1


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize(
    "imputer", [river_steps.StatImputer(("a", river_stats.Mean())), river_steps.PreviousImputer()]
)
def test_a_river_imputer_gets_none(imputer, live):
    frame, y = planted(120, a=1, b=1)
    frame.loc[5::4, "a"] = np.nan
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    model = imputer | river_steps.StandardScaler() | linear_model.LogisticRegression()
    before = pickle.dumps(model)
    found = live_odds(rows, y, True, model) if live else held_out(frame, y, True, model)
    assert pickle.dumps(model) == before
    assert_same(found, direct_river(rows, y, True, pickle.loads(before)))


def live_odds(rows, labels, positive, model):
    options = {"pos_label": positive, "model": model, "fusion": fusion.Mean()}
    controller = LiveController({"s": list(rows[0])}, required=["s"], **options)
    for row, label in zip(rows[:-HELD], labels.tolist(), strict=False):
        controller.learn_one(row, label)
    return logit([controller.predict_proba_one(row)[positive] for row in rows[-HELD:]])


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("classes", SPELLINGS, ids=str)
def test_a_river_sampler_goes_by_the_callers_labels(classes, live):
    frame, y = planted(120, a=1)
    rows, labels, positive = frame.to_dict("records"), spelled(y, classes), classes[1]
    shares = dict(zip(classes, (0.3, 0.7), strict=True))
    model = imblearn.RandomUnderSampler(linear_model.SoftmaxRegression(), shares, seed=0)
    found = (
        live_odds(rows, labels, positive, model)
        if live
        else held_out(frame, labels, positive, model)
    )
    assert_same(found, direct_river(rows, labels, positive, model.clone()))


@pytest.mark.parametrize(
    "model",
    [
        river_steps.GaussianRandomProjector(2) + compose.Select("b")
        | linear_model.LogisticRegression(),
        ensemble.BaggingClassifier(forest.AMFClassifier(n_estimators=1), n_models=2, seed=1),
        ensemble.StackingClassifier(
            [forest.AMFClassifier(n_estimators=1) for _ in range(2)],
            linear_model.LogisticRegression(),
        ),
    ],
    ids=["union", "wrapper", "list"],
)
def test_the_seed_reaches_a_random_part_at_any_depth(model):
    frame, y = planted(70)
    first, again, other = (held_out(frame, y, True, model, seed=seed) for seed in (0, 0, 1))
    assert first.equals(again)
    assert not first.equals(other)


@pytest.mark.parametrize("kind", [Ramp, GaussianNB])
def test_the_built_in_models_answer_minus_one_if_trained_on_it(kind):
    model, frame = kind(), pd.DataFrame({"level": [1, 8, 2, 9] * 5})
    model.learn_many(frame, [-1, 1] * 10)
    assert [repr(model.predict_one({"level": level})) for level in (1, 9)] == ["-1", "1"]
    assert model.predict_many(frame).tolist() == [-1, 1] * 10


@pytest.mark.parametrize(("negative", "positive"), [(1, 0), (True, False), (1, 2), (1, -1)])
def test_a_label_that_an_answer_leaves_out_has_no_probability(negative, positive):
    for metric in (PEM(positive), RollingPEM(5, positive)):
        metric.update(negative, {negative: 1.0})
        metric.update(positive, {negative: 0.6, positive: 0.4})
        assert metric.get() == 1


def test_cross_val_predict_may_recode_the_positive_label():
    frame, y = planted(120, a=2)
    labels, options = spelled(y, ("good", "bad")), {"cv": 2, "method": "predict_proba"}
    selector = SensorSelector(order=["a"], pos_label="bad")
    with pytest.warns(SensorWarning, match="unknown_pos_label"):
        p = cross_val_predict(selector, frame, labels, **options)
    assert pem(y, p[:, 0]) > 0.7
    with pytest.raises(ValueError, match="Pass y == 'bad'"):
        cross_val_predict(selector.set_params(measure="average_qrecall"), frame, labels, **options)


def test_a_selector_without_its_result_holds_no_training_rows():
    frame, y = planted(1000)
    selector = SensorSelector(order=["a", "b"]).fit(frame, y)
    whole = pickle.dumps(selector)
    del selector.result_
    bare = pickle.dumps(selector)
    cells = [cell.tobytes() for cell in frame["a"].to_numpy()[:300]]
    assert all(cell in whole for cell in cells)
    assert sum(cell in bare for cell in cells) < 10  # Knots are quantiles of the readings.
    stacked = SensorSelector(order=["a", "b"], fusion=Stack()).fit(frame, y)
    del stacked.result_
    assert len(pickle.dumps(stacked)) < 10_000  # Without trees, nothing grows with the rows.
    before, after = pickle.loads(whole), pickle.loads(bare)
    for method in ("predict", "predict_proba", "transform"):
        assert np.array_equal(getattr(after, method)(frame), getattr(before, method)(frame))


def test_a_selector_keeps_the_names_and_categories_of_a_polars_table():
    polars = pytest.importorskip("polars")
    frame, y = planted(120, a=1, b=1)
    frame["b"] = np.where(frame["b"] > 0.5, "high", "low")
    table = polars.DataFrame(frame.to_dict("list")).cast({"b": polars.Categorical})
    selector, twin = (SensorSelector(required=["b"]).fit(X, y) for X in (table, frame))
    assert_allclose(selector.predict_proba(table), twin.predict_proba(frame))
    assert selector.transform(table).tolist() == twin.transform(frame).tolist()
    kept = selector.set_output(transform="polars").transform(table)
    assert kept.equals(table.select(list(twin.get_feature_names_out())))
    with pytest.raises(ValueError, match="same order"):
        selector.predict(table.select("b", "a"))
