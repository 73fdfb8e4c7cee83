"""A consumer's place in its group, for the worker and the connector alike."""

from collections.abc import Callable, Iterable, Mapping

from confluent_kafka import Consumer, Message, TopicPartition

from paynopay_engine.servers.kafka.clients import Settings, next_records, translate_errors
from paynopay_engine.servers.log import LogError
from paynopay_engine.servers.source_messages import Place


class GroupMember:
    """It reads none of the partitions that it is given until it is told where to start."""

    def __init__(self, settings: Settings, role: str) -> None:
        with translate_errors("setting up"):
            self.consumer = Consumer(settings)
        self._role = role
        self._metadata: object = None
        self.rebalances = 0  # when this changes, all that was read and not committed is void

    def join(
        self,
        topics: Iterable[str],
        assigned: Callable[[list[Place]], None],
        revoked: Callable[[], None],
        lost: Callable[[], None],
    ) -> None:
        """These are called inside `poll`. Only `revoked` may still commit."""

        def on_assign(consumer: Consumer, partitions: list[TopicPartition]) -> None:
            self.rebalances += 1
            # Taken now, not at the commit: once we are thrown out it turns blank, and the broker
            # lets blank metadata through unfenced.
            metadata = consumer.consumer_group_metadata()
            self._metadata = metadata if consumer.memberid() else None
            consumer.assign([])
            assigned([(one.topic, one.partition) for one in partitions])

        def on_revoke(*_: object) -> None:
            self.rebalances += 1
            try:
                revoked()  # our generation lasts until we ask to join again
            finally:
                self._metadata = None

        def on_lost(*_: object) -> None:
            self.rebalances, self._metadata = self.rebalances + 1, None
            lost()

        self.consumer.subscribe([*topics], on_assign, on_revoke, on_lost)

    def metadata(self) -> object:
        """Give what the broker fences a transaction's offsets by. Any thread may call it."""
        if (metadata := self._metadata) is None:
            raise LogError(f"Kafka: this {self._role} is no longer in the group")
        return metadata

    def follow(self, offsets: Mapping[Place, int]) -> None:
        with translate_errors("seeking"):
            self.consumer.assign([TopicPartition(*place, to) for place, to in offsets.items()])

    def poll(self, limit: int, wait_seconds: float, doing: str) -> list[Message]:
        """Give the next records, or none if there was a rebalance."""
        before = self.rebalances
        records = next_records(self.consumer, limit, wait_seconds, doing)
        return records if self.rebalances == before else []
