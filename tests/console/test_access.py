import re
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.console.staff import sessions
from paynopay_engine.console.staff.users import User
from paynopay_engine.console.web.auth import SESSION_COOKIE, Proxy
from tests.console.desk import PASSWORD, add_namesake, cheque, form_token, words

PAGES = ("/", "/search?q=A", "/today", "/account?id=A", "/item?account=A&item=a")
PROXY = Proxy.of(["10.0.0.0/30"], "X-User")


def signed_in(browser, **headers):
    return browser.get("/", headers=headers).url.path == "/"


def test_everything_needs_a_login(desk):
    desk.happen(cheque("a"))
    stranger = desk.browser(headers={"X-User": "officer-1"})
    assert {stranger.get(page).url.path for page in PAGES} == {"/login"}
    fields = {"action": "pay", "revision": 1, "reason": "x"}
    assert stranger.post(PAGES[-1], data=fields).url.path == "/login"
    assert {stranger.get(page).status_code for page in ("/docs", "/openapi.json")} == {404}
    assert desk.answers() == []


def test_no_page_may_be_cached_or_framed_or_load_from_another_host(desk, officer):
    desk.happen(cheque("a"))
    for page in map(officer.get, (*PAGES, "/login", "/missing")):
        policy = page.headers["content-security-policy"]
        assert set(re.findall(r" ([^ ;]+)(?=;|$)", policy)) == {"'none'", "'self'"}
        assert "frame-ancestors 'none'" in policy
        assert page.headers["cache-control"] == "no-store"
        for address in re.findall(r'(?:src|href)="([^"]*)"', page.text):
            assert officer.get(address.replace("&amp;", "&")).url.host == "testserver"


def test_a_login_leads_back_to_our_own_pages_only(desk):
    assert desk.browser().sign_in("viewer-1", then="/search?q=a%2Fb").url.query == b"q=a%2Fb"
    for elsewhere in ("//other.example", "https://other.example", "/\\other.example"):
        assert desk.browser().sign_in("viewer-1", then=elsewhere).url == "http://testserver/"


def test_a_wrong_password_and_an_unknown_name_get_the_same_answer(desk):
    wrong, unknown = (desk.browser().sign_in(name, "guess") for name in ("officer-1", "nobody"))
    assert (wrong.status_code, words(wrong)) == (unknown.status_code, words(unknown))
    assert wrong.status_code == 401


def test_capitals_make_no_second_user_and_no_more_guesses(desk):
    desk.users.add(User("Élodie", "viewer"), PASSWORD)
    with pytest.raises(PaynopayError, match="Élodie exists already"):
        desk.users.add(User("élodie", "officer", {"EUR": 1}), PASSWORD)
    assert "Élodie viewer" in words(desk.browser().sign_in("ÉLODIE"))
    for name in ("Officer-1", "oFficer-1", "ofFicer-1", "offIcer-1", "offiCer-1"):
        desk.browser().sign_in(name, "guess")
    assert desk.browser().sign_in("officer-1").status_code == 429


def test_namesakes_in_an_older_file_keep_their_own_limits_and_are_one_officer(desk):
    add_namesake(desk.users, "officer-2", "Officer-1")
    desk.happen(cheque("a", 600_00))
    junior, namesake = desk.browser("officer-1"), desk.browser("Officer-1")
    assert desk.browser().sign_in("OFFICER-1").status_code == 401
    junior.decide("a")
    assert "Your recommendation to pay" in words(namesake.item("a"))
    assert namesake.decide("a", power="decide").status_code == 403
    assert desk.users.named("officer-1").limits_minor == {"EUR": 500_00}


def test_guessing_at_a_name_is_throttled_for_a_while(desk):
    for attempt in range(sessions.TRIES_A_NAME):
        desk.browser(address=f"192.0.2.{attempt}").sign_in("officer-1", "guess")
    assert desk.browser().sign_in("officer-1").status_code == 429
    assert desk.browser().sign_in("officer-2").status_code == 200
    desk.seconds_on = sessions.THROTTLE_SECONDS
    assert desk.browser().sign_in("officer-1").status_code == 200


def test_a_new_password_lifts_a_lock_out(desk):
    for name in ["officer-1", "officer-2"] * sessions.TRIES_A_NAME:
        desk.browser().sign_in(name, "guess")
    desk.users.set_password("officer-1", PASSWORD)
    assert desk.browser().sign_in("officer-1").status_code == 200
    assert desk.browser().sign_in("officer-2").status_code == 429


def test_health_and_metrics_need_no_login_and_name_nobody(desk, officer):
    desk.happen(cheque("private", account="private"), cheque("a"))
    officer.decide("a")
    stranger = desk.browser()
    assert stranger.get("/healthz").text == "ok\n"
    text = stranger.get("/metrics").text
    families = {one.name: one for one in text_string_to_metric_families(text)}
    values = {(s.name, *s.labels.values()): s.value for f in families.values() for s in f.samples}
    assert values["paynopay_console_open_reviews",] == 2
    assert values["paynopay_console_up_to_date",] == 1
    assert values["paynopay_console_answers_total", "sent"] == 1
    assert not re.search("private|officer-1", text)
    manual = (Path(__file__).parents[2] / "docs/operations/console.md").read_text()
    listed = set(re.findall(r"^\| `(paynopay_\w+)`", manual, re.MULTILINE))
    assert listed == {name for name, *_ in values if not name.endswith("_created")}


