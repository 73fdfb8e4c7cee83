"""People with SSH keys, who sign orders as the commands would."""

from datetime import UTC, datetime
from typing import NamedTuple

import asyncssh
from msgspec.structs import replace

from paynopay_contracts.events import Activate, Approver, Approvers, Signature
from paynopay_engine.governance.approval import release_number, signed_bytes


class Person(NamedTuple):
    name: str
    key: asyncssh.SSHKey

    @property
    def public(self):
        return self.key.export_public_key().decode().strip()

    def key_file(self, folder):
        self.key.write_private_key(folder / self.name)
        return folder / self.name


ANA, BEN, CLEO, STRANGER = (
    Person(name, asyncssh.generate_private_key("ssh-ed25519"))
    for name in ("ana", "ben", "cleo", "stranger")
)


def approvers_of(*people):
    keys = [Approver(one.name, one.public) for one in people]
    return Approvers(time=datetime.now(UTC), keys=keys, deployment="ours")


def signed(order, *people, number, deployment="ours", namespace="paynopay"):
    order = replace(
        order, by=people[0].name if people else None, number=number, deployment=deployment
    )
    data = signed_bytes(order)
    signatures = [
        Signature(one.name, asyncssh.create_sshsig(one.key, data, namespace=namespace, raw=True))
        for one in people
    ]
    return replace(order, signatures=signatures)


def release(releases, order, *people, **options):
    """Sign a release, or the id of a bundle to activate, as the next after these."""
    if isinstance(order, str):
        order = activation(releases, order)
    return signed(order, *people, **{"number": release_number(order, releases)} | options)


def activation(releases, bundle_id, **fields):
    previous_id = releases.standing and releases.standing.bundle_id
    time = fields.pop("time", datetime.now(UTC))
    return Activate(time=time, bundle_id=bundle_id, previous_bundle_id=previous_id, **fields)
