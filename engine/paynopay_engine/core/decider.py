"""The second pass: each item's decision, given what is reserved and charged on its account.

An item that needs an answer from Python holds up its own account, and no other. So the pass is a
few sweeps over the run, with each question answered for all who asked it in between.
"""

from math import frexp

from paynopay_engine.compiled import Record, Table, kernel, routine
from paynopay_engine.core import fees, pricing
from paynopay_engine.core import steps as st
from paynopay_engine.core.account import HELD, IN_REVIEW, PAY, RELEASED, RETURN, REVIEW
from paynopay_engine.core.evidence import SCORED
from paynopay_engine.core.questions import YES, ask
from paynopay_engine.core.ranking import lean, rank, rank_at_end
from paynopay_engine.core.reservations import follow, reserve, reserved_before
from paynopay_engine.core.schedule import (
    AS_MODEL,
    BENEFIT_MATRIX,
    UNSET,
    Tables,
    covers,
)
from paynopay_engine.core.sheet import Sheet, own_tallies
from paynopay_engine.core.verdicts import (
    LIVE,
    LOOKING_BACK,
    LOOKING_BACK_ALL_PAID,
    RULE,
    SETTLED,
    Work,
)


@kernel
def sweep(sheet: Sheet, steps: Table, tables: Tables, work: Work, held: Table, mode: int) -> bool:
    """Go as far as the answers allow, and say whether any account is still `held` up."""
    unfinished = False
    for step in steps:
        if step.done or step.fate not in (st.CASE, st.APPLIED):
            continue
        if step.fate == st.CASE:
            work.verdicts[step.case].behind = held[step.slot]
            work.figures[step.case].source_partition = step.partition
        if held[step.slot]:
            continue
        if mode == LIVE:
            follow(sheet, step)
        if step.fate == st.CASE:
            _find_balance(sheet, step, work, mode)
            _decide(tables, work, step.case, sheet.tallies[own_tallies(sheet, step.slot)])
            if work.verdicts[step.case].waiting:
                held[step.slot] = unfinished = True
                continue
            _keep(sheet, step, tables, work, mode)
        step.done = True
    return unfinished


@routine
def _find_balance(sheet: Sheet, step: Record, work: Work, mode: int) -> None:
    head, case, f = sheet.heads[step.slot], work.cases[step.case], work.figures[step.case]
    balance_minor, f.reserved_minor = case.balance_minor, case.open_today_minor
    f.in_doubt_minor = case.in_doubt_minor
    if mode == LIVE:
        f.reserved_minor = reserved_before(sheet, step)
        f.in_doubt_minor = head.in_doubt_minor + step.may_be_posted * case.amount_minor
        if step.stale and head.taken_as_posted:  # only the newer balance is known to have them
            balance_minor = head.latest_minor
    f.balance_used_minor = balance_minor - f.reserved_minor


@routine
def _decide(tables: Tables, work: Work, row: int, tallies: Table) -> None:
    """This changes no account."""
    case, verdict, f = work.cases[row], work.verdicts[row], work.figures[row]
    terms, answers = tables.terms[verdict.terms], work.answers[row]
    f.source_offset, f.presentment = case.offset, case.presentment
    f.amount_minor = case.amount_minor
    overdraft = pricing.added_overdraft_minor(case.amount_minor, f.balance_used_minor)
    f.added_overdraft_minor = 0 if case.settled else overdraft
    verdict.overdraws, verdict.reserving = f.added_overdraft_minor > 0, f.reserved_minor > 0
    verdict.in_doubt = verdict.overdraws and f.in_doubt_minor > 0
    f.overdraft_after_minor = case.amount_minor - f.balance_used_minor if verdict.overdraws else 0
    verdict.scored = verdict.overdraws and work.causes[row] == SCORED
    verdict.ends_review, verdict.mandatory_review = case.ending > 0, case.mandatory
    verdict.waiting = verdict.noted = verdict.rule_fault = False
    verdict.check = verdict.cause = verdict.doubt = verdict.default = 0

    # Waivers see the values without waivers; all other rules see them with.
    waived = False
    if verdict.overdraws:
        _price(tables, work, row, tallies, waived)
    if verdict.overdraws and not verdict.waiting:
        for check in range(terms.waivers, terms.mandatory_rules):
            waived |= ask(answers, tables.checks[check].question, verdict) == YES
    if verdict.waiting:
        return
    if waived:
        _price(tables, work, row, tallies, waived)
    ranked = rank_at_end(tables, work, row) if case.ending else rank(tables, work, row)
    verdict.action, verdict.decider = ranked
    if verdict.action == REVIEW:
        own = tables.checks[terms.waivers + verdict.check].default if verdict.decider == RULE else 0
        verdict.default = own or terms.review_default
        if verdict.default == AS_MODEL:
            verdict.default = lean(terms, work, row) if verdict.overdraws else PAY
    elif verdict.scored:
        f.value_minor = f.expected_pay_minor if verdict.action == PAY else f.expected_return_minor


