"""A result in plain words, claiming no more than it shows."""

import math

from sensoradd.result import Result

_MEASURES = {
    "pem": "PEM",
    "average_qrecall": "average Qrecall",
    "average_hit_rate": "average hit rate",
}

_REASONS = {
    None: "The search has not stopped, so further sensors may change this answer.",
    "plateau": "The search stopped because adding sensors had ceased to raise the score by much.",
    "decline": "The search stopped because the latest sensors made the score worse.",
    "budget": "The search stopped at its budget, so further sensors might still have helped.",
    "target": "The search stopped on reaching its target score.",
    "exhausted": "The search ran out of sensors, so others might still help.",
}


def check_result(result: object) -> None:
    """Raise unless this is a `Result`."""
    if not isinstance(result, Result):
        raise TypeError(
            f"result must be a Result, got {type(result).__name__}. Pass controller.result(), "
            "or a SensorSelector's result_."
        )


def measure_name(result: Result) -> str:
    """Return the deciding measure's name as a reader would write it."""
    return _MEASURES.get(result.measure, result.measure)


def amount(cost: float) -> str:
    """Write a cost without needless decimals."""
    return f"{cost:,.2f}".removesuffix(".00") if cost >= 1 else f"{cost:.3g}"


def count(number: int, noun: str = "sensor") -> str:
    """Write a number of things."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def is_doubtful(result: Result) -> bool:
    """Tell whether the result is no ground for buying anything."""
    return not result.sensors or any(doubt.code == "no_signal" for doubt in result.warnings)


def headline(result: Result) -> str:
    """Return the decision."""
    kept, tried = len(result.sensors), len(result.acquired)
    if not tried:
        return "No decision: no sensor was tried"
    if is_doubtful(result):
        return "Do not buy on this result"
    verb = "Keep" if result.reason else "So far, keep"
    if kept == tried:
        return (
            f"{verb} the one sensor tried" if tried == 1 else f"{verb} all {tried:,} sensors tried"
        )
    return f"{verb} {kept:,} of the {tried:,} sensors tried"


def findings(result: Result) -> dict[str, str]:
    """Return the paragraphs that stand under the decision, by heading."""
    if not result.acquired:
        refused = result.reason == "budget"
        return {"Search": "The budget allowed no sensor." if refused else "It has not begun."}
    first = {"Why not": _objection(result)} if is_doubtful(result) else {"Saving": _saving(result)}
    return first | {"What to expect": _expectation(result), "Search": _search(result)}


def _objection(result: Result) -> str:
    if not result.sensors:
        return "None of the sensors tried was kept."
    return "The best set found does not rank clearly better than chance."


def _saving(result: Result) -> str:
    history = result.history
    whole, dropped = math.fsum(history["keep_cost"]), len(result.acquired) - len(result.sensors)
    if not dropped:
        return f"None: every sensor tried is kept, at a cost of {amount(result.keep_cost)}."
    if whole <= result.keep_cost:
        return f"None: the {count(dropped)} left out would cost nothing to keep."
    saved = whole - result.keep_cost
    # Rounding must not turn some cost into none, nor some saving into none.
    share = min(max(saved / whole, 0.001), 0.999) if result.keep_cost else 1
    percent = f"{share:.0%}" if 0.01 <= share <= 0.99 else f"{share:.1%}"
    text = f"{percent} against keeping all {len(result.acquired):,} sensors tried: "
    if (history["keep_cost"] == 1).all():
        text += f"{dropped:,} fewer to run, counting every sensor as equally dear."
    else:
        text += f"a cost of {amount(result.keep_cost)} in place of {amount(whole)}."
    return (
        f"{text} On the rows used to choose, the kept set scored {result.score:.3f} and all "
        f"together {history['score'].iloc[-1]:.3f}."
    )


def _expectation(result: Result) -> str:
    estimate, name = result.estimate, measure_name(result)
    scale = ""
    if result._run is not None:
        trace = result._run.trace
        scale = f" Chance scores {trace.chance:.3g} and a perfect ranking {trace.ceiling:.3g}."
    if estimate is None:
        return (
            "Unknown: there are too few rows or groups to estimate the score on new rows. On the "
            f"rows used to choose, which flatter it, the set's {name} is {result.score:.3f}.{scale}"
        )
    text = f"On new rows like the labelled ones, {name} of {estimate}.{scale}"
    if result.measure == "pem":
        low, high = (100 * (1 + bound) / 2 for bound in (estimate.low, estimate.high))
        text += (
            " Given one positive row and one negative, expect the positive to be ranked first "
            f"{math.floor(low)} to {math.ceil(high)} times in 100; a coin would manage 50."
        )
    return text


def _search(result: Result) -> str:
    tried = len(result.acquired)
    stop = _REASONS.get(result.reason, f"The search was stopped by its rule: {result.reason}.")
    if result.spent != tried:
        stop += f" Trying {count(tried)} cost {amount(result.spent)}."
    offered = None if result._run is None else result._run.trace.candidates
    if offered is None:
        return f"{stop} What any other sensor would add is unknown."
    if offered <= tried:
        return stop
    return (
        f"{stop} Of the {offered:,} on offer, {offered - tried:,} never joined the others: what "
        "that would add is unknown, and no saving is counted for it."
    )
