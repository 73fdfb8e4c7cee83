"""The client's errors, as ours: those that may pass, and those that stop us."""

import re
import ssl

import redis

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.servers.store import StoreError

CLUSTER = (
    "this is a Redis Cluster, which is not supported. Use one primary, with replicas and Sentinel"
    " if you wish; on a managed service, turn cluster mode off."
)
SENTINEL = "the Redis URL names a Sentinel: write it as redis+sentinel://HOST:PORT/SERVICE"


class CrossSlotError(PaynopayError):
    """A sharded database refused a command or a transaction, as its keys lie in several slots."""


def translate(
    error: redis.RedisError, server: str = "Redis", *, see: str = "security"
) -> PaynopayError:
    """Translate an error: a refused user or certificate stops us, and any other may pass."""
    # A command's arguments hold accounts, or a password. Redis quotes them after the cause when
    # it lacks the command, and a pipeline quotes them before it.
    cause = str(error).partition(", with args beginning")[0].rpartition("caused error: ")[2]
    if "EXEC without MULTI" in cause:  # the client drops the refusal that came before
        cause = "no permissions to run the 'multi' command"
    if (
        isinstance(error, redis.AuthenticationError | redis.exceptions.NoPermissionError)
        or "no permissions" in cause.lower()
    ):
        return PaynopayError(f"{server} refused this user ({cause}): see docs/operations/{see}.md")
    if "hash to the same slot" in cause:
        return CrossSlotError(
            f"{server} does not keep a partition and its copy in one slot: give the database the"
            " standard hashing policy, or turn its clustering off"
        )
    # SELECT comes before we can ask what the server is.
    if "not allowed in cluster mode" in cause:
        return PaynopayError(CLUSTER)
    if re.match("unknown command .SELECT", cause):
        return PaynopayError(SENTINEL)
    beneath = error.__context__
    if isinstance(beneath, ssl.SSLCertVerificationError):
        return PaynopayError(
            f"{server}'s certificate is refused ({beneath.verify_message}): check"
            " PAYNOPAY_REDIS_CA_FILE, and the host name in the URL"
        )
    if isinstance(beneath, ssl.SSLError) and re.search("CERTIFICATE|UNKNOWN_CA|PEM|KEY_", cause):
        return PaynopayError(
            f"TLS to {server} failed ({cause}): check PAYNOPAY_REDIS_CERT_FILE, _KEY_FILE and"
            " _CA_FILE"
        )
    if isinstance(error, redis.exceptions.OutOfMemoryError):
        return StoreError(f"{server} is full ({cause.rstrip('.')}): raise its maxmemory")
    if isinstance(error, redis.TimeoutError):
        return StoreError(f"{server} does not answer ({cause})")
    return StoreError(f"{server}: {cause}")
