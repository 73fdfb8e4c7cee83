"""Kafka Streams, which comes with the broker's own version of Kafka."""

from collections.abc import Sequence
from pathlib import Path

from ops.stack.kafka_jars import kafka_jars
from ops.stack.programs import JAVA

# Java's defaults cost the stateful peer about an eighth more CPU.
FOR_THROUGHPUT = "-Xms3g", "-Xmx3g", "-XX:+AlwaysPreTouch", "-XX:+UseParallelGC"


def streams_command(
    program: str, folder: Path, *arguments: object, options: Sequence[str] = ()
) -> list[object]:
    source = Path(__file__).with_name("baselines") / f"{program}.java"
    jars = kafka_jars("kafka-streams") / "*"
    return [JAVA.locate(), *options, "-cp", jars, source, folder / "streams", *arguments]
