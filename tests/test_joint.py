import numpy as np
import pandas as pd
import pytest
from river import tree
from scipy.special import expit
from scipy.stats import multivariate_normal
from sklearn.ensemble import HistGradientBoostingClassifier

from sensoradd import Controller, Sensor, load_model, measures
from sensoradd.fusion import Joint, Stack
from sensoradd.models import GaussianNB
from sensoradd.rules import Never
from sensoradd.selection import KeepAll
from sensoradd.validation import CrossFit, Holdout, Prequential
from tests.planted import planted_target

VALIDATIONS = [CrossFit(), Prequential(100, delay=3), Holdout(0.4)]


def humming(rows, seed=0):
    """A probe drowned in hum, a reference that hears only the hum, and two distractions."""
    rng = np.random.default_rng(seed)
    y, hum = rng.random(rows) < 0.3, 3 * rng.normal(size=rows)
    noise = rng.normal(size=(4, rows))
    columns = {
        "probe": 1.5 * y + hum + 0.5 * noise[0],
        "unused": noise[1],
        "reference": hum + 0.5 * noise[2],
        "spare": noise[3],
    }
    return pd.DataFrame(columns), y


def run(frame, y, **options):
    return Controller(y, rule=Never(), **options).run(Sensor(c, frame[c]) for c in frame)


class Spy:
    """Keeps the pool, and chooses nothing of note."""

    def select(self, pool):
        self.pool = pool
        return [0]


def pool_of(frame, y, **options):
    run(frame, y, selection=(spy := Spy()), **options)
    return spy.pool


def test_normal_classes_are_ranked_as_by_their_densities_even_without_a_sensor():
    rng = np.random.default_rng(0)
    y, mixing = rng.random(6000) < 0.4, np.eye(3) + rng.normal(0, 0.5, (2, 3, 3))
    X = (
        np.einsum("rij,rj->ri", mixing[y.astype(int)], rng.normal(size=(6000, 3)))
        + 0.3 * y[:, None]
    )
    frame = pd.DataFrame(X, columns=list("abc"))
    model = run(frame[:2000], y[:2000], selection=KeepAll()).model
    for size in (3, 2):
        negative, positive = (
            multivariate_normal([0.3 * k] * size, (m @ m.T)[:size, :size]).logpdf(X[2000:, :size])
            for k, m in enumerate(mixing)
        )
        p = model.predict_proba(frame.iloc[2000:, :size].reindex(columns=frame.columns))[:, 1]
        assert measures.pem(y[2000:], p) > measures.pem(y[2000:], positive - negative) - 0.03


@pytest.mark.parametrize("validation", VALIDATIONS, ids=repr)
@pytest.mark.parametrize("limit", [64, 2], ids=["under the cap", "over the cap"])
def test_a_subset_scores_as_a_run_on_that_subset_does(validation, limit):
    frame, y = humming(300)
    options = {"validation": validation, "fusion": Joint(max_columns=limit)}
    whole, fresh = (pool_of(part, y, **options) for part in (frame, frame[["probe", "reference"]]))
    assert whole.rough.score([0, 2]) == pytest.approx(fresh.rough.score([0, 1]))
    # A run's last step averages its trees with earlier ones, so this run has a sensor to spare.
    other = pool_of(frame[["probe", "reference", "spare"]], y, **options)
    assert whole.score([0, 2]) == pytest.approx(other.score([0, 1]))


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_the_sensors_that_add_most_are_those_that_make_the_label(task):
    pool = pool_of(*planted_target(task))
    for a, noise, b in (pool.usefulness([0, 1, 2]), pool.rough.usefulness([0, 1, 2])):
        assert min(a, b) > 10 * abs(noise)


@pytest.mark.parametrize("validation", VALIDATIONS, ids=repr)
def test_a_reference_channel_that_is_useless_alone_is_kept(validation):
    frame, y = humming(1500)
    result = run(frame, y, validation=validation)
    assert result.sensors == ("probe", "reference")
    assert abs(result.history.set_index("sensor").loc["reference", "mark"]) < 0.15
    assert result.evaluate(*humming(3000, seed=1))["pem"] > 0.8  # The best possible is 0.86.
    assert run(frame, y, validation=validation, fusion=Stack()).score < 0.4


