"""The web application: its pages, and what holds for all of them."""

from collections.abc import Awaitable, Callable
from urllib.parse import urlencode

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from paynopay_engine.console.web import answering, item, lists, probes, signing_in
from paynopay_engine.console.web.auth import SignInNeededError, address_of
from paynopay_engine.console.web.site import Site, admit

_MAX_FORM_BYTES = 32 * 1024
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def build_app(site: Site) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.site = site
    app.include_router(probes.router)
    app.include_router(signing_in.router)
    app.include_router(answering.router)  # it admits for itself, to hear of ended sessions
    for router in (lists.router, item.router):
        app.include_router(router, dependencies=[Depends(admit)])
    app.mount("/static", StaticFiles(packages=[("paynopay_engine.console.web", "static")]))

    def problem(request: Request, code: int, text: str) -> Response:
        visitor = getattr(request.state, "visitor", None)
        return site.page("problem.html", visitor, code, missing=code == 404, text=text)

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        length = request.headers.get("content-length", "0")
        small = length.isdecimal() and int(length) <= _MAX_FORM_BYTES
        if small and "transfer-encoding" not in request.headers:
            response = await answer(request)
        else:
            response = problem(request, 413, "That form is too long, or does not give its length.")
        response.headers.update(_HEADERS)
        return response

    @app.exception_handler(SignInNeededError)
    def sign_in_first(request: Request, error: SignInNeededError) -> Response:
        query = {"then": address_of(request)} | ({"unsent": "true"} if error.unsent else {})
        return RedirectResponse(f"/login?{urlencode(query)}", 303)

    @app.exception_handler(HTTPException)
    def refused(request: Request, error: HTTPException) -> Response:
        text = "There is no such page." if error.detail == "Not Found" else error.detail
        return problem(request, error.status_code, text)

    @app.exception_handler(RequestValidationError)
    def malformed(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return problem(request, 422, f"Check the {first['loc'][-1]}: {first['msg']}.")

    @app.exception_handler(Exception)
    def failed(request: Request, _: Exception) -> Response:
        """Answer outside `guard`. The server then logs the error."""
        text = (
            "The console failed, and its log says why. If you were sending a decision, open the"
            " item again to see whether it arrived."
        )
        response = problem(request, 500, text)
        response.headers.update(_HEADERS)
        return response

    return app
