"""The Schema Registry's client, whose errors say whether the data or the registry is at fault."""

import io
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError
from confluent_kafka.schema_registry.serde import SchemaId

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.connect.faults import RegistryDownError
from paynopay_engine.connect.formats.json import frame_of
from paynopay_engine.stream.connection import Connection, secret

_TIMEOUT_SECONDS = 5
_NO_SUCH_SCHEMA = 40403
_OF_THE_QUESTION = (400, 404, 422)  # unless they come from a proxy, or the URL's path is wrong


class Registry(SchemaRegistryClient):
    """It keeps the schemas that it has fetched, so only a new one waits for the registry."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(_settings(connection))
        logging.getLogger("httpx2").setLevel(logging.WARNING)

    def get_schema(self, *arguments: Any, **options: Any) -> Any:
        return self._asking(partial(super().get_schema, *arguments, **options))

    def get_schema_by_guid(self, *arguments: Any, **options: Any) -> Any:
        return self._asking(partial(super().get_schema_by_guid, *arguments, **options))

    def get_version(self, *arguments: Any, **options: Any) -> Any:
        return self._asking(partial(super().get_version, *arguments, **options))

    def schema_of(self, data: bytes) -> Schema:
        """Fetch the schema that a message's frame names."""
        frame = schema_id_of(frame_of(data), "AVRO")
        found = (
            self.get_schema_by_guid(str(frame.guid)) if frame.guid else self.get_schema(frame.id)
        )
        assert isinstance(found, Schema)
        return found

    def _asking(self, ask: Callable[[], Any]) -> Any:
        try:
            found = ask()
            if getattr(found, "schema", found).schema_str:
                return found
            self.clear_caches()  # type: ignore[no-untyped-call]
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


def schema_id_of(data: bytes, kind: str) -> SchemaId:
    frame = SchemaId(kind)
    frame.from_bytes(io.BytesIO(data))
    return frame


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
