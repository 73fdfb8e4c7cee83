import gzip
import tracemalloc

import pytest

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.admin import backup_file
from paynopay_engine.admin.backup_file import read_backup, writing_backup
from paynopay_engine.servers.log import TOPICS
from paynopay_engine.servers.store import Checkpoint

HEADER = b'{"paynopay_backup":3,"name":"n"}\n'
CHECKPOINT = Checkpoint(partitions=2, time_zone="UTC", offsets=dict.fromkeys(TOPICS, 0))


@pytest.mark.parametrize(
    ("start", "piece", "times"),
    [
        (b"", b" " * 2**20, 2_000),
        (HEADER, b" " * 2**20, 2_000),
        (HEADER + b'{"accounts":{', b'"a":"",' * 2**17, 20),
        (HEADER + b'{"partition":0,"checkpoint":', b"[" * 2**20, 1),
        (HEADER + b'{"partition":0,"accounts":{},"checkpoint":', b'{"format_version":3}}', 1),
    ],
    ids=["header", "line", "values", "depth", "checkpoint"],
)
def test_an_oversized_or_deeply_nested_backup_is_refused_in_little_memory(
    tmp_path, start, piece, times
):
    (tmp_path / "b.gz").write_bytes(gzip.compress(start) + gzip.compress(piece) * times)
    tracemalloc.start()
    try:
        with pytest.raises(PaynopayError, match=r"is not a (whole )?backup"):
            list(read_backup(tmp_path / "b.gz", "n"))
        assert tracemalloc.get_traced_memory()[1] < 400 * 2**20
    finally:
        tracemalloc.stop()


def test_large_accounts_are_written_in_lines_that_can_be_read(tmp_path, monkeypatch):
    monkeypatch.setattr(backup_file, "_MOST_LINE_BYTES", 16_000)
    accounts = {str(number): bytes(900) for number in range(100)}
    with writing_backup(tmp_path / "b.gz", "n") as write:
        assert write(1, CHECKPOINT, accounts.items()) == 100
    lines = read_backup(tmp_path / "b.gz", "n")
    assert {key: data for _, _, some in lines for key, data in some.items()} == accounts


def test_a_partition_that_its_checkpoint_lacks_is_refused(tmp_path):
    with writing_backup(tmp_path / "b.gz", "n") as write:
        write(2, CHECKPOINT, [])
    with pytest.raises(PaynopayError, match="partition 2 does not fit"):
        list(read_backup(tmp_path / "b.gz", "n"))
