"""A trial's result in words, for the page and the terminal."""

from paynopay_training.items.words import exact_money, whole_money
from paynopay_training.models.bootstrap import FEWEST_ACCOUNTS
from paynopay_training.outcomes.trials.comparison import BEST_SHARE, Comparison, Measure
from paynopay_training.reports.opening import Opening, Tone

_TONES: dict[str, Tone] = {"ahead": "good", "behind": "bad"}


def trial_opening(trial: Comparison, currency: str) -> Opening:
    grounds = [_gain(trial, currency)]
    if trial.standing == "rests_on_open_debt":
        grounds.append("Who is ahead depends on debt that is still open.")
    return Opening(_TONES.get(trial.standing, "neutral"), _advice(trial), grounds)


def trial_lines(trial: Comparison, currency: str) -> list[str]:
    def pair(measure: Measure) -> str:
        return (
            f"{_money(measure.challenger, currency)} against {_money(measure.champion, currency)}"
        )

    measures, returned = trial.per_account, trial.per_account["returned"]
    opening = trial_opening(trial, currency)
    return [
        f"Trial in {currency}: {trial.challenger.bundle_id} on {shares_in_words(trial)}, against"
        f" {trial.champion.bundle_id}, to {trial.last_day}.",
        f"  Accounts: {trial.challenger.accounts:,} against {trial.champion.accounts:,}."
        f" Each earned {pair(trial.gain)}.",
        f"  {' '.join(opening.grounds)}",
        *([f"  {bank_gain(trial, currency)}"] if trial.bank_gain_interval else []),
        f"  For each account: {returned.challenger:.2f} returns against {returned.champion:.2f},"
        f" and fees of {pair(measures['borne_minor'])}.",
        f"  Written off: {pair(measures['written_off_minor'])}."
        f" Still open: {pair(measures['open_minor'])}.",
        *(f"  {heading}. {text}" for heading, text in cautions(trial)),
        f"  {opening.advice}",
    ]


def shares_in_words(trial: Comparison) -> str:
    return ", then ".join(f"{100 * share:g}% from {day}" for day, share in trial.shares.items())


def bank_gain(trial: Comparison, currency: str) -> str:
    assert trial.bank_gain_interval
    low, high = (whole_money(end, currency) for end in trial.bank_gain_interval)
    return (
        f"For the whole bank, the challenger's gain over {_days(trial.days)} would be"
        f" {whole_money(trial.bank_gain_minor, currency)} ({low} to {high})."
    )


def cautions(trial: Comparison) -> list[tuple[str, str]]:
    """Give a heading and a text for each thing that weakens the comparison."""
    halted = "Neither arm decided freely while it lasted, which narrows the gap between them."
    repeated = "It has some of the same accounts, which began this trial with that one's debts."
    no_write_offs = (
        "So open debt counts as lost only once it outlasts the log's other debts. If the bank does"
        " write debts off, give those postings the category write_off."
    )
    return [
        *[("There was a halt", halted)] * trial.halted,
        *[("This challenger had an earlier trial", repeated)] * trial.repeated,
        *[("The log has no write-off", no_write_offs)] * (not trial.write_offs_measured),
    ]


def _advice(trial: Comparison) -> str:
    if trial.standing in _TONES:
        earned = f"The challenger earned {'more' if trial.standing == 'ahead' else 'less'}"
        if trial.ended:
            return f"{earned}, in a trial that has ended."
        if trial.standing == "behind":
            return f"{earned}: end the trial."
        return f"{earned}: promote it, if you accept its returns and fees."
    if trial.ended:
        if trial.standing == "rests_on_open_debt":
            return "Run this again later: the trial has ended, but its debts have not."
        return "The trial ended with no winner."
    if trial.more_days:
        about = "at least" if trial.standing == "too_few" else "about"
        return (
            f"Keep the trial running: at this pace it needs {about} {_days(trial.more_days)} more."
        )
    if trial.forecast_in_days:
        return (
            "Keep the trial running: it is too early to say how long it needs, so look again in"
            f" {_days(trial.forecast_in_days)}."
        )
    if trial.more_days_at_half:
        return (
            "Widen the trial: at this pace time alone will not tell, and half of the accounts would"
            f" need about {_days(trial.more_days_at_half)}."
        )
    if trial.share < BEST_SHARE:
        return (
            "The trial needs a larger share: at this pace time alone will not tell, and"
            " even half of the accounts might not."
        )
    return "The trial is too close to call: at this pace neither time nor a larger share will tell."


def _gain(trial: Comparison, currency: str) -> str:
    gain = trial.gain
    if not gain.interval:
        fewest = min(trial.champion.accounts_short, trial.challenger.accounts_short)
        return (
            f"Each arm needs {FEWEST_ACCOUNTS} accounts with an uncovered item, and one has only"
            f" {fewest}."
        )
    low, high = (_money(end, currency) for end in gain.interval)
    return (
        f"The challenger's gain for each account is {_money(gain.difference, currency)}"
        f" (95% interval {low} to {high})."
    )


def _money(minor: float, currency: str) -> str:
    return exact_money(round(minor), currency).replace("-", "−")


def _days(days: int) -> str:
    return f"{days:,} day{'s' * (days != 1)}"
