"""A run, and the step that takes one more sensor from its readings to a verdict.

A run never changes: each step returns the next one. So a step that fails leaves no trace, an old
result stays as it was, and the simulator and the estimate can run the controller's own code.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from sensoradd._search.affordable import Affordable
from sensoradd._search.config import Config
from sensoradd._search.screening import Plan, Screening
from sensoradd._search.source import Source
from sensoradd._utils import Bools, Floats, SensorWarning, rarer_count
from sensoradd.fusion._joint.fusion import refined
from sensoradd.fusion._refit import start_tally
from sensoradd.measures._evaluator import Evaluator, evaluator_of
from sensoradd.protocols import Evidence, Folds, Tally
from sensoradd.rules import refusal, verdict
from sensoradd.trace import Trace


@dataclass(frozen=True)
class Step:
    """What one sensor did to the fused ranking, and whether to stop.

    Attributes
    ----------
    sensor
        Its name.
    pem, score
        PEM and the deciding measure, with all sensors so far. For binary labels they are equal by
        default. For several classes PEM is their mean against the rest, and for numbers Somers' D.
    gain, stderr
        The change in `score`, at the first step over chance, and its paired standard error.
    coverage
        The share of rows on which the sensor has a reading.
    spent
        The cost of all sensors so far.
    stop, reason
        Whether to stop, and why.
    rows
        How many labelled rows the step was judged on. They are those on which this sensor and the
        earlier ones were all measured.
    """

    sensor: str
    pem: float
    score: float
    gain: float
    stderr: float
    coverage: float
    spent: float
    stop: bool
    reason: str | None
    rows: int


@dataclass(frozen=True, eq=False)
class Run:
    """The sensors acquired so far, and how their fusion has scored.

    Attributes
    ----------
    tally, fused
        The fusion's cross-validation state, and its validated score for each scored row.
    affordable
        The best set within the selection's limits, if it has any. The rule must stop on it too.
    screening
        What the checks on the readings have found. Runs that only replay another have none.
    steps, measures
        For each acquired sensor, its `Step` and the built-in measures after it.
    last, reason
        The latest step, which may be a refusal, and why the run has stopped, if it has.
    rough
        Whether steps are scored without the fusion's slow members, to save time in a replay.
    untasted
        If tastes chose any of its sensors, the rows that they never saw. Only those can judge it.
    validated
        The evidence, on these folds, of some sensors that are yet to be added.
    """

    config: Config
    folds: Folds
    evaluator: Evaluator
    tally: Tally
    trace: Trace
    fused: Floats
    last: Step
    affordable: Affordable | None
    screening: Screening | None = None
    sources: tuple[Source, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    steps: tuple[Step, ...] = ()
    measures: tuple[dict[str, float], ...] = ()
    reason: str | None = None
    rough: bool = False
    untasted: Bools | None = None
    validated: Mapping[Source, Evidence] = field(default_factory=dict)

    @classmethod
    def start(cls, config: Config, plan: Plan) -> "Run":
        """Return the run on the caller's rows before any sensor. It screens what it is given."""
        screening = Screening.start(plan)
        return cls.on(replace(config, validation=plan.validation), screening.plan.folds, screening)

    @classmethod
    def on(cls, config: Config, folds: Folds, screening: Screening | None = None) -> "Run":
        """Return the run on these folds before any sensor."""
        scored = folds.clustered.take(folds.scored)
        if not rarer_count(scored.y):
            raise ValueError(
                f"The {len(scored.y)} rows that the validation scores are all of one class or "
                "value, so no ranking can be judged. Score more rows, or use CrossFit()."
            )
        evaluator = evaluator_of(config.measure, scored, config.seed)
        scale: dict[str, Any] = {"chance": evaluator.chance, "ceiling": evaluator.ceiling}
        trace = Trace(**scale, candidates=config.candidates, rarer=evaluator.rarer)
        tally, fused = start_tally(config.fusion, folds), evaluator.neutral
        origin = Step("", 0.0, evaluator.chance, 0.0, 0.0, 0.0, 0.0, False, None, len(folds.y))
        affordable = Affordable.start(config.selection, evaluator.chance)
        return cls(config, folds, evaluator, tally, trace, fused, origin, affordable, screening)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of its sensors, in order."""
        return tuple(source.name for source in self.sources)

    @property
    def plan(self) -> Plan:
        """The caller's rows, and how a run that screens them has folded them."""
        assert self.screening is not None
        return self.screening.plan

    @property
    def traces(self) -> list[Trace]:
        """The traces on which the rule must stop."""
        return self.affordable.traces(self.trace) if self.affordable else [self.trace]

    def refusal(self, cost: float) -> str | None:
        """Return the rule's reason not to buy a sensor at `cost`, if it has one."""
        return refusal(self.config.rule, self.trace, cost)

    def refusing(self, name: str, reason: str) -> "Run":
        """Return the run that has stopped rather than buy a sensor."""
        unchanged: dict[str, Any] = {"gain": 0.0, "stderr": 0.0, "coverage": 0.0}
        last = replace(self.last, sensor=name, stop=True, reason=reason, **unchanged)
        return replace(self, last=last, reason=reason)

    def screening_too(self, sources: Sequence[Source]) -> "Run":
        """Return the run that has screened these readings, without adding them."""
        return self.following(self.screening.with_readings(sources)) if self.screening else self

    def step(self, source: Source) -> "Run":
        """Screen a sensor's readings, and add them."""
        if self.screening is None:
            return self.add(source)
        screening = self.screening.with_readings([source]).with_faults_of(source.name)
        return self.following(screening).add(source)

    def add(self, source: Source) -> "Run":
        """Validate a sensor's model, fuse it with the others, measure that, and ask the rule."""
        if self.screening is not None:
            source = self.screening.source(source.name)  # On the rows in use.
        evaluator = self.evaluator
        evidence = self.validated.get(source) or source.validate(self.folds)
        tally = self.tally.add(evidence)
        tally = tally if self.rough else refined(tally)
        fused = tally.scores()

        measures, score, deviation = evaluator.assess(fused)
        trace = self.trace.extend(score, source.cost, self.univariate_score(evidence), deviation)
        if self.sources:
            stderr = trace.stderr(-1, -2)
        else:
            stderr = float(np.linalg.norm(deviation - evaluator.deviation(self.fused)))

        sources, best = (*self.sources, source), self.affordable
        best = best and best.after(self.config.selection, sources, trace, tally, evaluator)
        run = replace(self, sources=sources, tally=tally, trace=trace, affordable=best)
        reason = verdict(self.config.rule, *run.traces)
        step = Step(
            sensor=source.name,
            pem=measures["pem"],
            score=score,
            gain=score - (self.steps[-1].score if self.steps else evaluator.chance),
            stderr=stderr,
            coverage=float(source.readings.present.mean()),
            spent=trace.spent,
            stop=reason is not None,
            reason=reason,
            rows=len(self.folds.y),
        )
        return replace(
            run,
            fused=fused,
            last=step,
            evidence=(*self.evidence, evidence),
            steps=(*self.steps, step),
            measures=(*self.measures, measures),
            reason=reason,
        )

    def following(self, screening: Screening) -> "Run":
        """Return the run under a new screening. If its rows or folds have changed, replay it."""
        if screening is self.screening:
            return self
        if screening.plan.folds is self.folds:
            return replace(self, screening=screening)
        config = replace(self.config, validation=screening.plan.validation)
        run = reduce(Run.add, self.sources, Run.on(config, screening.plan.folds, screening))
        return replace(run, reason=self.reason)

    def record(self, step: int) -> dict[str, Any]:
        """Return the figures of a step, for the history."""
        errors = {"mark": self.trace.marks[step], "score_stderr": self.trace.stderr(step)}
        return self.measures[step] | asdict(self.steps[step]) | errors

    def univariate_score(self, evidence: Evidence) -> float:
        """Return the score of one sensor's model alone."""
        return self.evaluator.score(self.folds.filled(evidence.log_ratios[self.folds.scored]))

    @property
    def warnings(self) -> tuple[SensorWarning, ...]:
        """What screening has found so far."""
        return () if self.screening is None else self.screening.warnings

    def ranking(self, scores: Floats) -> pd.Series:
        """Return scores of the scored rows by the caller's row ids, best first."""
        ranking = self.plan.by_id(self.folds.task.ranked_by(scores))[0].rename("score")
        return ranking.sort_values(ascending=False, kind="stable")

    def ended(self, reason: str | None = None) -> "Run":
        """Return the run once no sensor is left to try."""
        return replace(self, reason=self.reason or reason or "exhausted")
