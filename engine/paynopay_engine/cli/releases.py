from collections import Counter
from datetime import UTC, datetime
from heapq import merge
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import (
    MAX_EVENT_BYTES,
    Activate,
    Approvers,
    Challenger,
    InvalidEventError,
    parse_event,
)
from paynopay_engine.cli.options import (
    BundlesOption,
    KafkaOption,
    NameOption,
    RedisOption,
    share_in,
)
from paynopay_engine.cli.orders import (
    ByOption,
    KeyOption,
    ReasonOption,
    WaitOption,
    YesOption,
    live_log,
    record_line,
    signer_among,
)
from paynopay_engine.terminal import escaped

if TYPE_CHECKING:
    from paynopay_engine.cli.release_steps import Deployment
    from paynopay_engine.core import Bundle

RecentOption = Annotated[int, typer.Option(min=0, help="How many decisions to try it on.")]
ProposeOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Only sign it, and write it here for `approve`."),
]


def _open(kafka: str | None, redis: str | None, name: str, folder: Path | None) -> "Deployment":
    from paynopay_engine.cli.release_steps import Deployment

    return Deployment(live_log(kafka, redis, name), folder)


def _bundles_of(order: Activate, live: "Deployment") -> list["Bundle"]:
    from paynopay_engine.core import Lineup

    return Lineup.of(order, live.bundles).bundles


