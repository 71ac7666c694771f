import os
from collections import OrderedDict
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from hashlib import sha256
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from sensoradd._archive import Format, Part, container


@dataclass(frozen=True)
class Point:
    x: float
    tags: tuple = ()


NOTES = Format("notes", 2, {"point": Part(Point, "x tags")})


def again(value):
    return NOTES.loads(NOTES.dumps(value), "It")


def sealed(text, blocks=b""):
    body = b"sensoradd notes 2\n" + text.encode() + b"\n" + blocks
    return body + sha256(body).digest()


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 1, 1.0, -0.0, 0.1 + 0.2, 2**130, float("nan"), float("-inf")],
        ["", "a\nb\0", "µ\udc80", b"\xff"],
        {1: {2}, "1": frozenset([3]), (1, "a"): (), None: {"part": [1]}},
        [np.float32(0.1), np.int8(3), np.True_, np.str_("a"), np.datetime64("2020-01-02")],
        [date(2020, 1, 2), time(3, 4), timedelta(-1, 2, 3), datetime(2020, 1, 2, tzinfo=UTC)],
        datetime(2021, 10, 31, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Oslo")),
        [pd.Timestamp("2020-01-02 03:04:05.000000006", tz="Asia/Tokyo"), pd.Timedelta(5)],
        [pd.Period("2020Q3"), pd.Interval(0, 1.5), pd.NA, pd.NaT, Decimal("1.10"), UUID(int=7)],
        Point(1.5, (Point(2.0),)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_values_come_back_exactly(value):
    assert repr(again(value)) == repr(value)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6.0).reshape(2, 3).T,
        np.arange(10)[::3],
        np.empty((0, 4)),
        np.array(2.5),
        np.array([1, 2], ">u2"),
        np.array(["a", "bc"]),
        np.array([[1, "a"], [None, 2.5]], object),
    ],
    ids=lambda array: str(array.dtype),
)
def test_arrays_keep_type_shape_and_layout(array):
    found = again(array)
    np.testing.assert_array_equal(found, array, strict=True)
    assert found.flags.writeable
    assert np.isfortran(found) == np.isfortran(array)


def test_tables_come_back():
    index = pd.MultiIndex.from_arrays([["a", "b"], [1, 2]], names=["site", None])
    columns = {"x": [1.5, np.inf], 2: pd.Categorical([3, None]), "s": ["u", "v"]}
    frame = pd.DataFrame(columns, index)
    pd.testing.assert_frame_equal(again(frame), frame)
    pd.testing.assert_series_equal(again(frame["x"]), frame["x"])


@pytest.mark.parametrize("value", [print, OrderedDict(), np.ma.array([1]), np.zeros(1, "i4,i4")])
def test_an_unlisted_type_is_refused_and_the_old_file_stays(value, tmp_path):
    NOTES.save(tmp_path / "f", 1)
    with pytest.raises(TypeError, match="cannot be saved"):
        NOTES.save(tmp_path / "f", [value])
    assert NOTES.load(tmp_path / "f") == 1


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    NOTES.save(tmp_path / "f", 1)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="Nothing was saved: No space"):
        NOTES.save(tmp_path / "f", 2)
    assert list(tmp_path.iterdir()) == [tmp_path / "f"]
    assert NOTES.load(tmp_path / "f") == 1


def test_saving_follows_a_link_and_keeps_permissions(tmp_path):
    NOTES.save(tmp_path / "f", 1)
    (tmp_path / "f").chmod(0o600)
    (tmp_path / "link").symlink_to(tmp_path / "f")
    NOTES.save(tmp_path / "link", 2)
    assert NOTES.load(tmp_path / "f") == 2
    assert (tmp_path / "f").stat().st_mode & 0o777 == 0o600


def test_every_changed_byte_and_every_cut_is_noticed():
    content = NOTES.dumps({"w": np.arange(3.0)})
    for i in range(len(content)):
        for broken in (content[:i], content[:i] + bytes([content[i] ^ 1]) + content[i + 1 :]):
            with pytest.raises(ValueError, match="damaged"):
                NOTES.loads(broken, "It")


def test_kind_and_version():
    assert NOTES.loads(Format("notes", 1).dumps(5), "It") == 5
    with pytest.raises(ValueError, match=r"newer format, version 3.*Upgrade"):
        NOTES.loads(Format("notes", 3).dumps(5), "It")
    with pytest.raises(ValueError, match="a model file, not a notes file"):
        NOTES.loads(Format("model", 1).dumps(5), "It")


@pytest.mark.parametrize(
    "text",
    [
        '{"part":["builtins.print",{}]}',
        '{"part":["point",{"z":1}]}',
        '{"array":["|O",[1],"C"]}',
        '{"array":["<f8",[1000000000000],"C"]}',
        '{"array":["<f8",[-1],"C"]}',
        '[{"array":["<f8",[1],"C"]},{"array":["<f8",[1],"C"]}]',
        pytest.param("[" * 100_000, id="deep"),
    ],
)
def test_a_sound_checksum_does_not_vouch_for_the_content(text):
    with pytest.raises(ValueError, match="cannot read"):
        NOTES.loads(sealed(text, bytes(8)), "It")


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_JSON_BYTES"])
def test_limits_hold_for_writing_and_reading(limit, tmp_path, monkeypatch):
    NOTES.save(tmp_path / "f", "a" * 200)
    monkeypatch.setattr(container, limit, 100)
    with pytest.raises(ValueError, match="the limit is 100"):
        NOTES.load(tmp_path / "f")
    with pytest.raises(ValueError, match="the limit is 100"):
        NOTES.save(tmp_path / "g", "a" * 200)


def test_bad_paths(tmp_path):
    with pytest.raises(TypeError, match="must be a file's path"):
        NOTES.load(3)
    with pytest.raises(ValueError, match="folder"):
        NOTES.save(tmp_path, 1)
    with pytest.raises(FileNotFoundError, match="absent"):
        NOTES.save(tmp_path / "absent" / "f", 1)
    with pytest.raises(FileNotFoundError):
        NOTES.load(tmp_path / "absent")
