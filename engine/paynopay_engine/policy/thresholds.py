"""Spares CEL most of its runs where a rule only compares a number with constants.

In `amount_minor <= 5000`, all values between two constants give one result. So one value stands in
for the rest, and its result is remembered.
"""

import re

import numpy as np
from numpy.typing import NDArray

_BEFORE, _AFTER = r"(?:^|\(|&&|\|\|)\s*", r"(?=\s*(?:$|\)|&&|\|\|))"


class Thresholds:
    def __init__(self, source: str, within: str, name: str, *, whole: bool) -> None:
        """Find a number's thresholds. It has none if any mention of it is not such a comparison."""
        constant = r"-?\d{1,15}" if whole else r"-?\d{1,15}\.\d+"
        written = re.escape(f"{within}.{name}" if within else name)
        found = re.findall(rf"{_BEFORE}{written}\s*(?:[<>]=?|[=!]=)\s*({constant}){_AFTER}", source)
        if "//" in source or len(found) != len(re.findall(rf"\b{name}\b", source)):
            found = []
        self._cuts = cuts = np.unique([int(text) if whole else float(text) for text in found])
        above = cuts + 1 if whole else np.nextafter(cuts, np.inf)
        self._stand_ins = np.concatenate([cuts[:1] - 1, np.column_stack([cuts, above]).ravel()])

    def stand_ins(self, values: NDArray[np.number]) -> NDArray[np.number]:
        """Replace each value with one that the expression cannot tell from it."""
        if not len(cuts := self._cuts):
            return values
        return self._stand_ins.take(cuts.searchsorted(values) + cuts.searchsorted(values, "right"))
