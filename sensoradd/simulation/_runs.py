"""A simulation's runs, and what they say of each rule."""

from dataclasses import dataclass

import pandas as pd

from sensoradd._utils import EPSILON, check_choice, check_flag

_AVERAGED = ["regret", "pem", "acquired", "kept", "cost", "cells", "early"]
_PAIRED = ["regret", "cost"]


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """What `simulate` found.

    Attributes
    ----------
    runs
        One row for each `world`, `rule` and `replicate`, with the sensors `acquired` and `kept`,
        the `cost` of those acquired and of any tastes, the `reason` to stop, and:

        - `cells`, the share of the table's cells that were read, with any pilot and tastes;
        - `pem`, the kept sensors' PEM on the test rows;
        - `regret`, the test PEM of the best prefix under the plain mean, known only in
          hindsight, less `pem`. A learned fusion can beat that, so regret can be negative;
        - `early`, whether later sensors would have lifted the plain mean's test PEM by over
          0.05; under `slow_gain`, whether fewer than half the sensors were acquired.
    """

    runs: pd.DataFrame

    def summary(self, *, against: str | None = None, pooled: bool = False) -> pd.DataFrame:
        """Return a table with one row for each world and rule.

        Parameters
        ----------
        against
            The name of the rule that the others are compared with; by default the first.
        pooled
            Whether to average over the worlds, and give one row for each rule.

        Returns
        -------
        pandas.DataFrame
            It has these columns:

            - `regret`, `pem`, `acquired`, `kept`, `cost`, `cells` and `early` are means over the
              replicates.
            - `regret_p90` is the 90th percentile of the regret.
            - `regret_diff` and `cost_diff` are this rule's figures less those of `against`, on the
              same replicates.
            - `<column>_se` is the Monte Carlo standard error of each of the above.
            - `efficient` is true if no other rule has less regret at no more cost, or less cost at
              no more regret.
            - `reason_<name>` is the share of the replicates that stopped for that reason.
        """
        names = self.runs["rule"].unique()
        against = names[0] if against is None else against
        check_choice("against", against, names)
        check_flag("pooled", pooled)
        keys = ["rule"] if pooled else ["world", "rule"]
        runs = self.runs.set_index(["world", "replicate", "rule"])
        rival = runs[_PAIRED].xs(against, level="rule").reindex(runs.index.droplevel("rule"))
        differences = (runs[_PAIRED] - rival.to_numpy()).add_suffix("_diff")
        figures = pd.concat([runs.filter(_AVERAGED).astype(float), differences], axis=1)
        # Worlds share their random numbers, so only whole replicates are independent.
        replicates = figures.groupby([*keys, "replicate"], sort=False).mean()
        means, errors = (replicates.groupby(keys, sort=False).agg(how) for how in ("mean", "sem"))
        regrets = runs["regret"].groupby(keys, sort=False)
        means.insert(1, "regret_p90", regrets.quantile(0.9))
        # The quantiles one binomial deviation to either side are two standard errors apart.
        errors.insert(1, "regret_p90", regrets.agg(_p90_error, self.runs["replicate"].nunique()))
        table = means.join(errors.add_suffix("_se"))
        table = table[[name + suffix for name in means for suffix in ("", "_se")]]
        by_world = [means] if pooled else (part for _, part in means.groupby("world"))
        table["efficient"] = pd.concat(map(_efficient, by_world))
        reasons = pd.get_dummies(runs["reason"], prefix="reason")
        return table.join(reasons.groupby(keys, sort=False).mean())

    def __repr__(self) -> str:
        shown = ["regret", "regret_se", "regret_p90", "acquired", "kept", "cost", "cells", "early"]
        return str(self.summary().filter([*shown, "efficient"]).round(3).to_string())


def _p90_error(values: pd.Series, replicates: int) -> float:
    spread = (0.9 * 0.1 / replicates) ** 0.5
    low, high = 0.9 - spread, min(0.9 + spread, 1)
    slope = (values.quantile(high) - values.quantile(low)) / (high - low)
    return float(slope * spread) if replicates > 1 else float("nan")


def _efficient(rules: pd.DataFrame) -> pd.Series:
    points = rules[_PAIRED].to_numpy()
    leads = points[:, None] - points  # How far each other rule is ahead of this one.
    beaten = (leads >= -EPSILON).all(axis=2) & (leads > EPSILON).any(axis=2)
    return pd.Series(~beaten.any(axis=1), rules.index)
