"""What the log has said so far of the live bundle, and of who may change it."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from paynopay_contracts.events import Activate, Approvers, Challenger, ReleaseEvent, Started

_ACTIVATIONS_KEPT = 20


class Rollback(NamedTuple):
    bundle_id: str
    challenger: Challenger | None
    is_approved: bool  # it was live under the approvers


class Releases(Struct, frozen=True):
    activations: list[Activate] = []  # the last stands
    started: Started | None = None  # the latest, which stands until the first activation
    approvers: Approvers | None = None

    @property
    def standing(self) -> Activate | Started | None:
        return self.activations[-1] if self.activations else self.started

    @property
    def bundle_ids(self) -> list[str]:
        """List the bundles that are live, or that a rollback may need."""
        ids = [self.started.bundle_id if self.started else None]
        for one in self.activations:
            ids += one.previous_bundle_id, one.bundle_id
            ids.append(one.challenger.bundle_id if one.challenger else None)
        return [one for one in dict.fromkeys(ids) if one]

    def after(self, event: ReleaseEvent) -> "Releases":
        if isinstance(event, Activate):
            return replace(self, activations=[*self.activations[1 - _ACTIVATIONS_KEPT :], event])
        if isinstance(event, Approvers):
            return replace(self, approvers=event)
        if self.approvers:
            return self
        return replace(self, started=latest_start([self.started, event]))

    def rollback(self) -> Rollback | None:
        """Find what to go back to, if it is known. Each rollback undoes one more promotion."""
        earlier = list[Rollback | None]()
        live_id, challenger = self.started.bundle_id if self.started else None, None
        for at, one in enumerate(self.activations):
            # Only what was seen to be live counts as approved, whatever an order says it replaced.
            is_approved = at > 0 and self._is_signed(one)
            previous_id = live_id if is_approved else one.previous_bundle_id or live_id
            if one.rollback:
                del earlier[-1:]
            elif (previous_id, challenger) != (one.bundle_id, one.challenger):
                earlier.append(
                    Rollback(previous_id, challenger, is_approved) if previous_id else None
                )
            live_id, challenger = one.bundle_id, one.challenger
        return earlier[-1] if earlier else None

    def _is_signed(self, activation: Activate) -> bool:
        ours = self.approvers.deployment if self.approvers else None
        return bool(activation.number) and activation.deployment == ours


def latest_start(starts: Iterable[Started | None]) -> Started | None:
    """Choose by time, so that partitions agree whatever the order in which they were written to."""
    return max(filter(None, starts), key=lambda start: (start.time, start.bundle_id), default=None)


def in_words(bundle_id: str, challenger: Challenger | None) -> str:
    if not challenger:
        return bundle_id
    return f"{bundle_id} with {challenger.bundle_id} on {100 * challenger.share:g}%"
