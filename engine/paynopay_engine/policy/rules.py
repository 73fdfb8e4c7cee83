"""Rules and limits in CEL: checked for names and types when loaded, and safe when they fail."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple

from cel_expr_python import cel
from cel_expr_python.ext.ext_math import ExtMath
from msgspec import Struct

from paynopay_contracts.errors import PaynopayError, did_you_mean
from paynopay_contracts.policy import Rule
from paynopay_contracts.spellings import as_word
from paynopay_engine.features.catalogue import COLUMN
from paynopay_engine.policy.attribute_types import STRINGS_AND_COMMENTS, AttributeTypes
from paynopay_engine.policy.thresholds import Thresholds

_TEXT, _WHOLE = cel.Type.STRING, cel.Type.INT
VARIABLES: dict[str, cel.Type] = {
    **dict.fromkeys(("account_id", "item_type", "currency"), _TEXT),
    **dict.fromkeys(("amount_minor", "presentment", "balance_used_minor"), _WHOLE),
    **dict.fromkeys(("added_overdraft_minor", "overdraft_after_minor"), _WHOLE),
    **dict.fromkeys(("expected_pay_minor", "expected_return_minor"), _WHOLE),
    **dict.fromkeys(("fees_30d", "fees_30d_minor", "fees_12m", "fees_12m_minor"), _WHOLE),
    "scored": cel.Type.BOOL,
    "probability": cel.Type.DOUBLE,
}
_MAPS = {
    "features": cel.Type.Map(_TEXT, cel.Type.DOUBLE),
    "attributes": cel.Type.Map(_TEXT, cel.Type.DYN),
}
_NOT_CODE = re.compile(STRINGS_AND_COMMENTS)
_MEMBER = r"(?<![.\w]){}\b(?:\s*\.\s*(\w++)(?!\s*\())?"  # and not a call, like .size()
_MIXED_SUM = re.compile(
    r"attributes\.\w+\s*[-+*/]\s*(\d+|\w+_minor)(?![.\w])"
    r"|(?<![.\w])(\d+|\w+_minor)\s*[-+*/]\s*attributes\."
)
_DECIMALS = " Whole numbers and decimals do not mix: write 1.0 for 1, or double(amount_minor)."


class RuleInput(NamedTuple):
    within: Literal["", "features", "attributes"]
    name: str  # empty for all the attributes, which `attributes["a b"]` needs


class Fault(Struct, gc=False):
    cause: str
    absent: bool = False  # a value is missing, and all that are there can be read


def _compile(source: str, more: Mapping[str, cel.Type]) -> cel.Expression:
    return cel.NewEnv(variables={**VARIABLES, **_MAPS, **more}, extensions=[ExtMath()]).compile(
        source
    )


def _checks(gives: Sequence[cel.Type], source: str, more: Mapping[str, cel.Type]) -> bool:
    try:
        return _compile(source, more).return_type() in (*gives, cel.Type.DYN)
    except RuntimeError:
        return False


class Expression:
    def __init__(self, source: str, gives: Sequence[cel.Type], meaning: str) -> None:
        try:
            given = _compile(source, {}).return_type()
        except RuntimeError as error:
            raise PaynopayError(_explain(str(error), source)) from None
        if given not in (*gives, cel.Type.DYN):
            raise PaynopayError(f"it must give {meaning}")
        code = _NOT_CODE.sub('""', source)
        if _MIXED_SUM.search(code):
            raise PaynopayError(f"an attribute's number is a decimal.{_DECIMALS}")
        self._types = types = AttributeTypes(source, partial(_checks, gives))
        self._program = _compile(types.source, dict.fromkeys(types.names, cel.Type.DYN))
        self.inputs = _inputs(code)
        self._texts = [found[1:-1] for found in _NOT_CODE.findall(source)]
        self.thresholds = {
            one: Thresholds(source, *one, whole=not one.within and VARIABLES[one.name] == _WHOLE)
            for one in self.inputs
            if one.within != "attributes"
        }
        self._source, self.is_condition = source, cel.Type.BOOL in gives
        # Most rules see few distinct inputs, and looking one up is far quicker than CEL.
        self._result = lru_cache(0 if ("attributes", "") in self.inputs else 4096, typed=True)(
            self._run
        )

    def __reduce__(self) -> tuple[object, ...]:
        return condition if self.is_condition else amount, (self._source,)

    def evaluate(self, columns: Sequence[Iterable[object]], items: int) -> list[object]:
        """Give each item's value or Fault, from a column for each of the inputs."""
        return list(map(self._result, *columns)) if columns else [self._result()] * items

    def is_false_for(self, item_type: str, currency: str) -> bool:
        """Say whether these alone make it false: CEL's `false && x` is, even when x fails."""
        return self._evaluate({"item_type": item_type, "currency": currency}) is False

    def _run(self, *values: Any) -> object:
        """Evaluate once. What is unknown is left out, so it is never read as zero."""
        data: dict[str, Any] = {}
        for (within, name), value in zip(self.inputs, values, strict=True):
            if within:
                members = data.setdefault(within, {})
                for key, one in [(name, value)] if name else value:
                    if one is not None:
                        # CEL will not multiply 5 by 0.5, and producers write 5 and 5.0 at will.
                        members[key] = float(one) if type(one) is int else one
            elif value is not None:
                data[name] = value
        return self._evaluate(data)

    def _as_written(self, item_type: str) -> str:
        """Spell an item type as the expression does, so that "ACH" and "ach" are one type."""
        alike = [text for text in self._texts if as_word(text) == as_word(item_type)]
        return alike[0] if alike and item_type not in alike else item_type

    def _evaluate(self, data: dict[str, Any]) -> object:
        held = data.get("attributes", {})
        if "item_type" in data:
            data["item_type"] = self._as_written(data["item_type"])
        try:
            result = self._program.eval(None, data | self._types.bind(held) if held else data)
            value = result.value()
        except MemoryError:
            raise
        except Exception as error:  # the library raises some errors, of no one class
            value = str(error)
        else:
            # It returns the others as values, and truthy ones.
            if not isinstance(value, str) or result.type() != cel.Type.ERROR:
                return value
        if missing := re.search(r'(?:No value with name|not found in map :) "(.*?)"', value):
            # CEL names only the first that it lacks, and one that cannot be read weighs more.
            unreadable = self._types.unreadable(held)
            return Fault(unreadable or self._types.not_known(missing[1]), absent=not unreadable)
        return Fault(without_status(value))


