"""Decides a clearing file with no servers, on the accounts as a LOG leaves them."""

from dataclasses import replace
from datetime import UTC, datetime, time
from pathlib import Path

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.batching import in_batches
from paynopay_engine.clearing.history import ACCOUNTS_AT_ONCE, SortedLog
from paynopay_engine.clearing.worksheet import Worksheet
from paynopay_engine.core import Bundle, LogRecord, has_balance
from paynopay_engine.policy.compiled import CompiledPolicy
from paynopay_engine.terminal import note, progress


def decide_offline(sheet: Worksheet, log: Path, bundle: Bundle) -> datetime:
    """Fill in the outcomes, and give the time of the requests. No clock has a say in either."""
    # A log has no postings still on their way, for which a fee would wait.
    policy = bundle.policy.definition.model_copy(update={"late_posting_seconds": 0})
    bundle = replace(bundle, policy=CompiledPolicy(policy))
    past, zone = SortedLog(sheet.db, log, bundle), bundle.policy.calendar.zone
    settles, last_time = sheet.file.heading.settles, past.last_time.astimezone(zone)
    if last_time.date() > settles:
        note(
            f"warning: the file settles on {settles}, and the log runs to {last_time.date()}."
            " If the log already has the file's debits, they count twice."
        )
    at = max(datetime.combine(settles, time(), zone), last_time)

    debits = sheet.debits(policy.clearing, at.astimezone(UTC), no_review=True)
    with progress("Deciding", sheet.count_debits()) as report:
        done, now = 0, at.timestamp()
        for accounts in in_batches(debits, ACCOUNTS_AT_ONCE):
            engine, history = past.engine_for([one.account_id for one in accounts])
            for result in history:  # a topic's copy may hold an earlier run's requests
                sheet.note_decisions(result.messages)
            requests = []
            for one in accounts:
                if has_balance(stored := engine.state.accounts.get(one.account_id, b"")):
                    requests += one.on(stored)
                else:
                    sheet.note_unknown(one.account_id)
            result = engine.process(
                [LogRecord(number, now, b"", one) for number, one in enumerate(requests)]
            )
            sheet.note_decisions(result.messages)
            for reject in result.rejects:
                sheet.note_rejected(requests[reject.source_offset].item_id, reject.detail)
            report(done := done + len(requests))
    past.tell_of_rejects()
    if sheet.db.execute("SELECT 1 FROM outcomes WHERE outcome = 'settled'").fetchone():
        raise PaynopayError(
            f"{log} already settles some of this file's debits, so the rest would not be decided as"
            " they were. Give a log from before the file was posted"
        )
    return at
