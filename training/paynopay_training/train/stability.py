"""Whether a model holds up from one stretch of time to the next."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from paynopay_contracts.manifest import Manifest
from paynopay_engine.model.drift import PROBABILITY, stability_index
from paynopay_engine.policy.calendar import date_of
from paynopay_training.items.table import Items
from paynopay_training.models.arrays import Matrix, Vector
from paynopay_training.models.metrics import auc, band

MOVED = 0.25  # the stability index above which a population has moved

_MOST_STRETCHES = 6
_LEAST_ROWS = 200  # with fewer, chance alone gives an index that looks like drift


@dataclass(frozen=True)
class Stretch:
    first_day: date
    last_day: date
    rows: int
    auc: float | None
    mean_probability: float
    cure_rate: float
    indices: dict[str, float]  # of population stability, for the probability and the main features

    @property
    def has_moved(self) -> bool:
        return any(index > MOVED for index in self.indices.values())


def stretches_of(
    test: Items, inputs: Matrix, probabilities: Vector, manifest: Manifest
) -> list[Stretch]:
    """Cut the test into stretches of days with about as many rows each."""
    count = max(1, min(_MOST_STRETCHES, len(test) // _LEAST_ROWS))
    places = np.searchsorted(np.quantile(test.day, np.arange(1, count) / count), test.day)
    columns = dict(zip((one.name for one in manifest.features), inputs.T, strict=True))
    columns[PROBABILITY] = probabilities.astype(np.float32)
    stretches = []
    for rows in (places == place for place in np.unique(places)):
        own, means = test[rows], band(test.cured, probabilities, rows, test.weight)
        mixed = own.cured.any() and not own.cured.all()
        stretches.append(
            Stretch(
                first_day=date_of(int(own.day.min())),
                last_day=date_of(int(own.day.max())),
                rows=len(own),
                auc=round(auc(own.cured, probabilities[rows], own.weight), 6) if mixed else None,
                mean_probability=round(means.predicted, 6),
                cure_rate=round(means.observed, 6),
                indices={
                    name: round(stability_index(expected, columns[name][rows]), 4)
                    for name, expected in manifest.distributions.items()
                },
            )
        )
    return stretches
