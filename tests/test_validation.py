import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as cv

from sensoradd import Controller, Sensor, fusion, split_sensors
from sensoradd.protocols import Folds
from sensoradd.validation import CrossFit, Holdout, Prequential
from tests.planted import codes, own_scores, planted, run_all

FRAME, LABELS = planted(120)
Y, ROWS = LABELS.to_numpy(), np.arange(120)
GROUPS = ROWS // 10
SPLITTERS = [
    cv.KFold(3, shuffle=True, random_state=0),
    cv.RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0),
    cv.ShuffleSplit(4, test_size=0.3, random_state=0),
    cv.TimeSeriesSplit(3, gap=5),
    cv.PredefinedSplit(ROWS % 3 - 1),
    cv.GroupKFold(3),
    cv.LeaveOneGroupOut(),
]
VALIDATIONS = [CrossFit(), Holdout(0.5), Prequential(30, 4), *map(CrossFit, SPLITTERS)]


def name(part):
    return type(getattr(part, "cv", part)).__name__


def listed(splits):
    return [(sorted(train), sorted(test)) for train, test in splits]


def test_the_default_is_five_stratified_unshuffled_folds():
    expected = listed(cv.StratifiedKFold(5).split(Y, Y))
    for validation in (CrossFit(), CrossFit(None), CrossFit(np.int64(5))):
        assert listed(validation.plan(Y, None).splits) == expected


@pytest.mark.parametrize("count", [2, 12, 1200])
def test_a_number_of_folds_never_divides_a_group(count):
    y, groups = np.resize(Y, 2400), np.arange(2400) % count
    folds = CrossFit().plan(y, groups)
    assert len(folds.splits) == min(count, 5)
    assert_array_equal(folds.scored, np.arange(2400))
    assert not any(set(groups[train]) & set(groups[test]) for train, test in folds.splits)


@pytest.mark.parametrize("positives", [1, 2, 4])
def test_every_row_is_scored_however_rare_the_positives(positives):
    assert len(own_scores(FRAME, positives > ROWS)) == 120


@pytest.mark.parametrize("splitter", SPLITTERS, ids=name)
def test_a_splitter_gives_its_own_splits(splitter):
    groups = GROUPS if "Group" in name(splitter) else None
    expected = listed(splitter.split(Y, Y, groups))
    assert listed(CrossFit(splitter).plan(Y, GROUPS).splits) == expected


def test_a_splitter_of_ones_own_is_given_the_groups():
    class LastGroup(cv.BaseCrossValidator):
        def _iter_test_masks(self, X, y, groups):
            yield groups == groups.max()

        def get_n_splits(self, X, y, groups):
            return 1

    assert_array_equal(CrossFit(LastGroup()).plan(Y, GROUPS).scored, ROWS[110:])


def test_pairs_may_be_lists_masks_or_a_generator_that_is_used_twice():
    pairs = list(cv.KFold(3).split(Y))
    masks = [(np.isin(ROWS, train), np.isin(ROWS, test)) for train, test in pairs]
    for validation in map(CrossFit, (listed(pairs), masks, iter(pairs))):
        for _ in range(2):
            assert listed(validation.plan(Y, None).splits) == listed(pairs)


def test_leaving_one_out_works():
    controller = Controller(Y[:40], validation=CrossFit(cv.LeaveOneOut()))
    assert controller.step(Sensor("s", FRAME[:40])).pem > 0.5


class Memory:
    """Knows the label of every row that it has learned, and of no other."""

    def __init__(self):
        self.labels = {}

    def learn_one(self, x, y):
        self.labels[x["sensor"]] = y

    def predict_proba_one(self, x):
        return {self.labels[x["sensor"]]: 1.0} if x["sensor"] in self.labels else {}


@pytest.mark.parametrize("validation", VALIDATIONS, ids=name)
def test_no_row_is_scored_by_a_model_that_has_learned_it(validation):
    assert own_scores(ROWS, Y, groups=GROUPS, model=Memory(), validation=validation).nunique() == 1


@pytest.mark.parametrize("validation", VALIDATIONS, ids=name)
def test_every_validation_finds_the_planted_signal(validation):
    controller = Controller(Y, groups=GROUPS, validation=validation)
    assert [controller.step(sensor) for sensor in split_sensors(FRAME)][-1].pem > 0.55
    assert sorted(controller.ranking.index) == list(validation.plan(Y, GROUPS).scored)


