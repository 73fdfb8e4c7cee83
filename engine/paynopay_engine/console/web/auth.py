"""Who is asking, and whether a form came from one of our own pages."""

import hmac
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from pathlib import Path
from typing import NamedTuple, Self

from fastapi import HTTPException, Request, Response

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.console import GROUPS_HEADER
from paynopay_engine.console.staff.groups import Groups
from paynopay_engine.console.staff.sessions import Sessions
from paynopay_engine.console.staff.users import User

SESSION_COOKIE, VISIT_COOKIE = "paynopay_session", "paynopay_visit"
_LONGEST_NAME = 128


class SignInNeededError(Exception):
    """There is no session, or it has ended."""

    def __init__(self, *, unsent: bool = False) -> None:
        super().__init__()
        self.unsent = unsent  # the request held an answer to a review


class Visitor(NamedTuple):
    user: User
    form_token: str
    address: str  # of the page that they asked for


@dataclass(frozen=True)
class Proxy:
    """A trusted reverse proxy. With a `user_header`, it signs people in and passwords are off.

    With `groups` as well, its `groups_header` gives roles and limits, and the console's users none.
    """

    networks: tuple[IPv4Network | IPv6Network, ...] = ()
    user_header: str | None = None
    groups: Groups | None = None
    groups_header: str = GROUPS_HEADER

    @classmethod
    def of(
        cls,
        addresses: list[str],
        user_header: str | None,
        groups_file: Path | None = None,
        groups_header: str = GROUPS_HEADER,
    ) -> Self:
        if groups_file and not user_header:
            raise PaynopayError("--groups needs a proxy that signs people in: give --user-header")
        if user_header and not addresses:
            raise PaynopayError("anyone can send a header: name who may, with --trusted-proxy")
        try:
            networks = tuple(ip_network(address) for address in addresses)
        except ValueError as error:
            raise PaynopayError(
                f"--trusted-proxy takes an IP address or network: {error}"
            ) from None
        if any(network.prefixlen == 0 for network in networks):
            raise PaynopayError("--trusted-proxy takes the proxy's own addresses, not everyone's")
        groups = Groups.read(groups_file) if groups_file else None
        return cls(networks, user_header or None, groups, groups_header)

    def sent(self, request: Request) -> bool:
        try:
            peer = ip_address(request.client.host if request.client else "")
        except ValueError:
            return False
        if isinstance(peer, IPv6Address):
            peer = peer.ipv4_mapped or peer
        return any(peer in network for network in self.networks)

    def says(self, request: Request, header: str) -> str | None:
        """Return a header's last value, which is the proxy's: a client may have sent the rest."""
        values = request.headers.getlist(header) if self.sent(request) else []
        return values[-1].rpartition(",")[2].strip() if values else None


@dataclass(frozen=True)
class Auth:
    sessions: Sessions
    proxy: Proxy

    def admit(self, request: Request) -> Visitor:
        if self.proxy.user_header:
            user = self._vouched_for(request, self.proxy.user_header)
            return Visitor(
                user, self.sessions.users.sign(f"proxy:{user.name}"), address_of(request)
            )
        token = request.cookies.get(SESSION_COOKIE)
        active = "x-refresh" not in request.headers
        if not token or not (known := self.sessions.user(token, active=active)):
            raise SignInNeededError
        return Visitor(known, self._form_token(token), address_of(request))

    def sender_on_ended_session(self, request: Request, sent: str) -> User | None:
        """Find whose form this is, if its session has timed out. That admits them to nothing."""
        token = request.cookies.get(SESSION_COOKIE)
        if token and _is_our_form(request, sent, self._form_token(token)):
            return self.sessions.owner(token)
        return None

    def check_form(self, request: Request, sent: str, expected: str | None) -> None:
        if not _is_our_form(request, sent, expected):
            raise HTTPException(
                403,
                "Nothing was sent: that form is out of date, or came from another site."
                " Reload it and try again.",
            )

    def address(self, request: Request) -> str:
        peer = request.client.host if request.client else ""
        return self.proxy.says(request, "x-forwarded-for") or peer

    def set_cookie(self, request: Request, response: Response, name: str, value: str) -> None:
        secure = "https" in (request.url.scheme, self.proxy.says(request, "x-forwarded-proto"))
        response.set_cookie(name, value, httponly=True, samesite="lax", secure=secure)

    def _form_token(self, session: str) -> str:
        return self.sessions.users.sign(f"session:{session}")

    def _vouched_for(self, request: Request, header: str) -> User:
        proxy = self.proxy
        names = _texts(request, header) if proxy.sent(request) else []
        if len(names) != 1 or not (0 < len(names[0]) <= _LONGEST_NAME and names[0].isprintable()):
            raise HTTPException(403, "Open the console through the bank's sign-in proxy.")
        (name,) = names
        if proxy.groups:
            listed = ",".join(_texts(request, proxy.groups_header)).split(",")
            user, why = (
                proxy.groups.user(name, map(str.strip, listed)),
                "is in no group that may use",
            )
        else:
            user, why = self.sessions.users.find(name), "is not a user of"
        if user is None:
            raise HTTPException(403, f"{name} {why} this console. Ask to be added.")
        return user


def address_of(request: Request) -> str:
    return request.url.path + (f"?{request.url.query}" if request.url.query else "")


def _is_our_form(request: Request, sent: str, expected: str | None) -> bool:
    ours = request.headers.get("sec-fetch-site", "same-origin") in ("same-origin", "none")
    return bool(ours and expected and hmac.compare_digest(sent.encode(), expected.encode()))


def _texts(request: Request, header: str) -> list[str]:
    """Read a header's values as the UTF-8 that proxies send."""
    return [v.encode("latin-1").decode(errors="replace") for v in request.headers.getlist(header)]
