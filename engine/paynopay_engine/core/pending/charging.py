"""Makes the charge that ends a quote: at its quoted prices, and under the caps that are live."""

from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec import UNSET
from msgspec.structs import replace

from paynopay_contracts import fees
from paynopay_contracts.charges import Charge, charge_id
from paynopay_contracts.decisions import Fee, split_key, total_minor
from paynopay_engine import VERSION
from paynopay_engine.core._kernels.fees import cap_and_tax_pending, charge_pending, rate_digits
from paynopay_engine.core._kernels.policy import FeeRow
from paynopay_engine.core._kernels.work import FeeLine, Waiver
from paynopay_engine.core.apply import Batch
from paynopay_engine.core.bundle import Bundle
from paynopay_engine.core.decide.policy_tables import layout_of
from paynopay_engine.core.pending.following import Ended
from paynopay_engine.core.pending.waits import cause_of, grace_of
from paynopay_engine.core.render import reasons
from paynopay_engine.core.render.fee_lines import filled_line
from paynopay_engine.core.state.layout import StoredQuote, fee_name
from paynopay_engine.features import attributes
from paynopay_engine.policy.compiled import CompiledPolicy
from paynopay_engine.policy.effective import quoted_fee


def make_charge(bundle: Bundle, batch: Batch, ended: Ended) -> Charge:
    """Charge or waive a quote's fees, and count them on its account."""
    quote, (item_id, presentment) = ended.quote, split_key(ended.key)
    cause, time = cause_of(quote, ended.funds_minor), max(quote.until, quote.due)
    if cause == "overdrawn":
        lines = _priced(bundle.policy, batch, ended, time)
    else:
        lines = [_waived(one, reasons.CHARGE[cause]) for one in quote.fees]
    count_fees(batch, ended, lines)
    return Charge(
        charge_id=charge_id_of(quote),
        decision_id=quote.decision_id,
        account_id=ended.account_id,
        item_id=item_id,
        presentment=presentment,
        time=datetime.fromtimestamp(time, UTC),
        currency=quote.currency,
        cause=cause,
        reason=reasons.CHARGE[cause],
        fees=lines,
        total_fees_minor=total_minor(lines),
        bundle_id=bundle.id,
        engine_version=VERSION,
        source_partition=batch.state.partition,
        source_offset=batch.records[ended.row].offset,
        traceparent=quote.traceparent or UNSET,
        reference=quote.reference or UNSET,
        increment=quote.increment or UNSET,
    )


def charge_id_of(quote: StoredQuote) -> str:
    return charge_id(quote.decision_id, grace_of(quote))


def count_fees(batch: Batch, ended: Ended, charged: Sequence[Fee]) -> None:
    """Put a charge's fees in the account's tallies, from which caps are counted."""
    lines = FeeLine.zeros(len(charged))
    lines["name"] = [fee_name(one.id) for one in charged]
    lines["amount_minor"] = [one.amount_minor for one in charged]
    charge_pending(batch.accounts, int(batch.rows[ended.row].slot), ended.quote.day, lines)


def _waived(quoted: Fee, why: str) -> Fee:
    waived_minor = quoted.amount_minor + quoted.waived_minor
    return Fee(quoted.id, 0, quoted.tax_rate, 0, waived_minor, why, quoted.price)


def _priced(compiled: CompiledPolicy, batch: Batch, ended: Ended, time: float) -> list[Fee]:
    quote, timeline = ended.quote, batch.state.attributes.get(ended.account_id, {})
    held, since = attributes.at(timeline, time, quote.attributes)
    held = attributes.fresh(held, since, time, compiled.definition.attribute_max_age_days)
    number = compiled.number(quote.currency, quote.item_type, held, quote.day)
    policy = compiled.effective[number]
    terms = [quoted_fee(policy, one, "pay" if quote.paid else "return") for one in quote.fees]
    rows = FeeRow.join(
        FeeRow.pack(monthly=fee.per == "month", tax_rate=rate_digits(fee.tax_rate)) for fee in terms
    )
    lines = FeeLine.join(_uncapped(fee, quote) for fee in terms)
    slot, tables = int(batch.rows[ended.row].slot), layout_of(compiled).tables
    cap_and_tax_pending(batch.accounts, slot, quote.day, tables, number, rows, lines)
    made = [filled_line(policy, fee, line) for fee, line in zip(terms, lines, strict=True)]
    return list(map(_with_quoted_waiver, made, quote.fees))


def _uncapped(fee: fees.Fee, quote: StoredQuote) -> bytes:
    item = fees.PricedItem(quote.amount_minor, quote.overdraft_minor)
    minor = next((price.minor(item) for price in fee.prices.values()), fee.amount_minor)
    if min(quote.short_minor, quote.overdraft_after_minor) <= fee.de_minimis_minor:
        return FeeLine.pack(waived_minor=minor, waiver=(Waiver.TOO_SMALL, 0, 0))
    return FeeLine.pack(name=fee_name(fee.id), amount_minor=minor)


def _with_quoted_waiver(line: Fee, quoted: Fee) -> Fee:
    """What a cap took off the quote stays waived."""
    waived_minor, waiver = line.waived_minor + quoted.waived_minor, line.waiver or quoted.waiver
    return replace(line, waived_minor=waived_minor, waiver=waiver, price=quoted.price)
