"""What each account earned over some days, by its own balances and the fees that it was charged."""

from dataclasses import dataclass

import polars as pl

from paynopay_training.items.entries import IN_BALANCE_ORDER, IS_UPDATE, in_balance_order
from paynopay_training.items.replay.habits import Habits
from paynopay_training.items.replay.setting import Setting
from paynopay_training.items.table import Part

_DAY, _DEBT, _SPELL = pl.col("day"), pl.col("debt"), ("account_id", "spell")
_RETURNED, _CHARGED = pl.col("action") == "return", pl.col("fees_minor") + pl.col("tax_minor")


@dataclass(frozen=True)
class Ledger:
    """One part's accounts in one currency, as far as the setting's last day."""

    accounts: pl.DataFrame  # account_id, and the `days` on which it had an event
    decided: pl.DataFrame  # final decisions, each with its `day`
    # A row for each day with a posting in a `spell` of overdraft: the closing `debt`, which stood
    # `until` a later day, and what was `written_off`. The spell has lasted `since` its first day.
    debts: pl.DataFrame
    setting: Setting
    habits: Habits

    @classmethod
    def of(cls, part: Part, decided: pl.DataFrame, setting: Setting, habits: Habits) -> "Ledger":
        own = (pl.col("currency") == setting.currency).any().over("account")
        entries = part.entries("account_id", "currency", *IN_BALANCE_ORDER)
        entries = entries.filter(own & ~IS_UPDATE & (setting.last_day >= _DAY))
        accounts = entries.group_by("account", "account_id").agg(days=_DAY.unique())
        debts = _debts(in_balance_order(entries), setting.last_day)
        debts = debts.join(accounts.drop("days"), on="account", maintain_order="left")
        decided = decided.join(accounts, on="account_id", how="semi")
        return cls(accounts.drop("account"), decided, debts, setting, habits)

    def in_use(self, first_day: int, last_day: int) -> pl.DataFrame:
        """Give the accounts that had any event. No arm can act before the first, or cause it."""
        days = pl.col("days").list.eval(pl.element().is_between(first_day, last_day))
        return self.accounts.filter(days.list.any()).select("account_id")

    def books(self, accounts: pl.DataFrame, first_day: int, last_day: int) -> pl.DataFrame:
        """Give each of these accounts' figures for some days, with zeros where nothing happened."""
        decided = self.decided.filter(_DAY.is_between(first_day, last_day))
        items = decided.group_by("account_id").agg(
            items=pl.len(),
            halted=pl.sum("halted"),
            returned=_RETURNED.sum(),
            fees_minor=pl.col("fees_minor").filter(~_RETURNED).sum(),
            return_fees_minor=pl.col("fees_minor").filter(_RETURNED).sum(),
            borne_minor=_CHARGED.sum(),
        )
        debts = self._spells(decided.filter(_RETURNED), first_day, last_day)
        for table in (items, debts.drop("spell").group_by("account_id").sum()):
            accounts = accounts.join(table, on="account_id", how="left", maintain_order="left")
        figures = accounts.with_columns(pl.exclude("account_id").cast(pl.Float64).fill_null(0))
        income = pl.col("fees_minor") + pl.col("interest_minor")
        return figures.with_columns(
            earned_minor=income - pl.col("written_off_minor") - pl.col("provided_minor")
        )

    def _spells(self, returns: pl.DataFrame, first_day: int, last_day: int) -> pl.DataFrame:
        """Value each spell of overdraft. Debt that is open on the last day is followed beyond."""
        until, now = pl.col("until"), self.setting.last_day
        written_off = pl.col("written_off")
        days_stood = (until.clip(upper_bound=last_day + 1) - _DAY.clip(first_day)).clip(0)

        def debt_on(day: int) -> pl.Expr:
            return _DEBT.filter(day >= _DAY, until > day).sum()

        return_fees = (
            returns.sort("day")
            .join_asof(self.debts.sort("day"), on="day", by="account_id", check_sortedness=False)
            .filter(until > _DAY)
            .group_by(_SPELL)
            .agg(unpaid=_CHARGED.sum())
        )
        spells = (
            self.debts.group_by(_SPELL, maintain_order=True)
            .agg(
                pl.first("since"),
                minor_days=(_DEBT * days_stood).sum(),
                opening=debt_on(first_day - 1),
                closing=debt_on(last_day),
                now=debt_on(now),
                lost=written_off.filter(_DAY.is_between(first_day, last_day)).sum(),
                lost_later=written_off.filter(last_day < _DAY).sum(),
            )
            .join(return_fees, on=_SPELL, how="left", maintain_order="left")
        )

        def loss_rate_on(day: int) -> pl.Series:
            return pl.Series(self.habits.loss_rate((day + 1 - spells["since"]).to_numpy()))

        # Return fees are no income, so those that are never collected are no loss.
        unpaid, lost_later = (
            pl.col("unpaid").fill_null(0),
            pl.min_horizontal("closing", "lost_later"),
        )
        lost = pl.col("lost") + lost_later
        still_open = pl.min_horizontal(pl.col("closing") - lost_later, "now")
        still_open = (still_open - (unpaid - lost).clip(0)).clip(0)
        provision = still_open * loss_rate_on(now)
        economics = self.setting.bundle.policy.definition.economics
        margin = economics.interest_rate - economics.funding_rate
        return spells.select(
            *_SPELL,
            interest_minor=pl.col("minor_days") * margin / 365,
            written_off_minor=lost - unpaid.clip(upper_bound=lost.clip(0)),
            open_minor=still_open,
            provision_minor=provision,
            provided_minor=provision - pl.col("opening") * loss_rate_on(first_day - 1),
        )


def _debts(postings: pl.DataFrame, last_day: int) -> pl.DataFrame:
    amount, balance = pl.col("amount_minor"), pl.col("balance_minor")
    was_clear = _DEBT.shift(fill_value=0).over("account") == 0
    return (
        postings.group_by("account", "day", maintain_order=True)
        .agg(
            debt=(-balance.last()).clip(0),
            written_off=amount.filter(pl.col("category") == "write_off").sum(),
        )
        .with_columns(
            spell=was_clear.cum_sum(), until=_DAY.shift(-1, fill_value=last_day + 1).over("account")
        )
        .filter(~was_clear | (_DEBT > 0) | (pl.col("written_off") != 0))
        .with_columns(since=_DAY.first().over("spell"))
    )
