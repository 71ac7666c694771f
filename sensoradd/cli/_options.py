"""The options that the commands share, and helpers to declare and read others."""

from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from sensoradd import fusion, rules
from sensoradd._data import SHARES_OF_LIMIT
from sensoradd._utils import check_choice
from sensoradd.protocols import Rule

FUSIONS = {name.lower(): getattr(fusion, name) for name in fusion.__all__}
RULES: dict[str, Rule] = {
    **{name: getattr(rules, name)() for name in ("default", "eager", "cautious", "thorough")},
    "plateau": rules.Plateau(),
    "decline": rules.Decline(),
    "first_small_gain": rules.Plateau(window=1, min_gain=0.005),
    "patience": rules.Plateau(window=3, min_gain=0),
    "cusum": rules.Cusum(),
    "least_mark": rules.LeastMark(),
    "never": rules.Never(),
}


def option(metavar: str, help: str, *names: str) -> Any:
    """Declare an option that takes a value."""
    return typer.Option(*names, metavar=metavar, help=help)


def choice(name: str, value: str, choices: Iterable[str]) -> str:
    """Return the choice that was typed, whatever its case and hyphens."""
    value = value.lower().replace("-", "_")
    check_choice(name, value, choices)
    return value


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass in place of the options that are its fields."""
    declared = signature(command).parameters
    groups: dict[str, Any] = {
        n: p.annotation for n, p in declared.items() if is_dataclass(p.annotation)
    }
    flat = [
        each.replace(kind=each.KEYWORD_ONLY)
        for name, own in declared.items()
        for each in (signature(groups[name]).parameters.values() if name in groups else [own])
    ]

    @wraps(command)
    def call(**options: Any) -> None:
        for name, group in groups.items():
            options[name] = group(**{each.name: options.pop(each.name) for each in fields(group)})
        command(**options)

    call.__annotations__ = {each.name: each.annotation for each in flat}
    vars(call)["__signature__"] = Signature(flat)
    return call


Text = str | None
Texts = list[str] | None
Number = float | None
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A model from run --save.")]
Label = Annotated[Text, option("COLUMN", "The labels, unless prepared.", "--label")]
Positive = Annotated[Texts, option("VALUE", "The label to look for. Repeatable.")]
Group = Annotated[Text, option("COLUMN", "Each row's machine or patient, kept whole.")]
Weight = Annotated[Text, option("COLUMN", "How much each row counts.")]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
Jobs = Annotated[int, option("N", "Worker processes; -1 for all cores.", "--jobs")]
Fusion = Annotated[str, option("NAME", f"How to fuse: {', '.join(FUSIONS)}.")]
Encoding = Annotated[str, option("NAME", "The encoding of a text file, such as cp1252 or utf-16.")]
_NO_HEADER = "The columns have no names; call them c1, c2..."
NoHeader = Annotated[bool, typer.Option("--no-header", help=_NO_HEADER)]
Missing = Annotated[Texts, option("VALUE", "A code or word for a gap, such as -200. Repeatable.")]
BelowLimit = Annotated[Text, option("AS", f"What <0.5 counts as: {', '.join(SHARES_OF_LIMIT)}.")]
Dots = Annotated[str, option("WHERE", "The dot that ends a sensor's name: first, last or none.")]
TimeFormat = Annotated[Text, option("FORMAT", "How times are spelled, such as %d/%m/%Y.")]
Ignore = Annotated[Texts, option("COLUMNS", "Leave these out: 'a,b' or 'temp*'. Repeatable.")]
Use = Annotated[Texts, option("COLUMNS", "Readings, though they look like ids, groups or dates.")]
Categorical = Annotated[Texts, option("COLUMNS", "Categories exactly as written, even if numbers.")]
