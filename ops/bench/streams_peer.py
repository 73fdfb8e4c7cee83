"""Kafka Streams, which comes with the broker's own version of Kafka."""

from pathlib import Path

from ops.stack.kafka_jars import kafka_jars
from ops.stack.programs import JAVA


def streams_command(program: str, folder: Path, *arguments: object) -> list[object]:
    source = Path(__file__).with_name("baselines") / f"{program}.java"
    jars = kafka_jars("kafka-streams") / "*"
    return [JAVA.locate(), "-cp", jars, source, folder / "streams", *arguments]
