"""Which bundle is live, as the partitions' checkpoints have it from the log."""

from collections.abc import Sequence
from operator import attrgetter

from paynopay_contracts.events import Activate
from paynopay_engine.core import Bundle, FindBundle, Lineup
from paynopay_engine.governance.releases import Releases, latest_start
from paynopay_engine.servers.store import Checkpoint


def releases_in(saved: Sequence[Checkpoint]) -> Releases:
    """Put together what the partitions know, some of which may be behind."""
    approvers = filter(None, (checkpoint.approvers for checkpoint in saved))
    return Releases(
        _merged_activations(saved),
        latest_start(checkpoint.started for checkpoint in saved),
        max(approvers, key=attrgetter("time"), default=None),
    )


def _merged_activations(saved: Sequence[Checkpoint]) -> list[Activate]:
    """Keep the log's order, as their own times may be wrong."""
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


def live_bundle_id(saved: Sequence[Checkpoint]) -> str | None:
    if standing := releases_in(saved).standing:
        return standing.bundle_id
    # Formats 1 and 2 record no start, and an idle partition's checkpoint may be from before one.
    newest = max(saved, key=lambda checkpoint: checkpoint.saved_at, default=None)
    return newest.bundle_id if newest else None


def live_lineup(saved: Sequence[Checkpoint], find_bundle: FindBundle) -> Lineup:
    if standing := releases_in(saved).standing:
        return Lineup.of(standing, find_bundle)
    return Lineup(find_bundle(live_bundle_id(saved) or ""))


def check_fits(bundle: Bundle, saved: Sequence[Checkpoint], on_another_zone: str) -> None:
    for checkpoint in saved:
        checkpoint.check_time_zone(bundle.policy.calendar.zone.key, on_another_zone)
        bundle.check_currencies(checkpoint.exposure)
