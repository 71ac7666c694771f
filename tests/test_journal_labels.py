"""A journal goes on when labelled rows are added, removed or reordered."""

import shutil
import sqlite3
import warnings
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from sensoradd import Controller, Sensor, SensorWarning, fusion
from sensoradd.storage import read_journal
from tests.fixtures.released import make
from tests.planted import codes

RNG = np.random.default_rng(0)
Y = pd.Series(RNG.random(200) < 0.5, [f"r{i}" for i in range(200)])
X = (Y + RNG.normal(size=200)).rename("x")


def ranking(y, path=None, **sensors):
    with Controller(y, journal=path, fusion=fusion.Mean()) as controller:
        for name, data in sensors.items():
            controller.step(Sensor(name, data))
    return controller.ranking.to_dict()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "journal"


@pytest.mark.parametrize("later", [Y, Y[::-1], Y[:150][::-1], Y[20:130], Y[50:]])
@pytest.mark.parametrize("bought", [X[:150], X[:150].to_numpy(), X[:170][::-1], X[10:160]])
def test_stored_readings_join_other_rows_by_id(later, bought, path):
    first = ranking(Y[:150], path, x=lambda: bought)
    by_id = X[:150] if isinstance(bought, np.ndarray) else bought
    assert ranking(later, path, x=pytest.fail) == ranking(later, x=by_id)
    before = path.read_bytes()
    assert ranking(Y[:150], path, x=pytest.fail) == first
    assert path.read_bytes() == before


def test_each_entry_is_read_against_its_own_labels(path):
    ranking(Y[:150], path, old=lambda: X[:150].to_numpy())
    ranking(Y[::-1], path, new=lambda: X[::-1].to_numpy())
    stored = read_journal(path)
    assert stored["old"][0]["old"].to_dict() == X[:150].to_dict()
    assert stored["new"][0]["new"].to_dict() == X.to_dict()
    assert ranking(Y, path, old=pytest.fail, new=pytest.fail) == ranking(Y, old=X[:150], new=X)


def test_new_rows_without_readings_are_reported_until_they_are_measured(path):
    ranking(Y[:190], path, x=lambda: X[:190], ahead=lambda: X)
    with pytest.warns(SensorWarning, match="unmatched_rows.*'x'.* 10 rows that were added"):
        ranking(Y, path, x=pytest.fail)
    with Controller(Y, journal=path) as controller:
        assert "unmatched_rows" in codes(controller.run([Sensor("x", pytest.fail)]))
    ranking(Y, path, x=pd.concat([read_journal(path)["x"][-1], X[190:].to_frame()]))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", r"\[unmatched_rows")
        assert ranking(Y, path, x=pytest.fail, ahead=pytest.fail) == ranking(Y, x=X, ahead=X)
        ranking(Y[30:], path, x=pytest.fail)


def test_labels_without_an_index_may_grow_at_the_end(path):
    y, shuffled = Y.to_numpy(), X[:150].sample(frac=1, random_state=0)
    ranking(y[:150], path, a=lambda: X[:150], b=lambda: shuffled)
    padded = X[:150].reindex(X.index).to_numpy()
    assert ranking(y, path, b=pytest.fail) == ranking(y, b=padded)
    for other in (y[:170], np.r_[True, y]):
        with pytest.raises(ValueError, match="other labels"):
            ranking(other, path)


def test_a_row_cannot_come_back_with_another_label(path):
    ranking(Y, path)
    ranking(Y[1:], path)
    with pytest.raises(ValueError, match="1 of its 200 labels differ"):
        ranking(Y ^ (Y.index == "r0"), path)


def test_rejected_readings_are_checked_again_in_their_own_order(path):
    controller = Controller(Y, journal=path)
    with controller, pytest.raises(ValueError, match="not a probability"):
        controller.step(Sensor.from_probabilities("x", X.to_numpy))
    assert ranking(Y[::-1], path, x=pytest.fail) == ranking(Y[::-1], x=X)


def test_readings_rejected_for_rows_that_have_labels_now_are_used(path):
    with pytest.raises(ValueError, match="200 rows"):
        ranking(Y.to_numpy()[:150], path, x=X.to_numpy)
    assert ranking(Y.to_numpy(), path, x=pytest.fail) == ranking(Y.to_numpy(), x=X.to_numpy())


def test_a_version_1_journal_changes_only_when_it_gains_something(path):
    shutil.copy(make.HERE / "journal-1" / "run.journal", path)
    y, sensors = make.journal_inputs(pd.read_csv(make.HERE / "journal-1" / "table.csv"))
    before, stored = path.read_bytes(), repr(read_journal(path))
    ranking(y, path, **dict.fromkeys(sensors, pytest.fail))
    ranking(y, path, **sensors)
    assert path.read_bytes() == before
    found = ranking(y[::-1], path, **{"other ids": pytest.fail})
    assert found == ranking(y[::-1], **{"other ids": sensors["other ids"]})
    assert repr(read_journal(path)) == stored
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (3,)
