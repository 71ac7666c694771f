"""Labelled rows that keep arriving, sensors that are read on demand, and resuming a study."""

import re
import shutil
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import pytest

from sensoradd import Controller, Sensor, fusion, logs, rules, split_sensors, validation
from sensoradd.storage import read_journal
from tests.fixtures.released import make
from tests.planted import codes, planted, planted_logs, planted_target

X, Y = planted(240)
X, Y = (part.set_axis([f"r{i}" for i in range(240)]) for part in (X, Y))
QUICK = {"fusion": fusion.Stack()}


class Lab:
    """Sells rows of a table, and notes each cell and each call."""

    def __init__(self, table=X):
        self.table, self.cells, self.calls = table, Counter(), []

    def sensor(self, name, **prices):
        return Sensor.on_demand(name, partial(self.read, name), **prices)

    def read(self, name, ids):
        self.cells.update((name, id) for id in ids)
        self.calls.append((name, len(ids)))
        return self.table.loc[ids, name]


def stepped(y, sensors, **options):
    controller = Controller(y, **options)
    for sensor in sensors:
        controller.step(sensor)
    return controller


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.history, expected.history, check_exact=True)
    pd.testing.assert_series_equal(found.ranking, expected.ranking, check_exact=True)
    fields = "sensors", "reason", "spent", "rows", "warnings"
    assert [getattr(found, name) for name in fields] == [getattr(expected, name) for name in fields]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "journal"


@pytest.mark.parametrize("seed", [0, 1, 2, 5, 6, 7, 8, 9, 10])  # Each task with each extra.
def test_any_interleaving_of_extend_step_and_resume_equals_a_fresh_controller(seed, path):
    rng, rows = np.random.default_rng(seed), 200
    table, y = planted_target(["binary", "multiclass", "regression"][seed % 3], rows, seed)
    table["lot"] = np.where(np.arange(rows) < 150, rng.choice(["p", "q"], rows), "late")
    table["lot"] = table["lot"].mask(np.arange(rows) % 7 == 0)
    table["dear"] = table["b"] + rng.normal(size=rows)
    table.index = y.index = pd.Index(rng.permutation(rows) + 1000)
    extra = [{}, {"groups": np.arange(rows) % 25}, {"weights": rng.integers(3, size=rows)}, {}]
    extra = {what: pd.Series(values, y.index) for what, values in extra[seed % 4].items()}
    given = {"a": table["a"], "dear": table["dear"].sample(frac=0.7, random_state=rng)}
    lab, parts = Lab(table), {"fusion": fusion.Stack() if seed > 2 else fusion.Joint()}

    def sensor(name, lab, known):
        if name in given:
            return Sensor(name, given[name][given[name].index.isin(y.index[:known])])
        if name == "noise":  # It has delivered rows that have no label yet.
            return Sensor(name, lambda: table[name])
        return lab.sensor(name, row_cost=0.1, cost=3)

    known, order = 100, list(rng.permutation(table.columns))
    controller = Controller(y[:known], journal=path, **extra, **parts)
    while known < rows or len(controller.acquired) < len(order):
        action = rng.choice(["extend", "extend", "step", "look", "resume"])
        if action == "extend" and known < rows:
            new = y.iloc[known : (known := known + rng.choice([1, 9, 40]))]
            readings = {n: s[s.index.isin(new.index)] for n, s in given.items()}
            acquired = {name: readings[name] for name in controller.acquired if name in given}
            controller.extend(new, acquired, **extra)
        elif action == "step" and len(controller.acquired) < len(order):
            controller.step(sensor(order[len(controller.acquired)], lab, known))
        elif action == "look":
            assert controller.stopped in (True, False)
        elif action == "resume":
            controller.close()
            on_demand = [sensor(n, lab, known) for n in controller.acquired if n in ("b", "lot")]
            controller = Controller.resume(path, sensors=on_demand, **parts)
    with controller:
        result = controller.result()
    fresh = stepped(y, [sensor(name, Lab(table), rows) for name in order], **extra, **parts)
    assert_same(result, fresh.result())
    assert set(lab.cells.values()) == {1}


