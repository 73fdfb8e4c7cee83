"""Trials whose figures are worked out by hand. An overdraft of 100.00 earns 0.10 a day."""

from dataclasses import dataclass

import msgspec
import pytest

from paynopay_contracts.decisions import Trial, encode_output
from paynopay_engine.bundle.files import load_rules_only
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.policy.calendar import day_number
from paynopay_training.outcomes.trials.periods import Timeline
from tests.bank import START, event, posting, request, run, write_events
from tests.inline import InlineWorker
from tests.training.outcomes.test_monitor import Report
from tests.training.reports.pages import opening_of, rows_of

POLICY = """
currency = "EUR"
fallback = "pay"
write_off_days = 20
limits.max_overdraft_minor = {limit}
economics = {{ interest_rate = {rate}, funding_rate = 0.0 }}
fee = [
  {{ id = "paid", on = "pay", amount_minor = 10_00, tax_rate = 0.1 }},
  {{ id = "returned", on = "return", amount_minor = 3_00 }},
]
[[scope]]
id = "yen"
currency = "JPY"
economics.wrong_return_cost_minor = 1
limits.max_overdraft_minor = 0
"""
ACCOUNTS = [f"A{number}" for number in range(400)]


@dataclass
class Pair:
    """The champion returns an overdraft of 100.00. The challenger pays it, and assumes more."""

    folder: object

    def __post_init__(self):
        self.policies = []
        for name, limit, rate in ("champion", 50_00, 0.365), ("challenger", 500_00, 0.9):
            (path := self.folder / f"{name}.toml").write_text(POLICY.format(limit=limit, rate=rate))
            setattr(self, name, load_rules_only(path))
            self.policies += "--policy", path

    def arm(self, name, share=0.5):
        trial = Trial(self.champion.id, self.challenger.id, share)
        return [account for account in ACCOUNTS if trial.arm_of(account) == name]

    def release(self, day, share=None):
        """With a share, it starts a trial on a day when every account is in use."""
        challenger = share and {"bundle_id": self.challenger.id, "share": share}
        order = event("activate", day, bundle_id=self.champion.id, challenger=challenger)
        in_use = [posting(f"use{day}", 1, 0, day, account=one) for one in ACCOUNTS if share]
        return [order, *in_use, covered(day)]

    def report(self, events, last_day, edit=lambda decision: decision):
        events = sorted([*events, covered(last_day)], key=lambda one: one["time"])
        registry = BundleRegistry(None, self.champion, self.challenger)
        decisions = map(edit, run(events, self.champion, registry=registry).decisions)
        log = write_events(self.folder / "log.jsonl", events)
        file = write_events(self.folder / "decisions.jsonl", map(encode_output, decisions))
        return Report(self.folder / "out", "--events", log, "--decisions", file, *self.policies)


@pytest.fixture
def pair(tmp_path):
    return Pair(tmp_path)


def covered(day):
    return request(f"covered{day}", 1, 1_000_00, day, account=ACCOUNTS[0])


def returned(accounts, day):
    return [request(f"i{day}", 100_00, 0, day, account=one) for one in accounts]


def lent(accounts, day, until=None, ending=None, minor=100_00):
    events = []
    for one in accounts:
        events.append(request(f"i{day}", minor, 0, day, account=one))
        events.append(posting(f"p{day}", -minor, -minor, day, account=one, item_id=f"i{day}"))
        if until:
            events.append(posting(f"end{day}", minor, 0, until, account=one, category=ending))
    return events


def totals(trial, arm):
    accounts = trial[arm]["accounts"]
    return {name: round(one[arm] * accounts) for name, one in trial["per_account"].items()}


def a_good_challenger(pair):
    short = returned(pair.arm("champion")[:50], 1) + lent(pair.arm("challenger")[:50], 1, 6)
    return pair.release(0, 0.5) + short


def test_every_account_counts_and_both_arms_are_valued_at_the_champion_s_rate(pair):
    found = pair.report(a_good_challenger(pair), 9)
    (trial,) = found.euros["trials"]
    accounts = len(pair.arm("challenger"))
    assert trial["challenger"]["accounts"] == accounts == 400 - trial["champion"]["accounts"]
    nothing = dict.fromkeys(trial["per_account"], 0)
    assert totals(trial, "challenger") == nothing | {
        "earned_minor": 50 * 10_50,
        "fees_minor": 50 * 10_00,
        "interest_minor": 50 * 50,
        "borne_minor": 50 * 11_00,
    }
    assert totals(trial, "champion") == nothing | {
        "returned": 50,
        "return_fees_minor": 50 * 3_00,
        "borne_minor": 50 * 3_00,
    }
    assert trial["bank_gain_minor"] == round(50 * 10_50 / accounts * 400)
    assert (trial["standing"], trial["days"], trial["more_days"]) == ("ahead", 10, None)
    assert opening_of(found.page).startswith("The challenger earned more: promote it")
    assert "The challenger earned more: promote it" in found.printed
    assert rows_of(found.page, "Trial")[1][2] == f"EUR {50 * 10.5 / accounts:.2f}"


