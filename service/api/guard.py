"""Who may call: the Host and Origin checks, and the token."""

import hashlib
import secrets
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from opverify.service.api.errors import Refusal, refuse
from opverify.service.loopback import is_loopback
from opverify.service.settings import Settings

_COOKIE = "opverify"
_PUBLIC = ("/healthz", "/static/style.css", "/static/icon.svg", "/static/login.js")
_LOGIN_BODY_BYTES = 4096
_LOGIN_PAGE = Path(__file__).parents[1] / "dashboard" / "login.html"


def _authority(url: str) -> tuple[str, str]:
    """A URL's host name, without and with its port."""
    try:
        parts = urlsplit(url)
        return parts.hostname or "", parts.netloc.lower()
    except ValueError:
        return "", ""


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._token = app, settings.token
        self._hosts = settings.allowed_host_names
        # Off loopback the server cannot know its names, and the token already defeats DNS rebinding.
        self._any_host = bool(settings.token) and not is_loopback(settings.host) and not self._hosts
        # Cookies go to every port of a host, so the token itself is never put in one.
        self._session = hashlib.sha256(f"session {self._token}".encode()).hexdigest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        own_answer = None
        if scope["type"] == "http":
            request = Request(scope, receive)
            own_answer = self._refuse_other_sites(request) or await self._ask_for_token(request)
        await (own_answer or self._app)(scope, receive, send)

    def _refuse_other_sites(self, request: Request) -> Response | None:
        host_name, host = _authority("//" + request.headers.get("host", ""))
        if not (self._any_host or is_loopback(host_name) or host_name in self._hosts):
            detail = "the Host header names another server; see allowed_hosts"
            return refuse(400, Refusal(detail=detail, code="wrong_host"))
        if "origin" in request.headers:
            origin_name, origin = _authority(request.headers["origin"])
            if origin != host and origin_name not in self._hosts:
                detail = "requests from pages of another origin are refused"
                return refuse(403, Refusal(detail=detail, code="wrong_origin"))
        return None

    async def _ask_for_token(self, request: Request) -> Response | None:
        """None if the request may go on to the application."""
        headers, path = request.headers, request.scope["path"]
        if not self._token or path in _PUBLIC:
            return None
        if path == "/login":
            return await self._log_in(request)
        if path == "/logout" and request.method == "POST":
            response = Response(status_code=204)
            response.delete_cookie(_COOKIE, httponly=True)
            return response
        scheme, _, credential = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and secrets.compare_digest(credential.encode("latin-1"), self._token.encode()):
            return None
        if secrets.compare_digest(request.cookies.get(_COOKIE, "").encode(), self._session.encode()):
            return None
        if request.method == "GET" and "text/html" in headers.get("accept", ""):
            return HTMLResponse(_LOGIN_PAGE.read_text(encoding="utf-8"), 401)
        detail = "this server needs its token: send 'Authorization: Bearer TOKEN'"
        return refuse(401, Refusal(detail=detail, code="wrong_token"))

    async def _log_in(self, request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > _LOGIN_BODY_BYTES:
                break
        offered = parse_qs(body.decode(errors="replace")).get("token", [""])[0].strip()
        if not secrets.compare_digest(offered.encode(), (self._token or "").encode()):
            return refuse(401, Refusal(detail="that is not this server's token", code="wrong_token"))
        response = Response(status_code=204)
        is_secure = request.headers.get("origin", "").startswith("https:")
        response.set_cookie(_COOKIE, self._session, httponly=True, samesite="lax", secure=is_secure)
        return response
