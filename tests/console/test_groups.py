"""Roles and limits from a sign-in proxy's groups."""

import secrets
import urllib.request

import httpx2
import pytest

from ops.stack import Server
from ops.stack.environments import new_environment
from ops.stack.programs import Program
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.console.staff.groups import Groups
from paynopay_engine.console.staff.users import User
from paynopay_engine.console.web.auth import Proxy
from tests.console.browsing import running_console
from tests.console.desk import cheque, words
from tests.inline import InlineWorker

GROUPS = """
[[group]]
name = "Call centre"
role = "viewer"

[[group]]
name = "role:crédit"
role = "officer"
limits = { EUR = 500.10, JPY = 900 }

[[group]]
name = "seniors"
role = "officer"
limits = { EUR = 50_000 }
"""


@pytest.fixture
def groups(tmp_path):
    (tmp_path / "groups.toml").write_text(GROUPS)
    return tmp_path / "groups.toml"


@pytest.mark.parametrize(
    ("member_of", "user"),
    [
        (["Call centre", "staff"], User("x", "viewer")),
        (["Call centre", "role:crédit"], User("x", "officer", {"EUR": 500_10, "JPY": 900})),
        (["seniors", "role:crédit"], User("x", "officer", {"EUR": 50_000_00, "JPY": 900})),
        (["Seniors", ""], None),
    ],
)
def test_someone_has_the_highest_limits_of_their_groups(groups, member_of, user):
    assert Groups.read(groups).user("x", member_of) == user


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("limits = { EUR = 50_000 }", "", "line 11.*an officer needs limits"),
        ('"viewer"', '"viewer"\nlimits = { EUR = 1 }', "takes no limits"),
        ("500.10", "500.101", "more decimals than EUR"),
        ("JPY", "Yen", "not an ISO 4217"),
        ("50_000", "-1", "line 14"),
        ("seniors", "CN=seniors,OU=staff", "line 12.*no comma"),
        (GROUPS, "", "group"),
    ],
)
def test_a_mistake_in_the_groups_is_told_with_its_place(groups, old, new, told):
    groups.write_text(GROUPS.replace(old, new))
    with pytest.raises(PaynopayError, match=told):
        Groups.read(groups)


def test_groups_count_only_from_the_proxy_and_then_alone(open_desk, groups):
    desk = open_desk(proxy=Proxy.of(["10.0.0.1"], "X-User", groups))
    senior = {"X-User": "newcomer", "X-Forwarded-Groups": "staff, seniors"}
    assert "newcomer officer" in words(desk.browser(address="10.0.0.1").get("/", headers=senior))
    for address, headers in (
        ("10.0.0.2", senior),
        ("10.0.0.1", senior | {"X-User": ""}),
        ("10.0.0.1", {"X-User": "officer-1"}),  # though the console has such a user
    ):
        assert desk.browser(address=address).get("/", headers=headers).status_code == 403


class IdentityProvider(Server):
    """The last mock that runs on Python 3.11 needs an older authlib than the registry's client."""

    def _prepare(self):
        python = new_environment(self.folder / "env", ["oidc-provider-mock==0.3.4", "authlib<1.7"])
        return [str(python.with_name("oidc-provider-mock")), "--port", str(self.port)]

    def _is_ready(self):
        with urllib.request.urlopen(f"http://{self.address}", timeout=1):
            return True


class OAuth2Proxy(Server):
    def __init__(self, folder, issuer, upstream):
        super().__init__(folder)
        self.url = f"http://{self.address}"
        self._settings = {
            "provider": "oidc",
            "oidc-issuer-url": issuer,
            "client-id": "paynopay",
            "client-secret": "synthetic",
            "scope": "openid email groups",
            "email-domain": "*",
            "cookie-secret": secrets.token_hex(16),
            "cookie-secure": "false",
            "http-address": self.address,
            "redirect-url": f"{self.url}/oauth2/callback",
            "skip-provider-button": "true",
            "upstream": upstream,
        }

    def _prepare(self):
        program = Program("oauth2-proxy", 7, "oauth2-proxy").locate()
        return [str(program), *(f"--{name}={value}" for name, value in self._settings.items())]

    def _is_ready(self):
        with urllib.request.urlopen(f"{self.url}/ping", timeout=1):
            return True


@pytest.mark.heavy
def test_behind_oauth2_proxy_two_people_whom_nobody_added_recommend_and_approve(
    start_server, open_tab, bank, reviewing_bundle, groups, tmp_path
):
    def signed_in(name, member_of, **options):
        claims = {"email": f"{name}@bank.example", "groups": member_of}
        httpx2.put(f"{issuer}/users/{name}", json=claims, trust_env=False).raise_for_status()
        tab = open_tab(proxy.url, None, **options)
        # The provider's own page asks another host for its styles.
        tab.page.route("https://**", lambda route: route.abort())
        tab.item("a").page.locator("input[name=sub]").first.fill(name)
        return tab.press("Enter")

    options = "--trusted-proxy", "127.0.0.1", "--user-header", "X-Forwarded-Email"
    bank.publish([cheque("a", 2_000_00)])
    with (
        IdentityProvider(tmp_path / "provider") as provider,
        InlineWorker(bank, reviewing_bundle) as worker,
        running_console(bank, tmp_path / "console", *options, "--groups", groups) as url,
    ):
        issuer = f"http://localhost:{provider.port}"
        proxy = start_server(OAuth2Proxy(tmp_path / "proxy", issuer, url))
        worker.drain()
        claiming = {"X-Forwarded-Groups": "seniors", "X-Forwarded-Email": "senior@bank.example"}
        outsider = signed_in("outsider", [], extra_http_headers=claiming)
        outsider.shows("outsider@bank.example is in no group")

        junior = signed_in("junior", ["Call centre", "role:crédit"])
        junior.go("/").shows("above your limit")
        junior.item("a").decide("pay")
        worker.drain()
        senior = signed_in("senior", ["seniors"])
        senior.shows("junior@bank.example recommends: pay")
        senior.decide("pay")
        worker.drain()
    final = bank.read("decisions")[-1]
    assert (final["officer"], final["recommended_by"]) == (
        "senior@bank.example",
        "junior@bank.example",
    )
