"""Checks a server against what workers and commands need, and changes nothing."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import redis

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.finding import Finding
from paynopay_engine.servers.redis.client import Client
from paynopay_engine.servers.redis.sentinel import Sentinels
from paynopay_engine.servers.redis.store import key_of

Info = Mapping[str, Any]

_OLDEST = (6, 2)  # for COPY
_NEARLY_FULL = 0.9
_TIMEOUT_SECONDS = 5

# Each with the arguments that make it well formed. {0} is a worker's key, and {1} a spare one.
_WORKER_COMMANDS = ("hget {0} f", "hmget {0} f", "hset {0} f v", "hdel {0} f")
_OPERATOR_COMMANDS = (
    "hscan {1} 0",
    "copy {0} {1}",
    "expire {1} 1",
    "persist {1}",
    "rename {1} {0}",
    "unlink {1}",
)


def check_redis(connection: Connection, partitions: int) -> Iterator[Finding]:
    """Yield a finding for each check. Raises PaynopayError if the server cannot be used at all."""
    client = Client(connection, _TIMEOUT_SECONDS)
    with client.use() as server:
        info = server.info()
        yield Finding("ok", "connection", "a primary, and not a Cluster")
        yield version(info)
        yield _eviction(info)
        yield _memory(info, partitions)
        yield _persistence(info, _snapshots(server, info))
        yield from _commands(server, connection.name)
    if client.sentinels:
        yield from _failover(client.sentinels, info)


def version(info: Info) -> Finding:
    found = str(info["redis_version"])
    if tuple(map(int, found.split(".")[:2])) < _OLDEST:
        return Finding("fail", "version", f"{found} lacks COPY, for backups: upgrade to 7 or later")
    return Finding("ok", "version", found)


def _eviction(info: Info) -> Finding:
    if not (policy := info.get("maxmemory_policy")):
        mend = "see that the service's eviction policy is noeviction, or a volatile- one"
        return Finding("warn", "eviction", f"the server does not tell its policy: {mend}")
    if policy.startswith("allkeys"):
        mend = "CONFIG SET maxmemory-policy noeviction, and the same in redis.conf"
        return Finding("fail", "eviction", f"{policy} may evict our state: {mend}")
    return Finding("ok", "eviction", f"{policy} spares our state")


def _memory(info: Info, partitions: int) -> Finding:
    used = info["used_memory"]
    limit = info.get("maxmemory") or info.get("total_system_memory")
    if not limit:
        return Finding("warn", "memory", f"{_size(used)} used, and the server tells no limit")
    found = f"{_size(used)} of {_size(limit)} used"
    more = "raise maxmemory" if info.get("maxmemory") else "raise the machine's memory"
    mend = f"{more} above {_size(2 * used)}"
    if used > _NEARLY_FULL * limit:
        return Finding("fail", "memory", f"{found}, and workers wait when it is full: {mend}")
    data = max(0, used - info.get("used_memory_startup", 0))
    if used + data / partitions > limit:
        return Finding("fail", "memory", f"{found}, too much for a backup's copy: {mend}")
    if used + data > limit:
        return Finding("warn", "memory", f"{found}, too much for a restore or a rebuild: {mend}")
    return Finding("ok", "memory", found)


def _size(size: float) -> str:
    return f"{size / 2**20:,.0f} MiB"


def _snapshots(server: Any, info: Info) -> bool:
    with suppress(redis.ResponseError):  # our users, and managed services, have no CONFIG
        return bool(server.config_get("save").get("save"))
    return bool(info.get("rdb_saves"))


def _persistence(info: Info, snapshots: bool) -> Finding:
    if "err" in (info.get("rdb_last_bgsave_status"), info.get("aof_last_write_status")):
        mend = "see its log, and its disk's space and permissions"
        return Finding("fail", "persistence", f"Redis's last write to disk failed: {mend}")
    kept = {
        "an append-only file": info.get("aof_enabled"),
        "snapshots": snapshots,
        "a replica": info.get("connected_slaves"),
    }
    if any(kept.values()):
        return Finding("ok", "persistence", ", ".join(way for way in kept if kept[way]))
    return Finding(
        "warn",
        "persistence",
        "none seen, so after a restart workers replay the topics, or need a backup: set"
        " appendonly yes",
    )


def _commands(server: Any, name: str) -> Iterator[Finding]:
    """Queue each command in a transaction that never runs: Redis checks it as it is queued."""
    keys = key_of(name, "state", 0), key_of(name, "spare", 0)
    link = server.connection_pool.get_connection()

    def refusals(*commands: str) -> dict[str, redis.ResponseError]:
        found = {}
        for command in commands:
            words = command.format(*keys).split()
            link.send_command(*words)
            try:
                link.read_response()
            except redis.ResponseError as error:
                found[words[0]] = error
        return found

    try:
        worker, operator = refusals("watch {0}", "unwatch"), {}
        if not (no_transaction := refusals("multi") or refusals("exec", "multi")):
            worker |= refusals(*_WORKER_COMMANDS)
            operator = refusals(*_OPERATOR_COMMANDS)
        worker |= no_transaction
    finally:
        link.disconnect()  # which discards the transaction
        server.connection_pool.release(link)

    if denied := _denied(worker):
        text = f"a worker lacks commands or keys: ACL SETUSER USER ~{name}:state:* {denied}"
        yield Finding("fail", "commands", text)
    elif denied := _denied(operator):
        text = f"enough for a worker. An operator also needs ~{name}:* {denied}"
        yield Finding("ok", "commands", text)
    else:
        yield Finding("ok", "commands", "enough for a worker and an operator")
    for command, error in (worker | operator).items():
        if not _denied({command: error}):
            cause = str(error).partition(", with args beginning")[0]
            yield Finding("fail", "writes", f"Redis refuses {command.upper()}: {cause}")
            break


def _denied(refusals: Mapping[str, redis.ResponseError]) -> str:
    return " ".join(f"+{c}" for c, error in refusals.items() if "permissions" in str(error))


def _failover(sentinels: Sentinels, info: Info) -> Iterator[Finding]:
    states = []
    for address in sentinels.addresses:
        try:
            states.append(sentinels.ask(address)[0])
        except PaynopayError as error:
            yield Finding("warn", "sentinel", str(error))
    if not states:
        return
    state = max(states, key=lambda one: one["config-epoch"])
    known, quorum = state["num-other-sentinels"] + 1, state["quorum"]
    needed = max(quorum, known // 2 + 1)
    up = known - (len(sentinels.addresses) - len(states))
    found = f"{up} of {known} Sentinels, where a failover needs {needed}"
    if up < needed:
        yield Finding("fail", "failover", f"{found}: start the others")
    elif not info["connected_slaves"]:
        yield Finding("fail", "failover", "no replica could take over: start one")
    elif up == needed:
        yield Finding("warn", "failover", f"{found}: run one more, on another machine")
    elif len(sentinels.addresses) == 1:
        yield Finding("warn", "failover", "the URL names one Sentinel: name them all")
    else:
        yield Finding("ok", "failover", found)
