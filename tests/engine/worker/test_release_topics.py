"""The topics of bundles and of halts, in memory."""

import pytest

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import encode_event
from paynopay_contracts.halts import Halt, Resume
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import BundleUnusableError
from paynopay_engine.servers import bundles
from paynopay_engine.servers.bundles import LoggedBundles, messages_for
from paynopay_engine.servers.halts import Halts
from paynopay_engine.servers.log import LogError
from paynopay_engine.servers.memory import MemoryLog
from tests.approving import ANA, BEN, CLEO, STRANGER, approvers_of, signed
from tests.bank import POLICY, START, policy_bundle

A, B = (policy_bundle(f"{POLICY}# {letter * 100}") for letter in "ab")


@pytest.fixture
def log(monkeypatch):
    monkeypatch.setattr(bundles, "_PART_BYTES", 40)
    return MemoryLog(1)


def test_a_bundle_is_found_among_the_parts_of_others_once_its_last_has_come(log, tmp_path):
    finder = LoggedBundles(log, BundleRegistry(tmp_path))
    (*first, last), other = messages_for(A), list(messages_for(B))
    mixed = [one for pair in zip(first, other, strict=False) for one in pair]
    log.write("bundles", [b"rubbish", *list(messages_for(A))[:2], *mixed, other[-1]])
    with pytest.raises(BundleUnusableError, match="not in the bundles topic"):
        finder(A.id)
    log.write("bundles", [last])
    assert (finder(A.id).files, finder(B.id).files) == (A.files, B.files)
    assert BundleRegistry(tmp_path)(A.id).files == A.files  # the cache


def test_an_altered_bundle_does_not_stand_for_the_true_one_and_a_true_one_is_sent_once(log):
    log.write("bundles", [one.replace(b"aaaa", b"evil") for one in messages_for(A)])
    assert not LoggedBundles(log, BundleRegistry(None)).holds(A.id)
    before = len(log.span("bundles", 0))
    for _ in range(2):
        LoggedBundles(log, BundleRegistry(None)).put(A)
    assert len(log.span("bundles", 0)) == 2 * before


def test_once_approvers_are_named_it_takes_one_of_them_to_halt_or_to_resume(log):
    def halted_after(order):
        log.write("halts", [order if isinstance(order, bytes) else encode_event(order)])
        return Halts(log).is_halted()

    def by(kind, *people):
        return signed(kind(time=START), *people, number=Halts(log).read().next_number)

    assert halted_after(Halt(time=START))
    assert halted_after(approvers_of(ANA, BEN, CLEO))
    assert halted_after(Resume(time=START, by="ana"))
    assert halted_after(by(Resume, STRANGER))
    assert halted_after(b"\xff")
    assert not halted_after(resume := by(Resume, ANA))
    assert not halted_after(by(Halt, STRANGER))
    assert halted_after(by(Halt, ANA))
    assert halted_after(resume)  # a copy
    assert halted_after(signed(approvers_of(BEN, CLEO), BEN, CLEO, number=1))
    assert halted_after(by(Resume, ANA))
    assert not halted_after(by(Resume, BEN))


def test_a_reading_is_trusted_for_a_second_and_no_longer(log):
    now = [0.0]
    halts = Halts(log, lambda: now[0])
    assert not halts.is_halted()
    log.write("halts", [encode_event(Halt(time=START))])
    now[0] = 1.01
    assert halts.is_halted()

    def unreachable(*_):
        raise LogError("no leader")

    log.span, now[0] = unreachable, 2.1
    with pytest.raises(LogError):
        halts.is_halted()


@pytest.mark.parametrize("span", [range(2, 2), range(0)], ids=["expired", "made anew"])
def test_a_topic_that_has_lost_messages_is_not_taken_for_one_with_no_halt(log, span):
    log.write("halts", [encode_event(Halt(time=START))])
    halts, log.span = Halts(log).read(), lambda *_: span
    with pytest.raises(PaynopayError, match="has lost messages") as refusal:
        halts.read()
    assert not isinstance(refusal.value, LogError)
