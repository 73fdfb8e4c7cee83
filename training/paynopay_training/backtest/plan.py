"""What a backtest is asked: which candidates, on which days, under whose assumptions."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.manifest import METRICS_FILE
from paynopay_engine.bundle.files import load_bundle, load_rules_only
from paynopay_engine.core import Bundle
from paynopay_engine.diagnostics.mistakes import parse_json
from paynopay_engine.policy.calendar import day_number
from paynopay_training.items.replay.setting import Setting
from paynopay_training.models.metrics import shows_skill


@dataclass(frozen=True)
class Candidate:
    key: str  # in summary.json
    name: str  # of its folder or file
    bundle: Bundle
    unproven: bool  # `train` found that its model may be no better than chance


@dataclass(frozen=True)
class Panel:
    """The candidates. The first sets the currency, the window and the assumptions for all."""

    candidates: list[Candidate]

    @property
    def first(self) -> Bundle:
        return self.candidates[0].bundle

    def setting(self, last_day: int) -> Setting:
        return Setting.of(self.first, last_day)


@dataclass(frozen=True)
class Plan:
    """A backtest's dates, and the paths of its candidates."""

    first_date: date
    last_date: date
    bundles: tuple[Path, ...] = ()
    policies: tuple[Path, ...] = ()
    by: tuple[str, ...] = ()  # the attributes by which to compare groups of customers
    nightly: bool = False  # whether each candidate is also replayed as a nightly limit

    def __post_init__(self) -> None:
        if self.last_date < self.first_date:
            raise PaynopayError(
                f"--to {self.last_date} is before --from {self.first_date}: swap the dates"
            )
        if not (self.bundles or self.policies):
            raise PaynopayError("there is nothing to test: give a --bundle or a --policy")

    @property
    def days(self) -> range:
        return range(day_number(self.first_date), day_number(self.last_date) + 1)

    def setting(self, last_day: int) -> Setting:
        return self.panel.setting(last_day)

    @cached_property
    def panel(self) -> Panel:
        kinds = ("bundle", self.bundles, load_bundle), ("policy", self.policies, load_rules_only)
        panel = Panel(
            [
                Candidate(
                    kind if len(paths) == 1 else f"{kind}_{number}",
                    _name(path, paths),
                    bundle := load(path),
                    _is_unproven(bundle, path),
                )
                for kind, paths, load in kinds
                for number, path in enumerate(paths, 1)
            ]
        )
        for candidate in panel.candidates:
            _check_comparable(candidate, panel)
        return panel


def _name(path: Path, among: tuple[Path, ...]) -> str:
    """Name a candidate by its path's last part, unless that would not tell it from another."""
    name = path.absolute().name
    return name if sum(other.absolute().name == name for other in among) == 1 else str(path)


def _is_unproven(bundle: Bundle, folder: Path) -> bool:
    if not (bundle.model and bundle.trained_metrics):
        return False
    figures = parse_json(
        _Metrics, bundle.trained_metrics, f"{folder}: {METRICS_FILE}", "Restore it"
    )
    return not shows_skill(figures.test.auc_interval)


class _Tested(BaseModel):
    auc_interval: tuple[float, float]


class _Metrics(BaseModel):
    test: _Tested


def _check_comparable(candidate: Candidate, panel: Panel) -> None:
    compiled, first = candidate.bundle.policy, panel.candidates[0]
    zone, first_zone = compiled.calendar.zone.key, first.bundle.policy.calendar.zone.key
    if zone != first_zone:
        raise PaynopayError(
            f"{candidate.name} counts days in {zone} and {first.name} in {first_zone}:"
            " give them one calendar.time_zone, or test them apart"
        )
    currency = panel.setting(0).currency
    if currency not in compiled.currencies:
        raise PaynopayError(
            f"{candidate.name} has no terms for {currency}, the currency of {first.name}:"
            " test them apart"
        )
