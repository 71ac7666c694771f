"""The benchmark scripts run without a download, and print the tables that the manual shows."""

import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SCRIPTS = ROOT / "examples" / "benchmarks"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    return importlib.import_module


def tables(capsys):
    """Return the lines of each table that was printed, without the rule under its header."""
    blocks = [block.splitlines() for block in capsys.readouterr().out.split("\n\n")]
    return [[block[0], *block[2:]] for block in blocks if block[0].startswith("|")]


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def test_the_bundled_tables_have_their_sizes_in_the_columns_of_the_data_page(
    script, monkeypatch, capsys
):
    monkeypatch.setattr("sys.argv", ["suite.py"])
    script("suite").main()
    ((header, *rows),) = tables(capsys)
    assert header in page("data.md")
    assert rows == [
        "| `breast_cancer` | 569 | 10 | 30 | - | 2 | 212 | 61.89 |",
        "| `digit_eight` | 1,797 | 64 | 64 | - | 2 | 174 | 4.884 |",
        "| `phishing` | 1,250 | 9 | 9 | - | 2 | 548 | 0.4721 |",
        "| `yeast` | 2,417 | 103 | 103 | - | 2 | 762 | 6.175e-05 |",
        "| `wine` | 178 | 13 | 13 | - | 3 | - | 69.13 |",
        "| `digits` | 1,797 | 64 | 64 | - | 10 | - | 4.884 |",
        "| `segments` | 2,310 | 18 | 18 | - | 7 | - | 25.5 |",
        "| `diabetes` | 442 | 10 | 10 | - | 214 | - | 62.53 |",
        "| `approval` | 1,001 | 5 | 5 | - | 897 | - | 40.82 |",
    ]


def test_a_split_keeps_the_test_and_the_pilot_from_the_controller(script):
    suite = script("suite")
    table = suite.load(None, "diabetes")
    case = suite.shuffled(table, seed=0, task="regression")
    assert case.X.index.intersection(case.X_test.index).empty
    assert (len(table), len(case.X_test), len(case.X)) == (442, 133, 442 - 133 - 309 // 4)
    assert sorted(case.order) == sorted(table.columns.drop("label"))


def test_a_bundled_suite_prints_the_table_on_its_page(script, capsys):
    pytest.importorskip("lightgbm")
    script("real").main(["--suites", "bundled_numbers", "--seeds", "1"])
    (_, *rows), (header, summary) = tables(capsys)
    assert header in page("benchmarks.md")
    ours, every, top = (row.strip("| ").split(" | ") for row in rows)
    assert [ours[0], every[0], top[0]] == ["Ours", "All", "Top"]
    assert top[-2] == ours[-2]  # Top keeps as many sensors as we do.
    assert summary.startswith(f"| `bundled_numbers` | {ours[3]} | {every[3]} | {top[3]} | - |")


def test_every_script_is_on_the_page_or_imported_by_another():
    scripts = {path.stem: path.read_text("utf-8") for path in SCRIPTS.glob("*.py")}
    named = re.findall(r"examples/benchmarks/(\w+)\.py", page("benchmarks.md") + page("data.md"))
    imported = re.findall(r"^(?:import|from) (\w+)", "".join(scripts.values()), re.MULTILINE)
    assert set(named) <= set(scripts) <= {*named, *imported}


def test_a_public_table_that_is_absent_is_named(script, tmp_path):
    load = script("suite").load
    with pytest.raises(SystemExit, match="'sonar' needs DATA"):
        load(None, "sonar")
    with pytest.raises(SystemExit, match="how to build it"):
        load(tmp_path, "sonar")
