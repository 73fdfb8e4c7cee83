"""What decides: a policy, and perhaps a model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from paynopay_contracts.decisions import Arm, Trial
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.core.state.partition import Exposure
from paynopay_engine.model.scoring import Model
from paynopay_engine.policy.compiled import CompiledPolicy


class BundleUnusableError(PaynopayError):
    """A bundle is nowhere to be found, or does not fit the accounts."""


@dataclass(frozen=True, slots=True, eq=False)
class Bundle:
    id: str
    policy: CompiledPolicy
    model: Model | None
    files: Mapping[str, bytes] = field(default_factory=dict)  # what its id is a hash of
    trained_metrics: bytes = b""  # how its model tested, which is no part of its id
    # A `Lineup` sets these on a copy, and each decision repeats them.
    arm: Arm | None = None
    trial: Trial | None = None
    halted: bool = False

    def check_currencies(self, exposure: Exposure) -> None:
        for currency, days in exposure.items():
            if days and currency not in self.policy.currencies:
                raise BundleUnusableError(
                    f"items are open in {currency}, which the policy of bundle {self.id} lacks:"
                    " their postings would be rejected"
                )


# By its id. Only a BundleUnusableError rejects the event that names it: any other error may be one
# worker's alone, and so must stop that worker.
FindBundle = Callable[[str], Bundle]
