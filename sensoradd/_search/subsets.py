"""Scores subsets of a run's sensors for a selection, and trains the subset that it chooses."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from sensoradd._deploy import Member, Predictor, profiles_of
from sensoradd._search.run import Run
from sensoradd._search.source import Source
from sensoradd._utils import Floats, check_count, subsample
from sensoradd.fusion._joint.fusion import refined
from sensoradd.protocols import Tally
from sensoradd.sensor import Prices

_SOFT_ROWS = 5000
"""Soft labels matter only where rows are few, so a sample this large will do for them."""

_KEPT_TALLIES = 5
"""Tallies to cache, since a search scores a few sets after the one that it chooses. A table longer
than the sample caches only the latest, to save memory."""


class SubsetScorer:
    """The `Pool` that a selection sees. If `rough`, the fusion's slow members are left out.

    Attributes
    ----------
    tried
        The score of every set that has been looked at.
    kept
        The set that was chosen, once one has been.
    sample
        The scored rows on which each set's fused scores are remembered.
    """

    def __init__(self, run: Run, rough: bool) -> None:
        self._run, self._is_rough, self.trace = run, rough, run.trace
        self.prices = Prices(run.sources)
        self.keep_costs = [self.prices.total([i]) for i in range(len(run.sources))]
        self.required = [i for i, source in enumerate(run.sources) if source.required]
        self.tried: dict[tuple[int, ...], float] = {}
        self.kept: tuple[int, ...] = ()
        self._latest: dict[tuple[int, ...], Tally] = {}
        self.sample = subsample(run.evaluator.y, _SOFT_ROWS)
        self._short = len(self.sample) == len(run.evaluator.y)
        self._sampled: dict[tuple[int, ...], Floats] = {}
        self._soft_losses: dict[tuple[int, ...], Callable[[Floats], float]] = {}
        has_slow_members = not rough and hasattr(run.tally, "refine")
        self._rough = SubsetScorer(run, rough=True) if has_slow_members else None

    @property
    def rough(self) -> "SubsetScorer":
        """The pool without the fusion's slow members."""
        return self._rough or self

    def score(self, sensors: Sequence[int]) -> float:
        """Return the validated score of these sensors, fused."""
        key = self._checked(sensors)
        if key not in self.tried:
            if not key:
                self.tried[key] = self.trace.chance
            elif self._was_a_step(key):
                self.tried[key] = self.trace.scores[key[-1]]
            else:
                self.tried[key] = self._run.evaluator.score(self._fused(key))
        return self.tried[key]

    def cost(self, sensors: Sequence[int]) -> float:
        """Return what keeping these sensors costs, with each shared cost paid once."""
        return self.prices.total(self._checked(sensors))

    def usefulness(self, sensors: Sequence[int]) -> Floats:
        """Return what each of these sensors adds to the others."""
        return self._tally(self._checked(sensors)).usefulness()

    def stderr(self, sensors: Sequence[int], others: Sequence[int]) -> float:
        """Return the paired standard error of the difference between two sets' scores."""
        fused = self._on_sample if self._short else self._fused
        first, second = (fused(self._checked(s)) for s in (sensors, others))
        deviation = self._run.evaluator.deviation
        return float(np.linalg.norm(deviation(first) - deviation(second)))

    def soft_loss(self, sensors: Sequence[int], reference: Sequence[int]) -> float:
        """Return the share of the range that `sensors` lose, with `reference` as soft labels."""
        own, best = self._checked(sensors), self._checked(reference)
        if best not in self._soft_losses:
            scores = self._on_sample(best)
            self._soft_losses[best] = self._run.evaluator.soft_loss(scores, self.sample)
        return self._soft_losses[best](self._on_sample(own))

    def seen(self) -> list[tuple[float, Floats]]:
        """Return the score of each set that has been fused, and its scores of the `sample`."""
        return [(self.score(sensors), fused) for sensors, fused in [*self._sampled.items()]]

    def release(self) -> None:
        """Free the tallies that were kept for a search. Each may hold a table of features."""
        self._latest = {}

    def _was_a_step(self, sensors: tuple[int, ...]) -> bool:
        """Tell whether the trace has this set's score.

        A steadied step has more trees than any set's own, and scores higher, so nothing could
        be pruned. Its score stands only once it is settled that all sensors are kept.
        """
        prefix = bool(sensors) and sensors[-1] == len(sensors) - 1
        all_kept = len(sensors) == len(self.kept) == len(self.trace)
        comparable = all_kept or not getattr(self._run.tally, "earlier", ())
        return prefix and comparable and self._is_rough == self._run.rough

    def _on_sample(self, sensors: tuple[int, ...]) -> Floats:
        if sensors not in self._sampled:
            self._fused(sensors)
        return self._sampled[sensors]

    def _fused(self, sensors: tuple[int, ...]) -> Floats:
        fused = self._tally(sensors).scores() if sensors else self._run.evaluator.neutral
        self._sampled[sensors] = fused[self.sample]
        return fused

    def _tally(self, sensors: tuple[int, ...]) -> Tally:
        """Return the tally of these sensors. The last few are kept: one is often the choice."""
        if sensors not in self._latest:
            self._latest = dict([*self._latest.items()][1 - _KEPT_TALLIES :] if self._short else [])
            tally = self._run.tally
            if len(sensors) < len(self.trace) or not self._was_a_step(sensors):
                tally = tally.keep(sensors) if self._is_rough else refined(tally.keep(sensors))
            self._latest[sensors] = tally
        return self._latest[sensors]

    def _checked(self, sensors: Iterable[int]) -> tuple[int, ...]:
        key = sorted(set(sensors))
        for position in key[:1] + key[-1:]:
            check_count("A selection's sensor position", position, 0, len(self.trace) - 1)
        return tuple(map(int, key))


