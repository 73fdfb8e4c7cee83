"""`metrics.json`: a trained bundle's figures, for programs to read."""

from datetime import date
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, BaseModel

from paynopay_contracts.manifest import MeasuredEconomics
from paynopay_engine.core import Bundle
from paynopay_engine.policy.calendar import date_of
from paynopay_training.items.deciders import Decided
from paynopay_training.items.exploration import Exploration
from paynopay_training.items.fairness import Fairness
from paynopay_training.items.labels import Label
from paynopay_training.items.losses import Measurement
from paynopay_training.items.strategies import Limit
from paynopay_training.items.table import Items
from paynopay_training.models.arrays import Vector
from paynopay_training.models.gate import Probe
from paynopay_training.models.metrics import auc, auc_interval, brier, log_loss
from paynopay_training.models.trials import Trial
from paynopay_training.train.preparation import Prepared
from paynopay_training.train.profit import Lead, Result
from paynopay_training.train.raised import RaisedRows
from paynopay_training.train.selection import POOLED, Selection
from paynopay_training.train.stability import Stretch, stretches_of
from paynopay_training.train.testing import Evaluation
from paynopay_training.train.tuning import Tuning

Figure = Annotated[float, AfterValidator(lambda value: round(value, 6))]


class Period(BaseModel):
    first_day: date  # of its requests
    last_day: date
    rows: int
    accounts: int
    cure_rate: Figure

    @classmethod
    def of(cls, rows: Items, **more: object) -> Self:
        return cls(
            first_day=date_of(int(rows.day.min())),
            last_day=date_of(int(rows.day.max())),
            rows=len(rows),
            accounts=len(np.unique(rows.account)),
            cure_rate=np.average(rows.cured, weights=rows.weight),
            **more,
        )


class Measures(BaseModel):
    auc: Figure
    brier: Figure
    log_loss: Figure


class Tested(Measures, Period):
    auc_interval: tuple[Figure, Figure]  # 95%, by bootstrap over accounts
    mean_probability: Figure


class Periods(BaseModel):
    test_from: date
    training: Period
    validation: Period
    final: Period

    @classmethod
    def of(cls, prepared: Prepared) -> Self:
        parts = {
            name: Period.of(getattr(prepared.split, name))
            for name in ("training", "validation", "final")
        }
        return cls(test_from=prepared.test_from, **parts)


class EconomicsUsed(BaseModel):
    """The figures as the bundle's policy has them, before its scopes."""

    loss_given_default: float
    total_loss_days: int | None
    expected_days: float
    from_run_off: list[str]  # those that the given policy did not state
    run_off: Measurement  # before the test
    replayed: MeasuredEconomics  # with which the model earned most before the test
    realised_by_loss_rate_minor: dict[float, int]
    realised_as_stated_minor: int | None  # if the policy states its loss

    def origin(self, name: str) -> str:
        if name not in self.from_run_off:
            return "as stated"
        if name == "expected_days":
            return "from the run-off"
        if name == "total_loss_days":
            return "from the time to a write-off"
        cautious = (
            self.run_off.caution and self.loss_given_default == self.run_off.loss_given_default
        )
        return "a cautious stand-in" if cautious else "set by replay"


class Validated(Measures):
    wrong_way: Figure  # the largest share of rows that any one feature moves against its direction

    @classmethod
    def of(cls, trial: Trial) -> Self:
        return cls(
            auc=trial.auc, brier=trial.brier, log_loss=trial.log_loss, wrong_way=trial.wrong_way
        )


class Raised(BaseModel):
    """The rows from raised zero lines, and how boosting did with them."""

    lines_minor: list[int]
    rows: int
    validation: Validated
    used: bool


class Attributes(BaseModel):
    used: list[str]
    not_named: list[str]
    unusable: list[str]  # named, but too rare or the same in all


