import gc
import json
import os
import threading
import time
import weakref
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from sensoradd import (
    Controller,
    Simulation,
    fusion,
    models,
    rules,
    selection,
    simulate,
    validation,
    worlds,
)
from sensoradd.cli import app

SMALL = {"screening": worlds.screening(200, sensors=12, test_rows=200, costs=range(1, 13))}
RIVALS = {"short": rules.Plateau(window=2) | rules.Decline(1, 0.5), "budget": rules.Budget(12)}


def replayed():
    draw = worlds.screening(200, sensors=3, raw=True, test_rows=10).draw()
    frame = draw.X.assign(**{"s0.score": draw.X["s0.score"].mask(draw.X.index % 7 == 0)})
    return worlds.from_table(frame, draw.y, groups=frame.index // 20)


@pytest.mark.parametrize(
    ("make_world", "parts"),
    [
        (SMALL.get, {}),
        (SMALL.get, {"fusion": fusion.Mean()}),
        (SMALL.get, {"fusion": fusion.Mean(), "selection": selection.Prefix()}),
        (SMALL.get, {"fusion": fusion.Mean(), "validation": validation.Prequential()}),
        (lambda _: worlds.copies(100, sensors=4, raw=True), {"model": models.GaussianNB()}),
        (lambda _: replayed(), {}),
    ],
)
def test_a_replicate_and_a_controller_agree_step_for_step(make_world, parts):
    world = make_world("screening")
    draw = world.draw(seed=3)
    for rule in RIVALS.values():
        traces = []
        spy = rules.Never() | (lambda trace, seen=traces: seen.append(trace)) | rule
        (run,) = simulate({"w": world}, {"r": spy}, replicates=1, seed=3, **parts).runs.itertuples()
        simulated = traces[-run.acquired :]
        traces.clear()
        options = {"groups": draw.groups, "candidates": len(draw.columns), "rule": spy}
        result = Controller(draw.y, **options, **parts).run(draw.sensors)

        assert (run.acquired, run.kept) == (len(result.acquired), len(result.sensors))
        assert (run.reason, run.cost) == (result.reason, result.spent)
        assert run.pem == pytest.approx(result.evaluate(draw.X_test, draw.y_test)["pem"])
        for ours, theirs in zip(simulated, traces[: run.acquired], strict=True):
            for field in ("scores", "costs", "marks", "deviations"):
                np.testing.assert_allclose(getattr(ours, field), getattr(theirs, field), atol=1e-12)
            for field in ("chance", "ceiling", "candidates", "rarer"):
                assert getattr(ours, field) == getattr(theirs, field)


def test_regret_is_against_the_best_plain_mean_on_the_test_rows():
    world = worlds.late_gem(100, sensors=8, test_rows=500)
    draw = world.draw()
    means = (draw.X_test.iloc[:, :k].mean(axis=1) for k in range(1, 9))
    best = max(2 * roc_auc_score(draw.y_test, mean) - 1 for mean in means)
    first = 2 * roc_auc_score(draw.y_test, draw.X_test["s0"]) - 1
    rivals = {"none": rules.Budget(0), "one": rules.Budget(sensors=1), "all": rules.Never()}
    runs = simulate({"gem": world}, rivals, replicates=1).runs
    np.testing.assert_allclose(runs["regret"][:2], [best, best - first])
    assert runs["early"].tolist() == [True, True, False]
    assert runs["reason"].tolist() == ["budget", "budget", "exhausted"]


def test_a_stop_before_twenty_is_early_under_slow_gain():
    rivals = {str(count): rules.Budget(sensors=count) for count in (19, 20)}
    world = {"slow": worlds.slow_gain(50, test_rows=50)}
    runs = simulate(world, rivals, replicates=1, fusion=fusion.Mean()).runs
    assert runs["early"].tolist() == [True, False]


def test_rules_share_one_trace_that_ends_with_the_last_of_them():
    lengths = []

    class Counted:
        def fit(self, panel, y):
            lengths.append(len(panel.members))
            return fusion.Mean().start(validation.CrossFit(2).plan(y, None)).fit()

    def fits(*counts):
        lengths.clear()
        rivals = {str(i): rules.Budget(sensors=count) for i, count in enumerate(counts)}
        simulate(SMALL, rivals, replicates=1, fusion=Counted(), selection=selection.KeepAll())
        return list(lengths)

    assert fits(3, 3, 3) == fits(3)
    assert max(lengths) == 3


@pytest.mark.parametrize("fuser", [fusion.Mean(), fusion.Stack()])
def test_a_replicate_is_freed_before_the_next(fuser):
    deviations = []

    def watch(trace):
        if len(trace) == 1:
            assert all(earlier() is None for earlier in deviations)
            deviations.append(weakref.ref(trace.deviations[0]))

    gc.disable()
    try:
        simulate(SMALL, {"r": watch | rules.Budget(sensors=2)}, replicates=3, fusion=fuser)
    finally:
        gc.enable()
    assert len(deviations) == 3


def test_summary_of_runs_worked_by_hand():
    runs = pd.DataFrame(
        {
            "world": "w",
            "rule": ["a", "b", "c"] * 2,
            "replicate": [0, 0, 0, 1, 1, 1],
            "regret": [0.1, 0.0, 0.2, 0.3, 0.2, 0.3],
            "acquired": [2, 6, 4, 4, 8, 4],
            "reason": ["plateau"] * 3 + ["decline", "plateau", "plateau"],
            "early": [True] + [False] * 5,
        }
    ).assign(kept=1, pem=0.5, cost=lambda runs: runs["acquired"])
    table = Simulation(runs).summary().loc["w"]
    np.testing.assert_allclose(table["regret"], [0.2, 0.1, 0.25])
    np.testing.assert_allclose(table["regret_se"], [0.1, 0.1, 0.05])
    np.testing.assert_allclose(table["regret_p90"], [0.28, 0.18, 0.29])
    np.testing.assert_allclose(table["regret_diff"], [0, -0.1, 0.05])
    np.testing.assert_allclose(table["regret_diff_se"], [0, 0, 0.05], atol=1e-12)
    assert table["cost_diff"].tolist() == [0, 4, 1]
    assert table["efficient"].tolist() == [True, True, False]
    assert table["early"].tolist() == table["reason_decline"].tolist() == [0.5, 0, 0]

    both = Simulation(pd.concat([runs, runs.assign(world="v", regret=runs["regret"] + 0.2)]))
    pooled = both.summary(pooled=True, against="b")
    np.testing.assert_allclose(pooled["regret"], [0.3, 0.2, 0.35])
    np.testing.assert_allclose(pooled["regret_se"], table["regret_se"])
    assert pooled["cost_diff"].tolist() == [-4, 0, -3]
    with pytest.raises(ValueError, match="against"):
        both.summary(against="d")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"worlds": {}}, "empty"),
        ({"worlds": [worlds.noise()]}, "map names"),
        ({"worlds": {"w": worlds.noise}}, "World 'w'"),
        ({"rules": {"r": rules.Plateau}}, r"Plateau\(\) instead"),
        ({"rules": {"r": rules.default}}, r"default\(\) instead"),
        ({"rules": {"r": 3}}, "Rule 'r'"),
        ({"replicates": 0}, "replicates"),
        ({"replicates": 10**9}, "replicates"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"seed": -1}, "seed"),
        ({"progress": "yes"}, "progress"),
        ({"fusion": "mean"}, "fusion"),
        ({"validation": 5}, "validation"),
        ({"model": "tree"}, "model"),
    ],
)
def test_bad_arguments_fail_before_any_work(change, message):
    class Untouched(worlds.World):
        def draw(self, seed=0, replicate=0):
            pytest.fail("Work started.")

    with pytest.raises((TypeError, ValueError), match=message):
        simulate(**{"worlds": {"w": Untouched()}, "rules": RIVALS} | change)


