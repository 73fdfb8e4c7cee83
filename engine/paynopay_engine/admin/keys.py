"""People's SSH keys: the file that names the approvers, and signing as one of them."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import asyncssh
from msgspec.structs import replace

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Approver, Approvers, Signature, Signed
from paynopay_engine.diagnostics.limits import MIB, read_bytes
from paynopay_engine.diagnostics.toml import read_text
from paynopay_engine.governance.approval import SIGNATURE_NAMESPACE, signed_bytes

Order = TypeVar("Order", bound=Signed)

_MIN_RSA_BITS = 2_048
_EXAMPLE = "ana@bank.example ssh-ed25519 AAAAC3Nz…"


def read_approvers(path: Path) -> list[Approver]:
    """Read a name and a public key from each line, as in OpenSSH's file of allowed signers."""
    approvers = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not (words := line.split()) or words[0].startswith("#"):
            continue
        try:
            key = asyncssh.import_public_key(" ".join(words[1:3]))
        except ValueError:
            raise PaynopayError(
                f"{path}, line {number}: write a name with no spaces, and then that person's public"
                f" key as in its .pub file, like {_EXAMPLE}"
            ) from None
        if key.algorithm == b"ssh-dss" or (
            key.algorithm == b"ssh-rsa" and getattr(key.pyca_key, "key_size", 0) < _MIN_RSA_BITS
        ):
            raise PaynopayError(
                f"{path}, line {number}: that key is too weak. Make one with ssh-keygen -t ed25519"
            )
        approvers.append(Approver(words[0], _public(key)))
    return approvers


def fingerprint(approver: Approver) -> str:
    """Give it as `ssh-keygen -l` does."""
    try:
        return asyncssh.import_public_key(approver.key).get_fingerprint()
    except ValueError:
        raise PaynopayError(f"the key of {approver.name!r} is no SSH public key") from None


class Signer:
    """An approver, with their private key."""

    def __init__(self, path: Path, approvers: Approvers, ask_passphrase: Callable[[], str]) -> None:
        self._key = _private_key(path, ask_passphrase)
        names = [one.name for one in approvers.keys if one.key == _public(self._key)]
        if not names:
            raise PaynopayError(f"{path} is not an approver's key: see `paynopay approvers`")
        self.name = names[0]

    def sign(self, order: Order) -> Order:
        data = signed_bytes(order)
        ssh = asyncssh.create_sshsig(self._key, data, namespace=SIGNATURE_NAMESPACE, raw=True)
        return replace(order, signatures=[*order.signatures, Signature(self.name, ssh)])


def _private_key(path: Path, ask_passphrase: Callable[[], str]) -> asyncssh.SSHKey:
    data = read_bytes(path, MIB)
    try:
        try:
            return asyncssh.import_private_key(data)
        except asyncssh.KeyImportError as error:
            if "passphrase" not in str(error).lower():
                raise
        return asyncssh.import_private_key(data, ask_passphrase())
    except ValueError as error:
        raise PaynopayError(f"{path} cannot be opened as a private SSH key: {error}") from None


def _public(key: asyncssh.SSHKey) -> str:
    """Leave its comment out, so that one key has one spelling."""
    return " ".join(key.export_public_key().decode().split()[:2])
