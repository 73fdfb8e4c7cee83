"""Reads a policy file. A broken one is refused here, before any decision."""

import tomllib
from pathlib import Path

from pydantic import ValidationError

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.policy import Policy
from paynopay_engine.bundle.examples import failed_examples
from paynopay_engine.policy.compiled import BrokenPolicyError, CompiledPolicy
from paynopay_engine.policy.diagnostics import in_plain_words, located, not_toml


def read_policy_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise PaynopayError(f"{path} is not UTF-8 text: save it again as UTF-8") from None


def parse_policy(text: str, source: str | Path) -> CompiledPolicy:
    """It must be well formed, make sense as a whole, and give its own examples their decisions."""
    try:
        compiled = CompiledPolicy(Policy.model_validate(tomllib.loads(text)))
    except tomllib.TOMLDecodeError as error:
        raise PaynopayError(not_toml(source, text, error)) from None
    except ValidationError as error:
        mistakes = in_plain_words(error)
    except BrokenPolicyError as error:
        mistakes = error.mistakes
    else:
        mistakes = list(failed_examples(compiled))
        if not mistakes:
            return compiled
    raise PaynopayError(located(source, text, mistakes))
