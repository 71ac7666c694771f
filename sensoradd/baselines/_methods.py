"""The methods that `compare` knows, and how each kind runs on one split."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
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
from sensoradd.baselines._selective import Selective
from sensoradd.fusion import Arbiter, Bayes, Combiner, Dynamic, Majority, Mean, Weighted
from sensoradd.fusion._published import (
    BestAccuracy,
    Gasen,
    Greedy,
    Local,
    Lvfd,
    Referees,
    WeightedFuser,
    all_columns,
)
from sensoradd.fusion._refit import predict, refined, start_tally
from sensoradd.fusion._stack import StackFuser
from sensoradd.models._learner import FittedModel
from sensoradd.protocols import Evidence, Folds, Panel

Block: TypeAlias = Mapping[str, Readings]
_Scored: TypeAlias = tuple[Floats, int, int]
"""The test rows' scores, and the numbers of sensors acquired and kept."""

_LEAST_EFFECT = 0.05
"""A sensor stays in a pruned combiner if its effect is over this share of the largest."""


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedSource(Source):
    """A source whose models have been trained once, for every method."""

    evidence: Evidence
    model: FittedModel

    @classmethod
    def fit(cls, source: Source, folds: Folds) -> "FittedSource":
        return cls(**vars(source), evidence=source.validate(folds), model=source.train(folds))

    def validate(self, folds: Folds) -> Evidence:
        return self.evidence

    def train(self, folds: Folds) -> FittedModel:
        return self.model


@dataclass(frozen=True, eq=False)
class PreparedSplit:
    """One split, and the kinds of method that run on it."""

    folds: Folds
    sources: Sequence[FittedSource]
    test: Block
    config: Config

    @cached_property
    def panel(self) -> Panel:
        """Each sensor's predictions for the test rows."""
        pairs = ((source, self.test[source.name]) for source in self.sources)
        share = self.folds.share
        return Panel(tuple(Evidence(s.name, r, s.model.log_ratios(r), share) for s, r in pairs))

    @cached_property
    def _training(self) -> Panel:
        return Panel(tuple(source.evidence for source in self.sources))

    def fused(self, fusion: Any, chosen: Bools | None = None) -> _Scored:
        """Fuse all the sensors, or only those that are true in `chosen`."""
        training, test = self._training, self.panel
        if chosen is not None:
            training, test = (Panel(tuple(compress(p.members, chosen))) for p in (training, test))
        tally = start_tally(fusion, self.folds, training.members)
        fuser, kept = refined(tally).fit(), len(training.members)
        if isinstance(fuser, WeightedFuser | StackFuser):
            kept = int(np.count_nonzero(fuser.weights))
        return fill(predict(fuser, test), self.folds.share), len(self.sources), kept

    def pruned_before(self) -> _Scored:
        """Train the combiner on the sensors that selective voting keeps."""
        return self.fused(Combiner(), Selective().fit(self._training, self.folds.y).weights > 0)

    def pruned_after(self) -> _Scored:
        """Train the combiner on all sensors, and then again on only those that it relies on."""
        effect = start_tally(Combiner(), self.folds, self._training.members).usefulness()
        chosen = effect > _LEAST_EFFECT * max(effect.max(), 0)
        chosen[effect.argmax()] = True
        return self.fused(Combiner(), chosen)

    def merged(self) -> _Scored:
        """Train one model on all the sensors' columns together."""
        readings = all_columns(self._training)
        model = Source("merged", readings, self.sources[0].learner).train(self.folds)
        scores = model.log_ratios(all_columns(self.panel))
        return fill(scores), len(self.sources), len(self.sources)

    def controller(self) -> _Scored:
        """Run the controller with its defaults, taking the sensors in order."""
        run = GivenOrder().search(Run.on(self.config, self.folds), self.sources)
        model = SubsetEvaluator(run).deploy()
        scores = model.predict([self.test[name] for name in model.sensors], len(self.panel))
        return scores, len(run.sources), len(model.sensors)


def _built_in(seed: int) -> dict[str, Any]:
    return {
        "best_single": Selective(size=1),
        "majority": Majority(),
        "mean": Mean(),
        "weighted": Weighted(),
        "bayes": Bayes(),
        "combiner": Combiner(),
        "merged": PreparedSplit.merged,
        "selective": Selective(),
        "gasen": Gasen(seed),
        "gasen_b": Gasen(seed, bits=True),
        "gasen_pem": Gasen(seed, by_pem=True),
        "greedy": Greedy(),
        "arbiter": Arbiter(),
        "ds": Dynamic("ds"),
        "dv": Dynamic("dv"),
        "dvs": Dynamic("dvs"),
        "cvm": BestAccuracy(),
        "mmm": Referees(),
        "mmc": Referees(surest=True),
        "lvfd": Lvfd(seed),
        "local": Local(),
        "combiner_before": PreparedSplit.pruned_before,
        "combiner_after": PreparedSplit.pruned_after,
        "controller": PreparedSplit.controller,
    }


def choose(methods: Any, seed: int) -> dict[str, Callable[[PreparedSplit], _Scored]]:
    """Check the caller's methods, and return each as a function of a split."""
    known = _built_in(seed)
    methods = list(known) if methods is None else methods
    if not pd.api.types.is_list_like(methods):
        raise TypeError(f"methods must be a list such as ['mean', 'ds'], got {brief(methods)}.")
    if not isinstance(methods, Mapping):
        methods = {m if isinstance(m, str) else repr(m): m for m in methods}
    if not methods:
        raise ValueError("methods is empty. Name some, or leave it out to run them all.")
    chosen = {}
    for label, method in methods.items():
        if isinstance(method, str):
            check_choice("A method", method, known)
            method = known[method]
        else:
            check_part(f"Method {label!r}", method, ["start", "fit"], "'mean' or fusion.Mean()")
        is_fusion = hasattr(method, "start") or hasattr(method, "fit")
        chosen[label] = partial(PreparedSplit.fused, fusion=method) if is_fusion else method
    return chosen