def test_joint_is_the_default_unless_a_model_is_named():
    frame, y = humming(200)

    def step(**options):
        return Controller(y, **options).step(Sensor("both", frame[["probe", "reference"]]))

    assert step() == step(fusion=Joint()) != step(fusion=Stack())
    assert step(model=GaussianNB()) == step(model=GaussianNB(), fusion=Stack())


@pytest.mark.parametrize("categories", [False, True])
def test_sensors_that_matter_only_together_are_found(categories):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1000, 4)), columns=list("abcd"))
    y = (frame["b"] > 0) != (frame["d"] > 0)
    if categories:
        frame = frame.map(lambda value: "high" if value > 0 else "low")
    result = run(frame, y)
    assert result.sensors == ("b", "d")
    assert result.score > 0.9


def checkerboard(rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.random((rows, 4)), columns=["idle", "across", "spare", "down"])
    return frame, (np.floor(4 * frame["across"]) + np.floor(4 * frame["down"])) % 2 == 1


def test_a_checkerboard_that_only_trees_can_see_is_found_and_stored(tmp_path):
    result = run(*checkerboard(1500, 0))
    assert result.sensors == ("across", "down")
    frame, y = checkerboard(2000, 1)
    assert result.evaluate(frame, y)["pem"] > 0.9
    result.model.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(frame), result.model.predict_proba(frame))


def test_weak_sensors_on_few_rows_are_added_up_nearly_as_well_as_by_the_best_weights():
    rng, shortfalls = np.random.default_rng(0), []
    for _ in range(2):
        y = rng.random(3300) < 0.3
        frame = pd.DataFrame(rng.normal(size=(3300, 12)) + 0.35 * y[:, None]).add_prefix("s")
        result = run(frame[:300], y[:300], selection=KeepAll())
        best = measures.pem(y[300:], frame[300:].sum(axis=1))
        shortfalls.append(best - result.evaluate(frame[300:], y[300:])["pem"])
    assert np.mean(shortfalls) < 0.07


def test_a_gain_that_only_trees_see_shows_at_its_own_step():
    frame, y = checkerboard(1000, 0)
    result = run(frame[["across", "down", "spare", "idle"]], y, selection=KeepAll())
    assert result.history["gain"][2] > 0.8
    assert result.score == pytest.approx(result.evaluate(*checkerboard(4000, 1))["pem"], abs=0.08)


@pytest.mark.parametrize(("columns", "slope"), [(10, 1), (20, 1), (60, 0)])
def test_a_step_gets_no_credit_for_what_only_earlier_trees_could_see(columns, slope):
    rng = np.random.default_rng(0)
    pair, wide = rng.uniform(-1, 1, (5000, 2)), rng.normal(size=(5000, columns))
    y = 2 * np.sin(5 * pair).prod(axis=1) + slope * wide[:, 0] + 0.2 * rng.normal(size=5000) > 0
    sensors = [Sensor("pair", pair[:1000]), Sensor("wide", wide[:1000])]
    result = Controller(y[:1000], selection=KeepAll()).run(sensors)
    fresh = result.evaluate({"pair": pair[1000:], "wide": wide[1000:]}, y[1000:])["pem"]
    assert result.history["pem"].iloc[-1] == result.score < fresh + 0.12
    assert (result.verdict == "keep") == bool(slope)


def hidden_by_noise(task, rows):
    """Return sensors and labels, with a signal in `cube` that trees lose among useless columns."""
    rng = np.random.default_rng(0)
    cube, late = rng.uniform(-1, 1, (rows, 3)), rng.normal(size=rows)
    y = np.sign(cube.prod(axis=1)) + late + 0.3 * rng.normal(size=rows)
    useless = {f"useless{i}": rng.normal(size=(rows, 4)) for i in range(3)}
    labels = {"binary": y > 0, "multiclass": np.digitize(y, [-0.7, 0.7]), "regression": y}
    return {"cube": cube, **useless, "late": late}, labels[task]


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_useless_sensors_that_lower_the_score_neither_end_the_run_nor_hide_a_good_one(task):
    readings, y = hidden_by_noise(task, 1000)
    result = Controller(y, task=task).run([Sensor(*pair) for pair in readings.items()])
    assert result.history["score"][4] < 0.7 * result.history["score"][1]
    assert result.sensors == ("cube", "late")


