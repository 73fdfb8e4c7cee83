"""How a long-running command writes its log: as text, or as one JSON object a line."""

import io
import json
import logging
import os
import sys
import threading
from datetime import UTC, datetime
from types import TracebackType

from paynopay_contracts.errors import PaynopayError

_logger = logging.getLogger("paynopay")


def json_is_wanted() -> bool:
    return _format() == "json"


def start_logging() -> None:
    """Send the log to standard error. As JSON, it takes in all else that Python writes there."""
    if _format() == "text":
        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    elif _format() != "json":
        raise PaynopayError(f"PAYNOPAY_LOG_FORMAT must be text or json, not {_format()!r}")
    elif not isinstance(sys.stderr, _LoggedLines):
        handler = logging.StreamHandler()
        handler.setFormatter(_JsonFormatter())
        logging.basicConfig(level=logging.INFO, handlers=[handler])
        logging.captureWarnings(True)
        sys.excepthook = _log_uncaught
        threading.excepthook = lambda raised: _log_uncaught(*raised[:3])
        sys.stderr = _LoggedLines()


def _format() -> str:
    return os.environ.get("PAYNOPAY_LOG_FORMAT", "").lower() or "text"


def _log_uncaught(_: object, error: BaseException | None, __: TracebackType | None) -> None:
    _logger.critical("unexpected error: %r", error, exc_info=error)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        return json.dumps(fields)  # in ASCII, so no character can end the line


class _LoggedLines(io.TextIOBase):
    """Stands in for standard error, and logs each line that is written to it."""

    def __init__(self) -> None:
        self._unfinished = ""

    def write(self, text: str) -> int:
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        for line in filter(None, lines):
            logging.getLogger("stderr").info("%s", line)
        return len(text)
