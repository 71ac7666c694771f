import html
import json
import os
import re
import shutil
import subprocess
import sys
from base64 import b64decode
from dataclasses import replace
from io import BytesIO
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

from sensoradd import (
    Controller,
    LiveController,
    Sensor,
    Simulation,
    measures,
    report,
    rules,
)
from sensoradd.fusion import Mean, Stack
from sensoradd.selection import KeepAll
from tests.planted import planted, run_all

MARKUP, MATHS = "<img src=x>", "_$x^$ {{7*7}}"
ODD_NAMES = [MARKUP, MATHS, "温度センサー", "مستشعر", "a\x00b\nc", "W" * 400]
Y = np.random.default_rng(0).random(300) < 0.3
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="module")
def result():
    """Two useful sensors, a dear twin of the first, and three that are stuck."""
    first, second = np.random.default_rng(1).normal(size=(2, len(Y))) + 1.5 * Y
    readings = [first, second, 10 * first, *np.ones((3, len(Y)))]
    prices = [100, 150, 450, 100, 100, 100]
    sensors = zip(ODD_NAMES, readings, prices, strict=True)
    controller = Controller(Y, fusion=Stack(), candidates=20, rule=rules.Budget(sensors=6))
    return controller.run(Sensor(n, data, cost=5, keep_cost=price) for n, data, price in sensors)


@pytest.fixture(scope="module")
def page(result, tmp_path_factory):
    """The page, written under settings that must neither affect it nor be changed by it."""
    path = tmp_path_factory.mktemp("report") / "page.html"
    with mpl.rc_context({"text.usetex": True, "svg.fonttype": "path"}):
        before = dict(mpl.rcParams), plt.get_fignums()
        report.save(result, path)
        assert (dict(mpl.rcParams), plt.get_fignums()) == before
    return path.read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def live():
    shifts, rng = {"base": 0.3, MATHS: 2, MARKUP: 0}, np.random.default_rng(0)
    controller = LiveController({name: [name] for name in shifts}, required=["base"], warmup=100)
    while not controller.stopped:
        y = bool(rng.random() < 0.4)
        controller.learn_one({name: rng.normal(shifts[name] * y) for name in controller.wanted}, y)
    return controller.result()


@pytest.fixture
def ax():
    return Figure().subplots()


def by_hand(*names):
    """The run whose scores are .5, 1 and -1."""
    p = {"A": [0.1, 0.6, 0.5, 0.9], "B": [0.6, 0.1, 0.9, 0.5], "C": [1.0, 1.0, 0.0, 0.0]}
    controller = Controller([0, 0, 1, 1], fusion=Mean())
    return controller.run(Sensor.from_probabilities(name, p[name]) for name in names)


def lines(ax):
    return {line.get_label(): line.get_xydata().tolist() for line in ax.lines}


def svg_texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).findall(".//{*}text")]


def drawn_texts(ax):
    image = BytesIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(image, format="svg")
    return svg_texts(image.getvalue())


def words(page):
    body = re.sub("<[^>]*>", " ", page.partition("<body>")[2])
    return " ".join(html.unescape(body).split())


def saved(result, folder, alarm=None):
    report.save(result, str(folder / "page.html"), alarm=alarm)
    return words((folder / "page.html").read_text(encoding="utf-8"))


def test_steps_show_scores_marks_keeps_and_the_stop(ax):
    assert report.plot_steps(by_hand(*"ABC"), ax) is ax
    drawn = lines(ax)
    assert drawn["All so far, with 95% band"] == [[1, 0.5], [2, 1], [3, -1]]
    assert drawn["Each sensor alone"] == [[1, 0.5], [2, 0.5], [3, -1]]
    assert drawn["Kept"] == [[1, 0.5], [2, 1]]
    assert drawn["Stop: exhausted"][0][0] == 3


def test_the_band_is_the_scores_own_error(result, ax):
    first = result.history.iloc[0]  # The first gain is over chance, which has no error.
    outline = report.plot_steps(result, ax).collections[0].get_paths()[0].vertices
    band = np.unique(outline[outline[:, 0] == 1, 1])
    np.testing.assert_allclose(band, first["score"] + np.array([-1.96, 1.96]) * first["stderr"])


def test_many_steps_are_numbered_not_named(ax):
    controller = Controller([0, 1] * 5, fusion=Mean(), rule=rules.Never(), selection=KeepAll())
    p = np.random.default_rng(0).random((60, 10))
    result = controller.run(Sensor.from_probabilities(f"s{i}", row) for i, row in enumerate(p))
    assert len(report.plot_steps(result, ax).get_xticks()) < 12


