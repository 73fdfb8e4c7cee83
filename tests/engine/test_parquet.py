"""A row of Parquet means what its JSON means, as we write it and as warehouses do."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import InvalidEventError, Posting, parse_event
from paynopay_engine.logfile import read_events, write_log
from paynopay_engine.parquet.columns import SCHEMA, is_valid_posting, lines_of, standardised
from tests.approving import ANA, BEN, signed
from tests.bank import POLICY, event, line, paynopay, posting, request, untidy_events, update
from tests.contracts.test_events import LEAST
from tests.test_links import ROOT

ODD = [
    request(
        '"a"\\\n é😀',
        5,
        None,
        "2025-01-31T23:59:59.999999-05:00",
        decide_by="2025-02-03T10:00:00.000001Z",
    ),
    request("b", 5, 0, dry_run=True, reference="{}", attributes={"a.b": None, "c": 0.1}),
    update(gone=None, large=2**63 - 1, text='"}'),
    event("imported", export_id="e") | {"account": "AAEC"},
]
EVENTS = [
    parse_event(line(one))
    for one in (*LEAST.values(), *ODD, *untidy_events(1, 500, 40))
    if isinstance(one, dict)
]
ROW = {name: [value] for name, value in posting("p", 5, 7).items()}
ROW["time"] = [datetime(2025, 1, 1, 9, tzinfo=UTC)]


def read(path):
    return [(number, parse_event(data)) for number, data in read_events(path, "")]


def saved(path, **columns):
    pl.DataFrame(ROW | columns).write_parquet(path)
    return path


@pytest.mark.parametrize("as_folder", [False, True])
def test_every_kind_of_event_comes_back_in_its_place_and_the_same_events_give_the_same_bytes(
    tmp_path, as_folder, monkeypatch
):
    monkeypatch.setattr("paynopay_engine.parquet.files._LINES_AT_ONCE", 200)
    path, written = tmp_path / "log.parquet", []
    if as_folder:
        path.mkdir()
    for _ in range(2):
        write_log(path, EVENTS)
        written.append({file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()})
    assert (read(path), written[0]) == (list(enumerate(EVENTS, 1)), written[1])
    owners = [set(pl.read_parquet(one)["account_id"]) for one in written[0] if one.suffix]
    assert (len(owners) > 1, sum(map(len, owners))) == (as_folder, len(set().union(*owners)))


def test_a_signed_challengers_share_comes_back(tmp_path):
    trial = event("activate", bundle_id="a" * 16, challenger={"bundle_id": "b" * 16, "share": 0.1})
    write_log(
        tmp_path / "log.parquet", events := [signed(parse_event(line(trial)), ANA, BEN, number=3)]
    )
    assert read(tmp_path / "log.parquet") == list(enumerate(events, 1))


def test_an_empty_log_is_one_and_a_write_that_fails_leaves_nothing(tmp_path):
    def failing():
        yield EVENTS[0]
        raise PaynopayError("no more")

    with pytest.raises(PaynopayError):
        write_log(tmp_path / "log.parquet", failing())
    assert list(tmp_path.iterdir()) == []
    write_log(tmp_path / "log.parquet", [])
    assert read(tmp_path / "log.parquet") == []


@pytest.mark.parametrize(
    "columns",
    [
        {"amount_minor": pl.Series([5], dtype=pl.Int32), "available_minor": [7.0]},
        {"amount_minor": pl.Series([Decimal(5)], dtype=pl.Decimal(38, 0))},
        {"amount_minor": pl.Series([Decimal(5)], dtype=pl.Decimal(18, 2))},
        {"type": pl.Series(["posting"], dtype=pl.Categorical), "posting_id": [b"p"]},
        {
            "time": pl.Series(ROW["time"])
            .dt.convert_time_zone("Asia/Kolkata")
            .dt.cast_time_unit("ns")
        },
        {"time": ["2025-01-01T10:00:00+01:00"]},
        {
            "item_id": [float("nan")],
            "balance_seq": [None],
            "branch": [[1, 2]],
            "force_pay": [0],
            "line": [9],
        },
    ],
    ids=range(7),
)
def test_columns_as_warehouses_and_pandas_write_them_give_the_same_event(tmp_path, columns):
    assert read(saved(tmp_path / "a.PARQUET", **columns)) == read(saved(tmp_path / "b.parquet"))


@pytest.mark.parametrize(
    ("columns", "said"),
    [
        ({"amount_minor": [10.5]}, "amount_minor holds 10.5. Write whole numbers"),
        ({"amount_minor": [Decimal("10.50")]}, "amount_minor holds 10.50"),
        ({"amount_minor": [2.0**60]}, "Write whole numbers"),
        ({"amount_minor": ["5"]}, "amount_minor is String, and must be a whole number"),
        ({"account_id": [7]}, "account_id is Int64, and must be text"),
        ({"time": [datetime(2025, 1, 1)]}, "with no time zone"),  # noqa: DTZ001
        ({"force_pay": ["Y"]}, "force_pay is String, and must be true or false"),
        ({"log_position": [None]}, "log_position must number every row"),
    ],
)
def test_a_column_that_would_have_to_be_guessed_at_is_named(tmp_path, columns, said):
    with pytest.raises(PaynopayError, match=said):
        read(saved(tmp_path / "log.parquet", **columns))


def test_a_file_that_is_no_log_or_is_from_a_later_release_is_told_so(tmp_path):
    path = saved(tmp_path / "log.parquet")
    whole = path.read_bytes()
    for write, said in [
        (lambda: path.write_bytes(whole[:-20]), "cannot be read as Parquet"),
        (lambda: path.write_bytes(line(posting("p", 1, 1))), "cannot be read as Parquet"),
        (lambda: pl.DataFrame({"account_id": ["A"]}).write_parquet(path), "no column type or time"),
        (lambda: pl.DataFrame(ROW).write_parquet(path, metadata={"paynopay_log": "2"}), "format 2"),
        (
            lambda: (
                pl.concat([pl.DataFrame(ROW)] * 2)
                .with_columns(log_position=pl.Series([2, 1]))
                .write_parquet(path)
            ),
            "sort it",
        ),
    ]:
        write()
        with pytest.raises(PaynopayError, match=said):
            read(path)
    (misnamed := tmp_path / "log.pq").write_bytes(whole)
    with pytest.raises(PaynopayError, match="is Parquet"):
        read(misnamed)


def test_a_folder_is_read_in_the_order_of_its_names_without_a_warehouses_own_files(tmp_path):
    with pytest.raises(PaynopayError, match=r"holds no \.parquet"):
        read(tmp_path)
    for name in ("month=10/part-0", "month=2/part-[1]", "_temporary/part-0"):
        (tmp_path / name).parent.mkdir()
        saved(tmp_path / f"{name}.snappy.parquet", posting_id=[name[:8]])
    (tmp_path / "_SUCCESS").touch()
    assert [(n, one.posting_id) for n, one in read(tmp_path)] == [(1, "month=2/"), (2, "month=10")]


TEXT = st.sampled_from([None, "", "a", "EUR", "EURO", "é" * 256, "é" * 257])
FLAG = st.sampled_from([None, True, False])
NUMBER = st.sampled_from([None, -1, 0, 1, 10**6 + 1, 10**15, 10**15 + 1, -(10**15) - 1])


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.data())
def test_a_row_is_taken_for_a_valid_posting_just_when_its_json_is_one(data):
    names = [*Posting.__struct_fields__, "type"]
    name = data.draw(st.sampled_from([name for name in names if name != "time"]))
    value = data.draw({pl.Int64: NUMBER, pl.Boolean: FLAG}.get(type(SCHEMA[name]), TEXT))
    table = standardised(pl.DataFrame(ROW | {name: [value]}), "")
    try:
        is_valid = isinstance(parse_event(*lines_of(table)), Posting)
    except InvalidEventError:
        is_valid = False
    assert is_valid_posting(table).item() == is_valid


def test_decide_gives_the_same_decisions_on_either_kind_of_log(tmp_path):
    (policy := tmp_path / "policy.toml").write_text(POLICY)
    events, printed = EVENTS[len(LEAST) + len(ODD) :], []
    for name in ("log.jsonl", "log.parquet"):
        write_log(tmp_path / name, events)
        printed.append(paynopay("decide", tmp_path / name, "--policy", policy).stdout)
    assert printed[0] == printed[1]
    assert json.loads(printed[0].splitlines()[-1])["source_offset"] > 400


def test_the_manual_lists_every_column():
    page = (ROOT / "docs/reference/parquet.md").read_text()
    assert [name for name in SCHEMA if f"`{name}`" not in page] == []