def test_progress_is_shown_only_when_asked_for(capsys):
    simulate(SMALL, RIVALS, replicates=1, fusion=fusion.Mean())
    assert capsys.readouterr() == ("", "")
    simulate(SMALL, RIVALS, replicates=1, fusion=fusion.Mean(), progress=True)
    out, err = capsys.readouterr()
    assert (out, "100%" in err) == ("", True)


@pytest.mark.parametrize("backend", ["loky", "multiprocessing"])
def test_workers_do_not_change_the_numbers(backend):
    expected = simulate(SMALL, RIVALS, replicates=3, fusion=fusion.Mean()).runs
    with joblib.parallel_config(backend=backend):
        runs = simulate(SMALL, RIVALS, replicates=3, n_jobs=2, fusion=fusion.Mean()).runs
    pd.testing.assert_frame_equal(runs, expected, check_exact=True)


def test_a_dask_cluster_gives_the_same_numbers_though_a_worker_is_killed(tmp_path):
    distributed = pytest.importorskip("distributed")

    @dataclass
    class Stall:
        """Holds the first worker to reach it in mid-replicate, and leaves its process id."""

        path: Path
        home: int

        def __call__(self, trace):
            if os.getpid() != self.home and not self.path.is_symlink():
                try:
                    self.path.symlink_to(str(os.getpid()))
                except FileExistsError:
                    return
                time.sleep(120)

    stall = Stall(tmp_path / "stalled", os.getpid())
    rivals, killed = {"short": RIVALS["short"] | stall}, []
    expected = simulate(SMALL, rivals, replicates=4, fusion=fusion.Mean()).runs

    def kill_the_stalled_worker(nannies):
        while not killed:
            for nanny in nannies:
                if stall.path.is_symlink() and str(nanny.pid) == str(stall.path.readlink()):
                    killed.append(nanny.pid)
                    os.kill(nanny.pid, 9)
            time.sleep(0.05)

    place = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    place["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # Its health page's port.
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **place) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        nannies = list(cluster.workers.values())
        threading.Thread(target=kill_the_stalled_worker, args=[nannies], daemon=True).start()
        runs = simulate(SMALL, rivals, replicates=4, n_jobs=-1, fusion=fusion.Mean()).runs
    assert len(killed) == 1
    pd.testing.assert_frame_equal(runs, expected, check_exact=True)


