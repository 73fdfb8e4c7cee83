import gzip
import io
from datetime import UTC, datetime

import polars as pl
import pytest

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import DebitRequest, Posting
from paynopay_training.cli.import_ import import_
from paynopay_training.data.importing.entry import Entry
from paynopay_training.data.importing.history import import_history
from paynopay_training.data.importing.ledger import read_ledger
from paynopay_training.data.importing.mapping import load_mapping
from paynopay_training.data.importing.tally import Tally

EXTRACT = """account,date,amount,balance,id,kind
007,2024-03-04,-5.00,-55.00,c,Fee
007,2024-03-04,-150.00,-50.00,b,rent
7,2024-03-02,-10.00,0.00,a,cash
007,2024-03-01,100.00,100.00,a,salary
007,2024-03-05,-1.00,-56.00,d,interest
007,2024-03-06,0.00,-56.00,e,
"""


def requests(events):
    return [event for event in events if isinstance(event, DebitRequest)]


def test_only_a_customers_debit_that_ends_below_zero_is_requested_and_then_posted(imported):
    settings = '[[item_type]]\nname = "standing_order"\nwhen = { kind = ["RENT"] }'
    events = imported(EXTRACT, settings, posting_id="id", category="kind").events
    noon = datetime(2024, 3, 4, 12, tzinfo=UTC)
    item = {"account_id": "007", "time": noon, "item_id": "b", "currency": "EUR"}
    assert len(requests(events)) == 1
    assert events[2:4] == [
        DebitRequest(
            **item, amount_minor=150_00, available_minor=100_00, item_type="standing_order"
        ),
        Posting(
            **item, posting_id="b", amount_minor=-150_00, available_minor=-50_00, category="rent"
        ),
    ]


def test_the_floor_comes_off_every_balance_and_is_named_on_each_request(imported):
    events = imported(EXTRACT, floor=20, category="kind").events
    assert [(e.available_minor, e.floor_minor) for e in requests(events)] == [
        (-10_00, 20_00),
        (80_00, 20_00),
    ]
    assert events[-1].available_minor == -76_00


def test_the_log_is_in_time_order_and_ids_keep_their_zeros(imported):
    result = imported(EXTRACT, category="kind")
    assert [event.account_id for event in result.events[:3]] == ["007", "7", "007"]
    assert [e.time for e in result.events] == sorted(e.time for e in result.events)
    assert (result.summary.accounts, result.summary.unchained_rows) == (2, 0)


def test_the_files_row_order_changes_neither_events_nor_ids(imported):
    header, *rows = EXTRACT.splitlines()
    assert imported("\n".join([header, *reversed(rows)])).events == imported(EXTRACT).events


def test_a_gap_is_counted_with_its_line_unless_the_tolerance_covers_it(imported):
    extract = "account,date,amount,balance\n1,2024-01-01,5,5\n\n1,2024-01-02,5,10.10\n"
    summary = imported(extract).summary
    assert (summary.unchained_rows, summary.first_unchained[1]) == (1, 4)
    assert imported(extract, "balance_tolerance_minor = 10").summary.unchained_rows == 0


@pytest.mark.parametrize("columns", [{}, {"posting_id": "id"}])
def test_no_row_is_lost_to_a_repeated_id(imported, columns):
    ids = ["x", "x#2", "x", "x#2", "", ""]
    rows = "".join(f"1,2024-01-01,1,{n + 1},{name}\n" for n, name in enumerate(ids))
    result = imported(f"account,date,amount,balance,id\n{rows}", **columns)
    assert len({event.posting_id for event in result.events}) == 6
    assert result.summary.repeated_ids == (2 if columns else 0)


