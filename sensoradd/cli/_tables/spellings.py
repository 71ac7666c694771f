"""How people spell names, words, numbers and gaps."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from functools import cache

from sensoradd._data import BELOW_LIMIT

GAPS = {"", "?", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat", "null", "\\n"}
GAPS |= {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"}
GAPS |= {"#field!", "#blocked!", "#connect!", "#busy!", "#unknown!", "#getting_data", "#error!"}
GAPS |= {f"err:{code}" for code in range(500, 550)}
NUMBER_GAPS = GAPS | {"none", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}
"""Among words, the added ones could be categories."""
TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
CLEAR_MAJORITY = 0.9
"""The share of cells that settles a question about them all. The rest may be typing errors."""
AMBIGUOUS = re.compile(r"[-+\N{MINUS SIGN}]?[1-9]\d{0,2}[.,]\d{3}")

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\ufeff"))
_NUMBER_FORMS = {
    mark: re.compile(
        rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:e[+-]?\d+)?|[+-]?inf(?:inity)?"
    )
    for mark, other in (".,", ",.")
}
_AS_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}


def tidy(text: str) -> str:
    """Drop the differences that cannot be seen: padding, line breaks, decomposed accents."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return " ".join(text.split())


def fold(text: str) -> str:
    """Tidy the text, and normalise its letter case and character width."""
    return tidy(unicodedata.normalize("NFKC", text)).casefold()


@cache
def name_key(name: str) -> str:
    """Return what is common to the spellings of a name, such as `Keep Cost` and `keep_cost`."""
    return fold(name.replace("_", " ")).removeprefix("'")  # A spreadsheet's mark of text.


def sensor_of(column: str, dots: str) -> str:
    """Return the sensor that a column belongs to by its name. `split_sensors` cuts at the first."""
    cuts = {"first": column.partition(".")[0], "last": column.rpartition(".")[0], "none": column}
    return cuts[dots].strip() or column


def respelled(names: Collection[str], known: Collection[str]) -> dict[str, str]:
    """Map each name to itself, or to the `known` one in another letter case that it stands for."""
    usual = {fold(name): name for name in known if name not in names}
    return {name: name if name in known else usual.get(fold(name), name) for name in names}


def parse(cell: str, decimal: str | None = None) -> float | None:
    """Return the number in a folded cell, if any. `decimal` settles one such as "1,234"."""
    cell = cell.replace("\N{MINUS SIGN}", "-")
    for mark in ",." if decimal == "," else ".,":
        if _NUMBER_FORMS[mark].fullmatch(cell):
            return float(cell.translate(_AS_PYTHON[mark]))
    return None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the mark of a clear majority of the folded numbers that can be read only one way."""
    fits = ([mark for mark, form in _NUMBER_FORMS.items() if form.fullmatch(c)] for c in cells)
    votes = Counter(marks[0] for marks in fits if len(marks) == 1)
    return next((mark for mark in votes if votes[mark] >= CLEAR_MAJORITY * votes.total()), None)


def word_key(cell: str) -> str:
    """Return what is common to a word's spellings: `Open` and `open.`, or `yes` and `1.0`."""
    word = fold(cell).removeprefix("'")  # A spreadsheet's mark of text.
    word = word.removesuffix(".") or word
    if word.isdecimal():  # Long serial numbers would collide as floats.
        return word.lstrip("0") or "0"
    number = TRUTHS.get(word, parse(word))
    return word if number is None else str(number).removesuffix(".0")


def is_below_limit(cell: str) -> bool:
    """Tell whether a folded cell is such as "<0.5"."""
    return bool((found := BELOW_LIMIT.fullmatch(cell)) and parse(found[1]) is not None)
