import subprocess
import sys
from zoneinfo import ZoneInfo

import pytest
import typer
from typer.testing import CliRunner

from paynopay_contracts.decisions import Driver
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.bundle.files import write_bundle
from paynopay_engine.cli.console import console
from paynopay_engine.cli.explain import explain
from paynopay_engine.console import wording
from paynopay_engine.console.explanation import as_text, explanation_of
from paynopay_engine.console.item_history import history_in_log
from paynopay_engine.console.staff.users import Users
from paynopay_engine.worker.embedded import Embedded
from paynopay_training.cli.demo import demo
from tests.bank import chance, posting, request
from tests.console.desk import PASSWORD, POLICY, add_namesake, cheque, soon, words
from tests.driven import PERSON, driven

EXTRA = ("argon2", "fastapi", "python_multipart", "starlette", "uvicorn")


@pytest.fixture
def run(tmp_path):
    app = typer.Typer()
    app.add_typer(console, name="console")
    app.command()(explain)
    app.command()(demo)
    settings = {"PAYNOPAY_CONSOLE_DIR": str(tmp_path / "staff"), "PAYNOPAY_KAFKA": None}

    def invoke(command, typed=PASSWORD):
        done = CliRunner().invoke(app, command, f"{typed}\n", settings, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.output

    return invoke


def test_users_are_added_changed_listed_and_removed(run, tmp_path):
    run("console user add officer-1 --role officer --limit EUR=500.50 --limit JPY=900")
    run("console user add viewer-1 --no-password")
    assert run("console user list").splitlines() == [
        "officer-1: officer, up to EUR 500.50 or JPY 900",
        "viewer-1: viewer",
    ]
    run("console user set officer-1 --role viewer")
    run("console user password officer-1", "another long password")
    users = Users(tmp_path / "staff" / "users.sqlite")
    assert users.proven_hash("officer-1", "another long password")
    assert not users.proven_hash("viewer-1", "")
    run("console user remove viewer-1")
    assert run("console user list") == "officer-1: viewer\n"


def test_a_user_is_found_whatever_the_capitals_and_namesakes_are_pointed_out(run, tmp_path):
    run("console user add Junior --no-password")
    changed = run("console user set JUNIOR --role officer --limit EUR=5")
    assert changed == run("console user list") == "Junior: officer, up to EUR 5.00\n"
    add_namesake(Users(tmp_path / "staff" / "users.sqlite"), "Junior", "junior")
    assert "Junior and junior differ only in capitals" in run("console user list")
    with pytest.raises(PaynopayError, match="may be Junior or junior"):
        run("console user remove JUNIOR")
    run("console user remove junior")
    assert run("console user list") == changed


@pytest.mark.parametrize("source", ["--policy {0}/policy.toml", "--bundle {0}"])
def test_explain_gives_times_in_the_policys_zone(desk, run, tmp_path, source):
    desk.happen(request("a", 5_00, 100_00, "2025-03-03T20:00:00Z"))
    (tmp_path / "decisions.jsonl").write_bytes(b"\n".join(desk.published("decisions")))
    write_bundle(tmp_path, POLICY + '[calendar]\ntime_zone = "Asia/Tokyo"', None)
    command = f"explain A a --decisions {tmp_path}/decisions.jsonl"
    assert "4 Mar 2025, 05:00:00 JST" in run(f"{command} {source.format(tmp_path)}")
    assert "4 Mar 2025, 05:00:00 JST" in run(f"{command} --time-zone Asia/Tokyo")
    with pytest.raises(PaynopayError, match="in Asia/Tokyo, not in UTC"):
        run(f"{command} {source.format(tmp_path)} --time-zone UTC")


@pytest.mark.parametrize(
    ("command", "told"),
    [
        ("console", "add the first"),
        ("console --time-zone Lisbon", "is not a time zone"),
        ("console --name paynopay.shadow", "takes no overrides"),
        ("console --dir elsewhere user list", "put --dir last"),
        ("console user add officer-1 --role officer --no-password", "needs a limit"),
        ("console user add officer-1 --role officer --limit 500", "as in EUR=5000"),
        ("console user add officer-1 --role officer --limit EUR=0.001", "more decimals"),
        ("console user add viewer-1", "a password needs 12"),
        ("console --groups groups.toml", "give --user-header"),
        ("explain A a", "name the Kafka brokers"),
        ("demo --port 0", "add --live"),
    ],
)
def test_a_mistake_is_told_with_what_to_do(run, command, told):
    with pytest.raises(PaynopayError, match=told):
        run(command, typed="short")


@pytest.mark.parametrize("command", ["console", "console user add viewer-1", "demo --live"])
def test_without_the_extra_the_console_says_how_to_install_it(run, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    with pytest.raises(PaynopayError, match=r"needs fastapi.*\[console\]"):
        run(command)


def test_explain_says_what_the_page_says(desk, officer):
    desk.happen(posting("p", 100_00, 100_00, soon(days=-9)), cheque("a", attributes=chance(0.9)))
    officer.decide("a")
    desk.happen()
    desk.happen(posting("q", -300_00, -200_00, soon(), item_id="a"))
    history = history_in_log(desk.embedded.log, ("A", "a", 1), ZoneInfo("UTC"))
    told = explanation_of(history, ZoneInfo("UTC"))
    terminal, page = as_text(history, told), words(officer.item("a"))
    assert len(told.history) == 3
    phrases = [told.title, told.summary, *told.reasons, *(step.what for step in told.history)]
    phrases += [text for fact in told.funds + told.features + told.record for text in fact]
    phrases += [text for choice in told.options for text in (choice.expected_value, choice.fees)]
    assert [phrase for phrase in phrases if phrase not in terminal or phrase not in page] == []


def test_explain_reads_a_file_without_the_extra_and_escapes_control_codes(desk, officer, tmp_path):
    item = "a\x1b[2J\u202e"
    desk.happen(cheque(item, presentment=2), cheque(item, 400_00))
    officer.decide(item, "return", presentment=2, reason="one\ntwo\x9b")
    desk.happen()
    (tmp_path / "decisions.jsonl").write_bytes(b"\n".join(desk.published("decisions")))
    program = f"""import sys; sys.modules.update(dict.fromkeys({EXTRA}))
from paynopay_engine.cli import main; main()"""
    arguments = ["explain", "A", item, "--presentment", "2", "--decisions", "decisions.jsonl"]
    command = [sys.executable, "-c", program, *arguments]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert printed.startswith("Cheque of EUR 300.00: returned\n  Account A, item a\\x1b[2J\\u202e")
    assert "officer-1 chose to return this item: one\\ntwo\\x9b" in printed
    assert printed.replace("\n", "").isprintable()


def test_explain_names_the_line_that_is_no_decision(run, tmp_path):
    (tmp_path / "events.jsonl").write_text('\n{"type": "posting"}\n')
    with pytest.raises(PaynopayError, match="line 2 is not a decision"):
        run(f"explain A a --decisions {tmp_path / 'events.jsonl'}")


def test_the_console_and_explain_show_what_moved_the_chance(open_desk, run, tmp_path):
    effects = {"shortfall_minor": (-1, 50_00), PERSON: (0.5, 0)}
    bundle = driven(tmp_path, effects, "min_history_days = 0\n" + POLICY)
    desk = open_desk(embedded=Embedded(bundle))
    desk.happen(cheque("a", attributes={"kind": "person"}))
    (tmp_path / "decisions.jsonl").write_bytes(b"\n".join(desk.published("decisions")))
    printed = run(f"explain A a --decisions {tmp_path / 'decisions.jsonl'}")
    assert "would be EUR 200.00, more than the typical EUR 50.00, which lowers the" in printed
    assert "kind is person, which raises the" in words(desk.browser("viewer-1").item("a"))


def test_a_driver_of_an_earlier_release_is_shown_with_its_direction():
    earlier = Driver("spending", "raises", "Spending is 111% of income.")
    assert wording.driver(earlier).endswith("Its group of features raises the chance of cure.")