class SubsetEvaluator(SubsetScorer):
    """A subset scorer that holds the positions `kept`: those `chosen`, or else the selection's.

    Attributes
    ----------
    compared, screened
        The scores and the rough scores of the sets that the selection looked at. Later questions
        leave them alone, so that what follows from them does not depend on when it is asked for.
    rivals
        What `seen` gave for those sets.
    """

    def __init__(self, run: Run, chosen: Sequence[int] | None = None) -> None:
        super().__init__(run, rough=False)
        if chosen is None:
            chosen = run.config.selection.select(self) if run.sources else ()
        self.kept = self._checked([*chosen, *self.required])
        self.rivals = [*self.seen(), *(self._rough.seen() if self._rough else ())]
        if len(self.kept) == len(run.sources) and self._was_a_step(self.kept):
            self.tried.pop(self.kept, None)  # The last step's trees now replace the set's own.
            self.release()
        self.compared, self.screened = dict(self.tried), dict(self.rough.tried)
        if self._rough:
            self._rough.release()

    @cached_property
    def fused(self) -> Floats:
        """The validated score of each scored row, from the chosen sensors."""
        return self._fused(self.kept)

    def keeping(self, chosen: Sequence[int]) -> "SubsetEvaluator":
        """Return the pool with another set kept. It remembers the sets that were tried."""
        other = SubsetEvaluator(self._run, chosen)
        other.compared = self.compared | {self.kept: self.score(self.kept)}
        other.screened = self.screened
        return other

    def deploy(self) -> Predictor:
        """Train the chosen sensors' models and their fusion on all rows."""
        folds, sources = self._run.folds, [self._run.sources[i] for i in self.kept]
        members = tuple(
            Member(
                source.name,
                source.readings.schema,
                source.train(folds),
                source.learner.ready_made,
                _clashes(source, sources),
                profiles_of(source.readings),
            )
            for source in sources
        )
        fuser = self._tally(self.kept).fit() if members else None
        return Predictor(members, fuser, folds.target.baseline, folds.task)

    def narrowed(self, predictor: Predictor, places: Sequence[int]) -> tuple[Predictor, Floats]:
        """Return the deployed model on its members at `places` alone, and their fused scores."""
        sensors = tuple(self.kept[place] for place in places)
        members, fuser = tuple(predictor.members[i] for i in places), self._tally(sensors).fit()
        return replace(predictor, members=members, fuser=fuser), self._fused(sensors)


def _clashes(source: Source, sources: Sequence[Source]) -> tuple[str, ...]:
    """Return the source's columns whose names another source uses for other readings."""

    def column(of: Source, name: str) -> Floats:
        return np.asarray(of.readings.values[of.readings.schema.columns.index(name)])

    return tuple(
        name
        for name in source.readings.schema.columns
        if any(
            other is not source
            and name in other.readings.schema.columns
            and not np.array_equal(column(source, name), column(other, name), equal_nan=True)
            for other in sources
        )
    )
