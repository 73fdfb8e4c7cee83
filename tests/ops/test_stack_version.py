import re
from pathlib import Path

GUARANTEES = Path(__file__).parents[2] / "docs/operations/guarantees.md"


def test_the_stack_runs_no_kafka_version_that_the_manual_forbids(kafka):
    (warning,) = re.findall(r"\*\*Do not run workers on Kafka (.+?)\*\*", GUARANTEES.read_text())
    forbidden = re.findall(r"\d+\.\d+\.\d+", warning)
    running = re.findall(r"Kafka version: (\S+)", kafka.log.read_text())
    assert forbidden
    assert running
    assert set(running).isdisjoint(forbidden)