def test_qrecall_is_that_of_the_kept_set(result, ax):
    drawn, scores = lines(report.plot_qrecall(result, ax)), result.ranking.sort_index()
    for quota, found in drawn["Kept sensors"][1::29]:
        assert found == pytest.approx(measures.qrecall(Y, scores, int(quota)))
    assert drawn["Perfect"] == [[0, 0], [Y.sum(), 1], [len(Y), 1]]
    assert drawn["Random"] == [[0, 0], [len(Y), 1]]


def test_the_frontier_sets_the_kept_beside_the_whole(ax):
    drawn = lines(report.plot_frontier(by_hand(*"ABC"), ax))
    assert drawn["Best found for the cost"] == [[1, 0.5], [2, 1]]
    assert (drawn["Kept: 2"], drawn["All tried: 3"]) == ([[2, 1]], [[3, -1]])


def test_regret_joins_the_rules_that_none_beats(ax):
    outcomes = {MATHS: (2, 0.3), "waste": (9, 0.2), "long": (8, 0.1)}
    runs = pd.DataFrame(
        {"world": world, "rule": rule, "replicate": i, "cost": cost, "regret": regret + shift}
        for world, shift in {"easy": 0, "hard": 0.2}.items()
        for rule, (cost, regret) in outcomes.items()
        for i in range(2)
    )
    simulation = Simulation(runs.assign(pem=0.5, acquired=2, kept=1, early=False, reason="budget"))
    assert report.plot_regret(simulation, ax) is ax
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[2, 0.4], [8, 0.2]])
    assert set(outcomes) <= set(drawn_texts(ax))
    hard = report.plot_regret(simulation, Figure().subplots(), world="hard")
    np.testing.assert_allclose(hard.lines[0].get_xydata(), [[2, 0.5], [8, 0.3]])
    with pytest.raises(ValueError, match="Did you mean 'hard'"):
        report.plot_regret(simulation, ax, world="hart")


def test_the_timeline_has_a_bar_for_each_trial(live, ax):
    assert report.plot_timeline(live, ax) is ax
    bars = {
        bars.get_label(): [(bar.get_x(), bar.get_x() + bar.get_width()) for bar in bars]
        for bars in ax.containers
    }
    first, second = live.history[["start", "end"]].itertuples(index=False)
    assert bars == {"Kept": [first], "Dropped": [second]}
    assert {"base", "required", MATHS, MARKUP} <= set(drawn_texts(ax))


def test_the_timeline_ends_a_sensor_where_it_was_retired(ax):
    controller, rng = LiveController({"a": ["a"]}, warmup=100), np.random.default_rng(0)
    for row in range(1000):
        controller.learn_one({"a": rng.normal(2 * (row % 2))}, row % 2)
    controller.retire("a")
    (in_use,) = report.plot_timeline(controller.result(), ax).collections[0].get_segments()
    assert in_use[:, 0].tolist() == [controller.history["end"].item(), 1000]


@pytest.mark.parametrize("others", [{}, {"on trial": ["c"]}])
def test_the_timeline_keeps_a_lane_for_a_required_sensor_that_was_retired(ax, others):
    controller = LiveController({"a": ["a"], "b": ["b"]} | others, required=["a", "b"])
    controller.retire("b")
    report.plot_timeline(controller.result(), ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a", "b"]
    assert [note.get_text() for note in ax.texts] == ["required", "required, now retired"]
    assert len(ax.collections[0].get_segments()) == 1


def test_without_axes_a_plot_opens_its_own_figure():
    mine = plt.figure().subplots()
    try:
        assert report.plot_qrecall(by_hand("A")).figure is not mine.figure
        assert not mine.lines
    finally:
        plt.close("all")


def test_a_run_without_sensors_is_plotted():
    for plot in (report.plot_steps, report.plot_qrecall, report.plot_frontier):
        assert plot(by_hand(), Figure().subplots()).get_xlabel()
    unstarted = LiveController({"a": ["a"]}).result()
    assert not report.plot_timeline(unstarted, Figure().subplots()).patches


def test_the_wrong_argument_is_named(result, live, ax, tmp_path):
    with pytest.raises(TypeError, match=r"controller\.result\(\)"):
        report.save(Controller(Y), tmp_path / "page.html")
    with pytest.raises(TypeError, match="one matplotlib Axes, got Figure"):
        report.plot_steps(result, Figure())
    with pytest.raises(TypeError, match=r"simulate\(\)"):
        report.plot_regret(result, ax)
    with pytest.raises(ValueError, match="use plot_timeline"):
        report.plot_steps(live, ax)
    with pytest.raises(ValueError, match="use plot_steps"):
        report.plot_timeline(result, ax)


@pytest.mark.parametrize("module", ["jinja2", "matplotlib.style"])
def test_a_missing_library_names_the_extra(module, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r"sensoradd\[plot\]"):
        report.save(by_hand("A"), tmp_path / "page.html")
    assert not list(tmp_path.iterdir())


def test_long_names_keep_both_ends(ax):
    y, names = [0, 1] * 10, ["pump", "upstream_pressure_probe_17", "温" * 50]
    report.plot_steps(run_all(pd.DataFrame(dict.fromkeys(names, y)), pd.Series(y)), ax)
    shown = [label.get_text() for label in ax.get_xticklabels()]
    assert shown == ["pump", "upstream_p…_probe_17", "温温温温温…温温温温"]


def test_the_decision_and_saving_come_before_warnings_plots_and_history(page):
    text = words(page)
    assert text.startswith("Keep 2 of the 20 sensors on offer")
    parts = [
        "Read the warnings",
        "75% against keeping all 6 sensors tried: a cost of 250 in place of 1,000.",
        "The other 14 on offer have no known price.",
        "Errors in 1,000",
        "How sure is the choice?",
        "Trying 6 sensors cost 30.",
        "Of the 20 on offer, 14 stayed out of the search: what they would add is unknown",
        "never changes",
        "The score as sensors were added",
        "Why this set?",
        "温度センサー , ",  # The twin stands in for the first.
        "History",
    ]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)


