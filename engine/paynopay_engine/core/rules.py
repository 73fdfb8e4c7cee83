"""Rules and limits in CEL: checked for names and types when loaded, and safe when they fail."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from math import isnan
from operator import attrgetter
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext.ext_math import ExtMath
from msgspec import Struct

from paynopay_contracts.errors import PaynopayError, did_you_mean
from paynopay_contracts.policy import Rule
from paynopay_engine.core.features import COLUMN, Matrix
from paynopay_engine.core.steps import Case


class Facts(Struct, gc=False):
    """What an expression can see of one item. None is unknown."""

    case: Case
    features: Matrix
    row: int
    balance_used_minor: int
    added_overdraft_minor: int
    overdraft_after_minor: int
    probability: float | None = None
    expected_pay_minor: int | None = None
    expected_return_minor: int | None = None


Reader = Callable[[Facts], object]
_TEXT, _WHOLE = cel.Type.STRING, cel.Type.INT
VARIABLES: dict[str, tuple[cel.Type, Reader]] = {
    "account_id": (_TEXT, attrgetter("case.request.account_id")),
    "item_type": (_TEXT, attrgetter("case.request.item_type")),
    "currency": (_TEXT, attrgetter("case.request.currency")),
    "amount_minor": (_WHOLE, attrgetter("case.request.amount_minor")),
    "presentment": (_WHOLE, attrgetter("case.request.presentment")),
    "balance_used_minor": (_WHOLE, attrgetter("balance_used_minor")),
    "added_overdraft_minor": (_WHOLE, attrgetter("added_overdraft_minor")),
    "overdraft_after_minor": (_WHOLE, attrgetter("overdraft_after_minor")),
    "scored": (cel.Type.BOOL, lambda facts: facts.probability is not None),
    "probability": (cel.Type.DOUBLE, attrgetter("probability")),
    "expected_pay_minor": (_WHOLE, attrgetter("expected_pay_minor")),
    "expected_return_minor": (_WHOLE, attrgetter("expected_return_minor")),
}
_ENVIRONMENT = cel.NewEnv(
    variables={name: kind for name, (kind, _) in VARIABLES.items()}
    | {"features": cel.Type.Map(_TEXT, cel.Type.DOUBLE)}
    | {"attributes": cel.Type.Map(_TEXT, cel.Type.DYN)},
    extensions=[ExtMath()],
)
_NOT_CODE = re.compile(r'"(?:[^"\\]|\\.)*"|\'(?:[^\'\\]|\\.)*\'|//.*')
_MEMBER = r"(?<![.\w]){}\b(?:\s*\.\s*(\w++)(?!\s*\())?"  # and not a call, like .size()
_MIXED_SUM = re.compile(
    r"attributes\.\w+\s*[-+*/]\s*(\d+|\w+_minor)(?![.\w])"
    r"|(?<![.\w])(\d+|\w+_minor)\s*[-+*/]\s*attributes\."
)
_DECIMALS = " Whole numbers and decimals do not mix: write 1.0 for 1, or double(amount_minor)."


class Fault(Struct, gc=False):
    cause: str


class Expression:
    def __init__(self, source: str, gives: Sequence[cel.Type], meaning: str) -> None:
        try:
            self._program = _ENVIRONMENT.compile(source)
        except RuntimeError as error:
            raise PaynopayError(_explain(str(error), source)) from None
        if self._program.return_type() not in (*gives, cel.Type.DYN):
            raise PaynopayError(f"it must give {meaning}")
        code = _NOT_CODE.sub('""', source)
        if _MIXED_SUM.search(code):
            raise PaynopayError(f"an attribute's number is a decimal.{_DECIMALS}")
        # Each input has its map, if it is in one, its name and its reader.
        words = set(re.findall(r"\w+", code))
        inputs = [("", name, read) for name, (_, read) in VARIABLES.items() if name in words]
        for name in sorted(set(re.findall(_MEMBER.format("features"), code))):
            if name not in COLUMN:
                hint = did_you_mean(name, COLUMN)
                raise PaynopayError(f"`features.{name}` is not a feature.{hint}")
            inputs.append(("features", name, _feature(COLUMN[name])))
        attributes = sorted(set(re.findall(_MEMBER.format("attributes"), code)))
        if "" in attributes:  # as in attributes["a b"]: any of them may be needed
            inputs.append(("attributes", "", lambda facts: tuple(facts.case.attributes.items())))
        else:
            inputs += [("attributes", name, _attribute(name)) for name in attributes]
        self._inputs, self._readers = inputs, [read for _, _, read in inputs]
        # Most rules see few distinct inputs, and looking one up is far quicker than CEL.
        self._result = lru_cache(0 if "" in attributes else 4096, typed=True)(self._run)

    def evaluate(self, facts: Facts) -> object:
        """The value, or a Fault."""
        return self._result(*[read(facts) for read in self._readers])

    def is_false_for(self, item_type: str, currency: str) -> bool:
        """Whatever else is known: CEL's `false && x` is false even when x fails."""
        return (
            self._program.eval(data={"item_type": item_type, "currency": currency}).value() is False
        )

    def _run(self, *values: Any) -> object:
        """What is unknown is left out, so it is never read as zero."""
        data: dict[str, Any] = {}
        for (within, name, _), value in zip(self._inputs, values, strict=True):
            if within:
                members = data.setdefault(within, {})
                for key, one in [(name, value)] if name else value:
                    if one is not None:
                        # CEL will not multiply 5 by 0.5, and producers write 5 and 5.0 at will.
                        members[key] = float(one) if type(one) is int else one
            elif value is not None:
                data[name] = value
        result = self._program.eval(data=data)
        value = result.value()
        # The library returns an error as a value, and a truthy one.
        if isinstance(value, str) and result.type() == cel.Type.ERROR:
            missing = re.search(r'(?:No value with name|not found in map :) "(.*?)"', value)
            return Fault(f"{missing[1]} is not known" if missing else value.partition(": ")[2])
        return value


