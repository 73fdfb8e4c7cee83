"""How to reach Kafka, Redis and a Schema Registry. Each field is a `PAYNOPAY_*` variable."""

import re
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, FilePath, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.diagnostics.mistakes import in_plain_words
from paynopay_engine.servers.log import RELEASE_TOPICS, Topic


class Connection(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="PAYNOPAY_", env_ignore_empty=True, frozen=True)

    name: str = "paynopay"

    kafka: str | None = None
    kafka_security: Literal["plaintext", "ssl", "sasl_plaintext", "sasl_ssl"] | None = None
    kafka_ca_file: FilePath | None = None
    kafka_cert_file: FilePath | None = None
    kafka_key_file: FilePath | None = None
    kafka_mechanism: Literal["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN", "OAUTHBEARER"] | None = None
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None
    kafka_password_file: FilePath | None = None
    kafka_oauth_url: str | None = None
    kafka_oauth_scope: str | None = None
    kafka_oauth_ca_file: FilePath | None = None
    kafka_aws_region: str | None = None
    kafka_settings: SecretStr | None = None
    kafka_settings_file: FilePath | None = None

    retention_days: float | None = Field(None, ge=1, le=36_500)
    replication_factor: int | None = Field(None, ge=1, le=100)

    redis: SecretStr | None = None  # a URL may hold a password
    redis_ca_file: FilePath | None = None
    redis_cert_file: FilePath | None = None
    redis_key_file: FilePath | None = None
    redis_username: str | None = None
    redis_password: SecretStr | None = None
    redis_password_file: FilePath | None = None

    schema_registry: str | None = None
    schema_registry_ca_file: FilePath | None = None
    schema_registry_cert_file: FilePath | None = None
    schema_registry_key_file: FilePath | None = None
    schema_registry_username: str | None = None
    schema_registry_password: SecretStr | None = None
    schema_registry_password_file: FilePath | None = None

    @classmethod
    def of(cls, **options: str | None) -> Self:
        """From the environment, with a command's options on top."""
        try:
            connection = cls(**{k: v for k, v in options.items() if v})  # type: ignore[arg-type]
        except ValidationError as error:
            # Any variable may hold a secret that was meant for another.
            (field, *_), words = in_plain_words(error, cls, secret=True)[0]
            raise PaynopayError(f"PAYNOPAY_{str(field).upper()}: {words}") from None
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", connection.name):
            raise PaynopayError("--name takes letters, digits, dots, dashes and underscores")
        # Kafka's client would take the user for a host's name, and quote the password in errors.
        if "@" in (connection.kafka or ""):
            raise PaynopayError(
                "name the Kafka brokers as HOST:PORT alone, and set PAYNOPAY_KAFKA_USERNAME and"
                " PAYNOPAY_KAFKA_PASSWORD_FILE"
            )
        for server in ("kafka", "redis", "schema_registry"):
            files = (getattr(connection, f"{server}_{part}_file") for part in ("cert", "key"))
            _check_key(server.upper(), *files)
        return connection

    def topic(self, topic: Topic) -> str:
        return f"{self.live.name if topic in ('events', *RELEASE_TOPICS) else self.name}.{topic}"

    @property
    def live(self) -> Self:
        """A name that ends in `.shadow` or `.shadow-…` follows the events of the name before it."""
        return self.model_copy(update={"name": re.sub(r"\.shadow(-[^.]+)?$", "", self.name)})

    @property
    def shadow(self) -> Self:
        return (
            self.model_copy(update={"name": f"{self.name}.shadow"}) if self.live == self else self
        )


def _check_key(server: str, certificate: Path | None, key: Path | None) -> None:
    if bool(certificate) != bool(key):
        raise PaynopayError(f"set both PAYNOPAY_{server}_CERT_FILE and PAYNOPAY_{server}_KEY_FILE")
    # OpenSSL would stop to ask for it on the terminal.
    if key and re.search(rb"BEGIN ENCRYPTED|4,ENCRYPTED", key.read_bytes()):
        raise PaynopayError(f"{key} has a passphrase: give a key without one")


def secret(value: SecretStr | None, file: Path | None) -> str | None:
    if not file:
        return value.get_secret_value() if value else None
    try:
        text = file.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        text = ""
    if not text or "\0" in text:
        raise PaynopayError(f"{file} must hold the password, as UTF-8 text")
    return text
