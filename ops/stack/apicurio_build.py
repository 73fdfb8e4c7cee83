"""Apicurio Registry, made runnable with Maven: it is published only as a library."""

from pathlib import Path
from zipfile import ZipFile

from ops.stack import maven

_VERSION = "2.1.5.Final"  # 2.3.1 does not build this way
_BUILD = "io.quarkus:quarkus-maven-plugin:2.2.3.Final:build"
_RUNNER = "registry-runner.jar"

# Its own JSON Schema library is not in Maven Central, where the same code has another name.
_POM = f"""\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>paynopay</groupId><artifactId>registry</artifactId><version>1</version>
  <build><finalName>registry</finalName></build>
  <dependencyManagement><dependencies>
    <dependency>
      <groupId>io.apicurio</groupId><artifactId>apicurio-registry</artifactId>
      <version>{_VERSION}</version><type>pom</type><scope>import</scope>
    </dependency>
  </dependencies></dependencyManagement>
  <dependencies>
    <dependency>
      <groupId>io.apicurio</groupId><artifactId>apicurio-registry-app</artifactId>
      <version>{_VERSION}</version>
      <exclusions><exclusion>
        <groupId>com.github.everit-org.json-schema</groupId><artifactId>*</artifactId>
      </exclusion></exclusions>
    </dependency>
    <dependency>
      <groupId>com.github.erosb</groupId><artifactId>everit-json-schema</artifactId>
      <version>1.14.1</version>
    </dependency>
  </dependencies>
</project>
"""

# Quarkus looks for the application in the project, which is empty.
_INDEX = b"""
quarkus.index-dependency.app.group-id=io.apicurio
quarkus.index-dependency.app.artifact-id=apicurio-registry-app
"""


def apicurio_jar() -> Path:
    """The jar for `java -jar`."""
    folder = maven.cached_build(f"apicurio-{_VERSION}", f"Apicurio Registry {_VERSION}", _build)
    return folder / _RUNNER


def _build(folder: Path) -> None:
    with maven.project(folder, _POM) as work:
        classes = work / "target" / "classes"
        classes.mkdir(parents=True)
        with ZipFile(maven.jars(work) / f"apicurio-registry-app-{_VERSION}.jar") as app:
            settings = app.read("application.properties")
        (classes / "application.properties").write_bytes(settings + _INDEX)
        maven.run(work, _BUILD)
        for name in (_RUNNER, "lib"):
            (work / "target" / name).rename(folder / name)
