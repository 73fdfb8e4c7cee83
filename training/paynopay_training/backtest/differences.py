"""How one candidate differs from another, setting by setting."""

from collections.abc import Iterator
from hashlib import sha256

from msgspec import Struct

from paynopay_contracts.manifest import MODEL_FILE
from paynopay_engine.core import Bundle
from paynopay_training.backtest.setting_words import ORDER, Place, setting_name, value_in_words


class Difference(Struct):
    setting: str  # such as `fee.paid-item.amount_minor`
    first: object  # null where a candidate lacks it
    own: object
    in_words: tuple[str, str, str]  # the same three, for people


def differences(first: Bundle, other: Bundle) -> list[Difference]:
    theirs, own = _settings(first), _settings(other)
    # Of a table that only one has, the settings that were left at their defaults say nothing.
    written = _settings(first, written=True) | _settings(other, written=True)
    policies = first.policy.definition, other.policy.definition
    return [
        Difference(
            ".".join(place).replace(f".{ORDER}", f" {ORDER}"),
            theirs.get(place),
            own.get(place),
            (
                setting_name(place, policies),
                value_in_words(place, theirs.get(place), policies[0]),
                value_in_words(place, own.get(place), policies[1]),
            ),
        )
        for place in theirs | own
        if theirs.get(place) != own.get(place)
        and (place in written or (place in theirs and place in own))
    ]


def _settings(bundle: Bundle, *, written: bool = False) -> dict[Place, object]:
    policy = bundle.policy.definition
    tables = policy.model_dump(
        mode="json", by_alias=True, exclude={"example"}, exclude_unset=written
    )
    # A scope changes only what it names.
    tables["scope"] = [
        s.model_dump(mode="json", by_alias=True, exclude_unset=True) for s in policy.scope
    ]
    return {("model",): _model(bundle), **dict(_flattened((), tables))}


def _model(bundle: Bundle) -> str | None:
    if not bundle.model:
        return None
    manifest = bundle.model.manifest
    digest = sha256(bundle.files[MODEL_FILE] + manifest.calibration.model_dump_json().encode())
    return f"{manifest.family} {digest.hexdigest()[:8]}, trained to {manifest.training.last_day}"


def _flattened(place: Place, value: object) -> Iterator[tuple[Place, object]]:
    if isinstance(value, list) and value and isinstance(value[0], dict) and "id" in value[0]:
        # Order decides among rules, scopes and fees.
        yield (*place, ORDER), [table["id"] for table in value]
        value = {table["id"]: {k: v for k, v in table.items() if k != "id"} for table in value}
    if isinstance(value, dict):
        for name, part in value.items():
            yield from _flattened((*place, name), part)
    elif value != []:
        yield place, value
