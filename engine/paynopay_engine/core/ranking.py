"""Who decides an item: the order of rules, funds, limits and the model."""

from paynopay_engine.compiled import Record, Table, routine
from paynopay_engine.core.account import PAY, RETURN, REVIEW
from paynopay_engine.core.cases import BY_OFFICER
from paynopay_engine.core.evidence import RULE_FAULT
from paynopay_engine.core.questions import ASKED, FAILED, YES, ask
from paynopay_engine.core.schedule import (
    CUTOFF,
    NO_LIMIT,
    UNSET,
    Tables,
)
from paynopay_engine.core.verdicts import (
    CHOICE,
    FALLBACK,
    FORCE_PAY,
    FUNDS,
    IN_BAND,
    LIMIT,
    MODEL,
    RULE,
    SETTLED,
    TOO_CLOSE,
    Work,
)


@routine
def rank(tables: Tables, work: Work, row: int) -> tuple[int, int]:
    """The action, and what decided it: the first to speak."""
    case, verdict, f = work.cases[row], work.verdicts[row], work.figures[row]
    terms, answers = tables.terms[verdict.terms], work.answers[row]
    if case.settled:
        return PAY if case.settled == PAY else RETURN, SETTLED
    if case.force_pay:
        return PAY, FORCE_PAY
    rule, failed = _first_match(tables, terms.mandatory_rules, terms.other_rules, answers, verdict)
    if rule == UNSET:
        if not verdict.overdraws:
            return PAY, FUNDS
        f.limit_minor = _limit(terms, answers, verdict)
        if f.overdraft_after_minor > f.limit_minor:
            return RETURN, LIMIT
        if not failed:
            others = terms.other_rules, terms.end_of_checks
            rule, failed = _first_match(tables, *others, answers, verdict)
        if failed or (rule == UNSET and not verdict.scored):
            verdict.cause = RULE_FAULT if failed else work.causes[row]
            return terms.fallback, FALLBACK
    if rule != UNSET:
        verdict.check = rule - terms.waivers
        return tables.checks[rule].action, RULE
    if terms.review_from <= work.chances[row] < terms.review_below:
        verdict.doubt = IN_BAND
    elif abs(work.values[row, 0] - work.values[row, 1]) <= terms.review_within_minor:
        verdict.doubt = TOO_CLOSE
    return REVIEW if verdict.doubt else lean(terms, work, row), MODEL


@routine
def rank_at_end(tables: Tables, work: Work, row: int) -> tuple[int, int]:
    """The same for a review that ends. CHOICE is its officer's, or its default."""
    case, verdict, f = work.cases[row], work.verdicts[row], work.figures[row]
    terms, answers = tables.terms[verdict.terms], work.answers[row]
    choice = int(case.choice)
    if case.ending == BY_OFFICER:
        return choice, CHOICE
    failed = False
    outranked = False  # by a rule that asks for the review, below which a rule can only return
    for rule in range(terms.mandatory_rules, terms.other_rules):
        action, answer = (
            tables.checks[rule].action,
            ask(answers, tables.checks[rule].question, verdict),
        )
        failed |= answer == FAILED
        if answer != YES:
            continue
        if action == REVIEW:
            outranked = verdict.mandatory_review = True
        elif action == RETURN or not outranked:
            verdict.check = rule - terms.waivers
            return action, RULE
    if not verdict.overdraws:
        return (choice, CHOICE) if verdict.mandatory_review else (PAY, FUNDS)
    f.limit_minor = _limit(terms, answers, verdict)
    if f.overdraft_after_minor > f.limit_minor:
        return RETURN, LIMIT
    if failed and choice == PAY:
        verdict.cause = RULE_FAULT
        return terms.fallback, FALLBACK
    return choice, CHOICE


@routine
def _first_match(
    tables: Tables, first: int, end: int, answers: Table, verdict: Record
) -> tuple[int, bool]:
    """The rule, and whether one before it failed. A rule that fails is no match."""
    failed = False
    for check in range(first, end):
        answer = ask(answers, tables.checks[check].question, verdict)
        if answer == YES:
            return check, failed
        failed |= answer == FAILED
    return UNSET, failed


@routine
def _limit(terms: Record, answers: Table, verdict: Record) -> int:
    fixed: int = terms.limit_minor
    if terms.limit_question == UNSET:
        return fixed
    rule_fault, answer = verdict.rule_fault, ask(answers, terms.limit_question, verdict)
    verdict.rule_fault = rule_fault  # the policy provides for a limit that has no value
    return NO_LIMIT if answer == ASKED else fixed if answer == FAILED else answer


@routine
def lean(terms: Record, work: Work, row: int) -> int:
    """The model's own choice. Equal values pay."""
    if not work.verdicts[row].scored:
        return int(terms.fallback)
    if terms.method == CUTOFF:
        return PAY if work.chances[row] >= terms.cutoff else RETURN
    return PAY if work.values[row, 0] >= work.values[row, 1] else RETURN
