"""The second pass: each item's decision, given what is reserved and charged on its account.

An item that needs an answer from Python holds up its own account, and no other. So the pass is a
few sweeps over the batch, with each question answered for all who asked it in between.
"""

from math import frexp

from paynopay_engine.core._kernels.account_tables import AccountTables, own_tallies
from paynopay_engine.core._kernels.compiler import kernel, routine
from paynopay_engine.core._kernels.events import NOWHERE, EventRow, Status
from paynopay_engine.core._kernels.fees import charge, count_recent_fees, lines_on, quote, wait_bit
from paynopay_engine.core._kernels.policy import Action, Method, PolicyTables
from paynopay_engine.core._kernels.pricing import (
    added_overdraft_minor,
    benefit_values,
    expected_values,
    loss_rate,
)
from paynopay_engine.core._kernels.ranking import model_action, rank, rank_at_review_end
from paynopay_engine.core._kernels.reservations import follow, note_funds, reserve, reserved_before
from paynopay_engine.core._kernels.work import (
    Cause,
    Decider,
    Doubt,
    Ending,
    FeeLine,
    Mode,
    RequestRow,
    RuleResult,
    Verdict,
    Waiver,
    Work,
    ask,
    own_lines,
)
from paynopay_engine.core.state.layout import Outcome, Reservation, Tally
from paynopay_engine.layouts import Row, Table


@kernel
def sweep(
    accounts: AccountTables, events: Table[EventRow], tables: PolicyTables, work: Work
) -> bool:
    """Go as far as the answers allow, and say whether any account is still held up."""
    totals, unfinished = accounts.totals[0], False
    totals.sweeps += 1
    for event in events:
        if event.done or event.status not in (Status.TO_DECIDE, Status.APPLIED):
            continue
        row, to_decide = event.request_row, event.status == Status.TO_DECIDE
        place = accounts.places[event.slot]
        if to_decide:
            work.verdicts[row].behind = place.held_up_in == totals.sweeps
        if place.held_up_in == totals.sweeps:
            continue
        if work.mode == Mode.LIVE:
            follow(accounts, event)
        if to_decide:
            _find_balance(accounts, event, work)
            _decide(tables, work, row, accounts.tallies[own_tallies(accounts, event.slot)])
            if work.verdicts[row].waiting:
                place.held_up_in, unfinished = totals.sweeps, True
                continue
            if work.mode != Mode.TRIAL:
                _reserve_and_charge(accounts, event, tables, work)
        if work.mode == Mode.LIVE:
            note_funds(accounts, event)
        event.done = True
    return unfinished


@routine
def _find_balance(accounts: AccountTables, event: EventRow, work: Work) -> None:
    head = accounts.heads[event.slot]
    request, figures = work.requests[event.request_row], work.figures[event.request_row]
    balance_minor, figures.reserved_minor = request.balance_minor, request.open_today_minor
    figures.in_doubt_minor = request.in_doubt_minor
    if work.mode == Mode.LIVE:
        figures.reserved_minor = reserved_before(accounts, event)
        figures.in_doubt_minor = head.in_doubt_minor + event.may_be_posted * request.amount_minor
        if event.stale and head.taken_as_posted:  # only the newer balance is known to have them
            balance_minor = event.latest_minor
    balance_minor -= figures.reserved_minor
    figures.incoming_minor, figures.linked_minor = request.incoming_minor, request.linked_minor
    if request.ending != Ending.NONE:
        figures.incoming_minor = min(figures.incoming_minor, head.incoming_minor)
    if work.mode == Mode.LIVE and not figures.incoming_minor:
        # What earlier items were paid from still stands against their reservations.
        figures.incoming_minor = min(head.incoming_minor, figures.reserved_minor)
    balance_minor += figures.incoming_minor
    if request.ending != Ending.NONE:  # any rise since the request may have come from the savings
        room_minor = max(0, request.first_balance_minor - balance_minor)
        figures.linked_minor = min(figures.linked_minor, room_minor)
    figures.unposted_minor = figures.incoming_minor + figures.linked_minor
    figures.balance_used_minor = balance_minor + figures.linked_minor


