"""Picks the groups of features that moved each score most, and the sentence for each."""

from enum import IntEnum

import numpy as np

from paynopay_engine.core._kernels.compiler import kernel, routine
from paynopay_engine.features.catalogue import Matrix
from paynopay_engine.layouts import Floats, Integers, Row, Table

_MIN_SHARE = 0.1  # of the strongest group's effect, for another to be named
_MIN_SHARE_OF_GROUP = 0.25  # of a group's effect, for one input's figure to stand for it
_LARGEST_FIGURE = 1e17


class Form(IntEnum):
    """Which of an input's sentences fits."""

    UNKNOWN = 0
    ZERO = 1
    ONE = 2
    MANY = 3
    FRACTION = 4  # in hundredths


COMPARISONS = (-1, 0, 1)  # of a figure with the typical one: less, neither, more


class EffectRow(Row):
    """One column of the graph's effects: that of an input, or in older bundles of a whole group."""

    group: int
    # The number of the input's first sentence, or 0 if it has no figure to give. It has two for
    # each form and comparison: one for raising the chance, and one for lowering it.
    first_sentence: int
    column: int  # of its figure among the features
    scale: float
    has_fractions: bool
    has_zero_form: bool
    typical: float  # as it is shown, or NaN
    expected: int  # the sign of the effect that a reader expects of a higher figure, or 0


@kernel
def pick_drivers(
    rows: Integers,
    effects: Matrix,
    features: Matrix,
    columns: Table[EffectRow],
    by_group: Floats,
    picked: Integers,
) -> None:
    """Pick a sentence and its figure for each place of these rows, strongest first.

    Sentence 0 is none. The groups' own come next, two for each. `by_group` is room to work in.
    """
    for scored, row in enumerate(rows):
        for group in range(len(by_group)):
            by_group[group] = 0
        for number, column in enumerate(columns):
            by_group[column.group] += effects[scored, number]
        least = 0.0
        for place in range(picked.shape[1]):
            strongest = 0
            for group in range(len(by_group)):
                if abs(by_group[group]) > abs(by_group[strongest]):
                    strongest = group
            effect, by_group[strongest] = by_group[strongest], 0
            if not abs(effect) > least:
                break
            least = max(least, _MIN_SHARE * abs(effect))
            sentence, figure = _explain(effects[scored], features[row], columns, strongest, effect)
            picked[row, place, 0], picked[row, place, 1] = sentence + (effect < 0), figure


@routine
def _explain(
    effects: Matrix, features: Matrix, columns: Table[EffectRow], group: int, effect: float
) -> tuple[int, int]:
    """Give the sentence and figure of the input that did most for a group, or else its own."""
    sentence, figure, share = 1 + 2 * group, 0, _MIN_SHARE_OF_GROUP
    for number, column in enumerate(columns):
        if column.group == group and column.first_sentence and effects[number] / effect > share:
            form, comparison, own = _state(column, features[column.column])
            # A figure that points the other way would make the sentence read backwards.
            reads_rightly = not column.expected or comparison * column.expected * effect > 0
            if reads_rightly or form == Form.UNKNOWN:
                sentence = column.first_sentence + 2 * (len(COMPARISONS) * form + comparison + 1)
                figure, share = own, effects[number] / effect
    return sentence, figure


@routine
def _state(column: EffectRow, feature: float) -> tuple[int, int, int]:
    """Give a feature's form, its comparison with the typical, and its figure."""
    if np.isnan(feature):
        return Form.UNKNOWN.value, 0, 0
    if column.has_zero_form and feature <= 0:
        return Form.ZERO.value, -1, 0
    value = max(-_LARGEST_FIGURE, min(feature * column.scale, _LARGEST_FIGURE))
    if column.has_fractions and value != round(value):
        form, figure, steps = Form.FRACTION.value, round(100 * value), 100
    else:
        figure, steps = round(value), 1
        form = Form.ONE.value if figure == 1 else Form.MANY.value
    shown = figure / steps
    return form, int(shown > column.typical) - int(shown < column.typical), figure
