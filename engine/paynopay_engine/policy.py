"""Reads a policy file. A broken one is refused here, before any decision."""

import tomllib
from pathlib import Path

from pydantic import ValidationError

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.policy import Policy
from paynopay_engine.core.tariff import Tariff


def read_policy_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise PaynopayError(f"{path} is not UTF-8 text: save it again as UTF-8") from None


def parse_policy(text: str, source: str | Path) -> Tariff:
    try:
        return Tariff(Policy.model_validate(tomllib.loads(text)))
    except ValidationError as error:
        lines = [f"{source}: {'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
        raise PaynopayError("\n".join(lines)) from None
    except (tomllib.TOMLDecodeError, PaynopayError) as error:
        raise PaynopayError(f"{source}: {error}") from None
