"""The policy that a bundle gets when none is given: cautious, and spelled out for editing."""

import tomllib

import numpy as np
import tomlkit

from paynopay_contracts.policy import Economics
from paynopay_engine.policy.presets import Preset, preset_text
from paynopay_training.dataset.rows import Rows

_SHARE_WITHIN_LIMIT = 0.9
_PACKS: dict[str, Preset] = {"GBP": "uk", "USD": "us"}


def own_return_codes(currency: str) -> dict[str, object]:
    """The tables of a policy that give them, for a currency whose schemes are not SEPA's."""
    pack = tomllib.loads(preset_text(_PACKS[currency])) if currency in _PACKS else {}
    return {key: pack[key] for key in ("return_codes", "scope") if key in pack}


def starter_policy(currency: str, training: Rows) -> str:
    shortfalls = training.shortfall_minor[training.cured]
    limit = int(np.quantile(shortfalls, _SHARE_WITHIN_LIMIT))
    limit -= limit % 10 ** max(0, len(str(limit)) - 2)
    defaults = Economics().model_dump(exclude={"method", "cutoff", "uncollected_fee_cost"})
    economics = "\n".join(f"{name} = {value}" for name, value in defaults.items())
    codes = tomlkit.dumps(own_return_codes(currency))
    return f"""\
# A starter policy. Copy it, put in the bank's own figures, and run `paynopay policy apply`.
currency = "{currency}"
fallback = "return"

[limits]
# About {_SHARE_WITHIN_LIMIT:.0%} of the cured training items were within this.
max_overdraft_minor = {limit}

[economics]
{economics}
""" + (codes and f"\n{codes}")