def test_fees_do_not_win_a_young_trial_while_the_debts_behind_them_are_open(pair):
    # Before the trial, every debt as old as these was repaid. So nothing is provided for them.
    before = lent(ACCOUNTS[:40], -30, -10, minor=40_00)
    short = returned(pair.arm("champion")[:50], 1) + lent(pair.arm("challenger")[:50], 1)
    found = pair.report(before + pair.release(0, 0.5) + short, 9)
    (trial,) = found.euros["trials"]
    assert trial["bank_gain_minor"] > 0 > trial["gain_if_lost_minor"]
    assert trial["per_account"]["earned_minor"]["interval"][0] < trial["gain_if_lost_minor"]
    assert totals(trial, "challenger")["open_minor"] == 50 * 100_00
    assert (trial["standing"], trial["more_days"]) == ("rests_on_open_debt", 2 * 20 - 10)
    assert opening_of(found.page).startswith("Keep the trial running")


def test_a_few_large_losses_name_no_winner(pair):
    ours, theirs = pair.arm("challenger"), pair.arm("champion")
    alike = lent(ours[:50] + theirs[:50], 1, 2, minor=40_00)
    losses = lent(ours[50:53], 1, 5, "write_off", 500_00)
    (trial,) = pair.report(pair.release(0, 0.5) + alike + losses, 60).euros["trials"]
    assert totals(trial, "challenger")["written_off_minor"] == 3 * 500_00
    assert trial["standing"] == "unclear"


def test_a_small_arm_does_not_win_by_having_missed_a_rare_loss(pair):
    ours, theirs = pair.arm("challenger", 0.15), pair.arm("champion", 0.15)
    alike = lent(ACCOUNTS, 1, 2, minor=40_00)
    losses = [
        posting(name, minor, min(0, minor), day, account=one, category=name)
        for one in theirs[:6]
        for name, minor, day in (("card", -900_00, 3), ("write_off", 900_00, 8))
    ]
    (trial,) = pair.report(pair.release(0, 0.15) + alike + losses, 60).euros["trials"]
    assert trial["challenger"]["accounts_short"] == len(ours) >= 30
    assert trial["bank_gain_minor"] > 0
    assert trial["standing"] == "unclear"


@pytest.mark.parametrize("share", [0.5, 0.0001])
def test_too_few_accounts_give_no_interval(pair, share):
    short = returned(pair.arm("champion")[:50], 1) + lent(pair.arm("challenger", share)[:10], 1, 6)
    found = pair.report(pair.release(0, share) + short, 9)
    (trial,) = found.euros["trials"]
    assert (trial["standing"], trial["bank_gain_interval"]) == ("too_few", None)
    advice = "it needs at least 20 days more" if share == 0.5 else "Widen the trial"
    assert advice in opening_of(found.page)


