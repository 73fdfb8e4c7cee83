"""CatBoost as a recipe's model: tuned on a sample, then fitted on every training row."""

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from pydantic import Field

from paynopay_training.lab.workbench.findings import Block, Finding, Pair, Table
from paynopay_training.lab.workbench.kinds import Encoded, Fitted, Model
from paynopay_training.lab.workbench.precollection.boosting import boost
from paynopay_training.lab.workbench.precollection.rows import Rows
from paynopay_training.lab.workbench.precollection.tuning import Tuning, tune
from paynopay_training.models.boosters import Booster
from paynopay_training.reports.charts import ACCENT, MUTED, SECOND, chart


class CatBoostModel(Model):
    random_trials: int = Field(default=30, ge=5)
    searched: int = Field(default=3, ge=1)  # how many hyperparameters Optuna is given
    trials: int = Field(default=60, ge=1)
    trial_rows: int = Field(default=8_000, ge=100)
    trial_trees: int = Field(default=100, ge=1)
    most_trees: int = Field(default=400, ge=1)

    def fit(self, training: Encoded, validation: Encoded) -> Fitted:
        train, check = (Rows(part.matrix, part.outcomes) for part in (training, validation))
        tuning = tune(
            train.at_most(self.trial_rows),
            check.at_most(self.trial_rows),
            random_trials=self.random_trials,
            searched=self.searched,
            trials=self.trials,
            trees=self.trial_trees,
        )
        boosted = Booster(boost(train, tuning.best.settings, self.most_trees, stop_on=check))
        trees = boosted.unfolded_trees
        description = f"CatBoost with {len(trees):,} trees of depth {tuning.best.settings['depth']}"
        return Fitted(boosted, boosted.graph(), description, [_finding(tuning)])


def _finding(tuning: Tuning) -> Finding:
    winner = "one of Optuna's" if tuning.best in tuning.guided else "a random one"
    if tuning.best == tuning.untuned:
        winner = "the untuned one"
    about = (
        f"{len(tuning.random)} random settings showed which hyperparameters matter, by SHAP on a"
        f" model of their scores. Optuna then had {len(tuning.guided)} trials over"
        f" {', '.join(tuning.searched)}. The best setting was {winner}."
        " Gini on validation rows went from"
        f" {tuning.untuned.gini:.1%} to {tuning.best.gini:.1%}; as the best of many tries, that"
        " flatters a little."
    )
    rows = [
        (name, f"{share:.0%}", f"{tuning.untuned.settings[name]:g}", f"{chosen:.3g}")
        for name, share in tuning.importance.items()
        for chosen in [tuning.best.settings[name]]
    ]
    table = Table(["Hyperparameter", "Importance", "Untuned", "Chosen"], rows)
    blocks: list[Block] = [about, Pair(table, _progress(tuning))]
    return Finding("tuning", "Tuning", blocks, tuning)


def _progress(tuning: Tuning) -> Markup:
    ginis = np.array([trial.gini for trial in (*tuning.random, *tuning.guided)])
    numbers, first = np.arange(len(ginis)) + 1, len(tuning.random)

    def draw(axes: Axes) -> None:
        axes.plot(numbers[:first], ginis[:first], "o", color=MUTED, markersize=4, label="Random")
        axes.plot(numbers[first:], ginis[first:], "o", color=ACCENT, markersize=4, label="Optuna")
        axes.axhline(tuning.untuned.gini, color=SECOND, linewidth=1, ls="--", label="Untuned")
        axes.set(xlabel="Trial", ylabel="Gini on validation rows")
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=1))
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)

    return chart("Gini of each trial", draw)
