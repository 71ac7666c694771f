"""Labels, groups and readings in every form, good and bad."""

from collections import deque
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sensoradd import Controller, Sensor, fusion, prior_order, split_sensors
from tests.planted import planted
from tests.spies import readings_of

MAX_CATEGORIES, MAX_COLUMNS, MAX_ROWS = 256, 500, 10_000_000
Y = pd.Series([0, 0, 1, 1], index=list("wxyz"))
A = pd.Series([0.1, 0.6, 0.5, 0.9], index=Y.index)


def step(p=A, y=Y, **options):
    return Controller(y, fusion=fusion.Mean(), **options).step(Sensor.from_probabilities("s", p))


@pytest.mark.parametrize(
    "y",
    [
        [False, False, True, True],
        (-1, -1, 1, 1),
        np.array([[0.0], [0], [1], [1]]),
        Y.to_frame(),
        *(Y.astype(dtype) for dtype in ("boolean", "Int8", "category", object)),
    ],
)
def test_usual_labels_need_no_pos_label(y):
    assert step(y=y).pem == 0.5


@pytest.mark.parametrize(("low", "high"), [("reject", "hire"), (1, 2), (0, 2), ("0", "1")])
def test_other_labels_need_pos_label(low, high):
    y = [low, low, high, high]
    assert (step(y=y, pos_label=high).pem, step(y=y, pos_label=low).pem) == (0.5, -0.5)
    with pytest.raises(ValueError, match=f"{low!r}, {high!r}.*pos_label"):
        Controller(y)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([], {}, "both classes"),
        ([1, 1, 1], {}, "both classes"),
        ([-1, 0, 1], {}, "3 distinct labels"),
        ([0, 1, np.nan], {}, "missing at position 2"),
        (["a", "b", np.nan], {"pos_label": "a"}, "missing at position 2"),
        (pd.array([True, False, None]), {}, "missing at position 2"),
        (np.ma.array([0, 1, 1], mask=[0, 0, 1]), {}, "missing at position 2"),
        (np.eye(2), {}, "one value a row"),
        (pd.Series([["worn"], ["worn", "hot"]]), {}, r"y must have one value a row, got \['worn"),
        (Y, {"groups": Y.map(lambda y: [y])}, "groups must have one value a row"),
        ("label", {}, "list, array or Series"),
        (["a", "b"], {"pos_label": "A"}, "not among the labels 'a', 'b'"),
        ([1, 2], {"pos_label": [1]}, "one label"),
        (Y, {"groups": [1, 2, 3]}, "groups has 3 rows"),
        (Y, {"groups": [1, 2, None, 3]}, "groups is missing at position 2"),
        (Y, {"groups": pd.Series({"w": 1, "x": 2, "z": 2})}, "groups is missing at position 2"),
        (range(MAX_ROWS + 1), {}, "the limit is"),
    ],
)
def test_bad_labels_are_refused(y, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Controller(y, **options)


def test_pandas_objects_match_by_index_and_the_rest_by_position():
    assert step(A[::-1]) == step(pd.concat([pd.Series({"extra": 1.0}), A])) == step()
    assert step(A[::-1].to_numpy()).pem == step(A[::-1], y=list(Y)).pem == -0.5


def test_a_row_that_a_sensor_lacks_is_not_scored_but_a_gap_is():
    lacking, failed = step(A.drop("x")), step([0.1, None, 0.5, 0.9])
    assert (lacking.rows, lacking.pem, lacking.coverage) == (3, 1, 0.75)
    assert (failed.rows, failed.pem, failed.coverage) == (4, 0.75, 0.75)


def test_repeated_ids_serve_only_in_the_same_order():
    ids = list("wwyz")
    assert step(A.set_axis(ids), Y.set_axis(ids)).pem == 0.5
    with pytest.raises(ValueError, match=r"Sensor 's'.*'w' repeat"):
        step(A.set_axis(ids)[::-1], Y.set_axis(ids))


@pytest.mark.parametrize("ids", [range(4), pd.MultiIndex.from_product([["w", "x"], ["y", "z"]])])
def test_readings_must_share_some_ids_with_the_labels(ids):
    with pytest.raises(ValueError, match="Sensor 's' shares no row ids"):
        step(A.set_axis(ids))


def test_reordered_row_numbers_are_ambiguous_when_the_labels_have_no_index():
    with pytest.raises(ValueError, match="could match either way"):
        step(A.reset_index(drop=True)[::-1], list(Y))


@pytest.mark.parametrize(
    "data",
    [
        [np.nan, 1, 0],
        (None, True, False),
        [pd.NA, Decimal(1), "0"],
        np.array([[np.nan], [1], [0]], dtype="float32"),
        np.ma.array([7, 1, 0], mask=[1, 0, 0]),
        np.ma.array([np.inf, 1, 0], mask=[1, 0, 0]),
        pd.array([None, 1, 0]),
        pd.Series([None, True, False], dtype="boolean"),
        pd.Series([np.nan, 1, 0], dtype="Sparse[float]"),
        pd.DataFrame({"x": [None, 1, 0]}, dtype="Float64"),
        {"x": [None, 1, 0]},
        [{}, {"x": 1}, {"x": 0}],
        deque([None, {"x": 1}, {"x": 0}]),
    ],
)
def test_numbers_in_any_form(data):
    readings = readings_of(data, [0, 1, 0])
    assert readings.schema.categories == (None,)
    assert_array_equal(readings.values, [[np.nan, 1, 0]])


@pytest.mark.parametrize(
    "data",
    [
        ["on", np.nan, "off", "on"],
        np.ma.array(["on", "", "off", "on"], mask=[0, 1, 0, 0]),
        pd.Series(["on", pd.NA, "off", "on"], dtype="string"),
        pd.Series([9, None, 3, 9], dtype="category"),
        pd.Categorical([9, None, 3, 9]),
        [{"x": "on"}, {}, {"x": "off"}, {"x": "on"}],
    ],
)
def test_categories_in_any_form(data):
    assert_array_equal(readings_of(data, [0, 1, 0, 1]).values, [[0, np.nan, 1, 0]])


def test_arrow_columns():
    arrow = pytest.importorskip("pyarrow")
    table = arrow.table({"state": ["on", None, "off"], "level": [4, 5, None]})
    readings = readings_of(table.to_pandas(types_mapper=pd.ArrowDtype), [0, 1, 0])
    assert_array_equal(readings.values, [[0, np.nan, 1], [4, 5, np.nan]])


@pytest.mark.parametrize("cell", [np.inf, -np.inf, 1e200, "n/a", 2j, [1]], ids=repr)
def test_a_bad_cell_is_named_by_sensor_column_and_row(cell):
    frame = pd.DataFrame({"ok": 1, "level": pd.Series([1, 2, cell, 4], Y.index, dtype=object)})
    with pytest.raises(ValueError, match="Sensor 'probe', column 'level', row 'y'"):
        Controller(Y).step(Sensor("probe", frame))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "needs a DataFrame"),
        ("readings.csv", "needs a DataFrame"),
        ([1, 2, 3], "3 rows, but there are 4 labels"),
        ([[1], [2], [3], [4, 5]], "unequal length"),
        ({"a": [1, 2, 3, 4], "b": [1]}, "one length"),
        ([{"a": 1}, 2, 3, 4], "row 1: expected a dict"),
        ([{}] * 4, "no columns"),
        (np.ones((4, 2, 2)), "Reshape"),
        (np.arange(4).astype("datetime64[ns]"), "holds times"),
        (pd.date_range("2024", periods=4, tz="UTC"), "holds times"),
        (pd.DataFrame(1, Y.index, ["a", "a"]), "repeats the column 'a'"),
        ([{1: 0.5, "1": 0.7}] * 4, "repeats the column '1'"),
        (np.broadcast_to(0, (4, 10**9)), f"the limit is {MAX_COLUMNS}"),
        (pd.DataFrame(0, Y.index, range(MAX_COLUMNS + 1)), f"the limit is {MAX_COLUMNS}"),
    ],
)
def test_bad_readings_are_refused_by_name(data, message):
    with pytest.raises((TypeError, ValueError), match=f"Sensor 'probe'.*{message}"):
        Controller(Y).step(Sensor("probe", data))


