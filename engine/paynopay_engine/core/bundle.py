"""What decides: a tariff, and perhaps a model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from paynopay_engine.core.tariff import Tariff
from paynopay_engine.scoring import Model


@dataclass(frozen=True, slots=True, eq=False)
class Bundle:
    id: str
    tariff: Tariff
    model: Model | None
    files: Mapping[str, bytes] = field(default_factory=dict)  # what its id is a hash of


FindBundle = Callable[[str], Bundle]