@pytest.mark.parametrize(
    ("written", "table", "time"),
    [
        ("2024-03-31", "", "2024-03-31T12:00:00+02:00"),
        ("2024-01-31 09:30", "", "2024-01-31T09:30:00+01:00"),
        ("2024-01-31T09:30:05.25Z", "", "2024-01-31T10:30:05.250000+01:00"),
        ("2024-01-31T09:30:05-05:00", "", "2024-01-31T15:30:05+01:00"),
        ("2024-01-31 00:00:00", "", "2024-01-31T12:00:00+01:00"),
        ("1/31/2024 12:05 AM", "", "2024-01-31T00:05:00+01:00"),
        ("31.01.2024 14:05", "", "2024-01-31T14:05:00+01:00"),
        ("1-Feb-24", "", "2024-02-01T12:00:00+01:00"),
        ("20240201", "", "2024-02-01T12:00:00+01:00"),
        ("03/04/2024", 'date_format = "%d/%m/%Y"', "2024-04-03T12:00:00+02:00"),
        ("3/4/24 2:05 PM", 'date_format = "%m/%d/%y %I:%M %p"', "2024-03-04T14:05:00+01:00"),
        ("2024-01-31 00:00:00", 'date_format = "%F 00:00:00"', "2024-01-31T12:00:00+01:00"),
    ],
)
def test_times_are_read_in_the_banks_zone_and_dates_get_noon(imported, written, table, time):
    settings = f'time_zone = "Europe/Paris"\n[table]\n{table}'
    [event] = imported(f"account,date,amount,balance\n1,{written},1,1", settings).events
    assert event.time.isoformat() == time


def test_the_command_prints_its_counts(tmp_path, write_mapping, capsys):
    extract, log = tmp_path / "extract.csv", tmp_path / "log.jsonl.gz"
    extract.write_text(EXTRACT)
    import_([extract], str(write_mapping(category="kind")), log, floor="20.50")
    assert "postings: 6\nrequests: 2\nfloor: EUR 20.50\n" in capsys.readouterr().out
    assert len(gzip.decompress(log.read_bytes()).splitlines()) == 8


@pytest.mark.parametrize("floor", ["15,000", "15.000", "nan", "1e3"])
def test_an_unclear_floor_is_refused(tmp_path, write_mapping, floor):
    with pytest.raises(PaynopayError, match=f"--floor '{floor}'"):
        import_([tmp_path / "extract.csv"], str(write_mapping()), tmp_path / "log.jsonl", floor)


def test_the_whole_berka_extract_chains_without_a_break(shared_data, tmp_path):
    extract = shared_data / "berka/trans_to_940330.asc.xz"
    summary = import_history([extract], load_mapping("berka"), tmp_path / "log", tmp_path / "bad")
    assert (summary.postings, summary.requests, summary.unchained_rows) == (46_997, 40, 0)


@pytest.mark.slow
def test_the_partial_berka_extract_gives_its_known_counts(shared_data):
    tally = Tally(io.StringIO())
    source = tally.source(shared_data / "berka/trans_partial.asc.xz")
    ledger = pl.concat(read_ledger(source, load_mapping("berka"), tally))
    assert len(ledger) == 781_606
    for floor_minor, expected in {0: 892, 15_000_00: 26_478}.items():
        rows = ledger.filter(pl.col("balance_minor") < floor_minor).iter_rows()
        assert sum(Entry(*row).is_customers_debit for row in rows) == expected


def test_a_ledger_too_large_for_memory_gives_the_same_log(imported, monkeypatch):
    rows = "".join(f"{n % 7},2024-01-{1 + n // 14:02},1,{n // 7}\n" for n in range(140))
    extract = f"account,date,amount,balance\n{rows}"
    whole = imported(extract).events
    monkeypatch.setattr("paynopay_training.data.tables.reader._BATCH_ROWS", 50)
    for name, size in {"RUN_ROWS": 30, "_BATCH_ROWS": 20, "_ROWS_IN_HAND": 7}.items():
        monkeypatch.setattr(f"paynopay_training.data.importing.sorting.{name}", size)
    assert imported(extract).events == whole
    assert len(whole) == 140


def test_a_bad_row_within_the_allowed_share_is_kept_as_text_with_its_cause(imported):
    result = imported(f"{EXTRACT}=cmd(),2024-03-07,ten,1,f,\n", allowed=20)
    [reject] = result.rejects
    assert reject["file"].endswith("extract.csv")
    assert (reject["line"], reject["row"]) == ("8", "'=cmd()|2024-03-07|ten|1|f|")
    assert "'ten' is not an amount" in reject["cause"]
    clean = imported(EXTRACT)
    assert (result.events, clean.rejects) == (clean.events, [])


def test_an_interrupted_import_leaves_no_log(imported, tmp_path, monkeypatch):
    def interrupt(event):
        raise KeyboardInterrupt

    monkeypatch.setattr("paynopay_engine.logfile.encode_event", interrupt)
    with pytest.raises(KeyboardInterrupt):
        imported(EXTRACT)
    assert {path.name for path in tmp_path.iterdir()} == {"extract.csv", "mapping.toml"}
