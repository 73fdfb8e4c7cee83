"""What the servers written in Java share."""

from collections.abc import Mapping
from pathlib import Path

_LOG_SETTINGS = Path(__file__).with_name("log4j2.properties")

LOG4J = f"-Dlog4j2.configurationFile={_LOG_SETTINGS.as_uri()}"
IPV4 = "-Djava.net.preferIPv4Stack=true"

# For a server that carries little load, and should start quickly beside the others.
SMALL = ("-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:+ExitOnOutOfMemoryError")


def as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def write_properties(file: Path, settings: Mapping[str, object]) -> None:
    file.write_text("".join(f"{key}={as_text(value)}\n" for key, value in settings.items()))