@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.parametrize("form", ["table", "arrays", "records", "rows"])
def test_new_rows_may_come_in_any_form(form, indexed):
    y = Y if indexed else Y.to_numpy()
    controller = stepped(y[:230], split_sensors(X[:230]), **QUICK)
    if form == "rows":
        for i in range(230, 240):
            controller.extend(Y.iloc[i], X.iloc[i])
    else:
        arrays = {name: X[name].to_numpy()[230:] for name in X}
        forms = {"table": X[230:], "arrays": arrays, "records": X[230:].to_dict("records")}
        controller.extend(y[230:], forms[form])
    assert_same(controller.result(), stepped(y, split_sensors(X), **QUICK).result())


@pytest.mark.parametrize("units", [1, 4])
def test_labels_from_logs_keep_their_units_and_gaps(units):
    log, events = planted_logs(units, shift=3)
    table = logs.windows(log, every=10, window=30, by="unit", stats=["mean"])
    y = logs.label(table, events, horizon=40)
    early = y.index.get_level_values("time") < 3000 // units
    controller = stepped(y[early], split_sensors(table.loc[y.index[early]]), **QUICK)
    controller.extend(y[~early], table)
    found, expected = controller.result(), stepped(y, split_sensors(table), **QUICK).result()
    pd.testing.assert_frame_equal(found.history, expected.history)
    assert found.validation == expected.validation


def test_a_column_that_was_blank_may_prove_to_hold_categories():
    table = X[["a"]].assign(note=[None] * 200 + ["x", "y"] * 20)
    controller = stepped(Y[:200], [Sensor("s", table[:200])], **QUICK)
    controller.extend(Y[200:], table[200:])
    assert_same(controller.result(), stepped(Y, [Sensor("s", table)], **QUICK).result())


def test_more_rows_may_withdraw_a_stop():
    y, level = np.arange(400) % 2, np.random.default_rng(0).normal(size=400)
    level[:40] += 9 * y[:40]
    controller = Controller(y[:40], **QUICK)
    assert controller.step(Sensor("level", level[:40])).reason == "plateau"
    controller.extend(y[40:], {"level": level[40:]})
    assert not controller.stopped


def test_a_sensor_is_asked_once_for_all_new_rows_and_only_when_a_score_is_needed():
    lab = Lab()
    controller = stepped(Y[:200], [lab.sensor("a", row_cost=4, cost=50)], **QUICK)
    for row in range(200, 230):
        controller.extend(Y.iloc[[row]])
    controller.extend(Y[230:], X[230:])
    assert (repr(controller), controller.acquired) == (
        "<Controller: 240 rows, 1 sensors, to be updated>",
        ("a",),
    )
    assert lab.calls == [("a", 200)]
    assert controller.result().spent == 50 + 4 * 230
    assert lab.calls == [("a", 200), ("a", 30)]


def test_without_an_index_a_sensor_is_asked_for_positions():
    asked = []
    sensor = Sensor.on_demand("a", lambda ids: asked.append(ids) or X["a"].iloc[ids])
    controller = stepped(Y.to_numpy()[:200], [sensor], **QUICK)
    controller.extend(Y.to_numpy()[200:])
    expected = stepped(Y.to_numpy(), [Sensor("a", X["a"], cost=240)], **QUICK)
    assert_same(controller.result(), expected.result())
    assert [ids.tolist() for ids in asked] == [list(range(200)), list(range(200, 240))]


def test_rows_of_a_shuffled_table_are_not_put_back_by_their_old_numbers():
    order = np.random.default_rng(0).permutation(240)
    y, level = Y.to_numpy()[order], X["a"].reset_index(drop=True)[order]
    controller, sensor = Controller(y, **QUICK), Sensor.on_demand("a", level.take)
    with pytest.raises(ValueError, match="could match either way") as caught:
        controller.step(sensor)
    controller.extend([], {"a": caught.value.readings.set_axis(range(240))})
    expected = Controller(y, **QUICK).step(Sensor("a", level.to_numpy(), cost=240))
    assert controller.step(sensor) == expected


