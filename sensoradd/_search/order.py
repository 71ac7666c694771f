"""The order in which a run meets its sensors: given beforehand, or learned from these rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sensoradd._data import Binary, Readings, Schema
from sensoradd._search.acquisition import Acquisition
from sensoradd._search.forward import forward_order
from sensoradd._search.run import Run, Step
from sensoradd._search.settling import searched, settled
from sensoradd._search.source import Source
from sensoradd._utils import Floats, subsample
from sensoradd.fusion import Joint
from sensoradd.models._basis import RAMPS_PER_COLUMN
from sensoradd.protocols import Rule
from sensoradd.selection._prune import for_learned_order

OnStep = Callable[[Step], Any]
_State = TypeVar("_State", Run, Acquisition)

_MOST_ROWS, _MOST_LEADERS, _MOST_FEATURES = 2000, 300, 40
"""To bound its memory, forward selection reads this many rows, and this many of the sensors with
the best univariate scores. A sensor with more features than this is tested by its model's score."""

_MOST_REMEMBERED = 10_000
"""A sensor's validated scores are kept until its step, unless they are more than this."""

_MOST_COMPONENTS = 4
"""The scores of many classes are tested by this many of their principal components."""


class GivenOrder:
    """The sensors come in an order that does not depend on these labels."""

    learned = False

    def search(self, run: Run, sources: Iterable[Source], on_step: OnStep | None = None) -> Run:
        """Step through the sources until the rule stops, or the budget refuses one."""
        return _to_the_stop(run, sources, on_step)

    def acquire(
        self, start: Acquisition, sources: Iterable[Source], on_step: OnStep | None = None
    ) -> Acquisition:
        """Search sources that may each have been measured on only some of the rows."""
        return settled(_to_the_stop(start, sources, on_step))

    def offer(self, run: Run) -> Sequence[Source]:
        """Return the sources that a finished run could choose from."""
        return run.sources

    def replay(self, run: Run, sources: Iterable[Source]) -> Run:
        """Repeat a search on other rows, from a fresh run and the sources of `offer`.

        The original stopping point is kept: a fold could stop sooner but never later, which
        would make the estimate too low.
        """
        return reduce(Run.add, sources, run)


class LearnedOrder(GivenOrder):
    """All sensors are available, and their order is learned from the rows that score them.

    That makes noise look useful, so a replay learns the order and the stop afresh.
    """

    learned = True

    def __init__(self, rule: Rule) -> None:
        self._rough = getattr(rule, "stops_late", False)  # Then rough scores will do in a replay.

    def search(self, run: Run, sources: Iterable[Source], on_step: OnStep | None = None) -> Run:
        """Rank the sources, and step to the stop. Those that the budget refuses are skipped.

        After a refusal the rest are ranked again: one may have ranked low only because it is
        redundant with the refused sensor.
        """
        run, scored = self._screen_and_score(run, sources)
        ranked, refusal = _forward(run, list(scored.values())), None
        while ranked and not run.reason:
            source, *ranked = ranked
            if reason := run.refusal(source.cost):
                held = [scored[source.name] for source in run.sources]
                rest = [scored[other.name] for other in ranked if not run.refusal(other.cost)]
                ranked, refusal = _forward(run, rest, held) if rest else [], reason
            else:
                run = _step(run, source, on_step)
        if isinstance(run.folds.task, Binary):
            selection = for_learned_order(run.config.selection, run.trace)
            run = replace(run, config=replace(run.config, selection=selection))
        return run.ended(refusal)

    def acquire(
        self, start: Acquisition, sources: Iterable[Source], on_step: OnStep | None = None
    ) -> Acquisition:
        sources = list(sources)
        if all(source.measured is None for source in sources):
            return searched(start, sources, partial(self.search, on_step=on_step))
        done = searched(start, sources, self.search)  # It may search several times.
        if on_step is not None:
            for step in done.run.steps:
                on_step(step)
        return done

    def offer(self, run: Run) -> Sequence[Source]:
        assert run.screening is not None
        return [run.screening.source(name) for name in run.screening.sources]

    def replay(self, run: Run, sources: Iterable[Source]) -> Run:
        return self.search(replace(run, rough=run.rough and self._rough), sources)

    def _screen_and_score(
        self, run: Run, sources: Iterable[Source]
    ) -> tuple[Run, dict[str, "_Scored"]]:
        """Return the run that has screened all the sources, and each one's univariate score."""
        sources = list(sources)
        run = run.screening_too(sources)
        return _score_each(run, sources if run.screening is None else self.offer(run))


