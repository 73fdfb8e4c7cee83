"""However a log is stored, and wherever it is read, the results are the same. It is synthetic."""

import json
import os
import pickle
import shutil
import threading
from collections import Counter
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

import paynopay
from ops.stack import MinIO
from paynopay_contracts.events import encode_event, parse_event
from paynopay_contracts.policy import Calendar
from paynopay_engine import VERSION
from paynopay_engine.core import Rejection, observe
from paynopay_engine.logfile import write_log
from paynopay_engine.policy.calendar import BusinessCalendar
from paynopay_training.backtest import evaluate, sums
from paynopay_training.items import buckets, merging
from paynopay_training.items.draws import DRAWS, draws_of
from paynopay_training.items.entries import ENTRY
from paynopay_training.items.erasures import Terms
from paynopay_training.items.first_pass import _entry
from paynopay_training.items.reading import read_past
from paynopay_training.items.sources import LogFile
from paynopay_training.items.strategies import Chooser, Limit, Limits, baselines
from paynopay_training.items.table import UNCOVERED
from paynopay_training.simulator.bank import SyntheticBank
from paynopay_training.train import table as table_of_rows
from paynopay_training.train.history import read_history
from paynopay_training.train.split import split_by_time
from tests import bank
from tests.card_ledger import KINDS, lived
from tests.simulation.feed import Feed
from tests.streaming import until
from tests.training.overdrafts import TEST_FROM, overdrafts

pytestmark = pytest.mark.slow

PERIOD = {"first": date(2024, 7, 1), "last": date(2024, 10, 1)}
POLICY = bank.POLICY + '[[fee]]\nid = "paid"\non = "pay"\namount_minor = 10_00\n'


