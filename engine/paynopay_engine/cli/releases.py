import getpass
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from paynopay_contracts.decisions import Decision
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Activate, InvalidEventError, encode_event, parse_event
from paynopay_contracts.money import format_money
from paynopay_engine.cli.options import BundlesOption, KafkaOption, NameOption, RedisOption, agrees
from paynopay_engine.terminal import escaped

if TYPE_CHECKING:
    from paynopay_engine.core import Bundle

ByOption = Annotated[str | None, typer.Option(help="Who does it.", show_default="your login name")]
ReasonOption = Annotated[str | None, typer.Option(help="Why, for the record.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Switch without asking.")]
RecentOption = Annotated[int, typer.Option(min=0, help="How many decisions to try it on.")]
WaitOption = Annotated[float, typer.Option(min=0, help="Seconds to wait for the workers.")]

_CHANGES_SHOWN = 10


class _Deployment:
    def __init__(
        self, kafka: str | None, redis: str | None, name: str, bundles: Path | None
    ) -> None:
        from paynopay_engine.bundle.registry import BundleRegistry
        from paynopay_engine.core import latest_start
        from paynopay_engine.servers.connection import Connection
        from paynopay_engine.servers.kafka.log import KafkaLog
        from paynopay_engine.servers.live_bundle import history, live_bundle_id
        from paynopay_engine.servers.redis import RedisStore
        from paynopay_engine.servers.store import own_checkpoints

        connection = Connection.of(kafka=kafka, redis=redis, name=name)
        if connection.live != connection:
            raise PaynopayError("a shadow has no releases: restart it with another --bundle")
        self.store, self.registry = RedisStore(connection), BundleRegistry(bundles)
        self.log = KafkaLog(connection).open(create=False)
        self.saved = own_checkpoints(self.log, self.store)
        self.history, self.live_id = history(self.saved), live_bundle_id(self.saved)
        self.started = latest_start(checkpoint.started for checkpoint in self.saved)

    def try_out(self, bundle: "Bundle", recent: int) -> None:
        from paynopay_engine.admin.preview import preview
        from paynopay_engine.servers.live_bundle import check_fits

        self.registry.check_takes(bundle)
        check_fits(bundle, self.saved, "Release a bundle whose calendar.time_zone matches.")
        kind = "" if bundle.model else ", rules only"
        print(f"Live: {self.live_id or 'not known'}. New: {bundle.id}{kind}.")
        _show(preview(self.log, self.store, bundle, recent), bundle)

    def release(
        self, bundle: "Bundle | None", activation: Activate, yes: bool, wait: float
    ) -> None:
        from paynopay_engine.admin import releases as switch

        if not (yes or agrees("Switch all workers?")):
            raise PaynopayError("nothing was switched. To switch without being asked, add --yes")
        if bundle:
            self.registry.put(bundle)
        activation.time = datetime.now(UTC)
        switch.broadcast(self.log, activation)
        results = switch.await_workers(self.log, self.store, activation, wait)
        switched = sum(map(bool, results.values()))
        print(f"Bundle {activation.bundle_id} is live on {switched} of {len(results)} partitions.")
        if waiting := [number for number, result in results.items() if result is None]:
            print(
                f"Partitions {waiting} will switch when a worker reaches the event. One that waits"
                " for an earlier bundle needs that first, or --instead-of."
            )
        if refused := [number for number, result in results.items() if result is False]:
            raise PaynopayError(
                f"the workers of partitions {refused} could not load it, and keep their bundle."
                " See `paynopay rejects list --cause bundle_unusable`, then promote it again."
            )

    def record(
        self, bundle_id: str, by: str | None, reason: str | None, rollback: bool
    ) -> Activate:
        activation = Activate(
            time=datetime.now(UTC),
            bundle_id=bundle_id,
            by=by or getpass.getuser(),
            reason=reason,
            previous_bundle_id=self.live_id,
            rollback=rollback,
        )
        try:
            parse_event(encode_event(activation))
        except InvalidEventError as error:
            raise PaynopayError(f"--by or --reason is too long: {error}") from None
        return activation


def _show(pairs: Sequence[tuple[Decision, Decision]], bundle: "Bundle") -> None:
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


def promote(
    bundle: Annotated[
        Path | None, typer.Argument(help="A bundle, or a policy file to run alone.")
    ] = None,
    rules_only: Annotated[
        bool,
        typer.Option(
            "--rules-only", help="Leave out the model: the live bundle's, if none is given."
        ),
    ] = False,
    by: ByOption = None,
    reason: ReasonOption = None,
    yes: YesOption = False,
    recent: RecentOption = 2_000,
    wait: WaitOption = 30,
    bundles: BundlesOption = None,
    kafka: KafkaOption = None,
    redis: RedisOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Show which recent decisions a bundle would change, then switch all workers to it."""
    from paynopay_engine.bundle.files import load_bundle, load_rules_only, without_model

    live = _Deployment(kafka, redis, name, bundles)
    if bundle:
        new = load_rules_only(bundle) if bundle.is_file() else load_bundle(bundle)
    elif rules_only and live.live_id:
        new = live.registry(live.live_id)
    else:
        raise PaynopayError("name the bundle to promote")
    new = without_model(new) if rules_only else new
    activation = live.record(new.id, by, reason, rollback=False)
    live.try_out(new, recent)
    live.release(new, activation, yes, wait)


def rollback(
    by: ByOption = None,
    reason: ReasonOption = None,
    yes: YesOption = False,
    recent: RecentOption = 2_000,
    wait: WaitOption = 30,
    bundles: BundlesOption = None,
    kafka: KafkaOption = None,
    redis: RedisOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Switch all workers back to the bundle before the last promotion."""
    from paynopay_engine.admin.releases import rollback_target
    from paynopay_engine.core import BundleMissingError

    live = _Deployment(kafka, redis, name, bundles)
    first_id = live.started.bundle_id if live.started else None
    activation = live.record(rollback_target(live.history, first_id), by, reason, rollback=True)
    try:
        live.try_out(live.registry(activation.bundle_id), recent)
    except BundleMissingError as missing:
        if missing.bundle_id != first_id:
            raise
        # Workers that may only read the shared folder could not copy it there.
        print(
            f"Live: {live.live_id}. New: {first_id}, with which the workers first started.\n"
            "It is not in the shared folder, so there is no preview, and only workers whose"
            " --bundle it still is can switch."
        )
    live.release(None, activation, yes, wait)


def releases(
    kafka: KafkaOption = None, redis: RedisOption = None, name: NameOption = "paynopay"
) -> None:
    """List the recent promotions and rollbacks, and who made them."""
    live = _Deployment(kafka, redis, name, None)
    if start := live.started:
        print(f"{start.time:%Y-%m-%d %H:%M:%S %Z}  start     {start.bundle_id}")
    for one in live.history:
        kind = "rollback" if one.rollback else "promote "
        words = f"{one.previous_bundle_id} -> {one.bundle_id}  by {one.by}  {one.reason or ''}"
        print(escaped(f"{one.time:%Y-%m-%d %H:%M:%S %Z}  {kind}  {words}").rstrip())
    print(f"Live: {live.live_id or 'not known until a worker has saved a checkpoint'}")
    astray = Counter(one.bundle_id for one in live.saved if one.bundle_id != live.live_id)
    for bundle_id, count in astray.items():
        print(f"But {count} of {live.log.partitions} partitions last decided with {bundle_id}")
