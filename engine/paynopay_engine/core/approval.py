"""Whose signatures an order needs, and whether it has them. Workers and commands judge alike."""

from contextlib import suppress
from hashlib import sha256

import msgspec

from paynopay_contracts.events import Activate, Approver, Approvers, Signature, Signed
from paynopay_engine.core.state.releases import Releases

SIGNATURE_NAMESPACE = "paynopay"  # so that no signature made for another program counts here

_encode = msgspec.json.Encoder(order="sorted").encode


def signed_bytes(order: Signed) -> bytes:
    """Give what is signed: all but the signatures and the time, which is that of sending."""
    fields = msgspec.to_builtins(order)
    return _encode({name: fields[name] for name in fields.keys() - {"time", "signatures"}})


def follows(approvers: Approvers | None, last: Signed | None) -> str | None:
    """Hash the approvers, and the last order of the same kind: none for a change of approvers.

    So a copy of an order counts for nothing later, or in another deployment.
    """
    return sha256(_encode([approvers, last])).hexdigest()[:32] if approvers else None


def last_of_its_kind(order: Activate | Approvers, releases: Releases) -> Activate | None:
    return (
        releases.activations[-1] if isinstance(order, Activate) and releases.activations else None
    )


def people_needed(order: Activate | Approvers, releases: Releases) -> int:
    if not releases.approvers:
        return 0
    if isinstance(order, Activate) and order.rollback:
        return 1 if releases.rollback() == (order.bundle_id, order.challenger, True) else 2
    return 2


def release_refusal(order: Activate | Approvers, releases: Releases) -> str | None:
    """Say why an order on the events topic must change nothing, if it must."""
    # Both of these bear on what one person may later roll back to.
    if isinstance(order, Activate) and order.follows:
        if not releases.approvers:
            return "it was signed for another deployment: this one names no approvers"
        if releases.standing and order.previous_bundle_id != releases.standing.bundle_id:
            return "it replaces another bundle than the live one: propose it again"
    last = last_of_its_kind(order, releases)
    return refusal(order, releases.approvers, last, people_needed(order, releases))


def refusal(
    order: Signed, approvers: Approvers | None, last: Signed | None, needed: int
) -> str | None:
    if not approvers:
        return None
    names = signers(order, approvers)
    if len(names) < needed:
        wanted = "an approver's signature" if needed == 1 else "the signatures of two approvers"
        return f"it needs {wanted}, and has {len(names)}"
    if (order.by or "").casefold() not in names:
        return "it is not signed by the person that it names"
    if order.follows != follows(approvers, last):
        return "it was signed before the last change, or for another deployment: make it again"
    return None


def signers(order: Signed, approvers: Approvers) -> set[str]:
    """Name the approvers who have truly signed it. Capitals make no second person."""
    data = signed_bytes(order)
    return {
        approver.name.casefold()
        for signature in order.signatures
        for approver in approvers.keys
        if approver.name == signature.by and _is_genuine(signature, data, approver)
    }


def _is_genuine(signature: Signature, data: bytes, approver: Approver) -> bool:
    import asyncssh  # it takes a fifth of a second, which most commands can do without

    # Anyone may have made these bytes, and no event may stop a partition.
    with suppress(Exception):
        allowed = f"approver {approver.key}".encode()
        return asyncssh.validate_sshsig(
            data, signature.ssh, "approver", allowed, namespace=SIGNATURE_NAMESPACE
        )
    return False
