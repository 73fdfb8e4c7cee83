"""A synthetic ledger in PostgreSQL, and the ways in which banks set Debezium up to send it."""

from contextlib import closing

from ops.stack import Debezium
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.kafka.source_reader import SourceReader
from tests.streaming import until

_NO_SCHEMA = {"value.converter.schemas.enable": False}
_FLAT = {
    "transforms": "flat",
    "transforms.flat.type": "io.debezium.transforms.ExtractNewRecordState",
}
_MARKED = _FLAT | {
    "transforms.flat.delete.tombstone.handling.mode": "rewrite",
    "transforms.flat.add.fields": "op",
}
_ISOSTRING = {"time.precision.mode": "isostring"}
_CONNECT = {"time.precision.mode": "connect"}
_BY_ACCOUNT = {"message.key.columns": "public.postings:account;public.audited:account"}
SETUPS = {
    "whole": {},
    "whole-isostring": _ISOSTRING,
    "whole-connect": _CONNECT,
    "whole-isostring-untyped": _ISOSTRING | _NO_SCHEMA,
    "whole-by-account": _BY_ACCOUNT,
    "flat": _FLAT,
    "flat-isostring": _MARKED | _ISOSTRING,
    "flat-connect": _FLAT | _CONNECT,
    "flat-by-account": _MARKED | _BY_ACCOUNT,
    "flat-untyped": _FLAT | _NO_SCHEMA,
    "flat-marked-untyped": _MARKED | _NO_SCHEMA,
}

_TABLES = """
create extension if not exists hstore;
create table postings (
  id bigint primary key, account text not null, booked timestamptz, booked_local timestamp,
  amount numeric(14, 2), balance numeric(14, 2), currency text default 'CZK',
  until_zoned timestamptz, until_local timestamp, until_day date, arranged numeric(14, 2) default 0
);
create table audited (like postings including all);
alter table audited replica identity full;
create table customers (
  account text primary key, changed timestamptz, segment text,
  flags text, notes jsonb, scan bytea, tags text[], codes int[], cards uuid[], extra hstore
);
""" + "".join(
    f"alter table customers alter {column} set storage external;"
    for column in ("flags", "notes", "scan", "tags", "codes", "cards", "extra")
)
_AT = "'2026-03-02 09:15:30+01', '2026-03-02 09:15:30'"
# In Base64, -26,522.24 is "14e4", which reads as a number too.
_CHANGES = f"""
insert into {{table}} values (1, 'A', {_AT}, -200.00, 1234.50);
insert into {{table}} values (2, 'A', {_AT}, -26522.32, 1.25, 'CZK',
  'infinity', 'infinity', 'infinity');
insert into {{table}} values (3, 'A', {_AT}, -5.25, null, 'CZK',
  '-infinity', '-infinity', '-infinity', null);
update {{table}} set id = 11 where id = 1;
update {{table}} set balance = 2.25 where id = 2;
delete from {{table}} where id = 11;
insert into {{table}} values (99, 'END', {_AT}, -1.25, 1.25);
"""
_CUSTOMERS = """
insert into customers select 'A', '2026-03-02 09:00Z', 'retail',
  'blocked' || repeat(' ', 3000), jsonb_build_object('a', repeat('x', 3000)),
  repeat('x', 3000)::bytea, array['blocked', repeat('x', 3000)], array_fill(7, array[800]),
  array_fill(md5('')::uuid, array[200]), hstore('a', repeat('x', 3000));
update customers set segment = 'student', changed = '2026-03-03 09:00Z';
insert into customers (account, changed) values ('END', '2026-03-04 09:00Z');
"""


def record(start, folder, kafka, postgres, prefix):
    """Give what each setup sends of each table. `start` starts a server."""
    postgres.execute(_TABLES)
    setups = [own | {"topic.prefix": f"{prefix}-{name}"} for name, own in SETUPS.items()]
    start(Debezium(folder, kafka, postgres, *setups))
    postgres.execute("".join(_CHANGES.format(table=table) for table in ("postings", "audited")))
    postgres.execute(_CUSTOMERS)
    with closing(SourceReader(Connection.of(kafka=kafka.address))) as reader:
        return {
            (name, table): _whole_topic(reader, f"{prefix}-{name}.public.{table}")
            for name in SETUPS
            for table in ("postings", "audited", "customers")
        }


def _whole_topic(reader, topic):
    """Give the messages before the last row, whose account is END."""
    messages = []

    def has_ended():
        try:
            messages[:] = reader.read(reader.spans(reader.places([topic])))
        except PaynopayError:  # the topic is not there yet
            return False
        return bool(messages) and b'"END"' in (messages[-1].value or b"")

    until(has_ended, 120)
    return messages[:-1]
