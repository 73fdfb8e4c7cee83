"""The sockets on which our HTTP servers listen."""

import os
import socket
from collections.abc import Sequence

from paynopay_contracts.errors import PaynopayError

_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Listener:
    """A socket on the first of these ports that is free. The host `::` is IPv6 and IPv4 at once."""

    def __init__(self, host: str, ports: Sequence[int]) -> None:
        """Raises PaynopayError, which says where and why."""
        host = host.removeprefix("[").removesuffix("]")
        if host == "::" and not socket.has_dualstack_ipv6():  # a kernel with no IPv6
            host = "0.0.0.0"
        for port in ports:
            try:
                self.socket = _listen(host, port)
                break
            except socket.gaierror as error:
                cause = error.strerror
            except OSError as error:
                cause = os.strerror(error.errno or 0)
            except UnicodeError:
                cause = "it is no address or host name"
        else:
            raise PaynopayError(f"{_authority(host, port)}: {cause}")
        self.address, port = self.socket.getsockname()[:2]
        # A wildcard is no address to open in a browser.
        self.authority = _authority(_LOOPBACK_FOR.get(self.address, host), port)


def _listen(host: str, port: int) -> socket.socket:
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    family, *_, address = min(found, key=lambda one: one[0] != socket.AF_INET)  # a name with both
    return socket.create_server(address, family=family, dualstack_ipv6=address[0] == "::")


def _authority(host: str, port: int) -> str:
    return f"[{host.replace('%', '%25')}]:{port}" if ":" in host else f"{host}:{port}"
