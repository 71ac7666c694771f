"""Whatever a sensor's function returns is stored, or handed back."""

import itertools
import re
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from sensoradd import Controller, Sensor, fusion, rules
from sensoradd.storage import read_journal
from tests.planted import codes

Y = [0, 0, 1, 1]
ROWS = [[1.0, 5.0], [2.0, 0.0], [3.0, 7.0], [4.0, 8.0]]
TRACED = re.compile(r"sensoradd.(storage|_archive.log|_data.frames.py:.*_rows)")


def refilled():
    row = []
    for cells in ROWS:
        row[:] = cells
        yield row


@pytest.fixture
def sources():
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as db:
        db.execute("CREATE TABLE t (u, v)")
        db.executemany("INSERT INTO t VALUES (?, ?)", ROWS)
        yield {
            "array": lambda: np.array(ROWS),
            "generator": refilled,
            "chunks": lambda: (pd.DataFrame(ROWS)[i : i + 2] for i in (0, 2)),
            "cursor": lambda: db.execute("SELECT * FROM t"),
            "sparse": lambda: sparse.csr_array(np.array(ROWS)),
            "short": lambda: iter(ROWS[:3]),
        }


def step(path, function):
    with Controller(Y, journal=path, fusion=fusion.Mean()) as controller:
        return controller.step(Sensor("a", function))


@pytest.mark.parametrize("kind", ["generator", "chunks", "cursor", "sparse"])
def test_anything_that_holds_rows_is_read_and_stored(kind, sources, tmp_path):
    path = tmp_path / "journal"
    assert step(path, sources[kind]) == step(path, pytest.fail) == step(None, ROWS)
    assert read_journal(path)["a"][0].to_numpy().tolist() == ROWS


def test_a_generator_that_fails_the_checks_is_stored_as_its_rows(sources, tmp_path):
    with pytest.raises(ValueError, match=r"(?s)3 rows.*is in the journal"):
        step(tmp_path / "journal", sources["short"])
    assert read_journal(tmp_path / "journal") == {"a": [ROWS[:3]]}


def test_a_cursor_that_breaks_off_hands_back_the_batches_that_came():
    class Cursor:
        def __init__(self):
            self.batches = [ROWS[1:3], ROWS[:1]]

        def fetchmany(self, size):
            return self.batches.pop()

    with pytest.raises(IndexError) as caught:
        step(None, Cursor)
    assert caught.value.readings == ROWS[:3]


@pytest.mark.parametrize("journal", [True, False])
def test_what_cannot_be_stored_is_handed_back(journal, tmp_path):
    class Handle:
        def __str__(self):
            raise RuntimeError("no text")

    loop = []
    loop.append({"self": loop})
    for i, thing in enumerate([object(), Handle(), loop]):
        with pytest.raises((TypeError, ValueError)) as caught:
            step(tmp_path / str(i) if journal else None, lambda thing=thing: thing)
        assert caught.value.readings is thing
        assert "is in the journal" not in " ".join(caught.value.__notes__)


@pytest.mark.parametrize("fault", [ConnectionError, KeyboardInterrupt])
def test_a_generator_that_breaks_off_keeps_its_rows_but_is_not_taken_as_whole(fault, tmp_path):
    def measure():
        yield from ROWS
        raise fault

    path = tmp_path / "journal"
    with pytest.raises(fault) as caught:
        step(path, measure)
    assert caught.value.readings == read_journal(path)["a"][0] == ROWS
    assert step(path, lambda: ROWS[::-1]) == step(None, ROWS[::-1])


def step_interrupted(path, source, tried):
    """Step, with Ctrl-C at the first line after the function that is not among those `tried`."""
    returned = []

    def function():
        returned.append(source())
        return returned[0]

    def trace(frame, event, _):
        line = frame.f_code.co_filename, frame.f_lineno
        if returned and event == "line" and line not in tried:
            tried.add(line)
            raise KeyboardInterrupt
        return (
            trace if event != "call" or TRACED.search(f"{line[0]}:{frame.f_code.co_name}") else None
        )

    tracer = sys.gettrace()
    with Controller(Y, journal=path, fusion=fusion.Mean()) as controller:
        sys.settrace(trace)
        try:
            controller.step(Sensor("a", function))
        finally:
            sys.settrace(tracer)


@pytest.fixture
def unflushed(monkeypatch):
    """Let SQLite skip its waits for the disk, which matter only if the power fails."""

    def connect(*args, real=sqlite3.connect, **options):
        db = real(*args, **options)
        db.execute("PRAGMA synchronous = OFF")
        db.set_authorizer(lambda _, name, *__: sqlite3.SQLITE_IGNORE * (name == "synchronous"))
        return db

    monkeypatch.setattr(sqlite3, "connect", connect)


def test_an_interrupt_at_any_line_after_the_function_loses_nothing(sources, unflushed, tmp_path):
    tried = set()
    for kind, rows in {"generator": ROWS, "cursor": ROWS, "short": ROWS[:3]}.items():
        before = None
        while before != len(tried):
            before, path = len(tried), tmp_path / f"{kind}{len(tried)}"
            # In a thread, since a tracer that raises in a handler's exit leaves its exception set.
            with ThreadPoolExecutor() as pool:
                error = pool.submit(step_interrupted, path, sources[kind], tried).exception()
            assert isinstance(error, KeyboardInterrupt) == (before != len(tried))
            (stored,) = read_journal(path)["a"]
            assert np.asarray(stored).tolist() == rows
    assert len(tried) > 50


