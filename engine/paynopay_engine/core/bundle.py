"""What decides: a policy, and perhaps a model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.core.state.partition import Exposure
from paynopay_engine.model.scoring import Model
from paynopay_engine.policy.compiled import CompiledPolicy


@dataclass(frozen=True, slots=True, eq=False)
class Bundle:
    id: str
    policy: CompiledPolicy
    model: Model | None
    files: Mapping[str, bytes] = field(default_factory=dict)  # what its id is a hash of
    trained_metrics: bytes = b""  # how its model tested, which is no part of its id

    def check_currencies(self, exposure: Exposure) -> None:
        for currency, days in exposure.items():
            if days and currency not in self.policy.currencies:
                raise PaynopayError(
                    f"items are open in {currency}, which the policy of bundle {self.id} lacks:"
                    " their postings would be rejected"
                )


class BundleMissingError(PaynopayError):
    """What a `FindBundle` raises when it cannot load the bundle of this id."""

    def __init__(self, bundle_id: str, why: str) -> None:
        super().__init__(why)
        self.bundle_id = bundle_id


FindBundle = Callable[[str], Bundle]  # by its id; raises PaynopayError if it cannot be loaded