@pytest.mark.parametrize("validation", VALIDATIONS[1:3] + VALIDATIONS[5:7], ids=name)
def test_the_estimate_copes_with_a_validation_that_scores_only_some_rows(validation):
    estimate = run_all(FRAME[["a"]], Y, groups=GROUPS, validation=validation).estimate
    assert estimate.low < 0.71 < estimate.high  # The true PEM of a shift of 1.5 deviations.


@pytest.mark.parametrize("validation", VALIDATIONS, ids=name)
def test_the_layout_sums_over_each_training_set(validation):
    folds, features = validation.plan(Y, GROUPS), FRAME.to_numpy().T
    layout, splits = folds.layout, [*folds.splits, (ROWS, [])]
    expected = [[features[:, t[Y[t] == label]].sum(axis=1) for label in (0, 1)] for t, _ in splits]
    assert_allclose(layout.sums(features[:, layout.order]), expected)


def test_a_row_tested_twice_gets_the_mean_of_its_scores():
    folds = Folds(Y[:4], None, [([0], [1, 2]), ([0], [2, 3])])
    assert_array_equal(folds.gather(np.array([[1, 2], [4, np.nan]])), [np.nan, 1, 3, np.nan])


@pytest.mark.parametrize("rows", [30, 0.25, slice(90, None), range(90, 120), ROWS >= 90])
def test_every_way_to_name_a_holdout(rows):
    assert listed(Holdout(rows).plan(Y, None).splits) == listed([(ROWS[:90], ROWS[90:])])


def test_a_holdout_by_size_takes_whole_groups():
    assert_array_equal(Holdout(25).plan(Y, GROUPS).scored, ROWS[90:])


@pytest.mark.parametrize("part", [fusion.Mean(), fusion.Stack(), None], ids=name)
def test_held_out_labels_train_nothing(part):
    rankings = []
    for y in (Y, np.where(ROWS >= 80, ~Y, Y)):
        controller = Controller(y, validation=Holdout(40), fusion=part)
        for sensor in split_sensors(FRAME):
            controller.step(sensor)
        rankings.append(controller.ranking.sort_index())
    assert_allclose(*rankings, atol=1e-9)


def test_a_file_sorted_by_label_invents_no_signal_and_prequential_refuses_it():
    frame, y = planted(600, first=0, second=0)
    y = np.sort(y)
    result = run_all(frame, y)
    assert abs(result.score) < 0.15
    assert codes(result) == {"no_signal"}
    with pytest.raises(ValueError, match="sorted by label"):
        Controller(y, validation=Prequential())


def test_a_delay_removes_the_leak_from_labels_that_look_ahead():
    class Latest:
        label = None

        def learn_one(self, x, y):
            self.label = y

        def predict_proba_one(self, x):
            return {self.label: 1.0}

    moves = np.random.default_rng(0).normal(size=4019)
    y = np.convolve(moves, np.ones(20), "valid") > 0
    leaky, delayed = (
        Controller(y, model=Latest(), validation=Prequential(delay=delay))
        .step(Sensor("move", moves[:4000]))
        .pem
        for delay in (0, 20)
    )
    assert leaky > 0.7
    assert abs(delayed) < 0.15


@pytest.mark.parametrize(
    ("kind", "argument", "message"),
    [
        (CrossFit, 1, "at least 2"),
        (CrossFit, 501, "at most 500"),
        (CrossFit, 2.5, "whole number"),
        (CrossFit, "5", "number of folds"),
        (CrossFit, cv.KFold, "number of folds"),
        (CrossFit, [], "1 to 500 splits"),
        (CrossFit, cv.LeavePOut(3), "1 to 500 splits"),
        (CrossFit, ROWS % 5, "PredefinedSplit"),
        (CrossFit, [(ROWS[:61], ROWS[60:])], "tests rows that it trains on"),
        (CrossFit, [(ROWS[:60], [120])], "0 to 119"),
        (CrossFit, cv.GroupKFold(), "groups"),
        (Prequential, -1, "warmup"),
        (Prequential, 120, "leave none"),
        (Holdout, 0, "at least 1"),
        (Holdout, 1.0, "between 0 and 1"),
        (Holdout, 500, "120 of the 120"),
        (Holdout, ["a"], "positions"),
        (Holdout, [-1], "0 to 119"),
        (Holdout, [True, False], "120 booleans"),
        (Holdout, Y, "all of one class"),
    ],
)
def test_a_bad_plan_is_refused_before_any_sensor(kind, argument, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Controller(Y, validation=kind(argument))


def test_one_group_cannot_be_folded():
    with pytest.raises(ValueError, match="one group"):
        Controller(Y, groups=["press"] * 120)
