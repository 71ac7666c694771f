from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from sensoradd import Controller, Sensor, measures
from sensoradd.fusion import Arbiter, Bayes, Combiner, Dynamic, Majority, Mean, Weighted
from sensoradd.protocols import Evidence, Panel
from sensoradd.selection import KeepAll
from sensoradd.validation import Holdout, Prequential

NAN = np.nan
LEARNED = [Weighted(), Combiner(), Arbiter(), Dynamic("ds"), Dynamic("dv"), Dynamic("dvs")]
FUSIONS = [Majority(), Bayes(), Weighted("confidence"), Weighted(keep_negative=True), *LEARNED]


@cache
def blank(columns):
    """Return `Readings` as a fusion is given them: two numeric columns, then a categorical one."""
    seen = []

    class Spy:
        def fit(self, panel, y):
            seen.append(panel.members[0].readings)
            return Majority().fit(panel, y)

    table = pd.DataFrame(np.random.default_rng(0).random((20, 2)), columns=["a", "b"])
    data = table.assign(kind=list("xyzz" * 5)).iloc[:, :columns]
    Controller([0, 1] * 10, fusion=Spy()).step(Sensor("x", data))
    return seen[0]


def read(data):
    values = np.atleast_2d(np.asarray(data, dtype=float).T)
    return replace(blank(len(values)), values=values)


def panel(*probabilities, readings=None, share=0.5):
    """Sensors that say `probabilities`, having read `readings`."""
    members = []
    for p in map(np.array, probabilities):
        log_ratios = np.log(p / (1 - p) * (1 - share) / share)
        members.append(Evidence("s", read(p if readings is None else readings), log_ratios, share))
    return Panel(tuple(members))


def fused(fusion, known, y, new=None):
    return fusion.fit(known, np.array(y, dtype=bool)).predict(known if new is None else new)


def test_majority_counts_those_that_have_a_reading():
    votes = panel([0.9, 0.5, 0.6, NAN], [0.6, 0.2, NAN, NAN], [0.1, 0.7, 0.8, NAN], share=0.2)
    assert fused(Majority(), votes, [1, 0, 1, 0]) == pytest.approx([2 / 3, 1 / 3, 1, 0.2])


def test_majority_stays_a_majority_in_a_fold_of_one_class():
    controller = Controller([0, 0, 0, 1], fusion=Majority())
    controller.step(Sensor.from_probabilities("a", [0.1, 0.2, 0.6, 0.7]))
    assert controller.ranking.sort_index().tolist() == [0, 0, 1, 1]


def test_bayes_counts_the_prior_once():
    # The prior odds are 1:4, so 0.5 is a ratio of 4, and two of them give odds of 4:1.
    votes = panel([0.5, 0.5, 0.2], [0.5, NAN, 0.2], share=0.2)
    assert fused(Bayes(), votes, [1, 0, 0]) == pytest.approx([0.8, 0.5, 0.2])


def test_bayes_keeps_the_order_of_overwhelming_evidence():
    p = fused(Bayes(), panel(*[[0.999, 0.99, 0.01]] * 50), [1, 1, 0])
    assert 1 > p[0] > p[1] > p[2] > 0


def test_weights_are_marks_and_a_negative_one_is_dropped_or_reversed():
    a, b, c = np.array([[0.1, 0.6, 0.5, 0.9], [0.2, 0.3, 0.6, 0.7], [0.9, 0.8, 0.2, 0.1]])
    votes, y = panel(a, b, c), [0, 0, 1, 1]  # The PEMs are 0.5, 1 and -1.
    assert fused(Weighted(), votes, y) == pytest.approx((a / 2 + b) / 1.5)
    assert fused(Weighted(keep_negative=True), votes, y) == pytest.approx((a / 2 + b + 1 - c) / 2.5)
    assert fused(Weighted(), panel(c), y) == pytest.approx([0.5] * 4)


@pytest.mark.parametrize("by", ["average_qrecall", "average_hit_rate"])
def test_other_marks_are_zero_at_chance(by):
    a, b, stuck = np.array([[0.1, 0.6, 0.5, 0.9], [0.2, 0.3, 0.6, 0.7], [0.9] * 4])
    y = [0, 0, 1, 1]
    mark = getattr(measures, by)(y, a, normalize=True)
    assert fused(Weighted(by), panel(a, b, stuck), y) == pytest.approx((mark * a + b) / (mark + 1))


def test_confidence_weighs_each_row():
    p = fused(Weighted("confidence"), panel([0.9, 0.2], [0.4, NAN]), [1, 0])
    assert p == pytest.approx([(0.9 * 0.9 + 0.6 * 0.4) / 1.5, 0.2])


def test_dynamic_methods_by_hand():
    # Errors at x = 0 are 0.01, 0.04 and 0.81. At x = 10 they are 0.36, 0.04 and 0.01.
    known = panel([0.9, 0.6], [0.8, 0.2], [0.1, 0.1], readings=[0, 10])
    new = panel([0.3, 0.3], [0.5, 0.5], [0.7, NAN], readings=[1, 9])
    expected = {
        "ds": [0.3, 0.5],
        "dv": [(0.99 * 0.3 + 0.96 * 0.5 + 0.19 * 0.7) / 2.14, (0.64 * 0.3 + 0.96 * 0.5) / 1.6],
        "dvs": [(0.99 * 0.3 + 0.96 * 0.5) / 1.95, 0.5],
    }
    for method, p in expected.items():
        assert fused(Dynamic(method, neighbors=1), known, [1, 0], new) == pytest.approx(p)


