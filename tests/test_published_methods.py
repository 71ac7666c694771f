"""Selective voting in one call, and the methods that the sources name in a sentence each."""

import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from packaging.version import parse as parse_version
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.tree import DecisionTreeClassifier

from sensoradd import Controller, Sensor, fusion, load_model, selection
from sensoradd.baselines import Selective, compare, explain, selective_voting

ROOT = Path(__file__).parents[1]


def graded(rows=400, seed=0, shifts=(0, 1, 0, 2, 0.9, 0)):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.3
    X = rng.normal(size=(rows, len(shifts))) + np.outer(y, shifts)
    return pd.DataFrame(X).add_prefix("s"), y


def pem(y, scores):
    return 2 * roc_auc_score(y, scores) - 1


@pytest.mark.parametrize("weighted", [False, True])
def test_the_curve_is_that_of_averaging_the_best_marked_models(weighted):
    X, y = graded()
    alone = {name: Controller(y, fusion=fusion.Mean()).run([Sensor(name, X[name])]) for name in X}
    p = {name: result.probabilities.to_numpy() for name, result in alone.items()}
    marks = pd.Series({name: pem(y, own) for name, own in p.items()}).sort_values(ascending=False)
    weights = marks.clip(lower=1e-9) if weighted else marks**0
    curve = [pem(y, total) for total in np.cumsum([weights[n] * p[n] for n in marks.index], axis=0)]

    result = selective_voting(X, y, weighted=weighted)
    assert result.acquired == tuple(marks.index)
    np.testing.assert_allclose(result.history["mark"], marks)
    np.testing.assert_allclose(result.history["pem"], curve)
    assert result.sensors == result.acquired[: np.argmax(np.round(curve, 12)) + 1]
    assert set(result.acquired[:3]) == {"s1", "s3", "s4"}


@pytest.mark.parametrize("weighted", [False, True])
def test_its_model_is_the_one_that_compare_measures(weighted, tmp_path):
    (X, y), new = graded(), graded(seed=1)
    result = selective_voting(X, y, weighted=weighted, size=3)
    table = compare(X, y, *new, methods={"it": Selective(size=3, weighted=weighted)})
    result.model.save(tmp_path / "model")
    p = load_model(tmp_path / "model").predict_proba(new[0])[:, 1]
    assert pem(new[1], p) == pytest.approx(table["pem"]["it"])


def test_k_may_be_set_by_a_least_mark_or_another_measure():
    X, y = graded()
    assert len(selective_voting(X, y, least_mark=0.3).sensors) == 3
    assert selective_voting(X, y, least_mark=0.99).sensors == ("s3",)
    assert len(selective_voting(X, y, size=99).sensors) == 6
    assert len(selective_voting(X, y, measure="average_qrecall", least_mark=0.1).sensors) == 3
    history = selective_voting(X, y, measure="average_hit_rate", weighted=True).history
    assert history["score"].tolist() == history["average_hit_rate"].tolist()


def test_choosing_among_noise_flatters_the_curve_but_not_the_estimate():
    result = selective_voting(*graded(200, shifts=[0] * 30))
    assert result.estimate.low < 0 < 0.15 < result.score
    assert result.verdict == "do_not_buy"


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"size": 0}, ValueError, "size must be at least 1"),
        ({"size": 2, "least_mark": 0.1}, ValueError, "only one of them"),
        ({"least_mark": 18}, ValueError, "least_mark must be at most 1"),
        ({"weighted": "pem"}, TypeError, "weighted must be True or False"),
        ({"measure": "auc"}, ValueError, "measure must be one of"),
    ],
)
def test_bad_settings_are_refused(settings, error, message):
    with pytest.raises(error, match=message):
        selective_voting(*graded(50), **settings)


def regional(rows, seed):
    """Each of two sensors tells the label in its own region, and misleads weakly in the other."""
    rng = np.random.default_rng(seed)
    y, east = rng.random((2, rows)) < 0.5
    sign = np.where(y, 1, -1)
    good, bad = 2 * sign + rng.normal(size=rows), 2.2 * rng.normal(size=rows)
    columns = {"a": np.where(east, good, bad), "b": np.where(east, bad, good), "east": 1.0 * east}
    return pd.DataFrame(columns), y


def test_methods_that_ask_which_sensor_applies_beat_those_that_do_not():
    methods = ["cvm", "mean", "mmm", "mmc", "local"]
    scores = compare(*regional(1200, 0), *regional(1000, 1), methods=methods)["pem"]
    assert scores[["mmm", "mmc", "local"]].min() > scores[["cvm", "mean"]].max() + 0.03


def test_a_pruned_combiner_keeps_the_planted_sensors():
    shifts = [1.5, 1.5, *[0] * 10]
    methods = ["combiner", "combiner_before", "combiner_after"]
    table = compare(*graded(600, 0, shifts), *graded(2000, 1, shifts), methods=methods)
    assert table["kept"].tolist()[0] == 12
    assert table["kept"][1:].between(2, 5).all()
    assert (table["pem"] > table["pem"]["combiner"] - 0.01).all()


