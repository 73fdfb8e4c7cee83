"""Checks a cluster against what workers need. Each problem is a text that includes its mend.

None of these changes anything. They raise LogError if Kafka does not answer, and a plain
PaynopayError if a grant is missing: all but `topic_problems` need DescribeConfigs on the cluster.
"""

from collections.abc import Iterator, Mapping

from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.kafka.topics import replication_factor

_INTERNAL_TOPICS = {
    "__consumer_offsets": "offsets.topic.replication.factor",
    "__transaction_state": "transaction.state.log.replication.factor",
}
_NEW_IN_4_3 = "cordoned.log.dirs"


def topic_problems(log: KafkaLog) -> list[str]:
    """Check the topics of a log that is open."""
    return [problem for problems in log.problems().values() for problem in problems]


def broker_problems(log: KafkaLog, session_seconds: float = 10) -> list[str]:
    """Check the brokers' limits and Kafka's own topics. The log need not be open."""
    brokers = log.broker_settings()
    problems = [p for one in brokers.values() for p in _session_problems(one, session_seconds)]
    problems += _internal_topic_problems(log, brokers)
    return list(dict.fromkeys(problems))


def version_doubts(log: KafkaLog) -> list[str]:
    """Name the brokers that may run a forbidden version, which only their operator can settle.

    A broker does not tell a client its version, but the settings that it knows show its age.
    """
    recent = [str(id_) for id_, one in log.broker_settings().items() if _NEW_IN_4_3 in one]
    if not recent:
        return []
    return [
        f"Kafka is 4.3 or later on broker {', '.join(recent)}, and does not tell clients which."
        " Look for `Kafka version` in the broker's log: 4.3.0, 4.3.1, 4.3.2 and 4.4.0 can lose a"
        " transaction's outcome. See docs/operations/guarantees.md#brokers"
    ]


def _session_problems(broker: Mapping[str, str], seconds: float) -> Iterator[str]:
    for key, is_least in {
        "group.min.session.timeout.ms": True,
        "group.max.session.timeout.ms": False,
        "transaction.max.timeout.ms": False,
    }.items():
        limit = int(broker[key]) / 1000 if key in broker else seconds
        if seconds < limit if is_least else seconds > limit:
            yield (
                f"the brokers' {key} does not allow a session of {seconds:g} s: give"
                f" --session-seconds {limit:g} or {'more' if is_least else 'less'}"
            )


def _internal_topic_problems(
    log: KafkaLog, brokers: Mapping[int, Mapping[str, str]]
) -> Iterator[str]:
    settings = next(iter(brokers.values()))
    wanted = replication_factor(log.connection, len(brokers))
    for name, key in _INTERNAL_TOPICS.items():
        if replicas := log.replicas(name):
            if (found := min(map(len, replicas))) < wanted:
                yield (
                    f"{name} has a replication factor of {found}, so a lost broker can lose"
                    f" commits: raise it to {wanted} with kafka-reassign-partitions.sh"
                )
        elif (planned := int(settings.get(key, wanted))) > len(brokers):
            yield (
                f"Kafka cannot make {name}, as {key} is {planned} and the cluster has"
                f" {len(brokers)} up: start the other brokers, or lower it in server.properties"
            )
        elif planned < wanted:
            yield f"{key} is {planned}: set it to {wanted} in each broker's server.properties"
    key = "transaction.state.log.min.isr"
    if (least := int(settings.get(key, min(2, wanted)))) > len(brokers):
        yield (
            f"no transaction can commit, as {key} is {least} and the cluster has {len(brokers)} up:"
            " start the other brokers, or lower it in server.properties"
        )
    elif least < 2 < wanted:
        yield f"{key} is {least}: set it to 2 in each broker's server.properties"
