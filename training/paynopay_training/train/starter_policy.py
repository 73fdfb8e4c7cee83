"""The policy that a bundle gets when none is given: cautious, and spelled out for editing."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from zoneinfo import available_timezones

import numpy as np
import tomlkit

from paynopay_contracts.events import DebitRequest
from paynopay_contracts.policy import Calendar, Economics
from paynopay_engine.features.catalogue import COLUMN
from paynopay_engine.logfile import can_be_read_twice
from paynopay_engine.policy.calendar import BusinessCalendar
from paynopay_engine.policy.presets import Preset, preset_text
from paynopay_engine.servers.file import read_log
from paynopay_training.items.saved import saved_rows_at
from paynopay_training.items.table import Items

# A wrong return costs about EUR 5 where a month's income is EUR 2,000, or an item is EUR 250.
_COST_TO_INCOME, _COST_TO_AMOUNT = 0.0025, 0.02
_PACKS: dict[str, Preset] = {"GBP": "uk", "USD": "us"}


def own_calendar(log: Path) -> BusinessCalendar:
    """Make a calendar in the zone that the log's first request names, as `import` has it do."""
    if saved := saved_rows_at(log):
        return BusinessCalendar(Calendar(time_zone=saved.manifest.time_zone))
    records = read_log(log, "Finding its zone") if can_be_read_twice(log) else ()
    events = (record.event for record in records)
    zone = next((event.time_zone for event in events if isinstance(event, DebitRequest)), None)
    if isinstance(zone, str) and zone in available_timezones():
        return BusinessCalendar(Calendar(time_zone=zone))
    return BusinessCalendar(Calendar())


def own_return_codes(currency: str) -> dict[str, object]:
    """The tables of a policy that give them, for a currency whose schemes are not SEPA's."""
    pack = tomllib.loads(preset_text(_PACKS[currency])) if currency in _PACKS else {}
    return {key: pack[key] for key in ("return_codes", "scope") if key in pack}


def wrong_return_cost_minor(training: Items) -> int:
    """Scale the cost to the bank's own customers, so that it suits any currency."""
    incomes = training.engine_features[:, COLUMN["monthly_income_minor"]]
    if (incomes > 0).any():
        return _rounded(_COST_TO_INCOME * float(np.median(incomes[incomes > 0])))
    return _rounded(_COST_TO_AMOUNT * float(np.median(training.amount_minor)))


def starter_policy(currency: str, time_zone: str, training: Items, use: Sequence[str] = ()) -> str:
    """Write a policy that leaves its limit, the loss given default and the expected days open."""
    codes = tomlkit.dumps(own_return_codes(currency))
    return f"""\
# A starter policy. Copy it, put in the bank's own figures, and run `paynopay policy apply`.
currency = "{currency}"
fallback = "return"
{tomlkit.dumps({"use_attributes": list(use)})}
[calendar]
time_zone = "{time_zone}"

[economics]
interest_rate = {Economics().interest_rate}
funding_rate = {Economics().funding_rate}
# A guess at the goodwill that is lost, scaled to the log's amounts.
wrong_return_cost_minor = {wrong_return_cost_minor(training)}
""" + (codes and f"\n{codes}")


def _rounded(minor: float) -> int:
    """Round down to two figures."""
    whole = max(1, int(minor))
    unit: int = 10 ** max(0, len(str(whole)) - 2)
    return whole - whole % unit
