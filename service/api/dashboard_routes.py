"""The dashboard's files, and the calls that only it makes."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field
from starlette.responses import FileResponse

from opverify.errors import InvalidCase
from opverify.service.api import examples
from opverify.service.api.bodies import Intake, as_json, documented
from opverify.service.api.context import Context
from opverify.service.api.run_routes import Position
from opverify.service.playground.texts import read_cases
from opverify.service.runs.drawn import Dispute
from opverify.service.runs.store import NotFound
from opverify.types.base import Strict
from opverify.types.case import Case
from opverify.types.run import Cell, LatestResult

router = APIRouter()
_FOLDER = Path(__file__).parents[1] / "dashboard"
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_FILES = {file.relative_to(_FOLDER).as_posix(): file for file in _FOLDER.rglob("*") if file.suffix in _TYPES}
_HEADERS = {
    # No inline script can run, whatever a case's name holds.
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class CaseFile(Strict):
    text: str = Field(description="A native case file, a test.json or an ONNX Runtime Web .jsonc.")
    name: str = Field(default="case", max_length=300)
    op: str | None = Field(default=None, description="For a test.json that does not name its operator.")


class Matrix(BaseModel):
    cells: list[Cell]


class LatestResults(BaseModel):
    results: list[LatestResult]


class Converted(BaseModel):
    names: list[str]
    cases: list[str] = Field(description="Each as JSON text, which a browser can edit without rounding an int64.")
    problems: list[str]


class Disputes(BaseModel):
    outputs: list[Dispute]


class Access(BaseModel):
    needs_token: bool


@router.get("/", include_in_schema=False)
def index() -> Response:
    return static("index.html")


@router.get("/static/{name:path}", include_in_schema=False)
def static(name: str) -> Response:
    if name not in _FILES:
        raise NotFound("there is no such file")
    return FileResponse(_FILES[name], headers=_HEADERS, media_type=_TYPES[_FILES[name].suffix])


@router.get("/v1/matrix", tags=["runs"])
def matrix(
    request: Request,
    whole_kinds: Annotated[
        bool, Query(description="Keeps a host that has left while another of its kind is here.")
    ] = False,
) -> Matrix:
    """Operators by devices. A cell counts the latest result of each case, whichever check gave it."""
    context = Context.of(request)
    cells = context.runs.store.matrix()
    present = [cell for cell in cells if not context.dispatcher.has_left(cell.device)]
    columns = {cell.column for cell in present}
    return Matrix(cells=[cell for cell in cells if cell.column in columns] if whole_kinds else present)


@router.get("/v1/matrix/results", tags=["runs"], response_model=LatestResults)
def latest_results(request: Request, column: str) -> Response:
    """The results that the cells of one column count, each with its run."""
    return as_json(LatestResults(results=Context.of(request).runs.store.latest_results(column)))


@router.get("/v1/runs/{run}/results/{position}/disputes", tags=["runs"], response_model=Disputes)
def disputes(request: Request, run: str, position: Position) -> Response:
    """How the outputs of an `ambiguous` result differ from the default answer."""
    return as_json(Disputes(outputs=Context.of(request).heatmaps.disputes(run, position)))


@router.get("/v1/access", tags=["catalog"])
def access(request: Request) -> Access:
    return Access(needs_token=bool(Context.of(request).settings.token))


@router.post(
    "/v1/convert", tags=["catalog"], response_model=Converted, openapi_extra=documented(CaseFile, examples.CASE_FILES)
)
async def convert(request: Request) -> Response:
    """Reads the text of a case file in any of the JSON formats into native cases. A body for /v1/verify stays one."""

    def work(file: CaseFile) -> Response:
        max_nesting = Context.of(request).engine.settings.max_nesting
        entries = read_cases(file.text, file.name, file.op, max_nesting)
        cases = [entry.case for entry in entries if isinstance(entry.case, Case)]
        problems = [f"{entry.name}: {entry.case}" for entry in entries if isinstance(entry.case, InvalidCase)]
        names = [case.name or "" for case in cases]
        texts = [case.model_dump_json(exclude_defaults=True) for case in cases]
        return as_json(Converted(names=names, cases=texts, problems=problems))

    return await Intake.of(request).handle(request, CaseFile, work)