def test_a_budget_refuses_a_sensor_or_new_rows_before_the_call():
    lab, rule = Lab(), rules.Budget(cost=450, sensors=2)
    controller = Controller(Y[:200], rule=rule, **QUICK)
    assert controller.step(lab.sensor("noise", row_cost=3)).reason == "budget"
    controller.step(lab.sensor("a"))
    controller.step(lab.sensor("b"))
    controller.extend(Y[200:220])
    assert controller.result().rows == 220
    controller.extend(Y[220:])
    result = controller.result()
    assert (result.reason, result.spent, result.rows) == ("budget", 440, 220)
    assert (len(lab.cells), result.untried) == (440, ("noise",))


@pytest.mark.parametrize("way", ["step", "whole", "suggest", "run"])
def test_nothing_is_bought_while_the_budget_cannot_cover_the_new_rows(way, path):
    lab, rule = Lab(), rules.Never() | rules.Budget(cost=2000)
    offer = [lab.sensor("a", row_cost=10), lab.sensor("b"), lab.sensor("noise")]
    with stepped(Y[:100], offer[:1], journal=path, rule=rule, **QUICK) as controller:
        controller.extend(Y[100:])  # They cost 1,400, and 1,000 is left.
        if way in ("step", "whole"):
            sensor = offer[1] if way == "step" else Sensor("b", pytest.fail)
            assert controller.step(sensor).reason == "budget"
        elif way == "suggest":
            assert controller.suggest(offer) is controller.suggest(offer[:2]) is None
        else:
            controller.run(offer)
        result = controller.result()
    assert (result.reason, result.spent, lab.calls) == ("budget", 1000, [("a", 100)])
    assert re.search(r"Budget\(cost=2000.*cost 1,400.*at least 2,400", str(result.warnings))
    with Controller.resume(path, sensors=offer, rule=rules.Budget(2400), **QUICK) as controller:
        assert (controller.result().rows, codes(controller.result())) == (240, set())


def test_readings_that_are_handed_in_let_a_run_go_on_within_its_budget():
    lab = Lab()
    controller = stepped(Y[:100], [lab.sensor("a", row_cost=10)], rule=rules.Budget(2000), **QUICK)
    controller.extend(Y[100:])
    assert controller.stopped
    controller.extend([], {"a": X["a"][100:]})
    assert (controller.step(lab.sensor("b")).rows, codes(controller.result())) == (240, set())


def test_nothing_is_bought_on_new_rows_that_no_acquired_sensor_can_be_asked_for(path):
    lab = Lab()
    offer = [lab.sensor(name) for name in X]
    stepped(Y[:100], offer[:1], journal=path, **QUICK).close()
    with Controller.resume(path, **QUICK) as controller:
        controller.extend(Y[100:])
        for buy in partial(controller.suggest, offer), partial(controller.step, offer[1]):
            with pytest.raises(ValueError, match=r"cannot be read from 'a'.*Controller.resume"):
                buy()
        assert "Controller.resume" in str(controller.result().warnings)
    assert lab.calls == [("a", 100)]


def test_a_lowered_budget_is_stored_although_nothing_was_bought_under_it(path):
    Controller(Y, journal=path, rule=rules.Budget(cost=1000)).close()
    Controller.resume(path, rule=rules.Budget(cost=100)).close()
    Controller.resume(path, rule=rules.Never()).close()  # A mere look lifts no limit.
    with Controller.resume(path) as controller:
        assert controller.step(Sensor.on_demand("a", pytest.fail)).reason == "budget"


@pytest.mark.parametrize("suggested", [False, True])
def test_a_refusal_stands_after_resuming_and_more_rows_unless_the_budget_grows(suggested, path):
    offer, rule = [Lab().sensor("a"), Lab().sensor("b", row_cost=2)], rules.Budget(cost=500)
    with stepped(Y[:200], offer[:1], journal=path, rule=rule, **QUICK) as controller:
        (controller.suggest if suggested else controller.run)(offer)
    with Controller.resume(path, sensors=offer, rule=rule, **QUICK) as controller:
        assert controller.result().reason == "budget"
        controller.extend(Y[200:])
        assert (controller.result().reason, controller.result().rows) == ("budget", 240)
    with Controller.resume(path, rule=rules.Budget(cost=900), **QUICK) as controller:
        assert not controller.stopped


