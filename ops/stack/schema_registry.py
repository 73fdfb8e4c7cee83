"""One schema registry, Apicurio's, that speaks Confluent's API."""

from ops.stack.apicurio_build import apicurio_jar
from ops.stack.http_get import http_get
from ops.stack.java import IPV4, SMALL, as_text
from ops.stack.ports import HOST
from ops.stack.programs import JAVA
from ops.stack.server import Server

_API = "/apis/ccompat/v6"

_SETTINGS = {
    "quarkus.http.host": HOST,
    "quarkus.http.cors": False,
    # Written at each commit, so that a kill loses no schema.
    "quarkus.datasource.jdbc.url": "jdbc:h2:file:./data/registry;WRITE_DELAY=0",
}


class SchemaRegistry(Server):
    """A registry that keeps its schemas across a restart."""

    @property
    def url(self) -> str:
        return f"http://{self.address}{_API}"

    def _prepare(self) -> list[str]:
        settings = {**_SETTINGS, "quarkus.http.port": self.port}
        options = [f"-D{key}={as_text(value)}" for key, value in settings.items()]
        return [str(JAVA.locate()), IPV4, *SMALL, *options, "-jar", str(apicurio_jar())]

    def _is_ready(self) -> bool:
        return http_get(self.port, f"{_API}/subjects") is not None