@pytest.mark.parametrize(
    ("same", "advice"), [(True, "time alone will not"), (False, "needs about")]
)
def test_time_tells_unless_the_same_accounts_earn_the_most_throughout(pair, same, advice):
    """About a third of either arm pays a fee in each half: the same accounts, or others."""
    events = pair.release(0, 0.25)
    for name, part in ("champion", 0.3), ("challenger", 0.35):
        accounts = pair.arm(name, 0.25)
        count = round(part * len(accounts))
        later = accounts if same else accounts[2 * count // 3 :]
        events += lent(accounts[:count], 1, 2, minor=40_00) + lent(
            later[:count], 50, 51, None, 40_00
        )
    found = pair.report(events, 59)
    (trial,) = found.euros["trials"]
    assert trial["standing"] == "unclear"
    assert (trial["more_days"] is None) == same
    assert advice in opening_of(found.page)


def test_a_tie_is_not_called_lasting_before_a_write_off_can_have_come(pair):
    events = pair.release(0, 0.5) + lent(ACCOUNTS, 1, 2, minor=40_00)
    assert "look again in 10 days" in opening_of(pair.report(events, 9).page)
    assert "neither time nor a larger share" in opening_of(pair.report(events, 29).page)


def test_an_ended_trial_bears_its_own_debts_and_nothing_that_was_decided_later(pair):
    ours, theirs = pair.arm("challenger"), pair.arm("champion")
    events = [
        *a_good_challenger(pair),
        *lent(ours[50:52], 8, 30, "write_off"),
        *pair.release(10),
        *lent(ours[60:70], 12, 14, "write_off", 40_00),
        *pair.release(40, 0.5),
        *returned(theirs[:7], 41),
    ]
    found = pair.report(events, 45)
    first, second = found.euros["trials"]
    assert (first["ended"], first["days"], first["last_day"]) == (True, 10, "2025-03-12")
    assert totals(first, "challenger")["written_off_minor"] == 2 * 100_00
    assert totals(first, "challenger")["earned_minor"] == 50 * 10_50 + 2 * (10_20 - 100_00)
    assert (totals(first, "champion")["returned"], totals(second, "champion")["returned"]) == (
        50,
        7,
    )
    assert not any(totals(second, "challenger").values())
    assert (first["repeated"], second["repeated"], second["ended"]) == (False, True, False)
    assert "This challenger had an earlier trial" in found.page


def test_a_widened_trial_counts_each_account_from_the_day_that_it_joined(pair):
    early, ours, theirs = pair.arm("challenger", 0.2), pair.arm("challenger"), pair.arm("champion")
    late = [one for one in ours if one not in early]
    events = [
        *pair.release(0, 0.2),
        *lent(early, 1, 6),
        *returned(late + theirs, 1),
        *pair.release(10, 0.5),
        *lent(ours, 11, 16),
        *returned(theirs, 11),
    ]
    (trial,) = pair.report(events, 19).euros["trials"]
    assert trial["shares"] == {"2025-03-03": 0.2, "2025-03-13": 0.5}
    assert totals(trial, "challenger")["earned_minor"] == (len(early) + len(ours)) * 10_50
    returns = trial["per_account"]["returned"]
    assert returns["challenger"] == 0
    assert returns["champion"] == pytest.approx(1 + len(early) / len(ours), abs=1e-4)
    assert trial["days"] == round(10 + 10 * len(early) / len(ours))


def test_a_narrower_share_is_another_trial(pair):
    trials = pair.report(a_good_challenger(pair) + pair.release(10, 0.2), 15).euros["trials"]
    assert [(*one["shares"].values(), one["days"]) for one in trials] == [(0.5, 10), (0.2, 6)]


def test_neither_a_backdated_request_nor_a_quiet_partition_moves_a_trial(pair):
    before, during = (
        run(events, pair.champion, registry=BundleRegistry(None, pair.champion, pair.challenger))
        for events in ([covered(0), covered(5)], [pair.release(5, 0.5)[0], covered(1), covered(9)])
    )
    quiet = msgspec.structs.replace(during.decisions[-1], source_partition=7)
    timeline, day = Timeline(), day_number(START.date())
    list(timeline.watching([quiet, *before.decisions, *during.decisions]))
    (period,) = timeline.periods(pair.champion.policy.calendar, day + 10)
    assert (list(period.stages), period.last_day, period.ended) == ([day + 5], day + 10, False)


def test_return_fees_that_are_written_off_are_no_loss(pair):
    debtor = pair.arm("champion")[60]
    events = [
        *lent([debtor], 1, minor=40_00),
        request("big", 100_00, -40_00, 2, account=debtor),
        posting("fee", -3_00, -43_00, 2, account=debtor, category="fee"),
        posting("off", 43_00, 0, 5, account=debtor, category="write_off"),
    ]
    (trial,) = pair.report(a_good_challenger(pair) + events, 9).euros["trials"]
    assert totals(trial, "champion")["written_off_minor"] == 40_00


def test_each_currency_has_its_own_comparison_and_a_halt_is_noted(pair):
    def halted(decision):
        return msgspec.structs.replace(decision, halted=decision.currency == "JPY" or msgspec.UNSET)

    yen = [request("i", 900_00, 0, 1, account=f"Y{n}", currency="JPY") for n in range(9)]
    found = pair.report(a_good_challenger(pair) + yen, 9, halted)
    (euros,), (yen,) = (one["trials"] for one in found.summary["currencies"].values())
    for trial, accounts in (euros, 400), (yen, 9):
        assert trial["champion"]["accounts"] + trial["challenger"]["accounts"] == accounts
    assert (euros["halted"], yen["halted"]) == (False, True)
    assert "There was a halt" in found.printed


def test_topics_give_the_same_comparison_as_files(pair, bank, tmp_path):
    order, *events = a_good_challenger(pair)
    bank.publish([order, *events, covered(9)])
    registry = BundleRegistry(tmp_path / "bundles")
    registry.keep(pair.challenger)
    with InlineWorker(bank, pair.champion, tmp_path / "bundles") as worker:
        worker.drain()
    found = Report(tmp_path / "live", *pair.policies, env=bank.environment)
    assert found.euros["trials"] == pair.report([order, *events], 9).euros["trials"] != []