@pytest.mark.parametrize("options", [{}, {"rule": None}])
@pytest.mark.parametrize("limit", [{"cost": np.int64(450)}, {"sensors": 2}])
def test_a_run_that_is_resumed_without_a_rule_keeps_its_budget(limit, options, path):
    lab, rule = Lab(), rules.Never() | rules.Budget(cost=9000) | rules.Budget(**limit)
    offer = [lab.sensor(name) for name in ("a", "b", "noise")]
    Controller(Y[:200], journal=path, rule=rule, **QUICK).close()
    for sensor in offer:  # Each costs 200.
        with Controller.resume(path, **options, **QUICK) as controller:
            step = controller.step(sensor)
    assert (step.reason, lab.calls) == ("budget", [("a", 200), ("b", 200)])
    with Controller.resume(path, rule=rules.Never(), **QUICK) as controller:
        assert controller.step(offer[2]).spent == 600
    with Controller.resume(path, sensors=offer, **options, **QUICK) as controller:
        controller.extend(Y[200:])
        assert controller.result().spent == 720


def test_what_was_paid_stays_spent_when_the_prices_change(path):
    stepped(Y[:200], [Lab().sensor("a", cost=100)], journal=path, **QUICK).close()
    with Controller.resume(path, sensors=[Lab().sensor("a", row_cost=2)], **QUICK) as controller:
        controller.extend(Y[200:])
        assert controller.result().spent == 100 + 200 + 2 * 40


def test_rows_read_on_demand_take_the_window_of_their_labels():
    log, events = planted_logs(1, shift=3)
    table = logs.windows(log, every=10, window=30, by="unit", stats=["mean"])[["heat.mean"]]
    y, bare = logs.label(table, events, horizon=40), pd.DataFrame(dict(table))
    bare.attrs.clear()
    result = stepped(y, [Sensor.on_demand("heat", bare.reindex)], **QUICK).result()
    pd.testing.assert_frame_equal(result.model.windows(log), table)


def test_the_first_unequal_weights_are_refused_at_once_by_a_fusion_that_ignores_weights():
    controller = Controller(Y[:200], weights=np.ones(200), fusion=fusion.Arbiter())
    controller.extend(Y[200:210], weights=np.ones(10))
    with pytest.raises(ValueError, match="would ignore the weights"):
        controller.extend(Y[210:], weights=np.full(30, 2))
    assert "210 rows" in repr(controller)


NEW = Y[200:210]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((Y[195:205],), {}, "repeats the row id 'r195'"),
        ((pd.concat([NEW, NEW]),), {}, "repeats the row id 'r200'"),
        ((NEW.map({True: 2, False: 0}),), {}, "new class 2"),
        ((NEW.astype(float).mask(NEW),), {}, "y is missing at position"),
        ((NEW.to_numpy(),), {}, "new y has none"),
        ((NEW.reset_index(drop=True),), {}, "ids such as 0, but the earlier rows have 'r0'"),
        ((NEW,), {"groups": [1] * 10}, "have no groups"),
        ((NEW, X[200:210].rename(columns={"b": "B"})), {}, "lacks the column 'b'.*mean 'B'"),
        ((NEW, {"pair": X[["a", "b"]][200:210]}), {}, "has the columns 'a', 'noise', but"),
        ((NEW, {"pear": X["a"]}), {}, "'pear', which has not been acquired.*mean 'pair'"),
        ((NEW, {"b": [1, 2]}), {}, "2 rows for 10 new labels"),
        ((NEW, {"b": ["high"] * 10}), {}, "'high' is not a number"),
        ((NEW, {"b": [np.inf] * 10}), {}, "inf is infinite"),
        ((NEW, X[200:210].reset_index(drop=True)), {}, "not those of the new labels"),
        ((NEW, X + 1), {}, "already has other readings for the rows 'r0'"),
    ],
)
def test_bad_rows_are_refused_and_change_nothing(arguments, options, message, path):
    sensors = [Sensor("pair", X[["a", "noise"]][:200]), Sensor("b", X["b"][:200])]
    with stepped(Y[:200], sensors, journal=path, fusion=fusion.Mean()) as controller:
        before, stored = controller.ranking, path.read_bytes()
        with pytest.raises(ValueError, match=message):
            controller.extend(*arguments, **options)
        assert controller.ranking.equals(before)
        assert path.read_bytes() == stored
        controller.extend(NEW, X)
        assert len(controller.ranking) == 210


