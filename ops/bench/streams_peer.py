"""Kafka Streams, which comes with the broker's own version of Kafka."""

from pathlib import Path

from ops.stack.kafka_jars import kafka_jars
from ops.stack.programs import JAVA


def streams_command(folder: Path) -> list[object]:
    source = Path(__file__).with_name("baselines") / "CopyingStreams.java"
    return [JAVA.locate(), "-cp", kafka_jars("kafka-streams") / "*", source, folder / "streams"]
