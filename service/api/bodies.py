"""Reads and writes bodies. The routes do this themselves, which is quicker and allows safetensors."""

import codecs
import io
from collections.abc import AsyncIterator, Callable
from typing import Any

from anyio import CapacityLimiter, current_time, fail_after, to_thread
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response

from opverify.errors import LimitExceeded, OpverifyError
from opverify.service.runs.manager import Busy
from opverify.service.settings import Settings
from opverify.types import wire

_SMALL_BODY = 1 << 20
"""In bytes. Bodies up to this size get in however many large ones are waiting."""
_LARGEST_BODIES_HELD = 2
"""The waiting bodies together may be this many times `max_body`."""
_SLOWEST_BYTES_PER_SECOND = 8 << 10


class UploadStalled(OpverifyError):
    """A body stopped arriving, or trickles."""

    code = "upload_stalled"


class Intake:
    """Admits requests that compute, as long as the queue and the memory for their bodies last."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._requests = self._bytes = 0
        # Every admitted request gets a thread, so that none waits behind those that wait for a turn.
        self._threads = CapacityLimiter(settings.max_queue)

    @staticmethod
    def of(request: Request) -> "Intake":
        intake: Intake = request.app.state.intake
        return intake

    async def handle(
        self, request: Request, model: type[wire.Model], work: Callable[[wire.Model], Response]
    ) -> Response:
        """Reads a `model` from the body and runs `work` on it in a thread."""
        is_binary = request.headers.get("content-type", "").startswith(wire.SAFETENSORS)
        setting = self._limiting_setting(is_binary)
        self._check_size(setting, int(request.headers.get("content-length", 0)))
        if self._requests >= self._settings.max_queue:
            raise Busy(f"{self._requests} requests are waiting, which is the limit (max_queue)")
        self._requests += 1
        received, size = io.BytesIO(), 0
        try:
            async for chunk in self._chunks(request):
                received.write(chunk)
                size += len(chunk)
                self._bytes += len(chunk)
                self._check_size(setting, size)
                if size > _SMALL_BODY and self._bytes > _LARGEST_BODIES_HELD * self._settings.max_body:
                    raise Busy("too many large bodies are waiting")

            def parse() -> wire.Model:
                # getvalue() makes no copy. Closing the buffer lets the bytes be freed as soon as they are parsed.
                body = received.getvalue()
                received.close()
                if is_binary:
                    return wire.from_safetensors(model, body, wire.REQUEST_KEY)
                return wire.from_json(model, body.removeprefix(codecs.BOM_UTF8))

            return await to_thread.run_sync(lambda: work(parse()), limiter=self._threads)
        finally:
            self._requests -= 1
            self._bytes -= size

    async def _chunks(self, request: Request) -> AsyncIterator[bytes]:
        """Waiting uses up an allowance of `upload_timeout`, and arriving bytes refill it, so a trickle ends too."""
        stream, limit = request.stream(), self._settings.upload_timeout
        allowance = limit
        while True:
            try:
                with fail_after(allowance) as scope:
                    chunk = await anext(stream, None)
            except TimeoutError:
                raise UploadStalled(f"the body stalled for {limit:g} s, which is the limit (upload_timeout)") from None
            if chunk is None:
                return
            seconds_left = scope.deadline - current_time()
            allowance = min(seconds_left + len(chunk) / _SLOWEST_BYTES_PER_SECOND, limit)
            yield chunk

    def _limiting_setting(self, is_binary: bool) -> str:
        """`max_body` holds for every body, and `max_json_body` for JSON as well."""
        if is_binary or self._settings.max_body < self._settings.max_json_body:
            return "max_body"
        return "max_json_body"

    def _check_size(self, setting: str, size: int) -> None:
        limit = getattr(self._settings, setting)
        if size > limit:
            advice = "; send large tensors as safetensors" if setting == "max_json_body" else ""
            raise LimitExceeded("body", f"it is above the limit of {limit:,} bytes ({setting}){advice}")


def as_json(message: BaseModel, status: int = 200) -> Response:
    return Response(message.model_dump_json(exclude_none=True), status, media_type=wire.JSON)


def as_accepted(request: Request, message: BaseModel) -> Response:
    """Safetensors for a client that asks for it, else JSON."""
    if wire.SAFETENSORS in request.headers.get("accept", ""):
        return Response(wire.to_safetensors(message, wire.REPLY_KEY), media_type=wire.SAFETENSORS)
    return as_json(message)


def documented(model: type[BaseModel], examples: dict[str, Any]) -> dict[str, Any]:
    """The OpenAPI description for a body that `Intake` reads."""
    as_text = {
        "schema": {"$ref": f"#/components/schemas/{model.__name__}"},
        "examples": {name: {"summary": name, "value": value} for name, value in examples.items()},
    }
    note = f"A safetensors file with this JSON under the metadata key `{wire.REQUEST_KEY}`."
    as_binary = {"schema": {"type": "string", "format": "binary", "description": note}}
    return {"requestBody": {"required": True, "content": {wire.JSON: as_text, wire.SAFETENSORS: as_binary}}}
