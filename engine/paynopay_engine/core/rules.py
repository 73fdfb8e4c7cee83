"""Rules and limits in CEL: checked for names and types when loaded, and safe when they fail."""

import re
from collections.abc import Callable, Sequence
from math import isnan
from operator import attrgetter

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


def _attributes(facts: Facts) -> dict[str, object]:
    # CEL will not multiply 5 by 0.5, and producers write 5 and 5.0 at will.
    held = facts.case.attributes
    return {name: float(value) if type(value) is int else value for name, value in held.items()}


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
    "attributes": (cel.Type.Map(_TEXT, cel.Type.DYN), _attributes),
}
_ENVIRONMENT = cel.NewEnv(
    variables={name: kind for name, (kind, _) in VARIABLES.items()}
    | {"features": cel.Type.Map(_TEXT, cel.Type.DOUBLE)},
    extensions=[ExtMath()],
)
_NOT_CODE = re.compile(r'"(?:[^"\\]|\\.)*"|\'(?:[^\'\\]|\\.)*\'|//.*')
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
        # Handing over only what is in use is most of the speed.
        self.words = set(re.findall(r"\w+", code))
        self._readers = [
            (name, read) for name, (_, read) in VARIABLES.items() if name in self.words
        ]
        self._columns = {}
        for name in re.findall(r"(?<![.\w])features\b(?:\s*\.\s*(\w+))?", code):
            if name not in COLUMN:
                raise PaynopayError(
                    f"`features.{name}` is not a feature.{did_you_mean(name, COLUMN)}"
                )
            self._columns[name] = COLUMN[name]

    def evaluate(self, facts: Facts) -> object:
        """The value, or a Fault. What is unknown is left out, so it is never read as zero."""
        data = {name: value for name, read in self._readers if (value := read(facts)) is not None}
        if self._columns:
            values = ((n, facts.features.item(facts.row, at)) for n, at in self._columns.items())
            data["features"] = {name: value for name, value in values if not isnan(value)}
        result = self._program.eval(data=data)
        value = result.value()
        # The library returns an error as a value, and a truthy one.
        if isinstance(value, str) and result.type() == cel.Type.ERROR:
            missing = re.search(r'(?:No value with name|not found in map :) "(.*?)"', value)
            return Fault(f"{missing[1]} is not known" if missing else value.partition(": ")[2])
        return value


def _explain(error: str, source: str) -> str:
    if unknown := re.search(r"undeclared reference to '([\w.]+)'", error):
        word = unknown[1]
        if word in COLUMN:
            return f"`{word}` is not a name. Did you mean `features.{word}`?"
        hint = did_you_mean(word, [*VARIABLES, "features"])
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
        if not isinstance(result, bool):
            cause = result.cause if isinstance(result, Fault) else "it is neither true nor false"
            faults.append(f"Rule {self.rule.id} could not be applied: {cause}.")
        return result is True


def first_match(checks: Sequence[Check], facts: Facts, faults: list[str]) -> Rule | None:
    for check in checks:
        if check.matches(facts, faults):
            return check.rule
    return None
