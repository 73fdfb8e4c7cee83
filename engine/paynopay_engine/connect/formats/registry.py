"""The Schema Registry's client, whose errors say whether the data or the registry is at fault."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote
from uuid import UUID

from confluent_kafka.schema_registry import SchemaRegistryClient, SchemaRegistryError

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.connect.faults import RegistryDownError
from paynopay_engine.servers.connection import Connection, secret

_TIMEOUT_SECONDS = 5
_NO_SUCH_SCHEMA = 40403
_OF_THE_QUESTION = (400, 404, 422)  # unless they come from a proxy, or the URL's path is wrong
_CONTEXT = re.compile(r":\.[^:]*:")  # as it begins a subject's full name


class WrittenSchema(NamedTuple):
    kind: str | None  # AVRO, PROTOBUF or JSON. Registries leave out the first
    text: str
    imports: dict[str, str]  # the text of each by its name, after those that it imports


class Registry(SchemaRegistryClient):
    """It keeps the schemas that it has fetched, so only a new one waits for the registry."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(_settings(connection))
        logging.getLogger("httpx2").setLevel(logging.WARNING)
        self.schema_of = lru_cache(1_000)(self._fetch)

    def _fetch(self, frame: bytes, subject: str) -> WrittenSchema:
        """Fetch the schema that a message's frame names, with those that it imports."""
        answer, imports = self._by_frame(frame, subject), dict[str, str]()
        self._add_imports(answer, "", imports)
        return WrittenSchema(answer.get("schemaType"), answer["schema"], imports)

    def _by_frame(self, frame: bytes, subject: str) -> dict[str, Any]:
        if frame[0]:
            return self._ask(f"schemas/guids/{UUID(bytes=frame[1:])}")
        # Each of a registry's contexts counts its own ids, and the subject tells it which is meant.
        path = f"schemas/ids/{int.from_bytes(frame[1:])}"
        with suppress(ValueError):  # the producer may name its subjects in another way
            return self._ask(path, subject=subject)
        return self._ask(path)

    def _add_imports(self, answer: dict[str, Any], context: str, imports: dict[str, str]) -> None:
        """An import that names no context is in that of the schema that imports it."""
        for reference in answer.get("references") or ():
            if reference["name"] not in imports:
                subject = reference["subject"]
                within = _context(subject) or _context(answer.get("subject") or "") or context
                subject = quote(within + subject.removeprefix(within), safe="")
                path = f"subjects/{subject}/versions/{reference['version']}"
                imported = self._ask(path, deleted="true")
                self._add_imports(imported, within, imports)
                imports[reference["name"]] = imported["schema"]

    def _ask(self, path: str, **query: str) -> dict[str, Any]:
        # The client's own methods drop the answer's subject, which names the schema's context.
        try:
            answer: dict[str, Any] = self._rest_client.get(path, query)
            if answer.get("schema"):
                return answer
            cause = "its answer holds none"
        except SchemaRegistryError as error:
            if error.error_code == _NO_SUCH_SCHEMA or (
                error.http_status_code in _OF_THE_QUESTION and self._is_up()
            ):
                raise ValueError(f"the registry lacks its schema: {error.error_message}") from None
            if error.http_status_code in (401, 403):
                raise PaynopayError(
                    f"the Schema Registry refused us (HTTP {error.http_status_code}): check"
                    " PAYNOPAY_SCHEMA_REGISTRY_USERNAME, its password, and that it may read schemas"
                ) from None
            cause = f"HTTP {error.http_status_code}"
        except Exception as error:  # no connection, or a proxy's page in place of an answer
            cause = str(error) or type(error).__name__
        raise RegistryDownError(f"the Schema Registry gave no schema: {cause}")

    def _is_up(self) -> bool:
        try:
            return isinstance(self.get_schema_types(), list)
        except Exception:
            return False


def _context(subject: str) -> str:
    return match[0] if (match := _CONTEXT.match(subject)) else ""


@contextmanager
def reading(kind: str) -> Iterator[None]:
    """Take any error but ours for bad data: on that, the decoders raise errors of every class."""
    try:
        yield
    except (PaynopayError, OSError, ValueError):
        raise
    except Exception as error:
        raise ValueError(f"it is not {kind} of its schema: {error!r}") from None


def _settings(connection: Connection) -> dict[str, Any]:
    url, user = connection.schema_registry, connection.schema_registry_username
    if not url or not re.fullmatch(r"https?://[^@\s]+", url):
        raise PaynopayError(
            "name the Schema Registry as https://HOST:PORT, with no user or password in it:"
            " --schema-registry, or PAYNOPAY_SCHEMA_REGISTRY"
        )
    password = secret(connection.schema_registry_password, connection.schema_registry_password_file)
    if bool(user) != bool(password):
        raise PaynopayError(
            "set both PAYNOPAY_SCHEMA_REGISTRY_USERNAME and PAYNOPAY_SCHEMA_REGISTRY_PASSWORD_FILE"
        )
    given = {
        "url": url,
        "basic.auth.user.info": user and f"{user}:{password}",
        "ssl.ca.location": connection.schema_registry_ca_file,
        "ssl.certificate.location": connection.schema_registry_cert_file,
        "ssl.key.location": connection.schema_registry_key_file,
    }
    own = {"timeout": _TIMEOUT_SECONDS, "max.retries": 0}  # the connector tries again, and says so
    return {key: str(value) for key, value in given.items() if value} | own
