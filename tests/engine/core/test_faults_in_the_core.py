"""No one event stops a partition, and none reaches beyond its own account."""

from unittest.mock import patch

import numpy as np
import pytest

from paynopay_contracts.events import parse_event
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import Engine, PartitionState, steps
from paynopay_engine.core._kernels.compiler import CompileError, kernel
from paynopay_engine.core._kernels.history import add_posting
from paynopay_engine.core.state.layout import PostingKind
from paynopay_engine.features.history import History
from paynopay_engine.servers.log import messages_of
from paynopay_engine.servers.publishing import publish_lines
from paynopay_engine.worker.embedded import Embedded
from tests.bank import (
    POLICY,
    by_account,
    event,
    line,
    posting,
    records_of,
    request,
    rules_only,
    run,
    update,
)
from tests.engine.core.test_reviews import REVIEWED


@kernel
def _post_on(histories, day):
    add_posting(histories[0], day, 1, PostingKind.ORDINARY, False)


def test_compiled_code_checks_its_indices():
    histories = History.zeros(2)
    _post_on(histories, 20_000)
    with pytest.raises(IndexError):
        _post_on(histories, 20_000 - 400)
    assert not histories[1:].view(np.uint8).any()


def test_a_replay_with_no_rejects_refuses_again_all_that_needs_no_policy():
    events = [
        posting("p", 5, 5),
        posting("p", 9, 9, account="B"),
        request("a", 10, 5),
        *(posting(f"late {days}", 7, 7, -days) for days in (36, 45, 400, 15_000)),
        posting("future", 7, 7, "2099-01-01T00:00:00Z"),
        posting("ancient", 7, 7, "1960-01-01T00:00:00Z"),
        posting("dollars", 7, 7, currency="USD"),
        posting("p", 6, 6),
        request("a", 11, 5),
        request("late", 1, 5, -36),
        update(**{str(number): 1 for number in range(600)}),
        update(**{str(-number): 1 for number in range(600)}),
    ]
    live, replayed = PartitionState(), PartitionState()
    outcome = run(events, state=live)
    assert len(outcome.rejects) == 11
    published = {decision.source_offset: [decision] for decision in outcome.decisions}
    Engine(replayed, rules_only(), BundleRegistry(None)).replay(records_of(events), published)
    assert replayed == live


@pytest.fixture
def poisoned(monkeypatch):
    """A batch fails at its very end, when most has been changed, if it holds the item `poison`."""
    finish = steps.finish

    def failing(bundle, batch, scores):
        if "poison" not in (getattr(record.event, "item_id", None) for record in batch.records):
            return finish(bundle, batch, scores)
        with patch.object(PartitionState, "keep_batch"):
            finish(bundle, batch, scores)
        raise ZeroDivisionError("the balance is 123456")

    monkeypatch.setattr(steps, "finish", failing)


@pytest.mark.usefixtures("poisoned")
def test_an_unforeseen_error_rejects_its_event_and_leaves_no_trace_in_the_others():
    others = [
        update(-2, score=1),
        request("a", 5, 0),
        *(update(day / 100, score=day) for day in range(4)),
        request("b", 5, 0, 0.1),
        event("override", 0.1, item_id="a", revision=1, action="pay"),
        request("c", 5, 0, 2),
    ]
    for at in range(len(others)):
        clean, offsets = PartitionState(), [n + (n >= at) for n in range(len(others))]
        expected = run(others, REVIEWED, state=clean, offsets=offsets)
        state, events = PartitionState(), [*others[:at], request("poison", 5, 0), *others[at:]]
        outcome = Engine(state, rules_only(REVIEWED), BundleRegistry(None)).process(
            records_of(events)
        )
        (reject,) = outcome.rejects
        assert (reject.cause, reject.source_offset) == ("internal_error", at)
        assert "ZeroDivisionError in failing" in reject.detail
        assert "123456" not in reject.detail
        assert by_account(outcome.decisions) == by_account(expected.decisions)
        assert state == clean


@pytest.mark.usefixtures("poisoned")
def test_a_worker_goes_on_past_it_and_counts_it(caplog):
    embedded = Embedded(rules_only(POLICY))
    events = [request(item, 5, 0, account=owner) for owner in "ABCDEF" for item in "xy"]
    publish_lines(map(line, [*events[:3], request("poison", 5, 0), *events[3:]]), embedded.log)
    embedded.drain()
    assert len(list(messages_of(embedded.log, "decisions"))) == len(events)
    sample = embedded.metrics.registry.get_sample_value
    assert sample("paynopay_rejects_total", {"cause": "internal_error"}) == 1
    assert "ZeroDivisionError" in caplog.text


def test_a_review_that_cannot_be_ended_costs_the_event_that_found_it_overdue(monkeypatch):
    state = PartitionState()
    run([request("a", 5, 0)], REVIEWED, state=state)
    monkeypatch.setattr("paynopay_engine.core.decide.sweep", lambda *_: 1 / 0)
    events = [posting("p", 1, 1, 2), posting("p", 1, 1, 2, account="B")]
    outcome = Engine(state, rules_only(REVIEWED), BundleRegistry(None)).process(records_of(events))
    assert [parse_event(reject.event.encode()).account_id for reject in outcome.rejects] == ["A"]
    assert (list(state.reviews), outcome.applied) == (["A"], 1)


def test_want_of_memory_is_no_event_s_fault(monkeypatch):
    monkeypatch.setattr(PartitionState, "keep_batch", lambda _: np.empty(2**60, np.uint8))
    with pytest.raises(MemoryError):
        run([request("a", 5, 0)])


def test_code_that_does_not_compile_stops_the_engine_and_rejects_nothing(monkeypatch):
    @kernel
    def mistyped(*_):
        return np.no_such_function()

    monkeypatch.setattr("paynopay_engine.core.requests.fill_features", mistyped)
    with pytest.raises(CompileError, match="mistyped"):
        Engine(PartitionState(), rules_only(), BundleRegistry(None)).process(
            records_of([request("a", 5, 0)])
        )
