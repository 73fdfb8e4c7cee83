"""Halts, approvers and shares as a bank uses them: by the commands, on real servers."""

import csv
import os
import shutil
import subprocess
import threading
from contextlib import contextmanager

import asyncssh
import pytest
from confluent_kafka.admin import AdminClient

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import parse_event
from paynopay_engine.admin.keys import Signer, read_approvers
from paynopay_engine.admin.releases import broadcast
from paynopay_engine.bundle.files import write_bundle
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.cli.halts import halt, resume
from paynopay_engine.cli.limits import limits
from paynopay_engine.cli.releases import approve, approvers, promote, releases, rollback
from paynopay_engine.cli.state import state
from paynopay_engine.cli.verify import verify
from paynopay_engine.governance.approval import signed_bytes
from paynopay_engine.servers.bundles import LoggedBundles
from paynopay_engine.servers.halts import Halts
from tests.approving import ANA, BEN, CLEO, STRANGER, approvers_of
from tests.bank import POLICY, event, logistic_model, policy_bundle, request
from tests.engine.admin.commands import invoke
from tests.inline import InlineWorker
from tests.streaming import until

PAYS = policy_bundle(f'{POLICY}[[fee]]\nid = "returned"\non = "return"\namount_minor = 5_00\n')
RETURNS = POLICY.replace('"pay"', '"return"')
ACCOUNTS = [f"A{number}" for number in range(24)]


@contextmanager
def serving(bank, bundle):
    """Run a worker on a thread, as the commands wait for it."""
    LoggedBundles(bank.log, BundleRegistry(None)).put(bundle)
    stop = threading.Event()
    with InlineWorker(bank, bundle) as inline:
        (thread := threading.Thread(target=inline.until, args=[stop.is_set])).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


def decide(bank, item):
    bank.publish([request(item, 200, 100, account=account) for account in ACCOUNTS])
    bank.drain()
    return [one for one in bank.read("decisions") if one["item_id"] == item]


def test_a_halt_goes_ahead_of_the_backlog_and_verify_reproduces_it(bank, tmp_path):
    bank.publish([request("waiting", 200, 100, account=account) for account in ACCOUNTS])
    with pytest.raises(PaynopayError, match="nothing was changed"):
        invoke(bank, halt)
    invoke(bank, halt, "--yes", "--by", "on-call", "--reason", "Fraud wave.")
    assert "Nothing to do" in invoke(bank, halt, "--yes")
    with serving(bank, PAYS):
        halted = decide(bank, "waiting")
        invoke(bank, limits, "-o", tmp_path / "limits.csv")
        assert "are halted" in invoke(bank, releases)
        invoke(bank, resume, "--yes")
        resumed = decide(bank, "later")
    assert {(one["decided_by"], one["total_fees_minor"]) for one in halted} == {("halt", 0)}
    assert {(one["action"], "halted" in one) for one in resumed} == {("pay", False)}
    with (tmp_path / "limits.csv").open(encoding="utf-8-sig") as file:
        assert {row["overdraft_limit_minor"] for row in csv.DictReader(file)} == {"0"}
    assert "48 decisions reproduced, 0 differences" in invoke(bank, verify)
    record = invoke(bank, releases)
    assert "halt      by on-call  Fraud wave." in record
    assert ("resume" in record, "are halted" in record) == (True, False)