def without_status(error: str) -> str:
    """Take the library's status code off an error of a run."""
    return re.sub(r"^[A-Z_]+: | \[[A-Z_]+\]$", "", error)


def _inputs(code: str) -> list[RuleInput]:
    inputs = [RuleInput("", name) for name in VARIABLES if re.search(rf"\b{name}\b", code)]
    for name in sorted(set(re.findall(_MEMBER.format("features"), code))):
        if name not in COLUMN:
            raise PaynopayError(f"`features.{name}` is not a feature.{did_you_mean(name, COLUMN)}")
        inputs.append(RuleInput("features", name))
    names = sorted(set(re.findall(_MEMBER.format("attributes"), code)))
    return inputs + [RuleInput("attributes", name) for name in ([""] if "" in names else names)]


def _explain(error: str, source: str) -> str:
    if unknown := re.search(r"undeclared reference to '([\w.]+)'", error):
        word = unknown[1]
        if word in COLUMN:
            return f"`{word}` is not a name. Did you mean `features.{word}`?"
        hint = did_you_mean(word, [*VARIABLES, "features", "attributes"])
        return f"`{word}` is not a name.{hint} An attribute is written `attributes.{word}`."
    return syntax_mistake(error, source)


def syntax_mistake(error: str, source: str) -> str:
    """Word an error of CEL's compiler, with a hint if it is a usual one."""
    if deep := re.search(r"recursion limit exceeded. limit: (\d+)", error):
        return f"it is nested deeper than the limit of {deep[1]} levels: split it, or simplify it"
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


class CompiledRule(Struct, frozen=True):
    rule: Rule
    when: Expression
