"""The policy that a study starts from, the part of it that is counted, and the winner's."""

import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import tomlkit

from paynopay_contracts.limits import Matrix
from paynopay_contracts.manifest import MeasuredEconomics
from paynopay_contracts.policy import Policy, Rule, Settings
from paynopay_engine.bundle.examples import failed_examples
from paynopay_engine.bundle.measured import fill_in
from paynopay_engine.bundle.policy_file import parse_policy
from paynopay_engine.diagnostics.toml import read_text
from paynopay_engine.policy.attribute_types import STRINGS_AND_COMMENTS
from paynopay_engine.policy.compiled import CompiledPolicy
from paynopay_engine.policy.presets import preset_text
from paynopay_training.items.table import Items
from paynopay_training.lab.study.variants import Tuned
from paynopay_training.train.starter_policy import own_return_codes, wrong_return_cost_minor

WINNER_ID = "study-winner"  # of the scope and the rule that a study adds

_SCORE = re.compile(r"(?<![.\w])(scored|probability|expected_pay_minor|expected_return_minor)\b")

Scoped = TypeVar("Scoped", bound=Settings)


def given_policy(path: Path) -> str:
    """Read and check the bank's policy, and remove what an earlier study added to it."""
    text = read_text(path)
    parse_policy(text, path)
    document = tomlkit.parse(text)
    for kind in ("scope", "rule"):
        for number, table in reversed(list(enumerate(document.get(kind, [])))):
            if table["id"] == WINNER_ID:
                _remove(document, kind, number)
    return _without_failed_examples(document)


def invented_policy(currency: str, time_zone: str, training: Items) -> str:
    """Invent a policy with fees, without which the benefit matrix has no reason to pay."""
    preset = tomllib.loads(preset_text("benefit-matrix"))
    tables = {key: preset[key] for key in ("fallback", "limits", "fee")} | {
        "calendar": {"time_zone": time_zone},
        "economics": {"wrong_return_cost_minor": wrong_return_cost_minor(training)},
    }
    return (
        "# The fees and the limit are invented: those of the benefit-matrix preset.\n"
        "# Run the study again with the bank's own --policy before using this bundle.\n"
    ) + tomlkit.dumps({"currency": currency, **tables, **own_return_codes(currency)})


def measured_policy(text: str, measured: MeasuredEconomics) -> str:
    document = tomlkit.parse(text.rstrip() + "\n")
    fill_in(document, measured.model_dump())
    return _without_failed_examples(document)


def countable(policy: Policy) -> CompiledPolicy:
    """Compile a policy without rules and limits that read the score, which differs by model."""

    def without_such_a_limit(settings: Scoped) -> Scoped:
        if not _reads_score(settings.limits.setting):
            return settings
        limits = settings.limits.model_copy(update={"max_overdraft_minor": None, "matrix": None})
        return settings.model_copy(update={"limits": limits})

    kept = {
        "rule": [rule for rule in policy.rule if not _reads_score(rule.when)],
        "scope": [without_such_a_limit(scope) for scope in policy.scope],
    }
    return CompiledPolicy(without_such_a_limit(policy).model_copy(update=kept))


def not_counted(policy: Policy) -> list[str]:
    """Name the parts of a policy that can make the bundle choose otherwise than was counted."""

    def passed_over(rule: Rule) -> bool:
        return rule.action == "review" or _reads_score(rule.when)

    everywhere = [policy, *policy.scope]
    reviews = [settings.review for settings in everywhere]
    parts = [f"the rule {rule.id}" for rule in policy.rule if passed_over(rule)]
    if any(_reads_score(settings.limits.setting) for settings in everywhere):
        parts.append("a limit that reads the score")
    if any(r.probability_below or r.values_within_minor is not None for r in reviews):
        parts.append("the review of close calls")
    return parts


def winning_policy(text: str, winner: Tuned, currency: str) -> str:
    """Add to the bank's policy a last scope that sets the method, and a rule for V3 or V4."""
    document, variant = tomlkit.parse(text.rstrip() + "\n\n"), winner.variant
    economics: dict[str, object] = {"method": variant.method}
    if variant.method == "cutoff":
        economics["cutoff"] = variant.cutoff
    _append(document, "scope", currency=currency, economics=economics)
    rule = {"currency": currency, "reason": f"{variant.name}. {variant.rule}."}
    if winner.ceiling_minor is not None:
        when = f"scored && added_overdraft_minor > {winner.ceiling_minor}"
        _append(document, "rule", when=when, action="return", **rule)
    if winner.ratio is not None:
        when = f"scored && double(added_overdraft_minor) / double(amount_minor) <= {winner.ratio}"
        _append(document, "rule", when=when, action="pay", **rule)
    return _without_failed_examples(document)


def _reads_score(source: object) -> bool:
    if isinstance(source, Matrix):
        return any(_reads_score(cell.limit_minor) for cell in source.cells)
    return isinstance(source, str) and bool(_SCORE.search(re.sub(STRINGS_AND_COMMENTS, "", source)))


def _append(document: Any, kind: str, **settings: object) -> None:
    if kind not in document:
        document[kind] = tomlkit.aot()
    document[kind].append({"id": WINNER_ID, **settings})


def _remove(document: Any, kind: str, number: int) -> None:
    del document[kind][number]
    if not document[kind]:
        del document[kind]


def _without_failed_examples(document: tomlkit.TOMLDocument) -> str:
    """Remove the examples that no longer hold, which would stop the policy loading."""
    while True:
        text = tomlkit.dumps(document)
        compiled = CompiledPolicy(Policy.model_validate(tomllib.loads(text)))
        # One at a time, because an example can rest on the ones before it.
        mistake = next(failed_examples(compiled), None)
        if mistake is None:
            return text
        (_, number, *_), _ = mistake
        _remove(document, "example", int(number))
