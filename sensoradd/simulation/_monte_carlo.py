"""`simulate`, which runs every stop rule on the same replicates of each world."""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any

import pandas as pd

from sensoradd import protocols
from sensoradd._data import BOOLEAN, Binary, Cells, Labels, plan_folds
from sensoradd._deploy import Predictor, predictor_of
from sensoradd._search import Config, Run, SensorTable, SubsetEvaluator
from sensoradd._utils import SensorWarning, brief
from sensoradd._utils.checks import check_choice, check_count, check_flag, check_number
from sensoradd._utils.parallel import check_jobs, run_jobs
from sensoradd.controller import Controller
from sensoradd.fusion._mean import Votes
from sensoradd.measures._evaluator import evaluator_of
from sensoradd.protocols import Rule
from sensoradd.rules import Never, check_rule, refusal, verdict
from sensoradd.sensor import Sensor
from sensoradd.simulation._replay import TableWorld
from sensoradd.simulation._runs import Simulation
from sensoradd.simulation._world import Draw, World
from sensoradd.trace import Trace

MAX_RUNS = 10_000_000
"""The most rows in `Simulation.runs`, which has one for each world, rule and replicate."""

_COLUMNS = ["world", "rule", "replicate", "regret", "acquired", "kept", "reason"]
_COLUMNS += ["cost", "cells", "pem", "early"]

SEARCHES = "order", "last_look", "suggest"

_EARLY_GAP = 0.05
"""A stop is early if a longer prefix would have lifted the plain mean's test PEM by this much."""

_Bought = tuple[Predictor, int, str | None, float, Mapping[str, int]]
"""A search's model, sensors acquired, reason to stop, cost, and the rows read of each sensor."""


