"""One request to a server on loopback."""

from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection

from ops.stack.ports import HOST


def http_get(port: int, path: str) -> bytes | None:
    """The body of the answer, or None unless its status is 200."""
    with closing(HTTPConnection(HOST, port, timeout=5)) as connection:
        connection.request("GET", path)
        answer = connection.getresponse()
        return answer.read() if answer.status == HTTPStatus.OK else None
