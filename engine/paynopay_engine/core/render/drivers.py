"""Words each decision's drivers: for staff, and as the policy has them for the customer."""

from functools import lru_cache
from itertools import chain, product
from string import Formatter
from typing import Literal

import numpy as np

from paynopay_contracts import decisions
from paynopay_contracts.decisions import encode_output
from paynopay_contracts.manifest import Feature
from paynopay_contracts.money import EXPONENTS, format_money
from paynopay_engine.core._kernels.drivers import COMPARISONS, EffectRow, Form, pick_drivers
from paynopay_engine.core._kernels.render import Blank, Drivers
from paynopay_engine.core.bundle import Bundle
from paynopay_engine.core.render.blanks import NO_DRIVERS, blank, side_by_side, split_at_blanks
from paynopay_engine.core.score import Scores
from paynopay_engine.features.catalogue import DEFINITION
from paynopay_engine.features.drivers import ATTRIBUTE, DRIVERS, Driver
from paynopay_engine.features.figures import FIGURES, Figure
from paynopay_engine.model.scoring import Model

MOST_DRIVERS = 3

_DIRECTIONS: tuple[Literal["raises", "lowers"], ...] = ("raises", "lowers")
_CHANCE = "the chance of cure"


def drivers_of(bundle: Bundle, scores: Scores) -> Drivers:
    if not (bundle.model and bundle.model.drivers):
        return NO_DRIVERS
    return _wording(bundle, bundle.model).pick(scores)


class _Wording:
    def __init__(self, bundle: Bundle, model: Model) -> None:
        manifest, codes = model.manifest, list(dict.fromkeys(model.drivers))
        worded = [
            decisions.Driver(code, way, f"On the whole, {_driver(code).subject} {way} {_CHANCE}.")
            for code, way in product(codes, _DIRECTIONS)
        ]
        rows: list[dict[str, float]] = [{"group": codes.index(code)} for code in model.drivers]
        # Only a bundle with an effect for each input has typical values.
        for number, typical in enumerate(manifest.typical or ()):
            code, feature = model.drivers[number], manifest.features[number]
            if figure := _figure(feature):
                stated = _Stated(figure, _driver(code), typical, manifest.currency)
                own = DEFINITION[feature.key].direction if feature.source == "engine" else 0
                rows[number].update(
                    first_sentence=1 + len(worded),
                    column=model.columns.names.index(feature.name),
                    scale=stated.scale,
                    has_fractions=stated.unit == "number",
                    has_zero_form=bool(figure.if_zero),
                    typical=stated.typical,
                    expected=own or figure.expected,
                )
                worded += (
                    decisions.Driver(
                        code, way, f"{stated.fact(form, side)}, which {way} {_CHANCE}."
                    )
                    for form, side, way in product(Form, COMPARISONS, _DIRECTIONS)
                )
        self._columns = EffectRow.join(EffectRow.pack(**row) for row in rows)
        self._groups = len(codes)

        # Sentence 0 is that of no driver.
        staff, adverse = [b"", *map(encode_output, worded)], bundle.policy.definition.adverse_action
        told = (adverse.get(one.code) if one.direction == "lowers" else None for one in worded)
        customer = [b"", *(encode_output(f" {text}")[1:-1] if text else b"" for text in told)]
        both = chain.from_iterable(zip(staff, customer, strict=True))
        self._sentences = side_by_side(*map(split_at_blanks, both))

    def pick(self, scores: Scores) -> Drivers:
        picked = np.zeros((len(scores.features), MOST_DRIVERS, 2), np.int64)
        by_group = np.empty(self._groups)
        pick_drivers(
            scores.scored, scores.effects, scores.features, self._columns, by_group, picked
        )
        return Drivers(self._sentences, picked)


_wording = lru_cache(maxsize=16)(_Wording)


def _driver(code: str) -> Driver:
    own = f"the account's {code.removeprefix(ATTRIBUTE)}"
    return DRIVERS.get(code) or Driver(code, own, f"T{own[1:]} is not given")


def _figure(feature: Feature) -> Figure | None:
    if feature.source == "engine":
        return FIGURES.get(feature.key)
    subject = "The item's type" if feature.source == "item_type" else f"The account's {feature.key}"
    if feature.equals is None:
        return Figure(_escaped(subject) + " is {number}")
    return Figure(_escaped(f"{subject} is {feature.equals}"), f"{subject} is not {feature.equals}")


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


class _Stated:
    """Puts an input's figure in words, beside the typical one."""

    def __init__(
        self, figure: Figure, driver: Driver, typical: float | None, currency: str
    ) -> None:
        self._figure, self._driver, self._currency = figure, driver, currency
        self.unit = next((name for _, name, *_ in Formatter().parse(figure.text) if name), "flag")
        self.scale = 100 if self.unit == "percent" else 1
        known = np.nan if typical is None else typical * self.scale
        # A flag that is set counts as more than is typical, however common it is.
        self.typical = 0 if self.unit == "flag" else np.round(known, 2 * (self.unit == "number"))

    def fact(self, form: Form, comparison: int) -> str:
        if form == Form.UNKNOWN:
            return self._driver.if_unknown or f"Too little is known of {self._driver.subject}"
        if form == Form.ZERO:
            return self._figure.if_zero
        number = blank(Blank.MONEY, 0, 2 if form == Form.FRACTION else 0)
        fact = self._figure.text.format(
            money=f"{self._currency} {blank(Blank.MONEY, 0, EXPONENTS[self._currency])}",
            percent=f"{number}%",
            days=f"{number} day{'' if form == Form.ONE else 's'}",
            count=number,
            number=number,
        )
        if not comparison or self.unit == "flag" or np.isnan(self.typical):
            return fact
        typical = f"{self.typical:z,.2f}".removesuffix(".00") + "%" * (self.unit == "percent")
        if self.unit == "money":
            typical = format_money(int(self.typical), self._currency)
        return f"{fact}, {'more' if comparison > 0 else 'less'} than the typical {typical}"