def simulate(
    worlds: Mapping[str, World],
    rules: Mapping[str, Rule],
    *,
    search: str | Sequence[str] = "order",
    replicates: int = 100,
    n_jobs: int | None = None,
    seed: int | None = 0,
    progress: bool = False,
    model: protocols.IncrementalModel | protocols.BatchModel | None = None,
    validation: protocols.Validation | None = None,
    fusion: protocols.Fusion | protocols.IncrementalFusion | None = None,
    measure: str | protocols.Measure | None = None,
    selection: protocols.Selection | None = None,
) -> Simulation:
    """Compare stop rules by running each on the same random draws of every world.

    Each rule stops where it would in a `Controller`. A world is a source of tables with test rows,
    and a replicate is one draw from it.

    Parameters
    ----------
    worlds, rules
        Mappings from names to the worlds of `sensoradd.worlds`, and to stop rules.
    search
        How sensors are tried: "order" goes in the world's order, "last_look" then takes a last
        look, and "suggest" asks `Controller.suggest` for each sensor. Pass several to compare them:
        each rule then appears once for each, under a name such as "default, suggest".
    replicates
        How many draws of each world. Each draw is run only once, until its last rule has stopped.
    n_jobs
        joblib's number of workers; -1 for all cores. It never changes the numbers.
    seed
        The seed of the draws. Replicate r of a world is `world.draw(seed, r)`.
    progress
        Whether to show a progress bar on standard error.
    model, validation, fusion, measure, selection
        As for `Controller`, with the same defaults. Regret is in PEM whatever the measure.

    Examples
    --------
    >>> from sensoradd import rules, worlds
    >>> rivals = {"three": rules.Budget(sensors=3), "five": rules.Budget(sensors=5)}
    >>> simulation = simulate({"copies": worlds.copies()}, rivals, replicates=2)
    >>> simulation.summary()["acquired"].tolist()
    [3.0, 5.0]
    """
    _check_names("worlds", worlds, "worlds.screening()")
    _check_names("rules", rules, "rules.default()")
    for name, world in worlds.items():
        if not isinstance(world, World):
            raise TypeError(
                f"World {name!r} must be something like worlds.screening(), got {brief(world)}."
            )
    for name, rule in rules.items():
        check_rule(f"Rule {name!r}", rule)
    searches = list[Any](dict.fromkeys(search if isinstance(search, list | tuple) else [search]))
    for each in searches or [search]:
        check_choice("search", each, SEARCHES)
    check_count("replicates", replicates, 1, MAX_RUNS // (len(worlds) * len(rules) * len(searches)))
    check_jobs(n_jobs)
    check_flag("progress", progress)
    parts: dict[str, Any] = {"model": model, "validation": validation, "fusion": fusion}
    parts |= {"measure": measure, "rule": Never(), "selection": selection, "seed": seed}
    jobs = {}
    for name, world in worlds.items():
        # A binary draw holds only booleans, but a table's model should get the table's own labels.
        task = world.labels.task if isinstance(world, TableWorld) else BOOLEAN
        config = Config.of(task, **parts)
        job = partial(_replicate, name, world, dict(rules), searches, config, parts)
        jobs[f"world {name!r}"] = job
    batches: Iterable[Any] = run_jobs(jobs, replicates, n_jobs)
    if progress:
        from rich.console import Console
        from rich.progress import track

        total = len(worlds) * replicates
        batches = track(batches, "Simulating", total, console=Console(stderr=True))
    return Simulation(pd.DataFrame([row for batch in batches for row in batch], columns=_COLUMNS))


def stopping_step(rule: Rule, curve: Iterable[float]) -> int | None:
    """Return how many sensors `rule` buys, or None if it never stops.

    `curve` lists the score after each step. The scores count as exact, and each sensor costs 1.

    Examples
    --------
    >>> from sensoradd.rules import Plateau
    >>> stopping_step(Plateau(window=1, min_gain=0.02), [0.40, 0.60, 0.605, 0.9])
    3
    """
    check_rule("rule", rule)
    if isinstance(curve, str | Mapping) or not isinstance(curve, Iterable):
        raise TypeError(f"curve must be a list of scores, got {brief(curve)}.")
    scores = list(curve)
    for step, score in enumerate(scores):
        if score == score:  # NaN is a step that could not be judged.
            check_number(f"curve[{step}]", score)
    trace = Trace(tuple(map(float, scores)))
    acquired, reason = _find_stop(rule, lambda steps: [trace.head(steps)], [1.0] * len(trace))
    return acquired if reason else None


def _replicate(
    name: str,
    world: World,
    rules: Mapping[str, Rule],
    searches: Sequence[str],
    config: Config,
    parts: dict[str, Any],
    replicate: int,
) -> list[tuple[Any, ...]]:
    """Return one row of `Simulation.runs` for each rule and search.

    In the world's order, the rules share one run of the controller's own engine, which goes only as
    far as they ask.
    """
    draw = world.draw(config.seed, replicate)
    drawn = BOOLEAN if isinstance(config.task, Binary) else config.task
    labels = replace(Labels.read(draw.y, groups=draw.groups, task=drawn), task=config.task)
    test = evaluator_of("pem", Labels.read(draw.y_test, task=drawn).target)
    sources = list(SensorTable(labels, draw.sensors).sources(config))
    folds = plan_folds(config.validation, labels.target)
    runs = [Run.on(replace(config, candidates=len(sources)), folds)]

    def traces(acquired: int) -> list[Trace]:
        for source in sources[len(runs) - 1 : acquired]:
            runs.append(runs[-1].add(source))
        return runs[acquired].traces

    @cache
    def model_after(acquired: int) -> Predictor:
        return SubsetEvaluator(runs[acquired]).deploy()

    def in_order(rule: Rule) -> _Bought:
        acquired, reason = _find_stop(rule, traces, draw.costs)
        rows = dict.fromkeys(list(draw.columns)[:acquired], len(draw.y))
        return model_after(acquired), acquired, reason, math.fsum(draw.costs[:acquired]), rows

    # The hindsight is the test PEM of the plain mean of the first 1, 2, ... sensors.
    votes, hindsight = Votes.empty(test.neutral.shape), []
    for source in sources:
        cells = Cells.of(source.name, draw.X_test[draw.columns[source.name]])
        readings = cells.conform(source.readings.schema)
        log_ratios = source.train(folds).log_ratios(readings)
        votes = votes.add(source.as_evidence(readings, log_ratios, folds).probabilities)
        hindsight.append(test.score(votes.mean(folds.share)))

    best, rows = max(hindsight), []
    widths = {sensor: len(columns) for sensor, columns in draw.columns.items()}
    for (title, rule), search in product(rules.items(), searches):
        options = parts | {"rule": rule, "task": drawn.name}
        bought = in_order(rule) if search == "order" else _on_demand(draw, search, options)
        model, acquired, reason, cost, read = bought
        new, pilot = model.read(draw.X_test), draw.pilot_rows * (search != "suggest")
        pem = test.score(model.predict(new.readings, new.rows))
        taken = sum(width * (pilot + read.get(sensor, 0)) for sensor, width in widths.items())
        share = taken / (sum(widths.values()) * (len(draw.y) + draw.pilot_rows))
        if world.early_before is not None:
            early = acquired < world.early_before
        else:  # Out of order, a stop is early if the best prefix beats what it kept.
            reached = max(hindsight[:acquired], default=0) if search == "order" else pem
            early = best - reached > _EARLY_GAP
        label = f"{title}, {search}" if len(searches) > 1 else title
        figures = acquired, len(model.sensors), reason, cost, share, pem, early
        rows.append((name, label, replicate, best - pem, *figures))
    return rows


def _on_demand(draw: Draw, search: str, options: dict[str, Any]) -> _Bought:
    """Run a controller on sensors that are paid by the row, at the same price for all the rows."""
    rows = Counter[str]()

    def read(sensor: Sensor, ids: pd.Index) -> Any:
        rows[sensor.name] += len(ids)
        return sensor.data.take(ids).reset_index(drop=True)

    offer = [
        replace(s, data=partial(read, s), cost=0, _row_cost=s.cost / len(draw.y))
        for s in draw.sensors
    ]
    y, groups = (None if each is None else each.to_numpy() for each in (draw.y, draw.groups))
    with warnings.catch_warnings(action="ignore", category=SensorWarning):
        controller = Controller(y, groups=groups, candidates=len(offer), **options)
        while search == "suggest" and (sensor := controller.suggest(offer)):
            controller.step(sensor)
        result = controller.run(offer if search == "last_look" else ())
    return predictor_of(result.model), len(result.acquired), result.reason, result.spent, rows


def _find_stop(
    rule: Rule, traces: Callable[[int], list[Trace]], costs: Sequence[float]
) -> tuple[int, str | None]:
    """Return how many sensors a rule buys, and why it stops, given the `traces` after so many."""
    for acquired, cost in enumerate(costs):
        if reason := refusal(rule, traces(acquired)[0], cost):
            return acquired, reason
        if reason := verdict(rule, *traces(acquired + 1)):
            return acquired + 1, reason
    return len(costs), None


def _check_names(what: str, named: Any, example: str) -> None:
    if not isinstance(named, Mapping) or not all(isinstance(name, str) for name in named):
        raise TypeError(
            f"{what} must map names to {what}, as in {{'mine': {example}}}; got {brief(named)}."
        )
    if not named:
        raise ValueError(f"{what} is empty. Pass at least one, as in {{'mine': {example}}}.")
