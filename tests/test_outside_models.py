import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from river import compose, ensemble, forest, linear_model, naive_bayes, preprocessing, tree
from scipy.special import logit
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    StratifiedKFold,
    cross_val_predict,
)
from sklearn.multiclass import OutputCodeClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from sensoradd import Controller, Sensor, fusion
from sensoradd.measures import pem
from sensoradd.validation import CrossFit, Holdout, Prequential
from tests.planted import messy, own_scores, planted, planted_target


def river_logistic():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def by_name():
    """A pipeline that picks its own columns, and takes neither gaps nor new categories."""
    columns = make_column_transformer((OneHotEncoder(), ["colour"]), ("passthrough", ["level"]))
    return make_pipeline(columns, LogisticRegression())


MODELS = {
    "river pipeline": river_logistic(),
    "river tree": tree.HoeffdingTreeClassifier(),
    "river bayes": naive_bayes.GaussianNB(),
    "river by name": (
        compose.Select("level") + (compose.Select("colour") | preprocessing.OneHotEncoder())
        | linear_model.LogisticRegression()
    ),
    "river labels only": ensemble.VotingClassifier([river_logistic(), naive_bayes.GaussianNB()]),
    "pipeline": make_pipeline(StandardScaler(), LogisticRegression()),
    "by name": by_name(),
    "takes gaps": DecisionTreeClassifier(max_depth=2),
    "margins only": RidgeClassifier(),
}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_a_classifier_copes_with_gaps_and_categories_and_is_not_changed(model):
    (frame, y), (new, truth) = messy(), messy(seed=1)
    new.loc[0, "colour"] = "never seen"
    before = pickle.dumps(model)
    result = Controller(y, model=model, validation=CrossFit(2)).run([Sensor("s", frame)])
    p = pickle.loads(pickle.dumps(result.model)).predict_proba(new)[:, 1]
    assert result.score > 0.5
    assert pem(truth, p) > 0.5
    assert pickle.dumps(model) == before


def test_scikit_learn_scores_are_cross_val_predict_without_the_prior():
    frame, y = planted(103, a=1, b=0.5)
    expected = logit(cross_val_predict(GaussianNB(), frame, y, method="predict_proba")[:, 1])
    for train, test in StratifiedKFold().split(frame, y):
        expected[test] += logit(y.mean()) - logit(y[train].mean())
    assert_allclose(logit(own_scores(frame, y, model=GaussianNB())), expected, atol=1e-6)


@pytest.mark.parametrize("delay", [0, 5])
def test_a_river_model_is_tested_and_then_trained_with_boolean_labels(delay):
    frame, y = planted(100)
    rows, model, expected = frame.to_dict("records"), river_logistic(), []
    for now, row in enumerate(rows):
        if now >= 20 + delay:
            expected.append(
                logit(model.predict_proba_one(row)[True]) - logit(y[: now - delay].mean())
            )
        if now >= delay:
            model.learn_one(rows[now - delay], y[now - delay])
    found = own_scores(
        frame, y + 1, pos_label=2, model=river_logistic(), validation=Prequential(20, delay)
    )
    assert_allclose(logit(found) - logit(y[:20].mean()), expected, atol=1e-6)


class Answers:
    """A model in river's style that reads its answer off the row."""

    def learn_one(self, x, y):
        pass

    def predict_proba_one(self, x):
        return [{}, {False: 1.0}, {True: 1.0}, {True: np.nan, False: np.nan}][int(x["sensor"])]


def test_an_empty_answer_abstains_and_one_key_is_certainty():
    scores = own_scores([0, 1, 2, 3] * 10, [0, 0, 1, 1] * 10, model=Answers())
    assert_allclose(scores, [0.5, 0, 1, 0.5] * 10, atol=1e-3)


def test_a_batch_model_on_a_stream_learns_only_labels_that_have_arrived():
    lags = []

    class Clock:
        def fit(self, X, y):
            self.latest = X.max()

        def predict_proba(self, X):
            lags.append(X.min() - self.latest)
            return np.full((len(X), 2), 0.5)

    own_scores(np.arange(200), [0, 1] * 100, model=Clock(), validation=Prequential(20, delay=9))
    assert len(lags) > 3
    assert set(lags) == {10}


@pytest.mark.parametrize(
    "model",
    [LogisticRegression(class_weight="balanced"), RidgeClassifier(), river_logistic(), None],
    ids=["balanced", "margins", "river", "default"],
)
def test_folds_with_unlike_priors_do_not_make_noise_a_signal(model):
    rng = np.random.default_rng(1)
    groups = np.arange(700) // 100
    y = rng.random(700) < np.where(groups % 2, 0.95, 0.05)
    assert abs(pem(y, own_scores(rng.normal(size=700), y, groups=groups, model=model))) < 0.15
    assert pem(y, own_scores(rng.normal(size=700) + 2 * y, y, groups=groups, model=model)) > 0.75