class Metrics(BaseModel):
    bundle_id: str
    family: str
    currency: str
    synthetic: bool
    floor_minor: int
    horizon_business_days: int
    test: Tested
    validation: dict[str, Validated]  # by family, on real rows alone
    raised: Raised | None
    attributes: Attributes
    wrong_way: dict[str, Figure]  # on the test rows, by each feature that has a direction
    stability: list[Stretch]
    fairness: dict[str, Fairness]
    split: Periods
    labels: dict[Label, int]
    rejects: dict[str, int]  # by cause
    account_share: float  # of the log's accounts, which all other figures are of
    economics: EconomicsUsed
    exploration: Exploration | None
    fixed_limit_minor: int
    limit_set: Limit | None  # in the bundle's policy, where the given one had none
    limit_matrix: Limit
    profit: dict[str, Result]
    over_matrix: Lead
    decided_by: list[Decided]
    export: list[Probe]


def gather_metrics(
    *,
    prepared: Prepared,
    bundle: Bundle,
    selection: Selection,
    raised: RaisedRows | None,
    probes: list[Probe],
    tuning: Tuning,
    evaluation: Evaluation,
    from_run_off: list[str],
    exploration: Exploration | None,
) -> Metrics:
    assert bundle.model
    history, split, inputs = prepared.history, prepared.split, prepared.inputs
    economics, trials = bundle.policy.definition.economics, selection.trials
    shares = zip(inputs.features, inputs.directions, evaluation.wrong_way, strict=True)
    return Metrics(
        bundle_id=bundle.id,
        family=selection.chosen.family,
        currency=history.currency,
        synthetic=history.synthetic,
        floor_minor=history.floor_minor,
        horizon_business_days=history.window.horizon,
        test=_tested(split.test, evaluation.probabilities),
        validation={name: Validated.of(trial) for name, trial in trials.items() if name != POOLED},
        raised=_raised(raised, selection) if raised else None,
        attributes=Attributes(
            used=inputs.attributes, not_named=inputs.not_named, unusable=inputs.unusable
        ),
        wrong_way={feature.name: share for feature, direction, share in shares if direction},
        stability=stretches_of(
            split.test,
            split.test.matrix(inputs.columns),
            evaluation.probabilities,
            bundle.model.manifest,
        ),
        fairness=evaluation.profit.fairness,
        split=Periods.of(prepared),
        labels={label: (history.rows.label == label.value).sum() for label in Label},
        rejects=history.past.rejects.causes,
        account_share=history.past.share,
        economics=EconomicsUsed(
            loss_given_default=economics.loss_given_default,
            total_loss_days=economics.total_loss_days,
            expected_days=economics.expected_days,
            from_run_off=from_run_off,
            run_off=prepared.measured.figures,
            replayed=tuning.economics,
            realised_by_loss_rate_minor=tuning.by_loss_rate_minor,
            realised_as_stated_minor=tuning.as_stated_minor,
        ),
        exploration=exploration,
        fixed_limit_minor=tuning.rivals.fixed_minor,
        limit_set=tuning.limit,
        limit_matrix=tuning.rivals.matrix,
        profit=evaluation.profit.results,
        over_matrix=evaluation.profit.over_matrix,
        decided_by=evaluation.profit.decided_by,
        export=probes,
    )


def _raised(raised: RaisedRows, selection: Selection) -> Raised:
    return Raised(
        lines_minor=np.unique(raised.line_minor).tolist(),
        rows=len(raised.cured),
        validation=Validated.of(selection.trials[POOLED]),
        used=selection.chosen.name == POOLED,
    )


def _tested(rows: Items, probabilities: Vector) -> Tested:
    return Tested.of(
        rows,
        auc=auc(rows.cured, probabilities, rows.weight),
        auc_interval=auc_interval(rows.cured, probabilities, rows.account, rows.weight),
        brier=brier(rows.cured, probabilities, rows.weight),
        log_loss=log_loss(rows.cured, probabilities, rows.weight),
        mean_probability=np.average(probabilities, weights=rows.weight),
    )
