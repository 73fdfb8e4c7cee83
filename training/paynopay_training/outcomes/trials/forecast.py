"""How much longer a trial needs, if the gain keeps its pace."""

import numpy as np

from paynopay_training.models.bootstrap import FEWEST_ACCOUNTS
from paynopay_training.outcomes.trials.arms import Arms


def days_to_tell(
    arms: Arms, gain: float, interval: tuple[float, float] | None, fewest_short: int, share: float
) -> float:
    """Give the days from now until the interval clears zero, on this share. It may be infinite.

    With no interval yet, give the days until each arm can have enough accounts that ran short.
    """
    now = arms.period.trial.share
    kept = now / share  # the accounts that a wider share adds start from nothing
    if not interval:
        if (len(arms.champion) + len(arms.challenger)) * min(share, 1 - share) < FEWEST_ACCOUNTS:
            return np.inf
        return arms.days * kept * (FEWEST_ACCOUNTS / max(fewest_short, 1) - 1)
    # The gain grows in step with time. So does the part of the margin that comes from lasting
    # differences between accounts, which only more accounts can shrink. The rest grows as its root.
    margin = gain - interval[0 if gain > 0 else 1]
    variance, lasting = margin**2 * now * (1 - now) / (share * (1 - share)), _lasting_share(arms)
    room = gain**2 - lasting * variance
    return arms.days * ((1 - lasting) * variance / room - kept) if room > 0 else np.inf


def _lasting_share(arms: Arms) -> float:
    """Give the share of the variance that an account's two halves of the trial have in common."""
    shared = whole = 0.0
    for arm in (arms.champion, arms.challenger):
        total, first = arm["earned_minor"].to_numpy(), arm["halfway_minor"].to_numpy()
        shared += 4 * np.cov(first, total - first)[0, 1] * len(arm)
        whole += total.var(ddof=1) * len(arm)
    return float(np.clip(shared / whole, 0, 1)) if whole else 0.0
