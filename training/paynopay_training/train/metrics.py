"""`metrics.json`: a trained bundle's figures, for programs to read."""

from collections.abc import Sequence
from datetime import date
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, BaseModel

from paynopay_engine.policy.calendar import date_of
from paynopay_training.dataset.labels import Label
from paynopay_training.dataset.rows import History, Rows
from paynopay_training.dataset.split import Split
from paynopay_training.evaluation.economics import Measurement
from paynopay_training.evaluation.exploration import Exploration
from paynopay_training.models.arrays import Vector
from paynopay_training.models.gate import Probe
from paynopay_training.models.metrics import auc, auc_interval, brier, log_loss
from paynopay_training.models.trials import Trial
from paynopay_training.train.testing import Evaluation, Result

Figure = Annotated[float, AfterValidator(lambda value: round(value, 6))]


class Period(BaseModel):
    first_day: date  # of its requests
    last_day: date
    rows: int
    accounts: int
    cure_rate: Figure

    @classmethod
    def of(cls, rows: Rows, **more: object) -> Self:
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


class EconomicsUsed(BaseModel):
    """The two figures as the bundle's policy has them, before its scopes."""

    loss_given_default: float
    expected_days: float
    from_run_off: list[str]  # those that the given policy did not state
    run_off: Measurement  # before the test


class Metrics(BaseModel):
    bundle_id: str
    family: str
    currency: str
    synthetic: bool
    floor_minor: int
    horizon_business_days: int
    test: Tested
    validation: dict[str, Measures]  # by family
    split: Periods
    labels: dict[Label, int]
    rejects: dict[str, int]  # by cause
    economics: EconomicsUsed
    exploration: Exploration | None
    fixed_limit_minor: int
    profit: dict[str, Result]
    export: list[Probe]


def gather_metrics(
    *,
    bundle_id: str,
    family: str,
    history: History,
    test_from: date,
    split: Split,
    trials: Sequence[Trial],
    probes: list[Probe],
    evaluation: Evaluation,
    economics: EconomicsUsed,
    exploration: Exploration | None,
) -> Metrics:
    return Metrics(
        bundle_id=bundle_id,
        family=family,
        currency=history.currency,
        synthetic=history.synthetic,
        floor_minor=history.floor_minor,
        horizon_business_days=history.horizon,
        test=_tested(split.test, evaluation.probabilities),
        validation={
            trial.family.name: Measures(auc=trial.auc, brier=trial.brier, log_loss=trial.log_loss)
            for trial in trials
        },
        split=Periods(
            test_from=test_from,
            training=Period.of(split.training),
            validation=Period.of(split.validation),
            final=Period.of(split.final),
        ),
        labels={label: (history.rows.label == label).sum() for label in Label},
        rejects=history.rejects.causes,
        economics=economics,
        exploration=exploration,
        fixed_limit_minor=evaluation.fixed_limit_minor,
        profit=evaluation.results,
        export=probes,
    )


def _tested(rows: Rows, probabilities: Vector) -> Tested:
    return Tested.of(
        rows,
        auc=auc(rows.cured, probabilities, rows.weight),
        auc_interval=auc_interval(rows.cured, probabilities, rows.account, rows.weight),
        brier=brier(rows.cured, probabilities, rows.weight),
        log_loss=log_loss(rows.cured, probabilities, rows.weight),
        mean_probability=np.average(probabilities, weights=rows.weight),
    )