@routine
def _decide(tables: PolicyTables, work: Work, row: int, tallies: Table[Tally]) -> None:
    """Fill the item's verdict, figures and fee lines. This changes no account."""
    request, verdict, figures = work.requests[row], work.verdicts[row], work.figures[row]
    policy = tables.policies[verdict.policy]
    _begin(work, row)
    count_recent_fees(tallies, request.day, figures)

    # Waivers see the values without waivers; all other rules see them with.
    waivers_match = False
    if verdict.overdraws:
        _price(tables, work, row, tallies, waivers_match)
    if verdict.overdraws and not verdict.waiting:
        for number in range(policy.waivers, policy.mandatory_rules):
            waivers_match |= ask(work, row, tables.rules[number].question) == RuleResult.YES
    if verdict.waiting:
        return
    if waivers_match:
        _price(tables, work, row, tallies, waivers_match)

    if request.ending == Ending.NONE:
        verdict.action, verdict.decider = rank(tables, work, row)
    else:
        verdict.action, verdict.decider = rank_at_review_end(tables, work, row)
    if verdict.action == Action.REVIEW:
        verdict.default = _review_default(tables, work, row)
        if request.no_review and not verdict.waiting:
            _skip_review(tables, work, row)
    if verdict.scored and verdict.action != Action.REVIEW:
        paid = verdict.action == Action.PAY
        figures.value_minor = figures.expected_pay_minor if paid else figures.expected_return_minor
    if verdict.decider == Decider.MODEL and verdict.action == Action.RETURN:
        _explore(tables, work, row)
    if work.halted:
        _halt(tables, work, row)
    _add_up_fees(tables, work, row)
    figures.sweep_minor = 0
    if verdict.has_savings and verdict.action == Action.PAY and verdict.decider != Decider.SETTLED:
        amount_minor, funds_minor = figures.amount_minor, figures.balance_used_minor
        figures.sweep_minor = _swept_minor(amount_minor, funds_minor, figures.linked_minor)
        if verdict.ends_review:  # later items have been promised all but the share that it then had
            share_minor = _swept_minor(
                amount_minor, request.first_balance_minor, request.linked_minor
            )
            figures.sweep_minor = min(figures.sweep_minor, share_minor)


@routine
def _swept_minor(amount_minor: int, balance_used_minor: int, linked_minor: int) -> int:
    """Give the item's share of the savings. What the account already lacks has the first claim."""
    own_minor = balance_used_minor - linked_minor
    before_minor = min(max(0, -own_minor), linked_minor)
    return min(max(0, amount_minor - own_minor), linked_minor) - before_minor


@routine
def _begin(work: Work, row: int) -> None:
    """Work out the overdraft, and clear what an earlier sweep left."""
    request, verdict, figures = work.requests[row], work.verdicts[row], work.figures[row]
    figures.source_offset, figures.presentment = request.offset, request.presentment
    figures.source_partition = work.partition
    figures.amount_minor = amount = request.amount_minor
    overdraft = added_overdraft_minor(amount, figures.balance_used_minor)
    verdict.balance_unknown = request.balance_unknown  # so no overdraft is known, or charged for
    may_overdraw = request.outcome == Outcome.OPEN and not request.balance_unknown
    figures.added_overdraft_minor = overdraft if may_overdraw else 0
    verdict.overdraws = figures.added_overdraft_minor > 0
    figures.overdraft_after_minor = amount - figures.balance_used_minor if verdict.overdraws else 0
    verdict.reserving, verdict.hold = figures.reserved_minor > 0, request.hold
    verdict.has_savings, verdict.has_incoming = (
        figures.linked_minor > 0,
        figures.incoming_minor != 0,
    )
    verdict.in_doubt = verdict.overdraws and figures.in_doubt_minor > 0
    verdict.scored = verdict.overdraws and work.causes[row] == Cause.NONE
    verdict.ends_review, verdict.mandatory_review = request.ending != Ending.NONE, request.mandatory
    verdict.waiting = verdict.noted = verdict.rule_fault = verdict.may_explore = False
    verdict.review_skipped = verdict.unreadable = False
    verdict.cause, verdict.doubt, verdict.default = Cause.NONE, Doubt.NONE, Action.NONE
    verdict.rule = verdict.review_rule = verdict.cell = 0