@pytest.mark.parametrize("model", [RidgeClassifier(), river_logistic()])
@pytest.mark.parametrize("validation", [CrossFit(), Prequential()], ids=str)
def test_a_stuck_sensor_scores_nothing(model, validation):
    _, y = planted(103)
    assert own_scores(np.ones(103), y, model=model, validation=validation).nunique() == 1


@pytest.mark.parametrize("model", [LogisticRegression(), river_logistic()])
def test_numbered_categories_are_not_amounts(model):
    grades = pd.Series([1, 2, 3] * 40, dtype="category")
    assert pem(grades == 2, own_scores(grades, grades == 2, model=model)) == 1


def test_a_pipeline_finds_numbered_categories_by_name():
    frame, y = messy(gaps=0)
    numbered = frame.assign(colour=pd.Categorical(pd.factorize(frame["colour"])[0]))
    found, expected = (
        own_scores(data, y, model=by_name(), validation=CrossFit(2)) for data in (numbered, frame)
    )
    assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("training_gap", [[], ["colour"], ["level"]])
def test_gaps_and_categories_that_training_never_met_do_no_harm(training_gap):
    frame, y = messy(gaps=0)
    frame.loc[0, training_gap] = np.nan
    frame.loc[110, "level"] = frame.loc[111, "colour"] = np.nan
    frame.loc[112, "colour"] = "mauve"
    scores = own_scores(frame, y, model=by_name(), validation=Holdout(40))
    assert pem(y[80:], scores) > 0.7


def test_an_estimator_gets_named_columns_to_predict_as_well_as_to_fit():
    class Threshold(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            self.cut_ = X["a"].mean()

        def decision_function(self, X):
            return (X["a"] - self.cut_).to_numpy()

    frame, y = planted()
    assert pem(y, own_scores(frame, y, model=Threshold())) > 0.6


def test_a_sensors_own_model_replaces_the_controllers():
    frame, y = planted()
    own = Controller(y, model=RidgeClassifier()).step(Sensor("s", frame, model=GaussianNB()))
    assert own == Controller(y, model=GaussianNB()).step(Sensor("s", frame))
    assert own != Controller(y, model=RidgeClassifier()).step(Sensor("s", frame))


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(RandomForestClassifier(2)),
        forest.AMFClassifier(n_estimators=1),
    ],
    ids=["scikit-learn", "river"],
)
def test_the_seed_reaches_a_model_without_one(model):
    frame, y = planted(60)
    first, again, other = (
        own_scores(frame, y, model=model, validation=CrossFit(2), seed=seed) for seed in (0, 0, 1)
    )
    assert first.equals(again)
    assert not first.equals(other)


def test_the_seed_reaches_the_steps_of_a_river_pipeline():
    model = preprocessing.StandardScaler() | forest.AMFClassifier(n_estimators=1)
    first, again = (own_scores(*planted(60), model=model, validation=CrossFit(2)) for _ in range(2))
    assert first.equals(again)


def test_a_scikit_learn_classifier_that_gives_only_labels():
    frame, y = planted()
    assert pem(y, own_scores(frame, y, model=OutputCodeClassifier(GaussianNB(), code_size=4))) > 0.5


@pytest.mark.parametrize("kind", [LogisticRegression, RidgeClassifier])
@pytest.mark.parametrize("positive", ["hire", "reject"])
def test_a_frozen_model_is_used_as_it_is(kind, positive):
    (frame, y), (pilot, pilot_y) = planted(), planted(seed=1)
    words = np.array(["reject", "hire"])
    fitted = kind().fit(pilot[["b"]], words[pilot_y * 1])
    expected = pem(y, frame["b"])
    sensor = Sensor("s", frame[["b"]], model=FrozenEstimator(fitted))
    result = Controller(words[y * 1], pos_label=positive, fusion=fusion.Mean()).run([sensor])
    assert result.score == pytest.approx(expected)
    assert result.evaluate(frame, words[y * 1])["pem"] == pytest.approx(expected)


def test_a_frozen_model_gets_its_columns_in_its_order_and_abstains_on_gaps():
    frame, y = planted()
    fitted = LogisticRegression().fit(*planted(seed=1))
    expected = fitted.predict_proba(frame[1:])[:, 1]
    frame.loc[0, "a"] = np.nan
    scores = own_scores(frame[["noise", "b", "a"]], y, model=FrozenEstimator(fitted))
    assert scores[0] == pytest.approx(y.mean())
    assert list(np.argsort(scores[1:].to_numpy())) == list(np.argsort(expected))


@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_a_frozen_model_of_any_task_abstains_on_the_gaps_that_it_refuses(task):
    frame, y = planted_target(task)
    fitted = (LinearRegression() if task == "regression" else LogisticRegression()).fit(frame, y)
    frame.loc[:29, "a"] = np.nan
    step = Controller(y, model=FrozenEstimator(fitted)).step(Sensor("pump", frame))
    assert step.score > 0.5


def test_a_frozen_last_step_with_a_third_class_is_refused():
    frame, y = planted(60)
    last = FrozenEstimator(GaussianNB().fit(frame.to_numpy(), np.arange(60) % 3))
    with pytest.raises(ValueError, match="knows the classes 0, 1, 2"):
        own_scores(frame, y, model=make_pipeline(StandardScaler(), last))


