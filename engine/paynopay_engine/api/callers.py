"""Who may call, and how often."""

import re
import time
from collections.abc import Callable, Sequence
from hashlib import sha256
from pathlib import Path

from paynopay_contracts.errors import PaynopayError

_TOKEN = re.compile(r"[A-Za-z0-9._~+/=-]{32,}")


class Allowance:
    """Lets through `rate` calls a second, and as many at once after a quiet second."""

    def __init__(self, rate: int, clock: Callable[[], float]) -> None:
        self._rate, self._clock = rate, clock
        self._left, self._counted_at = float(rate), clock()

    def take(self) -> bool:
        now = self._clock()
        self._left = min(self._rate, self._left + (now - self._counted_at) * self._rate)
        self._counted_at, allowed = now, self._left >= 1
        self._left -= allowed
        return allowed


class Callers:
    def __init__(
        self, tokens: Sequence[str], rate: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        """Each token has a rate of its own. With none, TLS admits callers, and they share one."""
        # By hash, so that the time of a look-up tells nothing of a token.
        self._by_token = {_hash(token): Allowance(rate, clock) for token in tokens}
        self._shared = None if tokens else Allowance(rate, clock)

    def find(self, authorization: str) -> Allowance | None:
        scheme, _, token = authorization.partition(" ")
        named = self._by_token.get(_hash(token.strip())) if scheme.lower() == "bearer" else None
        return self._shared or named


def read_tokens(path: Path) -> list[str]:
    """Read one token from each line that is not blank or a comment. No error quotes a line."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    tokens = {n: one for n, line in enumerate(lines, 1) if (one := line.partition("#")[0].strip())}
    advice = "Write one on each line, as UTF-8: `openssl rand -hex 32` makes one."
    for number, token in tokens.items():
        if not _TOKEN.fullmatch(token):
            raise PaynopayError(
                f"{path}, line {number}: a token is 32 or more letters, digits or ._~+/=-. {advice}"
            )
    if not tokens:
        raise PaynopayError(f"{path} holds no token. {advice}")
    return list(tokens.values())


def _hash(token: str) -> bytes:
    return sha256(token.encode()).digest()