def test_a_validation_that_cannot_take_more_rows_refuses_them_at_once():
    controller = Controller(Y[:200], validation=validation.Holdout(np.arange(200) > 99), **QUICK)
    with pytest.raises(ValueError, match="a mask of 210"):
        controller.extend(NEW)
    assert controller.step(Sensor("a", X["a"])).rows == 200


@pytest.mark.parametrize("wrong", [lambda ids: X["a"][: len(ids)], lambda ids: np.ones(3)])
def test_wrong_rows_are_refused_kept_and_never_bought_again(wrong, path):
    lab = Lab()
    stepped(Y[:200], [lab.sensor("a")], journal=path, **QUICK).close()
    with Controller.resume(path, sensors=[Sensor.on_demand("a", wrong)], **QUICK) as controller:
        controller.extend(Y[200:])
        with pytest.raises(ValueError, match="asked for 40 rows, but returned") as caught:
            controller.result()
    assert len(caught.value.readings) == len(read_journal(path)["a"][-1])
    with Controller.resume(path, sensors=[lab.sensor("a")], **QUICK) as controller:
        assert (controller.result().rows, controller.result().spent) == (200, 240)
        controller.extend([], {"a": X["a"][200:]})
        assert (controller.result().rows, lab.calls) == (240, [("a", 200)])


def test_a_read_that_raises_has_cost_nothing_and_is_tried_again():
    answers = [X["a"], None]
    controller = Controller(Y, **QUICK)
    sensor = Sensor.on_demand("a", lambda ids: answers.pop()[ids])
    with pytest.raises(TypeError):
        controller.step(sensor)
    assert controller.step(sensor).spent == 240


def test_resume_restores_steps_prices_groups_and_the_offer(path):
    y, groups = Y.map({True: "ill", False: "well"}), np.arange(240) // 8
    sensors = [
        Sensor("b", lambda: X["b"], cost=7, keep_cost=3, shared={"draw": 2}),
        Sensor.from_probabilities("p", X["noise"].rank(pct=True), required=True),
        Lab().sensor("a", row_cost=0.5),
        Sensor("never", pytest.fail),
    ]
    parts = QUICK | {"rule": rules.Budget(sensors=3)}
    options = {"groups": groups, "pos_label": "ill", "measure": "average_qrecall", "seed": 3}
    with Controller(y, journal=path, **options, **parts) as controller:
        first = controller.run(sensors)
    before = path.read_bytes()
    with Controller.resume(path, **parts) as controller:
        again = controller.result()
    assert_same(again, first)
    assert (again.acquired, again.untried) == (("p", "b", "a"), ("never",))
    assert (again.keep_cost, again.model.classes) == (first.keep_cost, ("well", "ill"))
    assert "Untried   1 sensor\n" in repr(again)
    assert path.read_bytes() == before


def test_resume_has_the_sensors_of_several_runs_in_their_latest_order(path):
    def acquired_after(*names):
        stepped(Y, [Sensor(name, X[name]) for name in names], journal=path, **QUICK).close()
        with Controller.resume(path, **QUICK) as controller:
            return controller.acquired

    assert acquired_after("a") == ("a",)
    assert acquired_after("b") == acquired_after("a") == ("a", "b")
    assert acquired_after("b", "a") == ("b", "a")


def test_a_script_that_extends_may_simply_be_run_again(path):
    lab = Lab()
    for _ in range(2):
        sensors = [lab.sensor("a"), Sensor("b", X["b"][:200])]
        with stepped(Y[:200], sensors, journal=path, **QUICK) as controller:
            controller.extend(Y[200:], X[["b"]][200:])
            result = controller.result()
    with Controller.resume(path, **QUICK) as controller:
        assert_same(controller.result(), result)
    assert lab.calls == [("a", 200), ("a", 40)]
    assert {name: tables[-1][name].to_dict() for name, tables in read_journal(path).items()} == {
        name: X[name].to_dict() for name in "ab"
    }