def test_the_limits_on_categories():
    ids = [f"id{i}" for i in range(MAX_CATEGORIES + 1)]
    y = np.arange(len(ids)) % 2
    assert len(readings_of([*ids[1:], None], y).schema.categories[0]) == MAX_CATEGORIES
    for data in (ids, {key: [*ids[1:], None] for key in "abcdefgh"}):
        with pytest.raises(ValueError, match=r"Sensor 's'.*categories; the limit is"):
            Controller(y).step(Sensor("s", data))


@pytest.mark.parametrize(
    ("p", "message"),
    [
        ([0, 1, 1.2, 0], r"row 2: 1.2 is not a probability"),
        (list("abab"), "'a' is not a number"),
        (np.full((4, 2), 0.5), "2 columns of probabilities"),
    ],
)
def test_ready_made_probabilities_are_checked(p, message):
    with pytest.raises(ValueError, match=f"Sensor 's'.*{message}"):
        step(p)


@pytest.mark.parametrize(
    "option",
    [
        {"name": 3},
        {"name": " "},
        {"cost": -1},
        {"cost": np.nan},
        {"keep_cost": "1"},
        {"required": "no"},
        {"model": len},
    ],
    ids=str,
)
def test_a_sensors_settings_are_checked_at_once(option):
    with pytest.raises((TypeError, ValueError), match=next(iter(option))):
        Sensor(**{"name": "s", "data": A} | option)


