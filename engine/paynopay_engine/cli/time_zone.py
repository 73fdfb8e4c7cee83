"""The time zone of `console` and `explain`. The topics that they read do not give it."""

from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.cli.options import chosen_bundle

ZoneBundleOption = Annotated[
    Path | None, typer.Option(help="The workers' bundle, for its policy's time zone.")
]
ZonePolicyOption = Annotated[
    Path | None, typer.Option(help="The workers' policy file, for its time zone.")
]
TimeZoneOption = Annotated[
    str | None,
    typer.Option(
        envvar="PAYNOPAY_TIME_ZONE",
        help="The policy's zone, where no bundle or policy is at hand.",
        show_default="UTC",
    ),
]


def chosen_zone(bundle: Path | None, policy: Path | None, time_zone: str | None) -> ZoneInfo:
    from paynopay_engine.policy.calendar import zone_named

    if not (bundle or policy):
        return zone_named(time_zone or "UTC")
    zone = chosen_bundle(bundle, policy).policy.calendar.zone
    if time_zone and time_zone != zone.key:
        raise PaynopayError(
            f"the policy counts days in {zone.key}, not in {time_zone}:"
            " leave out --time-zone and PAYNOPAY_TIME_ZONE"
        )
    return zone