def test_names_stay_text_and_nothing_is_fetched(page):
    assert MARKUP not in page
    assert all(name in words(page) for name in ODD_NAMES[:4])
    addresses = re.findall(r'(?:src|href)="([^#"][^"]*)', page)
    assert [address[:26] for address in addresses] == ["data:image/svg+xml;base64,"] * 3
    assert set(ODD_NAMES[:4]) <= set(svg_texts(b64decode(addresses[0][26:])))


def test_a_result_without_signal_claims_no_saving(tmp_path):
    text = saved(by_hand("A"), tmp_path)
    assert text.startswith("Do not buy on this result")
    assert "Unknown: there are too few rows" in text
    assert "Saving" not in text
    assert "Why this set" not in text


def test_an_estimate_that_reaches_chance_is_no_ground_to_buy(tmp_path):
    frame, y = planted(a=0)
    group = np.arange(300) % 4
    frame["a"] += np.where(group < 3, 2, 0) * y  # It works in three groups of four.
    unsure = run_all(frame, y, groups=group)
    assert unsure.estimate.low < 0 < 0.35 < unsure.score
    assert saved(unsure, tmp_path).startswith("Do not buy on this result")


def test_an_unfinished_search_says_so(result, tmp_path):
    text = saved(replace(result, reason=None), tmp_path)
    assert text.startswith("So far")
    assert "Search The search has not stopped" in text


def test_a_page_without_any_sensor(tmp_path):
    assert saved(by_hand(), tmp_path).startswith("No decision: no sensor was tried")
    assert saved(LiveController({"a": ["a"]}).result(), tmp_path).startswith("No decision yet")


def test_a_live_page_lists_trials(live, tmp_path):
    text = saved(live, tmp_path)
    assert text.startswith("Keep 2 of the 3 sensors tried")
    assert "1 sensor fewer to run" in text
    assert f"1 {MATHS} keep 0 " in text
    assert f"2 {MARKUP} drop " in text


PROBE = """<script>onload = () => { document.title = JSON.stringify({
    drawn: [...document.images].map(image => image.naturalWidth > 0),
    overflow: document.documentElement.scrollWidth > innerWidth,
    names: [...document.querySelectorAll("header li")].map(item => item.innerText),
}) }</script>"""


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
def test_chromium_draws_the_page_within_a_narrow_window(page, tmp_path):
    # The page's policy forbids scripts, so a copy allows the one that measures it.
    probed = page.replace("default-src 'none';", "default-src 'none'; script-src 'unsafe-inline';")
    path = tmp_path / "page.html"
    path.write_text(probed.replace("</body>", f"{PROBE}</body>"), encoding="utf-8")
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *(f"--user-data-dir={tmp_path / 'profile'}", "--window-size=500,900", "--dump-dom"),
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # Chromium will not start as root with its sandbox.
    command = [CHROMIUM, *flags, path.as_uri()]
    dom = subprocess.check_output(command, encoding="utf-8", timeout=120)
    seen = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))
    assert seen == {"drawn": [True] * 3, "overflow": False, "names": [MARKUP, MATHS]}
