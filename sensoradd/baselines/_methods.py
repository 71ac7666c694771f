"""The methods that `compare` knows, and how each kind runs on one split."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

# These two are imported now, so that the first method to need one is not timed for its import.
import scipy.optimize  # noqa: F401
import sklearn.tree  # noqa: F401

from sensoradd._data import Readings
from sensoradd._search import Config, GivenOrder, Run, Source, SubsetEvaluator
from sensoradd._utils import Bools, Floats, brief, check_choice, check_part, fill
from sensoradd.baselines import _ensemble_selection as ensemble
from sensoradd.baselines._selective import Selective
from sensoradd.fusion import Arbiter, Bayes, Combiner, Dynamic, Majority, Mean, Weighted
from sensoradd.fusion._joint.fusion import refined
from sensoradd.fusion._published.voting import WeightedFuser
from sensoradd.fusion._refit import predict, start_tally
from sensoradd.fusion._stack import StackFuser
from sensoradd.models._learner import FittedModel
from sensoradd.protocols import Evidence, Folds, Panel

_Scored: TypeAlias = tuple[Floats, int, int]
"""The test rows' scores, and the numbers of sensors acquired and kept."""

_LEAST_EFFECT = 0.05
"""A sensor stays in a pruned combiner if its effect is over this share of the largest."""


@dataclass(frozen=True, eq=False, kw_only=True)
class _FittedSource(Source):
    """A source whose models have been trained once, for every method."""

    evidence: Evidence
    model: FittedModel

    def validate(self, folds: Folds) -> Evidence:
        return self.evidence

    def train(self, folds: Folds) -> FittedModel:
        return self.model


class PreparedSplit:
    """Each sensor's predictions for the `training` and `test` rows, and the kinds of method."""

    def __init__(
        self, config: Config, folds: Folds, sources: Iterable[Source], new: Mapping[str, Readings]
    ) -> None:
        self.config, self.folds, self.new = config, folds, new
        self.sources = [
            _FittedSource(**vars(s), evidence=s.validate(folds), model=s.train(folds))
            for s in sources
        ]
        self.training = Panel(tuple(s.evidence for s in self.sources))
        pairs = ((source, new[source.name]) for source in self.sources)
        self.test = Panel(tuple(s.as_evidence(r, s.model.log_ratios(r), folds) for s, r in pairs))

    def fused(self, fusion: Any, chosen: Bools | None = None) -> _Scored:
        """Fuse all the sensors, or only those that are true in `chosen`."""
        training, test = self.training, self.test
        if chosen is not None:
            training, test = (Panel(tuple(compress(p.members, chosen))) for p in (training, test))
        tally = start_tally(fusion, self.folds, training.members)
        return self._predicted(refined(tally).fit(), test)

    def selected(self, search: Callable[..., Floats], **options: bool) -> _Scored:
        """Average the sensors that a search picks."""
        rng = np.random.default_rng(self.config.seed)
        weights = search(ensemble.VoteScorer(self.training, self.folds.y), rng, **options)
        return self._predicted(WeightedFuser(weights), self.test)

    def by_row(self, method: Callable[..., Floats], **options: bool) -> _Scored:
        """Let a method pick the sensors for each row."""
        scores = method(self.training, self.folds.y, self.test, **options)
        return fill(scores, self.folds.share), len(self.sources), len(self.sources)

    def pruned_before(self) -> _Scored:
        """Train the combiner on the sensors that selective voting keeps."""
        return self.fused(Combiner(), Selective().fit(self.training, self.folds.y).weights > 0)

    def pruned_after(self) -> _Scored:
        """Train the combiner on all sensors, and then again on only those that it relies on."""
        effect = start_tally(Combiner(), self.folds, self.training.members).usefulness()
        chosen = effect > _LEAST_EFFECT * max(effect.max(), 0)
        chosen[effect.argmax()] = True
        return self.fused(Combiner(), chosen)

    def merged(self) -> _Scored:
        """Train one model on all the sensors' columns together."""
        source = Source("merged", ensemble.all_columns(self.training), self.sources[0].learner)
        scores = source.train(self.folds).log_ratios(ensemble.all_columns(self.test))
        return fill(scores), len(self.sources), len(self.sources)

    def controller(self) -> _Scored:
        """Run the controller with its defaults, taking the sensors in order."""
        run = GivenOrder().search(Run.on(self.config, self.folds), self.sources)
        model = SubsetEvaluator(run).deploy()
        scores = model.predict([self.new[name] for name in model.sensors], len(self.test))
        return scores, len(run.sources), len(model.sensors)

    def _predicted(self, fuser: Any, test: Panel) -> _Scored:
        weighs = isinstance(fuser, WeightedFuser | StackFuser)
        kept = int(np.count_nonzero(fuser.weights)) if weighs else len(test.members)
        return fill(predict(fuser, test), self.folds.share), len(self.sources), kept


_METHODS: dict[str, Callable[[PreparedSplit], _Scored]] = {
    "best_single": lambda split: split.fused(Selective(size=1)),
    "majority": lambda split: split.fused(Majority()),
    "mean": lambda split: split.fused(Mean()),
    "weighted": lambda split: split.fused(Weighted()),
    "bayes": lambda split: split.fused(Bayes()),
    "combiner": lambda split: split.fused(Combiner()),
    "merged": PreparedSplit.merged,
    "selective": lambda split: split.fused(Selective()),
    "gasen": lambda split: split.selected(ensemble.gasen),
    "gasen_b": lambda split: split.selected(ensemble.gasen, bits=True),
    "gasen_pem": lambda split: split.selected(ensemble.gasen, by_pem=True),
    "greedy": lambda split: split.selected(ensemble.greedy),
    "arbiter": lambda split: split.fused(Arbiter()),
    "ds": lambda split: split.fused(Dynamic("ds")),
    "dv": lambda split: split.fused(Dynamic("dv")),
    "dvs": lambda split: split.fused(Dynamic("dvs")),
    "cvm": lambda split: split.selected(ensemble.most_accurate),
    "mmm": lambda split: split.by_row(ensemble.referees),
    "mmc": lambda split: split.by_row(ensemble.referees, surest=True),
    "lvfd": lambda split: split.selected(ensemble.lvfd),
    "local": lambda split: split.by_row(ensemble.local),
    "combiner_before": PreparedSplit.pruned_before,
    "combiner_after": PreparedSplit.pruned_after,
    "controller": PreparedSplit.controller,
}


def choose(methods: Any) -> dict[str, Callable[[PreparedSplit], _Scored]]:
    """Check the caller's methods, and return each as a function of a split."""
    if methods is None:
        return _METHODS
    if not pd.api.types.is_list_like(methods):
        raise TypeError(f"methods must be a list such as ['mean', 'ds'], got {brief(methods)}.")
    if not isinstance(methods, Mapping):
        methods = {m if isinstance(m, str) else repr(m): m for m in methods}
    if not methods:
        raise ValueError("methods is empty. Name some, or leave it out to run them all.")
    return {label: _method(label, method) for label, method in methods.items()}


def _method(label: str, method: Any) -> Callable[[PreparedSplit], _Scored]:
    if isinstance(method, str):
        check_choice("A method", method, _METHODS)
        return _METHODS[method]
    check_part(f"Method {label!r}", method, ["start", "fit"], "'mean' or fusion.Mean()")
    return partial(PreparedSplit.fused, fusion=method)
