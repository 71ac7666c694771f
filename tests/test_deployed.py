"""A fused model on new rows, and its file."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

from sensoradd import Controller, Sensor, fusion, load_model, models
from tests.fixtures.formats.make import FUSIONS, MODEL, fit, simulate

ROWS, Y = simulate(100, seed=2)
PUMP = ["pump.heat", "pump.mode"]


class First:
    def fit(self, panel, y):
        return self

    def predict(self, panel):
        return panel.probabilities[:, 0]


@pytest.fixture(scope="module")
def model():
    return fit(fusion.Stack())


def by_sensor(rows):
    return {"pump": rows[PUMP]} | {name: rows[name] for name in ("room", "vendor", "dead")}


def pump_model(**parts):
    return Controller(Y, **parts).run([Sensor("pump", ROWS[PUMP], required=True)]).model


def test_every_built_in_fusion_predicts_the_same_in_a_new_process(tmp_path):
    built = {name: fit(fuser) for name, fuser in FUSIONS.items()}
    built["forgetting"] = pump_model(model=models.Ramp(half_life=50))
    built["empty"] = Controller(Y).result().model
    for name, model in built.items():
        model.save(tmp_path / f"{name}.model")
    ROWS.to_pickle(tmp_path / "rows")
    script = """if True:
        import pathlib, numpy, pandas, sensoradd
        for path in pathlib.Path().glob("*.model"):
            p = sensoradd.load_model(path).predict_proba(pandas.read_pickle("rows"))
            numpy.save(path.stem, p)
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert {name.lower() for name in fusion.__all__} <= set(built)
    for name, model in built.items():
        found = np.load(tmp_path / f"{name}.npy")
        np.testing.assert_array_equal(found, model.predict_proba(ROWS), err_msg=name)


def test_a_loaded_model_saves_the_same_bytes(model, tmp_path):
    model.save(tmp_path / "first")
    loaded = load_model(str(tmp_path / "first"))
    loaded.save(tmp_path / "second")
    assert loaded.columns == model.columns
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


@pytest.mark.parametrize(
    ("parts", "culprit"),
    [
        ({"model": GaussianNB()}, "The model of sensor 'pump'"),
        ({"fusion": First()}, "The fusion"),
        ({"fusion": fusion.Combiner(GaussianNB())}, "The fusion"),
    ],
)
def test_outside_parts_are_refused_with_advice_that_works(parts, culprit, tmp_path):
    model = pump_model(**parts)
    with pytest.raises(TypeError, match=f"{culprit}.*outside.*pickle"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.predict_proba(ROWS), model.predict_proba(ROWS))


def test_a_pickle_is_not_opened(model, tmp_path):
    (tmp_path / "model").write_bytes(pickle.dumps(model))
    with pytest.raises(ValueError, match="not a sensoradd model file"):
        load_model(tmp_path / "model")


@pytest.mark.parametrize(
    "change", [{"members": 3}, {"fuser": "x"}, {"fuser": None}, {"share": 2.0}, {"share": None}]
)
def test_parts_that_make_no_model_are_refused_on_loading(change, model, tmp_path):
    model.save(tmp_path / "model")
    MODEL.save(tmp_path / "model", MODEL.load(tmp_path / "model") | change)
    with pytest.raises(ValueError, match="do not make a model"):
        load_model(tmp_path / "model")


def test_keys_that_no_kept_sensor_reads_take_no_room(model):
    rows = ROWS.to_dict("records") * 10
    wide = [row | {f"spare {i}.{k}": 1 for k in range(5)} for i, row in enumerate(rows)]
    expected = model.predict_proba(rows)
    tracemalloc.start()
    try:
        found, peak = model.predict_proba(wide), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(found, expected)
    assert peak < 10e6  # A column for each of the 5,000 spare keys would take 40 MB.


def test_every_way_to_pass_rows_agrees(model):
    expected = model.predict_proba(ROWS)
    arrays = {name: data.to_numpy() for name, data in by_sensor(ROWS).items()}
    shuffled = by_sensor(ROWS) | {"room": ROWS["room"][::-1]}
    for rows in (ROWS.iloc[:, ::-1].assign(note="x"), ROWS.to_dict("records"), arrays, shuffled):
        np.testing.assert_allclose(model.predict_proba(rows), expected)


def test_one_row_may_give_a_sensors_cells_under_its_name(model):
    row = {"pump.heat": 2.0, "pump.mode": "fast", "room": 0.1}
    expected = model.predict_proba_one(row)
    assert expected != model.predict_proba_one({"room": 0.1})
    for pump in ([2.0, "fast"], {"pump.mode": "fast", "pump.heat": 2.0}, pd.Series(row)):
        assert model.predict_proba_one({"pump": pump, "room": 0.1}) == expected
    with pytest.raises(ValueError, match="needs 2 columns"):
        model.predict_proba_one({"pump": [2.0]})


def test_rows_without_ids_are_not_guessed_among_differing_orders(model):
    rows = by_sensor(ROWS) | {"room": ROWS["room"][::-1], "vendor": ROWS["vendor"].to_numpy()}
    with pytest.raises(ValueError, match="'vendor' has no row ids"):
        model.predict_proba(rows)


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_another_librarys_table_is_read_by_column_name(model, library):
    module = pytest.importorskip(library)
    convert = module.from_pandas if library == "polars" else module.table
    expected = model.predict_proba(ROWS)
    np.testing.assert_allclose(model.predict_proba(convert(ROWS.iloc[:, ::-1])), expected)
    rows = by_sensor(ROWS.set_axis(ROWS.index[::-1])) | {"pump": convert(ROWS[PUMP[::-1]])}
    np.testing.assert_allclose(model.predict_proba(rows), expected)


def test_a_table_without_row_ids_meets_its_labels_by_position():
    polars = pytest.importorskip("polars")
    result = Controller(Y).run([Sensor("pump", ROWS[PUMP], required=True)])
    labels = pd.Series(np.asarray(Y), ROWS.index[::-1])
    found = result.evaluate(polars.from_pandas(ROWS), labels)
    assert found["pem"] == result.evaluate(ROWS, Y)["pem"]


def test_series_are_aligned_as_pandas_aligns_them(model):
    room = ROWS["room"].sample(frac=0.7, random_state=0)
    found = model.predict_proba(by_sensor(ROWS) | {"room": room})
    np.testing.assert_allclose(found, model.predict_proba(ROWS.assign(room=room)))
    with pytest.raises(ValueError, match="repeat"):
        model.predict_proba(by_sensor(ROWS) | {"room": pd.concat([room, room])})


def test_a_model_that_kept_nothing_answers_for_every_row():
    model = Controller(Y).result().model
    top = model.top({"pump": {"heat": pd.Series([1, 2, 3], list("abc"))}}, 5)
    assert top.to_dict() == dict.fromkeys("abc", Y.mean())
