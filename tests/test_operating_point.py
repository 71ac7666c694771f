"""Validated probabilities, and the threshold that meets an aim."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import precision_score, recall_score, roc_curve

from sensoradd import Controller, LiveController, Sensor, fusion, load_model, selection
from tests.planted import planted, planted_target, run_all

FRAME, Y = planted(500)
NEW, NEW_Y = planted(20_000, seed=1)


@pytest.fixture(scope="module")
def result():
    return run_all(
        FRAME, Y.map({True: "ill", False: "well"}), pos_label="ill", fusion=fusion.Stack()
    )


class Scaled:
    """An incremental fusion whose validated scores are on a scale of their own."""

    def __init__(self, tally=None):
        self.tally = tally

    def start(self, folds):
        return Scaled(fusion.Mean().start(folds))

    def add(self, evidence):
        return Scaled(self.tally.add(evidence))

    def keep(self, sensors):
        return Scaled(self.tally.keep(sensors))

    def scores(self):
        return 1000 * self.tally.scores() - 7

    def __getattr__(self, name):
        return getattr(vars(self).get("tally"), name)


@pytest.mark.parametrize("how", [None, fusion.Stack(), fusion.Mean(), fusion.Bayes(), Scaled()])
def test_probabilities_are_on_the_scale_of_the_model(how):
    result = run_all(FRAME, Y, fusion=how)
    p, levels = result.probabilities, [0.1, 0.3, 0.5, 0.7, 0.9]
    assert p.index.equals(Y.index)
    assert stats.spearmanr(p, result.ranking.sort_index()).statistic == pytest.approx(1)
    on_new = result.model.predict_proba(NEW[:3000])[:, 1]
    for side in (True, False):
        expected = np.quantile(on_new[NEW_Y[:3000] == side], levels)
        assert np.quantile(p[side == Y], levels) == pytest.approx(expected, abs=0.1)


def test_several_classes_have_a_column_each_and_a_quantity_none():
    classes, numbers = (
        run_all(*planted_target(t), fusion=fusion.Stack()) for t in ("multiclass", "regression")
    )
    assert tuple(classes.probabilities) == classes.model.classes
    assert classes.probabilities.max(axis=1).tolist() == classes.ranking.sort_index().tolist()
    assert numbers.probabilities is None
    for call in (classes.cascade, lambda: numbers.operating_point(quota=0.1)):
        with pytest.raises(ValueError, match="binary labels only"):
            call()


def test_a_live_result_says_what_it_lacks():
    result = LiveController({"a": ["a"]}).result()
    assert result.probabilities is None
    for call in (result.cascade, lambda: result.choose(["a"])):
        with pytest.raises(ValueError, match="live run"):
            call()


@pytest.mark.parametrize("aim", [0.5, 0.8, 0.95])
def test_each_aim_gets_the_best_point_of_the_roc_curve(result, aim):
    p = result.probabilities
    false, hits, cuts = roc_curve(Y, p, drop_intermediate=False)
    point = result.operating_point(sensitivity=aim)
    assert point.specificity.value == pytest.approx(1 - false[hits >= aim].min())
    assert point.sensitivity.value == pytest.approx(recall_score(Y, p >= point.threshold))
    assert point.precision.value == pytest.approx(precision_score(Y, p >= point.threshold))
    point = result.operating_point(specificity=aim)
    assert point.sensitivity.value == pytest.approx(hits[1 - false >= aim - 1e-9].max())
    precise = [Y[p >= cut].mean() >= aim for cut in cuts]
    point = result.operating_point(precision=aim)
    assert point.sensitivity.value == pytest.approx(hits[precise].max())
    for quota in (aim, round(500 * aim)):
        assert (p >= result.operating_point(quota=quota).threshold).sum() == 500 * aim


def test_the_model_alarms_at_its_threshold_and_saves_with_it(result, tmp_path):
    point = result.operating_point(sensitivity=0.95)
    point.model.save(tmp_path / "alarm")
    alarms = result.model.predict_proba(NEW)[:, 1] >= point.threshold
    for model in (
        point.model,
        load_model(tmp_path / "alarm"),
        pickle.loads(pickle.dumps(point.model)),
    ):
        assert model.threshold == point.threshold
        assert (model.predict(NEW) == np.where(alarms, "ill", "well")).all()
    assert result.model.threshold is None
    assert point.sensitivity.low < alarms[NEW_Y].mean() < point.sensitivity.high
    assert point.specificity.low < 1 - alarms[~NEW_Y].mean() < point.specificity.high
    assert point.precision.low < NEW_Y[alarms].mean() < point.precision.high


@pytest.mark.parametrize("prevalence", [None, 0.05])
@pytest.mark.parametrize("how", [fusion.Stack(), fusion.Mean()])
def test_costs_give_nearly_the_cheapest_threshold_on_new_rows(how, prevalence):
    result, share = run_all(FRAME, Y, fusion=how), prevalence or Y.mean()
    point = result.operating_point(costs={"false_alarm": 1, "miss": 6}, prevalence=prevalence)
    assert (
        point.threshold == result.operating_point(costs=(60, 10), prevalence=prevalence).threshold
    )
    false, hits, cuts = roc_curve(NEW_Y, result.model.predict_proba(NEW)[:, 1])
    costs = 6 * share * (1 - hits) + (1 - share) * false
    assert costs[cuts >= point.threshold][-1] < 1.05 * costs.min()


def test_another_prevalence_moves_precision_and_quota_but_not_the_rates(result):
    plain, rare = (result.operating_point(sensitivity=0.8, prevalence=p) for p in (None, 0.01))
    assert (rare.threshold, rare.specificity) == (plain.threshold, plain.specificity)
    negatives = (~Y).sum()
    seen = negatives * (1 - rare.specificity.value)
    hits, false = 0.01 * rare.sensitivity.value, 0.99 * (seen + 1) / (negatives + 1)
    assert rare.precision.value == pytest.approx(hits / (hits + false))
    assert rare.precision.low < rare.precision.value < rare.precision.high < 0.15
    point = result.operating_point(quota=0.1, prevalence=0.01)
    alarms = 0.01 * point.sensitivity.value + 0.99 * (1 - point.specificity.value)
    assert 0.09 < alarms <= 0.1


def test_intervals_are_clopper_and_pearsons_and_confidence_gives_the_order_statistic():
    y = np.arange(400) < 100
    p = stats.norm.cdf(np.random.default_rng(0).normal(y))
    result = Controller(y, fusion=fusion.Mean()).run([Sensor.from_probabilities("p", p)])
    point, p = result.operating_point(sensitivity=0.9, confidence=0.9), result.probabilities
    rank = max(k for k in range(1, 100) if stats.binom.sf(k - 1, 100, 0.1) >= 0.9)
    assert p[p >= point.threshold].min() == np.sort(p[y])[rank - 1]
    exact, found = stats.binomtest(101 - rank, 100).proportion_ci(), point.sensitivity
    assert (found.low, found.high) == pytest.approx((exact.low, exact.high))


@pytest.mark.parametrize("shared", [0, 0.95])
def test_a_rates_interval_holds_however_alike_the_rows_of_a_group(shared):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(120), 8)
    y, spreads = groups < 50, np.sqrt([shared, 1 - shared])

    def readings():
        return stats.norm.cdf(y + spreads @ [rng.normal(size=120)[groups], rng.normal(size=960)])

    result = Controller(y, fusion=fusion.Mean()).run([Sensor.from_probabilities("p", readings())])
    model = result.operating_point(sensitivity=0.85).model
    true = stats.norm.sf(stats.norm.ppf(model.threshold), 1)
    found = pd.DataFrame(model.evaluate({"p": readings()}, y, groups) for _ in range(30))
    assert ((found.sensitivity_low < true) & (true < found.sensitivity_high)).mean() >= 0.9
    assert (found.sensitivity_high - found.sensitivity_low).mean() < 6 * found.sensitivity.std()


def test_groups_and_weights_reach_the_intervals():
    twins = FRAME.loc[np.repeat(np.arange(100), 5)].reset_index(drop=True)
    twins += np.random.default_rng(0).normal(0, 0.1, twins.shape)
    y, groups = np.repeat(Y[:100].to_numpy(), 5), np.repeat(np.arange(100), 5)
    result = run_all(twins, y, groups=groups, fusion=fusion.Stack())
    found = result.operating_point(sensitivity=0.8).sensitivity
    assert found.high - found.low > 0.22  # As for 34 positives, where 170 would give 0.12.
    with pytest.raises(ValueError, match=r"needs 114 positives, and 170 were tested, whose groups"):
        result.operating_point(sensitivity=0.98, confidence=0.9)
    weights = np.where(FRAME["noise"] > 0, 3, 1)
    result = run_all(FRAME, Y, weights=weights, fusion=fusion.Stack())
    point = result.operating_point(sensitivity=0.8)
    alarms = result.probabilities >= point.threshold
    assert point.precision.value == pytest.approx(precision_score(Y, alarms, sample_weight=weights))


def test_a_threshold_never_splits_rows_that_read_alike():
    coarse, new = (FRAME[["a"]] > 0.7) * 1, (NEW[["a"]] > 0.7) * 1
    result = run_all(coarse, Y)
    point = result.operating_point(sensitivity=0.5)
    assert result.probabilities.nunique() == 2
    assert (point.model.predict(new) == new["a"]).all()
    with pytest.raises(ValueError, match=r"only by an alarm on every row. The most .* is 0\.[78]"):
        result.operating_point(sensitivity=0.95)
    with pytest.raises(ValueError, match="too small: the highest threshold"):
        result.operating_point(quota=0.1)


def test_a_set_chosen_by_luck_gets_the_figures_of_new_rows():
    shifts = {f"s{i}": 0.25 for i in range(30)}
    result = run_all(
        *planted(150, **shifts), fusion=fusion.Mean(), selection=selection.Prune(max_sensors=2)
    )
    point, (new, y) = result.operating_point(sensitivity=0.8), planted(5000, 1, **shifts)
    alarms = point.model.predict(new)
    assert alarms[y].mean() > 0.75
    assert point.specificity.value == pytest.approx(1 - alarms[~y].mean(), abs=0.1)


@pytest.mark.parametrize(
    ("aim", "message"),
    [
        ({}, "exactly one aim .* got none"),
        ({"sensitivity": 0.9, "quota": 0.1}, "got sensitivity and quota"),
        ({"sensitivity": 98}, "sensitivity must be a share"),
        ({"specificity": "0.9"}, "specificity must be a number"),
        ({"sensitivity": 0.9, "confidence": 1}, "confidence must be a share"),
        ({"sensitivity": 0.9, "prevalence": 0}, "prevalence must be a share"),
        ({"sensitivity": 0.9, "cascade": True}, "cascade, the tolerance"),
        ({"precision": 0.9, "confidence": 0.9}, "confidence serves an aim of sensitivity"),
        ({"quota": 500}, "takes all of the 500"),
        ({"quota": 2.5}, "quota, unless"),
        ({"costs": 5}, "costs must be those of a miss"),
        ({"costs": {"fn": 5, "fp": 1}}, "costs must be those of a miss"),
        ({"costs": (5, 0)}, "false_alarm must be above 0"),
        ({"costs": (1e9, 1)}, "cheapest to alarm on every row"),
        ({"sensitivity": 0.999, "confidence": 0.9}, "needs 2,302 positives"),
        ({"sensitivity": 1, "confidence": 0.9}, "cannot be promised"),
    ],
)
def test_an_aim_that_cannot_serve_is_refused(result, aim, message):
    with pytest.raises((TypeError, ValueError), match=message):
        result.operating_point(**aim)


@pytest.mark.parametrize("aim", [{"precision": 0.999}, {"sensitivity": 0.999, "confidence": 0.9}])
def test_what_an_error_says_can_be_had_can_be_had(aim):
    y = pd.Series(Y)
    result = Controller(y, fusion=fusion.Stack()).run([Sensor("weak", 0.7 * y + FRAME["noise"])])
    with pytest.raises(ValueError, match="can be had") as error:
        result.operating_point(**aim)
    name, most = next(iter(aim)), float(str(error.value).split("can be had is ")[1][:5])
    assert getattr(result.operating_point(**aim | {name: most}), name).value >= most


@pytest.mark.parametrize("aim", [{"precision": 0.8}, {"quota": 0.002}])
def test_no_false_alarm_among_few_negatives_promises_nothing_at_a_rare_prevalence(result, aim):
    with pytest.raises(ValueError, match=f"{(~Y).sum()} negatives cannot show"):
        result.operating_point(**aim, prevalence=0.002)


def test_costs_in_a_series_go_by_name(result):
    costs = pd.Series({"false_alarm": 1, "miss": 9})
    assert (
        result.operating_point(costs=costs).threshold
        == result.operating_point(costs=(9, 1)).threshold
    )