@routine
def _price(
    tables: PolicyTables, work: Work, row: int, tallies: Table[Tally], waivers_match: bool
) -> None:
    """Quote the fees of both choices, and if the item is scored, what each is worth."""
    quote(tables, work, row, tallies, waivers_match)
    verdict, figures = work.verdicts[row], work.figures[row]
    if not verdict.scored:
        return
    policy, lines = tables.policies[verdict.policy], work.lines[own_lines(work, row)]
    per_item = monthly = on_return = 0
    for number in range(policy.paying_fees, policy.end_of_fees):
        line = lines[number - policy.paying_fees]
        if number >= policy.returning_fees:
            on_return += line.amount_minor
        elif not tables.fees[number].monthly:
            per_item += line.amount_minor
        elif line.waiver.kind == Waiver.ONCE_A_MONTH and policy.method == Method.BENEFIT_MATRIX:
            monthly += line.waived_minor  # the matrix counts a monthly fee on every item
        else:
            monthly += line.amount_minor
    probability, overdraft = work.probabilities[row], figures.added_overdraft_minor
    if policy.method == Method.BENEFIT_MATRIX:
        values = benefit_values(policy, probability, overdraft, per_item, monthly, on_return)
    else:
        values = _expected_values(tables, work, row, per_item + monthly)
    work.values[row, 0], work.values[row, 1] = values
    figures.expected_pay_minor, figures.expected_return_minor = round(values[0]), round(values[1])
    figures.percent_hundredths = hundredths(probability * 100)


@routine
def _expected_values(
    tables: PolicyTables, work: Work, row: int, fees_minor: int
) -> tuple[float, float]:
    policy = tables.policies[work.verdicts[row].policy]
    lost = loss_rate(policy.loss_given_default, policy.total_loss_days, work.days_overdrawn[row])
    overdraft_minor = work.figures[row].added_overdraft_minor
    return expected_values(policy, work.probabilities[row], overdraft_minor, fees_minor, lost)


@routine
def _explore(tables: PolicyTables, work: Work, row: int) -> None:
    """Let chance pay one of the model's returns. The bank wants to learn, so it bears the cost."""
    verdict, figures = work.verdicts[row], work.figures[row]
    policy = tables.policies[verdict.policy]
    small = figures.amount_minor <= policy.explore_max_minor
    verdict.may_explore = small and policy.explore_share > 0
    if verdict.may_explore and work.explores and _draw(work.requests[row]) < policy.explore_share:
        verdict.action, verdict.decider = Action.PAY, Decider.EXPLORE
        _waive_all(tables, work, row, Waiver.EXPLORING)
        free, _ = _expected_values(tables, work, row, 0)
        figures.value_minor = round(free)


@routine
def _halt(tables: PolicyTables, work: Work, row: int) -> None:
    """Return, free of charge, an item that may overdraw and that the policy would not return."""
    verdict, figures = work.verdicts[row], work.figures[row]
    verdict.may_explore = False
    if not (verdict.overdraws or verdict.balance_unknown) or verdict.action == Action.RETURN:
        return
    if verdict.decider in (Decider.SETTLED, Decider.FORCE_PAY):
        return
    verdict.action, verdict.decider, verdict.default = Action.RETURN, Decider.HALT, Action.NONE
    verdict.cause, verdict.doubt, verdict.review_skipped = Cause.NONE, Doubt.NONE, False
    figures.value_minor = figures.expected_return_minor if verdict.scored else 0
    _waive_all(tables, work, row, Waiver.HALTED)


@routine
def _waive_all(tables: PolicyTables, work: Work, row: int, why: Waiver) -> None:
    for line in work.lines[lines_on(work.verdicts[row].action, tables, work, row)]:
        if line.amount_minor:
            line.waived_minor += line.amount_minor
            line.amount_minor = line.tax_minor = 0
            line.waiver.kind, line.waiver.by, line.waiver.pending = why, 0, 0


@routine
def _draw(request: RequestRow) -> float:
    """Give a number from 0 up to 1 that follows from the item's ids: their hash's first bytes."""
    word = 0
    for byte in range(4):
        word = word << 8 | request.item_digest.key >> 8 * byte & 0xFF
    return word / 2**32


@routine
def hundredths(percent: float) -> int:
    """Round to hundredths from the exact binary value, as Python's own formatting would."""
    fraction, exponent = frexp(percent)
    scaled, shift = int(fraction * 2**53) * 100, min(53 - exponent, 62)
    whole, half = scaled >> shift, 1 << (shift - 1)
    rest = scaled - (whole << shift)
    return whole + (rest > half or (rest == half and whole % 2 == 1))


@routine
def _review_default(tables: PolicyTables, work: Work, row: int) -> Action:
    verdict = work.verdicts[row]
    policy = tables.policies[verdict.policy]
    default = Action.NONE
    if verdict.unreadable:
        default = Action.RETURN
    elif verdict.decider == Decider.RULE:
        default = tables.rules[policy.waivers + verdict.rule].default
    if default == Action.NONE:
        default = policy.review_default
    if default == Action.MODEL:
        covered = not (verdict.overdraws or verdict.balance_unknown)
        default = Action.PAY if covered else model_action(policy, work, row)
    return default