@pytest.mark.slow
def test_two_people_release_a_large_challenger_and_a_move_keeps_all_that(
    bank, deploy, kafka, redis_server, tmp_path
):
    ana, ben, cleo, stranger = (
        ["--key", one.key_file(tmp_path)] for one in (ANA, BEN, CLEO, STRANGER)
    )
    (keys := tmp_path / "approvers").write_text(
        "".join(f"{p.name} {p.public}\n" for p in (ANA, BEN, CLEO))
    )
    (folder := tmp_path / "new").mkdir()
    manifest, graph = logistic_model({"shortfall_minor": -1.0})
    # A second `doc_string` of 3 MB, so that it takes several messages.
    large = graph + b"\x32\xc0\x8d\xb7\x01" + os.urandom(1_500_000).hex().encode()
    new, proposal = write_bundle(folder, RETURNS, (manifest, large)), tmp_path / "proposal.json"

    other = deploy(kafka.address, redis_server.url, f"{bank.connection.name}-other")

    def refused(why, *command):
        with pytest.raises(PaynopayError, match=why):
            invoke(bank, *command)

    with serving(bank, PAYS):
        decide(bank, "first")
        until(lambda: f"Live: {PAYS.id}" in invoke(bank, releases))
        invoke(bank, approvers, keys, *ana, "--propose", proposal)
        with pytest.raises(PaynopayError, match="proposed for another deployment"):
            invoke(other, approve, proposal, *ben, "--yes")
        assert "stand on 3 of 3" in invoke(bank, approve, proposal, *ben, "--yes")
        assert invoke(bank, approvers).split()[::2] == ["ana", "ben", "cleo"]

        refused("two approvers", promote, folder, *ana, "--yes")
        refused("not an approver", promote, folder, *stranger, "--propose", proposal)
        invoke(bank, promote, folder, "--share", "50%", *ana, "--propose", proposal)
        shutil.rmtree(folder)
        refused("another approver", approve, proposal, *ana, "--yes")
        (altered := tmp_path / "altered").write_text(proposal.read_text().replace("0.5", "0.9"))
        refused("was altered", approve, altered, *ben, "--yes")
        broadcast(bank.log, [parse_event(proposal.read_bytes())])
        bank.publish([proposal.read_bytes().strip(), event("activate", bundle_id=new.id)])
        assert {one["bundle_id"] for one in decide(bank, "forged")} == {PAYS.id}
        assert [one["cause"] for one in bank.read("rejects")] == ["unapproved"] * 6

        shown = invoke(bank, approve, proposal, *ben, "--yes")
        assert '+fallback = "return"' in shown
        assert f"{PAYS.id} with {new.id} on 50% is live on 3 of 3" in shown
        refused("before the last change", approve, proposal, *cleo, "--yes")
        arms = {(one["arm"], one["bundle_id"], one["action"]) for one in decide(bank, "trial")}
        assert arms == {("champion", PAYS.id, "pay"), ("challenger", new.id, "return")}
        assert "by ana, approved by ben" in invoke(bank, releases)
        assert "72 decisions reproduced, 0 differences" in invoke(bank, verify)
        refused("--key", halt, "--yes")
        invoke(bank, halt, *cleo, "--yes")

    until(lambda: not bank.log.has_workers())
    invoke(bank, state, "export", "-o", tmp_path / "export")
    moved = deploy(kafka.address, redis_server.url, f"{bank.connection.name}-moved", partitions=2)
    for _ in range(2):
        invoke(moved, state, "import", tmp_path / "export")
    bank = moved
    with serving(moved, policy_bundle()):
        assert {(one["halted"], one["bundle_id"]) for one in decide(moved, "moved")} == {
            (True, PAYS.id),
            (True, new.id),
        }
        refused("--key", resume, "--yes")
        invoke(moved, resume, *ana, "--yes")
        refused("--key", rollback, "--yes")
        refused("no second approver", rollback, *cleo, "--propose", proposal)
        invoke(moved, rollback, *cleo, "--yes")
        assert {(one["action"], "arm" in one) for one in decide(moved, "back")} == {("pay", False)}
    assert len(Halts(moved.log).read().accepted) == 3


def test_no_worker_starts_on_a_deleted_halts_topic_and_a_repair_keeps_the_approvers(
    bank, kafka, tmp_path
):
    broadcast(bank.log, [named := approvers_of(ANA, BEN)])
    with serving(bank, PAYS):
        decide(bank, "first")
    topic = bank.connection.topic("halts")
    admin = AdminClient({"bootstrap.servers": kafka.address})
    admin.delete_topics([topic])[topic].result()
    until(lambda: not bank.log.has("halts"))
    (tmp_path / "policy").write_text(POLICY)
    assert (
        "a halt may have been among them" in bank.serve("--policy", tmp_path / "policy").refusal()
    )
    invoke(bank, state, "repair", "--new-topics")
    bank.log.close()  # its client remembers that there was no such topic
    assert Halts(bank.log).read().approvers == named


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="OpenSSH is not installed")
@pytest.mark.parametrize("kind", ["ed25519", "ecdsa", "rsa"])
def test_a_key_from_ssh_keygen_signs_what_ssh_keygen_verifies(kind, tmp_path):
    key, listed = tmp_path / "id", tmp_path / "approvers"
    subprocess.run(
        ["ssh-keygen", "-q", "-t", kind, "-N", "secret", "-a", "1", "-f", key], check=True
    )
    listed.write_text(f"# Credit risk\nana {(tmp_path / 'id.pub').read_text()}ben {BEN.public}\n")
    order = approvers_of(ANA, BEN)
    order.keys = read_approvers(listed)
    with pytest.raises(PaynopayError, match="cannot be opened"):
        Signer(key, order, lambda: "wrong")
    (signature,) = Signer(key, order, lambda: "secret").sign(order).signatures
    armoured = asyncssh.misc.wrap_base64(signature.ssh, b"SSH SIGNATURE")
    (tmp_path / "sig").write_bytes(armoured)
    check = ["ssh-keygen", "-Y", "verify", "-f", listed, "-I", "ana", "-n", "paynopay"]
    subprocess.run([*check, "-s", tmp_path / "sig"], input=signed_bytes(order), check=True)


@pytest.mark.parametrize("text", ["{}", "Ana Lima {}", "ana {:.70}"])
def test_a_line_that_names_no_approver_is_refused_by_its_number(text, tmp_path):
    (tmp_path / "keys").write_text(f"ben {BEN.public}\n{text.format(ANA.public)}\n")
    with pytest.raises(PaynopayError, match="line 2: write a name"):
        read_approvers(tmp_path / "keys")
