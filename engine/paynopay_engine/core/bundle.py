"""What decides: a policy, and perhaps a model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from paynopay_engine.model.scoring import Model
from paynopay_engine.policy.compiled import CompiledPolicy


@dataclass(frozen=True, slots=True, eq=False)
class Bundle:
    id: str
    policy: CompiledPolicy
    model: Model | None
    files: Mapping[str, bytes] = field(default_factory=dict)  # what its id is a hash of


FindBundle = Callable[[str], Bundle]  # by its id; raises PaynopayError if it cannot be loaded
