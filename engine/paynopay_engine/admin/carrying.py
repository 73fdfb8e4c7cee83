"""What a backup carries of the release topics, so that new topics can go on from it."""

from collections.abc import Sequence
from contextlib import suppress

from paynopay_contracts.events import Approvers, encode_event
from paynopay_engine.admin.backup_file import ReleaseMessage
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import BundleUnusableError
from paynopay_engine.servers.bundles import BundleLoadError, LoggedBundles, messages_for
from paynopay_engine.servers.halts import Halts
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.live_bundle import releases_in
from paynopay_engine.servers.store import Checkpoint


def messages_to_carry(log: KafkaLog, saved: Sequence[Checkpoint]) -> list[ReleaseMessage]:
    """Give the last halt or resume, and the bundles that are live or that a rollback may need."""
    if log.shadow or not log.has("halts"):
        return []
    switch, bundles = Halts(log).read().last_switch, LoggedBundles(log, BundleRegistry(None))
    messages = [ReleaseMessage("halts", encode_event(switch))] if switch else []
    for bundle_id in releases_in(saved).bundle_ids:
        with suppress(BundleUnusableError, BundleLoadError):  # no worker could use it either
            messages += (ReleaseMessage("bundles", one) for one in messages_for(bundles(bundle_id)))
    return messages


def fill_release_topics(
    log: KafkaLog, messages: Sequence[ReleaseMessage], approvers: Approvers | None
) -> None:
    """Write what was carried. A second copy changes nothing, and a halt since then stands."""
    log.open_release_topics()
    halts = Halts(log).read()
    log.write("bundles", (one.message for one in messages if one.topic == "bundles"))
    if not halts.accepted:
        log.write("halts", (one.message for one in messages if one.topic == "halts"))
    if approvers and not halts.approvers:  # last, as what comes before them needs no signature
        log.write("halts", [encode_event(approvers)])