def layout(labels, sensors=None):
    frame = pd.DataFrame(0, range(2), labels)
    return [(sensor.name, list(sensor.data)) for sensor in split_sensors(frame, sensors)]


def test_a_table_splits_by_dotted_names():
    assert layout(["a.x", "b", "a.y.z", 7]) == [("a", ["a.x", "a.y.z"]), ("b", ["b"]), ("7", [7])]
    assert layout([False, True]) == [("False", [False]), ("True", [True])]


def test_a_table_splits_by_the_top_level_of_its_columns():
    labels = [("a", "x"), ("b", "x"), ("a", "y")]
    assert layout(pd.MultiIndex.from_tuples(labels)) == [("a", labels[::2]), ("b", labels[1:2])]


def test_a_table_splits_by_a_mapping_and_other_columns_stand_alone():
    found = layout(["p", "q", "r", "s"], {"late": ["s", "q"], "one": "r"})
    assert found == [("late", ["s", "q"]), ("one", ["r"]), ("p", ["p"])]


@pytest.mark.parametrize(
    ("labels", "sensors", "message"),
    [
        (["a", "a"], None, "repeats the column 'a'"),
        (["level"], {"s": ["levle"]}, "Did you mean 'level'"),
        (["a"], {"s": []}, "no columns"),
        (["a", "b"], {"a": ["b"]}, "a sensor has its name"),
        (["a"], ["a"], "must map names to columns"),
    ],
)
def test_a_bad_split_is_refused(labels, sensors, message):
    with pytest.raises((TypeError, ValueError), match=message):
        layout(labels, sensors)


def test_split_sensors_can_be_looked_up_by_name():
    sensors = split_sensors(pd.DataFrame({"flow": A, "heat": A}))
    assert sensors["heat"] is sensors[1]
    assert "flow" in sensors
    with pytest.raises(KeyError, match="Did you mean 'heat'"):
        sensors["haet"]


def test_prior_order_puts_the_best_first_whatever_its_sign():
    frame, y = planted(noise=0, weak=0.8, reversed=-2.5, fair=1.5)
    assert prior_order(frame, y) == ["reversed", "fair", "weak", "noise"]
    shuffled = frame.sample(frac=1, random_state=0)
    words = np.where(y[shuffled.index], "hire", "reject")
    order = prior_order(shuffled, words, {"pair": ["noise", "fair"]}, pos_label="hire")
    assert order == ["reversed", "pair", "weak"]


def test_prior_order_matches_plain_labels_and_their_groups_to_the_table():
    frame, y = planted(noise=0, level=2)
    frame = frame.assign(batch=frame.index // 20).sample(frac=1, random_state=0)
    groups = frame.pop("batch")
    assert prior_order(frame, y[frame.index].to_numpy(), groups=groups) == ["level", "noise"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: [{f"key{i}": 1.0} for i in range(20_000)],
        lambda: {f"key{i}": [1.0] for i in range(20_000)},
        lambda: pd.DataFrame(np.zeros((4, 20_000))),
    ],
)
def test_far_too_many_columns_are_refused_before_any_is_built(make):
    with pytest.raises(ValueError, match="Sensor 's' has 20,000 columns; the limit is"):
        Controller(Y).step(Sensor("s", make()))
