"""Who decides an item: the order of rules, funds, limits and the model."""

from paynopay_engine.core._kernels.compiler import routine
from paynopay_engine.core._kernels.policy import (
    NO_LIMIT,
    UNSET,
    Action,
    Method,
    PolicyRow,
    PolicyTables,
)
from paynopay_engine.core._kernels.work import Cause, Decider, Doubt, Ending, RuleResult, Work, ask
from paynopay_engine.core.state.layout import Outcome


@routine
def rank(tables: PolicyTables, work: Work, row: int) -> tuple[Action, Decider]:
    """Give the action, and what decided it: the first to speak."""
    request, verdict = work.requests[row], work.verdicts[row]
    policy = tables.policies[verdict.policy]
    if request.outcome != Outcome.OPEN:
        return Action.PAY if request.outcome == Outcome.POSTED else Action.RETURN, Decider.SETTLED
    if request.force_pay:
        return Action.PAY, Decider.FORCE_PAY
    rule, failed = _first_match(tables, work, row, policy.mandatory_rules, policy.other_rules)
    if rule == UNSET and _is_over_limit(tables, work, row, policy.fallback):
        return Action.RETURN, Decider.LIMIT
    if failed and (rule == UNSET or tables.rules[rule].action != Action.RETURN):
        for number in range(policy.mandatory_rules, policy.other_rules if rule == UNSET else rule):
            if _may_forbid(tables, work, row, number):
                verdict.rule, verdict.unreadable = number - policy.waivers, True
                return Action.REVIEW, Decider.RULE
    if rule == UNSET:
        if verdict.balance_unknown:
            verdict.cause = Cause.NO_BALANCE
            return policy.fallback, Decider.FALLBACK
        if not verdict.overdraws:
            return Action.PAY, Decider.FUNDS
        if not failed:
            rule, failed = _first_match(tables, work, row, policy.other_rules, policy.end_of_rules)
        if not failed and rule == UNSET and policy.otherwise != Action.MODEL:
            return policy.otherwise, Decider.POLICY
        if failed or (rule == UNSET and not verdict.scored):
            verdict.cause = Cause.RULE_FAULT if failed else work.causes[row]
            return policy.fallback, Decider.FALLBACK
    if rule != UNSET:
        verdict.rule = rule - policy.waivers
        return tables.rules[rule].action, Decider.RULE
    if policy.review_from <= work.probabilities[row] < policy.review_below:
        verdict.doubt = Doubt.IN_BAND
    elif abs(work.values[row, 0] - work.values[row, 1]) <= policy.review_within_minor:
        verdict.doubt = Doubt.TOO_CLOSE
    action = model_action(policy, work, row) if verdict.doubt == Doubt.NONE else Action.REVIEW
    return action, Decider.MODEL


@routine
def rank_at_review_end(tables: PolicyTables, work: Work, row: int) -> tuple[Action, Decider]:
    """Rank an item whose review ends. An officer's choice stands; a default may be overruled."""
    request, verdict = work.requests[row], work.verdicts[row]
    policy = tables.policies[verdict.policy]
    if request.ending == Ending.BY_OFFICER:
        return request.choice, Decider.DEADLINE
    failed, choice = False, request.choice
    outranked = False  # by a rule that asks for the review, below which a rule can only return
    for number in range(policy.mandatory_rules, policy.other_rules):
        rule = tables.rules[number]
        answer = ask(work, row, rule.question)
        failed |= answer == RuleResult.FAILED
        if answer == RuleResult.FAILED and _may_forbid(tables, work, row, number):
            outranked = verdict.mandatory_review = True
            choice = Action.RETURN
        if answer != RuleResult.YES:
            continue
        if rule.action == Action.REVIEW:
            outranked = verdict.mandatory_review = True
        elif rule.action == Action.RETURN or not outranked:
            verdict.rule = number - policy.waivers
            return rule.action, Decider.RULE
    if _is_over_limit(tables, work, row, choice):
        return Action.RETURN, Decider.LIMIT
    if not verdict.overdraws:
        if verdict.mandatory_review or verdict.balance_unknown:
            return choice, Decider.DEADLINE
        return Action.PAY, Decider.FUNDS
    if failed and choice == Action.PAY:
        verdict.cause = Cause.RULE_FAULT
        return policy.fallback, Decider.FALLBACK
    return choice, Decider.DEADLINE


@routine
def model_action(policy: PolicyRow, work: Work, row: int) -> Action:
    """Give the model's own choice. Equal values pay."""
    if policy.otherwise != Action.MODEL and not work.verdicts[row].balance_unknown:
        return policy.otherwise
    if not work.verdicts[row].scored:
        return policy.fallback
    if policy.method == Method.CUTOFF:
        return Action.PAY if work.probabilities[row] >= policy.cutoff else Action.RETURN
    return Action.PAY if work.values[row, 0] >= work.values[row, 1] else Action.RETURN


@routine
def _first_match(
    tables: PolicyTables, work: Work, row: int, first: int, end: int
) -> tuple[int, bool]:
    """Find the rule, and say whether one before it failed. A rule that fails is no match."""
    failed = False
    for number in range(first, end):
        answer = ask(work, row, tables.rules[number].question)
        if answer == RuleResult.YES:
            return number, failed
        failed |= answer == RuleResult.FAILED
    return UNSET, failed


@routine
def _may_forbid(tables: PolicyTables, work: Work, row: int, number: int) -> bool:
    """Say whether a rule that could end in a return met a value that it cannot read."""
    rule = tables.rules[number]
    return rule.action != Action.PAY and work.unreadable[row, rule.question]


@routine
def _is_over_limit(tables: PolicyTables, work: Work, row: int, if_unknown: Action) -> bool:
    """Test the limit. A balance that is not known counts as zero, where the item would be paid."""
    verdict, figures = work.verdicts[row], work.figures[row]
    if not (verdict.overdraws or (verdict.balance_unknown and if_unknown == Action.PAY)):
        return False
    rule_fault, policy = verdict.rule_fault, tables.policies[verdict.policy]
    answer = _limit(tables, work, row)
    verdict.rule_fault = rule_fault  # the policy provides for a limit that has no value
    figures.limit_minor = NO_LIMIT if answer == RuleResult.ASKED else answer
    if answer == RuleResult.FAILED:
        figures.limit_minor = policy.limit_if_unknown_minor
    return figures.amount_minor - figures.balance_used_minor > figures.limit_minor


@routine
def _limit(tables: PolicyTables, work: Work, row: int) -> int:
    """Give the item's limit, or the `RuleResult` that says why there is none."""
    policy, number = tables.policies[work.verdicts[row].policy], 0
    if policy.cell_question != UNSET:
        number = ask(work, row, policy.cell_question)
        if number < 0:
            return number
        work.verdicts[row].cell = number + 1
    cell = tables.cells[policy.cells + number]
    return cell.limit_minor if cell.question == UNSET else ask(work, row, cell.question)
