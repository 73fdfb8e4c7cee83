"""Has a deployment's workers decide a clearing file. The topics are its only memory of a run."""

import time
from collections.abc import Iterable
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from datetime import time as TimeOfDay
from itertools import product
from zoneinfo import ZoneInfo

from paynopay_contracts.answers import answer_of
from paynopay_contracts.decisions import parse_reject
from paynopay_contracts.events import ItemClosed, encode_event
from paynopay_engine.batching import in_batches
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.clearing.deployment import fresh_checkpoints, with_balances
from paynopay_engine.clearing.worksheet import Debits, Worksheet
from paynopay_engine.servers.bundles import LoggedBundles
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.kafka.publisher import KafkaPublisher
from paynopay_engine.servers.live_bundle import live_lineup
from paynopay_engine.servers.log import Reader, Topic, read_span
from paynopay_engine.servers.store import Store
from paynopay_engine.terminal import note, progress

# A card payment waits behind no more of the file than this.
_ACCOUNTS_AT_ONCE = 1_000
_TOPICS: tuple[Topic, ...] = "decisions", "rejects"
_EARLY = timedelta(days=2)  # a file's date is in its sender's zone, and may be the next day's


class OnlineRun:
    def __init__(
        self, sheet: Worksheet, log: KafkaLog, store: Store, patience_seconds: float
    ) -> None:
        self._sheet, self._log, self._store, self._patience = sheet, log, store, patience_seconds
        self._publisher, self._readers = KafkaPublisher(log), list[tuple[Topic, Reader]]()

    def decide(self, cut_off: TimeOfDay | None) -> datetime:
        """Fill in the outcomes. Gives the time of the last decision, or else the file's own."""
        sheet, saved = self._sheet, fresh_checkpoints(self._log, self._store, self._patience)
        live = live_lineup(saved, LoggedBundles(self._log, BundleRegistry(None))).champion.policy
        zone, clearing = live.calendar.zone, live.definition.clearing
        now = datetime.now(zone)
        decide_by = None if cut_off is None else datetime.combine(now.date(), cut_off, zone)
        created = datetime.combine(sheet.file.heading.created, TimeOfDay(), zone)

        with ExitStack() as held, progress("Deciding", sheet.count_debits()) as report:
            self._catch_up(held, min(created, now) - _EARLY)
            debits, done = sheet.debits(clearing, now.astimezone(UTC), decide_by=decide_by), 0
            for accounts in in_batches(debits, _ACCOUNTS_AT_ONCE):
                if not self._wait_for(self._send(accounts)):
                    break
                report(done := done + sum(len(one.requests) for one in accounts))
            else:
                self._wait_for_reviews(zone)
        (last,) = sheet.db.execute("SELECT max(time) FROM outcomes").fetchone()
        return datetime.fromtimestamp(last, zone) if last else created

    def close_returned(self) -> None:
        """Tell the accounts' history of the returns. Saying so twice changes nothing."""
        rows = self._sheet.db.execute(
            "SELECT number, reference, account_id, presentment, time"
            " FROM outcomes JOIN entries USING (number) WHERE outcome = 'returned'"
        )
        for number, reference, account_id, presentment, at in rows:
            closure = ItemClosed(
                account_id=account_id,
                time=datetime.fromtimestamp(at, UTC),
                item_id=self._sheet.item_id(number, reference),
                presentment=presentment,
                outcome="returned",
            )
            self._publisher.send(account_id, encode_event(closure))
        self._publisher.flush()

    def _catch_up(self, held: ExitStack, since: datetime) -> None:
        """Take an earlier run's decisions, and open the topics where those end."""
        for topic, number in product(_TOPICS, range(self._log.partitions)):
            span = self._log.span_since(topic, number, since.timestamp())
            if topic == "decisions":  # what was rejected then is tried again
                messages = read_span(self._log, topic, number, span)
                self._sheet.note_decisions(data for _, _, data in messages)
            reader = held.enter_context(closing(self._log.reader(topic, number, span.stop)))
            self._readers.append((topic, reader))

    def _send(self, accounts: list[Debits]) -> set[int]:
        """Publish the requests that have no decision, and give their entries' numbers."""
        sheet, ids = self._sheet, [one.account_id for one in accounts]
        known, sent = with_balances(self._store, self._log.partitions, ids), set[int]()
        for one in accounts:
            if one.account_id not in known:
                sheet.note_unknown(one.account_id)
                continue
            own = one.on(known[one.account_id])
            requests = {sheet.number_of(each.item_id) or 0: each for each in own}
            for number in sheet.without_outcome(requests):
                self._publisher.send(one.account_id, encode_event(requests[number]))
                sent.add(number)
        self._publisher.flush()
        return sent

    def _wait_for(self, numbers: Iterable[int]) -> bool:
        """Read until each has an outcome, or the workers have long said nothing of them."""
        waiting, heard_at = list(numbers), time.monotonic()
        while waiting:
            self._read()
            if len(left := self._sheet.without_outcome(waiting)) < len(waiting):
                waiting, heard_at = left, time.monotonic()
            elif time.monotonic() - heard_at > self._patience:
                note(
                    f"The workers have said nothing for {self._patience:g} s. Check that they run."
                )
                return False
        return True

    def _wait_for_reviews(self, zone: ZoneInfo) -> None:
        query = "SELECT count(*), max(deadline) FROM outcomes WHERE outcome = 'in_review'"
        count, deadline = self._sheet.db.execute(query).fetchone()
        if count:
            until = datetime.fromtimestamp(deadline, zone)
            note(f"Waiting for {count:,} reviews, until {until:%Y-%m-%d %H:%M %Z} at the latest")
            give_up_at = max(deadline, time.time()) + self._patience
            while count and time.time() < give_up_at:
                if self._read():
                    count, _ = self._sheet.db.execute(query).fetchone()

    def _read(self) -> bool:
        """Take what the workers have since committed, and say whether any of it is the file's."""
        mark, any_own = self._sheet.mark.encode(), False
        for topic, reader in self._readers:
            own = [data for _, _, data in reader.read(10_000) if mark in data]
            any_own |= bool(own)
            if topic == "decisions":
                self._sheet.note_decisions(own)
                continue
            for answer in filter(None, map(answer_of, map(parse_reject, own))):
                self._sheet.note_rejected(answer.item_id or "", answer.detail or "")
        return any_own