def parsed(events):
    return [parse_event(bank.line(one)) for one in events if isinstance(one, dict)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    events = list(SyntheticBank(accounts=120, days=330, seed=3, population="weekly").events())
    events += parsed(bank.untidy_events(1, 1_000))
    erasure = bank.event("erase", account=events[0].account_id) | {
        "time": events[9_000].time.isoformat()
    }
    events.insert(9_000, *parsed([erasure]))
    (folder / "sharded").mkdir()
    for name in ("log.jsonl", "log.parquet", "sharded"):
        write_log(folder / name, events)
    (folder / "policy.toml").write_text(POLICY)
    return folder


def backtest(folder, log, output, **options):
    paynopay.backtest(log, folder / "policy.toml", output, **PERIOD, **options)
    return {path.name: path.read_bytes() for path in output.iterdir() if path.suffix != ".html"}


@pytest.fixture(scope="module")
def expected(folder):
    files = backtest(folder, folder / "log.jsonl", folder / "expected")
    assert json.loads(files["summary.json"])["rejects"]
    return files


@pytest.mark.parametrize("kind", ["log.parquet", "sharded", "polars", "pandas"])
def test_a_backtest_is_the_same_on_parquet_and_dataframes(
    folder, expected, kind, tmp_path, monkeypatch
):
    monkeypatch.setattr(buckets, "PART_EVENTS", 9_000)
    log = folder / kind
    if kind == "polars":
        log = pl.read_parquet(folder / "log.parquet")
    elif kind == "pandas":
        log = pd.DataFrame(map(json.loads, (folder / "log.jsonl").read_text().splitlines()))
        log["time"] = pd.to_datetime(log["time"], format="ISO8601")
    assert backtest(folder, log, tmp_path / "out") == expected
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_rows_and_decisions_are_the_same_from_a_dataframe(folder):
    table, lines = (
        pl.read_parquet(folder / "log.parquet"),
        (folder / "log.jsonl").read_text().splitlines(),
    )
    assert paynopay.rows(table).equals(paynopay.rows(folder / "log.jsonl"))
    decided = [paynopay.decide(one[:5_000], folder / "policy.toml") for one in (table, lines)]
    assert decided[0] == decided[1] != []


@pytest.mark.parametrize("name", ["log.jsonl", "log.parquet"])
def test_postings_in_bulk_are_seen_as_they_are_one_by_one(tmp_path, name):
    """The feeds have repeats, reversals, and postings that are late, unnamed, partial or tied."""
    events = [
        one | {"account_id": f"{seed}-{one['account_id']}"}
        for seed in range(20)
        for _, one in Feed(seed, days=70, punctual=False).sent
        if isinstance(one, dict)
    ]
    events += [
        bank.posting(f"p{n}", -5, 100 - 5 * n, category="Own Transfer", currency="eur")
        for n in (1, 3, 2)
    ]
    events += [one for seed, kind in enumerate(KINDS) for one in lived(seed, kind)[0].events]
    write_log(tmp_path / name, parsed(events))
    terms, rows, causes = Terms(BusinessCalendar(Calendar()), ["EUR"]), [], Counter()
    for _, seen in observe(
        bank.records_of(map(encode_event, parsed(events))), terms.calendar, ["EUR"]
    ):
        if isinstance(seen, Rejection):
            causes[seen.cause] += 1
        else:
            rows.append(_entry(seen))
    one_by_one = pl.DataFrame(rows, ENTRY, orient="row").sort("account_id", maintain_order=True)
    with read_past(LogFile(tmp_path / name), terms) as past:
        (part,) = past.parts
        assert part.entries().select(list(ENTRY)).equals(one_by_one)
        assert past.rejects.causes == causes


@pytest.mark.parametrize(
    "zone", ["Europe/Lisbon", "Asia/Kolkata", "America/Sao_Paulo", "Pacific/Apia"]
)
def test_days_in_bulk_are_the_calendars_own(zone):
    calendar = BusinessCalendar(Calendar(time_zone=zone))
    times = np.r_[-5.0, 1e12, np.arange(1.29e9, 1.36e9, 1_799.5)]
    assert calendar.days_of(times).tolist() == calendar.days(times.tolist())


def test_a_sample_is_the_same_whole_accounts_however_the_log_is_cut(folder, monkeypatch):
    terms, samples = Terms(BusinessCalendar(Calendar()), ["EUR"]), []
    for size in (10**6, 2_000):
        monkeypatch.setattr(buckets, "PART_EVENTS", size)
        with read_past(LogFile(folder / "log.parquet"), terms) as past:
            whole, sample = past.items(UNCOVERED), past.sample(past.uncovered // 3)
            samples.append(sorted(sample.items(UNCOVERED).select("account_id", "line").rows()))
            assert past.sample(past.uncovered) is past
    kept = whole.filter(pl.col("account_id").is_in({account for account, _ in samples[0]}))
    assert samples[0] == samples[1] == sorted(kept.select("account_id", "line").rows())
    assert len(sample.parts) < len(past.parts) / 2
    assert 0.15 < len(kept) / len(whole) < 0.5


def test_draws_are_even_over_ids_that_count_up_and_are_the_same_in_every_release():
    draws = draws_of(pl.Series([f"SYN-{number:06}" for number in range(64_000)]))
    assert np.ptp(np.bincount(draws * 64 // len(DRAWS))) < 200
    assert draws_of(pl.Series(["A1", "é"])).tolist() == [1_089_553_053, 964_583_784]


def test_train_keeps_to_its_most_rows_and_says_so(tmp_path):
    every = len(paynopay.rows(log := bank.write_events(tmp_path / "log", overdrafts(100))))
    options = {"test_from": TEST_FROM, "model": "tree", "max_rows": every * 3 // 4}
    metrics = paynopay.train(log, tmp_path / "bundle", **options)
    assert metrics.account_share == pytest.approx(0.75, abs=0.01)
    assert 0.5 * every < sum(metrics.labels.values()) < 0.95 * every
    assert "75% of the log" in (tmp_path / "bundle/report.html").read_text()


def test_a_strategy_with_any_kind_of_limit_decides_the_same_in_another_process(folder):
    matrix = Limit(income_percent=20, stop_after_days=10)
    strategies = baselines(bank.rules_only(POLICY), Limits(100_00, 50, matrix, 1))
    with read_history(folder / "log.parquet", None) as history:
        here, there = (
            Chooser(one).choose_all(history.rows)
            for one in (strategies, pickle.loads(pickle.dumps(strategies)))
        )
    assert here.equals(there)


def test_tables_are_the_same_in_stretches_of_any_length(folder, expected, tmp_path, monkeypatch):
    whole = paynopay.rows(folder / "log.parquet", test_from="2024-09-01")
    monkeypatch.setattr(buckets, "PART_EVENTS", 9_000)
    monkeypatch.setattr(merging, "_ROWS_AT_ONCE", 40)
    assert len(whole) > 400
    assert paynopay.rows(folder / "log.parquet", test_from="2024-09-01").equals(whole)
    assert backtest(folder, folder / "log.parquet", tmp_path / "out") == expected


def test_accounts_that_are_drawn_in_groups_give_the_same_sums_and_like_intervals(
    folder, expected, tmp_path, monkeypatch
):
    for module in (evaluate, sums):
        monkeypatch.setattr(module, "MAX_UNITS", 60)
    grouped, alone = (
        json.loads(files["summary.json"])["results"]["policy"]["realised"]["against"]["bank"]
        for files in (backtest(folder, folder / "log.parquet", tmp_path / "out"), expected)
    )
    assert grouped["gain_minor"] == alone["gain_minor"]
    assert grouped != alone
    assert np.ptp(grouped["interval_minor"]) == pytest.approx(
        np.ptp(alone["interval_minor"]), rel=0.3
    )


def test_the_rows_of_a_log_that_train_samples_are_all_given_in_its_periods(tmp_path, monkeypatch):
    log = bank.write_events(tmp_path / "log", overdrafts(100))
    every = paynopay.rows(log, test_from=TEST_FROM)
    monkeypatch.setattr(table_of_rows, "MAX_ROWS", most := len(every) * 3 // 4)
    rows = paynopay.rows(log, test_from=TEST_FROM)
    assert rows.drop("period").equals(every.drop("period"))
    with read_history(log, None, max_rows=most) as history:
        split = split_by_time(history, TEST_FROM)
    sampled = rows.filter(pl.col("account_id").is_in(history.rows.account_id.tolist()))
    assert len(sampled) < len(rows)
    for name in ("training", "validation", "test"):
        own = sampled.filter(period=name)["item_id"]
        assert own.equals(getattr(split, name).frame["item_id"])


@pytest.fixture(scope="module")
def saved(folder):
    bank.paynopay(
        "rows", folder / "log.jsonl", "--policy", folder / "policy.toml", "-o", folder / "saved"
    )
    return folder / "saved"


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_saved_rows_give_the_logs_own_backtest_and_rows_and_stay_as_they_are(
    folder, saved, expected, tmp_path
):
    before, policy = files_in(saved), folder / "policy.toml"
    assert backtest(folder, saved, tmp_path / "out") == expected
    assert pl.read_parquet(saved / "rows.parquet").equals(paynopay.rows(saved, policy=policy))
    other = {"policy": policy, "horizon": 5, "test_from": "2024-09-01"}
    assert paynopay.rows(saved, **other).equals(paynopay.rows(folder / "log.jsonl", **other))
    assert files_in(saved) == before


def test_train_starts_from_saved_rows_without_the_log_and_makes_the_same_bundle(tmp_path):
    log = bank.write_events(tmp_path / "log", overdrafts(100))
    bank.paynopay("rows", log, "-o", tmp_path / "saved")
    options = {"test_from": TEST_FROM, "model": "boosting"}
    from_log = paynopay.train(log, tmp_path / "first", **options)
    log.unlink()
    assert paynopay.train(tmp_path / "saved", tmp_path / "second", **options) == from_log
    with pytest.raises(paynopay.PaynopayError, match="rows LOG -o FOLDER"):
        paynopay.train(tmp_path / "saved/rows.parquet", tmp_path / "third", **options)


@pytest.mark.parametrize(
    ("policy", "file", "change", "message"),
    [
        (POLICY + '[calendar]\ntime_zone = "Asia/Tokyo"', None, None, "count days in UTC"),
        (POLICY.replace("EUR", "USD"), None, None, "other currencies"),
        (POLICY, "_saved_rows.json", lambda text: text.replace(VERSION, "0.9.0"), "paynopay 0.9.0"),
        (POLICY, "_saved_rows.json", lambda text: text[:50], "is damaged"),
        (POLICY, "_parts/0/items.parquet", None, "lacks some of its files"),
    ],
    ids=["zone", "currency", "release", "damaged", "incomplete"],
)
def test_saved_rows_that_would_not_give_the_logs_result_are_refused(
    saved, tmp_path, policy, file, change, message
):
    copy = shutil.copytree(saved, tmp_path / "saved")
    (tmp_path / "policy.toml").write_text(policy)
    if change:
        (copy / file).write_text(change((copy / file).read_text()))
    elif file:
        (copy / file).unlink()
    with pytest.raises(paynopay.PaynopayError, match=message):
        backtest(tmp_path, copy, tmp_path / "out")


@pytest.fixture
def s3(start_server, tmp_path_factory, folder, monkeypatch):
    """A bucket with the log as one file and as a folder, beside what a warehouse leaves."""
    for name, value in start_server(MinIO(tmp_path_factory.mktemp("s3"))).environment.items():
        monkeypatch.setenv(name, value)
    for file in [folder / "log.parquet", *(folder / "sharded").glob("*.parquet")]:
        pl.read_parquet(file).write_parquet(f"s3://bank/{file.relative_to(folder)}")
    pl.read_parquet(file).write_parquet("s3://bank/sharded/_temporary/0.parquet")
    return "s3://bank"


@pytest.mark.heavy
def test_a_log_on_object_storage_gives_the_same_here_and_on_a_cluster(
    folder, expected, s3, dask, tmp_path
):
    assert backtest(folder, f"{s3}/log.parquet", tmp_path / "file") == expected
    assert backtest(folder, f"{s3}/sharded/", tmp_path / "out", cluster=dask.address) == expected
    there, here = (
        bank.paynopay("decide", log, "--policy", folder / "policy.toml").stdout
        for log in (f"{s3}/sharded", folder / "sharded")
    )
    assert there == here
    for name, message in {"none": "holds no", "none.parquet": "cannot be read"}.items():
        with pytest.raises(paynopay.PaynopayError, match=f"^s3://bank/{name} {message}"):
            backtest(folder, f"{s3}/{name}", tmp_path / "failed")


@pytest.mark.parametrize("command", ["simulate --accounts=5", "rows log.parquet"])
@pytest.mark.parametrize("output", ["s3://bank/new.parquet", "s3://bank/new"])
def test_an_output_that_is_a_url_is_refused_and_makes_no_folder(command, output, tmp_path):
    done = bank.paynopay(*command.split(), "-o", output, check=False, cwd=tmp_path)
    assert "object storage is only read" in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.heavy
def test_a_cluster_gives_the_same_bytes_though_a_worker_is_killed_at_work(
    folder, expected, dask, tmp_path, monkeypatch
):
    def kill_when_both_replay():
        until(
            lambda: list(tmp_path.rglob("items.parquet")) and all(dask.client.processing().values())
        )
        dask.processes[-1].kill()

    monkeypatch.setattr(buckets, "PART_EVENTS", 5_000)
    (killer := threading.Thread(target=kill_when_both_replay)).start()
    assert backtest(folder, folder / "sharded", tmp_path / "out", cluster=dask.address) == expected
    killer.join()
    assert (dask.processes[-1].wait(60), len(dask.client.nthreads())) == (-9, 1)


@pytest.mark.heavy
def test_rows_train_and_monitor_write_the_same_bytes_on_a_cluster(folder, dask, tmp_path):
    log, policy = folder / "log.parquet", ("--policy", folder / "policy.toml")
    (decisions := tmp_path / "decisions").write_text(bank.paynopay("decide", log, *policy).stdout)
    written = []
    for name, where in {"here": (), "there": ("--cluster", dask.address)}.items():
        out = tmp_path / name
        bank.paynopay("rows", log, "-o", out / "rows.csv", *where)
        bank.paynopay(
            "train",
            log,
            "--test-from=2024-09-01",
            "--model=tree",
            *policy,
            "-o",
            out / "bundle",
            *where,
        )
        bank.paynopay(
            "monitor",
            "--events",
            log,
            "--decisions",
            decisions,
            *policy,
            "-o",
            out / "outcomes",
            *where,
        )
        written.append({p.relative_to(out): p.read_bytes() for p in out.rglob("*") if p.is_file()})
    assert len(written[0]) > 8
    assert [
        name for name in written[0] | written[1] if written[0].get(name) != written[1].get(name)
    ] == []


@pytest.mark.heavy
def test_a_run_that_fails_on_a_cluster_says_why_and_leaves_nothing(folder, dask, tmp_path):
    damaged = pl.read_parquet(folder / "log.parquet").with_columns(pl.col("amount_minor") / 100)
    with pytest.raises(paynopay.PaynopayError, match="amount_minor holds"):
        backtest(folder, damaged, tmp_path / "out", cluster=dask.address)
    os.mkfifo(pipe := folder / "pipe")
    with pytest.raises(paynopay.PaynopayError, match="a cluster cannot read"):
        backtest(folder, pipe, tmp_path / "out", cluster=dask.address)
    for worker in dask.processes[1:]:
        worker.kill()
    until(lambda: not dask.client.nthreads())
    with pytest.raises(paynopay.PaynopayError, match="has no workers"):
        backtest(folder, folder / "log.parquet", tmp_path / "out", cluster=dask.address)
    assert list(tmp_path.iterdir()) == []