def command(line, *more):
    return CliRunner().invoke(app, ["simulate", "--replicates", "2", *line.split(), *more])


def test_the_command_prints_the_summary_of_the_function():
    line = "--world slow-gain --rows 60 --sensors 5 --rule 3 --rule never --seed 4"
    summary = json.loads(command(line, "--json").stdout)["summary"]
    rivals = {"three": rules.Budget(sensors=3), "never": rules.Never()}
    table = simulate({"w": worlds.slow_gain(60, sensors=5)}, rivals, replicates=2, seed=4).summary()
    np.testing.assert_allclose([row["regret"] for row in summary], table["regret"], atol=1e-9)
    assert f"{table['regret'].iloc[0]:.3f}" in command(line).stdout


def test_the_command_replays_a_table(tmp_path):
    draw = worlds.copies(200, sensors=2, raw=True, test_rows=10).draw()
    draw.X.assign(label=draw.y).to_csv(tmp_path / "t.csv", index=False)
    output = command("--label label --rule never --json --table", str(tmp_path / "t.csv")).stdout
    (row,) = json.loads(output)["summary"]
    assert (row["world"], row["acquired"]) == ("t.csv", 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--world copys", "Did you mean 'copies'"),
        ("--rule 0", "--rule"),
        ("--table t.csv", "needs --label"),
        ("--label y", "need --table"),
        ("--table t.csv --label y --share 0.5", "--share"),
    ],
)
def test_the_command_explains_bad_options(line, message):
    outcome = command(line)
    assert outcome.exit_code == 1
    assert message in outcome.output


@pytest.mark.parametrize("restarts", [True, False])
def test_a_replicate_that_kills_every_dask_worker_ends_in_an_error(tmp_path, restarts):
    distributed = pytest.importorskip("distributed")
    home, errors = os.getpid(), []

    def crash(trace):
        if os.getpid() != home:
            os._exit(1)

    def run():
        try:
            with joblib.parallel_config("dask", wait_for_workers_timeout=20 if restarts else 0.3):
                simulate(SMALL, {"crash": crash}, replicates=1, fusion=fusion.Mean())
        except RuntimeError as error:
            errors.append(str(error))

    place = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    place["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **place) as cluster,
        distributed.Client(cluster),
    ):
        cluster.scheduler.allowed_failures = 0 if restarts else 100
        if not restarts:
            cluster.workers[0].instantiate = cluster.workers[0].close
        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        thread.join(60)
    assert len(errors) == 1
    assert "workers died while running world" in errors[0]
