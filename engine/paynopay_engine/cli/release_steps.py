"""The steps of a release: see what stands, show what would change, sign, send and confirm."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from difflib import unified_diff
from pathlib import Path

from paynopay_contracts.decisions import Decision
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Activate, Approvers, Challenger, encode_event
from paynopay_contracts.manifest import MODEL_FILE, POLICY_FILE
from paynopay_contracts.money import format_money
from paynopay_engine.admin.keys import fingerprint
from paynopay_engine.admin.preview import preview
from paynopay_engine.admin.releases import (
    Order,
    await_workers,
    broadcast,
    check_workers_are_current,
    releases_at_the_end,
)
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.cli.options import agrees
from paynopay_engine.cli.orders import author, check_valid, signer_among
from paynopay_engine.core import Bundle
from paynopay_engine.governance.approval import people_needed, release_number, release_refusal
from paynopay_engine.governance.releases import in_words
from paynopay_engine.outputs import refuse_overwriting, whole_file
from paynopay_engine.servers.bundles import LoggedBundles
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.live_bundle import check_fits, live_bundle_id
from paynopay_engine.servers.redis import RedisStore
from paynopay_engine.servers.store import Checkpoint, own_checkpoints
from paynopay_engine.terminal import escaped

_CHANGES_SHOWN = 10


class Deployment:
    def __init__(self, log: KafkaLog, folder: Path | None) -> None:
        self.log, self.store = log, RedisStore(log.connection)
        self.bundles = LoggedBundles(log, BundleRegistry(folder))
        self.saved = own_checkpoints(log, self.store)
        self.releases = releases_at_the_end(log, self.store, self.saved)
        standing = self.releases.standing
        self.live_id = standing.bundle_id if standing else live_bundle_id(self.saved)
        self.challenger = standing.challenger if isinstance(standing, Activate) else None

    @property
    def live(self) -> str:
        return in_words(self.live_id, self.challenger) if self.live_id else "not known"

    @property
    def _own_id(self) -> str:
        """Give what the first approvers sign as their deployment. It stays with them in a move."""
        return self.log.identity().topics["events"]

    def lagging_bundle(self, checkpoint: Checkpoint) -> str | None:
        """Name what a partition last decided with, unless that is live."""
        challenger = checkpoint.activations[-1].challenger if checkpoint.activations else None
        own = in_words(checkpoint.bundle_id or "", challenger)
        return None if own == self.live else own

    def activation(
        self, bundle_id: str, challenger: Challenger | None, reason: str | None
    ) -> Activate:
        return Activate(
            time=datetime.now(UTC),
            bundle_id=bundle_id,
            challenger=challenger,
            previous_bundle_id=self.live_id,
            reason=reason,
        )

    def show(self, order: Activate, bundles: Sequence[Bundle], recent: int) -> None:
        """Check the order's bundles, and try on recent decisions each that is not live."""
        check_workers_are_current(self.saved)
        kind = ", rules only" if not (order.challenger or bundles[0].model) else ""
        print(f"Live: {self.live}. New: {in_words(order.bundle_id, order.challenger)}{kind}.")
        if self.challenger and self.challenger.bundle_id not in (one.id for one in bundles):
            print(f"This ends the trial of {self.challenger.bundle_id}.")
        for bundle in bundles:
            check_fits(bundle, self.saved, "Release a bundle whose calendar.time_zone matches.")
            if bundle.id != self.live_id or not order.challenger:
                if order.challenger:
                    print(
                        f"If {bundle.id}{'' if bundle.model else ', with no model,'} decided"
                        " for every account:"
                    )
                _show_changes(preview(self.log, self.store, bundle, recent), bundle)

    def show_policy_changes(self, bundles: Sequence[Bundle]) -> None:
        """Recent decisions cannot show a rule that none of them met."""
        old = None
        with suppress(PaynopayError):  # a release is the way out of a live bundle that is unusable
            old = self.bundles(self.live_id or "")
        before = old.files[POLICY_FILE].decode().splitlines() if old else []
        for new in (one for one in bundles if one.id != self.live_id):
            if old and old.files.get(MODEL_FILE) != new.files.get(MODEL_FILE):
                print(f"Bundle {new.id} has {'another' if new.model else 'no'} model.")
            after = new.files[POLICY_FILE].decode().splitlines()
            for line in unified_diff(before, after, "the live policy", new.id, lineterm=""):
                print(escaped(line))

    def show_approvers(self, order: Approvers) -> None:
        check_workers_are_current(self.saved)
        before = self.releases.approvers.keys if self.releases.approvers else []
        for one in dict.fromkeys([*order.keys, *before]):
            change = "removed" if one not in order.keys else "kept" if one in before else "added"
            print(escaped(f"  {change:8} {one.name}  {fingerprint(one)}"))
        if not before:
            print(f"The live bundle, {self.live}, counts as approved.")

    def needs_two(self, order: Order) -> bool:
        """The first approvers sign too, which shows that two of their keys work."""
        return isinstance(order, Approvers) or people_needed(order, self.releases) > 1

    def who_signs(self, order: Order) -> Approvers | None:
        """Give the approvers who stand. The first list is signed by the people that it names."""
        return self.releases.approvers or (order if isinstance(order, Approvers) else None)

    def signed(self, order: Order, key: Path | None, by: str | None) -> Order:
        """Put the order in its author's name, with their signature if there are approvers."""
        approvers = self.releases.approvers
        among = self.who_signs(order)
        signer = signer_among(among, key) if among else None
        order.by = author(signer, by)
        if among:
            order.deployment = approvers.deployment if approvers else self._own_id
            order.number = release_number(order, self.releases)
        check_valid(order)
        return signer.sign(order) if signer else order

    def check_route(self, order: Order, proposal: Path | None, key: Path | None) -> None:
        if proposal:
            refuse_overwriting(proposal, key)
        if self.needs_two(order) and not proposal:
            raise PaynopayError(
                "this needs two approvers: add --propose FILE, and have another run"
                " `paynopay approve FILE`"
            )
        if proposal and not self.releases.approvers and not isinstance(order, Approvers):
            raise PaynopayError("nobody could approve it: name them with `paynopay approvers`")
        if proposal and not self.needs_two(order):
            raise PaynopayError("this needs no second approver: leave out --propose")

    def check_accepted(self, order: Order) -> None:
        if not self.releases.approvers and order.deployment not in (None, self._own_id):
            raise PaynopayError(
                "this was proposed for another deployment: check --kafka and --name"
            )
        if why := release_refusal(order, self.releases):
            raise PaynopayError(f"workers would refuse this, as {why}")

    def propose(self, order: Order, bundles: Sequence[Bundle], path: Path) -> None:
        self._share(bundles)
        with whole_file(path) as file:
            file.write(encode_event(order) + b"\n")
        print(f"Nothing is switched yet. Another approver must run: paynopay approve {path}")

    def release(self, order: Order, bundles: Sequence[Bundle], yes: bool, wait: float) -> None:
        self.check_accepted(order)
        if not (yes or agrees("Switch all workers?")):
            raise PaynopayError("nothing was switched. To switch without being asked, add --yes")
        self._share(bundles)
        order.time = datetime.now(UTC)
        broadcast(self.log, [*self._pinning(order), order])
        self._confirm(order, wait)

    def _share(self, bundles: Sequence[Bundle]) -> None:
        self.log.open_release_topics(["bundles"])
        for bundle in bundles:
            self.bundles.put(bundle)

    def _pinning(self, order: Order) -> list[Activate]:
        """Activate what is live before the first approvers, so that no start can switch it."""
        if self.releases.approvers or not isinstance(order, Approvers):
            return []
        if not self.live_id:
            raise PaynopayError("no bundle is live yet: start a worker first")
        pin = self.activation(
            self.live_id, self.challenger, "Live when approvers were first named."
        )
        pin.by = order.by
        return [pin]

    def _confirm(self, order: Order, wait: float) -> None:
        results = await_workers(self.log, self.store, order, wait)
        count = f"{sum(map(bool, results.values()))} of {len(results)} partitions"
        if isinstance(order, Activate):
            print(f"Bundle {in_words(order.bundle_id, order.challenger)} is live on {count}.")
        else:
            print(f"These approvers stand on {count}.")
        if refused := [number for number, result in results.items() if result is False]:
            raise PaynopayError(
                f"partitions {refused} refused it. `paynopay rejects list` says why"
            )
        if waiting := [number for number, result in results.items() if result is None]:
            raise PaynopayError(
                f"the switch is not confirmed: after {wait:g} s, no worker has reached it on"
                f" partitions {waiting}. It is in the log, and takes effect there after the events"
                " before it: watch `paynopay releases`. To stop payments now, run `paynopay halt`"
            )


def _show_changes(pairs: Sequence[tuple[Decision, Decision]], bundle: Bundle) -> None:
    if lacking := sorted({was.currency for was, _ in pairs} - bundle.policy.currencies):
        raise PaynopayError(f"recent items are in {', '.join(lacking)}, which the policy lacks")
    changed = [(was, now) for was, now in pairs if was.action != now.action]
    repriced = sum(
        was.action == now.action and (was.fees, was.pending_fees) != (now.fees, now.pending_fees)
        for was, now in pairs
    )
    print(
        f"Of {len(pairs):,} recent decisions, {len(changed):,} would change their action,"
        f" and {repriced:,} their fees alone."
    )
    for (was, now), count in Counter((a.action, b.action) for a, b in changed).most_common():
        print(f"  {count:>7,}  {was} -> {now}")
    for old, new in changed[-_CHANGES_SHOWN:]:
        item = f"{old.account_id} {old.item_id}, {format_money(old.amount_minor, old.currency)}"
        print(
            escaped(
                f"  {item}: {old.action} by {old.decided_by} -> {new.action} by {new.decided_by}"
            )
        )
