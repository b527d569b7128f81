"""All that a link reaches: one page, the offer, the libraries' files and the jobs, under one secret path.

It shares no route, store or token with the service.
"""

import asyncio
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from opverify.errors import LimitExceeded, OpverifyError
from opverify.service.browser.channel import Channel, TurnedAway
from opverify.service.browser.messages import Greeting, Offer, Reply
from opverify.types import wire

_DASHBOARD = Path(__file__).parents[1] / "dashboard"
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_STATIC = {
    file.relative_to(_DASHBOARD).as_posix(): file
    for file in [*(_DASHBOARD / "browser").rglob("*"), _DASHBOARD / "tensors.js", _DASHBOARD / "icon.svg"]
    if file.suffix in _TYPES
}
_HEADERS = {
    # Libraries compile WebAssembly and make functions from text, but can reach no other server.
    "Content-Security-Policy": "default-src 'self' blob: data:; script-src 'self' blob: data: 'unsafe-eval'; "
    "frame-ancestors 'none'; base-uri 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
# A reload or a new worker then needs no download. The secret in the path keeps other commands' files apart.
_KEPT = {"Cache-Control": "private, max-age=86400, immutable"}
_GREETING_BYTES = 16 << 10
_SHORTEST_KEY, _LONGEST_KEY = 16, 64


@dataclass
class Site:
    secret: str
    offer: Offer
    files: Mapping[str, bytes]
    """By digest, and gzipped if the site `compresses`."""
    channel: Channel
    most_bytes: int
    compresses: bool
    _upload: asyncio.Task[bytes] | None = None

    def app(self) -> ASGIApp:
        routes = [
            Route("/{secret}/", self._page),
            Route("/{secret}/static/{name:path}", self._static),
            Route("/{secret}/offer", self._offer),
            Route("/{secret}/join", self._join, methods=["POST"]),
            Route("/{secret}/files/{digest}", self._file),
            Route("/{secret}/exchange", self._exchange, methods=["POST"]),
        ]
        inner = Starlette(
            routes=routes,
            middleware=[Middleware(GZipMiddleware, compresslevel=1)] if self.compresses else [],
            exception_handlers={OpverifyError: _refuse, 404: _not_found, ClientDisconnect: _not_found},
        )

        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            offered = scope["path"].removeprefix("/").partition("/")[0]
            is_invited = secrets.compare_digest(offered.encode(errors="replace"), self.secret.encode())
            await (inner if is_invited else _not_found())(scope, receive, send)

        return guarded

    async def _page(self, request: Request) -> Response:
        return Response(_STATIC["browser/job/index.html"].read_bytes(), headers=_HEADERS, media_type="text/html")

    async def _static(self, request: Request) -> Response:
        if (file := _STATIC.get(request.path_params["name"])) is None:
            raise HTTPException(404)
        return Response(file.read_bytes(), headers=_HEADERS | _KEPT, media_type=_TYPES[file.suffix])

    async def _offer(self, request: Request) -> Response:
        return Response(self.offer.model_dump_json(), headers=_HEADERS, media_type=wire.JSON)

    async def _join(self, request: Request) -> Response:
        keys = _keys(request)
        self.channel.join(*keys, wire.from_json(Greeting, await _body(request, _GREETING_BYTES)))
        return Response(headers=_HEADERS)

    async def _file(self, request: Request) -> Response:
        self.channel.admit(*_keys(request))
        if (content := self.files.get(request.path_params["digest"])) is None:
            raise HTTPException(404)
        # Writing a runtime to the disk cache takes longer than fetching it from this machine.
        headers = _HEADERS | _KEPT | {"Content-Encoding": "gzip"} if self.compresses else _HEADERS
        return Response(content, headers=headers, media_type=wire.SAFETENSORS)

    async def _exchange(self, request: Request) -> Response:
        holder, page = _keys(request)
        self.channel.admit(holder, page)
        body = await self._latest_upload(request)
        reply = wire.from_safetensors(Reply, body, wire.REQUEST_KEY) if body else None
        job = await self.channel.exchange(holder, page, reply)
        return Response(job, headers=_HEADERS, media_type=wire.SAFETENSORS)

    async def _latest_upload(self, request: Request) -> bytes:
        """A page has one request under way, so an earlier upload is a dead one, and its memory is given back."""
        if self._upload:
            self._upload.cancel()
        self._upload = upload = asyncio.create_task(_body(request, self.most_bytes))
        await asyncio.wait([upload])
        if upload.cancelled():
            raise ClientDisconnect
        return upload.result()


def _keys(request: Request) -> tuple[str, str]:
    """Of the browser, and of its page since it was last loaded."""
    holder, page = request.headers.get("x-holder", ""), request.headers.get("x-page", "")
    if not all(_SHORTEST_KEY <= len(key) <= _LONGEST_KEY for key in (holder, page)):
        raise TurnedAway("Open the link in a browser.")
    return holder, page


async def _body(request: Request, most_bytes: int) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > most_bytes:
            raise LimitExceeded("body", f"it is larger than {most_bytes:,} bytes")
    return bytes(body)


def _refuse(request: Request, problem: Exception) -> Response:
    assert isinstance(problem, OpverifyError)
    status = 409 if isinstance(problem, TurnedAway) else 422
    return JSONResponse({"detail": str(problem), "code": problem.code}, status, _HEADERS)


def _not_found(*_: object) -> Response:
    return JSONResponse({"detail": "This link has expired, or is not whole.", "code": "not_found"}, 404, _HEADERS)
