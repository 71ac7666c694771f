"""Outputs harm no other file, and one that fails does not stop the rest."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from sensoradd import Controller, LiveController, Sensor, cli, fusion, load_model, report
from sensoradd.storage import read_journal
from tests.test_cli import RUN, fail, invoke, pumps, succeed

posix = pytest.mark.skipif(os.name != "posix", reason="needs pipes, links and POSIX locks")
FAST = (*RUN, "--fusion", "mean")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pumps(60, 0).to_csv("pumps.csv", index=False)


@pytest.fixture
def controller():
    with Controller([0, 0, 1, 1], journal="j", fusion=fusion.Mean()) as controller:
        controller.step(Sensor.from_probabilities("a", [0.1, 0.6, 0.5, 0.9]))
        yield controller


@posix
@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("name", ["j", "soft", "hard", "j-journal", "j-wal", "headless"])
def test_no_output_goes_over_a_journal(name, closed, controller):
    Path("soft").symlink_to("j")
    Path("hard").hardlink_to("j")
    Path("headless").write_bytes(bytes(4096) + Path("j").read_bytes()[4096:])
    result = controller.result()
    if closed:
        controller.close()
    for save in (result.model.save, lambda path: report.save(result, path)):
        with pytest.raises(ValueError, match=r"journal.*Save elsewhere"):
            save(name)
    for option in ("--report", "--save"):
        assert "Save elsewhere" in fail(*RUN, option, name)
    assert list(read_journal("j")) == list(read_journal("headless", salvage=True)) == ["a"]


@posix
def test_a_refusal_leaves_the_journal_locked(controller):
    for misuse in (controller.result().model.save, load_model):
        with pytest.raises(ValueError, match="is a journal"):
            misuse("j")
    rival = "import sqlite3; sqlite3.connect('j', timeout=0).execute('BEGIN IMMEDIATE')"
    done = subprocess.run([sys.executable, "-c", rival], capture_output=True, check=False)
    assert b"database is locked" in done.stderr


@posix
def test_links_pipes_and_standard_output_are_written_through(capfd):
    Path("link").symlink_to("real")
    os.mkfifo("pipe")
    succeed(*FAST, "--save", "m")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        for name in ("link", "pipe", "/dev/stdout"):
            succeed("predict", "m", "pumps.csv", "--top", 1, "--out", name)
        assert pipe.read() == Path("real").read_text() == capfd.readouterr().out
    assert Path("real").read_text().startswith("rank,")


@pytest.mark.parametrize("code", [errno.EACCES, errno.EBUSY], ids=["read-only folder", "mounted"])
def test_a_file_that_cannot_be_replaced_whole_is_left_alone(code, controller, monkeypatch):
    def forbidden(*_):
        raise OSError(code, os.strerror(code))

    result = controller.result()
    Path("old").write_text("the old model")
    monkeypatch.setattr(Path, "replace", forbidden)
    for save in (result.model.save, LiveController({"a": ["a"]}).save):
        with pytest.raises(OSError, match=r"Nothing was saved.*Save in a folder.*old"):
            save("old")
    assert Path("old").read_text() == "the old model"
    assert sorted(path.name for path in Path().iterdir()) == ["j", "old", "pumps.csv"]


def test_a_command_refuses_a_file_in_a_read_only_folder_before_the_work(monkeypatch):
    Path("m").write_text("the old model")
    monkeypatch.setattr(os, "access", lambda path, _: not Path(path).is_dir())  # Root may write.
    assert "--save: you may not write m or its folder" in fail(*FAST, "--save", "m")
    assert Path("m").read_text() == "the old model"


@pytest.mark.parametrize("failing", [["r.html"], ["m"], ["r.html", "m"]])
def test_a_full_disk_under_one_output_skips_no_other(failing, monkeypatch):
    def replace(draft, path, swap=Path.replace):
        if path.name in failing:
            raise OSError(errno.ENOSPC, "No space left on device")
        swap(draft, path)

    for name in ("r.html", "m"):
        Path(name).write_text("old")
    monkeypatch.setattr(Path, "replace", replace)
    monkeypatch.setattr(report, "save", lambda result, path, alarm: result.model.save(path))
    done = invoke(*FAST, "--report", "r.html", "--save", "m", "--json")
    assert (done.exit_code, done.stderr.count("Error: ")) == (1, len(failing))
    assert json.loads(done.stdout)["sensors"]
    for name in ("r.html", "m"):
        assert (Path(name).read_bytes() == b"old") == (name in failing)
        assert (f"Error: {name}: " in done.stderr) == (name in failing)


def test_any_fault_in_the_report_names_its_file_and_leaves_the_model(monkeypatch):
    monkeypatch.setattr(report, "save", lambda *_, alarm: 1 / 0)
    assert "r.html: ZeroDivisionError" in fail(*FAST, "--report", "r.html", "--save", "m")
    assert load_model("m").sensors


@posix
def test_files_are_written_though_nobody_reads_the_output():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "sensoradd", *FAST, "--save", "m", "--json"]
    with os.fdopen(writer) as pipe:
        subprocess.run(command, stdout=pipe, stderr=pipe, check=True)
    assert load_model("m").sensors


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_standard_output_is_reported_and_the_files_are_written():
    command = [sys.executable, "-m", "sensoradd", *FAST, "--save", "m", "--json"]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, check=False)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith(b"Error: Standard output: No space")
    assert load_model("m").sensors


def test_a_pattern_of_columns_is_not_expanded_on_windows(monkeypatch):
    class Windows:
        name = "nt"

        def __getattr__(self, name):
            return getattr(os, name)

    Path("noise_notes.txt").touch()
    monkeypatch.setattr("typer.core.os", Windows())
    monkeypatch.setattr(sys, "argv", ["sensoradd", *FAST, "--ignore", "noise*"])
    with pytest.raises(SystemExit, match="0"):
        cli.main()