def test_the_nested_estimate_also_finds_the_sensors_that_useless_ones_hide():
    readings, y = hidden_by_noise("binary", 4000)
    controller = Controller(y[:1000], groups=np.arange(1000) // 10)
    result = controller.run([Sensor(name, own[:1000]) for name, own in readings.items()])
    fresh = result.evaluate({name: readings[name][1000:] for name in result.sensors}, y[1000:])
    assert result.estimate.value == pytest.approx(fresh["pem"], abs=0.08)
    assert fresh["pem"] > 0.75


def test_keeping_all_scores_what_the_last_step_did():
    result = run(*checkerboard(400, 0), selection=KeepAll())
    assert result.score == result.history["score"].iloc[-1]
    assert result.score == measures.pem(checkerboard(400, 0)[1], result.ranking.sort_index())


def test_the_cheaper_of_two_references_is_kept():
    frame, y = humming(1500)
    frame["twin"] = frame["reference"] + 0.01 * frame["spare"]
    for dear, cheap in [("reference", "twin"), ("twin", "reference")]:
        sensors = (Sensor(c, frame[c], keep_cost=50 if c == dear else 1) for c in frame)
        assert Controller(y, rule=Never()).run(sensors).sensors == ("probe", cheap)


@pytest.mark.parametrize("validation", VALIDATIONS, ids=repr)
def test_awkward_columns_and_ready_made_sensors_do_no_harm(validation):
    frame, y = humming(1200)
    rng = np.random.default_rng(1)
    frame["probe"] = frame["probe"].mask(rng.random(1200) < 0.05)
    frame = frame.assign(
        copy=frame["reference"],
        stuck=1.0,
        dead=np.nan,
        site=rng.choice(["north", "south", None], 1200),
        vendor=expit(y + rng.normal(size=1200)),
    )
    sensors = [Sensor(c, frame[c]) for c in frame if c != "vendor"]
    sensors.insert(1, Sensor.from_probabilities("vendor", frame["vendor"]))
    result = Controller(y, rule=Never(), validation=validation).run(sensors)
    assert {"probe", "vendor"} <= set(result.sensors)
    assert not {"stuck", "dead"} & set(result.sensors)
    assert measures.pem(y, result.model.predict_proba(frame)[:, 1]) > 0.8


def test_on_ready_made_sensors_alone_it_is_stack():
    frame, y = humming(300)
    sensors = [Sensor.from_probabilities(c, expit(frame[c])) for c in frame]
    joint, stack = (Controller(y, fusion=f).run(sensors) for f in (Joint(), Stack()))
    pd.testing.assert_frame_equal(joint.history, stack.history)


def test_past_the_limit_the_most_useful_columns_are_used():
    frame, y = humming(1500)
    wide = pd.DataFrame(np.random.default_rng(1).normal(size=(1500, 30))).add_prefix("junk")
    wide.insert(22, "reference", frame["reference"])
    controller = Controller(y, fusion=Joint(max_columns=4))
    controller.step(Sensor("probe", frame["probe"]))
    assert controller.step(Sensor("wide", wide)).pem > 0.8
    # With room for one column, probe and reference can no longer meet.
    sensors = [Sensor("probe", frame["probe"]), Sensor("wide", wide)]
    assert Controller(y, fusion=Joint(max_columns=1)).run(sensors).score < 0.4


def test_choosing_among_many_columns_of_noise_invents_no_signal():
    rng, scores = np.random.default_rng(0), []
    for _ in range(6):
        controller = Controller(rng.random(200) < 0.4, fusion=Joint(max_columns=3))
        scores.append(controller.step(Sensor("wide", rng.normal(size=(200, 30)))).pem)
    assert np.mean(scores) < 0.08


@pytest.mark.parametrize("validation", [CrossFit(2), Holdout(0.4)], ids=repr)
def test_a_long_stream_is_learned_from_a_sample_and_scored_whole(validation):
    frame, y = humming(55_000)
    controller = Controller(y, validation=validation)
    step = controller.step(Sensor("both", frame[["probe", "reference"]]))
    assert step.pem == pytest.approx(0.86, abs=0.015)  # The best possible.
    assert len(controller.ranking) == len(validation.plan(y, None).scored)


@pytest.mark.parametrize(
    ("estimator", "rows"),
    [(HistGradientBoostingClassifier(max_iter=15), 600), (tree.HoeffdingTreeClassifier(), 200)],
    ids=["scikit-learn", "river"],
)
def test_an_outside_classifier_is_the_joint_member(estimator, rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    y = (frame["a"] > -0.3) & (frame["c"] > -0.3)
    result = run(frame, y, fusion=Joint(estimator), validation=CrossFit(3))
    assert result.sensors == ("a", "c")
    assert result.evaluate(frame, y)["pem"] > 0.9
    assert np.isfinite(result.model.predict_proba(frame.assign(a=np.nan))).all()
    assert not hasattr(estimator, "classes_")


def test_probabilities_are_calibrated_even_when_a_sensor_drops_out():
    model = run(*humming(4000), selection=KeepAll()).model
    frame, y = humming(20_000, seed=1)
    for dropped in ({}, {"reference": np.nan}, {"probe": np.nan}):
        rows = pd.DataFrame({"p": model.predict_proba(frame.assign(**dropped))[:, 1], "y": y})
        means = rows.groupby(pd.qcut(rows["p"], 5, duplicates="drop"), observed=True).mean()
        assert (means["p"] - means["y"]).abs().max() < 0.06


def test_rows_score_alike_whatever_drops_out_beside_them():
    frame, y = humming(800)
    model = run(frame, y, selection=KeepAll()).model
    gappy = frame.head(40).mask(np.random.default_rng(0).random((40, 4)) < 0.3)
    singly = [model.predict_proba_one(row)[True] for row in gappy.to_dict("records")]
    np.testing.assert_allclose(model.predict_proba(gappy)[:, 1], singly, atol=1e-8)


@pytest.mark.parametrize(
    "options", [{"max_columns": 0}, {"estimator": "trees"}, {"estimator": GaussianNB}]
)
def test_bad_settings_are_refused(options):
    with pytest.raises((TypeError, ValueError), match="Joint"):
        Joint(**options)


@pytest.mark.parametrize("warmup", [0, 50])
def test_on_a_stream_a_column_that_starts_late_is_used_and_changes_no_earlier_score(warmup):
    frame, y = humming(900)
    frame = frame[["probe", "reference"]].copy()
    frame.loc[1:199, "reference"] = np.nan  # With a first reading, the blanks count as failures.
    options = {"validation": Prequential(warmup), "selection": KeepAll()}
    late, never = (
        run(frame, y, **options),
        run(frame.assign(reference=frame["reference"][:1]), y, **options),
    )
    assert late.evaluate(*humming(3000, seed=1))["pem"] > 0.6 > never.score
    early = [result.ranking.sort_index().loc[:199] for result in (late, never)]
    np.testing.assert_allclose(*early, atol=1e-8)


def test_one_large_group_does_not_take_over_the_blend():
    rng = np.random.default_rng(0)
    groups = np.concatenate([np.zeros(1200, int), 1 + np.arange(800) // 10])
    y, large = rng.random(2000) < 0.5, groups == 0
    scores = {"local": 1.5 * (y - 0.5) * large, "general": 1.5 * (y - 0.5) * ~large}
    p = {name: 1 / (1 + np.exp(-s - rng.normal(size=2000))) for name, s in scores.items()}
    controller = Controller(y, groups=groups, selection=KeepAll())
    result = controller.run(Sensor.from_probabilities(name, own) for name, own in p.items())
    only_local, only_general = result.model.predict_proba(
        {"local": [0.8, 0.5], "general": [0.5, 0.8]}
    )
    assert only_general[1] > only_local[1]


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_a_stream_is_not_held_to_the_range_of_its_warm_up(task):
    frame, y = humming(1500)
    frame = frame[["probe", "reference"]].copy()
    frame[:60] /= 100
    result = run(frame, 1.0 * y, task=task, validation=Prequential(50), selection=KeepAll())
    new, truth = humming(3000, seed=1)
    assert result.evaluate(new, 1.0 * truth)["pem"] > 0.8  # The best possible is 0.86.
