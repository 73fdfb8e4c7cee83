"""Free loopback ports."""

import random
import socket
from pathlib import Path

from ops.stack.errors import ServerFailed

HOST = "127.0.0.1"

# Below the ports of outgoing connections, which could take a server's while it restarts.
_CANDIDATES = range(12_000, 32_000)
_handed_out: set[int] = set()


def is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


def free_port() -> int:
    # Not the shared generator: processes that seed it alike would pick the same ports.
    for port in random.SystemRandom().sample(_CANDIDATES, 100):
        if port not in _handed_out and is_free(port):
            _handed_out.add(port)
            return port
    raise ServerFailed(f"No port could be opened on {HOST}. Check that loopback is up.")


def remembered_port(file: Path) -> int:
    """The port written in `file` if it is still free, else a new one, which is written there."""
    earlier = file.read_text().strip() if file.exists() else ""
    port = int(earlier) if earlier.isdigit() and is_free(int(earlier)) else free_port()
    _handed_out.add(port)
    file.write_text(f"{port}\n")
    return port