@routine
def _skip_review(tables: PolicyTables, work: Work, row: int) -> None:
    """Give the item what its review's deadline would, if that came now."""
    verdict = work.verdicts[row]
    verdict.review_rule, work.requests[row].choice = verdict.rule, verdict.default
    verdict.action, decider = rank_at_review_end(tables, work, row)
    verdict.decider = Decider.NO_REVIEW if decider == Decider.DEADLINE else decider
    verdict.default, verdict.review_skipped = Action.NONE, True


@routine
def _final_action(verdict: Verdict) -> Action:
    """Give the action, or for a review its default."""
    return verdict.default if verdict.action == Action.REVIEW else verdict.action


@routine
def _counts_pending(work: Work) -> bool:
    """An item that is judged alone is taken to bear every fee that it is quoted."""
    return work.mode in (Mode.HISTORICAL, Mode.HISTORICAL_ALL_PAID)


@routine
def _add_up_fees(tables: PolicyTables, work: Work, row: int) -> None:
    verdict, figures = work.verdicts[row], work.figures[row]
    figures.total_fees_minor = figures.pending_fees_minor = figures.fee_income_minor = 0
    figures.fee_tax_minor = figures.fees_charged = 0
    for line in work.lines[lines_on(verdict.action, tables, work, row)]:
        if line.waiver.pending:
            figures.pending_fees_minor += line.amount_minor + line.tax_minor
        else:
            figures.total_fees_minor += line.amount_minor + line.tax_minor
    figures.pending_waits, final = 0, lines_on(_final_action(verdict), tables, work, row)
    first_fee = (
        tables.policies[verdict.policy].paying_fees + final.start - own_lines(work, row).start
    )
    for number, line in enumerate(work.lines[final]):
        if line.waiver.pending and not _counts_pending(work):
            figures.pending_waits |= wait_bit(tables.fees[first_fee + number])
            continue
        figures.fee_income_minor += line.amount_minor
        figures.fee_tax_minor += line.tax_minor
        figures.fees_charged += line.amount_minor > 0
    verdict.charged = figures.total_fees_minor > 0
    verdict.has_pending_fees = figures.pending_fees_minor > 0


@routine
def _reserve_and_charge(
    accounts: AccountTables, event: EventRow, tables: PolicyTables, work: Work
) -> None:
    row, mode = event.request_row, work.mode
    request, verdict = work.requests[row], work.verdicts[row]
    if mode == Mode.HISTORICAL_ALL_PAID:
        charged = lines_on(Action.PAY, tables, work, row)
    else:
        action = verdict.action if mode == Mode.LIVE else _final_action(verdict)
        charged = lines_on(action, tables, work, row)
    if mode == Mode.LIVE and verdict.decider != Decider.SETTLED:
        reserved_minor = request.amount_minor + work.figures[row].total_fees_minor
        days = tables.policies[verdict.policy].reservation_days
        reserve(accounts, event, verdict.action, reserved_minor, days)
    charge(accounts, event.slot, request.day, work.lines[charged], _counts_pending(work))


class Effect(Row):
    """What a published decision did to its account. The action is NONE if it did nothing."""

    action: Action
    reserved_minor: int
    reservation_days: int


@kernel
def redo(
    accounts: AccountTables, events: Table[EventRow], effects: Table[Effect], lines: Table[FeeLine]
) -> None:
    """Make the second pass with its decisions already made. Each event has as many lines."""
    each = len(lines) // len(events)
    for row in range(len(events)):
        event, effect = events[row], effects[row]
        decided = effect.action != Action.NONE
        if decided or event.status in (Status.APPLIED, Status.TO_DECIDE):
            follow(accounts, event)
        if decided and event.item_row != NOWHERE:
            item, own = accounts.items[event.item_row], lines[row * each : (row + 1) * each]
            if event.status == Status.TO_DECIDE or item.reservation == Reservation.IN_REVIEW:
                event.met_reserved_minor = reserved_before(accounts, event)
                reserve(
                    accounts, event, effect.action, effect.reserved_minor, effect.reservation_days
                )
            charge(accounts, event.slot, item.request_day, own, False)
        if event.followed:
            note_funds(accounts, event)
