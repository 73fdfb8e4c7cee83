"""Reads a policy file. A broken one is refused here, before any decision."""

from pathlib import Path

from paynopay_contracts.policy import Policy
from paynopay_engine.bundle.examples import failed_examples
from paynopay_engine.diagnostics.toml import DocumentError, parsed, read_text, validated
from paynopay_engine.policy.compiled import BrokenPolicyError, CompiledPolicy


def read_policy_text(path: Path) -> str:
    return read_text(path)


def parse_policy(text: str, source: str | Path) -> CompiledPolicy:
    """It must be well formed, make sense as a whole, and give its own examples their decisions."""
    with parsed(text, source) as document:
        try:
            compiled = CompiledPolicy(validated(Policy, document, unsuggested=("scope", "example")))
        except BrokenPolicyError as error:
            raise DocumentError(*error.mistakes) from None
        if mistakes := list(failed_examples(compiled)):
            raise DocumentError(*mistakes)
    return compiled
