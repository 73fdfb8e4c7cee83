"""Checks Kafka and Redis against all that we need of them, and changes nothing."""

from collections.abc import Iterator

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.finding import Finding
from paynopay_engine.servers.kafka import checks
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.kafka.topics import DEFAULT_PARTITIONS, one_partition
from paynopay_engine.servers.log import FIRST_TOPICS, LaterTopic, LogError
from paynopay_engine.servers.redis import RedisStore
from paynopay_engine.servers.redis.checks import check_redis
from paynopay_engine.servers.store import own_checkpoints


class Doctor:
    """Run `kafka`, then `redis`, which also compares the stored state with the topics."""

    def __init__(
        self, connection: Connection, partitions: int | None, session_seconds: float
    ) -> None:
        self._connection, self._partitions = connection, partitions
        self._session_seconds = session_seconds
        self._log: KafkaLog | None = None  # once it is open
        self._missing: list[str] = []

    def kafka(self) -> Iterator[Finding]:
        try:
            log = KafkaLog(self._connection)
            names = map(self._connection.topic, FIRST_TOPICS)
            counts = {name: len(log.replicas(name)) for name in names}
            yield Finding("ok", "connection", str(self._connection.kafka))
            yield from self._brokers(log)
        except PaynopayError as error:
            yield Finding("fail", "connection", str(error))
            return
        self._missing = [name for name, count in counts.items() if not count]
        try:
            yield from self._some_topics(log, counts) if self._missing else self._topics(log)
        except PaynopayError as error:
            yield Finding("fail", "topics", str(error))

    def redis(self) -> Iterator[Finding]:
        partitions = self._log.partitions if self._log else self._partitions or DEFAULT_PARTITIONS
        try:
            yield from check_redis(self._connection, partitions)
        except PaynopayError as error:
            yield Finding("fail", "connection", str(error))
            return
        try:
            yield from self._state(RedisStore(self._connection))
        except PaynopayError as error:
            yield Finding("fail", "state", str(error))

    def _brokers(self, log: KafkaLog) -> Iterator[Finding]:
        try:
            problems = checks.broker_problems(log, self._session_seconds)
            doubts = checks.version_doubts(log)
        except LogError:
            raise
        except PaynopayError as error:
            text = f"not checked, for want of DescribeConfigs on the cluster. {error}"
            yield Finding("warn", "brokers", text)
            return
        yield from _findings("brokers", problems, "sessions and transactions can work")
        yield from (Finding("warn", "version", doubt) for doubt in doubts)
        if not doubts:
            yield Finding("ok", "version", "before 4.3")

    def _topics(self, log: KafkaLog) -> Iterator[Finding]:
        self._log = log.open(create=False, partitions=self._partitions)
        log.check_partitions_unchanged()
        fine = f"safe, with {log.partitions} partitions each"
        yield from _findings("topics", checks.topic_problems(log), fine)
        later: list[LaterTopic] = ["charges"] if log.shadow else ["answers", "charges"]
        for topic in later:
            if problem := log.output_problem(topic):
                text = f"a worker stops unless it can make the topic itself: {problem}"
                yield Finding("warn", topic, text)

    def _some_topics(self, log: KafkaLog, counts: dict[str, int]) -> Iterator[Finding]:
        made = {name: count for name, count in counts.items() if count}
        single = [name for name, count in made.items() if count == 1]
        if not made:
            yield Finding("ok", "topics", "none yet: the first `paynopay serve` makes them")
        elif single and self._partitions != 1 and not log.shadow:
            yield Finding("fail", "topics", one_partition(self._connection, single))
        else:
            text = f"{' and '.join(self._missing)} not made yet, so the others are not checked"
            yield Finding("warn", "topics", text)

    def _state(self, store: RedisStore) -> Iterator[Finding]:
        if self._log:
            held, count = own_checkpoints(self._log, store), self._log.partitions
            for checkpoint in held:
                checkpoint.check_partitions(count, "See docs/operations/state.md.")
            yield Finding("ok", "state", f"checkpoints of {len(held)} of {count} partitions")
        elif self._missing and store.checkpoint(0):
            yield Finding(
                "fail",
                "state",
                f"Redis holds state for {self._connection.name}, and Kafka has no topic"
                f" {self._missing[0]}: check --kafka, or choose another --name. If the topic was"
                " deleted, see docs/operations/runbook.md#a-worker-that-will-not-start",
            )


def _findings(check: str, problems: list[str], fine: str) -> list[Finding]:
    return [Finding("fail", check, problem) for problem in problems] or [Finding("ok", check, fine)]