@pytest.mark.parametrize("form", [pd.Series.copy, np.array], ids=["by id", "by position"])
def test_resume_refuses_readings_that_contradict_the_stored_ones(form, path):
    with stepped(form(Y[:200]), [Sensor("a", form(X["a"][:200]))], journal=path) as controller:
        controller.extend(form(Y[200:]), {"a": form(X["a"][200:])})
    before, expected = path.read_bytes(), stepped(form(Y), [Sensor("a", form(X["a"]))], **QUICK)
    for other in X["noise"], X["a"].mask(X.index == "r230", 0):
        with pytest.raises(ValueError, match="'a' has other readings than the journal's"):
            Controller.resume(path, sensors=[Sensor("a", form(other))])
    for same in X["a"][:200], X["a"], X["a"][:200].reindex(Y.index):
        with Controller.resume(path, sensors=[Sensor("a", form(same))], **QUICK) as controller:
            assert_same(controller.result(), expected.result())
    assert path.read_bytes() == before


def test_measuring_some_rows_again_keeps_the_others_that_were_paid_for_and_their_price(path):
    table = X[["a"]].assign(lot=["p", "q"] * 120)
    again = table[:8].assign(a=0.0, lot="r")
    stepped(Y, [Sensor("s", table.copy, cost=400)], journal=path, **QUICK).close()
    expected = stepped(Y, [Sensor("s", pd.concat([again, table[8:]]))], **QUICK).result()
    for _ in range(2):
        with stepped(Y, [Sensor("s", again)], journal=path, **QUICK) as controller:
            result = controller.result()
        assert (result.rows, result.spent) == (240, 400)
        assert result.score == pytest.approx(expected.score)
    with Controller(Y, journal=path, **QUICK) as controller:
        for unlike in again[["a"]], again.assign(lot=1.5):
            with pytest.raises(ValueError, match="lacks 232 rows that it was paid for"):
                controller.step(Sensor("s", unlike))
    _, latest = read_journal(path)["s"]
    assert latest["lot"].value_counts().to_dict() == {"p": 116, "q": 116, "r": 8}


def test_numbers_that_correct_text_stay_numbers_though_more_rows_were_bought(path):
    text = X["a"].round(1).astype(str) + " mg"
    stepped(Y[:200], [Sensor("a", text.copy)], journal=path, **QUICK).close()
    corrected = [Sensor("a", X["a"][:200])]
    with stepped(Y[:200], corrected, journal=path, **QUICK) as controller:
        assert_same(controller.result(), stepped(Y[:200], corrected, **QUICK).result())


def test_resume_says_if_an_old_script_has_left_later_rows_behind(path):
    lab = Lab()
    with stepped(Y[:200], [lab.sensor("a")], journal=path, **QUICK) as controller:
        controller.extend(Y[200:])
        controller.result()
    offer = [lab.sensor("a"), lab.sensor("b")]
    stepped(Y[:200], offer, journal=path, **QUICK).close()
    for y, rows in (None, 200), (Y, 240), (None, 240):
        with Controller.resume(path, y, sensors=offer, **QUICK) as controller:
            result = controller.result()
        assert (result.rows, "unused_readings" in codes(result)) == (rows, rows == 200)
    assert max(lab.cells.values()) == 1


def test_resume_opens_a_released_journal_and_goes_on(path):
    shutil.copy(make.HERE / "journal-1" / "run.journal", path)
    y, sensors = make.journal_inputs(pd.read_csv(make.HERE / "journal-1" / "table.csv"))
    with Controller.resume(path, **QUICK) as controller:
        expected = stepped(y, [Sensor(*pair) for pair in sensors.items()], **QUICK)
        pd.testing.assert_frame_equal(controller.result().history, expected.result().history)
        assert "unused_readings" in codes(controller.result())  # Those that were rejected.
        controller.step(Sensor("new", y * 1.0))
    with Controller.resume(path) as controller:
        assert controller.acquired == (*sensors, "new")


def test_resume_makes_no_file(path):
    with pytest.raises(FileNotFoundError):
        Controller.resume(path)
    assert not path.exists()
    path.touch()
    with pytest.raises(ValueError, match="is empty"):
        Controller.resume(path)
    assert not path.read_bytes()