def _feature(column: int) -> Reader:
    def read(facts: Facts) -> float | None:
        value: float = facts.features.item(facts.row, column)
        return None if isnan(value) else value

    return read


def _attribute(name: str) -> Reader:
    return lambda facts: facts.case.attributes.get(name)


def _explain(error: str, source: str) -> str:
    if unknown := re.search(r"undeclared reference to '([\w.]+)'", error):
        word = unknown[1]
        if word in COLUMN:
            return f"`{word}` is not a name. Did you mean `features.{word}`?"
        hint = did_you_mean(word, [*VARIABLES, "features", "attributes"])
        return f"`{word}` is not a name.{hint} An attribute is written `attributes.{word}`."
    message = re.sub(r"^.*?<input>:-?\d+:-?\d+: ", "", error).removesuffix(" [INVALID_ARGUMENT]")
    hint = ""
    if re.search(r"\((double, int|int, double)\)", message):
        hint = _DECIMALS
    elif not _NOT_CODE.sub("", source).isascii():
        hint = " Outside its quotes it holds a no-break space, a curly quote or the like."
    elif re.search(r"\b(and|or|not)\b|[^=!<>]=[^=]", _NOT_CODE.sub('""', source), re.IGNORECASE):
        hint = " Write == for equals, && for and, || for or, and ! for not."
    first, newline, picture = message.partition("\n")
    return f"{first}.{hint}{newline}{picture}"


def condition(source: str) -> Expression:
    return Expression(source, [cel.Type.BOOL], "true or false, like `presentment > 1`")


def amount(source: str) -> Expression:
    if not re.search(r"[A-Za-z(*/+]", source):  # "500.00" would be taken for 500 minor units
        raise PaynopayError("write a plain limit in minor units and without quotes, like 500_00")
    return Expression(source, [_WHOLE, cel.Type.DOUBLE], "an amount in minor units")


class Check(Struct, frozen=True):
    """A rule, ready to apply."""

    rule: Rule
    when: Expression

    def matches(self, facts: Facts, faults: list[str]) -> bool:
        """A rule that fails is no match, and adds its cause to `faults`."""
        result = self.when.evaluate(facts)
        if result is False or result is True:
            return result
        cause = result.cause if isinstance(result, Fault) else "it is neither true nor false"
        faults.append(f"Rule {self.rule.id} could not be applied: {cause}.")
        return False


def first_match(checks: Sequence[Check], facts: Facts, faults: list[str]) -> Rule | None:
    for check in checks:
        if check.matches(facts, faults):
            return check.rule
    return None
