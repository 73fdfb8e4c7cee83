"""CEL over a message: checked when it is loaded, and exact in sums of money."""

import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal, DecimalException
from functools import cache
from itertools import product
from operator import add
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext.ext_optional import ExtOptional
from cel_expr_python.ext.ext_strings import ExtStrings

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.connect import shortcuts
from paynopay_engine.connect.shortcuts import VARIABLES, Evaluate
from paynopay_engine.connect.values import (
    EXACT,
    Number,
    as_decimal,
    as_number,
    plain,
    unscaled,
)
from paynopay_engine.policy.attribute_types import STRINGS_AND_COMMENTS
from paynopay_engine.policy.rules import syntax_mistake, without_status

# The library cannot hand over an optional value, and its checker does not always foresee one.
_UNWRAPPED = "[dyn({}\n)].map(it, type(it) == optional_type ? it.orValue(null) : it)[0]"
_NUMBERS = (cel.Type.INT, cel.Type.DOUBLE, cel.Type.STRING, cel.Type.MAP)
# CEL's own operators would add doubles, and join "10" and "5" into "105". It lets no one replace
# them, so in a parsed sum each is given the name, of the same length, of a function below.
_OPERATORS = {"_+_": "add", "_-_": "sub", "_*_": "mul", "_/_": "div", "-_": "ng"}


class Expression:
    """`evaluate` takes the variables, and raises ValueError if they give it no value."""

    def __init__(self, source: str, *, money: bool = False) -> None:
        self.source = source = source.strip()
        gives = _checked(source)
        self.may_be_flag = gives in (cel.Type.BOOL, cel.Type.DYN)
        code = re.sub(STRINGS_AND_COMMENTS, '""', source)
        if re.search(r"[.\[]\s*\?|\boptional\b", code):
            source = _UNWRAPPED.format(source)
        self.variables = [name for name in VARIABLES if re.search(rf"(?<![.\w]){name}\b", code)]
        # Handing CEL a member costs as much as using it, so it gets only those that are named.
        named = set(re.findall(r"(?<![.\w])value\b(?:\.\??(\w++)(?!\s*\())?", code))
        self._members = [] if "" in named else sorted(named)
        self._program = _exactly(source) if money else _environment().compile(source)
        self.evaluate = self._with_shortcuts(money)

    def _with_shortcuts(self, money: bool) -> Evaluate:
        source, run = self.source, self._run
        if shortcuts.PATH.fullmatch(source):
            return shortcuts.follow(source)
        if not self.variables:
            try:
                constant = run({})
            except ValueError as error:
                raise PaynopayError(str(error)) from None
            return lambda _: constant
        if money and shortcuts.SIGNED_PATH.fullmatch(source):
            return shortcuts.signed(source, run)
        if money and (parts := shortcuts.SIGNED_CHOICE.fullmatch(source)):
            condition = Expression(parts[1], money=True).evaluate
            if_true, if_false = (shortcuts.signed(path, run) for path in parts.groups()[1:])
            return shortcuts.choice(condition, if_true, if_false, run)
        return shortcuts.remembering(source, run)

    def _run(self, scope: Any) -> Any:
        data = {name: scope[name] for name in self.variables}
        if self._members and type(whole := data["value"]) is dict:
            data["value"] = {name: whole[name] for name in self._members if name in whole}
        try:
            result = self._program.eval(None, data)
            value = result.plain_value()
        except RuntimeError as error:  # the library raises some errors, and returns the others
            raise ValueError(_in_plain_words(str(error))) from None
        if isinstance(value, str) and result.type() == cel.Type.ERROR:
            if "out of range for" in value and (fitting := plain(data)) != data:
                return self._run(fitting)  # JSON's whole numbers may pass 64 bits
            raise ValueError(_in_plain_words(value))
        return value


def _in_plain_words(error: str) -> str:
    words = without_status(error)
    if missing := re.search(r'not found in map : "(.*?)"', words):
        return f"there is no `{missing[1]}`. If it may be absent, write .?{missing[1]}"
    if re.search(r"No matching overloads.*(string, (int64|double)|(int64|double), string)", words):
        return f"{words}. To read text as a number, write decimal(…)"
    if re.search(r"No matching overloads.*null_type", words):
        return f"{words}. For a member that may be null, write (value.x == null ? 0 : value.x)"
    return words


def _checked(source: str) -> cel.Type:
    try:
        return _environment().compile(source).return_type()
    except RuntimeError as error:
        code = re.sub(STRINGS_AND_COMMENTS, '""', source)
        if odd := next((word for word in re.findall(r"\w+", code) if not word.isascii()), None):
            raise PaynopayError(f"a name like {odd} goes in brackets: value['{odd}']") from None
        if not (unknown := re.search(r"undeclared reference to '([\w.]+)'", str(error))):
            raise PaynopayError(syntax_mistake(str(error), source)) from None
    raise PaynopayError(
        f"`{unknown[1]}` is not a name. Write value.{unknown[1]} for a field of the message, or"
        f" '{unknown[1]}', in quotes of its own, for that text."
    )


def _exactly(source: str) -> cel.Expression:
    parsed = _environment().compile(source, disable_check=True).serialize()
    for operator, function in _OPERATORS.items():
        parsed = parsed.replace(_as_called(operator), _as_called(function))
    return _environment().deserialize(parsed)


def _as_called(function: str) -> bytes:
    return b"\x12%c%b" % (len(function), function.encode())  # field 2 of a `Call` message


def _exact(operation: Callable[..., Decimal]) -> Callable[..., Number]:
    def apply(*operands: object) -> Number:
        try:
            return as_number(operation(*map(as_decimal, operands)))
        except DecimalException:
            raise ValueError("the sum has no exact result") from None

    return apply


def _function(
    name: str, *forms: tuple[Iterable[Sequence[cel.Type]], Callable[..., object]]
) -> cel.FunctionDecl:
    overloads = [
        cel.Overload(f"{name}{kinds}", cel.Type.DYN, list(kinds), impl=call)
        for signatures, call in forms
        for kinds in signatures
    ]
    return cel.FunctionDecl(name, overloads)


@cache
def _environment() -> cel.Env:
    one, two = [*product(_NUMBERS)], [*product(_NUMBERS, _NUMBERS)]
    scaled = product((cel.Type.STRING, cel.Type.BYTES), [cel.Type.INT])
    lists = [(cel.Type.LIST, cel.Type.LIST)]  # which macros like `map` add
    functions = [
        _function("decimal", (one, _exact(Decimal)), (scaled, lambda *it: plain(unscaled(*it)))),
        _function("add", (two, _exact(EXACT.add)), (lists, add)),
        _function("sub", (two, _exact(EXACT.subtract))),
        _function("mul", (two, _exact(EXACT.multiply))),
        _function("div", (two, _exact(EXACT.divide))),
        _function("ng", (one, _exact(EXACT.minus))),
    ]
    variables = dict.fromkeys(VARIABLES, cel.Type.DYN)
    return cel.NewEnv(
        variables=variables, extensions=[ExtOptional(), ExtStrings()], functions=functions
    )
