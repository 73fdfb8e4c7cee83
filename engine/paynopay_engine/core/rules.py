"""The policy's expert rules: CEL conditions, checked for names and types when they are loaded."""

import re
from collections.abc import Callable, Sequence
from math import isnan
from operator import attrgetter

from cel_expr_python import cel
from msgspec import Struct
from numpy import float32
from numpy.typing import NDArray

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.policy import Rule
from paynopay_engine.core.features import COLUMN
from paynopay_engine.core.steps import Case


class Facts(Struct, gc=False):
    """What a rule can see of one item."""

    case: Case
    features: NDArray[float32]
    balance_used_minor: int
    added_overdraft_minor: int


Reader = Callable[[Facts], object]


def _feature(column: int) -> Reader:
    def read(facts: Facts) -> float | None:
        value = facts.features.item(column)
        return None if isnan(value) else value

    return read


VARIABLES: dict[str, tuple[cel.Type, Reader]] = {
    "account_id": (cel.Type.STRING, attrgetter("case.request.account_id")),
    "item_type": (cel.Type.STRING, attrgetter("case.request.item_type")),
    "currency": (cel.Type.STRING, attrgetter("case.request.currency")),
    "amount_minor": (cel.Type.INT, attrgetter("case.request.amount_minor")),
    "presentment": (cel.Type.INT, attrgetter("case.request.presentment")),
    "balance_used_minor": (cel.Type.INT, attrgetter("balance_used_minor")),
    "added_overdraft_minor": (cel.Type.INT, attrgetter("added_overdraft_minor")),
    "attributes": (cel.Type.Map(cel.Type.STRING, cel.Type.DYN), attrgetter("case.attributes")),
    **{f"features.{name}": (cel.Type.DOUBLE, _feature(index)) for name, index in COLUMN.items()},
}
_ENVIRONMENT = cel.NewEnv(variables={name: kind for name, (kind, _) in VARIABLES.items()})


class Fault(Struct, gc=False):
    cause: str


class Expression:
    def __init__(self, source: str) -> None:
        try:
            self._program = _ENVIRONMENT.compile(source)
        except RuntimeError as error:
            raise PaynopayError(str(error).removeprefix("INVALID_ARGUMENT: ERROR: ")) from None
        self.type = self._program.return_type()
        # Handing over only the variables in use is most of the speed.
        words = set(re.findall(r"\w+", source))
        self._readers = [
            (name, read) for name, (_, read) in VARIABLES.items() if words >= set(name.split("."))
        ]

    def evaluate(self, facts: Facts) -> object:
        """The value, or a Fault. What is unknown is left unbound, so it is never read as zero."""
        data = {name: value for name, read in self._readers if (value := read(facts)) is not None}
        result = self._program.eval(data=data)
        # The library returns an error as a value, and a truthy one.
        return Fault(result.value()) if result.type() == cel.Type.ERROR else result.value()


class Rules:
    """Rules of one rank, in the policy's order."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = [(rule, _condition(rule)) for rule in rules]

    def first_match(self, facts: Facts, faults: list[str]) -> Rule | None:
        """A rule that fails is no match, and adds its cause to `faults`."""
        for rule, condition in self._rules:
            result = condition.evaluate(facts)
            if result is True:
                return rule
            if result is not False:
                cause = result.cause if isinstance(result, Fault) else "it is not true or false"
                faults.append(f"Rule {rule.id} could not be applied: {cause}.")
        return None


def _condition(rule: Rule) -> Expression:
    try:
        condition = Expression(rule.when)
    except PaynopayError as error:
        raise PaynopayError(f"rule {rule.id}: {error}") from None
    if condition.type not in (cel.Type.BOOL, cel.Type.DYN):
        raise PaynopayError(
            f"rule {rule.id}: `when` must be true or false, such as `presentment > 1`"
        )
    return condition
