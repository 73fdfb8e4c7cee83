"""A fee's line in a decision or a charge, and the terms on which a pending one waits."""

from datetime import UTC

from msgspec import UNSET
from msgspec.structs import asdict

from paynopay_contracts import fees
from paynopay_contracts.decisions import Fee, PendingFee, Wait
from paynopay_contracts.events import DebitRequest
from paynopay_engine.core._kernels.work import FeeLine, FeeWaiver
from paynopay_engine.core.render import reasons
from paynopay_engine.policy.compiled import CompiledPolicy
from paynopay_engine.policy.effective import EffectivePolicy


def fee_line(
    policy: EffectivePolicy,
    fee: fees.Fee,
    waiver: FeeWaiver,
    amount_minor: int,
    tax_minor: int,
    waived_minor: int,
) -> Fee:
    return Fee(
        id=fee.id,
        amount_minor=amount_minor,
        tax_rate=fee.tax_rate,
        tax_minor=tax_minor,
        waived_minor=waived_minor,
        waiver=reasons.waiver(policy, fee, waiver),
        price={kind: one.model_dump(mode="json") for kind, one in fee.prices.items()} or UNSET,
    )


def filled_line(policy: EffectivePolicy, fee: fees.Fee, line: FeeLine) -> Fee:
    figures = line.amount_minor, line.tax_minor, line.waived_minor
    return fee_line(policy, fee, line.waiver, *map(int, figures))


def pending_fee(
    compiled: CompiledPolicy,
    policy: EffectivePolicy,
    debit: DebitRequest,
    fee: fees.Fee,
    line: FeeLine,
) -> PendingFee:
    seconds, calendar, until = (
        compiled.definition.late_posting_seconds,
        compiled.calendar,
        debit.time,
    )
    waits: dict[Wait, bool] = {
        "late_postings": debit.available_minor is None and seconds > 0,
        "clearing": debit.hold and fee.on == "pay",
        "grace": fee.grace_business_days > 0,
    }
    if waits["clearing"]:
        until = calendar.end_of_day(until, days=policy.reservation_days)
    elif waits["grace"]:
        until = calendar.end_of_day(until, business_days=fee.grace_business_days)
    return PendingFee(
        **asdict(filled_line(policy, fee, line)),
        waits_for=[name for name in waits if waits[name]],
        until=until.astimezone(UTC),
        late_posting_seconds=seconds,
        grace_business_days=fee.grace_business_days,
    )
