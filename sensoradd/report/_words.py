"""A result in plain words, claiming no more than it shows."""

import math

from sensoradd._utils import count
from sensoradd.estimate import Estimate
from sensoradd.result import Result, is_weighted, outcome_of

_MEASURES = {
    "pem": "PEM",
    "average_qrecall": "average Qrecall",
    "average_hit_rate": "average hit rate",
    "brier_skill": "Brier skill",
    "r2": "R²",
}

_MEANINGS = {
    "brier_skill": "That is the share of the squared error saved against always guessing alike.",
    "r2": "That is the share of the squared error saved against always guessing the mean.",
}

_REASONS = {
    None: "The search has not stopped, so further sensors may change this answer.",
    "plateau": "The search stopped on a plateau: little was being gained, or was left to gain.",
    "decline": "The search stopped because the latest sensors made the score worse.",
    "budget": "The search stopped at its budget, so further sensors might still have helped.",
    "target": "The search stopped on reaching its target score.",
    "exhausted": "The search ran out of sensors before its rule said stop.",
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


def percent(share: float) -> str:
    """Write a share, without rounding some to none or most to all."""
    if 0 < share < 0.01:
        return "under 1%"
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def is_live(result: Result) -> bool:
    """Tell whether the result is a `LiveController`'s, whose history is one of trials."""
    return outcome_of(result) is None


def task_name(result: Result) -> str:
    """Return the name of the result's task."""
    outcome = outcome_of(result)
    return "binary" if outcome is None else outcome.run.folds.task.name


def is_do_not_buy(result: Result) -> bool:
    """Tell whether the result is no ground for buying anything."""
    return result.verdict in ("do_not_buy", "undecided")


def headline(result: Result) -> str:
    """Return the decision."""
    kept, tried = len(result.sensors), len(result.acquired)
    if not tried:
        return "No decision: no sensor was tried"
    if not (kept or result.reason):
        return "No decision yet: no sensor has proved its worth"
    if is_do_not_buy(result):
        return "Do not buy on this result"
    verb = "Keep" if result.reason else "So far, keep"
    if result.verdict == "check":
        verb = f"Check the warnings before you buy. If they are harmless, {verb.lower()}"
    if kept == tried:
        every = "the one sensor" if tried == 1 else f"all {tried:,} sensors"
        return f"{verb} {every} tried"
    return f"{verb} {kept:,} of the {tried:,} sensors tried"


def findings(result: Result) -> dict[str, str]:
    """Return the paragraphs that stand under the decision, by heading."""
    if not result.acquired:
        refused = result.reason == "budget"
        return {"Search": "The budget allowed no sensor." if refused else "It has not begun."}
    if not result.sensors:
        return {"Why": "No sensor has been kept.", "Search": _search(result)}
    live = is_live(result)
    if is_do_not_buy(result):
        verb = "rank" if task_name(result) == "binary" else "predict"
        first = {"Why not": f"The best set found does not {verb} clearly better than chance."}
    else:
        first = {"Saving": _live_saving(result) if live else _saving(result)}
    expectation = _live_expectation(result) if live else _expectation(result)
    return first | {"What to expect": expectation, "Search": _search(result)}


def _saving(result: Result) -> str:
    history = result.history
    whole, dropped = math.fsum(history["keep_cost"]), len(result.acquired) - len(result.sensors)
    if not dropped:
        return f"None: every sensor tried is kept, at a cost of {amount(result.keep_cost)}."
    if whole <= result.keep_cost:
        return f"None: the {count(dropped, 'sensor')} left out would cost nothing to keep."
    share = percent(1 - result.keep_cost / whole).capitalize()
    text = f"{share} against keeping all {len(result.acquired):,} sensors tried: "
    if (history["keep_cost"] == 1).all():
        text += f"{dropped:,} fewer to run, counting every sensor as equally dear."
    else:
        text += f"a cost of {amount(result.keep_cost)} in place of {amount(whole)}."
    return (
        f"{text} On the rows used to choose, the kept set scored {result.score:.3f} and all "
        f"together {history['score'].iloc[-1]:.3f}."
    )


def _live_saving(result: Result) -> str:
    verdicts = dict(result.history[["sensor", "verdict"]].to_numpy())
    off = [verdict for name, verdict in verdicts.items() if name not in result.sensors]
    if not off:
        return "None: no trial has ended with its sensor left out."
    whole = len(off) + len(result.sensors)
    text = (
        f"{count(len(off), 'sensor')} fewer to run, against keeping all {whole:,} "
        "that are in use or have finished a trial. A live run knows no prices for keeping them."
    )
    if unsure := off.count("inconclusive"):
        text += f" Of those left out, {unsure:,} proved neither useful nor useless."
    return text


def _expectation(result: Result) -> str:
    estimate, name = result.estimate, measure_name(result)
    ranks, scale = task_name(result) == "binary", ""
    if outcome := outcome_of(result):
        trace = outcome.run.trace
        perfect = f"a perfect {'ranking' if ranks else 'prediction'} {trace.ceiling:.3g}"
        scale = f" Chance scores {round(trace.chance, 9):z.3g} and {perfect}."
        if is_weighted(result):
            scale += " Every score and share on this page counts the rows by their weights."
    if estimate is None:
        return (
            "Unknown: there are too few rows or groups to estimate the score on new rows. On the "
            f"rows used to choose, which flatter it, the set's {name} is {result.score:.3f}.{scale}"
        )
    if not ranks:
        meaning = _MEANINGS.get(result.measure, "")
        return f"On new rows like these, a score ({name}) of {estimate}.{scale} {meaning}".rstrip()
    odds = f" {_odds(estimate)}" if result.measure == "pem" else ""
    return f"On new rows like these, a ranking score ({name}) of {estimate}.{scale}{odds}"


def _live_expectation(result: Result) -> str:
    if result.estimate is None:
        return "Unknown: too few rows of each class have been labelled lately."
    return (
        f"On the latest {count(len(result.ranking), 'row')}, each ranked before its label came, "
        f"PEM was {result.estimate}. {_odds(result.estimate)} That holds only for as long as the "
        "stream does not change."
    )


def _odds(pem: Estimate) -> str:
    low, high = (50 * (1 + bound) for bound in (pem.low, pem.high))
    return (
        "Given one positive row and one negative, expect the positive to be ranked first "
        f"{math.floor(low)} to {math.ceil(high)} times in 100; a coin would manage 50."
    )


def _search(result: Result) -> str:
    tried = len(result.acquired)
    stop = _REASONS.get(result.reason, f"The search was stopped by its rule: {result.reason}.")
    if result.spent != tried:
        stop += f" Trying {count(tried, 'sensor')} cost {amount(result.spent)}."
    outcome = outcome_of(result)
    offered = None if outcome is None else outcome.run.trace.candidates
    if offered is None:
        return f"{stop} What any other sensor would add is unknown."
    if offered <= tried:
        return stop
    return (
        f"{stop} Of the {offered:,} on offer, {offered - tried:,} stayed out of the search: "
        "what they would add is unknown, and they count towards no saving here."
    )
