"""The sweeps as the report lays them out, each with the setting that is in force."""

from collections.abc import Iterator
from dataclasses import dataclass

from paynopay_contracts.policy import Policy
from paynopay_training.backtest.plan import Panel
from paynopay_training.backtest.summary import Summary
from paynopay_training.backtest.what_ifs import Point
from paynopay_training.items.words import exact_money, lead, plain, stated_limit_in_words


@dataclass(frozen=True)
class Step:
    setting: str
    point: Point
    is_current: bool = False


def sweep_tables(summary: Summary, panel: Panel) -> dict[str, dict[str, list[Step]]]:
    """Give each strategy's tables by their headings."""
    policies = {one.key: one.bundle.policy.definition for one in panel.candidates}
    return {key: dict(_tables(summary, key, policies.get(key))) for key in summary.sweeps}


def nightly_in_brief(summary: Summary) -> Iterator[str]:
    for key, sweep in summary.sweeps.items():
        if sweep.nightly:
            live_minor = summary.results[key].realised.net_value_minor
            gain = lead(sweep.nightly.net_value_minor["realised"] - live_minor, summary.currency)
            yield plain(
                f"As a nightly limit, the {key.replace('_', ' ')} earns {gain} it does live."
            )


def _tables(summary: Summary, key: str, policy: Policy | None) -> Iterator[tuple[str, list[Step]]]:
    sweep, own, currency = summary.sweeps[key], summary.results[key].realised, summary.currency

    def with_current(steps: list[Step], setting: str, at: object, varies: bool) -> list[Step]:
        """Put the strategy's own result in its place, or first if its setting is no one number."""
        place = at if isinstance(at, int | float) and not varies else -1
        figures = own.paid, own.good_returned, own.written_off_minor, own.provision_minor
        current = Step(
            setting + ", as its scopes vary it" * varies,
            Point(place, {"realised": own.net_value_minor}, *figures),
            is_current=True,
        )
        others = (step for step in steps if step.point.at != place)
        return sorted([current, *others], key=lambda step: step.point.at)

    scopes = policy.scope if policy else []
    limit = policy.limits.setting if policy else summary.limits.fixed_minor
    steps = [Step(exact_money(round(one.at), currency), one) for one in sweep.limits]
    varies = any(one.limits.setting is not None for one in scopes)
    yield (
        "Overdraft limit",
        with_current(steps, stated_limit_in_words(limit, currency), limit, varies),
    )

    if sweep.nightly:
        steps = [Step("As a nightly limit", sweep.nightly)]
        yield "Decided", with_current(steps, "Live, item by item", None, varies=False)

    if policy and sweep.cutoffs:
        method = policy.economics.method
        cutoff = policy.economics.cutoff if method == "cutoff" else None
        setting = f"By {method.replace('_', ' ')}" if cutoff is None else f"{100 * cutoff:g}%"
        steps = [Step(f"{one.at:.0%}", one) for one in sweep.cutoffs]
        varies = any({"method", "cutoff"} & one.economics.model_fields_set for one in scopes)
        yield "Pay from a chance of", with_current(steps, setting, cutoff, varies)
