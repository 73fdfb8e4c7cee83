"""Many trials at one synthetic bank, each set against the bank's own books under either policy.

No account bears on another, so in a trial each lives just as it does when its bundle has the whole
bank. The bank is therefore lived once for each policy, and a trial is a draw of accounts from two.
"""

from dataclasses import replace
from datetime import timedelta
from itertools import product
from types import SimpleNamespace

import polars as pl

from paynopay_contracts.decisions import Trial
from paynopay_contracts.events import ItemClosed, Posting
from paynopay_engine.logfile import write_log
from paynopay_engine.policy.calendar import day_number
from paynopay_training.items.erasures import Terms
from paynopay_training.items.reading import read_past
from paynopay_training.items.replay.habits import habits_of, survey_of
from paynopay_training.items.replay.setting import Setting
from paynopay_training.items.sources import LogFile
from paynopay_training.outcomes.decisions import final_decisions, with_days
from paynopay_training.outcomes.trials.arms import books_by_stage, split
from paynopay_training.outcomes.trials.books import Ledger
from paynopay_training.outcomes.trials.comparison import compare
from paynopay_training.outcomes.trials.periods import Period
from paynopay_training.simulator.bank import SyntheticBank
from tests.training.closed_loop import books, earned, obeying, policies

UNIT_MINOR = {"monthly": 1_000_00, "weekly": 300_00}
POLICIES = "1 units", "3.4 units for 20 days", "everything"
SHARES, DRAWS, LOOKS = (0.1, 0.5), 5, range(30, 361, 30)
# The bank lives on for a write-off's time, to show what truly became of the last look's debts.
DAYS_BEFORE, DAYS_AFTER = 150, 125


class World:
    """The bank under one policy: what it truly earned by each look, and what `monitor` reads."""

    def __init__(self, bank, text, folder):
        first = bank.start + timedelta(DAYS_BEFORE)
        bank, decisions = obeying(bank, text, first), []
        events, bundle = list(bank.events(None, decisions.append)), bank.engine.bundle
        recorded = SimpleNamespace(last_day=bank.last_day, events=lambda _: money)
        money = list(bearing_on_debts(events))
        self.first_day, self.truths, self.ledgers = day_number(first), {}, {}
        write_log(folder / "log.parquet", events)
        decided = with_days(final_decisions(decisions, list), bundle.policy.calendar)
        with read_past(LogFile(folder / "log.parquet"), Terms.of(bundle.policy)) as past:
            for look in LOOKS:
                accounts = books(recorded, first, bank.last_day, first + timedelta(look - 1))
                self.truths[look] = sum(earned(own, 0) for own in accounts.values())
                setting = Setting.of(bundle, self.first_day + look - 1)
                habits = habits_of([survey_of(setting, part) for part in past.parts], setting)
                self.ledgers[look] = [
                    Ledger.of(one, decided, setting, habits) for one in past.parts
                ]


def bearing_on_debts(events):
    """Leave out the postings that keep an account in credit and earn nothing, for speed."""
    overdrawn = set()
    for event in events:
        if isinstance(event, ItemClosed):
            yield event
        elif isinstance(event, Posting):
            is_short, account = event.available_minor < 0, event.account_id
            if is_short or account in overdrawn or event.category in ("fee", "interest"):
                yield event
            (overdrawn.add if is_short else overdrawn.discard)(account)


def worlds_of(population, seed, folder):
    days = DAYS_BEFORE + LOOKS[-1] + DAYS_AFTER
    bank = SyntheticBank(accounts=2_000, days=days, seed=seed, population=population)
    texts = policies(UNIT_MINOR[population])
    return {name: World(bank, texts[name], folder) for name in POLICIES}


def looks_at(worlds, bank_name):
    """Yield a row for each look at each trial. Open debt is valued by the champion's log."""
    for (name, champion), (rival, challenger), look in product(*[worlds.items()] * 2, LOOKS):
        setting, habits = champion.ledgers[look][0].setting, champion.ledgers[look][0].habits
        whole = Period({champion.first_day: None}, setting.last_day, ended=False)
        own, theirs = (
            pl.concat(
                books_by_stage(replace(one, habits=habits), whole) for one in world.ledgers[look]
            )
            for world in (champion, challenger)
        )
        for share, draw in product(SHARES, range(DRAWS)):
            trial = Trial(name, f"{rival} against {name} at {bank_name} on {share}, {draw}", share)
            taken = [one for one in own["account_id"] if trial.arm_of(one) == "challenger"]
            is_taken = pl.col("account_id").is_in(taken)
            mixed = pl.concat([own.filter(~is_taken), theirs.filter(is_taken)])
            period = replace(whole, stages={champion.first_day: trial})
            found = compare(split(mixed, period, setting, habits))
            low, high = found.bank_gain_interval or (None, None)
            yield {
                "trial": trial.challenger_id,
                "equal": name == rival,
                "share": share,
                "look": look,
                "truth": challenger.truths[look] - champion.truths[look],
                "last_truth": challenger.truths[LOOKS[-1]] - champion.truths[LOOKS[-1]],
                "gain": found.bank_gain_minor,
                "low": low,
                "high": high,
                "standing": found.standing,
                "more_days": found.more_days,
                "too_early": bool(found.forecast_in_days),
            }


def scores(looks):
    """Give each figure as the number of cases in which it held, and the number of all."""
    column, look = pl.col, pl.col("look")
    call = column("standing").replace_strict({"ahead": 1, "behind": -1}, default=0)
    looks = looks.with_columns(call=call, called_on=look.filter(call != 0).min().over("trial"))
    equal, unequal = looks.filter("equal"), looks.filter(~column("equal"))
    is_called, wait = column("call") != 0, column("called_on") - look
    waiting = unequal.filter(wait.fill_null(1) > 0, column("low").is_not_null())
    # A forecast can be judged only if the looks go on for twice as long. They are 30 days apart.
    allowed = 2 * column("more_days") + LOOKS.step
    forecasts = waiting.filter(look + allowed <= LOOKS[-1])
    is_wrong = column("call") * column("truth") < 0

    def count(rows, held):
        return rows.select(held.fill_null(False).sum()).item(), len(rows)

    def ever(rows, held):
        return count(rows.group_by("trial").agg(ever=held.any()), column("ever"))

    return {
        "covered": count(unequal.drop_nulls("low"), column("truth").is_between("low", "high")),
        "covered, up to day 90": count(
            unequal.drop_nulls("low").filter(look <= 90), column("truth").is_between("low", "high")
        ),
        "equals called, at one look": count(equal.drop_nulls("low"), is_called),
        "equals called, at any look": ever(equal, is_called),
        "unequals called, at any look": ever(unequal, is_called),
        "wrong winner, at any look": ever(unequal, is_wrong),
        "not the year's winner": ever(unequal, column("call") * column("last_truth") < 0),
        "called within twice the forecast": count(forecasts, wait <= allowed),
        "called within the forecast": count(forecasts, wait < column("more_days") + LOOKS.step),
        "called in under half of it": count(forecasts, wait < column("more_days") / 2),
        "time will not tell, but did": count(
            waiting.filter(
                column("more_days").is_null(), ~column("too_early"), look <= LOOKS[-1] // 2
            ),
            wait > 0,
        ),
    }
