"""A model's inputs: which they are, their directions, and the driver that each belongs to."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from paynopay_contracts.errors import PaynopayError, did_you_mean
from paynopay_contracts.manifest import Feature
from paynopay_engine.features import drivers
from paynopay_engine.features.catalogue import DEFINITION, DEFINITIONS
from paynopay_engine.model.columns import Columns
from paynopay_training.items.table import Items
from paynopay_training.models.arrays import IntArray
from paynopay_training.train.bank_features import choose_bank_features


@dataclass(frozen=True)
class Inputs:
    features: list[Feature]
    not_named: list[str]  # attributes that the log has
    unusable: list[str]  # attributes that were named, and are too rare or never vary
    passed_over: Sequence[str] = ()  # columns that a modeller's own model does not take

    @classmethod
    def of(cls, everything: Items, training: Items, named: Collection[str]) -> Self:
        """Choose on the training rows: the engine's features, item types and named attributes."""
        held = {name for request in everything.requests for name in request.attributes}
        if unknown := sorted(set(named) - held):
            raise PaynopayError(
                f"no item in the log has the attribute {unknown[0]!r}, which is named for use."
                + (did_you_mean(unknown[0], held) or " Name each with a --use of its own.")
            )
        bank = choose_bank_features(training, named)
        return cls(
            [Feature(key=one.name, if_unknown=one.never) for one in DEFINITIONS] + bank,
            not_named=sorted(held - set(named)),
            unusable=sorted(set(named) - {one.key for one in bank if one.source == "attribute"}),
        )

    def only(self, names: Sequence[str]) -> Self:
        """Keep these, in this order."""
        offered = {feature.name: feature for feature in self.features}
        if unknown := [name for name in names if name not in offered]:
            raise PaynopayError(
                f"{unknown[0]!r} is not among the inputs that this log and `use` give."
                + did_you_mean(unknown[0], offered)
            )
        passed_over = [name for name in offered if name not in names]
        return replace(self, features=[offered[name] for name in names], passed_over=passed_over)

    @cached_property
    def columns(self) -> Columns:
        return Columns(self.features)

    @property
    def attributes(self) -> list[str]:
        return sorted({one.key for one in self.features if one.source == "attribute"})

    @property
    def directions(self) -> IntArray:
        return np.array(
            [DEFINITION[f.key].direction if f.source == "engine" else 0 for f in self.features]
        )

    @property
    def drivers(self) -> list[str]:
        """Give the code of each column's driver."""
        return list(map(_driver, self.features))


def _driver(feature: Feature) -> str:
    if feature.source == "attribute":
        return drivers.ATTRIBUTE + feature.key
    return DEFINITION[feature.key].driver.code if feature.source == "engine" else drivers.ITEM.code
