"""A broker that keeps transactions atomic when it is restarted.

Kafka 4.3.0 and 4.4.0 do not: they take a partition that has no leader for deleted, and drop its
commit or abort marker (KAFKA-20734).
"""

from pathlib import Path

from ops.stack import Kafka, Unavailable
from ops.stack.cache import cached
from ops.stack.kafka_jars import _copy_jars
from ops.stack.programs import JAVA

_VERSIONS = "[4.0.0,4.3.0)"


class RestartableKafka(Kafka):
    @staticmethod
    def java_command() -> list[str]:
        return [str(JAVA.locate()), "-cp", f"{cached('kafka-before-4.3', _fetch)}/*"]


def _fetch(folder: Path) -> None:
    if _copy_jars(_VERSIONS, folder).returncode != 0:
        raise Unavailable(
            "Maven could not fetch a Kafka 4.x before 4.3. Check the network, or name a mirror of"
            " Maven Central in ~/.m2/settings.xml."
        )
