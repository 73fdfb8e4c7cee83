"""Which bundle is live, as the partitions' checkpoints have it from the log."""

from collections.abc import Sequence

from paynopay_contracts.events import Activate, Started
from paynopay_engine.core import Bundle, latest_start
from paynopay_engine.servers.store import Checkpoint


def history(saved: Sequence[Checkpoint]) -> list[Activate]:
    """Merge the partitions' recent activations in the log's order. Their own times may be wrong."""
    merged: list[Activate] = []
    for checkpoint in saved:
        at = 0
        for activation in checkpoint.activations:
            if activation in merged[at:]:
                at = merged.index(activation, at) + 1
            elif activation not in merged:
                merged.insert(at, activation)
                at += 1
    return merged


def live_record(saved: Sequence[Checkpoint]) -> Activate | Started | None:
    activations = history(saved)
    return activations[-1] if activations else latest_start(one.started for one in saved)


def live_bundle_id(saved: Sequence[Checkpoint]) -> str | None:
    if record := live_record(saved):
        return record.bundle_id
    # Formats 1 and 2 record no start, and an idle partition's checkpoint may be from before one.
    newest = max(saved, key=lambda checkpoint: checkpoint.saved_at, default=None)
    return newest.bundle_id if newest else None


def check_fits(bundle: Bundle, saved: Sequence[Checkpoint], on_another_zone: str) -> None:
    for checkpoint in saved:
        checkpoint.check_time_zone(bundle.policy.calendar.zone.key, on_another_zone)
        bundle.check_currencies(checkpoint.exposure)
