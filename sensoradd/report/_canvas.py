"""What the plots share: their colours, axes and legend, and the display of sensors' names."""

from collections.abc import Iterable
from importlib import import_module
from itertools import accumulate, takewhile
from typing import TYPE_CHECKING, Any
from unicodedata import category, east_asian_width

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, GREEN, RED, GREY = "#0072b2", "#009e73", "#d55e00", "#808080"

SIZE = (8, 4.4)
"""A figure's width and height, in inches."""

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
"""The properties of a text in which `$` and `\\` mean nothing."""


def require(module: str) -> Any:
    """Import a module of the `plot` extra."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"Plots and reports need {module.partition('.')[0]}. Install it with: "
            'pip install "sensoradd[plot]"'
        ) from error


def axes(ax: "Axes | None") -> "Axes":
    """Return the caller's axes, or those of a new pyplot figure."""
    if ax is None:
        return require("matplotlib.pyplot").figure(figsize=SIZE, layout="constrained").subplots()
    if not isinstance(ax, require("matplotlib.axes").Axes):
        raise TypeError(f"ax must be one matplotlib Axes, got {type(ax).__name__}.")
    return ax


def finish(ax: "Axes", xlabel: str, ylabel: str, **legend: Any) -> "Axes":
    """Label the axes, and put the legend above them, where it hides nothing."""
    ax.set_xlabel(xlabel, **LITERAL)
    ax.set_ylabel(ylabel, **LITERAL)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", alpha=0.25)
    ax.set_axisbelow(True)
    above: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 3}
    if "handles" not in legend and not ax.get_legend_handles_labels()[0]:
        return ax
    for text in ax.legend(frameon=False, fontsize="small", **(above | legend)).get_texts():
        text.set(**LITERAL)
    return ax


def short(name: object, width: int = 20) -> str:
    """Fit a name on one line by cutting its middle, since similar names differ at their ends."""
    text = "".join(" " if category(c) in ("Cc", "Cn") else c for c in str(name))
    if _fitting(text, width) == len(text):
        return text
    head, tail = _fitting(text, width // 2), _fitting(reversed(text), (width - 1) // 2)
    return f"{text[:head]}…{text[-tail:]}"


def _fitting(text: Iterable[str], width: int) -> int:
    """Count the first characters that fit in `width` columns."""
    ends = accumulate(2 if east_asian_width(c) in "WF" else 1.3 if c.isupper() else 1 for c in text)
    return len(list(takewhile(lambda end: end <= width, ends)))
