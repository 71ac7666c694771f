"""One self-contained HTML page for a result."""

import warnings
from base64 import b64encode
from collections.abc import Callable
from importlib.resources import files
from io import BytesIO
from typing import Any

from sensoradd._alarm import OperatingPoint
from sensoradd._archive import PathLike, check_output, write_output
from sensoradd._deploy import Cascade
from sensoradd.baselines import explain
from sensoradd.baselines._explain import kept_sensors
from sensoradd.report import _mistakes, _words
from sensoradd.report._canvas import SIZE, require
from sensoradd.report._plots import plot_frontier, plot_predictions, plot_qrecall, plot_steps
from sensoradd.report._timeline import DEPARTURES, plot_run_ups, plot_timeline
from sensoradd.result import Result, outcome_of, task_of

_MOST_EXPLAINED = 30
"""A larger set gets no section "Why this set?", because each sensor in it costs several refits."""

_PLOTS_OF_ERRORS: dict[str, Any] = {"binary": [plot_qrecall], "regression": [plot_predictions]}


def save(result: Result, path: PathLike, *, alarm: OperatingPoint | Cascade | None = None) -> None:
    """Write an HTML report for whoever decides on the purchase.

    The report gives the decision, the warnings, the plots and the history. It is one file that runs
    no script and fetches nothing. Writing it computes `Result.estimate`, and does not touch
    pyplot's state.

    Parameters
    ----------
    result
        The result to report.
    path
        The file to write. It is written atomically, and never over a journal.
    alarm
        The result's `OperatingPoint` or `Cascade`, if the report should give its error rates and
        its saving.
    """
    outcome = outcome_of(result)
    check_output(path)
    jinja = require("jinja2")
    environment = jinja.Environment(
        autoescape=True, undefined=jinja.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(amount=_words.amount, decimal=_decimal, percent=_words.percent)
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    do_not_buy, about_alarm = _words.is_do_not_buy(result), _mistakes.describe(result, alarm)
    kept = why = None
    if outcome and not do_not_buy and len(result.sensors) <= _MOST_EXPLAINED:
        why = explain(result) if task_of(result).name == "binary" else None
        kept = why.sensors if why else kept_sensors(outcome)
    findings = outcome.acquisition.findings if outcome else {}
    tastes = sorted(findings.items(), key=lambda pair: -pair[1].evidence)
    page = template.render(
        result=result,
        live=outcome is None,
        do_not_buy=do_not_buy,
        headline=_words.headline(result),
        doubtful=_words.doubtful(result),
        findings=_words.findings(result, about_alarm["findings"], kept),
        alarm=about_alarm,
        plots=_draw_all(result, about_alarm["point"]),
        measure=_words.measure_name(result),
        confusion=_mistakes.confusion(result),
        kept=kept,
        stability=result.stability.to_dict(),
        why=why,
        history=result.history.to_dict("records"),
        departures=DEPARTURES,
        alone=outcome and outcome.alone,
        shared=outcome and any(source.shared for source in outcome.acquisition.sources),
        tastes=[{"sensor": s, "found": found, "kept": s in result.sensors} for s, found in tastes],
    )
    write_output(path, page.encode())


def _decimal(number: float, sign: str = "") -> str:
    return f"{number:{sign}z.3f}" if number == number else ""


def _draw_all(result: Result, point: OperatingPoint | None) -> dict[str, str]:
    if result.history.empty:
        return {}
    plots = [plot_steps, *_PLOTS_OF_ERRORS.get(task_of(result).name, []), plot_frontier]
    if outcome_of(result) is None:
        plots = [plot_timeline]
    drawn = {plot.__name__: _draw(plot, result) for plot in plots}
    if point and point.by_event:
        drawn["plot_run_ups"] = _draw(plot_run_ups, point)
    return drawn


def _draw(plot: Callable[[Any, Any], Any], subject: Any) -> str:
    """Return a plot as the data URL of an SVG image. The caller's matplotlib style is ignored."""
    image = BytesIO()
    # Text is left to the browser, which has fonts for scripts that matplotlib's lacks.
    style = ["default", {"svg.fonttype": "none", "svg.hashsalt": "sensoradd"}]
    with require("matplotlib.style").context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure = require("matplotlib.figure").Figure(SIZE, layout="constrained")
        plot(subject, figure.subplots())
        figure.savefig(image, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(image.getvalue()).decode()}"
