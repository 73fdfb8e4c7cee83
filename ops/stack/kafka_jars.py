"""Apache Kafka's own jars, resolved with Maven."""

import os
import ssl
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from ops.stack.cache import cache_folder, cached
from ops.stack.errors import Unavailable
from ops.stack.programs import JAVA, MAVEN

# 4.3.0 and 4.4.0 drop a transaction's marker when a partition has no leader (KAFKA-20734).
_VERSION = "4.2.2"
_EARLIER_VERSIONS = f"[4.0.0,{_VERSION})"
_COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"

# Kafka's artifact brings no logging backend, and without one the broker is silent.
_POM = """\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>paynopay</groupId><artifactId>stack</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>{artifact}</artifactId>
      <version>{version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.logging.log4j</groupId><artifactId>log4j-slf4j-impl</artifactId>
      <version>2.25.5</version>
    </dependency>
  </dependencies>
</project>
"""


def kafka_jars(artifact: str = "kafka_2.13") -> Path:
    """The folder of the broker's jars, or another artifact's, and those that it depends on."""
    try:
        return cached(f"{artifact.partition('_')[0]}-{_VERSION}", partial(_fetch, artifact))
    except OSError as error:
        raise Unavailable(
            f"Kafka could not be fetched: {error}. Set PAYNOPAY_CACHE to a folder you can write."
        ) from error


def _fetch(artifact: str, folder: Path) -> None:
    for version in (_VERSION, _EARLIER_VERSIONS):
        maven = _copy_jars(_POM.format(artifact=artifact, version=version), folder)
        if maven.returncode == 0:
            return
    cause = "\n".join(maven.stdout.strip().splitlines()[:2])
    raise Unavailable(
        f"Maven could not fetch Kafka {_VERSION} or an earlier 4.x:\n{cause}\n"
        "Check the network, or name a mirror of Maven Central in ~/.m2/settings.xml."
    )


def _copy_jars(pom: str, folder: Path) -> subprocess.CompletedProcess[str]:
    environment = dict(os.environ)
    java = JAVA.locate()
    java_home = java.resolve().parents[1]
    if (java_home / "release").exists():  # else a launcher, which knows its own home
        environment["JAVA_HOME"] = str(java_home)
    # A repository of its own, because Maven remembers failed downloads.
    with tempfile.TemporaryDirectory(dir=folder) as work:
        Path(work, "pom.xml").write_text(pom)
        options = ["--batch-mode", "--quiet", "--strict-checksums", "-DincludeScope=runtime"]
        if java.is_relative_to(cache_folder()):
            options += _trust_as_the_system_does(java, Path(work, "trusted.jks"))
        folders = [f"-Dmaven.repo.local={work}/repository", f"-DoutputDirectory={work}/jars"]
        maven = subprocess.run(
            [str(MAVEN.locate()), *options, *folders, _COPY],
            cwd=work,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if maven.returncode == 0:
            for jar in Path(work, "jars").iterdir():
                jar.rename(folder / jar.name)
    return maven


def _trust_as_the_system_does(java: Path, store: Path) -> list[str]:
    """Have Java trust the system's authorities, such as that of a company's proxy or mirror."""
    bundle = ssl.get_default_verify_paths().cafile
    source = Path(__file__).with_name("TrustStore.java")
    if bundle is None or subprocess.run([java, source, bundle, store]).returncode != 0:
        return []
    return [f"-Djavax.net.ssl.trustStore={store}"]
