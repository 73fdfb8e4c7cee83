"""Whose signatures an order needs, and whether it has them. Workers and commands judge alike."""

from collections.abc import Iterable
from contextlib import suppress

import msgspec

from paynopay_contracts.events import Activate, Approver, Approvers, Signature, Signed
from paynopay_engine.governance.releases import Releases

SIGNATURE_NAMESPACE = "paynopay"  # so that no signature made for another program counts here

_ELSEWHERE = "it was signed for another deployment"
_encode = msgspec.json.Encoder(order="sorted").encode


def signed_bytes(order: Signed) -> bytes:
    """Give what is signed: all but the signatures and the time, which is that of sending."""
    fields = msgspec.to_builtins(order)
    return _encode({name: fields[name] for name in fields.keys() - {"time", "signatures"}})


def next_number(approvers: Approvers | None, earlier: Iterable[Signed | None]) -> int:
    """Number an order, given the earlier ones of its kind. It is 0 if nobody has to sign."""
    if not approvers:
        return 0
    own = (one.number for one in earlier if one and one.deployment == approvers.deployment)
    return max(own, default=0) + 1


def release_number(order: Activate | Approvers, releases: Releases) -> int:
    is_activation = isinstance(order, Activate)
    return next_number(
        releases.approvers, releases.activations if is_activation else [releases.approvers]
    )


def people_needed(order: Activate | Approvers, releases: Releases) -> int:
    if not releases.approvers:
        return 0
    if isinstance(order, Activate) and order.rollback:
        return 1 if releases.rollback() == (order.bundle_id, order.challenger, True) else 2
    return 2


def release_refusal(order: Activate | Approvers, releases: Releases) -> str | None:
    """Say why an order on the events topic must change nothing, if it must."""
    if isinstance(order, Activate) and order.number and not releases.approvers:
        return _ELSEWHERE  # or what it replaces would later pass for approved
    number, needed = release_number(order, releases), people_needed(order, releases)
    return refusal(order, releases.approvers, number, needed)


def refusal(order: Signed, approvers: Approvers | None, number: int, needed: int) -> str | None:
    """Judge an order, given the next number of its kind and how many people must sign it."""
    if not approvers:
        return None
    names = signers(order, approvers)
    if len(names) < needed:
        wanted = "an approver's signature" if needed == 1 else "the signatures of two approvers"
        return f"it needs {wanted}, and has {len(names)}"
    named = {(order.by or "").casefold(), *(one.by.casefold() for one in order.signatures)}
    if named != names:
        return "it names someone who has not signed it"
    if order.deployment != approvers.deployment:
        return _ELSEWHERE
    # Two people may skip numbers, and so bring together partitions that have somehow come apart.
    if order.number < number or (order.number > number and len(names) < 2):
        return "it was signed before the last change: make it again"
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
