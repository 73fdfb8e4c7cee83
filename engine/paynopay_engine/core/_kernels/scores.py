"""Which requests the model is asked about."""

from paynopay_engine.core._kernels.compiler import kernel
from paynopay_engine.core._kernels.work import Cause, RequestRow
from paynopay_engine.features.catalogue import COLUMN, Matrix
from paynopay_engine.layouts import Integers, Table

_HISTORY_DAYS = COLUMN["history_days"]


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
            if request.others_open or request.amount_minor > request.balance_minor:
                rows[count], count = row, count + 1
    return count