def test_selection_breaks_a_local_tie_by_global_error():
    known = panel([0.9, 0.6], [0.9, 0.2], readings=[0, 10])
    new = panel([0.3], [0.7], readings=[1])
    assert fused(Dynamic("ds", neighbors=1), known, [1, 0], new) == pytest.approx([0.7])


def test_dynamic_follows_the_sensor_that_was_right_on_the_nearest_row_by_heom():
    rng = np.random.default_rng(0)
    cells = np.column_stack([1e6 + rng.normal(size=(60, 2)) * [1, 100], rng.integers(3, size=60)])
    cells[rng.random(60) < 0.2, 0] = NAN
    new, known = cells[:30], cells[30:]
    gaps = (new[:, None] - known) / (np.nanmax(known, axis=0) - np.nanmin(known, axis=0))
    gaps[..., 2] = np.sign(gaps[..., 2])
    nearest = (np.nan_to_num(gaps, nan=1) ** 2).sum(axis=2).argmin(axis=1)
    y = rng.random(30) < 0.5
    yes, no = [0.8] * 30, [0.2] * 30
    panels = [panel(yes, no, readings=rows) for rows in (known, new)]
    p = fused(Dynamic("ds", neighbors=1), panels[0], y, panels[1])
    assert p == pytest.approx(np.where(y[nearest], 0.8, 0.2))


def test_dynamic_remembers_a_bounded_number_of_rows():
    p = np.random.default_rng(0).uniform(0.1, 0.9, 20_000)
    assert Dynamic().fit(panel(p), p > 0.5).memory.shape == (1, 2000)


@pytest.mark.parametrize("fusion", [Dynamic("ds"), Dynamic("dvs"), Arbiter()], ids=repr)
def test_local_methods_beat_the_mean_when_each_sensor_is_right_in_its_own_region(fusion):
    rng = np.random.default_rng(0)
    x, y = rng.random(600), rng.random(600) < 0.4
    right, guess = np.where(y, 0.8, 0.2), rng.choice([0.05, 0.95], 600)
    # The second column gives an arbiter something to learn the label from.
    readings = np.column_stack([x, y + rng.normal(0, 0.3, 600)] if fusion == Arbiter() else [x])
    votes = panel(*(np.where(r, right, guess) for r in (x < 0.5, x >= 0.5)), readings=readings)
    known, new = votes.take(slice(400)), votes.take(slice(400, None))
    assert measures.pem(y[400:], new.probabilities.mean(axis=1)) < 0.6
    assert measures.pem(y[400:], fused(fusion, known, y[:400], new)) > 0.9


def test_arbiter_leaves_agreement_alone_and_passes_an_odd_sensor_up():
    votes = panel([0.9, 0.1, NAN], [0.7, 0.3, NAN], [0.6, 0.4, 0.3])
    assert fused(Arbiter(), votes, [1, 0, 0]) == pytest.approx([0.7, 0.3, 0.3])


def test_combiner_learns_what_no_average_can():
    a, b = np.random.default_rng(0).random((2, 600))
    y, pems = (a > 0.5) ^ (b > 0.5), []
    for fusion in (Mean(), Combiner()):
        controller = Controller(y, fusion=fusion)
        controller.step(Sensor.from_probabilities("a", a))
        pems.append(controller.step(Sensor.from_probabilities("b", b)).pem)
    assert pems[0] < 0.2
    assert pems[1] > 0.8


def test_the_combiners_tree_has_scikit_learns_leaves():
    rng = np.random.default_rng(0)
    X = rng.uniform(0.1, 0.9, (400, 2))
    y = (X[:, 0] - 0.5) * (X[:, 1] - 0.4) + rng.normal(0, 0.03, 400) > 0
    peer = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=20, random_state=0)
    leaves = pd.Series(y).groupby(peer.fit(X, y).apply(X))
    p = (leaves.transform("sum") + 2 * y.mean()) / (leaves.transform("size") + 2)
    assert fused(Combiner(), panel(*X.T, share=y.mean()), y) == pytest.approx(p.to_numpy())


@pytest.mark.parametrize("fusion", LEARNED, ids=repr)
def test_noise_scores_about_zero_even_when_groups_cluster_the_labels(fusion):
    pems = []
    for rng in map(np.random.default_rng, range(2)):
        groups = np.arange(600) // 100
        y = rng.random(600) < np.array([0.7, 0.1, 0.1, 0.5, 0.1, 0.2])[groups]
        controller = Controller(y, groups=groups, fusion=fusion)
        steps = [controller.step(Sensor(name, rng.normal(size=600))) for name in "abc"]
        pems.append(steps[-1].pem)
    assert abs(np.mean(pems)) < 0.1


