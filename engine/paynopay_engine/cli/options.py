"""Options that several commands share."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from paynopay_contracts.errors import PaynopayError

if TYPE_CHECKING:
    from paynopay_engine.core import Bundle

LOG_HELP = "Events: JSON Lines, plain or .gz; or a .parquet file, or a folder or URL of them."
LogArgument = Annotated[Path, typer.Argument(metavar="LOG", help=LOG_HELP)]
BundleOption = Annotated[Path | None, typer.Option(help="A bundle: a model with its policy.")]
PolicyOption = Annotated[Path | None, typer.Option(help="A policy file, to run with no model.")]
BundlesOption = Annotated[
    Path | None,
    typer.Option(
        envvar="PAYNOPAY_BUNDLES", help="A folder of bundles by id: a cache, or earlier ones."
    ),
]
KafkaOption = Annotated[
    str | None, typer.Option(envvar="PAYNOPAY_KAFKA", help="The brokers, as HOST:PORT.")
]
RedisOption = Annotated[
    str | None, typer.Option(envvar="PAYNOPAY_REDIS", help="As redis://HOST:PORT, or rediss://.")
]
SchemaRegistryOption = Annotated[
    str | None,
    typer.Option(envvar="PAYNOPAY_SCHEMA_REGISTRY", metavar="URL", help="For Avro and Protobuf."),
]
MetricsPortOption = Annotated[
    int | None,
    typer.Option(
        envvar="PAYNOPAY_METRICS_PORT",
        min=0,
        max=65535,
        help="By default 9464, for a connector 9465, or any free port when that is taken.",
    ),
]
MetricsHostOption = Annotated[
    str, typer.Option(envvar="PAYNOPAY_METRICS_HOST", help="The address to listen on.")
]
NameOption = Annotated[
    str, typer.Option(envvar="PAYNOPAY_NAME", help="Prefixes the topics, the group and the keys.")
]
PatienceOption = Annotated[
    float, typer.Option(min=0, metavar="SECONDS", help="How long to wait for silent workers.")
]
PartitionsOption = Annotated[
    int | None,
    typer.Option(
        envvar="PAYNOPAY_PARTITIONS",
        min=1,
        help="For new topics; 8 if not given. It caps the number of workers for good.",
    ),
]


def agrees(question: str) -> bool:
    """Ask the person at the terminal. Without one, the answer is no."""
    return sys.stdin.isatty() and typer.confirm(question, err=True)


def share_in(text: str) -> float:
    """Take a percentage alone, as 1 could mean either all accounts or a hundredth of them."""
    match = re.fullmatch(r"(\d{1,2}(?:[.,]\d{1,2})?)\s*%", text.strip())
    if not (share := match and round(float(match[1].replace(",", ".")) / 100, 4)):
        raise PaynopayError("--share takes a percentage above 0 and below 100, like 10%")
    return share


def chosen_bundle(bundle: Path | None, policy: Path | None) -> "Bundle":
    from paynopay_engine.bundle.files import load_bundle, load_rules_only

    if bundle and not policy:
        return load_bundle(bundle)
    if policy and not bundle:
        return load_rules_only(policy)
    raise PaynopayError("give either --bundle (a model with its policy) or --policy (rules only)")
