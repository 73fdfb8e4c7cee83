"""Once approvers are named, only two of them can change what decides."""

import pytest
from msgspec.structs import replace

from paynopay_contracts.events import Challenger, Signature, encode_event
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import Engine, PartitionState
from tests.approving import ANA, BEN, CLEO, STRANGER, Person, activation, approvers_of, release
from tests.bank import POLICY, causes, policy_bundle, records_of, request

OLDEST, OLD, NEW, NEWER = BUNDLES = [policy_bundle(f"{POLICY}# {n}") for n in range(4)]


class Partition:
    def __init__(self):
        self.engine = Engine(PartitionState(), OLDEST, BundleRegistry(None, *BUNDLES))
        for bundle in (OLDEST, OLD):
            self.take(activation(self.releases, bundle.id))
        self.take(approvers_of(ANA, BEN, CLEO))
        self._items = 0

    @property
    def releases(self):
        return self.engine.state.releases

    @property
    def decider(self):
        self._items += 1
        asked = records_of([request(str(self._items), 1, 9)])
        return self.engine.process(asked).decisions[0].bundle_id

    def take(self, order):
        return causes(self.engine.process(records_of([encode_event(order)])))

    def rollback(self, to, *people):
        order = activation(self.releases, to.id, rollback=True)
        return self.take(release(self.releases, order, *people))


@pytest.fixture
def partition():
    return Partition()


def test_two_approvers_switch_the_bundle(partition):
    assert partition.take(release(partition.releases, NEW.id, ANA, CLEO)) == []
    assert partition.decider == NEW.id


def _altered(**fields):
    return lambda now: replace(release(now, NEW.id, ANA, BEN), **fields)


FORGERIES = {
    "no signature": lambda now: activation(now, NEW.id, by="ana"),
    "one signature": lambda now: release(now, NEW.id, ANA),
    "one person twice": lambda now: release(now, NEW.id, ANA, ANA),
    "a stranger": lambda now: release(now, NEW.id, ANA, STRANGER),
    "one key under two names": lambda now: release(now, NEW.id, ANA, Person("ben", ANA.key)),
    "signed for another program": lambda now: release(now, NEW.id, ANA, BEN, namespace="git"),
    "for another deployment": lambda now: release(now, NEW.id, ANA, BEN, deployment="test"),
    "another bundle": _altered(bundle_id=NEWER.id),
    "an added challenger": _altered(challenger=Challenger(NEWER.id, 0.99)),
    "another name": _altered(by="cleo"),
    "another reason": _altered(reason="Approved by the board."),
    "rubbish": _altered(
        signatures=[Signature("ana", b"SSHSIG\0\0\0\1\xff"), Signature("ben", b"")]
    ),
    "a third who did not sign": lambda now: release(now, NEW.id, ANA, BEN, Person("cleo", ANA.key)),
    "a later number": _altered(number=9),
    "a rollback to what was never live": lambda now: release(
        now, activation(now, NEW.id, rollback=True), ANA
    ),
    "approvers, unsigned": lambda _: approvers_of(ANA, STRANGER),
    "approvers, by one": lambda now: release(now, approvers_of(ANA, STRANGER), ANA),
    "approvers, by themselves": lambda now: release(
        now, approvers_of(ANA, STRANGER), ANA, STRANGER
    ),
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_forged_or_single_signature_changes_nothing(partition, forgery):
    before = partition.releases
    assert partition.take(FORGERIES[forgery](before)) == ["unapproved"]
    assert (partition.releases, partition.decider) == (before, OLD.id)


def test_a_release_counts_once_and_a_proposal_only_until_the_next_change(partition):
    first, rival = (release(partition.releases, one.id, ANA, BEN) for one in (NEW, NEWER))
    assert [partition.take(first), partition.take(rival)] == [[], ["unapproved"]]
    assert partition.rollback(OLD, CLEO) == []
    assert (partition.take(first), partition.decider) == (["unapproved"], OLD.id)


def test_one_approver_rolls_back_as_far_as_what_was_approved_and_no_further(partition):
    for bundle in (NEW, NEWER):
        partition.take(release(partition.releases, bundle.id, ANA, BEN))
    assert partition.rollback(NEW) == partition.rollback(NEW, STRANGER) == ["unapproved"]
    assert partition.rollback(NEW, CLEO) == []
    assert partition.rollback(NEWER, CLEO) == ["unapproved"]  # which would undo the rollback
    assert partition.rollback(OLD, CLEO) == []
    assert partition.rollback(OLDEST, CLEO) == ["unapproved"]
    assert (partition.rollback(OLDEST, CLEO, ANA), partition.decider) == ([], OLDEST.id)


def test_what_a_release_says_that_it_replaced_does_not_count_as_approved(partition):
    lying = replace(activation(partition.releases, NEW.id), previous_bundle_id=NEWER.id)
    assert partition.take(release(partition.releases, lying, ANA, BEN)) == []
    assert [partition.rollback(to, ANA) for to in (NEWER, OLD)] == [["unapproved"], []]


def test_two_approvers_bring_together_partitions_that_one_has_parted():
    both = astray, _ = Partition(), Partition()
    for one in both:
        one.take(release(one.releases, NEW.id, ANA, BEN))
    skipping = activation(astray.releases, OLD.id, rollback=True)
    assert astray.take(release(astray.releases, skipping, CLEO, number=99)) == ["unapproved"]
    assert astray.rollback(OLD, CLEO) == []
    mending = release(astray.releases, NEWER.id, ANA, BEN)
    assert [(one.take(mending), one.decider) for one in both] == [([], NEWER.id)] * 2


def test_an_approver_who_was_removed_no_longer_counts(partition):
    assert partition.take(release(partition.releases, approvers_of(BEN, CLEO), ANA, BEN)) == []
    assert partition.take(release(partition.releases, NEW.id, ANA, BEN)) == ["unapproved"]
    assert partition.take(release(partition.releases, NEW.id, CLEO, BEN)) == []


def test_approvers_are_two_people_or_more_with_a_key_each():
    for people in ((ANA, Person("ANA", BEN.key)), (ANA, Person("ben", ANA.key))):
        with pytest.raises(ValueError, match=r"two people|named twice"):
            approvers_of(*people)
