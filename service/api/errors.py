"""Errors as HTTP responses. None of them echoes the body."""

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from opverify.errors import CandidateError, InvalidCase, LimitExceeded, OpverifyError, OutOfTime, Stopped, Unsupported
from opverify.service.api.bodies import UploadStalled
from opverify.service.runs.database import StoreError
from opverify.service.runs.manager import Busy
from opverify.service.runs.store import Conflict, NotFound
from opverify.types import wire


class Refusal(BaseModel):
    """Why a call was turned away."""

    detail: str
    code: str | None = Field(default=None, description="A stable name for the reason, such as invalid_case.")
    error: str | None = Field(default=None, description="The kind, such as InvalidCase or LimitExceeded.")
    field: str | None = None
    cause: str | None = None


# The first match counts, so a subclass stands before its base.
_STATUS: dict[type[OpverifyError], int] = {
    LimitExceeded: 413,
    OutOfTime: 413,
    InvalidCase: 422,
    NotFound: 404,
    UploadStalled: 408,
    Conflict: 409,
    Unsupported: 409,
    Busy: 503,
    Stopped: 503,
    CandidateError: 503,
    StoreError: 507,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 503: {"Retry-After": "1"}}
DOCUMENTED: dict[int | str, dict[str, object]] = {
    "4XX": {"model": Refusal, "description": "The request cannot be used."},
    "5XX": {"model": Refusal, "description": "Busy (503, with Retry-After) or out of disk (507)."},
}


def refuse(status: int, refusal: Refusal) -> Response:
    headers = _HEADERS.get(status)
    # A lone surrogate in a user's text could not be encoded.
    cleaned = {name: text and text.encode(errors="replace").decode() for name, text in refusal}
    return Response(Refusal(**cleaned).model_dump_json(exclude_none=True), status, headers, wire.JSON)


def respond_to(problem: OpverifyError) -> Response:
    refusal = Refusal.model_construct(detail=str(problem), code=problem.code, error=type(problem).__name__)
    if isinstance(problem, InvalidCase):
        refusal.field, refusal.cause = problem.field, problem.cause
    status = next(status for kind, status in _STATUS.items() if isinstance(problem, kind))
    return refuse(status, refusal)


def install(app: FastAPI) -> None:
    @app.exception_handler(OpverifyError)
    async def _ours(_: Request, problem: OpverifyError) -> Response:
        return respond_to(problem)

    @app.exception_handler(RequestValidationError)
    async def _parameter(_: Request, problem: RequestValidationError) -> Response:
        first = problem.errors()[0]
        return respond_to(InvalidCase(".".join(map(str, first["loc"][1:])), first["msg"]))

    @app.exception_handler(MemoryError)
    async def _memory(_: Request, problem: MemoryError) -> Response:
        return respond_to(LimitExceeded("case", "the server has too little memory for this case"))

    @app.exception_handler(ClientDisconnect)
    async def _gone(_: Request, problem: ClientDisconnect) -> Response:
        return refuse(400, Refusal(detail="the body ended early", code="body_incomplete"))
