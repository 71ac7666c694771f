"""Names and arguments that the manual shows stay.

After adding some, run this file to pin them.
"""

import dataclasses
import inspect
import re
import subprocess
import sys
from functools import cached_property
from pathlib import Path

import pytest
import typer

import sensoradd
import sensoradd.live
from sensoradd.cli import app

PINNED = Path(__file__).parent / "fixtures" / "public_names.txt"
DOCS = Path(__file__).parent.parent / "docs"


def exported(module, prefix=""):
    for name in module.__all__:
        item = getattr(module, name)
        if inspect.ismodule(item):
            yield from exported(item, f"{name}.")
        else:
            yield prefix + name, item


# Members of `Folds` and `Readings` that only this package's own fusions and models use.
INTERNAL = {"align", "extend", "filled", "layout", "restrict", "sensor_layout", "sensor_splits"}
INTERNAL |= {"clustered", "varies"}
PUBLIC = dict(exported(sensoradd)) | {"live.Trial": sensoradd.live.Trial}


def arguments(function):
    signature = inspect.signature(function)
    shown = [p for p in signature.parameters.values() if p.name[0] != "_" and p.name != "self"]
    bare = [p.replace(annotation=p.empty) for p in shown]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def own_members(cls):
    """Yield the public members that this package defines, not those of river or scikit-learn."""
    for base in cls.__mro__:
        if base.__module__.startswith("sensoradd"):
            hidden = INTERNAL if base.__name__ in ("Folds", "Readings") else ()
            for name, member in vars(base).items():
                if name[0] != "_" and not name.startswith("set_") and name not in hidden:
                    yield name, member


def surface():
    for name, item in PUBLIC.items():
        protocol = getattr(item, "_is_protocol", False)
        yield name if protocol else name + arguments(item)
        if dataclasses.is_dataclass(item):
            yield from (f"{name}.{f.name}" for f in dataclasses.fields(item) if f.name[0] != "_")
        for member, _ in own_members(item) if inspect.isclass(item) else ():
            value = getattr(item, member)
            call = inspect.isfunction(value) or inspect.ismethod(value)
            yield f"{name}.{member}{arguments(value) if call else ''}"
    for name, command in typer.main.get_command(app).commands.items():
        yield from (f"sensoradd {name} {flag}" for p in command.params for flag in p.opts)


def shown():
    """Yield the surface, less the members that no guide has in its code or in backticks."""
    pages = (path.read_text(encoding="utf-8") for path in DOCS.glob("*.md"))
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`+([^`]+)`+", "\n".join(pages)))))
    for entry in sorted(set(surface())):
        owner, _, member = entry.partition("(")[0].rpartition(".")
        if owner not in PUBLIC or member in words:
            yield entry


def reference_entries():
    for page in (DOCS / "reference").glob("*.rst"):
        text = page.read_text(encoding="utf-8")
        prefix = f"{page.stem}." if f"automodule:: sensoradd.{page.stem}\n" in text else ""
        for name in re.findall(r"auto(?:class|function):: (?:sensoradd\.)?([\w.]+)", text):
            yield prefix + name


def test_what_the_manual_shows_is_pinned_and_what_is_pinned_stays():
    pinned = set(PINNED.read_text().splitlines())
    assert not pinned - set(surface())
    assert not set(shown()) - pinned


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_has_a_docstring(name):
    item = PUBLIC[name]
    assert item.__doc__
    assert not item.__doc__.startswith(f"{item.__name__}(")  # What a dataclass makes up.
    for member, _ in own_members(item) if inspect.isclass(item) else ():
        value = getattr(item, member)
        if isinstance(value, property | cached_property):
            # Sphinx would take whatever comes before a colon in the first line for the type.
            assert ":" not in value.__doc__.splitlines()[0], member
        elif callable(value):
            assert value.__doc__, member


def test_the_reference_has_an_entry_for_every_public_name():
    assert {PUBLIC[name] for name in reference_entries()} == set(PUBLIC.values())


def test_importing_the_controller_loads_nothing_heavy():
    script = "import sys; from sensoradd import Controller; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"matplotlib", "river.metrics", "scipy.linalg", "scipy.special", "sklearn"}


if __name__ == "__main__":
    entries = {*PINNED.read_text().splitlines(), *shown()}
    PINNED.write_text("".join(f"{line}\n" for line in sorted(entries)))
