"""`sensoradd run`: from a labelled table to a decision, a report and a model."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from sensoradd import rules
from sensoradd._alarm import OperatingPoint
from sensoradd._deploy import Cascade, predictor_of
from sensoradd._search import SensorTable
from sensoradd._utils import check_number, listing
from sensoradd._utils.parallel import check_jobs
from sensoradd.cli import _deciding, _options
from sensoradd.cli._errors import check_outputs, write_each
from sensoradd.cli._options import FUSIONS, RULES, choice, option
from sensoradd.cli._output import console, print_json, show_facts, showing_folds, step_printer
from sensoradd.cli._tables import Reader, Roles, Study, read_study
from sensoradd.measures._tasks import MEASURE_NAMES
from sensoradd.protocols import Rule
from sensoradd.result import Result, result_of, summarise
from sensoradd.validation import Prequential


def run(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The labelled table.")],
    label: Annotated[
        str | None, option("COLUMN", "The labels. A prepared table names its own.", "--label")
    ] = None,
    positive: _options.Positive = None,
    task: _options.Task = None,
    weight: Annotated[str | None, option("COLUMN", "How much each row counts.")] = None,
    group: _options.Group = None,
    id_column: Annotated[str | None, option("COLUMN", "Names the rows.", "--id")] = None,
    time: Annotated[str | None, option("COLUMN", "Puts the rows in order.", "--time")] = None,
    time_format: _options.TimeFormat = None,
    ignore: _options.Ignore = None,
    use: _options.Use = None,
    categorical: _options.Categorical = None,
    sensors: Annotated[
        Path | None,
        option("FILE", "A table of sensor, columns, order, cost, keep_cost, shared and required."),
    ] = None,
    rule: Annotated[
        str | None,
        option(
            "NAME",
            f"When to stop: {', '.join(RULES)}.  [default: thorough, or default given an order]",
        ),
    ] = None,
    budget: Annotated[
        float | None, option("COST", "Spend at most this on trials; a sensor costs 1 by default.")
    ] = None,
    target: Annotated[float | None, option("SCORE", "Also stop at this score.")] = None,
    fusion: Annotated[
        str | None, option("NAME", f"How to fuse: {', '.join(FUSIONS)}.  [default: joint]")
    ] = None,
    measure: Annotated[
        str | None,
        option(
            "NAME",
            f"What decides: {', '.join(MEASURE_NAMES)}.  [default: by the task]",
        ),
    ] = None,
    prequential: Annotated[
        int | None,
        option("DELAY", "Score each row from earlier rows only; labels come DELAY rows late."),
    ] = None,
    max_sensors: _deciding.MaxSensors = None,
    max_cost: _deciding.MaxCost = None,
    min_score: _deciding.MinScore = None,
    keep: _deciding.Keep = None,
    sensitivity: _deciding.Sensitivity = None,
    specificity: _deciding.Specificity = None,
    precision: _deciding.Precision = None,
    quota: _deciding.Quota = None,
    costs: _deciding.Costs = None,
    confidence: _deciding.Confidence = None,
    prevalence: _deciding.Prevalence = None,
    cascade: _deciding.Tolerance = None,
    seed: Annotated[int, option("N", "Seeds the bootstrap.")] = 0,
    jobs: _options.Jobs = 1,
    report: Annotated[Path | None, option("PAGE", "Write an HTML report here.")] = None,
    save: Annotated[Path | None, option("MODEL", "Write the model here, for predict.")] = None,
    missing: _options.Missing = None,
    below_limit: _options.BelowLimit = None,
    dots: _options.Dots = "first",
    no_header: _options.NoHeader = False,
    encoding: _options.Encoding = "utf-8",
    decimal: _options.Decimal = None,
    sheet: _options.Sheet = None,
    as_json: _options.JsonFlag = False,
) -> None:
    """Choose the sensors to keep, from a labelled table.

    FILE is CSV or TSV (also gzipped), Excel, Parquet or ARFF, with a row for each object. Columns
    called <sensor>.<feature> form one sensor; any other column is its own. Unless --sensors gives
    an order, the most useful are tried first, and the estimate accounts for that.

    \b
    Example:
      sensoradd run pumps.csv --label faulty --group site --report pumps.html --save pumps.model
    """
    chosen = None if rule is None else RULES[choice("--rule", rule, RULES)]
    limits = _limits(budget, target)
    check_jobs(jobs)
    parts: dict[str, Any] = {
        "fusion": None if fusion is None else FUSIONS[choice("--fusion", fusion, FUSIONS)](),
        "measure": None if measure is None else choice("--measure", measure, MEASURE_NAMES),
        "selection": _deciding.selection_of(max_sensors, max_cost, min_score, keep),
    }
    request = _deciding.Request.of(
        cascade,
        sensitivity=sensitivity,
        specificity=specificity,
        precision=precision,
        quota=quota,
        costs=costs,
        confidence=confidence,
        prevalence=prevalence,
    )
    if prequential is not None:
        check_number("--prequential", prequential, 0)
        parts["validation"] = Prequential(delay=prequential)
    check_outputs({"--report": report, "--save": save}, file, sensors)
    if report is not None and not all(map(find_spec, ["jinja2", "matplotlib"])):
        raise ImportError("--report needs an extra: pip install 'sensoradd[plot]'")
    roles = Roles(
        label=label,
        positive=positive,
        group=group,
        ignore=ignore,
        use=use,
        categorical=categorical,
        id=id_column,
        time=time,
        time_format=time_format,
        sensors=sensors,
        task=_options.task_named(task),
        weight=weight,
    )
    reader = Reader(encoding, decimal, sheet, not no_header, missing, below_limit, dots)
    study = read_study(file, roles, reader)
    request.check(study.labels.task)
    keep = keep and _deciding.names_to_keep(keep, [sensor.name for sensor in study.sensors])
    out = console(stderr=as_json)
    show_facts(study.account, out)
    progress = console(stderr=True)
    progress.print()
    table = SensorTable(study.labels, study.sensors, study.ordered)
    parts["rule"] = limits(chosen or table.default_rule())
    outcome = table.search(step_printer(progress), seed=seed, n_jobs=jobs, **parts)
    progress.print("Running it all again in folds, for the estimate...")
    with showing_folds(progress):
        result = result_of(outcome)
        if keep and result.acquired:
            result = _kept(result, keep)
        summary = summarise(result)
    if not result.acquired:
        raise ValueError(f"--budget {budget:g} does not cover the first sensor. Raise it.")
    out.print()
    show_facts(summary, out)
    if any(warning.code == "missing_code" for warning in result.warnings):
        again = "" if study.window is None else " to prepare"
        show_facts([("Note", f"To read such a code as a gap, pass it{again} as --missing.")], out)
    try:
        alarm = request.alarm(result)
    except ValueError as error:  # The result stands, but its model is not the one asked for.
        _write_outputs(study, result, None, report, None, as_json)
        raise ValueError(f"{error} No model was saved." if save else str(error)) from error
    if alarm is not None:
        show_facts(_deciding.alarm_facts(result, alarm), out)
    _write_outputs(study, result, alarm, report, save, as_json)


def _kept(result: Result, names: list[str]) -> Result:
    if untried := [name for name in names if name not in result.acquired]:
        raise ValueError(
            f"--keep names {listing(untried)}, which the search stopped before. Pass --rule never, "
            "or mark it as required in the sensors file."
        )
    return result.choose(names)


def _write_outputs(
    study: Study,
    result: Result,
    alarm: OperatingPoint | Cascade | None,
    report: Path | None,
    save: Path | None,
    as_json: bool,
) -> None:
    def write_report(path: Path) -> None:
        from sensoradd.report import save as save_report

        save_report(result, path, alarm=alarm)
        show_facts([("Report", str(path))], console(stderr=as_json))

    def write_model(path: Path) -> None:
        predictor = predictor_of(_deciding.model_of(result, alarm))
        predictor.remembering(study.notation, study.window, study.classes).save(path)
        show_facts([("Model", str(path))], console(stderr=as_json))

    def write_json() -> None:
        print_json(result, **_deciding.alarm_data(result, alarm))

    files = [(report, write_report), (save, write_model)]
    writers = {str(path): partial(write, path) for path, write in files if path is not None}
    write_each(writers | ({"--json": write_json} if as_json else {}))


def _limits(budget: float | None, target: float | None) -> Callable[[Any], Rule]:
    """Check the limits, and return what adds them to a rule."""
    if budget is not None:
        check_number("--budget", budget, 0)
    if target is not None:
        check_number("--target", target, -1, 1)

    def limited(rule: Any) -> Any:
        rule = rule if budget is None else rule | rules.Budget(budget)
        return rule if target is None else rules.Target(target) | rule

    return limited
