"""Commands that copy partitions inside Redis lose nothing unnoticed, and leave nothing behind."""

import time

import pytest
import redis

from ops.stack import Redis
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.admin.backup import back_up
from paynopay_engine.admin.backup_file import read_backup
from paynopay_engine.admin.stores import open_stores
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.log import TOPICS
from paynopay_engine.servers.memory import MemoryLog
from paynopay_engine.servers.redis import RedisStore
from paynopay_engine.servers.store import Checkpoint, StoreError
from tests.streaming import until

CHECKPOINT = Checkpoint(partitions=2, time_zone="UTC", offsets=dict.fromkeys(TOPICS, 1))
SMALL = {"A": b"state"}
LARGE = {f"account-{n}": b"x" * 1_000 for n in range(4_000)}
LOST = "lost this command's copy"


class Site:
    """A server as managed services set it up, which holds a small partition and a large one."""

    def __init__(self, server):
        self.server, self.admin = server, redis.Redis.from_url(server.url)
        self.connection = Connection.of(redis=server.url, name="bank")
        self.live, self.spare = open_stores(self.connection)
        self.live.write(0, None, CHECKPOINT, SMALL)
        self.live.write(1, None, CHECKPOINT, LARGE)
        self.log = MemoryLog(2)
        self.log.offsets = {0: 1, 1: 1}
        self.file = server.folder / "backup.gz"

    def back_up(self):
        return back_up("bank", lambda: self.log, self.live, self.spare, self.file)

    def leave_room(self, size):
        until(lambda: not self.admin.info()["lazyfree_pending_objects"])  # an earlier copy's
        self.admin.config_set("maxmemory", self.admin.info()["used_memory"] + size)

    def evict(self):
        self.admin.config_set("maxmemory", 1)
        self.admin.config_set("maxmemory", 0)

    def copies(self):
        return sorted(self.admin.keys("bank:spare:*"))


@pytest.fixture
def site(start_server, tmp_path):
    return Site(start_server(Redis(tmp_path, {"maxmemory-policy": "volatile-lru"})))


def test_a_backup_of_a_nearly_full_server_fails_and_leaves_the_old_file(site):
    assert site.back_up() == 4_001
    good = site.file.read_bytes()
    site.leave_room(1_000_000)
    with pytest.raises(StoreError, match=f"{LOST}.*maxmemory"):
        site.back_up()
    assert site.admin.info()["evicted_keys"] == 1
    assert (site.file.read_bytes(), site.copies()) == (good, [])


def test_a_backup_needs_every_partition_that_was_served(site):
    site.back_up()
    site.live.delete(1)
    with pytest.raises(PaynopayError, match=r"partition 1.*no backup was written"):
        site.back_up()
    assert {partition for partition, _, _ in read_backup(site.file, "bank")} == {0, 1}


def test_a_backup_holds_the_state_s_partitions_whatever_the_topics_now_have(site):
    for site.log in (MemoryLog(1), MemoryLog(3), None):
        assert site.back_up() == 4_001


def test_a_partition_that_has_had_no_event_needs_no_state(site):
    site.live.delete(0)
    del site.log.offsets[0]
    assert site.back_up() == 4_000


def test_a_copy_that_is_evicted_while_it_is_read_does_not_just_end(site):
    site.live.copy_to(site.spare, 1)
    accounts = site.spare.accounts(1)
    next(accounts)
    site.evict()
    with pytest.raises(StoreError, match=LOST):
        list(accounts)


def test_accounts_are_not_read_across_a_restart_which_orders_them_anew(site):
    accounts = site.live.accounts(1)
    next(accounts)
    site.server.stop()
    site.server.start()
    with pytest.raises(StoreError, match="restarted or failed over"):
        list(accounts)


def test_a_copy_that_has_gone_back_to_a_snapshot_is_not_moved_in(site):
    site.spare.write(0, None, CHECKPOINT, {"B": b"saved"})
    site.admin.save()
    site.spare.write(0, 1, CHECKPOINT, {"C": b"lost"})
    site.server.kill()
    site.server.start()
    with pytest.raises(StoreError, match="restarted or failed over"):
        site.spare.move_to(site.live, 0)
    site.spare.delete(0)
    assert (dict(site.live.accounts(0)), site.copies()) == (SMALL, [])


def test_no_partition_is_moved_in_once_another_is_lost(site):
    for partition in (0, 1):
        site.spare.write(partition, None, CHECKPOINT, {"B": b"new"})
    site.admin.delete(site.copies()[1])
    with pytest.raises(StoreError, match=LOST):
        site.spare.move_to(site.live, 0)
    assert dict(site.live.accounts(0)) == SMALL


def test_copies_expire_unless_their_command_goes_on_and_state_never_does(site):
    site.spare.write(0, None, CHECKPOINT, SMALL)
    (first,) = site.copies()
    assert site.admin.ttl(first) > 0
    site.admin.expire(first, 600)
    site.spare.write(1, None, CHECKPOINT, SMALL)
    assert site.admin.ttl(first) > 600
    site.spare.move_to(site.live, 0, 1)
    assert {site.admin.ttl(key) for key in site.admin.keys("*")} == {-1}
    assert dict(site.live.accounts(1)) == SMALL


@pytest.mark.heavy
def test_a_backup_gives_up_on_a_frozen_server(site):
    site.server.freeze()
    began = time.monotonic()
    with pytest.raises(StoreError, match="does not answer"):
        site.back_up()
    assert time.monotonic() - began < 60  # only to tell seconds from minutes


def test_a_copy_is_given_time_by_the_size_of_the_server(site):
    site.admin.setrange("ballast", 150_000_000, "x")
    live, spare = (RedisStore(site.connection, 0.5, area) for area in ("state", "spare"))
    site.admin.client_pause(1_000, all=False)  # as a long copy does, this holds only the copy up
    live.copy_to(spare, 1)
    assert dict(spare.accounts(1)) == LARGE
