"""Writes the economics that were measured into a policy that leaves them to be."""

import tomlkit
from tomlkit.items import InlineTable

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.manifest import MeasuredEconomics
from paynopay_contracts.policy import Policy
from paynopay_engine.bundle.policy_file import parse_policy

_COMMENT = "Set by `paynopay train`. Delete this line to have it measured again."


def left_to_measure(policy: Policy) -> list[str]:
    stated = policy.economics.model_fields_set
    return [name for name in MeasuredEconomics.model_fields if name not in stated]


def fill_in(document: tomlkit.TOMLDocument, measured: MeasuredEconomics) -> None:
    economics = document.setdefault("economics", tomlkit.table())
    for name, value in measured:
        if name not in economics:
            figure, inline = tomlkit.item(value), isinstance(economics, InlineTable)
            economics[name] = figure if inline else figure.comment(_COMMENT)


def with_measured(text: str, policy: Policy, measured: MeasuredEconomics) -> str:
    """Add to the text of this policy the figures that it does not state, if its examples allow."""
    if not (figures := measured.model_dump(include=set(left_to_measure(policy)))):
        return text
    document = tomlkit.parse(text.rstrip() + "\n")
    fill_in(document, measured)
    text = tomlkit.dumps(document)
    try:
        parse_policy(text, "the policy")
    except PaynopayError as error:
        listed = " and ".join(f"{name} = {value:g}" for name, value in figures.items())
        raise PaynopayError(
            f"the log gives {listed}, with which the policy's examples no longer hold. State the"
            f" figures that they assume under [economics], or change the examples:\n{error}"
        ) from None
    return text
