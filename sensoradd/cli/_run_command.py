"""`sensoradd run`: from a labelled table to a decision, a report and a model."""

import re
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from sensoradd import rules
from sensoradd._alarm import NO_TIMES, ON_AVERAGE, Aim, OperatingPoint
from sensoradd._data import Binary
from sensoradd._deploy import Cascade, predictor_of
from sensoradd._utils import check_number, listing
from sensoradd._utils.parallel import check_jobs
from sensoradd.cli import _options
from sensoradd.cli._errors import check_outputs, write_each
from sensoradd.cli._options import FUSIONS, RULES, Number, Text, Texts, choice, option
from sensoradd.cli._output import (
    alarm_facts,
    console,
    print_data,
    show_facts,
    showing_folds,
    step_printer,
)
from sensoradd.cli._tables import LabelledTable, Reader, Roles, read_study
from sensoradd.cli._tables.labelled import named_sensors
from sensoradd.cli._tables.prepared import as_span
from sensoradd.cli._tables.spellings import parse
from sensoradd.measures import specificity_at
from sensoradd.measures._evaluator import MEASURE_NAMES
from sensoradd.measures._rates import RATES
from sensoradd.result import Result, result_of, summarise
from sensoradd.selection import Prune
from sensoradd.validation import Prequential

_MEASURES = (*MEASURE_NAMES, "specificity")


@dataclass(frozen=True)
class _SetLimits:
    """The options that limit the kept set."""

    max_sensors: Annotated[int | None, option("N", "Keep at most N sensors.")] = None
    max_cost: Annotated[Number, option("COST", "Keep a set that costs at most this.")] = None
    min_score: Annotated[Number, option("SCORE", "Keep the cheapest set that scores this.")] = None
    keep: Annotated[Texts, option("SENSORS", "Keep exactly these: 'a,b'. Repeatable.")] = None

    def selection(self) -> Prune:
        """Check the limits, and return the selection that keeps to them."""
        check_number("--max-sensors", 1 if self.max_sensors is None else self.max_sensors, 1)
        check_number("--max-cost", self.max_cost or 0, 0)
        check_number("--min-score", self.min_score or 0, -1, 1)
        limits = {name: value for name, value in vars(self).items() if name != "keep"}
        if self.keep and any(limit is not None for limit in limits.values()):
            raise ValueError("--keep names the set, so it takes no limits on it. Leave one out.")
        return Prune(**limits)


@dataclass(frozen=True)
class _Request:
    """The options of the alarm, named as the arguments of `Result.operating_point`."""

    sensitivity: Annotated[Number, option("SHARE", "Catch this share of positives.")] = None
    specificity: Annotated[Number, option("SHARE", "Or pass this share of negatives.")] = None
    precision: Annotated[Number, option("SHARE", "Or be right in this share of alarms.")] = None
    quota: Annotated[Number, option("SHARE", "Or alarm on this share or number of rows.")] = None
    costs: Annotated[Text, option("MISS:FALSE", "Or weigh a miss and a false alarm: 50:1.")] = None
    false_alarm_every: Annotated[Text, option("SPAN", "Or a false alarm in so long: 30D.")] = None
    persist: Annotated[int, option("N", "Sound only from N rows in a row.")] = 1
    confidence: Annotated[Number, option("SHARE", "How sure to be of the rate: 0.9.")] = None
    prevalence: Annotated[Number, option("SHARE", "The share of positives in service.")] = None
    cascade: Annotated[Number, option("TOLERANCE", "Read sensors in turn; lose this much.")] = None

    def aim(self) -> Aim | None:
        """Check the options, and return the aim if they give one."""
        check_number("--cascade", self.cascade or 0, 0, 1)
        aim = {name: value for name, value in vars(self).items() if name != "cascade"}
        if self.costs is not None:
            aim["costs"] = tuple(map(parse, re.split(" *[:,;] *", self.costs.strip())))
            if len(aim["costs"]) != 2 or None in aim["costs"]:
                raise ValueError(f"--costs takes two numbers, such as 50:1; got {self.costs!r}.")
        if self.quota is not None and self.quota.is_integer():
            aim["quota"] = int(self.quota)
        aim["false_alarm_every"] = self.false_alarm_every and as_span(self.false_alarm_every)
        if self.persist == 1 and all(aim[name] is None for name in aim.keys() - {"persist"}):
            return None
        try:
            return Aim(**aim)
        except ValueError as error:
            names = re.compile(rf"\b({'|'.join(aim)})\b")
            message = names.sub(lambda name: f"--{name[0].replace('_', '-')}", str(error))
            raise ValueError(message) from error

    def alarm(self, result: Result) -> OperatingPoint | Cascade | None:
        """Return the operating point or the cascade that was asked for, if any."""
        if (aim := self.aim()) is not None:
            return result.operating_point(**vars(aim), cascade=self.cascade)
        return None if self.cascade is None else result.cascade(self.cascade)