@routine
def _price(tables: Tables, work: Work, row: int, tallies: Table, waived: bool) -> None:
    """Quote the fees of both choices, and if the item is scored, what each is worth."""
    verdict, f, lines = work.verdicts[row], work.figures[row], work.lines[row]
    terms = tables.terms[verdict.terms]
    paying = terms.returning_fees - terms.paying_fees
    per_item = monthly = on_return = 0
    for number in range(terms.end_of_fees - terms.paying_fees):
        fee, line = tables.fees[terms.paying_fees + number], lines[number]
        line.name = fee.name
        line.waiver, line.by = _exemption(tables, work, row, fee, waived)
        line.amount_minor = 0 if line.waiver else fee.amount_minor
        so_far = lines[0 if number < paying else paying : number + 1]
        fees.apply_caps(tables, terms, tallies, work.cases[row].day, so_far, fee.monthly)
        if number >= paying:
            on_return += line.amount_minor
        elif not fee.monthly:
            per_item += line.amount_minor
        elif line.waiver == fees.ONCE_A_MONTH and terms.method == BENEFIT_MATRIX:
            monthly += fee.amount_minor  # the matrix counts a monthly fee on every item
        else:
            monthly += line.amount_minor
    if not verdict.scored:
        return
    chance, overdraft = work.chances[row], f.added_overdraft_minor
    if terms.method == BENEFIT_MATRIX:
        values = pricing.benefit_values(terms, chance, overdraft, per_item, monthly, on_return)
    else:
        values = pricing.expected_values(terms, chance, overdraft, per_item + monthly)
    work.values[row, 0], work.values[row, 1] = values
    f.expected_pay_minor, f.expected_return_minor = round(values[0]), round(values[1])
    f.chance_hundredths = hundredths(chance * 100)


@routine
def _exemption(tables: Tables, work: Work, row: int, fee: Record, waived: bool) -> tuple[int, int]:
    verdict, answers, f = work.verdicts[row], work.answers[row], work.figures[row]
    if fee.opt_in_question != UNSET and ask(answers, fee.opt_in_question, verdict) != YES:
        return fees.NOT_OPTED_IN, 0
    if fee.first_presentment_only and work.cases[row].presentment > 1:
        return fees.PRESENTED_BEFORE, 0
    if f.overdraft_after_minor <= fee.de_minimis_minor:
        return fees.TOO_SMALL, 0
    if f.overdraft_after_minor - f.in_doubt_minor <= fee.de_minimis_minor:
        return fees.RESTS_ON_DOUBT, 0
    terms = tables.terms[verdict.terms]
    for check in range(terms.waivers, terms.mandatory_rules):
        waiver = tables.checks[check]
        if waived and answers[waiver.question] == YES and covers(tables, waiver, fee.name):
            return fees.BY_RULE, check - terms.waivers
    return fees.IN_FULL, 0


@routine
def hundredths(percent: float) -> int:
    """Rounded from its exact binary value, as Python's own formatting would."""
    fraction, exponent = frexp(percent)
    scaled, shift = int(fraction * 2**53) * 100, min(53 - exponent, 62)
    whole, half = scaled >> shift, 1 << (shift - 1)
    rest = scaled - (whole << shift)
    return whole + (rest > half or (rest == half and whole % 2 == 1))


@routine
def _keep(sheet: Sheet, step: Record, tables: Tables, work: Work, mode: int) -> None:
    case, verdict = work.cases[step.case], work.verdicts[step.case]
    terms, lines = tables.terms[verdict.terms], work.lines[step.case]
    charged_on = PAY if mode == LOOKING_BACK_ALL_PAID else verdict.action
    if charged_on == REVIEW and mode == LOOKING_BACK:
        charged_on = verdict.default
    first = end = terms.returning_fees - terms.paying_fees
    if verdict.overdraws and charged_on == PAY:
        first = 0
    elif verdict.overdraws and charged_on == RETURN:
        end = terms.end_of_fees - terms.paying_fees
    if mode == LIVE and verdict.decider != SETTLED:
        reserved_minor = case.amount_minor
        for number in range(first, end):
            minor, rate = (
                lines[number].amount_minor,
                tables.fees[terms.paying_fees + number].tax_rate,
            )
            reserved_minor += minor + fees.tax_minor(minor, rate)
        kind = (
            HELD if verdict.action == PAY else IN_REVIEW if verdict.action == REVIEW else RELEASED
        )
        reserve(sheet, step, kind, reserved_minor, work.reservation_days)
    fees.charge(sheet, step.slot, case.day, lines[first:end])
