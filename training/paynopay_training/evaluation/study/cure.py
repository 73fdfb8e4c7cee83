"""How many overdrafts are cured as time goes on, with forced payments as a check."""

import numpy as np
from pydantic import BaseModel

from paynopay_training.dataset.labels import Label
from paynopay_training.dataset.rows import History
from paynopay_training.evaluation.study.metrics import share
from paynopay_training.models.arrays import BoolArray
from paynopay_training.train.metrics import Figure

HORIZONS = (22, 44, 66)


class Rate(BaseModel):
    items: int
    cure_rate: Figure | None


class Cure(BaseModel):
    business_days: int
    finished: Rate  # the paid items whose window of this length is over
    same_items: Rate  # those whose longest window is over, so that horizons compare
    force_pay: Rate  # of the finished, those that the bank could not turn away


def cure_by_horizon(history: History, force_pay: BoolArray) -> list[Cure]:
    def finished(days: int) -> BoolArray:
        return np.isin(history.labels_at[days], [Label.CURED, Label.NOT_CURED])

    def rate(days: int, among: BoolArray) -> Rate:
        cured = history.labels_at[days][among] == Label.CURED
        return Rate(items=among.sum(), cure_rate=share(cured))

    return [
        Cure(
            business_days=days,
            finished=rate(days, finished(days)),
            same_items=rate(days, finished(max(HORIZONS))),
            force_pay=rate(days, finished(days) & force_pay),
        )
        for days in HORIZONS
    ]