def _show_alarm(alarm: OperatingPoint | Cascade | None, out: Console) -> dict[str, Any]:
    """Describe an alarm, and return what it adds to the JSON."""
    facts, data = [], {}
    if isinstance(alarm, OperatingPoint):
        rates = {name: getattr(alarm, name) for name in RATES}
        rates["precision"] = f"{alarm.precision}, at a prevalence of {alarm.prevalence:.3g}"
        facts += [*alarm_facts(predictor_of(alarm.model), rates, alarm.by_event), ("", ON_AVERAGE)]
        data["operating_point"] = alarm.to_dict()
    if isinstance(model := getattr(alarm, "model", alarm), Cascade):
        stages = ", then ".join(" and ".join(names) for names in model.stages["sensors"])
        facts += [("Cascade", stages), ("", str(model))]
        data["cascade"] = model.to_dict()
    show_facts(facts, out)
    return data


@dataclass(frozen=True)
class _SearchOptions:
    """The options that say how sensors are tried."""

    rule: Annotated[Text, option("NAME", f"When to stop: {', '.join(RULES)}.")] = None
    budget: Annotated[Number, option("COST", "Spend at most this on trials.")] = None
    target: Annotated[Number, option("SCORE", "Also stop at this score.")] = None
    fusion: _options.Fusion = "joint"
    measure: Annotated[Text, option("NAME", f"What decides: {', '.join(_MEASURES)}.")] = None
    prequential: Annotated[int | None, option("DELAY", "Learn from rows this far back.")] = None
    seed: Annotated[int, option("N", "Seeds the bootstrap.")] = 0
    jobs: _options.Jobs = 1

    def parts(self, sensitivity: float | None) -> dict[str, Any]:
        """Check the options, and return them as the library's parts."""
        check_jobs(self.jobs)
        check_number("--budget", self.budget or 0, 0)
        check_number("--target", self.target or 0, -1, 1)
        check_number("--prequential", self.prequential or 0, 0)
        measure: Any = self.measure and choice("--measure", self.measure, _MEASURES)
        if measure == "specificity" and sensitivity is None:
            raise ValueError("--measure specificity needs the --sensitivity at which to take it.")
        return {
            "rule": self.rule and RULES[choice("--rule", self.rule, RULES)],
            "fusion": FUSIONS[choice("--fusion", self.fusion, FUSIONS)](),
            "measure": specificity_at(sensitivity or 0) if measure == "specificity" else measure,
            "validation": None if self.prequential is None else Prequential(delay=self.prequential),
            "seed": self.seed,
            "n_jobs": self.jobs,
        }


