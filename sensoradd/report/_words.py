"""The report's sentences about a result. They must claim no more than the result shows."""

import math

import pandas as pd

from sensoradd._utils import count
from sensoradd.estimate import Estimate
from sensoradd.result import Result, Usage, is_weighted, outcome_of, task_of
from sensoradd.sensor import Prices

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
    "recovered": "The search for a spare stopped because the dead sensor came back.",
    "exhausted": "The search ran out of sensors before its rule said stop.",
}

_LEAST_STABILITY = 0.7
"""A kept sensor is in doubt if a smaller share of the estimate's folds than this chose it again."""

_MOST_NAMED = 5
"""A sentence names at most so many sensors, and counts the rest."""


def measure_name(result: Result) -> str:
    """Return the deciding measure's name as a reader would write it."""
    return _MEASURES.get(result.measure, result.measure)


def amount(cost: float) -> str:
    """Write a cost without needless decimals."""
    return f"{cost:,.2f}".removesuffix(".00") if cost >= 1 else f"{cost:.3g}"


def percent(share: float) -> str:
    """Write a share as a percentage, but never round it to 0% or to 100%."""
    if 0 < share < 0.01:
        return "under 1%"
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def is_do_not_buy(result: Result) -> bool:
    """Tell whether the result is no ground for buying anything."""
    return result.verdict in ("do_not_buy", "undecided")


def headline(result: Result) -> str:
    """Return the decision, as the page's title."""
    kept, tried = len(result.sensors), len(result.acquired)
    if result.usage and not is_do_not_buy(result):
        return f"For now, read {kept:,} of the {count(len(result.usage.readings), 'sensor')}"
    if result.usage and result.verdict == "undecided":
        return "No decision yet: too few rows have been labelled"
    if not tried:
        return "No decision: no sensor was tried"
    if _shortfall(result):
        return "No set meets the limits"
    if not (kept or result.reason):
        return "No decision yet: no sensor has proved its worth"
    if result.verdict == "undecided" and kept:
        return "No decision yet: label more rows before you buy"
    if is_do_not_buy(result):
        return "Do not buy on this result"
    verb = "Keep" if result.reason else "So far, keep"
    if result.verdict == "check":
        verb = f"Check the warnings before you buy. If they are harmless, {verb.lower()}"
    if (offered := _on_offer(result)) > tried:
        return f"{verb} {kept:,} of the {offered:,} sensors on offer"
    if kept == tried:
        every = "the one sensor" if tried == 1 else f"all {tried:,} sensors"
        return f"{verb} {every} tried"
    return f"{verb} {kept:,} of the {tried:,} sensors tried"


def findings(
    result: Result, about_alarm: dict[str, str], kept_table: pd.DataFrame | None
) -> dict[str, str]:
    """Return the paragraphs under the decision, by heading.

    `kept_table` is `Explanation.sensors`, or None if the kept sensors were not explained.
    """
    if result.usage:
        return _adaptive_findings(result, result.usage)
    if not result.acquired:
        refused = result.reason == "budget"
        return {"Search": "The budget allowed no sensor." if refused else "It has not begun."}
    search = {"Search": _search(result)}
    if result.validation:
        search["Validation"] = f"{result.validation}."
    if not result.sensors:
        return {"Why": _shortfall(result) or "No sensor has been kept."} | search
    expectation = {"What to expect": _expectation(result)}
    if is_do_not_buy(result):
        chance = f"The best set found does not {task_of(result).verb} clearly better than chance."
        if result.verdict == "undecided":
            chance = "The best set found shows a signal, but its interval still reaches chance."
        return {"Why not": _shortfall(result) or chance} | expectation | search
    if (outcome := outcome_of(result)) is None:
        return {"Saving": _live_saving(result)} | expectation | search
    sure = {"How sure is the choice?": _certainty(result, kept_table)}
    return {"Saving": _saving(result, outcome.on_offer)} | about_alarm | sure | expectation | search


def doubtful(result: Result) -> list[str]:
    """Return the kept sensors that the estimate's folds often did without."""
    return [name for name in result.sensors if result.stability.get(name, 1) < _LEAST_STABILITY]


def _shortfall(result: Result) -> str | None:
    """Return the warning that no set meets the selection's limits, if there is one."""
    return next((w.message for w in result.warnings if w.code == "unmet_constraint"), None)


def _on_offer(result: Result) -> int:
    """Count the sensors that are known to have been on offer."""
    if (outcome := outcome_of(result)) is None:
        return len(result.acquired)
    return max(len(outcome.on_offer), outcome.run.trace.candidates or 0)