def messy_table():
    rng = np.random.default_rng(1)
    y = rng.random(200) < 0.3
    table = pd.DataFrame(
        {
            "level": 2 * y + rng.normal(size=200),
            "kind": np.where(rng.random(200) < 0.2 + 0.6 * y, "hot", "cold"),
            "given": np.clip(0.3 + 0.3 * y + rng.normal(0, 0.2, 200), 0, 1),
            "stuck": 1.0,
            "dead": NAN,
        }
    )
    table = table.mask(rng.random(table.shape) < 0.15)
    table.iloc[0] = NAN
    sensors = [
        (Sensor.from_probabilities if name == "given" else Sensor)(name, table[name])
        for name in table
    ]
    return table, pd.Series(y), sensors


@pytest.mark.parametrize("kind", [Combiner, Arbiter])
def test_any_classifier_can_be_the_second_level(kind):
    table, y, sensors = messy_table()
    result = Controller(y, fusion=kind(LogisticRegression()), validation=Holdout(0.5)).run(
        sensors[:2]
    )
    assert result.evaluate(table, y)["pem"] > 0.6


@pytest.mark.parametrize("fusion", FUSIONS, ids=repr)
def test_a_model_of_gaps_categories_and_dead_sensors_predicts_alike_by_row(fusion):
    table, y, sensors = messy_table()
    result = Controller(y, fusion=fusion, selection=KeepAll()).run(sensors)
    p = result.model.predict_proba(table)[:, 1]
    assert result.score > 0.55
    assert ((p >= 0) & (p <= 1)).all()
    assert p[0] == y.mean()
    by_row = [result.model.predict_proba_one(row)[True] for row in table[:8].to_dict("records")]
    assert by_row == pytest.approx(p[:8])


@pytest.mark.parametrize("fusion", [Majority(), *LEARNED[:4]], ids=repr)
@pytest.mark.parametrize("validation", [Prequential(0), Holdout(0.5)], ids=["stream", "holdout"])
def test_other_validations_and_pruning(fusion, validation):
    _, y, sensors = messy_table()
    result = Controller(y, fusion=fusion, validation=validation).run(sensors[:2])
    assert "level" in result.sensors


@pytest.mark.parametrize("fusion", FUSIONS, ids=repr)
def test_four_rows_are_enough(fusion):
    table = pd.DataFrame({"a": [0.1, 0.6, 0.5, 0.9], "b": [0.6, 0.1, 0.9, 0.5]})
    sensors = [Sensor.from_probabilities(name, table[name]) for name in table]
    result = Controller([0, 0, 1, 1], fusion=fusion).run(sensors)
    assert np.isfinite(result.model.predict_proba(table)).all()


def test_pruning_drops_the_harmful_sensor_on_a_sample_of_many_rows():
    rng = np.random.default_rng(0)
    y = rng.random(5000) < 0.3
    signs = {"good": 1, "harmful": -1, "better": 1.5}
    sensors = [
        Sensor.from_probabilities(name, 1 / (1 + np.exp(rng.normal(size=5000) - sign * y)))
        for name, sign in signs.items()
    ]
    assert Controller(y, fusion=Bayes()).run(sensors).sensors == ("good", "better")


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: Weighted("auc"), ValueError, "by must be one of 'pem'"),
        (lambda: Weighted("confidence", keep_negative=True), ValueError, "never negative"),
        (lambda: Weighted(keep_negative="yes"), TypeError, "True or False"),
        (lambda: Dynamic("DS"), ValueError, "Did you mean 'ds'"),
        (lambda: Dynamic(neighbors=0), ValueError, "neighbors must be at least 1"),
        (lambda: Combiner("tree"), TypeError, "Combiner: .* a classifier"),
        (lambda: Arbiter(DecisionTreeClassifier), TypeError, r"Pass DecisionTreeClassifier\(\)"),
    ],
)
def test_impossible_settings(build, error, message):
    with pytest.raises(error, match=message):
        build()


def test_a_fusion_whose_fit_returns_nothing_is_named():
    class Forgetful:
        def fit(self, panel, y):
            pass

    with pytest.raises(TypeError, match=r"Forgetful\.fit returns"):
        Controller([0, 1] * 5, fusion=Forgetful()).step(Sensor("a", range(10)))


@pytest.mark.parametrize("name", ["Stack", "Joint", "Bayes"])
def test_raw_scores_are_the_log_odds_of_the_prediction(name):
    from sensoradd import fusion
    from sensoradd.protocols import Evidence, Panel
    from sensoradd.validation import CrossFit

    rng = np.random.default_rng(0)
    y = rng.random(200) < 0.4
    X = rng.normal(size=(2, 200)) + y
    panel = Panel(tuple(Evidence(str(i), read(x[:, None]), x, 0.4) for i, x in enumerate(X)))
    method = getattr(fusion, name)()
    if name == "Bayes":
        fuser = method.fit(panel, y)
    else:
        tally = method.start(CrossFit().plan(y, None))
        fuser = tally.add(panel.members[0]).add(panel.members[1]).fit()
    p = fuser.predict(panel)
    assert fuser.raw_scores(panel) == pytest.approx(np.log(p / (1 - p)))