def test_readings_come_back_when_their_model_fails():
    class Broken:
        def fit(self, X, y):
            raise RuntimeError("out of order")

        predict_proba = fit

    with pytest.raises(RuntimeError) as caught:
        Controller(Y).step(Sensor("s", lambda: ROWS, model=Broken()))
    assert caught.value.readings.to_numpy().tolist() == ROWS


@pytest.mark.parametrize("fault", [KeyboardInterrupt, MemoryError])
def test_without_a_journal_a_failed_fit_is_not_paid_for_again(fault):
    class Broken:
        def fit(self, X, y):
            raise fault

        predict_proba = fit

    controller = Controller(Y, fusion=fusion.Mean())
    with pytest.raises(fault):
        controller.step(Sensor("a", refilled, model=Broken()))
    assert "unused_readings" in codes(controller.result())
    assert controller.step(Sensor("a", pytest.fail)) == step(None, ROWS)
    assert "unused_readings" not in codes(controller.result())


def test_without_a_journal_bad_readings_are_remembered_as_they_came():
    controller, buffer = Controller(Y, fusion=fusion.Mean()), np.array([1, 2, np.inf, 4])
    for function in (lambda: buffer, pytest.fail):
        with pytest.raises(ValueError, match="row 2: inf is infinite"):
            controller.step(Sensor("a", function))
        buffer[:] = 0  # The instrument refills it for another sensor.
    assert controller.step(Sensor("a", ROWS)) == step(None, ROWS)


def test_an_endless_generator_is_refused_soon_and_paid_for_once(tmp_path):
    taken = itertools.count()
    for function, message in [
        (lambda: ({"x": i} for i in taken), "for 1,000 labels.*may never end"),
        (pytest.fail, "has been paid for"),
    ]:
        controller = Controller([0, 1] * 500, journal=tmp_path / "journal")
        with controller, pytest.raises(ValueError, match=message):
            controller.step(Sensor("a", function))
    assert len(read_journal(tmp_path / "journal")["a"][0]) == next(taken) < 20_000


def test_an_endless_generator_of_wide_rows_is_refused_before_the_labels_are_known():
    taken, row = itertools.count(), (0.5,) * 100
    with pytest.raises(ValueError, match=r"Sensor 'a'.*may never end"):
        Sensor("a", (row for _ in taken))
    assert next(taken) < 200_000


def test_chunks_with_ids_may_far_outnumber_the_labels():
    table = pd.DataFrame({"x": np.arange(30_000.0)})
    sensor = Sensor("a", lambda: (table[i : i + 5000] for i in range(0, 30_000, 5000)))
    assert Controller(pd.Series(Y, [0, 1, 29_998, 29_999])).step(sensor).coverage == 1


class Shop:
    """Sells sensors at 400 each, and notes which were paid for."""

    def __init__(self):
        self.paid = []

    def sensor(self, name, rows=ROWS, **options):
        return Sensor(name, lambda: self.paid.append(name) or rows, cost=400, **options)


@pytest.mark.parametrize("rule", [rules.Budget(cost=1000), rules.Budget(sensors=2)], ids=repr)
def test_a_budget_counts_what_was_paid_for_steps_that_failed(rule):
    shop, controller = Shop(), Controller(Y, fusion=fusion.Mean(), rule=rule)
    failing = SimpleNamespace(fit=lambda X, y: int("x"), predict_proba=pytest.fail)
    for sensor in shop.sensor("short", [1, 2]), shop.sensor("unfit", model=failing):
        with pytest.raises(ValueError, match=sensor.name):
            controller.step(sensor)
    assert controller.step(shop.sensor("third")).reason == "budget"
    controller.run([shop.sensor("unfit"), Sensor("short", ROWS, cost=400)])
    assert (shop.paid, controller.acquired) == (["short", "unfit"], ("unfit", "short"))


@pytest.mark.parametrize("bad", [[1, 2], [1j] * 4], ids=["stored", "unstorable"])
def test_a_budget_counts_the_refused_readings_of_an_earlier_run(bad, tmp_path, caplog):
    shop, path = Shop(), tmp_path / "journal"
    options = {"fusion": fusion.Mean(), "rule": rules.Budget(cost=1000), "journal": path}
    with Controller(Y, **options) as controller, pytest.raises((TypeError, ValueError)):
        controller.step(shop.sensor("bad", bad))
    with Controller(Y, **options) as controller:
        assert controller.run(map(shop.sensor, "ab")).reason == "budget"
    assert shop.paid == ["bad", "a"]
    path.write_bytes(bytes(16) + path.read_bytes()[16:])
    assert list(read_journal(path, salvage=True)) == ["bad", "a"]
    assert "Skipped" not in caplog.text  # A cost is no damaged entry.


def test_running_again_goes_on_after_a_failure_but_not_after_a_stop():
    def enough(trace):
        return "enough" if len(trace) == 2 else None

    shop, controller = Shop(), Controller(Y, fusion=fusion.Mean(), rule=enough)
    with pytest.raises(ZeroDivisionError):
        controller.run([shop.sensor("a"), Sensor("b", lambda: 1 / 0)])
    for _ in range(2):
        assert controller.run([*map(shop.sensor, "abc")]).acquired == ("a", "b")
    assert shop.paid == ["a", "b"]