def test_the_seed_reaches_the_candidates_of_a_search():
    grid = {"model": [RandomForestClassifier(2)]}
    model = GridSearchCV(Pipeline([("model", GaussianNB())]), grid, cv=2)
    first, again = (own_scores(*planted(60), model=model, validation=CrossFit(2)) for _ in range(2))
    assert first.equals(again)


class KeepsNamesUnchecked(ClassifierMixin, BaseEstimator):
    """Stores its columns' names as CatBoost does, and goes by position."""

    def fit(self, X, y):
        self.feature_names_, self.model_ = list(X), GaussianNB().fit(X.to_numpy(), y)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(np.asarray(X))

    def predict(self, X):
        return self.model_.predict(np.asarray(X))


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("library", ["lightgbm", "own", "own in a pipeline"])
def test_a_frozen_model_of_another_library_finds_its_columns_by_name(library, task):
    model = make_pipeline(KeepsNamesUnchecked()) if "pipeline" in library else KeepsNamesUnchecked()
    if library == "lightgbm":
        model = pytest.importorskip("lightgbm").LGBMClassifier(
            n_estimators=20, verbose=-1, n_jobs=1
        )
    frame, y = planted_target(task)
    frame = frame.add_prefix("oil ")
    frozen = FrozenEstimator(model.fit(frame, y))

    def pem_of(table):
        return Controller(y, model=frozen).step(Sensor("pump", table)).pem

    assert pem_of(frame.iloc[:, ::-1]) == pem_of(frame) > 0.7
    with pytest.raises(ValueError, match=r"'pump'.*needs the column 'oil.a'"):
        pem_of(frame.rename(columns={"oil a": "air"}))


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(SVC(decision_function_shape="ovo")),
        GridSearchCV(SVC(), {"decision_function_shape": ["ovo"]}, cv=2),
    ],
    ids=["pipeline", "search"],
)
def test_scores_of_pairs_are_refused_before_the_sensor_is_bought(model, frozen):
    frame, y = planted_target("multiclass")
    model = FrozenEstimator(clone(model).fit(frame, y)) if frozen else model
    with pytest.raises(ValueError, match=r"'pump'.*decision_function_shape"):
        Controller(y).step(Sensor("pump", pytest.fail, model=model))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda frozen: frozen,
        FixedThresholdClassifier,
        lambda frozen: CalibratedClassifierCV(frozen, cv=2),
        lambda frozen: StackingClassifier([("a", frozen), ("b", GaussianNB())], cv=2),
    ],
    ids=["alone", "threshold", "calibrated", "stacked"],
)
def test_a_frozen_model_finds_its_columns_in_a_wrapper_and_behind_the_sensors_name(wrap):
    frame, y = planted()
    model = wrap(FrozenEstimator(KeepsNamesUnchecked().fit(frame, y)))
    expected = own_scores(frame, y, model=model, validation=CrossFit(2))
    for table in frame.iloc[:, ::-1], frame.iloc[:, ::-1].add_prefix("pump."):
        assert_allclose(own_scores(table, y, model=model, validation=CrossFit(2)), expected)


def test_a_frozen_model_must_know_the_positive_class():
    frame, y = planted()
    fitted = GaussianNB().fit(frame, np.where(y, "yes", "no"))
    with pytest.raises(ValueError, match=r"Sensor 's'.*'no', 'yes'"):
        Controller(y).step(Sensor("s", frame, model=FrozenEstimator(fitted)))


@pytest.mark.parametrize(
    "model", [GaussianNB, "ramp", LinearRegression(), linear_model.LinearRegression()], ids=repr
)
def test_what_is_not_a_classifier_is_refused(model):
    with pytest.raises(TypeError, match="model"):
        Controller([0, 1] * 10, model=model)


def test_a_models_complaints_are_passed_on_with_the_sensors_name():
    frame, y = messy()
    with pytest.raises(ValueError, match=r"Sensor 'probe'.*Negative values"):
        Controller(y, model=MultinomialNB()).step(Sensor("probe", frame))


def test_a_column_that_a_river_pipeline_names_wrongly_is_not_taken_for_a_gap():
    frame, y = messy()
    with pytest.raises(KeyError, match="levle") as caught:
        own_scores(frame, y, model=compose.Select("levle") | river_logistic())
    assert "sensor 'sensor'" in caught.value.__notes__[0]


@pytest.mark.parametrize("dtype", ["category", "str", "object"])
def test_a_fit_that_fails_is_not_tried_again_on_the_same_table(dtype):
    seen = []

    class Refuser(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            seen.append(X)
            raise ValueError("Refused.")

    site = pd.Series(["north", "south", None] * 20, dtype=dtype)
    with pytest.raises(Exception, match="Refused"):
        Controller([0, 1] * 30, model=Refuser()).step(Sensor("site", site))
    assert len(seen) > 1
    assert not any(a.equals(b) for i, a in enumerate(seen) for b in seen[:i])