def promote(
    bundle: Annotated[
        Path | None, typer.Argument(help="A bundle, or a policy file to run alone.")
    ] = None,
    share: Annotated[
        str | None,
        typer.Option(metavar="PERCENT", help="Try it on this share of accounts, like 10%."),
    ] = None,
    rules_only: Annotated[
        bool,
        typer.Option(
            "--rules-only", help="Leave out the model: the live bundle's, if none is given."
        ),
    ] = False,
    reason: ReasonOption = None,
    key: KeyOption = None,
    propose: ProposeOption = None,
    by: ByOption = None,
    yes: YesOption = False,
    recent: RecentOption = 2_000,
    wait: WaitOption = 30,
    bundles: BundlesOption = None,
    kafka: KafkaOption = None,
    redis: RedisOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Show which recent decisions a bundle would change, then switch all workers to it."""
    from paynopay_engine.bundle.files import load_bundle, load_rules_only, without_model
    from paynopay_engine.outputs import refuse_overwriting

    fraction = None if share is None else share_in(share)
    if propose:
        refuse_overwriting(propose, bundle)
    live = _open(kafka, redis, name, bundles)
    if bundle:
        new = load_rules_only(bundle) if bundle.is_file() else load_bundle(bundle)
    elif rules_only and live.live_id:
        new = live.bundles(live.live_id)
    else:
        raise PaynopayError("name the bundle to promote")
    deciding = [new := without_model(new) if rules_only else new]
    if fraction:
        if live.live_id in (None, new.id):
            raise PaynopayError("--share needs another bundle to be live, to compare this one with")
        deciding.insert(0, champion := live.bundles(live.live_id or ""))
        if champion.policy.currencies != new.policy.currencies:
            raise PaynopayError("a challenger needs the same currencies as the live policy")
    challenger = Challenger(new.id, fraction) if fraction else None
    order = live.activation(deciding[0].id, challenger, reason)
    live.check_route(order, propose, key)
    signed = live.signed(order, key, by)
    live.show(order, deciding, recent)
    if propose:
        live.propose(signed, deciding, propose)
    else:
        live.release(signed, deciding, yes, wait)


def rollback(
    reason: ReasonOption = None,
    key: KeyOption = None,
    propose: ProposeOption = None,
    by: ByOption = None,
    yes: YesOption = False,
    recent: RecentOption = 2_000,
    wait: WaitOption = 30,
    bundles: BundlesOption = None,
    kafka: KafkaOption = None,
    redis: RedisOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Switch all workers back to what was live before the last promotion."""
    live = _open(kafka, redis, name, bundles)
    if not (earlier := live.releases.rollback()):
        raise PaynopayError("there is no earlier bundle on record: promote the one that you want")
    order = live.activation(earlier.bundle_id, earlier.challenger, reason)
    order.rollback = True
    live.check_route(order, propose, key)
    signed, deciding = live.signed(order, key, by), _bundles_of(order, live)
    live.show(order, deciding, recent)
    if propose:
        live.propose(signed, deciding, propose)
    else:
        live.release(signed, deciding, yes, wait)


def approvers(
    file: Annotated[
        Path | None, typer.Argument(help="Each line has a name and a public SSH key.")
    ] = None,
    reason: ReasonOption = None,
    key: KeyOption = None,
    propose: ProposeOption = None,
    kafka: KafkaOption = None,
    redis: RedisOption = None,
    name: NameOption = "paynopay",
) -> None:
    """List who may sign releases, or propose a new list. Two must then sign each release."""
    from paynopay_engine.admin.keys import fingerprint, read_approvers
    from paynopay_engine.outputs import refuse_overwriting

    if not file:
        if not (standing := _open(kafka, redis, name, None).releases.approvers):
            print("No approvers are named, so anyone who may write events can release.")
        for one in standing.keys if standing else ():
            print(escaped(f"{one.name}  {fingerprint(one)}"))
        return
    try:
        order = Approvers(time=datetime.now(UTC), keys=read_approvers(file), reason=reason)
    except ValueError as error:
        raise PaynopayError(f"{file}: {error}") from None
    live = _open(kafka, redis, name, None)
    live.check_route(order, propose, key)
    assert propose
    refuse_overwriting(propose, file)
    signed = live.signed(order, key, None)
    live.show_approvers(order)
    live.propose(signed, [], propose)


def approve(
    proposal: Annotated[Path, typer.Argument(help="What another approver wrote with --propose.")],
    key: KeyOption = None,
    yes: YesOption = False,
    recent: RecentOption = 2_000,
    wait: WaitOption = 30,
    kafka: KafkaOption = None,
    redis: RedisOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Show what a proposal would change, then add your signature and switch all workers."""
    from paynopay_engine.governance.approval import signers

    order = _read_proposal(proposal)
    live = _open(kafka, redis, name, None)  # with no cache: what is shown is what workers will get
    among = live.who_signs(order)
    if not among:
        raise PaynopayError(f"{proposal} is for another deployment: {name} names no approvers")
    if signers(order, among) != {(order.by or "").casefold()} or len(order.signatures) > 1:
        raise PaynopayError(f"{proposal} was altered, or is not signed by one approver of {name}")
    signed = signer_among(among, key).sign(order)
    if len(signers(signed, among)) < 2:
        raise PaynopayError("you proposed this, so another approver must approve it")
    live.check_accepted(signed)
    print(f"Proposed: {record_line(order)}")
    deciding = _bundles_of(order, live) if isinstance(order, Activate) else []
    if isinstance(order, Activate):
        live.show(order, deciding, recent)
        live.show_policy_changes(deciding)
    else:
        live.show_approvers(order)
    live.release(signed, deciding, yes, wait)


def _read_proposal(path: Path) -> Activate | Approvers:
    from paynopay_engine.diagnostics.limits import read_bytes

    try:
        order = parse_event(read_bytes(path, MAX_EVENT_BYTES))
    except InvalidEventError as error:
        raise PaynopayError(f"{path} is not a proposal: {error}") from None
    if not isinstance(order, Activate | Approvers):
        raise PaynopayError(f"{path} is not a proposal: give the file that --propose wrote")
    return order


def releases(
    kafka: KafkaOption = None, redis: RedisOption = None, name: NameOption = "paynopay"
) -> None:
    """List the recent promotions, rollbacks and halts, and who made them."""
    from paynopay_contracts.halts import Halt
    from paynopay_engine.servers.halts import Halts

    live = _open(kafka, redis, name, None)
    if start := live.releases.started:
        print(f"{start.time:%Y-%m-%d %H:%M:%S %Z}  start     {start.bundle_id}")
    halts = Halts(live.log).read() if live.log.has("halts") else None
    for order in merge(
        live.releases.activations, halts.accepted if halts else (), key=attrgetter("time")
    ):
        print(record_line(order))
    print(f"Live: {live.live}")
    for behind, count in Counter(map(live.lagging_bundle, live.saved)).items():
        if behind:
            print(f"But {count} of {live.log.partitions} partitions last decided with {behind}")
    if halts and isinstance(halts.last_switch, Halt):
        print("Payments into overdraft are halted.")