def _saving(result: Result, prices: Prices) -> str:
    """Compare the kept sensors with all on offer, by cost if prices are known or else by count."""
    kept, offered = len(result.sensors), _on_offer(result)
    priced, whole = len(prices), prices.total()
    if kept == offered:
        return f"None: every sensor tried is kept, at a cost of {amount(result.keep_cost)}."

    def against(sensors: int, share: float) -> str:
        which = "tried" if sensors == len(result.acquired) else "on offer"
        return f"{percent(1 - share).capitalize()} against keeping all {sensors:,} sensors {which}"

    fewer = f"{offered - kept:,} fewer to run"
    if whole == priced and all(prices.total([i]) == 1 for i in range(priced)):
        text = (
            f"{against(offered, kept / offered)}: {fewer}, counting every sensor as equally dear."
        )
    elif whole > result.keep_cost:
        costs = f"a cost of {amount(result.keep_cost)} in place of {amount(whole)}"
        text = f"{against(priced, result.keep_cost / whole)}: {costs}."
        if offered > priced:
            text += f" The other {offered - priced:,} on offer have no known price."
    elif offered > priced:
        text = f"Of the {offered:,} sensors on offer, {fewer}. Not all their prices are known."
    else:
        return f"None: the {count(offered - kept, 'sensor')} left out would cost nothing to keep."
    if kept == len(result.acquired):
        return text
    return (
        f"{text} On the rows used to choose, the kept set scored {result.score:.3f} and all "
        f"{len(result.acquired):,} tried together {result.history['score'].iloc[-1]:.3f}."
    )


def _certainty(result: Result, kept_table: pd.DataFrame | None) -> str:
    """Say how often the kept sensors were chosen again, and which others would serve."""
    stability, unsure = result.stability, doubtful(result)
    if stability.empty:
        return "Unknown: there are too few rows or groups to repeat the search."
    repeated = "When the search was repeated with part of the rows left out"
    if not unsure:
        least = stability[list(result.sensors)].min()
        often = "every time" if least == 1 else f"at least {percent(least)} of the time"
        steady = f"{repeated}, each kept sensor was chosen again {often}."
        # The repeats share most of their rows, and so can all follow the same luck.
        if not (swaps := _even_swaps(kept_table)):
            return f"Steady. {steady}"
        return (
            f"Another set may do as well. {steady} But these swaps lose no more than luck would "
            f"explain, so let price or ease decide: {_listed(swaps)}."
        )

    def shares(names: list[str]) -> str:
        return _listed([f"{name} ({percent(stability[name])})" for name in names])

    others = stability.drop(list(result.sensors)).sort_values(ascending=False, kind="stable")
    rivals = list(others.index[others > 0])
    return (
        f"Not sure. {repeated}, some kept sensors were chosen again only part of the time: "
        f"{shares(sorted(unsure, key=stability.get))}. "
        + (f"It also chose {shares(rivals)}. " if rivals else "")
        + "Another set may do as well, so let price or ease decide, or label more rows before a "
        "large order. The figures for new rows allow for this."
    )


def _even_swaps(kept_table: pd.DataFrame | None) -> list[str]:
    """Name each kept sensor whose stand-in is not clearly worse."""
    if kept_table is None:
        return []
    even = kept_table.loc[kept_table["swap_loss"] <= 2 * kept_table["stderr"], "stand_in"]
    return [f"{stand_in} in place of {name}" for name, stand_in in even.items()]


def _listed(items: list[str]) -> str:
    named, rest = ", ".join(items[:_MOST_NAMED]), len(items) - _MOST_NAMED
    return f"{named} and {rest:,} more" if rest > 0 else named


def _adaptive_findings(result: Result, usage: Usage) -> dict[str, str]:
    spending = (
        f"Over {count(usage.rows, 'row')}, {percent(usage.share)} of the cost of reading every "
        f"sensor, within a budget of {percent(usage.budget)}."
    )
    if usage.part_time:
        spending += f" {usage.part_time} is read only on the rows that the budget leaves room for."
    found = {"Spending": spending, "What to expect of the sensors": _expectation(result)}
    if result.estimate and not math.isnan(usage.pem):
        found["Sensors or last label?"] = (
            f"The predictions had a PEM of {usage.pem:z.3f}. The sensors alone had "
            f"{usage.sensors_pem:z.3f}, and repeating the last known label, which needs no "
            f"sensor, had {usage.last_label_pem:z.3f}."
        )
    return found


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
    if (outcome := outcome_of(result)) is None:
        return _live_expectation(result)
    estimate, name, trace = result.estimate, measure_name(result), outcome.run.trace
    ranks = task_of(result).name == "binary"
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
    outcome, offered = outcome_of(result), _on_offer(result)
    if offered > tried:
        tasted = outcome is not None and outcome.acquisition.findings
        adds = "known only from tastes" if tasted else "unknown"
        return (
            f"{stop} Of the {offered:,} on offer, {offered - tried:,} stayed out of the search: "
            f"what they would add is {adds}."
        )
    known = outcome is not None and outcome.run.trace.candidates is not None
    return stop if known else f"{stop} What any other sensor would add is unknown."
