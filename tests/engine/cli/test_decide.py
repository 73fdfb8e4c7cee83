import gzip
import json

import pytest

from tests.bank import (
    POLICY,
    SCENARIOS,
    check_scenario,
    event,
    line,
    paynopay,
    request,
    write_events,
)


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "policy.toml").write_text(POLICY)
    return tmp_path / "policy.toml"


@pytest.mark.parametrize("case", SCENARIOS, ids=lambda case: case.name)
@pytest.mark.slow
def test_each_scenario_gives_its_expected_decisions(case, tmp_path):
    rejects, charges = tmp_path / "rejects.jsonl", tmp_path / "charges.jsonl"
    options = "--policy", case / "policy.toml", "--rejects", rejects, "--charges", charges
    done = paynopay("decide", case / "events.jsonl", *options)
    outputs = (map(json.loads, text.splitlines()) for text in (done.stdout, charges.read_text()))
    expected = check_scenario(case, *outputs)
    assert len(rejects.read_text().splitlines()) == expected["rejects"]
    assert f"{expected['rejects']} rejects" in done.stderr


def test_a_log_may_have_a_bom_crlf_blank_and_overlong_lines_and_be_gzipped(tmp_path, policy):
    first, second = (line(request(item, 5, 0)) for item in "ab")
    saved = b"\xef\xbb\xbf" + first + b"\r\n \r\n" + b"x" * 500_000 + b"\r\n" + second
    (tmp_path / "log.jsonl.gz").write_bytes(gzip.compress(saved))
    done = paynopay("decide", tmp_path / "log.jsonl.gz", "--policy", policy)
    assert [json.loads(text)["source_offset"] for text in done.stdout.splitlines()] == [1, 4]
    assert "line 3: rejected: the event is longer than" in done.stderr


def test_a_copy_of_a_topic_is_decided_with_the_policy_given(tmp_path, policy):
    events = [event("started", bundle_id="f" * 16), request("a", 5, 0)]
    done = paynopay("decide", write_events(tmp_path / "log.jsonl", events), "--policy", policy)
    assert json.loads(done.stdout)["action"] == "pay"


def test_a_log_that_was_cut_short_fails_and_leaves_no_rejects_file(tmp_path, policy):
    (tmp_path / "log.gz").write_bytes(gzip.compress(b"{}\n" * 100)[:-9])
    rejects = tmp_path / "rejects.jsonl"
    done = paynopay(
        "decide", tmp_path / "log.gz", "--policy", policy, "--rejects", rejects, check=False
    )
    assert done.returncode == 1
    assert "not a whole gzip file" in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log.gz", "policy.toml"]


def test_the_rejects_file_never_replaces_the_log(tmp_path, policy):
    log = write_events(tmp_path / "log.jsonl", [request("a", 5, 0)])
    assert (
        paynopay("decide", log, "--policy", policy, "--rejects", log, check=False).returncode == 1
    )
    assert b"debit_request" in log.read_bytes()
