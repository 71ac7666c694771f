"""Settings of the documentation site. contributing.md says how to build it."""

import re
from pathlib import Path
from textwrap import indent

from numpy.typing import ArrayLike
from sphinx.util.typing import stringify_annotation
from typer.main import get_command
from typer.testing import CliRunner

import sensoradd
from sensoradd import cli
from sensoradd._data import BOOLEAN

project = "sensoradd"
release = sensoradd.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]

# A name under `sensoradd.` must resolve, unless it is a private type that a signature names. Other
# libraries' names cannot be checked without a network.
nitpicky = True
nitpick_ignore = [("py:class", f"sensoradd.{name}") for name in ("sensor.Sensors", "result.Usage")]
nitpick_ignore_regex = [("py:.*", r"(?!sensoradd\.).*|sensoradd(\.\w+)*\._.*")]
nitpick_ignore += [("py:class", f"sensoradd.rules.{name}") for name in ("Either", "Thorough")]

myst_heading_anchors = 4
smartquotes_action = "D"  # Dashes only: the quotes in "binary" must stay straight.

default_role = "py:obj"  # In a docstring, `name` is code, and a link if it is a public name.
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_default_options = {
    "members": True,
    "inherited-members": True,
    "special-members": "__call__",
}
autosummary_generate = False
napoleon_google_docstring = False
napoleon_attr_annotations = False
napoleon_use_rtype = False
# These two allow one entry to describe several names, as in "low, high".
napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]
python_use_unqualified_type_names = True
maximum_signature_line_length = 88
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"sensoradd {release}"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_show_copyright = False
html_copy_source = False

README = Path(__file__).parent.parent / "README.md"
LOCAL_LINK = re.compile(r"\]\((?!\w+:|#)")
ARRAY_LIKE = stringify_annotation(ArrayLike, "smart")
ARRAY = re.compile(r"~numpy\.ndarray\[tuple\[[^]]*\], ~numpy\.dtype\[([^]]*)\]\]")
PRIVATE_ARGUMENT = re.compile(r", _\w+: [^,)]*")
BACKTICKS = re.compile(r"(?<!`)`([^`]+)`(?!`)")


def put_readme_first(app, page, source):
    """Make the project's README the front page, and mend the links from it and to it."""
    if page == "index":
        app.env.note_dependency(README)
        text = LOCAL_LINK.sub("](../", README.read_text(encoding="utf-8"))
        source[0] = text.replace("](../docs/", "](") + "\n" + source[0]
    else:
        up = "../" * page.count("/")
        source[0] = source[0].replace(f"]({up}../README.md", f"]({up}index.md")


def add_help(app, page, source):
    """Add each command's `--help` to the reference."""
    if page == "reference/commands":
        app.env.note_reread()
        for name in get_command(cli.app).commands:
            text = CliRunner().invoke(cli.app, [name, "--help"], prog_name="sensoradd").output
            heading = f"{name}\n{'-' * len(name)}"
            source[0] += f"\n{heading}\n\n.. code-block:: text\n\n{indent(text, '   ')}"


def skip_foreign_member(app, what, name, member, skip, options):
    """Leave out what a class inherits from river, scikit-learn or Python itself."""
    function = getattr(member, "fget", None) or getattr(member, "func", member)
    return skip or not (getattr(function, "__module__", None) or "").startswith("sensoradd")


def shorten_signature(app, what, name, member, options, signature, returns):
    """Give numpy's types and the default task short names, and leave out private arguments."""

    def shorten(text):
        text = ARRAY.sub(r"NDArray[\1]", text.replace(ARRAY_LIKE, "ArrayLike"))
        return PRIVATE_ARGUMENT.sub("", text).replace(repr(BOOLEAN), "Binary()")

    return signature and shorten(signature), returns and shorten(returns)


def quote_code(app, what, name, member, options, lines):
    """Make a literal of all in backticks but names, or `<sensor>.<stat>` is read as a link."""

    def quote(code):
        return code[0] if re.fullmatch(r"\w[\w.]*", code[1]) else f"`{code[0]}`"

    lines[:] = BACKTICKS.sub(quote, "\n".join(lines)).split("\n")


def link_top_level_name(app, env, node, content):
    """Let a docstring in any module link to `Controller` without writing `sensoradd.` first."""
    if node.get("refdomain") != "py":
        return None
    target = f"sensoradd.{node['reftarget']}"
    return env.domains["py"].resolve_xref(
        env, node.get("refdoc"), app.builder, node["reftype"], target, node, content
    )


def setup(app):
    app.connect("source-read", put_readme_first)
    app.connect("source-read", add_help)
    app.connect("autodoc-skip-member", skip_foreign_member)
    app.connect("autodoc-process-signature", shorten_signature)
    app.connect("autodoc-process-docstring", quote_code)
    app.connect("missing-reference", link_top_level_name)
