"""The fourth step: each decision and its answer, as they are published."""

from typing import NamedTuple

import numpy as np
from msgspec import Raw

from paynopay_contracts.decisions import decision_id, encode_output
from paynopay_engine.core._kernels.work import RequestRow
from paynopay_engine.core.bundle import Bundle
from paynopay_engine.core.decide import Decided
from paynopay_engine.core.decide.rule_results import RuleResults
from paynopay_engine.core.render import reasons
from paynopay_engine.core.render.blanks import fill
from paynopay_engine.core.render.drivers import drivers_of
from paynopay_engine.core.render.fee_lines import pending_fee
from paynopay_engine.core.render.templates import Labels, templates_of
from paynopay_engine.core.requests import RequestBatch
from paynopay_engine.core.score import Scores
from paynopay_engine.layouts import AnyRow, Integers, Table
from paynopay_engine.policy.effective import EffectivePolicy
from paynopay_engine.policy.matrix import CompiledMatrix
from paynopay_engine.policy.rules import CompiledRule, Expression

_REPEATED = "traceparent", "reference", "hold", "increment"  # of a request, if it has them
_times_and_digests = RequestRow.packer("time", "item_digest").iter_unpack


class Rendered(NamedTuple):
    decisions: list[bytes]
    answers: list[bytes]
    labels: list[Labels]


def render(bundle: Bundle, requests: RequestBatch, scores: Scores, decided: Decided) -> Rendered:
    templates, count = templates_of(bundle, decided), len(requests.table)
    texts, showing, repeating = list[object](), list[int](), list[int]()
    own = requests.debits, templates, _times_and_digests(requests.table.tobytes())
    for row, (debit, template, (time, digest), probability) in enumerate(
        zip(*own, scores.probabilities.tolist(), strict=True)
    ):
        policy = template.policy
        texts += (  # in the order of TEXTS
            debit.account_id,
            debit.item_id,
            debit.time,
            debit.item_type,
            decision_id(digest, time, 1),
            probability,
            bundle.policy.deadline(debit, policy.review) if template.decision.review else None,
            _notes(decided.rules, row, policy) if template.has_notes else None,
        )
        if template.shows_features:
            showing.append(row)
        is_labelled = debit.traceparent or debit.reference or debit.hold
        if is_labelled or debit.linked_minor or template.pending_lines:
            repeating.append(row)
    messages = fill(
        [template.text for template in templates],
        _as_numbers(decided.figures, count),
        _as_numbers(decided.lines, count),
        texts,
        scores.features if len(showing) == count else scores.features[showing],
        drivers_of(bundle, scores),
    )
    # A blank for each of these would cost all the items that have none.
    for row in repeating:
        debit, template = requests.debits[row], templates[row]
        fields = {name: value for name in _REPEATED if (value := getattr(debit, name))}
        if template.pending_lines:
            policy, lines = template.policy, decided.lines[row * len(decided.lines) // count :]
            fields["pending_fees"] = [
                pending_fee(bundle.policy, policy, debit, policy.fees[number], lines[number])
                for number in template.pending_lines
            ]
        if debit.linked_minor:
            fields["sweep_minor"] = int(decided.figures["sweep_minor"][row])
        ending = b"," + encode_output(fields)[1:]
        for at in (2 * row, 2 * row + 1):
            messages[at] = messages[at][:-1] + ending
    return Rendered(messages[::2], messages[1::2], [template.labels for template in templates])


def _as_numbers(table: Table[AnyRow], rows: int) -> Integers:
    return np.frombuffer(table, np.int64).reshape(rows, -1)


def _notes(rules: RuleResults, row: int, policy: EffectivePolicy) -> Raw:
    """Say what failed for an item, in the order that it was applied: JSON with no brackets."""
    opt_ins = dict.fromkeys(fee.needs_opt_in for fee in policy.fees if fee.needs_opt_in)
    notes = [reasons.unreadable_opt_in(name) for name in opt_ins if rules.is_noted(row, name)]
    matrix = [policy.limit.which_cell] if isinstance(policy.limit, CompiledMatrix) else []
    limits = [one for one in (*matrix, *policy.cell_limits) if isinstance(one, Expression)]
    in_order: list[CompiledRule | Expression] = [*policy.waivers, *policy.mandatory_rules, *limits]
    for asked in [*in_order, *policy.other_rules]:
        question = asked if isinstance(asked, Expression) else asked.when
        if rules.is_noted(row, question):
            cause, instead = rules.cause(row, question), policy.limit_if_unknown_minor
            notes.append(
                reasons.unknown_limit(cause, instead, policy.currency)
                if isinstance(asked, Expression)
                else reasons.failed_rule(asked.rule, cause)
            )
    return Raw(encode_output(notes)[1:-1])
