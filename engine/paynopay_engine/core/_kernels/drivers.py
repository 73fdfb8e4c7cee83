"""Picks the groups of features that moved each score most, and the sentence for each."""

from enum import IntEnum

import numpy as np

from paynopay_engine.core._kernels.compiler import kernel, routine
from paynopay_engine.features.catalogue import Matrix
from paynopay_engine.layouts import Integers, Row, Table

_LEAST_SHARE = 0.1  # of the strongest one's effect
_LARGEST_FIGURE = 1e17


class Form(IntEnum):
    """Which of a driver's sentences fits. For a text, each of its values follows UNKNOWN."""

    UNKNOWN = 0
    NONE = 1
    ONE = 2
    MANY = 3
    FRACTION = 4  # in hundredths


class DriverRow(Row):
    column: int  # of its figure among the features, or the first of a text's
    text_values: int  # the number of those, or 0
    scale: float
    has_fractions: bool
    first_sentence: int  # each form has two: for raising the chance, and for lowering it


@kernel
def pick_drivers(
    effects: Matrix,
    features: Matrix,
    drivers: Table[DriverRow],
    sentences: Integers,
    figures: Integers,
) -> None:
    """Fill each row's sentences and figures, strongest first. This uses up the effects."""
    for row in range(len(effects)):
        least = 0.0
        for place in range(sentences.shape[1]):
            strongest = 0
            for number in range(len(drivers)):
                if abs(effects[row, number]) > abs(effects[row, strongest]):
                    strongest = number
            effect, effects[row, strongest] = effects[row, strongest], 0
            if not abs(effect) > least:
                break
            least = max(least, _LEAST_SHARE * abs(effect))
            form, figures[row, place] = _form_and_figure(drivers[strongest], features[row])
            sentences[row, place] = drivers[strongest].first_sentence + 2 * form + (effect < 0)


@routine
def _form_and_figure(driver: DriverRow, features: Matrix) -> tuple[int, int]:
    for number in range(driver.text_values):
        if features[driver.column + number] == 1:
            return number + 1, 0
    value = features[driver.column] * driver.scale
    if driver.text_values or np.isnan(value):
        return Form.UNKNOWN.value, 0
    value = max(-_LARGEST_FIGURE, min(value, _LARGEST_FIGURE))
    if driver.has_fractions and value != round(value):
        return Form.FRACTION.value, round(100 * value)
    form = Form.NONE if value <= 0 else Form.ONE if round(value) == 1 else Form.MANY
    return form.value, round(value)