def test_a_boosted_ensemble_can_be_pruned(capsys):
    runpy.run_path(ROOT / "examples" / "boosted_members.py")
    members, whole, kept, pruned = map(float, re.findall(r"\d[\d.]*", capsys.readouterr().out))
    assert kept < members / 4
    assert pruned > whole - 0.02


@pytest.mark.parametrize("kind", [fusion.Joint(), fusion.Stack(), fusion.Bayes()], ids=repr)
def test_identical_sensors_have_no_ambiguity(kind):
    X, y = graded()
    result = Controller(y, fusion=kind).run([Sensor(name, X["s3"]) for name in "ab"])
    assert explain(result).ambiguity == 0


def test_ambiguity_is_the_weighted_variance_of_the_members():
    a, b = np.array([[0.1, 0.6, 0.5, 0.9], [0.2, 0.3, 0.6, 0.7]])  # Their PEMs are 0.5 and 1.
    controller = Controller([0, 0, 1, 1], fusion=fusion.Weighted(), selection=selection.KeepAll())
    result = controller.run([Sensor.from_probabilities("a", a), Sensor.from_probabilities("b", b)])
    assert explain(result).ambiguity == pytest.approx(1 / 3 * 2 / 3 * np.mean((a - b) ** 2))


@pytest.mark.parametrize("share", [0.1, 0.5, 0.8])
def test_negative_weights_give_the_signed_sum_of_probabilities(share):
    rng = np.random.default_rng(0)
    y = np.arange(200) < 200 * share
    p = np.array([(rng.random(200) + lift * y + (lift < 0)) / 2 for lift in (0.5, 0.2, -0.6)])
    sensors = [Sensor.from_probabilities(str(i), own) for i, own in enumerate(p)]
    parts = {"fusion": fusion.Weighted(keep_negative=True), "selection": selection.KeepAll()}
    model = Controller(y, **parts).run(sensors).model
    found = model.predict_proba({str(i): own for i, own in enumerate(p)})[:, 1]
    assert np.corrcoef(found, [pem(y, own) for own in p] @ p)[0, 1] == pytest.approx(1)
    extremes = model.predict_proba({"0": [0, 1], "1": [0, 1], "2": [1, 0]})[:, 1]
    assert 0 <= extremes[0] < share < extremes[1] <= 1


def test_a_member_tree_is_written_out_by_hand():
    level = np.tile([1, 2, 8, 9], 20)
    kind = np.repeat(["hot", "cold"], 40)
    y = (level > 5) & (kind == "hot")
    sensor = Sensor("pump", pd.DataFrame({"level": level, "kind": kind}))
    why = explain(Controller(y, model=DecisionTreeClassifier()).run([sensor]))
    rule, share, probability = why.member_rules["pump"].iloc[0]
    conditions = set(rule.replace("is not 'cold'", "is 'hot'").split(" and "))
    assert (conditions, share, probability) == ({"pump.level > 5", "pump.kind is 'hot'"}, 0.25, 1)
    assert "The tree of pump" in repr(why)
    assert explain(Controller(y).run([sensor])).member_rules == {}


@pytest.mark.skipif(
    parse_version(sklearn.__version__) < parse_version("1.8"),
    reason="Older trees send some rows with gaps to other leaves than they did in training.",
)
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_the_rules_of_a_deep_tree_with_gaps_are_the_tree(splitter):
    (X, y), new = graded(300), graded(300, seed=1)[0]
    X = X.mask(np.random.default_rng(1).random(X.shape) < 0.1)
    tree = DecisionTreeClassifier(min_samples_leaf=4, splitter=splitter, random_state=0)
    result = Controller(y, model=tree).run([Sensor("s", X)])
    both = pd.concat([X, new], ignore_index=True)
    p = np.zeros(600)
    for rule, share, probability in explain(result).member_rules["s"].to_numpy():
        query = re.sub(r"(s\d)( \S+ \S+) or missing", r"\1\2 or \1 != \1", rule.replace("s.s", "s"))
        query = re.sub(r"(s\d) is missing", r"\1 != \1", query)
        rows = both.eval(re.sub(r"(s\d) is present", r"\1 == \1", query)).to_numpy()
        assert rows[:300].mean() == pytest.approx(share)
        p += rows * (1 + probability)  # Each row must match one rule, and no more.
    np.testing.assert_allclose(p - 1, tree.fit(X, y).predict_proba(both)[:, 1])


def test_the_intake_saving_compares_hit_rates():
    (X, y), (new, truth) = graded(), graded(seed=1)
    result = selective_voting(X, y, size=2)
    hit_rate = average_precision_score(truth, result.model.predict_proba(new)[:, 1])
    assert result.evaluate(new, truth)["intake_saving"] == pytest.approx(
        1 - truth.mean() / hit_rate
    )
    found = result.evaluate(new, truth, old_hit_rate=0.6 * hit_rate)
    assert found["intake_saving"] == pytest.approx(0.4)  # As from a hit rate of 30% to one of 50%.
    with pytest.raises(ValueError, match="old_hit_rate must be at most 1"):
        result.evaluate(new, truth, old_hit_rate=30)