class MarkOrder(LearnedOrder):
    """The sensors are sorted by their univariate scores on these rows, as in selective voting."""

    def search(self, run: Run, sources: Iterable[Source], on_step: OnStep | None = None) -> Run:
        run, scored = self._screen_and_score(run, sources)
        ranked = [entry.source for entry in sorted(scored.values(), key=lambda entry: -entry.score)]
        return GivenOrder.search(self, run, ranked, on_step)


def rank(run: Run, sources: Iterable[Source]) -> list[Source]:
    """Order sources by what each adds to those before it. Required ones come first.

    Those that forward selection does not reach go by their univariate scores on the run's folds.
    """
    return _forward(run, list(_score_each(run, sources)[1].values()))


class _Scored(NamedTuple):
    """A source, its univariate score, and its validated scores on the rows that order it."""

    source: Source
    score: float
    validated: Floats


def _score_each(run: Run, sources: Iterable[Source]) -> tuple[Run, dict[str, _Scored]]:
    rows, scored, validated = subsample(run.folds.y, _MOST_ROWS), {}, {}
    for source in sources:
        evidence = source.validate(run.folds)
        scored[source.name] = _Scored(
            source, run.univariate_score(evidence), run.folds.filled(evidence.log_ratios[rows])
        )
        if evidence.log_ratios.size <= _MOST_REMEMBERED:
            validated[source] = evidence
    return replace(run, validated=validated), scored


def _forward(run: Run, scored: list[_Scored], held: Sequence[_Scored] = ()) -> list[Source]:
    """Order the `scored` sources, given that those `held` have been acquired."""
    folds, rows = run.folds, subsample(run.folds.y, _MOST_ROWS)
    scored = [*held, *sorted(scored, key=lambda entry: (not entry.source.required, -entry.score))]
    ranked, leaders = [entry.source for entry in scored], scored[:_MOST_LEADERS]
    raw = np.array([_is_tested_by_columns(run, entry.source) for entry in leaders], dtype=bool)
    order = forward_order(
        [
            source.readings.take(rows) if columns else _as_readings(scores)
            for (source, _, scores), columns in zip(leaders, raw, strict=True)
        ],
        folds.target.take(rows),
        required=sum(i < len(held) or entry.source.required for i, entry in enumerate(leaders)),
        validated=[entry.validated for entry in leaders],
        discounted=~raw | (folds.clustered.groups is not None),
    )
    return [*(ranked[i] for i in order), *ranked[len(order) :]][len(held) :]


def _as_readings(scores: Floats) -> Readings:
    columns = np.atleast_2d(scores.T)
    if len(columns) > _MOST_COMPONENTS:
        centred = columns - columns.mean(axis=1, keepdims=True)
        columns = np.linalg.eigh(centred @ centred.T)[1][:, -_MOST_COMPONENTS:].T @ centred
    return Readings(Schema(tuple(map(str, range(len(columns)))), (None,) * len(columns)), columns)


def _is_tested_by_columns(run: Run, source: Source) -> bool:
    """Tell whether to test a source's columns, or else its model's score, as `Stack` sees it."""
    categories = source.readings.schema.categories
    width = sum(len(kinds) if kinds else RAMPS_PER_COLUMN for kinds in categories)
    read = isinstance(run.config.fusion, Joint) and not source.learner.ready_made
    return read and width <= _MOST_FEATURES


def _to_the_stop(run: _State, sources: Iterable[Source], on_step: OnStep | None) -> _State:
    for source in sources:
        run = _step(run, source, on_step)
        if run.reason:
            break
    return run.ended()


def _step(run: _State, source: Source, on_step: OnStep | None) -> _State:
    reason = run.refusal(source.cost)
    run = run.refusing(source.name, reason) if reason else run.step(source)
    if on_step is not None:
        on_step(run.last)
    return run
