"""The options that the commands share, and helpers to declare and read others."""

from collections.abc import Iterable
from typing import Annotated, Any

import typer

from sensoradd import fusion, rules
from sensoradd._data import SHARES_OF_LIMIT, TASKS
from sensoradd._utils import check_choice
from sensoradd.protocols import Rule

FUSIONS = {name.lower(): getattr(fusion, name) for name in fusion.__all__}
RULES: dict[str, Rule] = {
    "default": rules.default(),
    "eager": rules.eager(),
    "cautious": rules.cautious(),
    "thorough": rules.thorough(),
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


def task_named(name: str | None) -> str | None:
    """Return the task that was typed, if any."""
    return None if name is None else choice("--task", name, TASKS)


JsonFlag = Annotated[
    bool, typer.Option("--json", help="Print the result as JSON, alone on standard output.")
]
Jobs = Annotated[int, option("N", "Worker processes; -1 for all cores.", "--jobs", "--n-jobs")]
Encoding = Annotated[str, option("NAME", "The encoding of a text file, such as cp1252 or utf-16.")]
Decimal = Annotated[
    str | None, option("MARK", "The decimal mark, '.' or ',', if the numbers leave it in doubt.")
]
Sheet = Annotated[str | None, option("NAME", "The sheet of a workbook.")]
NoHeader = Annotated[
    bool, typer.Option("--no-header", help="The file has no header; call its columns c1, c2...")
]
Missing = Annotated[
    list[str] | None, option("VALUE", "A code or word for a gap, such as -200. Repeatable.")
]
BelowLimit = Annotated[
    str | None, option("AS", f"What a cell such as <0.5 counts as: {', '.join(SHARES_OF_LIMIT)}.")
]
Dots = Annotated[
    str, option("WHERE", "The dot at which a column's name gives its sensor: first, last or none.")
]
TimeFormat = Annotated[
    str | None, option("FORMAT", "How times are spelled, such as %d/%m/%Y, if in doubt.")
]
Positive = Annotated[
    list[str] | None,
    option("VALUE", "The label to look for, unless it is 1, yes or true. Repeatable."),
]
Task = Annotated[
    str | None,
    option("NAME", f"What the label is: {', '.join(TASKS)}. Whole numbers need it, if not binary."),
]
Group = Annotated[
    str | None, option("COLUMN", "Each row's machine, patient or period; kept whole in folds.")
]
Ignore = Annotated[
    list[str] | None, option("COLUMNS", "Leave these out: 'a,b' or 'temp*'. Repeatable.")
]
Use = Annotated[
    list[str] | None, option("COLUMNS", "Readings, though they look like ids, groups or dates.")
]
Categorical = Annotated[
    list[str] | None, option("COLUMNS", "Categories exactly as written, even if numbers.")
]
