"""Which bundle decides for which account, and whether under a halt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from paynopay_contracts.decisions import Trial
from paynopay_contracts.events import Activate, Challenger, Started
from paynopay_engine.core.bundle import Bundle, FindBundle
from paynopay_engine.governance.releases import in_words

Owned = TypeVar("Owned")


@dataclass(frozen=True)
class Lineup:
    champion: Bundle
    challenger: Bundle | None = None  # only in a trial

    @classmethod
    def of(cls, release: Activate | Started | Trial, find_bundle: FindBundle) -> "Lineup":
        trial = release if isinstance(release, Trial) else trial_of(release)
        if trial is None:
            assert not isinstance(release, Trial)
            return cls(find_bundle(release.bundle_id))
        return cls(
            replace(find_bundle(trial.champion_id), arm="champion", trial=trial),
            replace(find_bundle(trial.challenger_id), arm="challenger", trial=trial),
        )

    def __str__(self) -> str:
        trial = self.champion.trial
        challenger = Challenger(trial.challenger_id, trial.share) if trial else None
        return in_words(self.champion.id, challenger)

    @property
    def bundles(self) -> list[Bundle]:
        return [self.champion, self.challenger] if self.challenger else [self.champion]

    @cached_property  # since decisions are worded once for each copy of a bundle
    def under_halt(self) -> "Lineup":
        return Lineup(*(replace(bundle, halted=True) for bundle in self.bundles))

    def bundle_of(self, account_id: str) -> Bundle:
        if (trial := self.champion.trial) and trial.arm_of(account_id) == "challenger":
            return self.bundles[-1]
        return self.champion

    def by_arm(
        self, things: Sequence[Owned], account_of: Callable[[Owned], str]
    ) -> list[tuple[Bundle, Sequence[Owned]]]:
        """Give each bundle what belongs to its accounts, in order."""
        if not (trial := self.champion.trial):
            return [(self.champion, things)]
        arms: dict[str, list[Owned]] = {"champion": [], "challenger": []}
        for thing in things:
            arms[trial.arm_of(account_of(thing))].append(thing)
        return list(zip(self.bundles, arms.values(), strict=True))


def trial_of(release: Activate | Started) -> Trial | None:
    if isinstance(release, Activate) and (challenger := release.challenger):
        return Trial(release.bundle_id, challenger.bundle_id, challenger.share)
    return None
