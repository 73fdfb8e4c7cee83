import logging
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.api import API_PORT
from paynopay_engine.cli.options import KafkaOption, NameOption
from paynopay_engine.extras import require
from paynopay_engine.logs import start_logging

logger = logging.getLogger(__name__)


def _setting(name: str, text: str, **more: Any) -> object:
    return typer.Option(envvar=f"PAYNOPAY_API_{name}", help=text, **more)


def api(
    host: Annotated[str, _setting("HOST", "The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int, _setting("PORT", "0 takes any that is free.", min=0, max=65535)
    ] = API_PORT,
    tokens_file: Annotated[
        Path | None, _setting("TOKENS_FILE", "The callers' bearer tokens, one on each line.")
    ] = None,
    cert_file: Annotated[Path | None, _setting("CERT_FILE", "A certificate, for HTTPS.")] = None,
    key_file: Annotated[Path | None, _setting("KEY_FILE", "The certificate's key.")] = None,
    client_ca_file: Annotated[
        Path | None, _setting("CLIENT_CA_FILE", "Admit only certificates from these authorities.")
    ] = None,
    rate: Annotated[
        int, _setting("RATE", "The most calls a second, for each token.", min=1)
    ] = 1_000,
    keep_alive_seconds: Annotated[
        int, _setting("KEEP_ALIVE_SECONDS", "Before an idle connection is closed.", min=1)
    ] = 75,
    drain_seconds: Annotated[
        int, _setting("DRAIN_SECONDS", "On SIGTERM, to go on serving while unready.", min=0)
    ] = 5,
    kafka: KafkaOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Take requests and other events over HTTP, and return the workers' answers."""
    require("the API", "api", "starlette", "uvicorn", "httptools", "uvloop")
    start_logging()

    from paynopay_contracts.api import MAX_WAIT_MS
    from paynopay_engine.api.app import Api
    from paynopay_engine.api.callers import Callers, read_tokens
    from paynopay_engine.api.exchange import Exchange
    from paynopay_engine.api.reading import BODY_SECONDS
    from paynopay_engine.http_server import Patience, Server
    from paynopay_engine.servers.connection import Connection
    from paynopay_engine.servers.kafka.clients import patiently
    from paynopay_engine.servers.kafka.gateway import KafkaGateway
    from paynopay_engine.servers.kafka.log import KafkaLog
    from paynopay_engine.worker.heap import keep_memory_warm

    if not (tokens_file or client_ca_file):
        raise PaynopayError(
            "say who may call, with --tokens-file or --client-ca-file."
            " `openssl rand -hex 32 > tokens` makes a token."
        )
    callers = Callers(read_tokens(tokens_file) if tokens_file else (), rate)
    connection = Connection.of(kafka=kafka, name=name)
    if connection.live != connection:
        raise PaynopayError(f"{name} is a shadow, which gives no answers: name the live workers")
    server = Server(
        host,
        port,
        cert_file=cert_file,
        key_file=key_file,
        client_ca_file=client_ca_file,
        patience=Patience(keep_alive_seconds, drain_seconds, BODY_SECONDS + MAX_WAIT_MS // 1000),
    )
    if server.in_the_clear:
        logger.warning("tokens and payments will cross the network in the clear: give --cert-file")
    log = KafkaLog(connection).open(create=False)
    if problem := log.output_problem("answers"):
        raise PaynopayError(f"the API needs the answers topic: {problem}")
    log.open_replies()
    # A missing grant stops us here, and not at the first retry. A new broker needs a moment.
    patiently(partial(log.last_committed, 0))
    gateway = KafkaGateway(log)
    exchange = Exchange(gateway)
    app = Api(exchange, callers, server.is_stopping).app
    keep_memory_warm()
    logger.info("the API for %s is at %s", name, server.url)
    server.run(app, partial(gateway.run, exchange.hear))
    logger.info("stopped")
