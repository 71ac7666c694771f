"""Journals and model files under real processes that are killed, compete, or run out of disk."""

import os
import signal
import time
from contextlib import contextmanager
from functools import partial

import numpy as np
import pandas as pd
import pytest

from examples import three_weeks
from sensoradd import Controller, Sensor, fusion, load_model, rules
from sensoradd.storage import read_journal

resource = pytest.importorskip("resource", reason="needs fork and file size limits")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

Y = np.random.default_rng(0).random(2000) < 0.3
NAMES = [f"s{i}" for i in range(6)]


def measure(name, bill=None):
    if bill is not None:
        with bill.open("a") as file:
            file.write(f"{name}\n")
    return Y[:, None] / 2 + np.random.default_rng(int(name[1:])).normal(size=(len(Y), 3))


def control(path):
    return Controller(Y, journal=path, fusion=fusion.Mean(), rule=rules.Never())


def run(path, bill=None):
    with control(path) as controller:
        return controller.run(Sensor(name, partial(measure, name, bill)) for name in NAMES)


@contextmanager
def child(work):
    """Run `work(ready)` in a process. Enter when it calls `ready`; kill it on leaving."""
    reader, writer = os.pipe()
    pid = os.fork()
    if not pid:
        try:
            work(lambda: os.write(writer, b"!"))
        finally:
            os._exit(0)
    os.close(writer)

    def wait():
        if not os.read(reader, 1):
            raise ChildProcessError("It ended before it was ready.")

    try:
        wait()
        yield wait
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        os.close(reader)


@contextmanager
def disk_full_at(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture(scope="module")
def clean():
    return run(None)


def test_a_kill_in_mid_write_loses_nothing_earlier(tmp_path):
    path = tmp_path / "journal"

    def work(ready):
        controller = control(path)
        controller.step(Sensor("s0", measure("s0")))
        # The first write past the limit kills the process, with the file half written.
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with disk_full_at(path.stat().st_size + 20_000):
            controller.step(Sensor("s1", measure("s1")))
        ready()

    with pytest.raises(ChildProcessError), child(work):
        pass
    assert path.with_name("journal-journal").exists()
    assert list(read_journal(path)) == ["s0"]
    run(path, tmp_path / "bill")
    assert (tmp_path / "bill").read_text().split() == NAMES[1:]


def test_a_writer_in_another_process_holds_the_journal_until_it_dies(tmp_path):
    path, bill = tmp_path / "journal", tmp_path / "bill"

    def work(ready):
        controller = control(path)
        controller.step(Sensor("s0", partial(measure, "s0", bill)))
        ready()
        signal.pause()

    with child(work):
        with pytest.raises(ValueError, match="in use"):
            control(path)
        assert list(read_journal(path)) == ["s0"]
    run(path, bill)
    assert bill.read_text().split() == NAMES


@pytest.mark.parametrize("room", [0, 40_000])
def test_too_little_disk_is_noticed_before_paying(room, clean, tmp_path):
    path, calls = tmp_path / "journal", []
    sensors = [Sensor(name, lambda n=name: calls.append(n) or measure(n)) for name in NAMES]
    with control(path) as controller:
        controller.step(sensors[0])
        full = disk_full_at(room and path.stat().st_size + room)
        with full, pytest.raises(OSError, match=r"Nothing was bought.*disk is not full"):
            controller.step(sensors[1])
        assert calls == list(read_journal(path)) == list(controller.acquired) == ["s0"]
        result = controller.run(sensors[1:])
    pd.testing.assert_frame_equal(result.history, clean.history, check_exact=True)
    assert calls == list(read_journal(path)) == NAMES


@pytest.mark.parametrize("closed", [False, True])
def test_readings_too_wide_for_the_disk_wait_and_are_not_bought_again(closed, tmp_path, caplog):
    path, wide = tmp_path / "journal", np.tile(measure("s0"), 15)
    controller = control(path)
    with disk_full_at(path.stat().st_size + 600_000):
        for function in (lambda: wide, pytest.fail):
            with pytest.raises(OSError, match="wait in memory"):
                controller.step(Sensor("s0", function))
        if closed:
            controller.close()
            assert "'s0' is not stored yet" in caplog.text
            with control(path) as rerun, pytest.raises(ValueError, match="has been paid for"):
                rerun.step(Sensor("s0", pytest.fail))
    if not closed:
        controller.step(Sensor("s0", pytest.fail))
    controller.close()
    np.testing.assert_array_equal(read_journal(path)["s0"], [wide])


@pytest.mark.parametrize("returned", [True, False])
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP], ids=lambda s: s.name)
def test_a_request_to_end_waits_only_for_readings_that_have_come(ending, returned, tmp_path):
    class Readings:
        def __array__(self, *_, **__):
            signal.raise_signal(ending)
            return measure("s0")

    if not (pid := os.fork()):
        try:
            signal.signal(ending, signal.SIG_DFL)
            function = Readings if returned else Readings().__array__
            control(tmp_path / "journal").step(Sensor("s0", function))
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -ending
    stored = read_journal(tmp_path / "journal").get("s0", [])
    np.testing.assert_array_equal(stored, [measure("s0")] * returned)


