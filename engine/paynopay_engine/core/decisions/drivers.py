"""Words each decision's drivers: for staff, and as the policy has them for the customer."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

import numpy as np

from paynopay_contracts import decisions
from paynopay_contracts.decisions import encode_output
from paynopay_contracts.money import EXPONENTS
from paynopay_engine.core._kernels.drivers import DriverRow, Form, pick_drivers
from paynopay_engine.core._kernels.render import Blank
from paynopay_engine.core.bundle import Bundle
from paynopay_engine.core.decisions.render import Phrases, blank
from paynopay_engine.core.decisions.scores import Scores
from paynopay_engine.features.drivers import ATTRIBUTE, DRIVERS, Driver
from paynopay_engine.model.scoring import Model

MOST_DRIVERS = 3

_DIRECTIONS: tuple[Literal["raises", "lowers"], ...] = ("raises", "lowers")


def driver_lines(bundle: Bundle, scores: Scores) -> tuple[bytes, bytes]:
    """Give two lines for each request, to go inside JSON: its drivers, and its adverse action."""
    if not (bundle.model and bundle.model.drivers):
        return (b"\n" * len(scores.effects),) * 2
    return _wording(bundle, bundle.model).lines(scores)


class _Wording:
    def __init__(self, bundle: Bundle, model: Model) -> None:
        rows, worded = [], list[decisions.Driver]()
        for code in model.drivers:
            figure, sentences = _forms(code, model)
            rows.append(DriverRow.pack(**figure, first_sentence=1 + len(worded)))
            worded += (
                decisions.Driver(code, way, text) for text in sentences for way in _DIRECTIONS
            )
        self._drivers = DriverRow.join(rows)

        # Sentence 0 is that of no driver. Each has a phrase for each place in a line.
        staff, adverse = [b"", *map(encode_output, worded)], bundle.policy.definition.adverse_action
        told = (adverse.get(one.code) if one.direction == "lowers" else None for one in worded)
        customer = [b"", *(encode_output(f" {text}")[1:-1] if text else b"" for text in told)]
        self._places = np.arange(MOST_DRIVERS) * len(staff)
        self._staff = Phrases(list(_in_each_place(staff, b",")))
        self._customer = Phrases(list(_in_each_place(customer, b""))) if adverse else None

    def lines(self, scores: Scores) -> tuple[bytes, bytes]:
        sentences, figures = np.zeros((2, len(scores.effects), MOST_DRIVERS), np.int64)
        pick_drivers(scores.effects.copy(), scores.features, self._drivers, sentences, figures)
        sentences += self._places
        return (
            self._staff.joined(sentences, figures),
            self._customer.joined(sentences, figures) if self._customer else b"\n" * len(figures),
        )


_wording = lru_cache(maxsize=16)(_Wording)


def _in_each_place(phrases: list[bytes], separator: bytes) -> Iterator[bytes]:
    for place in range(MOST_DRIVERS):
        ending = b"\n" if place == MOST_DRIVERS - 1 else b""
        yield from ((separator if place and one else b"") + one + ending for one in phrases)


def _forms(code: str, model: Model) -> tuple[dict[str, float], list[str]]:
    """Say where a driver's figure is, and give its sentence in each form."""
    names, key = model.columns.names, code.removeprefix(ATTRIBUTE)
    unknown = f"The account's {key} is not given."
    if texts := [f for f in model.manifest.features if f.name == f"{code}={f.equals}"]:
        sentences = [f"The account's {key} is {feature.equals}." for feature in texts]
        other = f"The account's {key} is a rare one, or not given."
        return {"column": names.index(texts[0].name), "text_values": len(texts)}, [
            other,
            *sentences,
        ]
    escaped = key.replace("{", "{{").replace("}", "}}")
    driver = DRIVERS.get(code) or Driver(
        code, code, "number", f"The account's {escaped} is {{}}.", unknown
    )
    figure: dict[str, float] = {
        "column": names.index(driver.figure),
        "scale": 100 if driver.unit == "percent" else 1,
        "has_fractions": driver.unit == "number",
    }
    return figure, [_sentence(driver, form, model.manifest.currency) for form in Form]


def _sentence(driver: Driver, form: Form, currency: str) -> str:
    if form == Form.UNKNOWN:
        return driver.if_unknown
    if form == Form.NONE and driver.if_none:
        return driver.if_none
    if driver.unit == "money":
        figure = f"{currency} {blank(Blank.MONEY, 0, EXPONENTS[currency])}"
    else:
        figure = blank(Blank.MONEY, 0, 2 if form == Form.FRACTION else 0)
    sentence = driver.sentence.replace("(s)", "" if form == Form.ONE else "s")
    return sentence.format(figure + "%" * (driver.unit == "percent"))