def run(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The labelled table.")],
    *,
    roles: Roles,
    search: _SearchOptions,
    limits: _SetLimits,
    request: _Request,
    report: Annotated[Path | None, option("PAGE", "Write an HTML report here.")] = None,
    save: Annotated[Path | None, option("MODEL", "Write the model here, for predict.")] = None,
    reader: Reader,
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
    aim = request.aim()
    parts = search.parts(request.sensitivity) | {"selection": limits.selection()}
    check_outputs({"--report": report, "--save": save}, file, roles.sensors)
    if report is not None and not all(map(find_spec, ["jinja2", "matplotlib"])):
        raise ImportError("--report needs an extra: pip install 'sensoradd[plot]'")
    study = read_study(file, roles, reader)
    wants_alarm = aim is not None or request.cascade is not None
    if wants_alarm and not isinstance(task := study.offer.labels.task, Binary):
        raise ValueError(
            f"Thresholds and cascades serve binary labels only, not --task {task.name}. Leave "
            "those options out, or say with --positive which labels should alarm."
        )
    if aim and aim.is_timed and study.offer.labels.stamps is None:
        raise ValueError(NO_TIMES)
    keep, out = named_sensors("--keep", limits.keep, study.offer.sensors), console(stderr=as_json)
    result, missed = _decide(study, search, parts, keep, out)

    def write_report(path: Path) -> None:
        from sensoradd.report import save as save_report

        save_report(result, path, alarm=alarm)

    def write_model(path: Path) -> None:
        model = alarm.model if isinstance(alarm, OperatingPoint) else alarm or result.model
        predictor_of(model).remembering(reader.notation, study.classes).save(path)

    try:
        alarm, unmet = request.alarm(result), ""
    except ValueError as error:  # The result stands, but its model is not the one asked for.
        alarm, unmet, save = None, f"{error} No model was saved." if save else str(error), None
    about_alarm = _show_alarm(alarm, out)
    if as_json:
        would_help = {"would_help": missed} if missed else {}
        print_data(result.to_dict() | about_alarm | study.omitted | would_help)
    for path in write_each({report: write_report, save: write_model}):
        show_facts([("Report" if path == report else "Model", str(path))], out)
    if unmet:
        raise ValueError(unmet)


def _decide(
    study: LabelledTable,
    search: _SearchOptions,
    parts: dict[str, Any],
    keep: list[str],
    out: Console,
) -> tuple[Result, list[str]]:
    """Search the study's sensors, and print its account, the steps and the summary.

    Also return the untried sensors that would clearly have helped.
    """
    order = "from the sensors file" if study.offer.ordered else "learned from these rows"
    show_facts([*study.account, ("Order", order)], out)
    progress, table = console(stderr=True), study.offer
    progress.print()
    rule = parts["rule"] or table.default_rule()
    rule = rule if search.budget is None else rule | rules.Budget(search.budget)
    rule = rule if search.target is None else rules.Target(search.target) | rule
    outcome = table.search(step_printer(progress), **parts | {"rule": rule})
    findings = table.untried_findings(outcome) if table.ordered else {}
    outcome.acquisition = replace(outcome.acquisition, findings=findings)
    progress.print("Estimating the score on new rows...")
    with showing_folds(progress):
        result = result_of(outcome)
        if not result.acquired:
            raise ValueError("--budget does not cover the first sensor. Raise it.")
        if untried := [name for name in keep if name not in result.acquired]:
            raise ValueError(
                f"--keep names {listing(untried)}, which the search stopped before. Pass --rule "
                "never, or mark it as required in the sensors file."
            )
        result = result.choose(keep) if keep else result
        out.print()
        show_facts(summarise(result), out)
    if any(warning.code == "missing_code" for warning in result.warnings):
        again = " to prepare" if study.prepared else ""
        show_facts([("Note", f"To read such a code as a gap, pass it{again} as --missing.")], out)
    if missed := [name for name, found in findings.items() if found.clear]:
        advice = "Put them earlier in the sensors file, or leave the order to be learned."
        note = f"Untried, but would clearly help: {listing(missed, 30)}. {advice}"
        show_facts([("Note", note)], out)
    return result, missed
