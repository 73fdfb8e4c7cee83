"""Takes a run from its first pass to its outcome."""

from operator import attrgetter

import numpy as np

from paynopay_engine.core import steps as st
from paynopay_engine.core.bundle import Bundle
from paynopay_engine.core.evidence import Evidence
from paynopay_engine.core.features import compute_features
from paynopay_engine.core.outcome import Outcome
from paynopay_engine.core.promises import restore
from paynopay_engine.core.reviews import end_reviews, take_answers
from paynopay_engine.core.rulings import decide
from paynopay_engine.core.run import Run


def finish(bundle: Bundle, run: Run) -> Outcome:
    """A run that holds an override or a clock is of one partition."""
    fates = np.bincount(run.steps["fate"], minlength=st.FUTURE).tolist()
    outcome = Outcome(repeats=fates[st.REPEAT])
    refusals = list(run.refusals()) if len(fates) > st.FUTURE else []
    if fates[st.CASE]:
        _decide(bundle, run, outcome)
    elif fates[st.APPLIED]:
        restore(run, {})
    if fates[st.ANSWERED]:
        endings, refused = take_answers(run)
        refusals += refused
        outcome.overdue = sum(run.entries[ending.row].implied for ending in endings)
        for decision, kind in end_reviews(bundle, run, endings) if endings else ():
            outcome.append(decision, kind)
    for row, refusal in refusals:
        outcome.rejects.append(run.entries[row].reject(refusal, run.book_of(row).partition))
    outcome.lapsed = int(run.sheet.places["lapsed"].sum())
    run.close()
    return outcome


def _decide(bundle: Bundle, run: Run, outcome: Outcome) -> None:
    cases, model = run.cases, bundle.model
    evidence = Evidence(cases, compute_features(cases), model, bundle.tariff.policy)
    rulings = decide(bundle, run, evidence)
    outcome.partitions += rulings.figures["source_partition"].tolist()
    outcome.offsets += rulings.figures["source_offset"].tolist()
    outcome.account_ids += map(attrgetter("account_id"), cases.requests)
    outcome.messages += rulings.messages
    outcome.kinds += map(attrgetter("kind"), rulings.forms)
    outcome.values_minor += rulings.figures["value_minor"].tolist()
    (rows,) = rulings.verdicts["scored"].nonzero()
    if model and len(rows):
        outcome.scored.append((model, evidence.features.take(rows, axis=0), evidence.chances[rows]))
