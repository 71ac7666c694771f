"""Journals and model files under real processes that are killed, compete, or run out of disk."""

import os
import signal
import time
from contextlib import contextmanager
from functools import partial

import numpy as np
import pandas as pd
import pytest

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


def test_runs_killed_at_random_moments_resume_to_the_same_history(clean, tmp_path):
    rng, start = np.random.default_rng(0), time.perf_counter()
    run(tmp_path / "paced")
    span = time.perf_counter() - start
    for trial in range(int(os.environ.get("SENSORADD_KILL_TRIALS", 5))):
        path, bill = tmp_path / f"{trial}.journal", tmp_path / f"{trial}.bill"
        for _ in range(3):
            with child(lambda ready, path=path, bill=bill: (ready(), run(path, bill))):
                time.sleep(rng.uniform(0, span))
        resumed = run(path, bill)
        pd.testing.assert_frame_equal(resumed.history, clean.history, check_exact=True)
        calls = bill.read_text().split()
        assert calls == sorted(calls)  # Only a call that was cut short is ever repeated.
        assert len(calls) <= len(NAMES) + 3
        assert [len(versions) for versions in read_journal(path).values()] == [1] * len(NAMES)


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


@pytest.mark.parametrize("room", [0, 20_000], ids=["before paying", "after paying"])
def test_a_full_disk_loses_nothing_and_nothing_is_bought_twice(room, clean, tmp_path):
    path, calls = tmp_path / "journal", []
    sensors = [Sensor(name, lambda n=name: calls.append(n) or measure(n)) for name in NAMES]
    with control(path) as controller:
        controller.step(sensors[0])
        with disk_full_at(room and path.stat().st_size + room):
            for _ in range(2):
                with pytest.raises(OSError, match="disk is not full"):
                    controller.step(sensors[1])
        assert calls == NAMES[: 2 if room else 1]
        assert list(read_journal(path)) == list(controller.acquired) == ["s0"]
        result = controller.run(sensors[1:])
    pd.testing.assert_frame_equal(result.history, clean.history, check_exact=True)
    assert calls == list(read_journal(path)) == NAMES


def test_closing_again_stores_readings_that_a_full_disk_held_up(tmp_path, caplog):
    path = tmp_path / "journal"
    controller = control(path)
    full = disk_full_at(path.stat().st_size + 20_000)
    with full, pytest.raises(OSError, match="wait in memory"), controller:
        controller.step(Sensor("s0", partial(measure, "s0")))
    assert "'s0' is not stored yet" in caplog.text
    control(path).close()
    controller.close()
    np.testing.assert_array_equal(read_journal(path)["s0"][0], measure("s0"))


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
