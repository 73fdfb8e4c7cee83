"""Lays a compiled policy out as tables, adding each effective policy as items first meet it."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from paynopay_contracts.fees import Cap, Fee, Price
from paynopay_engine.core._kernels.fees import rate_digits
from paynopay_engine.core._kernels.policy import (
    NO_LIMIT,
    UNSET,
    Action,
    CapRow,
    CellRow,
    FeeRow,
    Method,
    Period,
    PolicyRow,
    PolicyTables,
    RuleRow,
)
from paynopay_engine.core._kernels.questions import QuestionRow
from paynopay_engine.core.decide.rule_inputs import depends_on_turn
from paynopay_engine.core.state.layout import fee_name
from paynopay_engine.policy.compiled import CompiledPolicy
from paynopay_engine.policy.effective import EffectivePolicy
from paynopay_engine.policy.matrix import CompiledMatrix
from paynopay_engine.policy.rules import CompiledRule, Expression

# What compiled code asks Python about an item: a rule or limit, a fee's price, or an opt-in's name.
Question = Expression | Price | str


class PolicyLayout:
    def __init__(self, waits_for_postings: bool) -> None:
        self.questions: list[Question] = []
        self.question_rows = QuestionRow.empty(0)
        self.most_fees = 1  # never none, so that every item has a row of lines
        self.tables = PolicyTables(
            PolicyRow.empty(0),
            CellRow.empty(0),
            FeeRow.empty(0),
            CapRow.empty(0),
            RuleRow.empty(0),
            np.empty(0, np.int64),
            waits_for_postings,
        )
        self._numbers: dict[str | int, int] = {}
        self._fee_names: list[int] = []

    def number(self, question: Question | None) -> int:
        """Give a question's column among the answers."""
        if question is None:
            return UNSET
        key = repr(question) if isinstance(question, (str, Price)) else id(question)
        if key not in self._numbers:
            self._numbers[key] = len(self.questions)
            self.questions.append(question)
            self.question_rows = QuestionRow.join([self.question_rows.tobytes(), _row(question)])
        return self._numbers[key]

    def add(self, policy: EffectivePolicy) -> None:
        policies, cells, fees, caps, rules, _, waits_for_postings = self.tables
        self.tables = PolicyTables(
            PolicyRow.join([policies.tobytes(), self._policy(policy)]),
            CellRow.join([cells.tobytes(), *map(self._cell, policy.cell_limits)]),
            FeeRow.join([fees.tobytes(), *map(self._fee, policy.fees)]),
            CapRow.join([caps.tobytes(), *map(self._cap, policy.caps)]),
            RuleRow.join([rules.tobytes(), *map(self._rule, policy.rules)]),
            np.array(self._fee_names, np.int64),
            waits_for_postings,
        )
        self.most_fees = max(self.most_fees, len(policy.fees))

    def _policy(self, policy: EffectivePolicy) -> bytes:
        review, limit = policy.review, policy.limit
        fee, cap, rule = len(self.tables.fees), len(self.tables.caps), len(self.tables.rules)
        return PolicyRow.pack(
            **policy.economics.model_dump(exclude={"method", "total_loss_days"}),
            total_loss_days=policy.economics.total_loss_days or np.inf,
            method=Method[policy.economics.method.upper()],
            fallback=_action(policy.fallback),
            otherwise=_action(policy.otherwise),
            cell_question=self.number(
                limit.which_cell if isinstance(limit, CompiledMatrix) else None
            ),
            limit_if_unknown_minor=policy.limit_if_unknown_minor,
            review_from=review.probability_from or 0,
            review_below=review.probability_below or 0,
            review_within_minor=_or_unset(review.values_within_minor),
            review_default=_action(review.default),
            explore_share=policy.explore.share,
            explore_max_minor=policy.explore.max_amount_minor,
            reservation_days=policy.reservation_days,
            cells=len(self.tables.cells),
            paying_fees=fee,
            returning_fees=fee + sum(one.on == "pay" for one in policy.fees),
            end_of_fees=fee + len(policy.fees),
            caps=cap,
            end_of_caps=cap + len(policy.caps),
            waivers=rule,
            mandatory_rules=rule + len(policy.waivers),
            other_rules=rule + len(policy.waivers) + len(policy.mandatory_rules),
            end_of_rules=rule + len(policy.rules),
        )

    def _cell(self, limit: int | Expression | None) -> bytes:
        if isinstance(limit, Expression):
            return CellRow.pack(question=self.number(limit))
        return CellRow.pack(limit_minor=NO_LIMIT if limit is None else limit, question=UNSET)

    def _fee(self, fee: Fee) -> bytes:
        return FeeRow.pack(
            name=fee_name(fee.id),
            amount_minor=fee.amount_minor or 0,
            price_question=self.number(next(iter(fee.prices.values()), None)),
            opt_in_question=self.number(fee.needs_opt_in),
            de_minimis_minor=fee.de_minimis_minor,
            monthly=fee.per == "month",
            first_presentment_only=fee.first_presentment_only,
            grace_business_days=fee.grace_business_days,
            tax_rate=rate_digits(fee.tax_rate),
        )

    def _cap(self, cap: Cap) -> bytes:
        return CapRow.pack(
            **self._cover(cap.fees),
            period=Period.ROLLING_YEAR if cap.per == "12_months" else Period[cap.per.upper()],
            max_minor=_or_unset(cap.max_minor),
            max_count=_or_unset(cap.max_count),
        )

    def _rule(self, compiled: CompiledRule) -> bytes:
        rule = compiled.rule
        return RuleRow.pack(
            **self._cover(rule.fees),
            question=self.number(compiled.when),
            action=_action(rule.action),
            default=_action(rule.default),
        )

    def _cover(self, fee_ids: Sequence[str] | None) -> dict[str, int]:
        first = len(self._fee_names)
        self._fee_names += map(fee_name, fee_ids or ())
        return {"first_fee": first, "fees": UNSET if fee_ids is None else len(fee_ids)}


_LAYOUTS: WeakKeyDictionary[CompiledPolicy, PolicyLayout] = WeakKeyDictionary()


def layout_of(policy: CompiledPolicy) -> PolicyLayout:
    """Give a policy's tables, with a row for each effective policy that it has met so far."""
    if not (layout := _LAYOUTS.get(policy)):
        layout = _LAYOUTS[policy] = PolicyLayout(policy.definition.late_posting_seconds > 0)
    for effective in policy.effective[len(layout.tables.policies) :]:
        layout.add(effective)
    return layout


def _row(question: Question) -> bytes:
    if isinstance(question, Expression):
        in_turn = depends_on_turn(question)
        return QuestionRow.pack(is_condition=question.is_condition, out_of_turn=not in_turn)
    return QuestionRow.pack(out_of_turn=isinstance(question, str))


def _action(name: str | None) -> Action:
    return Action[name.upper()] if name else Action.NONE


def _or_unset(number: int | None) -> int:
    return UNSET if number is None else number
