"""The manual's examples run, and print what it shows.

A page's `python` and `sh` blocks run in order, in one empty folder. A `text` block right after one
is its exact standard output.
"""

import io
import os
import re
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pytest
import typer

from sensoradd.cli import app

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
FOR_DEVELOPERS = [DOCS / "benchmarks.md", DOCS / "contributing.md", DOCS / "data.md"]
"""The commands on these pages download data, or run the benchmarks, the tests and their tools."""
GUIDES = [page for page in PAGES if page not in FOR_DEVELOPERS]
BLOCK = re.compile(
    r"```(?P<language>python|sh)\n(?P<code>.*?)```(?:\s*```text\n(?P<output>.*?)```)?", re.DOTALL
)


def page_id(page):
    return page.relative_to(ROOT).as_posix()


def lines(text):
    return [line.rstrip() for line in text.strip("\n").splitlines()]


def run_shell(code):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT)}
    return subprocess.check_output(["sh", "-ec", code], env=env, text=True)


def run_examples(page):
    """Yield each block that is run, with what it printed. No command may install anything."""
    namespace = {"__name__": "__main__"}
    for block in BLOCK.finditer(page.read_text(encoding="utf-8")):
        if block["language"] == "python":
            with redirect_stdout(io.StringIO()) as printed:
                exec(compile(block["code"], page.name, "exec"), namespace)
            yield block, printed.getvalue()
        elif page in GUIDES and "pip install" not in block["code"]:
            yield block, run_shell(block["code"])


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_examples_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for block, printed in run_examples(page):
        assert block["output"] is None or lines(printed) == lines(block["output"])


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).is_file()] == []


def test_the_contents_list_every_page():
    listed = re.findall(r"\]\(([^)#]+\.md)\)", (DOCS / "README.md").read_text(encoding="utf-8"))
    pages = {page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md")}
    assert set(listed) == pages - {"README.md", "index.md"}


def test_the_options_that_the_guides_name_exist():
    commands = typer.main.get_command(app).commands.values()
    flags = {flag for command in commands for option in command.params for flag in option.opts}
    for page in GUIDES:
        named = re.findall(r"--[a-z][a-z-]*", page.read_text(encoding="utf-8"))
        assert set(named) <= flags | {"--help"}, page.name
