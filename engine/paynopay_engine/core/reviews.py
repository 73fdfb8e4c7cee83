"""How a review ends: by an officer or at its deadline, on the account as it then is."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from paynopay_contracts.decisions import Decision, OpenReview, decision_id, parse_decision
from paynopay_contracts.events import Clock, DebitRequest, Override
from paynopay_engine.core import attributes, reasons
from paynopay_engine.core import steps as st
from paynopay_engine.core.account import ACTIONS, OPEN, OPEN_REQUESTS, item_key
from paynopay_engine.core.bundle import Bundle
from paynopay_engine.core.cases import BY_DEADLINE, BY_OFFICER, Case, Cases
from paynopay_engine.core.evidence import Evidence
from paynopay_engine.core.features import compute_features
from paynopay_engine.core.forms import Kind
from paynopay_engine.core.rulings import Rulings
from paynopay_engine.core.run import Run
from paynopay_engine.core.sheet import own_tallies
from paynopay_engine.core.steps import Refusal
from paynopay_engine.core.verdicts import LIVE


class Ending(NamedTuple):
    row: int
    first: Decision
    review: OpenReview
    own_attributes: attributes.Changes
    override: Override | None

    @property
    def time(self) -> datetime:
        return self.override.time if self.override else self.review.deadline


def take_answers(run: Run) -> tuple[list[Ending], list[tuple[int, Refusal]]]:
    """The reviews that the run's overrides and clocks end, which leave the book, and the overrides
    that end none. A clock that finds nothing due does nothing."""
    endings, refusals = [], []
    for row in run.rows(st.ANSWERED):
        event, book = run.entries[row].event, run.book_of(row)
        assert isinstance(event, (Override, Clock))
        override = event if isinstance(event, Override) else None
        if not (waiting := book.waiting(event)):
            late = Refusal("no_open_review", "the item is not waiting for review, or no longer")
            refusals += [(row, late)] if override else []
            continue
        first = parse_decision(waiting.decision)
        assert first.review
        if override and override.revision != first.revision:
            stale = Refusal("no_open_review", f"the open review is revision {first.revision}")
            refusals.append((row, stale))
        elif override or event.time >= first.review.deadline:
            book.end_review(event.account_id, item_key(event.item_id, event.presentment))
            endings.append(Ending(row, first, first.review, waiting.attributes, override))
    return endings, refusals


def end_reviews(bundle: Bundle, run: Run, endings: list[Ending]) -> Iterator[tuple[Decision, Kind]]:
    """Take each item through the second pass again, and give its next revision."""
    tariff, steps = bundle.tariff, run.steps[[ending.row for ending in endings]]
    days = [tariff.calendar.day(ending.time) for ending in endings]
    steps["today"] = run.sheet.heads["newest_day"][steps["slot"]].clip(days)
    steps["fate"], steps["case"] = st.CASE, range(len(steps))
    cases = Cases.of(
        [_case(run, *one) for one in zip(endings, steps["today"].tolist(), strict=True)]
    )
    evidence = Evidence(cases, compute_features(cases), None, tariff.policy)
    # The model is not asked again, and terms and caps go by the request's day.
    evidence.suppose([ending.first.probability for ending in endings])
    cases.table["day"] = run.sheet.items["request_day"][steps["item"]]
    mandatory = {rule.id for rule in tariff.policy.rule if rule.mandatory}
    terms = tariff.numbers(evidence.cases)
    for number, (_, first, review, _, override) in enumerate(endings):
        case = cases.table[number]
        case["ending"] = BY_OFFICER if override else BY_DEADLINE
        case["choice"] = ACTIONS.index(override.action if override else review.default)
        case["mandatory"] = first.decided_by in mandatory
        # Version 0.1.0 kept no request's attributes, on which a waiver in its quote may rest.
        if first.added_overdraft_minor and (
            first.bundle_id != bundle.id or not first.engine_version
        ):
            terms[number] = tariff.number_as_quoted(terms[number], review)
    rulings = Rulings(bundle, evidence, terms)
    rulings.settle(run.sheet, steps, LIVE)
    for ending, item, made, form in zip(
        endings, cases.item_digests, rulings.decisions(), rulings.forms, strict=True
    ):
        decision = _revision(bundle, ending, item, made)
        yield decision, replace(form.kind, decided_by=decision.decided_by)


def _case(run: Run, ending: Ending, today: int) -> Case:
    first, sheet, step = ending.first, run.sheet, run.steps[ending.row]
    slot, item = step["slot"], sheet.items[step["item"]]
    balance_minor = int(sheet.heads["latest_minor"][slot])
    tallies = sheet.tallies[own_tallies(sheet, slot)]
    todays = tallies[(tallies["day"] == today) & (tallies["name"] == OPEN_REQUESTS)]
    among_them = int(item["request_day"] == today and item["outcome"] == OPEN)
    timeline = run.book_of(ending.row).attributes.get(first.account_id, {})
    held, since = attributes.at(timeline, ending.time.timestamp(), ending.own_attributes)
    return Case(
        offset=int(step["offset"]),
        day=today,
        balance_minor=balance_minor,
        open_items_today=int(todays["count"].sum()) - among_them,
        open_today_minor=int(todays["total_minor"].sum()) - among_them * first.amount_minor,
        others_open=True,
        settled=None,
        request=DebitRequest(
            account_id=first.account_id,
            time=ending.time,
            item_id=first.item_id,
            amount_minor=first.amount_minor,
            currency=first.currency,
            item_type=first.item_type,
            available_minor=balance_minor,
            presentment=first.presentment,
        ),
        attributes=held,
        attributes_since=since,
        history=sheet.histories[slot].tobytes(),
    )


def _revision(bundle: Bundle, ending: Ending, item: bytes, made: Decision) -> Decision:
    first, override = ending.first, ending.override
    if override:
        why = reasons.override(override)
    else:
        local = ending.time.astimezone(bundle.tariff.calendar.zone)
        why = reasons.deadline(local, made.action if made.decided_by == "deadline" else None)
    earlier = [reasons.at_request(one) for one in first.reasons if one not in made.reasons]
    # A line that is still as it was quoted keeps the quote's word on what was waived.
    quoted = ending.review.fees_if_paid if made.action == "pay" else ending.review.fees_if_returned
    alike = {(fee.id, fee.amount_minor, fee.tax_minor): fee for fee in quoted}
    return replace(
        made,
        decision_id=decision_id(item, first.time.timestamp(), first.revision + 1),
        revision=first.revision + 1,
        decided_by="override" if override else "deadline",
        fees=[
            fee if fee.waiver else alike.get((fee.id, fee.amount_minor, fee.tax_minor), fee)
            for fee in made.fees
        ],
        officer=override.officer if override else None,
        reasons=[why, *made.reasons, *earlier],
    )