def test_a_step_leaves_the_programs_signal_handlers_as_they_were(tmp_path):
    received, hangup = [], signal.getsignal(signal.SIGHUP)
    before = signal.signal(signal.SIGTERM, lambda number, _: received.append(number))
    try:
        with control(tmp_path / "journal") as controller:
            controller.step(Sensor("s0", lambda: signal.raise_signal(signal.SIGTERM) or Y))
        signal.raise_signal(signal.SIGTERM)
    finally:
        signal.signal(signal.SIGTERM, before)
    assert (received, signal.getsignal(signal.SIGHUP)) == ([signal.SIGTERM] * 2, hangup)


def test_a_mix_of_mishaps_pays_for_nothing_twice():
    from tests.fuzz_payments import fuzz

    counts = fuzz(6)
    assert (counts["sensors"], counts["PAID TWICE"], counts["WRONG RESULT"]) == (12, 0, 0)


def test_a_lock_lost_to_a_backup_costs_no_readings(clean, tmp_path):
    path, bill = tmp_path / "journal", tmp_path / "bill"
    reader, writer = os.pipe()

    def work(ready):
        ready()
        os.read(reader, 1)
        with control(path) as second:
            second.step(Sensor("s0", partial(measure, "s0", bill)))
        ready()

    with child(work) as wait, control(path) as first:
        path.read_bytes()  # Closing any handle on a file ends the process's POSIX locks on it.
        os.write(writer, b"!")
        wait()
        result = first.run(Sensor(name, partial(measure, name, bill)) for name in NAMES)
    os.close(reader)
    os.close(writer)
    pd.testing.assert_frame_equal(result.history, clean.history, check_exact=True)
    assert bill.read_text().split() == list(read_journal(path)) == NAMES


def test_a_model_file_is_whole_whenever_its_writer_dies(clean, tmp_path):
    path, rows = tmp_path / "model", {name: measure(name)[:5] for name in NAMES}
    clean.model.save(path)

    def work(ready):
        ready()
        while True:
            clean.model.save(path)

    for delay in np.random.default_rng(0).uniform(0, 0.02, 6):
        with child(work):
            time.sleep(delay)
        found = load_model(path).predict_proba(rows)
        np.testing.assert_array_equal(found, clean.model.predict_proba(rows))


def test_the_three_week_example_survives_a_kill_and_pays_for_each_cell_once(tmp_path, monkeypatch):
    def killed_after_a_step(ready):
        monkeypatch.setitem(vars(three_weeks), "print", lambda *_, **__: (ready(), signal.pause()))
        three_weeks.work(tmp_path, 2)

    for work in (1, killed_after_a_step, 2, 3):
        with child(
            work
            if callable(work)
            else lambda ready, w=work: three_weeks.work(tmp_path, w) and ready()
        ):
            pass
    bill = pd.read_csv(tmp_path / "bill.csv", header=None)
    assert len(bill) == len(bill.drop_duplicates()) == three_weeks.LEVELS.size
    with Controller.resume(tmp_path / "study.journal") as controller:
        result = controller.result()
    assert (result.sensors, result.spent) == (("crp", "ferritin", "il6"), 4 * len(bill))