def test_guessing_from_an_address_is_throttled_whatever_it_claims_to_be(desk, monkeypatch):
    monkeypatch.setattr(sessions, "TRIES_AN_ADDRESS", 3)
    for attempt in range(3):
        desk.browser(headers={"X-Forwarded-For": f"10.1.1.{attempt}"}).sign_in(f"user-{attempt}")
    assert desk.browser().sign_in("officer-1").status_code == 429
    assert desk.browser(address="192.0.2.8").sign_in("officer-1").status_code == 200


def test_an_idle_session_ends_though_its_page_refreshes_itself(desk, officer):
    desk.seconds_on = sessions.IDLE_SECONDS - 600
    assert signed_in(officer, **{"X-Refresh": "1"})
    desk.seconds_on = sessions.IDLE_SECONDS
    assert not signed_in(officer)


def test_a_busy_session_ends_too(desk, officer):
    for desk.seconds_on in range(0, sessions.LONGEST_SECONDS, sessions.IDLE_SECONDS // 2):
        assert signed_in(officer)
    desk.seconds_on = sessions.LONGEST_SECONDS
    assert not signed_in(officer)


def test_a_session_ends_on_sign_out_on_a_new_password_and_on_removal(desk):
    leaving, changed, removed = map(desk.browser, ("viewer-1", "officer-1", "officer-2"))
    copy = desk.browser(cookies={SESSION_COOKIE: leaving.cookies[SESSION_COOKIE]})
    assert signed_in(copy)
    leaving.post("/logout", data={"token": form_token(leaving.get("/"))})
    desk.users.set_password("officer-1", "another long password")
    desk.users.remove("officer-2")
    desk.users.add(User("officer-2", "viewer"), PASSWORD)
    assert not any(map(signed_in, (copy, changed, removed)))


def test_a_lowered_limit_holds_at_once(desk, officer):
    desk.happen(cheque("a"))
    desk.users.change(User("officer-1", "officer", {"EUR": 1_00}))
    assert officer.decide("a", power="decide").status_code == 403


def test_a_form_needs_its_own_sessions_token_and_our_own_site(desk, officer):
    desk.happen(cheque("a"))
    anothers = form_token(desk.browser("officer-2").get("/"))
    answers = [officer.decide("a", token=token) for token in ("", "é", anothers)]
    answers.append(officer.decide("a", headers={"Sec-Fetch-Site": "same-site"}))
    answers.append(officer.post("/logout"))
    answers.append(desk.browser().post("/login", data={"name": "viewer-1", "password": PASSWORD}))
    assert {answer.status_code for answer in answers} == {403}
    assert desk.answers() == []


def test_secrets_are_stored_only_as_hashes_in_private_files(desk):
    browser = desk.browser(base_url="https://testserver")
    cookie = browser.sign_in("officer-1").history[0].headers["set-cookie"]
    assert all(flag in cookie for flag in ("HttpOnly", "SameSite=lax", "Secure"))
    stored = b"".join(path.read_bytes() for path in desk.folder.iterdir())
    assert b"$argon2id$" in stored
    assert PASSWORD.encode() not in stored
    assert browser.cookies[SESSION_COOKIE].encode() not in stored
    assert {path.stat().st_mode & 0o777 for path in desk.folder.iterdir()} == {0o600}


def test_a_trusted_proxy_signs_in_known_users_with_their_own_limits(open_desk):
    desk = open_desk(proxy=PROXY)
    desk.happen(cheque("a"), cheque("large", 600_00))
    officer = desk.browser(address="10.0.0.1", headers={"X-User": "Officer-1"})
    assert officer.decide("large", power="decide").status_code == 403
    assert officer.decide("a", token="").status_code == 403
    officer.decide("a")
    desk.happen()
    assert [d.officer for d in desk.decisions()] == [None, None, "officer-1"]


@pytest.mark.parametrize(
    ("address", "headers"),
    [
        ("10.0.0.9", [("X-User", "officer-1"), ("X-Forwarded-For", "10.0.0.1")]),
        ("10.0.0.1", []),
        ("10.0.0.1", [("X-User", "nobody")]),
        ("10.0.0.1", [("X-User", "officer-1"), ("X-User", "viewer-1")]),
    ],
)
def test_a_header_counts_only_from_the_proxy_and_for_one_known_user(open_desk, address, headers):
    browser = open_desk(proxy=PROXY).browser(address=address)
    assert {browser.get(page, headers=headers).status_code for page in (*PAGES, "/login")} == {403}


@pytest.mark.parametrize("addresses", [[], ["0.0.0.0/0"], ["proxy.example"]])
def test_a_header_cannot_be_trusted_from_everyone(addresses):
    with pytest.raises(PaynopayError, match="--trusted-proxy"):
        Proxy.of(addresses, "X-User")
