import time
from datetime import UTC, datetime
from pathlib import Path

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import encode_event
from paynopay_contracts.halts import Halt, Resume
from paynopay_engine.cli.options import KafkaOption, NameOption, agrees
from paynopay_engine.cli.orders import (
    ByOption,
    KeyOption,
    ReasonOption,
    YesOption,
    author,
    check_valid,
    live_log,
    record_line,
    signer_among,
)


def halt(
    reason: ReasonOption = None,
    key: KeyOption = None,
    by: ByOption = None,
    yes: YesOption = False,
    kafka: KafkaOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Stop all payments into overdraft now, ahead of any backlog, until `resume`."""
    _switch(Halt, "Return every item that would overdraw?", reason, key, by, yes, kafka, name)
    print("Halted: items that would overdraw are returned, with no fee. To end it: paynopay resume")


def resume(
    reason: ReasonOption = None,
    key: KeyOption = None,
    by: ByOption = None,
    yes: YesOption = False,
    kafka: KafkaOption = None,
    name: NameOption = "paynopay",
) -> None:
    """End a halt, so that the live policy decides again."""
    _switch(Resume, "Pay into overdraft again?", reason, key, by, yes, kafka, name)
    print("Not halted: the live policy decides.")


def _switch(
    kind: type[Halt | Resume],
    question: str,
    reason: str | None,
    key: Path | None,
    by: str | None,
    yes: bool,
    kafka: str | None,
    name: str,
) -> None:
    from paynopay_engine.servers.halts import MAX_AGE_SECONDS, Halts

    log = live_log(kafka, None, name)
    if not log.has("halts"):
        raise PaynopayError(
            f"there is no topic {log.connection.topic('halts')}, so no worker would hear of this:"
            " upgrade the workers to 0.13 or later. If it was deleted, see"
            " docs/operations/runbook.md#a-worker-that-will-not-start"
        )
    halts = Halts(log)
    if halts.is_halted() == (kind is Halt):
        if last := halts.last_switch:
            print(f"Nothing to do, after this:\n{record_line(last)}")
        return
    signer = signer_among(halts.approvers, key) if halts.approvers else None
    if not (yes or agrees(question)):
        raise PaynopayError("nothing was changed. To go ahead without being asked, add --yes")
    order = kind(time=datetime.now(UTC), by=author(signer, by), reason=reason)
    if approvers := halts.read().approvers:
        order.deployment, order.number = approvers.deployment, halts.next_number
    check_valid(order)
    log.write("halts", [encode_event(signer.sign(order) if signer else order)])
    time.sleep(MAX_AGE_SECONDS)  # after which no worker begins a batch without having read it
    if halts.read().is_halted() != (kind is Halt):
        raise PaynopayError("another order came at the same time: see `paynopay releases`")
