"""The pages for signing in and out."""

import logging
import math
import secrets
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from paynopay_engine.console.staff.sessions import ThrottledError
from paynopay_engine.console.web.auth import SESSION_COOKIE, VISIT_COOKIE
from paynopay_engine.console.web.site import Admitted, Site, TheSite, back_to

logger = logging.getLogger(__name__)
router = APIRouter()

Field = Annotated[str, Form()]
_UNSENT = "Your session had ended, so your decision or recommendation was not sent. Sign in again."


@router.get("/login")
def login_form(request: Request, site: TheSite, then: str = "/", unsent: bool = False) -> Response:
    return _form(request, site, then, problem=_UNSENT if unsent else "")


@router.post("/login")
def login(
    request: Request,
    site: TheSite,
    name: Field = "",
    password: Field = "",
    token: Field = "",
    then: Field = "/",
) -> Response:
    auth, visit = site.auth, request.cookies.get(VISIT_COOKIE)
    auth.check_form(request, token, visit and auth.sessions.users.sign(f"visit:{visit}"))
    if auth.proxy.user_header:
        return RedirectResponse("/", 303)
    name, address = name.strip(), auth.address(request)
    try:
        session = auth.sessions.begin(name, password, address)
    except ThrottledError as error:
        site.counters.sign_ins["throttled"].inc()
        problem = f"Too many attempts. Try again in {math.ceil(error.seconds / 60)} min."
        refusal = _form(request, site, then, 429, name, problem)
        refusal.headers["Retry-After"] = str(error.seconds)
        return refusal
    site.counters.sign_ins["ok" if session else "wrong"].inc()
    if session is None:
        logger.warning("a sign-in from %r failed", address)
        return _form(request, site, then, 401, name, "The name or the password is wrong.")
    logger.info("%s signed in from %r", name, address)
    response = back_to(then)
    auth.set_cookie(request, response, SESSION_COOKIE, session)
    return response


@router.post("/logout")
def logout(request: Request, site: TheSite, visitor: Admitted, token: Field = "") -> Response:
    site.auth.check_form(request, token, visitor.form_token)
    site.auth.sessions.end(request.cookies.get(SESSION_COOKIE, ""))
    response = RedirectResponse("/login", 303)
    response.delete_cookie(SESSION_COOKIE)
    return response


def _form(
    request: Request, site: Site, then: str, code: int = 200, name: str = "", problem: str = ""
) -> Response:
    if site.auth.proxy.user_header:
        return RedirectResponse("/", 303)
    visit = request.cookies.get(VISIT_COOKIE) or secrets.token_urlsafe(16)
    token = site.auth.sessions.users.sign(f"visit:{visit}")
    response = site.page(
        "login.html", None, code, token=token, then=then, name=name, problem=problem
    )
    site.auth.set_cookie(request, response, VISIT_COOKIE, visit)
    return response
