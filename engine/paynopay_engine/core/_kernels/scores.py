"""Which requests the model is asked about, and what its scores come to."""

from math import isfinite
from typing import NamedTuple

from paynopay_engine.core._kernels.compiler import kernel, routine
from paynopay_engine.core._kernels.work import Cause, RequestRow
from paynopay_engine.features.catalogue import COLUMN, Matrix
from paynopay_engine.layouts import Floats, Integers, Table
from paynopay_engine.model.calibration import calibrate, logit, within

_HISTORY_DAYS = COLUMN["history_days"]

for _function in (within, logit, calibrate):
    routine(_function)


class Curve(NamedTuple):
    slope: float
    intercept: float
    score_margin: float
    margin: float


@kernel
def to_score(
    requests: Table[RequestRow],
    features: Matrix,
    min_history_days: int,
    currency: int,
    causes: Integers,
    rows: Integers,
) -> int:
    """Give each request its cause for having no score yet, and count the `rows` that need one."""
    count = 0
    for row, request in enumerate(requests):
        if request.currency != currency:
            causes[row] = Cause.OTHER_CURRENCY.value
        elif features[row, _HISTORY_DAYS] < min_history_days:
            causes[row] = Cause.SHORT_HISTORY.value
        else:
            causes[row] = Cause.SCORING_FAULT.value
            # Reservations are not known yet, so take every item that they might leave short.
            balance_minor = request.balance_minor + min(0, request.incoming_minor)
            if request.others_open or request.amount_minor > balance_minor:
                rows[count], count = row, count + 1
    return count


@kernel
def note_scores(
    rows: Integers, scores: Floats, curve: Curve, probabilities: Floats, causes: Integers
) -> None:
    """Give these rows their probabilities, but for any on which the model failed."""
    for number, row in enumerate(rows):
        if isfinite(scores[number]):
            probabilities[row], causes[row] = calibrate(curve, scores[number]), Cause.NONE.value
